//! Floating-point arithmetic, its rounding allowances, and seeded random numbers.

mod random;
mod rounding;
mod sums;

pub(crate) use random::{Ranking, Rng, TieBreaker, hash};
pub(crate) use rounding::*;
pub(crate) use sums::{CompensatedSum, ExactSum, two_sum};

/// Whether `x` has no fraction, without the library call that `fract` makes on older processors.
#[inline(always)]
pub(crate) fn is_integer(x: f64) -> bool {
    const MIN_WITHOUT_FRACTION: f64 = (1u64 << 52) as f64;
    let magnitude = x.abs();
    (magnitude >= MIN_WITHOUT_FRACTION)
        | ((magnitude + MIN_WITHOUT_FRACTION) - MIN_WITHOUT_FRACTION == magnitude)
}

pub(crate) fn max_magnitude(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |max, value| if value.abs() > max { value.abs() } else { max })
}

/// The largest value minus the smallest, or zero for no values.
pub(crate) fn get_range(values: &[f64]) -> f64 {
    let (min, max) = values.iter().fold((f64::MAX, f64::MIN), |(l, h), &x| (l.min(x), h.max(x)));
    (max - min).max(0.0)
}

/// The value of the given `rank`, counted from zero. It reorders `values`.
pub(crate) fn nth_smallest(values: &mut [f64], rank: usize) -> f64 {
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// The lower median.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(nth_smallest(&mut values, middle))
}

/// The largest power of two that is at most `|x|`, or zero for a subnormal `x`.
#[inline(always)]
pub(crate) fn floor_to_power_of_two(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & f64::INFINITY.to_bits())
}

/// Shifts estimated prices to a median of zero, and rounds them to 32 bits of the largest, so that
/// their sums with integer costs are exact.
pub(crate) fn normalize_prices(prices: &mut [f64]) {
    let middle = median(prices.iter().copied()).unwrap_or(0.0);
    prices.iter_mut().for_each(|price| *price -= middle);
    let pivot = floor_to_power_of_two(max_magnitude(prices)) * f64::from(3 << 18);
    if pivot < f64::MAX / 2.0 {
        prices.iter_mut().for_each(|price| *price = (*price + pivot) - pivot);
    }
}

#[cfg(test)]
mod tests;
