//! The rows to cluster, and a division of their supplies among the clusters.

use std::ops::Range;

use ndarray::Array2;

use super::distances::{SquaredDistances, build_matrix};
use crate::model::bounds::CountBounds;
use crate::network::{self, Supplies};
use crate::numeric::CompensatedSum;
use crate::runtime::{split_range, try_vec};
use crate::{Dense, Problem, Result, RowSelection, Runtime, Settings, Source, solve};

/// A matrix of up to this many distances is stored, because the solver reads a row many times.
const MAX_STORED_ENTRIES: usize = 1 << 23;

/// The number of rows in one task of a thread.
const ROWS_PER_TASK: usize = 2048;

/// Points with integer supplies, and bounds on the summed supply of each cluster.
#[derive(Clone, Copy)]
pub(super) struct Dataset<'a> {
    pub points: &'a dyn Source,
    /// Not negative, and 1 for every row if there are none. Their sum is exact in `f64`.
    pub supplies: Option<&'a [i64]>,
    pub bounds: &'a CountBounds,
}

impl Dataset<'_> {
    pub fn row_count(&self) -> usize {
        self.points.shape().0
    }

    pub fn cluster_count(&self) -> usize {
        self.bounds.category_count()
    }

    #[inline(always)]
    pub fn get_supply(&self, row: usize) -> i64 {
        self.supplies.map_or(1, |supplies| supplies[row])
    }

    pub fn get_mean_supply(&self) -> f64 {
        self.bounds.row_count as f64 / self.row_count() as f64
    }

    pub fn get_mean_size(&self) -> f64 {
        self.bounds.row_count as f64 / self.cluster_count() as f64
    }

    /// Calls `visit` with the row, cluster, amount and squared distance of each flow of `rows`.
    pub fn for_each_flow(
        &self,
        distances: &SquaredDistances,
        assignment: &Assignment,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, usize, i64, f64),
    ) -> Result<()> {
        distances.for_each_block(RowSelection::Range(rows.clone()), |start, block| {
            for (index, row) in (rows.start + start..).take(block.shape().0).enumerate() {
                assignment.iter_flows(row, self.get_supply(row)).for_each(|(cluster, amount)| {
                    visit(row, cluster, amount, block.compute_entry(index, cluster));
                });
            }
            Ok(())
        })
    }

    /// The sum over the flow of amount times squared distance. With `weights`, which need an
    /// assignment without splits, those replace the amounts.
    pub fn compute_inertia(
        &self,
        centers: &Array2<f64>,
        assignment: &Assignment,
        weights: Option<&[f64]>,
        runtime: Runtime,
    ) -> Result<f64> {
        let distances = SquaredDistances::new(self.points, centers.view())?;
        let mut totals = vec![CompensatedSum::default(); self.row_count().div_ceil(ROWS_PER_TASK)];
        runtime.limit_threads(self.row_count() * centers.ncols()).parallel_fold(
            split_range(0..self.row_count(), ROWS_PER_TASK).zip(&mut totals),
            || Ok(()),
            |(), (rows, total)| {
                self.for_each_flow(&distances, assignment, rows, |row, _, amount, cost| {
                    total.add(weights.map_or(amount as f64, |weights| weights[row]) * cost);
                })
            },
        )?;
        Ok(totals.into_iter().map(CompensatedSum::value).sum())
    }

    /// Passes the whole matrix of distances to the general solver, with `prices` as a warm start.
    pub fn solve_all_pairs(
        &self,
        centers: &Array2<f64>,
        prices: Option<&[f64]>,
        runtime: Runtime,
    ) -> Result<Assignment> {
        let distances = SquaredDistances::new(self.points, centers.view())?;
        let settings = &Settings { prices, runtime, ..Settings::default() };
        if self.row_count().saturating_mul(self.cluster_count()) > MAX_STORED_ENTRIES {
            return self.solve_matrix(&distances, settings);
        }
        let matrix = build_matrix(distances.materialize(runtime)?, self.cluster_count())?;
        self.solve_matrix(&Dense(matrix.view()), settings)
    }

    fn solve_matrix(&self, costs: &dyn Source, settings: &Settings) -> Result<Assignment> {
        let convert = |counts: &[i64]| Vec::from_iter(counts.iter().map(|&count| count as usize));
        let (lower, upper) = (&convert(&self.bounds.lower), &convert(&self.bounds.upper));
        let problem = Problem { upper, ..Problem::new(costs, lower) };
        let mut splits = Vec::new();
        let (labels, counts, prices) = if let Some(supplies) = self.supplies {
            let problem = network::Problem {
                supplies: Supplies::Weights(supplies),
                ..network::Problem::new(problem)
            };
            let network::Solution { mut flows, counts, prices, .. } =
                network::solve(&problem, settings)?;
            for (row, mut parts) in flows.splits {
                parts.sort_by_key(|part| part.amount);
                flows.labels[row] = parts.pop().map_or(0, |largest| largest.label);
                splits.extend(parts.iter().map(|part| Split {
                    row,
                    cluster: part.label as usize,
                    amount: part.amount,
                }));
            }
            // A row without supply may have no label.
            flows.labels.iter_mut().for_each(|label| *label = 0.max(*label));
            (flows.labels, counts, prices)
        } else {
            let mut labels = try_vec(0, self.row_count())?;
            let solution = solve(&problem, settings, &mut labels)?;
            (labels, solution.counts, solution.prices)
        };
        Ok(Assignment {
            labels,
            splits,
            sizes: counts.into_iter().map(|count| count as i64).collect(),
            prices,
        })
    }
}

/// A part of a row's supply that goes to another cluster than the row's label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Split {
    pub row: usize,
    pub cluster: usize,
    pub amount: i64,
}

/// A flow from the rows to the clusters.
#[derive(Default)]
pub(super) struct Assignment {
    /// The cluster that gets each row's supply, apart from its `splits`.
    pub labels: Vec<i64>,
    /// Sorted by row.
    pub splits: Vec<Split>,
    /// The summed supply of each cluster.
    pub sizes: Vec<i64>,
    pub prices: Vec<f64>,
}

impl Assignment {
    /// Each cluster and amount of a row that has the given `supply`, its label first.
    #[inline(always)]
    pub fn iter_flows(&self, row: usize, supply: i64) -> impl Iterator<Item = (usize, i64)> {
        let later = &self.splits[self.splits.partition_point(|split| split.row < row)..];
        let splits = later.iter().take_while(move |split| split.row == row);
        let remainder = supply - splits.clone().map(|split| split.amount).sum::<i64>();
        std::iter::once((self.labels[row] as usize, remainder))
            .chain(splits.map(|split| (split.cluster, split.amount)))
    }

    /// Sends the whole supply of each row to its element of `labels`.
    pub fn replace_labels(&mut self, dataset: Dataset, labels: Vec<i64>) {
        self.sizes.fill(0);
        for (row, &label) in labels.iter().enumerate() {
            self.sizes[label as usize] += dataset.get_supply(row);
        }
        (self.labels, self.splits) = (labels, Vec::new());
    }
}
