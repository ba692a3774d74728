//! The metrics, from one point to a panel of points.
//!
//! Sums run over the axes in order, without fused multiply-add, and no operation combines lanes. So
//! an entry has the same bits in every panel and in both orientations.
//! Differences are taken before they are squared, so no accuracy is lost far from the origin.

use std::f64::consts::PI;

use fearless_simd::{f64x8, prelude::*};

use super::points::{Panel, Point};

/// A function of two points. Each is convex in either point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The sum of the squared differences.
    SquaredEuclidean,
    /// The square root of that sum. On whitened points, this is the Mahalanobis distance.
    Euclidean,
    /// The sum of the absolute differences.
    Cityblock,
    /// The sum of the products.
    InnerProduct,
    /// One minus the cosine of the angle between two **unit** vectors.
    Cosine,
    /// The angle between two **unit** vectors, which is their haversine distance.
    GreatCircle,
}

impl Metric {
    /// The distances from `point` to each point of `panel`.
    #[inline(always)]
    pub(crate) fn evaluate<S: Simd>(self, simd: S, point: Point, panel: &Panel) -> f64x8<S> {
        let mut sums = f64x8::splat(simd, 0.0);
        for (x, y) in point.iter().zip(panel) {
            sums += self.compute_terms(x, f64x8::load_array_ref(simd, y));
        }
        self.finish(sums)
    }

    /// The terms of one axis. The distance is an increasing function of their sum over the axes.
    #[inline(always)]
    pub(crate) fn compute_terms<S: Simd>(self, x: f64, y: f64x8<S>) -> f64x8<S> {
        match self {
            Self::InnerProduct => y * x,
            Self::Cityblock => (y - x).abs(),
            _ => (y - x) * (y - x),
        }
    }

    /// Turns sums of [`compute_terms`](Self::compute_terms) into distances.
    #[inline(always)]
    pub(crate) fn finish<S: Simd>(self, sums: f64x8<S>) -> f64x8<S> {
        match self {
            Self::SquaredEuclidean | Self::Cityblock | Self::InnerProduct => sums,
            Self::Euclidean => sums.sqrt(),
            Self::Cosine => (sums * 0.5).min(2.0),
            Self::GreatCircle => compute_angles(sums),
        }
    }
}

/// The Taylor coefficients of `asin(x) / x` in powers of x^2. For x up to 1/2, the first term that
/// is omitted is below 2^-56.
const ARCSINE_SERIES: [f64; 24] = {
    let (mut series, mut n) = ([1.0; 24], 1);
    while n < series.len() {
        let odd = (2 * n - 1) as f64;
        series[n] = series[n - 1] * (odd * odd) / ((odd + 1.0) * (odd + 2.0));
        n += 1;
    }
    series
};

/// The angles `2 asin(chord / 2)` of the given `squared_chords` of the unit circle. For x above 1/2,
/// it uses `asin(x) = pi / 2 - 2 asin(sqrt((1 - x) / 2))`.
#[inline(always)]
fn compute_angles<S: Simd>(squared_chords: f64x8<S>) -> f64x8<S> {
    let (simd, squares) = (squared_chords.token(), squared_chords * 0.25);
    let (sines, is_large) = (squares.sqrt().min(1.0), squares.simd_gt(0.25));
    if !is_large.any_true() {
        return compute_arcsines(sines, squares) * 2.0;
    }
    let squares = is_large.select((f64x8::splat(simd, 1.0) - sines) * 0.5, squares);
    let angles = compute_arcsines(squares.sqrt(), squares) * 2.0;
    is_large.select(f64x8::splat(simd, PI) - angles * 2.0, angles)
}

/// The arcsines of `sines` of at most 1/2. Four interleaved Horner schemes shorten the latency.
#[inline(always)]
fn compute_arcsines<S: Simd>(sines: f64x8<S>, squares: f64x8<S>) -> f64x8<S> {
    let fourth_powers = squares * squares;
    let (step, mut sums) = (fourth_powers * fourth_powers, [f64x8::splat(sines.token(), 0.0); 4]);
    for coefficients in ARCSINE_SERIES.as_chunks::<4>().0.iter().rev() {
        for (sum, &coefficient) in sums.iter_mut().zip(coefficients) {
            *sum = sum.mul_add(step, coefficient);
        }
    }
    sines * (sums[0] + (sums[1] * squares + (sums[2] + sums[3] * squares) * fourth_powers))
}
