//! Distances in `f32`, within the errors e(x) + e(c) that [`bound_distance_error`] derives.
//!
//! Each offset is lowered by e(c). Then a true value exceeds that of a center b by at least the
//! computed difference minus 2 e(x) + 2 e(b).

use fearless_simd::{f32x8, prelude::*};
use ndarray::ArrayView2;

use super::centers::Centers;
use super::scan::{LANES, gather};
use crate::kmeans::distances::{SquaredDistances, read_points};
use crate::numeric::{
    RELATIVE_MIN_GAP, UNDERFLOW_ERROR, bound_distance_error, floor_to_power_of_two, max_magnitude,
    median,
};
use crate::{Dense, Error, Result, RowSelection, Runtime, Source};

/// The number of points that determine the origin and the scale.
const PROBED_ROW_COUNT: usize = 127;

/// No operation in `f32` overflows on squared norms and prices below this.
pub(super) const MAX_MAGNITUDE: f32 = (1u64 << 60) as f32;

/// The largest scale, at which an underflow in `f64` is still far below [`UNDERFLOW_ERROR`].
const MAX_SCALE: f64 = 1e120;

/// An origin and a scale at which typical coordinates are near 1.
pub(super) struct Frame {
    pub origin: Vec<f64>,
    /// A power of two that multiplies the coordinates.
    pub scale: f64,
    /// The factor g of [`bound_distance_error`].
    pub relative_error: f32,
}

impl Frame {
    /// Up to this many coordinates, the terms of second order are below an eighth of the error.
    pub const MAX_DIMENSION: usize = 1 << 19;

    pub fn new(points: &dyn Source) -> Result<Self> {
        let (row_count, dimension) = points.shape();
        let rows: Vec<_> = (0..row_count).step_by(row_count.div_ceil(PROBED_ROW_COUNT)).collect();
        let probes = read_points(points, RowSelection::Indices(&rows))?;
        let medians = probes.columns().into_iter().map(|column| median(column.iter().copied()));
        let origin: Vec<_> = medians.flatten().collect();
        let offsets = probes - ndarray::aview1(&origin);
        let extent = median(offsets.iter().map(|x| x.abs()).filter(|&x| x > 0.0)).unwrap_or(1.0);
        Ok(Self {
            origin,
            scale: floor_to_power_of_two(extent.recip().min(MAX_SCALE)),
            relative_error: bound_distance_error(dimension),
        })
    }

    /// The factor from squared distances and prices to those in this frame.
    pub fn unit(&self) -> f64 {
        self.scale * self.scale
    }

    /// The squared distances in this frame from each of `rows` to each of `columns`.
    pub fn tabulate_distances(
        &self,
        rows: ArrayView2<f64>,
        columns: ArrayView2<f64>,
        runtime: Runtime,
    ) -> Result<Vec<f64>> {
        let mut distances = SquaredDistances::new(&Dense(rows), columns)?.materialize(runtime)?;
        distances.iter_mut().for_each(|distance| *distance *= self.unit());
        Ok(distances)
    }
}

/// What the prices add to the products.
#[derive(Clone)]
pub(super) struct Offsets {
    pub prices: Vec<f64>,
    /// |c|^2 + price - e(c) for each center.
    pub values: Vec<f32>,
    /// 2 e(c) + `min_gap` for each center.
    tolerances: Vec<f32>,
    squared_norms: Vec<f32>,
    relative_error: f32,
    /// A reduced cost above this is positive under any correction of the rounding of the prices.
    pub min_gap: f64,
}

impl Offsets {
    /// Fails with [`Error::Overflow`] if a value could overflow.
    pub fn new(centers: &Centers, prices: Vec<f64>, frame: &Frame) -> Result<Self> {
        let spacing = centers.median_squared_spacing;
        let min_gap = RELATIVE_MIN_GAP * (max_magnitude(&prices) + spacing) + UNDERFLOW_ERROR;
        let (mut values, mut tolerances) = (Vec::new(), Vec::new());
        for (norm, price) in centers.squared_norms.iter().zip(&prices) {
            let magnitude = Some(norm + price.abs())
                .filter(|&x| x < f64::from(MAX_MAGNITUDE))
                .ok_or(Error::Overflow)?;
            let error = f64::from(frame.relative_error) * magnitude;
            values.push((norm + price - error) as f32);
            tolerances.push((2.0 * (error + min_gap)) as f32);
        }
        let squared_norms = centers.squared_norms.iter().map(|&norm| norm as f32).collect();
        Ok(Self {
            prices,
            values,
            tolerances,
            squared_norms,
            relative_error: frame.relative_error,
            min_gap,
        })
    }

    /// If a computed value exceeds that of `cluster` by more than this, then the true difference is
    /// above `min_gap`.
    #[inline(always)]
    pub fn get_tolerance(&self, squared_norm: f32, cluster: usize) -> f32 {
        2.0 * self.relative_error * squared_norm + self.tolerances[cluster]
    }

    /// [`get_tolerance`](Self::get_tolerance) and [`bound_distance`](Self::bound_distance) for
    /// several points.
    #[inline(always)]
    pub fn bound_errors<S: Simd>(
        &self,
        squared_norms: f32x8<S>,
        products: f32x8<S>,
        clusters: &[u16; LANES],
    ) -> (f32x8<S>, f32x8<S>) {
        let simd = products.token();
        let tolerances =
            squared_norms * (2.0 * self.relative_error) + gather(simd, &self.tolerances, clusters);
        let squares = squared_norms + products + gather(simd, &self.squared_norms, clusters);
        (tolerances, (squares + tolerances).sqrt())
    }

    /// An upper bound on the distance to `cluster` from a point with the given product.
    #[inline(always)]
    pub fn bound_distance(&self, squared_norm: f32, product: f32, cluster: usize) -> f32 {
        (squared_norm
            + product
            + self.squared_norms[cluster]
            + self.get_tolerance(squared_norm, cluster))
        .sqrt()
    }
}
