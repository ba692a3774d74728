use ndarray::Array2;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::cycle::{Weight, find_negative_cycle};
use super::exact::FixedPoint;
use super::{decomposition, verify};
use crate::numeric::{REPORT_THRESHOLD, perturb_cost};
use crate::testing::seeded;
use crate::{Dense, Problem, Runtime, Source, Sparse, Verdict};

/// Values with exact ties, ties within rounding, and differences that round or overflow.
fn generate_finite_cost() -> impl Strategy<Value = f64> + Clone {
    const LARGE_INTEGER: f64 = (1u64 << 53) as f64;
    let extremes = [0.0, 5e-324, 1e-300, LARGE_INTEGER, LARGE_INTEGER - 1.0, 1e32, 1e300, f64::MAX];
    prop_oneof![
        4 => (-2..=2).prop_map(f64::from),
        4 => (1..=3, -4..=4).prop_map(|(a, b)| 0.1 * f64::from(a) + 1e-15 * f64::from(b)),
        2 => (select(extremes.to_vec()), select(vec![1.0, -1.0])).prop_map(|(x, sign)| x * sign),
    ]
}

/// Returns true if the graph has a negative cycle, by Floyd-Warshall on exact path lengths.
fn has_negative_cycle(weights: &Array2<Option<Weight>>) -> bool {
    let sum_terms = |terms: &[f64]| terms.iter().copied().sum::<FixedPoint>();
    let mut paths = weights.map(|weight| weight.map(Vec::from));
    let nodes = 0..weights.nrows();
    for middle in nodes.clone() {
        if paths[[middle, middle]].as_ref().is_some_and(|path| sum_terms(path) < sum_terms(&[])) {
            return true;
        }
        for (tail, head) in ndarray::indices(weights.dim()) {
            if let (Some(a), Some(b)) = (&paths[[tail, middle]], &paths[[middle, head]]) {
                let path = [&a[..], b].concat();
                if paths[[tail, head]].as_ref().is_none_or(|old| sum_terms(&path) < sum_terms(old))
                {
                    paths[[tail, head]] = Some(path);
                }
            }
        }
    }
    false
}

/// A problem, and labels that satisfy its constraints.
#[derive(Clone, Debug)]
struct Instance {
    costs: Array2<f64>,
    reject: Option<Vec<f64>>,
    lower: Vec<usize>,
    upper: Vec<usize>,
    labels: Vec<i64>,
}

fn generate_instance(cost: impl Strategy<Value = f64> + Clone) -> impl Strategy<Value = Instance> {
    (1..5usize, 1..4usize, any::<bool>()).prop_flat_map(move |(row_count, k, has_reject)| {
        let row = (vec((cost.clone(), 0..5), k + 1), -i64::from(has_reject)..k as i64);
        (vec(row, row_count), vec((0..3usize, 0..3usize), k)).prop_map(move |(rows, slacks)| {
            let labels: Vec<_> = rows.iter().map(|(_, label)| *label).collect();
            // Index 0 of a row is its reject cost.
            let get_cost = |row: usize, label: i64| match rows[row].0[(label + 1) as usize] {
                (_, 0) if label != labels[row] => f64::INFINITY,
                (cost, _) => cost,
            };
            let count = |j: usize| labels.iter().filter(|&&label| label == j as i64).count();
            Instance {
                costs: Array2::from_shape_fn((row_count, k), |(i, j)| get_cost(i, j as i64)),
                reject: has_reject.then(|| (0..row_count).map(|i| get_cost(i, -1)).collect()),
                lower: (0..k).map(|j| count(j).saturating_sub(slacks[j].0 / 2)).collect(),
                upper: (0..k).map(|j| count(j) + slacks[j].1 / 2).collect(),
                labels: labels.clone(),
            }
        })
    })
}

impl Instance {
    fn get_cost(&self, row: usize, label: i64) -> f64 {
        match usize::try_from(label) {
            Ok(column) => self.costs[[row, column]],
            Err(_) => self.reject.as_ref().map_or(f64::INFINITY, |reject| reject[row]),
        }
    }

    /// Returns the gain of `labels` beyond `factor` tolerances, or `None` if they are infeasible.
    fn compute_gain(&self, labels: &[i64], factor: f64) -> Option<FixedPoint> {
        let count = |j: usize| labels.iter().filter(|&&label| label == j as i64).count();
        let is_within_bounds = |j: usize| (self.lower[j]..=self.upper[j]).contains(&count(j));
        let changed_rows = (0..labels.len()).filter(|&row| labels[row] != self.labels[row]);
        let get_terms = |row| {
            let [from, to] = [&self.labels, labels].map(|labels| self.get_cost(row, labels[row]));
            [perturb_cost(from, -factor), -perturb_cost(to, factor)]
        };
        let terms: Vec<_> = changed_rows.flat_map(get_terms).collect();
        ((0..self.lower.len()).all(is_within_bounds) && terms.iter().all(|term| term.is_finite()))
            .then(|| terms.into_iter().sum())
    }

    /// Enumerates all labelings.
    fn can_gain(&self, factor: f64) -> bool {
        let (row_count, base) = (self.labels.len() as u32, self.lower.len() as i64 + 1);
        (0..base.pow(row_count)).any(|code| {
            let labels: Vec<_> = (0..row_count).map(|i| code / base.pow(i) % base - 1).collect();
            self.compute_gain(&labels, factor) > Some(FixedPoint::default())
        })
    }

    /// Checks that a reported exchange is real, and that none beyond `factor` is missed.
    fn assert_verdict(&self, verdict: &Verdict, factor: f64) {
        let Verdict::Suboptimal { moves, gain } = verdict else {
            return assert!(*verdict == Verdict::Optimal && !self.can_gain(factor), "{verdict:?}");
        };
        let mut labels = self.labels.clone();
        for step in moves {
            assert_eq!(std::mem::replace(&mut labels[step.row], step.to), step.from);
        }
        assert!(self.compute_gain(&labels, REPORT_THRESHOLD) > Some(FixedPoint::default()));
        assert_eq!(self.compute_gain(&labels, 0.0).map(|gain| gain.to_f64()), Some(*gain));
    }

    /// Calls `visit` with the problem in dense and sparse form, minimized and maximized.
    fn for_each_form(&self, visit: impl Fn(&Problem)) {
        for sign in [1.0, -1.0] {
            let entries = &self.costs * sign;
            let reject: Vec<_> = self.reject.iter().flatten().map(|cost| cost * sign).collect();
            let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
            for row in entries.rows() {
                for (column, &entry) in (0..).zip(row).filter(|(_, entry)| entry.is_finite()) {
                    indices.push(column);
                    values.push(entry);
                }
                indptr.push(values.len() as i64);
            }
            let (indptr, indices, values) = (&indptr[..], &indices[..], &values[..]);
            let (column_count, fill_value) = (entries.ncols(), sign * f64::INFINITY);
            let sparse = Sparse { indptr, indices, values, column_count, fill_value };
            for costs in [&Dense(entries.view()) as &dyn Source, &sparse] {
                let reject = self.reject.as_ref().map(|_| &reject[..]);
                let (lower, upper) = (&self.lower, &self.upper);
                visit(&Problem { costs, lower, upper, maximize: sign < 0.0, reject });
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn fixed_point_sum_rounds_like_float_addition(a: f64, b: f64, c in generate_finite_cost()) {
        for terms in [[a, b], [a, c], [c, c], [a, a * f64::EPSILON / 2.0]] {
            prop_assert_eq!(terms.into_iter().sum::<FixedPoint>().to_f64(), terms[0] + terms[1]);
        }
        prop_assert_eq!([a, b, c, -a, -c].into_iter().sum::<FixedPoint>().to_f64(), b);
    }

    #[test]
    fn cycle_search_agrees_with_floyd_warshall(
        potentials in vec(generate_finite_cost(), 2..8),
        slacks in vec(prop_oneof![12 => Just(0), 1 => Just(-1), 6 => Just(1), 6 => Just(2)], 64),
    ) {
        // Weights are potential differences, so every cycle sums to zero or to a few ulps.
        let node_count = potentials.len();
        let weights = Array2::from_shape_fn((node_count, node_count), |(tail, head)| {
            let (potential, slack) = (potentials[head], slacks[8 * tail + head]);
            let term = [potential.next_down(), potential, potential.next_up(), f64::NAN];
            let term = term[(slack + 1) as usize];
            (tail != head && term.is_finite()).then_some([term, -potentials[tail]])
        });
        let get_weight = |tail, head| weights[[tail, head]];
        let cycle = find_negative_cycle(node_count, get_weight, Runtime::default()).unwrap();
        prop_assert_eq!(cycle.is_some(), has_negative_cycle(&weights));
        if let Some(nodes) = cycle {
            let arcs = nodes.iter().zip(nodes.iter().cycle().skip(1));
            let terms = arcs.flat_map(|(&tail, &head)| get_weight(tail, head).unwrap());
            prop_assert!(terms.sum::<FixedPoint>() < FixedPoint::default());
        }
    }

    #[test]
    fn table_agrees_with_enumeration(instance in generate_instance(generate_finite_cost())) {
        instance.for_each_form(|problem| {
            let verdict = verify(problem, &instance.labels, Runtime::default()).unwrap();
            instance.assert_verdict(&verdict, REPORT_THRESHOLD);
        });
    }

    #[test]
    fn decomposition_agrees_with_enumeration(
        // Beside costs above 1e295, the solver loses the smallest differences.
        instance in generate_instance(generate_finite_cost().prop_map(|x| x.clamp(-1e200, 1e200))),
    ) {
        instance.for_each_form(|problem| {
            let (labels, runtime) = (&instance.labels, Runtime::default());
            let (costs, _) = problem.validate(labels.len()).unwrap();
            let verdict = decomposition::check_optimality(problem, &costs, labels, runtime);
            // The solver's own tolerance comes on top of the perturbation.
            instance.assert_verdict(&verdict.unwrap(), 2.0 * REPORT_THRESHOLD + 1.0);
        });
    }
}

#[test]
fn witness_with_gain_below_rounding_of_difference_is_found_for_any_thread_count() {
    // All differences round to 2^54 in magnitude. Only the last two rows gain, by 1 in total.
    let (row_count, large) = (60_000, (1u64 << 54) as f64);
    let labels: Vec<_> = (0..row_count as i64).map(|row| row % 2).collect();
    let offset = f64::from(1 << 20);
    let mut costs =
        Array2::from_shape_fn((row_count, 2), |(_, j)| [offset, large + 4.0 * offset][j]);
    costs[[row_count - 2, 0]] += 1.0;
    let (source, counts) = (Dense(costs.view()), [row_count / 2; 2]);
    for threads in 1..=3 {
        let runtime = Runtime { threads, ..Runtime::default() };
        let verdict = verify(&Problem::new(&source, &counts), &labels, runtime).unwrap();
        let Verdict::Suboptimal { moves, gain } = verdict else { panic!("{verdict:?}") };
        assert_eq!((moves[0].row, moves[1].row, gain), (row_count - 2, 1, 1.0));
    }
}
