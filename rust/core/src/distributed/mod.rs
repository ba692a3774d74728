//! The screening strategy for rows that are stored in chunks, in other processes or on other machines.
//!
//! The coordinator runs [`solve`], which asks an [`Executor`] for a few passes. In each, every chunk
//! [handles](Chunk::handle_request) a request, and the responses are [merged](merge_responses).
//! Messages are bytes, so any transport will do. The coordinator holds a sample and the active rows,
//! within a memory limit, and ends with a plan for each chunk's [labels](Chunk::write_labels).

mod chunk;
mod coordinator;
mod messages;
mod solver;
mod targets;

use crate::{Result, Solution, network};
pub use chunk::Chunk;
pub use coordinator::verify;
pub use messages::merge_responses;
pub use solver::solve;

/// Each response has a part of size k x k, and so has the smallest useful sample.
const MAX_CATEGORY_COUNT: usize = 1024;

/// With fewer rows, sampling saves nothing.
const MIN_ROW_COUNT: usize = 1000;
const MIN_ROWS_PER_CATEGORY: usize = 32;

/// A request, a response or a label plan. Only the same build of this crate can read it.
pub type Message = Vec<u8>;

/// The owner of the chunks.
pub trait Executor {
    /// Has every chunk handle its request, and returns the responses merged in the order of the
    /// chunks. There is one request for each chunk, or one for all.
    fn map_reduce(&self, requests: Vec<Message>) -> Result<Message>;
}

/// A [`Problem`](crate::Problem) whose costs are in chunks.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// Reads the costs.
    pub executor: &'a dyn Executor,
    /// The number of rows in all chunks.
    pub row_count: usize,
    /// The minimum number of rows of each category.
    pub lower: &'a [usize],
    /// The maximum number of rows of each category.
    pub upper: &'a [usize],
    /// Whether the costs are scores to maximize.
    pub maximize: bool,
    /// Whether the chunks have a cost of rejecting a row.
    pub has_reject: bool,
    /// The same problem with its soft and joint limits, if it has any. Its costs are not read.
    pub network: Option<network::Problem<'a>>,
}

/// An optimum whose labels are still to be computed by the chunks.
pub struct DistributedSolution {
    /// The counts, total and prices.
    pub solution: Solution,
    /// What each chunk needs to label its rows.
    pub label_plans: Vec<Message>,
}

/// Whether a problem of this shape, with the reject column included, can be solved in chunks.
pub fn can_sample(row_count: usize, column_count: usize) -> bool {
    row_count >= MIN_ROW_COUNT.max(MIN_ROWS_PER_CATEGORY * column_count)
        && (1..=MAX_CATEGORY_COUNT).contains(&column_count)
}
