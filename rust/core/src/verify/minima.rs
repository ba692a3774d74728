//! The k x k table of cheapest reassignments, which decides optimality for all N rows.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::cycle::{Weight, find_negative_cycle};
use super::exact::FixedPoint;
use super::{Move, Verdict, convert_to_label, find_bound_violation};
use crate::numeric::{CompensatedSum, REPORT_THRESHOLD, perturb_cost, two_sum};
use crate::{Result, Runtime};

/// A reassignment of one row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Witness {
    pub row: usize,
    /// The cost in the category that the row is assigned to.
    pub from_cost: f64,
    /// The cost in the other category.
    pub to_cost: f64,
}

impl Witness {
    /// The entry for a pair of categories that has no allowed reassignment.
    pub(super) const NONE: Self = Self { row: 0, from_cost: 0.0, to_cost: f64::INFINITY };

    fn is_allowed(&self) -> bool {
        self.to_cost < f64::INFINITY
    }

    /// Returns the change of the total, perturbed in favor of the given label.
    #[inline(always)]
    fn get_weight(&self) -> Weight {
        let from_cost = perturb_cost(self.from_cost, -REPORT_THRESHOLD);
        [perturb_cost(self.to_cost, REPORT_THRESHOLD), -from_cost]
    }

    /// Replaces `self` if `other` has a lower exact weight. The lower row wins a tie, so the result
    /// does not depend on the order of the calls.
    #[inline(always)]
    pub(super) fn update_minimum(&mut self, other: Self) {
        let is_cheaper = || {
            let ordering = compare_weights(other.get_weight(), self.get_weight());
            ordering.then(other.row.cmp(&self.row)).is_lt()
        };
        if other.is_allowed() && (!self.is_allowed() || is_cheaper()) {
            *self = other;
        }
    }
}

#[inline(always)]
fn compare_weights(left: Weight, right: Weight) -> Ordering {
    // Rounding is monotonic, so the rounding errors matter only between equal rounded sums. They
    // are NaN after an overflow.
    let ordering = two_sum(left[0], left[1]).partial_cmp(&two_sum(right[0], right[1]));
    ordering.unwrap_or_else(|| {
        left.into_iter().sum::<FixedPoint>().cmp(&right.into_iter().sum::<FixedPoint>())
    })
}

/// The summary of labeled rows from which [`check_optimality`](Self::check_optimality) decides.
/// The summaries of disjoint sets of rows can be merged.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReassignmentMinima {
    /// The number of rows of each category, followed by the number of rejected rows.
    pub counts: Vec<usize>,
    /// The sum of the costs of the labels.
    pub total: CompensatedSum,
    /// The first row whose label is forbidden, and that label.
    pub first_forbidden: Option<(usize, i64)>,
    /// The cheapest reassignment from `a` to `b`, at index `a * counts.len() + b`.
    pub(super) witnesses: Vec<Witness>,
}

impl ReassignmentMinima {
    /// Returns the cheapest reassignment between two columns, if any is allowed.
    pub fn get_witness(&self, from: usize, to: usize) -> Option<Witness> {
        Some(self.witnesses[from * self.counts.len() + to]).filter(Witness::is_allowed)
    }

    /// Adds `row_offset` to every row index.
    pub fn shift_rows(mut self, row_offset: usize) -> Self {
        self.witnesses.iter_mut().for_each(|witness| witness.row += row_offset);
        self.first_forbidden = self.first_forbidden.map(|(row, label)| (row + row_offset, label));
        self
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, other)| *count += other);
        self.total.merge(other.total);
        self.first_forbidden = self.first_forbidden.into_iter().chain(other.first_forbidden).min();
        for (witness, other) in self.witnesses.iter_mut().zip(other.witnesses) {
            witness.update_minimum(other);
        }
        self
    }

    /// Checks the labels against the count bounds, and searches for a negative cycle.
    pub fn check_optimality(
        &self,
        lower: &[usize],
        upper: &[usize],
        runtime: Runtime,
    ) -> Result<Verdict> {
        let forbidden = self.first_forbidden.map(|(row, label)| Verdict::Forbidden { row, label });
        if let Some(violation) = find_bound_violation(&self.counts, lower, upper).or(forbidden) {
            return Ok(violation);
        }
        // The reject column has no bounds.
        let can_shrink = |column| self.counts[column] > lower.get(column).copied().unwrap_or(0);
        let can_grow = |column| upper.get(column).is_none_or(|&upper| self.counts[column] < upper);
        let sink = self.counts.len();
        let get_weight = |tail, head| match (tail == sink, head == sink) {
            (false, false) => self.get_witness(tail, head).as_ref().map(Witness::get_weight),
            (true, false) => can_shrink(head).then_some([0.0; 2]),
            (false, true) => can_grow(tail).then_some([0.0; 2]),
            (true, true) => None,
        };
        let cycle = find_negative_cycle(sink + 1, get_weight, runtime)?;
        Ok(cycle.map_or(Verdict::Optimal, |cycle| self.build_exchange(cycle)))
    }

    /// Converts a negative cycle to moves: a path if it includes the sink, and otherwise a cycle
    /// that starts at its lowest category.
    fn build_exchange(&self, mut nodes: Vec<usize>) -> Verdict {
        let (sink, category_count) = (self.counts.len(), self.counts.len() - 1);
        let start = (0..nodes.len()).min_by_key(|&index| (nodes[index] != sink, nodes[index]));
        nodes.rotate_left(start.unwrap_or(0));
        nodes.push(nodes[0]);
        nodes.retain(|&node| node != sink);
        let (mut moves, mut gain) = (Vec::new(), FixedPoint::default());
        for &[from, to] in nodes.array_windows() {
            let Witness { row, from_cost, to_cost } = self.witnesses[from * self.counts.len() + to];
            let [from, to] = [from, to].map(|column| convert_to_label(column, category_count));
            moves.push(Move { row, from, to });
            gain = gain.add_terms([from_cost, -to_cost]);
        }
        Verdict::Suboptimal { moves, gain: gain.to_f64() }
    }
}
