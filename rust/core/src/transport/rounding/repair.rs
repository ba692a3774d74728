//! A local search that moves whole rows until every limit holds.
//!
//! It follows *ejection chains* (Glover 1996): a move that relieves one limit may violate another,
//! which the next move relieves. Chains are explored in order of cost per unit of violation that
//! they remove. Where no chain helps, a few random moves perturb the labels.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use crate::Result;
use crate::network::Tree;
use crate::numeric::Rng;
use crate::runtime::{InterruptPoller, try_vec};

/// A search reads this many of the cheapest moves of each limit. If it fails, it reads more.
const WINDOWS: [usize; 3] = [32, 1024, usize::MAX];

/// The search fails after this many perturbations.
const MAX_PERTURBATIONS: usize = 3000;

/// It also fails once the perturbations have read this many moves.
const MAX_PERTURBATION_WORK: usize = 30_000_000;

/// An edge of a row, into a leaf of the tree.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub leaf: usize,
    pub cost: f64,
    pub reduced_cost: f64,
}

#[derive(Clone, Copy)]
struct Move {
    row: usize,
    from: u32,
    to: u32,
    reduced_cost: f64,
}

impl Move {
    fn reverse(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

/// A limit has the index `2 * node + side`. Moves that leave the node relieve its upper limit.
const UPPER: usize = 0;
const LOWER: usize = 1;

/// The last move of a chain.
#[derive(Clone, Copy)]
struct ChainEnd {
    step: Move,
    /// The index of the chain that it extends.
    previous: Option<usize>,
    cost: f64,
}

/// The bits of a cost per unit of gain, which sort as it does; then the largest gain first.
type Priority = (u64, Reverse<i128>);

pub(super) struct Repair<'a> {
    pub tree: &'a Tree,
    pub supplies: &'a [i64],
    /// The candidates of each row.
    pub candidates: Vec<&'a [Candidate]>,
    /// The leaf of each row that has a supply.
    pub leaves: Vec<usize>,
    /// The flow through each node.
    pub flows: Vec<i64>,
    /// The sum of the violations of all limits.
    violation: i128,
    /// The moves that relieve each limit, cheapest last. Those of a row that has moved are stale.
    moves: Vec<Vec<Move>>,
    /// The moves that were applied since the last perturbation began.
    history: Vec<Move>,
    /// The leaves from which the moves of a row that has moved are listed.
    visited: HashSet<(usize, u32)>,
    work: usize,
    poller: InterruptPoller<'a>,
}

/// The nodes whose flow a move changes, with [`UPPER`] if it leaves them, and else [`LOWER`].
fn iter_changed_nodes(tree: &Tree, step: Move) -> impl Iterator<Item = (usize, usize)> {
    let mut ends = [step.from as usize, step.to as usize];
    std::iter::from_fn(move || {
        let side = (ends[0] != ends[1]).then_some(usize::from(ends[0] > ends[1]))?;
        let node = ends[side];
        ends[side] = tree.get_parent(node);
        Some((node, side))
    })
}

impl<'a> Repair<'a> {
    pub fn new(
        tree: &'a Tree,
        supplies: &'a [i64],
        candidates: Vec<&'a [Candidate]>,
        leaves: Vec<usize>,
        poller: InterruptPoller<'a>,
    ) -> Result<Self> {
        let mut flows = try_vec(0, tree.leaf_count)?;
        let loads = leaves.iter().zip(supplies).filter(|(_, supply)| **supply > 0);
        loads.for_each(|(&leaf, supply)| flows[leaf] += supply);
        let (flows, moves) = (tree.accumulate_flows(flows), try_vec(Vec::new(), 2 * tree.sink())?);
        let (violation, history, visited, work) = Default::default();
        let mut repair = Self {
            tree,
            supplies,
            candidates,
            leaves,
            flows,
            violation,
            moves,
            history,
            visited,
            work,
            poller,
        };
        repair.violation = (0..tree.sink()).map(|node| repair.get_violation(node, 0)).sum();
        Ok(repair)
    }

    /// Returns whether it found labels within all limits.
    pub fn run(&mut self) -> Result<bool> {
        if self.violation == 0 {
            return Ok(true);
        }
        (0..self.leaves.len()).try_for_each(|row| self.list_moves(row))?;
        for moves in &mut self.moves {
            self.poller.tick(16 * moves.len())?;
            moves.sort_unstable_by(|a, b| b.reduced_cost.total_cmp(&a.reduced_cost));
        }
        self.descend(&[])?;
        let (max_work, rng) = (self.work + MAX_PERTURBATION_WORK, &mut Rng::new(0, 0));
        for index in 0..MAX_PERTURBATIONS {
            if self.violation == 0 || self.work > max_work {
                break;
            }
            self.perturb(1 + index.trailing_ones() as usize, rng)?;
        }
        Ok(self.violation == 0)
    }

    /// Applies each move that violates no limit and is certain to lower the total.
    pub fn improve(&mut self) -> Result<()> {
        for row in 0..self.leaves.len() {
            self.poller.tick(self.candidates[row].len())?;
            let (from, supply, candidates) =
                (self.leaves[row], self.supplies[row], self.candidates[row]);
            let Some(own) = candidates.iter().find(|edge| edge.leaf == from) else { continue };
            let changes = candidates.iter().filter_map(|edge| {
                let step = Move { row, from: from as u32, to: edge.leaf as u32, reduced_cost: 0.0 };
                let mut penalty = 0.0;
                for (node, side) in iter_changed_nodes(self.tree, step) {
                    let (change, flow) = (self.get_change(step, side), self.flows[node]);
                    (self.get_violation(node, change) == 0).then_some(())?;
                    // The last unit bounds the others, because the penalties are convex.
                    let marginal =
                        self.tree.get_marginal_cost(node, flow + change + i64::from(side == UPPER));
                    penalty += marginal.cost * change.signum() as f64;
                }
                Some((step, penalty + (edge.cost - own.cost)))
            });
            if let Some((step, ..0.0)) =
                changes.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| supply > 0)
            {
                self.apply(step);
            }
        }
        Ok(())
    }

    /// How far the flow of `node` would lie outside its bounds after `change`.
    #[inline]
    fn get_violation(&self, node: usize, change: i64) -> i128 {
        let flow = self.flows[node] + change;
        (self.tree.lower[node] - flow).max(flow - self.tree.upper[node]).max(0).into()
    }

    #[inline]
    fn get_change(&self, step: Move, side: usize) -> i64 {
        if side == UPPER { -self.supplies[step.row] } else { self.supplies[step.row] }
    }

    fn get_violated_limit(&self, node: usize) -> Option<usize> {
        let side = if self.flows[node] > self.tree.upper[node] { UPPER } else { LOWER };
        (self.get_violation(node, 0) > 0).then_some(2 * node + side)
    }

    fn is_current(&self, step: &Move) -> bool {
        self.leaves[step.row] == step.from as usize
    }

    /// Lists the moves of `row` from its current leaf.
    fn list_moves(&mut self, row: usize) -> Result<()> {
        self.poller.tick(self.candidates[row].len())?;
        for edge in self.candidates[row].iter().rev().filter(|_| self.supplies[row] > 0) {
            let (from, to) = (self.leaves[row] as u32, edge.leaf as u32);
            let step = Move { row, from, to, reduced_cost: edge.reduced_cost };
            for (node, side) in iter_changed_nodes(self.tree, step) {
                if [self.tree.upper[node] < self.tree.total_supply, self.tree.lower[node] > 0][side]
                {
                    self.moves[2 * node + side].try_reserve(1)?;
                    self.moves[2 * node + side].push(step);
                }
            }
        }
        Ok(())
    }

    fn apply(&mut self, step: Move) {
        for (node, side) in iter_changed_nodes(self.tree, step) {
            let change = self.get_change(step, side);
            self.violation += self.get_violation(node, change) - self.get_violation(node, 0);
            self.flows[node] += change;
        }
        self.leaves[step.row] = step.to as usize;
    }

    fn commit(&mut self, step: Move) -> Result<()> {
        self.apply(step);
        self.history.try_reserve(1)?;
        self.history.push(step);
        self.visited.try_reserve(2)?;
        self.visited.insert((step.row, step.from));
        if self.visited.insert((step.row, step.to)) { self.list_moves(step.row) } else { Ok(()) }
    }

    /// Applies improving chains until there is none. They do not move `fixed_rows`.
    fn descend(&mut self, fixed_rows: &[usize]) -> Result<()> {
        let mut windows = WINDOWS.iter();
        while self.violation > 0
            && let Some(&window) = windows.next()
        {
            let old_violation = self.violation;
            self.work += self.tree.sink();
            for node in 0..self.tree.sink() {
                while let Some(limit) = self.get_violated_limit(node)
                    && let Some(chain) = self.find_chain(limit, window, fixed_rows)?
                {
                    chain.into_iter().try_for_each(|step| self.commit(step))?;
                }
            }
            if self.violation < old_violation {
                windows = WINDOWS.iter();
            }
        }
        Ok(())
    }

    /// Applies random moves and descends. If the violation has then grown, it undoes all that.
    fn perturb(&mut self, move_count: usize, rng: &mut Rng) -> Result<()> {
        let (old_violation, mut fixed_rows) = (self.violation, Vec::new());
        self.history.clear();
        for _ in 0..move_count {
            let limits = (0..self.tree.sink()).filter_map(|node| self.get_violated_limit(node));
            let limits: Vec<_> = limits.collect();
            let Some(&limit) = limits.get(rng.next_below(limits.len())) else { break };
            // A move may also go against the limit, as one half of an exchange does.
            let moves = self.moves[limit].iter().chain(&self.moves[limit ^ 1]);
            let moves: Vec<_> = moves.filter(|step| self.is_current(step)).collect();
            self.work += moves.len();
            if let Some(&&step) = moves.get(rng.next_below(moves.len())) {
                self.commit(step)?;
                fixed_rows.push(step.row);
            }
        }
        self.descend(&fixed_rows)?;
        if self.violation > old_violation {
            while let Some(step) = self.history.pop() {
                self.apply(step.reverse());
            }
        }
        Ok(())
    }

    /// A chain that starts by relieving `limit`, and lowers the sum of all violations.
    fn find_chain(
        &mut self,
        limit: usize,
        window: usize,
        fixed_rows: &[usize],
    ) -> Result<Option<Vec<Move>>> {
        let (old_violation, mut ends) = (self.violation, Vec::<ChainEnd>::new());
        let list_steps = |ends: &[ChainEnd], end: Option<usize>| {
            let chain = std::iter::successors(end, |&end| ends[end].previous);
            Vec::from_iter(chain.map(|end| ends[end].step)).into_iter().rev().collect::<Vec<_>>()
        };
        // The best chain to each limit, and to `None` for a chain that needs no further move.
        let first: Priority = (0, Reverse(i128::MAX));
        let mut priorities = HashMap::from([(Some(limit), first)]);
        let mut frontier = BinaryHeap::from([Reverse((first, Some(limit), None))]);
        while let Some(Reverse((priority, limit, previous))) = frontier.pop() {
            let steps = list_steps(&ends, previous);
            let Some(limit) = limit else { return Ok(Some(steps)) };
            // Each limit is relieved once.
            if priorities.insert(Some(limit), first) != Some(priority) {
                continue;
            }
            steps.iter().for_each(|&step| self.apply(step));
            let mut read_count = steps.len();
            let moves = self.moves[limit].iter().rev().inspect(|_| read_count += 1);
            let moves =
                moves.filter(|step| self.is_current(step) && !fixed_rows.contains(&step.row));
            for &step in moves.take(window) {
                let Some((next_limit, gain)) = self.evaluate(step, old_violation) else { continue };
                let cost = previous.map_or(0.0, |end| ends[end].cost)
                    + step.reduced_cost * self.supplies[step.row] as f64;
                let priority = ((cost / gain as f64).to_bits(), Reverse(gain));
                if priorities.get(&next_limit).is_none_or(|&best| priority < best) {
                    priorities.insert(next_limit, priority);
                    frontier.push(Reverse((priority, next_limit, Some(ends.len()))));
                    ends.push(ChainEnd { step, previous, cost });
                }
            }
            steps.iter().rev().for_each(|step| self.apply(step.reverse()));
            self.work += read_count;
            self.poller.tick(16 * read_count)?;
        }
        Ok(None)
    }

    /// If `step` brings the violation below `target`, perhaps once a limit that it violates is
    /// relieved, returns that limit and the gain.
    #[inline]
    fn evaluate(&self, step: Move, target: i128) -> Option<(Option<usize>, i128)> {
        let (mut changes, mut limits) = ([0; 2], [None; 2]);
        for (node, side) in iter_changed_nodes(self.tree, step) {
            let change =
                self.get_violation(node, self.get_change(step, side)) - self.get_violation(node, 0);
            changes[side] += change;
            limits[side] = limits[side].or((change > 0).then_some(2 * node + 1 - side));
        }
        let gain = target - self.violation - changes[0] - changes[1];
        if gain > 0 {
            return Some((None, gain));
        }
        let side = usize::from(changes[1] > changes[0]);
        let gain = gain + changes[side];
        (gain > 0 && limits[side].is_some()).then_some((limits[side], gain))
    }
}
