//! Pricing: reading rows again, for the cheapest edges that the graph does not list.

use super::{Generation, Request};
use crate::network::margins::Gap;
use crate::network::reader::{Buffers, PricedEdge, PricedRow, Reader};
use crate::network::{Flow, ROW_VISIT_COST};
use crate::numeric::bound_slack;
use crate::runtime::{split_range, try_collect};
use crate::{Result, RowSelection};

/// With this many labels for each leaf, lists of half the length reach enough neighbors.
const MANY_LABELS_PER_LEAF: usize = 64;

/// After this many doublings, a list is longer than any row.
const MAX_DOUBLING_COUNT: usize = 30;

const NO_COLUMN: usize = usize::MAX;

impl<'a> Generation<'a> {
    /// Adds the cheapest unlisted edges of the requested rows to the graph. Lists double every
    /// second `round`, so they are complete in the end.
    pub(super) fn list_edges(
        &mut self,
        requests: &[Request],
        cut: Option<&[bool]>,
        round: usize,
    ) -> Result<()> {
        let (instance, (min_length, max_length)) = (self.instance, self.tuning.list_length);
        let length = match instance.costs.column_count() {
            _ if instance.rows.count_labels() >= MANY_LABELS_PER_LEAF * instance.leaf_count() => {
                min_length.div_ceil(2)
            }
            column_count if column_count <= max_length => column_count,
            _ => min_length,
        };
        let lengths = (1, length << (round / 2).saturating_sub(1).min(MAX_DOUBLING_COUNT));
        let rows = try_collect(requests.iter().map(|&(row, _)| row))?;
        // Each row ends with its new slack, in the form of an edge without a column.
        let results = self.read_unlisted(
            &self.build_reader(cut)?,
            &rows,
            |index, mut row, max_value, edges, results| {
                let next = row.take_cheapest(lengths, max_value + requests[index].1, edges);
                results.extend(edges.iter().map(|edge| (edge.column, edge.cost)));
                results.push((NO_COLUMN, next - max_value));
            },
        )?;
        let mut edges = Vec::new();
        for (&row, results) in rows.iter().zip(results.split_inclusive(|edge| edge.0 == NO_COLUMN))
        {
            edges.clear();
            edges.extend_from_slice(results);
            if let (Some((_, slack)), None) = (edges.pop(), cut) {
                self.slacks[row] = bound_slack(slack, self.find_max_cost(row));
            }
            self.add_edges(row, &mut edges)?;
        }
        Ok(())
    }

    /// The cheapest unlisted move of each of `rows` that has one, out of `cut` if there is one.
    pub(super) fn find_gaps(&self, rows: &[usize], cut: Option<&[bool]>) -> Result<Vec<Gap>> {
        self.read_unlisted(&self.build_reader(cut)?, rows, |_, priced, max_value, _, gaps| {
            let row = priced.index;
            gaps.extend(priced.find_cheapest().zip(self.find_tail(row, cut)).map(
                |(edge, tail)| {
                    let head = self.instance.get_first_leaf(row) + edge.column;
                    Gap { row, leaves: [tail as u32, head as u32], value: edge.value - max_value }
                },
            ));
        })
    }

    /// Reads `rows` at the prices of `reader`, and collects what `visit` appends for each. It gets
    /// the row without its listed and assigned edges, and the largest value among the assigned.
    fn read_unlisted<T: Send>(
        &self,
        reader: &Reader,
        rows: &[usize],
        visit: impl Fn(usize, PricedRow, f64, &mut Vec<PricedEdge>, &mut Vec<T>) + Sync,
    ) -> Result<Vec<T>> {
        let instance = self.instance;
        let task_rows = instance.count_task_rows().div_ceil(8);
        let parts =
            instance.limit_threads(ROW_VISIT_COST * rows.len(), self.runtime).parallel_map(
                split_range(0..rows.len(), task_rows),
                |(buffers, edges): &mut (Buffers, Vec<PricedEdge>), mut indices| {
                    let mut results = Vec::new();
                    reader.read(
                        RowSelection::Indices(&rows[indices.clone()]),
                        buffers,
                        |mut row| {
                            let max_value = self.exclude_known_edges(&mut row);
                            edges.clear();
                            visit(indices.next().unwrap_or(0), row, max_value, edges, &mut results);
                            Ok(())
                        },
                    )?;
                    Ok(results)
                },
            )?;
        try_collect(parts.into_iter().flatten())
    }

    fn exclude_known_edges(&self, row: &mut PricedRow) -> f64 {
        let (first_leaf, mut max_value) = (self.instance.get_first_leaf(row.index), f64::MIN);
        for Flow { label, cost, .. } in self.instance.rows.iter_flows(&self.flows, row.index) {
            let column = label as usize;
            row.exclude(column);
            max_value =
                max_value.max(cost + self.prices[first_leaf + column] + row.noise.get(column));
        }
        let listed = self.get_graph_row(row.index).map_or(&[][..], |row| self.graph.get_edges(row));
        listed.iter().for_each(|edge| row.exclude(edge.head as usize - first_leaf));
        max_value
    }

    /// A reader that takes no edge into `cut`.
    fn build_reader(&self, cut: Option<&[bool]>) -> Result<Reader<'a>> {
        Reader::new(self.instance, self.noise, |leaf| match cut.is_some_and(|cut| cut[leaf]) {
            true => f64::INFINITY,
            false => self.prices[leaf],
        })
    }
}
