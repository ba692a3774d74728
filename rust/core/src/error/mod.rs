//! The error type. Its messages get every name and all argument syntax from a [`NameFormatter`].

mod conflict;
mod infeasibility;
mod names;

use std::collections::TryReserveError;
use std::fmt;

pub use conflict::{Conflict, Limit};
pub use infeasibility::{Axis, IndexSet, Infeasibility};
pub(crate) use names::format_list;
pub use names::{NameFormatter, Parameter, Positions};

/// The result of a fallible call.
pub type Result<T> = std::result::Result<T, Error>;

/// The reason that a call failed.
#[derive(Debug)]
#[allow(missing_docs, reason = "the fields are indices and values, named as such")]
pub enum Error {
    /// An argument is malformed.
    Argument(String),
    /// A cost is NaN, or the infinity of the wrong sign. `column` is `None` for a reject cost.
    InvalidCost { row: usize, column: Option<usize>, value: f64 },
    /// A label is neither -1 nor the index of a category.
    InvalidLabel { row: usize, label: i64, category_count: usize },
    /// The magnitude of an integer cost exceeds 2^53, so `f64` may not represent it.
    InexactInteger { row: usize, column: usize },
    /// A method of the paper was given count bounds with slack, or a reject cost.
    ExactCountsRequired,
    /// Two joint limits share a category, and neither includes the other.
    OverlappingLimits(Box<[Limit; 2]>),
    /// No labeling satisfies the constraints.
    Infeasible(Infeasibility),
    /// An allocation failed, or a size exceeds a limit of the solver.
    OutOfMemory(String),
    /// The graph of a method of the paper does not fit in memory.
    GraphTooLarge { edge_count: u128 },
    /// The active rows of a [`distributed`](crate::distributed) problem exceed its memory limit.
    MemoryLimitExceeded,
    /// [`Runtime::interrupted`](crate::Runtime::interrupted) returned true.
    Interrupted,
    /// A [`Source`](crate::Source) failed.
    Source(Box<dyn std::error::Error + Send + Sync>),
    /// An invariant of the solver does not hold. This is a bug, not an input error.
    Internal(&'static str),
    /// Sums of costs overflowed `f64`. The solver handles this by scaling the costs down.
    #[doc(hidden)]
    Overflow,
}

impl Error {
    pub(crate) fn out_of_memory() -> Self {
        Self::OutOfMemory("the solver ran out of memory".into())
    }

    /// The error for `rows` that are forbidden in every category.
    pub(crate) fn empty_rows(rows: Vec<usize>) -> Self {
        let categories = Vec::new();
        Self::Infeasible(Infeasibility::CapacityExceeded { rows, categories, capacity: 0 })
    }

    /// Whether this is an error from [`empty_rows`](Self::empty_rows).
    pub(crate) fn is_empty_rows(&self) -> bool {
        matches!(self, Self::Infeasible(Infeasibility::CapacityExceeded { categories, .. })
            if categories.is_empty())
    }

    /// Adds `row_offset` to every row index in the error.
    pub(crate) fn shifted(self, row_offset: usize) -> Self {
        self.map_rows(|row| row + row_offset)
    }

    /// Replaces every row index in the error.
    pub(crate) fn map_rows(mut self, get_row: impl Fn(usize) -> usize) -> Self {
        match &mut self {
            Self::InvalidCost { row, .. }
            | Self::InvalidLabel { row, .. }
            | Self::InexactInteger { row, .. } => *row = get_row(*row),
            Self::Infeasible(
                Infeasibility::CapacityExceeded { rows, .. }
                | Infeasibility::DemandUnmet { rows, .. },
            ) => rows.iter_mut().for_each(|row| *row = get_row(*row)),
            _ => {}
        }
        self
    }

    /// Formats the message with the given names.
    pub fn describe(&self, names: &dyn NameFormatter) -> String {
        match *self {
            Self::Argument(ref message) | Self::OutOfMemory(ref message) => message.clone(),
            Self::InvalidCost { row, column, value } => {
                describe_invalid_cost(row, column, value, names)
            }
            Self::InvalidLabel { row, label, category_count } => format!(
                "{} is {label}, but there are {category_count} categories",
                names.format_parameter(Parameter::Label { row })
            ),
            Self::InexactInteger { row, column } => format!(
                "{} is an integer beyond 2^53, which a 64-bit float may not represent exactly",
                names.format_entry(row, column)
            ),
            Self::ExactCountsRequired => format!(
                "the paper's methods need exact counts, no reject cost and no other constraint; use {}",
                names.format_parameter(Parameter::AutoMethod)
            ),
            Self::OverlappingLimits(ref limits) => format!(
                "{} and {} overlap; the sets of categories must be disjoint or nested",
                limits[0].describe(names),
                limits[1].describe(names)
            ),
            Self::Infeasible(ref infeasibility) => infeasibility.describe(names),
            Self::GraphTooLarge { edge_count } => format!(
                "a graph of {edge_count} edges does not fit in memory; {} needs no such graph",
                names.format_parameter(Parameter::AutoMethod)
            ),
            Self::MemoryLimitExceeded => {
                "too many distinct rows tie, or nearly tie, for the memory limit".into()
            }
            Self::Interrupted => "interrupted".into(),
            Self::Source(ref error) => error.to_string(),
            Self::Internal(invariant) => format!("internal error in quotamatch: {invariant}"),
            Self::Overflow => "sums of the costs overflow a 64-bit float".into(),
        }
    }
}

fn describe_invalid_cost(
    row: usize,
    column: Option<usize>,
    value: f64,
    names: &dyn NameFormatter,
) -> String {
    let (entry, purpose) = match column {
        Some(column) => (names.format_entry(row, column), "to forbid a pair"),
        None => (names.format_parameter(Parameter::RejectCost { row }), "to forbid rejection"),
    };
    if value.is_nan() {
        format!("{entry} is NaN; {purpose}, use +inf when minimizing and -inf when maximizing")
    } else {
        format!("{entry} is {value:+}; only {:+} is allowed, {purpose}", -value)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&Positions))
    }
}

impl std::error::Error for Error {}

impl From<TryReserveError> for Error {
    fn from(_: TryReserveError) -> Self {
        Self::out_of_memory()
    }
}
