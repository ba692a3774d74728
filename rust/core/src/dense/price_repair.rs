//! The proof that a matching is optimal, where the prices are not needed.
//!
//! This is the Bellman-Ford algorithm on whole rows. It raises prices by their rounding errors until
//! no move has a negative weight, and needs no list of the tight moves, which ties make long.

use std::collections::VecDeque;

use fearless_simd::prelude::*;

use super::matrix::Matrix;
use crate::numeric::{
    add_rounding_down, bound_rounded_weights, bound_weights, get_allowances, get_potential_grid,
};
use crate::simd::{Aligned, Layout, iter_set_bits};

/// The repair gives up after this many visits for each column.
const MAX_VISITS_PER_COLUMN: usize = 4;

#[derive(Default)]
pub(super) struct PriceRepair {
    /// A second layer of the prices.
    corrections: Aligned,
    /// The column from which each correction was last raised.
    parents: Vec<usize>,
    /// The columns whose rows may have a move of negative weight.
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
}

impl PriceRepair {
    /// Prepares for rows of `width` entries.
    pub fn reset(&mut self, width: usize) {
        self.corrections.refill(0.0, width);
        self.parents.clear();
        self.parents.resize(width, usize::MAX);
        self.is_queued.clear();
        self.is_queued.resize(width, false);
        self.queue.clear();
    }

    #[inline(always)]
    pub fn enqueue(&mut self, column: usize) {
        if !std::mem::replace(&mut self.is_queued[column], true) {
            self.queue.push_back(column);
        }
    }

    /// Returns whether it found a proof. `get_row` gives the row of a column that has one. Reduced
    /// costs above `radius` must be certainly positive.
    #[inline(always)]
    pub fn run<L: Layout>(
        &mut self,
        layout: L,
        matrix: Matrix,
        prices: &[f64],
        radius: f64,
        get_row: impl Fn(usize) -> Option<usize>,
    ) -> bool {
        for _ in 0..MAX_VISITS_PER_COLUMN * layout.width() {
            let Some(tail) = self.queue.pop_front() else { return true };
            // The price of a column without a row must not rise.
            let Some(row) = get_row(tail) else { return false };
            self.is_queued[tail] = false;
            if self.corrections[tail] > 0.5 * radius
                || (self.relax_row(layout, tail, (matrix.row(row), matrix.scale), prices, radius)
                    && self.is_on_cycle(tail))
            {
                return false;
            }
        }
        false
    }

    /// Raises corrections until no move of the row in `tail` is negative, and returns whether any
    /// has changed.
    #[inline(always)]
    fn relax_row<L: Layout>(
        &mut self,
        layout: L,
        tail: usize,
        (entries, scale): (&[f64], f64),
        prices: &[f64],
        radius: f64,
    ) -> bool {
        let own = (layout.splat(entries[tail]), layout.splat(prices[tail]));
        let (correction, mut has_changed) = (layout.splat(self.corrections[tail]), false);
        let grid = get_potential_grid(radius);
        let lanes = layout.as_chunks(entries).iter().zip(layout.as_chunks(prices));
        for (vector, (entries, prices)) in lanes.enumerate() {
            let other = (layout.load(entries), layout.load(prices));
            let is_tight = (other.0 - own.0).mul_add(scale, other.1 - own.1).simd_le(radius);
            if !is_tight.any_true() {
                continue;
            }
            let corrections = layout.load(&layout.as_chunks(&self.corrections)[vector]);
            let is_equal =
                other.0.simd_eq(own.0) & other.1.simd_eq(own.1) & corrections.simd_ge(correction);
            if !(is_tight & !is_equal).any_true() {
                continue;
            }
            let required = -add_rounding_down(bound_weights(own, other, scale), -correction);
            // On a grid, corrections add up exactly around a cycle of zero weight.
            let required = ((required / grid).ceil() * grid).max(required);
            for lane in iter_set_bits((is_tight & required.simd_gt(corrections)).to_bitmask(), 0) {
                let head = vector * L::LANES + lane;
                (self.corrections[head], self.parents[head]) = (required[lane], tail);
                self.enqueue(head);
                has_changed = true;
            }
        }
        has_changed
    }

    /// Whether `column` is its own ancestor, which shows a negative cycle.
    fn is_on_cycle(&self, column: usize) -> bool {
        let get_parent = |&column: &usize| self.parents.get(column).copied();
        let mut ancestors = std::iter::successors(get_parent(&column), get_parent);
        ancestors.any(|ancestor| ancestor == column)
    }
}

/// Whether no move of the row in `tail` is negative, by a bound in plain floats that needs no branch.
/// It fails on most ties between integers, which [`PriceRepair`] must then examine.
#[inline(always)]
pub(super) fn is_row_proven<L: Layout>(
    layout: L,
    tail: usize,
    (entries, scale): (&[f64], f64),
    prices: &[f64],
) -> bool {
    let (own, own_price) = (layout.splat(entries[tail]), prices[tail]);
    let (own_allowance, mut is_negative) = (get_allowances(own, scale), own.simd_lt(own));
    for (entries, prices) in layout.as_chunks(entries).iter().zip(layout.as_chunks(prices)) {
        let (other, prices) = (layout.load(entries), layout.load(prices));
        let costs = other * scale - own * scale;
        let weights = bound_rounded_weights(costs, costs + (prices - own_price));
        is_negative |= (weights + (own_allowance + get_allowances(other, scale))).simd_lt(0.0);
    }
    !is_negative.any_true()
}
