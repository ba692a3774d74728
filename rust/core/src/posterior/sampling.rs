//! Labelings drawn from the posterior of one block of rows.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::chain::{Chain, Rates};
use super::contraction::{Clusters, Component, Contraction};
use super::lattice::Lattice;
use super::reduction::ReducedScores;
use super::scaling::Precision;
use super::{Block, draw_uniform, exact};
use crate::numeric::Rng;
use crate::runtime::{InterruptPoller, split_range, try_vec};
use crate::{Result, Runtime};

/// The number of times that each row may move before the first draw, and between two draws.
const BURN_IN_SWEEP_COUNT: f64 = 12.0;
const INTERVAL_SWEEP_COUNT: f64 = 4.0;
/// The burn-in of a small problem has at least this many steps.
const MIN_BURN_IN_STEP_COUNT: usize = 1 << 17;
/// An interval has at least this much time, unless that takes more than so many steps.
const MIN_INTERVAL_TIME: f64 = 4.0;
const MAX_EXTRA_STEP_COUNT: f64 = 16384.0;

/// The draws are divided among at most this many chains, each of which makes at least that many.
const MAX_CHAIN_COUNT: usize = 16;
const MIN_DRAWS_PER_CHAIN: usize = 8;

/// Writes the draws of each row of `block` consecutively to `out`.
pub(super) fn write_samples(block: &Block, lattice: &mut Lattice, out: &mut [i64]) -> Result<()> {
    let (row_count, width) = block.scores.shape();
    let (sample_count, runtime) = (out.len() / row_count, block.runtime);
    if block.is_exact() {
        exact::run_forward(block, lattice, &mut try_vec(0.0, row_count * width)?)?;
        let write = |sample, row, column| out[row * sample_count + sample] = column as i64;
        return sample_lattice(lattice, sample_count, &mut Rng::new(block.seed, 0), runtime, write);
    }
    if let Some(result) = block.try_without_empty_categories(|block, subset| {
        write_samples(block, lattice, out)?;
        out.iter_mut().for_each(|label| *label = subset.columns[*label as usize] as i64);
        Ok(())
    }) {
        return result;
    }
    let mut memory = try_vec(0.0, row_count * width)?;
    let reduced = ReducedScores::new(block)?;
    let mut scaling = block.start_from_optimum(&reduced, &mut memory)?;
    scaling.converge(Precision::Full, usize::MAX)?;
    let contraction =
        Contraction::new(&mut scaling, &reduced.labels, Clusters::new_singletons(width))?;
    drop(scaling);
    drop(memory);
    out.chunks_exact_mut(sample_count)
        .zip(&reduced.labels)
        .for_each(|(draws, &label)| draws.fill(label));
    for (index, component) in contraction.components.iter().enumerate() {
        let mut rng = Rng::new(block.seed, index + 1);
        let write = |sample: usize, row: usize, column: usize| {
            out[component.rows[row] * sample_count + sample] = component.clusters[column] as i64;
        };
        if block.needs_chain(component) {
            sample_chains(component, sample_count, rng.next_u64(), runtime, write)?;
        } else {
            component.run_forward(lattice, runtime)?;
            sample_lattice(lattice, sample_count, &mut rng, runtime, write)?;
        }
    }
    Ok(())
}

/// Calls `write` with each sample, row and column. The draws are independent.
fn sample_lattice(
    lattice: &mut Lattice,
    sample_count: usize,
    rng: &mut Rng,
    runtime: Runtime,
    mut write: impl FnMut(usize, usize, usize),
) -> Result<()> {
    let mut poller = InterruptPoller::new(runtime);
    for sample in 0..sample_count {
        let mut row_count = 0;
        lattice.draw_labels(rng, |row, column| {
            write(sample, row, column);
            row_count += 1;
        });
        poller.tick(row_count)?;
    }
    Ok(())
}

/// Calls `write` with each sample, row and column. The draws come from independent chains.
fn sample_chains(
    component: &Component,
    sample_count: usize,
    seed: u64,
    runtime: Runtime,
    write: impl FnMut(usize, usize, usize) + Send,
) -> Result<()> {
    let (rates, write) = (Rates::new(component)?, Mutex::new(write));
    let draw_count = sample_count.div_ceil(MAX_CHAIN_COUNT).max(MIN_DRAWS_PER_CHAIN);
    let run_chain = |_: &mut (), samples: Range<usize>| {
        let mut rng = Rng::new(seed, samples.start);
        let chain = Chain::new(&rates, Rng::new(rng.next_u64(), 0), runtime)?;
        sample_chain(chain, samples, &mut rng, |sample, chain| {
            let mut write = write.lock().unwrap_or_else(PoisonError::into_inner);
            chain.iter_labels().enumerate().for_each(|(row, column)| write(sample, row, column));
            runtime.check()
        })
    };
    runtime.parallel_fold(split_range(0..sample_count, draw_count), || Ok(()), run_chain).map(drop)
}

/// Calls `visit` with each of `samples` and the chain, at equal intervals of the chain's time.
fn sample_chain(
    mut chain: Chain,
    samples: Range<usize>,
    rng: &mut Rng,
    visit: impl Fn(usize, &Chain) -> Result<()>,
) -> Result<()> {
    // A category of rate below 1 holds the chain for longer than its rows need.
    let count_sweeps = |chain: &Chain| {
        let visit_counts = chain.visit_counts.iter().enumerate();
        let sweep_counts =
            visit_counts.map(|(column, &count)| count as f64 / chain.get_rate(column));
        sweep_counts.fold(f64::INFINITY, f64::min).max(chain.time)
    };
    while chain.step_count < MIN_BURN_IN_STEP_COUNT || count_sweeps(&chain) < BURN_IN_SWEEP_COUNT {
        for _ in 0..chain.visit_counts.len() {
            chain.time += chain.get_holding_time();
            chain.run_cycle(usize::MAX)?;
        }
    }
    let extra_time =
        MIN_INTERVAL_TIME.min(MAX_EXTRA_STEP_COUNT * chain.time / chain.step_count as f64);
    let interval = (INTERVAL_SWEEP_COUNT * chain.time / count_sweeps(&chain)).max(extra_time);
    for sample in samples {
        // Holding times are memoryless, so the rest of the current one is drawn again.
        let mut remaining_time = interval;
        loop {
            remaining_time += (1.0 - draw_uniform(rng)).ln() * chain.get_holding_time();
            if remaining_time <= 0.0 {
                break;
            }
            chain.run_cycle(usize::MAX)?;
        }
        visit(sample, &chain)?;
    }
    Ok(())
}
