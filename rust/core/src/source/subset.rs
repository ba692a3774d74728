//! Some rows of a source, of its reject costs, or of a selection.

use std::ops::Range;

use crate::runtime::try_collect;
use crate::{Result, RowSelection, Source};

/// A view of the `rows` of a source, which never decrease.
pub(crate) struct RowSubset<'a> {
    pub source: &'a dyn Source,
    pub rows: &'a [usize],
}

impl Source for RowSubset<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.source.shape().1)
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        let indices = match rows {
            RowSelection::Range(range) => &self.rows[range],
            RowSelection::Indices(_) => &try_collect(rows.iter().map(|row| self.rows[row]))?,
        };
        self.source.read_rows(RowSelection::Indices(indices), out, stride)
    }

    fn relative_read_cost(&self) -> usize {
        self.source.relative_read_cost()
    }

    fn min_block_row_count(&self) -> usize {
        self.source.min_block_row_count()
    }

    fn requires_calling_thread(&self) -> bool {
        self.source.requires_calling_thread()
    }
}

/// The reject cost of `row`. `reject` has one element for all rows, or one for each.
#[inline(always)]
pub(crate) fn get_reject_cost(reject: &[f64], row: usize) -> f64 {
    reject[row.min(reject.len() - 1)]
}

/// The reject cost of each of `rows`, if rows may be rejected.
pub(crate) fn select_reject_costs(
    reject: Option<&[f64]>,
    rows: &[usize],
) -> Result<Option<Vec<f64>>> {
    reject
        .map(|reject| try_collect(rows.iter().map(|&row| get_reject_cost(reject, row))))
        .transpose()
}

/// The rows at the indices `block` of `rows`.
pub(crate) fn select_block<'a>(rows: &RowSelection<'a>, block: Range<usize>) -> RowSelection<'a> {
    match rows {
        RowSelection::Range(all) => {
            RowSelection::Range(all.start + block.start..all.start + block.end)
        }
        RowSelection::Indices(all) => RowSelection::Indices(&all[block]),
    }
}
