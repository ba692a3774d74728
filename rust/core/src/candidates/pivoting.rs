//! Column generation with the network simplex method, from a flow that is nearly optimal.
//!
//! Among ties, and after new edges, the Hungarian method must move many rows again. The simplex
//! method keeps the flow, and changes mainly the prices.

use super::lists::CandidateLists;
use crate::Result;
use crate::flow::simplex::Simplex;
use crate::flow::{FlowStatus, RestrictedProblem};
use crate::numeric::median;

/// The first radius of the simplex method, as a multiple of the error of the prices.
const INITIAL_RADIUS: f64 = 16.0;

/// The radius grows by this factor, up to this many times, before any row is read again.
const RADIUS_GROWTH: f64 = 8.0;
const MAX_RADIUS_STEPS: usize = 5;

/// Rounds are cheaper than those of the Hungarian method, so lists grow this many times slower.
const LIST_GROWTH_DIVISOR: usize = 4;

/// Leaves an optimal flow in `lists`, and updates `prices`, whose error is about `epsilon`. They stay
/// unchanged if the work limit is reached.
pub(super) fn solve(
    problem: RestrictedProblem,
    lists: &mut CandidateLists,
    prices: &mut Vec<f64>,
    epsilon: f64,
) -> Result<FlowStatus> {
    lists.graph.check_magnitudes()?;
    let (column_count, mut node_prices) = (prices.len(), prices.clone());
    let mut slack = problem.add_slack_rows(&mut lists.graph, &mut node_prices)?;
    slack.split_to_fit_flow(&mut lists.graph)?;
    let mut simplex =
        Simplex::new(&mut lists.graph, &slack.demands, &node_prices, problem.context)?;
    let (mut is_feasible, mut radius) = (false, INITIAL_RADIUS * epsilon);
    for _ in 0..MAX_RADIUS_STEPS {
        if !is_feasible {
            simplex.set_radius(radius);
            is_feasible = simplex.run(&mut lists.graph, &mut node_prices)?;
            radius *= RADIUS_GROWTH;
        }
    }
    let mut listed_prices = prices.clone();
    for round in (1..).map(|round| 1 + round / LIST_GROWTH_DIVISOR) {
        let origin = median(node_prices[..column_count].iter().copied()).unwrap_or(0.0);
        node_prices.iter_mut().for_each(|price| *price -= origin);
        lists.update_bounds(&listed_prices, &node_prices);
        listed_prices.copy_from_slice(&node_prices[..column_count]);
        simplex.write_flow(&mut lists.graph);
        if !lists.add_violated_edges(&listed_prices, round)? {
            if is_feasible {
                break;
            }
            let cut = simplex.find_cut()?;
            lists.add_cut_edges(&listed_prices, &cut, round)?;
            if !simplex.reach_exit(&lists.graph, &node_prices, &cut) {
                return Ok(FlowStatus::Infeasible { cut });
            }
        }
        lists.charge_reads(problem.work_limit);
        problem.work_limit.charge(simplex.take_work());
        if problem.work_limit.is_reached() {
            return Ok(FlowStatus::WorkLimitReached);
        }
        lists.graph.check_magnitudes()?;
        is_feasible = simplex.run(&mut lists.graph, &mut node_prices)?;
    }
    lists.charge_reads(problem.work_limit);
    slack.remove(&mut lists.graph);
    *prices = listed_prices;
    Ok(FlowStatus::Optimal)
}
