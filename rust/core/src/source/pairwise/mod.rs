//! Distances between two sets of points, computed as they are read.

mod metric;
pub(crate) mod points;

use std::ops::Range;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use crate::runtime::split_range;
use crate::{Error, Result, RowSelection, Source};
pub use metric::Metric;
pub use points::Points;
use points::{LANES, Panel, Point};

/// The number of column coordinates that stay in the L1 cache while a block of rows is computed.
const TILE_COORDINATE_COUNT: usize = 2048;

/// The matrix of distances from each of N row points to each of k column points.
///
/// ```
/// use ndarray::array;
/// use quotamatch::{Metric, Pairwise, Points};
///
/// let rows = Points::new(array![[0.0, 0.0]].view())?;
/// let columns = Points::new(array![[3.0, 4.0], [6.0, 8.0]].view())?;
/// let costs = Pairwise::new(&rows, &columns, Metric::Euclidean, 5.0)?;
/// assert_eq!([0, 1].map(|column| costs.compute_entry(0, column)), [5.0, f64::INFINITY]);
/// # Ok::<(), quotamatch::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Pairwise<'a> {
    pub(crate) rows: &'a Points,
    pub(crate) columns: &'a Points,
    pub(crate) metric: Metric,
    pub(crate) max_distance: f64,
}

impl<'a> Pairwise<'a> {
    /// A distance above `max_distance` becomes positive infinity, which forbids the pair.
    pub fn new(
        rows: &'a Points,
        columns: &'a Points,
        metric: Metric,
        max_distance: f64,
    ) -> Result<Self> {
        match (rows.shape().1, columns.shape().1) {
            (first, second) if first == second => Ok(Self { rows, columns, metric, max_distance }),
            (first, second) => Err(Error::Argument(format!(
                "the row points have {first} coordinates, but the column points have {second}"
            ))),
        }
    }

    /// Returns the transposed matrix.
    pub fn transpose(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    /// Returns one entry, with the bits that [`Source::read_rows`] gives it.
    pub fn compute_entry(&self, row: usize, column: usize) -> f64 {
        let (point, panel) = (self.rows.get(row), self.columns.get_panel(column / LANES));
        dispatch!(Level::new(), simd => self.compute_entries(simd, point, panel)[column % LANES])
    }

    /// Calls `visit` with each of `columns` and its entry in `row`.
    #[inline(always)]
    pub(crate) fn visit_entries(
        &self,
        row: usize,
        columns: Range<usize>,
        mut visit: impl FnMut(usize, f64),
    ) {
        let (point, panels) =
            (self.rows.get(row), columns.start / LANES..columns.end.div_ceil(LANES));
        dispatch!(Level::new(), simd => for panel in panels {
            let entries = self.compute_entries(simd, point, self.columns.get_panel(panel)).to_array();
            for column in columns.start.max(panel * LANES)..columns.end.min((panel + 1) * LANES) {
                visit(column, entries[column % LANES]);
            }
        });
    }

    /// The entries between `point` and each point of `panel`.
    #[inline(always)]
    pub(crate) fn compute_entries<S: Simd>(
        &self,
        simd: S,
        point: Point,
        panel: &Panel,
    ) -> f64x8<S> {
        let distances = self.metric.evaluate(simd, point, panel);
        distances.simd_gt(self.max_distance).select(f64x8::splat(simd, f64::INFINITY), distances)
    }
}

impl Source for Pairwise<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.rows.shape().0, self.columns.shape().0)
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        let (column_count, dimension) = self.columns.shape();
        let tile_len = (TILE_COORDINATE_COUNT / dimension).max(1).next_multiple_of(LANES);
        dispatch!(Level::new(), simd => for columns in split_range(0..column_count, tile_len) {
            for (index, row) in rows.iter().enumerate() {
                let (point, first_panel) = (self.rows.get(row), columns.start / LANES);
                let slots = out[index * stride..][columns.clone()].chunks_mut(LANES);
                for (panel, slots) in (first_panel..).zip(slots) {
                    let entries = self.compute_entries(simd, point, self.columns.get_panel(panel));
                    match slots.len() {
                        LANES => entries.store_slice(slots),
                        len => slots.copy_from_slice(&entries.to_array()[..len]),
                    }
                }
            }
        });
        Ok(())
    }

    fn get_stored_entry(&self, row: usize, column: usize) -> Option<f64> {
        Some(self.compute_entry(row, column))
    }

    fn as_pairwise(&self) -> Option<Pairwise<'_>> {
        Some(*self)
    }

    fn relative_read_cost(&self) -> usize {
        let finish_cost = match self.metric {
            Metric::Euclidean => 1,
            Metric::GreatCircle => 6,
            _ => 0,
        };
        1 + self.columns.shape().1 / 4 + finish_cost
    }
}
