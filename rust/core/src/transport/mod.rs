//! Optimal transport: rows with real weights, which may be split among the categories.
//!
//! [`solve`] converts the weights and limits to fixed point, solves the [`network`](crate::network)
//! model on those integers, and converts a basic solution back. [`round_to_labels`] then finds one
//! category for each row.
//!
//! ```
//! use ndarray::array;
//! use quotamatch::transport::{Problem, solve};
//! use quotamatch::{Dense, Settings};
//!
//! let costs = array![[0.0, 1.0], [1.0, 0.0]];
//! let source = Dense(costs.view());
//! let plan = solve(&Problem::new(&source, &[0.75, 0.25], &[0.5, 0.5]), &Settings::default())?;
//! assert_eq!((plan.amounts, plan.total), (vec![0.5, 0.25, 0.25], 0.25));
//! # Ok::<(), quotamatch::Error>(())
//! ```

mod basic;
mod fixed_point;
mod light_rows;
mod orientation;
mod plan;
mod problem;
mod rounding;

pub use fixed_point::sum_weights;
pub use light_rows::find_row_values;
pub use problem::{Groups, JointLimit, Plan, Problem};
pub use rounding::{Rounding, round_to_labels};

use crate::error::{Conflict, Limit};
use crate::network::Tree;
use crate::runtime::InterruptPoller;
use crate::{Error, Infeasibility, Result, Settings};
use fixed_point::{FixedPoint, get_margin};

/// Returns a plan of minimum cost.
///
/// Integer weights and limits give integer amounts. Otherwise the amounts of each row sum to its
/// weight, and the limits hold to 1e-12 of the total weight. Limits that exclude the total weight
/// only by rounding are rescaled to it.
pub fn solve(problem: &Problem, settings: &Settings) -> Result<Plan> {
    let fixed_point = FixedPoint::new(problem)?;
    let mut conflict = match solve_fixed_point(problem, &fixed_point, settings) {
        Err(Error::Infeasible(Infeasibility::Conflict(conflict))) if !fixed_point.is_exact => {
            conflict
        }
        result => return result,
    };
    // Forbidden pairs or groups can tie a subset of the weights to a subset of the limits.
    for fraction in fixed_point.list_relaxations(problem) {
        if is_within_margins(&conflict, fraction) {
            match solve_fixed_point(problem, &fixed_point.relax(fraction), settings) {
                Err(Error::Infeasible(Infeasibility::Conflict(other))) => conflict = other,
                result => return result,
            }
        }
    }
    conflict.unit_weight = Some(fixed_point.scale.to_weight(1.0));
    Err(Error::Infeasible(Infeasibility::Conflict(conflict)))
}

/// Whether relaxing each limit by `fraction` would resolve `conflict`.
fn is_within_margins(conflict: &Conflict, fraction: f64) -> bool {
    let sum_bounds = |limits: &[(Limit, u64)], sign: i128| {
        let relax =
            |bound: u64| i128::from(bound) + sign * get_margin(bound as usize, fraction) as i128;
        limits.iter().map(|&(_, bound)| relax(bound)).sum::<i128>()
    };
    let supply = i128::from(conflict.supply.unwrap_or(0));
    let inflow =
        sum_bounds(&conflict.minimums, -1) + if conflict.is_shortage { -supply } else { supply };
    inflow <= sum_bounds(&conflict.maximums, 1)
}

fn solve_fixed_point(
    problem: &Problem,
    fixed_point: &FixedPoint,
    settings: &Settings,
) -> Result<Plan> {
    let mut solution = orientation::solve(problem, fixed_point, settings)?;
    if !solution.flows.splits.is_empty() {
        let (integer_problem, poller) =
            (fixed_point.bind(problem), &mut InterruptPoller::new(settings.runtime));
        let tree = Tree::new(&integer_problem, fixed_point.total_supply, 1.0)?;
        basic::cancel_cycles(
            &integer_problem,
            &tree,
            &fixed_point.supplies,
            &mut solution,
            poller,
        )?;
    }
    plan::build_plan(problem, fixed_point, solution, settings.runtime)
}
