//! One level of the multiscale hierarchy: a problem whose points are the centroids of cells.

use std::ops::Range;

use super::duplicates::Groups;
use super::graph::{COLUMNS, ROWS};
use super::order::sort_spatially;
use super::paths::Limits;
use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{MIN_CENTROID_NORM, TieBreaker};
use crate::runtime::try_vec;
use crate::source::subset::get_reject_cost;
use crate::{Metric, Pairwise, Points, Result};

/// The number of points that merge into one. Larger cells leave more work for augmenting paths.
const CELL_LEN: usize = 2;

/// In more dimensions, a centroid approximates its points poorly.
const MAX_LOW_DIMENSION: usize = 6;

/// A side of at most this many points is not coarsened.
const MAX_COARSEST_LEN: usize = 8;

/// A transportation problem between points in spatial order. The reject column follows the others.
pub(super) struct Level {
    rows: Points,
    columns: Points,
    metric: Metric,
    max_distance: f64,
    /// 1, or -1 when maximizing.
    pub scale: f64,
    /// The scaled reject cost of each row. It is empty if there is no reject column.
    pub reject_costs: Vec<f64>,
    /// The bounds on the flow of each row and of each column.
    pub limits: [Vec<Limits>; 2],
    /// An upper bound that is never reached.
    pub max_count: u32,
    /// The numbers of rows and of columns of the next finer level in one cell.
    pub cell_lens: (usize, usize),
}

/// The caller's index of each row and of each column of the finest level.
pub(super) struct Order {
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
}

impl Order {
    /// Returns `values`, which has one for each column, in the caller's order.
    pub fn restore_columns<T: Copy + Default>(&self, values: &[T]) -> Result<Vec<T>> {
        let mut restored = try_vec(T::default(), values.len())?;
        self.columns.iter().zip(values).for_each(|(&column, &value)| restored[column] = value);
        Ok(restored)
    }
}

impl Level {
    /// Returns the caller's problem in spatial order.
    pub fn new(
        points: Pairwise,
        costs: &CostMatrix,
        bounds: &CountBounds,
        context: Context,
    ) -> Result<(Self, Order)> {
        let (runtime, seed) =
            (context.runtime, context.seed.map(|_| context.get_seed(Stream::Sample)));
        let mut sides = [(points.rows, Vec::new()), (points.columns, Vec::new())];
        runtime.limit_threads(100 * costs.row_count().min(costs.column_count())).parallel_fold(
            sides.iter_mut().enumerate(),
            || Ok(()),
            |(), (side, (points, order))| {
                *order = sort_spatially(points, TieBreaker::new(seed, side), runtime)?;
                Ok(())
            },
        )?;
        let [(_, rows), (_, mut columns)] = sides;
        let select = |points: &Points, order: &[usize]| {
            Points::from_fn((order.len(), points.shape().1), |index, axis| {
                points.get_coordinate(order[index], axis)
            })
        };
        let (row_points, column_points) =
            (select(points.rows, &rows)?, select(points.columns, &columns)?);
        columns.extend(columns.len()..costs.column_count());
        let get_limits =
            |&j: &usize| Limits { lower: bounds.lower[j] as u32, upper: bounds.upper[j] as u32 };
        let get_reject_costs = |reject: &[f64]| {
            rows.iter().map(|&row| get_reject_cost(reject, row) * costs.scale).collect()
        };
        let level = Self {
            rows: row_points,
            columns: column_points,
            metric: points.metric,
            max_distance: points.max_distance,
            scale: costs.scale,
            reject_costs: costs.reject.map(get_reject_costs).unwrap_or_default(),
            limits: [
                try_vec(Limits { lower: 1, upper: 1 }, rows.len())?,
                columns.iter().map(get_limits).collect(),
            ],
            max_count: rows.len() as u32 + 1,
            cell_lens: (1, 1),
        };
        Ok((level, Order { rows, columns }))
    }

    pub fn get_costs(&self) -> Pairwise<'_> {
        let Self { ref rows, ref columns, metric, max_distance, .. } = *self;
        Pairwise { rows, columns, metric, max_distance }
    }

    /// The numbers of row points and of column points.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows.shape().0, self.columns.shape().0)
    }

    /// Whether prices of zero are a better start than those of a coarser level: in many dimensions,
    /// where no column needs a row and a third of the capacity or more stays unused.
    pub fn prefers_cold_start(&self) -> bool {
        let (limits, row_count) = (&self.limits[COLUMNS], self.max_count as usize - 1);
        self.rows.shape().1 > MAX_LOW_DIMENSION
            && limits.iter().all(|limits| limits.lower == 0)
            && 2 * limits.iter().map(|limits| limits.upper as usize).sum::<usize>() >= 3 * row_count
    }

    /// The next coarser level, if this is not the coarsest. A side is coarsened unless the other has
    /// far more points.
    pub fn coarsen(&self) -> Result<Option<Self>> {
        let (row_count, column_count) = self.shape();
        let get_cell_len = |len: usize, other_len: usize| {
            if len > MAX_COARSEST_LEN && CELL_LEN * len > other_len { CELL_LEN } else { 1 }
        };
        let cell_lens =
            (get_cell_len(row_count, column_count), get_cell_len(column_count, row_count));
        if cell_lens == (1, 1) || self.prefers_cold_start() {
            return Ok(None);
        }
        let sum_limits = |cell: &[Limits]| self.sum_limits(cell.iter().copied());
        let (column_limits, reject_limits) = self.limits[COLUMNS].split_at(column_count);
        let column_cells = column_limits.chunks(cell_lens.1).chain(reject_limits.chunks(1));
        let rows = compute_centroids(&self.rows, cell_lens.0, self.metric)?;
        let columns = compute_centroids(&self.columns, cell_lens.1, self.metric)?;
        if self.exceeds_max_distance(&self.rows, &rows, cell_lens.0)
            || self.exceeds_max_distance(&self.columns, &columns, cell_lens.1)
        {
            return Ok(None);
        }
        let compute_mean = |cell: &[f64]| cell.iter().sum::<f64>() / cell.len() as f64;
        Ok(Some(Self {
            rows,
            columns,
            reject_costs: self.reject_costs.chunks(cell_lens.0).map(compute_mean).collect(),
            limits: [
                self.limits[ROWS].chunks(cell_lens.0).map(sum_limits).collect(),
                column_cells.map(sum_limits).collect(),
            ],
            cell_lens,
            ..*self
        }))
    }

    /// The level that has one point for each group of equal points.
    pub fn merge_duplicates(&self, groups @ [rows, columns]: &[Groups; 2]) -> Result<Self> {
        let mut limits = [ROWS, COLUMNS].map(|side| {
            let get_limits = |&index: &usize| self.limits[side][index];
            Vec::from_iter(
                groups[side].iter().map(|group| self.sum_limits(group.iter().map(get_limits))),
            )
        });
        limits[COLUMNS].extend(&self.limits[COLUMNS][self.shape().1..]);
        let reject_costs = rows.iter().filter_map(|group| self.reject_costs.get(group[0]));
        Ok(Self {
            rows: rows.select_points(&self.rows)?,
            columns: columns.select_points(&self.columns)?,
            reject_costs: reject_costs.copied().collect(),
            limits,
            ..*self
        })
    }

    fn sum_limits(&self, limits: impl Iterator<Item = Limits>) -> Limits {
        limits.fold(Limits { lower: 0, upper: 0 }, |sum, limits| Limits {
            lower: sum.lower + limits.lower,
            upper: (sum.upper + limits.upper).min(self.max_count),
        })
    }

    /// Whether many `points` are so far from their centroids that `max_distance` would mean something
    /// else for those.
    fn exceeds_max_distance(&self, points: &Points, centroids: &Points, cell_len: usize) -> bool {
        let (costs, len) =
            (Pairwise { rows: points, columns: centroids, ..self.get_costs() }, points.shape().0);
        let is_far = |&index: &usize| {
            costs.compute_entry(index, index / cell_len) > 0.25 * self.max_distance
        };
        self.max_distance < f64::INFINITY && 4 * (0..len).filter(is_far).count() > len
    }
}

/// The indices, among `len`, of the points in a cell.
pub(super) fn get_cell(index: usize, cell_len: usize, len: usize) -> Range<usize> {
    index * cell_len..len.min((index + 1) * cell_len)
}

/// The mean of each cell. For a metric on unit vectors, it is projected onto the sphere.
fn compute_centroids(points: &Points, cell_len: usize, metric: Metric) -> Result<Points> {
    let (len, dimension) = points.shape();
    let means = Points::from_fn((len.div_ceil(cell_len), dimension), |index, axis| {
        let cell = get_cell(index, cell_len, len);
        let weight = 1.0 / cell.len() as f64;
        cell.map(|index| points.get_coordinate(index, axis) * weight).sum()
    })?;
    if !matches!(metric, Metric::Cosine | Metric::GreatCircle) {
        return Ok(means);
    }
    Points::from_fn(means.shape(), |index, axis| {
        let norm = means.get(index).iter().map(|x| x * x).sum::<f64>().sqrt();
        means.get_coordinate(index, axis) / norm.max(MIN_CENTROID_NORM)
    })
}
