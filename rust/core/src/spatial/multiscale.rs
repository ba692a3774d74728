//! The step from the solution of a coarse level to the next finer level.

use super::duplicates::{Groups, expand_solution};
use super::generation::Restriction;
use super::graph::{COLUMNS, Edge, ROWS};
use super::level::{Level, get_cell};
use super::paths::Cut;
use super::selection::select_cheapest;
use super::tree::PricedTree;
use crate::model::context::Context;
use crate::runtime::{InterruptPoller, try_collect, try_vec};
use crate::{Pairwise, Phase, Result};

/// A coarse level is solved once at most one column in this many has a violated edge.
const COLUMNS_PER_COARSE_VIOLATION: usize = 100;

/// Solves the level of the caller's points, from the solution of its distinct points if many repeat.
pub(super) fn solve_finest_level<'a>(
    level: &'a Level,
    groups: Option<&[Groups; 2]>,
    context: Context,
) -> Result<(Restriction<'a>, Option<Cut>)> {
    if let Some(groups) = groups
        && let (merged, None) = solve_level(&level.merge_duplicates(groups)?, 0, context.nest())?
    {
        let (matching, prices) = expand_solution(level, &merged, groups)?;
        drop(merged);
        let edges = try_collect(matching.iter().copied())?;
        let mut restriction = Restriction::new(level, edges, prices, context)?;
        matching.iter().for_each(|edge| restriction.graph.add_unit_flow(edge));
        let cut = restriction.solve(0, context)?;
        return Ok((restriction, cut));
    }
    solve_level(level, 0, context)
}

/// Solves `level` as [`Restriction::solve`] does, from the flow and the prices of its coarser levels.
fn solve_level<'a>(
    level: &'a Level,
    max_violation_count: usize,
    context: Context,
) -> Result<(Restriction<'a>, Option<Cut>)> {
    context.enter_phase(Phase::Estimate);
    let (mut edges, mut prices) = (Vec::new(), try_vec(0.0, level.limits[COLUMNS].len())?);
    // Under `max_distance`, the centroids can be infeasible although the points are not.
    if let Some(coarse_level) = level.coarsen()?
        && let (coarse, None) = solve_level(
            &coarse_level,
            coarse_level.shape().1 / COLUMNS_PER_COARSE_VIOLATION,
            context.nest(),
        )?
    {
        lift_flow(level, &coarse, &mut edges, context)?;
        extend_prices(level, &coarse, &mut prices, context)?;
    }
    let mut restriction = Restriction::new(level, edges, prices, context)?;
    let cut = restriction.solve(max_violation_count, context)?;
    Ok((restriction, cut))
}

/// Appends the edges between the points of each pair of cells that carries flow. With the reject
/// edges, they admit a feasible flow unless `max_distance` forbids some.
fn lift_flow(
    level: &Level,
    coarse: &Restriction,
    edges: &mut Vec<Edge>,
    context: Context,
) -> Result<()> {
    let ((row_count, column_count), costs) = (level.shape(), level.get_costs());
    let (cell_lens, mut poller) = (coarse.level.cell_lens, InterruptPoller::new(context.runtime));
    for row in 0..row_count {
        let arcs = coarse.graph.sides[ROWS].get_arcs_with_flow(row / cell_lens.0);
        for arc in arcs.iter().filter(|arc| (arc.head as usize) < coarse.level.shape().1) {
            let columns = get_cell(arc.head as usize, cell_lens.1, column_count);
            poller.tick(columns.len())?;
            edges.try_reserve(columns.len())?;
            costs.visit_entries(row, columns, |column, entry| {
                edges.push(Edge {
                    row: row as u32,
                    column: column as u32,
                    cost: entry * level.scale,
                });
            });
        }
    }
    Ok(())
}

/// Writes the c-transform of the prices of the coarse rows: for each column, the least price at which
/// none of them has a negative reduced cost.
fn extend_prices(
    level: &Level,
    coarse: &Restriction,
    prices: &mut [f64],
    context: Context,
) -> Result<()> {
    let costs = Pairwise { rows: coarse.level.get_costs().rows, ..level.get_costs() };
    let mut tree = PricedTree::new(costs.transpose(), level.scale)?;
    tree.set_prices(&coarse.prices[ROWS], &|_| true);
    let rows = select_cheapest(&tree, coarse.build_query(1, context), &|_| f64::INFINITY, context)?;
    let coarse_prices = &coarse.prices[COLUMNS];
    for (column, price) in prices.iter_mut().enumerate() {
        *price = match rows.get(column) {
            Some(row) if row.index.is_some() => -row.value,
            Some(_) => coarse_prices[column / coarse.level.cell_lens.1],
            // The reject column.
            None => coarse_prices[coarse_prices.len() - 1],
        };
        // A bound that cannot be active leaves the price on one side of the sink's.
        let limits = level.limits[COLUMNS][column];
        if limits.lower == 0 {
            *price = price.max(0.0);
        }
        if limits.upper == level.max_count {
            *price = price.min(0.0);
        }
    }
    Ok(())
}
