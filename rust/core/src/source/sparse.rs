//! A matrix in compressed sparse row form, whose missing entries are forbidden.

use super::{RowSelection, Source};
use crate::{Error, Result};

/// A borrowed sparse matrix with no duplicate entries.
#[derive(Clone, Copy, Debug)]
pub struct Sparse<'a> {
    /// The offset of each row in `indices` and `values`, followed by the end of the last row.
    pub indptr: &'a [i64],
    /// The column of each stored entry.
    pub indices: &'a [i32],
    /// The cost of each stored entry.
    pub values: &'a [f64],
    /// The number of columns.
    pub column_count: usize,
    /// The value of a missing entry: the infinity that forbids a pair.
    pub fill_value: f64,
}

impl Sparse<'_> {
    /// Visits the stored entries of a row. Indices are checked on each visit, because the owner of
    /// the arrays may change them concurrently.
    pub(crate) fn for_each_entry(
        &self,
        row: usize,
        mut visit: impl FnMut(usize, f64),
    ) -> Result<()> {
        let create_index_error =
            || Error::Argument(format!("the sparse matrix has an index out of range in row {row}"));
        let span = self.indptr[row] as usize..self.indptr[row + 1] as usize;
        let indices = self.indices.get(span.clone()).ok_or_else(create_index_error)?;
        let values = self.values.get(span).ok_or_else(create_index_error)?;
        for (&column, &value) in indices.iter().zip(values) {
            if column as usize >= self.column_count {
                return Err(create_index_error());
            }
            visit(column as usize, value);
        }
        Ok(())
    }
}

impl Source for Sparse<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.indptr.len().saturating_sub(1), self.column_count)
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        for (row, out) in rows.iter().zip(out.chunks_mut(stride)) {
            out[..self.column_count].fill(self.fill_value);
            self.for_each_entry(row, |column, value| out[column] = value)?;
        }
        Ok(())
    }

    fn get_stored_entry(&self, row: usize, column: usize) -> Option<f64> {
        let span = *self.indptr.get(row)? as usize..*self.indptr.get(row + 1)? as usize;
        let mut entries = self.indices.get(span.clone())?.iter().zip(self.values.get(span)?);
        let entry = entries.find(|&(&index, _)| index as usize == column);
        Some(entry.map_or(self.fill_value, |(_, &value)| value))
    }

    fn as_sparse(&self) -> Option<&Sparse<'_>> {
        Some(self)
    }
}
