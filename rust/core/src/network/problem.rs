//! The public problem and solution of the general model.

use super::Flows;
use crate::SolveStats;

/// The largest total of all supplies.
pub const MAX_TOTAL_SUPPLY: i64 = 1 << 60;

/// A [`Problem`](crate::Problem) with further constraints. All limits count units of supply.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The costs, and the limits on each category. `reject` is the cost of one unit.
    pub base: crate::Problem<'a>,
    /// What each row sends to the categories.
    pub supplies: Supplies<'a>,
    /// What a count above `base.upper` costs.
    pub excess: Penalty<'a>,
    /// What a count below `base.lower` costs.
    pub deficit: Penalty<'a>,
    /// A violation of n units costs its penalty times n to this power, which is at least 1.
    pub penalty_exponent: f64,
    /// Whether as few units as possible are rejected, before anything else is minimized.
    pub minimizes_rejected: bool,
    /// Hard limits on sets of categories. Any two sets are disjoint or nested.
    pub joint_limits: &'a [JointLimit],
    /// Hard limits on the rows of each group in each category.
    pub groups: Option<Groups<'a>>,
}

impl<'a> Problem<'a> {
    /// The problem without further constraints.
    pub fn new(base: crate::Problem<'a>) -> Self {
        Self {
            base,
            supplies: Supplies::Unit,
            excess: Penalty::Hard,
            deficit: Penalty::Hard,
            penalty_exponent: 1.0,
            minimizes_rejected: false,
            joint_limits: &[],
            groups: None,
        }
    }
}

/// The supply of each row. None is negative, and they sum to at most [`MAX_TOTAL_SUPPLY`].
#[derive(Clone, Copy)]
pub enum Supplies<'a> {
    /// Each row takes one category.
    Unit,
    /// Each row takes this many distinct categories.
    Labels(&'a [i64]),
    /// Each row sends this many units, which may be split among categories.
    Weights(&'a [i64]),
}

/// The cost of violating the limits on one side.
#[derive(Clone, Copy)]
pub enum Penalty<'a> {
    /// The limits are never violated.
    Hard,
    /// A cost for each category, which is not negative. Infinity keeps a limit hard.
    Costs(&'a [f64]),
    /// The violations are as small as possible: deficits first, then excesses, then the costs.
    Minimize,
}

/// Limits on the sum of the counts of several categories. `T` is `f64` for real weights.
#[derive(Clone, Debug)]
pub struct JointLimit<T = usize> {
    /// The columns of the categories.
    pub categories: Vec<usize>,
    /// The minimum of the sum.
    pub lower: T,
    /// The maximum of the sum.
    pub upper: T,
}

/// A partition of the rows, with limits on each part.
#[derive(Clone, Copy)]
pub struct Groups<'a, T = usize> {
    /// The group of each row, counted from zero.
    pub indices: &'a [i64],
    /// The minimum count of each group in each category, in row-major order.
    pub lower: &'a [T],
    /// The maximum count, in the same order.
    pub upper: &'a [T],
}

/// An optimum of a [`Problem`].
#[derive(Clone, Debug)]
pub struct Solution {
    /// Where each row sends its supply.
    pub flows: Flows,
    /// The supply that each category receives.
    pub counts: Vec<usize>,
    /// The sum of each flow's amount times its cost, made worse by `penalty`.
    pub total: f64,
    /// The sum of the finite penalties.
    pub penalty: f64,
    /// The price of each category, which includes those of the joint limits around it.
    pub prices: Vec<f64>,
    /// What each group adds to `prices`, in row-major order. It is empty without groups.
    pub group_prices: Vec<f64>,
    /// What each joint limit adds to the prices of its categories.
    pub joint_prices: Vec<f64>,
    /// The finite penalty, for which the prices hold, of a unit of minimized deficit or excess. An
    /// exponent above 1 multiplies it by the depth of that unit.
    pub violation_big_m: f64,
    /// The same for a minimized rejection.
    pub reject_big_m: f64,
    /// What the solve did.
    pub stats: SolveStats,
}
