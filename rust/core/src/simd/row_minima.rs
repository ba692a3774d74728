//! The argmin of four rows at once. With one row in each lane, it needs no reduction across lanes.

use fearless_simd::{f64x2, f64x4, i64x4, prelude::*};

/// The two smallest values of `entries * scale + prices` in each of four rows.
pub(crate) struct RowMinima<S: Simd> {
    /// The first column with the smallest value. It is zero if no value is below infinity.
    pub argmins: i64x4<S>,
    pub minima: f64x4<S>,
    pub seconds: f64x4<S>,
}

impl<S: Simd> RowMinima<S> {
    /// The number of `prices` must be even, and `prefetch` is called for each pair of them. The
    /// result is unspecified for a row with a NaN, but its argmin is never a column whose value is
    /// NaN or infinity, unless that is column zero.
    #[inline(always)]
    pub fn find(
        simd: S,
        rows: [&[f64]; 4],
        scale: f64,
        prices: &[f64],
        prefetch: impl Fn(usize),
    ) -> Self {
        let (prices, _) = prices.as_chunks::<2>();
        let [a, b, c, d] = rows.map(|row| &row.as_chunks::<2>().0[..prices.len()]);
        let (mut minima, mut seconds) =
            (f64x4::splat(simd, f64::INFINITY), f64x4::splat(simd, f64::INFINITY));
        let (mut argmins, mut column) = (i64x4::splat(simd, 0), i64x4::splat(simd, 0));
        for (pair, prices) in prices.iter().enumerate() {
            prefetch(pair);
            let load = |row: &[[f64; 2]]| f64x2::load_array_ref(simd, &row[pair]);
            let (even_rows, odd_rows) = (load(a).combine(load(c)), load(b).combine(load(d)));
            let columns = [
                even_rows.slide_within_blocks::<1>(even_rows).slide_within_blocks::<1>(odd_rows),
                even_rows.slide_within_blocks::<1>(odd_rows.slide_within_blocks::<1>(odd_rows)),
            ];
            for (entries, &price) in columns.into_iter().zip(prices) {
                let values = entries.mul_add(scale, price);
                argmins = values.simd_lt(minima).select(column, argmins);
                seconds = values.max(minima).min(seconds);
                (minima, column) = (values.min(minima), column + 1);
            }
        }
        Self { argmins, minima, seconds }
    }
}
