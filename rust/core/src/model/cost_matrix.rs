//! The matrix as the solver sees it: always minimized, with `reject` as its last column.

use std::ops::Range;

use crate::numeric::{CompensatedSum, Rng};
use crate::runtime::{split_range, try_vec};
use crate::simd::{MAX_LANES, get_padded_width};
use crate::source::subset::get_reject_cost;
use crate::{Error, Result, RowSelection, Runtime, Source, Tuning};

#[derive(Clone, Copy)]
pub(crate) struct CostMatrix<'a> {
    pub source: &'a dyn Source,
    pub reject: Option<&'a [f64]>,
    /// A power of two, negative when maximizing, that multiplies every entry.
    pub scale: f64,
    /// The rows in view, in increasing order, if not all.
    pub sample: Option<&'a [usize]>,
}

/// Consecutive rows of unscaled entries. Each is followed by enough others to fill its last vector.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub entries: &'a [f64],
    pub stride: usize,
    pub scale: f64,
}

impl<'a> Block<'a> {
    /// The first `len` entries from the start of a row.
    #[inline(always)]
    pub fn row(&self, row: usize, len: usize) -> &'a [f64] {
        &self.entries[row * self.stride..][..len]
    }

    /// Writes the entries of the first `out.len()` rows in `column`.
    #[inline]
    pub fn read_column(&self, column: usize, out: &mut [f64]) {
        let entries = self.entries[column..].iter().step_by(self.stride);
        out.iter_mut().zip(entries).for_each(|(slot, &entry)| *slot = entry);
    }

    pub fn skip(self, rows: usize) -> Self {
        Self { entries: &self.entries[rows * self.stride..], ..self }
    }
}

impl<'a> CostMatrix<'a> {
    pub fn new(source: &'a dyn Source, maximize: bool) -> Self {
        Self { source, reject: None, scale: if maximize { -1.0 } else { 1.0 }, sample: None }
    }

    pub fn row_count(&self) -> usize {
        self.sample.map_or(self.source.shape().0, <[usize]>::len)
    }

    pub fn column_count(&self) -> usize {
        self.source.shape().1 + usize::from(self.reject.is_some())
    }

    /// The length of a row, rounded up to whole vectors.
    pub fn width(&self) -> usize {
        get_padded_width(self.column_count())
    }

    /// The number of entries that a pass reads. For a sparse matrix, it is an estimate.
    pub fn entry_count(&self) -> usize {
        match self.source.as_sparse() {
            Some(sparse) => {
                let per_row = sparse.values.len().div_ceil(self.source.shape().0.max(1));
                self.row_count() * (per_row + usize::from(self.reject.is_some()))
            }
            None => self.row_count().saturating_mul(self.column_count()),
        }
    }

    /// Whether so few entries are stored that reading whole rows would waste most of the time.
    pub fn is_sparse(&self, tuning: &Tuning) -> bool {
        let (rows, columns) = self.source.shape();
        self.source.as_sparse().is_some_and(|sparse| {
            sparse.values.len().saturating_mul(tuning.max_sparsity) < rows.saturating_mul(columns)
        })
    }

    /// The scaled value of a cost of 1.
    pub fn unit(&self) -> f64 {
        self.scale.abs()
    }

    /// The index in the source of a row in view.
    pub fn get_source_row(&self, row: usize) -> usize {
        self.sample.map_or(row, |sample| sample[row])
    }

    /// The column that a label stands for: -1 is the reject column.
    pub fn get_column(&self, label: i64) -> usize {
        usize::try_from(label).unwrap_or(self.source.shape().1)
    }

    /// One unscaled entry of a row in view, if the source can read it without the rest of its row.
    #[inline]
    pub fn get_stored_entry(&self, row: usize, column: usize) -> Option<f64> {
        let row = self.get_source_row(row);
        match self.reject {
            Some(reject) if column == self.source.shape().1 => Some(get_reject_cost(reject, row)),
            _ => self.source.get_stored_entry(row, column),
        }
    }

    /// Writes the unscaled entries of `source_rows` in `column`. The source must have fast columns.
    pub fn read_source_column(
        &self,
        source_rows: &[usize],
        column: usize,
        out: &mut [f64],
    ) -> Result<()> {
        match self.reject {
            Some(reject) if column == self.source.shape().1 => {
                let slots = out.iter_mut().zip(source_rows);
                slots.for_each(|(slot, &row)| *slot = get_reject_cost(reject, row));
                Ok(())
            }
            _ => self.source.read_column(source_rows, column, out),
        }
    }

    /// Replaces the reject column by the label -1.
    pub fn mark_rejected(&self, labels: &mut [i64]) {
        if self.reject.is_some() {
            let rejected = self.source.shape().1 as i64;
            labels
                .iter_mut()
                .for_each(|label| *label = if *label == rejected { -1 } else { *label });
        }
    }

    /// The number of rows that fit the L1 cache together.
    pub fn tile_row_count(&self) -> usize {
        (2048 / self.width().max(1)).max(16)
    }

    /// The number of rows to read at once: a tile, unless each read has a high fixed cost.
    pub fn block_row_count(&self) -> usize {
        match self.source.requires_calling_thread() {
            true => ((1 << 21) / self.width().max(1)).clamp(1, 1 << 15),
            false => self.tile_row_count().max(self.source.min_block_row_count()),
        }
    }

    /// Limits `runtime` to the threads that a pass over `rows` rows can use.
    pub fn limit_threads<'r>(&self, rows: usize, runtime: Runtime<'r>) -> Runtime<'r> {
        let entries = rows.saturating_mul(self.width() * self.source.relative_read_cost());
        runtime.limit_threads(if self.source.requires_calling_thread() { 0 } else { entries })
    }

    /// The whole matrix, if its memory already has the layout that the solver reads.
    pub fn in_place(&self) -> Option<&[f64]> {
        let is_plain = self.sample.is_none() && self.reject.is_none();
        self.source.as_slice().filter(|_| is_plain)
    }

    /// The rows of the source that `rows` of this view stand for.
    pub fn select_rows(&self, rows: Range<usize>) -> RowSelection<'a> {
        match self.sample.map(|sample| &sample[rows.clone()]) {
            None => RowSelection::Range(rows),
            Some(&[row]) => RowSelection::Range(row..row + 1),
            Some(&[first, .., last]) if last - first + 1 == rows.len() => {
                RowSelection::Range(first..last + 1)
            }
            Some(indices) => RowSelection::Indices(indices),
        }
    }

    /// Reads rows in place if it can, and through `scratch` if not.
    pub fn read_block<'s>(
        &'s self,
        rows: Range<usize>,
        scratch: &'s mut Vec<f64>,
    ) -> Result<Block<'s>> {
        let (stride, scale) = (self.column_count(), self.scale);
        let len = rows.len() * stride + MAX_LANES;
        let rows = self.select_rows(rows);
        if let (RowSelection::Range(range), None) = (&rows, self.reject)
            && let Some(all) = self.source.as_slice()
            && let Some(entries) = all.get(range.start * stride..range.start * stride + len)
        {
            return Ok(Block { entries, stride, scale });
        }
        scratch.try_reserve(len.saturating_sub(scratch.len()))?;
        scratch.resize(len, 0.0);
        let (entries, padding) = scratch.split_at_mut(len - MAX_LANES);
        padding.fill(0.0);
        self.source.read_rows(rows.clone(), entries, stride)?;
        if let Some(reject) = &self.reject {
            let slots = entries.chunks_exact_mut(stride).map(|row| &mut row[stride - 1]);
            slots.zip(rows.iter()).for_each(|(slot, row)| *slot = get_reject_cost(reject, row));
        }
        Ok(Block { entries: scratch, stride, scale })
    }

    /// Visits each row with its allowed `(column, cost)` edges, checked and scaled. A sparse matrix
    /// is never made dense.
    pub fn for_each_row(
        &self,
        rows: Range<usize>,
        scratch: &mut Vec<f64>,
        edges: &mut Vec<(usize, f64)>,
        mut visit: impl FnMut(usize, &[(usize, f64)]) -> Result<()>,
    ) -> Result<()> {
        let sparse = self.source.as_sparse();
        let block =
            if sparse.is_none() { Some(self.read_block(rows.clone(), scratch)?) } else { None };
        for (index, row) in rows.enumerate() {
            edges.clear();
            if let Some(block) = block {
                edges.extend(block.row(index, self.column_count()).iter().copied().enumerate());
            } else if let Some(sparse) = sparse {
                let row = self.get_source_row(row);
                sparse.for_each_entry(row, |column, entry| edges.push((column, entry)))?;
                edges.extend(
                    self.reject.map(|reject| (sparse.column_count, get_reject_cost(reject, row))),
                );
            }
            edges.iter_mut().for_each(|(_, entry)| *entry *= self.scale);
            if edges.iter().fold(false, |found, (_, cost)| found | !cost.is_finite()) {
                if edges.iter().any(|&(_, cost)| !is_valid(cost)) {
                    self.check(row..row + 1)?;
                }
                edges.retain(|(_, cost)| cost.is_finite());
            }
            visit(row, edges)?;
        }
        Ok(())
    }

    /// One row from each stratum of `stride` rows, as indices into the source. Stratification
    /// keeps the sample representative of sorted or periodic data.
    pub fn draw_sample(&self, stride: usize, seed: u64) -> Result<Vec<usize>> {
        let mut rows = try_vec(0, self.row_count() / stride)?;
        for (stratum, row) in rows.iter_mut().enumerate() {
            *row = self.get_source_row(draw_from_stratum(stratum, stride, seed));
        }
        Ok(rows)
    }

    /// The sum of each row's cost in the column of its label.
    pub fn sum_costs(&self, labels: &[i64]) -> Result<f64> {
        let (mut total, mut scratch, mut edges) =
            (CompensatedSum::default(), Vec::new(), Vec::new());
        for rows in split_range(0..self.row_count(), self.block_row_count()) {
            if self.source.as_sparse().is_some() {
                self.for_each_row(rows, &mut scratch, &mut edges, |row, edges| {
                    total.add(find_edge(edges, labels[row] as usize)?.1);
                    Ok(())
                })?;
            } else {
                let block = self.read_block(rows.clone(), &mut scratch)?;
                for (index, &label) in labels[rows].iter().enumerate() {
                    total.add(block.row(index, self.column_count())[label as usize] * self.scale);
                }
            }
        }
        Ok(total.value())
    }

    /// Fails at the first invalid entry of `rows`.
    #[cold]
    pub fn check(&self, rows: Range<usize>) -> Result<()> {
        let mut scratch = Vec::new();
        split_range(rows, self.block_row_count())
            .try_for_each(|rows| self.check_block(rows, &mut scratch))
    }

    fn check_block(&self, rows: Range<usize>, scratch: &mut Vec<f64>) -> Result<()> {
        let block = self.read_block(rows.clone(), scratch)?;
        for (index, row) in rows.enumerate() {
            let entries = block.row(index, self.column_count());
            if let Some(j) = entries.iter().position(|entry| !is_valid(entry * self.scale)) {
                let column = Some(j).filter(|&j| j < self.source.shape().1);
                return Err(Error::InvalidCost {
                    row: self.get_source_row(row),
                    column,
                    value: entries[j],
                });
            }
        }
        Ok(())
    }
}

/// The edge into `column` among a row's `(column, cost)` edges.
pub(crate) fn find_edge(edges: &[(usize, f64)], column: usize) -> Result<(usize, f64)> {
    let modified = || Error::Argument("the costs changed while they were being solved".into());
    edges.iter().copied().find(|edge| edge.0 == column).ok_or_else(modified)
}

/// A random row of the stratum `stratum * stride..(stratum + 1) * stride`.
#[inline(always)]
pub(crate) fn draw_from_stratum(stratum: usize, stride: usize, seed: u64) -> usize {
    stratum * stride + Rng::new(seed, stratum).next_below(stride)
}

/// Any cost but NaN and minus infinity.
#[inline(always)]
pub(crate) fn is_valid(cost: f64) -> bool {
    cost > f64::NEG_INFINITY
}
