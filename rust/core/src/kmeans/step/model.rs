//! A linear model of the cluster sizes, and the prices at which it meets the bounds.
//!
//! The derivative of the sizes in the prices is the Laplacian of a sparse graph on the clusters. It
//! changes in every step and has only to be solved roughly, so an iterative method suits it better
//! than the factorization of screening.

use super::heavy::HeavyRow;
use crate::kmeans::dataset::Dataset;
use crate::numeric::median;

const MAX_ITERATIONS: usize = 400;

/// The model is solved until its residual has fallen to this fraction, and to half a row for each
/// cluster.
const RELATIVE_TOLERANCE: f64 = 0.01;

/// The number of iterations between two updates of the flows of the heavy rows.
const MULTIPLIER_PERIOD: usize = 20;

/// The supply that crosses between two clusters for each unit of price difference.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub clusters: [u16; 2],
    pub conductance: f64,
}

/// The sizes as a function of the prices. The sink has the price 0.
pub(super) struct Model<'a> {
    pub dataset: Dataset<'a>,
    pub links: &'a [Link],
    pub prices: &'a [f64],
    /// The sizes at `prices`, without the heavy rows.
    pub sizes: &'a [f64],
}

impl Model<'_> {
    /// Returns prices at which the sizes meet their bounds, and updates the flows of `heavy_rows`.
    ///
    /// It maximizes the dual by FISTA (Beck and Teboulle 2009), with a diagonal preconditioner and
    /// adaptive restarts. The terms of the heavy rows are smoothed by the method of multipliers.
    pub fn solve(&self, heavy_rows: &mut [HeavyRow]) -> Vec<f64> {
        let (bounds, cluster_count) = (self.dataset.bounds, self.sizes.len());
        // Twice its diagonal bounds a Laplacian.
        let mut curvatures = vec![0.0; cluster_count];
        for &Link { clusters: [a, b], conductance } in self.links {
            curvatures[usize::from(a)] += 2.0 * conductance;
            curvatures[usize::from(b)] += 2.0 * conductance;
        }
        let stiffness = median(curvatures.iter().copied()).unwrap_or(0.0);
        let list_clusters =
            |heavy: &HeavyRow| heavy.list_clusters(self.prices, self.dataset.get_mean_size());
        let lists: Vec<_> = heavy_rows.iter().map(list_clusters).collect();
        lists.iter().flatten().for_each(|&j| curvatures[j] += stiffness);

        let (mut iterate, mut extrapolated) = (self.prices.to_vec(), self.prices.to_vec());
        let (mut sizes, mut flows) = (self.sizes.to_vec(), Vec::new());
        let (mut max_residual, mut age) = (None, 0.0);
        for iteration in 1..=MAX_ITERATIONS {
            self.write_sizes(&extrapolated, &mut sizes);
            let mut residual = 0.0;
            for (heavy, clusters) in heavy_rows.iter_mut().zip(&lists) {
                heavy.project_flows(clusters, &extrapolated, stiffness, &mut flows);
                for (&j, &flow) in clusters.iter().zip(&flows) {
                    sizes[j] += flow;
                    residual += (flow - heavy.flows[j]).abs();
                    if iteration % MULTIPLIER_PERIOD == 1 {
                        (heavy.flows[j], age) = (flow, 0.0);
                    }
                }
            }
            let (momentum, mut alignment) = (age / (age + 3.0), 0.0);
            for j in 0..cluster_count {
                let free_size = sizes[j] + curvatures[j] * extrapolated[j];
                let size = free_size.max(bounds.lower[j] as f64).min(bounds.upper[j] as f64);
                let price = (free_size - size) / curvatures[j];
                residual += (size - sizes[j]).abs();
                alignment += (sizes[j] - size) * (price - iterate[j]);
                (iterate[j], extrapolated[j]) = (price, price + momentum * (price - iterate[j]));
            }
            let max_useful = 0.5 * cluster_count as f64 * self.dataset.get_mean_supply();
            if residual
                <= *max_residual.get_or_insert(max_useful.min(RELATIVE_TOLERANCE * residual))
            {
                break;
            }
            age = if alignment < 0.0 { 0.0 } else { age + 1.0 };
        }
        iterate
    }

    fn write_sizes(&self, prices: &[f64], sizes: &mut [f64]) {
        sizes.copy_from_slice(self.sizes);
        for &Link { clusters: [a, b], conductance } in self.links {
            let (a, b) = (usize::from(a), usize::from(b));
            let flux = conductance * ((prices[a] - self.prices[a]) - (prices[b] - self.prices[b]));
            sizes[a] -= flux;
            sizes[b] += flux;
        }
    }
}
