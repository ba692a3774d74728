//! The proof of optimality, and iterative refinement where rounding or noise prevents it.
//!
//! As in the plain model, only the *open* rows, which have a move of small weight, can be wrong.
//! Their exact reduced costs, with those of the arcs of the tree, form a problem at a finer scale.
//!
//! Both models use the same [`TightArcs`] and [`Duals`]. The plain one also splits the open rows into
//! independent problems. Here a row may have flow in several components, and the arcs of the tree
//! join those, so each pass solves all open rows on the whole tree.

use super::arcs::{Arcs, Residual, bound_weight};
use super::generation::Proposal;
use super::moves::{Move, MoveFinder, split_by_group};
use super::tree::Tree;
use super::{Flow, Flows, Instance, ROW_VISIT_COST, levels};
use crate::certificate::{Duals, TightArcs};
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{PRICE_ERROR, get_range, is_integer, max_magnitude};
use crate::runtime::{try_collect, try_vec};
use crate::{Error, Phase, Result, Sparse};

/// Far more passes than the 2,100 bits of the range of `f64` need.
const MAX_PASSES: usize = 1000;

/// Multiples of the distance within which some optimal prices lie. Reduced costs are clipped at the
/// first, and a row with one below the second is open.
const CLIP: f64 = 16.0;
const RADIUS: f64 = 4.0 * CLIP;

/// Proven flows, in the scale of their costs.
pub(super) struct Optimum {
    pub flows: Flows,
    /// The flow through each node of the tree.
    pub node_flows: Vec<i64>,
    pub duals: Duals,
}

impl Optimum {
    /// The flows of `proposal`, not yet proven, and a lower bound on the weights of each row's moves.
    pub fn from_proposal(arcs: &Arcs, proposal: Proposal) -> (Self, Vec<f64>) {
        let Proposal { flows, prices, mut slacks, slack_error, counts, .. } = proposal;
        slacks.iter_mut().for_each(|slack| *slack -= slack_error);
        let mut node_flows = arcs.tree.accumulate_flows(counts);
        node_flows
            .iter_mut()
            .zip(arcs.fixed_flows.unwrap_or_default())
            .for_each(|(flow, fixed)| *flow += fixed);
        (Self { flows, node_flows, duals: Duals::new(prices) }, slacks)
    }
}

struct Refinement<'a> {
    instance: &'a Instance<'a>,
    optimum: Optimum,
    /// For each row, a lower bound on the weights of its moves.
    slacks: Vec<f64>,
    context: Context<'a>,
}

/// Proves the flows of `proposal` optimal, after changing them where they are not.
pub(super) fn certify(
    instance: &Instance,
    proposal: Proposal,
    context: Context,
) -> Result<Optimum> {
    context.enter_phase(Phase::Certify);
    let (tree, mut expected_violation) = (instance.arcs.tree, estimate_violation(&proposal));
    let (optimum, slacks) = Optimum::from_proposal(&instance.arcs, proposal);
    let mut refinement = Refinement { instance, optimum, slacks, context: context.nest() };
    let (node_count, mut attainable_violation, mut has_changed) =
        ((tree.sink() + 1) as f64, None, false);
    // Integer prices usually come from integer costs, whose many ties need not be listed.
    let has_integer_prices = refinement.optimum.duals.layers[0].iter().all(|&x| is_integer(x));
    if instance.rows.weights.is_some() && has_integer_prices {
        let (arcs, _) = refinement.find_tight_arcs(-f64::MIN_POSITIVE)?;
        if arcs.violation == 0.0 && arcs.slack >= 0.0 {
            return Ok(refinement.optimum);
        }
    }
    for _ in 0..MAX_PASSES {
        let (mut arcs, open_rows) =
            refinement.find_tight_arcs(RADIUS * node_count * expected_violation)?;
        if arcs.certify(&mut refinement.optimum.duals, instance.costs.unit())? {
            return Ok(refinement.optimum);
        }
        if arcs.violation > expected_violation {
            let resolution = PRICE_ERROR * node_count * arcs.violation;
            attainable_violation = has_changed.then_some(expected_violation.max(resolution));
            expected_violation = 2.0 * arcs.violation;
            continue;
        }
        // Prices that the open rows leave undetermined may have drifted into the moves of others.
        if let Some(target) = attainable_violation.take()
            && arcs.reduce_violation(&mut refinement.optimum.duals, target)?
        {
            expected_violation = 2.0 * target;
        } else {
            expected_violation =
                refinement.refine(&open_rows, CLIP * node_count * arcs.violation)?;
            has_changed = true;
        }
        let change = refinement.optimum.duals.layers.last().map_or(0.0, |layer| get_range(layer));
        refinement.slacks.iter_mut().for_each(|slack| *slack = 0.5 * *slack - change);
        open_rows.iter().for_each(|&row| refinement.slacks[row] = f64::NEG_INFINITY);
    }
    Err(Error::Internal("iterative refinement did not converge"))
}

/// The largest violation that the prices of `proposal` are likely to leave.
fn estimate_violation(proposal: &Proposal) -> f64 {
    PRICE_ERROR * max_magnitude(&proposal.prices) + proposal.noise_amplitude
}

/// Adds the moves that change the flow on an arc of `tree` within its bounds.
fn add_tree_arcs(arcs: &mut TightArcs, tree: &Tree, flows: &[i64], duals: &Duals) -> Result<()> {
    for (node, &flow) in flows[..tree.sink()].iter().enumerate() {
        if flow < tree.upper[node] {
            arcs.add(node, tree.get_parent(node), bound_weight(tree, duals, node, flow + 1, 1.0))?;
        }
        if flow > tree.lower[node] {
            arcs.add(tree.get_parent(node), node, bound_weight(tree, duals, node, flow, -1.0))?;
        }
    }
    Ok(())
}

/// The edges of some rows, in compressed sparse row form.
#[derive(Default)]
struct ResidualRows {
    ends: Vec<i64>,
    columns: Vec<i32>,
    weights: Vec<f64>,
    /// The scaled entry of each edge.
    costs: Vec<f64>,
}

impl Refinement<'_> {
    /// Finds the moves whose weight is at most `radius`, and the rows that have one.
    fn find_tight_arcs(&mut self, radius: f64) -> Result<(TightArcs, Vec<usize>)> {
        let (instance, Optimum { flows, node_flows, duals }) = (self.instance, &self.optimum);
        let (column_count, group_duals) =
            (instance.costs.column_count(), split_by_group(instance, duals)?);
        let finder = MoveFinder::new(instance, flows, &group_duals, radius)?;
        let mut arcs =
            TightArcs::new(radius, max_magnitude(&duals.layers[0][..instance.leaf_count()]));
        let rows = try_collect((0..self.slacks.len()).filter(|&row| {
            let slack = self.slacks[row];
            arcs.slack = if slack > radius && slack < arcs.slack { slack } else { arcs.slack };
            slack <= radius
        }))?;
        self.context.record(|stats| stats.entries_read += rows.len() * column_count);
        // With many rows for each leaf, only the least weight for each pair of leaves is kept.
        let has_table =
            !instance.is_sparse && rows.len() * flows.width >= 2 * instance.leaf_count();
        let table_len = if has_table { instance.leaf_count() * column_count } else { 0 };
        let parts = instance
            .limit_threads(ROW_VISIT_COST * rows.len(), self.context.runtime)
            .parallel_fold(
                rows.chunks(instance.count_task_rows()),
                || Ok((arcs.clone(), try_vec(f64::INFINITY, table_len)?, Vec::new())),
                |(arcs, table, slacks), rows| {
                    slacks.try_reserve(rows.len())?;
                    finder.read(rows, |row, moves, mut slack| {
                        let (first_leaf, own) =
                            (instance.get_first_leaf(row), instance.rows.iter_flows(flows, row));
                        if instance.rows.has_distinct_labels() {
                            let is_saturated =
                                |head| own.clone().any(|flow| flow.label as usize == head);
                            moves.retain(|next| {
                                !is_saturated(next.head)
                                    || Some(next.head) == instance.reject_column
                            });
                        }
                        arcs.slack = arcs.slack.min(slack);
                        arcs.magnitude =
                            own.fold(arcs.magnitude, |max, flow| flow.cost.abs().max(max));
                        for &mut Move { tail, head, weight, .. } in moves {
                            slack = if weight < slack { weight } else { slack };
                            match table.get_mut((first_leaf + tail) * column_count + head) {
                                Some(min) => *min = if weight < *min { weight } else { *min },
                                None => arcs.add(first_leaf + tail, first_leaf + head, weight)?,
                            }
                        }
                        slacks.push((row, slack));
                        Ok(())
                    })
                },
            )?;
        let mut minima = Vec::new();
        for (part, table, slacks) in parts {
            arcs.merge(part)?;
            slacks.into_iter().for_each(|(row, slack)| self.slacks[row] = slack);
            minima
                .iter_mut()
                .zip(&table)
                .for_each(|(min, &weight): (&mut f64, _)| *min = min.min(weight));
            minima = if minima.is_empty() { table } else { minima };
        }
        for (tail, minima) in minima.chunks(column_count.max(1)).enumerate() {
            let mut heads = (tail - tail % column_count..).zip(minima);
            heads.try_for_each(|(head, &weight)| arcs.add(tail, head, weight))?;
        }
        add_tree_arcs(&mut arcs, instance.arcs.tree, node_flows, duals)?;
        Ok((arcs, try_collect(rows.into_iter().filter(|&row| self.slacks[row] <= radius))?))
    }

    /// The cost of an edge in the residual problem is the least weight of a move to it, and at most
    /// zero if it carries flow. That differs from its reduced cost by at most its allowance.
    fn build_residual_rows(&self, open_rows: &[usize], clip: f64) -> Result<ResidualRows> {
        let (instance, Optimum { flows, duals, .. }) = (self.instance, &self.optimum);
        let group_duals = split_by_group(instance, duals)?;
        let finder = MoveFinder::new(instance, flows, &group_duals, clip)?;
        let parts = instance
            .limit_threads(ROW_VISIT_COST * open_rows.len(), self.context.runtime)
            .parallel_map(open_rows.chunks(instance.count_task_rows()), |(): &mut (), rows| {
                let mut part = ResidualRows::default();
                finder.read(rows, |row, moves, _| {
                    moves.extend(instance.rows.iter_flows(flows, row).map(
                        |Flow { label, cost, .. }| Move {
                            tail: label as usize,
                            head: label as usize,
                            cost,
                            weight: 0.0,
                        },
                    ));
                    moves.sort_unstable_by(|a, b| {
                        a.head.cmp(&b.head).then(a.weight.total_cmp(&b.weight))
                    });
                    moves.dedup_by_key(|next| next.head);
                    part.columns.extend(moves.iter().map(|next| next.head as i32));
                    part.weights.extend(moves.iter().map(|next| next.weight.max(-clip)));
                    part.costs.extend(moves.iter().map(|next| next.cost));
                    part.ends.push(part.columns.len() as i64);
                    Ok(())
                })?;
                Ok(part)
            })?;
        let mut all = ResidualRows { ends: vec![0], ..ResidualRows::default() };
        let edge_count = parts.iter().map(|part| part.columns.len()).sum();
        all.ends.try_reserve(open_rows.len())?;
        all.columns.try_reserve(edge_count)?;
        all.weights.try_reserve(edge_count)?;
        all.costs.try_reserve(edge_count)?;
        for part in parts {
            all.ends.extend(part.ends.iter().map(|end| end + all.columns.len() as i64));
            all.columns.extend(part.columns);
            all.weights.extend(part.weights);
            all.costs.extend(part.costs);
        }
        Ok(all)
    }

    /// Solves `open_rows` again, and adds their prices as a layer. No optimum uses a move whose
    /// weight exceeds `clip`. It returns the violation to expect.
    fn refine(&mut self, open_rows: &[usize], clip: f64) -> Result<f64> {
        let ResidualRows { ends, columns, weights, costs } =
            self.build_residual_rows(open_rows, clip)?;
        let (instance, Optimum { flows, node_flows, duals }) = (self.instance, &mut self.optimum);
        let (tree, column_count) = (instance.arcs.tree, instance.costs.column_count());
        let mut counts = node_flows[..tree.leaf_count].to_vec();
        for &row in open_rows {
            let leaves = &mut counts[instance.get_first_leaf(row)..];
            (instance.rows.iter_flows(flows, row))
                .for_each(|flow| leaves[flow.label as usize] -= flow.amount);
        }
        let fixed_flows = &tree.accumulate_flows(counts.clone());
        let source = Sparse {
            indptr: &ends,
            indices: &columns,
            values: &weights,
            column_count,
            fill_value: f64::INFINITY,
        };
        let rows = instance.rows.select(open_rows)?;
        let residual = Some(Residual { flows: node_flows, duals, clip });
        let arcs = Arcs {
            total_supply: rows.total_supply,
            fixed_flows: Some(fixed_flows),
            residual,
            ..instance.arcs
        };
        let costs_view = CostMatrix::new(&source, false);
        let open =
            Instance::new(costs_view, instance.reject_column, rows, arcs, self.context.tuning);
        let proposal = levels::propose(&open, try_vec(0.0, tree.sink() + 1)?, self.context)?;
        let mut new_flows = Vec::new();
        for (index, &row) in open_rows.iter().enumerate() {
            let start = ends[index] as usize;
            let row_columns = &columns[start..ends[index + 1] as usize];
            new_flows.clear();
            new_flows.extend(open.rows.iter_flows(&proposal.flows, index).map(|flow| {
                let edge = start + row_columns.partition_point(|&j| i64::from(j) < flow.label);
                Flow { cost: costs[edge], ..flow }
            }));
            flows.write_row(row, instance.rows.get_label_count(row), &new_flows);
        }
        counts
            .iter_mut()
            .zip(&proposal.counts)
            .for_each(|(count, open_count)| *count += open_count);
        *node_flows = tree.accumulate_flows(counts);
        let expected_violation = estimate_violation(&proposal);
        duals.layers.push(proposal.prices);
        Ok(expected_violation)
    }
}
