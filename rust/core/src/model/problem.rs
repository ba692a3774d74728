//! The public problem, settings and solution.

use crate::model::bounds::CountBounds;
use crate::model::cost_matrix::CostMatrix;
use crate::{Error, Result, Runtime, SolveStats, Source, Tuning};

/// N rows to put into k categories.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The N x k costs. Infinity forbids a pair.
    pub costs: &'a dyn Source,
    /// The minimum number of rows of each category.
    pub lower: &'a [usize],
    /// The maximum number of rows of each category.
    pub upper: &'a [usize],
    /// Whether the costs are scores to maximise. Then minus infinity forbids a pair.
    pub maximize: bool,
    /// The cost of rejecting a row, if that is allowed: one value, or one for each row.
    pub reject: Option<&'a [f64]>,
}

/// Which algorithm to run. Each returns an optimum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The fastest strategy for the problem's shape.
    #[default]
    Auto,
    /// The sparsified Hungarian algorithm of Chewi et al., redrawn until it is exact.
    Sparsified,
    /// The Hungarian method on the complete graph of copied categories.
    Dense,
}

/// How to solve. These change the time taken and the choice among ties, never the total.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// The algorithm.
    pub method: Method,
    /// Prices to start from, such as those of a similar problem.
    pub prices: Option<&'a [f64]>,
    /// The seed of the samples, and of the choice among tied optima.
    pub seed: u64,
    /// Threads and interrupts. They never change the labels.
    pub runtime: Runtime<'a>,
    /// The constants of the strategies.
    pub tuning: &'a Tuning,
}

impl Default for Settings<'_> {
    fn default() -> Self {
        let (method, prices, seed, runtime) = Default::default();
        Self { method, prices, seed, runtime, tuning: &Tuning::DEFAULT }
    }
}

/// An optimum, apart from its labels.
#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    /// The number of rows in each category.
    pub counts: Vec<usize>,
    /// The sum of the chosen costs.
    pub total: f64,
    /// The proof: each row's label minimises cost plus price, or maximises score minus price.
    /// A price is positive only at a category's maximum, and negative only at its minimum.
    /// If the optimum is unique, each row has only one such label.
    pub prices: Vec<f64>,
    /// What the solve did.
    pub stats: SolveStats,
}

impl<'a> Problem<'a> {
    /// The problem of minimising `costs` with exactly `counts` rows per category.
    pub fn new(costs: &'a dyn Source, counts: &'a [usize]) -> Self {
        Self { costs, lower: counts, upper: counts, maximize: false, reject: None }
    }

    /// Checks the shapes and the bounds, and returns the solver's view of the costs and the bounds.
    pub(crate) fn validate(&self, label_count: usize) -> Result<(CostMatrix<'a>, CountBounds)> {
        let (rows, columns) = self.costs.shape();
        check_category_count(columns)?;
        check_length("lower", self.lower.len(), columns)?;
        check_length("upper", self.upper.len(), columns)?;
        check_length("labels", label_count, rows)?;
        check_reject_length(self.reject, rows)?;
        Ok((
            self.get_cost_matrix(),
            CountBounds::new(rows, self.lower, self.upper, self.reject.is_some())?,
        ))
    }

    /// The solver's view of the costs.
    pub(crate) fn get_cost_matrix(&self) -> CostMatrix<'a> {
        CostMatrix { reject: self.reject, ..CostMatrix::new(self.costs, self.maximize) }
    }
}

pub(crate) fn check_length(name: &str, length: usize, expected: usize) -> Result<()> {
    match length == expected {
        true => Ok(()),
        false => Err(Error::Argument(format!("{name} must have length {expected}, not {length}"))),
    }
}

pub(crate) fn check_reject_length(reject: Option<&[f64]>, row_count: usize) -> Result<()> {
    let length = reject.map(<[f64]>::len).filter(|&length| length != 1);
    check_length("reject", length.unwrap_or(row_count), row_count)
}

/// Fails if there are too many categories, or no memory for the many vectors of that length.
/// Allocations that grow with the rows or the edges are checked one by one.
pub fn check_category_count(category_count: usize) -> Result<()> {
    const MAX_CATEGORY_COUNT: usize = 1 << 26;
    const BYTES_PER_CATEGORY: usize = 256;
    const MIN_CHECKED_BYTES: usize = 1 << 20;
    if category_count >= MAX_CATEGORY_COUNT {
        return Err(Error::OutOfMemory(format!(
            "there must be fewer than {MAX_CATEGORY_COUNT} categories, not {category_count}"
        )));
    }
    match category_count * BYTES_PER_CATEGORY {
        ..MIN_CHECKED_BYTES => Ok(()),
        byte_count => check_available_memory(byte_count),
    }
}

/// Fails unless `byte_count` bytes can be allocated at once.
pub(crate) fn check_available_memory(byte_count: usize) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    probe.try_reserve_exact(byte_count)?;
    std::hint::black_box(probe);
    Ok(())
}
