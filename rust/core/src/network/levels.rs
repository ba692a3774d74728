//! Prices from nested samples, and then the flow of all rows.

use super::generation::{Generation, Proposal};
use super::margins::Margins;
use super::{Instance, conflict, pivoting, resampling};
use crate::model::context::{Context, Stream};
use crate::numeric::median;
use crate::screening::{Noise, NoiseTable, estimate_min_scale};
use crate::{Phase, Result, Strategy};

/// A sample takes one row in this multiple of the cube root of the labels for each leaf.
const STRIDE_FACTOR: f64 = 0.5;

/// A sample may mislabel this multiple of sqrt(N k) rows, a quarter of what its own error does.
const SAMPLE_TOLERANCE: f64 = 0.2;

/// A sample is solved again at most this often with noise of another amplitude.
const MAX_RESCALINGS: usize = 3;

/// Prices for the nodes of the tree, and the noise for which they hold.
struct Estimate {
    prices: Vec<f64>,
    noise: Noise,
    /// The prices come from one row in this many, if from any.
    sample_stride: Option<usize>,
}

/// Returns flows that are optimal up to rounding and noise, starting from `prices`.
pub(super) fn propose(instance: &Instance, prices: Vec<f64>, context: Context) -> Result<Proposal> {
    if pivoting::is_applicable(instance, context.tuning)
        && let Some(proposal) = pivoting::propose(instance, &prices, context)?
    {
        return Ok(proposal);
    }
    context.enter_phase(Phase::Estimate);
    let noise = choose_noise(instance, &prices, context)?;
    let Estimate { prices, noise, sample_stride } =
        estimate_prices(instance, Estimate { prices, noise, sample_stride: None }, context.nest())?;
    if !context.is_nested {
        let strategy = sample_stride.map_or(Strategy::Candidates, |_| Strategy::Screening);
        context.record(|stats| stats.strategy = strategy);
    }
    let table = &noise.build_table(instance.costs.width(), 0);
    let mut generation = Generation::new(instance, prices, (noise, table), context)?;
    match generation.solve(Margins::new(instance, sample_stride, context.tuning), 0, context)? {
        None => Ok(generation.into_proposal()),
        Some(cut) => Err(conflict::diagnose_cut(instance, &cut, context.runtime)),
    }
}

/// Noise that suits the costs and the `prices`.
pub(super) fn choose_noise(instance: &Instance, prices: &[f64], context: Context) -> Result<Noise> {
    let (seed, prices) = (context.get_seed(Stream::Noise), &prices[..instance.leaf_count()]);
    Ok(Noise::new(seed, estimate_min_scale(&instance.costs)?, prices))
}

/// Solves the flow with the given noise. It also returns the cut of an infeasible one.
pub(super) fn solve_with_noise<'a>(
    instance: &'a Instance<'a>,
    prices: Vec<f64>,
    noise: (Noise, &'a NoiseTable),
    context: Context<'a>,
) -> Result<(Generation<'a>, Option<Vec<bool>>)> {
    let initial = Estimate { prices, noise: noise.0, sample_stride: None };
    let Estimate { prices, sample_stride, .. } = estimate_prices(instance, initial, context)?;
    let mut generation = Generation::new(instance, prices, noise, context)?;
    let cut =
        generation.solve(Margins::new(instance, sample_stride, context.tuning), 0, context)?;
    Ok((generation, cut))
}

/// Improves `initial` by solving a sample, if the rows are enough for one.
fn estimate_prices(
    instance: &Instance,
    mut initial: Estimate,
    context: Context,
) -> Result<Estimate> {
    if resampling::estimate_prices(instance, &mut initial.prices, context)? {
        let noise = initial.noise.rescale(&initial.prices).unwrap_or(initial.noise);
        return Ok(Estimate {
            noise,
            sample_stride: Some(resampling::EQUIVALENT_STRIDE),
            ..initial
        });
    }
    let (tuning, leaf_count) = (context.tuning, instance.leaf_count());
    let labels_per_leaf = instance.rows.count_labels() / leaf_count.max(1);
    let read_cost = instance.costs.source.relative_read_cost();
    let stride = STRIDE_FACTOR * f64::cbrt((labels_per_leaf * read_cost) as f64);
    let stride = (stride as usize).max(tuning.min_sample_stride);
    if labels_per_leaf < tuning.base_rows_per_category.max(stride)
        || instance.rows.len < stride
        || tuning.forced_strategy.is_some_and(|strategy| strategy != Strategy::Screening)
    {
        return Ok(initial);
    }
    let seed = context.get_seed(Stream::Sample) ^ instance.rows.len as u64;
    let (rows, mut indices) = instance.rows.draw_sample(stride, seed)?;
    if rows.total_supply == 0 {
        return Ok(initial);
    }
    indices.iter_mut().for_each(|row| *row = instance.costs.get_source_row(*row));
    let arcs = instance.arcs.scale_to_sample(rows.total_supply);
    let sample = &instance.select(&indices, rows, arcs);
    let Estimate { mut prices, mut noise, sample_stride } =
        estimate_prices(sample, initial, context)?;
    let tolerance =
        (SAMPLE_TOLERANCE * ((sample.rows.count_labels() * leaf_count) as f64).sqrt()) as usize;
    for attempt in 0.. {
        let table = &noise.build_table(sample.costs.width(), 0);
        let mut generation = Generation::new(sample, prices, (noise, table), context)?;
        // A sample may be infeasible by chance, and its prices are still the best estimate.
        generation.solve(Margins::new(sample, sample_stride, tuning), tolerance, context)?;
        prices = generation.prices;
        let middle = median(prices[..leaf_count].iter().copied()).unwrap_or(0.0);
        prices.iter_mut().for_each(|price| *price -= middle);
        match noise.rescale(&prices[..leaf_count]) {
            Some(rescaled) if attempt < MAX_RESCALINGS => noise = rescaled,
            _ => break,
        }
    }
    Ok(Estimate { prices, noise, sample_stride: Some(stride) })
}
