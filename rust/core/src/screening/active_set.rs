//! The graph of the active rows.

use super::narrowing::SecondAnchor;
use super::scan::{ActiveRows, Summary};
use crate::Result;
use crate::flow::Graph;

/// What the rows and edges of a graph stand for. An edge of the graph costs its entry minus that of
/// its row's anchor, plus noise.
pub(crate) struct ActiveSet {
    pub summary: Summary,
    /// The index of each row of the graph. It is unspecified for one without supply.
    pub rows: Vec<usize>,
    /// The unscaled entry of each edge of the graph.
    pub entries: Vec<f64>,
    pub scale: f64,
    /// The rows whose pruned moves are also bounded from a category other than their anchor.
    pub(super) second_anchors: Vec<SecondAnchor>,
}

impl ActiveSet {
    /// Builds the graph of `parts`, in which each row has the given `supply`.
    pub fn new(
        summary: Summary,
        parts: Vec<ActiveRows>,
        supply: i64,
        scale: f64,
    ) -> Result<(Self, Graph)> {
        let row_count = parts.iter().map(|part| part.rows.len()).sum();
        let edge_count = parts.iter().map(|part| part.edges.len()).sum();
        let (mut graph, mut rows, mut entries) = (Graph::default(), Vec::new(), Vec::new());
        // Slack rows and a few generated ones must not make the whole graph move.
        let reserve = |count: usize| count + count / 8 + 2 * summary.anchor_counts.len();
        graph.reserve(reserve(row_count), reserve(edge_count))?;
        rows.try_reserve(reserve(row_count))?;
        entries.try_reserve(reserve(edge_count))?;
        for part in parts {
            for (row, edges) in part.iter() {
                graph.push(supply, edges.iter().map(|edge| edge.to_graph_edge()));
                rows.push(row);
            }
            entries.extend(part.edges.iter().map(|edge| edge.entry));
        }
        Ok((Self { summary, rows, entries, scale, second_anchors: Vec::new() }, graph))
    }

    /// The rows of each category that are not in `graph`.
    pub fn count_fixed_rows(&self, graph: &Graph) -> Vec<i64> {
        let mut counts = self.summary.anchor_counts.clone();
        graph.rows.iter().filter(|row| row.supply > 0).for_each(|row| {
            counts[graph.edges[row.span().start].head as usize] -= row.supply;
        });
        counts
    }

    /// Each `(supply, anchor, category, amount)` in which the flow differs from the anchors.
    pub fn iter_moves(graph: &Graph) -> impl Iterator<Item = (i64, usize, usize, i64)> {
        graph.rows.iter().flat_map(move |row| {
            let get_head = |edge: usize| graph.edges[edge].head as usize;
            let moved = row.span().skip(1).filter(|&edge| graph.flow[edge] > 0);
            moved.map(move |edge| {
                (row.supply, get_head(row.span().start), get_head(edge), graph.flow[edge])
            })
        })
    }

    /// The number of rows in each category, under the flow of `graph`.
    pub fn count_rows(&self, graph: &Graph) -> Vec<i64> {
        let mut counts = self.count_fixed_rows(graph);
        for (edge, flow) in graph.edges.iter().zip(&graph.flow) {
            // The edge of a cleared slack row may lead to the sink.
            if let Some(count) = counts.get_mut(edge.head as usize) {
                *count += flow;
            }
        }
        counts
    }
}
