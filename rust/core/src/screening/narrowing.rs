//! Prunes more edges of a scan, before the flow is solved.
//!
//! A margin around better prices can be narrower. Also, any kept edge of a row can bound its others,
//! as the anchor does. A row that is near a group of similar categories keeps an edge to all of them,
//! although its second choice *dominates* most: they cost more than it by the margin of their pair.

use fearless_simd::{Level, Simd, dispatch};

use super::Filter;
use super::noise::NoiseTable;
use super::scan::{ActiveEdge, ActiveRows, Scan, update_bound};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::CompensatedSum;
use crate::simd::PairTable;
use crate::{Result, Runtime};

/// A row whose edge into `category` bounds some of its pruned edges.
#[derive(Clone, Copy)]
pub(crate) struct SecondAnchor {
    pub row: usize,
    pub category: usize,
}

/// What narrowing one part adds to a scan.
#[derive(Clone, Default)]
struct PartSummary {
    fixed_totals: Vec<CompensatedSum>,
    second_anchors: Vec<SecondAnchor>,
}

impl Scan {
    /// Prunes the edges that reach the thresholds of `filter` from an anchor or a second choice.
    pub(super) fn narrow(
        self,
        mut filter: Filter,
        costs: &CostMatrix,
        noise: &NoiseTable,
        runtime: Runtime,
    ) -> Result<(Self, Vec<SecondAnchor>)> {
        let runtime = self.limit_threads(runtime);
        let Self { mut summary, mut parts, thresholds } = self;
        filter.thresholds.merge(&thresholds);
        let narrower = Narrower { filter: &filter, costs, noise };
        let mut part_summaries = vec![PartSummary::default(); parts.len()];
        let pruned_costs = runtime.parallel_fold(
            parts.iter_mut().zip(&mut part_summaries),
            || PairTable::new(costs.column_count()),
            |pruned_costs, (part, part_summary)| {
                dispatch!(Level::new(), simd => narrower.narrow_part(simd, part, part_summary, pruned_costs))
            },
        )?;
        pruned_costs.iter().for_each(|pruned_costs| summary.pruned_costs.merge(pruned_costs));
        let mut second_anchors = Vec::new();
        for part in part_summaries {
            summary
                .fixed_totals
                .iter_mut()
                .zip(part.fixed_totals)
                .for_each(|(sum, total)| sum.merge(total));
            second_anchors.try_reserve(part.second_anchors.len())?;
            second_anchors.extend(part.second_anchors);
        }
        Ok((Self::new(summary, parts, &filter.thresholds, noise.amplitude)?, second_anchors))
    }
}

struct Narrower<'a> {
    filter: &'a Filter,
    costs: &'a CostMatrix<'a>,
    noise: &'a NoiseTable,
}

impl Narrower<'_> {
    /// Removes edges in place, and then the rows that have only their anchor.
    #[inline(always)]
    fn narrow_part<S: Simd>(
        &self,
        simd: S,
        ActiveRows { rows, edges }: &mut ActiveRows,
        summary: &mut PartSummary,
        pruned_costs: &mut PairTable,
    ) -> Result<()> {
        let (Filter { thresholds, prices, .. }, scale) = (self.filter, self.costs.scale);
        summary.fixed_totals.resize(prices.len(), CompensatedSum::default());
        let (mut start, mut row_count, mut edge_count) = (0, 0, 0);
        for index in 0..rows.len() {
            let ((row, len), own) = (rows[index], edges[start]);
            let (anchor, mut end) = (own.column as usize, edge_count + 1);
            edges[edge_count] = own;
            for index in start + 1..start + len as usize {
                let (edge, head) = (edges[index], edges[index].column as usize);
                if edge.noisy_cost - own.noisy_cost < thresholds[anchor][head] {
                    (edges[end], end) = (edge, end + 1);
                } else {
                    update_bound(
                        simd,
                        &mut pruned_costs[anchor][head],
                        [own.entry, edge.entry],
                        scale,
                    );
                }
            }
            start += len as usize;
            let alternatives = &mut edges[edge_count + 1..end];
            if alternatives.is_empty() {
                summary.fixed_totals[anchor].add(own.entry * scale);
                continue;
            }
            if alternatives.len() > 1 {
                let dominated_count = self.prune_dominated(simd, row, alternatives, pruned_costs);
                if dominated_count > 0 {
                    let category = alternatives[0].column as usize;
                    summary.second_anchors.try_reserve(1)?;
                    summary.second_anchors.push(SecondAnchor { row, category });
                    end -= dominated_count;
                }
            }
            rows[row_count] = (row, (end - edge_count) as u32);
            (row_count, edge_count) = (row_count + 1, end);
        }
        rows.truncate(row_count);
        edges.truncate(edge_count);
        Ok(())
    }

    /// Moves the cheapest of `edges` to the front, followed by those that it does not dominate, and
    /// returns the number of the others.
    #[inline(always)]
    fn prune_dominated<S: Simd>(
        &self,
        simd: S,
        row: usize,
        edges: &mut [ActiveEdge],
        pruned_costs: &mut PairTable,
    ) -> usize {
        let (Filter { thresholds, prices, .. }, scale) = (self.filter, self.costs.scale);
        let values = edges.iter().map(|edge| edge.noisy_cost + prices[edge.column as usize]);
        let cheapest = values.enumerate().fold((0, f64::INFINITY), |min, next| {
            std::hint::select_unpredictable(next.1 < min.1, next, min)
        });
        edges.swap(0, cheapest.0);
        let (own, tail) = (edges[0].entry, edges[0].column as usize);
        let (noise, mut end) = (self.noise.get_row(self.costs.get_source_row(row)), 1);
        let (thresholds, pruned_costs) = (&thresholds[tail], &mut pruned_costs[tail]);
        for index in 1..edges.len() {
            let (edge, head) = (edges[index], edges[index].column as usize);
            if noise.get_move_cost((tail, own), (head, edge.entry), scale) < thresholds[head] {
                (edges[end], end) = (edge, end + 1);
            } else {
                update_bound(simd, &mut pruned_costs[head], [own, edge.entry], scale);
            }
        }
        edges.len() - end
    }
}
