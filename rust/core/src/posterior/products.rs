//! Matrix products on panels, in single precision. All their terms are non-negative, so each result
//! has a relative error of about 1e-6, which is enough for a Hessian and for a small correction.
#![allow(clippy::needless_range_loop)]

use std::array;

use fearless_simd::{f32x8, prelude::*};

use super::kernels::{LANES, Vector};

/// Smaller probabilities are flushed to zero, so that products of two of them stay normal.
const MIN_PROBABILITY: f32 = 1e-18;

/// One number for each row of a panel.
pub(super) type NarrowLanes = [f32; LANES];

/// Rounds probabilities to single precision.
#[inline(always)]
pub(super) fn narrow<S: Simd>(simd: S, probabilities: Vector<S>) -> NarrowLanes {
    let (low, high) = probabilities.split();
    let rounded: f32x8<S> = low.narrow(high);
    rounded.simd_lt(MIN_PROBABILITY).select(f32x8::splat(simd, 0.0), rounded).to_array()
}

#[inline(always)]
pub(super) fn widen<S: Simd>(simd: S, lanes: &NarrowLanes) -> Vector<S> {
    let (low, high) = f32x8::load_array_ref(simd, lanes).widen();
    low.combine(high)
}

/// Adds the dot product of columns `a` and `b` to `gram[a * width + b]`, for all `a < b`. Other
/// entries get arbitrary values. `columns` is column-major.
#[inline(always)]
pub(super) fn add_gram_matrix<S: Simd>(
    simd: S,
    columns: &[NarrowLanes],
    width: usize,
    gram: &mut [f64],
) {
    // A block of sums fills twelve of AVX2's sixteen registers.
    const HEIGHT: usize = 3;
    const WIDTH: usize = 4;
    let len = columns.len() / width;
    for a in (0..width - 1).step_by(HEIGHT) {
        for b in (a + 1..width).step_by(WIDTH) {
            let left = get_columns::<HEIGHT>(columns, a, len, width);
            let right = get_columns::<WIDTH>(columns, b, len, width);
            let mut sums = [[f32x8::splat(simd, 0.0); WIDTH]; HEIGHT];
            for panel in 0..len {
                for column in 0..WIDTH {
                    let factor = f32x8::load_array_ref(simd, &right[column][panel]);
                    for row in 0..HEIGHT {
                        let entries = f32x8::load_array_ref(simd, &left[row][panel]);
                        sums[row][column] = entries.mul_add(factor, sums[row][column]);
                    }
                }
            }
            for row in 0..HEIGHT {
                for column in 0..WIDTH {
                    if a + row < width && b + column < width {
                        let sum = sums[row][column].reduce_sum();
                        gram[(a + row) * width + b + column] += f64::from(sum);
                    }
                }
            }
        }
    }
}

/// Returns `N` columns from `start` on. The last column of the matrix is repeated.
#[inline(always)]
fn get_columns<const N: usize>(
    columns: &[NarrowLanes],
    start: usize,
    len: usize,
    width: usize,
) -> [&[NarrowLanes]; N] {
    let mut block = [&columns[..len]; N];
    for index in 0..N {
        block[index] = &columns[(start + index).min(width - 1) * len..][..len];
    }
    block
}

/// A square matrix, in the order that [`multiply`](Self::multiply) reads it.
pub(super) struct PackedMatrix(Vec<[f32; Self::BLOCK_LEN]>);

impl PackedMatrix {
    /// The number of products that are held in registers at once.
    pub const BLOCK_LEN: usize = 10;

    pub fn new(width: usize, get_entry: impl Fn(usize, usize) -> f64) -> Self {
        let pack = |start: usize, column: usize| {
            array::from_fn(|index| get_entry((start + index).min(width - 1), column) as f32)
        };
        let starts = (0..width).step_by(Self::BLOCK_LEN);
        Self(starts.flat_map(|start| (0..width).map(move |column| pack(start, column))).collect())
    }

    /// Writes the product of the matrix with each row of `panel` to `products`, in whole blocks.
    #[inline(always)]
    pub fn multiply<S: Simd>(&self, simd: S, panel: &[NarrowLanes], products: &mut [NarrowLanes]) {
        for block in 0..panel.len().div_ceil(Self::BLOCK_LEN) {
            let factors = &self.0[block * panel.len()..][..panel.len()];
            let mut sums = [f32x8::splat(simd, 0.0); Self::BLOCK_LEN];
            for column in 0..panel.len() {
                let entries = f32x8::load_array_ref(simd, &panel[column]);
                for index in 0..Self::BLOCK_LEN {
                    sums[index] = entries.mul_add(factors[column][index], sums[index]);
                }
            }
            let products = &mut products[block * Self::BLOCK_LEN..][..Self::BLOCK_LEN];
            for index in 0..Self::BLOCK_LEN {
                sums[index].store_array(&mut products[index]);
            }
        }
    }
}
