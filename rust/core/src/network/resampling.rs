//! Prices for many weighted rows, from a problem in which every row has the same weight.
//!
//! Systematic resampling repeats each row in proportion to its weight, rounded up or down. That errs
//! far less than a random sample, and the strategies for unit rows solve it faster than a flow can
//! move fractions of rows.

use super::Instance;
use crate::certificate::Goal;
use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{NOISE_AMPLITUDE, Rng, get_range};
use crate::runtime::{try_collect, try_vec};
use crate::source::subset::{RowSubset, select_reject_costs};
use crate::{Error, Result, strategy};

/// The prices get the margins of a random sample of one row in this many.
pub(super) const EQUIVALENT_STRIDE: usize = 2;

/// Values tie if they differ by at most this multiple of the noise.
const TIE_NOISE_MULTIPLE: f64 = 16.0;

/// Ties are counted in about this many rows.
const PROBED_ROW_COUNT: usize = 256;

/// Prices cannot decide the labels if more than one in this many is tied, beyond those of a basis.
const ROWS_PER_TIED_ROW: usize = 32;

/// Replaces `prices` by those of the resampled problem, if `instance` has weights and only hard
/// limits on each category. Returns whether they then decide nearly every row.
pub(super) fn estimate_prices(
    instance: &Instance,
    prices: &mut [f64],
    context: Context,
) -> Result<bool> {
    let (Instance { costs, rows, arcs, .. }, tree) = (instance, instance.arcs.tree);
    let is_plain = tree.sink() == tree.column_count
        && tree.penalties.are_hard()
        && arcs.residual.is_none()
        && arcs.stride == 1.0;
    let is_selected = context.tuning.forced_strategy.is_none() && !instance.is_sparse;
    let Some(weights) = rows.weights.as_deref().filter(|_| is_plain && is_selected) else {
        return Ok(false);
    };
    let step = (rows.total_supply / rows.len.max(1) as i64).max(1);
    let offset = Rng::new(context.get_seed(Stream::Sample), 0).next_below(step as usize);
    let mut indices = resample(weights, step, offset as i64)?;
    indices.iter_mut().for_each(|row| *row = costs.get_source_row(*row));
    let sample_arcs = arcs.scale_to_sample(indices.len() as i64);
    let [lower, upper] = [0, 1].map(|side| {
        try_collect(
            tree.columns
                .clone()
                .map(|node| <[i64; 2]>::from(sample_arcs.get_bounds(node))[side] as usize),
        )
    });
    let reject = select_reject_costs(costs.reject, &indices)?;
    let source = RowSubset { source: costs.source, rows: &indices };
    let sample = CostMatrix { source: &source, reject: reject.as_deref(), sample: None, ..*costs };
    let result = CountBounds::new(indices.len(), &lower?, &upper?, false).and_then(|bounds| {
        let (initial, labels) =
            (prices[..tree.column_count].to_vec(), &mut try_vec(0, indices.len())?);
        strategy::propose(&sample, &bounds.tighten(), initial, labels, Goal::Estimate, context)
    });
    match result {
        Ok(proposal) => prices.copy_from_slice(&proposal.prices),
        Err(error @ (Error::Interrupted | Error::Source(_))) => return Err(error),
        // The problem itself may be feasible, and reports its own errors with its own indices.
        Err(_) => return Ok(false),
    }
    Ok(!has_many_ties(&sample, &prices[..tree.column_count])?)
}

/// The rows that hold the units `offset`, `offset + step`, and so on, of the total weight.
fn resample(weights: &[i64], step: i64, mut offset: i64) -> Result<Vec<usize>> {
    let len = (weights.iter().sum::<i64>() - offset + step - 1) / step;
    let mut indices = try_vec(0, len as usize)?;
    let mut slots = indices.iter_mut();
    for (row, weight) in weights.iter().enumerate() {
        offset -= weight;
        while offset < 0
            && let Some(slot) = slots.next()
        {
            (*slot, offset) = (row, offset + step);
        }
    }
    Ok(indices)
}

fn has_many_ties(costs: &CostMatrix, prices: &[f64]) -> Result<bool> {
    let rows = costs.draw_sample(costs.row_count().div_ceil(PROBED_ROW_COUNT).max(1), 0)?;
    let (view, tolerance) = (
        CostMatrix { sample: Some(&rows), ..*costs },
        TIE_NOISE_MULTIPLE * NOISE_AMPLITUDE * get_range(prices),
    );
    let mut tied_count = 0;
    view.for_each_row(0..rows.len(), &mut Vec::new(), &mut Vec::new(), |_, edges| {
        let values = edges.iter().map(|&(column, cost)| cost + prices[column]);
        let threshold = values.clone().fold(f64::INFINITY, f64::min) + tolerance;
        tied_count += usize::from(values.filter(|&value| value <= threshold).count() > 1);
        Ok(())
    })?;
    let basis_count = 4 * prices.len() * rows.len() / costs.row_count().max(1);
    Ok(tied_count > basis_count + rows.len() / ROWS_PER_TIED_ROW)
}
