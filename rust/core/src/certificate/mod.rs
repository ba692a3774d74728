//! Proofs of optimality and of infeasibility.
//!
//! A strategy only proposes labels and prices. They are accepted once [`TightArcs`] shows that some
//! small correction of the prices leaves no move with a negative weight.

mod digraph;
mod duals;
pub(crate) mod infeasibility;
mod reduced_costs;
mod tight_arcs;
mod tight_moves;

use crate::Result;
use crate::model::bounds::CountBounds;
pub(crate) use digraph::Digraph;
pub(crate) use duals::Duals;
pub(crate) use reduced_costs::ReducedCosts;
pub(crate) use tight_arcs::{TightArcs, compute_level_step};
pub(crate) use tight_moves::{MoveSet, TightMoves};

/// Feasible labels, apart from the labels themselves, and prices at which they are nearly optimal.
pub(crate) struct Proposal {
    pub counts: Vec<i64>,
    pub total: f64,
    /// Aligned with the sink price, which is the last element.
    pub prices: Vec<f64>,
    /// The moves of small weight at `prices`, if the strategy found them on its way.
    pub tight_arcs: Option<TightArcs>,
}

impl Proposal {
    /// The proposal for a problem without rows.
    pub fn empty(category_count: usize) -> Self {
        let (counts, prices) = (vec![0; category_count], vec![0.0; category_count + 1]);
        Self { counts, total: 0.0, prices, tight_arcs: Some(TightArcs::new(0.0, 0.0)) }
    }

    /// Whether the tight arcs prove the labels optimal, when a cost of 1 has been scaled to `unit`.
    pub fn has_proof(&self, bounds: &CountBounds, unit: f64) -> Result<bool> {
        let Some(mut arcs) = self.tight_arcs.clone() else { return Ok(false) };
        let duals = &mut Duals::new(self.prices.clone());
        arcs.add_sink_arcs(bounds, &self.counts, duals)?;
        arcs.certify(duals, unit)
    }
}

/// What a strategy returns.
pub(crate) enum Outcome {
    Solved(Proposal),
    /// The strategy leaves the problem to the next one, with the prices that it has reached.
    Declined(DeclineReason, Vec<f64>),
}

/// Why a strategy declines. It does so only under a work limit, or for [`Goal::Estimate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeclineReason {
    WorkLimitReached,
    /// Many rows have more tied edges than a candidate list holds.
    TooManyTies,
    /// A sample is infeasible, which may be by chance.
    InfeasibleSample,
}

/// What the caller needs from a solve.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Prices that are about right. No proof is attempted.
    Estimate,
    /// Proven labels.
    Labels,
    /// Proven labels, and prices that reproduce them.
    LabelsAndPrices,
}

#[cfg(test)]
mod tests;
