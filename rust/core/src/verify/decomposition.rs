//! Verification for many categories: flow decomposition of the difference from an optimum.
//!
//! The difference between two feasible labelings decomposes into paths and cycles, each of which
//! can be applied alone without violating a count bound.

use std::iter::{repeat, zip};
use std::ops::Range;

use super::exact::FixedPoint;
use super::{Move, Verdict, with_perturbed_costs};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{REPORT_THRESHOLD, perturb_cost};
use crate::runtime::{split_range, try_vec};
use crate::{Problem, Result, Runtime, Settings, spatial, strategy};

/// Checks `labels`, which satisfy the count bounds. `costs` is the validated view of `problem`.
pub(super) fn check_optimality(
    problem: &Problem,
    costs: &CostMatrix,
    labels: &[i64],
    runtime: Runtime,
) -> Result<Verdict> {
    let from_costs = gather_costs(costs, labels, runtime)?;
    if let Some(row) = from_costs.iter().position(|cost| !cost.is_finite()) {
        costs.check(row..row + 1)?;
        return Ok(Verdict::Forbidden { row, label: labels[row] });
    }
    let mut optimal_labels = try_vec(0, labels.len())?;
    let settings = &Settings { runtime, ..Settings::default() };
    let mut solve = |problem: Problem| strategy::solve(&problem, settings, &mut optimal_labels);
    // Perturbed distances would have no tree. Cycles of ties then remain, and gain nothing below.
    match spatial::select_points(costs, settings.tuning) {
        Some(_) => solve(*problem),
        None => with_perturbed_costs(problem, labels, 1, solve),
    }?;
    if optimal_labels == labels {
        return Ok(Verdict::Optimal);
    }
    let to_costs = gather_costs(costs, &optimal_labels, runtime)?;
    let compute_gain = |rows: &[usize], factor: f64| -> FixedPoint {
        let get_terms = |&row: &usize| {
            [perturb_cost(from_costs[row], -factor), -perturb_cost(to_costs[row], factor)]
        };
        rows.iter().flat_map(get_terms).sum()
    };
    let get_arc =
        |row: usize| [labels, &optimal_labels].map(|labels| costs.get_column(labels[row]));
    let get_move = |&row: &usize| Move { row, from: labels[row], to: optimal_labels[row] };
    let violation = decompose_flow((labels.len(), costs.column_count()), get_arc, |rows| {
        runtime.check()?;
        let is_improving = compute_gain(rows, REPORT_THRESHOLD) > FixedPoint::default();
        Ok(is_improving.then(|| Verdict::Suboptimal {
            moves: rows.iter().map(get_move).collect(),
            gain: compute_gain(rows, 0.0).to_f64(),
        }))
    })?;
    Ok(violation.unwrap_or(Verdict::Optimal))
}

/// Returns the cost of each row's label, which is infinite for a missing entry of a sparse matrix.
fn gather_costs(costs: &CostMatrix, labels: &[i64], runtime: Runtime) -> Result<Vec<f64>> {
    let gather_block = |scratch: &mut Vec<f64>, (rows, out): (Range<usize>, &mut [f64])| {
        let (start, get_column) = (rows.start, |row: usize| costs.get_column(labels[row]));
        if costs.source.as_sparse().is_some() {
            return costs.for_each_row(rows, scratch, &mut Vec::new(), |row, edges| {
                let edge = edges.iter().find(|&&(column, _)| column == get_column(row));
                out[row - start] = edge.map_or(f64::INFINITY, |&(_, cost)| cost);
                Ok(())
            });
        }
        if costs.source.as_pairwise().is_some() {
            for (row, cost) in rows.zip(out) {
                let entry = costs.get_stored_entry(row, get_column(row));
                *cost = entry.unwrap_or(f64::NAN) * costs.scale;
            }
            return Ok(());
        }
        let block = costs.read_block(rows.clone(), scratch)?;
        for (row, cost) in rows.zip(out) {
            *cost = block.row(row - start, costs.column_count())[get_column(row)] * block.scale;
        }
        Ok(())
    };
    let (mut gathered, block_row_count) = (try_vec(0.0, labels.len())?, costs.block_row_count());
    let blocks =
        split_range(0..labels.len(), block_row_count).zip(gathered.chunks_mut(block_row_count));
    let runtime = costs.limit_threads(labels.len(), runtime);
    runtime.parallel_fold(blocks, || Ok(Vec::new()), gather_block)?;
    Ok(gathered)
}

/// Decomposes the flow that has one unit arc `get_arc(row)` per row into paths and simple cycles.
/// Calls `visit` with the rows of each, and returns its first result that is not `None`.
fn decompose_flow<T>(
    (row_count, node_count): (usize, usize),
    get_arc: impl Fn(usize) -> [usize; 2],
    mut visit: impl FnMut(&[usize]) -> Result<Option<T>>,
) -> Result<Option<T>> {
    // The unused outgoing arcs of each node, as a linked list of rows.
    let (mut first_rows, mut next_rows) = (try_vec(None, node_count)?, try_vec(None, row_count)?);
    let mut excess = try_vec(0i64, node_count)?;
    for row in (0..row_count).rev() {
        let [tail, head] = get_arc(row);
        if tail != head {
            next_rows[row] = first_rows[tail].replace(row);
            (excess[tail], excess[head]) = (excess[tail] + 1, excess[head] - 1);
        }
    }
    // The index in `walk` of the arc that leaves each node.
    let (mut walk, mut walk_indices) = (Vec::new(), try_vec(None, node_count)?);
    walk.try_reserve_exact(node_count.min(row_count))?;
    // Paths from nodes with excess come first. After them, only cycles remain.
    let starts = [true, false].into_iter().flat_map(|is_path| zip(repeat(is_path), 0..node_count));
    for (is_path, start) in starts {
        while if is_path { excess[start] > 0 } else { first_rows[start].is_some() } {
            let mut node = start;
            while excess[node] >= 0
                && let Some(row) = first_rows[node]
            {
                (first_rows[node], walk_indices[node]) = (next_rows[row], Some(walk.len()));
                walk.push(row);
                node = get_arc(row)[1];
                if let Some(index) = walk_indices[node] {
                    if let Some(result) = visit(&walk[index..])? {
                        return Ok(Some(result));
                    }
                    walk.drain(index..).for_each(|row| walk_indices[get_arc(row)[0]] = None);
                }
            }
            if let Some(result) = visit(&walk)? {
                return Ok(Some(result));
            }
            walk.drain(..).for_each(|row| walk_indices[get_arc(row)[0]] = None);
            excess[start] -= 1;
            excess[node] += 1;
        }
    }
    Ok(None)
}
