use ndarray::Array2;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::testing::*;
use crate::{Dense, Error, Problem, Settings, Tuning, solve};

const STRATEGIES: [crate::Strategy; 3] =
    [crate::Strategy::Dense, crate::Strategy::Screening, crate::Strategy::Candidates];

/// Integers with at most 53 significant bits, on scales up to 2^100 apart, or forbidden pairs.
fn arbitrary_entry() -> impl Strategy<Value = f64> {
    let shift = prop::sample::select(&[18, 18, 18, 40, 70, 100][..]);
    let integer = (-4..5, shift).prop_map(|(digits, shift)| f64::from(digits) * 2f64.powi(shift));
    prop::option::weighted(0.85, integer).prop_map(|entry| entry.unwrap_or(f64::INFINITY))
}

/// Costs with lower and upper bounds.
fn arbitrary_problem() -> impl Strategy<Value = (Array2<f64>, Vec<usize>, Vec<usize>)> {
    (1..14usize, 1..6usize, 0..3usize).prop_flat_map(|(n, k, max_slack)| {
        (vec(arbitrary_entry(), n * k), vec(0..k, n), vec((0..=max_slack, 0..=max_slack), k))
            .prop_map(move |(entries, labels, slack)| {
                let count = |j: usize| labels.iter().filter(|&&label| label == j).count();
                let bounds =
                    (0..k).map(|j| (count(j).saturating_sub(slack[j].0), count(j) + slack[j].1));
                let (lower, upper) = bounds.unzip();
                (Array2::from_shape_vec((n, k), entries).unwrap(), lower, upper)
            })
    })
}

/// The optimal total, by dynamic programming over the counts in exact integers.
fn compute_optimum(costs: &Array2<f64>, lower: &[usize], upper: &[usize]) -> Option<i128> {
    let mut totals = std::collections::BTreeMap::from([(vec![0; lower.len()], 0)]);
    for row in costs.rows() {
        for (counts, total) in std::mem::take(&mut totals) {
            for j in (0..lower.len()).filter(|&j| counts[j] < upper[j] && row[j].is_finite()) {
                let mut counts = counts.clone();
                counts[j] += 1;
                let min = totals.entry(counts).or_insert(i128::MAX);
                *min = (total + row[j] as i128).min(*min);
            }
        }
    }
    totals.retain(|counts, _| counts.iter().zip(lower).all(|(count, lower)| count >= lower));
    totals.into_values().min()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_strategy_is_exact_on_integers_of_many_scales((costs, lower, upper) in arbitrary_problem(), seed: u64) {
        let (source, expected) = (Dense(costs.view()), compute_optimum(&costs, &lower, &upper));
        let problem = Problem { upper: &upper, ..Problem::new(&source, &lower) };
        for strategy in STRATEGIES {
            let (tuning, mut labels) = (&Tuning::force(strategy), vec![0; costs.nrows()]);
            match solve(&problem, &Settings { tuning, seed, ..Settings::default() }, &mut labels) {
                Ok(solution) => {
                    let total = labels.iter().enumerate().map(|(row, &j)| costs[[row, j as usize]] as i128).sum();
                    prop_assert_eq!((solution.stats.strategy, Some(total)), (strategy, expected));
                }
                Err(error) => prop_assert!(matches!(error, Error::Infeasible(_)) && expected.is_none(), "{}", error),
            }
        }
    }
}

#[test]
fn invalid_entry_or_row_without_edges_is_an_error_in_every_strategy() {
    for (strategy, column_count) in
        STRATEGIES.into_iter().flat_map(|s| [1, 3, 8, 70].map(|k| (s, k)))
    {
        for (row, value) in
            [0, 57, 139].into_iter().zip([f64::NAN, f64::NEG_INFINITY, f64::INFINITY])
        {
            let mut costs =
                Array2::from_shape_fn((140, column_count), |(i, j)| (i * j % 11) as f64);
            let flawed = if value == f64::INFINITY { 0 } else { column_count - 1 };
            (flawed..column_count).for_each(|j| costs[[row, j]] = value);
            let (source, lower, upper) =
                (Dense(costs.view()), vec![1; column_count], vec![140; column_count]);
            let problem = Problem { upper: &upper, ..Problem::new(&source, &lower) };
            let settings = Settings { tuning: &Tuning::force(strategy), ..Settings::default() };
            match solve(&problem, &settings, &mut [0; 140]).unwrap_err() {
                Error::InvalidCost { row: i, column, .. } => {
                    assert_eq!((i, column), (row, Some(flawed)))
                }
                error => assert_eq!(error.to_string(), "row 139 is forbidden in every category"),
            }
        }
    }
}

#[test]
fn strategy_at_its_work_limit_hands_over_to_the_next() {
    let costs = Array2::from_shape_fn((300, 300), |(i, j)| ((i + 1) * (j + 1)) as f64);
    let (source, counts) = (Dense(costs.view()), [1; 300]);
    let solve_with = |dense_work_limit, candidates_work_limit| {
        let tuning = &Tuning { dense_work_limit, candidates_work_limit, ..Tuning::DEFAULT };
        let settings = Settings { tuning, ..Settings::default() };
        let solution = solve(&Problem::new(&source, &counts), &settings, &mut [0; 300]).unwrap();
        // By the rearrangement inequality, the optimum is the antidiagonal.
        assert_eq!(solution.total, (1..=300).map(|i| f64::from(i * (301 - i))).sum::<f64>());
        (solution.stats.strategy, solution.stats.scan_count)
    };
    assert_eq!(solve_with(1 << 20, 0), (crate::Strategy::Dense, 1));
    assert_eq!(solve_with(0, 1 << 20), (crate::Strategy::Candidates, 2));
    assert_eq!(solve_with(0, 0), (crate::Strategy::Dense, 3));
}

#[test]
fn auction_stops_at_the_work_limit() {
    let costs = Array2::from_shape_fn((900, 300), |(i, j)| (i as f64).sqrt() * (j as f64).sqrt());
    let (source, counts) = (Dense(costs.view()), [3; 300]);
    // The limit is three reads of the matrix, and the auction needs more for its first phases.
    let tuning = &Tuning { candidates_work_limit: 1, ..Tuning::DEFAULT };
    let settings = Settings { tuning, ..Settings::default() };
    let stats = solve(&Problem::new(&source, &counts), &settings, &mut [0; 900]).unwrap().stats;
    assert_eq!((stats.strategy, stats.kept_edge_count), (crate::Strategy::Dense, 0));
    assert!(stats.entries_read < 8 * costs.len(), "{stats:?}");
}
