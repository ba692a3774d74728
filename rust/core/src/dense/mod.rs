//! The dense strategy: the Hungarian method on whole rows, in vector registers.
//!
//! It builds no graph, so it is the fastest on small problems. Ties cost it nothing, and its worst
//! case is that of SciPy's solver, so it is also the fallback of the candidates strategy.

mod matching;
mod matrix;
mod price_repair;
mod reassignments;
mod search;
mod table;
mod tight_graph;

use std::cell::Cell;

use crate::certificate::{DeclineReason, Goal, Outcome, infeasibility};
use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::TieBreaker;
use crate::runtime::work_limit::WorkLimit;
use crate::{Error, Phase, Result};
use matrix::Matrix;
use search::{Search, Stop};

/// A thread keeps its buffers for the next problem if the matrix has at most this many entries.
const MAX_RETAINED_ENTRIES: usize = 1 << 20;

/// The buffers of one thread.
#[derive(Default)]
struct Workspace {
    search: Search,
    matching: matching::Buffers,
    table: table::Buffers,
    /// A copy of the matrix, if it cannot be read in place.
    entries: Vec<f64>,
}

thread_local! {
    static WORKSPACE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
}

/// The arguments that both variants of the method take.
#[derive(Clone, Copy)]
struct Task<'a> {
    costs: &'a CostMatrix<'a>,
    matrix: Matrix<'a>,
    bounds: &'a CountBounds,
    goal: Goal,
    work_limit: &'a WorkLimit,
    context: Context<'a>,
}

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
    context.enter_phase(Phase::Flow);
    context.record_scan(costs.entry_count());
    let mut workspace = WORKSPACE.take().unwrap_or_default();
    let Workspace { search, matching, table, entries } = &mut *workspace;
    let task =
        Task { costs, matrix: Matrix::new(costs, entries)?, bounds, goal, work_limit, context };
    // Ties in index order can make searches long, so they are broken at random even without a seed.
    search.start(TieBreaker::new(Some(context.seed.unwrap_or(0)), Stream::Dense as usize));
    let result = match bounds.is_one_to_one() {
        true => matching.solve(task, search, &mut prices, labels),
        false => table.solve(task, search, &mut prices, labels),
    };
    context.record(|stats| stats.augmentation_count += search.path_count);
    prices.truncate(costs.column_count());
    let outcome = match result {
        Ok(proposal) => Outcome::Solved(proposal),
        Err(Stop::WorkLimitReached) => Outcome::Declined(DeclineReason::WorkLimitReached, prices),
        Err(Stop::NoPath) if goal == Goal::Estimate => {
            Outcome::Declined(DeclineReason::InfeasibleSample, prices)
        }
        Err(Stop::Failed(error)) => return Err(error),
        Err(stop) => {
            infeasibility::check_rows(costs, 0..costs.row_count())?;
            if let Stop::NoPath = stop {
                let cut = search.get_cut(costs.column_count());
                infeasibility::check_cut(costs, bounds, &cut, context.runtime)?;
            }
            return Err(Error::Overflow);
        }
    };
    if costs.row_count().max(costs.column_count()) * costs.column_count() <= MAX_RETAINED_ENTRIES {
        WORKSPACE.set(Some(workspace));
    }
    Ok(outcome)
}
