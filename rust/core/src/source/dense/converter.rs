//! The kernels that copy, convert and transpose the entries of a dense matrix.

use std::array;
use std::ops::Range;

use fearless_simd::{f64x4, prelude::*};

use crate::source::prefetch::{get_entries_per_line, prefetch_entry, prefetch_slice};
use crate::source::transpose::transpose_block;
use crate::source::{Element, RowSelection};

/// The number of entries that are converted at once, and the side of a transposed block.
pub(super) const LANES: usize = 4;

/// The approximate number of cache lines that are requested ahead of a gather of rows.
const PREFETCH_LINE_COUNT: usize = 64;

/// Converts entries with [`Element::to_f64_fast`], and accumulates its failure flags.
pub(super) struct Converter<S> {
    simd: S,
    flags: [u64; LANES],
}

impl<S: Simd> Converter<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { simd, flags: [0; LANES] }
    }

    /// Returns true if every conversion so far was exact.
    #[inline(always)]
    pub fn is_exact(&self) -> bool {
        self.flags == [0; LANES]
    }

    /// Converts at most [`LANES`] entries.
    #[inline(always)]
    fn convert_array<T: Element, const N: usize>(&mut self, entries: [T; N]) -> [f64; N] {
        let mut values = [0.0; N];
        for lane in 0..N {
            let (value, flag) = entries[lane].to_f64_fast();
            values[lane] = value;
            self.flags[lane] |= flag;
        }
        values
    }

    #[inline(always)]
    pub fn convert_slice<T: Element>(&mut self, entries: &[T], out: &mut [f64]) {
        let mut flags = 0;
        for (slot, entry) in out.iter_mut().zip(entries) {
            let (value, flag) = entry.to_f64_fast();
            *slot = value;
            flags |= flag;
        }
        self.flags[0] |= flags;
    }

    /// Converts a row. A short one takes whole vectors, of which the last may overlap.
    #[inline(always)]
    fn convert_row<T: Element>(&mut self, entries: &[T], out: &mut [f64]) {
        let out = &mut out[..entries.len()];
        if !(LANES..=4 * LANES).contains(&entries.len()) {
            return self.convert_slice(entries, out);
        }
        for start in [0, LANES, 2 * LANES, 3 * LANES] {
            let start = start.min(entries.len() - LANES);
            let values = self.convert_array(get_array(entries, start));
            out[start..start + LANES].copy_from_slice(&values);
            if start + LANES == entries.len() {
                break;
            }
        }
    }

    /// Copies rows that are contiguous in memory.
    #[inline(always)]
    pub fn copy_rows<'a, T: Element + 'a>(
        &mut self,
        get_row: impl Fn(usize) -> &'a [T],
        rows: &RowSelection<'_>,
        out: &mut [f64],
        stride: usize,
    ) {
        // The hardware prefetcher follows a range, and the rest of a long row.
        let indices = if let RowSelection::Indices(indices) = rows { *indices } else { &[] };
        let max_len = PREFETCH_LINE_COUNT / 4 * get_entries_per_line::<T>();
        let len = get_row(rows.get(0)).len().min(max_len);
        let distance = PREFETCH_LINE_COUNT / len.div_ceil(get_entries_per_line::<T>());
        for &row in indices.iter().take(distance) {
            prefetch_slice(&get_row(row)[..len]);
        }
        for (index, out) in (0..rows.len()).zip(out.chunks_mut(stride)) {
            if let Some(&row) = indices.get(index + distance) {
                prefetch_slice(&get_row(row)[..len]);
            }
            self.convert_row(get_row(rows.get(index)), out);
        }
    }

    /// Transposes at least [`LANES`] consecutive rows of `columns` in square blocks.
    #[inline(always)]
    pub fn transpose_rows<T: Element>(
        &mut self,
        columns: [&[T]; LANES],
        rows: Range<usize>,
        out: &mut [f64],
        stride: usize,
    ) {
        let row_count = rows.len();
        let [a, b, c, d] = columns;
        let columns = [&a[rows.clone()], &b[rows.clone()], &c[rows.clone()], &d[rows]];
        for start in (0..row_count).step_by(LANES).map(|start| start.min(row_count - LANES)) {
            let mut vectors = [f64x4::splat(self.simd, 0.0); LANES];
            for (vector, column) in vectors.iter_mut().zip(columns) {
                // There are too many columns for the hardware, so request the next range.
                prefetch_entry(column, start + row_count);
                *vector =
                    f64x4::load_array(self.simd, self.convert_array(get_array(column, start)));
            }
            let out = &mut out[start * stride..];
            for (index, vector) in transpose_block(vectors).into_iter().enumerate() {
                vector.store_slice(&mut out[index * stride..][..LANES]);
            }
        }
    }

    /// Gathers `rows` of `columns`, and requests the same rows of `next_columns`.
    #[inline(always)]
    pub fn gather_rows<T: Element, const N: usize>(
        &mut self,
        columns: [&[T]; N],
        next_columns: Option<[&[T]; N]>,
        rows: &RowSelection<'_>,
        out: &mut [f64],
        stride: usize,
    ) {
        for (row, out) in rows.iter().zip(out.chunks_mut(stride)) {
            if let Some(next_columns) = next_columns {
                for column in next_columns {
                    prefetch_entry(column, row);
                }
            }
            out[..N]
                .copy_from_slice(&self.convert_array::<T, N>(array::from_fn(|j| columns[j][row])));
        }
    }
}

#[inline(always)]
fn get_array<T: Copy>(entries: &[T], start: usize) -> [T; LANES] {
    *entries[start..].first_chunk().expect("a whole vector remains")
}
