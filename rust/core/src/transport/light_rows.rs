//! Rows without a unit of supply. They affect no count, so the final prices alone decide them.

use super::Problem;
use super::fixed_point::FixedPoint;
use crate::certificate::infeasibility::diagnose_rows;
use crate::model::cost_matrix::CostMatrix;
use crate::model::problem::check_length;
use crate::network::{Flow, Penalty, Solution};
use crate::runtime::{split_range, try_collect};
use crate::{Error, Result, Runtime, Source};

/// Maps each of `rows` and its `(column, cost)` edges to a value.
fn map_rows<T>(
    costs: &CostMatrix,
    rows: &[usize],
    runtime: Runtime,
    mut map: impl FnMut(usize, &[(usize, f64)]) -> Result<T>,
) -> Result<Vec<T>> {
    let view = CostMatrix { sample: Some(rows), ..*costs };
    let (mut values, mut scratch, mut edges) = (Vec::new(), Vec::new(), Vec::new());
    values.try_reserve_exact(rows.len())?;
    for indices in split_range(0..rows.len(), view.block_row_count()) {
        runtime.check()?;
        view.for_each_row(indices, &mut scratch, &mut edges, |index, edges| {
            values.push(map(rows[index], edges)?);
            Ok(())
        })?;
    }
    Ok(values)
}

/// The least cost plus price of each of `rows`, which are in increasing order. It is the row's dual
/// variable, or zero if the row is forbidden everywhere.
pub fn find_row_values(
    costs: &dyn Source,
    maximize: bool,
    rows: &[usize],
    prices: &[f64],
    runtime: Runtime,
) -> Result<Vec<f64>> {
    check_length("prices", prices.len(), costs.shape().1)?;
    if !rows.is_sorted() || rows.last() >= Some(&costs.shape().0) {
        let rule = "rows must be indices of the costs, in increasing order";
        return Err(Error::Argument(rule.into()));
    }
    map_rows(&CostMatrix::new(costs, maximize), rows, runtime, |_, edges| {
        let values = edges.iter().map(|&(column, cost)| cost + prices[column]);
        Ok(values.reduce(f64::min).unwrap_or(0.0))
    })
}

/// The one flow of each row whose weight is positive, but too small for a unit of supply. A row
/// avoids the categories whose maximum is zero, and their prices rise to keep it away.
pub(super) fn assign_light_rows(
    problem: &Problem,
    fixed_point: &FixedPoint,
    Solution { prices, group_prices, .. }: &mut Solution,
    runtime: Runtime,
) -> Result<Vec<Flow>> {
    let is_light = |&row: &usize| fixed_point.supplies[row] == 0 && problem.weights[row] > 0.0;
    let rows = try_collect((0..problem.weights.len()).filter(is_light))?;
    let (costs, category_count) = (problem.get_cost_matrix(), problem.lower.len());
    let is_closed = |column: usize| {
        problem.upper[column] == 0.0
            && match problem.excess {
                Penalty::Costs(costs) => costs[column] == f64::INFINITY,
                penalty => matches!(penalty, Penalty::Hard),
            }
    };
    map_rows(&costs, &rows, runtime, |row, edges| {
        let leaves = problem.get_group(row) * category_count..;
        let group_upper = problem.groups.map_or(&[][..], |groups| &groups.upper[leaves.clone()]);
        let group_prices = &mut group_prices[leaves];
        // Whether an edge is to be avoided, and its cost plus price.
        let evaluate = |(column, cost): (usize, f64), prices: &[f64], group_prices: &[f64]| {
            let Some(price) = prices.get(column) else { return (problem.minimizes_rejected, cost) };
            let is_avoided = is_closed(column) || group_upper.get(column) == Some(&0.0);
            (is_avoided, cost + (price + group_prices.get(column).unwrap_or(&0.0)))
        };
        let keys = edges.iter().map(|&edge| (evaluate(edge, prices, group_prices), edge));
        let ((is_avoided, value), (column, cost)) = (keys
            .reduce(|a, b| if b.0 < a.0 { b } else { a }))
        .ok_or_else(|| diagnose_rows(&costs, row..row + 1))?;
        for &edge in edges.iter().filter(|edge| edge.0 < category_count && !is_avoided) {
            let rise = value - evaluate(edge, prices, group_prices).1;
            if rise > 0.0 {
                *(if is_closed(edge.0) {
                    &mut prices[edge.0]
                } else {
                    &mut group_prices[edge.0]
                }) += rise;
            }
        }
        let label = if column < category_count { column as i64 } else { -1 };
        Ok(Flow { label, amount: 0, cost: cost * costs.scale })
    })
}
