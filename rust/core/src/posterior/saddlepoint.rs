//! The saddlepoint expansion of the posterior around the scaled probabilities `p`.
//!
//! The posterior of an entry is proportional to `p[j]` times the probability that the other rows,
//! drawn independently, supply the remaining counts. Let `R` be the effective resistances of the
//! covariance of the counts, which is a graph Laplacian. To first order in `R`, that probability is
//! proportional to `exp(bias[j] - (R p)[j] / 2)`. The biases are the same for all rows, and follow
//! from the counts.
#![allow(clippy::needless_range_loop)]

use fearless_simd::{Level, dispatch, prelude::*};

use super::kernels::{self, LANES, Lanes, Vector, load};
use super::products::{NarrowLanes, PackedMatrix, narrow, widen};
use super::scaling::{MAX_COARSE_STEP, Scaling, compute_dot_product};
use super::weights::{Accumulator, add_sums, get_scratch};
use crate::Result;
use crate::numeric::get_range;

/// The total conductance that joins the categories to the ground. It bounds the resistances.
const TOTAL_DAMPING: f64 = 1e-3;
/// A larger resistance may come from the damping alone.
const MAX_CONNECTED_RESISTANCE: f64 = 100.0;
/// The expansion changes no logarithm of a probability by more than this.
const MAX_EXPONENT: f64 = 20.0;
/// The error of a logarithm is at most the resistance times this multiple of the entry's exponent,
/// plus that multiple of the mean magnitude of its column's exponents. Both were measured against
/// exact posteriors, with a margin.
const OWN_EXPONENT_FACTOR: f64 = 0.8;
const MEAN_EXPONENT_FACTOR: f64 = 0.7;
/// The error grows by this multiple of the entry's share of the variance of the counts.
const LEVERAGE_FACTOR: f64 = 3.0;
/// The floor of `1 - p` as a divisor, which keeps the resistance of a certain row finite.
const MIN_COMPLEMENT: f64 = 1e-2;
/// An upper bound on any error, over the variance of its entry.
const MAX_RELATIVE_ERROR: f64 = 4.0;

/// The inverse covariance of the counts.
pub(super) struct Expansion {
    pub width: usize,
    inverse: Vec<f64>,
    /// The resistances.
    packed: PackedMatrix,
    biases: Vec<f64>,
    /// The mean magnitude of each column's exponents, weighted by the variance of each entry.
    mean_exponents: Vec<f64>,
}

/// What a pass does with the exponents of the expansion.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    /// Sum their first-order effect on the counts.
    SumChanges,
    /// Sum the magnitudes of that effect.
    SumMagnitudes,
    /// Find the largest estimate of an entry's error.
    EstimateError,
    /// Replace the weights.
    Apply,
}

impl Expansion {
    pub fn new(scaling: &Scaling) -> Result<Self> {
        let width = scaling.weights.width;
        let inverse = scaling.invert_hessian(TOTAL_DAMPING / width as f64)?;
        let packed = PackedMatrix::new(width, |a, b| get_resistance(&inverse, width, a, b));
        Ok(Self { width, inverse, packed, biases: vec![0.0; width], mean_exponents: Vec::new() })
    }

    /// The effective resistance between two categories: the precision of the net number of rows that
    /// pass between them. The expansion is a series in it.
    pub fn get_resistance(&self, a: usize, b: usize) -> f64 {
        get_resistance(&self.inverse, self.width, a, b)
    }

    /// The largest resistance between two categories whose count is not 0.
    pub fn get_max_resistance(&self, counts: &[usize]) -> f64 {
        let pairs = iter_pairs(self.width).filter(|&(a, b)| counts[a] > 0 && counts[b] > 0);
        pairs.map(|(a, b)| self.get_resistance(a, b)).fold(0.0, f64::max)
    }

    /// The product of the inverse covariance and `vector`.
    pub fn multiply(&self, vector: &[f64]) -> Vec<f64> {
        self.inverse.chunks(self.width).map(|row| compute_dot_product(row, vector)).collect()
    }

    /// The range of an undamped Newton step.
    fn get_step_range(&self, scaling: &Scaling) -> f64 {
        get_range(&self.multiply(&scaling.get_residuals()))
    }

    /// Whether the scaling is close enough to its solution for the expansion.
    pub fn is_centered(&self, scaling: &Scaling) -> bool {
        self.get_step_range(scaling) <= 4.0 * MAX_COARSE_STEP
    }

    /// Whether the counts force no allowed pair to 0. If they did, a set of categories would have a
    /// residual of at least its conductance to the others, and a Newton step of at least 1.
    pub fn proves_full_support(&self, scaling: &Scaling, counts: &[usize]) -> bool {
        self.get_max_resistance(counts) <= MAX_CONNECTED_RESISTANCE && self.is_centered(scaling)
    }

    /// A loose bound on the error, which needs neither a pass over the rows nor an exact scaling.
    pub fn bound_error(&self, scaling: &Scaling) -> f64 {
        let (drift, width) = (scaling.drift + self.get_step_range(scaling), self.width);
        let mut errors = vec![0.0_f64; width];
        for (a, b) in iter_pairs(width) {
            let resistance = self.get_resistance(a, b);
            let variance = scaling.moments.conductances[a * width + b].min(0.25);
            let relative_error = resistance * (resistance + drift);
            errors[a] = errors[a].max(2.0 * variance * relative_error.min(MAX_RELATIVE_ERROR));
        }
        errors.into_iter().fold(0.0, f64::max)
    }

    /// Sets the biases, and estimates the error from each entry. The scaling must meet the counts.
    pub fn estimate_error(&mut self, scaling: &mut Scaling) -> Result<f64> {
        let changes = self.multiply(&self.run_pass(scaling, Action::SumChanges)?.0);
        self.biases.iter_mut().zip(changes).for_each(|(bias, change)| *bias -= change);
        let magnitudes = self.run_pass(scaling, Action::SumMagnitudes)?.0;
        let variances = scaling.moments.conductances.chunks(self.width).map(|row| row.iter().sum());
        let divide = |(sum, variance): (f64, f64)| sum / variance.max(f64::MIN_POSITIVE);
        self.mean_exponents = magnitudes.into_iter().zip(variances).map(divide).collect();
        Ok(self.run_pass(scaling, Action::EstimateError)?.1)
    }

    /// Multiplies the weights by the factors of the expansion.
    pub fn apply(&self, scaling: &mut Scaling) -> Result<()> {
        let (sums, _) = self.run_pass(scaling, Action::Apply)?;
        scaling.accept_new_weights(sums);
        Ok(())
    }

    /// Returns the column sums and the maximum that `action` accumulates.
    fn run_pass(&self, scaling: &mut Scaling, action: Action) -> Result<(Vec<f64>, f64)> {
        let (scales, ones) = (scaling.get_scales(), vec![1.0; self.width]);
        let (moments, maximum) = scaling.weights.run_pass(false, |state, _, tile| {
            let Accumulator { moments, scratch, maximum } = state;
            let scratch = get_scratch(scratch, 3 * self.width + PackedMatrix::BLOCK_LEN)?;
            let (sums, scratch) = scratch.split_at_mut(self.width);
            sums.fill([0.0; LANES]);
            dispatch!(Level::new(), simd => {
                let mut max_error = Vector::splat(simd, 0.0);
                for panel in tile.chunks_exact_mut(self.width) {
                    let error = self.visit_panel(simd, panel, &scales, action, sums, scratch);
                    max_error = max_error.max(error);
                }
                add_sums(simd, sums, &ones, &mut moments.sums);
                *maximum = maximum.max(max_error.reduce_max());
            });
            Ok(())
        })?;
        Ok((moments.sums, maximum))
    }

    /// Performs `action` on one panel. Returns each row's error, if the action estimates it.
    #[inline(always)]
    fn visit_panel<S: Simd>(
        &self,
        simd: S,
        panel: &mut [Lanes],
        scales: &[f64],
        action: Action,
        sums: &mut [Lanes],
        scratch: &mut [Lanes],
    ) -> Vector<S> {
        let (width, zero) = (panel.len(), Vector::splat(simd, 0.0));
        let (probabilities, scratch) = scratch.split_at_mut(width);
        let (rounded, products) =
            bytemuck::cast_slice_mut::<_, NarrowLanes>(scratch).split_at_mut(width);
        let (scales, biases, sums) = (&scales[..width], &self.biases[..width], &mut sums[..width]);
        let inverse = (zero + 1.0) / kernels::sum_rows(simd, panel, scales);
        for column in 0..width {
            let p = load(simd, &panel[column]) * scales[column] * inverse;
            p.store_array(&mut probabilities[column]);
            rounded[column] = narrow(simd, p);
        }
        self.packed.multiply(simd, rounded, products);
        let products = &products[..width];
        let (mut mean_product, mut mean_bias) = (zero, zero);
        for column in 0..width {
            let p = load(simd, &probabilities[column]);
            mean_product = p.mul_add(widen(simd, &products[column]), mean_product);
            mean_bias = p.mul_add(biases[column], mean_bias);
        }
        let shift = mean_product.mul_sub(0.5, mean_bias);
        let (mut total, mut max_error) = (zero + f64::MIN_POSITIVE, zero);
        for column in 0..width {
            let (p, product) = (load(simd, &probabilities[column]), widen(simd, &products[column]));
            let exponent = product.mul_add(-0.5, shift + biases[column]);
            match action {
                Action::Apply => {
                    let weight =
                        p * kernels::exp(simd, exponent.max(-MAX_EXPONENT).min(MAX_EXPONENT));
                    weight.store_array(&mut panel[column]);
                    total += weight;
                }
                Action::SumChanges | Action::SumMagnitudes => {
                    let term = if action == Action::SumChanges { exponent } else { exponent.abs() };
                    p.mul_add(term, load(simd, &sums[column])).store_array(&mut sums[column]);
                }
                Action::EstimateError => {
                    // This is the resistance between the column and the rest of the row.
                    let complement = (-p + 1.0).max(MIN_COMPLEMENT);
                    let resistance =
                        mean_product.mul_add(-0.5, product) / (complement * complement);
                    let mean_term =
                        (-p + 1.0) * (MEAN_EXPONENT_FACTOR * self.mean_exponents[column]);
                    let exponent = exponent.abs().mul_add(OWN_EXPONENT_FACTOR, mean_term);
                    let leverage = (p * (-p + 1.0) * resistance).min(1.0);
                    let error = exponent * resistance * leverage.mul_add(LEVERAGE_FACTOR, 1.0);
                    max_error = max_error.max(p * error.min((-p + 1.0) * MAX_RELATIVE_ERROR));
                }
            }
        }
        if action == Action::Apply {
            kernels::add_products(simd, panel, (zero + 1.0) / total, sums);
        }
        max_error
    }
}

fn get_resistance(inverse: &[f64], width: usize, a: usize, b: usize) -> f64 {
    (inverse[a * width + a] + inverse[b * width + b] - 2.0 * inverse[a * width + b]).max(0.0)
}

/// Iterates over the pairs `a < b` of indices below `count`.
pub(super) fn iter_pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)))
}
