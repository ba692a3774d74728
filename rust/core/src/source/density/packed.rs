//! Sums over coordinates, evaluated against a group of four parameter vectors at once.
//!
//! Each load of a coordinate then feeds four independent accumulators, as in the microkernel of a
//! matrix product.

use fearless_simd::prelude::*;

use super::panel::{Lanes, Vector};
use crate::Result;
use crate::runtime::try_vec;

pub(super) const GROUP_SIZE: usize = 4;

/// The number of coordinates that a kernel processes in the time of reading one stored entry.
const COORDINATES_PER_UNIT_COST: usize = 8;

/// One coordinate of each row of a group.
pub(super) type PackedColumn = [f64; GROUP_SIZE];

/// Rows interleaved in groups of [`GROUP_SIZE`]. The rows of a group have equal lengths, and the
/// last group is padded with zeros.
#[derive(Clone, Debug, Default)]
pub(super) struct PackedMatrix {
    groups: Vec<Vec<PackedColumn>>,
    row_count: usize,
}

impl PackedMatrix {
    pub fn push_row(&mut self, row: impl ExactSizeIterator<Item = f64>) -> Result<()> {
        let (group, index) = (self.row_count / GROUP_SIZE, self.row_count % GROUP_SIZE);
        if index == 0 {
            self.groups.try_reserve(1)?;
            self.groups.push(try_vec([0.0; GROUP_SIZE], row.len())?);
        }
        self.groups[group].iter_mut().zip(row).for_each(|(column, value)| column[index] = value);
        self.row_count += 1;
        Ok(())
    }

    /// Returns the time of one sum for every row, in units of reading one stored entry.
    pub fn estimate_cost(&self) -> usize {
        let coordinate_count = GROUP_SIZE * self.iter().map(<[_]>::len).sum::<usize>();
        self.row_count + coordinate_count / COORDINATES_PER_UNIT_COST
    }

    /// Iterates over the groups.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &[PackedColumn]> {
        self.groups.iter().map(Vec::as_slice)
    }
}

/// `|x - center|^2`. Subtracting first costs an addition more than expanding the square, and avoids
/// cancellation for points that are far from the origin.
#[inline(always)]
pub(super) fn compute_squared_distances<S: Simd>(
    simd: S,
    x: &[Lanes],
    centers: &[PackedColumn],
) -> [Vector<S>; GROUP_SIZE] {
    let mut sums = [Vector::splat(simd, 0.0); GROUP_SIZE];
    for (x, centers) in x.iter().zip(centers) {
        let x = x.load(simd);
        for (sum, &center) in sums.iter_mut().zip(centers) {
            let difference = x - center;
            *sum = difference.mul_add(difference, *sum);
        }
    }
    sums
}

/// `|(x - center) * rate|^2`, with a rate for each coordinate.
#[inline(always)]
pub(super) fn compute_scaled_squared_distances<S: Simd>(
    simd: S,
    x: &[Lanes],
    centers: &[PackedColumn],
    rates: &[PackedColumn],
) -> [Vector<S>; GROUP_SIZE] {
    let mut sums = [Vector::splat(simd, 0.0); GROUP_SIZE];
    for ((x, centers), rates) in x.iter().zip(centers).zip(rates) {
        let x = x.load(simd);
        for ((sum, &center), &rate) in sums.iter_mut().zip(centers).zip(rates) {
            let difference = (x - center) * rate;
            *sum = difference.mul_add(difference, *sum);
        }
    }
    sums
}

/// The dot products of `x - origin` with `weights`.
#[inline(always)]
pub(super) fn compute_projections<S: Simd>(
    simd: S,
    x: &[Lanes],
    origin: &[f64],
    weights: &[PackedColumn],
) -> [Vector<S>; GROUP_SIZE] {
    let mut sums = [Vector::splat(simd, 0.0); GROUP_SIZE];
    for ((x, &origin), weights) in x.iter().zip(origin).zip(weights) {
        let difference = x.load(simd) - origin;
        for (sum, &weight) in sums.iter_mut().zip(weights) {
            *sum = difference.mul_add(weight, *sum);
        }
    }
    sums
}

/// Writes four vectors to memory.
#[inline(always)]
pub(super) fn store_group<S: Simd>(
    vectors: [Vector<S>; GROUP_SIZE],
    slots: &mut [Lanes; GROUP_SIZE],
) {
    for (slot, vector) in slots.iter_mut().zip(vectors) {
        slot.store(vector);
    }
}
