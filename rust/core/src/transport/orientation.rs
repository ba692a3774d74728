//! Solves a balanced problem with rows and categories exchanged, where that is faster.

use super::Problem;
use super::find_row_values;
use super::fixed_point::FixedPoint;
use crate::network::{self, Flow, Flows, SPLIT, Solution, Supplies};
use crate::runtime::{try_collect, try_vec};
use crate::{Error, Result, Settings, Source};

/// The solver's time grows mainly with the number of categories. Within this ratio of the two sides,
/// it matters more that the rows are contiguous.
const MAX_ASPECT_RATIO: usize = 3;

/// An optimum of the integer form of `problem`.
pub(super) fn solve(
    problem: &Problem,
    fixed_point: &FixedPoint,
    settings: &Settings,
) -> Result<Solution> {
    let (row_count, category_count) = problem.costs.shape();
    let is_faster = |transposed: &&dyn Source| match transposed.as_slice() {
        Some(_) if problem.costs.as_slice().is_none() => {
            row_count <= MAX_ASPECT_RATIO * category_count
        }
        _ => category_count > MAX_ASPECT_RATIO * row_count,
    };
    let is_balanced = problem.is_balanced() && fixed_point.relaxation == 0.0;
    if let Some(costs) = problem.transposed_costs.filter(is_faster).filter(|_| is_balanced) {
        match solve_transposed(problem, costs, fixed_point, settings) {
            // These errors must cite the caller's rows and categories.
            Err(
                Error::Infeasible(_)
                | Error::Argument(_)
                | Error::InvalidCost { .. }
                | Error::InexactInteger { .. },
            ) => {}
            result => return result,
        }
    }
    network::solve(&fixed_point.bind(problem), settings)
}

fn solve_transposed(
    problem: &Problem,
    costs: &dyn Source,
    fixed_point: &FixedPoint,
    settings: &Settings,
) -> Result<Solution> {
    let supplies = try_collect(fixed_point.bounds.lower.iter().map(|&count| count as i64))?;
    let counts = try_collect(fixed_point.supplies.iter().map(|&supply| supply as usize))?;
    let base = crate::Problem { maximize: problem.maximize, ..crate::Problem::new(costs, &counts) };
    let transposed =
        network::Problem { supplies: Supplies::Weights(&supplies), ..network::Problem::new(base) };
    let solution = network::solve(&transposed, &Settings { prices: None, ..*settings })?;

    // A category's price is minus its least cost plus price as a row.
    let (sign, mut prices) =
        (if problem.maximize { -1.0 } else { 1.0 }, try_vec(0.0, supplies.len())?);
    let mut row_flows = try_vec(Vec::new(), counts.len())?;
    for (category, &supply) in supplies.iter().enumerate().filter(|(_, supply)| **supply > 0) {
        for flow in solution.flows.iter_row(category, 1, supply) {
            let row = flow.label as usize;
            prices[category] = -(flow.cost * sign + solution.prices[row]);
            row_flows[row].try_reserve(1)?;
            row_flows[row].push(Flow { label: category as i64, ..flow });
        }
    }
    let empty_categories: Vec<_> = (0..supplies.len()).filter(|&j| supplies[j] == 0).collect();
    let values = find_row_values(
        costs,
        problem.maximize,
        &empty_categories,
        &solution.prices,
        settings.runtime,
    )?;
    empty_categories
        .into_iter()
        .zip(values)
        .for_each(|(category, value)| prices[category] = -value);
    let flows = Flows {
        width: 1,
        labels: try_vec(SPLIT, counts.len())?,
        costs: try_vec(0.0, counts.len())?,
        splits: row_flows.into_iter().enumerate().filter(|(_, flows)| !flows.is_empty()).collect(),
    };
    Ok(Solution { flows, prices, counts: fixed_point.bounds.lower.clone(), ..solution })
}
