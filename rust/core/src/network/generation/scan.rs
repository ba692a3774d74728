//! The pass that gives each row its cheapest labels and its slack.

use super::Generation;
use crate::network::flows::NO_LABEL;
use crate::network::reader::{Buffers, PricedEdge, PricedRow, Reader};
use crate::network::{Flows, Instance, conflict};
use crate::numeric::bound_slack;
use crate::runtime::{try_collect, try_vec};
use crate::{Result, RowSelection};

/// The slack of a row that must be active, because it could reject more labels than it does.
const ALWAYS_ACTIVE: f64 = f64::NEG_INFINITY;

impl Generation<'_> {
    pub(super) fn scan_rows(&mut self) -> Result<()> {
        let (instance, runtime) = (self.instance, self.runtime);
        let reader = &Reader::new(instance, self.noise, |leaf| self.prices[leaf])?;
        let Flows { width, ref mut labels, ref mut costs, .. } = self.flows;
        let task_rows = instance.count_task_rows();
        let tasks = (labels.chunks_mut(task_rows * width).zip(costs.chunks_mut(task_rows * width)))
            .zip(self.slacks.chunks_mut(task_rows).zip((0..).step_by(task_rows)));
        let parts = instance.limit_threads(instance.rows.len, runtime).parallel_fold(
            tasks,
            || Ok((Buffers::default(), Vec::new(), try_vec(0, instance.leaf_count())?)),
            |(buffers, edges, counts), ((labels, costs), (slacks, start))| {
                runtime.advance(slacks.len());
                reader.read(
                    RowSelection::Range(start..start + slacks.len()),
                    buffers,
                    #[inline(always)]
                    |mut row| {
                        let offset = row.index - start;
                        let leaves = &mut counts[instance.get_first_leaf(row.index)..];
                        let amount = instance.rows.get_amount(row.index);
                        if let (1, Some((edge, second))) = (width, row.get_two_cheapest())
                            && instance.rows.get_label_count(row.index) == 1
                        {
                            (labels[offset], costs[offset]) = (edge.column as i64, edge.cost);
                            slacks[offset] = bound_slack(second - edge.value, edge.cost);
                            leaves[edge.column] += amount;
                            return Ok(());
                        }
                        slacks[offset] = take_labels(instance, &mut row, edges)?;
                        labels[offset * width..][..width].fill(NO_LABEL);
                        for (edge, slot) in edges.iter().zip(offset * width..) {
                            (labels[slot], costs[slot]) = (edge.column as i64, edge.cost);
                            leaves[edge.column] += amount;
                        }
                        Ok(())
                    },
                )
            },
        )?;
        let sum_counts = |leaf: usize| parts.iter().map(|(.., counts)| counts[leaf]).sum();
        self.fixed_counts = try_collect((0..instance.leaf_count()).map(sum_counts))?;
        Ok(())
    }
}

/// Puts the cheapest labels of `row` in `edges`, and returns its slack.
fn take_labels(
    instance: &Instance,
    row: &mut PricedRow,
    edges: &mut Vec<PricedEdge>,
) -> Result<f64> {
    let label_count = instance.rows.get_label_count(row.index);
    edges.clear();
    if label_count == 0 {
        return Ok(f64::INFINITY);
    }
    let next = row.take_cheapest((label_count, label_count), f64::INFINITY, edges);
    let is_rejected = |edge: &PricedEdge| Some(edge.column) == instance.reject_column;
    if let Some(index) = edges.iter().position(is_rejected) {
        edges.truncate(index + 1);
        edges.resize(label_count, edges[index]);
        return Ok(ALWAYS_ACTIVE);
    }
    if edges.len() < label_count {
        return Err(conflict::diagnose_row(instance, row.index));
    }
    let max_cost = edges.iter().fold(0.0, |max, edge| edge.cost.abs().max(max));
    Ok(bound_slack(next - edges[label_count - 1].value, max_cost))
}
