//! Vector kernels on panels. A panel is eight rows, transposed: one [`Lanes`] for each category.
//!
//! The loops use indices, because an iterator adapter that is not inlined loses the instruction set.
#![allow(clippy::needless_range_loop)]

use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::{f64x8, prelude::*, u64x8};

/// The number of rows in a panel.
pub(super) const LANES: usize = 8;

/// A weight below `exp(MIN_LOG_WEIGHT)` is zero, so that products of two weights stay normal.
const MIN_LOG_WEIGHT: f64 = -200.0;

/// One number for each row of a panel, in registers.
pub(super) type Vector<S> = f64x8<S>;

/// A [`Vector`] in memory.
pub(super) type Lanes = [f64; LANES];

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, lanes: &Lanes) -> Vector<S> {
    Vector::load_array_ref(simd, lanes)
}

/// `exp(x)` to a relative error of 1e-11, for `x <= 700`. It keeps NaN, and is zero below
/// [`MIN_LOG_WEIGHT`].
#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    // Adding this rounds to an integer, and leaves its biased exponent in the low bits.
    const ROUNDER: f64 = ((3u64 << (FRACTION_BITS - 1)) + f64::MAX_EXP as u64 - 1) as f64;
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let r = (rounded - ROUNDER).mul_add(-LN_2, x);
    // The Taylor polynomial of degree 9. Two terms to a step halve the chain of dependencies.
    let square = r * r;
    let mut series = r.mul_add(1.0 / 362_880.0, 1.0 / 40_320.0);
    series = series.mul_add(square, r.mul_add(1.0 / 5040.0, 1.0 / 720.0));
    series = series.mul_add(square, r.mul_add(1.0 / 120.0, 1.0 / 24.0));
    series = series.mul_add(square, r.mul_add(1.0 / 6.0, 0.5));
    series = series.mul_add(square, r + 1.0);
    let power = (rounded.bitcast::<u64x8<S>>() << FRACTION_BITS).bitcast::<Vector<S>>();
    x.simd_lt(MIN_LOG_WEIGHT).select(Vector::splat(simd, 0.0), series * power)
}

/// Writes `exp(score + offset)` of eight row-major rows to `panel`, scaled to a maximum of 1 in each
/// row, and returns the least score. An invalid row gets a NaN.
#[inline(always)]
pub(super) fn exponentiate_rows<S: Simd>(
    simd: S,
    scores: &[f64],
    offsets: &[f64],
    panel: &mut [Lanes],
) -> Vector<S> {
    let width = panel.len();
    let (offsets, mut rows) = (&offsets[..width], [&scores[..width]; LANES]);
    for lane in 1..LANES {
        rows[lane] = &scores[lane * width..][..width];
    }
    let mut min_score = Vector::splat(simd, f64::INFINITY);
    let (mut max_score, mut max_sum) = (-min_score, -min_score);
    for column in 0..width {
        let score = Vector::from_fn(
            simd,
            #[inline(always)]
            |lane| rows[lane][column],
        );
        min_score = min_score.min(score);
        if offsets[column] > f64::NEG_INFINITY {
            max_score = max_score.max(score);
        }
        score.store_array(&mut panel[column]);
    }
    // The maximum is subtracted first, so that a large constant in a row cannot absorb the offsets.
    for column in 0..width {
        let sum = (load(simd, &panel[column]) - max_score) + offsets[column];
        max_sum = max_sum.max(sum);
        sum.store_array(&mut panel[column]);
    }
    for column in 0..width {
        exp(simd, load(simd, &panel[column]) - max_sum).store_array(&mut panel[column]);
    }
    min_score
}

/// The sum of `weight * scale` in each row. It is positive also in a padding row, which is all zero.
#[inline(always)]
pub(super) fn sum_rows<S: Simd>(simd: S, panel: &[Lanes], scales: &[f64]) -> Vector<S> {
    let scales = &scales[..panel.len()];
    let (mut even, mut odd) = (Vector::splat(simd, f64::MIN_POSITIVE), Vector::splat(simd, 0.0));
    for column in 0..panel.len() {
        (even, odd) = (odd, load(simd, &panel[column]).mul_add(scales[column], even));
    }
    even + odd
}

/// Adds `panel * factors` to `sums`.
#[inline(always)]
pub(super) fn add_products<S: Simd>(
    simd: S,
    panel: &[Lanes],
    factors: Vector<S>,
    sums: &mut [Lanes],
) {
    let sums = &mut sums[..panel.len()];
    for column in 0..panel.len() {
        let sum = load(simd, &panel[column]).mul_add(factors, load(simd, &sums[column]));
        sum.store_array(&mut sums[column]);
    }
}

/// Replaces a panel of weights by its probabilities in row-major order. A row with one non-zero
/// weight gets exactly 1.
#[inline(always)]
pub(super) fn convert_to_rows<S: Simd>(
    simd: S,
    panel: &mut [Lanes],
    scales: &[f64],
    scratch: &mut [Lanes],
) {
    let (total, width) = (sum_rows(simd, panel, scales), panel.len());
    let (scales, scratch) = (&scales[..width], &mut scratch[..width]);
    scratch.copy_from_slice(panel);
    let entries = panel.as_flattened_mut();
    for column in 0..width {
        let lanes = (load(simd, &scratch[column]) * scales[column] / total).to_array();
        for lane in 0..LANES {
            entries[lane * width + column] = lanes[lane];
        }
    }
}
