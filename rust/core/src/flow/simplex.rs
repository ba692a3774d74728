//! The primal network simplex method, on a graph that may gain edges between its runs.
//!
//! The first basis sends each row along its cheapest edges, and joins each category to a root by an
//! artificial arc that carries its excess or deficit. Such an arc costs the category's price plus or
//! minus a *radius*. A run thus changes prices by about the radius at most, as in the boxstep method
//! of Marsten, Hogan and Blankenship (1975), and no large penalty enters the arithmetic.
//!
//! A pivot is made only if its cycle has a negative cost beyond rounding, and the tree is strongly
//! feasible. So every run terminates.

mod tree;

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{Edge, FlowStatus, Graph, TwoSmallest};
use crate::model::context::{Context, Stream};
use crate::numeric::{
    MAX_COST_MAGNITUDE, PRICE_ERROR, TieBreaker, floor_to_power_of_two, get_range, max_magnitude,
    nth_smallest,
};
use crate::runtime::{InterruptPoller, split_range, try_collect, try_vec};
use crate::{Error, Result};
use tree::{Arc, Link, Tree, UNBOUNDED};

/// The most negative reduced cost among at least this many edges enters the basis.
const BLOCK_LEN: usize = 64;

/// The first radius, as a multiple of a small gap between the two cheapest edges of a row.
const INITIAL_RADIUS: f64 = 256.0;

/// That gap is estimated from about this many rows.
const GAP_SAMPLE_LEN: usize = 127;

/// Finds the flow of minimum cost that meets `demands`, starting from `prices` alone.
pub(crate) fn solve(
    graph: &mut Graph,
    demands: &[i64],
    prices: &mut [f64],
    context: Context,
) -> Result<FlowStatus> {
    graph.flow.clear();
    let (mut simplex, mut status) =
        (Simplex::new(graph, demands, prices, context)?, FlowStatus::Optimal);
    while !simplex.run(graph, prices)? {
        let cut = simplex.find_cut()?;
        if !simplex.reach_exit(graph, prices, &cut) {
            status = FlowStatus::Infeasible { cut };
            break;
        }
    }
    simplex.write_flow(graph);
    Ok(status)
}

/// Consecutive edges of one row, which are priced together.
#[derive(Clone, Copy)]
struct Chunk {
    row: u32,
    start: u32,
    end: u32,
}

impl Chunk {
    #[inline(always)]
    fn span(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A basis of a graph. The graph holds the flow of the edges that are not in the basis.
pub(crate) struct Simplex<'a> {
    tree: Tree,
    /// A power of two, so that integer costs keep exact prices.
    radius: f64,
    /// The number of edges that were priced.
    work: usize,
    tie_breaker: TieBreaker,
    context: Context<'a>,
}

impl<'a> Simplex<'a> {
    /// Each row of `graph` needs an edge, and may have its supply on one edge already. The demands
    /// must sum to the supplies.
    pub fn new(
        graph: &mut Graph,
        demands: &[i64],
        prices: &[f64],
        context: Context<'a>,
    ) -> Result<Self> {
        graph.resize_flow()?;
        let (mut tree, mut poller) =
            (Tree::new(demands.len(), graph.rows.len())?, InterruptPoller::new(context.runtime));
        let mut excess = try_collect(demands.iter().map(|demand| -demand))?;
        for row in 0..graph.rows.len() {
            poller.tick(graph.rows[row].span().len())?;
            let basic_edge = assign_row(graph, row, prices);
            for edge in graph.rows[row].span() {
                excess[graph.edges[edge].head as usize] += graph.flow[edge];
            }
            tree.attach(get_link(&tree, graph, basic_edge));
        }
        for (arc, excess) in tree.arcs.iter_mut().zip(excess) {
            let outward = Arc { forward: UNBOUNDED - excess.abs(), backward: excess.abs(), ..*arc };
            *arc = if excess < 0 { outward.reverse() } else { outward };
        }
        // A radius below the range of the prices costs no precision.
        let radius = (INITIAL_RADIUS * estimate_gap(graph, prices)).max(0.25 * get_range(prices));
        let radius = floor_to_power_of_two(radius.min(MAX_COST_MAGNITUDE));
        Ok(Self {
            tree,
            radius,
            work: 0,
            tie_breaker: context.get_tie_breaker(Stream::Flow),
            context,
        })
    }

    /// Limits the change of prices in the next run to about `radius`.
    pub fn set_radius(&mut self, radius: f64) {
        self.radius = floor_to_power_of_two(radius.min(MAX_COST_MAGNITUDE));
    }

    /// The number of edges that were priced since the last call.
    pub fn take_work(&mut self) -> usize {
        std::mem::take(&mut self.work)
    }

    /// Pivots until no edge has a negative reduced cost beyond rounding, and updates `prices`.
    /// Returns whether every node then has its demand. If not, the next run has a larger radius.
    pub fn run(&mut self, graph: &mut Graph, prices: &mut [f64]) -> Result<bool> {
        let (tree, radius) = (&mut self.tree, self.radius);
        if radius > MAX_COST_MAGNITUDE {
            return Err(Error::Overflow);
        }
        for (node, price) in prices.iter().enumerate() {
            if tree.get_parent(node) == tree.root {
                tree.arcs[node].cost =
                    price + if has_deficit(tree.arcs[node]) { -radius } else { radius };
            }
        }
        let mut chunks = list_chunks(graph)?;
        self.tie_breaker.shuffle(&mut chunks);
        let poller = &mut InterruptPoller::new(self.context.runtime);
        let edge_count: usize = chunks.iter().map(|chunk| chunk.span().len()).sum();
        while let pivot_count @ 1.. = sweep(tree, graph, &chunks, poller)? {
            self.work += edge_count;
            self.context.record(|stats| stats.augmentation_count += pivot_count);
        }
        prices.copy_from_slice(&tree.potentials[..tree.root]);
        let mut roots = (0..tree.root).filter(|&node| tree.get_parent(node) == tree.root);
        let is_feasible = !roots.any(|node| has_deficit(tree.arcs[node]));
        self.radius = if is_feasible { 0.0 } else { 2.0 * radius };
        Ok(is_feasible)
    }

    /// The cost plus price of the marginal edge of `row`. A cheaper new edge would enter the basis.
    #[inline]
    pub fn get_row_value(&self, row: usize, prices: &[f64]) -> f64 {
        let node = self.tree.get_node(row);
        self.tree.arcs[node].cost + prices[self.tree.get_parent(node)]
    }

    /// Whether `row` is on the inner side of `cut`.
    pub fn is_inside(&self, row: usize, cut: &[bool]) -> bool {
        cut[self.tree.get_parent(self.tree.get_node(row))]
    }

    /// The nodes that the basis does not connect to a deficit. They hold all the excess.
    pub fn find_cut(&self) -> Result<Vec<bool>> {
        let tree = &self.tree;
        let mut cut = try_vec(false, tree.root)?;
        for node in tree.iter_preorder().filter(|&node| node < tree.root) {
            cut[node] = match tree.get_parent(node) {
                parent if parent == tree.root => !has_deficit(tree.arcs[node]),
                row => cut[tree.get_parent(row)],
            };
        }
        Ok(cut)
    }

    /// Enlarges the radius beyond the cheapest residual arc out of `cut`. It returns false if there
    /// is none, in which case `graph` is infeasible.
    pub fn reach_exit(&mut self, graph: &Graph, prices: &[f64], cut: &[bool]) -> bool {
        let this = &*self;
        let exits = iter_movable_rows(graph).flat_map(|row| {
            let (value, is_inside) = (this.get_row_value(row, prices), this.is_inside(row, cut));
            graph.rows[row].span().filter_map(move |edge| {
                let Edge { cost, head, .. } = graph.edges[edge];
                let is_exit =
                    cut[head as usize] != is_inside && is_inside == (graph.flow[edge] == 0);
                is_exit.then(|| (cost + prices[head as usize] - value).abs())
            })
        });
        let Some(gap) = exits.reduce(f64::min) else { return false };
        let min_radius = (PRICE_ERROR * max_magnitude(prices)).max(f64::MIN_POSITIVE);
        self.radius = 2.0 * floor_to_power_of_two(self.radius.max(2.0 * gap).max(min_radius));
        true
    }

    /// Completes the flow of `graph` with that of the basis.
    pub fn write_flow(&self, graph: &mut Graph) {
        let tree = &self.tree;
        for node in (0..tree.root).chain(tree.get_node(0)..tree.get_node(graph.rows.len())) {
            store_link(
                tree,
                graph,
                Link { tail: node, head: tree.get_parent(node), arc: tree.arcs[node] },
            );
        }
    }
}

/// Whether the artificial arc from a category to the root is directed away from the root.
fn has_deficit(arc: Arc) -> bool {
    arc.forward < arc.backward
}

/// The lower quartile, over some rows, of the positive gaps between the two cheapest edges.
fn estimate_gap(graph: &Graph, prices: &[f64]) -> f64 {
    let rows = (0..graph.rows.len()).step_by(graph.rows.len().div_ceil(GAP_SAMPLE_LEN).max(1));
    let pairs = rows.map(|row| TwoSmallest::find(graph.get_edges(row), prices));
    let mut gaps: Vec<_> =
        pairs.map(|pair| pair.second - pair.min).filter(|gap| gap.is_normal()).collect();
    match gaps.len() {
        0 => 0.0,
        len => nth_smallest(&mut gaps, len / 4).min(MAX_COST_MAGNITUDE.sqrt()),
    }
}

/// Sends the unassigned supply of `row` along its cheapest edges. Returns the edge that is basic:
/// the first that is not saturated.
fn assign_row(graph: &mut Graph, row: usize, prices: &[f64]) -> usize {
    let (span, capacity) = (graph.rows[row].span(), graph.get_edge_capacity(row));
    let mut unassigned = graph.rows[row].supply - graph.flow[span.clone()].iter().sum::<i64>();
    loop {
        let (mut cheapest, mut min) = (span.start, f64::INFINITY);
        for edge in span.clone() {
            let value = match graph.flow[edge] {
                0 => graph.edges[edge].cost + prices[graph.edges[edge].head as usize],
                flow if flow < capacity => return edge,
                _ => f64::INFINITY,
            };
            (cheapest, min) = select_unpredictable(value < min, (edge, value), (cheapest, min));
        }
        graph.flow[cheapest] += unassigned.min(capacity);
        if unassigned < capacity {
            return cheapest;
        }
        unassigned -= capacity;
    }
}

/// The rows that have more capacity than supply, on more than one edge.
fn iter_movable_rows(graph: &Graph) -> impl Iterator<Item = usize> {
    (0..graph.rows.len()).filter(|&row| {
        let saturated_count = graph.rows[row].supply / graph.get_edge_capacity(row);
        graph.rows[row].span().len() as i64 > saturated_count.max(1)
    })
}

fn list_chunks(graph: &Graph) -> Result<Vec<Chunk>> {
    try_collect(iter_movable_rows(graph).flat_map(|row| {
        let to_chunk = move |span: Range<usize>| Chunk {
            row: row as u32,
            start: span.start as u32,
            end: span.end as u32,
        };
        split_range(graph.rows[row].span(), BLOCK_LEN).map(to_chunk)
    }))
}

/// An edge as an arc from its row to its category.
#[inline(always)]
fn get_link(tree: &Tree, graph: &Graph, edge: usize) -> Link {
    let (Edge { cost, head, row }, flow) = (graph.edges[edge], graph.flow[edge]);
    let forward = graph.get_edge_capacity(row as usize) - flow;
    let offset = (edge - graph.rows[row as usize].span().start) as u32;
    let arc = Arc { cost, forward, backward: flow, offset };
    Link { tail: tree.get_node(row as usize), head: head as usize, arc }
}

/// Writes the flow of an arc to its edge, unless the arc is artificial.
#[inline(always)]
fn store_link(tree: &Tree, graph: &mut Graph, link: Link) {
    let Link { tail, arc, .. } = if link.tail < link.head { link.reverse() } else { link };
    if let Some(row) = tail.checked_sub(tree.get_node(0)) {
        graph.flow[graph.rows[row].span().start + arc.offset as usize] = arc.backward;
    }
}

/// Prices every chunk once, pivots after each block, and returns the number of pivots.
fn sweep(
    tree: &mut Tree,
    graph: &mut Graph,
    chunks: &[Chunk],
    poller: &mut InterruptPoller,
) -> Result<usize> {
    tree.refresh_potentials();
    let tolerance = PRICE_ERROR * max_magnitude(&tree.potentials[..tree.root]);
    let (mut chunks, mut pivot_count) = (chunks.iter(), 0);
    while let Some(&first) = chunks.as_slice().first() {
        let (mut min, mut best, mut edge_count) = (-tolerance, first, 0);
        while edge_count < BLOCK_LEN
            && let Some(&chunk) = chunks.next()
        {
            let value = tree.get_row_potential(tree.get_node(chunk.row as usize));
            let reduced_cost =
                price_chunk(graph, chunk, &tree.potentials, value) + PRICE_ERROR * value.abs();
            best = select_unpredictable(reduced_cost < min, chunk, best);
            min = if reduced_cost < min { reduced_cost } else { min };
            edge_count += chunk.span().len();
        }
        poller.tick(edge_count)?;
        if min < -tolerance {
            let link = get_link(tree, graph, find_entering_edge(tree, graph, best));
            if let Some(leaving) =
                tree.pivot(if link.arc.forward == 0 { link.reverse() } else { link })
            {
                store_link(tree, graph, leaving);
                pivot_count += 1;
            }
            poller.tick(tree.root / 8)?;
        }
    }
    Ok(pivot_count)
}

/// The reduced cost of an edge in its residual direction. That of a basic edge is about zero.
#[inline(always)]
fn get_reduced_cost(graph: &Graph, edge: usize, potentials: &[f64], row_value: f64) -> f64 {
    let Edge { cost, head, .. } = graph.edges[edge];
    let reduced_cost = cost + potentials[head as usize] - row_value;
    select_unpredictable(graph.flow[edge] > 0, -reduced_cost, reduced_cost)
}

/// The least reduced cost in `chunk`.
#[inline(always)]
fn price_chunk(graph: &Graph, chunk: Chunk, potentials: &[f64], row_value: f64) -> f64 {
    let select_min = |min: f64, value: f64| if value < min { value } else { min };
    if graph.get_edge_capacity(chunk.row as usize) != UNBOUNDED {
        let reduced_costs =
            chunk.span().map(|edge| get_reduced_cost(graph, edge, potentials, row_value));
        return reduced_costs.fold(f64::INFINITY, select_min);
    }
    let get_value = |edge: &Edge| edge.cost + potentials[edge.head as usize];
    let edges = &graph.edges[chunk.span()];
    // Two running minima, so that each need not wait for the other.
    let (mut even, mut odd) = (get_value(&edges[edges.len() - 1]), f64::INFINITY);
    for [first, second] in edges.as_chunks().0 {
        (even, odd) = (select_min(even, get_value(first)), select_min(odd, get_value(second)));
    }
    select_min(even, odd) - row_value
}

#[inline(always)]
fn find_entering_edge(tree: &Tree, graph: &Graph, chunk: Chunk) -> usize {
    let value = tree.get_row_potential(tree.get_node(chunk.row as usize));
    let (mut best, mut min) = (chunk.span().start, f64::INFINITY);
    for edge in chunk.span() {
        let reduced_cost = get_reduced_cost(graph, edge, &tree.potentials, value);
        best = select_unpredictable(reduced_cost < min, edge, best);
        min = if reduced_cost < min { reduced_cost } else { min };
    }
    best
}
