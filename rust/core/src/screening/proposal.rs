//! The way from an optimal flow on the active rows to labels and a proposal for the true costs.

use fearless_simd::{Level, dispatch, f64x2, prelude::*};

use super::active_set::ActiveSet;
use super::reader::MIN_BLOCK_ROWS;
use super::scan::update_bound;
use crate::certificate::{Proposal, TightArcs};
use crate::flow::{Graph, Row};
use crate::model::bounds::CountBounds;
use crate::model::chosen_costs::ChosenCosts;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{
    CompensatedSum, MoveOrigin, PRICE_ERROR, bound_reduced_cost, finish_move_bound,
    floor_to_power_of_two, max_magnitude, median,
};
use crate::runtime::{split_range, try_collect, try_vec};
use crate::simd::{Layout, PairTable, dispatch_any_width};
use crate::{Result, Runtime};

/// Arcs within this many amplitudes of the noise are taken to be tight without it.
const TIGHT_AMPLITUDES: f64 = 4.0;

/// The number of rows that give the magnitude of the assigned costs.
const PROBED_ROWS: usize = 64;

/// The number of active rows in one task.
const TASK_ROWS: usize = 1 << 11;

/// An active set whose rows have unit supplies, with an optimal flow.
///
/// The summary bounds a row's pruned moves from its anchor, with the allowance of that entry. A row is
/// *indirect* if it has left its anchor or has a second one, and then needs other bounds too.
pub(crate) struct SolvedSet<'a> {
    active_set: &'a ActiveSet,
    graph: &'a Graph,
    /// The edges that carry flow.
    assigned_edges: Vec<u32>,
}

impl<'a> SolvedSet<'a> {
    pub fn new(active_set: &'a ActiveSet, graph: &'a Graph) -> Result<Self> {
        let (mut assigned_edges, mut count) = (try_vec(0, graph.rows.len() + 1)?, 0);
        for (edge, &flow) in graph.flow.iter().enumerate() {
            assigned_edges[count] = edge as u32;
            count += usize::from(flow > 0);
        }
        assigned_edges.truncate(count);
        Ok(Self { active_set, graph, assigned_edges })
    }

    /// Each assigned edge, with the edge of its row's anchor, and the row's index in the matrix.
    fn iter_assignments(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        self.assigned_edges.iter().map(|&edge| {
            let row = self.graph.edges[edge as usize].row as usize;
            (edge as usize, self.graph.rows[row].span().start, self.active_set.rows[row])
        })
    }

    fn get_row(&self, edge: usize) -> Row {
        self.graph.rows[self.graph.edges[edge].row as usize]
    }

    fn get_head(&self, edge: usize) -> usize {
        self.graph.edges[edge].head as usize
    }

    /// Each row that has left its anchor, with its category.
    pub fn iter_moves(&self) -> impl Iterator<Item = (usize, usize)> {
        let moves = self.iter_assignments().filter(|(edge, anchor_edge, _)| edge != anchor_edge);
        moves.map(|(edge, _, row)| (row, self.get_head(edge)))
    }

    /// Replaces the anchors in `labels`, and their entries in `chosen_costs`.
    pub fn write_labels(&self, labels: &mut [i64], chosen_costs: Option<&ChosenCosts>) {
        for (edge, _, row) in self.iter_assignments() {
            labels[row] = self.get_head(edge) as i64;
            chosen_costs.inspect(|costs| costs.store(row, [self.active_set.entries[edge]]));
        }
        chosen_costs.inspect(|costs| costs.set_valid(true));
    }

    /// Bounds all the moves of the indirect rows, which it reads again.
    pub fn bound_indirect_moves(
        &self,
        costs: &CostMatrix,
        labels: &[i64],
        context: Context,
    ) -> Result<PairTable> {
        let seconds = self.active_set.second_anchors.iter().map(|second| second.row);
        let mut rows = try_collect(seconds.chain(self.iter_moves().map(|(row, _)| row)))?;
        rows.sort();
        rows.dedup();
        context.record(|stats| stats.entries_read += rows.len() * costs.column_count());
        let source_rows = try_collect(rows.iter().map(|&row| costs.get_source_row(row)))?;
        let view = CostMatrix { sample: Some(&source_rows), ..*costs };
        let tables = costs.limit_threads(rows.len(), context.runtime).parallel_fold(
            split_range(0..rows.len(), costs.block_row_count().max(MIN_BLOCK_ROWS)),
            || Ok((PairTable::new(costs.column_count())?, Vec::new())),
            |(table, scratch), indices| {
                let block = view.read_block(indices.clone(), scratch)?;
                dispatch_any_width!(costs.width(), layout => for (index, &row) in rows[indices].iter().enumerate() {
                    let (entries, label) = (block.row(index, layout.width()), labels[row] as usize);
                    let origin = MoveOrigin::new(layout.splat(entries[label]), block.scale);
                    for (lanes, minima) in layout.as_chunks(entries).iter().zip(layout.as_chunks_mut(&mut table[label])) {
                        *minima = origin.bound_costs(layout.load(lanes)).min(layout.load(minima)).to_array();
                    }
                });
                Ok(())
            },
        )?;
        PairTable::from_fn(costs.column_count(), |a, b| {
            let bounds = tables.iter().map(|(table, _)| table[a][b]);
            finish_move_bound(bounds.fold(f64::INFINITY, f64::min), costs.scale)
        })
    }

    /// Bounds the moves of the indirect rows without reading them, as ways through their anchors.
    /// These give back the allowance of the anchor, and so cannot prove a tie up to rounding.
    pub fn bound_transits(&self) -> Result<PairTable> {
        let ActiveSet { summary, entries, scale, second_anchors, .. } = self.active_set;
        let mut table = PairTable::new(summary.anchor_counts.len())?;
        // The edge of a second anchor follows that of the first.
        let anchor_count = if second_anchors.is_empty() { 1 } else { 2 };
        dispatch!(Level::new(), simd => for own_edge in self.assigned_edges.iter().map(|&edge| edge as usize) {
            let origin = MoveOrigin::new(f64x2::splat(simd, entries[own_edge]), *scale);
            let minima = &mut table[self.get_head(own_edge)];
            for edge in self.get_row(own_edge).span().take(anchor_count) {
                let bound = origin.bound_transit_cost(f64x2::splat(simd, entries[edge]))[0];
                let min = &mut minima[self.get_head(edge)];
                *min = if bound < *min { bound } else { *min };
            }
        });
        PairTable::from_fn(table.category_count(), |a, b| finish_move_bound(table[a][b], *scale))
    }

    /// Bounds the pruned moves from the anchors, and the moves along the edges of the graph.
    pub fn bound_direct_moves(&self, runtime: Runtime) -> Result<PairTable> {
        let ActiveSet { summary, entries, scale, .. } = self.active_set;
        let tables = runtime.parallel_fold(
            self.assigned_edges.chunks(TASK_ROWS),
            || Ok(summary.pruned_costs.clone()),
            |table, own_edges| {
                dispatch!(Level::new(), simd => for own_edge in own_edges.iter().map(|&edge| edge as usize) {
                    let (own, minima) = (entries[own_edge], &mut table[self.get_head(own_edge)]);
                    for edge in self.get_row(own_edge).iter_other_edges(own_edge) {
                        update_bound(simd, &mut minima[self.get_head(edge)], [own, entries[edge]], *scale);
                    }
                });
                Ok(())
            },
        )?;
        let mut move_costs = summary.pruned_costs.clone();
        tables.iter().for_each(|table| move_costs.merge(table));
        Ok(move_costs)
    }

    /// The proposal, from the bounds on the direct moves, those on the moves of the indirect rows, and
    /// `prices` that are optimal with noise of `amplitude`.
    pub fn build_proposal(
        &self,
        (direct_costs, mut move_costs): (&PairTable, PairTable),
        bounds: &CountBounds,
        prices: &[f64],
        amplitude: f64,
    ) -> Result<Proposal> {
        let ActiveSet { summary, entries, scale, .. } = self.active_set;
        move_costs.merge(direct_costs);
        let (counts, mut prices) = (self.active_set.count_rows(self.graph), prices.to_vec());
        let own_costs = self.assigned_edges.iter().map(|&edge| entries[edge as usize] * scale);
        let mut total = CompensatedSum::default();
        summary.fixed_totals.iter().for_each(|&fixed| total.merge(fixed));
        own_costs.clone().for_each(|cost| total.add(cost));
        remove_noise(&mut prices, &move_costs, bounds, &counts, TIGHT_AMPLITUDES * amplitude);
        let sink_price = bounds.align_prices(&mut prices, &counts);
        let weights = PairTable::from_fn(prices.len(), |a, b| {
            bound_reduced_cost(move_costs[a][b], prices[a], prices[b])
        })?;
        let violation = weights
            .as_slice()
            .iter()
            .fold(0.0, |max, &weight| if -weight > max { -weight } else { max });
        let stride = self.assigned_edges.len().div_ceil(PROBED_ROWS).max(1);
        let own_magnitude = median(own_costs.step_by(stride).map(f64::abs)).unwrap_or(0.0);
        let magnitude = max_magnitude(&prices) + own_magnitude;
        let radius = (4.0 * violation + PRICE_ERROR * magnitude) * prices.len() as f64;
        let mut arcs = TightArcs::new(radius, magnitude);
        weights.iter().try_for_each(|(a, b, weight)| arcs.add(a, b, weight))?;
        prices.push(sink_price);
        Ok(Proposal { counts, total: total.value(), prices, tight_arcs: Some(arcs) })
    }
}

/// Recomputes `prices` along a spanning forest of the arcs that are tight to within `tolerance`.
/// They become sums of true costs, so integer costs get exact prices, and tied ones equal prices.
fn remove_noise(
    prices: &mut [f64],
    move_costs: &PairTable,
    bounds: &CountBounds,
    counts: &[i64],
    tolerance: f64,
) {
    let sink_price = bounds.align_prices(prices, counts);
    let origin =
        if bounds.has_slack() { sink_price } else { median(prices.iter().copied()).unwrap_or(0.0) };
    let noisy: Vec<_> = prices.iter().map(|price| price - origin).collect();
    let is_tight =
        |a: usize, b: usize| (move_costs[a][b] + (noisy[b] - noisy[a])).abs() <= tolerance;
    let (mut order, mut unvisited): (Vec<_>, Vec<_>) =
        (0..prices.len()).partition(|&j| noisy[j].abs() <= tolerance);
    order.iter().for_each(|&j| prices[j] = 0.0);
    for index in 0..prices.len() {
        if index == order.len()
            && let Some(root) = unvisited.pop()
        {
            let grid = floor_to_power_of_two(tolerance).max(f64::MIN_POSITIVE);
            prices[root] = noisy[root] - noisy[root] % grid;
            order.push(root);
        }
        let a = order[index];
        for b in unvisited.extract_if(.., |&mut b| is_tight(a, b) || is_tight(b, a)) {
            prices[b] = if is_tight(a, b) {
                prices[a] - move_costs[a][b]
            } else {
                prices[a] + move_costs[b][a]
            };
            order.push(b);
        }
    }
}
