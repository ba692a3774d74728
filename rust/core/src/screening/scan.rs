//! One pass over the costs, which finds each row's anchor and keeps the edges that pass the filter.
//!
//! A row that keeps only its anchor is *fixed*, and the others are *active*.

use fearless_simd::{f64x2, prelude::*};
use serde::{Deserialize, Serialize};

use super::filter::Filter;
use super::kernel::{Kernel, Scanner, Tile};
use super::noise::{NoiseTable, RowNoise};
use crate::certificate::infeasibility;
use crate::model::chosen_costs::ChosenCosts;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{CompensatedSum, MoveOrigin, finish_move_bound, underestimate_move_bound};
use crate::runtime::split_range;
use crate::simd::PairTable;
use crate::{Result, Runtime};

/// The number of entries in one task. Tasks do not depend on the threads, so neither do results.
const TASK_ENTRIES: usize = 1 << 16;

/// A kept edge takes about as long to process as this many entries take to scan.
const ENTRIES_PER_EDGE: usize = 8;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ActiveEdge {
    pub column: u32,
    /// The unscaled entry.
    pub entry: f64,
    /// The cost minus that of the row's anchor, plus noise.
    pub noisy_cost: f64,
}

impl ActiveEdge {
    #[inline(always)]
    pub fn new(column: usize, entry: f64, anchor_entry: f64, scale: f64, noise: RowNoise) -> Self {
        Self {
            column: column as u32,
            entry,
            noisy_cost: (entry * scale - anchor_entry * scale) + noise.get(column),
        }
    }

    #[inline(always)]
    pub fn to_graph_edge(self) -> (usize, f64) {
        (self.column as usize, self.noisy_cost)
    }
}

/// Active rows with their kept edges.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ActiveRows {
    /// The index of each row, and its number of edges.
    pub rows: Vec<(usize, u32)>,
    /// A row's first edge is its anchor.
    pub edges: Vec<ActiveEdge>,
}

impl ActiveRows {
    /// Reserves a little more memory than `other` uses.
    fn reserve_like(&mut self, other: &Self) -> Result<()> {
        self.rows.try_reserve(other.rows.len() / 4 * 5)?;
        Ok(self.edges.try_reserve(other.edges.len() / 4 * 5)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &[ActiveEdge])> {
        let mut edges = &self.edges[..];
        self.rows
            .iter()
            .map(move |&(row, len)| (row, edges.split_off(..len as usize).unwrap_or_default()))
    }
}

/// All that a scan records of the fixed rows and the pruned edges. Its size depends on k alone.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// The number of rows, active or not, with each anchor.
    pub anchor_counts: Vec<i64>,
    /// The total cost of the fixed rows with each anchor.
    pub fixed_totals: Vec<CompensatedSum>,
    /// At `[a][b]`, a lower bound on the cost, without noise, of each pruned move to `b` from the
    /// anchor `a`. It includes the allowances of both entries.
    pub pruned_costs: PairTable,
}

impl Summary {
    pub fn merge(&mut self, other: &Self) {
        self.anchor_counts
            .iter_mut()
            .zip(&other.anchor_counts)
            .for_each(|(sum, count)| *sum += count);
        self.fixed_totals
            .iter_mut()
            .zip(&other.fixed_totals)
            .for_each(|(sum, total)| sum.merge(*total));
        self.pruned_costs.merge(&other.pruned_costs);
    }
}

/// The result of a scan.
pub(crate) struct Scan {
    pub summary: Summary,
    /// The active rows, in order.
    pub parts: Vec<ActiveRows>,
    /// At `[a][b]`, no pruned move costs less than this, noise included.
    pub thresholds: PairTable,
}

impl Scan {
    /// `thresholds` are those of the filter. The pruned moves are often well above them.
    pub fn new(
        summary: Summary,
        parts: Vec<ActiveRows>,
        thresholds: &PairTable,
        amplitude: f64,
    ) -> Result<Self> {
        let get_threshold =
            |a: usize, b: usize| thresholds[a][b].max(summary.pruned_costs[a][b] - amplitude);
        Ok(Self {
            thresholds: PairTable::from_fn(thresholds.category_count(), get_threshold)?,
            summary,
            parts,
        })
    }

    /// Writes each row's anchor to `anchors`.
    pub fn run(
        costs: &CostMatrix,
        filter: &Filter,
        noise: &NoiseTable,
        anchors: &mut [i64],
        runtime: Runtime,
    ) -> Result<Self> {
        Self::run_storing_costs(costs, filter, noise, anchors, None, runtime)
    }

    /// Also stores each row's entry at its anchor in `chosen_costs`.
    pub fn run_storing_costs(
        costs: &CostMatrix,
        filter: &Filter,
        noise: &NoiseTable,
        anchors: &mut [i64],
        chosen_costs: Option<&ChosenCosts>,
        runtime: Runtime,
    ) -> Result<Self> {
        let (category_count, kernel) = (costs.column_count(), &Kernel::new(costs, filter, noise)?);
        let (block_rows, scale) = (costs.block_row_count(), costs.scale);
        let task_rows = (TASK_ENTRIES / costs.width()).max(1).next_multiple_of(block_rows);
        let threads = costs.limit_threads(anchors.len(), runtime).parallel_fold(
            anchors.chunks_mut(task_rows).zip((0..).step_by(task_rows)),
            || Ok((Scanner::new(kernel)?, Vec::new(), Vec::new())),
            |(scanner, scratch, parts), (anchors, start)| {
                let (mut active, mut sums) =
                    (ActiveRows::default(), vec![[0.0; 2]; category_count]);
                if let Some((_, previous, _)) = Vec::as_slice(parts).last() {
                    active.reserve_like(previous)?;
                }
                for block_rows in split_range(start..start + anchors.len(), block_rows) {
                    let block = costs.read_block(block_rows.clone(), scratch)?;
                    // A block may be larger than the cache.
                    for rows in split_range(block_rows.clone(), costs.tile_row_count()) {
                        let (block, anchors) = (
                            block.skip(rows.start - block_rows.start),
                            &mut anchors[rows.start - start..rows.end - start],
                        );
                        let (active, sums) = (&mut active, &mut sums[..]);
                        scanner.scan_tile(
                            kernel,
                            Tile { block, rows, anchors, chosen_costs, active, sums },
                        )?;
                    }
                }
                if !sums.iter().all(|[_, total]| total.is_finite()) {
                    return Err(infeasibility::diagnose_rows(costs, start..start + anchors.len()));
                }
                parts.push((start, active, sums));
                runtime.advance(anchors.len());
                Ok(())
            },
        )?;
        let pruned_costs = PairTable::from_fn(category_count, |a, b| {
            let costs = threads.iter().map(|(scanner, ..)| scanner.pruned_costs[a][b]);
            let min = finish_move_bound(costs.fold(f64::INFINITY, f64::min), scale);
            let cutoff = kernel.cutoffs[a][b];
            if cutoff < f64::MAX { min.min(cutoff) } else { min }
        })?;
        let mut parts: Vec<_> = threads.into_iter().flat_map(|(.., parts)| parts).collect();
        parts.sort_unstable_by_key(|&(start, ..)| start);
        let mut anchor_counts = vec![0; category_count];
        let mut fixed_totals = vec![CompensatedSum::default(); category_count];
        for (anchor, &[count, total]) in parts.iter().flat_map(|(.., sums)| sums.iter().enumerate())
        {
            anchor_counts[anchor] += count as i64;
            fixed_totals[anchor].add(total);
        }
        let parts = parts.into_iter().map(|(_, active, _)| active).collect();
        Self::new(
            Summary { anchor_counts, fixed_totals, pruned_costs },
            parts,
            &filter.thresholds,
            filter.noise.amplitude,
        )
    }

    pub fn count_active_rows(&self) -> usize {
        self.parts.iter().map(|part| part.rows.len()).sum()
    }

    pub fn count_edges(&self) -> usize {
        self.parts.iter().map(|part| part.edges.len()).sum()
    }

    /// Limits `runtime` to the threads that a pass over the kept edges can use.
    pub fn limit_threads<'r>(&self, runtime: Runtime<'r>) -> Runtime<'r> {
        runtime.limit_threads(ENTRIES_PER_EDGE * self.count_edges())
    }
}

/// Lowers `bound` to the cost of the move between two unscaled entries, with their allowances.
#[inline(always)]
pub(super) fn update_bound<S: Simd>(simd: S, bound: &mut f64, [own, other]: [f64; 2], scale: f64) {
    if underestimate_move_bound(other * scale - own * scale) < *bound {
        let [own, other] = [own, other].map(|entry| f64x2::splat(simd, entry));
        *bound =
            bound.min(finish_move_bound(MoveOrigin::new(own, scale).bound_costs(other)[0], scale));
    }
}

#[cfg(test)]
mod tests;
