//! The slack of each row, and the selection of rows by it.

use super::{Generation, Request};
use crate::Result;
use crate::network::Flow;
use crate::network::margins::Gap;
use crate::numeric::{bound_slack, bound_value_error, max_magnitude};
use crate::runtime::{try_collect, try_vec};

/// The number of rows in one task of a pass over the slacks.
const FILTER_TASK_ROWS: usize = 1 << 14;

impl Generation<'_> {
    /// The results of `select` on each row and its slack, in order.
    pub(super) fn filter_rows<T: Send>(
        &mut self,
        select: impl Fn(&Self, usize, &mut f64) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut slacks = std::mem::take(&mut self.slacks);
        let (runtime, this) = (self.runtime.limit_threads(2 * slacks.len()), &*self);
        let tasks = slacks.chunks_mut(FILTER_TASK_ROWS).zip((0..).step_by(FILTER_TASK_ROWS));
        let parts = runtime.parallel_map(tasks, |(): &mut (), (slacks, start)| {
            let mut results = Vec::new();
            for (row, slack) in (start..).zip(slacks) {
                if let Some(result) = select(this, row, slack) {
                    results.push(result);
                }
            }
            Ok(results)
        })?;
        self.slacks = slacks;
        try_collect(parts.into_iter().flatten())
    }

    /// The rows whose slack is within the margin of their tail.
    pub(super) fn select_rows(&mut self, margins: &[f64]) -> Result<Vec<Request>> {
        let max_margin = margins.iter().copied().fold(0.0, f64::max);
        self.filter_rows(
            #[inline(always)]
            |this, row, &mut slack| {
                let is_near = slack <= max_margin && slack < f64::INFINITY;
                let margin = margins[is_near.then(|| this.find_tail(row, None))??];
                (slack <= margin).then_some((row, margin))
            },
        )
    }

    /// Stores the `gaps` of `rows` as their slacks. It returns the number of those that are negative
    /// beyond rounding, and the largest violation at each leaf, or minus infinity.
    pub(super) fn store_slacks(
        &mut self,
        rows: &[usize],
        gaps: &[Gap],
    ) -> Result<(usize, Vec<f64>)> {
        let leaf_count = self.instance.leaf_count();
        let max_price = max_magnitude(&self.prices[..leaf_count]);
        let (mut count, mut violations) = (0, try_vec(f64::NEG_INFINITY, leaf_count)?);
        rows.iter().for_each(|&row| self.slacks[row] = f64::INFINITY);
        for &Gap { row, leaves, value } in gaps {
            let max_cost = self.find_max_cost(row);
            self.slacks[row] = bound_slack(value, max_cost);
            if value < -bound_value_error(max_cost + max_price) {
                count += 1;
                for leaf in leaves.map(|leaf| leaf as usize) {
                    violations[leaf] = violations[leaf].max(-value);
                }
            }
        }
        Ok((count, violations))
    }

    /// The largest magnitude of a cost that `row` incurs.
    #[inline(always)]
    pub(super) fn find_max_cost(&self, row: usize) -> f64 {
        let mut max = 0.0;
        for Flow { cost, .. } in self.instance.rows.iter_flows(&self.flows, row) {
            max = if cost.abs() > max { cost.abs() } else { max };
        }
        max
    }
}
