//! Transposition of observations into vectors for a kernel, and of its results back into rows.

use std::array;
use std::cell::Cell;

use fearless_simd::{Level, dispatch, f64x2, f64x8, prelude::*};

use super::packed::GROUP_SIZE;
use crate::runtime::try_resize;
use crate::source::transpose::transpose_block;
use crate::{Result, RowSelection, Source};

/// The number of rows in a panel.
const LANES: usize = 8;

/// The approximate number of coordinates converted to `f64` at a time, chosen to fit in the L1 cache.
const BLOCK_ENTRY_COUNT: usize = 512;

/// One number for each row of a panel, in registers.
pub(super) type Vector<S> = f64x8<S>;

/// A [`Vector`] in memory.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Lanes([f64; LANES]);

impl Lanes {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Vector<S> {
        Vector::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, vector: Vector<S>) {
        vector.store_array(&mut self.0);
    }
}

/// Eight rows, transposed.
pub(super) struct Panel<'a> {
    /// The observations, by coordinate.
    pub x: &'a [Lanes],
    /// The scores, by column, padded to whole groups.
    pub scores: &'a mut [Lanes],
    /// Space for a transform of the observations, padded to whole groups.
    pub scratch: &'a mut [Lanes],
}

/// A function from an observation to a row of scores.
pub(super) trait Kernel {
    /// The number of scores in a row.
    fn column_count(&self) -> usize;

    /// Writes the panel's scores. Must be `#[inline(always)]`, or it loses its vector instructions.
    fn evaluate<S: Simd>(&self, simd: S, panel: &mut Panel<'_>);
}

/// Buffers that a thread keeps between calls.
#[derive(Default)]
struct Workspace {
    converted: Vec<f64>,
    lanes: Vec<Lanes>,
}

thread_local! {
    static WORKSPACE: Cell<Workspace> = Cell::default();
}

/// Implements [`Source::read_rows`] for the scores that `kernel` gives to `observations`.
pub(super) fn read_scores(
    kernel: &impl Kernel,
    observations: &dyn Source,
    rows: RowSelection<'_>,
    out: &mut [f64],
    stride: usize,
) -> Result<()> {
    let mut workspace = WORKSPACE.take();
    let Workspace { converted, lanes } = &mut workspace;
    let dimension = observations.shape().1;
    let pad_length = |length: usize| length.next_multiple_of(GROUP_SIZE);
    try_resize(
        lanes,
        2 * pad_length(dimension) + pad_length(kernel.column_count()),
        Lanes::default(),
    )?;
    let mut evaluate_block = |block: &[f64], out: &mut [f64]| {
        dispatch!(Level::new(), simd => {
            evaluate_rows(simd, kernel, block, dimension, lanes, out, stride)
        });
    };

    if let (RowSelection::Range(range), Some(all)) = (&rows, observations.as_slice()) {
        evaluate_block(&all[range.start * dimension..range.end * dimension], out);
    } else {
        let step = BLOCK_ENTRY_COUNT.div_ceil(dimension).next_multiple_of(LANES);
        try_resize(converted, step * dimension, 0.0)?;
        for start in (0..rows.len()).step_by(step) {
            let end = rows.len().min(start + step);
            let part = match &rows {
                RowSelection::Range(range) => {
                    RowSelection::Range(range.start + start..range.start + end)
                }
                RowSelection::Indices(indices) => RowSelection::Indices(&indices[start..end]),
            };
            let block = &mut converted[..part.len() * dimension];
            observations.read_rows(part, block, dimension)?;
            evaluate_block(block, &mut out[start * stride..]);
        }
    }
    WORKSPACE.set(workspace);
    Ok(())
}

#[inline(always)]
fn evaluate_rows<S: Simd>(
    simd: S,
    kernel: &impl Kernel,
    block: &[f64],
    dimension: usize,
    lanes: &mut [Lanes],
    out: &mut [f64],
    stride: usize,
) {
    let (x, rest) = lanes.split_at_mut(dimension);
    let (scratch, scores) = rest.split_at_mut(dimension.next_multiple_of(GROUP_SIZE));
    let mut remaining = block.len() / dimension;
    for (rows, out) in block.chunks(LANES * dimension).zip(out.chunks_mut(LANES * stride)) {
        let count = remaining.min(LANES);
        load_panel(simd, rows, count, x);
        kernel.evaluate(simd, &mut Panel { x, scores, scratch });
        store_panel(simd, &scores[..kernel.column_count()], count, out, stride);
        remaining -= count;
    }
}

/// Transposes `count` rows into `x`. Unused lanes repeat the last row.
#[inline(always)]
fn load_panel<S: Simd>(simd: S, rows: &[f64], count: usize, x: &mut [Lanes]) {
    let dimension = x.len();
    if dimension == 1 && count == LANES {
        return x[0].store(Vector::from_slice(simd, rows));
    }
    let rows: [_; LANES] =
        array::from_fn(|lane| &rows[lane.min(count - 1) * dimension..][..dimension]);
    let (squares, rest) = x.as_chunks_mut::<LANES>();
    for (square, j) in squares.iter_mut().zip((0..).step_by(LANES)) {
        let mut vectors = [Vector::splat(simd, 0.0); LANES];
        for (vector, row) in vectors.iter_mut().zip(rows) {
            *vector = Vector::from_slice(simd, &row[j..j + LANES]);
        }
        for (coordinate, vector) in square.iter_mut().zip(transpose_block(vectors)) {
            coordinate.store(vector);
        }
    }
    for (coordinate, j) in rest.iter_mut().zip(squares.len() * LANES..) {
        coordinate.store(Vector::from_fn(simd, |lane| rows[lane][j]));
    }
}

/// Transposes the first `count` lanes of `scores` into rows.
#[inline(always)]
fn store_panel<S: Simd>(simd: S, scores: &[Lanes], count: usize, out: &mut [f64], stride: usize) {
    if count < LANES {
        return store_panel_by_pairs(simd, scores, count, out, stride);
    }
    let (squares, rest) = scores.as_chunks::<LANES>();
    for (square, j) in squares.iter().zip((0..).step_by(LANES)) {
        let mut vectors = [Vector::splat(simd, 0.0); LANES];
        for (vector, column) in vectors.iter_mut().zip(square) {
            *vector = column.load(simd);
        }
        for (lane, vector) in transpose_block(vectors).into_iter().enumerate() {
            vector.store_slice(&mut out[lane * stride + j..][..LANES]);
        }
    }
    if !rest.is_empty() {
        store_panel_by_pairs(simd, rest, count, &mut out[squares.len() * LANES..], stride);
    }
}

/// Like [`store_panel`], for two rows and two columns at a time.
#[inline(always)]
fn store_panel_by_pairs<S: Simd>(
    simd: S,
    scores: &[Lanes],
    count: usize,
    out: &mut [f64],
    stride: usize,
) {
    let columns = scores.len();
    let (pairs, odd_column) = scores.as_chunks::<2>();
    for lane in (0..count / 2).map(|pair| 2 * pair) {
        let (upper, lower) = out[lane * stride..].split_at_mut(stride);
        let (upper, lower) = (&mut upper[..columns], &mut lower[..columns]);
        let slots = upper.as_chunks_mut().0.iter_mut().zip(lower.as_chunks_mut().0);
        for ([left, right], (upper, lower)) in pairs.iter().zip(slots) {
            let left = f64x2::from_slice(simd, &left.0[lane..lane + 2]);
            let right = f64x2::from_slice(simd, &right.0[lane..lane + 2]);
            left.zip_low(right).store_array(upper);
            left.zip_high(right).store_array(lower);
        }
        if let [last] = odd_column {
            (upper[columns - 1], lower[columns - 1]) = (last.0[lane], last.0[lane + 1]);
        }
    }
    if count % 2 == 1 {
        let row = &mut out[(count - 1) * stride..];
        row.iter_mut().zip(scores).for_each(|(slot, score)| *slot = score.0[count - 1]);
    }
}
