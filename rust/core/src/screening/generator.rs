//! Reads the rows of an anchor again, when the flow needs edges that the scan has pruned.
//!
//! It reads only the column that the flow needs, if the source can. Otherwise it reads whole
//! rows, and one read serves the nearest categories too.

use std::hint::select_unpredictable;

use super::active_set::ActiveSet;
use super::anchor_index::AnchorIndex;
use super::arc_table::ArcTable;
use super::hungarian;
use super::noise::NoiseTable;
use super::reader::{AnchorRows, Candidate, Selection};
use super::scan::ActiveEdge;
use crate::Result;
use crate::flow::{FlowStatus, Graph};
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{CompensatedSum, TOLERANCE};
use crate::runtime::try_vec;
use crate::simd::PairTable;

/// The first read of a pair keeps the move of one row in this many.
const ROWS_PER_MOVE: usize = 32;

/// The number of moves grows by this factor with each further read.
const QUOTA_GROWTH: usize = 4;

pub(crate) struct Generator<'a> {
    pub active_set: &'a mut ActiveSet,
    /// No pruned move costs less than these, noise included.
    pub thresholds: PairTable,
    /// At `a * k + b`, the number of times that the flow has needed the pruned moves of that pair.
    pub read_counts: Vec<u32>,
    /// By how much the prices may violate `thresholds`.
    pub(super) threshold_tolerance: f64,
    pub(super) context: Context<'a>,
    costs: &'a CostMatrix<'a>,
    noise: &'a NoiseTable,
    /// Each row's anchor in the low half. The high half is its index in the graph plus 1, or zero.
    labels: &'a mut [i64],
    /// The number of rows that each row of `costs` stands for.
    supply: i64,
    /// Both are empty until the first read. An anchor's rows are listed when it is first read.
    index: AnchorIndex,
    anchors: Vec<AnchorRows>,
}

impl<'a> Generator<'a> {
    /// `labels` are the anchors of the rows of `costs`, each of which stands for `supply` rows. With
    /// a supply of 1, the rows of the active set must be rows of `costs`.
    pub fn new(
        active_set: &'a mut ActiveSet,
        thresholds: PairTable,
        (costs, supply): (&'a CostMatrix<'a>, i64),
        noise: &'a NoiseTable,
        labels: &'a mut [i64],
        context: Context<'a>,
    ) -> Self {
        let (read_counts, index, anchors) = Default::default();
        Self {
            active_set,
            thresholds,
            read_counts,
            threshold_tolerance: 0.0,
            context,
            costs,
            noise,
            labels,
            supply,
            index,
            anchors,
        }
    }

    /// Solves the flow on `graph`, to which it adds the pruned edges that the flow needs.
    pub fn solve(
        &mut self,
        bounds: &CountBounds,
        graph: &mut Graph,
        prices: &mut Vec<f64>,
    ) -> Result<FlowStatus> {
        let status = hungarian::solve(self, bounds, graph, prices)?;
        // Subtracting the costs of the new active rows would lose the small costs beside them.
        let (labels, scale) = (&*self.labels, self.costs.scale);
        let totals = self.anchors.iter().zip(&mut self.active_set.summary.fixed_totals);
        let row_count = self.anchors.iter().map(|anchor| anchor.entries.len()).sum();
        self.costs.limit_threads(row_count, self.context.runtime).parallel_fold(
            totals.filter(|(anchor, _)| !anchor.entries.is_empty()),
            || Ok(()),
            |(), (anchor, total)| {
                let mut sum = CompensatedSum::default();
                for (&row, entry) in anchor.rows.iter().zip(&anchor.entries) {
                    sum.add(select_unpredictable(
                        get_graph_row(labels[row]).is_none(),
                        entry * scale,
                        0.0,
                    ));
                }
                *total = sum;
                Ok(())
            },
        )?;
        Ok(status)
    }

    /// After an infeasible flow, solves again under bounds that admit its counts. The prices of the
    /// infeasible cut stopped rising with the others, so they are no estimate without this.
    pub fn solve_relaxed(
        &mut self,
        bounds: &CountBounds,
        graph: &mut Graph,
        prices: &mut Vec<f64>,
    ) -> Result<FlowStatus> {
        self.solve(&bounds.relax_to(&self.active_set.count_rows(graph)), graph, prices)
    }

    /// Drains `pairs`. Each read of a pair takes more edges, until its threshold is infinite.
    pub(super) fn generate_edges(
        &mut self,
        pairs: &mut Vec<(usize, usize)>,
        prices: &[f64],
        arcs: &mut ArcTable,
    ) -> Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        if self.anchors.is_empty() {
            self.index_rows()?;
        }
        pairs.sort_unstable();
        pairs.dedup();
        let Self { costs, noise, context: Context { runtime, .. }, .. } = *self;
        let (mut reads, mut row_count) = (Vec::new(), 0);
        for pairs in pairs.chunk_by(|a, b| a.0 == b.0) {
            let tail = pairs[0].0;
            if self.anchors[tail].rows.is_empty() {
                self.anchors[tail].rows = self.index.collect_rows(tail)?;
            }
            let selections = self.plan_selections(pairs, prices);
            let rows = std::mem::take(&mut self.anchors[tail]);
            let column_count = if costs.source.has_fast_columns() {
                selections.len()
            } else {
                costs.column_count()
            };
            self.context.record(|stats| stats.entries_read += rows.rows.len() * column_count);
            row_count += rows.rows.len();
            reads.push((tail, rows, selections));
        }
        pairs.clear();
        costs.limit_threads(row_count, runtime).parallel_fold(
            reads.iter_mut(),
            || Ok(()),
            |(), (tail, rows, selections)| {
                rows.select_moves(*tail, selections, costs, noise, runtime)
            },
        )?;
        for (tail, rows, selections) in reads {
            self.anchors[tail] = rows;
            for Selection { head, candidates, threshold, pruned_cost, .. } in selections {
                for candidate in candidates {
                    self.add_edge((tail, head), candidate, arcs)?;
                }
                self.thresholds[tail][head] = threshold;
                self.active_set.summary.pruned_costs[tail][head] = pruned_cost;
                arcs.set_threshold(tail, head, threshold + self.threshold_tolerance)?;
            }
        }
        Ok(())
    }

    /// Groups the rows by anchor, and links the active ones to the graph.
    fn index_rows(&mut self) -> Result<()> {
        let category_count = self.costs.column_count();
        self.read_counts = try_vec(0, category_count * category_count)?;
        self.anchors = vec![AnchorRows::default(); category_count];
        let second_anchors = &self.active_set.second_anchors;
        self.index =
            AnchorIndex::new(self.labels, second_anchors, category_count, self.context.runtime)?;
        if self.supply == 1 {
            for (index, &row) in self.active_set.rows.iter().enumerate() {
                self.labels[row] |= (index as i64 + 1) << 32;
            }
        }
        Ok(())
    }

    /// The selections for `pairs`, which share their tail. When reading ahead, other heads get a
    /// harmonic series of quotas, in the order of their reduced thresholds.
    fn plan_selections(&mut self, pairs: &[(usize, usize)], prices: &[f64]) -> Vec<Selection> {
        let (tail, category_count) = (pairs[0].0, self.costs.column_count());
        let (row_count, thresholds) = (self.anchors[tail].rows.len(), &self.thresholds[tail]);
        let read_counts = &mut self.read_counts[tail * category_count..][..category_count];
        let get_quota = |read_count| {
            (row_count / ROWS_PER_MOVE + 1).saturating_mul(QUOTA_GROWTH.saturating_pow(read_count))
        };
        // A scan's threshold includes an allowance and rounding errors, and no move may be missed. A
        // sample's moves below the threshold must not count, as the active rows stand for them.
        let tolerance = if self.supply == 1 { TOLERANCE } else { 0.0 };
        let select = |head: usize, quota: usize| {
            Selection::new(head, thresholds[head], tolerance, quota.min(row_count + 1))
        };
        // Whole rows are slow to read again, and the margins of the next scan need more of a sample
        // than its flow does.
        let reads_ahead = self.supply > 1 || !self.costs.source.has_fast_columns();
        let get_pair_quota = |head: usize| get_quota(read_counts[head] + u32::from(reads_ahead));
        let mut selections: Vec<_> =
            pairs.iter().map(|&(_, head)| select(head, get_pair_quota(head))).collect();
        if reads_ahead {
            let get_value = |j: usize| thresholds[j] + prices[j];
            let is_other = |&j: &usize| get_value(j).is_finite() && !pairs.contains(&(tail, j));
            let mut heads: Vec<_> = (0..category_count).filter(is_other).collect();
            heads.sort_by(|&a, &b| get_value(a).total_cmp(&get_value(b)));
            let max_quota = get_quota(0) * (2 + read_counts.iter().sum::<u32>() as usize);
            let ranked_heads = heads.into_iter().zip(2..=max_quota);
            selections.extend(ranked_heads.map(|(head, rank)| select(head, max_quota / rank)));
        }
        pairs.iter().for_each(|&(_, head)| read_counts[head] += 1);
        selections
    }

    /// Adds an edge to `graph`, with its row if that was fixed.
    fn add_edge(
        &mut self,
        (tail, head): (usize, usize),
        Candidate { row, own, entry, .. }: Candidate,
        arcs: &mut ArcTable,
    ) -> Result<()> {
        let (noise, scale) = (self.noise.get_row(self.costs.get_source_row(row)), self.costs.scale);
        let get_edge = |column, entry, anchor_entry| {
            ActiveEdge::new(column, entry, anchor_entry, scale, noise).to_graph_edge()
        };
        let ActiveSet { rows, entries, .. } = &mut *self.active_set;
        entries.try_reserve(2)?;
        let graph_row = match get_graph_row(self.labels[row]) {
            Some(graph_row) => graph_row,
            None => {
                let graph_row = arcs.graph.add_row(self.supply, get_edge(tail, own, own))?;
                rows.try_reserve(graph_row + 1 - rows.len())?;
                rows.resize(graph_row, 0);
                rows.push(row);
                entries.push(own);
                self.labels[row] |= (graph_row as i64 + 1) << 32;
                graph_row
            }
        };
        let (anchor, mut anchor_entry) = (self.labels[row] as u32, own);
        for (index, edge) in arcs.graph.iter_edges(graph_row) {
            if edge.head as usize == head {
                return Ok(());
            } else if edge.head == anchor {
                anchor_entry = entries[index as usize];
            }
        }
        entries.push(entry);
        arcs.add_edge(graph_row, get_edge(head, entry, anchor_entry))
    }
}

#[inline(always)]
fn get_graph_row(label: i64) -> Option<usize> {
    (label as u64 >> 32).checked_sub(1).map(|index| index as usize)
}
