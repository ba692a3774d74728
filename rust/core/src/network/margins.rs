//! How many rows become active: enough to cover the error of the sample that gave the prices.
//!
//! A sample of one row in s misestimates a count of n by about sqrt(n s). So each leaf gets a *margin*
//! within which some multiple of that many rows have their cheapest move. No scale is assumed.

use super::Instance;
use crate::numeric::nth_smallest;
use crate::runtime::{try_collect, try_vec};
use crate::{Result, Tuning};

/// A quantile is estimated from about this many values below it.
const VALUES_PER_QUANTILE: f64 = 24.0;

/// The quotas grow by this factor each time that the active rows are infeasible.
const QUOTA_GROWTH: f64 = 2.0;

/// The cheapest move of a row out of a cut.
pub(super) struct Gap {
    pub row: usize,
    /// The tail and the head.
    pub leaves: [u32; 2],
    pub value: f64,
}

pub(super) struct Margins {
    leaf_count: usize,
    /// Leaves whose indices are equal modulo this share one margin.
    key_count: usize,
    /// A leaf that n rows may leave activates this multiple of sqrt(n).
    quota_factor: f64,
}

impl Margins {
    /// Without a sample, every row is active.
    pub fn new(instance: &Instance, sample_stride: Option<usize>, tuning: &Tuning) -> Self {
        let labels_per_row = instance.rows.count_labels() as f64 / instance.rows.len.max(1) as f64;
        // Rows cross a boundary from both sides.
        let get_factor =
            |stride| 0.5 * tuning.margin_deviations * (stride as f64 * labels_per_row).sqrt();
        let quota_factor = sample_stride.map_or(f64::INFINITY, get_factor);
        Self { leaf_count: instance.leaf_count(), key_count: instance.leaf_count(), quota_factor }
    }

    /// The margins for groups that are each optimal, so that only the counts of the columns err.
    pub fn share_among_groups(self, column_count: usize) -> Self {
        Self { key_count: column_count, ..self }
    }

    /// The margin of each leaf, given the leaf and the value of each of `len` items.
    pub fn find_quantiles(
        &self,
        len: usize,
        get_item: impl Fn(usize) -> Option<(usize, f64)>,
    ) -> Result<Vec<f64>> {
        let mut margins = try_vec(f64::INFINITY, self.leaf_count)?;
        if self.quota_factor == f64::INFINITY {
            return Ok(margins);
        }
        let typical_quota = self.quota_factor * (len as f64 / self.key_count as f64).sqrt();
        // An odd step is unlikely to share a period with the rows.
        let step = (typical_quota / VALUES_PER_QUANTILE) as usize | 1;
        let items = (0..len)
            .step_by(step)
            .filter_map(get_item)
            .map(|(leaf, value)| (leaf % self.key_count, value));
        let mut items = try_collect(items.filter(|(_, value)| value.is_finite()))?;
        items.sort_unstable_by_key(|&(leaf, _)| leaf);
        let mut values = Vec::new();
        for items in items.chunk_by(|a, b| a.0 == b.0) {
            let rank = (self.quota_factor * (items.len() as f64 / step as f64).sqrt()) as usize;
            if rank < items.len() {
                values.clear();
                values.extend(items.iter().map(|&(_, value)| value));
                margins[items[0].0] = nth_smallest(&mut values, rank);
            }
        }
        (self.key_count..self.leaf_count)
            .for_each(|leaf| margins[leaf] = margins[leaf - self.key_count]);
        Ok(margins)
    }

    /// The margin of each leaf, as the tail (0) or the head (1) of `gaps`.
    fn find_gap_quantiles(&self, gaps: &[Gap], side: usize) -> Result<Vec<f64>> {
        self.find_quantiles(gaps.len(), |index| {
            Some((gaps[index].leaves[side] as usize, gaps[index].value))
        })
    }

    /// The rows whose `gaps` out of a cut are within the margin of their head, each with that margin.
    pub fn select_cut_gaps(&mut self, gaps: &[Gap]) -> Result<Vec<(usize, f64)>> {
        self.quota_factor *= QUOTA_GROWTH;
        let margins = self.find_gap_quantiles(gaps, 1)?;
        select_rows(gaps, |[_, head]| margins[head])
    }

    /// The rows whose `gaps` are within the margin of a tail or a head that has `violations`. The
    /// prices are likely to change by about as much again, so no margin is larger.
    ///
    /// A flow that lacks edges may overshoot the optimal prices, and so violate the bounds of many
    /// rows. Only those with the smallest gaps matter at the optimum.
    pub fn select_violations(
        &mut self,
        gaps: &[Gap],
        violations: &[f64],
    ) -> Result<Vec<(usize, f64)>> {
        let (tails, heads) = (self.find_gap_quantiles(gaps, 0)?, self.find_gap_quantiles(gaps, 1)?);
        self.quota_factor *= QUOTA_GROWTH;
        select_rows(gaps, |[tail, head]| {
            tails[tail].min(violations[tail]).max(heads[head].min(violations[head]))
        })
    }
}

fn select_rows(gaps: &[Gap], get_margin: impl Fn([usize; 2]) -> f64) -> Result<Vec<(usize, f64)>> {
    try_collect(gaps.iter().filter_map(|&Gap { row, leaves, value }| {
        let margin = get_margin(leaves.map(|leaf| leaf as usize));
        (value <= margin).then_some((row, margin))
    }))
}
