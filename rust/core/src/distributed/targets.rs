//! Soft and joint limits, as exact counts that follow the optimum from scan to scan.

use super::coordinator::Coordinator;
use crate::Result;
use crate::flow::{FlowStatus, Graph};
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::network::summary::{SharedLimits, WeightedRows};
use crate::screening::Generator;

/// Each step quadruples the edges that the counts need, so this many cover any sample.
const MAX_STEPS: usize = 24;

/// Solves the flow on `graph` for the counts that are optimal under `limits`, and leaves those
/// counts in `bounds`.
pub(super) fn solve_flow(
    limits: &mut SharedLimits,
    bounds: &mut CountBounds,
    (generator, graph): (&mut Generator, &mut Graph),
    prices: &mut Vec<f64>,
    coordinator: &mut Coordinator,
    context: Context,
) -> Result<FlowStatus> {
    let (column_count, mut status) = (prices.len(), None);
    for _ in 0..MAX_STEPS {
        let (mut rows, mut fixed_counts) =
            (WeightedRows::new(), generator.active_set.count_fixed_rows(graph));
        for row in graph.rows.iter().filter(|row| row.supply > 0) {
            rows.push(
                row.supply,
                graph.edges[row.span()].iter().map(|edge| (edge.head as usize, edge.cost)),
            )?;
        }
        // One row with the bounds of the pruned moves shows whether the counts need any of them.
        for (tail, count) in fixed_counts.iter_mut().enumerate() {
            let costs = generator.thresholds[tail][..column_count].iter().enumerate();
            rows.push(1, costs.map(|(head, &cost)| (head, if head == tail { 0.0 } else { cost })))?;
            *count -= 1;
        }
        let (counts, cut) = limits.choose_counts(&rows, fixed_counts, prices, context.nest())?;
        if counts == bounds.lower
            && let Some(status) = status
        {
            let Some(cut) = cut else { return Ok(status) };
            limits.check_cut(&cut, coordinator.count_cut(&cut[..column_count])?)?;
            break;
        }
        *bounds = CountBounds::exact(counts);
        status = Some(generator.solve(bounds, graph, prices)?);
        if status != Some(FlowStatus::Optimal) {
            generator.solve_relaxed(bounds, graph, prices)?;
        }
    }
    Ok(FlowStatus::WorkLimitReached)
}
