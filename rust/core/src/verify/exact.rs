//! Sums of floats without rounding or overflow.

use std::iter::Sum;

use num_bigint::{BigInt, Sign};

/// The exponent of the smallest positive `f64`, of which every finite one is an integer multiple.
const UNIT_EXPONENT: i32 = f64::MIN_EXP - f64::MANTISSA_DIGITS as i32;

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// An integer multiple of 2^[`UNIT_EXPONENT`], of any magnitude.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FixedPoint(BigInt);

impl FixedPoint {
    /// Returns the sum of `self` and the finite `terms`.
    pub fn add_terms(self, terms: impl IntoIterator<Item = f64>) -> Self {
        Self(terms.into_iter().fold(self.0, |sum, term| sum + count_units(term)))
    }

    /// Rounds to the nearest float. A magnitude beyond the range of `f64` becomes infinite.
    pub fn to_f64(&self) -> f64 {
        let magnitude = self.0.magnitude();
        let shift = magnitude.bits().saturating_sub(u64::BITS.into());
        let leading_bits = (magnitude >> shift).iter_u64_digits().next().unwrap_or(0);
        // The sticky bit keeps the discarded bits from being rounded as a tie.
        let sticky_bit = u64::from(magnitude.trailing_zeros().is_some_and(|zeros| zeros < shift));
        let value = libm::scalbn((leading_bits | sticky_bit) as f64, shift as i32 + UNIT_EXPONENT);
        if self.0.sign() == Sign::Minus { -value } else { value }
    }
}

impl Sum<f64> for FixedPoint {
    fn sum<I: Iterator<Item = f64>>(terms: I) -> Self {
        Self::default().add_terms(terms)
    }
}

fn count_units(value: f64) -> BigInt {
    debug_assert!(value.is_finite());
    let bits = value.abs().to_bits();
    // A subnormal number has the exponent field 0, and the same scale as those with the field 1.
    let shift = (bits >> FRACTION_BITS).saturating_sub(1);
    let mantissa = (bits - (shift << FRACTION_BITS)) as i64;
    BigInt::from(if value < 0.0 { -mantissa } else { mantissa }) << shift
}
