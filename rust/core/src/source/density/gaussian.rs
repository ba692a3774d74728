//! Multivariate normal densities: `log_normalizer - |z|^2 / 2`, for a whitened observation `z`.

use fearless_simd::prelude::*;
use ndarray::{Array2, s};

use super::packed::{self, GROUP_SIZE, PackedColumn, PackedMatrix};
use super::panel::{Lanes, Panel, Vector};
use super::special::LN_SQRT_TAU;
use crate::Result;
use crate::runtime::try_vec;

/// The maximum distance of a mean from the origin of its group, in standard deviations. Whitening
/// about that origin instead of the mean multiplies the rounding error by up to this factor.
const MAX_WHITENED_OFFSET: f64 = 128.0;

/// A column, and its log-density at the mean.
#[derive(Clone, Copy, Debug)]
struct Column {
    index: usize,
    log_normalizer: f64,
}

impl Column {
    /// `rates` is the diagonal of the whitening matrix.
    fn new(column: usize, rates: impl Iterator<Item = f64>) -> Self {
        Self {
            index: column,
            log_normalizer: rates.map(|rate| rate.abs().ln() - LN_SQRT_TAU).sum(),
        }
    }

    #[inline(always)]
    fn evaluate<S: Simd>(&self, squared_distance: Vector<S>, panel: &mut Panel<'_>) {
        panel.scores[self.index].store(squared_distance.mul_add(-0.5, self.log_normalizer));
    }
}

/// The index of `column` among `columns`, and a list that has it as column 0.
fn find_column(columns: &[Column], column: usize) -> Option<(usize, Vec<Column>)> {
    let index = columns.iter().position(|found| found.index == column)?;
    Some((index, vec![Column { index: 0, ..columns[index] }]))
}

fn select_row(matrix: &PackedMatrix, row: usize) -> Result<PackedMatrix> {
    let (group, mut selected) = (matrix.iter().nth(row / GROUP_SIZE), PackedMatrix::default());
    selected.push_row(group.unwrap_or_default().iter().map(|column| column[row % GROUP_SIZE]))?;
    Ok(selected)
}

/// Columns with diagonal covariances.
#[derive(Clone, Debug, Default)]
pub(super) struct Diagonal {
    columns: Vec<Column>,
    means: PackedMatrix,
    rates: PackedMatrix,
}

impl Diagonal {
    pub fn push(&mut self, column: usize, mean: &[f64], scales: &[f64]) -> Result<()> {
        let rates = scales.iter().map(|scale| scale.recip());
        self.columns.push(Column::new(column, rates.clone()));
        self.means.push_row(mean.iter().copied())?;
        self.rates.push_row(rates)
    }

    /// See [`Densities::select_column`](super::Densities::select_column).
    pub fn select_column(&self, column: usize) -> Result<Self> {
        let Some((index, columns)) = find_column(&self.columns, column) else {
            return Ok(Self::default());
        };
        Ok(Self {
            columns,
            means: select_row(&self.means, index)?,
            rates: select_row(&self.rates, index)?,
        })
    }

    /// See [`Densities::estimate_row_cost`](super::Densities::estimate_row_cost).
    pub fn estimate_cost(&self) -> usize {
        self.means.estimate_cost() + self.rates.estimate_cost() / 2
    }

    #[inline(always)]
    pub fn evaluate<S: Simd>(&self, simd: S, panel: &mut Panel<'_>) {
        let parameters = self.means.iter().zip(self.rates.iter());
        for (columns, (means, rates)) in self.columns.chunks(GROUP_SIZE).zip(parameters) {
            let distances = packed::compute_scaled_squared_distances(simd, panel.x, means, rates);
            for (column, distance) in columns.iter().zip(distances) {
                column.evaluate(distance, panel);
            }
        }
    }
}

/// Columns with one full covariance, which share the whitening of each observation.
#[derive(Clone, Debug)]
pub(super) struct Correlated {
    whitening: Array2<f64>,
    /// The rows of `whitening`, each group starting at the diagonal entry of its first row.
    triangle: PackedMatrix,
    /// The mean of the first column.
    origin: Vec<f64>,
    columns: Vec<Column>,
    whitened_means: PackedMatrix,
    /// Whether the group has several columns, or was selected from one that has.
    is_shared: bool,
}

impl Correlated {
    pub fn new(origin: &[f64], whitening: &Array2<f64>) -> Result<Self> {
        let mut triangle = PackedMatrix::default();
        for (i, row) in whitening.rows().into_iter().enumerate() {
            triangle.push_row(
                (i - i % GROUP_SIZE..row.len()).map(|j| if j < i { 0.0 } else { row[j] }),
            )?;
        }
        let mut entries = try_vec(0.0, whitening.len())?;
        entries.iter_mut().zip(whitening).for_each(|(slot, entry)| *slot = *entry);
        Ok(Self {
            whitening: Array2::from_shape_vec(whitening.dim(), entries)
                .expect("the lengths are equal"),
            triangle,
            origin: origin.to_vec(),
            columns: Vec::new(),
            whitened_means: PackedMatrix::default(),
            is_shared: false,
        })
    }

    pub fn is_compatible(&self, mean: &[f64], whitening: &Array2<f64>) -> bool {
        *whitening == self.whitening && self.whiten(mean).all(|z| z.abs() <= MAX_WHITENED_OFFSET)
    }

    pub fn push(&mut self, column: usize, mean: &[f64]) -> Result<()> {
        self.columns.push(Column::new(column, self.whitening.diag().iter().copied()));
        self.is_shared = self.columns.len() > 1;
        let whitened: Vec<_> = self.whiten(mean).collect();
        self.whitened_means.push_row(whitened.into_iter())
    }

    /// See [`Densities::estimate_row_cost`](super::Densities::estimate_row_cost).
    pub fn estimate_cost(&self) -> usize {
        self.triangle.estimate_cost() + self.whitened_means.estimate_cost()
    }

    /// The part of [`estimate_cost`](Self::estimate_cost) that even one column takes.
    pub fn estimate_whitening_cost(&self) -> usize {
        self.triangle.estimate_cost()
    }

    /// See [`Densities::select_column`](super::Densities::select_column).
    pub fn select_column(&self, column: usize) -> Option<Result<Self>> {
        let (index, columns) = find_column(&self.columns, column)?;
        Some(Self::new(&self.origin, &self.whitening).and_then(|group| {
            let whitened_means = select_row(&self.whitened_means, index)?;
            Ok(Self { columns, whitened_means, is_shared: self.is_shared, ..group })
        }))
    }

    fn whiten(&self, point: &[f64]) -> impl Iterator<Item = f64> {
        (0..point.len()).map(|i| {
            let differences =
                point[i..].iter().zip(&self.origin[i..]).map(|(x, origin)| x - origin);
            differences
                .zip(self.whitening.slice(s![i, i..]))
                .map(|(difference, weight)| difference * weight)
                .sum()
        })
    }

    #[inline(always)]
    pub fn evaluate<S: Simd>(&self, simd: S, panel: &mut Panel<'_>) {
        match self.columns.as_slice() {
            [only] if !self.is_shared => {
                only.evaluate(self.compute_squared_distance_to_origin(simd, panel), panel)
            }
            _ => self.evaluate_shared(simd, panel),
        }
    }

    #[inline(always)]
    fn compute_squared_distance_to_origin<S: Simd>(&self, simd: S, panel: &Panel<'_>) -> Vector<S> {
        let mut sum = Vector::splat(simd, 0.0);
        for weights in self.triangle.iter() {
            for z in self.whiten_group(simd, panel.x, weights) {
                sum = z.mul_add(z, sum);
            }
        }
        sum
    }

    #[inline(always)]
    fn evaluate_shared<S: Simd>(&self, simd: S, panel: &mut Panel<'_>) {
        for (weights, slots) in self.triangle.iter().zip(panel.scratch.as_chunks_mut().0) {
            packed::store_group(self.whiten_group(simd, panel.x, weights), slots);
        }
        for (columns, means) in self.columns.chunks(GROUP_SIZE).zip(self.whitened_means.iter()) {
            let distances = packed::compute_squared_distances(simd, panel.scratch, means);
            for (column, distance) in columns.iter().zip(distances) {
                column.evaluate(distance, panel);
            }
        }
    }

    /// Computes one group of coordinates of the whitened observation.
    #[inline(always)]
    fn whiten_group<S: Simd>(
        &self,
        simd: S,
        x: &[Lanes],
        weights: &[PackedColumn],
    ) -> [Vector<S>; GROUP_SIZE] {
        let first = x.len() - weights.len();
        packed::compute_projections(simd, &x[first..], &self.origin[first..], weights)
    }
}
