//! The Hungarian method as successive shortest paths, with Dijkstra's algorithm over the categories.
//!
//! Every row is always assigned to an edge of minimum cost plus price, so only the counts are wrong.
//! Each search finds a shortest path from an excess node to a deficit node, raises prices until that
//! path is tight, and augments along it. Each augments at least one unit, so the method terminates
//! whatever the rounding.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::residual::{NO_ARC, ResidualArc, ResidualGraph};
use super::search_mode::{SearchMode, SearchModeSelector};
use super::{Edge, Graph, TwoSmallest};
use crate::model::context::{Context, Stream};
use crate::numeric::{REDUCED_COST_ERROR, Ranking, TieBreaker};
use crate::runtime::work_limit::WorkLimit;
use crate::runtime::{InterruptPoller, split_range};
use crate::{Result, Runtime};

/// The heap is cleared of stale entries when it holds this many for each reached node.
const MAX_ENTRIES_PER_NODE: usize = 4;

/// The distance of a node from which no deficit node can be reached. No path improves on it.
const NO_AUGMENTING_PATH: f64 = f64::NEG_INFINITY;

#[derive(Debug, PartialEq)]
pub(crate) enum FlowStatus {
    /// Every node has its demand.
    Optimal,
    /// The nodes of this cut hold too many rows, and no edge leads out of them.
    Infeasible {
        cut: Vec<bool>,
    },
    WorkLimitReached,
}

/// Finds the flow of minimum cost that meets `demands`. Prices only rise.
pub(super) fn solve(
    graph: &mut Graph,
    demands: &[i64],
    prices: &mut [f64],
    work_limit: &WorkLimit,
    context: Context,
) -> Result<FlowStatus> {
    let (node_count, tie_breaker) = (demands.len(), &mut context.get_tie_breaker(Stream::Flow));
    let excess = assign_rows(graph, demands, prices, tie_breaker, context.runtime)?;
    let mut sources: Vec<_> = (0..node_count).filter(|&node| excess[node] > 0).collect();
    if sources.is_empty() {
        return Ok(FlowStatus::Optimal);
    }
    tie_breaker.shuffle(&mut sources);
    let arc_count = graph.edges.len().min(node_count.saturating_mul(node_count));
    let mut selector = SearchModeSelector::new(&excess, arc_count);
    let mut solver = Hungarian {
        residual: ResidualGraph::new(graph, node_count, tie_breaker, context.runtime)?,
        prices,
        excess,
        distances: vec![f64::INFINITY; node_count],
        predecessors: vec![NO_ARC; node_count],
        reached: Vec::new(),
        scanned: Vec::new(),
        targets: Vec::new(),
        frontier: BinaryHeap::new(),
        ranking: tie_breaker.draw_ranking(),
        work: 0,
        augmentation_count: 0,
    };
    'sources: for (index, &source) in sources.iter().enumerate() {
        while solver.is_source(source) {
            if work_limit.is_reached() {
                break 'sources;
            }
            let mode = selector.select_mode();
            let end = if mode == SearchMode::MultiSource { sources.len() } else { index + 1 };
            solver.search(&sources[index..end], mode)?;
            let amount = solver.augment_paths()?;
            let work = std::mem::take(&mut solver.work);
            work_limit.charge(work);
            selector.record(mode, work, amount);
        }
    }
    context.record(|stats| stats.augmentation_count += solver.augmentation_count);
    Ok(if sources.iter().any(|&source| solver.is_source(source)) {
        FlowStatus::WorkLimitReached
    } else if solver.distances.contains(&NO_AUGMENTING_PATH) {
        let cut = solver.distances.iter().map(|&distance| distance == NO_AUGMENTING_PATH);
        FlowStatus::Infeasible { cut: cut.collect() }
    } else {
        FlowStatus::Optimal
    })
}

/// Assigns every row to an edge of minimum cost plus price, and returns each node's excess.
fn assign_rows(
    graph: &mut Graph,
    demands: &[i64],
    prices: &[f64],
    tie_breaker: &mut TieBreaker,
    runtime: Runtime,
) -> Result<Vec<i64>> {
    let mut poller = InterruptPoller::new(runtime);
    let has_flow = !graph.flow.is_empty();
    // Page faults make this slow, so a large flow is cleared between checks for an interrupt.
    graph.flow.try_reserve_exact(graph.edges.len() - graph.flow.len())?;
    for edges in split_range(graph.flow.len()..graph.edges.len(), 1 << 18) {
        graph.flow.resize(edges.end, 0);
        poller.tick(edges.len())?;
    }
    let mut excess: Vec<_> = demands.iter().map(|demand| -demand).collect();
    let mut tied_rows = Vec::new();
    for (index, row) in graph.rows.iter().enumerate() {
        poller.tick(row.span().len())?;
        let (edges, flow) = (&graph.edges[row.span()], &mut graph.flow[row.span()]);
        if index < graph.unit_capacity_row_count {
            exchange_labels(edges, flow, prices);
            edges.iter().zip(flow).for_each(|(edge, flow)| excess[edge.head as usize] += *flow);
            continue;
        }
        let is_slack = index + graph.slack_row_count >= graph.rows.len();
        let TwoSmallest { index, min, second } = TwoSmallest::find(edges, prices);
        let mut unassigned = row.supply;
        if has_flow {
            for (edge, flow) in edges.iter().zip(flow.iter_mut()).filter(|(_, flow)| **flow > 0) {
                let price = prices[edge.head as usize];
                let error = 4.0 * REDUCED_COST_ERROR * (edge.cost.abs() + price.abs());
                *flow *= i64::from(edge.cost + price <= min + error);
                excess[edge.head as usize] += *flow;
                unassigned -= *flow;
            }
        }
        if second > min {
            flow[index] += unassigned;
            excess[edges[index].head as usize] += unassigned;
        } else if unassigned > 0 {
            tied_rows.try_reserve(1)?;
            tied_rows.push((row.span(), min, is_slack, unassigned));
        }
    }
    // Tied rows come last, and go to the largest deficit. Large supplies then fill what remains.
    tie_breaker.shuffle(&mut tied_rows);
    tied_rows.sort_by_key(|&(.., is_slack, unassigned)| (is_slack, unassigned));
    for (span, min, is_slack, mut unassigned) in tied_rows {
        poller.tick(span.len())?;
        let (edges, flow) = (&graph.edges[span.clone()], &mut graph.flow[span]);
        while unassigned > 0 {
            let (mut chosen, mut min_excess) = (0, i64::MAX);
            for (index, edge) in edges.iter().enumerate() {
                let head = edge.head as usize;
                if edge.cost + prices[head] == min && excess[head] < min_excess {
                    (chosen, min_excess) = (index, excess[head]);
                }
            }
            // A deficit is left at the sink, where a search ends without visiting every category.
            if is_slack && excess[edges[0].head as usize] < 0 {
                (chosen, min_excess) = (0, excess[edges[0].head as usize]);
            }
            let amount = if min_excess < 0 { unassigned.min(-min_excess) } else { unassigned };
            flow[chosen] += amount;
            excess[edges[chosen].head as usize] += amount;
            unassigned -= amount;
        }
    }
    Ok(excess)
}

/// Moves the units of a row whose edges have capacity 1 until they are on its cheapest edges.
fn exchange_labels(edges: &[Edge], flow: &mut [i64], prices: &[f64]) {
    loop {
        let (mut worst, mut best) = ((0, f64::NEG_INFINITY), (0, f64::INFINITY));
        for (index, (edge, &flow)) in edges.iter().zip(&*flow).enumerate() {
            let price = prices[edge.head as usize];
            let error = 4.0 * REDUCED_COST_ERROR * (edge.cost.abs() + price.abs());
            match edge.cost + price {
                value if flow > 0 && value - error > worst.1 => worst = (index, value - error),
                value if flow == 0 && value < best.1 => best = (index, value),
                _ => {}
            }
        }
        if worst.1 <= best.1 {
            return;
        }
        flow.swap(worst.0, best.0);
    }
}

struct Hungarian<'a> {
    residual: ResidualGraph<'a>,
    prices: &'a mut [f64],
    excess: Vec<i64>,
    distances: Vec<f64>,
    /// The last arc of the shortest known path to each node.
    predecessors: Vec<ResidualArc>,
    /// The nodes whose distance the current search has set.
    reached: Vec<u32>,
    /// Those whose distance is final, in order of distance.
    scanned: Vec<u32>,
    /// The deficit nodes to which the last search made a tight path.
    targets: Vec<u32>,
    /// The bits of a distance, which sort as it does; a rank among ties; and the node.
    frontier: BinaryHeap<Reverse<(u64, u32, u32)>>,
    /// The order of nodes at equal distances.
    ranking: Ranking,
    /// The number of arcs that were relaxed.
    work: usize,
    augmentation_count: usize,
}

impl Hungarian<'_> {
    fn is_source(&self, node: usize) -> bool {
        self.excess[node] > 0 && self.distances[node] != NO_AUGMENTING_PATH
    }

    /// Finds deficit nodes, and raises prices to make the paths to them tight.
    fn search(&mut self, sources: &[usize], mode: SearchMode) -> Result<()> {
        let scanned_count = self.run_dijkstra(sources, mode)?;
        let scanned = &self.scanned[..scanned_count];
        let last = self.targets.last().unwrap_or(&scanned[scanned_count - 1]);
        let dual_step = self.distances[*last as usize];
        for node in scanned.iter().map(|&node| node as usize) {
            self.prices[node] += (dual_step - self.distances[node]).max(0.0);
        }
        let distance = if self.targets.is_empty() { NO_AUGMENTING_PATH } else { f64::INFINITY };
        self.reached.drain(..).for_each(|node| self.distances[node as usize] = distance);
        self.scanned.clear();
        self.frontier.clear();
        Ok(())
    }

    /// Returns how many nodes it scanned.
    fn run_dijkstra(&mut self, sources: &[usize], mode: SearchMode) -> Result<usize> {
        for &source in sources {
            if self.is_source(source) {
                (self.distances[source], self.predecessors[source]) = (0.0, NO_ARC);
                self.scanned.push(source as u32);
            }
        }
        let Self { residual, excess, predecessors, reached, scanned, targets, frontier, .. } = self;
        let (prices, distances) = (&*self.prices, &mut self.distances[..]);
        reached.extend_from_slice(scanned);
        let (mut scanned_count, mut max_distance) = (0, f64::INFINITY);
        while let Some(&node) = scanned.get(scanned_count) {
            let (tail_distance, price) = (distances[node as usize], prices[node as usize]);
            if tail_distance >= max_distance {
                break;
            }
            if excess[node as usize] < 0 {
                targets.push(node);
            }
            self.work += residual.visit_arcs(
                node as usize,
                #[inline(always)]
                |head, arc| {
                    let reduced_cost = arc.cost + (prices[head] - price);
                    let distance =
                        tail_distance + if reduced_cost > 0.0 { reduced_cost } else { 0.0 };
                    if (distance < distances[head]) & (distance < max_distance) {
                        if distances[head] == f64::INFINITY {
                            reached.push(head as u32);
                        }
                        (distances[head], predecessors[head]) = (distance, arc);
                        if excess[head] < 0 && mode == SearchMode::SingleSource {
                            targets.clear();
                            targets.push(head as u32);
                            max_distance = distance;
                        } else if distance == tail_distance {
                            // Ties skip the heap, which makes the search among them breadth-first.
                            scanned.push(head as u32);
                        } else {
                            let rank = self.ranking.get_rank(head);
                            frontier.push(Reverse((distance.to_bits(), rank, head as u32)));
                        }
                    }
                },
            )?;
            let is_current = |&Reverse((key, _, node)): &Reverse<(u64, u32, u32)>| {
                distances[node as usize].to_bits() == key
            };
            // On geometric costs nearly every arc improves a distance, and leaves a stale entry.
            if frontier.len() > MAX_ENTRIES_PER_NODE * reached.len() {
                frontier.retain(is_current);
            }
            scanned_count += 1;
            if scanned_count == scanned.len() {
                let nearest = std::iter::from_fn(|| frontier.pop()).find(is_current);
                scanned.extend(nearest.map(|Reverse((.., node))| node));
            }
        }
        Ok(scanned_count)
    }

    /// Augments to each target whose path is still unsaturated, and returns the total amount.
    fn augment_paths(&mut self) -> Result<i64> {
        let (mut path, mut total_amount) = (std::mem::take(&mut self.scanned), 0);
        for index in 0..self.targets.len() {
            let target = self.targets[index] as usize;
            let mut source = target;
            while self.get_capacity(source) > 0 {
                path.push(source as u32);
                source = self.get_tail(source);
            }
            self.work += path.len();
            while self.excess[source] > 0
                && self.excess[target] < 0
                && self.replace_saturated_arcs(&path)?
            {
                // An arc that drains the edge which the one before it fills does not limit the amount.
                let is_limiting = |&node: &usize| {
                    self.predecessors[self.get_tail(node)].to != self.predecessors[node].from
                };
                let nodes = path.iter().map(|&node| node as usize).filter(is_limiting);
                let capacities = nodes.map(|node| self.get_capacity(node));
                let amount =
                    capacities.fold(self.excess[source].min(-self.excess[target]), i64::min);
                for &node in path.iter().rev() {
                    self.residual.augment(self.predecessors[node as usize], amount)?;
                }
                self.excess[source] -= amount;
                self.excess[target] += amount;
                (total_amount, self.augmentation_count) =
                    (total_amount + amount, self.augmentation_count + 1);
            }
            // A path whose source is exhausted is not traced again.
            if self.excess[source] <= 0 {
                path.iter().for_each(|&node| self.predecessors[node as usize] = NO_ARC);
            }
            path.clear();
        }
        self.targets.clear();
        self.scanned = path;
        Ok(total_amount)
    }

    /// The residual capacity of the predecessor arc of `node`, or zero if it has none.
    fn get_capacity(&self, node: usize) -> i64 {
        self.predecessors[node].get_capacity(self.residual.graph)
    }

    /// The tail of the predecessor arc of `node`.
    fn get_tail(&self, node: usize) -> usize {
        self.residual.graph.edges[self.predecessors[node].from as usize].head as usize
    }

    /// Replaces each saturated arc of `path` by a parallel arc of the same cost. It returns false
    /// if one has no replacement.
    fn replace_saturated_arcs(&mut self, path: &[u32]) -> Result<bool> {
        for node in path.iter().map(|&node| node as usize) {
            if self.get_capacity(node) == 0 {
                let (cost, mut parallel_arc) = (self.predecessors[node].cost, None);
                self.work += self.residual.visit_arcs(self.get_tail(node), |head, arc| {
                    if head == node && arc.cost <= cost {
                        parallel_arc = Some(arc);
                    }
                })?;
                let Some(arc) = parallel_arc else { return Ok(false) };
                self.predecessors[node] = arc;
            }
        }
        Ok(true)
    }
}
