//! Evaluation of a whole source into memory.

use crate::{Result, RowSelection, Runtime, Source};

/// Writes the whole of `source` to `out`, row by row.
///
/// # Panics
///
/// If `out` does not have one slot for each entry.
pub fn materialize_matrix(
    source: &dyn Source,
    out: &mut [f64],
    runtime: Runtime<'_>,
) -> Result<()> {
    let (row_count, column_count) = source.shape();
    assert_eq!(out.len(), row_count * column_count, "`out` must have one slot for each entry");
    let (block_row_count, parallel_entry_count) = match source.requires_calling_thread() {
        true => (1 << 15, 0),
        false => (1 << 9, out.len().saturating_mul(source.relative_read_cost())),
    };
    let blocks =
        out.chunks_mut(block_row_count * column_count.max(1)).zip((0..).step_by(block_row_count));
    let write_block = |_: &mut (), (block, start): (&mut [f64], usize)| {
        let rows = start..start + block.len() / column_count;
        source.read_rows(RowSelection::Range(rows), block, column_count)
    };
    let runtime = runtime.limit_threads(parallel_entry_count);
    runtime.parallel_fold(blocks, || Ok(()), write_block).map(drop)
}
