//! A set of points, stored so that one vector holds one coordinate of several points.

use std::array;

use ndarray::ArrayView2;

use crate::numeric::max_magnitude;
use crate::runtime::try_vec;
use crate::{Error, Result};

/// The number of points in a panel.
pub(crate) const LANES: usize = 8;

/// The coordinates of [`LANES`] points: one array for each axis.
pub(crate) type Panel = [[f64; LANES]];

/// An owned set of points with finite coordinates.
#[derive(Clone, Debug)]
pub struct Points {
    /// Consecutive panels. The last is padded with copies of the last point.
    coordinates: Vec<[f64; LANES]>,
    len: usize,
    dimension: usize,
}

/// One point of a panel.
#[derive(Clone, Copy)]
pub(crate) struct Point<'a> {
    panel: &'a Panel,
    lane: usize,
}

impl Point<'_> {
    /// Iterates over the coordinates.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = f64> {
        self.panel.iter().map(move |lanes| lanes[self.lane % LANES])
    }
}

impl Points {
    /// Copies the rows of `matrix`.
    pub fn new(matrix: ArrayView2<f64>) -> Result<Self> {
        if matrix.ncols() == 0 {
            return Err(Error::Argument("points must have at least one coordinate".into()));
        }
        if let Some(((row, column), value)) = matrix.indexed_iter().find(|(_, x)| !x.is_finite()) {
            return Err(Error::Argument(format!(
                "coordinates must be finite, but row {row} has {value} in column {column}"
            )));
        }
        Self::from_fn(matrix.dim(), |index, axis| matrix[[index, axis]])
    }

    /// Builds `len` points from `get_coordinate(index, axis)`.
    pub(crate) fn from_fn(
        (len, dimension): (usize, usize),
        get_coordinate: impl Fn(usize, usize) -> f64,
    ) -> Result<Self> {
        let mut coordinates = try_vec([0.0; LANES], len.div_ceil(LANES).saturating_mul(dimension))?;
        for (start, panel) in (0..).step_by(LANES).zip(coordinates.chunks_mut(dimension)) {
            for (axis, lanes) in panel.iter_mut().enumerate() {
                *lanes = array::from_fn(|lane| get_coordinate((start + lane).min(len - 1), axis));
            }
        }
        Ok(Self { coordinates, len, dimension })
    }

    /// Returns the number of points and the number of coordinates of each.
    #[inline(always)]
    pub fn shape(&self) -> (usize, usize) {
        (self.len, self.dimension)
    }

    /// The largest magnitude of a coordinate.
    pub(crate) fn max_magnitude(&self) -> f64 {
        max_magnitude(self.coordinates.as_flattened())
    }

    #[inline(always)]
    pub(crate) fn get_panel(&self, index: usize) -> &Panel {
        &self.coordinates[index * self.dimension..][..self.dimension]
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Point<'_> {
        Point { panel: self.get_panel(index / LANES), lane: index % LANES }
    }

    #[inline(always)]
    pub(crate) fn get_coordinate(&self, index: usize, axis: usize) -> f64 {
        self.coordinates[index / LANES * self.dimension + axis][index % LANES]
    }
}
