//! The rows of each category, and a k x k table of the cheapest move between each pair.

use fearless_simd::prelude::*;

use super::matrix::Matrix;
use super::search::DenseArcs;
use crate::Result;
use crate::numeric::TieBreaker;
use crate::runtime::try_resize;
use crate::simd::{Aligned, Layout, WORD, get_column_mask};

/// The number of rows in one block.
const BLOCK_LEN: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct AssignedRow {
    pub row: usize,
    pub cost: f64,
}

/// The cost of a slot whose row was removed. It makes every move from the slot infinite.
const VACANT: f64 = f64::NEG_INFINITY;

/// The rows of one category, in blocks. Removing a row reads only the others of its block.
#[derive(Default)]
pub(super) struct Members {
    /// Of tied rows, the first is moved.
    slots: Vec<AssignedRow>,
    vacant_slots: Vec<usize>,
    /// For each block, a padded row with its cheapest move to each category.
    block_minima: Vec<f64>,
    /// Whether the rows have been shuffled, which the first tie among them causes.
    is_shuffled: bool,
}

impl Members {
    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant_slots.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &AssignedRow> {
        self.slots.iter().filter(|member| member.cost != VACANT)
    }

    /// Removes all rows, and prepares the blocks for `row_count` calls of [`append`](Self::append).
    fn reset(&mut self, row_count: usize, width: usize) -> Result<()> {
        self.slots.clear();
        self.slots.try_reserve(row_count)?;
        self.vacant_slots.clear();
        self.block_minima.clear();
        self.is_shuffled = false;
        try_resize(&mut self.block_minima, row_count.div_ceil(BLOCK_LEN) * width, f64::INFINITY)
    }

    /// Adds `row` in a new slot, whose block must exist.
    #[inline(always)]
    fn append(&mut self, layout: impl Layout, matrix: Matrix, row: usize, category: usize) {
        let (entries, start) = (matrix.row(row), self.slots.len() / BLOCK_LEN * layout.width());
        let cost = entries[category] * matrix.scale;
        layout.update_minima(entries, matrix.scale, cost, &mut self.block_minima[start..]);
        self.slots.push(AssignedRow { row, cost });
    }

    /// Adds `row`, whose category is `category`, and returns its cost.
    #[inline(always)]
    pub fn push(
        &mut self,
        layout: impl Layout,
        matrix: Matrix,
        row: usize,
        category: usize,
    ) -> f64 {
        let (entries, slot) =
            (matrix.row(row), self.vacant_slots.pop().unwrap_or(self.slots.len()));
        let member = AssignedRow { row, cost: entries[category] * matrix.scale };
        match self.slots.get_mut(slot) {
            Some(vacant) => *vacant = member,
            None => self.slots.push(member),
        }
        let start = slot / BLOCK_LEN * layout.width();
        if start == self.block_minima.len() {
            self.block_minima.resize(start + layout.width(), f64::INFINITY);
        }
        layout.update_minima(entries, matrix.scale, member.cost, &mut self.block_minima[start..]);
        member.cost
    }

    fn get_block(&self, block: usize) -> &[AssignedRow] {
        &self.slots[block * BLOCK_LEN..self.slots.len().min((block + 1) * BLOCK_LEN)]
    }

    /// The first slot with the cheapest move to `to`, and whether another has the same.
    #[inline(always)]
    fn find_cheapest(&self, width: usize, matrix: Matrix, to: usize) -> Option<(usize, bool)> {
        let (block, has_tied_block) =
            find_argmin(self.block_minima.chunks_exact(width).map(|minima| minima[to]))?;
        let costs = self
            .get_block(block)
            .iter()
            .map(|member| matrix.get_cost(member.row, to) - member.cost);
        let (index, has_tied_row) = find_argmin(costs)?;
        Some((block * BLOCK_LEN + index, has_tied_block || has_tied_row))
    }

    #[inline(always)]
    fn shuffle(&mut self, layout: impl Layout, matrix: Matrix, tie_breaker: &mut TieBreaker) {
        self.slots.retain(|member| member.cost != VACANT);
        self.vacant_slots.clear();
        tie_breaker.shuffle(&mut self.slots);
        self.block_minima.clear();
        self.block_minima
            .resize(self.slots.len().div_ceil(BLOCK_LEN) * layout.width(), f64::INFINITY);
        for (slot, member) in self.slots.iter().enumerate() {
            let minima = &mut self.block_minima[slot / BLOCK_LEN * layout.width()..];
            layout.update_minima(matrix.row(member.row), matrix.scale, member.cost, minima);
        }
        self.is_shuffled = true;
    }

    /// The cheapest moves of all the rows, to the categories of one vector.
    #[inline(always)]
    fn merge_blocks<L: Layout>(&self, layout: L, vector: usize) -> L::Lanes {
        let mut minima = layout.splat(f64::INFINITY);
        for block in self.block_minima.chunks_exact(layout.width()) {
            minima = layout.load(&layout.as_chunks(block)[vector]).min(minima);
        }
        minima.to_array()
    }

    /// Removes and returns the row in `slot`, and updates `minima`, the category's cheapest moves.
    #[inline(always)]
    fn remove<L: Layout>(
        &mut self,
        layout: L,
        matrix: Matrix,
        (slot, category): (usize, usize),
        category_count: usize,
        minima: &mut [L::Lanes],
    ) -> usize {
        let AssignedRow { row, cost } = self.slots[slot];
        self.slots[slot].cost = VACANT;
        self.vacant_slots.push(slot);
        let (entries, block) = (layout.as_chunks(matrix.row(row)), slot / BLOCK_LEN);
        let start = block * layout.width();
        for word in 0..category_count.div_ceil(WORD) {
            let block_minima = layout.as_chunks(&self.block_minima[start..]);
            let mut stale = layout.mask_word(
                word,
                #[inline(always)]
                |vector| {
                    let costs = layout.load(&entries[vector]).mul_sub(matrix.scale, cost);
                    (costs.simd_gt(layout.load(&block_minima[vector]))
                        | costs.simd_eq(f64::INFINITY))
                    .to_bitmask()
                },
            );
            stale &= get_column_mask(category_count, word)
                & !(u64::from(category / WORD == word) << (category % WORD));
            while stale != 0 {
                let shift = stale.trailing_zeros() as usize / L::LANES * L::LANES;
                let (lanes, column) = (stale >> shift & ((1 << L::LANES) - 1), word * WORD + shift);
                let (vector, mut new) = (column / L::LANES, layout.splat(f64::INFINITY));
                for member in self.get_block(block) {
                    let entries = &matrix.row(member.row)[column..][..L::LANES];
                    let entries = L::Vector::from_slice(layout.simd(), entries);
                    new = entries.mul_sub(matrix.scale, member.cost).min(new);
                }
                let stored = &mut layout.as_chunks_mut(&mut self.block_minima[start..])[vector];
                let old = layout.load(&std::mem::replace(stored, new.to_array()));
                if (new.simd_gt(old) & old.simd_le(layout.load(&minima[vector]))).to_bitmask()
                    & lanes
                    != 0
                {
                    minima[vector] = self.merge_blocks(layout, vector);
                }
                stale ^= lanes << shift;
            }
        }
        row
    }
}

#[derive(Default)]
pub(super) struct ReassignmentTable {
    pub members: Vec<Members>,
    /// At `a * width + b`, the cheapest move of a row from `a` to `b`. The padding is unspecified.
    pub costs: Aligned,
    pub width: usize,
}

impl DenseArcs for ReassignmentTable {
    #[inline(always)]
    fn get_arcs(&self, category: usize) -> (&[f64], f64, f64) {
        (&self.costs[category * self.width..], 1.0, 0.0)
    }
}

impl ReassignmentTable {
    /// Replaces the contents by the `(row, category)` pairs, in a table of `width` rows and columns.
    /// `counts` has the number of pairs of each category.
    #[inline(always)]
    pub fn fill(
        &mut self,
        layout: impl Layout,
        matrix: Matrix,
        rows: &[(u32, u32)],
        counts: impl ExactSizeIterator<Item = usize>,
        width: usize,
    ) -> Result<()> {
        let category_count = counts.len();
        self.members.resize_with(self.members.len().max(category_count), Members::default);
        for (members, count) in self.members.iter_mut().zip(counts) {
            members.reset(count, layout.width())?;
        }
        self.width = width;
        self.costs.try_refill(f64::INFINITY, width * width)?;
        for &(row, category) in rows {
            self.members[category as usize].append(layout, matrix, row as usize, category as usize);
        }
        for (members, minima) in
            self.members[..category_count].iter().zip(self.costs.chunks_exact_mut(width))
        {
            for block in members.block_minima.chunks_exact(layout.width()) {
                layout.update_minima(block, 1.0, 0.0, minima);
            }
        }
        Ok(())
    }

    /// Makes the cheapest move from `from` to `to`, and returns whether there was one.
    #[inline(always)]
    pub fn move_cheapest<L: Layout>(
        &mut self,
        layout: L,
        matrix: Matrix,
        category_count: usize,
        (from, to): (usize, usize),
        tie_breaker: &mut TieBreaker,
    ) -> bool {
        let members = &mut self.members[from];
        let slot = loop {
            match members.find_cheapest(layout.width(), matrix, to) {
                None => return false,
                Some((_, true)) if !members.is_shuffled => {
                    members.shuffle(layout, matrix, tie_breaker)
                }
                Some((slot, _)) => break slot,
            }
        };
        let minima = layout.as_chunks_mut(&mut self.costs[from * self.width..]);
        let row = members.remove(layout, matrix, (slot, from), category_count, minima);
        let cost = self.members[to].push(layout, matrix, row, to);
        layout.update_minima(
            matrix.row(row),
            matrix.scale,
            cost,
            &mut self.costs[to * self.width..],
        );
        true
    }
}

/// The index of the first least of the `values` if that is finite, and whether another equals it.
#[inline(always)]
fn find_argmin(values: impl Iterator<Item = f64>) -> Option<(usize, bool)> {
    let (mut argmin, mut min, mut second) = (0, f64::INFINITY, f64::INFINITY);
    for (index, value) in values.enumerate() {
        argmin = std::hint::select_unpredictable(value < min, index, argmin);
        second = get_min(if value > min { value } else { min }, second);
        min = get_min(value, min);
    }
    (min < f64::INFINITY).then_some((argmin, second == min))
}

/// The minimum in one instruction, for arguments that are not NaN.
#[inline(always)]
fn get_min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[cfg(test)]
mod tests;
