//! The spatial strategy, for the distances between two large sets of points in few dimensions.
//!
//! Both sets are merged into cells, repeatedly, and the coarsest problem is solved first. Each level
//! gives the next its initial prices and a feasible graph. On each level, a tree over the priced
//! points finds the edges to add, and in the end proves that no other pair can improve the flow.

mod duplicates;
mod generation;
mod graph;
mod level;
mod line;
mod multiscale;
mod order;
mod paths;
mod point_set;
mod proof;
mod selection;
mod tree;

use crate::certificate::{Duals, Goal, Proposal, infeasibility};
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{CompensatedSum, MAX_COST_MAGNITUDE};
use crate::runtime::try_vec;
use crate::{Error, Metric, Pairwise, Phase, Result, Strategy, Tuning};
use generation::Restriction;
use graph::{COLUMNS, ROWS};
use level::{Level, Order};
pub(crate) use line::try_solve_line;
use paths::Cut;
pub(crate) use point_set::PointSet;

/// In more dimensions, a search opens most of the tree.
const MAX_DIMENSION: usize = 12;

/// With fewer points on either side, reading whole rows is faster.
const MIN_POINT_COUNT: usize = 256;

/// Below this, no sum of products of coordinates comes near overflow.
const MAX_COORDINATE: f64 = 1e100;

/// A round of the proof adds this many violated edges to a row. That doubles at intervals.
const INITIAL_EXTENSION_LEN: usize = 4;
const ROUNDS_PER_DOUBLING: usize = 4;
const MAX_DOUBLING_COUNT: usize = 8;

/// The counts, the total and the prices of proven labels.
pub(crate) type Proof = (Vec<i64>, f64, Duals);

/// Returns the points of `costs` if this strategy applies to them, and is likely to be the fastest.
pub(crate) fn select_points<'a>(costs: &CostMatrix<'a>, tuning: &Tuning) -> Option<Pairwise<'a>> {
    let points = costs.source.as_pairwise()?;
    let ((row_count, _), (column_count, dimension)) = (points.rows.shape(), points.columns.shape());
    let is_fast = dimension <= MAX_DIMENSION
        && row_count.min(column_count) >= MIN_POINT_COUNT
        && row_count
            <= (tuning.screening_rows_per_category * column_count).min(i32::MAX as usize / 2);
    if !is_fast || tuning.forced_strategy.is_some() || costs.sample.is_some() {
        return None;
    }
    // The negative of a convex cost has no tangent below it, but a quadratic one is bounded exactly.
    let is_quadratic =
        matches!(points.metric, Metric::SquaredEuclidean | Metric::Cosine | Metric::InnerProduct);
    let is_bounded = costs.scale == 1.0
        || (costs.scale == -1.0 && is_quadratic && points.max_distance == f64::INFINITY);
    // The other strategies report invalid reject costs, and scale down those that overflow.
    let is_moderate =
        |&cost: &f64| cost.abs() <= MAX_COST_MAGNITUDE || cost * costs.scale == f64::INFINITY;
    let is_distinct =
        |index: usize| !points.columns.get(index).iter().eq(points.columns.get(0).iter());
    let is_applicable = is_bounded
        && points.rows.max_magnitude().max(points.columns.max_magnitude()) <= MAX_COORDINATE
        && costs.reject.into_iter().flatten().all(is_moderate)
        && (1..column_count).any(is_distinct);
    is_applicable.then_some(points)
}

/// Writes proven labels. `certify` must prove, or improve and prove, a proposal on a sparse matrix.
pub(crate) fn solve(
    (points, costs, bounds): (Pairwise, &CostMatrix, &CountBounds),
    labels: &mut [i64],
    goal: Goal,
    context: Context,
    certify: impl Fn(&CostMatrix, Proposal, &mut [i64], Goal) -> Result<Proof>,
) -> Result<Proof> {
    context.record(|stats| stats.strategy = Strategy::Spatial);
    context.enter_phase(Phase::Estimate);
    let (level, order) = &Level::new(points, costs, bounds, context)?;
    let groups = duplicates::find_duplicates(level, context)?;
    let (restriction, cut) = &mut multiscale::solve_finest_level(level, groups.as_ref(), context)?;
    context.enter_phase(Phase::Certify);
    if let Some(cut) = cut {
        check_cut(restriction, order, cut, (costs, bounds), context)?;
        return Err(Error::Internal("a cut that no edge leaves does not prove infeasibility"));
    }
    let (mut counts, mut sum) = (try_vec(0, order.columns.len())?, CompensatedSum::default());
    for (row, &index) in order.rows.iter().enumerate() {
        let arc = restriction.graph.sides[ROWS].get_arcs_with_flow(row)[0];
        let column = order.columns[arc.head as usize];
        (labels[index], counts[column]) = (column as i64, counts[column] + 1);
        sum.add(arc.cost);
    }
    // Equal rows with different labels can swap them, so no prices need reproduce a unique optimum.
    let is_split = |rows: &[usize]| {
        rows.iter().any(|&row| labels[order.rows[row]] != labels[order.rows[rows[0]]])
    };
    let is_tied = groups.is_some_and(|groups| groups[ROWS].iter().any(is_split));
    let goal = if is_tied { Goal::Labels } else { goal };
    let (mut total, mut round) = (sum.value(), 0);
    loop {
        // Each round corrects the same prices, so more edges only ever raise the corrections.
        let mut prices = order.restore_columns(&restriction.prices[COLUMNS])?;
        let sink_price = bounds.align_prices(&mut prices, &counts);
        let duals;
        (counts, total, duals) = proof::with_listed_costs(restriction, order, costs, |listed| {
            let tight_arcs = Some(proof::collect_tight_arcs(listed, labels, &prices)?);
            prices.push(sink_price);
            certify(listed, Proposal { counts, total, prices, tight_arcs }, labels, goal)
        })?;
        let len = INITIAL_EXTENSION_LEN << (round / ROUNDS_PER_DOUBLING).min(MAX_DOUBLING_COUNT);
        let options = (len, goal == Goal::LabelsAndPrices && round == 0);
        let edges = proof::find_violated_edges(
            restriction,
            order,
            (costs, labels, &duals),
            options,
            context,
        )?;
        if edges.is_empty() {
            context.record_kept_edges(restriction.graph.edge_count());
            return Ok((counts, total, duals));
        }
        restriction.graph.extend(edges)?;
        round += 1;
    }
}

/// Fails with the infeasibility that `cut` proves. The listed edges suffice to count it, because a
/// row has an edge out of the cut only if it has a listed one.
fn check_cut(
    restriction: &Restriction,
    order: &Order,
    cut: &Cut,
    (costs, bounds): (&CostMatrix, &CountBounds),
    context: Context,
) -> Result<()> {
    let mut is_inside = order.restore_columns(&cut.is_reached[COLUMNS])?;
    is_inside.iter_mut().for_each(|is_inside| *is_inside ^= cut.source_side == COLUMNS);
    proof::with_listed_costs(restriction, order, costs, |listed| {
        infeasibility::check_rows(listed, 0..listed.row_count())
            .map_err(|error| infeasibility::complete_empty_rows(error, listed, context.runtime))?;
        infeasibility::check_cut(listed, bounds, &is_inside, context.runtime)
    })
}
