//! Logarithms and log-factorials of vectors, to within a few units in the last place.

use std::array;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, SQRT_2};
use std::sync::LazyLock;

use fearless_simd::prelude::*;

use super::panel::Vector;

/// `ln(2 pi) / 2`.
pub(super) const LN_SQRT_TAU: f64 = 0.918_938_533_204_672_8;

/// The time of one logarithm or log-factorial, in units of reading one stored entry.
pub(super) const LOGARITHM_COST: usize = 4;

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// A float whose last bit is worth 1, so that a small integer added to it appears in its low bits.
const INTEGER_BASE: f64 = (1u64 << FRACTION_BITS) as f64;

/// `ln x`, for `x >= 0` or NaN.
#[inline(always)]
pub(super) fn ln<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    let subnormal = x.simd_lt(f64::MIN_POSITIVE);
    let (exponent, mantissa) = decompose_float(subnormal.select(x * INTEGER_BASE, x));
    let exponent = subnormal.select(exponent - f64::from(FRACTION_BITS), exponent);
    let result = exponent.mul_add(LN_2, ln_1p_near_zero(simd, mantissa - 1.0));
    let result = x.simd_lt(f64::INFINITY).select(result, x);
    mask_outside_support(simd, x.simd_eq(0.0), result)
}

/// `ln(1 + x)`, for `x >= 0` or NaN.
#[inline(always)]
pub(super) fn ln_1p<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    let sum = x + 1.0;
    let (exponent, mantissa) = decompose_float(sum);
    // Where the mantissa is the sum itself, `x` has the digits that the sum rounded away.
    let excess = sum.simd_lt(SQRT_2).select(x, mantissa - 1.0);
    let result = exponent.mul_add(LN_2, ln_1p_near_zero(simd, excess));
    x.simd_lt(f64::INFINITY).select(result, x)
}

/// `ln(n!)` for an integer `n >= 0`. Other lanes get arbitrary values.
#[inline(always)]
pub(super) fn ln_factorial<S: Simd>(simd: S, n: Vector<S>) -> Vector<S> {
    const TABLE_LEN: usize = 256;
    static TABLE: LazyLock<[f64; TABLE_LEN]> =
        LazyLock::new(|| array::from_fn(|n| libm::lgamma(n as f64 + 1.0)));

    let (table, indices) = (&*TABLE, (n + INTEGER_BASE).to_bits());
    let small = Vector::from_fn(simd, |lane| table[indices[lane] as usize % TABLE_LEN]);
    let is_large = n.simd_ge(TABLE_LEN as f64);
    if !is_large.any_true() {
        return small;
    }
    // Stirling's series. Its next term is below the rounding of the sum.
    let inverse = n.recip();
    let tail = (inverse * inverse).mul_add(-1.0 / 360.0, 1.0 / 12.0).mul_add(inverse, LN_SQRT_TAU);
    is_large.select((n + 0.5).mul_add(ln(simd, n) - 1.0, tail + 0.5), small)
}

/// Returns `scores`, with minus infinity in the lanes that are `outside` the support.
#[inline(always)]
pub(super) fn mask_outside_support<S: Simd>(
    simd: S,
    outside: impl Select<Vector<S>>,
    scores: Vector<S>,
) -> Vector<S> {
    outside.select(Vector::splat(simd, f64::NEG_INFINITY), scores)
}

/// Writes a positive normal number as `2^exponent * mantissa`, with `1/2 <= mantissa^2 < 2`.
#[inline(always)]
fn decompose_float<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    const BIAS: f64 = (f64::MAX_EXP - 1) as f64;
    const MIN_MANTISSA: u64 = FRAC_1_SQRT_2.to_bits();
    // The addition carries into the exponent exactly when the mantissa would reach sqrt(2).
    let bits = x.to_bits() + (1f64.to_bits() - MIN_MANTISSA);
    let exponent = Vector::from_bits((bits >> FRACTION_BITS) | INTEGER_BASE.to_bits());
    let mantissa = Vector::from_bits((bits & ((1 << FRACTION_BITS) - 1)) + MIN_MANTISSA);
    (exponent - (INTEGER_BASE + BIAS), mantissa)
}

/// `ln(1 + f)` for `1 + f` a mantissa of [`decompose_float`], by the series of `2 atanh(s)` in
/// `s = f / (2 + f)`. Since `2s = f - sf`, the leading term `f` carries no rounding.
#[inline(always)]
fn ln_1p_near_zero<S: Simd>(simd: S, f: Vector<S>) -> Vector<S> {
    let s = f / (f + 2.0);
    let square = s * s;
    let fourth = square * square;
    // Two terms to a step halve the chain of dependent operations.
    let mut series = Vector::splat(simd, 0.0);
    for power in [19.0, 15.0, 11.0, 7.0, 3.0] {
        series = series.mul_add(fourth, square.mul_add(2.0 / (power + 2.0), 2.0 / power));
    }
    s.mul_add(series.mul_sub(square, f), f)
}
