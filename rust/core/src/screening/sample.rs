//! A filter from a sample, whose own filter comes from a smaller sample.

use ndarray::ArrayView2;

use super::level::{Level, solve_level};
use super::margins::{Uncertainty, estimate_margins};
use super::{Filter, Noise};
use crate::certificate::{Goal, Outcome, infeasibility};
use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{NOISE_AMPLITUDE, nth_smallest};
use crate::runtime::work_limit::WorkLimit;
use crate::runtime::{split_range, try_vec};
use crate::simd::{Layout, dispatch_any_width, pad};
use crate::{Dense, Error, Result, Runtime, Tuning, candidates, dense};

/// A sample takes one row in this multiple of the cube root of the rows for each category.
const STRIDE_FACTOR: f64 = 0.5;

/// A sample may misplace this multiple of sqrt(N k) rows, a quarter of what its own error does.
const SAMPLE_TOLERANCE: f64 = 0.2;

/// A sample is solved again at most this often with noise of another amplitude.
const MAX_RESCALINGS: usize = 3;

/// The number of rows that give the smallest scale of the noise.
const PROBED_ROWS: usize = 64;

pub(crate) struct Estimate {
    pub filter: Filter,
    /// Whether the prices are still the caller's. Prices that fit a sample as well as its own error
    /// allows are probably better than the sample's, so they are kept.
    pub is_initial: bool,
}

/// Estimates a filter for `costs`, from a sample if they have enough rows for one.
pub(super) fn estimate_filter(
    costs: &CostMatrix,
    bounds: &CountBounds,
    prices: Vec<f64>,
    context: Context,
) -> Result<Estimate> {
    let (row_count, category_count) = (costs.row_count(), costs.column_count());
    // A larger sample leaves less to repair, and the best fraction falls slowly with the size.
    let stride = STRIDE_FACTOR
        * f64::cbrt((row_count * costs.source.relative_read_cost()) as f64 / category_count as f64);
    let stride = (stride as usize).max(context.tuning.min_sample_stride);
    if row_count / stride < category_count {
        return fit_smallest_sample(costs, bounds, prices, context);
    }
    let rows = costs.draw_sample(stride, context.get_seed(Stream::Sample) ^ row_count as u64)?;
    fit_sample(&CostMatrix { sample: Some(&rows), ..*costs }, bounds, prices, context)
}

/// Solves `sample`, and returns a filter for all the rows, whose `bounds` are given.
pub(crate) fn fit_sample(
    sample: &CostMatrix,
    bounds: &CountBounds,
    prices: Vec<f64>,
    context: Context,
) -> Result<Estimate> {
    let (row_count, category_count) = (sample.row_count(), sample.column_count());
    let bounds = &bounds.scale_to_sample(row_count);
    if row_count <= context.tuning.base_rows_per_category * category_count {
        return fit_smallest_sample(sample, bounds, prices, context);
    }
    // Reading a sample's rows again costs little, so its own margins can be narrower.
    let tuning =
        &Tuning { margin_deviations: context.tuning.sample_margin_deviations, ..*context.tuning };
    let mut estimate = estimate_filter(sample, bounds, prices, Context { tuning, ..context })?;
    let labels = &mut try_vec(0, row_count)?;
    let tolerance = 1 + (SAMPLE_TOLERANCE * ((row_count * category_count) as f64).sqrt()) as i64;
    for rescaling_count in 0.. {
        let Level { active_set, graph, thresholds, prices, is_initial, .. } =
            solve_level(sample, bounds, &estimate, tolerance, labels, context)?;
        let uncertainty =
            Uncertainty::from_counts(&active_set.count_rows(&graph), bounds, context.tuning);
        let filter =
            estimate.filter.refit(&graph, &thresholds, &prices, &uncertainty, context.runtime)?;
        estimate = Estimate { filter, is_initial };
        let noise = estimate.filter.noise.rescale(&prices);
        let Some(noise) = noise.filter(|_| rescaling_count < MAX_RESCALINGS) else { break };
        estimate = Estimate { filter: estimate.filter.replace_noise(noise)?, is_initial: false };
    }
    Ok(estimate)
}

/// The base case: another strategy solves a copy of `sample` with its noise, and candidate lists
/// give the margins.
fn fit_smallest_sample(
    sample: &CostMatrix,
    bounds: &CountBounds,
    mut prices: Vec<f64>,
    context: Context,
) -> Result<Estimate> {
    let (row_count, category_count) = (sample.row_count(), sample.column_count());
    let mut noise =
        Noise::new(context.get_seed(Stream::Noise), estimate_min_scale(sample)?, &prices)
            .with_category_size(sample.source.shape().0 / category_count, &prices);
    let (mut entries, mut is_initial) = (Vec::new(), true);
    entries.try_reserve_exact(row_count * category_count)?;
    let mut rescaling_count = 0;
    loop {
        write_noisy_costs(sample, noise, &mut entries, context.runtime)?;
        let view = ArrayView2::from_shape((row_count, category_count), &entries);
        let source = Dense(view.map_err(|_| Error::Internal("a sample has the wrong size"))?);
        let noisy = &CostMatrix::new(&source, false);
        let mut graph = candidates::list_edges(noisy, &prices, context)?;
        is_initial &= bounds.passes_chi_square_test(&graph.count_argmins(&prices), &prices);
        if !is_initial {
            prices = estimate_prices(noisy, bounds, prices, context)?;
            if let Some(rescaled) =
                noise.rescale(&prices).filter(|_| rescaling_count < MAX_RESCALINGS)
            {
                (noise, rescaling_count) = (rescaled, rescaling_count + 1);
                continue;
            }
            graph = candidates::list_edges(noisy, &prices, context)?;
        }
        let uncertainty =
            Uncertainty::from_counts(&graph.count_argmins(&prices), bounds, context.tuning);
        let margins = estimate_margins(&graph, &prices, &uncertainty, context.runtime)?;
        return Ok(Estimate {
            filter: Filter::new(&prices, noise, |a, b| margins[a][b])?,
            is_initial,
        });
    }
}

fn estimate_prices(
    costs: &CostMatrix,
    bounds: &CountBounds,
    prices: Vec<f64>,
    context: Context,
) -> Result<Vec<f64>> {
    if costs.column_count() > context.tuning.max_dense_categories {
        return candidates::estimate_prices(costs, bounds, prices, true, context);
    }
    let (labels, work_limit) = (&mut try_vec(0, costs.row_count())?, &WorkLimit::unlimited());
    Ok(match dense::solve(costs, bounds, prices, labels, Goal::Estimate, work_limit, context)? {
        Outcome::Solved(proposal) => proposal.prices[..costs.column_count()].to_vec(),
        Outcome::Declined(_, prices) => prices,
    })
}

/// Writes each cost minus its row's least, which keeps the noise from being rounded away, plus noise.
fn write_noisy_costs(
    sample: &CostMatrix,
    noise: Noise,
    out: &mut Vec<f64>,
    runtime: Runtime,
) -> Result<()> {
    let (category_count, table) = (sample.column_count(), noise.build_table(sample.width(), 0));
    let (mut scratch, zeros) = (Vec::new(), pad(&vec![0.0; category_count], f64::INFINITY));
    let (mut max_cost, mut has_forbidden) = (0.0, false);
    out.clear();
    for rows in split_range(0..sample.row_count(), sample.block_row_count()) {
        runtime.check()?;
        out.resize(rows.end * category_count, 0.0);
        let block = sample.read_block(rows.clone(), &mut scratch)?;
        let is_valid = dispatch_any_width!(sample.width(), layout => rows.clone().all(#[inline(always)] |row| {
            let entries = block.row(row - rows.start, layout.width());
            let (priced, noise) = (layout.priced(entries, block.scale, &zeros), table.get_row(sample.get_source_row(row)));
            let (min, out) = (priced.least(), &mut out[row * category_count..][..category_count]);
            for ((out, entry), noise) in out.iter_mut().zip(entries).zip(noise.iter()) {
                *out = (entry * block.scale - min) + noise;
            }
            min.is_finite() && !priced.has_nan()
        }));
        if !is_valid {
            return Err(infeasibility::diagnose_rows(sample, rows));
        }
        for &cost in &out[rows.start * category_count..] {
            has_forbidden |= !cost.is_finite();
            max_cost = if cost > max_cost && cost.is_finite() { cost } else { max_cost };
        }
    }
    // A sample may be infeasible by chance, and must still give prices.
    if has_forbidden {
        out.iter_mut()
            .for_each(|cost| *cost = if cost.is_finite() { *cost } else { 2.0 * max_cost });
    }
    Ok(())
}

/// A small but typical difference between the costs of a row, in case the prices are all equal.
pub(crate) fn estimate_min_scale(sample: &CostMatrix) -> Result<f64> {
    let (mut gaps, mut scratch, mut edges) = (Vec::new(), Vec::new(), Vec::new());
    let stride = sample.row_count().div_ceil(PROBED_ROWS).max(1);
    let rows: Vec<_> =
        (0..sample.row_count()).step_by(stride).map(|row| sample.get_source_row(row)).collect();
    CostMatrix { sample: Some(&rows), ..*sample }.for_each_row(
        0..rows.len(),
        &mut scratch,
        &mut edges,
        |_, edges| {
            let min = edges.iter().map(|&(_, cost)| cost).fold(f64::INFINITY, f64::min);
            let differences = edges.iter().map(|(_, cost)| cost - min);
            gaps.extend(
                differences.filter(|&gap| gap > NOISE_AMPLITUDE * min.abs()).reduce(f64::min),
            );
            Ok(())
        },
    )?;
    let rank = gaps.len() / 4;
    Ok(if gaps.is_empty() { sample.unit() } else { nth_smallest(&mut gaps, rank) })
}
