//! Merging of equal points into one row with a larger supply. The copies of a point are tied between
//! all clusters that they fill, so the flow would otherwise need an edge for each copy and cluster.

use ndarray::Array2;

use super::dataset::{Assignment, Dataset, Split};
use super::distances::{build_matrix, read_points};
use crate::model::cost_matrix::CostMatrix;
use crate::runtime::{split_range, try_vec};
use crate::spatial::PointSet;
use crate::{Dense, Result, RowSelection, Runtime};

/// The number of points in the sample that is searched for duplicates first.
const SAMPLE_SIZE: usize = 1024;

/// Points are merged if more than one in this many of the sample repeats another.
const ROWS_PER_DUPLICATE: usize = 50;

/// The approximate number of coordinates read at a time.
const BLOCK_COORDINATE_COUNT: usize = 4096;

pub(super) struct DistinctPoints {
    pub points: Array2<f64>,
    /// The summed supply of the copies of each.
    pub supplies: Vec<i64>,
    /// The index in `points` of each original row.
    indices: Vec<usize>,
}

impl DistinctPoints {
    /// Returns `None` if too few points repeat.
    pub fn find(dataset: Dataset, runtime: Runtime) -> Result<Option<Self>> {
        let (points, row_count) = (dataset.points, dataset.row_count());
        let stride = row_count.div_ceil(SAMPLE_SIZE).max(1);
        let rows = CostMatrix::new(points, false).draw_sample(stride, 0)?;
        let sample = read_points(points, RowSelection::Indices(&rows))?;
        let sample = Dataset { points: &Dense(sample.view()), supplies: None, ..dataset };
        let duplicate_count = rows.len() - Self::merge(sample, runtime)?.points.nrows();
        (duplicate_count * ROWS_PER_DUPLICATE > rows.len())
            .then(|| Self::merge(dataset, runtime))
            .transpose()
    }

    fn merge(dataset: Dataset, runtime: Runtime) -> Result<Self> {
        let (points, (row_count, dimension)) = (dataset.points, dataset.points.shape());
        let (mut set, mut supplies) = (PointSet::default(), Vec::new());
        let mut indices = try_vec(0, row_count)?;
        for rows in split_range(0..row_count, BLOCK_COORDINATE_COUNT.div_ceil(dimension)) {
            runtime.check()?;
            let block = read_points(points, RowSelection::Range(rows.clone()))?;
            supplies.try_reserve(rows.len())?;
            for (row, point) in rows.zip(block.into_raw_vec_and_offset().0.chunks(dimension)) {
                indices[row] = set.insert(point.iter().copied())?;
                match supplies.get_mut(indices[row]) {
                    Some(supply) => *supply += dataset.get_supply(row),
                    None => supplies.push(dataset.get_supply(row)),
                }
            }
        }
        let points = build_matrix(set.coordinates, dimension)?;
        Ok(Self { points, supplies, indices })
    }

    /// Returns the flow of the rows of `dataset`. The first copies of a point make up its splits.
    pub fn expand_assignment(
        &self,
        dataset: Dataset,
        mut merged: Assignment,
    ) -> Result<Assignment> {
        let mut next_splits = try_vec(merged.splits.len(), self.supplies.len())?;
        merged
            .splits
            .iter()
            .enumerate()
            .rev()
            .for_each(|(index, split)| next_splits[split.row] = index);
        let (mut labels, mut splits) = (try_vec(0, dataset.row_count())?, Vec::new());
        for (row, &point) in self.indices.iter().enumerate() {
            let mut remainder = dataset.get_supply(row);
            labels[row] = merged.labels[point];
            while let Some(split) = merged.splits.get_mut(next_splits[point])
                && split.row == point
                && remainder > 0
            {
                let amount = remainder.min(split.amount);
                (remainder, split.amount) = (remainder - amount, split.amount - amount);
                next_splits[point] += usize::from(split.amount == 0);
                match remainder {
                    0 => labels[row] = split.cluster as i64,
                    _ => splits.push(Split { row, cluster: split.cluster, amount }),
                }
            }
        }
        Ok(Assignment { labels, splits, ..merged })
    }
}
