//! From an optimum to the caller's labels, total and prices.

use super::flows::NO_LABEL;
use super::refinement::Optimum;
use super::tree::Tree;
use super::{Flow, Flows, Instance, Solution};
use crate::certificate::Duals;
use crate::model::context::Recorder;
use crate::numeric::{CompensatedSum, ExactSum, median};
use crate::runtime::try_collect;
use crate::{Error, Result};

pub(super) fn build_solution(
    instance: &Instance,
    optimum: Optimum,
    recorder: &Recorder,
) -> Result<Solution> {
    let (tree, costs, Optimum { mut flows, node_flows, duals }) =
        (instance.arcs.tree, &instance.costs, optimum);
    let (category_count, counts) = (costs.source.shape().1, &node_flows[tree.columns.clone()]);
    let penalty = tree.sum_penalties(counts)?;
    let total = penalty + sum_costs(instance, &flows);
    // Weights may be in any unit, so a caller that scales them computes its own total.
    if !total.is_finite() && instance.rows.weights.is_none() {
        return Err(Error::Overflow);
    }
    convert_flows(instance, &mut flows);
    let prices = standardize_prices(tree, &duals, &node_flows)?;
    let unscale = |price: f64| (price / costs.unit()).clamp(f64::MIN, f64::MAX) + 0.0;
    let column_prices = &prices[tree.columns.clone()][..category_count];
    let group_prices =
        (prices[..tree.columns.start].chunks(tree.column_count.max(1))).flat_map(|leaves| {
            leaves.iter().zip(column_prices).map(|(leaf, column)| unscale(leaf - column))
        });
    let mut joint_prices = vec![0.0; tree.joint_indices.len()];
    for (node, &index) in (tree.columns.end..).zip(&tree.joint_indices) {
        joint_prices[index] = unscale(prices[node] - prices[tree.get_parent(node)]);
    }
    let [violation_big_m, reject_big_m] = tree.penalties.get_big_m().map(unscale);
    Ok(Solution {
        flows,
        counts: counts[..category_count].iter().map(|&count| count as usize).collect(),
        total: total / costs.scale + 0.0,
        penalty: penalty / costs.unit(),
        prices: column_prices.iter().copied().map(unscale).collect(),
        group_prices: try_collect(group_prices)?,
        joint_prices,
        violation_big_m,
        reject_big_m,
        stats: recorder.finish(),
    })
}

fn sum_costs(instance: &Instance, flows: &Flows) -> f64 {
    // Independent sums, so that each need not wait for the other.
    let mut totals = [CompensatedSum::default(); 4];
    for (slot, &cost) in flows.costs.iter().enumerate() {
        let amount = instance.rows.weights.as_deref().map_or(1, |weights| weights[slot]);
        totals[slot % 4].add(amount as f64 * cost);
    }
    let [mut total, rest @ ..] = totals;
    rest.into_iter().for_each(|other| total.merge(other));
    flows.splits.values().flatten().for_each(|flow| total.add(flow.amount as f64 * flow.cost));
    total.value()
}

/// Sorts each row's labels by cost, with the rejected ones last, and removes the scale.
fn convert_flows(instance: &Instance, flows: &mut Flows) {
    let (reject_label, scale) =
        (instance.reject_column.map(|column| column as i64), instance.costs.scale);
    let convert_label = |label: i64| if Some(label) == reject_label { NO_LABEL } else { label };
    let mut sorted = Vec::new();
    for row in (0..instance.rows.len).take_while(|_| instance.rows.has_distinct_labels()) {
        sorted.clear();
        sorted.extend(instance.rows.iter_flows(flows, row));
        let is_rejected = |flow: &Flow| Some(flow.label) == reject_label;
        sorted.sort_by(|a, b| is_rejected(a).cmp(&is_rejected(b)).then(a.cost.total_cmp(&b.cost)));
        flows.write_row(row, sorted.len(), &sorted);
    }
    for (row, &label_count) in
        instance.rows.label_counts.as_deref().into_iter().flatten().enumerate()
    {
        flows.costs[row * flows.width..][label_count as usize..flows.width].fill(f64::NAN);
    }
    if instance.rows.width == 0 {
        *flows = Flows::default();
    }
    if reject_label.is_some() {
        flows.labels.iter_mut().for_each(|label| *label = convert_label(*label));
    }
    if scale != 1.0 {
        flows.costs.iter_mut().for_each(|cost| *cost = *cost * scale.recip() + 0.0);
    }
    for flow in flows.splits.values_mut().flatten() {
        (flow.label, flow.cost) = (convert_label(flow.label), flow.cost / scale);
    }
}

/// The price of each node, counted from that of the sink.
pub(super) fn standardize_prices(tree: &Tree, duals: &Duals, flows: &[i64]) -> Result<Vec<f64>> {
    let (sink, sum) = (tree.sink(), &mut ExactSum::default());
    let mut children = (0..sink).filter(|&node| tree.get_parent(node) == sink);
    // With exact counts any price may be zero, and the median keeps most of the others precise.
    let is_exact = children.all(|node| tree.lower[node] == tree.upper[node]);
    let first_layer = &duals.layers[0];
    let middle = median(first_layer[tree.columns.clone()].iter().copied()).filter(|_| is_exact);
    let origin =
        tree.columns.clone().find(|&node| Some(first_layer[node]) == middle).unwrap_or(sink);
    let mut prices =
        try_collect((0..sink).map(|node| duals.get_difference(origin, node, sum)).chain([0.0]))?;
    for node in (0..sink).rev() {
        let parent = tree.get_parent(node);
        // A large penalty may cancel the price of the parent, so their sum is exact.
        let mut get_price = |flow| match tree.get_marginal_cost(node, flow).cost {
            cost if cost == 0.0 || parent == sink => prices[parent] + cost,
            cost => sum.of(duals.iter_difference_terms(origin, parent).chain([cost])),
        };
        // This only removes rounding errors, or raises the price of an empty node, which stays empty.
        let min = match flows[node] {
            0 => get_price(1),
            flow if flow > tree.lower[node] => get_price(flow),
            _ => f64::NEG_INFINITY,
        };
        let max =
            if flows[node] < tree.upper[node] { get_price(flows[node] + 1) } else { f64::INFINITY };
        prices[node] = prices[node].max(min).min(max);
    }
    Ok(prices)
}
