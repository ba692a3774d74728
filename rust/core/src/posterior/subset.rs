//! Some columns of a source.

use crate::runtime::{split_range, try_vec};
use crate::source::subset::select_block;
use crate::{Result, RowSelection, Source};

/// A view of the `columns` of a source of scores. A row is NaN if any of its scores is invalid, also
/// in another column.
pub(super) struct ColumnSubset<'a> {
    pub source: &'a dyn Source,
    /// In increasing order.
    pub columns: Vec<usize>,
}

impl ColumnSubset<'_> {
    /// The number of entries of the source that are read at once.
    const BLOCK_ENTRY_COUNT: usize = 1 << 16;

    /// Moves a row-major matrix of this view, from the start of `out`, to the source's columns. The
    /// other columns become 0.
    pub fn expand_rows(&self, out: &mut [f64]) {
        let ((row_count, width), mut row) = (self.source.shape(), vec![0.0; self.columns.len()]);
        for index in (0..row_count).rev() {
            row.copy_from_slice(&out[index * self.columns.len()..][..self.columns.len()]);
            let target = &mut out[index * width..][..width];
            target.fill(0.0);
            self.columns.iter().zip(&row).for_each(|(&column, &value)| target[column] = value);
        }
    }
}

impl Source for ColumnSubset<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.source.shape().0, self.columns.len())
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        let width = self.source.shape().1;
        let block_row_count = Self::BLOCK_ENTRY_COUNT.div_ceil(width);
        let (mut entries, mut outputs) =
            (try_vec(0.0, rows.len().min(block_row_count) * width)?, out.chunks_mut(stride));
        for block in split_range(0..rows.len(), block_row_count) {
            let entries = &mut entries[..block.len() * width];
            self.source.read_rows(select_block(&rows, block), entries, width)?;
            for (row, out) in entries.chunks_exact(width).zip(&mut outputs) {
                let is_valid = row.iter().fold(true, |all, &score| all & (score < f64::INFINITY));
                for (slot, &column) in out.iter_mut().zip(&self.columns) {
                    *slot = if is_valid { row[column] } else { f64::NAN };
                }
            }
        }
        Ok(())
    }

    fn relative_read_cost(&self) -> usize {
        self.source.relative_read_cost() * self.source.shape().1 / self.columns.len()
    }

    fn requires_calling_thread(&self) -> bool {
        self.source.requires_calling_thread()
    }
}
