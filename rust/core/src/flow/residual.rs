//! The residual graph over the categories. An arc moves an assigned row to another of its edges.
//!
//! A category with few rows lists them. One with many keeps a heap of arcs for each neighbor, so a
//! search relaxes only the cheapest arc to each.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::Graph;
use crate::numeric::TieBreaker;
use crate::runtime::InterruptPoller;
use crate::{Result, Runtime};

/// A category with more rows than this gets heaps, once a search reaches it.
const MAX_LISTED_ROWS: usize = 24;

/// The index of no edge.
const EMPTY: u32 = u32::MAX;

/// A row leaves the edge `from` for its edge `to`, which costs `cost` more.
#[derive(Clone, Copy, Debug)]
pub(super) struct ResidualArc {
    pub cost: f64,
    pub from: u32,
    pub to: u32,
}

pub(super) const NO_ARC: ResidualArc = ResidualArc { cost: f64::INFINITY, from: EMPTY, to: EMPTY };

impl ResidualArc {
    /// The flow that the arc can take. It is zero for [`NO_ARC`].
    #[inline(always)]
    pub fn get_capacity(&self, graph: &Graph) -> i64 {
        let is_saturated = || {
            graph.unit_capacity_row_count > 0
                && graph.is_saturated(graph.edges[self.to as usize].row as usize, self.to as usize)
        };
        graph.flow.get(self.from as usize).map_or(0, |&flow| if is_saturated() { 0 } else { flow })
    }
}

/// The order of a max-heap whose top is the cheapest arc.
impl Ord for ResidualArc {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        other.cost.partial_cmp(&self.cost).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for ResidualArc {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ResidualArc {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ResidualArc {}

/// The cheapest arc to one neighbor. The others are in a heap of their own, so that a search reads
/// contiguous memory.
struct Neighbor {
    cheapest: ResidualArc,
    category: u32,
    heap: u32,
}

enum Adjacency {
    /// The edges into the category that carry flow.
    Edges(Vec<u32>),
    Neighbors(Vec<Neighbor>),
}

pub(super) struct ResidualGraph<'a> {
    pub(super) graph: &'a mut Graph,
    adjacency: Vec<Adjacency>,
    heaps: Vec<BinaryHeap<ResidualArc>>,
    /// The index of each category among the neighbors of the category that is being updated.
    neighbor_indices: Vec<u32>,
    poller: InterruptPoller<'a>,
}

impl<'a> ResidualGraph<'a> {
    pub(super) fn new(
        graph: &'a mut Graph,
        node_count: usize,
        tie_breaker: &mut TieBreaker,
        runtime: Runtime<'a>,
    ) -> Result<Self> {
        let capacity = 2 * (graph.rows.len() / node_count.max(1));
        let mut lists: Vec<Vec<u32>> = vec![Vec::new(); node_count];
        for row in (0..graph.rows.len()).filter(|&row| graph.rows[row].span().len() > 1) {
            for edge in graph.iter_assigned(row) {
                let list = &mut lists[graph.edges[edge].head as usize];
                list.try_reserve(if list.is_empty() { capacity } else { 1 })?;
                list.push(edge as u32);
            }
        }
        lists.iter_mut().for_each(|list| tie_breaker.shuffle(list));
        Ok(Self {
            graph,
            adjacency: lists.into_iter().map(Adjacency::Edges).collect(),
            heaps: Vec::new(),
            neighbor_indices: Vec::new(),
            poller: InterruptPoller::new(runtime),
        })
    }

    /// Visits arcs out of `category` with their heads, the cheapest to each head among them, and
    /// returns their number.
    #[inline(always)]
    pub(super) fn visit_arcs(
        &mut self,
        category: usize,
        mut visit: impl FnMut(usize, ResidualArc),
    ) -> Result<usize> {
        self.convert_long_list(category)?;
        let arc_count = match &self.adjacency[category] {
            Adjacency::Edges(edges) => {
                let mut arc_count = 0;
                for &edge in edges {
                    for (head, arc) in iter_row_arcs(self.graph, edge) {
                        visit(head, arc);
                        arc_count += 1;
                    }
                }
                arc_count
            }
            Adjacency::Neighbors(neighbors) => {
                for neighbor in neighbors {
                    visit(neighbor.category as usize, neighbor.cheapest);
                }
                neighbors.len()
            }
        };
        self.poller.tick(arc_count).map(|()| arc_count)
    }

    /// Sends `amount` units of flow along `arc`.
    pub(super) fn augment(&mut self, arc: ResidualArc, amount: i64) -> Result<()> {
        let (from, to) = (arc.from as usize, arc.to as usize);
        // Removing a row from a list takes a pass over it.
        self.convert_long_list(self.graph.edges[from].head as usize)?;
        self.graph.flow[from] -= amount;
        self.graph.flow[to] += amount;
        if self.graph.flow[from] == 0 {
            self.remove_arcs(arc.from)?;
        }
        let row = self.graph.edges[from].row as usize;
        if row < self.graph.unit_capacity_row_count {
            self.redirect_arcs(row, arc)?;
        }
        if self.graph.flow[to] == amount { self.insert_arcs(arc.to) } else { Ok(()) }
    }

    /// After a unit of `row` has taken `arc`, its other units can move to the edge that it left,
    /// and no longer to the one that it reached.
    fn redirect_arcs(&mut self, row: usize, arc: ResidualArc) -> Result<()> {
        for edge in self.graph.rows[row].span().filter(|&edge| edge != arc.to as usize) {
            if self.graph.flow[edge] > 0 {
                let category = self.graph.edges[edge].head as usize;
                self.pop_saturated_arcs(category, |cheapest| cheapest.to == arc.to);
                self.push_to_heaps(category, &[edge as u32], |new| new.to == arc.from)?;
            }
        }
        Ok(())
    }

    /// Records that `edge` has begun to carry flow.
    fn insert_arcs(&mut self, edge: u32) -> Result<()> {
        let category = self.graph.edges[edge as usize].head as usize;
        match &mut self.adjacency[category] {
            Adjacency::Edges(edges) => {
                edges.push(edge);
                Ok(())
            }
            Adjacency::Neighbors(_) => self.push_to_heaps(category, &[edge], |_| true),
        }
    }

    /// Records that `edge` no longer carries flow.
    fn remove_arcs(&mut self, edge: u32) -> Result<()> {
        let category = self.graph.edges[edge as usize].head as usize;
        if let Adjacency::Edges(edges) = &mut self.adjacency[category]
            && let Some(index) = edges.iter().position(|&other| other == edge)
        {
            edges.swap_remove(index);
        }
        self.pop_saturated_arcs(category, |cheapest| cheapest.from == edge);
        Ok(())
    }

    /// Replaces each cheapest arc out of `category` that `is_saturated`. Arcs that lie deeper in a
    /// heap are discarded when they reach the top.
    #[inline(always)]
    fn pop_saturated_arcs(&mut self, category: usize, is_saturated: impl Fn(&ResidualArc) -> bool) {
        let Adjacency::Neighbors(neighbors) = &mut self.adjacency[category] else { return };
        for neighbor in neighbors.iter_mut().filter(|next| is_saturated(&next.cheapest)) {
            let heap = self.heaps.get_mut(neighbor.heap as usize);
            let mut arcs = heap.into_iter().flat_map(|heap| std::iter::from_fn(|| heap.pop()));
            neighbor.cheapest = arcs.find(|arc| arc.get_capacity(self.graph) > 0).unwrap_or(NO_ARC);
        }
    }

    #[inline(always)]
    fn convert_long_list(&mut self, category: usize) -> Result<()> {
        match &mut self.adjacency[category] {
            Adjacency::Edges(edges) if edges.len() > MAX_LISTED_ROWS => {
                let edges = std::mem::take(edges);
                self.adjacency[category] = Adjacency::Neighbors(Vec::new());
                self.push_to_heaps(category, &edges, |_| true)
            }
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn push_to_heaps(
        &mut self,
        category: usize,
        edges: &[u32],
        is_new: impl Fn(&ResidualArc) -> bool,
    ) -> Result<()> {
        self.neighbor_indices.resize(self.adjacency.len(), EMPTY);
        let Adjacency::Neighbors(neighbors) = &mut self.adjacency[category] else { return Ok(()) };
        for (index, neighbor) in neighbors.iter().enumerate() {
            self.neighbor_indices[neighbor.category as usize] = index as u32;
        }
        for &edge in edges {
            let arcs = iter_row_arcs(self.graph, edge);
            neighbors.try_reserve(arcs.len())?;
            self.poller.tick(arcs.len())?;
            for (head, mut arc) in arcs {
                // The index may be left over from another category.
                match neighbors.get_mut(self.neighbor_indices[head] as usize) {
                    _ if head == category || arc.cost == f64::INFINITY || !is_new(&arc) => {}
                    Some(neighbor) if neighbor.category as usize == head => {
                        if arc.cost < neighbor.cheapest.cost {
                            std::mem::swap(&mut arc, &mut neighbor.cheapest);
                        }
                        if arc.from != EMPTY {
                            if neighbor.heap == EMPTY {
                                neighbor.heap = self.heaps.len() as u32;
                                self.heaps.push(BinaryHeap::new());
                            }
                            let heap = &mut self.heaps[neighbor.heap as usize];
                            heap.try_reserve(1)?;
                            heap.push(arc);
                        }
                    }
                    _ => {
                        self.neighbor_indices[head] = neighbors.len() as u32;
                        neighbors.push(Neighbor {
                            cheapest: arc,
                            category: head as u32,
                            heap: EMPTY,
                        });
                    }
                }
            }
        }
        Ok(())
    }
}

/// The head and the arc of each move of the row that is assigned to `edge`, its self-loop included.
/// A move to a saturated edge has an infinite cost.
#[inline(always)]
fn iter_row_arcs(graph: &Graph, edge: u32) -> impl ExactSizeIterator<Item = (usize, ResidualArc)> {
    let own = graph.edges[edge as usize];
    let span = graph.rows[own.row as usize].span();
    graph.edges[span.clone()].iter().zip(span).map(move |(other, to)| {
        let is_saturated = graph.is_saturated(own.row as usize, to);
        let cost = if is_saturated { f64::INFINITY } else { other.cost - own.cost };
        (other.head as usize, ResidualArc { cost, from: edge, to: to as u32 })
    })
}
