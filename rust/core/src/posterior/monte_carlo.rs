//! The marginals of a component from independent chains, and a bound on their error.

use super::chain::{Chain, Rates};
use super::contraction::Component;
use crate::numeric::Rng;
use crate::runtime::try_vec;
use crate::{Result, Runtime};

/// The length of the first chains, in moves of each uncertain row.
const PILOT_SWEEP_COUNT: f64 = 48.0;
/// A chain discards one step in this many, at its start.
const BURN_IN_DIVISOR: usize = 12;
/// Variances are estimated from at least this many chains.
const MIN_CHAIN_COUNT: usize = 32;
/// Chains are added in batches of this many.
const BATCH_CHAIN_COUNT: usize = 8;
/// If more chains than this would be needed, they are restarted with a greater length. Long chains
/// have little bias from their start, and reveal slow modes.
const MAX_CHAIN_COUNT: usize = 160;
const PLANNED_CHAIN_COUNT: f64 = 96.0;
/// The limit on the steps of all chains of one length, unless the first ones have more.
const MAX_TOTAL_STEP_COUNT: usize = 1 << 30;
/// The sum of `exp(-z^2 / 2)` over the edges, where `z` is the reported error in standard errors. The
/// probability that any edge has a larger error is about a sixth of it.
const TAIL_BOUND: f64 = 3e-4;
/// The error from labelings that no chain has visited, times the total number of sweeps.
const UNSEEN_SWEEP_COUNT: f64 = 8.0;
/// Frequencies are summed as integer multiples of this, so the order of the chains has no effect.
const FREQUENCY_UNIT: f64 = 1.0 / (1 << 28) as f64;
/// The time of one step, in units of reading one stored entry.
const STEP_COST: usize = 16;

/// Replaces the probabilities of the edges by the posterior, and returns the estimated error. Chains
/// are run until that is below `tolerance`, or until they reach their limit.
pub(super) fn estimate_marginals(
    component: &mut Component,
    tolerance: f64,
    seed: u64,
    runtime: Runtime,
) -> Result<f64> {
    let rates = Rates::new(component)?;
    let sweep_length = rates.mean_rate + component.counts.len() as f64;
    let mut pool = Pool::new(component.edges.len(), (PILOT_SWEEP_COUNT * sweep_length) as usize)?;
    let max_step_count = (MAX_TOTAL_STEP_COUNT as f64 / PLANNED_CHAIN_COUNT) as usize;
    let (error, sweep_count) = loop {
        let chain_count = (pool.chain_count + BATCH_CHAIN_COUNT).max(MIN_CHAIN_COUNT);
        pool.add_chains(&rates, chain_count, seed, runtime)?;
        let total_step_count = chain_count * pool.step_count;
        let sweep_count = total_step_count as f64 / sweep_length;
        let error = pool.bound_error() + UNSEEN_SWEEP_COUNT / sweep_count;
        if error <= tolerance || total_step_count >= MAX_TOTAL_STEP_COUNT {
            break (error, sweep_count);
        }
        let required_chain_count = chain_count as f64 * (error / tolerance).powi(2);
        if required_chain_count > MAX_CHAIN_COUNT as f64 && pool.step_count < max_step_count {
            let factor = (required_chain_count / PLANNED_CHAIN_COUNT).min(64.0);
            let step_count = (pool.step_count as f64 * factor) as usize;
            pool = Pool::new(component.edges.len(), step_count.min(max_step_count))?;
        }
    };
    if pool.is_complete {
        // The scaled probabilities have the weight of one sweep, so that no edge gets 0.
        for (edge, [sum, _]) in component.edges.iter_mut().zip(pool.sums) {
            let frequency = sum as f64 * FREQUENCY_UNIT / pool.chain_count as f64;
            edge.probability = frequency + (edge.probability - frequency) / sweep_count;
        }
    }
    Ok(error)
}

/// The results of chains of one length.
struct Pool {
    step_count: usize,
    chain_count: usize,
    /// The sum of each edge's frequencies, and that of their squares.
    sums: Vec<[u64; 2]>,
    /// Whether every chain closed its last cycle.
    is_complete: bool,
}

impl Pool {
    fn new(edge_count: usize, step_count: usize) -> Result<Self> {
        Ok(Self {
            step_count,
            chain_count: 0,
            sums: try_vec([0; 2], edge_count)?,
            is_complete: true,
        })
    }

    /// Runs chains until there are `chain_count`.
    fn add_chains(
        &mut self,
        rates: &Rates,
        chain_count: usize,
        seed: u64,
        runtime: Runtime,
    ) -> Result<()> {
        let (edge_count, step_count) = (self.sums.len(), self.step_count);
        let parts =
            runtime.limit_threads(step_count * BATCH_CHAIN_COUNT * STEP_COST).parallel_fold(
                self.chain_count..chain_count,
                || Self::new(edge_count, step_count),
                |part, index| {
                    let rng = Rng::new(seed, step_count * MAX_CHAIN_COUNT + index);
                    part.add_chain(Chain::new(rates, rng, runtime)?)
                },
            )?;
        for part in parts {
            for (sums, terms) in self.sums.iter_mut().zip(part.sums) {
                *sums = [sums[0] + terms[0], sums[1] + terms[1]];
            }
            self.is_complete &= part.is_complete;
        }
        self.chain_count = chain_count;
        Ok(())
    }

    fn add_chain(&mut self, mut chain: Chain) -> Result<()> {
        let max_step_count = 4 * self.step_count;
        self.is_complete &= chain.run_steps(self.step_count / BURN_IN_DIVISOR, max_step_count)?;
        chain.reset_time();
        let end = chain.step_count + self.step_count;
        self.is_complete = self.is_complete && chain.run_steps(end, max_step_count)?;
        if self.is_complete {
            let scale = (chain.time * FREQUENCY_UNIT).recip();
            for (sums, occupancy) in self.sums.iter_mut().zip(chain.into_occupancies()) {
                let frequency = (occupancy * scale + 0.5) as u64;
                *sums = [sums[0] + frequency, sums[1] + frequency * frequency];
            }
        }
        Ok(())
    }

    /// A union bound over the edges, from the normal approximation of their means.
    fn bound_error(&self) -> f64 {
        if !self.is_complete {
            return 1.0;
        }
        let count = self.chain_count as f64;
        let variances = self.sums.iter().map(|&[sum, square_sum]| {
            let deviation_sum = square_sum as f64 - (sum as f64).powi(2) / count;
            deviation_sum * FREQUENCY_UNIT.powi(2) / (count * (count - 1.0))
        });
        let max_variance = variances.clone().fold(f64::MIN_POSITIVE, f64::max);
        // At the bound for the largest variance alone, each edge counts as a fraction of that one.
        // These fractions only shrink at the larger bound that their sum gives.
        let ratios = variances.filter(|&variance| variance > 0.0).map(|each| max_variance / each);
        let effective_count: f64 = ratios.map(|ratio| TAIL_BOUND.powf(ratio - 1.0)).sum();
        let square_z = 2.0 * (effective_count.max(1.0) / TAIL_BOUND).ln();
        // Student's distribution has wider tails, to first order by this factor.
        (square_z * (1.0 + square_z / (2.0 * count)) * max_variance).sqrt()
    }
}
