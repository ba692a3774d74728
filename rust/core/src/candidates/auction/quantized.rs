//! The reduced costs as 16-bit integers, for the phases in which lists expire after a few bids.
//!
//! A bid on a whole row of these takes a tenth of the time of building a new list. It does not read
//! the source, so the layout of the matrix and the cost of computing an entry do not matter.

use fearless_simd::{Level, dispatch, f64x4, i32x8, prelude::*, u16x16, u32x8};

use crate::Result;
use crate::flow::TwoSmallest;
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::TieBreaker;
use crate::runtime::{split_range, try_zeroed_vec};
use crate::simd::{Layout, WORD, dispatch_any_width};
use crate::source::prefetch::prefetch_entry;

const LANES: usize = 16;

/// The number of entries in a cache line. Rows are padded to whole lines.
const LINE_LEN: usize = 2 * LANES;

/// Stands for this many units or more, and for a forbidden pair.
const SATURATED: u16 = u16::MAX;

type Line = [u16; LINE_LEN];

pub(super) struct QuantizedCosts {
    level: Level,
    /// Each row's reduced costs at `base_prices`, in multiples of `unit`.
    entries: Vec<u16>,
    /// The index of the first entry, which is aligned with a cache line.
    start: usize,
    base_prices: Vec<f64>,
    /// Each price minus its base price, in multiples of `unit`. The padding is saturated.
    increases: Vec<Line>,
    pub unit: f64,
    tie_breaker: TieBreaker,
    /// For each line, the mask of the columns that tie for the minimum.
    ties: Vec<u64>,
}

impl QuantizedCosts {
    /// Returns `None` if the copy would be too large. It must be [filled](Self::fill) before use.
    pub fn allocate(costs: &CostMatrix, context: Context) -> Option<Self> {
        let line_count = costs.column_count().div_ceil(LINE_LEN);
        let len = (line_count * LINE_LEN).saturating_mul(costs.row_count());
        let max_bytes = context.tuning.get_max_copied_entries(costs.source) * size_of::<f64>();
        if len > max_bytes / size_of::<u16>() || line_count > usize::from(u16::MAX) {
            return None;
        }
        let entries: Vec<u16> = try_zeroed_vec(len + LINE_LEN).ok()?;
        Some(Self {
            level: Level::new(),
            start: entries.as_ptr().align_offset(size_of::<Line>()) % LINE_LEN,
            entries,
            base_prices: vec![0.0; costs.column_count()],
            increases: vec![[SATURATED; LINE_LEN]; line_count],
            unit: 0.0,
            tie_breaker: context.get_tie_breaker(Stream::Lists),
            ties: vec![0; line_count],
        })
    }

    /// Stores the reduced costs at the padded `prices`, in multiples of `unit`.
    pub fn fill(
        &mut self,
        costs: &CostMatrix,
        prices: &[f64],
        unit: f64,
        context: Context,
    ) -> Result<()> {
        let (row_count, block_rows) = (costs.row_count(), costs.block_row_count());
        let row_len = self.increases.len() * LINE_LEN;
        let blocks = self.entries[self.start..].chunks_mut(block_rows * row_len);
        costs.limit_threads(row_count, context.runtime).parallel_fold(
            blocks.zip(split_range(0..row_count, block_rows)),
            || Ok((Vec::new(), vec![f64::INFINITY; row_len])),
            |(scratch, values), (out, rows)| {
                let (outputs, block) = (out.chunks_mut(row_len).take(rows.len()), costs.read_block(rows, scratch)?);
                dispatch_any_width!(costs.width(), layout => for (index, out) in outputs.enumerate() {
                    let priced = layout.priced(block.row(index, costs.width()), block.scale, prices);
                    let stored = layout.as_chunks_mut(values);
                    let min = layout.least(#[inline(always)] |vector| {
                        stored[vector] = priced.at(vector).to_array();
                        layout.load(&stored[vector])
                    });
                    quantize_row(layout.simd(), values, min, unit.recip(), out);
                });
                Ok(())
            },
        )?;
        self.base_prices.copy_from_slice(&prices[..costs.column_count()]);
        self.unit = unit;
        self.set_prices(prices);
        Ok(())
    }

    #[inline(always)]
    pub fn set_price(&mut self, column: usize, price: f64) {
        let increase = (price - self.base_prices[column]) / self.unit;
        self.increases.as_flattened_mut()[column] = (increase + 0.5) as u16;
    }

    pub fn set_prices(&mut self, prices: &[f64]) {
        (0..self.base_prices.len()).for_each(|column| self.set_price(column, prices[column]));
    }

    /// A random cheapest column of `row`, and the row's two smallest values relative to an arbitrary
    /// origin. It is `None` if all values are saturated. `next_row` is prefetched.
    #[inline(always)]
    pub fn find_two_smallest(&mut self, row: usize, next_row: usize) -> Option<TwoSmallest> {
        let Self { level, entries, start, increases, unit, tie_breaker, ties, .. } = self;
        let lines = entries[*start..].as_chunks().0;
        let [row, next_row] =
            [row, next_row].map(|row| &lines[row * increases.len()..][..increases.len()]);
        let (index, min, second) = dispatch!(*level, simd => {
            match scan_row(simd, row, increases, next_row) {
                (_, min, second) if min == second => {
                    (choose_tied_column(simd, row, increases, min, ties, tie_breaker), min, min)
                }
                found => found,
            }
        });
        let to_cost = |value: u16| f64::from(value) * *unit;
        (min < SATURATED).then(|| TwoSmallest { index, min: to_cost(min), second: to_cost(second) })
    }
}

/// Writes `(values - min) * factor`, rounded and saturated.
#[inline(always)]
fn quantize_row<S: Simd>(simd: S, values: &[f64], min: f64, factor: f64, out: &mut [u16]) {
    let max = f64x4::splat(simd, f64::from(SATURATED));
    for (values, out) in values.as_chunks::<LANES>().0.iter().zip(out.as_chunks_mut().0) {
        let mut scaled = [max; 4];
        for (scaled, values) in scaled.iter_mut().zip(values.as_chunks().0) {
            *scaled = (f64x4::load_array_ref(simd, values) - min).mul_add(factor, 0.5).min(max);
        }
        let low: u32x8<S> = simd.narrow_f64x4(scaled[0], scaled[1]).to_int::<i32x8<S>>().bitcast();
        let high: u32x8<S> = simd.narrow_f64x4(scaled[2], scaled[3]).to_int::<i32x8<S>>().bitcast();
        *out = simd.narrow_u32x8(low, high).to_array();
    }
}

/// The saturating sums of two lines, as two vectors.
#[inline(always)]
fn add_lines<S: Simd>(simd: S, first: &Line, second: &Line) -> (u16x16<S>, u16x16<S>) {
    let (first, second) = (first.as_chunks().0, second.as_chunks().0);
    (
        u16x16::load_array_ref(simd, &first[0])
            .saturating_add(u16x16::load_array_ref(simd, &second[0])),
        u16x16::load_array_ref(simd, &first[1])
            .saturating_add(u16x16::load_array_ref(simd, &second[1])),
    )
}

/// The index of the least sum of `row` and `increases`, that sum, and the second least.
#[inline(always)]
fn scan_row<S: Simd>(
    simd: S,
    row: &[Line],
    increases: &[Line],
    next_row: &[Line],
) -> (usize, u16, u16) {
    let (zero, saturated) = (u16x16::splat(simd, 0), u16x16::splat(simd, SATURATED));
    let (mut minima, mut seconds, mut line, mut argmin_lines) = (saturated, saturated, zero, zero);
    for ((entries, increases), next_entries) in row.iter().zip(increases).zip(next_row) {
        prefetch_entry(next_entries, 0);
        let (low, high) = add_lines(simd, entries, increases);
        let smaller = low.min(high);
        seconds = seconds.min(low.max(high).min(minima.max(smaller)));
        minima = minima.min(smaller);
        argmin_lines = argmin_lines.max(minima.simd_eq(smaller).select(line, zero));
        line += 1;
    }
    let (min, lanes) = (minima.reduce_min(), u16x16::from_fn(simd, |lane| lane as u16));
    let lane = minima.simd_eq(min).select(lanes, saturated).reduce_min();
    let second = lanes.simd_eq(lane).select(seconds, minima).reduce_min();
    let lane = usize::from(lane) % LANES;
    let line = usize::from(argmin_lines[lane]);
    let is_high = row[line][lane].saturating_add(increases[line][lane]) != min;
    (line * LINE_LEN + usize::from(is_high) * LANES + lane, min, second)
}

/// One of the indices at which the sum of `row` and `increases` is `min`.
#[inline(always)]
fn choose_tied_column<S: Simd>(
    simd: S,
    row: &[Line],
    increases: &[Line],
    min: u16,
    ties: &mut [u64],
    tie_breaker: &mut TieBreaker,
) -> usize {
    let mut count = 0;
    for ((entries, increases), mask) in row.iter().zip(increases).zip(&mut *ties) {
        let (low, high) = add_lines(simd, entries, increases);
        *mask = low.simd_eq(min).to_bitmask() | high.simd_eq(min).to_bitmask() << LANES;
        count += mask.count_ones();
    }
    let bit = tie_breaker.choose_bit(ties.iter().copied(), count);
    bit / WORD * LINE_LEN + bit % WORD
}

#[cfg(test)]
mod tests;
