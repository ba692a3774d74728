//! The exact distances of k-means: [`Pairwise`] on one block of points at a time, so that the points
//! are never copied as a whole.

use ndarray::{Array2, ArrayView2};

use crate::runtime::{split_range, try_vec};
use crate::source::density::materialize_matrix;
use crate::source::subset::select_block;
use crate::{Error, Metric, Pairwise, Points, Result, RowSelection, Runtime, Source};

/// The approximate number of coordinates in a block, chosen to fit in the L1 cache.
const BLOCK_COORDINATE_COUNT: usize = 2048;

const MIN_BLOCK_ROW_COUNT: usize = 8;

/// The squared distance from each point to each center, computed in `f64` as it is read.
#[derive(Clone)]
pub struct SquaredDistances<'a> {
    points: &'a dyn Source,
    centers: Points,
}

impl<'a> SquaredDistances<'a> {
    /// Borrows N x d `points`, such as a [`Dense`](crate::Dense), and copies k x d `centers`.
    pub fn new(points: &'a dyn Source, centers: ArrayView2<'_, f64>) -> Result<Self> {
        let dimension = points.shape().1;
        if dimension != centers.ncols() || centers.is_empty() {
            return Err(Error::Argument(format!(
                "the points have {dimension} coordinates, but the centers have shape {:?}",
                centers.dim()
            )));
        }
        Ok(Self { points, centers: Points::new(centers)? })
    }

    /// Returns the whole matrix in row-major order.
    pub(super) fn materialize(&self, runtime: Runtime) -> Result<Vec<f64>> {
        let (row_count, column_count) = self.shape();
        let mut entries = try_vec(0.0, row_count.saturating_mul(column_count))?;
        materialize_matrix(self, &mut entries, runtime).map(|()| entries)
    }

    /// Calls `visit` with the index in `rows` of the first row of each block, and with the
    /// distances from the rows of that block.
    pub(super) fn for_each_block(
        &self,
        rows: RowSelection<'_>,
        mut visit: impl FnMut(usize, Pairwise) -> Result<()>,
    ) -> Result<()> {
        let dimension = self.centers.shape().1;
        let block_len = (BLOCK_COORDINATE_COUNT / dimension).max(MIN_BLOCK_ROW_COUNT);
        let mut coordinates = try_vec(0.0, block_len.min(rows.len()) * dimension)?;
        for block in split_range(0..rows.len(), block_len) {
            self.points.read_rows(
                select_block(&rows, block.clone()),
                &mut coordinates,
                dimension,
            )?;
            let get_coordinate = |index, axis| coordinates[index * dimension + axis];
            let points = Points::from_fn((block.len(), dimension), get_coordinate)?;
            let metric = Metric::SquaredEuclidean;
            visit(block.start, Pairwise::new(&points, &self.centers, metric, f64::INFINITY)?)?;
        }
        Ok(())
    }
}

impl Source for SquaredDistances<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.points.shape().0, self.centers.shape().0)
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        self.for_each_block(rows, |start, block| {
            let rows = RowSelection::Range(0..block.shape().0);
            block.read_rows(rows, &mut out[start * stride..], stride)
        })
    }

    fn relative_read_cost(&self) -> usize {
        1 + self.centers.shape().1 / 4
    }
}

/// Copies the coordinates of `rows`.
pub(super) fn read_points(points: &dyn Source, rows: RowSelection<'_>) -> Result<Array2<f64>> {
    let shape = (rows.len(), points.shape().1);
    let mut coordinates = try_vec(0.0, shape.0.saturating_mul(shape.1))?;
    points.read_rows(rows, &mut coordinates, shape.1)?;
    build_matrix(coordinates, shape.1)
}

/// Turns row-major `entries` into a matrix.
pub(super) fn build_matrix(entries: Vec<f64>, column_count: usize) -> Result<Array2<f64>> {
    let shape = (entries.len() / column_count.max(1), column_count);
    Array2::from_shape_vec(shape, entries)
        .map_err(|_| Error::Internal("a matrix has a partial row"))
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::{Runtime, SquaredDistances};
    use crate::Dense;

    #[test]
    fn entries_of_all_blocks_are_exact_far_from_the_origin() {
        let get_coordinate = |(row, axis): (usize, usize)| 1e9 + (row * (axis + 3) % 17) as f64;
        let [points, centers] =
            [700, 11].map(|len| Array2::from_shape_fn((len, 9), get_coordinate));
        let source = Dense(points.view());
        let distances = SquaredDistances::new(&source, centers.view()).unwrap();
        for (index, entry) in distances.materialize(Runtime::default()).unwrap().iter().enumerate()
        {
            assert_eq!(*entry, (&points.row(index / 11) - &centers.row(index % 11)).pow2().sum());
        }
        assert!(SquaredDistances::new(&source, centers.t()).is_err());
    }
}
