//! Verification of labels from any origin.
//!
//! Feasible labels are optimal exactly if their residual graph has no negative cycle. Its nodes are
//! the categories and a sink, and each row gives an arc from its category to every other one. A
//! simple cycle leaves each category at most once, so only the cheapest arc between each pair of
//! categories matters.
//!
//! - [`minima`] finds these k x k arcs in one pass, and [`cycle`] searches them in exact
//!   arithmetic. Neither shares an algorithm with the solver.
//! - Where that table would cost more than the pass, [`decomposition`] solves the problem and
//!   decomposes the difference from the labels into cycles.
//!
//! Both ignore gains within rounding by perturbing the costs in favor of the given labels.

mod cycle;
mod decomposition;
mod exact;
mod kernel;
pub(crate) mod minima;
mod perturbed;
mod scan;
mod verdict;

use crate::model::problem::check_length;
use crate::runtime::try_vec;
use crate::{Error, Problem, Result, Runtime, Source};
pub(crate) use exact::FixedPoint;
use minima::ReassignmentMinima;
pub(crate) use perturbed::with_perturbed_costs;
pub use verdict::{Move, Verdict};

/// Checks that `labels` are feasible and optimal. The label -1 rejects a row.
pub fn verify(problem: &Problem, labels: &[i64], runtime: Runtime) -> Result<Verdict> {
    let (row_count, category_count) = problem.costs.shape();
    check_length("labels", labels.len(), row_count)?;
    let counts = count_labels(labels, category_count)?;
    if counts[category_count] > 0 && problem.reject.is_none() {
        let row = labels.iter().position(|&label| label < 0).unwrap_or(0);
        return Ok(Verdict::Forbidden { row, label: -1 });
    }
    if let Some(violation) = find_bound_violation(&counts, problem.lower, problem.upper) {
        return Ok(violation);
    }
    let (costs, _) = problem.validate(row_count)?;
    if is_table_applicable(problem.costs) {
        let minima = ReassignmentMinima::scan(&costs, labels, counts, runtime)?;
        minima.check_optimality(problem.lower, problem.upper, runtime)
    } else {
        decomposition::check_optimality(problem, &costs, labels, runtime)
    }
}

/// Returns true if the k x k table is small, or costs no more than the pass over the stored entries.
/// Each pair of categories takes about 80 bytes, and as much time as 50 entries.
fn is_table_applicable(costs: &dyn Source) -> bool {
    const SMALL_CATEGORY_COUNT: usize = 32;
    const MAX_CATEGORY_COUNT: usize = 2048;
    const MIN_ENTRIES_PER_PAIR: usize = 32;
    let (row_count, category_count) = costs.shape();
    let dense_entry_count = row_count.saturating_mul(category_count);
    let entry_count = costs.as_sparse().map_or(dense_entry_count, |sparse| sparse.values.len());
    category_count <= SMALL_CATEGORY_COUNT
        || (category_count <= MAX_CATEGORY_COUNT
            && MIN_ENTRIES_PER_PAIR * category_count.pow(2) <= entry_count)
}

/// Returns the number of rows of each category, followed by the number of rejected rows.
pub(crate) fn count_labels(labels: &[i64], category_count: usize) -> Result<Vec<usize>> {
    let mut counts = try_vec(0, category_count.saturating_add(1))?;
    for (row, &label) in labels.iter().enumerate() {
        let Some(count) = counts.get_mut(label.wrapping_add(1) as usize) else {
            return Err(Error::InvalidLabel { row, label, category_count });
        };
        *count += 1;
    }
    counts.rotate_left(1);
    Ok(counts)
}

/// Finds the first category whose count violates its bounds. It skips a lower bound that exceeds
/// the upper one, which is an error of the problem and not of the labels.
fn find_bound_violation(counts: &[usize], lower: &[usize], upper: &[usize]) -> Option<Verdict> {
    let mut categories = counts.iter().zip(lower).zip(upper).enumerate();
    categories.find_map(|(category, ((&count, &lower), &upper))| {
        let is_violated = lower <= upper && !(lower..=upper).contains(&count);
        is_violated.then_some(Verdict::BoundViolated { category, count, lower, upper })
    })
}

/// Converts a column to a label: the reject column, which follows the categories, is -1.
fn convert_to_label(column: usize, category_count: usize) -> i64 {
    if column == category_count { -1 } else { column as i64 }
}

#[cfg(test)]
mod tests;
