//! Software prefetching, for access patterns that the hardware prefetcher does not follow.

use super::Source;

const CACHE_LINE_BYTES: usize = 64;

/// Requests the cache line of `entries[index]`. The index may be out of bounds.
#[inline(always)]
pub(crate) fn prefetch_entry<T>(entries: &[T], index: usize) {
    prefetch_address(entries.as_ptr().wrapping_add(index).addr());
}

#[inline(always)]
fn prefetch_address(address: usize) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: SSE is part of x86-64, and a prefetch is only a hint that never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address)) }
        }
        _ => _ = address,
    }
}

/// Requests every cache line of `entries`.
#[inline(always)]
pub(crate) fn prefetch_slice<T>(entries: &[T]) {
    for index in (0..entries.len()).step_by(get_entries_per_line::<T>()) {
        prefetch_entry(entries, index);
    }
    prefetch_entry(entries, entries.len().saturating_sub(1));
}

pub(super) const fn get_entries_per_line<T>() -> usize {
    CACHE_LINE_BYTES.div_ceil(size_of::<T>())
}

/// Requests the rows of a row-major source, so that memory is read while earlier rows are processed.
#[derive(Clone, Copy)]
pub(crate) struct RowPrefetcher<'a> {
    /// The rows in view, if not all.
    sample: Option<&'a [usize]>,
    start_address: usize,
    /// Both are zero for a source that is not row-major.
    row_bytes: usize,
    entry_bytes: usize,
}

impl<'a> RowPrefetcher<'a> {
    pub fn new(source: &dyn Source, sample: Option<&'a [usize]>) -> Self {
        let (addresses, (row_count, column_count)) =
            (source.get_row_major_addresses().unwrap_or(0..0), source.shape());
        let row_bytes = addresses.len() / row_count.max(1);
        let entry_bytes = row_bytes / column_count.max(1);
        Self { sample, start_address: addresses.start, row_bytes, entry_bytes }
    }

    /// A function that requests four rows from `first_row` on, which may be out of bounds, if it is
    /// called with the index of each pair of columns. Requests in bursts would stall the processor.
    #[inline(always)]
    pub fn plan_requests(self, first_row: usize) -> impl Fn(usize) {
        let get_address = |row: usize| self.start_address.wrapping_add(row * self.row_bytes);
        let pair_bytes = 2 * self.entry_bytes;
        let (starts, step) =
            match self.sample.and_then(|rows| rows.get(first_row..)?.first_chunk::<4>()) {
                Some(rows) => (rows.map(get_address), pair_bytes),
                None => ([get_address(first_row); 4], 4 * pair_bytes),
            };
        #[inline(always)]
        move |pair| prefetch_address(starts[pair % 4].wrapping_add(pair * step))
    }
}
