//! The simplex strategy, for few rows in each category.
//!
//! A [coarser problem](multiscale) gives prices. Each row lists its cheapest edges at those prices,
//! and the network simplex method solves the lists. A scan then adds the edges that have a negative
//! reduced cost, and the method continues from its basis until there are none.

mod clusters;
mod limits;
mod lists;
mod multiscale;

use super::generation::Proposal;
use super::{Flow, Flows, Instance, conflict};
use crate::flow::Graph;
use crate::flow::simplex::Simplex;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{PRICE_ERROR, max_magnitude, median};
use crate::runtime::{try_collect, try_vec};
use crate::{Phase, Result, Strategy, Tuning};
use limits::Limits;

/// With more rows for each category, samples and screening are faster.
const MAX_ROWS_PER_CATEGORY: usize = 32;

/// The problem itself, or a coarser one. Every row has a positive supply.
struct Level<'a> {
    costs: CostMatrix<'a>,
    supplies: Vec<i64>,
    has_distinct_labels: bool,
    /// Whether the last column stands for rejection, and so resembles no other.
    has_reject_column: bool,
    limits: Limits,
}

enum Outcome {
    /// The graph holds an optimal flow. The values are the dual variables of the rows.
    Optimal {
        graph: Graph,
        row_values: Vec<f64>,
    },
    Infeasible {
        cut: Vec<bool>,
    },
    /// A row has an invalid entry or too few edges.
    InvalidRow,
}

/// Whether this strategy can solve `instance`, and is the faster one.
pub(super) fn is_applicable(instance: &Instance, tuning: &Tuning) -> bool {
    let Instance { rows, arcs, reject_column, .. } = instance;
    let has_few_rows = rows.len <= MAX_ROWS_PER_CATEGORY * instance.leaf_count();
    let is_selected =
        tuning.forced_strategy.map_or(has_few_rows, |strategy| strategy == Strategy::Simplex);
    let is_supported = arcs.tree.penalties.are_linear()
        && !(rows.has_distinct_labels() && reject_column.is_some());
    rows.groups.is_none() && (rows.total_supply == 0 || (is_selected && is_supported))
}

/// Returns flows that are optimal up to rounding, starting from `prices` unless they are all zero.
/// It returns `None` for a row that is invalid or infeasible by itself.
pub(super) fn propose(
    instance: &Instance,
    prices: &[f64],
    context: Context,
) -> Result<Option<Proposal>> {
    let Instance { costs, rows, .. } = instance;
    let select_rows = |has_supply| {
        try_collect((0..rows.len).filter(|&row| (rows.get_supply(row) > 0) == has_supply))
    };
    let (active_rows, empty_rows) = (select_rows(true)?, select_rows(false)?);
    CostMatrix { sample: Some(&empty_rows), ..*costs }.check(0..empty_rows.len())?;
    let level = Level {
        costs: CostMatrix { sample: (!empty_rows.is_empty()).then_some(&active_rows), ..*costs },
        supplies: try_collect(active_rows.iter().map(|&row| rows.get_supply(row)))?,
        has_distinct_labels: rows.has_distinct_labels(),
        has_reject_column: instance.reject_column.is_some(),
        limits: Limits::new(&instance.arcs)?,
    };
    let mut prices = try_collect(prices.iter().copied())?;
    if max_magnitude(&prices) == 0.0 {
        context.enter_phase(Phase::Estimate);
        multiscale::estimate_prices(&level, &mut prices, context.nest())?;
    }
    let (graph, row_values) = match level.solve(&mut prices, context)? {
        Outcome::Optimal { graph, row_values } => (graph, row_values),
        Outcome::Infeasible { cut } => {
            return Err(conflict::diagnose_cut(instance, &cut, context.runtime));
        }
        Outcome::InvalidRow => return Ok(None),
    };
    level.price_closed_columns(&row_values, &mut prices, context)?;
    let mut flows = Flows::allocate(rows.len, rows.width.max(1))?;
    flows.labels.fill(super::flows::NO_LABEL);
    let (mut counts, mut row_flows) = (try_vec(0, instance.leaf_count())?, Vec::new());
    for (index, &row) in active_rows.iter().enumerate() {
        row_flows.clear();
        row_flows.extend(graph.iter_assigned(index).map(|edge| Flow {
            label: graph.edges[edge].head.into(),
            amount: graph.flow[edge],
            cost: graph.edges[edge].cost,
        }));
        row_flows.iter().for_each(|flow| counts[flow.label as usize] += flow.amount);
        flows.write_row(row, rows.get_label_count(row), &row_flows);
    }
    if !context.is_nested {
        context.record(|stats| stats.strategy = Strategy::Simplex);
    }
    let mut slacks = try_vec(f64::INFINITY, rows.len)?;
    active_rows.iter().for_each(|&row| slacks[row] = f64::NEG_INFINITY);
    Ok(Some(Proposal { flows, prices, slacks, slack_error: 0.0, counts, noise_amplitude: 0.0 }))
}

impl Level<'_> {
    /// Solves by column generation, from `prices`. The prices of closed columns stay arbitrary.
    fn solve(&self, prices: &mut [f64], context: Context) -> Result<Outcome> {
        let (row_count, column_count) = (self.supplies.len(), self.costs.column_count());
        context.enter_phase(Phase::Scan);
        let Some((mut graph, is_complete)) = self.list_edges(prices, context)? else {
            return Ok(Outcome::InvalidRow);
        };
        let demands = self.limits.add_rows(&mut graph, prices)?;
        let mut simplex = Simplex::new(&mut graph, &demands, prices, context)?;
        for round in 1.. {
            context.enter_phase(Phase::Flow);
            let is_feasible = simplex.run(&mut graph, prices)?;
            let origin = median(prices[..column_count].iter().copied()).unwrap_or(0.0);
            prices.iter_mut().for_each(|price| *price -= origin);
            let max_price = max_magnitude(prices);
            context.enter_phase(Phase::Scan);
            let get_threshold = |row| {
                let value = simplex.get_row_value(row, prices);
                value - 2.0 * PRICE_ERROR * (value.abs() + max_price)
            };
            if !is_complete && self.add_edges(&mut graph, prices, get_threshold, round, context)? {
                continue;
            }
            if is_feasible {
                break;
            }
            let cut = simplex.find_cut()?;
            if !is_complete {
                let get_price =
                    |(&price, &is_inside)| if is_inside { f64::INFINITY } else { price };
                let outer_prices = try_collect(prices.iter().zip(&cut).map(get_price))?;
                let get_threshold = |row| {
                    if simplex.is_inside(row, &cut) { f64::INFINITY } else { f64::NEG_INFINITY }
                };
                self.add_edges(&mut graph, &outer_prices, get_threshold, round, context)?;
            }
            if !simplex.reach_exit(&graph, prices, &cut) {
                return Ok(Outcome::Infeasible { cut });
            }
        }
        simplex.write_flow(&mut graph);
        context.record_kept_edges(graph.rows[..row_count].iter().map(|row| row.span().len()).sum());
        let row_values = try_collect((0..row_count).map(|row| simplex.get_row_value(row, prices)))?;
        Ok(Outcome::Optimal { graph, row_values })
    }

    /// Gives each closed column a price at which no row prefers it.
    fn price_closed_columns(
        &self,
        row_values: &[f64],
        prices: &mut [f64],
        context: Context,
    ) -> Result<()> {
        if self.limits.is_closed.contains(&true) {
            let bids = multiscale::find_highest_bids(&self.costs, row_values, context)?;
            let columns = prices.iter_mut().zip(bids).zip(&self.limits.is_closed);
            for ((price, bid), _) in columns.filter(|(_, is_closed)| **is_closed) {
                *price = bid.max(0.0);
            }
        }
        Ok(())
    }
}
