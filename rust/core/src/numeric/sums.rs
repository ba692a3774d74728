//! Error-free sums of floats.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// The rounded sum and its rounding error (Knuth's TwoSum), for scalars and vectors.
#[inline(always)]
pub(crate) fn two_sum<T: Copy + Add<Output = T> + Sub<Output = T>>(a: T, b: T) -> (T, T) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// A sum without rounding error, stored as a non-overlapping expansion (Shewchuk 1997).
#[derive(Clone, Debug, Default)]
pub(crate) struct ExactSum(Vec<f64>);

impl ExactSum {
    pub fn add(&mut self, mut term: f64) {
        self.0.retain_mut(|part| {
            (term, *part) = two_sum(term, *part);
            *part != 0.0 && term.is_finite()
        });
        self.0.push(term);
    }

    /// Adds `other` times `sign`, which is 1 or -1.
    pub fn add_multiple(&mut self, other: &Self, sign: f64) {
        other.0.iter().for_each(|part| self.add(sign * part));
    }

    /// Returns the sum with the correct sign and within one rounding.
    pub fn value(&self) -> f64 {
        self.0.iter().rev().fold(0.0, |sum, part| sum + part)
    }

    /// Subtracts and returns [`value`](Self::value), unless it is zero.
    pub fn pop_leading_term(&mut self) -> Option<f64> {
        let term = self.value();
        if self.0.len() > 1 && term != 0.0 && term.is_finite() {
            self.add(-term)
        } else {
            self.0.clear()
        }
        (term != 0.0).then_some(term)
    }

    /// Rounds to a multiple of the power of two `grid`, which changes the sum by less than twice
    /// `grid`.
    pub fn round_to_grid(&mut self, grid: f64) {
        for part in &mut self.0 {
            let steps = (*part / grid).round();
            *part = if steps.abs() < 2f64.powi(53) { steps * grid } else { *part };
        }
        // Rounded parts may overlap, so they are added again.
        std::mem::take(&mut self.0).into_iter().for_each(|part| self.add(part));
    }

    /// Returns the sum with the correct sign and within one rounding, and resets it to zero.
    pub fn take(&mut self) -> f64 {
        self.0.drain(..).rev().fold(0.0, |sum, part| sum + part)
    }

    /// Adds `terms`, and then calls [`take`](Self::take).
    pub fn of(&mut self, terms: impl IntoIterator<Item = f64>) -> f64 {
        terms.into_iter().for_each(|term| self.add(term));
        self.take()
    }
}

/// A long sum in twice the precision of `f64`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CompensatedSum {
    sum: f64,
    error: f64,
}

impl CompensatedSum {
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let (sum, error) = two_sum(self.sum, term);
        *self = Self { sum, error: self.error + error };
    }

    pub fn merge(&mut self, other: Self) {
        self.add(other.sum);
        self.error += other.error;
    }

    pub fn value(self) -> f64 {
        self.sum + self.error
    }
}
