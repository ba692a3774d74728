//! The moves of small weight under layered prices, to full relative precision.

use fearless_simd::prelude::*;

use super::{Flow, Flows, Instance};
use crate::Result;
use crate::certificate::{Duals, ReducedCosts};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::ExactSum;
use crate::runtime::{split_range, try_collect};
use crate::simd::{Layout, dispatch_any_width, iter_set_bits};

/// A unit of a row leaves the column `tail` for the column `head`.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub tail: usize,
    pub head: usize,
    /// The scaled entry at `head`.
    pub cost: f64,
    /// A lower bound on the reduced cost plus the allowances.
    pub weight: f64,
}

/// The prices of each group's leaves.
pub(super) fn split_by_group(instance: &Instance, duals: &Duals) -> Result<Vec<Duals>> {
    let column_count = instance.costs.column_count();
    try_collect((0..instance.rows.group_count).map(|group| {
        // The element after the last leaf stands for the sink, whose price is not read.
        let get_layer = |layer: &Vec<f64>| layer[group * column_count..][..=column_count].to_vec();
        Duals { layers: duals.layers.iter().map(get_layer).collect() }
    }))
}

pub(super) struct MoveFinder<'a> {
    instance: &'a Instance<'a>,
    flows: &'a Flows,
    groups: Vec<ReducedCosts<'a>>,
    radius: f64,
}

impl<'a> MoveFinder<'a> {
    /// Finds the moves whose weight is at most `radius`, under each group's `duals`.
    pub fn new(
        instance: &'a Instance<'a>,
        flows: &'a Flows,
        duals: &'a [Duals],
        radius: f64,
    ) -> Result<Self> {
        let groups = duals.iter().map(|duals| ReducedCosts::new(&instance.costs, duals, radius));
        Ok(Self { instance, flows, groups: try_collect(groups)?, radius })
    }

    /// Visits each of `rows` with its moves, and a lower bound on the weights of its other moves.
    /// The moves include those to a label that the row has already.
    pub fn read(
        &self,
        rows: &[usize],
        mut visit: impl FnMut(usize, &mut Vec<Move>, f64) -> Result<()>,
    ) -> Result<()> {
        let Instance { costs, rows: supplies, is_sparse, .. } = self.instance;
        let source_rows: Vec<_> = rows.iter().map(|&row| costs.get_source_row(row)).collect();
        let view = CostMatrix { sample: Some(&source_rows), ..*costs };
        let (mut scratch, mut moves) = (Vec::new(), Vec::new());
        if *is_sparse {
            let sum = &mut ExactSum::default();
            return view.for_each_row(
                0..rows.len(),
                &mut scratch,
                &mut Vec::new(),
                |index, edges| {
                    let (row, mut slack) = (rows[index], f64::INFINITY);
                    moves.clear();
                    for Flow { label, cost: own, .. } in supplies.iter_flows(self.flows, row) {
                        let (tail, reduced_costs) =
                            (label as usize, &self.groups[supplies.get_group(row)]);
                        for &(head, cost) in edges.iter().filter(|edge| edge.0 != tail) {
                            match reduced_costs.bound_weight((tail, own), (head, cost), sum) {
                                weight if weight > self.radius => slack = slack.min(weight),
                                weight => moves.push(Move { tail, head, cost, weight }),
                            }
                        }
                    }
                    visit(row, &mut moves, slack)
                },
            );
        }
        for indices in split_range(0..rows.len(), view.block_row_count()) {
            let block = view.read_block(indices.clone(), &mut scratch)?;
            dispatch_any_width!(view.width(), layout => rows[indices].iter().enumerate().try_for_each(#[inline(always)] |(index, &row)| {
                let (entries, mut slack) = (block.row(index, layout.width()), f64::INFINITY);
                let mut min_weight = layout.splat(f64::INFINITY);
                moves.clear();
                for flow in supplies.iter_flows(self.flows, row) {
                    let (tail, reduced_costs) = (flow.label as usize, &self.groups[supplies.get_group(row)]);
                    slack = slack.min(reduced_costs.visit_row(layout, entries, tail, #[inline(always)] |vector, weights| {
                        let is_near = weights.simd_le(self.radius);
                        min_weight = is_near.select(min_weight, min_weight.min(weights));
                        for lane in iter_set_bits(is_near.to_bitmask(), 0) {
                            let head = vector * weights.as_slice().len() + lane;
                            moves.push(Move { tail, head, cost: entries[head] * block.scale, weight: weights[lane] });
                        }
                    }));
                }
                visit(row, &mut moves, slack.min(min_weight.reduce_min()))
            }))?;
        }
        Ok(())
    }
}
