//! The candidate edges of each row.

use std::ops::Range;

use fearless_simd::Level as SimdLevel;

use super::Level;
use crate::candidates::{Query, SmallestSelector};
use crate::flow::Graph;
use crate::model::context::{Context, Stream};
use crate::numeric::{MAX_COST_MAGNITUDE, hash};
use crate::runtime::{split_range, try_collect};
use crate::simd::{Layout, dispatch_any_width, pad};
use crate::{Error, Result};

/// Rows with at most this many times the maximum length of a list are listed whole.
const COMPLETE_LIST_FACTOR: usize = 2;

/// A row lists this many more edges for each category of average count that its weight would fill.
const EDGES_PER_FILLED_CATEGORY: f64 = 3.0;

/// Lists grow twice as fast after each of this many rounds.
const ROUNDS_PER_DOUBLING: usize = 8;
const MAX_DOUBLING_COUNT: usize = 24;

/// The number of entries in one task of a scan.
const TASK_ENTRIES: usize = 1 << 15;

/// New edges of some consecutive rows.
#[derive(Default)]
struct NewEdges {
    edges: Vec<(usize, f64)>,
    spans: Vec<(usize, Range<usize>)>,
    has_invalid_entry: bool,
}

impl Level<'_> {
    /// The graph of each row's cheapest edges at `prices`, and whether it has all edges. It is
    /// `None` if a row has an invalid entry or too few edges.
    pub(super) fn list_edges(
        &self,
        prices: &[f64],
        context: Context,
    ) -> Result<Option<(Graph, bool)>> {
        let (costs, mut graph) = (&self.costs, Graph::default());
        let max_complete_len = COMPLETE_LIST_FACTOR * context.tuning.list_length.1;
        let is_complete =
            costs.column_count() <= max_complete_len || costs.is_sparse(context.tuning);
        if is_complete {
            context.record_scan(costs.entry_count());
            let (mut scratch, mut edges) = (Vec::new(), Vec::new());
            for rows in split_range(0..costs.row_count(), costs.block_row_count()) {
                context.runtime.check()?;
                context.runtime.advance(rows.len());
                costs.for_each_row(rows, &mut scratch, &mut edges, |row, edges| {
                    graph.reserve(1, edges.len())?;
                    graph.push(
                        self.supplies[row],
                        edges.iter().copied().filter(|edge| !self.limits.is_closed[edge.0]),
                    );
                    Ok(())
                })?;
            }
            graph.shuffle_edges(context.get_tie_breaker(Stream::Lists));
            check_magnitudes(&graph, 0)?;
        } else {
            graph.reserve(self.supplies.len(), 0)?;
            self.supplies.iter().for_each(|&supply| graph.push(supply, []));
            self.add_edges(&mut graph, prices, |_| f64::INFINITY, 0, context)?;
        }
        graph.unit_capacity_row_count = if self.has_distinct_labels { graph.rows.len() } else { 0 };
        let get_min_len = |supply: i64| if self.has_distinct_labels { supply as usize } else { 1 };
        let is_valid = graph.rows.iter().all(|row| row.span().len() >= get_min_len(row.supply));
        Ok(is_valid.then_some((graph, is_complete)))
    }

    /// Adds the cheapest edges at `prices` to each row in which the cost plus price of an unlisted
    /// edge is below the row's threshold. Returns whether there was any such row.
    pub(super) fn add_edges(
        &self,
        graph: &mut Graph,
        prices: &[f64],
        get_threshold: impl Fn(usize) -> f64,
        round: usize,
        context: Context,
    ) -> Result<bool> {
        let thresholds = try_collect((0..self.supplies.len()).map(get_threshold))?;
        let parts = self.find_edges(graph, prices, &thresholds, round, context)?;
        if parts.iter().any(|part| part.has_invalid_entry) {
            self.costs.check(0..self.supplies.len())?;
            return Err(Error::Overflow);
        }
        let (old_len, new_count) =
            (graph.edges.len(), parts.iter().map(|part| part.edges.len()).sum());
        graph.reserve(0, new_count)?;
        for NewEdges { edges, spans, .. } in parts {
            spans.into_iter().try_for_each(|(row, span)| graph.extend_row(row, &edges[span]))?;
        }
        check_magnitudes(graph, old_len)?;
        Ok(new_count > 0)
    }

    fn find_edges(
        &self,
        graph: &Graph,
        prices: &[f64],
        thresholds: &[f64],
        round: usize,
        context: Context,
    ) -> Result<Vec<NewEdges>> {
        let (costs, runtime, total_supply) =
            (&self.costs, context.runtime, self.supplies.iter().sum::<i64>());
        let columns = prices.iter().zip(&self.limits.is_closed);
        let prices = try_collect(
            columns.map(|(&price, &is_closed)| if is_closed { f64::INFINITY } else { price }),
        )?;
        let (prices, seed) =
            (pad(&prices, f64::INFINITY), hash(context.get_seed(Stream::Lists), round));
        let growth = 1 << (round / ROUNDS_PER_DOUBLING).min(MAX_DOUBLING_COUNT);
        let (min_len, max_len) = context.tuning.list_length;
        let columns_per_unit = match self.has_distinct_labels {
            true => 1.0,
            false => EDGES_PER_FILLED_CATEGORY * costs.column_count() as f64 / total_supply as f64,
        };
        context.record_scan(costs.entry_count());
        let task_row_count = costs.block_row_count().max(TASK_ENTRIES / costs.width());
        costs.limit_threads(thresholds.len(), runtime).parallel_map(
            split_range(0..thresholds.len(), task_row_count),
            |(selector, scratch): &mut (SmallestSelector, Vec<f64>), rows| {
                let (block, mut found) = (costs.read_block(rows.clone(), scratch)?, NewEdges::default());
                runtime.advance(rows.len());
                for (index, row) in rows.enumerate() {
                    let (entries, threshold) = (block.row(index, costs.width()), thresholds[row]);
                    let get_min = || dispatch_any_width!(costs.width(), layout => layout.priced(entries, block.scale, &prices).least());
                    if threshold == f64::NEG_INFINITY || (threshold < f64::INFINITY && get_min() >= threshold) {
                        continue;
                    }
                    let extra_len = (self.supplies[row] as f64 * columns_per_unit) as usize;
                    let length = (growth * min_len + extra_len, growth * max_len + extra_len);
                    let query = Query { scale: block.scale, prices: &prices, length, seed, tolerance: 0.0 };
                    found.has_invalid_entry |= selector.select(SimdLevel::new(), query, row, entries).is_none();
                    let SmallestSelector { values, edges, .. } = &mut *selector;
                    graph.get_edges(row).iter().for_each(|edge| values[edge.head as usize] = f64::INFINITY);
                    if edges.iter().any(|edge| values[edge.0] < threshold) {
                        let start = found.edges.len();
                        found.edges.try_reserve(edges.len())?;
                        found.edges.extend(edges.iter().filter(|edge| values[edge.0] < f64::INFINITY));
                        found.spans.push((row, start..found.edges.len()));
                    }
                }
                Ok(found)
            },
        )
    }
}

fn check_magnitudes(graph: &Graph, first_edge: usize) -> Result<()> {
    let is_too_large =
        graph.edges[first_edge..].iter().any(|edge| edge.cost.abs() > MAX_COST_MAGNITUDE);
    if is_too_large { Err(Error::Overflow) } else { Ok(()) }
}
