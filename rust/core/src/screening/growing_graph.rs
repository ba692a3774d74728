//! A graph whose rows get further edges while a flow is solved on it.
//!
//! A [`Graph`] stores the edges of a row contiguously, so each addition would move the row. Here the
//! added edges form a linked list for each row, and indices are stable until the flow is solved.

use crate::Result;
use crate::flow::{Edge, Graph};
use crate::runtime::{try_collect, try_resize};

/// The end of a list.
const NO_EDGE: u32 = u32::MAX;

pub(super) struct GrowingGraph<'a> {
    graph: &'a mut Graph,
    /// The size of the graph before anything was added.
    initial_row_count: usize,
    initial_edge_count: usize,
    /// The last added edge of each row. It is empty until there is one.
    last_edges: Vec<u32>,
    /// For each added edge, the previous one of its row.
    previous_edges: Vec<u32>,
}

impl<'a> GrowingGraph<'a> {
    pub fn new(graph: &'a mut Graph) -> Self {
        let (initial_row_count, initial_edge_count) = (graph.rows.len(), graph.edges.len());
        Self {
            graph,
            initial_row_count,
            initial_edge_count,
            last_edges: Vec::new(),
            previous_edges: Vec::new(),
        }
    }

    pub fn edge_count(&self) -> usize {
        self.graph.edges.len()
    }

    #[inline(always)]
    pub fn get_edge(&self, edge: u32) -> Edge {
        self.graph.edges[edge as usize]
    }

    #[inline(always)]
    pub fn get_flow(&self, edge: u32) -> i64 {
        self.graph.flow[edge as usize]
    }

    #[inline(always)]
    pub fn move_flow(&mut self, from: u32, to: u32, amount: i64) {
        self.graph.flow[from as usize] -= amount;
        self.graph.flow[to as usize] += amount;
    }

    /// The edges of `row`, with their indices.
    #[inline(always)]
    pub fn iter_edges(&self, row: usize) -> impl Iterator<Item = (u32, Edge)> {
        let (mut span, mut added) = (self.graph.rows[row].span(), self.iter_added_edges(row));
        std::iter::from_fn(move || {
            let edge = span.next().or_else(|| added.next())?;
            Some((edge as u32, self.graph.edges[edge]))
        })
    }

    #[inline(always)]
    fn iter_added_edges(&self, row: usize) -> impl Iterator<Item = usize> {
        let get_index = |&edge: &u32| (edge != NO_EDGE).then_some(edge as usize);
        std::iter::successors(self.last_edges.get(row).and_then(get_index), move |edge| {
            get_index(&self.previous_edges[edge - self.initial_edge_count])
        })
    }

    /// Adds a row whose `supply` flows along `edge`, a `(category, cost)`, and returns its index.
    pub fn add_row(&mut self, supply: i64, edge: (usize, f64)) -> Result<usize> {
        self.graph.reserve(1, 0)?;
        self.graph.push(supply, []);
        let row = self.graph.rows.len() - 1;
        let edge = self.add_edge(row, edge)?;
        self.graph.flow[edge as usize] = supply;
        Ok(row)
    }

    /// Adds an edge without flow to `row`, and returns its index.
    pub fn add_edge(&mut self, row: usize, (head, cost): (usize, f64)) -> Result<u32> {
        let edge = self.edge_count() as u32;
        self.graph.reserve(0, 1)?;
        self.graph.edges.push(Edge { cost, head: head as u32, row: row as u32 });
        self.graph.resize_flow()?;
        if self.last_edges.len() <= row {
            try_resize(&mut self.last_edges, 2 * self.graph.rows.len(), NO_EDGE)?;
        }
        self.previous_edges.try_reserve(1)?;
        self.previous_edges.push(std::mem::replace(&mut self.last_edges[row], edge));
        Ok(edge)
    }

    /// Makes the edges of each row contiguous again, in the order in which they were added.
    /// `entries` has an element for each edge, and moves with them.
    pub fn finish(self, entries: &mut Vec<f64>) -> Result<()> {
        let start = self.initial_edge_count;
        let edges = try_collect(self.graph.edges.drain(start..))?;
        let flow = try_collect(self.graph.flow.drain(start..))?;
        let added_entries = try_collect(entries.drain(start..))?;
        let (mut indices, mut row_edges) = (Vec::new(), Vec::new());
        let added_rows = try_collect(self.graph.rows.drain(self.initial_row_count..))?;
        for row in 0..self.last_edges.len().min(self.initial_row_count + added_rows.len()) {
            if let Some(index) = row.checked_sub(self.initial_row_count) {
                self.graph.push(added_rows[index].supply, []);
            }
            indices.clear();
            indices.extend(self.iter_added_edges(row).map(|edge| edge - start));
            if indices.is_empty() {
                continue;
            }
            indices.reverse();
            let old_span = self.graph.rows[row].span();
            entries.try_reserve(old_span.len() + indices.len())?;
            entries.extend_from_within(old_span);
            let first_added = entries.len();
            entries.extend(indices.iter().map(|&index| added_entries[index]));
            row_edges.clear();
            row_edges.extend(
                indices.iter().map(|&index| (edges[index].head as usize, edges[index].cost)),
            );
            self.graph.extend_row(row, &row_edges)?;
            for (slot, &index) in self.graph.flow[first_added..].iter_mut().zip(&indices) {
                *slot = flow[index];
            }
        }
        Ok(())
    }
}
