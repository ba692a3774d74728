//! The Hungarian method for many rows in each category, with delayed edge generation.
//!
//! The threshold of a pair's pruned moves acts as one more arc, so the prices never violate it. Each
//! round raises prices until the shortest paths to all deficit nodes are tight. It then augments
//! along each path, or generates the edges behind the thresholds that the path uses.

use super::arc_table::ArcTable;
use super::generator::Generator;
use super::path_forest::PathForest;
use crate::flow::{FlowStatus, Graph};
use crate::model::bounds::CountBounds;
use crate::numeric::MAX_COST_MAGNITUDE;
use crate::runtime::{InterruptPoller, try_resize};
use crate::simd::PairTable;
use crate::{Error, Result};

/// Leaves a flow of minimum cost in `graph`, and raises `prices` until they prove it up to rounding.
pub(super) fn solve(
    generator: &mut Generator,
    bounds: &CountBounds,
    graph: &mut Graph,
    prices: &mut Vec<f64>,
) -> Result<FlowStatus> {
    graph.check_magnitudes()?;
    graph.assign_argmins(prices)?;
    let (category_count, row_count) = (prices.len(), graph.rows.len());
    let counts = generator.active_set.count_rows(graph);
    let excess = add_slack_rows(graph, bounds, &counts, prices)?;
    let slack_rows = row_count..graph.rows.len();
    try_resize(&mut generator.active_set.entries, graph.edges.len(), 0.0)?;
    let thresholds = PairTable::from_fn(prices.len(), |a, b| {
        if a.max(b) < category_count {
            generator.thresholds[a][b] + generator.threshold_tolerance
        } else {
            f64::INFINITY
        }
    })?;
    let mut arcs = ArcTable::new(graph, thresholds, generator.context.runtime)?;
    let forest = PathForest::new(prices.len());
    let status = Hungarian { generator, arcs: &mut arcs, forest, prices, excess }.run()?;
    arcs.graph.finish(&mut generator.active_set.entries)?;
    graph.clear_rows(slack_rows);
    prices.truncate(category_count);
    Ok(status)
}

/// Turns bounds into exact demands, and returns each node's excess. A category demands its upper
/// bound, and gets a slack row whose supply either fills unused capacity or goes to the sink.
fn add_slack_rows(
    graph: &mut Graph,
    bounds: &CountBounds,
    counts: &[i64],
    prices: &mut Vec<f64>,
) -> Result<Vec<i64>> {
    let mut excess: Vec<_> = bounds.iter_excess(counts, prices).collect();
    if let Some(sink_price) = bounds.estimate_sink_price(prices) {
        let sink = prices.len();
        graph.reserve(sink, 2 * sink)?;
        graph.flow.try_reserve(2 * sink)?;
        for (j, capacity) in bounds.iter_slack_capacities() {
            let unused = bounds.upper[j] - (counts[j] - excess[j]);
            graph.push(capacity, [(j, 0.0), (sink, 0.0)]);
            graph.flow.extend([unused, capacity - unused]);
        }
        excess.push(-excess.iter().sum::<i64>());
        prices.push(sink_price);
    }
    Ok(excess)
}

struct Hungarian<'a, 'g, 't> {
    generator: &'a mut Generator<'g>,
    arcs: &'a mut ArcTable<'t>,
    forest: PathForest,
    prices: &'a mut [f64],
    excess: Vec<i64>,
}

/// A pair of nodes on a shortest path, and the cost at which it is tight.
#[derive(Clone, Copy)]
struct TightPair {
    tail: usize,
    head: usize,
    cost: f64,
}

impl Hungarian<'_, '_, '_> {
    fn run(mut self) -> Result<FlowStatus> {
        let (node_count, context) = (self.prices.len(), self.generator.context);
        let mut poller = InterruptPoller::new(context.runtime);
        let (mut tight_pairs, mut path) = (vec![None; node_count], Vec::new());
        let (mut pruned_pairs, mut augmentation_count) = (Vec::new(), 0);
        while self.excess.iter().any(|&excess| excess > 0) {
            poller.tick(node_count * node_count)?;
            self.forest.grow(&self.arcs.costs, self.prices, &self.excess);
            let scanned = &self.forest.scanned;
            let Some(last) = scanned.iter().rposition(|&(node, _)| self.excess[node] < 0) else {
                break;
            };
            for &(head, distance) in &scanned[..=last] {
                self.prices[head] += scanned[last].1 - distance;
                tight_pairs[head] = self.forest.get_predecessor(head).map(|tail| TightPair {
                    tail,
                    head,
                    cost: self.arcs.costs[tail][head],
                });
            }
            if !self.prices.iter().all(|price| price.abs() < 1e6 * MAX_COST_MAGNITUDE) {
                return Err(Error::Overflow);
            }
            for index in 0..=last {
                let target = self.forest.scanned[index].0;
                if self.excess[target] < 0 {
                    path.clear();
                    path.extend(std::iter::successors(tight_pairs[target], |pair| {
                        tight_pairs[pair.tail]
                    }));
                    while self.augment(&path, &mut pruned_pairs)? {
                        augmentation_count += 1;
                        poller.tick(path.len())?;
                    }
                }
            }
            self.generator.generate_edges(&mut pruned_pairs, self.prices, self.arcs)?;
        }
        context.record(|stats| stats.augmentation_count += augmentation_count);
        if self.excess.iter().all(|&excess| excess == 0) {
            return Ok(FlowStatus::Optimal);
        }
        let mut cut = vec![false; node_count];
        self.forest.scanned.iter().for_each(|&(node, _)| cut[node] = true);
        Ok(FlowStatus::Infeasible { cut })
    }

    /// Augments along `path`, which leads from its target back to its source, and returns whether
    /// that was possible. Pairs that only a threshold makes tight are added to `pruned_pairs`.
    fn augment(
        &mut self,
        path: &[TightPair],
        pruned_pairs: &mut Vec<(usize, usize)>,
    ) -> Result<bool> {
        let (source, target) = (path[path.len() - 1].tail, path[0].head);
        let mut amount = self.excess[source].min(-self.excess[target]);
        let is_tight = |pair: &TightPair| self.arcs.costs[pair.tail][pair.head] <= pair.cost;
        if amount == 0 || !path.iter().rev().all(is_tight) {
            return Ok(false);
        }
        for &TightPair { tail, head, .. } in path {
            let arc = self.arcs.find_arc(tail, head)?;
            amount = amount.min(arc.map_or(0, |arc| self.arcs.graph.get_flow(arc.from)));
            pruned_pairs.extend(arc.is_none().then_some((tail, head)));
        }
        if amount == 0 {
            return Ok(false);
        }
        // In this order, no move changes the arcs of a pair that is still to come.
        for &TightPair { tail, head, .. } in path {
            let arc =
                self.arcs.find_arc(tail, head)?.ok_or(Error::Internal("a tight arc is missing"))?;
            self.arcs.augment(arc, amount)?;
        }
        self.excess[source] -= amount;
        self.excess[target] += amount;
        Ok(true)
    }
}
