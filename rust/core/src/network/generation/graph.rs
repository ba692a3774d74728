//! The graph of the active rows and their listed edges.

use super::Generation;
use crate::Result;
use crate::network::{Flow, Instance};

impl Generation<'_> {
    #[inline(always)]
    pub(super) fn get_graph_row(&self, row: usize) -> Option<usize> {
        (self.graph_rows[row] as usize).checked_sub(1)
    }

    /// Adds `(column, cost)` edges to `row`, after its assigned ones if it is not yet active.
    pub(super) fn add_edges(&mut self, row: usize, edges: &mut Vec<(usize, f64)>) -> Result<()> {
        let Instance { rows, costs, reject_column, .. } = self.instance;
        let (first_leaf, graph_row) = (self.instance.get_first_leaf(row), self.get_graph_row(row));
        let (label_count, amount) = (rows.get_label_count(row), rows.get_amount(row));
        if graph_row.is_none() {
            let assigned = rows.iter_flows(&self.flows, row);
            edges.splice(..0, assigned.map(|flow| (flow.label as usize, flow.cost)));
        }
        // An edge carries one label, so a row needs a parallel edge for each that it may reject.
        let mut reject_edges = edges.iter().filter(|edge| Some(edge.0) == *reject_column);
        if let Some(&edge) = reject_edges.next() {
            let missing_count = label_count - 1 - reject_edges.count();
            edges.extend(std::iter::repeat_n(edge, missing_count));
        }
        let span = graph_row.map_or(0..0, |row| self.graph.rows[row].span());
        let base = if span.is_empty() { edges[0].1 } else { self.edge_costs[span.start] };
        self.edge_costs.try_reserve(span.len() + edges.len())?;
        self.edge_costs.extend_from_within(span);
        self.edge_costs.extend(edges.iter().map(|&(_, cost)| cost));
        let noise = self.noise.get_row(costs.get_source_row(row));
        for (head, cost) in edges.iter_mut() {
            (*head, *cost) = (first_leaf + *head, (*cost - base) + noise.get(*head));
        }
        if let Some(graph_row) = graph_row {
            return self.graph.extend_row(graph_row, edges);
        }
        let first_edge = self.graph.edges.len();
        self.graph.reserve(1, edges.len())?;
        self.graph.push(rows.get_supply(row), edges.iter().copied());
        self.graph.resize_flow()?;
        self.graph.flow[first_edge..][..label_count].fill(amount);
        edges[..label_count].iter().for_each(|&(leaf, _)| self.fixed_counts[leaf] -= amount);
        self.active_rows.try_reserve(1)?;
        self.active_rows.push(row);
        self.graph_rows[row] = self.active_rows.len() as u32;
        if rows.has_distinct_labels() {
            self.graph.unit_capacity_row_count = self.active_rows.len();
        }
        Ok(())
    }

    /// The cost plus price of an edge of the graph.
    #[inline(always)]
    pub(super) fn get_value(&self, edge: usize) -> f64 {
        self.graph.edges[edge].cost + self.prices[self.graph.edges[edge].head as usize]
    }

    /// Copies the flow of the graph to the rows, in order of value.
    pub(super) fn store_flows(&mut self) {
        let (mut edges, mut flows) = (Vec::new(), Vec::new());
        for (index, &row) in self.active_rows.iter().enumerate() {
            edges.clear();
            edges.extend(self.graph.iter_assigned(index));
            edges.sort_unstable_by(|&a, &b| self.get_value(a).total_cmp(&self.get_value(b)));
            flows.clear();
            flows.extend(edges.iter().map(|&edge| Flow {
                label: i64::from(self.graph.edges[edge].head)
                    - self.instance.get_first_leaf(row) as i64,
                amount: self.graph.flow[edge],
                cost: self.edge_costs[edge],
            }));
            self.flows.write_row(row, self.instance.rows.get_label_count(row), &flows);
        }
    }

    /// The largest value among the edges of a row of the graph that carry flow, and the least among
    /// those that could carry more.
    #[inline(always)]
    pub(super) fn get_value_range(&self, row: usize) -> [f64; 2] {
        let capacity = self.graph.get_edge_capacity(row).min(self.graph.rows[row].supply);
        let (mut max, mut min) = (f64::MIN, f64::INFINITY);
        for edge in self.graph.rows[row].span() {
            let (flow, value) = (self.graph.flow[edge], self.get_value(edge));
            max = if (flow > 0) & (value > max) { value } else { max };
            min = if (flow < capacity) & (value < min) { value } else { min };
        }
        [max, min]
    }
}
