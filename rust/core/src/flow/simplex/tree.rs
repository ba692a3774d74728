//! The spanning tree of the network simplex method, and its pivot.
//!
//! The nodes are the categories, a root, and the rows, in this order. The tree is *strongly
//! feasible* (Cunningham 1976): every node can send flow to the root, so degenerate pivots never
//! cycle. A circular list threads the nodes in preorder. It omits the rows that are leaves, so the
//! time of a pivot depends only on the number of categories.

use std::hint::select_unpredictable;

use crate::Result;
use crate::numeric::{CompensatedSum, REDUCED_COST_ERROR};
use crate::runtime::{try_collect, try_vec};

/// The capacity of an arc that never blocks.
pub(super) const UNBOUNDED: i64 = i64::MAX;

/// The `rank` of a row without children.
const LEAF_RANK: u32 = 1;

/// An arc, seen from one of its ends.
#[derive(Clone, Copy, Default)]
pub(super) struct Arc {
    /// The cost of one unit of flow toward the other end.
    pub cost: f64,
    /// The residual capacity toward the other end.
    pub forward: i64,
    /// The residual capacity from the other end.
    pub backward: i64,
    /// The index of the edge among those of its row. An arc of the root has none.
    pub offset: u32,
}

impl Arc {
    #[inline(always)]
    pub fn reverse(self) -> Self {
        Self { cost: -self.cost, forward: self.backward, backward: self.forward, ..self }
    }

    #[inline(always)]
    fn push(&mut self, amount: i64) {
        (self.forward, self.backward) = (self.forward - amount, self.backward + amount);
    }
}

/// An arc with its two ends.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub tail: usize,
    pub head: usize,
    pub arc: Arc,
}

impl Link {
    #[inline(always)]
    pub fn reverse(self) -> Self {
        Self { tail: self.head, head: self.tail, arc: self.arc.reverse() }
    }
}

#[derive(Clone, Copy)]
struct Node {
    parent: u32,
    /// Twice the number of categories in the subtree, plus one for a row. It grows toward the root.
    rank: u32,
}

pub(super) struct Tree {
    pub root: usize,
    nodes: Vec<Node>,
    /// The arc from each node to its parent.
    pub arcs: Vec<Arc>,
    /// The sum of the costs on the path to the root. Those of leaf rows are not maintained.
    pub potentials: Vec<f64>,
    next: Vec<u32>,
    previous: Vec<u32>,
    /// The last node of each subtree in the thread.
    last: Vec<u32>,
    /// The paths from the tail and the head of the entering arc, up to their common ancestor.
    paths: [Vec<u32>; 2],
}

impl Tree {
    /// A tree in which each category is a child of the root. The rows must then be attached.
    pub fn new(category_count: usize, row_count: usize) -> Result<Self> {
        let (root, thread_len) = (category_count, category_count + 1);
        let len = thread_len + row_count;
        let build_thread =
            |step: usize| try_collect((0..len).map(|node| ((node + step) % thread_len) as u32));
        let mut nodes = try_vec(Node { parent: root as u32, rank: LEAF_RANK }, len)?;
        nodes[..root].fill(Node { parent: root as u32, rank: 2 });
        nodes[root].rank = 2 * thread_len as u32;
        Ok(Self {
            root,
            nodes,
            arcs: try_vec(Arc::default(), len)?,
            potentials: try_vec(0.0, len)?,
            next: build_thread(1)?,
            previous: build_thread(root)?,
            last: build_thread(0)?,
            paths: [try_vec(0, 2 * thread_len)?, try_vec(0, 2 * thread_len)?],
        })
    }

    #[inline(always)]
    pub fn get_node(&self, row: usize) -> usize {
        self.root + 1 + row
    }

    #[inline(always)]
    pub fn get_parent(&self, node: usize) -> usize {
        self.nodes[node].parent as usize
    }

    /// The potential of an attached row.
    #[inline(always)]
    pub fn get_row_potential(&self, node: usize) -> f64 {
        self.arcs[node].cost + self.potentials[self.get_parent(node)]
    }

    /// Makes the row `link.tail` a leaf below the category `link.head`.
    pub fn attach(&mut self, Link { tail, head, arc }: Link) {
        (self.nodes[tail].parent, self.arcs[tail]) = (head as u32, arc);
    }

    /// The categories, and the rows that have children, each after its parent.
    pub fn iter_preorder(&self) -> impl Iterator<Item = usize> {
        let get_next =
            |&node: &usize| Some(self.next[node] as usize).filter(|&next| next != self.root);
        std::iter::successors(get_next(&self.root), get_next)
    }

    /// Computes the potentials from the costs, which removes the rounding errors of the pivots.
    pub fn refresh_potentials(&mut self) {
        self.potentials[self.root] = 0.0;
        let mut node = self.next[self.root] as usize;
        while node != self.root {
            // Two costs of one row are subtracted first, in case they dwarf the prices.
            let (parent, cost) = (self.get_parent(node), self.arcs[node].cost);
            self.potentials[node] = match parent > self.root {
                true => (cost + self.arcs[parent].cost) + self.potentials[self.get_parent(parent)],
                false => cost + self.potentials[parent],
            };
            node = self.next[node] as usize;
        }
    }

    /// Saturates the cycle that `entering` closes, and returns the arc that is then not in the tree.
    /// If the cost of the cycle is not negative beyond rounding, it changes nothing.
    pub fn pivot(&mut self, mut entering: Link) -> Option<Link> {
        let lens = self.trace_cycle(entering.tail, entering.head);
        let (tail_path, head_path) = (&self.paths[0][..lens[0]], &self.paths[1][..lens[1]]);
        let (mut cost, mut magnitude) = (CompensatedSum::default(), entering.arc.cost.abs());
        cost.add(entering.arc.cost);
        // The last blocking arc from the common ancestor leaves, which keeps the tree strongly feasible.
        let (mut amount, mut blocking) = (entering.arc.forward, (usize::MAX, 0));
        for (index, &node) in tail_path.iter().enumerate() {
            let arc = &self.arcs[node as usize];
            cost.add(-arc.cost);
            magnitude += arc.cost.abs();
            blocking = select_unpredictable(arc.backward < amount, (0, index), blocking);
            amount = amount.min(arc.backward);
        }
        for (index, &node) in head_path.iter().enumerate() {
            let arc = &self.arcs[node as usize];
            cost.add(arc.cost);
            magnitude += arc.cost.abs();
            blocking = select_unpredictable(arc.forward <= amount, (1, index), blocking);
            amount = amount.min(arc.forward);
        }
        let cost = cost.value();
        if cost >= -REDUCED_COST_ERROR * magnitude {
            return None;
        }
        if amount > 0 {
            tail_path.iter().for_each(|&node| self.arcs[node as usize].push(-amount));
            head_path.iter().for_each(|&node| self.arcs[node as usize].push(amount));
            entering.arc.push(amount);
        }
        let (side @ (0 | 1), index) = blocking else { return Some(entering) };
        let top = self.paths[side][index] as usize;
        let leaving = Link { tail: top, head: self.get_parent(top), arc: self.arcs[top] };
        let (entering, shift) =
            if side == 0 { (entering, cost) } else { (entering.reverse(), -cost) };
        if self.is_leaf_row(top) {
            self.attach(entering);
            return Some(leaving);
        }
        let (entering_row, leaving_row) = (entering.tail.max(entering.head), top.max(leaving.head));
        if self.is_leaf_row(entering_row) {
            self.potentials[entering_row] = self.get_row_potential(entering_row);
            self.last[entering_row] = entering_row as u32;
            self.insert(entering_row, self.get_parent(entering_row));
        }
        self.remove(top);
        self.reroot(side, index, entering);
        self.insert(entering.tail, entering.head);
        let moved_rank = self.nodes[entering.tail].rank & !1;
        for &node in &self.paths[side][index + 1..lens[side]] {
            self.nodes[node as usize].rank -= moved_rank;
        }
        for &node in &self.paths[1 - side][..lens[1 - side]] {
            self.nodes[node as usize].rank += moved_rank;
        }
        if self.is_leaf_row(leaving_row) {
            self.remove(leaving_row);
        }
        self.shift_potentials(entering.tail, shift);
        Some(leaving)
    }

    #[inline(always)]
    fn is_leaf_row(&self, node: usize) -> bool {
        self.nodes[node].rank == LEAF_RANK
    }

    /// Fills `paths`, and returns their lengths.
    #[inline(always)]
    fn trace_cycle(&mut self, tail: usize, head: usize) -> [usize; 2] {
        let (mut tail, mut head, mut lens) = (tail as u32, head as u32, [0, 0]);
        let [tail_path, head_path] = &mut self.paths;
        while tail != head {
            let (tail_node, head_node) = (self.nodes[tail as usize], self.nodes[head as usize]);
            let is_tail_lower = tail_node.rank < head_node.rank;
            (tail_path[lens[0]], head_path[lens[1]]) = (tail, head);
            lens = [lens[0] + usize::from(is_tail_lower), lens[1] + usize::from(!is_tail_lower)];
            tail = select_unpredictable(is_tail_lower, tail_node.parent, tail);
            head = select_unpredictable(is_tail_lower, head, head_node.parent);
        }
        lens
    }

    #[inline(always)]
    fn connect(&mut self, node: u32, next: u32) {
        (self.next[node as usize], self.previous[next as usize]) = (next, node);
    }

    /// Replaces `old` by `new` as the last node of the subtrees of `node` and its ancestors.
    #[inline(always)]
    fn replace_last(&mut self, mut node: usize, old: u32, new: u32) {
        while node != self.root && self.last[node] == old {
            self.last[node] = new;
            node = self.get_parent(node);
        }
    }

    /// Removes the subtree of `node` from the thread.
    #[inline(always)]
    fn remove(&mut self, node: usize) {
        let (previous, last) = (self.previous[node], self.last[node]);
        self.connect(previous, self.next[last as usize]);
        self.replace_last(self.get_parent(node), last, previous);
    }

    /// Inserts the subtree of `node` into the thread, as the first child of `parent`.
    #[inline(always)]
    fn insert(&mut self, node: usize, parent: usize) {
        let last = self.last[node];
        self.connect(last, self.next[parent]);
        self.connect(parent as u32, node as u32);
        self.replace_last(parent, parent as u32, last);
    }

    /// Reverses the arcs of `paths[side][..top_index]`, so that the removed subtree of the node at
    /// `top_index` has `entering.tail` as its root.
    #[inline(always)]
    fn reroot(&mut self, side: usize, top_index: usize, entering: Link) {
        let moved_rank = self.nodes[self.paths[side][top_index] as usize].rank & !1;
        let (mut parent, mut arc, mut child_rank) = (entering.head as u32, entering.arc, 0);
        // The old neighbors of the previous node's subtree in the thread, and its last node.
        let (mut before, mut after, mut child_last) = (0, 0, 0);
        let mut end = self.last[entering.tail];
        for index in 0..=top_index {
            let node = self.paths[side][index];
            let (previous, last) = (self.previous[node as usize], self.last[node as usize]);
            if index == 0 {
                after = self.next[last as usize];
            } else {
                self.connect(end, node);
                end = before;
                if last != child_last {
                    self.connect(end, after);
                    (end, after) = (last, self.next[last as usize]);
                }
            }
            (before, child_last) = (previous, last);
            let rank = self.nodes[node as usize].rank;
            self.nodes[node as usize] = Node { parent, rank: moved_rank - child_rank + (rank & 1) };
            arc = std::mem::replace(&mut self.arcs[node as usize], arc).reverse();
            (parent, child_rank) = (node, rank & !1);
        }
        self.paths[side][..=top_index].iter().for_each(|&node| self.last[node as usize] = end);
    }

    /// Adds `shift` to the potentials of the subtree of `node`, or subtracts it from all others.
    #[inline(always)]
    fn shift_potentials(&mut self, node: usize, shift: f64) {
        let (last, is_small) = (self.last[node], self.nodes[node].rank as usize <= self.root + 1);
        let (mut front, mut back, shift) = match is_small {
            true => (node, last as usize, shift),
            false => (self.next[last as usize] as usize, self.previous[node] as usize, -shift),
        };
        // The loads of the two ends overlap in time.
        loop {
            self.potentials[front] += shift;
            if front == back {
                break;
            }
            self.potentials[back] += shift;
            front = self.next[front] as usize;
            if front == back {
                break;
            }
            back = self.previous[back] as usize;
        }
    }
}
