//! Seeded noise on the costs, which breaks ties.
//!
//! Without it, prices cannot say how tied rows are split, and every tied edge has to be kept. With
//! it, tied costs behave as continuous ones do, and the choice among optima is random.

use serde::{Deserialize, Serialize};

use crate::numeric::{
    NOISE_AMPLITUDE, NOISE_PER_ROW, floor_to_power_of_two, get_range, hash, median,
};
use crate::simd::Layout;

/// A row's noise is the sum of two windows of one table, each at one of this many offsets.
const WINDOW_COUNT: usize = 2048;

/// The amplitude is recomputed when the prices have shrunk or grown by these factors.
const RESCALING_RANGE: std::ops::RangeInclusive<f64> = 1.0 / 4096.0..=16.0;

/// Noise in `0..amplitude` for each row and column.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Noise {
    pub seed: u64,
    pub amplitude: f64,
    /// The amplitude never falls below the one that suits this difference of costs.
    min_scale: f64,
    /// The average number of rows in a category.
    category_size: usize,
}

impl Noise {
    pub fn new(seed: u64, min_scale: f64, prices: &[f64]) -> Self {
        Self { seed, amplitude: 0.0, min_scale, category_size: 0 }.fit(prices)
    }

    /// This noise for categories of `category_size` rows, of which the last bit of a typical price
    /// must move only a few.
    pub fn with_category_size(self, category_size: usize, prices: &[f64]) -> Self {
        Self { category_size, ..self }.fit(prices)
    }

    fn fit(self, prices: &[f64]) -> Self {
        let middle = median(prices.iter().copied()).unwrap_or(0.0);
        let typical = median(prices.iter().map(|price| (price - middle).abs())).unwrap_or(0.0);
        let amplitude = (NOISE_AMPLITUDE * get_range(prices).max(self.min_scale))
            .max(NOISE_PER_ROW * self.category_size as f64 * typical.max(self.min_scale));
        Self { amplitude: floor_to_power_of_two(amplitude), ..self }
    }

    /// The noise for `prices`, if this noise is far too coarse or too fine for them.
    pub fn rescale(&self, prices: &[f64]) -> Option<Self> {
        let rescaled = self.fit(prices);
        let is_suitable = RESCALING_RANGE.contains(&(rescaled.amplitude / self.amplitude));
        (!is_suitable && rescaled.amplitude != self.amplitude).then_some(rescaled)
    }

    /// The table for rows of `width` entries, whose indices are counted from `first_row`.
    pub fn build_table(&self, width: usize, first_row: usize) -> NoiseTable {
        let unit = 0.5 * self.amplitude / 2f64.powi(32);
        let draw = |index| unit * f64::from(hash(!self.seed, index) as u32);
        NoiseTable {
            seed: self.seed,
            amplitude: self.amplitude,
            first_row,
            values: (0..WINDOW_COUNT + width).map(draw).collect(),
        }
    }
}

pub(crate) struct NoiseTable {
    pub amplitude: f64,
    seed: u64,
    first_row: usize,
    values: Vec<f64>,
}

impl NoiseTable {
    /// The table for rows of `width` entries. A constant `width` removes the checks of their bounds.
    #[inline(always)]
    pub fn view(&self, width: usize) -> NoiseView<'_> {
        let values = &self.values[..WINDOW_COUNT + width];
        NoiseView { seed: self.seed, first_row: self.first_row, values, width }
    }

    #[inline(always)]
    pub fn get_row(&self, row: usize) -> RowNoise<'_> {
        self.view(self.values.len() - WINDOW_COUNT).get_row(row)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct NoiseView<'a> {
    seed: u64,
    first_row: usize,
    values: &'a [f64],
    width: usize,
}

impl<'a> NoiseView<'a> {
    #[inline(always)]
    pub fn get_row(self, row: usize) -> RowNoise<'a> {
        let bits = hash(self.seed, self.first_row + row) as usize;
        let (first, second) = (bits % WINDOW_COUNT, bits / WINDOW_COUNT % WINDOW_COUNT);
        RowNoise([&self.values[first..][..self.width], &self.values[second..][..self.width]])
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RowNoise<'a>([&'a [f64]; 2]);

impl RowNoise<'_> {
    #[inline(always)]
    pub fn get(self, column: usize) -> f64 {
        self.0[0][column] + self.0[1][column]
    }

    /// The cost of a move between two `(column, unscaled entry)` edges, noise included.
    #[inline(always)]
    pub fn get_move_cost(
        self,
        (tail, own): (usize, f64),
        (head, other): (usize, f64),
        scale: f64,
    ) -> f64 {
        (other * scale - own * scale) + (self.get(head) - self.get(tail))
    }

    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = f64> {
        self.0[0].iter().zip(self.0[1]).map(|(first, second)| first + second)
    }

    /// A function from the index of a vector to its noise.
    #[inline(always)]
    pub fn as_chunks<L: Layout>(self, layout: L) -> impl Fn(usize) -> L::Vector {
        let (first, second) = (layout.as_chunks(self.0[0]), layout.as_chunks(self.0[1]));
        #[inline(always)]
        move |vector| layout.load(&first[vector]) + layout.load(&second[vector])
    }
}
