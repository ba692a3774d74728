//! Shortest augmenting paths that may start at a row or at a column.
//!
//! The prices from a coarser level are too low in some regions and too high in others. A search from
//! a row repairs the first kind within its region, but needs the whole graph for the second, and a
//! search from a column does the opposite. So every node that lacks flow searches under a work limit
//! that grows from pass to pass, and the cheaper search succeeds first.
//!
//! Both sides have prices, and the reduced cost of an edge is its cost plus both. The sink has the
//! price 0 and absorbs any imbalance, so it ends a path and is never scanned.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{COLUMNS, Graph, ROWS};
use crate::Result;
use crate::model::context::Context;
use crate::numeric::TieBreaker;
use crate::runtime::{InterruptPoller, try_vec};

/// The number of arcs that a search may relax in the first pass, and its factor from pass to pass.
const INITIAL_WORK_LIMIT: usize = 256;
const WORK_LIMIT_GROWTH: usize = 4;

/// Sources are shuffled in runs of this length, which breaks ties at random and keeps their locality.
const SHUFFLED_SOURCE_COUNT: usize = 64;

/// The bounds on the flow of a node.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub lower: u32,
    pub upper: u32,
}

impl Limits {
    /// The flow that is optimal at `price`, or the least if there is a choice.
    #[inline(always)]
    fn get_demand(self, price: f64) -> u32 {
        if price > 0.0 { self.upper } else { self.lower }
    }
}

/// The nodes of each side that searches from one side have reached without finding a path.
pub(super) struct Cut {
    pub source_side: usize,
    pub is_reached: [Vec<bool>; 2],
}

#[derive(Clone, Copy)]
struct Label {
    price: f64,
    distance: f64,
}

/// Where a path ends.
#[derive(Clone, Copy)]
struct Target {
    distance: f64,
    side: usize,
    node: usize,
    capacity: u32,
}

/// How a search ends.
#[derive(Clone, Copy)]
enum Outcome {
    Found(Target),
    /// Every node within `distance` was scanned.
    WorkLimitReached {
        distance: f64,
    },
    /// No augmenting path exists.
    Exhausted,
}

/// Augments the flow of `graph` until every node has its demand, and returns a cut if that fails.
/// No reduced cost may be negative, and none of an edge with flow positive, beyond rounding.
pub(super) fn augment_flow(
    graph: &mut Graph,
    limits: &[Vec<Limits>; 2],
    prices: &mut [Vec<f64>; 2],
    mut tie_breaker: TieBreaker,
    context: Context,
) -> Result<Option<Cut>> {
    let (search, mut sources) = (&mut Search::new(graph, limits, prices)?, Vec::new());
    for side in [ROWS, COLUMNS] {
        let nodes = (0..prices[side].len()).map(|node| (side, node));
        sources.try_reserve(nodes.len())?;
        sources.extend(nodes.filter(|&(side, node)| search.get_deficit(side, node) > 0));
    }
    sources.chunks_mut(SHUFFLED_SOURCE_COUNT).for_each(|sources| tie_breaker.shuffle(sources));
    let (mut poller, mut work_limit) = (InterruptPoller::new(context.runtime), INITIAL_WORK_LIMIT);
    let (mut cut, mut failed_work) = (None, 0);
    while !sources.is_empty() && cut.is_none() {
        for &(side, source) in &sources {
            while search.get_deficit(side, source) > 0 && failed_work <= search.graph.edge_count() {
                let (outcome, work) = search.run_dijkstra(side, source, work_limit);
                poller.tick(work)?;
                if let Outcome::Exhausted = outcome {
                    search.extend_cut(side, &mut cut)?;
                    failed_work += work;
                }
                search.update_prices(side, outcome);
                let Outcome::Found(target) = outcome else { break };
                search.augment(side, source, target);
            }
        }
        sources.retain(|&(side, node)| search.get_deficit(side, node) > 0);
        work_limit = work_limit.saturating_mul(WORK_LIMIT_GROWTH);
    }
    context.record(|stats| stats.augmentation_count += search.augmentation_count);
    for (prices, labels) in prices.iter_mut().zip(&search.labels) {
        prices.iter_mut().zip(labels).for_each(|(price, label)| *price = label.price);
    }
    Ok(cut)
}

/// The state of the searches. In each, the side of the source is *near* and the other is *far*.
struct Search<'a> {
    graph: &'a mut Graph,
    limits: &'a [Vec<Limits>; 2],
    labels: [Vec<Label>; 2],
    /// For each node, the arc of the other side through which it was reached.
    predecessors: [Vec<u32>; 2],
    /// The nodes whose distance the current search has set.
    reached: [Vec<u32>; 2],
    /// Far nodes whose distance is final. Ties skip the heap, so they are searched breadth-first.
    queue: Vec<u32>,
    /// The bits of a distance, which sort as it does, above those of a node.
    frontier: BinaryHeap<Reverse<u128>>,
    /// The side and the index of each arc of a path.
    path: Vec<(usize, u32)>,
    augmentation_count: usize,
}

impl<'a> Search<'a> {
    fn new(
        graph: &'a mut Graph,
        limits: &'a [Vec<Limits>; 2],
        prices: &[Vec<f64>; 2],
    ) -> Result<Self> {
        let (labels, predecessors, reached, queue, frontier, path) = Default::default();
        let mut search = Self {
            graph,
            limits,
            labels,
            predecessors,
            reached,
            queue,
            frontier,
            path,
            augmentation_count: 0,
        };
        for (side, prices) in prices.iter().enumerate() {
            search.labels[side].try_reserve_exact(prices.len())?;
            search.labels[side]
                .extend(prices.iter().map(|&price| Label { price, distance: f64::INFINITY }));
            search.predecessors[side] = try_vec(0, prices.len())?;
            search.reached[side].try_reserve_exact(prices.len())?;
        }
        Ok(search)
    }

    #[inline(always)]
    fn get_deficit(&self, side: usize, node: usize) -> u32 {
        let demand = self.limits[side][node].get_demand(self.labels[side][node].price);
        demand.saturating_sub(self.graph.sides[side].counts[node])
    }

    /// Searches from `source` for the nearest target. It also returns the number of relaxed arcs.
    fn run_dijkstra(&mut self, side: usize, source: usize, work_limit: usize) -> (Outcome, usize) {
        let (near, far) = (&self.graph.sides[side], &self.graph.sides[1 - side]);
        let (near_limits, far_limits) = (&self.limits[side][..], &self.limits[1 - side][..]);
        let [near_labels, far_labels] = split_sides(&mut self.labels, side).map(|x| &mut x[..]);
        let [near_predecessors, far_predecessors] = split_sides(&mut self.predecessors, side);
        let [near_reached, far_reached] = split_sides(&mut self.reached, side);
        let Self { queue, frontier, .. } = self;
        let mut target = Target { distance: f64::INFINITY, side, node: source, capacity: 0 };
        let (mut distance, mut work, mut near_count, mut far_count) = (0.0, 0, 0, 0);
        near_labels[source].distance = 0.0;
        near_reached.push(source as u32);
        loop {
            for node in near_reached[near_count..].iter().map(|&node| node as usize) {
                let (price, Limits { lower, upper }) = (near_labels[node].price, near_limits[node]);
                let (count, offset) = (near.counts[node], distance + price);
                // At the price 0, this node can do with less flow.
                if lower < upper
                    && count >= lower + u32::from(node != source)
                    && offset < target.distance
                {
                    target = Target { distance: offset, side, node, capacity: count - lower };
                    if offset <= distance {
                        return (Outcome::Found(target), work);
                    }
                }
                let span = near.spans[node].all();
                work += span.len() + 1;
                for (index, arc) in span.clone().zip(&near.arcs[span]) {
                    let label = &mut far_labels[arc.head as usize];
                    let candidate = (arc.cost + label.price) + offset;
                    let candidate = if candidate > distance { candidate } else { distance };
                    if candidate < label.distance {
                        if label.distance == f64::INFINITY {
                            far_reached.push(arc.head);
                        }
                        (label.distance, far_predecessors[arc.head as usize]) =
                            (candidate, index as u32);
                        if candidate == distance {
                            queue.push(arc.head);
                        } else {
                            frontier.push(Reverse(
                                u128::from(candidate.to_bits()) << 64 | u128::from(arc.head),
                            ));
                        }
                    }
                }
            }
            near_count = near_reached.len();
            if far_count == queue.len() {
                let is_current = |&Reverse(key): &Reverse<u128>| {
                    far_labels[key as u32 as usize].distance.to_bits() == (key >> 64) as u64
                };
                queue.extend(
                    std::iter::from_fn(|| frontier.pop())
                        .find(is_current)
                        .map(|Reverse(key)| key as u32),
                );
            }
            let node = match queue.get(far_count).map(|&node| node as usize) {
                Some(node) if far_labels[node].distance < target.distance => node,
                _ if target.distance < f64::INFINITY => return (Outcome::Found(target), work),
                _ => return (Outcome::Exhausted, work),
            };
            let (price, limits, count) =
                (far_labels[node].price, far_limits[node], far.counts[node]);
            (distance, far_count) = (far_labels[node].distance, far_count + 1);
            if count < limits.upper {
                // This node lacks flow, or can take more at the price 0.
                let demand = limits.get_demand(price);
                let (rise, max_count) =
                    if count < demand { (0.0, demand) } else { (-price, limits.upper) };
                if distance + rise < target.distance {
                    target = Target {
                        distance: distance + rise,
                        side: 1 - side,
                        node,
                        capacity: max_count - count,
                    };
                }
                if rise == 0.0 {
                    return (Outcome::Found(target), work);
                }
            }
            if work > work_limit {
                return (Outcome::WorkLimitReached { distance }, work);
            }
            for index in far.spans[node].with_flow() {
                let head = far.arcs[index].head;
                if near_labels[head as usize].distance == f64::INFINITY {
                    (near_labels[head as usize].distance, near_predecessors[head as usize]) =
                        (distance, index as u32);
                    near_reached.push(head);
                }
            }
        }
    }

    /// Makes the paths to the scanned nodes tight, and clears the search. After the work limit, that
    /// still shortens the next search from nearby.
    fn update_prices(&mut self, side: usize, outcome: Outcome) {
        let step = match outcome {
            Outcome::Found(Target { distance, .. }) | Outcome::WorkLimitReached { distance } => {
                distance
            }
            Outcome::Exhausted => 0.0,
        };
        for (node_side, sign) in [(side, -1.0), (1 - side, 1.0)] {
            let (counts, limits) = (&self.graph.sides[node_side].counts, &self.limits[node_side]);
            for node in self.reached[node_side].drain(..).map(|node| node as usize) {
                let Label { price, distance } = &mut self.labels[node_side][node];
                let (change, Limits { lower, upper }) = (step - *distance, limits[node]);
                *distance = f64::INFINITY;
                if change > 0.0 {
                    *price += sign * change;
                    // Rounding must not take a price past 0, unless the flow is at that bound.
                    let is_bounded =
                        if node_side == side { counts[node] > lower } else { counts[node] < upper };
                    if is_bounded && sign * *price > 0.0 {
                        *price = 0.0;
                    }
                }
            }
        }
        self.queue.clear();
        self.frontier.clear();
    }

    /// Adds the nodes that the last search has reached to `cut`, unless that is from the other side.
    #[cold]
    fn extend_cut(&self, source_side: usize, cut: &mut Option<Cut>) -> Result<()> {
        let cut = match cut {
            Some(cut) => cut,
            None => {
                let [rows, columns] =
                    self.limits.each_ref().map(|limits| try_vec(false, limits.len()));
                cut.insert(Cut { source_side, is_reached: [rows?, columns?] })
            }
        };
        if cut.source_side == source_side {
            for (is_reached, nodes) in cut.is_reached.iter_mut().zip(&self.reached) {
                nodes.iter().for_each(|&node| is_reached[node as usize] = true);
            }
        }
        Ok(())
    }

    /// Sends as much flow as possible along the path that the last search found.
    fn augment(&mut self, side: usize, source: usize, target: Target) {
        if target.side == side || self.get_deficit(target.side, target.node) == 0 {
            self.labels[target.side][target.node].price = 0.0;
        }
        let mut amount = target.capacity.min(self.get_deficit(side, source));
        let (mut node_side, mut node) = (target.side, target.node);
        while (node_side, node) != (side, source) {
            let index = self.predecessors[node_side][node];
            let arc = self.graph.sides[1 - node_side].arcs[index as usize];
            if node_side == side {
                amount = amount.min(self.graph.sides[1 - side].flows[index as usize]);
            }
            self.path.push((1 - node_side, index));
            node = self.graph.sides[node_side].arcs[arc.twin as usize].head as usize;
            node_side = 1 - node_side;
        }
        // Each node gains flow on one arc and loses it on another. In this order, no change moves an
        // arc that is still to change.
        for (arc_side, change) in [(side, amount as i32), (1 - side, -(amount as i32))] {
            for &(_, index) in self.path.iter().filter(|step| step.0 == arc_side && amount > 0) {
                self.graph.add_flow(arc_side, index as usize, change);
            }
        }
        self.augmentation_count += 1;
        self.path.clear();
    }
}

/// The values of `side`, and those of the other side.
fn split_sides<T>([rows, columns]: &mut [T; 2], side: usize) -> [&mut T; 2] {
    if side == ROWS { [rows, columns] } else { [columns, rows] }
}
