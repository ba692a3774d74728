//! The scales of the costs with which the auction compares epsilon, from a sample of the rows.

use super::order_book::OrderBook;
use crate::Result;
use crate::candidates::lists::CandidateLists;
use crate::flow::TwoSmallest;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{
    MAX_COST_MAGNITUDE, PRICE_ERROR, REDUCED_COST_ERROR, get_range, max_magnitude, median,
    nth_smallest,
};

/// The number of rows in the sample.
const SAMPLE_LEN: usize = 61;

/// Evenly spaced indices below `len`.
pub(super) fn iter_sample(len: usize) -> impl Iterator<Item = usize> {
    (0..len).step_by(len.div_ceil(SAMPLE_LEN).max(1))
}

/// The median, over the sample, of the median positive reduced cost in a row's list.
pub(super) fn estimate_spread(lists: &CandidateLists, prices: &[f64]) -> Option<f64> {
    let spreads = iter_sample(lists.graph.rows.len()).filter_map(|row| {
        let edges = lists.graph.get_edges(row);
        let min = TwoSmallest::find(edges, prices).min;
        median(edges.iter().filter_map(|edge| get_gap(edge.cost, prices[edge.head as usize], min)))
    });
    median(spreads).filter(is_usable)
}

/// The median, over the sample, of the least positive reduced cost in a whole row. It stands in for
/// the spread where the lists hold nothing but ties.
pub(super) fn estimate_gap(costs: &CostMatrix, prices: &[f64]) -> Result<Option<f64>> {
    let (mut gaps, mut scratch, mut edges) = (Vec::new(), Vec::new(), Vec::new());
    for row in iter_sample(costs.row_count()) {
        costs.for_each_row(row..row + 1, &mut scratch, &mut edges, |_, edges| {
            let min = edges.iter().map(|&(j, cost)| cost + prices[j]).fold(f64::INFINITY, f64::min);
            let row_gaps = edges.iter().filter_map(|&(j, cost)| get_gap(cost, prices[j], min));
            gaps.extend(row_gaps.reduce(f64::min));
            Ok(())
        })?;
    }
    Ok(median(gaps).filter(is_usable))
}

/// The reduced cost of an edge in a row whose least value is `min`, unless it is a rounding error.
fn get_gap(cost: f64, price: f64, min: f64) -> Option<f64> {
    Some(cost + price - min).filter(|&gap| gap > PRICE_ERROR * (cost.abs() + price.abs()))
}

/// Whether epsilon can grow from `scale` without overflow.
fn is_usable(scale: &f64) -> bool {
    *scale < MAX_COST_MAGNITUDE / 1e12
}

/// The rise of prices that the lists of all but one row in `rows_per_expired_list` outlast.
pub(super) fn estimate_headroom(
    lists: &CandidateLists,
    prices: &[f64],
    rows_per_expired_list: usize,
) -> f64 {
    let get_headroom =
        |row| lists.get_bound(row) - TwoSmallest::find(lists.graph.get_edges(row), prices).min;
    let mut headrooms: Vec<_> = iter_sample(lists.graph.rows.len()).map(get_headroom).collect();
    let rank = headrooms.len() / rows_per_expired_list;
    nth_smallest(&mut headrooms, rank)
}

/// The step between distinct costs, if ties are common. Reduced costs then stay as small as epsilon,
/// so this looks at exchanges between two rows, whose costs do not depend on the prices.
///
/// It returns the lower quartile of their nonzero costs, if over a quarter of them cost nothing.
pub(super) fn estimate_step_between_ties(
    costs: &CostMatrix,
    lists: &CandidateLists,
    book: &OrderBook,
) -> Result<Option<f64>> {
    let (mut steps, mut tie_count, mut scratch) = (Vec::new(), 0, Vec::new());
    let price_range = get_range(book.get_prices());
    for row in iter_sample(costs.row_count()) {
        // Two columns that are both cheap for one row, and a row that is assigned to one of them.
        let [first, second, ..] = lists.graph.get_edges(row) else { continue };
        let other_row = book.get_lowest_bidder(first.head as usize);
        let Some(other_row) = other_row.filter(|&other_row| other_row != row) else { continue };
        let block = costs.read_block(other_row..other_row + 1, &mut scratch)?;
        let other = [first, second].map(|edge| block.entries[edge.head as usize] * block.scale);
        let step = ((first.cost - second.cost) - (other[0] - other[1])).abs();
        let magnitude = max_magnitude(&[first.cost, second.cost, price_range]);
        if step <= 2.0 * REDUCED_COST_ERROR * magnitude {
            tie_count += 1;
        } else if step.is_finite() {
            steps.push(step);
        }
    }
    Ok(match steps.len() {
        len if 3 * tie_count <= len => None,
        0 => Some(f64::INFINITY),
        len => Some(nth_smallest(&mut steps, len / 4)),
    })
}
