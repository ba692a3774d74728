//! How far the prices of the categories may move before the counts of a group change.

use super::Generation;
use crate::flow::Row;

impl Generation<'_> {
    /// For each group, the least reduced cost of a path between the nodes of two columns that moves
    /// some of its rows.
    pub fn find_group_gaps(&self) -> Vec<f64> {
        let (instance, tree, edges) = (self.instance, self.instance.arcs.tree, &self.graph.edges);
        let mut counts = self.fixed_counts.clone();
        self.graph.add_flows(&mut counts);
        let get_distance = |leaf: usize, is_open: bool| match is_open {
            true => (self.prices[leaf] - self.prices[tree.get_parent(leaf)]).abs(),
            false => f64::INFINITY,
        };
        let mut distances = vec![f64::INFINITY; counts.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (row, span) in self.graph.rows.iter().map(Row::span).enumerate() {
                for from in self.graph.iter_assigned(row) {
                    let tail = edges[from].head as usize;
                    let start =
                        distances[tail].min(get_distance(tail, counts[tail] > tree.lower[tail]));
                    for to in
                        span.clone().filter(|&to| to != from && !self.graph.is_saturated(row, to))
                    {
                        let distance = start + (self.get_value(to) - self.get_value(from)).max(0.0);
                        let shortest = &mut distances[edges[to].head as usize];
                        has_changed |= distance < *shortest;
                        *shortest = if distance < *shortest { distance } else { *shortest };
                    }
                }
            }
        }
        let mut gaps = vec![f64::INFINITY; instance.rows.group_count];
        let exits = (0..counts.len()).map(|leaf| {
            (
                leaf / tree.column_count,
                distances[leaf] + get_distance(leaf, counts[leaf] < tree.upper[leaf]),
            )
        });
        let slacks = self
            .slacks
            .iter()
            .enumerate()
            .map(|(row, &slack)| (instance.rows.get_group(row), slack));
        exits.chain(slacks).for_each(|(group, gap)| gaps[group] = gaps[group].min(gap));
        gaps
    }
}
