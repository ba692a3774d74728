//! A matrix in memory, with any strides and any common number type.

mod converter;

use std::array;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use ndarray::{ArrayView2, Axis};

use super::{Element, RowSelection, Source};
use crate::{Error, Result};
use converter::{Converter, LANES};

/// Reading fewer consecutive entries of each column takes up to twice as long per entry.
const COLUMN_MAJOR_BLOCK_ROW_COUNT: usize = 64;

/// A borrowed dense matrix.
#[derive(Clone, Copy, Debug)]
pub struct Dense<'a, T>(pub ArrayView2<'a, T>);

impl<T: Element> Source for Dense<'_, T> {
    fn shape(&self) -> (usize, usize) {
        self.0.dim()
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        if dispatch!(Level::new(), simd => self.try_read_contiguous(simd, &rows, out, stride)) {
            return Ok(());
        }
        for (row, out) in rows.iter().zip(out.chunks_mut(stride)) {
            let entries = self.0.row(row);
            for (column, slot) in out[..entries.len()].iter_mut().enumerate() {
                if !entries[column].is_exact() {
                    return Err(Error::InexactInteger { row, column });
                }
                *slot = entries[column].to_f64();
            }
        }
        Ok(())
    }

    fn get_stored_entry(&self, row: usize, column: usize) -> Option<f64> {
        self.0.get((row, column)).map(|entry| entry.to_f64())
    }

    fn has_fast_columns(&self) -> bool {
        true
    }

    fn read_column(&self, rows: &[usize], column: usize, out: &mut [f64]) -> Result<()> {
        let entries = self.0.column(column);
        out.iter_mut().zip(rows).for_each(|(slot, &row)| *slot = entries[row].to_f64());
        Ok(())
    }

    fn as_slice(&self) -> Option<&[f64]> {
        T::as_f64(self.0.as_slice()?)
    }

    fn get_row_major_addresses(&self) -> Option<Range<usize>> {
        let Range { start, end } = self.0.as_slice()?.as_ptr_range();
        Some(start.addr()..end.addr())
    }

    fn min_block_row_count(&self) -> usize {
        if self.is_column_major() { COLUMN_MAJOR_BLOCK_ROW_COUNT } else { 1 }
    }
}

impl<'a, T: Element> Dense<'a, T> {
    fn is_column_major(&self) -> bool {
        self.0.strides()[0] == 1 && self.0.strides()[1] != 1
    }

    /// The fast path of `read_rows`. Returns false, and leaves arbitrary values in `out`, if neither
    /// the rows nor the columns are contiguous or if a fast conversion failed.
    #[inline(always)]
    fn try_read_contiguous<S: Simd>(
        &self,
        simd: S,
        rows: &RowSelection<'_>,
        out: &mut [f64],
        stride: usize,
    ) -> bool {
        let (column_count, mut converter) = (self.0.ncols(), Converter::new(simd));
        if rows.is_empty() || column_count == 0 {
            return true;
        }
        match (self.0.as_slice(), rows, self.0.strides()) {
            (Some(entries), RowSelection::Range(range), _) if stride == column_count => {
                let entries = &entries[range.start * stride..range.end * stride];
                converter.convert_slice(entries, out);
            }
            (Some(entries), ..) => converter.copy_rows(
                #[inline(always)]
                |row| &entries[row * column_count..][..column_count],
                rows,
                out,
                stride,
            ),
            (_, _, [_, 1]) => converter.copy_rows(
                #[inline(always)]
                |row| self.get_lane(Axis(0), row),
                rows,
                out,
                stride,
            ),
            _ if self.is_column_major() => match column_count {
                1 => converter.gather_rows::<T, 1>(self.get_columns(0), None, rows, out, stride),
                2 => converter.gather_rows::<T, 2>(self.get_columns(0), None, rows, out, stride),
                3 => converter.gather_rows::<T, 3>(self.get_columns(0), None, rows, out, stride),
                _ => self.read_column_groups(&mut converter, rows, out, stride),
            },
            _ => return false,
        }
        converter.is_exact()
    }

    /// Returns a row or a column, which must be contiguous.
    #[inline(always)]
    fn get_lane(&self, axis: Axis, index: usize) -> &'a [T] {
        self.0.index_axis_move(axis, index).to_slice().expect("the lane has stride 1")
    }

    #[inline(always)]
    fn get_columns<const N: usize>(&self, start: usize) -> [&'a [T]; N] {
        array::from_fn(|index| self.get_lane(Axis(1), start + index))
    }

    /// Reads a column-major matrix in groups of [`LANES`] columns. The last group may overlap the
    /// previous one.
    #[inline(always)]
    fn read_column_groups<S: Simd>(
        &self,
        converter: &mut Converter<S>,
        rows: &RowSelection<'_>,
        out: &mut [f64],
        stride: usize,
    ) {
        let last_start = self.0.ncols() - LANES;
        for start in (0..self.0.ncols()).step_by(LANES).map(|start| start.min(last_start)) {
            let (columns, out) = (self.get_columns(start), &mut out[start..]);
            if let RowSelection::Range(range) = rows
                && range.len() >= LANES
            {
                converter.transpose_rows(columns, range.clone(), out, stride);
            } else {
                let next_columns =
                    (start < last_start).then(|| self.get_columns(last_start.min(start + LANES)));
                converter.gather_rows(columns, next_columns, rows, out, stride);
            }
        }
    }
}

#[cfg(test)]
mod tests;
