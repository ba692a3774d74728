//! k-means with limits on the sizes of the clusters (Bradley, Bennett and Demiriz 2000).
//!
//! This is Lloyd's algorithm with an exact minimum-cost flow as its assignment step.
//!
//! ```
//! use ndarray::array;
//! use quotamatch::kmeans::{KMeans, Limits};
//! use quotamatch::{Dense, Runtime};
//!
//! let points = array![[0.0], [1.0], [2.0], [10.0]];
//! let k_means = KMeans {
//!     points: &Dense(points.view()),
//!     limits: Limits::Counts { lower: &[2, 2], upper: &[2, 2] },
//!     max_iterations: 100,
//!     tolerance: 0.0,
//!     single_precision: false,
//!     runtime: Runtime::default(),
//! };
//! let clustering = k_means.fit(array![[0.0], [1.0]], None)?;
//! assert_eq!(clustering.labels, Some(vec![0, 0, 1, 1]));
//! assert_eq!(clustering.centers, array![[0.5], [6.0]]);
//! # Ok::<(), quotamatch::Error>(())
//! ```

mod dataset;
mod distances;
mod duplicates;
mod empty;
mod predict;
mod sample;
mod step;
mod sums;
mod weights;

use ndarray::{Array2, Zip};

use crate::runtime::try_vec;
use crate::{Dense, Problem, Result, Runtime, Source};
use dataset::{Assignment, Dataset};
pub use distances::SquaredDistances;
use duplicates::DistinctPoints;
pub use predict::{predict_inertia, predict_labels};
use step::Assigner;
use sums::ClusterSums;
pub use weights::Weights;

/// A clustering problem with N points and k clusters, and its stopping criteria.
#[derive(Clone, Copy)]
pub struct KMeans<'a> {
    /// The N x d coordinates, which must be finite.
    pub points: &'a dyn Source,
    /// The limits on the size of each cluster.
    pub limits: Limits<'a>,
    /// The maximum number of center updates.
    pub max_iterations: usize,
    /// A fit converges when the sum of the squared center shifts is at most this value.
    pub tolerance: f64,
    /// Whether to round the centers to `f32`, so that the labels are optimal for them as stored.
    pub single_precision: bool,
    /// Threads and interrupts. They never change the result.
    pub runtime: Runtime<'a>,
}

/// What the size of a cluster is, and its limits.
#[derive(Clone, Copy)]
pub enum Limits<'a> {
    /// The size is the number of points.
    Counts {
        /// The minimum size of each cluster.
        lower: &'a [usize],
        /// The maximum size of each cluster.
        upper: &'a [usize],
    },
    /// The size is the summed weight. The steps may split a point among clusters.
    Weights(Weights<'a>),
}

/// Centers and the assignment to them.
#[derive(Clone, Debug, PartialEq)]
pub struct Clustering {
    /// The k x d centers.
    pub centers: Array2<f64>,
    /// The cluster of each point, within the limits. Without weights, the labels are optimal for the
    /// centers. With weights, they are `None` if the split optimum could not be rounded.
    pub labels: Option<Vec<i64>>,
    /// The prices of the optimal assignment to the centers, in which weighted points may be split.
    pub prices: Vec<f64>,
    /// The weighted sum of the squared distances from the points to their centers.
    pub inertia: f64,
    /// The number of center updates.
    pub iterations: usize,
}

/// Takes the iteration count and the inertia. An error ends the fit.
pub type Callback<'a> = &'a dyn Fn(usize, f64) -> Result<()>;

/// The end of Lloyd's algorithm.
struct Run {
    centers: Array2<f64>,
    assignment: Assignment,
    iterations: usize,
    has_converged: bool,
}

impl KMeans<'_> {
    /// Updates `centers` until convergence. `callback` runs after every iteration.
    pub fn fit(&self, centers: Array2<f64>, callback: Option<Callback>) -> Result<Clustering> {
        let Self { points, runtime, .. } = *self;
        let costs = &SquaredDistances::new(points, centers.view())?;
        let (lower, upper) = match self.limits {
            Limits::Counts { lower, upper } => (lower, upper),
            Limits::Weights(weights) => return self.fit_weights(weights, centers, callback),
        };
        let (_, bounds) =
            Problem { upper, ..Problem::new(costs, lower) }.validate(points.shape().0)?;
        let dataset = Dataset { points, supplies: None, bounds: &bounds.tighten() };
        let Run { centers, assignment, iterations, .. } =
            self.run_on_distinct_points(dataset, centers, callback)?;
        let inertia = dataset.compute_inertia(&centers, &assignment, None, runtime)?;
        Ok(Clustering {
            centers,
            labels: Some(assignment.labels),
            prices: assignment.prices,
            inertia,
            iterations,
        })
    }

    fn fit_weights(
        &self,
        weights: Weights,
        centers: Array2<f64>,
        callback: Option<Callback>,
    ) -> Result<Clustering> {
        let Self { points, runtime, .. } = *self;
        let supplies = weights.convert_to_supplies((points.shape().0, centers.nrows()))?;
        let (bounds, unit) = (&*supplies.bounds.tighten(), supplies.unit);
        let dataset = Dataset { points, supplies: Some(&supplies.values), bounds };
        let report = callback
            .map(|callback| move |iterations, inertia| callback(iterations, inertia * unit));
        let Run { mut centers, mut assignment, iterations, has_converged } = self
            .run_on_distinct_points(
                dataset,
                centers,
                report.as_ref().map(|report| report as Callback),
            )?;
        let Some(labels) =
            weights.round_to_labels(dataset, unit, &centers, &assignment, runtime)?
        else {
            let (prices, inertia) = (assignment.prices, f64::INFINITY);
            return Ok(Clustering { centers, labels: None, prices, inertia, iterations });
        };
        let was_split = !assignment.splits.is_empty();
        assignment.replace_labels(dataset, labels);
        if has_converged && was_split {
            // The centers are the means of the split optimum, which the rounding has changed.
            centers = self.compute_means(&mut ClusterSums::new(dataset)?, &assignment, &centers)?;
            let pricing = Self { max_iterations: 0, ..*self };
            assignment.prices =
                pricing.run_on_distinct_points(dataset, centers.clone(), None)?.assignment.prices;
        }
        let inertia =
            dataset.compute_inertia(&centers, &assignment, Some(weights.values), runtime)?;
        Ok(Clustering {
            centers,
            labels: Some(assignment.labels),
            prices: assignment.prices,
            inertia,
            iterations,
        })
    }

    fn run_on_distinct_points(
        &self,
        dataset: Dataset,
        centers: Array2<f64>,
        callback: Option<Callback>,
    ) -> Result<Run> {
        let Some(distinct) = DistinctPoints::find(dataset, self.runtime)? else {
            return self.run_lloyd(dataset, centers, callback);
        };
        let points = &Dense(distinct.points.view());
        let run = self.run_lloyd(
            Dataset { points, supplies: Some(&distinct.supplies), ..dataset },
            centers,
            callback,
        )?;
        Ok(Run { assignment: distinct.expand_assignment(dataset, run.assignment)?, ..run })
    }

    fn run_lloyd(
        &self,
        dataset: Dataset,
        mut centers: Array2<f64>,
        callback: Option<Callback>,
    ) -> Result<Run> {
        let buffer = &mut Vec::new();
        let mut assigner = Assigner::new(dataset, buffer, self.runtime)?;
        let mut assignment =
            Assignment { labels: try_vec(0, dataset.row_count())?, ..Assignment::default() };
        assigner.assign_rows(&centers, &mut assignment)?;
        let (sums, mut iterations, mut has_converged) = (&mut ClusterSums::new(dataset)?, 0, false);
        while iterations < self.max_iterations && !has_converged {
            let mut next_centers = self.compute_means(sums, &assignment, &centers)?;
            empty::relocate_empty_clusters(dataset, &assignment, &mut next_centers, self.runtime)?;
            let shift = Zip::from(&next_centers).and(&centers).fold(0.0, add_squared_difference);
            if next_centers != centers {
                centers = next_centers;
                assigner.assign_rows(&centers, &mut assignment)?;
            }
            (iterations, has_converged) = (iterations + 1, shift <= self.tolerance);
            if let Some(callback) = callback {
                callback(
                    iterations,
                    dataset.compute_inertia(&centers, &assignment, None, self.runtime)?,
                )?;
            }
        }
        Ok(Run { centers, assignment, iterations, has_converged })
    }

    /// The mean of each cluster, or its element of `centers` if it is empty.
    fn compute_means(
        &self,
        sums: &mut ClusterSums,
        assignment: &Assignment,
        centers: &Array2<f64>,
    ) -> Result<Array2<f64>> {
        let mut means = centers.clone();
        sums.write_means(assignment, &mut means, self.runtime)?;
        if self.single_precision {
            means.mapv_inplace(|coordinate| f64::from(coordinate as f32));
        }
        Ok(means)
    }
}

fn add_squared_difference(sum: f64, a: &f64, b: &f64) -> f64 {
    sum + (a - b) * (a - b)
}
