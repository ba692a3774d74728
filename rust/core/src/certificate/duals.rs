//! The dual variables: a price for each category, and one for the sink.

use crate::Result;
use crate::model::bounds::CountBounds;
use crate::numeric::{ExactSum, REDUCED_COST_ERROR};

/// Prices as unevaluated sums of layers, each far smaller than the previous one. A price of 1e32
/// therefore loses nothing of a cost near 1. The last element of a layer belongs to the sink.
#[derive(Clone, Debug)]
pub(crate) struct Duals {
    pub layers: Vec<Vec<f64>>,
}

impl Duals {
    pub fn new(prices: Vec<f64>) -> Self {
        let mut layers = Vec::with_capacity(2);
        layers.push(prices);
        Self { layers }
    }

    /// The given prices, of which the sink's is the last, in as few layers as hold them exactly.
    pub fn from_sums<'a>(prices: impl Iterator<Item = &'a ExactSum>, node_count: usize) -> Self {
        let (mut duals, mut remainder) = (Self::new(vec![0.0; node_count]), ExactSum::default());
        for (node, price) in prices.enumerate() {
            remainder.add_multiple(price, 1.0);
            for (index, term) in std::iter::from_fn(|| remainder.pop_leading_term()).enumerate() {
                if index == duals.layers.len() {
                    duals.layers.push(vec![0.0; node_count]);
                }
                duals.layers[index][node] = term;
            }
        }
        duals
    }

    /// The index of the sink, which is also the number of categories.
    pub fn sink(&self) -> usize {
        self.layers[0].len() - 1
    }

    /// The prices of the categories, rounded to floats.
    pub fn round(&self) -> Vec<f64> {
        (0..self.sink()).map(|j| self.layers.iter().map(|layer| layer[j]).sum()).collect()
    }

    /// The terms whose sum is the price of `to` minus that of `from`.
    pub fn iter_difference_terms(&self, from: usize, to: usize) -> impl Iterator<Item = f64> {
        self.layers.iter().flat_map(move |layer| [layer[to], -layer[from]])
    }

    /// The price of `to` minus that of `from`, with the correct sign and within one rounding.
    pub fn get_difference(&self, from: usize, to: usize, sum: &mut ExactSum) -> f64 {
        match &self.layers[..] {
            [prices] => prices[to] - prices[from],
            _ => sum.of(self.iter_difference_terms(from, to)),
        }
    }

    /// Calls `visit` with the tail, the head and a lower bound on the weight of each arc that
    /// changes a category's count within its bounds.
    pub fn visit_sink_arcs(
        &self,
        bounds: &CountBounds,
        counts: &[i64],
        mut visit: impl FnMut(usize, usize, f64) -> Result<()>,
    ) -> Result<()> {
        let (sink, sum) = (self.sink(), &mut ExactSum::default());
        for (category, _) in bounds.iter_slack_capacities() {
            let difference = self.get_difference(sink, category, sum);
            let error = REDUCED_COST_ERROR * difference.abs();
            if counts[category] < bounds.upper[category] {
                visit(category, sink, -difference - error)?;
            }
            if counts[category] > bounds.lower[category] {
                visit(sink, category, difference - error)?;
            }
        }
        Ok(())
    }

    /// The prices that the caller gets: zero for a category that no bound constrains.
    pub fn standardize(&self, bounds: &CountBounds, counts: &[i64]) -> Vec<f64> {
        let (categories, sum) = (0..bounds.category_count(), &mut ExactSum::default());
        let mut by_price =
            |a: &usize, b: &usize| (self.get_difference(*b, *a, sum) + 0.0).total_cmp(&0.0);
        let below_upper = categories.clone().filter(|&j| counts[j] < bounds.upper[j]);
        let above_lower = categories.clone().filter(|&j| counts[j] > bounds.lower[j]);
        let origin = match below_upper.max_by(&mut by_price) {
            None => above_lower.min_by(&mut by_price),
            origin => origin,
        };
        // With exact counts any price may be zero, and the median keeps most of the others precise.
        let origin = origin.unwrap_or_else(|| {
            let (mut order, prices): (Vec<_>, _) = (categories.clone().collect(), &self.layers[0]);
            let by_first_layer = |a: &usize, b: &usize| prices[*a].total_cmp(&prices[*b]);
            match order.len() {
                0 => 0,
                len => *order.select_nth_unstable_by(len / 2, by_first_layer).1,
            }
        });
        let get_price = |j: usize| {
            let price = self.get_difference(origin, j, sum) + 0.0;
            // An empty category stays empty at a higher price.
            if counts[j] == 0 { price.max(0.0) } else { price }
        };
        categories.map(get_price).collect()
    }
}
