//! The candidates strategy, for few rows in each category and for sparse costs.
//!
//! Each row lists its cheapest edges. An auction estimates the prices, and the Hungarian method
//! or the simplex method solves the lists. A row with an unlisted edge of negative reduced cost gets a
//! longer list, until none has. Nothing here has size k x k.

mod auction;
mod lists;
mod pivoting;
mod selector;

use crate::certificate::{DeclineReason, Goal, Outcome, Proposal, TightArcs, infeasibility};
use crate::flow::{FlowStatus, Graph, RestrictedProblem};
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{CompensatedSum, REDUCED_COST_ERROR, hash, normalize_prices};
use crate::runtime::work_limit::WorkLimit;
use crate::simd::{dispatch_any_width, pad};
use crate::{Error, Phase, Result};
use auction::{Estimate, StoppingCriteria};
use lists::CandidateLists;
pub(crate) use selector::{Query, SmallestSelector};

/// Among ties, an auction takes about as long as this many searches on whole rows, for each row of
/// an average category.
const SEARCHES_PER_AUCTION: usize = 200;

/// The Hungarian method may relax each edge this often before an auction takes over.
const MAX_RELAXATIONS_PER_EDGE: usize = 12;

/// The auction comes first if the bounds are violated by more than one row in this many.
const ROWS_PER_VIOLATION: usize = 50;

/// Ties are common if more than one row in this many has more of them than its list holds.
const ROWS_PER_TIED_ROW: usize = 20;

/// Values within this multiple of the auction's epsilon count as tied in new lists.
const TIE_TOLERANCE: f64 = 3.0;

/// Beyond this many tight arcs for each row, they are left to a pass that merges parallel ones.
const MAX_ARCS_PER_ROW: usize = 16;

/// Writes labels that are optimal up to rounding, starting from `prices`.
pub(crate) fn solve(
    costs: &CostMatrix,
    bounds: &CountBounds,
    mut prices: Vec<f64>,
    labels: &mut [i64],
    goal: Goal,
    work_limit: &WorkLimit,
    context: Context,
) -> Result<Outcome> {
    context.enter_phase(Phase::Scan);
    let lists = &mut CandidateLists::new(costs, &prices, context)?;
    let problem = RestrictedProblem { bounds, fixed_counts: &[], work_limit, context };
    if work_limit.is_limited() && is_nearly_solved_among_ties(problem, lists, &prices)? {
        return Ok(Outcome::Declined(DeclineReason::TooManyTies, prices));
    }
    match solve_lists(costs, problem, lists, &mut prices)? {
        FlowStatus::Optimal => {}
        FlowStatus::WorkLimitReached => {
            return Ok(Outcome::Declined(DeclineReason::WorkLimitReached, prices));
        }
        FlowStatus::Infeasible { cut } => {
            infeasibility::check_cut(costs, bounds, &cut, context.runtime)?;
            return Err(Error::Overflow);
        }
    }
    context.record_kept_edges(lists.graph.rows.iter().map(|row| row.span().len()).sum());
    context.enter_phase(Phase::Certify);
    build_proposal(costs, bounds, lists, prices, labels, goal).map(Outcome::Solved)
}

/// Whether ties are common and few rows are in excess. A few searches on whole rows then finish.
fn is_nearly_solved_among_ties(
    problem: RestrictedProblem,
    lists: &mut CandidateLists,
    prices: &[f64],
) -> Result<bool> {
    let row_count = lists.graph.rows.len();
    if lists.count_tied_rows(prices) <= row_count / ROWS_PER_TIED_ROW {
        return Ok(false);
    }
    // Without any search, the Hungarian method only distributes the tied rows.
    let (work_limit, mut counts) = (&WorkLimit::new(Some(0)), vec![0; prices.len()]);
    RestrictedProblem { work_limit, ..problem }.solve(&mut lists.graph, &mut prices.to_vec())?;
    lists.graph.add_flows(&mut counts);
    lists.graph.flow.clear();
    let excess = problem.bounds.sum_violations(&counts, prices) as usize / 2;
    Ok(excess <= SEARCHES_PER_AUCTION * row_count / prices.len())
}

/// Extends `lists` until they hold a flow that is optimal among all edges, and updates `prices`.
fn solve_lists<'a>(
    costs: &'a CostMatrix<'a>,
    problem: RestrictedProblem<'a>,
    lists: &mut CandidateLists<'a>,
    prices: &mut Vec<f64>,
) -> Result<FlowStatus> {
    let RestrictedProblem { bounds, work_limit, context, .. } = problem;
    if costs.column_count() <= context.tuning.max_categories_without_auction {
        return generate_columns(problem, lists, prices, None);
    }
    // Prices that nearly meet the bounds, as in a warm start, are better than an auction's.
    let sum_violations = |lists: &CandidateLists, prices: &[f64]| {
        bounds.sum_violations(&lists.graph.count_argmins(prices), prices) as usize
    };
    if sum_violations(lists, prices) <= costs.row_count() / ROWS_PER_VIOLATION {
        match generate_columns(problem, lists, prices, Some(MAX_RELAXATIONS_PER_EDGE))? {
            FlowStatus::WorkLimitReached if !work_limit.is_reached() => {
                *lists = CandidateLists::new(costs, prices, context)?;
            }
            status => return Ok(status),
        }
    }
    lists.graph.check_magnitudes()?;
    context.enter_phase(Phase::Estimate);
    let estimate =
        auction::run(costs, bounds, lists, prices, StoppingCriteria::FINE, work_limit, context)?;
    estimate.iter().for_each(|estimate| prices.clone_from(&estimate.prices));
    if work_limit.is_reached() || (work_limit.is_limited() && estimate.is_none()) {
        return Ok(FlowStatus::WorkLimitReached);
    }
    let Some(Estimate { labels, epsilon, is_sharp, has_current_lists, .. }) = estimate else {
        lists.rebuild(prices, 0.0, &[])?;
        return generate_columns(problem, lists, prices, None);
    };
    if !has_current_lists {
        lists.rebuild(prices, TIE_TOLERANCE * epsilon, &labels)?;
    }
    lists.graph.assign_labels(&labels)?;
    context.enter_phase(Phase::Flow);
    // Generic costs tie in fewer rows than there are categories, so few augmenting paths remain.
    if lists.is_complete() || (is_sharp && sum_violations(lists, prices) <= prices.len()) {
        match problem.solve(&mut lists.graph, prices)? {
            FlowStatus::Optimal if lists.add_violated_edges(prices, 1)? => {}
            FlowStatus::Infeasible { .. } if !lists.is_complete() => {}
            status => return Ok(status),
        }
    }
    pivoting::solve(problem, lists, prices, epsilon)
}

/// Column generation with the Hungarian method. A round may relax each edge `max_relaxations` times.
fn generate_columns(
    problem: RestrictedProblem,
    lists: &mut CandidateLists,
    prices: &mut Vec<f64>,
    max_relaxations: Option<usize>,
) -> Result<FlowStatus> {
    let RestrictedProblem { work_limit, context, .. } = problem;
    context.enter_phase(Phase::Flow);
    let mut round = 0;
    loop {
        round += 1;
        lists.charge_reads(work_limit);
        work_limit.charge(lists.graph.edges.len());
        if work_limit.is_reached() {
            return Ok(FlowStatus::WorkLimitReached);
        }
        let round_limit =
            max_relaxations.map(|count| WorkLimit::new(Some(count * lists.graph.edges.len())));
        let work_limit = round_limit.as_ref().unwrap_or(work_limit);
        // Rounds that reused one random order would favor some rows among ties.
        let context = Context { seed: context.seed.map(|seed| hash(seed, round)), ..context };
        match (RestrictedProblem { work_limit, context, ..problem })
            .solve(&mut lists.graph, prices)?
        {
            FlowStatus::Optimal if lists.add_violated_edges(prices, round)? => {}
            FlowStatus::Infeasible { cut } if lists.add_cut_edges(prices, &cut, round)? => {}
            status => return Ok(status),
        }
    }
}

/// The graph of each row's cheapest edges at `prices`.
pub(crate) fn list_edges(costs: &CostMatrix, prices: &[f64], context: Context) -> Result<Graph> {
    Ok(CandidateLists::new(costs, prices, context)?.graph)
}

/// Prices from an auction alone. With `is_coarse`, they are only as accurate as those of a sample.
pub(crate) fn estimate_prices(
    costs: &CostMatrix,
    bounds: &CountBounds,
    prices: Vec<f64>,
    is_coarse: bool,
    context: Context,
) -> Result<Vec<f64>> {
    let lists = &mut CandidateLists::new(costs, &prices, context)?;
    let criteria = if is_coarse { StoppingCriteria::COARSE } else { StoppingCriteria::FINE };
    let estimate =
        auction::run(costs, bounds, lists, &prices, criteria, &WorkLimit::unlimited(), context)?;
    let Some(Estimate { mut prices, .. }) = estimate else { return Ok(prices) };
    normalize_prices(&mut prices);
    Ok(prices)
}

fn build_proposal(
    costs: &CostMatrix,
    bounds: &CountBounds,
    lists: &CandidateLists,
    mut prices: Vec<f64>,
    labels: &mut [i64],
    goal: Goal,
) -> Result<Proposal> {
    let (mut counts, mut total) = (vec![0; prices.len()], CompensatedSum::default());
    for (row, label) in labels.iter_mut().enumerate() {
        let edge = lists.get_assigned_edge(row);
        (*label, counts[edge.head as usize]) = (edge.head.into(), counts[edge.head as usize] + 1);
        total.add(edge.cost);
    }
    // Bounds were computed at prices that alignment can only raise.
    let sink_price = bounds.align_prices(&mut prices, &counts);
    let tight_arcs = match goal {
        Goal::Estimate => None,
        _ => collect_tight_arcs(costs, lists, &prices, goal)?,
    };
    prices.push(sink_price);
    Ok(Proposal { counts, total: total.value(), prices, tight_arcs })
}

/// Takes the tight arcs from the lists, and from the whole row where its bound is tight too.
fn collect_tight_arcs(
    costs: &CostMatrix,
    lists: &CandidateLists,
    prices: &[f64],
    goal: Goal,
) -> Result<Option<TightArcs>> {
    let max_len = lists.graph.edges.len().max(MAX_ARCS_PER_ROW * costs.row_count()) + 1;
    let mut arcs = TightArcs::for_prices(prices, max_len);
    let (max_price, prices, mut scratch) = (arcs.magnitude, pad(prices, f64::INFINITY), Vec::new());
    dispatch_any_width!(costs.width(), layout => {
        for row in 0..costs.row_count() {
            let (own, scale) = (lists.get_assigned_edge(row), costs.scale);
            let tail = own.head as usize;
            arcs.magnitude = arcs.magnitude.max(own.cost.abs());
            // A bound is a rounded sum of a cost and a price, which the auction may have shifted.
            let error = 4.0 * REDUCED_COST_ERROR * (own.cost.abs() + max_price);
            let unlisted = (1.0 - REDUCED_COST_ERROR) * (lists.get_bound(row) - (own.cost + prices[tail])) - error;
            if unlisted > arcs.radius {
                arcs.slack = arcs.slack.min(unlisted);
                for edge in lists.graph.get_edges(row).iter().filter(|edge| edge.head != own.head) {
                    let other = (edge.head as usize, edge.cost * scale.recip());
                    arcs.add_move(layout, (tail, own.cost * scale.recip()), other, scale, &prices)?;
                }
            } else {
                let entries = costs.read_block(row..row + 1, &mut scratch)?.entries;
                arcs.add_row(layout, tail, entries, scale, &prices)?;
            }
            if arcs.is_truncated() && (goal == Goal::LabelsAndPrices || arcs.violation > 0.0) {
                return Ok(None);
            }
        }
        Ok(Some(arcs))
    })
}
