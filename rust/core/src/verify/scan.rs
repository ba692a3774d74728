//! The vectorized, threaded pass that computes [`ReassignmentMinima`].

use std::ops::Range;

use super::kernel::{MAX_FROM_COST, VectorMinima};
use super::minima::{ReassignmentMinima, Witness};
use crate::model::cost_matrix::{Block, CostMatrix};
use crate::numeric::CompensatedSum;
use crate::runtime::{split_range, try_vec};
use crate::simd::{Layout, dispatch_width};
use crate::{Result, Runtime};

/// The approximate number of entries in one task of a thread.
const ENTRIES_PER_TASK: usize = 1 << 14;

/// Each thread fills and merges its own table, which pays off only with this many rows per column.
const MIN_ROWS_PER_COLUMN_AND_THREAD: usize = 32;

impl ReassignmentMinima {
    /// Reads each block of `costs` once. `counts` is the result of
    /// [`count_labels`](super::count_labels) for `labels`.
    pub fn scan(
        costs: &CostMatrix,
        labels: &[i64],
        counts: Vec<usize>,
        runtime: Runtime,
    ) -> Result<Self> {
        let (row_count, block_row_count) = (costs.row_count(), costs.block_row_count());
        let rows_per_task =
            (ENTRIES_PER_TASK / costs.width().max(1)).max(1).next_multiple_of(block_row_count);
        let mut runtime = costs.limit_threads(row_count, runtime);
        let max_thread_count = row_count / (MIN_ROWS_PER_COLUMN_AND_THREAD * counts.len());
        runtime.threads = runtime.threads.min(max_thread_count).max(1);
        // One sum per task, so that the total does not depend on the thread count.
        let mut totals = try_vec(CompensatedSum::default(), row_count.div_ceil(rows_per_task))?;
        let scanners = runtime.parallel_fold(
            split_range(0..row_count, rows_per_task).zip(&mut totals),
            || Ok((Scanner::new(costs, labels, counts.len())?, Vec::new())),
            |(scanner, scratch), (rows, total)| {
                for rows in split_range(rows, block_row_count) {
                    scanner.scan_block(rows, scratch)?;
                }
                *total = std::mem::take(&mut scanner.minima.total);
                Ok(())
            },
        )?;
        let parts = scanners.into_iter().map(|(scanner, _)| scanner.finish());
        let mut minima = parts.reduce(Self::merge).expect("a fold returns at least one state");
        totals.into_iter().for_each(|total| minima.total.merge(total));
        Ok(Self { counts, ..minima })
    }
}

/// The state of one thread, which visits rows in increasing order.
struct Scanner<'a> {
    costs: &'a CostMatrix<'a>,
    labels: &'a [i64],
    /// Until [`finish`](Self::finish), its witnesses cover only the rows of the scalar code.
    minima: ReassignmentMinima,
    vector_minima: VectorMinima,
}

impl<'a> Scanner<'a> {
    fn new(costs: &'a CostMatrix<'a>, labels: &'a [i64], node_count: usize) -> Result<Self> {
        let minima = ReassignmentMinima {
            counts: try_vec(0, node_count)?,
            total: CompensatedSum::default(),
            first_forbidden: None,
            witnesses: try_vec(Witness::NONE, node_count.saturating_mul(node_count))?,
        };
        let dense_column_count =
            if costs.source.as_sparse().is_some() { 0 } else { costs.column_count() };
        let vector_minima = VectorMinima::new(dense_column_count, costs.width())?;
        Ok(Self { costs, labels, minima, vector_minima })
    }

    fn finish(mut self) -> ReassignmentMinima {
        let node_count = self.minima.counts.len();
        for (from, to, witness) in self.vector_minima.iter_witnesses() {
            self.minima.witnesses[from * node_count + to].update_minimum(witness);
        }
        self.minima
    }

    fn scan_block(&mut self, rows: Range<usize>, scratch: &mut Vec<f64>) -> Result<()> {
        let costs = self.costs;
        if costs.source.as_sparse().is_some() {
            return costs.for_each_row(rows, scratch, &mut Vec::new(), |row, edges| {
                self.scan_row_scalar(row, edges.iter().copied());
                Ok(())
            });
        }
        let block = costs.read_block(rows.clone(), scratch)?;
        let is_valid =
            dispatch_width!(costs.width(), layout => self.scan_dense(layout, block, rows.clone()));
        if is_valid { Ok(()) } else { costs.check(rows) }
    }

    /// Returns true only if all costs are valid.
    #[inline(always)]
    fn scan_dense(&mut self, layout: impl Layout, block: Block, rows: Range<usize>) -> bool {
        let (column_count, reject_column) = (self.costs.column_count(), self.costs.get_column(-1));
        let (mut is_valid, mut total) = (true, CompensatedSum::default());
        for (index, (row, &label)) in rows.clone().zip(&self.labels[rows]).enumerate() {
            let (entries, from) =
                (block.row(index, layout.width()), reject_column.min(label as usize));
            let from_cost =
                if from < column_count { entries[from] * block.scale } else { f64::INFINITY };
            if from_cost.abs() < MAX_FROM_COST {
                total.add(from_cost);
                is_valid &=
                    self.vector_minima.update(layout, (row, from, from_cost), entries, block.scale);
            } else {
                let costs = entries[..column_count].iter().map(|entry| entry * block.scale);
                is_valid &= costs.clone().all(|cost| cost > f64::NEG_INFINITY);
                self.scan_row_scalar(row, costs.enumerate().filter(|(_, cost)| cost.is_finite()));
            }
        }
        self.minima.total.merge(total);
        is_valid
    }

    /// Updates the minima with the allowed `(column, cost)` edges of one row.
    #[inline(never)]
    fn scan_row_scalar(&mut self, row: usize, edges: impl Iterator<Item = (usize, f64)> + Clone) {
        let (label, minima) = (self.labels[row], &mut self.minima);
        let from = self.costs.get_column(label);
        let Some((_, from_cost)) = edges.clone().find(|&(column, _)| column == from) else {
            minima.first_forbidden.get_or_insert((row, label));
            return;
        };
        minima.total.add(from_cost);
        let witnesses = &mut minima.witnesses[from * minima.counts.len()..];
        for (to, to_cost) in edges.filter(|&(to, _)| to != from) {
            witnesses[to].update_minimum(Witness { row, from_cost, to_cost });
        }
    }
}
