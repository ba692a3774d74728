//! The rows of each anchor, by a counting sort within chunks of rows.

use super::narrowing::SecondAnchor;
use crate::runtime::try_vec;
use crate::{Result, Runtime};

/// The offset of a row within its chunk fits 16 bits.
const CHUNK_ROWS: usize = 1 << u16::BITS;

#[derive(Default)]
pub(super) struct AnchorIndex {
    chunks: Vec<Chunk>,
}

struct Chunk {
    /// The offsets of the rows, by anchor. Those of anchor `a` are in `starts[a]..starts[a + 1]`.
    offsets: Vec<u16>,
    starts: Vec<usize>,
}

impl AnchorIndex {
    /// `second_anchors` must be in order of row.
    pub fn new(
        anchors: &[i64],
        second_anchors: &[SecondAnchor],
        category_count: usize,
        runtime: Runtime,
    ) -> Result<Self> {
        let chunks = anchors.chunks(CHUNK_ROWS).zip((0..).step_by(CHUNK_ROWS));
        let chunks = runtime.parallel_map(chunks, |(), (anchors, first_row)| {
            let find_index = |row: usize| second_anchors.partition_point(|second| second.row < row);
            let seconds =
                &second_anchors[find_index(first_row)..find_index(first_row + CHUNK_ROWS)];
            let seconds = seconds.iter().map(|second| (second.row - first_row, second.category));
            let pairs = anchors.iter().map(|&anchor| anchor as usize).enumerate().chain(seconds);
            let mut starts = vec![0; category_count + 2];
            pairs.clone().for_each(|(_, anchor)| starts[anchor + 2] += 1);
            (2..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
            let mut offsets = try_vec(0, starts[category_count + 1])?;
            pairs.for_each(|(offset, anchor)| {
                offsets[starts[anchor + 1]] = offset as u16;
                starts[anchor + 1] += 1;
            });
            Ok(Chunk { offsets, starts })
        })?;
        Ok(Self { chunks })
    }

    /// The rows that have `anchor` as their anchor or second anchor, in increasing order.
    pub fn collect_rows(&self, anchor: usize) -> Result<Vec<usize>> {
        let get_span = |chunk: &Chunk| chunk.starts[anchor]..chunk.starts[anchor + 1];
        let mut rows = Vec::new();
        rows.try_reserve_exact(self.chunks.iter().map(|chunk| get_span(chunk).len()).sum())?;
        for (chunk, first_row) in self.chunks.iter().zip((0..).step_by(CHUNK_ROWS)) {
            let (start, offsets) = (rows.len(), &chunk.offsets[get_span(chunk)]);
            rows.extend(offsets.iter().map(|&offset| first_row + usize::from(offset)));
            rows[start..].sort();
        }
        Ok(rows)
    }
}
