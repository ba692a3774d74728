//! The public problem and plan, in real weights.

use crate::model::cost_matrix::CostMatrix;
use crate::network::{self, Penalty};
use crate::{SolveStats, Source};

/// N weighted rows to send to k categories. All limits apply to summed weight.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The N x k costs of one unit of weight. Infinity forbids a pair.
    pub costs: &'a dyn Source,
    /// The k x N transpose of `costs`, if it is available. The faster orientation is solved.
    pub transposed_costs: Option<&'a dyn Source>,
    /// The weight of each row, which is finite and not negative.
    pub weights: &'a [f64],
    /// The minimum weight of each category.
    pub lower: &'a [f64],
    /// The maximum weight of each category, which may be infinite.
    pub upper: &'a [f64],
    /// The machine epsilon of the type in which the weights and limits were computed.
    pub epsilon: f64,
    /// Whether the costs are scores to maximize. Then minus infinity forbids a pair.
    pub maximize: bool,
    /// The cost of rejecting one unit, if that is allowed: one value, or one for each row.
    pub reject: Option<&'a [f64]>,
    /// Whether as little weight as possible is rejected, before anything else is minimized.
    pub minimizes_rejected: bool,
    /// What one unit above `upper` costs.
    pub excess: Penalty<'a>,
    /// What one unit below `lower` costs.
    pub deficit: Penalty<'a>,
    /// Hard limits on sets of categories. Any two sets are disjoint or nested.
    pub joint_limits: &'a [JointLimit],
    /// Hard limits on the weight of each group in each category.
    pub groups: Option<Groups<'a>>,
}

/// Limits on the summed weight of several categories.
pub type JointLimit = network::JointLimit<f64>;

/// A partition of the rows, with limits on the weight of each part in each category.
pub type Groups<'a> = network::Groups<'a, f64>;

impl<'a> Problem<'a> {
    /// The problem of minimizing `costs` with a weight of exactly `counts` in each category.
    pub fn new(costs: &'a dyn Source, weights: &'a [f64], counts: &'a [f64]) -> Self {
        Self {
            costs,
            transposed_costs: None,
            weights,
            lower: counts,
            upper: counts,
            epsilon: f64::EPSILON,
            maximize: false,
            reject: None,
            minimizes_rejected: false,
            excess: Penalty::Hard,
            deficit: Penalty::Hard,
            joint_limits: &[],
            groups: None,
        }
    }

    pub(super) fn get_cost_matrix(&self) -> CostMatrix<'a> {
        CostMatrix { reject: self.reject, ..CostMatrix::new(self.costs, self.maximize) }
    }

    #[inline]
    pub(super) fn get_group(&self, row: usize) -> usize {
        self.groups.map_or(0, |groups| groups.indices[row] as usize)
    }

    /// Whether the only constraints are exact, hard counts.
    pub(super) fn is_balanced(&self) -> bool {
        matches!((self.deficit, self.excess), (Penalty::Hard, Penalty::Hard))
            && self.reject.is_none()
            && self.groups.is_none()
            && self.joint_limits.is_empty()
            && self.lower == self.upper
    }
}

/// An optimum of a [`Problem`]. It is a basic solution, so few rows are split.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The row of each flow, in increasing order.
    pub rows: Vec<i64>,
    /// The category of each flow, or -1 for rejected weight.
    pub columns: Vec<i64>,
    /// The weight of each flow, which is positive.
    pub amounts: Vec<f64>,
    /// The cost of one unit of each flow.
    pub costs: Vec<f64>,
    /// The weight that each category receives.
    pub counts: Vec<f64>,
    /// The sum of each amount times its cost, made worse by the penalties.
    pub total: f64,
    /// The price of each category, as in [`network::Solution`].
    pub prices: Vec<f64>,
    /// What each group adds to `prices`, in row-major order. It is empty without groups.
    pub group_prices: Vec<f64>,
    /// What the solve did.
    pub stats: SolveStats,
}
