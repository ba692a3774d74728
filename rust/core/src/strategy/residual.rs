//! The matrix of a refinement round: the weights of the moves, rounded to integers.

use fearless_simd::prelude::*;

use super::submatrix::{with_dense_matrix, with_sparse_matrix};
use crate::certificate::{Duals, ReducedCosts};
use crate::model::context::Context;
use crate::model::cost_matrix::{CostMatrix, find_edge};
use crate::numeric::ExactSum;
use crate::runtime::split_range;
use crate::simd::{Layout, dispatch_any_width, pad};
use crate::{Result, RowSelection, Source, Tuning};

/// The weights of the moves in multiples of `grid`, computed as they are read.
///
/// Their tolerances keep a row from moving for a gain within rounding. No optimum uses a weight above
/// `clip`, so those are all replaced by `clip`, which keeps the prices of any sample below it too.
/// Costs on finer scales round to exact ties, on which a strategy spends little work.
pub(super) struct ResidualCosts<'a> {
    reduced_costs: ReducedCosts<'a>,
    labels: &'a [i64],
    grid: f64,
    /// Each category's price above the sink's, clipped and rounded in the same way, and padded. It
    /// is subtracted from the category's column, since the arcs of the sink have no cost.
    pub sink_differences: Vec<f64>,
}

impl<'a> ResidualCosts<'a> {
    pub fn new(
        costs: &'a CostMatrix<'a>,
        labels: &'a [i64],
        duals: &'a Duals,
        has_slack: bool,
        (clip, grid): (f64, f64),
    ) -> Self {
        let sum = &mut ExactSum::default();
        let differences = (0..duals.sink()).map(|j| match has_slack {
            true => (duals.get_difference(duals.sink(), j, sum).clamp(-clip, clip) / grid).round(),
            false => 0.0,
        });
        let sink_differences = pad(&differences.collect::<Vec<_>>(), 0.0);
        Self {
            reduced_costs: ReducedCosts::new(costs, duals, clip),
            labels,
            grid,
            sink_differences,
        }
    }

    /// Calls `solve` with this matrix in the form that suits its shape.
    pub fn with_matrix<T>(
        &self,
        context: Context,
        solve: impl FnOnce(&CostMatrix) -> Result<T>,
    ) -> Result<T> {
        let ReducedCosts { costs, radius: clip, .. } = self.reduced_costs;
        if !costs.is_sparse(context.tuning) {
            // These costs are so slow to compute that screening gains from a copy too.
            let Tuning { screening_rows_per_category, max_copied_entries, .. } = *context.tuning;
            let max_rows = (screening_rows_per_category * costs.column_count())
                .max(max_copied_entries / costs.column_count());
            return with_dense_matrix(self, 1.0, max_rows, context, solve);
        }
        let sum = &mut ExactSum::default();
        let map_edges = |row: usize, edges: &[(usize, f64)], out: &mut Vec<_>| {
            let own = find_edge(edges, self.labels[row] as usize)?;
            out.extend(edges.iter().map(|&other| {
                let weight = match other == own {
                    true => 0.0,
                    false => self.reduced_costs.bound_weight(own, other, sum).min(clip),
                };
                (other.0, (weight / self.grid).round() - self.sink_differences[other.0])
            }));
            Ok(())
        };
        with_sparse_matrix(costs, costs.column_count(), 1.0, map_edges, solve)
    }
}

impl Source for ResidualCosts<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.reduced_costs.costs.row_count(), self.reduced_costs.costs.column_count())
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        let (rows, clip): (Vec<_>, _) = (rows.iter().collect(), self.reduced_costs.radius);
        let costs = CostMatrix { sample: Some(&rows), ..*self.reduced_costs.costs };
        let (mut scratch, mut values) = (Vec::new(), vec![0.0; costs.width()]);
        let max_value = (clip / self.grid).round();
        for indices in split_range(0..rows.len(), costs.block_row_count()) {
            let block = costs.read_block(indices.clone(), &mut scratch)?;
            dispatch_any_width!(costs.width(), layout => for index in indices.clone() {
                let (entries, label) = (block.row(index - indices.start, layout.width()), self.labels[rows[index]] as usize);
                let lanes = layout.as_chunks_mut(&mut values);
                lanes.fill(layout.splat(max_value).to_array());
                self.reduced_costs.visit_row(layout, entries, label, #[inline(always)] |vector, weights| {
                    lanes[vector] = (weights.min(clip) / self.grid).round_ties_even().to_array();
                });
                values[label] = 0.0;
                let out = &mut out[index * stride..][..costs.column_count()];
                for ((out, value), difference) in out.iter_mut().zip(&values).zip(&self.sink_differences) {
                    *out = value - difference;
                }
            });
        }
        Ok(())
    }

    fn relative_read_cost(&self) -> usize {
        self.reduced_costs.costs.source.relative_read_cost() + 2
    }

    fn requires_calling_thread(&self) -> bool {
        self.reduced_costs.costs.source.requires_calling_thread()
    }
}
