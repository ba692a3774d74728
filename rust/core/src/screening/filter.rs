//! Which edges a scan keeps.
//!
//! A row's *anchor* is its cheapest category at the estimated prices. Its other edges are kept if
//! their reduced cost is below a *margin*, which each pair of categories has for itself.

use serde::{Deserialize, Serialize};

use super::margins::{MARGIN_FRACTION, Uncertainty, estimate_margins};
use super::noise::Noise;
use crate::flow::{Graph, TwoSmallest};
use crate::numeric::median;
use crate::simd::PairTable;
use crate::{Result, Runtime};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Filter {
    pub prices: Vec<f64>,
    /// At `[a][b]`, a row with anchor `a` keeps its edge to `b` if moving there costs less than
    /// this, noise included.
    pub thresholds: PairTable,
    /// The scan does not look for the cheapest pruned move of a pair above this cost.
    pub cutoffs: PairTable,
    pub noise: Noise,
}

impl Filter {
    /// A filter at `prices`, with `get_margin(a, b)` for each pair.
    pub fn new(
        prices: &[f64],
        noise: Noise,
        get_margin: impl Fn(usize, usize) -> f64,
    ) -> Result<Self> {
        let middle = median(prices.iter().copied()).unwrap_or(0.0);
        Self::at_prices(prices.iter().map(|price| price - middle).collect(), noise, get_margin)
    }

    /// The same without centering the prices, whose rounding could change the anchors.
    pub fn at_prices(
        prices: Vec<f64>,
        noise: Noise,
        get_margin: impl Fn(usize, usize) -> f64,
    ) -> Result<Self> {
        let get_threshold = |a, b| get_margin(a, b) + (prices[a] - prices[b]);
        let thresholds = PairTable::from_fn(prices.len(), get_threshold)?;
        Ok(Self { thresholds, cutoffs: PairTable::new(prices.len())?, prices, noise })
    }

    /// This filter, with no margin below `get_min_margin(a, b)`.
    pub fn widen(&self, get_min_margin: impl Fn(usize, usize) -> f64) -> Result<Self> {
        Self::new(&self.prices, self.noise, |a, b| self.get_margin(a, b).max(get_min_margin(a, b)))
    }

    /// This filter with other `noise`. Its prices do not account for that noise, so every margin must
    /// cover it, and the errors of the prices that the old noise has caused.
    pub fn replace_noise(&self, noise: Noise) -> Result<Self> {
        let min_margin = 4.0 * noise.amplitude.max(self.noise.amplitude);
        Self::new(&self.prices, noise, |a, b| self.get_margin(a, b).max(min_margin))
    }

    pub fn get_margin(&self, a: usize, b: usize) -> f64 {
        self.thresholds[a][b] + (self.prices[b] - self.prices[a])
    }

    /// The numbers of active rows and of kept edges that a scan with this filter would find, among
    /// the rows and edges that `graph` stands for.
    pub fn count_kept(&self, graph: &Graph) -> (usize, usize) {
        let (mut row_count, mut edge_count) = (0, 0);
        for row in graph.rows.iter().filter(|row| row.supply > 0) {
            let edges = &graph.edges[row.span()];
            let own = edges[TwoSmallest::find(edges, &self.prices).index];
            let thresholds = &self.thresholds[own.head as usize];
            let kept =
                edges.iter().filter(|edge| edge.cost - own.cost < thresholds[edge.head as usize]);
            if let kept_count @ 2.. = kept.count() {
                row_count += row.supply as usize;
                edge_count += row.supply as usize * kept_count;
            }
        }
        (row_count, edge_count)
    }

    /// The filter for a larger set of rows, from the sample that this filter was applied to.
    /// `graph` holds the sample's edges below `thresholds`, and `prices` are optimal for it.
    pub fn refit(
        &self,
        graph: &Graph,
        thresholds: &PairTable,
        prices: &[f64],
        uncertainty: &Uncertainty,
        runtime: Runtime,
    ) -> Result<Self> {
        let margins = estimate_margins(graph, prices, uncertainty, runtime)?;
        // The sample says nothing about the number of edges beyond those that it kept.
        let get_gap =
            |a: usize, b: usize| MARGIN_FRACTION * (thresholds[a][b] + (prices[b] - prices[a]));
        let get_margin =
            |a, b| self.get_margin(a, b).max(get_gap(a, b)).min(margins[a][b]).max(0.0);
        let filter = Self::new(prices, self.noise, get_margin)?;
        // A proof needs the exact bounds of the moves that only noise keeps from being tight.
        let get_cutoff =
            |a, b| (get_gap(a, b) + 2.0 * self.noise.amplitude) + (prices[a] - prices[b]);
        Ok(Self { cutoffs: PairTable::from_fn(prices.len(), get_cutoff)?, ..filter })
    }
}
