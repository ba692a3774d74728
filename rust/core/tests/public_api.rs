//! Tests of the public API. Costs are integers, so every check is exact.

use ndarray::{Array2, ArrayView2, array};
use quotamatch::{
    Dense, Error, Infeasibility, Method, Move, Problem, Runtime, Settings, Solution, Sparse,
    Verdict, one_to_one, paper, solve, solve_batch, verify,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

fn generate_costs(shape: (usize, usize), value_count: i32, seed: u64) -> Array2<f64> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    Array2::from_shape_simple_fn(shape, || f64::from(rng.random_range(0..value_count)))
}

fn compute_equal_counts((row_count, column_count): (usize, usize)) -> Vec<usize> {
    (0..column_count)
        .map(|j| row_count / column_count + usize::from(j < row_count % column_count))
        .collect()
}

fn solve_to_vec(
    problem: &Problem,
    settings: &Settings,
) -> quotamatch::Result<(Vec<i64>, Solution)> {
    let mut labels = vec![0; problem.costs.shape().0];
    solve(problem, settings, &mut labels).map(|solution| (labels, solution))
}

fn create_settings(threads: usize) -> Settings<'static> {
    Settings { runtime: Runtime { threads, ..Runtime::default() }, ..Settings::default() }
}

/// Returns the minimum total of the rows from `row` on, or infinity if no labeling is feasible.
fn solve_by_enumeration(
    costs: &Array2<f64>,
    problem: &Problem,
    row: usize,
    counts: &mut [usize],
) -> f64 {
    if row == costs.nrows() {
        let meets_lower_bounds =
            counts.iter().zip(problem.lower).all(|(count, lower)| count >= lower);
        return if meets_lower_bounds { 0.0 } else { f64::INFINITY };
    }
    let solve_with_reject =
        |reject: &[f64]| reject[0] + solve_by_enumeration(costs, problem, row + 1, counts);
    let mut best = problem.reject.map_or(f64::INFINITY, solve_with_reject);
    for j in 0..counts.len() {
        if counts[j] < problem.upper[j] {
            counts[j] += 1;
            best =
                best.min(costs[[row, j]] + solve_by_enumeration(costs, problem, row + 1, counts));
            counts[j] -= 1;
        }
    }
    best
}

/// Checks the counts, the total, and that the prices prove a minimum.
fn assert_optimality_conditions(
    costs: &Array2<f64>,
    problem: &Problem,
    labels: &[i64],
    solution: &Solution,
) {
    // Prices may be rounded, by too little to hide a gain of one over all the rows.
    let slack = 0.1 / labels.len() as f64;
    let reject = problem.reject.map_or(f64::INFINITY, |reject| reject[0]);
    let (mut counts, mut total) = (vec![0; costs.ncols()], 0.0);
    for (row, &label) in costs.rows().into_iter().zip(labels) {
        let (cost, price) = usize::try_from(label).map_or((reject, 0.0), |j| {
            counts[j] += 1;
            (row[j], solution.prices[j])
        });
        let best = row.iter().zip(&solution.prices).map(|(c, p)| c + p).fold(reject, f64::min);
        assert!(cost + price <= best + slack);
        total += cost;
    }
    assert_eq!((&counts, total), (&solution.counts, solution.total));
    for (j, (&count, &price)) in counts.iter().zip(&solution.prices).enumerate() {
        assert!((problem.lower[j]..=problem.upper[j]).contains(&count));
        assert!(price <= 0.0 || count == problem.upper[j]);
        assert!(price >= 0.0 || count == problem.lower[j]);
    }
}

#[test]
fn small_problems_agree_with_brute_force() {
    let (mut rng, mut infeasible_count) = (Pcg64Mcg::seed_from_u64(0), 0);
    for seed in 0..1000 {
        let (rows, columns) = (rng.random_range(0..7), rng.random_range(1..5));
        let costs = generate_costs((rows, columns), 8, seed)
            .mapv(|cost| if cost < 6.0 { cost } else { f64::INFINITY });
        let lower: Vec<usize> = (0..columns).map(|_| rng.random_range(0..2)).collect();
        let upper: Vec<_> = lower.iter().map(|lower| lower + rng.random_range(0..4)).collect();
        let (source, reject) = (Dense(costs.view()), (seed % 3 == 0).then_some(&[3.0][..]));
        let problem = Problem { upper: &upper, reject, ..Problem::new(&source, &lower) };
        let best = solve_by_enumeration(&costs, &problem, 0, &mut vec![0; columns]);
        match solve_to_vec(&problem, &Settings::default()) {
            Ok((labels, solution)) => {
                assert_eq!(solution.total, best, "seed {seed}");
                assert_optimality_conditions(&costs, &problem, &labels, &solution);
            }
            Err(error) => {
                assert!(matches!(error, Error::Infeasible(_)) && best.is_infinite(), "seed {seed}");
                infeasible_count += 1;
            }
        }
    }
    assert!((100..700).contains(&infeasible_count));
}

#[test]
fn solution_is_optimal_and_independent_of_thread_count() {
    for shape in [(500, 7), (50_000, 7), (6000, 70), (1500, 250)] {
        for value_count in [5, 100_000] {
            let (costs, counts) =
                (generate_costs(shape, value_count, 1), compute_equal_counts(shape));
            let lower: Vec<_> = counts.iter().zip(0..).map(|(n, j)| n * (j % 3) / 2).collect();
            let upper: Vec<_> = lower.iter().map(|lower| lower + counts[0] * 2 / 3).collect();
            let (source, reject) = (Dense(costs.view()), [f64::from(value_count / 5)]);
            let exact = Problem::new(&source, &counts);
            let bounded = Problem { lower: &lower, upper: &upper, ..exact };
            for problem in [exact, bounded, Problem { reject: Some(&reject), ..bounded }] {
                let (labels, solution) = solve_to_vec(&problem, &create_settings(1)).unwrap();
                assert_optimality_conditions(&costs, &problem, &labels, &solution);
                assert!(solve_to_vec(&problem, &create_settings(2)).unwrap().0 == labels);
                assert_eq!(
                    verify(&problem, &labels, create_settings(1).runtime).unwrap(),
                    Verdict::Optimal
                );
            }
        }
    }
}

#[test]
fn total_is_independent_of_method_prices_and_source() {
    let (mut costs, counts) = (generate_costs((300, 4), 1000, 2), [150, 100, 50, 0]);
    costs.iter_mut().step_by(7).for_each(|cost| *cost = f64::INFINITY);
    let source = Dense(costs.view());
    let problem = Problem::new(&source, &counts);
    let best = solve_to_vec(&problem, &create_settings(1)).unwrap().1;
    for settings in [
        Settings { method: Method::Sparsified, ..create_settings(1) },
        Settings { method: Method::Dense, ..create_settings(1) },
        Settings { prices: Some(&best.prices), ..create_settings(1) },
        Settings { prices: Some(&[1e300, -1e300, 0.0, 5.0]), ..create_settings(1) },
    ] {
        assert_eq!(solve_to_vec(&problem, &settings).unwrap().1.total, best.total);
    }

    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in costs.rows() {
        for (j, &cost) in (0..).zip(row).filter(|(_, cost)| cost.is_finite()) {
            indices.push(j);
            values.push(cost);
        }
        indptr.push(values.len() as i64);
    }
    let (indptr, indices, values) = (&indptr[..], &indices[..], &values[..]);
    let sparse = Sparse { indptr, indices, values, column_count: 4, fill_value: f64::INFINITY };
    assert_eq!(
        solve_to_vec(&Problem::new(&sparse, &counts), &create_settings(1)).unwrap().1.total,
        best.total
    );

    let scores = costs.mapv(|cost| -cost as f32);
    let maximizing = Problem { costs: &Dense(scores.view()), maximize: true, ..problem };
    assert_eq!(solve_to_vec(&maximizing, &create_settings(1)).unwrap().1.total, -best.total);
}

#[test]
fn solve_graph_checks_optimality_on_full_problem() {
    let costs = array![[0.0, 5.0], [5.0, 0.0]];
    let source = Dense(costs.view());
    let solve_on_graph = |graph: [u32; 2]| {
        let matching =
            paper::solve_graph(&Problem::new(&source, &[1, 1]), &graph, create_settings(1).runtime);
        matching.unwrap().map(|matching| (matching.labels, matching.total, matching.is_optimal))
    };
    assert_eq!(solve_on_graph([0, 1]), Some((vec![0, 1], 0.0, true)));
    assert_eq!(solve_on_graph([1, 0]), Some((vec![1, 0], 10.0, false)));
    assert_eq!(solve_on_graph([0, 0]), None);
}

#[test]
fn verify_reports_each_kind_of_violation() {
    let costs = array![[0.0, 2.0], [3.0, 0.0], [1.0, f64::INFINITY]];
    let source = Dense(costs.view());
    let verify_labels = |labels: [i64; 3]| {
        verify(&Problem::new(&source, &[2, 1]), &labels, Runtime::default()).unwrap()
    };
    let moves = vec![Move { row: 1, from: 0, to: 1 }, Move { row: 0, from: 1, to: 0 }];
    assert_eq!(verify_labels([0, 1, 0]), Verdict::Optimal);
    assert_eq!(verify_labels([1, 0, 0]), Verdict::Suboptimal { moves, gain: 5.0 });
    assert_eq!(verify_labels([0, 0, 1]), Verdict::Forbidden { row: 2, label: 1 });
    assert_eq!(verify_labels([0, -1, 0]), Verdict::Forbidden { row: 1, label: -1 });
    assert_eq!(
        verify_labels([0, 0, 0]),
        Verdict::BoundViolated { category: 0, count: 3, lower: 2, upper: 2 }
    );
}

/// Returns the total of an optimal matching, which must use no row or column twice.
fn compute_matching_total(costs: ArrayView2<f64>, maximize: bool) -> f64 {
    let pair_count = costs.nrows().min(costs.ncols());
    let (mut rows, mut columns) = (vec![0; pair_count], vec![0; pair_count]);
    one_to_one(costs, maximize, (&mut rows, &mut columns), Runtime::default()).unwrap();
    let total = rows.iter().zip(&columns).map(|(&i, &j)| costs[[i as usize, j as usize]]).sum();
    columns.sort_unstable();
    assert!(rows.is_sorted_by(|a, b| a < b) && columns.is_sorted_by(|a, b| a < b));
    total
}

#[test]
fn one_to_one_matches_solve_with_unit_capacities() {
    for shape in [(0, 3), (1, 1), (9, 9), (30, 70), (260, 260), (220, 700)] {
        for value_count in [4, 100_000] {
            let costs = generate_costs(shape, value_count, 3);
            let (source, lower, upper) = (Dense(costs.view()), vec![0; shape.1], vec![1; shape.1]);
            let problem = Problem { upper: &upper, ..Problem::new(&source, &lower) };
            let (labels, best) = solve_to_vec(&problem, &create_settings(1)).unwrap();
            assert_optimality_conditions(&costs, &problem, &labels, &best);
            assert_eq!(compute_matching_total(costs.view(), false), best.total);
            assert_eq!(compute_matching_total(costs.t(), false), best.total);
            assert_eq!(compute_matching_total((-&costs).view(), true), -best.total);
        }
    }
}

#[test]
fn nan_error_has_index_of_entry() {
    for shape in [(40, 3), (9000, 5), (300, 141)] {
        for index in [(0, 0), (16, 0), (shape.0 - 1, shape.1 - 1)] {
            let (mut costs, counts) = (generate_costs(shape, 1000, 4), compute_equal_counts(shape));
            costs[index] = f64::NAN;
            let error =
                solve_to_vec(&Problem::new(&Dense(costs.view()), &counts), &create_settings(2))
                    .unwrap_err();
            let expected = format!("the cost at row {}, column {} is NaN;", index.0, index.1);
            assert!(error.to_string().starts_with(&expected), "{error}");
        }
    }
}

#[test]
fn infeasibility_error_has_violated_cut() {
    let mut costs = generate_costs((9000, 3), 1000, 5);
    for row in [10, 4000, 8999] {
        costs.row_mut(row).assign(&array![1.0, f64::INFINITY, f64::INFINITY]);
    }
    let result =
        solve_to_vec(&Problem::new(&Dense(costs.view()), &[2, 4499, 4499]), &create_settings(1));
    let Err(Error::Infeasible(infeasibility)) = result else {
        panic!("expected an infeasibility error")
    };
    let rows = vec![10, 4000, 8999];
    assert_eq!(
        infeasibility,
        Infeasibility::CapacityExceeded { rows, categories: vec![0], capacity: 2 }
    );
}

#[test]
fn interrupt_returns_error() {
    let costs = generate_costs((9000, 3), 1000, 6);
    let settings = Settings {
        runtime: Runtime { interrupted: &|| true, ..create_settings(2).runtime },
        ..create_settings(2)
    };
    let result = solve_to_vec(&Problem::new(&Dense(costs.view()), &[3000; 3]), &settings);
    assert!(matches!(result, Err(Error::Interrupted)));
}

#[test]
fn batch_continues_after_failed_problems() {
    let mut batch: Vec<_> = (0..200).map(|seed| generate_costs((64, 4), 1000, seed)).collect();
    let failing = [3, 150];
    failing.iter().for_each(|&index| batch[index][[5, 1]] = f64::NAN);
    let total = |costs: &Array2<f64>, runtime: Runtime| {
        let settings = Settings { runtime, ..Settings::default() };
        solve_to_vec(&Problem::new(&Dense(costs.view()), &[16; 4]), &settings)
            .map(|(_, best)| best.total)
    };
    let mut totals = vec![None; batch.len()];
    let failures = solve_batch(
        batch.iter().zip(&mut totals),
        batch.len() * 64 * 4,
        create_settings(2).runtime,
        || (),
        |(), (costs, slot), runtime| total(costs, runtime).map(|total| *slot = Some(total)),
    );
    assert!(failures.unwrap().iter().map(|(index, _)| *index).eq(failing));
    assert!(batch.iter().map(|costs| total(costs, create_settings(1).runtime).ok()).eq(totals));
}
