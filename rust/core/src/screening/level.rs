//! One scan, of a sample or of all the rows, and the optimal flow on its result.

use super::newton::Newton;
use super::sample::Estimate;
use super::{ActiveSet, Filter, Generator, Scan};
use crate::flow::{FlowStatus, Graph};
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::simd::PairTable;
use crate::{Phase, Result};

/// A narrower graph keeps this many rows for each misplaced one, and for each category.
const NARROW_ROWS: (i64, i64) = (10, 30);

/// Above this fraction of the active rows, Newton's method has failed, and the margins stay.
const MAX_NARROW_FRACTION: f64 = 0.4;

/// The flow on all the rows may violate a threshold by this many amplitudes of the noise, because a
/// kept edge is as good as a pruned one that ties with it. A sample's prices must be exact.
const THRESHOLD_TOLERANCE: f64 = 2.0;

pub(super) struct Level {
    pub active_set: ActiveSet,
    pub graph: Graph,
    pub thresholds: PairTable,
    pub prices: Vec<f64>,
    pub status: FlowStatus,
    /// See [`Estimate::is_initial`].
    pub is_initial: bool,
}

/// Solves `costs` with their noise, to within `tolerance` misplaced rows. It leaves `labels`
/// unspecified for the active rows.
pub(super) fn solve_level(
    costs: &CostMatrix,
    bounds: &CountBounds,
    Estimate { filter, is_initial }: &Estimate,
    tolerance: i64,
    labels: &mut [i64],
    context: Context,
) -> Result<Level> {
    context.enter_phase(Phase::Scan);
    context.record_scan(costs.row_count() * costs.column_count());
    let noise = &filter.noise.build_table(costs.width(), 0);
    let scan = Scan::run_storing_costs(
        costs,
        filter,
        noise,
        labels,
        context.chosen_costs,
        context.runtime,
    )?;
    context.enter_phase(Phase::Flow);
    let is_exact = tolerance == 0;
    let is_initial = *is_initial
        && !is_exact
        && bounds.passes_chi_square_test(&scan.summary.anchor_counts, &filter.prices);
    let (mut prices, violation) = match is_initial {
        true => (filter.prices.clone(), 0),
        false => Newton { scan: &scan, filter, bounds, runtime: context.runtime }
            .improve_prices(tolerance)?,
    };
    let narrow_rows = NARROW_ROWS.0 * violation + NARROW_ROWS.1 * prices.len() as i64;
    let fraction = narrow_rows as f64 / scan.count_active_rows() as f64;
    let fraction = if is_exact && fraction < MAX_NARROW_FRACTION { fraction } else { 1.0 };
    let narrow_filter =
        Filter::at_prices(prices.clone(), filter.noise, |a, b| fraction * filter.get_margin(a, b))?;
    let (scan, second_anchors) = scan.narrow(narrow_filter, costs, noise, context.runtime)?;
    let (mut active_set, mut graph) = ActiveSet::new(scan.summary, scan.parts, 1, costs.scale)?;
    active_set.second_anchors = second_anchors;
    let (mut thresholds, mut status) = (scan.thresholds, FlowStatus::Optimal);
    if is_exact || violation > tolerance {
        let mut generator =
            Generator::new(&mut active_set, thresholds, (costs, 1), noise, labels, context);
        if is_exact {
            generator.threshold_tolerance = THRESHOLD_TOLERANCE * noise.amplitude;
        }
        status = generator.solve(bounds, &mut graph, &mut prices)?;
        if !is_exact && status != FlowStatus::Optimal {
            status = generator.solve_relaxed(bounds, &mut graph, &mut prices)?;
        }
        thresholds = generator.thresholds;
    } else {
        graph.assign_argmins(&prices)?;
    }
    Ok(Level { active_set, graph, thresholds, prices, status, is_initial })
}
