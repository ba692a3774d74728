//! The vector operations that all kernels share. Rows are read in whole vectors. Prices are padded
//! with infinity, which masks the entries that follow a row in memory.

mod aligned;
mod pair_table;
mod row_minima;

use std::marker::PhantomData;

use bytemuck::Pod;
use fearless_simd::prelude::*;

pub(crate) use aligned::Aligned;
pub(crate) use pair_table::PairTable;
pub(crate) use row_minima::RowMinima;

/// The maximum number of entries in one vector.
pub(crate) const MAX_LANES: usize = 8;

/// The columns that one word of a mask covers.
pub(crate) const WORD: usize = u64::BITS as usize;

/// The length of a row in whole vectors: of four entries if it is short, and else of eight.
pub(crate) fn get_padded_width(columns: usize) -> usize {
    columns.next_multiple_of(if columns <= 12 { 4 } else { MAX_LANES })
}

/// Calls a kernel with the [`Layout`] for a padded width, on the best available instructions.
/// For short rows the number of vectors is a constant, which unrolls their loops.
macro_rules! dispatch_width {
    ($width:expr, $layout:ident => $kernel:expr) => {
        $crate::simd::dispatch_width!(fearless_simd::Level::new(), $width, $layout => $kernel)
    };
    ($level:expr, $width:expr, $layout:ident => $kernel:expr) => {{
        use fearless_simd::{f64x4, f64x8};
        use $crate::simd::Vectors;
        fearless_simd::dispatch!($level, simd => match $width {
            4 => { let $layout = Vectors::<_, f64x4<_>>::new(simd, 1); $kernel }
            8 => { let $layout = Vectors::<_, f64x8<_>>::new(simd, 1); $kernel }
            12 => { let $layout = Vectors::<_, f64x4<_>>::new(simd, 3); $kernel }
            16 => { let $layout = Vectors::<_, f64x8<_>>::new(simd, 2); $kernel }
            width => { let $layout = Vectors::<_, f64x8<_>>::new(simd, width / 8); $kernel }
        })
    }};
}
pub(crate) use dispatch_width;

/// Like [`dispatch_width`], with one layout for all widths. It compiles to a fifth of the code, for
/// kernels that are not on the fastest path.
macro_rules! dispatch_any_width {
    ($width:expr, $layout:ident => $kernel:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), simd => {
            let $layout = $crate::simd::Vectors::<_, fearless_simd::f64x4<_>>::new(simd, $width / 4);
            $kernel
        })
    };
}
pub(crate) use dispatch_any_width;

/// How a row is divided into vectors.
pub(crate) trait Layout: Copy {
    type Simd: Simd;
    /// A vector in registers, and in memory.
    type Vector: SimdFloat<Self::Simd, Element = f64, Array = Self::Lanes>;
    type Lanes: Pod;

    const LANES: usize = Self::Vector::LEN;

    fn simd(self) -> Self::Simd;

    /// The vectors in a row.
    fn vectors(self) -> usize;

    /// The layout of a row with one vector more.
    fn wider(self) -> Self;

    #[inline(always)]
    fn width(self) -> usize {
        self.vectors() * Self::LANES
    }

    /// The words in a row's mask.
    #[inline(always)]
    fn words(self) -> usize {
        self.width().div_ceil(WORD)
    }

    /// The vectors of the row that starts here.
    #[inline(always)]
    fn as_chunks(self, row: &[f64]) -> &[Self::Lanes] {
        &bytemuck::cast_slice(&row[..self.width()])[..self.vectors()]
    }

    #[inline(always)]
    fn as_chunks_mut(self, row: &mut [f64]) -> &mut [Self::Lanes] {
        &mut bytemuck::cast_slice_mut(&mut row[..self.width()])[..self.vectors()]
    }

    #[inline(always)]
    fn load(self, lanes: &Self::Lanes) -> Self::Vector {
        Self::Vector::load_array_ref(self.simd(), lanes)
    }

    #[inline(always)]
    fn splat(self, value: f64) -> Self::Vector {
        Self::Vector::splat(self.simd(), value)
    }

    #[inline(always)]
    fn priced<'a>(self, entries: &'a [f64], scale: f64, prices: &'a [f64]) -> Priced<'a, Self> {
        Priced {
            layout: self,
            entries: self.as_chunks(entries),
            scale,
            prices: self.as_chunks(prices),
        }
    }

    /// One word of the mask of the columns that `excluded` does not mark in their vector.
    #[inline(always)]
    fn mask_word(self, word: usize, mut excluded: impl FnMut(usize) -> u64) -> u64 {
        let per_word = WORD / Self::LANES;
        let (first, mut mask) = (word * per_word, 0);
        // The constant length unrolls the first case.
        if first + per_word <= self.vectors() {
            for vector in 0..per_word {
                mask |= excluded(first + vector) << (vector * Self::LANES);
            }
        } else {
            mask = u64::MAX;
            for vector in (first..self.vectors()).rev() {
                mask = mask << Self::LANES | excluded(vector);
            }
        }
        !mask
    }

    /// The minimum of a row's values. It is unspecified if one of them is NaN.
    #[inline(always)]
    fn least(self, mut values: impl FnMut(usize) -> Self::Vector) -> f64 {
        // Two running minima, so that each need not wait for the other.
        let mut even = values(0);
        let mut odd = even;
        for pair in 0..(self.vectors() - 1) / 2 {
            (odd, even) = (odd.min(values(2 * pair + 1)), even.min(values(2 * pair + 2)));
        }
        if self.vectors().is_multiple_of(2) {
            odd = odd.min(values(self.vectors() - 1));
        }
        (if self.vectors() > 1 { even.min(odd) } else { even }).reduce_min()
    }

    /// Lowers `minima` to the costs of a row's moves away from an edge that costs `own`.
    #[inline(always)]
    fn update_minima(self, entries: &[f64], scale: f64, own: f64, minima: &mut [f64]) {
        for (entries, minima) in self.as_chunks(entries).iter().zip(self.as_chunks_mut(minima)) {
            *minima = self.load(entries).mul_sub(scale, own).min(self.load(minima)).to_array();
        }
    }
}

/// A row of a given number of vectors of type `V`.
#[derive(Clone, Copy)]
pub(crate) struct Vectors<S, V>(S, usize, PhantomData<V>);

impl<S, V> Vectors<S, V> {
    #[inline(always)]
    pub fn new(simd: S, vectors: usize) -> Self {
        Self(simd, vectors, PhantomData)
    }
}

impl<S: Simd, V: SimdFloat<S, Element = f64, Array: Pod>> Layout for Vectors<S, V> {
    type Simd = S;
    type Vector = V;
    type Lanes = V::Array;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn vectors(self) -> usize {
        self.1
    }

    #[inline(always)]
    fn wider(self) -> Self {
        Self::new(self.0, self.1 + 1)
    }
}

/// A row of `entries * scale + prices`, computed where it is used.
#[derive(Clone, Copy)]
pub(crate) struct Priced<'a, L: Layout> {
    layout: L,
    entries: &'a [L::Lanes],
    scale: f64,
    prices: &'a [L::Lanes],
}

impl<L: Layout> Priced<'_, L> {
    #[inline(always)]
    pub fn at(&self, vector: usize) -> L::Vector {
        let Self { layout, entries, scale, prices } = *self;
        layout.load(&entries[vector]).mul_add(scale, layout.load(&prices[vector]))
    }

    /// The minimum. It is unspecified if the row has a NaN.
    #[inline(always)]
    pub fn least(&self) -> f64 {
        self.layout.least(
            #[inline(always)]
            |vector| self.at(vector),
        )
    }

    /// Writes the mask of the columns at the minimum to `mask`, and returns the minimum and their
    /// number. A NaN counts as a minimum, so a count of one proves that the row has no other NaN.
    #[inline(always)]
    pub fn find_minima(&self, mask: &mut [u64]) -> (f64, u32) {
        let (min, mut count) = (self.least(), 0);
        for (word, bits) in mask[..self.layout.words()].iter_mut().enumerate() {
            *bits = self.mask_le(min, word);
            count += bits.count_ones();
        }
        (min, count)
    }

    /// Whether any value is NaN.
    #[inline(always)]
    pub fn has_nan(&self) -> bool {
        let mut found = self.at(0).is_nan();
        for vector in 1..self.layout.vectors() {
            found |= self.at(vector).is_nan();
        }
        found.any_true()
    }

    /// One word of the mask of the values that are not above `threshold`, NaN among them.
    #[inline(always)]
    pub fn mask_le(&self, threshold: f64, word: usize) -> u64 {
        self.layout.mask_word(
            word,
            #[inline(always)]
            |vector| self.at(vector).simd_gt(threshold).to_bitmask(),
        )
    }
}

/// The columns of the set bits in one word of a mask.
#[inline(always)]
pub(crate) fn iter_set_bits(mut mask: u64, word: usize) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let column = (mask != 0).then(|| word * WORD + mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        column
    })
}

/// `values`, followed by `padding` up to the end of the last vector.
pub(crate) fn pad(values: &[f64], padding: f64) -> Vec<f64> {
    [values, &[padding; MAX_LANES][..get_padded_width(values.len()) - values.len()]].concat()
}

/// The mask of the columns below `column_count`, in one word.
#[inline(always)]
pub(crate) fn get_column_mask(column_count: usize, word: usize) -> u64 {
    u64::MAX.unbounded_shr(((word + 1) * WORD).saturating_sub(column_count) as u32)
}

#[cfg(test)]
mod tests;
