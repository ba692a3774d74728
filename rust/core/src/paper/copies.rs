//! The graph between rows and copies of categories, and its perfect matching of minimum cost.

use super::{Matching, check_memory};
use crate::certificate::Goal;
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::runtime::split_range;
use crate::{Error, Result, Sparse, Strategy, Tuning, candidates, strategy};

/// An edge takes at most this many bytes while it is drawn and solved.
pub(super) const BYTES_PER_EDGE: usize = 40;

/// The minimum-cost perfect matching on the `drawn` edges, or on all edges, if there is one.
pub(super) fn match_copies(
    costs: &CostMatrix,
    bounds: &CountBounds,
    drawn: Option<&[u32]>,
    context: Context,
) -> Result<Option<Matching>> {
    let copies =
        bounds.lower.iter().enumerate().map(|(j, &count)| std::iter::repeat_n(j, count as usize));
    let categories: Vec<_> = copies.flatten().collect();
    let (indptr, indices, values) = &build_graph(costs, &categories, drawn, context)?;
    context.record_kept_edges(values.len());
    // From prices of zero, every row that must change category would cost a search of most of the
    // graph. An auction's prices, the same for all copies of a category, leave only a few such rows.
    let mut prices = vec![0.0; costs.column_count()];
    if drawn.is_some() {
        prices = candidates::estimate_prices(costs, bounds, prices, false, context.nest())?;
    }
    let prices = categories.iter().map(|&category| prices[category]).collect();
    // These settings reduce the candidates strategy to the Hungarian method on every edge.
    let tuning = &Tuning {
        forced_strategy: Some(Strategy::Candidates),
        max_sparsity: 0,
        max_categories_without_auction: usize::MAX,
        ..Tuning::DEFAULT
    };
    let fill_value = f64::INFINITY;
    let graph = Sparse { indptr, indices, values, column_count: categories.len(), fill_value };
    let graph = CostMatrix { scale: costs.unit(), ..CostMatrix::new(&graph, false) };
    let (unit_counts, mut copies) =
        (CountBounds::exact(vec![1; categories.len()]), vec![0; categories.len()]);
    match strategy::optimize(
        &graph,
        &unit_counts,
        prices,
        &mut copies,
        Goal::Labels,
        Context { tuning, ..context.nest() },
    ) {
        Err(Error::Infeasible(_)) => Ok(None),
        result => {
            let labels = copies.iter().map(|&copy| categories[copy as usize] as i64).collect();
            Ok(Some(Matching { labels, copies, total: result?.total, is_optimal: false }))
        }
    }
}

/// The allowed edges as a sparse matrix of unscaled costs. `categories` has that of each copy.
fn build_graph(
    costs: &CostMatrix,
    categories: &[usize],
    drawn: Option<&[u32]>,
    context: Context,
) -> Result<(Vec<i64>, Vec<i32>, Vec<f64>)> {
    let (costs, row_count) =
        (&CostMatrix { scale: costs.scale.signum(), ..*costs }, costs.row_count());
    let degree = drawn.map_or(row_count, |drawn| drawn.len() / row_count.max(1));
    let edge_count = check_memory(row_count, degree, BYTES_PER_EDGE)?;
    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    indices.try_reserve_exact(edge_count)?;
    values.try_reserve_exact(edge_count)?;
    let all_copies: Vec<_> = (0..row_count as u32).collect();
    let (mut scratch, mut edges, mut row_costs) =
        (Vec::new(), Vec::new(), vec![0.0; costs.column_count()]);
    for rows in split_range(0..row_count, costs.block_row_count()) {
        costs.for_each_row(rows, &mut scratch, &mut edges, |row, edges| {
            row_costs.fill(f64::INFINITY);
            edges.iter().for_each(|&(category, cost)| row_costs[category] = cost);
            for &copy in drawn.map_or(&all_copies[..], |drawn| &drawn[row * degree..][..degree]) {
                let Some(&category) = categories.get(copy as usize) else {
                    return Err(Error::Argument(format!(
                        "row {row} of the graph has copy {copy}, but there are {row_count}"
                    )));
                };
                if row_costs[category].is_finite() {
                    indices.push(copy as i32);
                    values.push(row_costs[category]);
                }
            }
            indptr.push(indices.len() as i64);
            context.runtime.check()
        })?;
    }
    Ok((indptr, indices, values))
}
