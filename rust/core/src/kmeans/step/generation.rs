//! Column generation: the flow is solved on a few edges, and the rows show which others it needs.

use super::restricted::{Restricted, Selection};
use super::{Cause, State};
use crate::Result;
use crate::flow::FlowStatus;
use crate::kmeans::dataset::Assignment;
use crate::numeric::floor_to_power_of_two;

const MAX_ROUNDS: usize = 30;

/// Of a cluster of n rows, the graph starts with this many, plus this multiple of sqrt(n).
const MIN_GRAPH_ROWS: (f64, f64) = (8.0, 0.4);

/// It gets these multiples of the mean violation, and of the cluster's own, in addition.
const ROWS_PER_VIOLATION: (f64, f64) = (4.0, 2.0);

/// A step declines if `f32` leaves more than one row in this many without a complete list.
const ROWS_PER_UNRESOLVED_ROW: usize = 4;

/// The factor by which the graph reaches deeper in each round.
const WIDTH_GROWTH: f32 = 1.2;

/// After the first overshoot, the graph gets about this many rows for each pair of clusters.
const MIN_PAIR_ROWS: f64 = 16.0;

/// The first increase of the prices of an infeasible cut, relative to the squared distance between
/// centers, and the factor by which it grows.
const CUT_STEP: (f64, f64) = (0.02, 4.0);

impl State<'_> {
    /// Labels the rows, and writes the rest of an optimum to `assignment`. It returns false if it
    /// proves none.
    pub fn solve_flow(&mut self, assignment: &mut Assignment) -> Result<bool> {
        let (unit, violations) = (self.frame.unit(), self.measure_violations());
        let mut restricted =
            Restricted::new(self.light, &self.heavy_rows, &self.centers, unit, self.runtime)?;
        let total_violation: f64 = violations.iter().sum();
        let mean_violation = total_violation / violations.len() as f64;
        let min_row_count =
            MIN_GRAPH_ROWS.0 + MIN_GRAPH_ROWS.1 * self.get_rows_per_cluster().sqrt();
        let estimate_width = |(j, violation): (usize, &f64)| {
            let row_count = min_row_count
                + ROWS_PER_VIOLATION.0 * mean_violation
                + ROWS_PER_VIOLATION.1 * violation;
            self.summary.depths.estimate_depth(j, row_count)
        };
        let mut widths: Vec<_> = violations.iter().enumerate().map(estimate_width).collect();
        // On a grid, the sums of prices and integer costs are exact, as their certificate requires.
        let grid = floor_to_power_of_two(self.offsets.min_gap);
        let mut start_prices: Vec<_> =
            self.offsets.prices.iter().map(|price| (price / grid).round() * grid).collect();
        let mut max_pair_rows = (MIN_PAIR_ROWS + 2.0 * mean_violation) as usize;
        let mut cut_step =
            floor_to_power_of_two(CUT_STEP.0 * self.centers.median_squared_spacing).max(grid);
        let mut is_optimal = false;
        for round in 0..MAX_ROUNDS {
            let selection =
                Selection { centers: &self.centers, offsets: &self.offsets, widths: &widths };
            let mut missing =
                self.rows.map_chunks(|chunk| restricted.find_missing_edges(chunk, selection))?;
            if is_optimal && !missing.iter().any(|missing| missing.is_required) {
                let Some((sizes, prices)) = restricted.certify(&self.offsets)? else { break };
                assignment.sizes = sizes;
                assignment.prices = prices.iter().map(|price| price / unit).collect();
                assignment.splits = restricted.write_labels(&mut self.rows)?;
                return Ok(true);
            }
            let unresolved_count =
                missing.iter().map(|missing| missing.unresolved_count).sum::<usize>();
            if unresolved_count > self.dataset.row_count() / ROWS_PER_UNRESOLVED_ROW {
                break;
            }
            restricted.compute_costs(&mut missing)?;
            // Where the graph lacks the edges between two clusters, the prices overshoot, and many
            // rows change sides. The first few to do so suffice to stop the next solve in time.
            if self.measure_violation() > 2.0 * (total_violation + self.max_flow_violation) {
                restricted.keep_cheapest_moves(&mut missing, &start_prices, max_pair_rows)?;
                max_pair_rows *= 2;
            } else if round > 0 {
                start_prices.clone_from(&self.offsets.prices);
            }
            restricted.add_edges(&mut self.rows, missing, &self.summary.sizes)?;
            let mut prices = start_prices.clone();
            let status = restricted.solve(&mut prices)?;
            is_optimal = status == FlowStatus::Optimal;
            // No edge leaves the cut, so its prices rise until its rows list one that does.
            if let FlowStatus::Infeasible { cut } = status {
                let pairs = prices.iter_mut().zip(cut);
                pairs.for_each(|(price, is_inside)| *price += cut_step * f64::from(is_inside));
                cut_step *= CUT_STEP.1;
            }
            widths.iter_mut().for_each(|width| *width *= WIDTH_GROWTH);
            self.update_rows(prices, Cause::Flow)?;
        }
        Ok(false)
    }
}
