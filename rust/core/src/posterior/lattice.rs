//! The exact posterior, by the forward-backward algorithm on the lattice of partial counts.
//!
//! A state is the vector of counts of the first rows, so its sum is their number. States are stored
//! in mixed-radix order. A *line* is a run of states that differ only in the largest category.

use super::draw_uniform;
use crate::numeric::Rng;
use crate::runtime::{InterruptPoller, try_resize};
use crate::{Result, Runtime};

/// Smaller path weights are flushed to zero, because subnormal arithmetic is slow.
const MIN_PATH_WEIGHT: f64 = 1e-290;
/// The weights that were flushed are negligible beside a total of at least this.
const MIN_TOTAL_WEIGHT: f64 = 1e-260;

/// The product of `count + 1`, which saturates.
pub(super) fn count_states(counts: &[usize]) -> usize {
    counts.iter().fold(1, |product, count| product.saturating_mul(count + 1))
}

/// A category whose count is not 0.
#[derive(Clone, Copy)]
struct Axis {
    column: usize,
    count: usize,
    stride: usize,
    /// The coordinate of the current line.
    index: usize,
}

/// The buffers of the algorithm, which one thread reuses for many problems.
#[derive(Default)]
pub(super) struct Lattice {
    /// The first has stride 1.
    axes: Vec<Axis>,
    row_count: usize,
    /// The probability of each row on each axis, axis by axis.
    weights: Vec<f64>,
    /// The total weight of the paths from the origin to each state.
    paths: Vec<f64>,
    /// The unnormalized marginals, in the layout of `weights`, and then one line.
    scratch: Vec<f64>,
}

impl Lattice {
    /// Runs the forward pass on row-major `probabilities` of at least one row. Returns false if the
    /// counts are too improbable under them for float64, or if one of them is NaN.
    pub fn run_forward(
        &mut self,
        probabilities: &[f64],
        counts: &[usize],
        runtime: Runtime,
    ) -> Result<bool> {
        let (axes, row_count) = (&mut self.axes, probabilities.len() / counts.len());
        axes.clear();
        let columns = counts.iter().enumerate().filter(|(_, count)| **count > 0);
        axes.extend(columns.map(|(column, &count)| Axis { column, count, stride: 0, index: 0 }));
        axes.sort_unstable_by_key(|axis| (usize::MAX - axis.count, axis.column));
        let mut state_count = 1;
        for axis in axes.iter_mut() {
            (axis.stride, state_count) = (state_count, state_count * (axis.count + 1));
        }
        self.row_count = row_count;
        try_resize(&mut self.weights, axes.len() * row_count, 0.0)?;
        for (axis, weights) in axes.iter().zip(self.weights.chunks_exact_mut(row_count)) {
            let rows = probabilities.chunks_exact(counts.len());
            weights.iter_mut().zip(rows).for_each(|(weight, row)| *weight = row[axis.column]);
        }

        self.paths.clear();
        try_resize(&mut self.paths, state_count, 0.0)?;
        self.paths[0] = 1.0;
        let (line_len, mut level, mut poller) =
            (axes[0].count + 1, 0, InterruptPoller::new(runtime));
        for start in (0..state_count).step_by(line_len) {
            poller.tick(line_len * axes.len())?;
            let (earlier, later) = self.paths.split_at_mut(start);
            let line = &mut later[..line_len];
            for (index, axis) in axes.iter().enumerate().skip(1).filter(|(_, axis)| axis.index > 0)
            {
                let weights = &self.weights[index * row_count + level - 1..][..line_len];
                let sources = &earlier[start - axis.stride..][..line_len];
                (0..line_len).for_each(|step| line[step] += sources[step] * weights[step]);
            }
            let mut path = line[0];
            for (slot, weight) in line[1..].iter_mut().zip(&self.weights[level..]) {
                path = flush_to_zero(path * weight + *slot);
                *slot = path;
            }
            for axis in &mut axes[1..] {
                if axis.index < axis.count {
                    (axis.index, level) = (axis.index + 1, level + 1);
                    break;
                }
                (axis.index, level) = (0, level - axis.count);
            }
        }
        Ok(self.paths[state_count - 1] >= MIN_TOTAL_WEIGHT)
    }

    /// Runs the backward pass, and writes the row-major posterior to the columns of `out` whose count
    /// is not 0. Each forward weight is replaced by the backward one.
    pub fn write_marginals(&mut self, out: &mut [f64], runtime: Runtime) -> Result<()> {
        let (axes, row_count) = (&mut self.axes, self.row_count);
        let (line_len, state_count) = (axes[0].count + 1, self.paths.len());
        self.scratch.clear();
        try_resize(&mut self.scratch, self.weights.len() + line_len, 0.0)?;
        let (marginals, sums) = self.scratch.split_at_mut(self.weights.len());
        let sums = &mut sums[..line_len];
        sums[line_len - 1] = 1.0;
        axes.iter_mut().for_each(|axis| axis.index = axis.count);
        let (mut level, mut poller) = (row_count - axes[0].count, InterruptPoller::new(runtime));
        for start in (0..state_count).step_by(line_len).rev() {
            poller.tick(line_len * axes.len())?;
            let (line, later) = self.paths[start..].split_at_mut(line_len);
            let outer_axes = axes.iter().enumerate().skip(1);
            for (index, axis) in outer_axes.filter(|(_, axis)| axis.index < axis.count) {
                let weights = &self.weights[index * row_count + level..][..line_len];
                let marginals = &mut marginals[index * row_count + level..][..line_len];
                let targets = &later[axis.stride - line_len..][..line_len];
                for step in 0..line_len {
                    let term = targets[step] * weights[step];
                    sums[step] += term;
                    marginals[step] += line[step] * term;
                }
            }
            let mut path = std::mem::take(&mut sums[line_len - 1]);
            line[line_len - 1] = path;
            for step in (0..line_len - 1).rev() {
                let term = path * self.weights[level + step];
                marginals[level + step] += line[step] * term;
                path = flush_to_zero(term + std::mem::take(&mut sums[step]));
                line[step] = path;
            }
            for axis in &mut axes[1..] {
                if axis.index > 0 {
                    (axis.index, level) = (axis.index - 1, level - 1);
                    break;
                }
                (axis.index, level) = (axis.count, level + axis.count);
            }
        }
        for (row, out) in out.chunks_exact_mut(out.len() / row_count).enumerate() {
            let get_marginal = |index: usize| marginals[index * row_count + row];
            let total: f64 = (0..axes.len()).map(get_marginal).sum();
            for (index, axis) in axes.iter().enumerate() {
                out[axis.column] = get_marginal(index) / total;
            }
        }
        Ok(())
    }

    /// Draws a labeling after the forward pass, and calls `visit` with each row and its column.
    pub fn draw_labels(&mut self, rng: &mut Rng, mut visit: impl FnMut(usize, usize)) {
        self.axes.iter_mut().for_each(|axis| axis.index = axis.count);
        let mut state = self.paths.len() - 1;
        for row in (0..self.row_count).rev() {
            let (mut remainder, mut chosen) = (draw_uniform(rng) * self.paths[state], 0);
            for (index, axis) in self.axes.iter().enumerate().filter(|(_, axis)| axis.index > 0) {
                let weight =
                    self.paths[state - axis.stride] * self.weights[index * self.row_count + row];
                if weight > 0.0 && remainder >= 0.0 {
                    (remainder, chosen) = (remainder - weight, index);
                }
            }
            let axis = &mut self.axes[chosen];
            (axis.index, state) = (axis.index - 1, state - axis.stride);
            visit(row, axis.column);
        }
    }
}

#[inline(always)]
fn flush_to_zero(weight: f64) -> f64 {
    if weight < MIN_PATH_WEIGHT { 0.0 } else { weight }
}
