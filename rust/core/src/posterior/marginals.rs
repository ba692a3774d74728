//! The choice of a method for one block of rows.

use super::aliasing::estimate_aliasing_error;
use super::contraction::{Clusters, Component, Contraction};
use super::lattice::{Lattice, count_states};
use super::reduction::ReducedScores;
use super::saddlepoint::Expansion;
use super::scaling::{Precision, Scaling};
use super::{Block, Method, exact, monte_carlo};
use crate::numeric::{PROBABILITY_ERROR, hash};
use crate::{Error, Result, Source};

/// The resistances within a cluster that are tried. A larger one leaves less work, and more error.
const CLUSTER_RESISTANCES: [f64; 5] = [0.003, 0.01, 0.025, 0.04, 0.06];
/// The chains aim at this fraction of the tolerance, as the final scaling adds a little error.
const CHAIN_TOLERANCE_FRACTION: f64 = 0.98;

/// Writes the row-major posterior of `block` to `out`, and returns an estimate of its largest error.
pub(super) fn write_marginals(
    block: &Block,
    lattice: &mut Lattice,
    out: &mut [f64],
) -> Result<f64> {
    if block.is_exact() {
        exact::run_forward(block, lattice, out)?;
        lattice.write_marginals(out, block.runtime)?;
        return Ok(0.0);
    }
    if let Some(result) = block.try_without_empty_categories(|block, subset| {
        let error =
            write_marginals(block, lattice, &mut out[..subset.shape().0 * block.counts.len()])?;
        subset.expand_rows(out);
        Ok(error)
    }) {
        return result;
    }
    if let Some(scaling) = block.start_from_prior(out)?
        && let Some(error) = approximate_marginals(block, scaling, None, lattice)?
    {
        return Ok(error);
    }
    let reduced = ReducedScores::new(block)?;
    let scaling = block.start_from_optimum(&reduced, out)?;
    let error = approximate_marginals(block, scaling, Some(&reduced), lattice)?;
    error.ok_or(Error::Internal("the approximation from an optimum declined"))
}

/// Finishes `scaling`, and writes the posterior to its memory. Unless it started from an `optimum`,
/// it returns `None` if it converges slowly or if the counts may exclude a pair.
fn approximate_marginals(
    block: &Block,
    mut scaling: Scaling,
    optimum: Option<&ReducedScores>,
    lattice: &mut Lattice,
) -> Result<Option<f64>> {
    let step_limit = if optimum.is_some() { usize::MAX } else { super::MAX_STEP_COUNT_FROM_PRIOR };
    if !scaling.converge(Precision::Coarse, step_limit)? && optimum.is_none() {
        return Ok(None);
    }
    if scaling.drift.is_infinite() {
        scaling.refresh_conductances()?;
    }
    let mut expansion = Expansion::new(&scaling)?;
    let is_suspect = optimum.is_none() && scaling.has_forbidden_pairs;
    if is_suspect && !expansion.proves_full_support(&scaling, block.counts) {
        return Ok(None);
    }
    let conductances = &scaling.moments.conductances;
    let aliasing_error =
        estimate_aliasing_error(&expansion, conductances, block.counts, block.runtime)?;
    let mut error = expansion.bound_error(&scaling) + aliasing_error;
    let mut residual = 0.0;
    let allows_expansion = !matches!(block.method, Method::Contraction | Method::Chain);
    let tolerance = block.method.get_thresholds().expansion_tolerance;
    if error > tolerance || !allows_expansion || !expansion.is_centered(&scaling) {
        if !scaling.converge(Precision::Full, step_limit)? && optimum.is_none() {
            return Ok(None);
        }
        scaling.refresh_conductances()?;
        (expansion, residual) = (Expansion::new(&scaling)?, scaling.get_total_residual());
        error = expansion.estimate_error(&mut scaling)? + aliasing_error;
    }
    let expansion_error = if allows_expansion { error } else { f64::INFINITY };
    match select_clusters(block, &scaling, &expansion, expansion_error) {
        None => expansion.apply(&mut scaling)?,
        Some(clusters) => {
            let labels = match optimum {
                Some(reduced) => &reduced.labels,
                None => &ReducedScores::find_optimum(block)?.0,
            };
            let mut contraction = Contraction::new(&mut scaling, labels, clusters)?;
            expansion.apply(&mut scaling)?;
            if let Some(smaller) =
                solve_contraction(block, &mut contraction, expansion_error, lattice)?
            {
                contraction.update_weights(&mut scaling, labels)?;
                error = smaller;
            }
        }
    }
    let error = error + residual + scaling.write_probabilities()?;
    Ok(Some(if error > 0.0 { (error + PROBABILITY_ERROR).min(1.0) } else { 0.0 }))
}

/// Returns the clusters to contract, or `None` if the expansion is to be used as it is.
fn select_clusters(
    block: &Block,
    scaling: &Scaling,
    expansion: &Expansion,
    expansion_error: f64,
) -> Option<Clusters> {
    let thresholds = block.method.get_thresholds();
    if block.method == Method::Expansion || expansion_error <= thresholds.expansion_tolerance {
        return None;
    }
    let is_small = count_states(block.counts) <= thresholds.max_component_state_count;
    if block.method == Method::Chain || (is_small && block.method != Method::Contraction) {
        return Some(Clusters::new_singletons(block.counts.len()));
    }
    let rank_clusters = |resistance| {
        let clusters = Clusters::new(expansion, resistance);
        let variances = clusters.compute_variances(&scaling.moments.conductances);
        let total_variance = variances.iter().sum::<f64>() + 1.0;
        let state_count: f64 = variances.iter().map(|variance| variance + 1.0).product();
        let margin = thresholds.chain_tolerance - clusters.bound_error(0.25);
        // This is proportional to the number of steps of the chains.
        (total_variance / (margin * margin), state_count, clusters)
    };
    let candidates = CLUSTER_RESISTANCES.into_iter().map(rank_clusters);
    let (_, state_count, clusters) = candidates.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let needs_chain = state_count > thresholds.max_component_state_count as f64;
    (!needs_chain || expansion_error > thresholds.chain_tolerance).then_some(clusters)
}

/// Replaces the probabilities of the edges by their posterior. Returns its error, or `None` if the
/// expansion is to be preferred.
fn solve_contraction(
    block: &Block,
    contraction: &mut Contraction,
    expansion_error: f64,
    lattice: &mut Lattice,
) -> Result<Option<f64>> {
    let tolerance = block.method.get_thresholds().chain_tolerance;
    if expansion_error <= tolerance
        && contraction.components.iter().any(|each| block.needs_chain(each))
    {
        return Ok(None);
    }
    let edges = contraction.components.iter().flat_map(|component| &component.edges);
    let variances = edges.map(|edge| edge.probability * (1.0 - edge.probability));
    let cluster_error = contraction.clusters.bound_error(variances.fold(0.0, f64::max));
    let base_error = cluster_error + contraction.removal_error;
    let mut chain_error = 0.0_f64;
    for (index, component) in contraction.components.iter_mut().enumerate() {
        if block.needs_chain(component) {
            let (tolerance, seed) =
                (CHAIN_TOLERANCE_FRACTION * tolerance - base_error, hash(block.seed, index));
            let error = monte_carlo::estimate_marginals(component, tolerance, seed, block.runtime)?;
            chain_error = chain_error.max(error);
        } else {
            solve_component(block, component, lattice)?;
        }
    }
    Ok(Some(base_error + chain_error).filter(|&error| error < expansion_error))
}

/// Replaces the probabilities of the edges by the exact posterior.
fn solve_component(block: &Block, component: &mut Component, lattice: &mut Lattice) -> Result<()> {
    let mut matrix = component.run_forward(lattice, block.runtime)?;
    lattice.write_marginals(&mut matrix, block.runtime)?;
    for (row, entries) in matrix.chunks_exact(component.counts.len()).enumerate() {
        let range = component.get_edge_range(row);
        for edge in &mut component.edges[range] {
            let is_empty = component.counts[edge.column] == 0;
            edge.probability = if is_empty { 0.0 } else { entries[edge.column] };
        }
    }
    Ok(())
}
