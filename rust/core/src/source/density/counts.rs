//! Discrete densities. Each is `constant + sum(count * ln(rate) - ln(count!))` over a few counts,
//! and columns of the same [`CountFamily`] share the factorials.

use fearless_simd::{mask64x8, prelude::*};

use super::panel::{Lanes, Panel, Vector};
use super::special::{LOGARITHM_COST, ln_factorial, mask_outside_support};

/// How an observation maps to counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CountFamily {
    /// One unbounded count of events.
    Poisson { loc: f64 },
    /// The counts of successes and of failures.
    Binomial { loc: f64, trials: f64 },
    /// One count for each outcome.
    Multinomial { trials: f64 },
}

/// Columns with the same family.
#[derive(Clone, Debug)]
pub(super) struct Counts {
    family: CountFamily,
    columns: Vec<Column>,
}

#[derive(Clone, Debug)]
struct Column {
    index: usize,
    ln_rates: Vec<f64>,
    constant: f64,
}

impl Counts {
    pub fn new(family: CountFamily) -> Self {
        Self { family, columns: Vec::new() }
    }

    pub fn is_compatible(&self, family: CountFamily) -> bool {
        family == self.family
    }

    /// See [`Densities::select_column`](super::Densities::select_column).
    pub fn select_column(&self, column: usize) -> Option<Self> {
        let found = self.columns.iter().find(|found| found.index == column)?;
        Some(Self { family: self.family, columns: vec![Column { index: 0, ..found.clone() }] })
    }

    /// See [`Densities::estimate_row_cost`](super::Densities::estimate_row_cost).
    pub fn estimate_cost(&self) -> usize {
        let term_count = self.columns.first().map_or(0, |column| column.ln_rates.len());
        term_count * LOGARITHM_COST + self.columns.len() * (1 + term_count / 2)
    }

    /// Adds a column with one of `ln_rates` for each count.
    pub fn push(&mut self, column: usize, ln_rates: Vec<f64>, constant: f64) {
        self.columns.push(Column { index: column, ln_rates, constant });
    }

    #[inline(always)]
    pub fn evaluate<S: Simd>(&self, simd: S, panel: &mut Panel<'_>) {
        let (counts, mut outside) = self.family.compute_counts(simd, panel.x, panel.scratch);
        let mut is_nan = mask64x8::splat(simd, false);
        let mut ln_factorials = Vector::splat(simd, 0.0);
        for count in counts {
            let count = count.load(simd);
            is_nan |= count.is_nan();
            outside |= count.simd_lt(0.0) | count.floor().simd_lt(count);
            ln_factorials += ln_factorial(simd, count);
        }
        // NaN must propagate to the scores, and not be masked as a count outside the support.
        outside &= !is_nan;
        for column in &self.columns {
            let mut score = -ln_factorials + column.constant;
            for (count, &ln_rate) in counts.iter().zip(&column.ln_rates) {
                let count = count.load(simd);
                // A count of zero adds nothing, even at a rate of zero.
                score = count.simd_eq(0.0).select(score, count.mul_add(ln_rate, score));
            }
            panel.scores[column.index].store(mask_outside_support(simd, outside, score));
        }
    }
}

impl CountFamily {
    /// Returns the counts, and the mask of the rows whose counts have the wrong total.
    #[inline(always)]
    fn compute_counts<'a, S: Simd>(
        self,
        simd: S,
        x: &'a [Lanes],
        scratch: &'a mut [Lanes],
    ) -> (&'a [Lanes], mask64x8<S>) {
        let none = mask64x8::splat(simd, false);
        match self {
            Self::Poisson { loc } => {
                scratch[0].store(x[0].load(simd) - loc);
                (&scratch[..1], none)
            }
            Self::Binomial { loc, trials } => {
                let successes = x[0].load(simd) - loc;
                scratch[0].store(successes);
                scratch[1].store(-successes + trials);
                (&scratch[..2], none)
            }
            Self::Multinomial { trials } => {
                let mut total = Vector::splat(simd, 0.0);
                for count in x {
                    total += count.load(simd);
                }
                (x, total.simd_ne(trials))
            }
        }
    }
}
