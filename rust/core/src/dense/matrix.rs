//! A whole matrix in memory, for algorithms that read its rows repeatedly.

use crate::Result;
use crate::model::cost_matrix::CostMatrix;

#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    /// The rows before `split`, in the memory of the source.
    body: &'a [f64],
    /// A copy of the other rows, with padding after the last.
    tail: &'a [f64],
    split: usize,
    stride: usize,
    pub scale: f64,
}

impl<'a> Matrix<'a> {
    pub fn new(costs: &'a CostMatrix, scratch: &'a mut Vec<f64>) -> Result<Self> {
        let (row_count, stride) = (costs.row_count(), costs.column_count());
        let body = costs.in_place().unwrap_or_default();
        let padding_rows = (costs.width() - stride).div_ceil(stride);
        let split = if body.is_empty() { 0 } else { row_count.saturating_sub(padding_rows) };
        let tail = match split < row_count {
            true => costs.read_block(split..row_count, scratch)?.entries,
            false => &[],
        };
        Ok(Self { body, tail, split, stride, scale: costs.scale })
    }

    /// The unscaled entries from the start of `row` to the end of the matrix.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [f64] {
        match row.checked_sub(self.split) {
            None => &self.body[row * self.stride..],
            Some(row) => &self.tail[row * self.stride..],
        }
    }

    #[inline(always)]
    pub fn get_cost(&self, row: usize, column: usize) -> f64 {
        self.row(row)[column] * self.scale
    }
}
