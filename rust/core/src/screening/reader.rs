//! Selects the cheapest pruned moves from the rows of one anchor.

use fearless_simd::{Level, Simd, dispatch};

use super::noise::NoiseTable;
use super::scan::update_bound;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::bound_difference;
use crate::runtime::split_range;
use crate::{Result, Runtime};

/// The least number of whole rows that are read at once.
pub(super) const MIN_BLOCK_ROWS: usize = 64;

/// The number of entries of a column that are read at once, and by one task.
const COLUMN_BLOCK_ROWS: usize = 1 << 15;
const COLUMN_TASK_ROWS: usize = 1 << 12;

/// The number of moves that are compared with one value of a selection's threshold.
const BATCH_ROWS: usize = 256;

/// The rows that have a category as their anchor or second anchor, in increasing order.
#[derive(Clone, Default)]
pub(super) struct AnchorRows {
    pub rows: Vec<usize>,
    /// The unscaled entry of each row at the anchor. It is empty until the rows have been read.
    pub entries: Vec<f64>,
}

/// A move that may be among the cheapest pruned ones of its pair.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    noisy_cost: f64,
    pub row: usize,
    /// The unscaled entries of the row's anchor and of the edge.
    pub own: f64,
    pub entry: f64,
}

/// A streaming selection of the cheapest pruned moves to `head`.
pub(super) struct Selection {
    pub head: usize,
    /// At most `quota` moves. One within rounding of `floor` may be in the graph already.
    pub candidates: Vec<Candidate>,
    /// No move that stays pruned costs less than this, noise included.
    pub threshold: f64,
    /// The same without noise, as in [`Summary::pruned_costs`](super::Summary::pruned_costs).
    pub pruned_cost: f64,
    /// The previous threshold. A move below it is in the graph, or bounded from another anchor.
    floor: f64,
    /// How far below `floor` a pruned move may lie, relative to its entries.
    tolerance: f64,
    quota: usize,
}

impl Selection {
    pub fn new(head: usize, floor: f64, tolerance: f64, quota: usize) -> Self {
        let (threshold, pruned_cost) = (f64::INFINITY, f64::INFINITY);
        Self { head, candidates: Vec::new(), threshold, pruned_cost, floor, tolerance, quota }
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, candidate: Candidate, scale: f64) -> Result<()> {
        let Candidate { noisy_cost, own, entry, .. } = candidate;
        let error =
            self.tolerance * ((own * scale).abs() + (entry * scale).abs() + noisy_cost.abs());
        if noisy_cost >= self.threshold {
            update_bound(simd, &mut self.pruned_cost, [own, entry], scale);
        } else if noisy_cost + (error + f64::MIN_POSITIVE) >= self.floor {
            self.candidates.try_reserve(1)?;
            self.candidates.push(candidate);
            if self.candidates.len() > 2 * self.quota {
                self.truncate(simd, scale);
            }
        }
        Ok(())
    }

    /// Prunes the candidates beyond the quota.
    #[inline(always)]
    fn truncate<S: Simd>(&mut self, simd: S, scale: f64) {
        if self.candidates.len() > self.quota {
            self.threshold = partition(&mut self.candidates, self.quota);
            for Candidate { own, entry, .. } in self.candidates.drain(self.quota..) {
                update_bound(simd, &mut self.pruned_cost, [own, entry], scale);
            }
        }
    }
}

/// Moves the `count` cheapest candidates to the front, and returns the cost of the next one.
#[inline(never)]
fn partition(candidates: &mut [Candidate], count: usize) -> f64 {
    let compare = |a: &Candidate, b: &Candidate| a.noisy_cost.total_cmp(&b.noisy_cost);
    candidates.select_nth_unstable_by(count, compare).1.noisy_cost
}

impl AnchorRows {
    /// Fills `selections` with moves out of `anchor`.
    pub fn select_moves(
        &mut self,
        anchor: usize,
        selections: &mut [Selection],
        costs: &CostMatrix,
        noise: &NoiseTable,
        runtime: Runtime,
    ) -> Result<()> {
        let (scale, amplitude) = (costs.scale, noise.amplitude);
        let (mut scratch, mut source_rows, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        let (mut near, has_fast_columns) = ([0; BATCH_ROWS], costs.source.has_fast_columns());
        let block_rows = if has_fast_columns {
            COLUMN_BLOCK_ROWS
        } else {
            costs.block_row_count().max(MIN_BLOCK_ROWS)
        };
        self.entries.try_reserve_exact(self.rows.len() - self.entries.len())?;
        for indices in split_range(0..self.rows.len(), block_rows) {
            runtime.check()?;
            let rows = &self.rows[indices.clone()];
            source_rows.clear();
            source_rows.extend(rows.iter().map(|&row| costs.get_source_row(row)));
            let view = CostMatrix { sample: Some(&source_rows), ..*costs };
            let block = (!has_fast_columns).then(|| view.read_block(0..rows.len(), &mut scratch));
            let block = block.transpose()?;
            let read_column = |column: usize, out: &mut [f64]| match block {
                Some(block) => {
                    block.read_column(column, out);
                    Ok(())
                }
                None if out.len() <= COLUMN_TASK_ROWS => {
                    costs.read_source_column(&source_rows, column, out)
                }
                None => runtime
                    .parallel_fold(
                        source_rows.chunks(COLUMN_TASK_ROWS).zip(out.chunks_mut(COLUMN_TASK_ROWS)),
                        || Ok(()),
                        |(), (rows, out)| costs.read_source_column(rows, column, out),
                    )
                    .map(drop),
            };
            if self.entries.len() < indices.end {
                self.entries.resize(indices.end, 0.0);
                read_column(anchor, &mut self.entries[indices.clone()])?;
            }
            let own_entries = &self.entries[indices];
            entries.resize(rows.len(), 0.0);
            dispatch!(Level::new(), simd => {
                for selection in &mut *selections {
                    read_column(selection.head, &mut entries)?;
                    for batch in split_range(0..rows.len(), BATCH_ROWS) {
                        let (max_cost, mut near_count) = (selection.threshold + amplitude, 0);
                        for (index, (entry, own)) in batch.clone().zip(entries[batch.clone()].iter().zip(&own_entries[batch])) {
                            near[near_count % BATCH_ROWS] = index;
                            near_count += usize::from(entry * scale - own * scale < max_cost);
                        }
                        for &index in &near[..near_count] {
                            let (own, entry, noise) = (own_entries[index], entries[index], noise.get_row(source_rows[index]));
                            let noisy_cost = noise.get_move_cost((anchor, own), (selection.head, entry), scale);
                            selection.add(simd, Candidate { noisy_cost, row: rows[index], own, entry }, scale)?;
                        }
                    }
                }
                Result::Ok(())
            })?;
        }
        dispatch!(Level::new(), simd => for selection in selections {
            selection.truncate(simd, scale);
            // This covers the moves that were not near.
            selection.pruned_cost = selection.pruned_cost.min(bound_difference(selection.threshold + amplitude));
        });
        Ok(())
    }
}
