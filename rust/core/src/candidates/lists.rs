//! A list of candidate edges for each row, with a bound on the others.

use fearless_simd::Level;

use super::selector::{Query, SmallestSelector};
use crate::certificate::infeasibility;
use crate::flow::{Edge, Graph, TwoSmallest};
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{PRICE_ERROR, REDUCED_COST_ERROR, max_magnitude};
use crate::runtime::work_limit::WorkLimit;
use crate::runtime::{split_range, try_vec};
use crate::simd::pad;
use crate::{Error, Result, Runtime};

/// With this many rows for each category, lists of half the length reach enough neighbors.
const MANY_ROWS_PER_CATEGORY: usize = 64;

/// The number of rows in one task of a parallel pricing round.
const TASK_ROWS: usize = 32;

pub(super) struct CandidateLists<'a> {
    costs: &'a CostMatrix<'a>,
    context: Context<'a>,
    pub graph: Graph,
    /// For each row, a lower bound on the cost plus price of its unlisted edges. It stays valid
    /// while prices rise. It is empty if the lists are complete.
    bounds: Vec<f64>,
    length: (usize, usize),
    /// The number of rows that were read again so far, and of those that have been charged.
    read_count: usize,
    charged_count: usize,
    reader: RowReader,
}

#[derive(Default)]
struct RowReader {
    selector: SmallestSelector,
    scratch: Vec<f64>,
}

impl RowReader {
    /// Selects edges of each of `rows`, which are in increasing order, and calls `visit` with its
    /// index in `rows`, the selection, and the bound on the other edges.
    fn read(
        &mut self,
        costs: &CostMatrix,
        query: Query,
        rows: &[usize],
        mut visit: impl FnMut(usize, &mut SmallestSelector, f64),
    ) -> Result<()> {
        let source_rows: Vec<_> = rows.iter().map(|&row| costs.get_source_row(row)).collect();
        let selection = CostMatrix { sample: Some(&source_rows), ..*costs };
        // A single row is read in place, if the matrix is stored.
        let block_rows = if costs.source.as_slice().is_some() { 1 } else { TASK_ROWS };
        for indices in split_range(0..rows.len(), block_rows) {
            let block = selection.read_block(indices.clone(), &mut self.scratch)?;
            for (offset, index) in indices.enumerate() {
                let (row, entries) = (rows[index], block.row(offset, costs.width()));
                let bound = (self.selector.select(Level::new(), query, row, entries))
                    .ok_or_else(|| infeasibility::diagnose_rows(costs, row..row + 1))?;
                visit(index, &mut self.selector, bound);
            }
        }
        Ok(())
    }
}

/// The result of reading a row again.
struct Repricing {
    row: usize,
    /// The bound on the edges that are still unlisted.
    bound: f64,
    new_edges: Vec<(usize, f64)>,
}

impl<'a> CandidateLists<'a> {
    /// Lists each row's cheapest edges at `prices`, or all edges if there are few.
    pub fn new(costs: &'a CostMatrix<'a>, prices: &[f64], context: Context<'a>) -> Result<Self> {
        let (mut length, row_count) = (context.tuning.list_length, costs.row_count());
        let is_complete = costs.column_count() <= length.1 || costs.is_sparse(context.tuning);
        if row_count >= MANY_ROWS_PER_CATEGORY * costs.column_count() {
            length = (length.0.div_ceil(2), length.1.div_ceil(2));
        }
        let (graph, bounds, reader) = Default::default();
        let mut lists =
            Self { costs, context, graph, bounds, length, read_count: 0, charged_count: 0, reader };
        context.record_scan(costs.entry_count());
        if is_complete {
            lists.list_all_edges()?;
        } else {
            (lists.graph, lists.bounds) =
                (Graph::with_slots(row_count, length.1)?, try_vec(0.0, row_count)?);
            lists.list_cheapest_edges(prices, 0.0, &[], context.runtime)?;
        }
        Ok(lists)
    }

    /// Whether the lists hold every edge.
    pub fn is_complete(&self) -> bool {
        self.bounds.is_empty()
    }

    /// Lists the cheapest edges at new `prices`, while the graph has no flow. Values within
    /// `tolerance` count as tied, and the edge to each of the `labels` is listed if there is room.
    pub fn rebuild(
        &mut self,
        prices: &[f64],
        tolerance: f64,
        labels: &[Option<u32>],
    ) -> Result<()> {
        if self.is_complete() {
            return Ok(());
        }
        self.record_reads(self.costs.row_count());
        self.list_cheapest_edges(prices, tolerance, labels, self.context.nest().runtime)
    }

    fn list_cheapest_edges(
        &mut self,
        prices: &[f64],
        tolerance: f64,
        labels: &[Option<u32>],
        runtime: Runtime,
    ) -> Result<()> {
        let (costs, slot_len) = (self.costs, self.length.1);
        let (row_count, block_rows) = (costs.row_count(), costs.block_row_count());
        let prices = pad(prices, f64::INFINITY);
        let query = Query { tolerance, ..self.build_query(&prices, self.length) };
        let blocks =
            self.graph.chunk_slots(block_rows, slot_len).zip(self.bounds.chunks_mut(block_rows));
        costs.limit_threads(row_count, runtime).parallel_fold(
            blocks.zip(split_range(0..row_count, block_rows)),
            || Ok(RowReader::default()),
            |RowReader { selector, scratch }, ((mut slots, bounds), rows)| {
                let block = costs.read_block(rows.clone(), scratch)?;
                runtime.advance(rows.len());
                for (index, (row, bound)) in rows.zip(bounds).enumerate() {
                    let entries = block.row(index, costs.width());
                    let selected = selector.select(Level::new(), query, row, entries);
                    *bound = (selected.filter(|_| !selector.edges.is_empty()))
                        .ok_or_else(|| infeasibility::diagnose_rows(costs, row..row + 1))?;
                    if let Some(&Some(label)) = labels.get(row)
                        && selector.edges.len() < slot_len
                        && selector.edges.iter().all(|edge| edge.0 != label as usize)
                    {
                        selector
                            .edges
                            .push((label as usize, entries[label as usize] * block.scale));
                    }
                    slots.fill(index, &selector.edges);
                }
                Ok(())
            },
        )?;
        Ok(())
    }

    fn list_all_edges(&mut self) -> Result<()> {
        let Self { costs, context, graph, reader, .. } = self;
        let (row_count, column_count, mut edges) =
            (costs.row_count(), costs.column_count(), Vec::new());
        graph.reserve(row_count, costs.entry_count())?;
        for rows in split_range(0..row_count, costs.block_row_count().max(TASK_ROWS)) {
            context.runtime.check()?;
            context.runtime.advance(rows.len());
            costs.for_each_row(rows, &mut reader.scratch, &mut edges, |row, edges| {
                if edges.is_empty() {
                    return Err(infeasibility::diagnose_rows(costs, row..row + 1));
                }
                graph.reserve(1, edges.len().min(column_count))?;
                graph.push(1, edges.iter().copied());
                Ok(())
            })?;
        }
        graph.shuffle_edges(context.get_tie_breaker(Stream::Lists));
        Ok(())
    }

    /// Each query has a new seed, so that a row that is read again lists other tied columns.
    fn build_query<'p>(&self, prices: &'p [f64], length: (usize, usize)) -> Query<'p> {
        let seed = self.context.get_seed(Stream::Lists).wrapping_add(self.read_count as u64);
        Query { scale: self.costs.scale, prices, length, seed, tolerance: 0.0 }
    }

    /// Counts `row_count` more rows as read again.
    pub fn record_reads(&mut self, row_count: usize) {
        self.read_count += row_count;
    }

    /// Records the rows that were read since the last call, and charges them to `work_limit`.
    pub fn charge_reads(&mut self, work_limit: &WorkLimit) {
        let row_count =
            self.read_count - std::mem::replace(&mut self.charged_count, self.read_count);
        let entry_count = row_count * self.costs.column_count();
        self.context.record(|stats| stats.entries_read += entry_count);
        work_limit.charge(entry_count / WorkLimit::ENTRIES_PER_UNIT);
    }

    /// Keeps the bounds valid where prices may have fallen, from `old` to `new`.
    pub fn update_bounds(&mut self, old: &[f64], new: &[f64]) {
        let decrease = old.iter().zip(new).map(|(old, new)| old - new).fold(f64::MIN, f64::max);
        let decrease = decrease + REDUCED_COST_ERROR * decrease.abs();
        self.bounds.iter_mut().for_each(|bound| *bound -= decrease);
    }

    pub fn get_bound(&self, row: usize) -> f64 {
        self.bounds.get(row).copied().unwrap_or(f64::INFINITY)
    }

    /// The number of rows whose second choice at `prices` ties with an unlisted edge, or nearly so.
    pub fn count_tied_rows(&self, prices: &[f64]) -> usize {
        const MAX_RELATIVE_GAP: f64 = 1e-6;
        let is_tied = |&(row, &bound): &(usize, &f64)| {
            let TwoSmallest { min, second, .. } =
                TwoSmallest::find(self.graph.get_edges(row), prices);
            bound.is_finite() && bound - second <= MAX_RELATIVE_GAP * (bound - min)
        };
        self.bounds.iter().enumerate().filter(is_tied).count()
    }

    /// The edge that `row` is assigned to, once there is a flow.
    pub fn get_assigned_edge(&self, row: usize) -> Edge {
        let edge =
            self.graph.iter_assigned(row).next().unwrap_or(self.graph.rows[row].span().start);
        self.graph.edges[edge]
    }

    /// Replaces the list of `row` by its cheapest edges at the padded `prices`.
    pub fn refresh(&mut self, row: usize, prices: &[f64]) -> Result<()> {
        self.read_count += 1;
        let query = self.build_query(prices, self.length);
        self.reader.read(self.costs, query, &[row], |_, _, bound| self.bounds[row] = bound)?;
        if self.reader.selector.edges.is_empty() {
            return Err(Error::Overflow);
        }
        self.graph.replace_row(row, self.length.1, &self.reader.selector.edges);
        Ok(())
    }

    /// The pricing step: extends the list of each row that has an unlisted edge of negative reduced
    /// cost. It returns whether there was any.
    pub fn add_violated_edges(&mut self, prices: &[f64], round: usize) -> Result<bool> {
        let max_price = max_magnitude(prices);
        // An edge must have a value below this to improve on the assigned edge beyond rounding.
        let get_threshold = |row: usize| {
            let edge = self.get_assigned_edge(row);
            edge.cost + prices[edge.head as usize] - PRICE_ERROR * (max_price + edge.cost.abs())
        };
        let rows = (0..self.bounds.len()).map(|row| (row, get_threshold(row)));
        let rows: Vec<_> = rows.filter(|&(row, threshold)| self.bounds[row] < threshold).collect();
        let repricings = self.reprice_rows(&rows, prices, round)?;
        repricings.iter().for_each(|repricing| self.bounds[repricing.row] = repricing.bound);
        self.extend_lists(repricings)
    }

    /// Gives the rows inside `cut` edges that lead out of it, and returns whether there were any.
    pub fn add_cut_edges(&mut self, prices: &[f64], cut: &[bool], round: usize) -> Result<bool> {
        let get_price = |(&price, &is_inside)| if is_inside { f64::INFINITY } else { price };
        let prices: Vec<_> = prices.iter().zip(cut).map(get_price).collect();
        let is_inside = |&row: &usize| {
            self.bounds[row] < f64::INFINITY && cut[self.get_assigned_edge(row).head as usize]
        };
        let rows: Vec<_> =
            (0..self.bounds.len()).filter(is_inside).map(|row| (row, f64::INFINITY)).collect();
        let repricings = self.reprice_rows(&rows, &prices, round)?;
        self.extend_lists(repricings)
    }

    /// Reads each `(row, threshold)` again, and finds new edges for it if an unlisted one has a value
    /// below the threshold. Lists double every second `round`, so they are complete in the end.
    fn reprice_rows(
        &mut self,
        rows: &[(usize, f64)],
        prices: &[f64],
        round: usize,
    ) -> Result<Vec<Repricing>> {
        self.read_count += rows.len();
        let growth = 1 << (round / 2).saturating_sub(1).min(30);
        let (costs, graph, prices) = (self.costs, &self.graph, pad(prices, f64::INFINITY));
        let query = self.build_query(&prices, (self.length.0 * growth, self.length.1 * growth));
        let parts = costs.limit_threads(rows.len(), self.context.runtime).parallel_fold(
            rows.chunks(TASK_ROWS),
            || Ok((RowReader::default(), Vec::new())),
            |(reader, repricings), rows| {
                repricings.try_reserve(rows.len())?;
                let (rows, thresholds): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
                reader.read(
                    costs,
                    query,
                    &rows,
                    |index, SmallestSelector { values, edges, .. }, bound| {
                        let (row, threshold) = (rows[index], thresholds[index]);
                        graph
                            .get_edges(row)
                            .iter()
                            .for_each(|edge| values[edge.head as usize] = f64::INFINITY);
                        edges.retain(|&(column, _)| values[column] < f64::INFINITY);
                        let min = edges.iter().map(|edge| values[edge.0]).fold(bound, f64::min);
                        repricings.push(match min < threshold {
                            true => Repricing { row, bound, new_edges: edges.clone() },
                            false => Repricing { row, bound: min, new_edges: Vec::new() },
                        });
                    },
                )
            },
        )?;
        let mut repricings: Vec<_> = parts.into_iter().flat_map(|(_, part)| part).collect();
        repricings.sort_unstable_by_key(|repricing| repricing.row);
        Ok(repricings)
    }

    /// Returns whether any row had new edges.
    fn extend_lists(&mut self, mut repricings: Vec<Repricing>) -> Result<bool> {
        repricings.retain(|repricing| !repricing.new_edges.is_empty());
        for Repricing { row, new_edges, .. } in &repricings {
            self.graph.extend_row(*row, new_edges)?;
        }
        Ok(!repricings.is_empty())
    }
}
