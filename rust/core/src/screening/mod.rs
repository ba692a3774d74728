//! The screening strategy, for many rows in each category.
//!
//! A sample gives prices that are nearly right. One scan at those prices fixes most rows, and keeps
//! the edges of small reduced cost. The Hungarian method solves the kept edges, and reads a column of
//! a category's rows if it needs a pruned one. The sample is solved in the same way, from a smaller
//! one. A sample's prices misplace about sqrt(N k) rows whatever the costs, which bounds the work.

mod active_set;
mod anchor_index;
mod arc_table;
mod boundaries;
mod filter;
mod generator;
mod growing_graph;
mod hungarian;
mod kernel;
mod laplacian;
mod level;
mod margins;
mod narrowing;
mod newton;
mod noise;
mod path_forest;
mod proposal;
mod reader;
mod sample;
mod scan;

pub(crate) use active_set::ActiveSet;
pub(crate) use filter::Filter;
pub(crate) use generator::Generator;
pub(crate) use laplacian::Laplacian;
pub(crate) use margins::Uncertainty;
pub(crate) use noise::{Noise, NoiseTable, RowNoise};
pub(crate) use proposal::SolvedSet;
pub(crate) use sample::{estimate_min_scale, fit_sample};
pub(crate) use scan::{ActiveRows, Scan, Summary};

use crate::certificate::{Outcome, infeasibility};
use crate::flow::FlowStatus;
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::{Error, Phase, Result};
use level::{Level, solve_level};

/// The number of labels, or of chosen costs, in 2 MiB.
const HUGE_PAGE_ROWS: usize = 1 << 18;

/// Writes labels that are optimal up to the noise, starting from `prices`.
pub(crate) fn solve(
    costs: &CostMatrix,
    bounds: &CountBounds,
    prices: Vec<f64>,
    labels: &mut [i64],
    context: Context,
) -> Result<Outcome> {
    context.enter_phase(Phase::Estimate);
    // The system clears a huge page at its first write. Two threads of the scan would each clear it.
    let chosen_costs = context.chosen_costs;
    let estimate = context.runtime.run_with_background(
        labels.chunks_mut(HUGE_PAGE_ROWS).enumerate(),
        |(index, labels)| {
            labels[0] = 0;
            chosen_costs.inspect(|costs| costs.store(index * HUGE_PAGE_ROWS, [0.0]));
        },
        || sample::estimate_filter(costs, bounds, prices, context.nest()),
    )?;
    let Level { active_set, graph, prices, status, .. } =
        solve_level(costs, bounds, &estimate, 0, labels, context)?;
    if let FlowStatus::Infeasible { cut } = status {
        infeasibility::check_cut(costs, bounds, &cut, context.runtime)?;
        return Err(Error::Overflow);
    }
    context.enter_phase(Phase::Certify);
    context.record_kept_edges(graph.rows.iter().map(|row| row.span().len()).sum());
    let solved = SolvedSet::new(&active_set, &graph)?;
    solved.write_labels(labels, chosen_costs);
    let direct_costs = &solved.bound_direct_moves(context.runtime)?;
    let build_proposal = |indirect_costs| {
        let amplitude = estimate.filter.noise.amplitude;
        solved.build_proposal((direct_costs, indirect_costs), bounds, &prices, amplitude)
    };
    let mut proposal = build_proposal(solved.bound_transits()?)?;
    if !proposal.has_proof(bounds, costs.unit())? {
        proposal = build_proposal(solved.bound_indirect_moves(costs, labels, context)?)?;
    }
    Ok(Outcome::Solved(proposal))
}
