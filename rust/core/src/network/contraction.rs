//! Lazy group limits: a leaf whose bounds do not bind is contracted into its column.
//!
//! The arc of such a leaf is tight in both directions, so every search that reached its column would
//! visit it. It gets a node of its own only once a flow violates its bounds.

use super::arcs::Arcs;
use crate::Result;
use crate::flow::{FlowStatus, Graph};
use crate::model::context::Context;
use crate::numeric::has_equal_price;
use crate::runtime::try_collect;

/// Like [`Arcs::solve_flow`], and faster if there are many groups.
pub(super) fn solve_flow(
    arcs: &Arcs,
    graph: &mut Graph,
    fixed_counts: &[i64],
    prices: &mut [f64],
    has_weights: bool,
    context: Context,
) -> Result<FlowStatus> {
    let tree = arcs.tree;
    // The arcs of a refinement round have costs.
    if tree.columns.start == 0 || arcs.residual.is_some() {
        return arcs.solve_flow(graph, fixed_counts, prices, has_weights, context);
    }
    let is_free = |leaf: usize| {
        tree.lower[leaf] < tree.upper[leaf]
            && has_equal_price(prices[leaf], prices[tree.get_parent(leaf)])
    };
    let mut is_contracted = try_collect((0..tree.leaf_count).map(is_free))?;
    let heads = try_collect(graph.edges.iter().map(|edge| edge.head))?;
    expand_violated_leaves(arcs, graph, fixed_counts, &mut is_contracted)?;
    loop {
        let get_node = |leaf: usize| if is_contracted[leaf] { tree.get_parent(leaf) } else { leaf };
        let mut node_counts = vec![0; tree.columns.end];
        fixed_counts
            .iter()
            .enumerate()
            .for_each(|(leaf, count)| node_counts[get_node(leaf)] += count);
        graph.edges.iter_mut().for_each(|edge| edge.head = get_node(edge.head as usize) as u32);
        let contracted = Arcs { is_contracted: &is_contracted, ..*arcs };
        let mut status =
            contracted.solve_flow(graph, &node_counts, prices, has_weights, context)?;
        graph.edges.iter_mut().zip(&heads).for_each(|(edge, &head)| edge.head = head);
        (0..tree.leaf_count).for_each(|leaf| prices[leaf] = prices[get_node(leaf)]);
        if let FlowStatus::Infeasible { cut } = &mut status {
            (0..tree.leaf_count).for_each(|leaf| cut[leaf] = cut[get_node(leaf)]);
            return Ok(status);
        }
        if !expand_violated_leaves(arcs, graph, fixed_counts, &mut is_contracted)? {
            return Ok(status);
        }
    }
}

/// Returns whether any contracted leaf was outside its bounds.
fn expand_violated_leaves(
    arcs: &Arcs,
    graph: &Graph,
    fixed_counts: &[i64],
    is_contracted: &mut [bool],
) -> Result<bool> {
    let (mut counts, mut has_changed) = (try_collect(fixed_counts.iter().copied())?, false);
    graph.add_flows(&mut counts);
    for (leaf, is_contracted) in is_contracted.iter_mut().enumerate() {
        let (lower, upper) = arcs.get_bounds(leaf);
        has_changed |= !(lower..=upper).contains(&counts[leaf]) && std::mem::take(is_contracted);
    }
    Ok(has_changed)
}
