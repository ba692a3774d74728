//! The density of rows at the boundary between each pair of categories.
//!
//! It is measured on the rows whose second choice lies within a *band* of their first.

use std::hint::select_unpredictable;

use crate::Result;
use crate::runtime::try_vec;
use crate::simd::PairTable;

/// Bands that differ by more than this factor belong to different scales of the costs.
const SCALE_RATIO: f64 = 8.0;

pub(super) struct Boundaries<'a> {
    /// It is symmetric.
    bands: &'a PairTable,
    /// The widest band of each category.
    max_bands: Vec<f64>,
    /// The lower triangle of the numbers of rows near each boundary, on both sides.
    row_counts: Vec<u64>,
}

impl<'a> Boundaries<'a> {
    pub fn new(bands: &'a PairTable) -> Result<Self> {
        let len = get_index(bands.category_count(), 0);
        let get_max_band = |a: usize| {
            bands[a]
                .iter()
                .filter(|band| band.is_finite())
                .fold(0.0, |max, &band| if band > max { band } else { max })
        };
        let max_bands = (0..bands.category_count()).map(get_max_band).collect();
        Ok(Self { bands, max_bands, row_counts: try_vec(0, len)? })
    }

    /// Adds `row_count` rows with these `(category, cost plus price)` values, and returns their
    /// cheapest category. A nearly equal category must not hide the boundaries at larger scales, so
    /// each scale has a second choice of its own.
    #[inline(always)]
    pub fn add_rows(
        &mut self,
        values: impl ExactSizeIterator<Item = (usize, f64)> + Clone,
        row_count: u64,
    ) -> usize {
        let (mut first, mut second) = ((0, f64::INFINITY), (0, f64::INFINITY));
        for next in values.clone() {
            second = select_unpredictable(
                next.1 < first.1,
                first,
                select_unpredictable(next.1 < second.1, next, second),
            );
            first = select_unpredictable(next.1 < first.1, next, first);
        }
        let bands = &self.bands[first.0];
        while second.1 < f64::INFINITY {
            let is_near = second.1 - first.1 < bands[second.0];
            self.row_counts[get_index(first.0, second.0)] += row_count * u64::from(is_near);
            let min_band = SCALE_RATIO * bands[second.0];
            if (values.len() == 2) | (min_band >= self.max_bands[first.0]) {
                break;
            }
            let coarser =
                values.clone().filter(|&(column, _)| bands[column] > min_band && column != first.0);
            second = coarser
                .fold((0, f64::INFINITY), |min, next| if next.1 < min.1 { next } else { min });
        }
        first.0
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.row_counts.iter_mut().zip(other.row_counts).for_each(|(sum, count)| *sum += count);
        self
    }

    /// The number of rows that cross between `a` and `b` for each unit of price.
    #[inline]
    pub fn get_conductance(&self, a: usize, b: usize) -> f64 {
        match self.row_counts[get_index(a, b)] {
            0 => 0.0,
            row_count => row_count as f64 / (2.0 * self.bands[a][b]),
        }
    }
}

#[inline(always)]
fn get_index(a: usize, b: usize) -> usize {
    a.max(b) * (a.max(b) + 1) / 2 + a.min(b)
}
