//! One pass that finds the moves of small weight. Ties can make them as many as the entries, so they
//! are stored as bit masks.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::digraph::{ArcSet, Digraph};
use super::{Duals, ReducedCosts};
use crate::Result;
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::model::cost_matrix::{CostMatrix, find_edge};
use crate::numeric::{ExactSum, max_magnitude};
use crate::runtime::{split_range, try_vec};
use crate::simd::{Layout, PairTable, WORD, dispatch_any_width, dispatch_width, iter_set_bits};

/// The number of entries in one task of a parallel pass.
const TASK_ENTRIES: usize = 1 << 15;

/// The moves from one category into the categories of one word.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MoveSet {
    tail: u32,
    word: u32,
    heads: u64,
    /// The heads of those moves whose weight is negative.
    negative_heads: u64,
}

impl ArcSet for MoveSet {
    #[inline(always)]
    fn tail(&self) -> usize {
        self.tail as usize
    }

    #[inline(always)]
    fn heads(&self) -> (usize, u64) {
        (self.word as usize, self.heads)
    }
}

impl Digraph<'_, MoveSet> {
    /// Whether a move of negative weight from `tail` lies on a cycle.
    pub fn has_negative_move_on_cycle(&self, tail: usize) -> bool {
        let sets = self.get_arcs(tail).iter();
        let mut heads = sets.flat_map(|set| iter_set_bits(set.negative_heads, set.word as usize));
        heads.any(|head| self.get_root(head) == self.get_root(tail))
    }
}

/// The moves whose weight is at most `radius`, and those of the sink.
pub(crate) struct TightMoves {
    pub sets: Vec<MoveSet>,
    pub radius: f64,
    /// A lower bound on the weight of every other move.
    pub slack: f64,
    /// For each category and the sink, the magnitude of the most negative weight of a move from it.
    pub violations: Vec<f64>,
    /// The largest magnitude among the prices and the assigned costs.
    pub magnitude: f64,
    /// The rows that have such a move, in increasing order.
    pub open_rows: Vec<usize>,
    /// The least weight of a tight move for each pair, if there are many rows for each category.
    pub weights: Option<PairTable>,
}

impl TightMoves {
    pub fn find(
        costs: &CostMatrix,
        labels: &[i64],
        duals: &Duals,
        radius: f64,
        context: Context,
    ) -> Result<Self> {
        let reduced_costs = &ReducedCosts::new(costs, duals, radius);
        let (row_count, category_count) = (costs.row_count(), costs.column_count());
        let is_sparse = costs.is_sparse(context.tuning);
        let runtime = costs.limit_threads(row_count, context.runtime);
        let has_table = !is_sparse && row_count >= 2 * category_count;
        let table_len = usize::from(has_table) * category_count * category_count.div_ceil(WORD);
        let task_rows =
            (TASK_ENTRIES * row_count / costs.entry_count().max(1)).max(costs.block_row_count());
        let create_collector = || {
            let moves = Self {
                sets: try_vec(MoveSet::default(), table_len)?,
                radius,
                slack: f64::INFINITY,
                violations: try_vec(0.0, category_count + 1)?,
                magnitude: max_magnitude(&duals.layers[0]),
                open_rows: Vec::new(),
                weights: has_table.then(|| PairTable::new(category_count)).transpose()?,
            };
            Ok((moves, Vec::new()))
        };
        let parts = runtime.limit_threads(costs.entry_count()).parallel_fold(
            split_range(0..row_count, task_rows),
            create_collector,
            |(moves, scratch), rows| {
                moves.open_rows.try_reserve(rows.len())?;
                split_range(rows, costs.block_row_count()).try_for_each(|rows| match is_sparse {
                    true => moves.add_sparse_rows(reduced_costs, labels, rows, scratch),
                    false => moves.add_dense_rows(reduced_costs, labels, rows, scratch),
                })
            },
        )?;
        context.record_scan(costs.entry_count());
        let mut parts = parts.into_iter().map(|(moves, _)| moves);
        let mut moves = parts.next().map_or_else(|| create_collector().map(|x| x.0), Ok)?;
        parts.try_for_each(|part| moves.merge(part))?;
        moves.sets.retain(|set| set.heads != 0);
        moves.open_rows.sort();
        Ok(moves)
    }

    /// Adds the moves that change a category's count within its bounds.
    pub fn add_sink_arcs(
        &mut self,
        bounds: &CountBounds,
        counts: &[i64],
        duals: &Duals,
    ) -> Result<()> {
        duals.visit_sink_arcs(bounds, counts, |tail, head, weight| self.add(tail, head, weight))
    }

    fn add(&mut self, tail: usize, head: usize, weight: f64) -> Result<()> {
        if weight > self.radius {
            self.slack = self.slack.min(weight);
            return Ok(());
        }
        self.violations[tail] = self.violations[tail].max(-weight);
        let (tail, word, heads) = (tail as u32, (head / WORD) as u32, 1 << (head % WORD));
        self.sets.try_reserve(1)?;
        self.sets.push(MoveSet {
            tail,
            word,
            heads,
            negative_heads: heads * u64::from(weight < 0.0),
        });
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.sets.try_reserve(other.sets.len())?;
        self.sets.extend(other.sets);
        self.open_rows.try_reserve(other.open_rows.len())?;
        self.open_rows.extend(other.open_rows);
        self.violations.iter_mut().zip(other.violations).for_each(|(a, b)| *a = a.max(b));
        if let Some((weights, other)) = self.weights.as_mut().zip(other.weights) {
            weights.merge(&other);
        }
        self.slack = self.slack.min(other.slack);
        self.magnitude = self.magnitude.max(other.magnitude);
        Ok(())
    }

    /// With a table of weights, the rows of a category share their sets. Otherwise each row adds its own.
    fn add_dense_rows(
        &mut self,
        reduced_costs: &ReducedCosts,
        labels: &[i64],
        rows: Range<usize>,
        scratch: &mut Vec<f64>,
    ) -> Result<()> {
        let (costs, radius, has_table) = (reduced_costs.costs, self.radius, self.weights.is_some());
        let block = costs.read_block(rows.clone(), scratch)?;
        let word_count = costs.column_count().div_ceil(WORD);
        self.sets.try_reserve(usize::from(!has_table) * rows.len() * word_count)?;
        let first_near = self.open_rows.len();
        self.open_rows.extend(rows.clone());
        let (mut near_end, mut open_end) = (first_near, first_near);
        dispatch_width!(costs.width(), layout => for (index, row) in rows.clone().enumerate() {
            let (entries, label) = (block.row(index, layout.width()), labels[row] as usize);
            let magnitude = (entries[label] * block.scale).abs();
            self.magnitude = if magnitude > self.magnitude { magnitude } else { self.magnitude };
            self.open_rows[near_end] = row;
            near_end += usize::from(reduced_costs.is_near(layout, entries, label, self.slack));
        });
        dispatch_any_width!(costs.width(), layout => for near in first_near..near_end {
            let row = self.open_rows[near];
            let index = row - rows.start;
            let (entries, label) = (block.row(index, costs.width()), labels[row] as usize);
            let start = if has_table { label * word_count } else { self.sets.len() };
            self.sets.resize(self.sets.len().max(start + word_count), MoveSet::default());
            let (sets, mut min_weights) = (&mut self.sets[start..], layout.splat(f64::INFINITY));
            let (mut slacks, mut minima) = (min_weights, self.weights.as_mut().map(|table| layout.as_chunks_mut(&mut table[label])));
            let slack = reduced_costs.visit_row(layout, entries, label, #[inline(always)] |vector, weights| {
                let (column, is_tight) = (vector * weights.as_slice().len(), weights.simd_le(radius));
                let set = &mut sets[column / WORD];
                (set.tail, set.word) = (label as u32, (column / WORD) as u32);
                set.heads |= is_tight.to_bitmask() << (column % WORD);
                set.negative_heads |= weights.simd_lt(0.0).to_bitmask() << (column % WORD);
                if let Some(minima) = &mut minima {
                    minima[vector] = layout.load(&minima[vector]).min(weights).to_array();
                }
                (min_weights, slacks) = (min_weights.min(weights), is_tight.select(slacks, slacks.min(weights)));
            });
            let min_weight = min_weights.reduce_min();
            self.violations[label] = self.violations[label].max(-min_weight);
            self.slack = self.slack.min(slack).min(slacks.reduce_min());
            self.open_rows[open_end] = row;
            open_end += usize::from(min_weight <= radius);
        });
        self.open_rows.truncate(open_end);
        Ok(())
    }

    fn add_sparse_rows(
        &mut self,
        reduced_costs: &ReducedCosts,
        labels: &[i64],
        rows: Range<usize>,
        scratch: &mut Vec<f64>,
    ) -> Result<()> {
        let sum = &mut ExactSum::default();
        reduced_costs.costs.for_each_row(rows, scratch, &mut Vec::new(), |row, edges| {
            let (own, set_count) = (find_edge(edges, labels[row] as usize)?, self.sets.len());
            for &other in edges.iter().filter(|other| other.0 != own.0) {
                self.add(own.0, other.0, reduced_costs.bound_weight(own, other, sum))?;
            }
            self.magnitude = self.magnitude.max(own.1.abs());
            self.open_rows.extend((self.sets.len() > set_count).then_some(row));
            Ok(())
        })
    }
}
