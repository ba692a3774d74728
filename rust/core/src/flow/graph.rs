//! A sparse bipartite graph from rows to categories, with a flow on its edges.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::numeric::{MAX_COST_MAGNITUDE, TieBreaker};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Edge {
    pub cost: f64,
    /// The category.
    pub head: u32,
    pub row: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    start: u32,
    end: u32,
    pub supply: i64,
}

impl Row {
    /// The indices of the row's edges.
    #[inline(always)]
    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The indices of the row's edges other than `edge`, which it skips without a branch.
    #[inline(always)]
    pub fn iter_other_edges(&self, edge: usize) -> impl Iterator<Item = usize> + use<> {
        (self.start as usize..self.end as usize - 1)
            .map(move |index| index + usize::from(index >= edge))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    pub rows: Vec<Row>,
    pub edges: Vec<Edge>,
    /// The flow on each edge. Edges that were added since the last solve have no element.
    pub flow: Vec<i64>,
    /// Each edge of the first so many rows carries at most one unit.
    pub unit_capacity_row_count: usize,
    /// The last so many rows stand for unused capacity of the category of their first edge.
    pub slack_row_count: usize,
}

/// The two smallest values of cost plus price among a row's edges.
#[derive(Clone, Copy)]
pub(crate) struct TwoSmallest {
    /// The index of the first edge with the minimum value.
    pub index: usize,
    pub min: f64,
    /// It is infinite for a row with one edge.
    pub second: f64,
}

impl TwoSmallest {
    #[inline(always)]
    pub fn find(edges: &[Edge], prices: &[f64]) -> Self {
        let mut found = Self { index: 0, min: f64::INFINITY, second: f64::INFINITY };
        for (index, edge) in edges.iter().enumerate() {
            let value = edge.cost + prices[edge.head as usize];
            found.index = select_unpredictable(value < found.min, index, found.index);
            let larger = if found.min > value { found.min } else { value };
            found.second = if larger < found.second { larger } else { found.second };
            found.min = if value < found.min { value } else { found.min };
        }
        found
    }
}

impl Graph {
    #[inline(always)]
    pub fn get_edges(&self, row: usize) -> &[Edge] {
        &self.edges[self.rows[row].span()]
    }

    /// The most that one edge of `row` can carry.
    #[inline(always)]
    pub fn get_edge_capacity(&self, row: usize) -> i64 {
        if row < self.unit_capacity_row_count { 1 } else { i64::MAX }
    }

    /// Whether `edge`, which belongs to `row`, has reached its capacity.
    #[inline(always)]
    pub fn is_saturated(&self, row: usize, edge: usize) -> bool {
        row < self.unit_capacity_row_count && self.flow[edge] > 0
    }

    /// The indices of the edges of `row` that carry flow.
    #[inline(always)]
    pub fn iter_assigned(&self, row: usize) -> impl Iterator<Item = usize> {
        self.rows[row].span().filter(|&edge| self.flow[edge] > 0)
    }

    /// Reserves memory for more rows and edges. Edge indices have 32 bits.
    pub fn reserve(&mut self, row_count: usize, edge_count: usize) -> Result<()> {
        if self.edges.len().saturating_add(edge_count) >= u32::MAX as usize {
            return Err(Error::OutOfMemory("the problem needs more than 2^32 edges".into()));
        }
        self.rows.try_reserve(row_count)?;
        Ok(self.edges.try_reserve(edge_count)?)
    }

    /// Adds a row with the given `(category, cost)` edges, after [`reserve`](Self::reserve).
    #[inline(always)]
    pub fn push(&mut self, supply: i64, edges: impl IntoIterator<Item = (usize, f64)>) {
        let start = self.edges.len() as u32;
        let end = self.append_edges(self.rows.len(), edges);
        self.rows.push(Row { start, end, supply });
    }

    #[inline(always)]
    fn append_edges(&mut self, row: usize, edges: impl IntoIterator<Item = (usize, f64)>) -> u32 {
        let to_edge = |(head, cost)| Edge { cost, head: head as u32, row: row as u32 };
        self.edges.extend(edges.into_iter().map(to_edge));
        self.edges.len() as u32
    }

    /// Adds edges to `row`. Its old edges are copied, with their flow, to new indices.
    pub fn extend_row(&mut self, row: usize, edges: &[(usize, f64)]) -> Result<()> {
        let old = self.rows[row];
        self.reserve(0, old.span().len() + edges.len())?;
        let start = self.edges.len();
        self.edges.extend_from_within(old.span());
        let end = self.append_edges(row, edges.iter().copied());
        self.rows[row] = Row { start: start as u32, end, ..old };
        self.resize_flow()?;
        self.flow.copy_within(old.span(), start);
        self.flow[old.span()].fill(0);
        Ok(())
    }

    /// Adds the flow on each edge to the element of `counts` for its head.
    pub fn add_flows(&self, counts: &mut [i64]) {
        self.edges
            .iter()
            .zip(&self.flow)
            .for_each(|(edge, flow)| counts[edge.head as usize] += flow);
    }

    /// Fails if a cost is so large that sums along a path could overflow.
    pub fn check_magnitudes(&self) -> Result<()> {
        let is_too_large = |found, edge: &Edge| found | (edge.cost.abs() > MAX_COST_MAGNITUDE);
        if self.edges.iter().fold(false, is_too_large) { Err(Error::Overflow) } else { Ok(()) }
    }

    /// Replaces the flow by one that sends each row to its label, if it has one and an edge to it.
    pub fn assign_labels(&mut self, labels: &[Option<u32>]) -> Result<()> {
        self.flow.clear();
        self.resize_flow()?;
        for (row, &label) in self.rows.iter().zip(labels) {
            if let Some(edge) = row.span().find(|&edge| Some(self.edges[edge].head) == label) {
                self.flow[edge] = row.supply;
            }
        }
        Ok(())
    }

    /// Gives every new edge a flow of zero.
    pub fn resize_flow(&mut self) -> Result<()> {
        self.flow.try_reserve(self.edges.len() - self.flow.len())?;
        self.flow.resize(self.edges.len(), 0);
        Ok(())
    }

    /// Removes `rows` if they are the newest, and otherwise leaves them without edges or supply.
    pub fn clear_rows(&mut self, rows: Range<usize>) {
        if rows.is_empty() {
            return;
        }
        let edges = self.rows[rows.start].start as usize..self.rows[rows.end - 1].end as usize;
        if edges.end == self.edges.len() {
            self.edges.truncate(edges.start);
            self.flow.truncate(edges.start);
            self.rows.truncate(rows.start);
        } else {
            self.flow[edges].fill(0);
            self.rows[rows].fill(Row { start: 0, end: 0, supply: 0 });
        }
    }

    /// Shuffles the edges of each row, before there is any flow.
    pub fn shuffle_edges(&mut self, mut tie_breaker: TieBreaker) {
        self.rows.iter().for_each(|row| tie_breaker.shuffle(&mut self.edges[row.span()]));
    }

    /// How many rows have their cheapest edge at `prices` in each category.
    pub fn count_argmins(&self, prices: &[f64]) -> Vec<i64> {
        let mut counts = vec![0; prices.len()];
        for row in &self.rows {
            let edges = &self.edges[row.span()];
            counts[edges[TwoSmallest::find(edges, prices).index].head as usize] += row.supply;
        }
        counts
    }

    /// Replaces the flow by one that sends each row along its cheapest edge at `prices`.
    pub fn assign_argmins(&mut self, prices: &[f64]) -> Result<()> {
        self.flow.clear();
        self.resize_flow()?;
        for row in self.rows.iter().filter(|row| row.supply > 0) {
            self.flow[row.span()][TwoSmallest::find(&self.edges[row.span()], prices).index] =
                row.supply;
        }
        Ok(())
    }

    /// A graph of rows without edges, each of which has a slot for `slot_len` edges.
    pub fn with_slots(row_count: usize, slot_len: usize) -> Result<Self> {
        let mut graph = Self::default();
        graph.reserve(row_count, row_count.saturating_mul(slot_len))?;
        for row in 0..row_count {
            graph.push(1, std::iter::repeat_n((0, 0.0), slot_len));
            graph.rows[row].end = graph.rows[row].start;
        }
        Ok(graph)
    }

    /// The slots of a graph from [`with_slots`](Self::with_slots), in chunks of `row_count` rows.
    pub fn chunk_slots(
        &mut self,
        row_count: usize,
        slot_len: usize,
    ) -> impl Iterator<Item = Slots<'_>> {
        let chunks =
            self.rows.chunks_mut(row_count).zip(self.edges.chunks_mut(row_count * slot_len));
        chunks.map(move |(rows, edges)| Slots { rows, edges, slot_len })
    }

    /// Puts new edges in the slot of `row`, while the graph has no flow.
    pub fn replace_row(&mut self, row: usize, slot_len: usize, edges: &[(usize, f64)]) {
        self.rows[row].start = (row * slot_len) as u32;
        Slots { rows: &mut self.rows, edges: &mut self.edges, slot_len }.fill(row, edges);
    }
}

/// Consecutive rows with a fixed capacity for edges, which one thread can fill.
pub(crate) struct Slots<'a> {
    rows: &'a mut [Row],
    edges: &'a mut [Edge],
    slot_len: usize,
}

impl Slots<'_> {
    pub fn fill(&mut self, index: usize, edges: &[(usize, f64)]) {
        let slot = &mut self.edges[index * self.slot_len..][..self.slot_len];
        for (edge, &(head, cost)) in slot[..edges.len()].iter_mut().zip(edges) {
            (edge.head, edge.cost) = (head as u32, cost);
        }
        self.rows[index].end = self.rows[index].start + edges.len() as u32;
    }
}
