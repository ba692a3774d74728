//! Column generation on one level: augmenting paths on a sparse graph, which tree searches extend.
//!
//! Augmenting paths change only the prices that the graph reaches. A column that they leave behind
//! can become the cheapest for thousands of rows, and moving them all there would undo the flow. So
//! a violation is removed by raising the price of its column, which displaces only that column's rows.

use super::graph::{COLUMNS, Edge, Graph, ROWS};
use super::level::Level;
use super::paths::{Cut, augment_flow};
use super::selection::{Candidate, Query, select_cheapest};
use super::tree::PricedTree;
use crate::model::context::{Context, Stream};
use crate::numeric::{PRICE_ERROR, TieBreaker, hash, max_magnitude};
use crate::runtime::{try_collect, try_vec};
use crate::{Phase, Result};

/// The number of cheapest edges that each row and each column lists.
const LIST_LEN: usize = 8;

/// The maximum number of violated edges, or of edges out of a cut, that a point adds in one round.
const EXTENSION_LEN: usize = 4;

/// If more than one point in this many is violated, every point lists its cheapest edges again.
const POINTS_PER_VIOLATION: usize = 8;

/// The listed edges of a level, with their flow and prices.
pub(super) struct Restriction<'a> {
    pub level: &'a Level,
    pub graph: Graph,
    /// The reduced cost of a pair is its cost plus the prices of its row and its column.
    pub prices: [Vec<f64>; 2],
    /// For each side, a tree over the points of the other.
    pub trees: [PricedTree<'a>; 2],
    /// The column prices at which the rows first listed their edges.
    initial_prices: Vec<f64>,
    /// For each row, a lower bound on the cost plus initial price of its unlisted edges.
    initial_bounds: Vec<f64>,
    round: usize,
}

impl<'a> Restriction<'a> {
    /// Lists `edges`, the reject edges, and those of least reduced cost at `column_prices`.
    pub fn new(
        level: &'a Level,
        mut edges: Vec<Edge>,
        column_prices: Vec<f64>,
        context: Context,
    ) -> Result<Self> {
        let (costs, row_count) = (level.get_costs(), level.shape().0);
        edges.try_reserve(level.reject_costs.len())?;
        let column = level.shape().1 as u32;
        edges.extend((0..).zip(&level.reject_costs).map(|(row, &cost)| Edge { row, column, cost }));
        edges.retain(|edge| edge.cost < f64::INFINITY);
        let mut this = Self {
            level,
            graph: Graph::new([row_count, column_prices.len()])?,
            initial_prices: try_collect(column_prices.iter().copied())?,
            initial_bounds: Vec::new(),
            prices: [try_vec(0.0, row_count)?, column_prices],
            trees: [
                PricedTree::new(costs, level.scale)?,
                PricedTree::new(costs.transpose(), level.scale)?,
            ],
            round: 0,
        };
        context.enter_phase(Phase::Scan);
        // After a cold start no column needs edges of its own, so the rows list twice as many.
        let is_cold = level.prefers_cold_start();
        let query = this.build_query(if is_cold { 2 * LIST_LEN } else { LIST_LEN }, context);
        this.trees[ROWS].set_prices(&this.initial_prices, &|_| true);
        let slots = select_cheapest(&this.trees[ROWS], query, &|_| f64::INFINITY, context)?;
        let last_slots = slots.chunks(query.len).map(|slots| slots[query.len - 1]);
        this.initial_bounds =
            try_collect(last_slots.map(|slot| slot.value - 2.0 * query.tolerance))?;
        collect_edges(ROWS, &slots, query.len, &mut edges)?;
        drop(slots);
        let [row_prices, column_prices] = &mut this.prices;
        row_prices.fill(f64::MIN);
        for edge in &edges {
            let price = &mut row_prices[edge.row as usize];
            *price = price.max(-(edge.cost + column_prices[edge.column as usize]));
        }
        row_prices.iter_mut().filter(|price| **price == f64::MIN).for_each(|price| *price = 0.0);
        if !is_cold {
            this.list_cheapest(COLUMNS, &mut edges, context)?;
        }
        this.graph.extend(edges)?;
        Ok(this)
    }

    /// Finds a flow at which at most `max_violation_count` columns have an unlisted edge of negative
    /// reduced cost. If there is no flow, it returns a cut that no edge leaves.
    pub fn solve(&mut self, max_violation_count: usize, context: Context) -> Result<Option<Cut>> {
        let tie_seed = context.seed.map(|_| context.get_seed(Stream::Flow));
        loop {
            self.round += 1;
            context.enter_phase(Phase::Flow);
            let tie_breaker = TieBreaker::new(tie_seed, self.round);
            let cut = augment_flow(
                &mut self.graph,
                &self.level.limits,
                &mut self.prices,
                tie_breaker,
                context,
            )?;
            context.enter_phase(Phase::Scan);
            let has_changed = match &cut {
                Some(cut) => self.add_cut_edges(cut, context)?,
                None => self.remove_violations(max_violation_count, context)?,
            };
            if !has_changed {
                return Ok(cut);
            }
        }
    }

    /// For each row, a lower bound on the cost plus `column_prices` of its unlisted edges, up to the
    /// rounding of those prices. A row whose own value is below it needs no search.
    pub fn bound_unlisted_edges(&self, column_prices: &[f64]) -> Result<Vec<f64>> {
        let decreases = self.initial_prices.iter().zip(column_prices).map(|(old, new)| old - new);
        let max_decrease = decreases.fold(0.0, f64::max);
        try_collect(self.initial_bounds.iter().map(|bound| bound - max_decrease))
    }

    pub fn build_query(&self, len: usize, context: Context) -> Query {
        let seed = hash(context.get_seed(Stream::Lists), self.round);
        let tolerance =
            4.0 * PRICE_ERROR * self.prices.iter().map(|prices| max_magnitude(prices)).sum::<f64>();
        Query { len, tolerance, seed }
    }

    /// Appends edges of least reduced cost to `edges`: for each point of `side`, at most `len` whose
    /// cost plus the other end's price is below its threshold. The other end must be enabled.
    fn list_edges(
        &mut self,
        (side, len): (usize, usize),
        get_threshold: &(dyn Fn(usize, f64) -> f64 + Sync),
        is_enabled: &dyn Fn(usize) -> bool,
        edges: &mut Vec<Edge>,
        context: Context,
    ) -> Result<()> {
        self.trees[side].set_prices(&self.prices[1 - side], is_enabled);
        let get_threshold = |node: usize| get_threshold(node, self.prices[side][node]);
        let slots = select_cheapest(
            &self.trees[side],
            self.build_query(len, context),
            &get_threshold,
            context,
        )?;
        collect_edges(side, &slots, len, edges)
    }

    fn list_cheapest(
        &mut self,
        side: usize,
        edges: &mut Vec<Edge>,
        context: Context,
    ) -> Result<()> {
        self.list_edges((side, LIST_LEN), &|_, _| f64::INFINITY, &|_| true, edges, context)
    }

    /// Lists edges of negative reduced cost, and raises the prices of their columns. It returns false
    /// instead if at most `max_violation_count` columns have any.
    fn remove_violations(&mut self, max_violation_count: usize, context: Context) -> Result<bool> {
        let mut edges = Vec::new();
        let bounds = self.bound_unlisted_edges(&self.prices[COLUMNS])?;
        let is_open = try_collect(
            bounds.iter().zip(&self.prices[ROWS]).map(|(bound, price)| -price > *bound),
        )?;
        self.list_edges(
            (COLUMNS, EXTENSION_LEN),
            &|_, price| -price,
            &|row| is_open[row],
            &mut edges,
            context,
        )?;
        let violation_count = edges.chunk_by(|a, b| a.column == b.column).count();
        // A listed edge is violated only by rounding, which is left to the certificate.
        if violation_count <= max_violation_count
            || edges.iter().all(|edge| self.graph.contains(edge))
        {
            return Ok(false);
        }
        self.raise_prices(&edges);
        if violation_count * POINTS_PER_VIOLATION
            > self.prices[ROWS].len().min(self.prices[COLUMNS].len())
        {
            self.list_cheapest(ROWS, &mut edges, context)?;
            self.list_cheapest(COLUMNS, &mut edges, context)?;
        }
        self.graph.extend(edges)
    }

    /// Lists edges that lead out of `cut`, and returns whether there were any.
    fn add_cut_edges(
        &mut self,
        Cut { source_side, is_reached }: &Cut,
        context: Context,
    ) -> Result<bool> {
        let is_end = |side: usize, node: usize| is_reached[side][node] == (side == *source_side);
        let mut edges = Vec::new();
        // The points of one side tend to choose the same few neighbors, so both sides choose.
        for side in [ROWS, COLUMNS] {
            let get_threshold =
                |node, _| if is_end(side, node) { f64::INFINITY } else { f64::NEG_INFINITY };
            self.list_edges(
                (side, EXTENSION_LEN),
                &get_threshold,
                &|node| is_end(1 - side, node),
                &mut edges,
                context,
            )?;
        }
        self.raise_prices(&edges);
        self.graph.extend(edges)
    }

    /// Raises column prices until none of `edges` has a negative reduced cost.
    fn raise_prices(&mut self, edges: &[Edge]) {
        let [row_prices, column_prices] = &mut self.prices;
        for &Edge { row, column, cost } in edges {
            let min_price = -(cost + row_prices[row as usize]);
            if column_prices[column as usize] < min_price {
                column_prices[column as usize] = min_price;
                self.graph.clear_flow(COLUMNS, column as usize);
            }
        }
    }
}

/// Appends the edges in `slots`, which has `len` of them for each point of `side`.
fn collect_edges(
    side: usize,
    slots: &[Candidate],
    len: usize,
    edges: &mut Vec<Edge>,
) -> Result<()> {
    edges.try_reserve(slots.iter().filter(|slot| slot.index.is_some()).count())?;
    for (node, slots) in (0..).zip(slots.chunks(len)) {
        edges.extend(slots.iter().filter_map(|&Candidate { index, cost, .. }| {
            let (row, column) = if side == ROWS { (node, index?) } else { (index?, node) };
            Some(Edge { row, column, cost })
        }));
    }
    Ok(())
}
