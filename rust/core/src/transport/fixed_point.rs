//! Real weights and limits as integer supplies and bounds.
//!
//! Integers stay as they are. Other weights are multiplied by a power of two, so that their total
//! has 58 bits. A flow algorithm then adds and compares amounts without rounding.

use super::Problem;
use crate::model::problem::check_length;
use crate::network::{self, Penalty, Supplies};
use crate::numeric::{
    CompensatedSum, MIN_COUNT_TOLERANCE, MIN_LIMIT_TOLERANCE, TOTAL_EPSILONS, bound_supply_error,
    is_integer, list_limit_relaxations,
};
use crate::runtime::{try_collect, try_vec};
use crate::{Error, Result};

/// The total supply of real weights lies between this power of two and the next.
const TOTAL_EXPONENT: i32 = 57;

/// The bound that stands for infinity.
const NO_LIMIT: usize = 1 << 62;

/// The factor from weights to supplies. It is stored as two, because it may exceed `f64::MAX`.
#[derive(Clone, Copy)]
pub(super) struct Scale([f64; 2]);

impl Scale {
    fn from_exponent(exponent: i32) -> Self {
        Self([exponent / 2, exponent - exponent / 2].map(|exponent| 2f64.powi(exponent)))
    }

    #[inline]
    fn multiply(self, weight: f64) -> f64 {
        weight * self.0[0] * self.0[1]
    }

    #[inline]
    pub fn to_weight(self, supply: f64) -> f64 {
        supply / self.0[0] / self.0[1]
    }

    /// The nearest integer, or [`NO_LIMIT`] if that is smaller.
    #[inline]
    fn to_supply(self, weight: f64) -> i64 {
        ((self.multiply(weight) + 0.5f64.next_down()) as i64).min(NO_LIMIT as i64)
    }
}

/// Lower and upper bounds, in units of supply.
#[derive(Clone, Default)]
pub(super) struct Bounds {
    pub lower: Vec<usize>,
    pub upper: Vec<usize>,
}

impl Bounds {
    fn new(lower: &[f64], upper: &[f64], scale: Scale) -> Result<Self> {
        let convert =
            |limits: &[f64]| try_collect(limits.iter().map(|&x| scale.to_supply(x) as usize));
        Ok(Self { lower: convert(lower)?, upper: convert(upper)? })
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = (&mut usize, &mut usize)> {
        self.lower.iter_mut().zip(&mut self.upper)
    }
}

/// A [`Problem`] in units of supply.
#[derive(Clone)]
pub(super) struct FixedPoint {
    pub scale: Scale,
    /// Whether all weights and limits are integers, to which no tolerance applies.
    pub is_exact: bool,
    /// A row with a weight below half a unit has a supply of zero.
    pub supplies: Vec<i64>,
    pub total_supply: i64,
    pub bounds: Bounds,
    group_bounds: Bounds,
    joint_limits: Vec<network::JointLimit>,
    /// The fraction by which each bound was relaxed.
    pub relaxation: f64,
}

impl FixedPoint {
    pub fn new(problem: &Problem) -> Result<Self> {
        let total = check_problem(problem)?;
        let is_exact = total * problem.epsilon <= 2.0
            && iter_limits(problem).all(is_integer)
            && problem.weights.iter().copied().all(is_integer);
        let scale = Scale::from_exponent(match is_exact || total == 0.0 {
            true => 0,
            false => TOTAL_EXPONENT - total.log2().floor() as i32,
        });
        let supplies = try_collect(problem.weights.iter().map(|&weight| scale.to_supply(weight)))?;
        let joint_limits = problem.joint_limits.iter().map(|limit| {
            let [lower, upper] = [limit.lower, limit.upper].map(|x| scale.to_supply(x) as usize);
            network::JointLimit { categories: limit.categories.clone(), lower, upper }
        });
        let mut fixed_point = Self {
            scale,
            is_exact,
            total_supply: supplies.iter().sum(),
            supplies,
            bounds: Bounds::new(problem.lower, problem.upper, scale)?,
            group_bounds: match problem.groups {
                Some(groups) => Bounds::new(groups.lower, groups.upper, scale)?,
                None => Bounds::default(),
            },
            joint_limits: joint_limits.collect(),
            relaxation: 0.0,
        };
        network::check_shapes(&fixed_point.bind(problem))?;
        if !is_exact {
            fixed_point.balance_totals(problem)?;
        }
        Ok(fixed_point)
    }

    /// Rescales the bounds whose sum misses the supply, overall or in a group, only by rounding.
    fn balance_totals(&mut self, problem: &Problem) -> Result<()> {
        let Bounds { lower, upper } = &mut self.bounds;
        balance_total(lower, upper, self.total_supply, problem.epsilon);
        let (Bounds { lower, upper }, len) = (&mut self.group_bounds, problem.lower.len());
        if !lower.is_empty() && len > 0 {
            let mut totals = try_vec(0, lower.len() / len)?;
            for (row, supply) in self.supplies.iter().enumerate() {
                totals[problem.get_group(row)] += supply;
            }
            for ((lower, upper), total) in
                lower.chunks_mut(len).zip(upper.chunks_mut(len)).zip(totals)
            {
                balance_total(lower, upper, total, problem.epsilon);
            }
        }
        Ok(())
    }

    /// The fractions, in increasing order, by which rounding may have made the bounds too tight.
    pub fn list_relaxations(&self, problem: &Problem) -> [f64; 2] {
        let conversion_error = self.supplies.len() as f64 / self.total_supply.max(1) as f64;
        list_limit_relaxations(conversion_error, problem.epsilon)
    }

    /// The same problem, with each bound relaxed by its [margin](get_margin).
    pub fn relax(&self, fraction: f64) -> Self {
        let mut relaxed = Self { relaxation: fraction, ..self.clone() };
        let Self { bounds, group_bounds, joint_limits, .. } = &mut relaxed;
        let joint_bounds =
            joint_limits.iter_mut().map(|limit| (&mut limit.lower, &mut limit.upper));
        for (lower, upper) in bounds.iter_mut().chain(group_bounds.iter_mut()).chain(joint_bounds) {
            *lower = lower.saturating_sub(get_margin(*lower, fraction));
            *upper = (*upper + get_margin(*upper, fraction)).min(NO_LIMIT);
        }
        relaxed
    }

    /// The integer form of `problem`, from which `self` was made.
    pub fn bind<'a>(&'a self, problem: &Problem<'a>) -> network::Problem<'a> {
        let Problem { costs, maximize, reject, excess, deficit, minimizes_rejected, .. } = *problem;
        let (Bounds { lower, upper }, group_bounds) = (&self.bounds, &self.group_bounds);
        network::Problem {
            supplies: Supplies::Weights(&self.supplies),
            excess,
            deficit,
            minimizes_rejected,
            joint_limits: &self.joint_limits,
            groups: problem.groups.map(|groups| network::Groups {
                indices: groups.indices,
                lower: &group_bounds.lower,
                upper: &group_bounds.upper,
            }),
            ..network::Problem::new(crate::Problem { costs, lower, upper, maximize, reject })
        }
    }

    /// The sum of the finite penalties at `counts`, which are in units of supply.
    pub fn sum_penalties(&self, problem: &Problem, counts: impl Iterator<Item = i64>) -> f64 {
        let mut sum = CompensatedSum::default();
        for (j, count) in counts.take(problem.lower.len()).enumerate() {
            let deficit = match self.bounds.lower[j] as i64 {
                lower if lower <= 2 * self.total_supply => {
                    self.scale.to_weight((lower - count) as f64)
                }
                _ => problem.lower[j] - self.scale.to_weight(count as f64),
            };
            let excess = self.scale.to_weight((count - self.bounds.upper[j] as i64) as f64);
            for (penalty, violation) in [(problem.deficit, deficit), (problem.excess, excess)] {
                if let Penalty::Costs(costs) = penalty
                    && violation > self.scale.to_weight(self.get_rounding_error())
                    && costs[j].is_finite()
                {
                    sum.add(costs[j] * violation);
                }
            }
        }
        sum.value()
    }

    /// The supply that rounding alone can leave on an edge, in a sum over any subset of the rows.
    pub fn get_rounding_error(&self) -> f64 {
        let term_count = self.supplies.len() + self.bounds.lower.len();
        match self.is_exact {
            true => 0.0,
            false => bound_supply_error(self.total_supply, term_count, self.relaxation),
        }
    }
}

/// How much a bound is relaxed: by `fraction` of itself, and by two units for its own rounding.
pub(super) fn get_margin(bound: usize, fraction: f64) -> usize {
    (bound as f64 * fraction) as usize + 2
}

/// Rescales the bounds that exclude `total` only by rounding.
fn balance_total(lower: &mut [usize], upper: &mut [usize], total: i64, epsilon: f64) {
    let is_fixed = lower == upper;
    let min_tolerance = if is_fixed { MIN_COUNT_TOLERANCE } else { MIN_LIMIT_TOLERANCE };
    let tolerance = (min_tolerance.max(TOTAL_EPSILONS * epsilon) * total as f64) as u128;
    let (total, get_sum) =
        (total as u128, |bounds: &[usize]| bounds.iter().map(|&x| x as u128).sum());
    let (lower_sum, upper_sum): (u128, u128) = (get_sum(lower), get_sum(upper));
    if (total + 1..=total + tolerance).contains(&lower_sum) {
        rescale(lower, lower_sum, total);
        if is_fixed {
            upper.copy_from_slice(lower);
        }
    } else if (total - tolerance..total).contains(&upper_sum) {
        rescale(upper, upper_sum, total);
        if is_fixed {
            lower.copy_from_slice(upper);
        }
    }
}

/// Scales `bounds` from `sum` to exactly `total`. Each moves in the same direction, or not at all.
fn rescale(bounds: &mut [usize], sum: u128, total: u128) {
    let mut remainder = 0;
    for bound in bounds {
        let product = *bound as u128 * total.abs_diff(sum) + remainder;
        let change = (product / sum) as usize;
        remainder = product - change as u128 * sum;
        *bound = if total > sum { *bound + change } else { *bound - change };
    }
}

fn iter_limits<'a>(problem: &Problem<'a>) -> impl Iterator<Item = f64> + use<'a> {
    let group_limits = problem.groups.into_iter().flat_map(|groups| [groups.lower, groups.upper]);
    let joint_limits = problem.joint_limits.iter().flat_map(|limit| [limit.lower, limit.upper]);
    [problem.lower, problem.upper]
        .into_iter()
        .chain(group_limits)
        .flatten()
        .copied()
        .chain(joint_limits)
}

/// Checks the weights and the limits, and returns the total weight.
fn check_problem(problem: &Problem) -> Result<f64> {
    check_length("weights", problem.weights.len(), problem.costs.shape().0)?;
    if let Some(limit) = iter_limits(problem).find(|limit| limit.is_nan() || *limit < 0.0) {
        return Err(Error::Argument(format!("a limit is {limit}; it must not be negative or NaN")));
    }
    let rule = "weights must not be negative, and must have a finite sum";
    sum_weights(problem.weights).ok_or_else(|| Error::Argument(rule.into()))
}

/// Returns the total weight, or `None` if a weight is negative or the total is not finite.
pub fn sum_weights(weights: &[f64]) -> Option<f64> {
    let (mut total, mut has_negative) = (CompensatedSum::default(), false);
    for &weight in weights {
        total.add(weight);
        has_negative |= weight < 0.0;
    }
    Some(total.value()).filter(|total| total.is_finite() && !has_negative)
}
