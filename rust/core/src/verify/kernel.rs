//! The vector kernel that updates the cheapest reassignments with one dense row.

use fearless_simd::prelude::*;

use super::minima::Witness;
use crate::Result;
use crate::numeric::{REPORT_THRESHOLD, perturb_cost, two_sum};
use crate::runtime::try_vec;
use crate::simd::Layout;
use crate::source::prefetch::prefetch_entry;

/// The difference between a cost below this magnitude and any finite cost does not overflow.
pub(super) const MAX_FROM_COST: f64 = 1e290;

/// The number of entries by which requests to memory precede their use.
const PREFETCH_DISTANCE: usize = 512;

/// The cheapest reassignments as a struct of arrays, with one padded row for each column.
pub(super) struct VectorMinima {
    width: usize,
    /// The weight of each witness, rounded. It is minus infinity on the diagonal and in the padding,
    /// so that nothing replaces those entries.
    weights: Vec<f64>,
    /// The rounding error of each of `weights`.
    errors: Vec<f64>,
    /// The fields of each [`Witness`]. A row index is exact as a float, since it is below 2^53.
    rows: Vec<f64>,
    from_costs: Vec<f64>,
    to_costs: Vec<f64>,
}

impl VectorMinima {
    pub fn new(column_count: usize, width: usize) -> Result<Self> {
        let mut weights = try_vec(f64::MAX, column_count.saturating_mul(width))?;
        for (column, weights) in weights.chunks_exact_mut(width.max(1)).enumerate() {
            weights[column] = f64::NEG_INFINITY;
            weights[column_count..].fill(f64::NEG_INFINITY);
        }
        let fill = |value| try_vec(value, weights.len());
        let (errors, to_costs) = (fill(f64::INFINITY)?, fill(f64::INFINITY)?);
        Ok(Self { width, errors, rows: fill(0.0)?, from_costs: fill(0.0)?, to_costs, weights })
    }

    /// Updates the minima with a `row` that is assigned to the column `from`, at `from_cost`. Rows
    /// must come in increasing order. Returns false if one of `entries * scale`, which extend into
    /// the next row, is NaN or minus infinity.
    #[inline(always)]
    pub fn update<L: Layout>(
        &mut self,
        layout: L,
        (row, from, from_cost): (usize, usize, f64),
        entries: &[f64],
        scale: f64,
    ) -> bool {
        let offset = -perturb_cost(from_cost, -REPORT_THRESHOLD);
        let (start, entries) = (from * layout.width(), layout.as_chunks(entries));
        let weights = layout.as_chunks_mut(&mut self.weights[start..]);
        let errors = layout.as_chunks_mut(&mut self.errors[start..]);
        let mut is_valid = true;
        for index in 0..layout.vectors() {
            prefetch_entry(entries, index + PREFETCH_DISTANCE / L::LANES);
            let (to_costs, min_weights) =
                (layout.load(&entries[index]) * scale, layout.load(&weights[index]));
            // The perturbation can only raise a weight, so most vectors need none.
            if (to_costs + offset).simd_gt(min_weights).all_true() {
                continue;
            }
            is_valid &= to_costs.simd_gt(f64::NEG_INFINITY).all_true();
            let (mut new_weights, mut new_errors) = (to_costs, to_costs);
            for lane in 0..L::LANES {
                let perturbed_cost = perturb_cost(to_costs[lane], REPORT_THRESHOLD);
                (new_weights[lane], new_errors[lane]) = two_sum(perturbed_cost, offset);
            }
            let is_cheaper = new_weights.simd_lt(min_weights)
                | (new_weights.simd_eq(min_weights)
                    & new_errors.simd_lt(layout.load(&errors[index])));
            if is_cheaper.any_true() {
                for (lanes, values) in [
                    (&mut weights[index], new_weights),
                    (&mut errors[index], new_errors),
                    (
                        &mut layout.as_chunks_mut(&mut self.rows[start..])[index],
                        layout.splat(row as i64 as f64),
                    ),
                    (
                        &mut layout.as_chunks_mut(&mut self.from_costs[start..])[index],
                        layout.splat(from_cost),
                    ),
                    (&mut layout.as_chunks_mut(&mut self.to_costs[start..])[index], to_costs),
                ] {
                    // Adding zero keeps LLVM from emitting a masked store, which is slow on AMD.
                    *lanes = is_cheaper.select(values, layout.load(lanes) + 0.0).to_array();
                }
            }
        }
        is_valid
    }

    /// Iterates over the allowed reassignments as `(from, to, witness)`.
    pub fn iter_witnesses(&self) -> impl Iterator<Item = (usize, usize, Witness)> {
        let indices = (0..self.rows.len()).filter(|&index| self.to_costs[index] < f64::INFINITY);
        indices.map(|index| {
            let (from_cost, to_cost) = (self.from_costs[index], self.to_costs[index]);
            let witness = Witness { row: self.rows[index] as usize, from_cost, to_cost };
            (index / self.width, index % self.width, witness)
        })
    }
}
