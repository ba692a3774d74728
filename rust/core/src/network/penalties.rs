//! The convex cost of a category's count under soft limits.

use super::{Penalty, Problem};
use crate::model::problem::check_length;
use crate::numeric::{MAX_COST_MAGNITUDE, floor_to_power_of_two, is_integer, tolerance};
use crate::{Error, Result};

/// A limit, and the cost of violating it.
#[derive(Clone, Copy)]
enum SoftLimit {
    Hard,
    Finite { limit: i64, cost: f64 },
    Minimized { limit: i64 },
}

/// The cost of one more unit, and the rounding allowance on that.
#[derive(Clone, Copy, Default)]
pub(crate) struct MarginalCost {
    pub cost: f64,
    pub allowance: f64,
}

/// The soft limits of all columns, in the scale of the costs.
///
/// The counts that the rows can produce form an M-convex set (Murota 2003), so labels are optimal
/// once no unit can pass from one category to another with a gain. Only the order of the marginal
/// costs of the minimized violations matters then, and multiples of one `big_m` give that order.
#[derive(Clone)]
pub(crate) struct Penalties {
    /// The lower and the upper limit of each category.
    limits: Vec<[SoftLimit; 2]>,
    exponent: f64,
    minimizes_rejected: bool,
    total_supply: i64,
    /// The scaled value of a cost of 1.
    unit: f64,
    big_m: f64,
}

impl Penalties {
    pub fn new(problem: &Problem, total_supply: i64, unit: f64) -> Result<Self> {
        let Problem { base, excess, deficit, penalty_exponent: exponent, .. } = *problem;
        if !(1.0..f64::INFINITY).contains(&exponent) {
            let rule =
                format!("the penalty exponent must be finite and at least 1, not {exponent}");
            return Err(Error::Argument(rule));
        }
        for penalty in [excess, deficit] {
            if let Penalty::Costs(costs) = penalty {
                check_length("penalties", costs.len(), base.lower.len())?;
                if let Some(cost) = costs.iter().find(|cost| cost.is_nan() || **cost < 0.0) {
                    return Err(Error::Argument(format!("a penalty is {cost}, below 0 or NaN")));
                }
            }
        }
        let build_limit = |penalty, j: usize, limit: usize| {
            let limit = i64::try_from(limit).unwrap_or(i64::MAX);
            match penalty {
                Penalty::Costs(costs) if costs[j].is_finite() => {
                    SoftLimit::Finite { limit, cost: costs[j] * unit }
                }
                Penalty::Minimize => SoftLimit::Minimized { limit },
                _ => SoftLimit::Hard,
            }
        };
        let limits = (0..base.lower.len()).map(|j| {
            [build_limit(deficit, j, base.lower[j]), build_limit(excess, j, base.upper[j])]
        });
        let minimizes_rejected = problem.minimizes_rejected && base.reject.is_some();
        let limits = limits.collect();
        Ok(Self { limits, exponent, minimizes_rejected, total_supply, unit, big_m: 0.0 })
    }

    /// Whether the lower and the upper limit of `category` are hard.
    pub fn get_hard_sides(&self, category: usize) -> [bool; 2] {
        self.limits[category].map(|limit| matches!(limit, SoftLimit::Hard))
    }

    /// Whether no limit may be violated, and no count is minimized.
    pub fn are_hard(&self) -> bool {
        let is_hard = |limit| matches!(limit, &SoftLimit::Hard);
        !self.minimizes_rejected && self.limits.as_flattened().iter().all(is_hard)
    }

    /// Whether every unit beyond a limit has the same cost.
    pub fn are_linear(&self) -> bool {
        self.exponent == 1.0
    }

    pub fn has_minimized_violation(&self) -> bool {
        let is_minimized = |limit| matches!(limit, &SoftLimit::Minimized { .. });
        self.minimizes_rejected || self.limits.as_flattened().iter().any(is_minimized)
    }

    /// Makes the minimized violations outweigh the finite penalties and any chain of moves, whose
    /// cost is at most `max_path_cost`.
    pub fn set_big_m(&mut self, max_path_cost: f64) {
        self.big_m = 0.0;
        let extremes = (0..self.limits.len()).flat_map(|j| [(j, 1), (j, self.total_supply.max(1))]);
        let costs = extremes.map(|(j, count)| self.get_marginal_cost(j, count).cost.abs());
        let bound = max_path_cost + 2.0 * costs.fold(0.0, f64::max);
        self.big_m = if bound > 0.0 { 2.0 * floor_to_power_of_two(bound) } else { self.unit };
        self.big_m = self.big_m.max(f64::MIN_POSITIVE);
    }

    /// The cost of the unit that brings `column` to `count`. It never falls as `count` rises.
    pub fn get_marginal_cost(&self, column: usize, count: i64) -> MarginalCost {
        let get_rank = |depth: i64| if self.exponent > 1.0 { depth as f64 } else { 1.0 };
        let evaluate = |cost: f64, depth: i64, sign: f64| {
            let cost = (cost * compute_increment(depth as f64, self.exponent)).min(f64::MAX);
            (sign * cost, 0.5 * tolerance(cost, self.unit))
        };
        let (cost, allowance) = match self.limits.get(column) {
            None if self.minimizes_rejected => (self.big_m * self.get_reject_rank(), 0.0),
            Some(&[SoftLimit::Finite { limit, cost }, _]) if count <= limit && cost > 0.0 => {
                evaluate(cost, limit - count + 1, -1.0)
            }
            Some(&[_, SoftLimit::Finite { limit, cost }]) if count > limit && cost > 0.0 => {
                evaluate(cost, count - limit, 1.0)
            }
            Some(&[SoftLimit::Minimized { limit }, _]) if count <= limit => {
                (-self.big_m * get_rank(limit - count + 1), 0.0)
            }
            Some(&[_, SoftLimit::Minimized { limit }]) if count > limit => {
                (self.big_m * get_rank(count - limit), 0.0)
            }
            _ => (0.0, 0.0),
        };
        MarginalCost { cost: cost.clamp(-MAX_COST_MAGNITUDE, MAX_COST_MAGNITUDE), allowance }
    }

    /// The marginal cost of the first unit of a minimized deficit or excess, and of a minimized
    /// rejection.
    pub fn get_big_m(&self) -> [f64; 2] {
        [self.big_m, self.get_marginal_cost(self.limits.len(), 1).cost]
    }

    /// Rejecting a unit is worse than any excess.
    fn get_reject_rank(&self) -> f64 {
        match self.limits.first() {
            Some([_, SoftLimit::Minimized { .. }]) if self.exponent > 1.0 => {
                self.total_supply as f64 + 1.0
            }
            _ => 2.0,
        }
    }

    pub fn category_count(&self) -> usize {
        self.limits.len()
    }

    /// Fails if a marginal cost that `count` incurs was too large to represent.
    pub fn check_range(&self, column: usize, count: i64) -> Result<()> {
        let is_clamped = (count > 0
            && self.get_marginal_cost(column, count).cost >= MAX_COST_MAGNITUDE)
            || self.get_marginal_cost(column, count + 1).cost <= -MAX_COST_MAGNITUDE;
        match is_clamped {
            false => Ok(()),
            true if self.unit == 1.0 => Err(Error::Overflow),
            true => Err(Error::Argument("the penalties exceed the range of a 64-bit float".into())),
        }
    }

    /// The deficit and the excess of `column` at `count`.
    fn get_violations(&self, column: usize, count: i64) -> [(SoftLimit, i64); 2] {
        let [lower, upper] = self.limits.get(column).copied().unwrap_or([SoftLimit::Hard; 2]);
        [(lower, -1), (upper, 1)].map(|(soft_limit, sign)| match soft_limit {
            SoftLimit::Hard => (soft_limit, 0),
            SoftLimit::Finite { limit, .. } | SoftLimit::Minimized { limit } => {
                (soft_limit, (sign * (count - limit)).max(0))
            }
        })
    }

    /// The finite penalty of `column` at `count`.
    pub fn get_penalty(&self, column: usize, count: i64) -> f64 {
        let get_cost = |(limit, violation)| match limit {
            SoftLimit::Finite { cost, .. } if cost > 0.0 => {
                cost * f64::powf(violation as f64, self.exponent)
            }
            _ => 0.0,
        };
        self.get_violations(column, count).into_iter().map(get_cost).sum()
    }

    /// The minimized violations at `counts`, in their order of priority. Every exponent above 1
    /// has the same optima, so squares stand for all of them.
    pub fn sum_minimized_violations(&self, counts: &[i64]) -> [i128; 3] {
        let rejected = counts.get(self.limits.len()).filter(|_| self.minimizes_rejected);
        let mut sums = [rejected.map_or(0, |&count| count.into()), 0, 0i128];
        for (category, &count) in counts[..self.limits.len()].iter().enumerate() {
            for (sum, violation) in sums[1..].iter_mut().zip(self.get_violations(category, count)) {
                if let (SoftLimit::Minimized { .. }, violation) = violation {
                    let power = i128::from(violation).pow(1 + u32::from(self.exponent > 1.0));
                    *sum = sum.saturating_add(power);
                }
            }
        }
        sums
    }
}

/// `depth^exponent - (depth - 1)^exponent`, without cancellation.
fn compute_increment(depth: f64, exponent: f64) -> f64 {
    if exponent == 1.0 {
        return 1.0;
    }
    if exponent == 2.0 {
        return 2.0 * depth - 1.0;
    }
    match depth.powf(exponent) {
        power if is_integer(exponent) && power < 2f64.powi(53) => {
            power - (depth - 1.0).powf(exponent)
        }
        power => -power * (exponent * (-depth.recip()).ln_1p()).exp_m1(),
    }
}
