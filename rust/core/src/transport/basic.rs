//! Turns an optimal flow into a basic solution.
//!
//! An arc is *free* if its flow can change in both directions at a constant marginal cost. At an
//! optimum, a cycle of free arcs costs nothing, so flow can be pushed around it until one of its
//! arcs is no longer free. A solution is basic once the free arcs form a forest.

use crate::Result;
use crate::network::{Problem, Solution, Tree};
use crate::runtime::{InterruptPoller, try_collect, try_vec};

const NONE: u32 = u32::MAX;

/// One direction of a free arc. The opposite one has the index with the lowest bit flipped.
#[derive(Clone, Copy)]
struct HalfArc {
    head: u32,
    /// The next half arc with the same tail.
    next: u32,
    capacity: i64,
    /// Whether it is saturated in one direction, or lies on no cycle.
    is_removed: bool,
}

struct FreeArcs {
    /// The first half arc of each node.
    first: Vec<u32>,
    arcs: Vec<HalfArc>,
}

/// Cancels the cycles of free arcs in a solution, which may leave amounts of zero.
/// `tree` is that of `problem`, whose rows have the given `supplies`.
pub(super) fn cancel_cycles(
    problem: &Problem,
    tree: &Tree,
    supplies: &[i64],
    Solution { flows, counts, .. }: &mut Solution,
    poller: &mut InterruptPoller,
) -> Result<()> {
    let get_leaf = |row: usize, label: i64| {
        let group = problem.groups.map_or(0, |groups| groups.indices[row] as usize);
        group * tree.column_count + usize::try_from(label).unwrap_or(tree.column_count - 1)
    };
    let mut graph =
        FreeArcs { first: try_vec(NONE, tree.sink() + 1 + flows.splits.len())?, arcs: Vec::new() };
    for ((&row, splits), node) in flows.splits.iter().zip(tree.sink() + 1..) {
        for flow in splits {
            graph.push(node, get_leaf(row, flow.label), [tree.total_supply, flow.amount])?;
        }
    }
    let mut leaf_flows = try_vec(0, tree.leaf_count)?;
    for (row, &supply) in supplies.iter().enumerate().filter(|(_, supply)| **supply > 0) {
        for flow in flows.iter_row(row, 1, supply) {
            leaf_flows[get_leaf(row, flow.label)] += flow.amount;
        }
    }
    for (node, &flow) in tree.accumulate_flows(leaf_flows)[..tree.sink()].iter().enumerate() {
        // A soft limit is a breakpoint of the cost, as a hard one is.
        let (category, base) = (node.wrapping_sub(tree.columns.start), problem.base);
        let limits = [base.lower, base.upper].into_iter().filter_map(|limits| limits.get(category));
        let breakpoints =
            limits.map(|&limit| limit as i64).chain([tree.lower[node], tree.upper[node]]);
        let capacities = [1, -1].map(|sign| {
            let distances = breakpoints.clone().map(|breakpoint| sign * (breakpoint - flow));
            distances.filter(|&distance| distance >= 0).fold(tree.total_supply, i64::min)
        });
        if !capacities.contains(&0) {
            graph.push(node, tree.get_parent(node), capacities)?;
        }
    }
    graph.cancel_cycles(poller)?;
    let amounts = graph.arcs.iter().skip(1).step_by(2).map(|arc| arc.capacity);
    for (flow, amount) in flows.splits.values_mut().flatten().zip(amounts) {
        if let Some(count) = counts.get_mut(flow.label as usize) {
            *count = count.wrapping_add_signed((amount - flow.amount) as isize);
        }
        flow.amount = amount;
    }
    Ok(())
}

impl FreeArcs {
    /// Adds an arc with its forward and backward residual capacities.
    fn push(&mut self, tail: usize, head: usize, capacities: [i64; 2]) -> Result<()> {
        self.arcs.try_reserve(2)?;
        for ((tail, head), capacity) in [(tail, head), (head, tail)].into_iter().zip(capacities) {
            let next = std::mem::replace(&mut self.first[tail], self.arcs.len() as u32);
            self.arcs.push(HalfArc { head: head as u32, next, capacity, is_removed: false });
        }
        Ok(())
    }

    fn remove(&mut self, arc: usize) {
        (self.arcs[arc].is_removed, self.arcs[arc ^ 1].is_removed) = (true, true);
    }

    /// A half arc out of `node` other than `excluded`. It unlinks the removed ones on its way.
    fn find_arc(&mut self, node: usize, excluded: Option<usize>) -> Option<usize> {
        let (mut arc, mut previous) = (self.first[node] as usize, None::<usize>);
        while let Some(&HalfArc { next, is_removed, .. }) = self.arcs.get(arc) {
            match previous {
                Some(previous) if is_removed => self.arcs[previous].next = next,
                None if is_removed => self.first[node] = next,
                _ if Some(arc) == excluded => previous = excluded,
                _ => return Some(arc),
            }
            arc = next as usize;
        }
        None
    }

    /// Extends a path until it closes a cycle, which is saturated, or until it cannot be extended,
    /// in which case its last arc lies on no cycle.
    fn cancel_cycles(&mut self, poller: &mut InterruptPoller) -> Result<()> {
        // The number of arcs on the path before each of its nodes.
        let mut depths = try_collect(self.first.iter().map(|_| None::<usize>))?;
        let mut path = Vec::<usize>::new();
        path.try_reserve_exact(self.first.len())?;
        for start in 0..self.first.len() {
            depths[start] = Some(0);
            loop {
                let node = path.last().map_or(start, |&arc| self.arcs[arc].head as usize);
                let Some(arc) = self.find_arc(node, path.last().map(|arc| arc ^ 1)) else {
                    depths[node] = None;
                    let Some(arc) = path.pop() else { break };
                    self.remove(arc);
                    continue;
                };
                path.push(arc);
                let depth = *depths[self.arcs[arc].head as usize].get_or_insert(path.len());
                if let Some(amount) = path[depth..].iter().map(|&arc| self.arcs[arc].capacity).min()
                {
                    poller.tick(path.len() - depth)?;
                    let mut new_len = path.len();
                    for (index, &arc) in path.iter().enumerate().skip(depth) {
                        self.arcs[arc].capacity -= amount;
                        self.arcs[arc ^ 1].capacity += amount;
                        if self.arcs[arc].capacity == 0 {
                            self.remove(arc);
                            new_len = new_len.min(index);
                        }
                    }
                    path.pop();
                    path.drain(new_len..)
                        .for_each(|arc| depths[self.arcs[arc].head as usize] = None);
                }
            }
        }
        Ok(())
    }
}
