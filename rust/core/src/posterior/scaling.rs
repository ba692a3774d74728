//! Matrix scaling by Newton's method: offsets for which the rows of `softmax(score + offset)` sum to
//! the counts. This is entropic optimal transport at temperature 1.
//!
//! The Hessian is the Laplacian of a graph on the categories, with the sum over rows of
//! `p[a] * p[b]` as the conductance between `a` and `b`.

use super::weights::{Moments, Weights};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{PROBABILITY_SUM_ERROR, get_range, max_magnitude};
use crate::runtime::try_vec;
use crate::screening::Laplacian;
use crate::source::subset::RowSubset;
use crate::{Result, Runtime, Source};

/// The counts are met once no residual exceeds this, plus the rounding of a sum.
const RESIDUAL_TOLERANCE: f64 = 1e-8;
/// A step of at most this range leaves the conductances nearly unchanged.
pub(super) const MAX_COARSE_STEP: f64 = 0.05;
/// The effect of a step below this range is predicted instead of measured.
const MAX_UNCHECKED_STEP: f64 = 1e-4;
/// The conductances are measured again once the offsets have moved by this range,
const MAX_DRIFT: f64 = 0.15;
/// or once a step leaves this fraction of the residual.
const MAX_RESIDUAL_RATIO: f64 = 0.03;
/// The scores are read again once the offsets have moved by this range. A weight that was flushed
/// to zero is negligible until then.
const MAX_LOG_SCALE_RANGE: f64 = 60.0;
const INITIAL_TRUST_RADIUS: f64 = 8.0;
/// A conductance from each category to the ground, which makes the Hessian regular.
const MIN_DAMPING: f64 = 1e-11;
/// The limit on all steps of one call of [`Scaling::converge`].
const MAX_STEP_COUNT: usize = 200;
/// A sample has one row in this many, and at least that many rows for each category.
const SAMPLE_STRIDE: usize = 16;
const MIN_SAMPLE_ROWS_PER_CATEGORY: usize = 50;

/// When Newton's method stops.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    /// Each residual is below this multiple of the standard deviation of a sample's count.
    SamplingNoise(f64),
    /// The next step is at most [`MAX_COARSE_STEP`], and the conductances are recent.
    Coarse,
    /// The counts are met.
    Full,
}

/// The state of Newton's method.
pub(super) struct Scaling<'a> {
    pub weights: Weights<'a>,
    /// The scores, as long as the weights are their exponentials.
    scores: Option<&'a dyn Source>,
    counts: Vec<f64>,
    /// The offsets with which the weights were loaded. They are minus infinity for a count of 0.
    loaded_offsets: Vec<f64>,
    /// The current offsets, minus the loaded ones.
    log_scales: Vec<f64>,
    pub moments: Moments,
    /// The total range of the steps since the conductances were measured.
    pub drift: f64,
    /// The largest residual, over that before the last step.
    residual_ratio: f64,
    trust_radius: f64,
    pub has_forbidden_pairs: bool,
}

impl<'a> Scaling<'a> {
    /// Starts from the counts as a prior, or from the solution for a sample if that differs.
    pub fn start_from_sample(
        scores: &'a dyn Source,
        counts: Vec<f64>,
        memory: &'a mut [f64],
        seed: u64,
        max_coarse_step_count: usize,
        runtime: Runtime<'a>,
    ) -> Result<Option<Self>> {
        let (row_count, width) = scores.shape();
        let mut offsets: Vec<_> = counts.iter().map(|count| count.ln()).collect();
        let mut estimate = None;
        if row_count / SAMPLE_STRIDE >= MIN_SAMPLE_ROWS_PER_CATEGORY * width {
            let rows = CostMatrix::new(scores, true).draw_sample(SAMPLE_STRIDE, seed)?;
            let fraction = rows.len() as f64 / row_count as f64;
            let (scores, memory) =
                (RowSubset { source: scores, rows: &rows }, &mut memory[..rows.len() * width]);
            let counts = counts.iter().map(|count| count * fraction).collect();
            let limit = max_coarse_step_count;
            let Some(mut sample) =
                Scaling::start_from_sample(&scores, counts, memory, seed, limit, runtime)?
            else {
                return Ok(None);
            };
            if !sample.converge(Precision::SamplingNoise(4.0), 0)? {
                if !sample.converge(Precision::SamplingNoise(0.5), limit)? {
                    return Ok(None);
                }
                (offsets, estimate) = (sample.get_offsets(), Some((sample.moments, fraction)));
            }
        }
        let mut scaling = Self::load(scores, counts, offsets, memory, estimate.is_none(), runtime)?;
        if let Some((Moments { mut conductances, .. }, fraction)) = estimate {
            conductances.iter_mut().for_each(|conductance| *conductance /= fraction);
            (scaling.moments.conductances, scaling.drift) = (conductances, f64::INFINITY);
        }
        Ok(Some(scaling))
    }

    /// Starts from `offsets`, which must be minus infinity where a count is 0.
    pub fn load(
        scores: &'a dyn Source,
        counts: Vec<f64>,
        offsets: Vec<f64>,
        memory: &'a mut [f64],
        needs_conductances: bool,
        runtime: Runtime<'a>,
    ) -> Result<Self> {
        let mut weights = Weights::new(memory, counts.len(), runtime)?;
        let (moments, has_forbidden_pairs) = weights.load(scores, &offsets, needs_conductances)?;
        Ok(Self {
            weights,
            scores: Some(scores),
            log_scales: vec![0.0; counts.len()],
            counts,
            loaded_offsets: offsets,
            moments,
            drift: 0.0,
            residual_ratio: 0.0,
            trust_radius: INITIAL_TRUST_RADIUS,
            has_forbidden_pairs,
        })
    }

    pub fn get_offsets(&self) -> Vec<f64> {
        self.loaded_offsets.iter().zip(&self.log_scales).map(|(a, b)| a + b).collect()
    }

    /// The factors of the columns of the weights.
    pub fn get_scales(&self) -> Vec<f64> {
        self.log_scales.iter().map(|log_scale| log_scale.exp()).collect()
    }

    /// Each count minus its expected value.
    pub fn get_residuals(&self) -> Vec<f64> {
        self.counts.iter().zip(&self.moments.sums).map(|(count, sum)| count - sum).collect()
    }

    pub fn get_total_residual(&self) -> f64 {
        self.get_residuals().iter().map(|residual| residual.abs()).sum()
    }

    /// Continues from weights that a pass has replaced, and whose column sums are `sums`.
    pub fn accept_new_weights(&mut self, sums: Vec<f64>) {
        self.log_scales.fill(0.0);
        self.update_moments(Moments { sums, conductances: Vec::new() });
        (self.scores, self.residual_ratio, self.trust_radius) = (None, 0.0, INITIAL_TRUST_RADIUS);
    }

    /// Measures the conductances at the current offsets.
    pub fn refresh_conductances(&mut self) -> Result<()> {
        (self.moments, self.drift) = (self.weights.measure(&self.get_scales(), true)?, 0.0);
        Ok(())
    }

    /// Takes steps until `precision` is reached, and returns whether it was. It fails if a row is
    /// invalid, or after `max_coarse_step_count` steps from a residual of half a row or more.
    pub fn converge(&mut self, precision: Precision, max_coarse_step_count: usize) -> Result<bool> {
        let tolerance =
            RESIDUAL_TOLERANCE + PROBABILITY_SUM_ERROR * self.weights.row_count() as f64;
        let mut coarse_step_count = 0;
        for _ in 0..MAX_STEP_COUNT {
            let residuals = self.get_residuals();
            if residuals.iter().any(|residual| residual.is_nan()) {
                return Ok(false);
            }
            let max_residual = max_magnitude(&residuals);
            let is_met = match precision {
                Precision::SamplingNoise(multiple) => (residuals.iter().zip(&self.counts))
                    .all(|(residual, count)| residual.abs() <= multiple * (count + 4.0).sqrt()),
                _ => max_residual <= tolerance,
            };
            if is_met {
                return Ok(true);
            }
            let step = self.compute_step(&residuals)?;
            let range = get_range(&step);
            if precision == Precision::Coarse
                && range <= MAX_COARSE_STEP.min(self.trust_radius / 4.0)
                && self.drift <= MAX_DRIFT
            {
                return Ok(true);
            }
            // The last step needs no pass to check it, if the rate of convergence is known.
            let predicted_residual = max_residual * (2.0 * self.residual_ratio + range);
            if precision == Precision::Full
                && self.residual_ratio > 0.0
                && range < MAX_UNCHECKED_STEP
                && predicted_residual <= tolerance
            {
                self.log_scales.iter_mut().zip(step).for_each(|(sum, term)| *sum += term);
                self.moments.sums.clone_from(&self.counts);
                return Ok(true);
            }
            coarse_step_count += usize::from(max_residual >= 0.5);
            if coarse_step_count > max_coarse_step_count {
                break;
            }
            self.try_step(&step, &residuals)?;
        }
        Ok(false)
    }

    /// A Levenberg-Marquardt step. Each category is damped by its residual over the trust radius, so
    /// by the maximum principle no offset moves farther than that radius.
    fn compute_step(&self, residuals: &[f64]) -> Result<Vec<f64>> {
        let get_damping = |a: usize| MIN_DAMPING + residuals[a].abs() / self.trust_radius;
        let mut step = self.factor_hessian(get_damping)?.solve(&[residuals, &[0.0]].concat());
        step.pop();
        // Rounding in the residuals moves all offsets together, which has no effect.
        let total: f64 = self.counts.iter().sum();
        let mean = compute_dot_product(&step, &self.counts) / total;
        for (term, &count) in step.iter_mut().zip(&self.counts) {
            *term = if count > 0.0 { *term - mean } else { 0.0 };
        }
        Ok(step)
    }

    /// Factors the Hessian plus a diagonal. The last node of the result is the ground.
    fn factor_hessian(&self, get_diagonal: impl Fn(usize) -> f64) -> Result<Laplacian> {
        let (width, conductances) = (self.weights.width, &self.moments.conductances);
        let get_conductance = |a: usize, b: usize| match b == width {
            true => get_diagonal(a),
            false => conductances[a * width + b],
        };
        Laplacian::factor(width + 1, get_conductance, |a| a == width, self.weights.runtime)
    }

    /// Returns the inverse of the Hessian plus `damping` times the identity.
    pub fn invert_hessian(&self, damping: f64) -> Result<Vec<f64>> {
        let (width, factors) = (self.weights.width, self.factor_hessian(|_| damping)?);
        let mut inverse = try_vec(0.0, width * width)?;
        let runtime = self.weights.runtime.limit_threads(inverse.len().saturating_mul(width));
        let rows = inverse.chunks_mut(width).enumerate();
        runtime.parallel_fold(
            rows,
            || Ok(vec![0.0; width + 1]),
            |unit, (index, row)| {
                unit[index] = 1.0;
                row.copy_from_slice(&factors.solve(unit)[..width]);
                unit[index] = 0.0;
                Ok(())
            },
        )?;
        Ok(inverse)
    }

    /// Takes `step`, unless it passes far beyond the minimum of the convex dual along its line.
    fn try_step(&mut self, step: &[f64], residuals: &[f64]) -> Result<()> {
        let range = get_range(step);
        let needs_conductances =
            self.drift + range > MAX_DRIFT || self.residual_ratio > MAX_RESIDUAL_RATIO;
        self.log_scales.iter_mut().zip(step).for_each(|(sum, term)| *sum += term);
        let moments = self.measure(needs_conductances)?;
        let new_residuals: Vec<_> =
            self.counts.iter().zip(&moments.sums).map(|(a, b)| a - b).collect();
        let slopes = [residuals, &new_residuals].map(|each| compute_dot_product(each, step));
        if slopes[1] >= -0.5 * slopes[0] {
            self.update_moments(moments);
            self.drift = if needs_conductances { 0.0 } else { self.drift + range };
            self.residual_ratio = max_magnitude(&new_residuals) / max_magnitude(residuals);
            self.trust_radius = self.trust_radius.max(3.0 * max_magnitude(step));
        } else {
            self.log_scales.iter_mut().zip(step).for_each(|(sum, term)| *sum -= term);
            (self.trust_radius, self.residual_ratio) = (max_magnitude(step) / 3.0, 1.0);
            if get_range(&self.log_scales) > MAX_LOG_SCALE_RANGE {
                self.measure(false)?;
            }
        }
        Ok(())
    }

    /// Returns the moments at the current offsets. It reloads the weights if those have moved far.
    fn measure(&mut self, needs_conductances: bool) -> Result<Moments> {
        match self.scores {
            Some(scores) if get_range(&self.log_scales) > MAX_LOG_SCALE_RANGE => {
                self.loaded_offsets = self.get_offsets();
                self.log_scales.fill(0.0);
                Ok(self.weights.load(scores, &self.loaded_offsets, needs_conductances)?.0)
            }
            _ => self.weights.measure(&self.get_scales(), needs_conductances),
        }
    }

    /// Replaces the moments. If they lack conductances, the old ones are scaled like their columns.
    fn update_moments(&mut self, moments: Moments) {
        let Moments { sums, conductances } = std::mem::replace(&mut self.moments, moments);
        if self.moments.conductances.is_empty() {
            let get_ratio = |(new, old): (&f64, f64)| if old > 0.0 { new / old } else { 1.0 };
            let ratios: Vec<_> = self.moments.sums.iter().zip(sums).map(get_ratio).collect();
            self.moments.conductances = conductances;
            for (row, ratio) in self.moments.conductances.chunks_mut(ratios.len()).zip(&ratios) {
                row.iter_mut().zip(&ratios).for_each(|(entry, other)| *entry *= ratio * other);
            }
        }
    }

    /// Meets the counts, and leaves the probabilities in the memory. Returns the total residual.
    pub fn write_probabilities(mut self) -> Result<f64> {
        self.converge(Precision::Full, usize::MAX)?;
        let (scales, residual) = (self.get_scales(), self.get_total_residual());
        self.weights.write_probabilities(&scales)?;
        Ok(residual)
    }
}

pub(super) fn compute_dot_product(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}
