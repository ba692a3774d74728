//! Newton's method on the prices, which leaves the Hungarian method only a few rows to move.
//!
//! When a price rises, rows cross to the neighboring categories at a rate that is set by how many lie
//! near each boundary. So the derivative of the counts in the prices is the Laplacian of a graph on
//! the categories. Everything here is an estimate: it affects the time of a solve, never the result.

use super::boundaries::Boundaries;
use super::filter::Filter;
use super::laplacian::Laplacian;
use super::scan::Scan;
use crate::model::bounds::CountBounds;
use crate::simd::{Layout, PairTable, dispatch_any_width, pad};
use crate::{Error, Result, Runtime};

const MAX_STEPS: usize = 6;

/// The rows within this fraction of the margin measure the density at a boundary.
const BANDWIDTH: f64 = 0.5;

/// The Hungarian method moves one misplaced row in the time that a step takes for this many edges.
const EDGES_PER_VIOLATION: usize = 300;

/// Prices, and what the kept edges say about them.
struct Iterate<'a> {
    prices: Vec<f64>,
    counts: Vec<i64>,
    boundaries: Boundaries<'a>,
    violation: i64,
}

pub(super) struct Newton<'a> {
    pub scan: &'a Scan,
    pub filter: &'a Filter,
    pub bounds: &'a CountBounds,
    pub runtime: Runtime<'a>,
}

impl Newton<'_> {
    /// Returns better prices, at which no pruned edge is cheaper than its row's anchor, and by how
    /// many rows those violate the bounds. It stops early at `tolerance` rows.
    pub fn improve_prices(&self, tolerance: i64) -> Result<(Vec<f64>, i64)> {
        let max_violation = tolerance.max((self.scan.count_edges() / EDGES_PER_VIOLATION) as i64);
        let initial_violation =
            self.bounds.sum_violations(&self.scan.summary.anchor_counts, &self.filter.prices);
        if initial_violation <= max_violation {
            return Ok((self.filter.prices.clone(), initial_violation));
        }
        let bands = &PairTable::from_fn(self.bounds.category_count(), |a, b| {
            BANDWIDTH * self.filter.get_margin(a, b).min(self.filter.get_margin(b, a)).max(0.0)
        })?;
        let (mut iterate, mut length) = (self.measure(self.filter.prices.clone(), bands)?, 1.0);
        for _ in 0..MAX_STEPS {
            let next = self.measure(self.take_step(&iterate, length)?, bands)?;
            let has_stalled = 4 * next.violation > 3 * iterate.violation;
            if next.violation < iterate.violation {
                iterate = next;
            }
            if iterate.violation <= max_violation || (has_stalled && length < 1.0) {
                break;
            }
            length = if has_stalled { 0.5 } else { 1.0 };
        }
        Ok((iterate.prices, iterate.violation))
    }

    fn measure<'b>(&self, prices: Vec<f64>, bands: &'b PairTable) -> Result<Iterate<'b>> {
        let sums = self.scan.limit_threads(self.runtime).parallel_fold(
            self.scan.parts.iter(),
            || Ok((vec![0; prices.len()], Boundaries::new(bands)?)),
            |(changes, boundaries), part| {
                for (_, edges) in part.iter() {
                    let values = edges.iter().map(|edge| {
                        (edge.column as usize, edge.noisy_cost + prices[edge.column as usize])
                    });
                    changes[boundaries.add_rows(values, 1)] += 1;
                    changes[edges[0].column as usize] -= 1;
                }
                Ok(())
            },
        )?;
        let mut counts = self.scan.summary.anchor_counts.clone();
        for (changes, _) in &sums {
            counts.iter_mut().zip(changes).for_each(|(count, change): (_, &i64)| *count += change);
        }
        let boundaries =
            sums.into_iter().map(|(_, boundaries)| boundaries).reduce(Boundaries::merge);
        let boundaries = boundaries.ok_or(Error::Internal("a fold has no state"))?;
        let violation = self.bounds.sum_violations(&counts, &prices);
        Ok(Iterate { prices, counts, boundaries, violation })
    }

    fn take_step(
        &self,
        Iterate { prices, counts, boundaries, .. }: &Iterate,
        length: f64,
    ) -> Result<Vec<f64>> {
        let (category_count, sink_price) = (prices.len(), self.bounds.estimate_sink_price(prices));
        let excess: Vec<_> =
            self.bounds.iter_excess(counts, prices).map(|excess| excess as f64).collect();
        let has_slack = |j: usize| self.bounds.lower[j] < self.bounds.upper[j];
        // A category within its bounds keeps the sink price, whatever its count.
        let is_grounded =
            |j: usize| has_slack(j) && Some(prices[j]) == sink_price && excess[j] == 0.0;
        let get_conductance = |a, b| boundaries.get_conductance(a, b);
        let step = Laplacian::factor(category_count, get_conductance, is_grounded, self.runtime)?
            .solve(&excess);
        let get_price = |j: usize| match (prices[j] + length * step[j], sink_price) {
            (price, _) if !price.is_finite() => prices[j],
            (price, Some(sink)) if has_slack(j) && (price - sink) * (prices[j] - sink) < 0.0 => {
                sink
            }
            (price, _) => price,
        };
        Ok(project_prices((0..category_count).map(get_price).collect(), &self.scan.thresholds))
    }
}

/// Lowers `prices` until no difference exceeds `thresholds`, by the Bellman-Ford algorithm.
fn project_prices(prices: Vec<f64>, thresholds: &PairTable) -> Vec<f64> {
    let (category_count, mut prices) = (prices.len(), pad(&prices, f64::INFINITY));
    dispatch_any_width!(prices.len(), layout => for _ in 0..category_count {
        let mut has_changed = false;
        for j in 0..category_count {
            let max_price = layout.priced(&thresholds[j], 1.0, &prices).least();
            has_changed |= max_price < prices[j];
            prices[j] = prices[j].min(max_price);
        }
        if !has_changed {
            break;
        }
    });
    prices.truncate(category_count);
    prices
}
