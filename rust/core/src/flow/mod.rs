//! Minimum-cost flow on a sparse graph from rows to categories, under bounds on the counts.

mod graph;
mod hungarian;
mod residual;
mod search_mode;
pub(crate) mod simplex;

use std::ops::Range;

pub(crate) use graph::{Edge, Graph, Row, TwoSmallest};
pub(crate) use hungarian::FlowStatus;

use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::numeric::MAX_COST_MAGNITUDE;
use crate::runtime::work_limit::WorkLimit;
use crate::{Error, Result};

/// A problem of which a graph holds only some rows and edges.
#[derive(Clone, Copy)]
pub(crate) struct RestrictedProblem<'a> {
    pub bounds: &'a CountBounds,
    /// The rows of each category that are not in the graph. It is empty if there are none.
    pub fixed_counts: &'a [i64],
    pub work_limit: &'a WorkLimit,
    pub context: Context<'a>,
}

impl RestrictedProblem<'_> {
    /// Leaves a flow of minimum cost in `graph`, and raises `prices` until they prove it up to
    /// rounding. It starts from the graph's flow wherever that is optimal at `prices`.
    pub fn solve(self, graph: &mut Graph, prices: &mut Vec<f64>) -> Result<FlowStatus> {
        let category_count = prices.len();
        let slack = self.add_slack_rows(graph, prices)?;
        let status = solve_demands(graph, &slack.demands, prices, self.work_limit, self.context)?;
        slack.remove(graph);
        prices.truncate(category_count);
        Ok(status)
    }

    /// Turns bounds into exact demands. Each category demands its upper bound,
    /// and gets a slack row whose supply either fills unused capacity or goes to the sink, for free.
    pub fn add_slack_rows(&self, graph: &mut Graph, prices: &mut Vec<f64>) -> Result<SlackRows> {
        let (mut demands, first_row) = (self.bounds.upper.clone(), graph.rows.len());
        demands.iter_mut().zip(self.fixed_counts).for_each(|(demand, count)| *demand -= count);
        if let Some(sink_price) = self.bounds.estimate_sink_price(prices) {
            let sink = demands.len();
            graph.reserve(sink, 2 * sink)?;
            for (category, capacity) in self.bounds.iter_slack_capacities() {
                graph.push(capacity, [(category, 0.0), (sink, 0.0)]);
                graph.slack_row_count += 1;
            }
            demands.push(self.bounds.get_surplus_supply());
            prices.push(sink_price);
        }
        Ok(SlackRows { demands, rows: first_row..graph.rows.len() })
    }
}

/// The rows that stand for unused capacity, and the exact demands that go with them.
pub(crate) struct SlackRows {
    pub demands: Vec<i64>,
    rows: Range<usize>,
}

impl SlackRows {
    /// Gives the new slack rows the flow that fills each category's demand. A first basis has the
    /// supply of a row on one edge, so a row whose supply is divided becomes two.
    pub fn split_to_fit_flow(&mut self, graph: &mut Graph) -> Result<()> {
        let mut counts = vec![0; self.demands.len()];
        graph.add_flows(&mut counts);
        graph.reserve(self.rows.len(), 2 * self.rows.len())?;
        for row in self.rows.clone() {
            let (supply, first_edge) = (graph.rows[row].supply, graph.rows[row].span().start);
            let (category, sink) = (graph.edges[first_edge].head as usize, counts.len() - 1);
            let unused = (self.demands[category] - counts[category]).clamp(0, supply);
            let mut used_row = row;
            if 0 < unused && unused < supply {
                (graph.rows[row].supply, used_row) = (unused, graph.rows.len());
                graph.push(supply - unused, [(category, 0.0), (sink, 0.0)]);
                graph.slack_row_count += 1;
            }
            graph.resize_flow()?;
            graph.flow[first_edge] = unused;
            graph.flow[graph.rows[used_row].span().start + 1] = supply - unused;
        }
        self.rows.end = graph.rows.len();
        Ok(())
    }

    pub fn remove(self, graph: &mut Graph) {
        graph.clear_rows(self.rows);
        graph.slack_row_count = 0;
    }
}

/// Like [`RestrictedProblem::solve`], for nodes that must each receive exactly their demand.
pub(crate) fn solve_demands(
    graph: &mut Graph,
    demands: &[i64],
    prices: &mut [f64],
    work_limit: &WorkLimit,
    context: Context,
) -> Result<FlowStatus> {
    graph.check_magnitudes()?;
    let status = hungarian::solve(graph, demands, prices, work_limit, context)?;
    match prices.iter().all(|price| price.abs() < 1e6 * MAX_COST_MAGNITUDE) {
        true => Ok(status),
        false => Err(Error::Overflow),
    }
}

#[cfg(test)]
mod tests;
