//! Column generation: a flow on the cheapest edges of some rows, until no other edge can improve it.
//!
//! A scan gives each row its cheapest labels, and its *slack*: the least reduced cost of a move along
//! an edge that is not in the graph. Rows of small slack become *active*, and list their cheapest
//! edges. After each flow, only the rows whose slack the change of prices may have used up are read
//! again.

mod graph;
mod group_gaps;
mod pricing;
mod scan;
mod slacks;

use super::margins::Margins;
use super::{Flows, Instance, contraction};
use crate::flow::{FlowStatus, Graph};
use crate::model::context::Context;
use crate::numeric::{bound_slack, bound_value_error, hash, max_magnitude};
use crate::runtime::{try_collect, try_zeroed_vec};
use crate::screening::{Noise, NoiseTable};
use crate::{Phase, Result, Runtime, Tuning};

/// Flows that are optimal up to rounding and noise.
pub(super) struct Proposal {
    pub flows: Flows,
    /// The price of each node of the tree.
    pub prices: Vec<f64>,
    /// For each row, a lower bound on the reduced costs of its moves, after `slack_error`.
    pub slacks: Vec<f64>,
    pub slack_error: f64,
    /// The supply that each leaf receives.
    pub counts: Vec<i64>,
    pub noise_amplitude: f64,
}

/// A row, and the reduced cost up to which it lists edges.
type Request = (usize, f64);

pub(super) struct Generation<'a> {
    instance: &'a Instance<'a>,
    runtime: Runtime<'a>,
    tuning: &'a Tuning,
    noise: &'a NoiseTable,
    noise_amplitude: f64,
    pub prices: Vec<f64>,
    flows: Flows,
    slacks: Vec<f64>,
    /// The supply of the rows outside the graph, at each leaf.
    fixed_counts: Vec<i64>,
    /// An edge costs its entry minus that of its row's first edge, plus noise.
    graph: Graph,
    /// The scaled entry of each edge.
    edge_costs: Vec<f64>,
    /// The row of the instance for each row of the graph, and the inverse plus 1, or zero.
    active_rows: Vec<usize>,
    graph_rows: Vec<u32>,
}

impl<'a> Generation<'a> {
    /// Scans the rows at `prices`.
    pub fn new(
        instance: &'a Instance<'a>,
        prices: Vec<f64>,
        (noise, table): (Noise, &'a NoiseTable),
        context: Context<'a>,
    ) -> Result<Self> {
        let rows = &instance.rows;
        let mut generation = Self {
            instance,
            runtime: context.runtime,
            tuning: context.tuning,
            noise: table,
            noise_amplitude: noise.amplitude,
            prices,
            flows: Flows::allocate(rows.len, rows.width.max(1))?,
            slacks: try_zeroed_vec(rows.len)?,
            fixed_counts: Vec::new(),
            graph: Graph::default(),
            edge_costs: Vec::new(),
            active_rows: Vec::new(),
            graph_rows: try_zeroed_vec(rows.len)?,
        };
        context.enter_phase(Phase::Scan);
        context.record_scan(instance.costs.entry_count());
        generation.scan_rows()?;
        Ok(generation)
    }

    /// Solves the flow until at most `tolerance` rows have a better edge, and returns the cut that
    /// proves it infeasible, if there is one.
    pub fn solve(
        &mut self,
        mut margins: Margins,
        tolerance: usize,
        context: Context,
    ) -> Result<Option<Vec<bool>>> {
        let instance = self.instance;
        context.enter_phase(Phase::Flow);
        let get_gap = |row: usize| self.find_tail(row, None).map(|tail| (tail, self.slacks[row]));
        let mut requests =
            self.select_rows(&margins.find_quantiles(instance.rows.len, get_gap)?)?;
        let mut cut = None;
        for round in 0.. {
            self.list_edges(&requests, cut.as_deref(), round)?;
            // Rounds that reused one random order would favor some rows among ties.
            let context = Context { seed: context.seed.map(|seed| hash(seed, round)), ..context };
            let mut rows;
            (cut, rows) = self.solve_flow(context)?;
            if let Some(cut) = &cut {
                rows = self.filter_rows(|this, row, &mut slack| {
                    (slack < f64::INFINITY && this.find_tail(row, Some(cut)).is_some())
                        .then_some(row)
                })?;
            }
            context.record(|stats| {
                stats.entries_read += (requests.len() + rows.len()) * instance.get_row_len()
            });
            let gaps = self.find_gaps(&rows, cut.as_deref())?;
            requests = match cut {
                Some(_) => margins.select_cut_gaps(&gaps)?,
                None => match self.store_slacks(&rows, &gaps)? {
                    (count, violations) if count > tolerance => {
                        margins.select_violations(&gaps, &violations)?
                    }
                    _ => Vec::new(),
                },
            };
            if requests.is_empty() {
                break;
            }
        }
        context.record_kept_edges(self.graph.rows.iter().map(|row| row.span().len()).sum());
        Ok(cut)
    }

    /// Solves the flow on the graph, and lowers each slack by the most that the change of prices can
    /// have taken. It returns an infeasible cut, and the rows that have no slack left.
    fn solve_flow(&mut self, context: Context) -> Result<(Option<Vec<bool>>, Vec<usize>)> {
        let (instance, column_count) = (self.instance, self.instance.costs.column_count());
        let mut increases =
            try_collect(self.prices[..instance.leaf_count()].iter().map(|price| -price))?;
        let old_values =
            try_collect((0..self.active_rows.len()).map(|row| self.get_value_range(row)[0]))?;
        let status = contraction::solve_flow(
            &instance.arcs,
            &mut self.graph,
            &self.fixed_counts,
            &mut self.prices,
            instance.rows.weights.is_some(),
            context,
        )?;
        let error = bound_value_error(
            max_magnitude(&increases) + max_magnitude(&self.prices[..increases.len()]),
        );
        increases.iter_mut().zip(&self.prices).for_each(|(increase, price)| *increase += price);
        // The unlisted edges of a group have all increased by at least its least increase.
        let min_increases = increases
            .chunks(column_count.max(1))
            .map(|increases| increases.iter().copied().fold(f64::INFINITY, f64::min));
        let min_increases = try_collect(min_increases)?;
        self.store_flows();
        for (index, (&row, old_value)) in self.active_rows.iter().zip(old_values).enumerate() {
            let (new_value, min_increase) =
                (self.get_value_range(index)[0], min_increases[instance.rows.get_group(row)]);
            let loss = (new_value - old_value - min_increase)
                + bound_value_error(new_value.abs() + old_value.abs());
            self.slacks[row] = bound_slack(self.slacks[row], 0.0) - (loss + error);
        }
        let rows = self.filter_rows(
            #[inline(always)]
            |this, row, slack| {
                if this.graph_rows[row] == 0 {
                    let group = instance.rows.get_group(row);
                    let (increases, mut increase) =
                        (&increases[group * column_count..], min_increases[group]);
                    for &label in this.flows.get_labels(row).iter().filter(|&&label| label >= 0) {
                        increase = if increases[label as usize] > increase {
                            increases[label as usize]
                        } else {
                            increase
                        };
                    }
                    *slack = bound_slack(*slack, 0.0) - ((increase - min_increases[group]) + error);
                }
                (*slack < 0.0).then_some(row)
            },
        )?;
        Ok((if let FlowStatus::Infeasible { cut } = status { Some(cut) } else { None }, rows))
    }

    /// The leaf of the label that a row is most likely to give up, among those in `cut`.
    #[inline(always)]
    fn find_tail(&self, row: usize, cut: Option<&[bool]>) -> Option<usize> {
        let (first_leaf, mut tail) = (self.instance.get_first_leaf(row), None);
        for flow in self.instance.rows.iter_flows(&self.flows, row) {
            let leaf = first_leaf + flow.label as usize;
            tail = if cut.is_none_or(|cut| cut[leaf]) { Some(leaf) } else { tail };
        }
        tail
    }

    /// The result of a successful [`solve`](Self::solve).
    pub fn into_proposal(mut self) -> Proposal {
        for (index, &row) in self.active_rows.iter().enumerate() {
            // The costs of the graph are rounded differences from that of the row's first edge.
            let [max, min] = self.get_value_range(index);
            self.slacks[row] = self.slacks[row].min(bound_slack(min - max, max));
        }
        let Self {
            flows, prices, slacks, fixed_counts: mut counts, graph, noise_amplitude, ..
        } = self;
        graph.add_flows(&mut counts);
        let slack_error =
            noise_amplitude + bound_value_error(2.0 * max_magnitude(&prices[..counts.len()]));
        Proposal { flows, prices, slacks, slack_error, counts, noise_amplitude }
    }
}
