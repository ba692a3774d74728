//! Exact negative-cycle detection: Bellman-Ford with a FIFO queue and Tarjan's subtree disassembly.
//!
//! Distances are compared as float intervals, and exactly only where the intervals overlap.

use std::collections::VecDeque;
use std::iter::successors;
use std::rc::Rc;

use super::exact::FixedPoint;
use crate::numeric::bound_sum;
use crate::runtime::InterruptPoller;
use crate::{Result, Runtime};

/// The weight of an arc, as two finite floats whose exact sum it is.
pub(super) type Weight = [f64; 2];

/// Returns the nodes of a negative cycle in order, if the graph has one.
///
/// `get_weight(tail, head)` is `None` for a missing arc. There must be no loops.
pub(super) fn find_negative_cycle(
    node_count: usize,
    get_weight: impl Fn(usize, usize) -> Option<Weight>,
    runtime: Runtime,
) -> Result<Option<Vec<usize>>> {
    let rounded_weights = round_weights(node_count, &get_weight)?;
    let mut tree = ShortestPathTree::new(node_count);
    let mut distances = vec![Distance::default(); node_count];
    let mut queue = VecDeque::from_iter(0..node_count);
    let mut is_queued = vec![true; node_count];
    let mut poller = InterruptPoller::new(runtime);
    while let Some(tail) = queue.pop_front() {
        is_queued[tail] = false;
        if !tree.contains(tail) {
            continue;
        }
        poller.tick(node_count)?;
        let base = Rc::clone(distances[tail].evaluate(|parent| get_weight(parent, tail)));
        let rounded_base = base.to_f64();
        let arcs = rounded_weights[tail * node_count..].iter().zip(&mut distances).enumerate();
        for (head, (&weight, distance)) in arcs {
            let (lower, upper) = bound_sum(rounded_base, weight);
            if lower >= distance.upper || weight.is_nan() {
                continue;
            }
            let mut candidate = Distance { lower, upper, base: Rc::clone(&base), tail: Some(tail) };
            let get_last_weight = |parent| get_weight(parent, head);
            let is_shorter = upper < distance.lower
                || candidate.evaluate(get_last_weight) < distance.evaluate(get_last_weight);
            if !is_shorter {
                continue;
            }
            tree.remove_subtree(head);
            // If `tail` was a descendant of `head`, the tree path and this arc form a cycle.
            if !tree.contains(tail) {
                return Ok(Some(tree.get_path(head, tail)));
            }
            tree.insert_leaf(head, tail);
            *distance = candidate;
            if !std::mem::replace(&mut is_queued[head], true) {
                queue.push_back(head);
            }
        }
    }
    Ok(None)
}

/// Returns the adjacency matrix of rounded weights, with NaN for a missing arc.
fn round_weights(
    node_count: usize,
    get_weight: impl Fn(usize, usize) -> Option<Weight>,
) -> Result<Vec<f64>> {
    let mut weights = Vec::new();
    weights.try_reserve_exact(node_count * node_count)?;
    for tail in 0..node_count {
        let round_weight = |head| get_weight(tail, head).map_or(f64::NAN, |[a, b]| a + b);
        weights.extend((0..node_count).map(round_weight));
    }
    Ok(weights)
}

/// The length of a path, whose exact value is computed on demand.
#[derive(Clone, Default)]
struct Distance {
    lower: f64,
    upper: f64,
    /// The exact length of the path to `tail`, or of the whole path if that is `None`.
    base: Rc<FixedPoint>,
    /// The tail of the last arc, until its weight is added to `base`.
    tail: Option<usize>,
}

impl Distance {
    fn evaluate(&mut self, get_last_weight: impl Fn(usize) -> Option<Weight>) -> &Rc<FixedPoint> {
        if let Some(weight) = self.tail.take().and_then(get_last_weight) {
            self.base = Rc::new(FixedPoint::clone(&self.base).add_terms(weight));
        }
        &self.base
    }
}

/// A tree stored as a circular doubly linked list in preorder. Its root is an extra node, with an
/// arc of weight zero to every other.
struct ShortestPathTree {
    parents: Vec<usize>,
    /// Zero for the root, and for a node that is not in the tree.
    depths: Vec<usize>,
    next: Vec<usize>,
    previous: Vec<usize>,
}

impl ShortestPathTree {
    fn new(node_count: usize) -> Self {
        let (root, len) = (node_count, node_count + 1);
        Self {
            parents: vec![root; len],
            depths: (0..len).map(|node| usize::from(node != root)).collect(),
            next: (0..len).map(|node| (node + 1) % len).collect(),
            previous: (0..len).map(|node| (node + len - 1) % len).collect(),
        }
    }

    fn contains(&self, node: usize) -> bool {
        self.depths[node] > 0
    }

    /// Removes `node` and its descendants, if it is in the tree. They keep their `parents`.
    fn remove_subtree(&mut self, node: usize) {
        let depth = std::mem::take(&mut self.depths[node]);
        if depth > 0 {
            let mut successor = self.next[node];
            while self.depths[successor] > depth {
                self.depths[successor] = 0;
                successor = self.next[successor];
            }
            self.link_nodes(self.previous[node], successor);
        }
    }

    fn insert_leaf(&mut self, node: usize, parent: usize) {
        (self.parents[node], self.depths[node]) = (parent, self.depths[parent] + 1);
        self.link_nodes(node, self.next[parent]);
        self.link_nodes(parent, node);
    }

    fn link_nodes(&mut self, first: usize, second: usize) {
        (self.next[first], self.previous[second]) = (second, first);
    }

    /// Returns the nodes from `ancestor` down to `descendant`, inclusive.
    fn get_path(&self, ancestor: usize, descendant: usize) -> Vec<usize> {
        let get_parent = |&node: &usize| (node != ancestor).then(|| self.parents[node]);
        let mut path: Vec<_> = successors(Some(descendant), get_parent).collect();
        path.reverse();
        path
    }
}
