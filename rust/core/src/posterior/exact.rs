//! Weights for the exact method under which the counts do not underflow.

use super::Block;
use super::lattice::Lattice;
use super::reduction::ReducedScores;
use super::scaling::Precision;
use crate::{Result, RowSelection, Source};

/// Runs the forward pass of `lattice`, with `memory` for the N x k weights. Those of a category whose
/// count is 0 are left at 0.
pub(super) fn run_forward(block: &Block, lattice: &mut Lattice, memory: &mut [f64]) -> Result<()> {
    let (counts, runtime) = (block.counts, block.runtime);
    let mut try_scores =
        |scores: &dyn Source, get_scale: &dyn Fn(usize) -> f64, memory: &mut [f64]| {
            scores.read_rows(RowSelection::Range(0..scores.shape().0), memory, counts.len())?;
            let is_valid =
                memory.chunks_exact_mut(counts.len()).all(|row| apply_softmax(row, get_scale));
            Result::Ok(is_valid && lattice.run_forward(memory, counts, runtime)?)
        };
    if try_scores(block.scores, &|column| counts[column] as f64, memory)? {
        return Ok(());
    }
    let reduced = ReducedScores::new(block)?;
    if try_scores(&reduced, &|column| counts[column].min(1) as f64, memory)? {
        return Ok(());
    }
    // Once their means meet the counts, these have a probability of at least the product of
    // `1 / sqrt(2 pi count)`, roughly (Gurvits 2008).
    let mut scaling = block.start_from_optimum(&reduced, memory)?;
    scaling.converge(Precision::Coarse, usize::MAX)?;
    let offsets = scaling.get_offsets();
    drop(scaling);
    reduced.read_rows(RowSelection::Range(0..reduced.shape().0), memory, counts.len())?;
    for row in memory.chunks_exact_mut(counts.len()) {
        row.iter_mut().zip(&offsets).for_each(|(score, offset)| *score += offset);
        apply_softmax(row, &|_| 1.0);
    }
    super::require_total_weight(lattice.run_forward(memory, counts, runtime)?)
}

/// Replaces scores by `scale * exp(score)`, normalized. Returns false if they are invalid.
#[inline(always)]
fn apply_softmax(row: &mut [f64], get_scale: &dyn Fn(usize) -> f64) -> bool {
    let (mut max, mut total, mut is_valid) = (f64::NEG_INFINITY, 0.0, true);
    for (column, &score) in row.iter().enumerate() {
        is_valid &= score < f64::INFINITY;
        max = if get_scale(column) > 0.0 && score > max { score } else { max };
    }
    for (column, score) in row.iter_mut().enumerate() {
        let scale = get_scale(column);
        *score = if scale > 0.0 { (*score - max).exp() * scale } else { 0.0 };
        total += *score;
    }
    let inverse = total.recip();
    row.iter_mut().for_each(|weight| *weight *= inverse);
    is_valid && total > 0.0
}
