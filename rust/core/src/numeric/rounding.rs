//! Every allowance for rounding, with its derivation. ε is [`f64::EPSILON`], so one operation has a
//! relative error of at most ε / 2.
//!
//! A *move* takes a row from the entry `own` to the entry `other`. Its *weight* is
//!
//! ```text
//! other - own + (difference of the two prices) + tolerance(own) + tolerance(other)
//! ```
//!
//! Labels are certified when no move has a negative weight. Prices cancel around an exchange, so no
//! exchange then gains more than the tolerances of the entries that it changes.

use fearless_simd::prelude::*;

use super::{floor_to_power_of_two, is_integer, two_sum};

const EPSILON: f64 = f64::EPSILON;

/// The relative allowance on one entry. It leaves room for a few roundings of each move, and with
/// [`VERIFY_TOLERANCE_FACTOR`] it stays within the documented 256 ε.
pub(crate) const TOLERANCE: f64 = 32.0 * EPSILON;

/// How much more rounding `verify` allows than the solver does.
pub(crate) const VERIFY_TOLERANCE_FACTOR: f64 = 4.0;

/// Costs and prices must stay below this, so that no sum along a path overflows.
pub(crate) const MAX_COST_MAGNITUDE: f64 = 1e295;

/// Costs whose sums overflow are multiplied by this, which is exact for all but the smallest.
pub(crate) const OVERFLOW_SCALE: f64 = 1.0 / (1u128 << 64) as f64;

/// The error of a reduced cost in plain floats, relative to the magnitudes of its terms. Its three
/// operations err by at most 1.5 ε in all.
pub(crate) const REDUCED_COST_ERROR: f64 = 4.0 * EPSILON;

/// The error that prices accumulate over the augmentations of a solve, relative to their range.
/// It is an estimate: it decides which moves are examined first, never which labels are certified.
pub(crate) const PRICE_ERROR: f64 = 64.0 * EPSILON;

/// The amplitude of the noise that breaks ties, relative to the range of the prices. The noise then
/// has 12 significant bits in a sum with a price. It affects only speed and the choice among ties.
pub(crate) const NOISE_AMPLITUDE: f64 = 4096.0 * EPSILON;

/// The least amplitude for each row of a category, relative to a typical price.
pub(crate) const NOISE_PER_ROW: f64 = 2.0 * EPSILON;

/// The spacing of a grid on which the sums of two potentials up to `max_potential` are exact.
#[inline(always)]
pub(crate) fn get_potential_grid(max_potential: f64) -> f64 {
    (4.0 * EPSILON * floor_to_power_of_two(max_potential)).max(f64::from_bits(1))
}

/// The allowance on one entry, when a cost of 1 has been scaled to `unit`. An integer has none.
#[inline(always)]
pub(crate) fn tolerance(cost: f64, unit: f64) -> f64 {
    if is_integer(cost / unit) { 0.0 } else { TOLERANCE * cost.abs() }
}

/// Half of the [`tolerance`] of each of the unscaled `entries`, multiplied by `|scale|`. The other
/// half covers the rounding of the small sums that this is added to.
#[inline(always)]
pub(crate) fn get_allowances<S: Simd, V: SimdFloat<S, Element = f64>>(entries: V, scale: f64) -> V {
    let allowances = entries.abs() * (0.5 * TOLERANCE * scale.abs());
    entries.round_ties_even().simd_eq(entries).select(V::splat(entries.token(), 0.0), allowances)
}

/// A lower bound on `sum + remainder`, which is `sum` itself if `remainder` is zero.
///
/// Their rounded sum is too high only if its error is negative, and then by less than one unit in
/// the last place, which ε times its magnitude covers.
#[inline(always)]
pub(crate) fn add_rounding_down<S: Simd, V: SimdFloat<S, Element = f64>>(
    sum: V,
    remainder: V,
) -> V {
    let (rounded, error) = two_sum(sum, remainder);
    let lowered = error.simd_lt(0.0).select(rounded - rounded.abs() * EPSILON, rounded);
    sum.is_finite().select(lowered, sum)
}

/// The entry that a move leaves, prepared for lower bounds on the costs of moves with their allowances.
///
/// Each entry is shifted before the subtraction. One that is not an integer moves by half of its
/// [`tolerance`], and the other half covers its share of the rounding. An integer has nothing to cover
/// that share, so it moves the opposite way, unless both are integers.
#[derive(Clone, Copy)]
pub(crate) struct MoveOrigin<V> {
    scale: f64,
    /// The shifted cost, for another entry that is an integer and for one that is not.
    costs: (V, V),
    /// The relative shift of another entry that is an integer.
    integer_shift: V,
}

impl<V> MoveOrigin<V> {
    /// The shifts of an integer and of any other entry, relative to its magnitude.
    const SHIFTS: (f64, f64) = (-2.0 * EPSILON, 0.5 * TOLERANCE);

    #[inline(always)]
    pub fn new<S: Simd>(entry: V, scale: f64) -> Self
    where
        V: SimdFloat<S, Element = f64>,
    {
        let splat = |value: f64| V::splat(entry.token(), value);
        let (is_integer, cost) = (entry.round_ties_even().simd_eq(entry), entry * scale);
        let shift = |factor: f64| cost.abs().mul_add(-factor, cost);
        let lowered = shift(Self::SHIFTS.1);
        Self {
            scale,
            costs: (
                is_integer.select(cost, lowered),
                is_integer.select(shift(Self::SHIFTS.0), lowered),
            ),
            integer_shift: is_integer.select(splat(0.0), splat(Self::SHIFTS.0)),
        }
    }

    /// Bounds for the moves to the unscaled `entries`, which [`finish_move_bound`] completes. The
    /// bound of a forbidden move is above the cost of any finite one.
    #[inline(always)]
    pub fn bound_costs<S: Simd>(self, entries: V) -> V
    where
        V: SimdFloat<S, Element = f64>,
    {
        let (is_integer, costs) =
            (entries.round_ties_even().simd_eq(entries), entries * self.scale);
        let shifts =
            is_integer.select(self.integer_shift, V::splat(entries.token(), Self::SHIFTS.1));
        costs.abs().min(f64::MAX).mul_add(shifts, costs)
            - is_integer.select(self.costs.0, self.costs.1)
    }

    /// The bound for a move to `entry` that continues with a move away from it. It cancels the
    /// allowances that both moves have claimed for `entry`, and their rounding.
    #[inline(always)]
    pub fn bound_transit_cost<S: Simd>(self, entry: V) -> V
    where
        V: SimdFloat<S, Element = f64>,
    {
        self.bound_costs(entry) - get_allowances(entry, self.scale) * 3.0
    }
}

/// A value that no finished bound from [`MoveOrigin`] is below, from the rounded `cost` of its move.
/// The shifts lower a bound only if an integer is eight times the other entry, so they are within
/// 4 ε of the cost.
#[inline(always)]
pub(crate) fn underestimate_move_bound(cost: f64) -> f64 {
    cost * (1.0 - (8.0 * EPSILON).copysign(cost))
}

/// Allows for the rounding of a difference of two integers, which is exact below 2^53.
#[inline(always)]
pub(crate) fn finish_move_bound(bound: f64, scale: f64) -> f64 {
    match bound.abs() < (1u64 << 53) as f64 * scale.abs() {
        true => bound,
        false => bound_difference(bound),
    }
}

/// A lower bound on the weight of the move from the unscaled entry `own` to each of `other`, under
/// plain prices. The errors of its three sums are added back, with ε of them for their own rounding.
/// A single error has none, so a cycle of integers that gains nothing has no negative weight.
#[inline(always)]
pub(crate) fn bound_weights<S: Simd, V: SimdFloat<S, Element = f64>>(
    (own, own_price): (V, V),
    (other, prices): (V, V),
    scale: f64,
) -> V {
    let (costs, first) = two_sum(other * scale, own * -scale);
    let (differences, second) = two_sum(prices, own_price * -1.0);
    let (reduced_costs, third) = two_sum(costs, differences);
    let is_exact = first.simd_eq(0.0) & (second.simd_eq(0.0) | third.simd_eq(0.0));
    let rounding = (first.abs() + second.abs() + third.abs()) * (2.0 * EPSILON);
    let rounding = is_exact.select(V::splat(own.token(), 0.0), rounding);
    let allowances = get_allowances(own, scale) + get_allowances(other, scale);
    add_rounding_down(reduced_costs, (first + second + third) + (allowances - rounding))
}

/// A lower bound on the weight of any move whose difference of entries rounds to `costs` or more,
/// from `reduced_costs = fl(costs + fl(difference of prices))`.
#[inline(always)]
pub(crate) fn bound_rounded_weights<S: Simd, V: SimdFloat<S, Element = f64>>(
    costs: V,
    reduced_costs: V,
) -> V {
    reduced_costs - (costs.abs() + reduced_costs.abs()) * (2.0 * EPSILON)
}

/// A lower bound on every exact difference that rounds to `difference` or more.
#[inline(always)]
pub(crate) fn bound_difference(difference: f64) -> f64 {
    difference * (1.0 - EPSILON.copysign(difference))
}

/// A lower bound on `cost + head_price - tail_price`, which is exact if that is a float.
#[inline(always)]
pub(crate) fn bound_reduced_cost(cost: f64, tail_price: f64, head_price: f64) -> f64 {
    let (difference, first_error) = two_sum(head_price, -tail_price);
    let (sum, second_error) = two_sum(cost, difference);
    match (first_error, second_error) {
        _ if !sum.is_finite() => sum,
        (error, 0.0) if error == 0.0 || sum == 0.0 => sum + error,
        _ => bound_difference(sum + bound_difference(first_error + second_error)),
    }
}

// The general model.

/// The error of a difference of two values, each a cost plus a price plus noise, whose terms have at
/// most this magnitude. Its five operations err by at most 2.5 ε of that. The rest covers the costs
/// of a graph, which are rounded differences themselves.
#[inline(always)]
pub(crate) fn bound_value_error(magnitude: f64) -> f64 {
    4.0 * REDUCED_COST_ERROR * magnitude
}

/// A lower bound on a difference of two values of a row that incurs `cost`, apart from the error
/// that the magnitude of the prices adds.
#[inline(always)]
pub(crate) fn bound_slack(difference: f64, cost: f64) -> f64 {
    difference * (1.0 - REDUCED_COST_ERROR.copysign(difference)) - bound_value_error(cost.abs())
}

/// Whether a leaf has the price of its parent, up to rounding.
pub(crate) fn has_equal_price(price: f64, parent_price: f64) -> bool {
    (price - parent_price).abs() <= REDUCED_COST_ERROR * price.abs()
}

// Verification.

/// A cycle is reported if it gains more than this multiple of the tolerances of its entries.
pub(crate) const REPORT_THRESHOLD: f64 = VERIFY_TOLERANCE_FACTOR / 2.0;

/// Adds `factor` times its tolerance to `cost`. The sum is rounded by at most 1/64 of the tolerance.
#[inline(always)]
pub(crate) fn perturb_cost(cost: f64, factor: f64) -> f64 {
    cost + factor * tolerance(cost, 1.0)
}

/// Bounds the exact sum of two numbers, given their nearest floats `a` and `b`. These two roundings,
/// that of the sum and that of the bound add up to at most `1.5 ε (|a| + |b|)`. After an
/// overflow a bound is infinite or NaN, and decides no comparison.
#[inline(always)]
pub(crate) fn bound_sum(a: f64, b: f64) -> (f64, f64) {
    let error = 2.0 * EPSILON * (a.abs() + b.abs());
    (a + b - error, a + b + error)
}

// Points.

/// The error of the bound on a box of points, relative to the sum of the magnitudes of its terms.
/// Each term has a few operations for each of the few axes.
pub(crate) const BOX_BOUND_ERROR: f64 = 64.0 * EPSILON;

/// A mean of unit vectors that is shorter than this has a direction that only rounding decides.
pub(crate) const MIN_CENTROID_NORM: f64 = EPSILON;

// Weights. Each allowance is relative to the total weight, or to one limit.

/// Totals differ only by rounding if their relative difference is at most this many epsilons of
/// their type. That covers a pairwise sum and a normalization.
pub(crate) const TOTAL_EPSILONS: f64 = 64.0;

/// The least such tolerance for exact counts, which may have passed through `f32`.
pub(crate) const MIN_COUNT_TOLERANCE: f64 = 8.0 * f32::EPSILON as f64;

/// The least such tolerance for limits: a tenth of the documented 1e-12.
pub(crate) const MIN_LIMIT_TOLERANCE: f64 = 1e-13;

/// The limits of k-means may exclude the total weight by the documented fraction.
pub(crate) const CLUSTER_SIZE_TOLERANCE: f64 = 1e-12;

/// The fractions, in increasing order, by which rounding may have made limits too tight. The first
/// covers a few operations in `f64` and the `conversion_error` of the weights to integers, and the
/// second a few operations in the caller's type, which has the given `epsilon`.
pub(crate) fn list_limit_relaxations(conversion_error: f64, epsilon: f64) -> [f64; 2] {
    let smallest = (16.0 * EPSILON + conversion_error).min(MIN_LIMIT_TOLERANCE);
    [smallest, (4.0 * epsilon).max(2.0 * MIN_LIMIT_TOLERANCE)]
}

/// The supply that rounding alone can leave on an edge, in a sum of `term_count` weights and limits.
/// Each has the error of a few operations and of the `relaxation` of both sides. The errors of their
/// conversions to integers are independent, so they grow with the square root.
pub(crate) fn bound_supply_error(total_supply: i64, term_count: usize, relaxation: f64) -> f64 {
    (4.0 * EPSILON + 2.0 * relaxation) * total_supply as f64 + 2.0 * (term_count as f64).sqrt()
}

// k-means, whose distances in `f32` are scaled so that typical coordinates are near 1.

/// The factor g in the error of a distance in `f32`.
///
/// With u = 2^-24, and x and c relative to an origin among the points, the *value* of a center is
///
/// ```text
/// |x - c|^2 + price - |x|^2  =  -2 x.c + (|c|^2 + price)
/// ```
///
/// The product errs by at most (d + 2) u (|x|^2 + |c|^2) in any order of summation, the rounding of
/// its inputs included. The offset, its addition and the differences of values add less than
/// 14 u (|x|^2 + |c|^2 + |price|). So the error is at most e(x) + e(c), with e(x) = g |x|^2,
/// e(c) = g (|c|^2 + |price|) and g = (d + 16) u. An eighth more covers the terms of second order.
pub(crate) fn bound_distance_error(dimension: usize) -> f32 {
    1.125 * (dimension + 16) as f32 * (0.5 * f32::EPSILON)
}

/// This covers every underflow in `f32`, and in the exact distances.
pub(crate) const UNDERFLOW_ERROR: f64 = 1.0 / (1u128 << 80) as f64;

/// No correction of the rounding of the prices changes a reduced cost by this fraction of the prices
/// and the squared distances between neighboring centers. It is 2^14 times [`PRICE_ERROR`].
pub(crate) const RELATIVE_MIN_GAP: f64 = 1.0 / (1u64 << 32) as f64;

/// Distances in `f32` cannot tell centers apart that are closer than this.
pub(crate) const MIN_SEPARATION: f32 = f32::EPSILON;

/// The error of the few operations in `f32` that update a bound, relative to the magnitudes of its
/// terms. It also covers the rounding of the exact distances.
pub(crate) const DRIFT_ERROR: f32 = 4.0 * f32::EPSILON;

// The posterior.

/// The error of a sum of probabilities, for each of its terms: a few hundred ε.
pub(crate) const PROBABILITY_SUM_ERROR: f64 = 1e-13;

/// The error that rounding adds to an approximate probability: 100 times that of the vector `exp`.
pub(crate) const PROBABILITY_ERROR: f64 = 1e-9;
