//! Sources of costs. The solver reads every input as blocks of `f64` rows.

mod dense;
pub mod density;
mod element;
pub(crate) mod pairwise;
pub(crate) mod prefetch;
mod sparse;
pub(crate) mod subset;
mod transpose;

use std::ops::Range;

pub use dense::Dense;
pub use element::Element;
pub use pairwise::{Metric, Pairwise, Points};
pub use sparse::Sparse;

use crate::{Error, Result};

/// The rows to read.
#[derive(Clone, Debug)]
pub enum RowSelection<'a> {
    /// Consecutive rows.
    Range(Range<usize>),
    /// Row indices, in increasing order.
    Indices(&'a [usize]),
}

impl RowSelection<'_> {
    /// Returns the number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Indices(rows) => rows.len(),
        }
    }

    /// Returns true if no row is selected.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the row at `index` in the selection.
    #[inline(always)]
    pub fn get(&self, index: usize) -> usize {
        match self {
            Self::Range(range) => range.start + index,
            Self::Indices(rows) => rows[index],
        }
    }

    /// Iterates over the rows in order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// An N x k matrix of costs, stored or computed.
///
/// The solver checks the values, so a source returns NaN and infinities unchanged.
pub trait Source: Sync {
    /// Returns the row count and the column count.
    fn shape(&self) -> (usize, usize);

    /// Writes the cost of the `n`-th of `rows` in column `j` to `out[n * stride + j]`.
    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()>;

    /// Returns one entry, if the source can read single entries and has one at this index.
    fn get_stored_entry(&self, _row: usize, _column: usize) -> Option<f64> {
        None
    }

    /// Returns true if [`read_column`](Self::read_column) is much faster than reading whole rows.
    fn has_fast_columns(&self) -> bool {
        false
    }

    /// Writes the costs of `rows` in `column` to `out`, bit for bit as `read_rows` does. A source
    /// must implement it if it has fast columns.
    fn read_column(&self, _rows: &[usize], _column: usize, _out: &mut [f64]) -> Result<()> {
        Err(Error::Argument("the source of the costs cannot read a single column".into()))
    }

    /// Returns the whole matrix, if it is stored as contiguous row-major `f64`.
    fn as_slice(&self) -> Option<&[f64]> {
        None
    }

    /// Returns the addresses of the matrix, if it is stored contiguously and row by row. They are
    /// only a hint for prefetching.
    fn get_row_major_addresses(&self) -> Option<Range<usize>> {
        None
    }

    /// Returns the stored entries, if the matrix is sparse.
    fn as_sparse(&self) -> Option<&Sparse<'_>> {
        None
    }

    /// Returns the points, if the entries are their distances.
    fn as_pairwise(&self) -> Option<Pairwise<'_>> {
        None
    }

    /// Returns the approximate time to read one entry, in units of one stored `f64` entry.
    fn relative_read_cost(&self) -> usize {
        1
    }

    /// Returns the number of rows that a call of `read_rows` needs to reach its full throughput.
    fn min_block_row_count(&self) -> usize {
        1
    }

    /// Returns true if `read_rows` has a high fixed cost and must run on the calling thread, as a
    /// call into an interpreter does. Such a source is read in few, large blocks.
    fn requires_calling_thread(&self) -> bool {
        false
    }
}
