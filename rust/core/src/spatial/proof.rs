//! The extension of a proof from the listed edges to all pairs.
//!
//! The listed edges form a sparse problem, which the certificate proves optimal with layered prices.
//! The tree then shows that nearly every other pair has a reduced cost beyond rounding. The others
//! get exact weights, and those with a negative one are listed for another round.

use fearless_simd::{Level, dispatch, prelude::*};

use super::generation::Restriction;
use super::graph::{Edge, ROWS};
use super::level::Order;
use super::selection::{Candidate, SEARCH_COST, Slots, TASK_ROW_COUNT};
use super::tree::{Stack, Visitor};
use crate::certificate::{Duals, ReducedCosts, TightArcs};
use crate::model::context::Context;
use crate::model::cost_matrix::{CostMatrix, find_edge};
use crate::numeric::{ExactSum, PRICE_ERROR, hash, max_magnitude};
use crate::runtime::{split_range, try_collect, try_vec};
use crate::simd::{dispatch_any_width, iter_set_bits};
use crate::{Error, Result, Sparse};

/// An exact weight takes about as long as this many entries of a whole row.
const WEIGHT_COST: usize = 32;

/// A row may have this many near ties before it is read whole, however short it is.
const MIN_TIE_LIMIT: usize = 16;

/// Calls `read` with the matrix of the listed edges, in the caller's order of rows and columns.
pub(super) fn with_listed_costs<T>(
    Restriction { graph, level, .. }: &Restriction,
    order: &Order,
    costs: &CostMatrix,
    read: impl FnOnce(&CostMatrix) -> Result<T>,
) -> Result<T> {
    let (row_count, column_count) = level.shape();
    let (mut indptr, mut indices, mut values) =
        (try_vec(0, row_count + 1)?, Vec::new(), Vec::new());
    indices.try_reserve_exact(graph.edge_count())?;
    values.try_reserve_exact(graph.edge_count())?;
    let mut edges = Vec::new();
    for (row, end) in invert_order(&order.rows)?.into_iter().zip(&mut indptr[1..]) {
        let listed = graph.sides[ROWS]
            .get_arcs(row)
            .iter()
            .filter(|edge| (edge.head as usize) < column_count);
        edges.extend(
            listed.map(|edge| (order.columns[edge.head as usize] as i32, edge.cost * level.scale)),
        );
        edges.sort_unstable_by_key(|&(column, _)| column);
        for (column, entry) in edges.drain(..) {
            indices.push(column);
            values.push(entry);
        }
        *end = indices.len() as i64;
    }
    let (indptr, indices, values) = (&indptr, &indices, &values);
    let source =
        &Sparse { indptr, indices, values, column_count, fill_value: f64::INFINITY * level.scale };
    read(&CostMatrix { source, ..*costs })
}

/// The moves of small weight among the edges of the sparse matrix `listed`.
pub(super) fn collect_tight_arcs(
    listed: &CostMatrix,
    labels: &[i64],
    prices: &[f64],
) -> Result<TightArcs> {
    let (mut arcs, scale) = (TightArcs::for_prices(prices, u32::MAX as usize), listed.scale);
    listed.for_each_row(0..labels.len(), &mut Vec::new(), &mut Vec::new(), |row, edges| {
        let (label, own) = find_edge(edges, labels[row] as usize)?;
        arcs.magnitude = arcs.magnitude.max(own.abs());
        dispatch_any_width!(listed.width(), layout => {
            for &(column, cost) in edges.iter().filter(|edge| edge.0 != label) {
                arcs.add_move(layout, (label, own * scale), (column, cost * scale), scale, prices)?;
            }
            Ok(())
        })
    })?;
    Ok(arcs)
}

fn invert_order(order: &[usize]) -> Result<Vec<usize>> {
    let mut inverse = try_vec(0, order.len())?;
    order.iter().enumerate().for_each(|(position, &index)| inverse[index] = position);
    Ok(inverse)
}

/// The columns whose cost plus price is below a fixed threshold. It stops at `max_len` of them.
struct NearTies {
    threshold: f64,
    max_len: usize,
    edges: Vec<(usize, f64)>,
}

impl Visitor for NearTies {
    #[inline(always)]
    fn get_threshold(&self) -> f64 {
        self.threshold
    }

    #[inline(always)]
    fn visit(&mut self, column: usize, cost: f64, _: f64) {
        self.edges.push((column, cost));
        if self.edges.len() == self.max_len {
            self.threshold = f64::NEG_INFINITY;
        }
    }
}

/// Returns unlisted edges that have a negative weight under `duals`, at most `len` for each row.
/// With `lists_ties`, it also returns the unlisted ties of rows that have few, so that the prices can
/// reproduce a unique optimum. `costs`, `labels` and `duals` are in the caller's order.
pub(super) fn find_violated_edges(
    restriction: &mut Restriction,
    order: &Order,
    (costs, labels, duals): (&CostMatrix, &[i64], &Duals),
    (len, lists_ties): (usize, bool),
    context: Context,
) -> Result<Vec<Edge>> {
    let (prices, positions) = (duals.round(), invert_order(&order.columns)?);
    let ordered_prices = try_collect(order.columns.iter().map(|&column| prices[column]))?;
    let bounds = restriction.bound_unlisted_edges(&ordered_prices)?;
    let Restriction { graph, trees: [column_tree, _], .. } = restriction;
    column_tree.set_prices(&ordered_prices, &|_| true);
    let magnitudes = duals.layers.iter().map(|layer| max_magnitude(layer));
    let price_magnitude = magnitudes.sum::<f64>() * duals.layers.len() as f64;
    let weights = ReducedCosts::new(costs, duals, 0.0);
    let max_len = (prices.len() / WEIGHT_COST).max(MIN_TIE_LIMIT);
    let empty = Candidate { value: 0.0, cost: 0.0, index: None };
    let states = context.runtime.limit_threads(labels.len() * SEARCH_COST).parallel_fold(
        split_range(0..labels.len(), TASK_ROW_COUNT),
        || Ok((Vec::new(), 0, try_vec(usize::MAX, prices.len())?)),
        |(found, entry_count, last_rows), rows| {
            let (stack, sum, scratch) = (&mut Stack::new(), &mut ExactSum::default(), &mut Vec::new());
            let ties = &mut NearTies { threshold: 0.0, max_len, edges: Vec::new() };
            let slots = &mut Slots { candidates: &mut try_vec(empty, len)?, tolerance: 0.0 };
            for row in rows {
                let (index, edges) = (order.rows[row], graph.sides[ROWS].get_arcs(row));
                let label = labels[index] as usize;
                let own = edges.iter().find(|edge| edge.head as usize == positions[label]);
                let own = (label, own.ok_or(Error::Internal("a label is not a listed edge"))?.cost);
                edges.iter().for_each(|edge| last_rows[edge.head as usize] = row);
                let margin = PRICE_ERROR * (own.1.abs() + price_magnitude);
                ties.edges.clear();
                ties.threshold = (own.1 + prices[label] + margin).next_up();
                if ties.threshold < bounds[row] {
                    continue;
                }
                *entry_count += dispatch!(Level::new(), simd => column_tree.search(simd, row, hash(0, row), stack, ties));
                let keeps_ties = lists_ties && ties.edges.len() < MIN_TIE_LIMIT;
                slots.clear(if keeps_ties { f64::INFINITY } else { 0.0 });
                if ties.edges.len() < max_len {
                    for &(column, cost) in ties.edges.iter().filter(|edge| last_rows[edge.0] != row) {
                        let weight = weights.bound_weight(own, (order.columns[column], cost), sum);
                        if weight < slots.get_threshold() {
                            slots.visit(column, cost, weight);
                        }
                    }
                } else {
                    let entries = costs.read_block(index..index + 1, scratch)?.row(0, costs.width());
                    dispatch_any_width!(costs.width(), layout => weights.visit_row(layout, entries, label, #[inline(always)] |vector, weights| {
                        for lane in iter_set_bits(weights.simd_lt(slots.get_threshold()).to_bitmask(), 0) {
                            let column = vector * weights.as_slice().len() + lane;
                            if last_rows[positions[column]] != row && weights[lane] < slots.get_threshold() {
                                slots.visit(positions[column], entries[column] * costs.scale, weights[lane]);
                            }
                        }
                    }));
                    *entry_count += prices.len();
                }
                found.try_reserve(len)?;
                found.extend(slots.candidates.iter().filter_map(|x| Some(Edge { row: row as u32, column: x.index?, cost: x.cost })));
            }
            Ok(())
        },
    )?;
    let mut edges = Vec::new();
    for (found, entry_count, _) in states {
        context.record(|stats| stats.entries_read += entry_count);
        edges.try_reserve(found.len())?;
        edges.extend(found);
    }
    edges.sort_by_key(|edge| edge.row);
    Ok(edges)
}
