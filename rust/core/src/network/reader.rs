//! Reads rows of dense or sparse costs, with their prices and noise added.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;

use super::Instance;
use crate::certificate::infeasibility;
use crate::model::cost_matrix::CostMatrix;
use crate::runtime::{split_range, try_vec};
use crate::screening::{NoiseTable, RowNoise};
use crate::simd::{Layout, WORD, dispatch_any_width};
use crate::{Result, RowSelection};

/// Up to this many of a row's smallest values are found one pass at a time.
const MAX_PASSES: usize = 24;

pub(super) struct Reader<'a> {
    instance: &'a Instance<'a>,
    noise: &'a NoiseTable,
    /// The prices of each group's leaves, padded with infinity.
    prices: Vec<f64>,
}

#[derive(Default)]
pub(super) struct Buffers {
    source_rows: Vec<usize>,
    scratch: Vec<f64>,
    edges: Vec<(usize, f64)>,
    values: Vec<f64>,
}

enum Entries<'a> {
    Dense { entries: &'a [f64], scale: f64 },
    Sparse(&'a [(usize, f64)]),
}

/// An edge of a row.
#[derive(Clone, Copy)]
pub(super) struct PricedEdge {
    pub column: usize,
    /// The scaled cost.
    pub cost: f64,
    /// The cost plus price and noise.
    pub value: f64,
}

/// A row, from which the cheapest edges are taken in turn.
pub(super) struct PricedRow<'a> {
    pub index: usize,
    pub noise: RowNoise<'a>,
    /// The values of the entries, in whole vectors. One that is taken or excluded is infinite.
    values: &'a mut [f64],
    entries: Entries<'a>,
    /// The position of the smallest of the original values, and the two smallest of those.
    argmin: usize,
    minima: [f64; 2],
}

impl<'a> Reader<'a> {
    /// `get_price` takes a leaf. No edge is taken into one whose price is infinite.
    pub fn new(
        instance: &'a Instance<'a>,
        noise: &'a NoiseTable,
        get_price: impl Fn(usize) -> f64,
    ) -> Result<Self> {
        let (column_count, width) = (instance.costs.column_count(), instance.costs.width());
        let mut prices = try_vec(f64::INFINITY, instance.rows.group_count * width)?;
        for (prices, first_leaf) in prices.chunks_mut(width).zip((0..).step_by(column_count)) {
            let leaves = prices[..column_count].iter_mut().zip(first_leaf..);
            leaves.for_each(|(price, leaf)| *price = get_price(leaf));
        }
        Ok(Self { instance, noise, prices })
    }

    /// Visits `rows` in order. It fails at an invalid entry.
    #[inline(always)]
    pub fn read(
        &self,
        rows: RowSelection,
        Buffers { source_rows, scratch, edges, values }: &mut Buffers,
        mut visit: impl FnMut(PricedRow) -> Result<()>,
    ) -> Result<()> {
        let Instance { costs, rows: supplies, is_sparse, .. } = self.instance;
        let (width, get_group) = (costs.width(), |row| supplies.get_group(row));
        let (view, span) = match &rows {
            RowSelection::Range(range) => (*costs, range.clone()),
            RowSelection::Indices(indices) => {
                source_rows.clear();
                source_rows.extend(indices.iter().map(|&row| costs.get_source_row(row)));
                (CostMatrix { sample: Some(source_rows), ..*costs }, 0..indices.len())
            }
        };
        let locate_row = |row: usize| {
            let index = rows.get(row - span.start);
            let prices = &self.prices[get_group(index) * width..][..width];
            (index, prices, self.noise.get_row(view.get_source_row(row)))
        };
        if *is_sparse {
            return view.for_each_row(span.clone(), scratch, edges, |row, edges| {
                let (index, prices, noise) = locate_row(row);
                values.clear();
                values.extend(edges.iter().map(|&(j, cost)| cost + prices[j] + noise.get(j)));
                values.resize((edges.len() + 1).next_multiple_of(4), f64::INFINITY);
                let (argmin, minima) = dispatch_any_width!(values.len(), layout => {
                    find_two_smallest(layout, values, #[inline(always)] |_, values| values)
                });
                let entries = Entries::Sparse(edges);
                visit(PricedRow { index, noise, values, entries, argmin, minima })
            });
        }
        values.resize(width, 0.0);
        for block_rows in split_range(span.clone(), view.block_row_count()) {
            let block = view.read_block(block_rows.clone(), scratch)?;
            dispatch_any_width!(width, layout => block_rows.clone().try_for_each(#[inline(always)] |row| {
                let (index, prices, noise) = locate_row(row);
                let (entries, scale) = (block.row(row - block_rows.start, width), block.scale);
                let (priced, get_noise) = (layout.priced(entries, scale, prices), noise.as_chunks(layout));
                let mut is_valid = layout.splat(0.0).simd_eq(0.0);
                let (argmin, minima) = find_two_smallest(layout, values, #[inline(always)] |vector, _| {
                    let values = priced.at(vector) + get_noise(vector);
                    is_valid &= values.simd_gt(f64::NEG_INFINITY);
                    values
                });
                if !is_valid.all_true() {
                    return Err(infeasibility::diagnose_rows(&view, 0..0));
                }
                let entries = Entries::Dense { entries, scale };
                visit(PricedRow { index, noise, values, entries, argmin, minima })
            }))?;
        }
        Ok(())
    }
}

/// Replaces each vector of `values` by `update(index, vector)`, and returns the position of the
/// smallest value, and the two smallest.
#[inline(always)]
fn find_two_smallest<L: Layout>(
    layout: L,
    values: &mut [f64],
    mut update: impl FnMut(usize, L::Vector) -> L::Vector,
) -> (usize, [f64; 2]) {
    let (mut first, mut second) = (layout.splat(f64::INFINITY), layout.splat(f64::INFINITY));
    let chunks = layout.as_chunks_mut(values);
    for (vector, lanes) in chunks.iter_mut().enumerate() {
        let next = update(vector, layout.load(lanes));
        (*lanes, second, first) = (next.to_array(), second.min(first.max(next)), first.min(next));
    }
    let min = first.reduce_min();
    let is_min = first.simd_eq(min);
    let second = is_min.select(second, first).reduce_min();
    let second = if is_min.to_bitmask().count_ones() > 1 { min } else { second };
    (find_position(layout, chunks, min), [min, second])
}

/// A position at which the values have their minimum, `min`.
#[inline(always)]
fn find_position<L: Layout>(layout: L, values: &[L::Lanes], min: f64) -> usize {
    let mut position = 0;
    for word in 0..layout.words() {
        let mask = layout.mask_word(
            word,
            #[inline(always)]
            |vector| layout.load(&values[vector]).simd_gt(min).to_bitmask(),
        );
        position =
            select_unpredictable(mask == 0, position, word * WORD + mask.trailing_zeros() as usize);
    }
    position
}

impl PricedRow<'_> {
    #[inline(always)]
    fn get_edge(&self, position: usize, value: f64) -> PricedEdge {
        let (column, cost) = match self.entries {
            Entries::Dense { entries, scale } => (position, entries[position] * scale),
            Entries::Sparse(edges) => edges[position],
        };
        PricedEdge { column, cost, value }
    }

    /// The cheapest edge, and the value of the second, regardless of what is taken or excluded.
    #[inline(always)]
    pub fn get_two_cheapest(&self) -> Option<(PricedEdge, f64)> {
        let [min, second] = self.minima;
        (min < f64::INFINITY).then(|| (self.get_edge(self.argmin, min), second))
    }

    /// Keeps the edge into `column` from being taken.
    #[inline(always)]
    pub fn exclude(&mut self, column: usize) {
        let position = match self.entries {
            Entries::Dense { .. } => Some(column),
            // The columns are nearly always sorted.
            Entries::Sparse(edges) => (edges.binary_search_by_key(&column, |edge| edge.0).ok())
                .or_else(|| edges.iter().position(|edge| edge.0 == column)),
        };
        if let Some(position) = position {
            self.values[position] = f64::INFINITY;
        }
    }

    /// The cheapest edge that is neither taken nor excluded.
    pub fn find_cheapest(&self) -> Option<PricedEdge> {
        let (position, min) =
            dispatch_any_width!(self.values.len(), layout => find_minimum(layout, self.values));
        (min < f64::INFINITY).then(|| self.get_edge(position, min))
    }

    /// Appends the cheapest edges to `out`, in order: at most `max_count`, and beyond `min_count`
    /// only those whose value is at most `max_value`. It returns the least value among the others.
    pub fn take_cheapest(
        &mut self,
        (min_count, max_count): (usize, usize),
        max_value: f64,
        out: &mut Vec<PricedEdge>,
    ) -> f64 {
        let is_taken = |rank: usize, value: f64| {
            rank < max_count && value < f64::INFINITY && (rank < min_count || value <= max_value)
        };
        if max_count > MAX_PASSES {
            let values = self.values.iter().copied().enumerate();
            let mut sorted: Vec<_> = values.filter(|&(_, value)| value < f64::INFINITY).collect();
            let compare = |a: &(usize, f64), b: &(usize, f64)| a.1.total_cmp(&b.1);
            if max_count < sorted.len() {
                sorted.select_nth_unstable_by(max_count, compare);
                sorted.truncate(max_count + 1);
            }
            sorted.sort_unstable_by(compare);
            let count =
                (0..sorted.len()).take_while(|&rank| is_taken(rank, sorted[rank].1)).count();
            out.extend(
                sorted[..count].iter().map(|&(position, value)| self.get_edge(position, value)),
            );
            return sorted.get(count).map_or(f64::INFINITY, |&(_, value)| value);
        }
        let first = out.len();
        dispatch_any_width!(self.values.len(), layout => loop {
            let (position, min) = find_minimum(layout, self.values);
            if !is_taken(out.len() - first, min) {
                break min;
            }
            out.push(self.get_edge(position, min));
            self.values[position] = f64::INFINITY;
        })
    }
}

/// The position and the value of the smallest of `values`.
#[inline(always)]
fn find_minimum<L: Layout>(layout: L, values: &[f64]) -> (usize, f64) {
    let chunks = layout.as_chunks(values);
    let min = layout.least(
        #[inline(always)]
        |vector| layout.load(&chunks[vector]),
    );
    (find_position(layout, chunks, min), min)
}
