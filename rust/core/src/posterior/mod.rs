//! The posterior probability of each label, given the counts.
//!
//! Every labeling with the given counts is equally likely beforehand, so its posterior is
//! proportional to the product of its likelihoods. The marginals are ratios of permanents, which no
//! one method computes quickly for all inputs:
//!
//! - `lattice` is exact, in time proportional to the product of `count + 1`.
//! - `saddlepoint` corrects the solution of `scaling`. It is accurate if many rows are uncertain.
//! - `contraction` isolates what that expansion cannot solve, for `lattice` or else for `chain`.

mod alias;
mod aliasing;
mod chain;
mod contraction;
mod exact;
mod groups;
mod kernels;
mod lattice;
mod marginals;
mod monte_carlo;
mod products;
mod reduction;
mod saddlepoint;
mod sampling;
mod scaling;
mod subset;
mod weights;

use crate::model::bounds::CountBounds;
use crate::model::problem::check_length;
use crate::numeric::{Rng, hash};
use crate::{Error, Result, Runtime, Source, check_category_count};
use contraction::Component;
use lattice::{Lattice, count_states};
use reduction::ReducedScores;
use scaling::Scaling;
use subset::ColumnSubset;

/// After this many steps, a scaling restarts from the prices of the most likely labeling.
const MAX_STEP_COUNT_FROM_PRIOR: usize = 16;

/// A chain takes about as long to start as this many states of a lattice for each edge.
const CHAIN_STATES_PER_EDGE: usize = 6;

/// Log-likelihoods and counts.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The N x k log-likelihoods. Minus infinity forbids a pair.
    pub scores: &'a dyn Source,
    /// The number of rows of each category. With `groups`, it is a row-major matrix, group by group.
    pub counts: &'a [usize],
    /// The group of each row, as an index into `counts`.
    pub groups: Option<&'a [i64]>,
}

/// Which method to use. All but the first two are for tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The fastest method that is accurate enough.
    #[default]
    Auto,
    /// The same for an error of 0.1, which is enough to estimate the error rate of the labels.
    Coarse,
    /// The forward-backward algorithm.
    Exact,
    /// The saddlepoint expansion.
    Expansion,
    /// The expansion within clusters of categories, and the other methods between them.
    Contraction,
    /// Markov chains.
    Chain,
}

/// The thresholds between the methods.
struct Thresholds {
    /// A problem with at most this many vectors of partial counts is solved exactly.
    max_exact_state_count: usize,
    /// The same for a component of a contraction. Beyond it, chains are faster.
    max_component_state_count: usize,
    /// With this error, the expansion is accepted without a contraction.
    expansion_tolerance: f64,
    /// Chains are run if the expansion has a larger error, and until they reach this one.
    chain_tolerance: f64,
}

impl Method {
    fn get_thresholds(self) -> Thresholds {
        let auto = Thresholds {
            max_exact_state_count: 1 << 20,
            max_component_state_count: 1 << 22,
            expansion_tolerance: 1e-3,
            chain_tolerance: 1e-2,
        };
        match self {
            Self::Auto => auto,
            Self::Coarse => Thresholds {
                max_exact_state_count: 1 << 12,
                max_component_state_count: 1 << 15,
                expansion_tolerance: 0.1,
                chain_tolerance: 0.1,
            },
            Self::Exact => Thresholds { max_exact_state_count: isize::MAX as usize, ..auto },
            Self::Expansion | Self::Contraction => Thresholds { max_exact_state_count: 0, ..auto },
            Self::Chain => {
                Thresholds { max_exact_state_count: 0, max_component_state_count: 0, ..auto }
            }
        }
    }
}

/// How to compute a posterior.
#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    /// The method.
    pub method: Method,
    /// The seed of all random draws.
    pub seed: u64,
    /// Threads and interrupts. They never change the result.
    pub runtime: Runtime<'a>,
}

/// An error, and the group in which it occurred.
#[derive(Debug)]
pub struct Failure {
    /// The error. Its rows are those of the whole problem.
    pub error: Error,
    /// The index of the group, if the error belongs to one.
    pub group: Option<usize>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, group: None }
    }
}

/// Writes the row-major N x k posterior to `out`. Returns an estimate, from above, of the largest
/// error of an entry, which is 0 if they are exact.
pub fn compute_probabilities(
    problem: &Problem,
    settings: &Settings,
    out: &mut [f64],
) -> std::result::Result<f64, Failure> {
    let (row_count, width) = problem.scores.shape();
    check_length("out", out.len(), row_count.saturating_mul(width))?;
    solve_blocks(problem, settings, out, marginals::write_marginals)
}

/// Draws `sample_count` labelings from the posterior, and writes them to `out` as the columns of a
/// row-major matrix.
pub fn sample_labels(
    problem: &Problem,
    sample_count: usize,
    settings: &Settings,
    out: &mut [i64],
) -> std::result::Result<(), Failure> {
    check_length("out", out.len(), problem.scores.shape().0.saturating_mul(sample_count))?;
    let solve = |block: &Block, lattice: &mut Lattice, out: &mut [i64]| match out {
        [] => Ok(0.0),
        _ => sampling::write_samples(block, lattice, out).map(|()| 0.0),
    };
    solve_blocks(problem, settings, out, solve).map(drop)
}

fn solve_blocks<T: Copy + Send>(
    problem: &Problem,
    settings: &Settings,
    out: &mut [T],
    solve: impl groups::Solver<T>,
) -> std::result::Result<f64, Failure> {
    let (row_count, width) = problem.scores.shape();
    check_category_count(width)?;
    let group_count = problem.groups.map_or(1, |_| problem.counts.len() / width.max(1));
    check_length("counts", problem.counts.len(), group_count * width)?;
    check_length("groups", problem.groups.map_or(row_count, <[i64]>::len), row_count)?;
    let block = Block::new(problem.scores, problem.counts, 0, settings);
    if let Some(groups) = problem.groups.filter(|_| row_count > 0 && width > 0) {
        return groups::solve_groups(problem, groups, settings, out, solve);
    }
    block.check_counts()?;
    Ok(if row_count == 0 { 0.0 } else { solve(&block, &mut Lattice::default(), out)? })
}

/// The rows of one group, or of a whole problem without groups.
struct Block<'a> {
    scores: &'a dyn Source,
    counts: &'a [usize],
    method: Method,
    seed: u64,
    runtime: Runtime<'a>,
}

impl<'a> Block<'a> {
    fn new(
        scores: &'a dyn Source,
        counts: &'a [usize],
        group: usize,
        settings: &Settings<'a>,
    ) -> Self {
        let Settings { method, seed, runtime } = *settings;
        Self { scores, counts, method, seed: hash(seed, group), runtime }
    }

    /// Fails unless the counts sum to the number of rows.
    fn check_counts(&self) -> Result<()> {
        let row_count = self.scores.shape().0;
        if self.counts.iter().fold(0, |sum: usize, &count| sum.saturating_add(count)) != row_count {
            CountBounds::new(row_count, self.counts, self.counts, false)?;
        }
        Ok(())
    }

    fn is_exact(&self) -> bool {
        count_states(self.counts) <= self.method.get_thresholds().max_exact_state_count
            || self.counts.contains(&self.scores.shape().0)
    }

    fn needs_chain(&self, component: &Component) -> bool {
        let free_state_count = if self.method == Method::Chain {
            0
        } else {
            CHAIN_STATES_PER_EDGE * component.edges.len()
        };
        let max_state_count = self.method.get_thresholds().max_component_state_count;
        count_states(&component.counts) > max_state_count.max(free_state_count)
    }

    /// Calls `solve` on the categories whose count is not 0, if they are at most half of all.
    /// Approximate methods take time in proportion to the square of the number of categories.
    fn try_without_empty_categories<T>(
        &self,
        solve: impl FnOnce(&Block, &ColumnSubset) -> Result<T>,
    ) -> Option<Result<T>> {
        let columns: Vec<_> = (0..self.counts.len()).filter(|&j| self.counts[j] > 0).collect();
        (2 * columns.len() <= self.counts.len()).then(|| {
            let counts: Vec<_> = columns.iter().map(|&column| self.counts[column]).collect();
            let subset = ColumnSubset { source: self.scores, columns };
            solve(&Block { scores: &subset, counts: &counts, ..*self }, &subset).map_err(|error| {
                // The whole block gives the same error, with the caller's indices.
                ReducedScores::find_optimum(self).err().unwrap_or(error)
            })
        })
    }

    /// Limits the runtime to the threads that a pass over `entry_count` scores can use.
    fn limit_threads(&self, entry_count: usize) -> Runtime<'a> {
        self.runtime.limit_threads(if self.scores.requires_calling_thread() {
            0
        } else {
            entry_count
        })
    }

    fn get_real_counts(&self) -> Vec<f64> {
        self.counts.iter().map(|&count| count as f64).collect()
    }

    /// Starts to scale the scores, or returns `None` if that fails on a sample.
    fn start_from_prior<'m>(&'m self, memory: &'m mut [f64]) -> Result<Option<Scaling<'m>>> {
        let (counts, limit) = (self.get_real_counts(), MAX_STEP_COUNT_FROM_PRIOR);
        Scaling::start_from_sample(self.scores, counts, memory, self.seed, limit, self.runtime)
    }

    /// Starts to scale the scores relative to the most likely labeling.
    fn start_from_optimum<'m>(
        &'m self,
        reduced: &'m ReducedScores,
        memory: &'m mut [f64],
    ) -> Result<Scaling<'m>> {
        let offsets = self.counts.iter().map(|&count| (count.min(1) as f64).ln()).collect();
        Scaling::load(reduced, self.get_real_counts(), offsets, memory, true, self.runtime)
    }
}

/// Fails unless the forward pass on scaled weights succeeded.
fn require_total_weight(is_sufficient: bool) -> Result<()> {
    is_sufficient.then_some(()).ok_or(Error::Internal("the scaled weights of the counts underflow"))
}

/// A uniform number from 0 to less than 1.
#[inline(always)]
fn draw_uniform(rng: &mut Rng) -> f64 {
    (rng.next_u64() >> 11) as i64 as f64 / (1_u64 << 53) as f64
}
