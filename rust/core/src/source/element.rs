//! The number types that a dense matrix may hold.

/// A number type that [`Dense`](crate::Dense) reads in place.
pub trait Element: Copy + Sync {
    /// Converts the value to the nearest `f64`.
    fn to_f64(self) -> f64;

    /// Returns true if [`to_f64`](Self::to_f64) is guaranteed to be exact.
    fn is_exact(self) -> bool {
        true
    }

    /// A vectorizable conversion. The second value is nonzero if the first may be wrong, in which
    /// case the caller falls back to [`to_f64`](Self::to_f64).
    #[inline(always)]
    fn to_f64_fast(self) -> (f64, u64) {
        (self.to_f64(), u64::from(!self.is_exact()))
    }

    /// Returns `entries` if they need no conversion.
    fn as_f64(_entries: &[Self]) -> Option<&[f64]> {
        None
    }
}

impl Element for f64 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }

    fn as_f64(entries: &[f64]) -> Option<&[f64]> {
        Some(entries)
    }
}

impl Element for i64 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self as f64
    }

    fn is_exact(self) -> bool {
        self.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
    }

    /// Before AVX-512, x86 has no vector conversion from `i64`. A value in `-2^51..2^51` is instead
    /// added to the fraction bits of a float whose last bit is worth 1.
    #[inline(always)]
    fn to_f64_fast(self) -> (f64, u64) {
        const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
        const BIAS: u64 = 1 << (FRACTION_BITS - 1);
        const BASE: f64 = (1u64 << FRACTION_BITS) as f64;
        let biased = (self as u64).wrapping_add(BIAS);
        (f64::from_bits(BASE.to_bits() | biased) - (BASE + BIAS as f64), biased >> FRACTION_BITS)
    }
}

macro_rules! impl_lossless_element {
    ($($type:ty),*) => {$(
        impl Element for $type {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}
impl_lossless_element!(f32, i32, u8);
