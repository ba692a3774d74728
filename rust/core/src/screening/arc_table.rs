//! The residual graph over the categories, as a table of the cheapest arc of each pair (Tokuyama and
//! Nakano 1995). An arc moves an assigned row to another of its edges.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::growing_graph::GrowingGraph;
use crate::flow::Graph;
use crate::runtime::{InterruptPoller, try_vec};
use crate::simd::PairTable;
use crate::{Result, Runtime};

/// A row leaves the edge `from` for its edge `to`, which costs `cost` more.
#[derive(Clone, Copy)]
pub(super) struct Arc {
    pub cost: f64,
    pub from: u32,
    pub to: u32,
}

/// The order of a max-heap whose top is the cheapest arc.
impl Ord for Arc {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        other.cost.partial_cmp(&self.cost).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Arc {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    #[inline(always)]
    fn le(&self, other: &Self) -> bool {
        other.cost <= self.cost
    }
}

impl PartialEq for Arc {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Arc {}

/// The arcs of one pair. One whose row has left is discarded when it would be the cheapest.
#[derive(Clone, Default)]
struct ArcQueue {
    heap: BinaryHeap<Arc>,
    /// The arcs that were added since the cheapest was last needed. For most pairs it never is.
    unordered: Vec<Arc>,
}

impl ArcQueue {
    #[inline(always)]
    fn find_cheapest(&mut self, graph: &GrowingGraph) -> Result<Option<Arc>> {
        if self.heap.capacity() < self.unordered.len() {
            self.unordered.try_reserve(self.heap.len())?;
            self.unordered.extend(self.heap.drain());
            self.heap = std::mem::take(&mut self.unordered).into();
        } else if !self.unordered.is_empty() {
            self.heap.try_reserve(self.unordered.len())?;
            self.heap.extend(self.unordered.drain(..).filter(|arc| graph.get_flow(arc.from) > 0));
        }
        while self.heap.peek().is_some_and(|arc| graph.get_flow(arc.from) == 0) {
            self.heap.pop();
        }
        Ok(self.heap.peek().copied())
    }

    #[inline(always)]
    fn find_min_cost(&mut self, graph: &GrowingGraph) -> Result<f64> {
        Ok(self.find_cheapest(graph)?.map_or(f64::INFINITY, |arc| arc.cost))
    }

    #[inline(always)]
    fn push(&mut self, arc: Arc, min_cost: &mut f64) -> Result<()> {
        self.unordered.try_reserve(1)?;
        self.unordered.push(arc);
        *min_cost = if arc.cost < *min_cost { arc.cost } else { *min_cost };
        Ok(())
    }
}

pub(super) struct ArcTable<'a> {
    pub graph: GrowingGraph<'a>,
    /// The least of each pair's cheapest arc and its threshold.
    pub costs: PairTable,
    /// No pruned move costs less than these.
    thresholds: PairTable,
    queues: Vec<ArcQueue>,
}

impl<'a> ArcTable<'a> {
    pub fn new(graph: &'a mut Graph, thresholds: PairTable, runtime: Runtime) -> Result<Self> {
        let (node_count, mut costs) = (thresholds.category_count(), thresholds.clone());
        let (mut queues, mut poller) =
            (try_vec(ArcQueue::default(), node_count.pow(2))?, InterruptPoller::new(runtime));
        for (from, (own, &flow)) in graph.edges.iter().zip(&graph.flow).enumerate() {
            if flow > 0 {
                let (tail, row) = (own.head as usize, graph.rows[own.row as usize]);
                let (costs, queues) = (&mut costs[tail], &mut queues[tail * node_count..]);
                poller.tick(row.span().len())?;
                for to in row.iter_other_edges(from) {
                    let (other, from) = (graph.edges[to], from as u32);
                    let arc = Arc { cost: other.cost - own.cost, from, to: to as u32 };
                    queues[other.head as usize].push(arc, &mut costs[other.head as usize])?;
                }
            }
        }
        Ok(Self { graph: GrowingGraph::new(graph), costs, thresholds, queues })
    }

    /// The cheapest arc of a pair, unless a pruned move may be cheaper.
    #[inline]
    pub fn find_arc(&mut self, tail: usize, head: usize) -> Result<Option<Arc>> {
        let queue = &mut self.queues[tail * self.costs.category_count() + head];
        Ok(queue.find_cheapest(&self.graph)?.filter(|arc| arc.cost <= self.thresholds[tail][head]))
    }

    pub fn set_threshold(&mut self, tail: usize, head: usize, threshold: f64) -> Result<()> {
        self.thresholds[tail][head] = threshold;
        let queue = &mut self.queues[tail * self.costs.category_count() + head];
        self.costs[tail][head] = queue.find_min_cost(&self.graph)?.min(threshold);
        Ok(())
    }

    /// Sends `amount` units of flow along `arc`.
    #[inline]
    pub fn augment(&mut self, Arc { from, to, .. }: Arc, amount: i64) -> Result<()> {
        self.graph.move_flow(from, to, amount);
        if self.graph.get_flow(from) == 0 {
            self.remove_arcs(from)?;
        }
        if self.graph.get_flow(to) == amount { self.insert_arcs(to) } else { Ok(()) }
    }

    /// Adds an edge from `row` to `head`.
    pub fn add_edge(&mut self, row: usize, (head, cost): (usize, f64)) -> Result<()> {
        let to = self.graph.add_edge(row, (head, cost))?;
        let Self { graph, costs, queues, .. } = self;
        for (from, own) in graph.iter_edges(row).filter(|&(from, _)| graph.get_flow(from) > 0) {
            let (tail, arc) = (own.head as usize, Arc { cost: cost - own.cost, from, to });
            queues[tail * costs.category_count() + head].push(arc, &mut costs[tail][head])?;
        }
        Ok(())
    }

    /// Records that the edge `from` has begun to carry flow.
    #[inline(always)]
    fn insert_arcs(&mut self, from: u32) -> Result<()> {
        let (own, node_count) = (self.graph.get_edge(from), self.costs.category_count());
        let tail = own.head as usize;
        let (costs, queues) = (&mut self.costs[tail], &mut self.queues[tail * node_count..]);
        for (to, other) in self.graph.iter_edges(own.row as usize).filter(|&(to, _)| to != from) {
            let (head, arc) = (other.head as usize, Arc { cost: other.cost - own.cost, from, to });
            queues[head].push(arc, &mut costs[head])?;
        }
        Ok(())
    }

    /// Records that the edge `from` no longer carries flow.
    #[inline(always)]
    fn remove_arcs(&mut self, from: u32) -> Result<()> {
        let (own, node_count) = (self.graph.get_edge(from), self.costs.category_count());
        let tail = own.head as usize;
        let (costs, queues) = (&mut self.costs[tail], &mut self.queues[tail * node_count..]);
        for (to, other) in self.graph.iter_edges(own.row as usize) {
            let head = other.head as usize;
            if (to != from) & (other.cost - own.cost <= costs[head]) {
                costs[head] =
                    queues[head].find_min_cost(&self.graph)?.min(self.thresholds[tail][head]);
            }
        }
        Ok(())
    }
}
