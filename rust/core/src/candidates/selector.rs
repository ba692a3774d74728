//! The vector kernel that selects the cheapest few columns of a row.

use fearless_simd::{Level, dispatch, f64x4, mask64x4, prelude::*};

use crate::numeric::{TieBreaker, nth_smallest};
use crate::simd::{WORD, iter_set_bits};

const LANES: usize = 4;

/// A row is divided into this many interleaved stripes, whose minima give a threshold without
/// sorting.
const STRIPES: usize = 4 * LANES;

/// What to select from a row.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    /// The factor that turns entries into costs.
    pub scale: f64,
    /// Padded to whole vectors. A column with an infinite price is never selected.
    pub prices: &'a [f64],
    /// The minimum and the maximum number of columns, for a row that has so many.
    pub length: (usize, usize),
    /// Seeds the choice among tied columns, and the order of the result.
    pub seed: u64,
    /// Values within this distance count as tied.
    pub tolerance: f64,
}

/// Selects candidate lists, in buffers that are reused from row to row.
#[derive(Default)]
pub(crate) struct SmallestSelector {
    /// The last row's costs plus prices.
    pub values: Vec<f64>,
    /// The `(column, cost)` edges that were selected from it.
    pub edges: Vec<(usize, f64)>,
    sorted: Vec<f64>,
    ties: Vec<u64>,
}

impl SmallestSelector {
    /// Selects the cheapest edges from the padded `entries` of `row`. It returns a lower bound on
    /// the cost plus price of the others, or `None` if an entry may be invalid.
    pub fn select(
        &mut self,
        level: Level,
        query: Query,
        row: usize,
        entries: &[f64],
    ) -> Option<f64> {
        dispatch!(level, simd => self.select_with(simd, query, row, entries))
    }

    #[inline(always)]
    fn select_with<S: Simd>(
        &mut self,
        simd: S,
        query: Query,
        row: usize,
        entries: &[f64],
    ) -> Option<f64> {
        let Query { scale, prices, length: (min_len, max_len), seed, tolerance } = query;
        let minima = self.add_prices(simd, entries, scale, prices)?;
        let Self { values, edges, sorted, ties } = self;
        let mut bound =
            if min_len < STRIPES { nth_minimum(simd, minima, min_len) } else { f64::INFINITY };
        bound -= tolerance;
        edges.clear();
        for (word, values) in values.chunks(WORD).enumerate() {
            let mask = get_mask(
                simd,
                values,
                #[inline(always)]
                |values| values.simd_lt(bound),
            );
            edges.extend(iter_set_bits(mask, word).map(|column| (column, entries[column] * scale)));
        }
        if edges.len() > max_len {
            sorted.clear();
            sorted.extend(edges.iter().map(|&(column, _)| values[column]));
            bound = nth_smallest(sorted, max_len) - tolerance;
            edges.retain(|&(column, _)| values[column] < bound);
        }
        let mut tie_breaker = TieBreaker::new(Some(seed), row);
        if edges.len() < min_len && bound < f64::INFINITY {
            // Each row lists different tied columns, so that the lists together reach all of them.
            ties.clear();
            for values in values.chunks(WORD) {
                ties.push(get_mask(
                    simd,
                    values,
                    #[inline(always)]
                    |values| values.simd_ge(bound) & values.simd_le(bound + 2.0 * tolerance),
                ));
            }
            let tie_count: u32 = ties.iter().map(|mask| mask.count_ones()).sum();
            for count in (1..=tie_count).rev().take(max_len.min(min_len + 1) - edges.len()) {
                let column = tie_breaker.choose_bit(ties.iter().copied(), count);
                ties[column / WORD] ^= 1 << (column % WORD);
                edges.push((column, entries[column] * scale));
            }
        }
        tie_breaker.shuffle(edges);
        Some(bound)
    }

    /// Fills `values`, and returns the minimum of each stripe, or `None` if an entry may be invalid.
    #[inline(always)]
    fn add_prices<S: Simd>(
        &mut self,
        simd: S,
        entries: &[f64],
        scale: f64,
        prices: &[f64],
    ) -> Option<[f64x4<S>; 4]> {
        let (scale, infinity) = (f64x4::splat(simd, scale), f64x4::splat(simd, f64::INFINITY));
        self.values.resize(prices.len().next_multiple_of(STRIPES), f64::INFINITY);
        let (mut minima, mut is_valid) = ([infinity; 4], infinity.simd_eq(infinity));
        let (values, mut index) = (self.values.as_chunks_mut::<STRIPES>().0, 0);
        let (entries, last_entries) = entries.as_chunks::<STRIPES>();
        let (prices, last_prices) = prices.as_chunks::<STRIPES>();
        while index < prices.len() {
            let entries = (&entries[index][..], scale);
            add_stripe_prices(
                simd,
                entries,
                &prices[index],
                &mut values[index],
                &mut minima,
                &mut is_valid,
            );
            index += 1;
        }
        if let Some(values) = values.get_mut(index) {
            add_stripe_prices(
                simd,
                (last_entries, scale),
                last_prices,
                values,
                &mut minima,
                &mut is_valid,
            );
        }
        is_valid.all_true().then_some(minima)
    }
}

/// The mask of the at most 64 `values` that pass `test`.
#[inline(always)]
fn get_mask<S: Simd>(simd: S, values: &[f64], test: impl Fn(f64x4<S>) -> mask64x4<S>) -> u64 {
    let mut mask = 0;
    for stripes in values.as_chunks::<STRIPES>().0.iter().rev() {
        for lanes in stripes.as_chunks::<LANES>().0.iter().rev() {
            mask = mask << LANES | test(f64x4::load_array_ref(simd, lanes)).to_bitmask();
        }
    }
    mask
}

/// Adds prices to at most one entry of each stripe.
#[inline(always)]
fn add_stripe_prices<S: Simd>(
    simd: S,
    (entries, scale): (&[f64], f64x4<S>),
    prices: &[f64],
    values: &mut [f64; STRIPES],
    minima: &mut [f64x4<S>; 4],
    is_valid: &mut mask64x4<S>,
) {
    let (entries, prices) = (entries.as_chunks::<LANES>().0, prices.as_chunks::<LANES>().0);
    for (vector, min) in minima.iter_mut().enumerate() {
        if let (Some(entries), Some(prices)) = (entries.get(vector), prices.get(vector)) {
            let priced = f64x4::load_array_ref(simd, entries)
                .mul_add(scale, f64x4::load_array_ref(simd, prices));
            *is_valid &= priced.simd_gt(f64::NEG_INFINITY);
            *min = min.min(priced);
            priced.store_slice(&mut values[vector * LANES..][..LANES]);
        }
    }
}

/// The stripe minimum of the given `rank`: the largest that has at most `rank` others below it.
#[inline(always)]
fn nth_minimum<S: Simd>(simd: S, minima: [f64x4<S>; 4], rank: usize) -> f64 {
    let (zero, one) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, 1.0));
    let mut ranks = [zero; 4];
    for vector in minima {
        for other in vector.to_array() {
            for (ranks, minima) in ranks.iter_mut().zip(minima) {
                *ranks += minima.simd_gt(other).select(one, zero);
            }
        }
    }
    let mut max = f64x4::splat(simd, f64::NEG_INFINITY);
    for (ranks, minima) in ranks.into_iter().zip(minima) {
        max = ranks.simd_le(rank as f64).select(max.max(minima), max);
    }
    max.reduce_max()
}

#[cfg(test)]
mod tests;
