//! The arcs of the tree as rows of a flow graph.
//!
//! A convex arc is a sequence of linear *segments*. Each becomes a row with two edges, whose supply
//! is the length of the segment. A unit on the edge to the parent is flow on the arc. A unit on the
//! edge to the child fills capacity that is not used.

use super::tree::Tree;
use crate::Result;
use crate::certificate::Duals;
use crate::flow::{FlowStatus, Graph, simplex, solve_demands};
use crate::model::context::Context;
use crate::numeric::{ExactSum, REDUCED_COST_ERROR};
use crate::runtime::work_limit::WorkLimit;
use crate::runtime::{try_collect, try_vec};

/// For rows with weights, the simplex method takes over after this many relaxations of each edge.
const MAX_RELAXATIONS_PER_EDGE: usize = 256;

/// The arcs of a tree, as some of the rows see them.
#[derive(Clone, Copy)]
pub(crate) struct Arcs<'a> {
    pub tree: &'a Tree,
    /// The supply of those rows.
    pub total_supply: i64,
    /// The units of the tree that one unit of those rows stands for. It exceeds 1 for a sample.
    pub stride: f64,
    /// The flow of the other rows through each node, in units of the tree.
    pub fixed_flows: Option<&'a [i64]>,
    pub coupling: Coupling<'a>,
    /// Whether each leaf is contracted into its parent, and so has no flow. It may be empty.
    pub is_contracted: &'a [bool],
    pub residual: Option<Residual<'a>>,
    /// The least length of a segment. Above 1, penalties are approximated.
    pub resolution: i64,
}

/// How some of the groups see the arcs above their leaves.
#[derive(Clone, Copy)]
pub(crate) enum Coupling<'a> {
    /// Each unit stands for this many.
    Sample(f64),
    /// They have no bounds, and each column has a price instead.
    Prices(&'a [f64]),
}

/// What turns the arcs into those of a refinement round.
#[derive(Clone, Copy)]
pub(crate) struct Residual<'a> {
    /// The flow of all rows through each node.
    pub flows: &'a [i64],
    pub duals: &'a Duals,
    /// The largest magnitude of a cost.
    pub clip: f64,
}

/// Units of flow on one arc that have the same cost.
pub(super) struct Segment {
    pub node: usize,
    start: i64,
    pub len: i64,
    pub cost: f64,
}

/// The reduced cost of the unit that brings the flow out of `node` to `flow`, with the sign of
/// `direction`: a lower bound on the weight of adding (1) or removing (-1) that unit.
pub(crate) fn bound_weight(
    tree: &Tree,
    duals: &Duals,
    node: usize,
    flow: i64,
    direction: f64,
) -> f64 {
    let (marginal, sum) = (tree.get_marginal_cost(node, flow), &mut ExactSum::default());
    let terms = || duals.iter_difference_terms(node, tree.get_parent(node)).chain([marginal.cost]);
    let reduced_cost = sum.of(terms());
    let is_exact = sum.of(terms().chain([-reduced_cost])) == 0.0;
    let rounding = if is_exact { 0.0 } else { REDUCED_COST_ERROR * reduced_cost.abs() };
    direction * reduced_cost + (marginal.allowance - rounding)
}

impl<'a> Arcs<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self {
            tree,
            total_supply: tree.total_supply,
            stride: 1.0,
            fixed_flows: None,
            coupling: Coupling::Sample(1.0),
            is_contracted: &[],
            residual: None,
            resolution: 1,
        }
    }

    /// The arcs for a sample of these rows that has the given supply.
    pub fn scale_to_sample(self, total_supply: i64) -> Self {
        let stride = self.stride * self.total_supply as f64 / total_supply.max(1) as f64;
        Self { total_supply, stride, ..self }
    }

    fn get_fixed_flow(&self, node: usize) -> i64 {
        self.fixed_flows.map_or(0, |flows| flows[node])
    }

    /// The units of the tree that one unit through `node` stands for, unless it has a fixed price.
    fn get_stride(&self, node: usize) -> Option<f64> {
        match self.coupling {
            _ if node < self.tree.columns.start => Some(self.stride),
            Coupling::Sample(stride) => Some(self.stride * stride),
            Coupling::Prices(_) => None,
        }
    }

    /// The bounds on the flow out of `node`. Those of a sample are rounded outward. A negative
    /// flow takes from the fixed one: no row can do that, but the prices must allow for it.
    pub(super) fn get_bounds(&self, node: usize) -> (i64, i64) {
        let [lower, upper] = [self.tree.lower[node], self.tree.upper[node]]
            .map(|bound| bound.saturating_sub(self.get_fixed_flow(node)));
        match self.get_stride(node) {
            _ if self.is_contracted.get(node) == Some(&true) => (0, 0),
            Some(1.0) => (lower, upper),
            Some(stride) => {
                ((lower as f64 / stride).floor() as i64, (upper as f64 / stride).ceil() as i64)
            }
            None => (0, i64::MAX),
        }
    }

    /// The cost of the unit that brings the flow out of `node` to `flow`.
    fn get_marginal_cost(&self, node: usize, flow: i64) -> f64 {
        if let (Coupling::Prices(prices), true) = (self.coupling, node >= self.tree.columns.start) {
            return prices.get(node - self.tree.columns.start).copied().unwrap_or(0.0);
        }
        let flow = self.get_fixed_flow(node).saturating_add(match self.get_stride(node) {
            None | Some(1.0) => flow,
            Some(stride) => ((flow as f64 - 0.5) * stride).ceil() as i64,
        });
        let Some(Residual { flows, duals, clip, .. }) = self.residual else {
            return self.tree.get_marginal_cost(node, flow).cost;
        };
        let direction = if flow > flows[node] { 1.0 } else { -1.0 };
        (direction * bound_weight(self.tree, duals, node, flow, direction)).clamp(-clip, clip)
    }

    /// Appends the segments of `node` between the flows `start` and `end`.
    pub(super) fn push_segments(
        &self,
        node: usize,
        (mut start, end): (i64, i64),
        segments: &mut Vec<Segment>,
    ) -> Result<()> {
        while start < end {
            let cost = self.get_marginal_cost(node, start + 1);
            let has_same_cost = |flow: i64| self.get_marginal_cost(node, flow) == cost;
            // The last flow with this cost lies in `low..high`.
            let (mut low, mut high) = match () {
                () if has_same_cost(end) => (end, end + 1),
                () if has_same_cost(start + 2) => (start + 2, end),
                () => (start + 1, start + 2),
            };
            while high - low > 1 {
                let middle = low.midpoint(high);
                *(if has_same_cost(middle) { &mut low } else { &mut high }) = middle;
            }
            low = low.max(end.min(start + self.resolution));
            segments.try_reserve(1)?;
            segments.push(Segment { node, start, len: low - start, cost });
            start = low;
        }
        Ok(())
    }

    /// Adds the rows of the arcs to `graph`, with a flow that suits that of its other rows, and
    /// returns the demand of each node. `fixed_counts` is the supply outside the graph at each leaf.
    ///
    /// Only the flows that the graph can produce get segments, and one unit more on either side,
    /// which keeps the prices valid for the whole arc.
    fn add_rows(
        &self,
        graph: &mut Graph,
        fixed_counts: &[i64],
        prices: &mut [f64],
    ) -> Result<Vec<i64>> {
        let (tree, max_flow) = (self.tree, self.total_supply + 1);
        let mut demands = try_vec(0, tree.sink() + 1)?;
        // The least, the current and the largest inflow of each node.
        let mut inflows = try_vec([0; 3], tree.sink() + 1)?;
        for (leaf, &count) in fixed_counts.iter().enumerate() {
            (demands[leaf], inflows[leaf]) = (-count, [count; 3]);
        }
        graph.resize_flow()?;
        for (index, row) in graph.rows.iter().enumerate() {
            for edge in row.span() {
                let [_, current, max] = &mut inflows[graph.edges[edge].head as usize];
                *current += graph.flow[edge];
                *max = max_flow.min(*max + row.supply.min(graph.get_edge_capacity(index)));
            }
        }
        let mut segments = Vec::new();
        for node in 0..tree.sink() {
            let ((lower, upper), [min, current, max]) = (self.get_bounds(node), inflows[node]);
            let range = [min - 1, current, max + 1].map(|flow| flow.clamp(lower, upper));
            self.push_segments(node, (range[0], range[2]), &mut segments)?;
            let parent = tree.get_parent(node);
            (demands[node], inflows[node]) = (demands[node] + range[2], range);
            demands[parent] -= range[0];
            let sums = inflows[parent].iter_mut().zip(range);
            sums.for_each(|(sum, flow)| *sum = max_flow.min(*sum + flow));
        }
        demands[tree.sink()] += self.total_supply;
        graph.reserve(segments.len(), 2 * segments.len())?;
        graph.flow.try_reserve(2 * segments.len())?;
        for &Segment { node, start, len, cost } in &segments {
            let used = (inflows[node][1] - start).clamp(0, len);
            graph.push(len, [(node, 0.0), (tree.get_parent(node), cost)]);
            graph.flow.extend([len - used, used]);
        }
        self.raise_parent_prices(segments, prices);
        Ok(demands)
    }

    /// Raises each parent's price until the segments that its price fills hold at most the total
    /// supply. This keeps every excess within 64 bits.
    fn raise_parent_prices(&self, mut segments: Vec<Segment>, prices: &mut [f64]) {
        let get_parent = |segment: &Segment| self.tree.get_parent(segment.node);
        segments.sort_by_key(get_parent);
        for siblings in segments.chunk_by_mut(|a, b| get_parent(a) == get_parent(b)) {
            let (parent, mut supply) = (get_parent(&siblings[0]), self.total_supply);
            let get_bid = |segment: &Segment| prices[segment.node] - segment.cost;
            let mut bids: Vec<_> = (siblings.iter().map(|segment| (get_bid(segment), segment.len)))
                .filter(|&(bid, _)| bid >= prices[parent])
                .collect();
            bids.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            let marginal = bids.into_iter().find(|&(_, len)| {
                supply -= len;
                supply < -self.total_supply
            });
            if let Some((bid, _)) = marginal.filter(|&(bid, _)| bid > prices[parent]) {
                prices[parent] = bid.next_up();
            }
        }
    }

    /// Leaves a flow of minimum cost in `graph`, and raises `prices` until they prove it up to
    /// rounding. If there is no feasible flow, the prices suit the nearest one that was found.
    pub fn solve_flow(
        &self,
        graph: &mut Graph,
        fixed_counts: &[i64],
        prices: &mut [f64],
        has_weights: bool,
        context: Context,
    ) -> Result<FlowStatus> {
        let row_count = graph.rows.len();
        let mut demands = self.add_rows(graph, fixed_counts, prices)?;
        // With weights, only the total supply bounds the number of augmenting paths.
        let initial_prices = try_collect(prices.iter().copied().filter(|_| has_weights))?;
        let max_work = has_weights.then_some(MAX_RELAXATIONS_PER_EDGE * graph.edges.len());
        let mut status =
            solve_demands(graph, &demands, prices, &WorkLimit::new(max_work), context)?;
        if status == FlowStatus::WorkLimitReached {
            prices.copy_from_slice(&initial_prices);
            status = simplex::solve(graph, &demands, prices, context)?;
        } else if status != FlowStatus::Optimal {
            // The prices of an infeasible cut stop rising with the others.
            demands.fill(0);
            graph.add_flows(&mut demands);
            solve_demands(graph, &demands, prices, &WorkLimit::unlimited(), context)?;
        }
        graph.clear_rows(row_count..graph.rows.len());
        Ok(status)
    }
}
