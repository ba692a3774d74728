//! Absolute differences of scores: minimum-cost flow along a line, in O(n log n) time.
//!
//! Here most pairs tie, so no list of edges is short. Instead, the points are sorted, and each gap
//! between neighbors costs its width for each unit that crosses it. Dynamic programming from left to
//! right chooses the flow of each point. A second pass, which shares nothing with the first, proves
//! that flow by constructing prices. Both use exact fixed-point arithmetic. An entry is the rounded
//! difference of two scores, so it is within its tolerance of the exact one.

mod slopes;

use std::iter::{repeat_n, zip};

use super::Proof;
use crate::certificate::Duals;
use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{CompensatedSum, MAX_COST_MAGNITUDE, floor_to_power_of_two};
use crate::runtime::{InterruptPoller, try_collect, try_vec};
use crate::source::subset::get_reject_cost;
use crate::{Error, Metric, Pairwise, Phase, Result, Strategy};
use slopes::{Segment, Slopes};

/// With fewer rows or columns, reading the whole matrix is faster than sorting.
const MIN_POINT_COUNT: usize = 32;

/// Fixed-point values have at most this many bits, so that sums of a few fit an `i128`.
const FIXED_POINT_BITS: i32 = 120;

/// Beyond this, rounding makes differences integers, which have no tolerance.
const MAX_SCORE: f64 = (1u64 << 51) as f64;

/// The unit is chosen for at least this magnitude, so it does not underflow when `euclidean` squares it.
const MIN_MAGNITUDE: f64 = 1e-100;

/// A row or a column. It sends between `min_flow` and `max_flow` units, each of which saves `gain`.
/// A column sends a negative flow, and a rejected row none.
#[derive(Clone, Copy)]
struct Point {
    score: i128,
    gain: i128,
    min_flow: i64,
    max_flow: i64,
    flow: i64,
    /// The row, or the column plus the number of rows.
    index: usize,
}

/// Writes proven labels if `costs` are absolute differences that fixed point represents exactly. It
/// declines if `max_distance` forbids a pair that it would use, or if the problem is infeasible.
pub(crate) fn try_solve_line(
    costs: &CostMatrix,
    bounds: &CountBounds,
    labels: &mut [i64],
    context: Context,
) -> Result<Option<Proof>> {
    let Some(scores) = costs.source.as_pairwise() else { return Ok(None) };
    let ((row_count, dimension), column_count) = (scores.rows.shape(), scores.columns.shape().0);
    if dimension > 1
        || !matches!(scores.metric, Metric::Cityblock | Metric::Euclidean)
        || row_count.min(column_count) < MIN_POINT_COUNT
        || row_count + column_count > u32::MAX as usize
        || costs.scale != 1.0
        || costs.sample.is_some()
        || context.tuning.forced_strategy.is_some()
    {
        return Ok(None);
    }
    context.enter_phase(Phase::Flow);
    let Some((mut points, unit)) = sort_points(scores, costs.reject, bounds, context)? else {
        return Ok(None);
    };
    if !choose_flows(&mut points, context)? {
        return Ok(None);
    }
    // Matching in order of score never crosses a gap against its flow.
    labels.fill(column_count as i64);
    let rows = points.iter().filter(|point| point.flow > 0);
    let columns = points.iter().flat_map(|point| repeat_n(point, (-point.flow).max(0) as usize));
    zip(rows, columns)
        .for_each(|(row, column)| labels[row.index] = (column.index - row_count) as i64);
    let (mut counts, mut total) = (try_vec(0, bounds.category_count())?, CompensatedSum::default());
    for (row, &label) in labels.iter().enumerate() {
        match costs.get_stored_entry(row, label as usize) {
            Some(cost) if cost.is_finite() => total.add(cost),
            _ => return Ok(None),
        }
        counts[label as usize] += 1;
    }
    context.enter_phase(Phase::Certify);
    let mut prices = try_vec(0.0, counts.len() + 1)?;
    for (point, potential) in zip(&points, find_potentials(&points)?) {
        if let Some(column) = point.index.checked_sub(row_count) {
            // An empty column may have any higher price.
            let price = potential as f64 * unit;
            prices[column] = if point.flow == 0 { price.max(0.0) } else { price };
        }
    }
    context.record(|stats| stats.strategy = Strategy::Spatial);
    Ok(Some((counts, total.value(), Duals::new(prices))))
}

/// Returns the points in order of score and the value of one fixed-point unit, if that is exact.
fn sort_points(
    Pairwise { rows, columns, .. }: Pairwise,
    reject: Option<&[f64]>,
    bounds: &CountBounds,
    context: Context,
) -> Result<Option<(Vec<Point>, f64)>> {
    let (row_count, column_count) = (rows.shape().0, columns.shape().0);
    let max_score = rows.max_magnitude().max(columns.max_magnitude());
    let reject_costs = reject.into_iter().flatten().filter(|&&cost| cost != f64::INFINITY);
    let magnitude =
        reject_costs.fold(max_score.max(MIN_MAGNITUDE), |max, cost| max.max(cost.abs()));
    let unit = floor_to_power_of_two(magnitude) * 2f64.powi(1 - FIXED_POINT_BITS);
    let mut is_exact = max_score < MAX_SCORE && magnitude < MAX_COST_MAGNITUDE;
    let mut to_fixed_point = |value: f64| {
        let units = (value / unit) as i128;
        is_exact &= units as f64 * unit == value;
        units
    };
    let mut points = try_collect((0..row_count + column_count).map(|index| {
        let (score, gain, min_flow, max_flow) = match index.checked_sub(row_count) {
            Some(j) => (columns.get_coordinate(j, 0), 0.0, -bounds.upper[j], -bounds.lower[j]),
            None => match reject.map_or(f64::INFINITY, |costs| get_reject_cost(costs, index)) {
                f64::INFINITY => (rows.get_coordinate(index, 0), 0.0, 1, 1),
                cost => (rows.get_coordinate(index, 0), cost, 0, 1),
            },
        };
        let (score, gain) = (to_fixed_point(score), to_fixed_point(gain));
        Point { score, gain, min_flow, max_flow, flow: min_flow, index }
    }))?;
    let ranking = context.get_tie_breaker(Stream::Lists).draw_ranking();
    points.sort_unstable_by(|a, b| {
        a.score
            .cmp(&b.score)
            .then_with(|| ranking.get_rank(a.index).cmp(&ranking.get_rank(b.index)))
    });
    Ok(is_exact.then_some((points, unit)))
}

/// Sets the flows that sum to zero at the least cost, and returns whether there are any.
fn choose_flows(points: &mut [Point], context: Context) -> Result<bool> {
    let (mut slopes, mut poller) = (Slopes::default(), InterruptPoller::new(context.runtime));
    let ranking = context.get_tie_breaker(Stream::Flow).draw_ranking();
    for (position, point) in points.iter().enumerate() {
        poller.tick(1)?;
        slopes.add_gap(point.score - points[position.saturating_sub(1)].score);
        // Without a seed, the columns with the highest indices stay empty.
        let (rank, len) = (!ranking.get_rank(point.index), point.max_flow - point.min_flow);
        let segment = Segment { slope: -point.gain, rank, point: position as u32, len };
        slopes.add_point(point.min_flow, segment)?;
    }
    let Some(segments) = slopes.into_used_segments() else { return Ok(false) };
    segments.iter().for_each(|segment| points[segment.point as usize].flow += segment.len);
    Ok(true)
}

/// Returns a potential for each point that proves the flows optimal. Across a gap it changes by at
/// most the width, and falls by exactly that in the direction of a flow. It is at least the gain of a
/// point that could send more, and at most that of one that could send less.
///
/// Each potential is the middle of its feasible range, so the prices reproduce a unique optimum.
fn find_potentials(points: &[Point]) -> Result<Vec<i128>> {
    let max_gain = points.iter().map(|point| point.gain.abs()).max().unwrap_or(0);
    let limit = 2 * (points[points.len() - 1].score - points[0].score + max_gain);
    // For each point, the range of its potential given those before it, and of its change.
    let mut ranges = try_vec([0; 4], points.len())?;
    let (mut min, mut max, mut flow, mut score) = (-limit, limit, 0i64, points[0].score);
    for (point, range) in zip(points, &mut ranges) {
        let width = point.score - score;
        let min_change = if flow < 0 { width } else { -width };
        let max_change = if flow > 0 { -width } else { width };
        (min, max) = (min + min_change, max + max_change);
        if point.flow < point.max_flow {
            min = min.max(point.gain);
        }
        if point.flow > point.min_flow {
            max = max.min(point.gain);
        }
        if min > max {
            return Err(Error::Internal("no prices prove the flow on a line"));
        }
        (*range, flow, score) =
            ([min, max, min_change, max_change], flow + point.flow, point.score);
    }
    let mut potentials = try_vec(0, points.len())?;
    for (potential, &[own_min, own_max, min_change, max_change]) in
        zip(&mut potentials, &ranges).rev()
    {
        *potential = min.max(own_min).midpoint(max.min(own_max));
        (min, max) = (*potential - max_change, *potential - min_change);
    }
    Ok(potentials)
}
