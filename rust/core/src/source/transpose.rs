//! Transposition of a square block in registers.

use fearless_simd::prelude::*;

/// Transposes `N` vectors of `N` lanes with log2(`N`) perfect shuffles.
#[inline(always)]
pub(super) fn transpose_block<S: Simd, V: SimdFloat<S>, const N: usize>(
    mut vectors: [V; N],
) -> [V; N] {
    const { assert!(N == V::LEN) };
    for _ in 0..N.ilog2() {
        let previous = vectors;
        for i in 0..N / 2 {
            (vectors[2 * i], vectors[2 * i + 1]) = previous[i].interleave(previous[i + N / 2]);
        }
    }
    vectors
}
