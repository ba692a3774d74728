//! The main entry point.

use crate::model::chosen_costs::ChosenCosts;
use crate::model::problem::check_length;
use crate::{Method, Problem, Result, Settings, Solution, paper, strategy};

/// Writes the optimal label of each row to `labels`: its column, or -1 if it is rejected.
pub fn solve(problem: &Problem, settings: &Settings, labels: &mut [i64]) -> Result<Solution> {
    match settings.method {
        Method::Auto => strategy::solve(problem, settings, labels),
        Method::Sparsified | Method::Dense => paper::solve(problem, settings, labels),
    }
}

/// Like [`solve`], and writes each row's cost at its label, or its reject cost, to `costs`.
pub fn solve_with_costs(
    problem: &Problem,
    settings: &Settings,
    labels: &mut [i64],
    costs: &mut [f64],
) -> Result<Solution> {
    check_length("costs", costs.len(), problem.costs.shape().0)?;
    let chosen_costs = &ChosenCosts::new(costs);
    let solution = match settings.method {
        Method::Auto => {
            strategy::solve_storing_costs(problem, settings, labels, Some(chosen_costs))
        }
        Method::Sparsified | Method::Dense => paper::solve(problem, settings, labels),
    }?;
    chosen_costs.complete(&problem.get_cost_matrix(), labels, settings.runtime)?;
    Ok(solution)
}
