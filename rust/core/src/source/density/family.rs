//! The distributions that have a kernel.

use ndarray::Array2;

/// A distribution, with the parameters that SciPy gives it.
///
/// A univariate continuous one is the distribution of `loc + scale * Z` for a standard `Z`, and a
/// discrete one that of `loc + Z`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are the families' usual parameters")]
pub enum Density {
    /// The normal distribution.
    Normal { loc: f64, scale: f64 },
    /// The Laplace distribution.
    Laplace { loc: f64, scale: f64 },
    /// The exponential distribution.
    Exponential { loc: f64, scale: f64 },
    /// Student's t distribution. With infinite `degrees_of_freedom` it is the normal one.
    StudentT { degrees_of_freedom: f64, loc: f64, scale: f64 },
    /// The gamma distribution.
    Gamma { shape: f64, loc: f64, scale: f64 },
    /// The log-normal distribution: `ln Z` has mean 0 and standard deviation `sigma`.
    LogNormal { sigma: f64, loc: f64, scale: f64 },
    /// The Poisson distribution.
    Poisson { mean: f64, loc: f64 },
    /// The binomial distribution. With one trial it is Bernoulli's.
    Binomial { trials: f64, probability: f64, loc: f64 },
    /// The multinomial distribution. Its `probabilities` should sum to 1.
    Multinomial { trials: f64, probabilities: Vec<f64> },
    /// Independent normal coordinates with standard deviations `scales`.
    DiagonalNormal { mean: Vec<f64>, scales: Vec<f64> },
    /// The normal distribution under which `whitening * (x - mean)` is standard. That matrix is the
    /// upper Cholesky factor of the inverse covariance, and its lower triangle is not read.
    MultivariateNormal { mean: Vec<f64>, whitening: Array2<f64> },
}

impl Density {
    /// Returns the number of coordinates of one observation.
    pub fn dimension(&self) -> usize {
        match self {
            Self::Multinomial { probabilities, .. } => probabilities.len(),
            Self::DiagonalNormal { mean, .. } | Self::MultivariateNormal { mean, .. } => mean.len(),
            _ => 1,
        }
    }

    /// Returns true if the parameters are in range. Scales and shapes need a finite reciprocal.
    pub fn is_valid(&self) -> bool {
        let is_positive = |value: f64| value > 0.0 && value.is_normal();
        let is_count = |value: f64| value >= 0.0 && value.fract() == 0.0;
        let is_probability = |value: f64| (0.0..=1.0).contains(&value);
        let is_finite_vector =
            |mean: &[f64]| !mean.is_empty() && mean.iter().all(|x| x.is_finite());
        match *self {
            Self::Normal { loc, scale }
            | Self::Laplace { loc, scale }
            | Self::Exponential { loc, scale }
            | Self::StudentT { degrees_of_freedom: f64::INFINITY, loc, scale } => {
                loc.is_finite() && is_positive(scale)
            }
            Self::StudentT { degrees_of_freedom: shape, loc, scale }
            | Self::Gamma { shape, loc, scale }
            | Self::LogNormal { sigma: shape, loc, scale } => {
                is_positive(shape) && loc.is_finite() && is_positive(scale)
            }
            Self::Poisson { mean, loc } => mean >= 0.0 && mean.is_finite() && loc.is_finite(),
            Self::Binomial { trials, probability, loc } => {
                is_count(trials) && is_probability(probability) && loc.is_finite()
            }
            Self::Multinomial { trials, ref probabilities } => {
                is_count(trials)
                    && is_finite_vector(probabilities)
                    && probabilities.iter().all(|&p| is_probability(p))
            }
            Self::DiagonalNormal { ref mean, ref scales } => {
                is_finite_vector(mean)
                    && scales.len() == mean.len()
                    && scales.iter().all(|&s| is_positive(s))
            }
            Self::MultivariateNormal { ref mean, ref whitening } => {
                is_finite_vector(mean)
                    && whitening.dim() == (mean.len(), mean.len())
                    && whitening.iter().all(|w| w.is_finite())
                    && whitening.diag().iter().all(|w| is_positive(w.abs()))
            }
        }
    }
}
