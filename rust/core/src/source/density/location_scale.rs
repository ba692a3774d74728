//! Univariate densities that are a simple function of `(x - loc) / scale`.

use std::f64::consts::LN_2;

use fearless_simd::prelude::*;

use super::panel::Panel;
use super::special::{LN_SQRT_TAU, LOGARITHM_COST, ln_1p, mask_outside_support};

/// The standard form of a density.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Normal,
    Laplace,
    Exponential,
    StudentT { degrees_of_freedom: f64 },
}

/// One column.
#[derive(Clone, Debug)]
pub(super) struct LocationScale {
    column: usize,
    shape: Shape,
    loc: f64,
    rate: f64,
    /// The log-density at `loc`.
    log_normalizer: f64,
}

impl LocationScale {
    pub fn new(column: usize, shape: Shape, loc: f64, scale: f64) -> Self {
        let standard_log_normalizer = match shape {
            Shape::Normal => -LN_SQRT_TAU,
            Shape::Laplace => -LN_2,
            Shape::Exponential => 0.0,
            Shape::StudentT { degrees_of_freedom } => {
                compute_log_normalizer_ratio(degrees_of_freedom) - LN_SQRT_TAU
            }
        };
        Self {
            column,
            shape,
            loc,
            rate: scale.recip(),
            log_normalizer: standard_log_normalizer - scale.ln(),
        }
    }

    /// See [`Densities::select_column`](super::Densities::select_column).
    pub fn select_column(&self, column: usize) -> Option<Self> {
        (self.column == column).then_some(Self { column: 0, ..*self })
    }

    /// See [`Densities::estimate_row_cost`](super::Densities::estimate_row_cost).
    pub fn estimate_cost(&self) -> usize {
        if matches!(self.shape, Shape::StudentT { .. }) { 1 + LOGARITHM_COST } else { 1 }
    }

    #[inline(always)]
    pub fn evaluate<S: Simd>(&self, simd: S, panel: &mut Panel<'_>) {
        let z = (panel.x[0].load(simd) - self.loc) * self.rate;
        panel.scores[self.column].store(match self.shape {
            Shape::Normal => (z * z).mul_add(-0.5, self.log_normalizer),
            Shape::Laplace => -z.abs() + self.log_normalizer,
            Shape::Exponential => {
                mask_outside_support(simd, z.simd_lt(0.0), -z + self.log_normalizer)
            }
            Shape::StudentT { degrees_of_freedom } => {
                ln_1p(simd, z * z * degrees_of_freedom.recip())
                    .mul_add(-0.5 * (degrees_of_freedom + 1.0), self.log_normalizer)
            }
        });
    }
}

/// Returns the log of the ratio of Student's normalizing constant to that of the normal density.
fn compute_log_normalizer_ratio(degrees_of_freedom: f64) -> f64 {
    let half = degrees_of_freedom / 2.0;
    if half < 20.0 {
        return libm::lgamma(half + 0.5) - libm::lgamma(half) - half.ln() / 2.0;
    }
    // The asymptotic series, where the two log-gammas would cancel.
    let terms = [-31.0 / 18432.0, 17.0 / 14336.0, -1.0 / 640.0, 1.0 / 192.0, -1.0 / 8.0];
    terms.iter().fold(0.0, |sum, term| sum / (half * half) + term) / half
}
