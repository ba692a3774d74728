//! Two textbook algorithms on a sparse directed graph over the categories and the sink.

use std::collections::VecDeque;
use std::ops::Range;

use crate::Result;
use crate::numeric::get_potential_grid;
use crate::runtime::try_vec;
use crate::simd::{WORD, iter_set_bits};

/// The Bellman-Ford algorithm gives up after this many relaxations for each arc and node.
const MAX_RELAXATIONS_PER_ARC: usize = 64;

/// Arcs with one tail, whose heads lie in one word of a mask.
pub(crate) trait ArcSet {
    fn tail(&self) -> usize;

    /// The index of the word, and its bits.
    fn heads(&self) -> (usize, u64);
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arc {
    pub tail: u32,
    pub head: u32,
    pub weight: f64,
}

impl ArcSet for Arc {
    #[inline(always)]
    fn tail(&self) -> usize {
        self.tail as usize
    }

    #[inline(always)]
    fn heads(&self) -> (usize, u64) {
        (self.head as usize / WORD, 1 << (self.head as usize % WORD))
    }
}

/// A node's outgoing arcs, and its state in Tarjan's algorithm.
#[derive(Clone, Copy, Default)]
struct Node {
    start: u32,
    end: u32,
    next_arc: u32,
    /// The order of discovery.
    index: u32,
    low_link: u32,
    /// The parent in the depth-first search, and then the root of the node's component.
    link: u32,
}

/// The state in Tarjan's algorithm of the nodes of one word.
#[derive(Clone, Copy, Default)]
struct NodeWord {
    discovered: u64,
    on_stack: u64,
    /// The least index among the nodes on the stack.
    min_index: u32,
}

/// A graph with its strongly connected components.
pub(crate) struct Digraph<'a, A> {
    /// Sorted by tail.
    arcs: &'a [A],
    nodes: Vec<Node>,
    /// The nodes, with their components in reverse topological order.
    order: Vec<u32>,
}

impl<'a, A: ArcSet> Digraph<'a, A> {
    pub fn new(arcs: &'a mut [A], node_count: usize) -> Result<Self> {
        if !arcs.is_sorted_by_key(A::tail) {
            arcs.sort_unstable_by_key(A::tail);
        }
        let (mut nodes, mut start) = (try_vec(Node::default(), node_count)?, 0);
        for run in arcs.chunk_by(|a, b| a.tail() == b.tail()) {
            let end = start + run.len() as u32;
            nodes[run[0].tail()] = Node { start, end, next_arc: start, ..Node::default() };
            start = end;
        }
        let mut graph = Self { arcs, nodes, order: try_vec(0, node_count)? };
        graph.find_components();
        Ok(graph)
    }

    fn get_span(&self, node: usize) -> Range<usize> {
        self.nodes[node].start as usize..self.nodes[node].end as usize
    }

    pub fn get_arcs(&self, node: usize) -> &[A] {
        &self.arcs[self.get_span(node)]
    }

    /// The node that represents the component of `node`.
    #[inline(always)]
    pub fn get_root(&self, node: usize) -> usize {
        self.nodes[node].link as usize
    }

    /// The nodes of each component.
    pub fn iter_components(&self) -> impl Iterator<Item = &[u32]> {
        self.order.chunk_by(|&a, &b| self.get_root(a as usize) == self.get_root(b as usize))
    }

    /// For each node, the length of the longest path that ends in its component. Arcs within a
    /// component have no length, and `get_length` takes the tail and the head of each other arc.
    pub fn find_longest_paths(&self, get_length: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let mut lengths = vec![0.0f64; self.nodes.len()];
        for tail in self.order.iter().rev().map(|&node| node as usize) {
            lengths[tail] = lengths[self.get_root(tail)];
            for (word, mask) in self.get_arcs(tail).iter().map(A::heads) {
                for head in iter_set_bits(mask, word) {
                    let root = self.get_root(head);
                    if root != self.get_root(tail) {
                        lengths[root] = lengths[root].max(lengths[tail] + get_length(tail, head));
                    }
                }
            }
        }
        lengths
    }

    /// A level for each node that is equal around every cycle, and never falls along an arc. It
    /// rises along each arc on no cycle, unless that arc touches the last node.
    pub fn compute_levels(&self) -> Vec<f64> {
        self.find_longest_paths(|tail, head| f64::from(tail.max(head) + 1 < self.nodes.len()))
    }

    /// Tarjan's algorithm, which takes the heads of an arc set at once.
    fn find_components(&mut self) {
        let Self { arcs, nodes, order } = self;
        let mut words = vec![NodeWord::default(); nodes.len().div_ceil(WORD)];
        // Finished nodes fill `order` from the front, and the stack grows from the back.
        let (mut finished_count, mut top, mut discovered_count) = (0, nodes.len(), 0);
        for root in 0..nodes.len() {
            let mut node = root;
            while finished_count < discovered_count
                || words[root / WORD].discovered >> (root % WORD) & 1 == 0
            {
                let (word, bit) = (&mut words[node / WORD], 1 << (node % WORD));
                if word.discovered & bit == 0 {
                    let index = discovered_count as u32;
                    (nodes[node].index, nodes[node].low_link) = (index, index);
                    word.min_index = if word.on_stack == 0 { index } else { word.min_index };
                    (word.discovered, word.on_stack) = (word.discovered | bit, word.on_stack | bit);
                    (discovered_count, top) = (discovered_count + 1, top - 1);
                    order[top] = node as u32;
                }
                let Node { next_arc, end, index, low_link, link: parent, .. } = nodes[node];
                if next_arc < end {
                    let (word, heads) = arcs[next_arc as usize].heads();
                    let NodeWord { discovered, on_stack, min_index } = words[word];
                    if let Some(head) = iter_set_bits(heads & !discovered, word).next() {
                        nodes[head].link = node as u32;
                        node = head;
                        continue;
                    }
                    if min_index < low_link {
                        let heads = iter_set_bits(heads & on_stack, word);
                        nodes[node].low_link =
                            heads.map(|head| nodes[head].index).fold(low_link, u32::min);
                    }
                    nodes[node].next_arc += 1;
                    continue;
                }
                if low_link < index {
                    nodes[parent as usize].low_link = nodes[parent as usize].low_link.min(low_link);
                }
                while low_link == index && words[node / WORD].on_stack & bit != 0 {
                    let member = order[top] as usize;
                    words[member / WORD].on_stack &= !(1 << (member % WORD));
                    (nodes[member].link, order[finished_count]) = (node as u32, member as u32);
                    (finished_count, top) = (finished_count + 1, top + 1);
                }
                node = parent as usize;
            }
        }
    }
}

impl Digraph<'_, Arc> {
    pub(super) fn is_on_cycle(&self, arc: &Arc) -> bool {
        self.get_root(arc.tail as usize) == self.get_root(arc.head as usize)
    }

    pub(super) fn has_negative_arc_on_cycle(&self) -> bool {
        self.arcs.iter().any(|arc| arc.weight < 0.0 && self.is_on_cycle(arc))
    }

    /// The least potentials in `0..=max_potential` with `weight + offset + potential[head] -
    /// potential[tail] >= 0` on every arc, by the Bellman-Ford algorithm. It returns `None` if it
    /// finds a negative cycle, or reaches its work limit.
    pub(super) fn find_potentials(&self, offset: f64, max_potential: f64) -> Option<Vec<f64>> {
        // Weights are rounded down to a grid on which all sums up to `max_potential` are exact.
        let grid = get_potential_grid(max_potential);
        let quantize = |weight: f64| {
            // The quotient of a tiny negative weight may underflow to zero.
            let max_steps = if weight < 0.0 { -1.0 } else { f64::INFINITY };
            (weight.min(max_potential) / grid).floor().min(max_steps) * grid
        };
        let weights: Vec<_> = self.arcs.iter().map(|arc| quantize(arc.weight + offset)).collect();
        let node_count = self.nodes.len();
        let (mut potentials, mut parents) = (vec![0.0; node_count], vec![usize::MAX; node_count]);
        let mut queue = VecDeque::from_iter(self.order.iter().rev().map(|&node| node as usize));
        let (mut is_queued, mut scan_count) = (vec![true; node_count], 0usize);
        let mut work_limit = MAX_RELAXATIONS_PER_ARC * (self.arcs.len() + node_count);
        while let Some(tail) = queue.pop_front() {
            (is_queued[tail], scan_count) = (false, scan_count + 1);
            work_limit = work_limit.checked_sub(1 + self.get_span(tail).len())?;
            if scan_count.is_multiple_of(2 * node_count) && has_cycle(&parents) {
                return None;
            }
            for index in self.get_span(tail) {
                let (head, potential) =
                    (self.arcs[index].head as usize, potentials[tail] - weights[index]);
                if potential > potentials[head] {
                    (potentials[head], parents[head]) = (potential, tail);
                    if potential > max_potential {
                        return None;
                    }
                    if !std::mem::replace(&mut is_queued[head], true) {
                        queue.push_back(head);
                    }
                }
            }
        }
        Some(potentials)
    }
}

/// Whether following `parents` leads into a cycle. In the Bellman-Ford algorithm it is negative.
fn has_cycle(parents: &[usize]) -> bool {
    let mut visitors = vec![None; parents.len()];
    (0..parents.len()).any(|start| {
        let mut node = start;
        while let Some(visitor @ None) = visitors.get_mut(node) {
            (*visitor, node) = (Some(start), parents[node]);
        }
        visitors.get(node) == Some(&Some(start))
    })
}
