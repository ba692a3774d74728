//! From integer flows back to real weights.

use super::fixed_point::FixedPoint;
use super::light_rows::assign_light_rows;
use super::{Plan, Problem};
use crate::network::{Flow, Solution};
use crate::numeric::CompensatedSum;
use crate::runtime::{try_collect, try_vec};
use crate::{Result, Runtime};

/// A flow is a rounding error only if its row and its category are this many times larger.
const MIN_RATIO_TO_ERROR: i64 = 1 << 10;

/// Converts a basic `solution` of `fixed_point`. The amounts of each row sum to its weight.
pub(super) fn build_plan(
    problem: &Problem,
    fixed_point: &FixedPoint,
    mut solution: Solution,
    runtime: Runtime,
) -> Result<Plan> {
    let mut light_flows =
        assign_light_rows(problem, fixed_point, &mut solution, runtime)?.into_iter();
    let (flows, category_count) = (&mut solution.flows, problem.lower.len());
    let max_len = problem.weights.len() + flows.splits.values().map(Vec::len).sum::<usize>();
    let mut plan = Plan::default();
    [&mut plan.rows, &mut plan.columns]
        .into_iter()
        .try_for_each(|x| x.try_reserve_exact(max_len))?;
    [&mut plan.amounts, &mut plan.costs]
        .into_iter()
        .try_for_each(|x| x.try_reserve_exact(max_len))?;
    let mut push = |row: usize, label: i64, amount: f64, cost: f64| {
        plan.rows.push(row as i64);
        plan.columns.push(label);
        plan.amounts.push(amount);
        plan.costs.push(cost);
    };
    let (max_error, mut splits) =
        (fixed_point.get_rounding_error() as i64, flows.splits.iter_mut().peekable());
    for (row, (&weight, &supply)) in problem.weights.iter().zip(&fixed_point.supplies).enumerate() {
        if let Some((_, flows)) = splits.next_if(|(split_row, _)| **split_row == row) {
            let largest = flows.iter().max_by_key(|flow| flow.amount).map(|flow| flow.label);
            flows.retain(|flow| {
                let count =
                    solution.counts.get(flow.label as usize).map_or(supply, |&count| count as i64);
                Some(flow.label) == largest
                    || flow.amount > max_error.min(supply.min(count) / MIN_RATIO_TO_ERROR)
            });
            flows.sort_unstable_by_key(|flow| flow.label);
            let get_amount = |flow: &Flow| fixed_point.scale.to_weight(flow.amount as f64);
            let mut remainder = CompensatedSum::default();
            remainder.add(weight);
            flows
                .iter()
                .filter(|flow| Some(flow.label) != largest)
                .for_each(|flow| remainder.add(-get_amount(flow)));
            for flow in flows {
                let amount =
                    if Some(flow.label) == largest { remainder.value() } else { get_amount(flow) };
                if amount > 0.0 {
                    push(row, flow.label, amount, flow.cost);
                }
            }
        } else if supply > 0 {
            push(row, flows.labels[row], weight, flows.costs[row]);
        } else if weight > 0.0
            && let Some(flow) = light_flows.next()
        {
            push(row, flow.label, weight, flow.cost);
        }
    }
    let (mut counts, mut total) =
        (try_vec(CompensatedSum::default(), category_count)?, CompensatedSum::default());
    for ((&column, &amount), cost) in plan.columns.iter().zip(&plan.amounts).zip(&plan.costs) {
        counts.get_mut(column as usize).into_iter().for_each(|count| count.add(amount));
        total.add(amount * cost);
    }
    let penalty =
        fixed_point.sum_penalties(problem, solution.counts.iter().map(|&count| count as i64));
    total.add(if problem.maximize { -penalty } else { penalty });
    let counts = try_collect(counts.into_iter().map(CompensatedSum::value))?;
    // An infinite sum has no error term.
    let total = match total.value() {
        total if total.is_nan() => {
            plan.amounts.iter().zip(&plan.costs).map(|(amount, cost)| amount * cost).sum()
        }
        total => total + 0.0,
    };
    let Solution { prices, group_prices, stats, .. } = solution;
    Ok(Plan { counts, total, prices, group_prices, stats, ..plan })
}
