//! The selection of a strategy, and the way from its proposal to a proven optimum.

mod multiscale;
mod refinement;
mod residual;
mod submatrix;

use crate::certificate::infeasibility::complete_empty_rows;
use crate::certificate::{DeclineReason, Duals, Goal, Outcome, Proposal};
use crate::model::bounds::CountBounds;
use crate::model::chosen_costs::ChosenCosts;
use crate::model::context::{Context, Recorder};
use crate::model::cost_matrix::CostMatrix;
use crate::model::problem::check_length;
use crate::numeric::{MAX_COST_MAGNITUDE, OVERFLOW_SCALE, max_magnitude, median};
use crate::runtime::work_limit::WorkLimit;
use crate::{
    Error, Problem, Result, Settings, Solution, Strategy, Tuning, candidates, dense, screening,
    spatial,
};
pub(crate) use refinement::accept;

/// A strategy, and its work limit in reads of the matrix. One that reaches its limit passes its
/// prices on to the next.
type Attempt = (Strategy, Option<usize>);

/// The strategies to try in turn. The last has no work limit.
fn select_strategies(
    costs: &CostMatrix,
    bounds: &CountBounds,
    tuning: &Tuning,
) -> [Option<Attempt>; 3] {
    use Strategy::{Candidates, Dense, Screening};
    let (row_count, category_count) = (costs.row_count(), costs.column_count());
    let (is_sparse, is_matching) = (costs.is_sparse(tuning), bounds.is_one_to_one());
    let is_narrow = category_count <= tuning.max_dense_categories;
    let is_tiny = is_narrow && row_count <= tuning.max_small_rows;
    let is_tall = row_count > tuning.screening_rows_per_category * category_count;
    // The dense strategy copies a matrix that it cannot read in place, and keeps a k x k table.
    let max_copied = tuning.get_max_copied_entries(costs.source);
    let is_copy_small = costs.in_place().is_some() || costs.entry_count() <= max_copied;
    let can_be_dense = is_copy_small && (is_matching || category_count <= 4 * row_count);

    let only = |strategy| [Some((strategy, None)), None, None];
    let brief_dense = Some((Dense, Some(tuning.dense_work_limit)));
    // On hard costs, the reads of the dense strategy grow with the number of categories.
    let reads = category_count.saturating_mul(tuning.candidates_work_limit) / 100;
    let (candidates, dense) = (Some((Candidates, Some(reads))), Some((Dense, None)));
    match tuning.forced_strategy {
        Some(strategy) => only(strategy),
        None if is_tiny => only(Dense),
        None if is_sparse => only(Candidates),
        None if is_tall => only(Screening),
        None if !can_be_dense => only(Candidates),
        None if is_narrow => only(Dense),
        None if is_matching => [brief_dense, candidates, dense],
        None => [None, candidates, dense],
    }
}

/// Writes labels that are optimal up to rounding or noise.
pub(crate) fn propose(
    costs: &CostMatrix,
    bounds: &CountBounds,
    mut prices: Vec<f64>,
    labels: &mut [i64],
    goal: Goal,
    context: Context,
) -> Result<Proposal> {
    for (strategy, reads) in select_strategies(costs, bounds, context.tuning).into_iter().flatten()
    {
        let is_optional_auction = strategy == Strategy::Candidates && reads.is_some();
        if is_optional_auction && multiscale::is_auction_slower(costs, bounds, context)? {
            continue;
        }
        if !context.is_nested {
            context.record(|stats| stats.strategy = strategy);
        }
        let work_limit = &WorkLimit::new(
            reads.map(|reads| costs.entry_count() / WorkLimit::ENTRIES_PER_UNIT * reads),
        );
        let outcome = match strategy {
            _ if labels.is_empty() => return Ok(Proposal::empty(prices.len())),
            Strategy::Dense => {
                dense::solve(costs, bounds, prices, labels, goal, work_limit, context)
            }
            Strategy::Screening => screening::solve(costs, bounds, prices, labels, context),
            Strategy::Candidates => {
                candidates::solve(costs, bounds, prices, labels, goal, work_limit, context)
            }
            _ => Err(Error::Argument(format!("the strategy {} cannot be forced", strategy.name()))),
        };
        match outcome? {
            Outcome::Solved(proposal) => return Ok(proposal),
            Outcome::Declined(DeclineReason::InfeasibleSample, _) => break,
            Outcome::Declined(_, reached) => prices = reached,
        }
    }
    Err(Error::Internal("every strategy declined"))
}

/// A proven optimum, apart from its labels, in the scale of its costs.
pub(crate) struct Optimum {
    pub counts: Vec<i64>,
    pub total: f64,
    pub duals: Duals,
}

impl Optimum {
    /// The result for the caller's `category_count` categories, from costs multiplied by `scale`.
    pub fn into_solution(
        self,
        bounds: &CountBounds,
        category_count: usize,
        scale: f64,
        recorder: &Recorder,
    ) -> Solution {
        let mut prices = self.duals.standardize(bounds, &self.counts);
        prices.truncate(category_count);
        prices
            .iter_mut()
            .for_each(|price| *price = (*price / scale.abs()).clamp(f64::MIN, f64::MAX));
        let counts =
            self.counts.into_iter().take(category_count).map(|count| count as usize).collect();
        Solution { counts, total: self.total / scale + 0.0, prices, stats: recorder.finish() }
    }
}

/// Writes optimal labels, with the reject column as a column, starting from `prices`.
pub(crate) fn optimize(
    costs: &CostMatrix,
    bounds: &CountBounds,
    prices: Vec<f64>,
    labels: &mut [i64],
    goal: Goal,
    context: Context,
) -> Result<Optimum> {
    if let Some((counts, total, duals)) = spatial::try_solve_line(costs, bounds, labels, context)? {
        return Ok(Optimum { counts, total, duals });
    }
    let bounds = &*bounds.tighten();
    if let Some(points) = spatial::select_points(costs, context.tuning) {
        let certify = |listed: &CostMatrix, proposal, labels: &mut [i64], goal| {
            refinement::certify(listed, bounds, proposal, labels, goal, context.nest())
                .map(|Optimum { counts, total, duals }| (counts, total, duals))
        };
        let (counts, total, duals) =
            spatial::solve((points, costs, bounds), labels, goal, context, certify)?;
        return Ok(Optimum { counts, total, duals });
    }
    let tuning = &multiscale::select_tuning(costs, context)?;
    let proposal = propose(costs, bounds, prices, labels, goal, Context { tuning, ..context })
        .map_err(|error| complete_empty_rows(error, costs, context.runtime))?;
    let optimum = refinement::certify(costs, bounds, proposal, labels, goal, context)?;
    if optimum.total.is_finite() { Ok(optimum) } else { Err(Error::Overflow) }
}

/// Solves `problem` by the fastest strategy, whatever the method in `settings`.
pub(crate) fn solve(
    problem: &Problem,
    settings: &Settings,
    labels: &mut [i64],
) -> Result<Solution> {
    solve_storing_costs(problem, settings, labels, None)
}

/// Like [`solve`]. The strategy also fills `chosen_costs` if that takes no further pass.
pub(crate) fn solve_storing_costs(
    problem: &Problem,
    settings: &Settings,
    labels: &mut [i64],
    chosen_costs: Option<&ChosenCosts>,
) -> Result<Solution> {
    let ((costs, bounds), recorder) = (problem.validate(labels.len())?, &Recorder::default());
    let context = Context { chosen_costs, ..Context::new(settings, recorder) };
    let (optimum, scale) = retry_on_overflow(&costs, |costs| {
        let prices = get_initial_prices(costs, settings.prices)?;
        optimize(costs, &bounds, prices, labels, Goal::LabelsAndPrices, context)
    })?;
    costs.mark_rejected(labels);
    Ok(optimum.into_solution(&bounds, problem.lower.len(), scale, recorder))
}

/// Runs `task`, and again on scaled-down costs if sums overflow. It also returns the final scale.
pub(crate) fn retry_on_overflow<T>(
    costs: &CostMatrix,
    mut task: impl FnMut(&CostMatrix) -> Result<T>,
) -> Result<(T, f64)> {
    match task(costs) {
        Err(Error::Overflow) => {}
        result => return Ok((result?, costs.scale)),
    }
    let scale = costs.scale * OVERFLOW_SCALE;
    match task(&CostMatrix { scale, ..*costs }) {
        // No sum of fewer than 2^64 scaled costs overflows.
        Err(Error::Overflow) => Err(Error::Internal("a search failed on valid and feasible costs")),
        result => Ok((result?, scale)),
    }
}

/// The caller's prices, or zeros if there are none or they are far larger than the costs.
pub(crate) fn get_initial_prices(costs: &CostMatrix, given: Option<&[f64]>) -> Result<Vec<f64>> {
    const PROBED_ROWS: usize = 32;
    let mut prices = Vec::with_capacity(costs.width() + crate::simd::MAX_LANES);
    prices.resize(costs.column_count(), 0.0);
    let Some(given) = given else { return Ok(prices) };
    check_length("prices", given.len(), costs.source.shape().1)?;
    if let Some(index) = given.iter().position(|price| !price.is_finite()) {
        return Err(Error::Argument(format!(
            "prices must be finite, but the value at index {index} is {}",
            given[index]
        )));
    }
    let mut ranges = Vec::new();
    costs.for_each_row(
        0..costs.row_count().min(PROBED_ROWS),
        &mut Vec::new(),
        &mut Vec::new(),
        |_, edges| {
            let (min, max) = edges
                .iter()
                .fold((f64::MAX, f64::MIN), |(l, h), &(_, cost)| (l.min(cost), h.max(cost)));
            ranges.extend((min < max).then_some(max - min));
            Ok(())
        },
    )?;
    prices.iter_mut().zip(given).for_each(|(price, given)| *price = given * costs.unit());
    let middle = median(prices.iter().copied()).unwrap_or(0.0);
    prices.iter_mut().for_each(|price| *price -= middle);
    let max_plausible = median(ranges).unwrap_or(0.0) * 4.0 * costs.column_count() as f64;
    if max_magnitude(&prices) > max_plausible.min(MAX_COST_MAGNITUDE) {
        prices.fill(0.0);
    }
    Ok(prices)
}

#[cfg(test)]
mod tests;
