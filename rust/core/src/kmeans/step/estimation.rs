//! Estimates of the prices: from the previous step, from a sample, and by Newton's method. They
//! affect the time of a step, never its result.
//!
//! A *violation* is the distance of a size from those that are optimal at the prices, in rows of
//! mean supply.

use ndarray::Array2;

use super::boundaries::Boundaries;
use super::centers::Centers;
use super::drift::Motion;
use super::model::Model;
use super::{Cause, State};
use crate::Result;
use crate::kmeans::dataset::Dataset;
use crate::kmeans::sample;
use crate::numeric::median;

const MAX_NEWTON_STEPS: usize = 20;
const MAX_BACKTRACKS: usize = 3;

/// Newton's method ends after this many steps that leave this fraction of the violation.
const STALL: (usize, f64) = (3, 0.8);

/// A prediction is replaced if its violation is this multiple of what a sample leaves.
const MAX_PREDICTION_ERROR: f64 = 1.5;

/// The boundaries of a cluster of n rows are measured on this multiple of sqrt(n) of them.
const BOUNDARY_ROWS: f64 = 2.0;

/// A pass over this many rows takes about as long as one unit of violation takes the flow solver.
const ROWS_PER_VIOLATION: f64 = 200.0;

/// Scanning a row against this many coordinates of centers takes about as long as keeping its list.
const COORDINATES_PER_LIST: f64 = 4096.0;

/// The first scan keeps the lists up to this fraction of the distance between centers.
const INITIAL_RELATIVE_DEPTH: f64 = 0.2;

/// Where more than one row in this many is tied, the sizes are no smooth function of the prices.
const ROWS_PER_TIE: usize = 5;

/// The violation below which Newton's method gains nothing. It cannot get below about one row at
/// the boundary of each cluster, and a row of large supply is the more likely to lie there.
pub(super) fn get_max_flow_violation(light: Dataset) -> f64 {
    let supplies = (0..light.row_count()).map(|row| light.get_supply(row) as f64);
    let (sum, square_sum) =
        supplies.fold((0.0, 0.0), |(sum, squares), x| (sum + x, squares + x * x));
    let typical_row = square_sum / f64::max(sum, 1.0) / light.get_mean_supply();
    light.cluster_count() as f64 * (2.0 + 0.5 * typical_row)
        + light.row_count() as f64 / ROWS_PER_VIOLATION
}

/// How much deeper than necessary lists are kept, so that rows need no second scan.
fn get_retention_factor(centers: &Centers) -> f64 {
    1.0 + centers.coordinates.len() as f64 / COORDINATES_PER_LIST
}

pub(super) fn guess_max_depths(centers: &Centers) -> Vec<f32> {
    let fraction = INITIAL_RELATIVE_DEPTH * get_retention_factor(centers);
    (0..centers.len()).map(|j| (fraction * centers.get_squared_spacing(j).sqrt()) as f32).collect()
}

impl State<'_> {
    /// Starts a step for new centers. `previous_prices` are not in the frame.
    pub fn move_centers(
        &mut self,
        coordinates: &Array2<f64>,
        previous_prices: Option<&[f64]>,
    ) -> Result<()> {
        let Self { light, ref frame, runtime, .. } = *self;
        let centers = Centers::new(coordinates, frame, runtime)?;
        let motion = Motion::new(&self.centers, &centers, frame, runtime)?;
        let sizes = &mut Vec::from_iter(self.summary.sizes.iter().map(|&size| size as f64));
        self.boundaries.predict_sizes(
            light,
            (&self.centers.coordinates, coordinates),
            frame,
            sizes,
            runtime,
        )?;
        let links = &self.boundaries.build_links(light, &self.centers)?;
        self.centers = centers;
        self.update_heavy_costs()?;
        let model = Model { dataset: light, links, prices: &self.standardize_prices(), sizes };
        let prices = model.solve(&mut self.heavy_rows);
        self.update_rows(prices, Cause::Motion(&motion))?;
        let rows_per_cluster = self.get_sample_size() as f64 / self.centers.len() as f64;
        let sampling_error = light.row_count() as f64 / rows_per_cluster.sqrt();
        if self.measure_violation() > MAX_PREDICTION_ERROR * sampling_error {
            self.apply_sample_prices(previous_prices)?;
        }
        Ok(())
    }

    fn get_sample_size(&self) -> usize {
        (self.dataset.row_count() * self.centers.len()).isqrt()
    }

    pub fn apply_sample_prices(&mut self, previous_prices: Option<&[f64]>) -> Result<()> {
        let Self { dataset, ref centers, runtime, .. } = *self;
        let mut prices = sample::estimate_prices(
            dataset,
            &centers.coordinates,
            self.get_sample_size(),
            previous_prices,
            runtime,
        )?;
        prices.iter_mut().for_each(|price| *price *= self.frame.unit());
        self.update_rows(prices, Cause::Estimate)
    }

    /// The prices relative to that of the sink.
    fn standardize_prices(&self) -> Vec<f64> {
        let prices = &self.offsets.prices;
        let sink_price = self.dataset.bounds.estimate_sink_price(prices);
        let origin = sink_price.or_else(|| median(prices.iter().copied())).unwrap_or(0.0);
        prices.iter().map(|price| price - origin).collect()
    }

    /// The sizes of the summary, plus the estimated flows of the heavy rows.
    fn estimate_sizes(&self) -> Vec<i64> {
        let mut sizes = self.summary.sizes.clone();
        for heavy in &self.heavy_rows {
            sizes
                .iter_mut()
                .zip(&heavy.flows)
                .for_each(|(size, flow)| *size += flow.round() as i64);
        }
        sizes
    }

    pub fn measure_violations(&self) -> Vec<f64> {
        let sizes = self.estimate_sizes();
        let excess = self.dataset.bounds.iter_excess(&sizes, &self.offsets.prices);
        excess.map(|excess| excess.abs() as f64 / self.dataset.get_mean_supply()).collect()
    }

    pub fn measure_violation(&self) -> f64 {
        self.measure_violations().iter().sum()
    }

    pub fn get_rows_per_cluster(&self) -> f64 {
        self.dataset.row_count() as f64 / self.centers.len() as f64
    }

    /// Collects enough rows at the boundaries of each cluster to cover its violation.
    pub fn collect_boundaries(&mut self, violations: &[f64]) -> Result<()> {
        let rows_per_cluster = self.get_rows_per_cluster();
        for (j, violation) in violations.iter().enumerate() {
            let row_count =
                (BOUNDARY_ROWS * rows_per_cluster.sqrt() + violation).min(0.5 * rows_per_cluster);
            self.bandwidths[j] = self.summary.depths.estimate_depth(j, row_count);
            self.max_depths[j] = self.max_depths[j].max(self.bandwidths[j]);
        }
        self.boundaries =
            Boundaries::collect(self.light, &mut self.rows, &self.centers, &self.bandwidths)?;
        Ok(())
    }

    /// Expects the next step to start with the same `violation` as this one.
    pub fn reset_max_depths(&mut self, violation: f64) {
        let boundary_row_count =
            BOUNDARY_ROWS * self.get_rows_per_cluster().sqrt() * self.centers.len() as f64;
        let factor = (1.0 + violation / boundary_row_count) * get_retention_factor(&self.centers);
        self.max_depths = self.bandwidths.iter().map(|depth| depth * factor as f32).collect();
    }

    fn has_many_ties(&self) -> bool {
        self.heavy_rows.is_empty()
            && self.summary.depths.tie_count * ROWS_PER_TIE > self.dataset.row_count()
    }

    /// Takes Newton steps until the flow solver is the faster way to remove the violation.
    pub fn improve_prices(&mut self) -> Result<()> {
        let (mut min_violation, mut stall_count) = (self.measure_violation(), 0);
        for _ in 0..MAX_NEWTON_STEPS {
            let is_done =
                self.measure_violation() <= self.max_flow_violation || stall_count == STALL.0;
            if is_done || self.has_many_ties() || !self.take_newton_step()? {
                break;
            }
            let violation = self.measure_violation();
            stall_count = if violation < STALL.1 * min_violation { 0 } else { stall_count + 1 };
            min_violation = min_violation.min(violation);
        }
        Ok(())
    }

    /// Returns false, and restores the prices, if no length of the step increases the dual.
    fn take_newton_step(&mut self) -> Result<bool> {
        self.collect_boundaries(&self.measure_violations())?;
        let (bounds, start) = (self.dataset.bounds, self.standardize_prices());
        let sizes = &Vec::from_iter(self.summary.sizes.iter().map(|&size| size as f64));
        let links = &self.boundaries.build_links(self.light, &self.centers)?;
        let end =
            Model { dataset: self.light, links, prices: &start, sizes }.solve(&mut self.heavy_rows);
        // The slope of the dual along the step, with the mean slope of its terms for the bounds.
        let compute_slope = |sizes: Vec<i64>| {
            let get_term = |j: usize, price: f64| {
                price
                    * (sizes[j] - if price > 0.0 { bounds.upper[j] } else { bounds.lower[j] })
                        as f64
            };
            (0..sizes.len()).map(|j| get_term(j, end[j]) - get_term(j, start[j])).sum::<f64>()
        };
        let (initial_slope, mut length) = (compute_slope(self.estimate_sizes()), 1.0);
        if initial_slope <= 0.0 {
            return Ok(false);
        }
        for _ in 0..=MAX_BACKTRACKS {
            let prices = start.iter().zip(&end).map(|(start, end)| start + length * (end - start));
            self.update_rows(prices.collect(), Cause::Estimate)?;
            let slope = compute_slope(self.estimate_sizes());
            if slope > -0.5 * initial_slope {
                return Ok(true);
            }
            length *= (initial_slope / (initial_slope - slope)).clamp(0.1, 0.7);
        }
        self.update_rows(start, Cause::Estimate).map(|()| false)
    }
}
