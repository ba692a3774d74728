//! Densities on a half-line that need `ln(x - loc)`, which their columns share.

use fearless_simd::prelude::*;

use super::panel::Panel;
use super::special::{LN_SQRT_TAU, LOGARITHM_COST, ln, mask_outside_support};

/// The largest `|ln(scale / unit)|` within a group. A column subtracts this from the shared
/// logarithm, so the bound limits the cancellation error.
const MAX_LOG_SCALE_RATIO: f64 = 4.0;

/// Columns with the same `loc`, and scales near `unit`.
#[derive(Clone, Debug)]
pub(super) struct Logarithmic {
    loc: f64,
    unit: f64,
    gammas: Vec<Gamma>,
    log_normals: Vec<LogNormal>,
}

#[derive(Clone, Debug)]
struct Gamma {
    column: usize,
    ln_scale: f64,
    rate: f64,
    power: f64,
    constant: f64,
}

#[derive(Clone, Debug)]
struct LogNormal {
    column: usize,
    ln_scale: f64,
    inverse_sigma: f64,
    constant: f64,
}

impl Logarithmic {
    pub fn new(loc: f64, unit: f64) -> Self {
        Self { loc, unit, gammas: Vec::new(), log_normals: Vec::new() }
    }

    pub fn is_compatible(&self, loc: f64, scale: f64) -> bool {
        loc == self.loc && self.compute_log_ratio(scale).abs() <= MAX_LOG_SCALE_RATIO
    }

    /// A `shape` of 1 would multiply zero by infinity at `loc`: that is the exponential density.
    pub fn push_gamma(&mut self, column: usize, shape: f64, scale: f64) {
        self.gammas.push(Gamma {
            column,
            ln_scale: self.compute_log_ratio(scale),
            rate: scale.recip(),
            power: shape - 1.0,
            constant: -libm::lgamma(shape) - scale.ln(),
        });
    }

    pub fn push_log_normal(&mut self, column: usize, sigma: f64, scale: f64) {
        self.log_normals.push(LogNormal {
            column,
            ln_scale: self.compute_log_ratio(scale),
            inverse_sigma: sigma.recip(),
            constant: -LN_SQRT_TAU - sigma.ln() - scale.ln(),
        });
    }

    fn compute_log_ratio(&self, scale: f64) -> f64 {
        (scale / self.unit).ln()
    }

    /// See [`Densities::select_column`](super::Densities::select_column).
    pub fn select_column(&self, column: usize) -> Option<Self> {
        let gamma = self.gammas.iter().find(|gamma| gamma.column == column);
        let log_normal = self.log_normals.iter().find(|log_normal| log_normal.column == column);
        (gamma.is_some() || log_normal.is_some()).then(|| Self {
            gammas: Vec::from_iter(gamma.map(|gamma| Gamma { column: 0, ..*gamma })),
            log_normals: Vec::from_iter(log_normal.map(|found| LogNormal { column: 0, ..*found })),
            ..*self
        })
    }

    /// See [`Densities::estimate_row_cost`](super::Densities::estimate_row_cost).
    pub fn estimate_cost(&self) -> usize {
        LOGARITHM_COST + self.gammas.len() + self.log_normals.len()
    }

    #[inline(always)]
    pub fn evaluate<S: Simd>(&self, simd: S, panel: &mut Panel<'_>) {
        let difference = panel.x[0].load(simd) - self.loc;
        let scaled = difference / self.unit;
        let logarithm = ln(simd, scaled.abs());
        for gamma in &self.gammas {
            let ln_z = logarithm - gamma.ln_scale;
            let score = ln_z.mul_add(gamma.power, difference.mul_add(-gamma.rate, gamma.constant));
            panel.scores[gamma.column].store(mask_outside_support(
                simd,
                difference.simd_lt(0.0),
                score,
            ));
        }
        for log_normal in &self.log_normals {
            let ln_z = logarithm - log_normal.ln_scale;
            let standard = ln_z * log_normal.inverse_sigma;
            let score = (standard * standard).mul_add(-0.5, -ln_z + log_normal.constant);
            let outside = scaled.simd_le(0.0);
            panel.scores[log_normal.column].store(mask_outside_support(simd, outside, score));
        }
    }
}
