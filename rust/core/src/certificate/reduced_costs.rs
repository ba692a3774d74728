//! Reduced costs under layered prices, to full relative precision.

use fearless_simd::prelude::*;

use super::Duals;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{
    ExactSum, REDUCED_COST_ERROR, add_rounding_down, get_allowances, max_magnitude, tolerance,
    two_sum,
};
use crate::simd::{Layout, pad};

/// Evaluates the moves of a row whose reduced cost is at most `radius`.
pub(crate) struct ReducedCosts<'a> {
    pub costs: &'a CostMatrix<'a>,
    duals: &'a Duals,
    pub radius: f64,
    /// The layers padded with zeros, and their rounded sum padded with infinity.
    layers: Vec<Vec<f64>>,
    prices: Vec<f64>,
    /// A bound on the magnitude of the terms in a difference of two `prices`.
    price_magnitude: f64,
}

impl<'a> ReducedCosts<'a> {
    pub fn new(costs: &'a CostMatrix<'a>, duals: &'a Duals, radius: f64) -> Self {
        let layers: Vec<_> =
            duals.layers.iter().map(|layer| pad(&layer[..duals.sink()], 0.0)).collect();
        let magnitudes = layers.iter().map(|layer| max_magnitude(layer));
        let price_magnitude = 2.0 * magnitudes.sum::<f64>() * layers.len() as f64;
        Self {
            costs,
            duals,
            radius,
            layers,
            prices: pad(&duals.round(), f64::INFINITY),
            price_magnitude,
        }
    }

    /// A bound on the error of a small reduced cost in plain floats.
    #[inline(always)]
    fn get_error(&self, own_cost: f64) -> f64 {
        REDUCED_COST_ERROR * (own_cost.abs() + self.price_magnitude + self.radius)
    }

    /// A lower bound on the weight of the move between two `(category, cost)` edges.
    pub fn bound_weight(&self, own: (usize, f64), other: (usize, f64), sum: &mut ExactSum) -> f64 {
        let estimate = (other.1 - own.1) + (self.prices[other.0] - self.prices[own.0]);
        let error = self.get_error(own.1);
        if estimate > self.radius + 2.0 * error {
            return (1.0 - REDUCED_COST_ERROR) * estimate - error;
        }
        let terms = || {
            [other.1, -own.1].into_iter().chain(self.duals.iter_difference_terms(own.0, other.0))
        };
        let (reduced_cost, unit) = (sum.of(terms()), self.costs.unit());
        let is_exact = sum.of(terms().chain([-reduced_cost])) == 0.0;
        let rounding = if is_exact { 0.0 } else { REDUCED_COST_ERROR * reduced_cost.abs() };
        let tolerances = 0.5 * (tolerance(own.1, unit) + tolerance(other.1, unit));
        reduced_cost + (tolerances - rounding)
    }

    /// Whether [`visit_row`](Self::visit_row) could visit a vector, or return less than `slack`.
    #[inline(always)]
    pub fn is_near<L: Layout>(&self, layout: L, entries: &[f64], label: usize, slack: f64) -> bool {
        let (own, priced) = (
            entries[label] * self.costs.scale,
            layout.priced(entries, self.costs.scale, &self.prices),
        );
        let limit = (2.0 * (slack.max(self.radius) + self.get_error(own))).min(f64::MAX);
        let (own_value, zero) = (own + self.prices[label], layout.splat(0.0));
        let mut counts = zero;
        for vector in 0..layout.vectors() {
            counts +=
                (priced.at(vector) - own_value).simd_gt(limit).select(zero, layout.splat(1.0));
        }
        counts.reduce_sum() > 1.0
    }

    /// Calls `visit` with the index and lower bounds on the weights of each vector of `entries`
    /// that may hold a move within the radius. It returns a lower bound on the
    /// weights in the other vectors. The row is assigned to `label`.
    #[inline(always)]
    pub fn visit_row<L: Layout>(
        &self,
        layout: L,
        entries: &[f64],
        label: usize,
        mut visit: impl FnMut(usize, L::Vector),
    ) -> f64 {
        let (scale, infinity) = (self.costs.scale, layout.splat(f64::INFINITY));
        let (own, priced) = (entries[label] * scale, layout.priced(entries, scale, &self.prices));
        let (own_value, error) = (own + self.prices[label], self.get_error(own));
        let own_allowance = 0.5 * tolerance(own, self.costs.unit());
        let mut min_value = infinity;
        let mut offsets =
            L::Vector::from_fn(layout.simd(), |lane| lane as f64) - label as u32 as f64;
        for (vector, lanes) in layout.as_chunks(entries).iter().enumerate() {
            let values = offsets.simd_eq(0.0).select(infinity, priced.at(vector) - own_value);
            offsets += L::LANES as f64;
            let is_near = values.simd_le(self.radius + 2.0 * error);
            min_value = is_near.select(infinity, values).min(min_value);
            if !is_near.any_true() {
                continue;
            }
            // A sum of two floats, and a bound on what it has lost.
            let lanes = layout.load(lanes);
            let (mut high, mut low) = two_sum(lanes * scale, layout.splat(-own));
            let mut lost = layout.splat(0.0);
            for layer in &self.layers {
                let prices = layout.load(&layout.as_chunks(layer)[vector]);
                if prices.simd_eq(layer[label]).all_true() {
                    continue;
                }
                let (price_high, price_low) = two_sum(prices, layout.splat(-layer[label]));
                let (sum, carry) = two_sum(high, price_high);
                let (carry, first_error) = two_sum(carry, price_low);
                let (carry, second_error) = two_sum(carry, low);
                (high, low) = two_sum(sum, carry);
                lost += first_error.abs() + second_error.abs();
            }
            let tolerances = get_allowances(lanes, scale) + own_allowance;
            let mut weights = add_rounding_down(high, low + (tolerances - lost * 2.0));
            let is_imprecise =
                is_near & lost.simd_gt(high.abs().mul_add(f64::EPSILON, tolerances * 0.25));
            if is_imprecise.any_true() {
                for lane in (0..L::LANES).filter(|&lane| is_imprecise.test(lane)) {
                    let other = (vector * L::LANES + lane, lanes[lane] * scale);
                    weights[lane] =
                        self.bound_weight((label, own), other, &mut ExactSum::default());
                }
            }
            visit(vector, is_near.select(weights, infinity));
        }
        (1.0 - REDUCED_COST_ERROR) * min_value.reduce_min() - error
    }
}
