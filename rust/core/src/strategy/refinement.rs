//! Iterative refinement: from labels that are optimal up to rounding or noise, to a proof.
//!
//! If no move has a weight below -v, then an improving cycle over k categories has no move above k v
//! (Tardos 1985). So it lies within one strongly connected component of the graph of those moves.
//! The exact reduced costs of a component form a problem at a much smaller scale, which any strategy
//! can solve. That gains 30 bits or more, after which the component is decomposed in turn.

use super::multiscale::get_multiscale_tuning;
use super::residual::ResidualCosts;
use super::submatrix::Submatrix;
use super::{Optimum, propose};
use crate::certificate::{
    Digraph, Duals, Goal, MoveSet, Proposal, TightArcs, TightMoves, compute_level_step,
};
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{ExactSum, PRICE_ERROR, floor_to_power_of_two, get_range, max_magnitude};
use crate::runtime::try_vec;
use crate::{Error, Phase, Result};

/// Far more nested rounds than the 2,100 bits of the range of `f64` need.
const MAX_DEPTH: usize = 200;

/// Moves up to this multiple of k v are tight. It leaves room for the corrections of the prices.
const RADIUS: f64 = 32.0;

/// Whether `arcs` prove the labels optimal. If so, and `goal` asks for it, `duals` are the proof.
pub(crate) fn accept(
    arcs: &mut TightArcs,
    duals: &mut Duals,
    bounds: &CountBounds,
    counts: &[i64],
    unit: f64,
    goal: Goal,
) -> Result<bool> {
    // A strategy aligns its prices with the sink, so only later layers can violate the sink's arcs.
    let is_proven =
        |arcs: &TightArcs| goal == Goal::Labels && arcs.violation == 0.0 && arcs.slack >= 0.0;
    if duals.layers.len() == 1 && is_proven(arcs) {
        return Ok(true);
    }
    arcs.add_sink_arcs(bounds, counts, duals)?;
    Ok(is_proven(arcs) || arcs.certify(duals, unit)?)
}

/// Proves `labels` optimal, after changing them where they are not.
pub(super) fn certify(
    costs: &CostMatrix,
    bounds: &CountBounds,
    Proposal { counts, total, prices, tight_arcs }: Proposal,
    labels: &mut [i64],
    goal: Goal,
    context: Context,
) -> Result<Optimum> {
    context.enter_phase(Phase::Certify);
    let violation = estimate_violation(&prices, tight_arcs.as_ref());
    let mut duals = Duals::new(prices);
    if let Some(mut arcs) = tight_arcs
        && accept(&mut arcs, &mut duals, bounds, &counts, costs.unit(), goal)?
    {
        return Ok(Optimum { counts, total, duals });
    }
    let mut prices = vec![ExactSum::default(); duals.sink() + 1];
    prices.iter_mut().zip(&duals.layers[0]).for_each(|(sum, &price)| sum.add(price));
    let mut refiner =
        Refiner { costs, bounds, labels, counts, prices, has_changed: false, goal, context };
    let columns = (0..duals.sink()).collect();
    let whole = Component { rows: None, columns, has_sink: true, depth: 0 };
    refiner.certify_component(whole, Start::Decompose, violation, f64::INFINITY)?;
    let Refiner { counts, prices, has_changed, .. } = refiner;
    let total = if has_changed { costs.sum_costs(labels)? } else { total };
    Ok(Optimum { counts, total, duals: Duals::from_sums(prices.iter(), prices.len()) })
}

/// The largest violation that `prices` are likely to leave.
fn estimate_violation(prices: &[f64], arcs: Option<&TightArcs>) -> f64 {
    (PRICE_ERROR * max_magnitude(prices)).max(arcs.map_or(0.0, |arcs| 2.0 * arcs.violation))
}

/// Categories whose counts and rows can change independently of all others.
struct Component {
    /// The rows that may move, in increasing order, if not all.
    rows: Option<Vec<usize>>,
    /// The categories, in increasing order.
    columns: Vec<usize>,
    /// Whether counts may change within their bounds.
    has_sink: bool,
    depth: usize,
}

/// The first step in the certification of a component.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    Solve,
    Decompose,
}

/// The state of the whole problem.
struct Refiner<'a> {
    costs: &'a CostMatrix<'a>,
    bounds: &'a CountBounds,
    labels: &'a mut [i64],
    counts: Vec<i64>,
    /// The last is that of the sink. Within a component they are relative to one of its nodes.
    prices: Vec<ExactSum>,
    /// Whether any label has changed.
    has_changed: bool,
    goal: Goal,
    context: Context<'a>,
}

impl Refiner<'_> {
    /// Makes the labels and the prices of `component` optimal. It returns a bound on the change of
    /// any price, of which making arcs strict takes at most `max_step_sum`.
    fn certify_component(
        &mut self,
        component: Component,
        mut start: Start,
        mut violation: f64,
        max_step_sum: f64,
    ) -> Result<f64> {
        if component.depth > MAX_DEPTH {
            return Err(Error::Internal("iterative refinement did not converge"));
        }
        let nodes: Vec<_> = component.iter_nodes(self.counts.len()).collect();
        let origin = self.select_origin(&component);
        nodes.iter().for_each(|&node| self.prices[node].add_multiple(&origin, -1.0));
        let (mut radius_factor, mut total_change) = (RADIUS * nodes.len() as f64, 0.0);
        loop {
            let (mut moves, change) =
                self.find_tight_moves(&component, start, violation, radius_factor)?;
            if component.depth == 0 && self.try_correct_prices(&component, &moves)? {
                break;
            }
            let (change_within, is_valid) = self.decompose(&component, &mut moves, max_step_sum)?;
            total_change += change + change_within;
            if is_valid {
                break;
            }
            // The prices of a sparse component can change enough to violate a move beyond the radius.
            (start, violation) = (Start::Decompose, change_within);
            radius_factor *= RADIUS;
        }
        nodes.iter().for_each(|&node| self.prices[node].add_multiple(&origin, 1.0));
        Ok(total_change)
    }

    /// Proves the labels of the whole problem by a correction of the prices alone, if that is
    /// possible. Among many ties that is far faster than solving the open rows again.
    fn try_correct_prices(&mut self, whole: &Component, moves: &TightMoves) -> Result<bool> {
        let Some(weights) = &moves.weights else { return Ok(false) };
        let (mut arcs, mut duals) =
            (TightArcs::new(moves.radius, moves.magnitude), self.get_duals(whole));
        arcs.slack = moves.slack;
        weights.iter().try_for_each(|(tail, head, weight)| arcs.add(tail, head, weight))?;
        arcs.add_sink_arcs(self.bounds, &self.counts, &duals)?;
        let layer_count = duals.layers.len();
        let is_proven = arcs.certify(&mut duals, self.costs.unit())?;
        for layer in &duals.layers[layer_count..] {
            self.prices.iter_mut().zip(layer).for_each(|(sum, &price)| sum.add(price));
        }
        Ok(is_proven)
    }

    /// The price of the sink, or else the median price. Those near it then have few layers.
    fn select_origin(&self, component: &Component) -> ExactSum {
        let get_key = |&j: &usize| (self.prices[j].value(), j);
        let mut keys: Vec<_> = component.columns.iter().map(get_key).collect();
        let (sink, middle) = (self.counts.len(), keys.len() / 2);
        match component {
            // A strategy's prices have one layer as they are.
            Component { rows: None, .. } => ExactSum::default(),
            Component { has_sink: true, .. } => self.prices[sink].clone(),
            _ => {
                let (_, median, _) =
                    keys.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
                self.prices[median.1].clone()
            }
        }
    }

    /// The bounds and the counts of the categories of `component`.
    fn get_bounds(
        &self,
        Component { columns, has_sink, .. }: &Component,
    ) -> (CountBounds, Vec<i64>) {
        let select = |values: &[i64]| columns.iter().map(|&j| values[j]).collect::<Vec<_>>();
        let mut bounds = CountBounds::exact(select(&self.counts));
        if *has_sink {
            (bounds.lower, bounds.upper) = (select(&self.bounds.lower), select(&self.bounds.upper));
        }
        (bounds, select(&self.counts))
    }

    fn get_duals(&self, component: &Component) -> Duals {
        let prices = component.iter_nodes(self.counts.len()).map(|node| &self.prices[node]);
        Duals::from_sums(prices, component.columns.len() + 1)
    }

    /// The tight moves of `component`, after a solve if `start` asks for one, and a bound on the
    /// change of any price. `violation` bounds that before a solve, and is an estimate without one.
    fn find_tight_moves(
        &mut self,
        component: &Component,
        start: Start,
        violation: f64,
        radius_factor: f64,
    ) -> Result<(TightMoves, f64)> {
        let (costs, context) = (self.costs, self.context);
        let Component { rows: Some(rows), columns, .. } = component else {
            let moves = self.scan(costs, component, self.labels, violation, radius_factor, context);
            return Ok((moves?, 0.0));
        };
        let mut labels = try_vec(0, rows.len())?;
        for (label, &row) in labels.iter_mut().zip(rows) {
            *label = columns.partition_point(|&j| j < self.labels[row] as usize) as i64;
        }
        let submatrix = Submatrix { costs: CostMatrix { sample: Some(rows), ..*costs }, columns };
        let tuning = &get_multiscale_tuning(columns.len(), context.tuning);
        let context = Context { tuning, ..context.nest() };
        submatrix.with_matrix(context, |costs| {
            let (violation, change) = match start {
                Start::Solve => self.solve(costs, component, &mut labels, violation, context)?,
                Start::Decompose => (violation, 0.0),
            };
            Ok((self.scan(costs, component, &labels, violation, radius_factor, context)?, change))
        })
    }

    /// Finds the tight moves of `costs`, with a larger radius if they exceed the expected `violation`.
    fn scan(
        &self,
        costs: &CostMatrix,
        component: &Component,
        labels: &[i64],
        mut violation: f64,
        radius_factor: f64,
        context: Context,
    ) -> Result<TightMoves> {
        let (duals, (bounds, counts)) = (&self.get_duals(component), self.get_bounds(component));
        loop {
            let mut moves =
                TightMoves::find(costs, labels, duals, radius_factor * violation, context)?;
            moves.add_sink_arcs(&bounds, &counts, duals)?;
            if max_magnitude(&moves.violations) <= violation {
                return Ok(moves);
            }
            violation = 2.0 * max_magnitude(&moves.violations);
        }
    }

    /// Solves the residual problem of `component`, whose matrix is `costs`, and updates `labels`. It
    /// returns the violation to expect, and a bound on the change of any price.
    fn solve(
        &mut self,
        costs: &CostMatrix,
        component: &Component,
        labels: &mut Vec<i64>,
        violation: f64,
        context: Context,
    ) -> Result<(f64, f64)> {
        let columns = &component.columns;
        let nodes: Vec<_> = component.iter_nodes(self.counts.len()).collect();
        let clip = 2.0 * nodes.len() as f64 * violation;
        let grid = floor_to_power_of_two(PRICE_ERROR * clip).max(f64::from_bits(1));
        // Rounding errors in the prices would otherwise make tied costs round differently.
        nodes.iter().for_each(|&node| self.prices[node].round_to_grid(grid));
        let (duals, (bounds, mut counts)) = (self.get_duals(component), self.get_bounds(component));
        labels.iter().for_each(|&label| counts[label as usize] -= 1);
        let residual_bounds = bounds.subtract(&counts, &Vec::from_iter(0..columns.len()));
        let residual = ResidualCosts::new(costs, labels, &duals, bounds.has_slack(), (clip, grid));
        let differences = residual.sink_differences[..columns.len()].to_vec();
        let mut new_labels = try_vec(0, labels.len())?;
        let Proposal { mut prices, tight_arcs, .. } = residual.with_matrix(context, |costs| {
            let (bounds, prices) = (&residual_bounds.tighten(), differences.clone());
            propose(costs, bounds, prices, &mut new_labels, Goal::Estimate, context)
        })?;
        if new_labels != *labels {
            self.has_changed = true;
            self.context.invalidate_chosen_costs();
        }
        *labels = new_labels;
        for (&row, &label) in component.rows.iter().flatten().zip(labels.iter()) {
            self.labels[row] = columns[label as usize] as i64;
            counts[label as usize] += 1;
        }
        columns.iter().zip(&counts).for_each(|(&j, &count)| self.counts[j] = count);
        prices.truncate(columns.len());
        let violation = grid * estimate_violation(&prices, tight_arcs.as_ref()).max(2.0);
        let sink_price = bounds.align_prices(&mut prices, &counts);
        let origin = if bounds.has_slack() { sink_price } else { prices[0] };
        prices
            .iter_mut()
            .zip(differences)
            .for_each(|(price, own)| *price = (*price - origin) - own);
        columns.iter().zip(&prices).for_each(|(&j, price)| self.prices[j].add(price * grid));
        Ok((violation, grid * (max_magnitude(&prices) + 2.0)))
    }

    /// Certifies each strongly connected component of `moves`, and then raises prices along the moves
    /// between them. It returns a bound on the change of any price, and whether that leaves the moves
    /// beyond the radius valid.
    fn decompose(
        &mut self,
        component: &Component,
        moves: &mut TightMoves,
        max_step_sum: f64,
    ) -> Result<(f64, bool)> {
        let TightMoves { sets, slack, violations, magnitude, open_rows, .. } = moves;
        let (node_count, max_step_sum) = (violations.len(), max_step_sum.min(0.125 * *slack));
        let graph = Digraph::new(sets, node_count)?;
        let mut children = self.split(component, &graph, violations, std::mem::take(open_rows))?;
        let mut changes = vec![0.0; node_count];
        while let Some((root, child, violation)) = children.pop() {
            let share = 0.5 * child.columns.len() as f64 / node_count as f64;
            changes[root] =
                self.certify_component(child, Start::Solve, violation, 0.5 * share * max_step_sum)?;
        }
        let get_change = |node: usize| changes[graph.get_root(node)];
        let offsets = graph.find_longest_paths(|tail, head| {
            2.0 * violations[tail] + get_change(tail) + get_change(head)
        });
        let levels = match self.goal {
            Goal::LabelsAndPrices => graph.compute_levels(),
            _ => vec![0.0; node_count],
        };
        let step = compute_level_step(&levels, 0.5 * max_step_sum, *magnitude, self.costs.unit());
        for (index, node) in component.iter_nodes(self.counts.len()).enumerate() {
            self.prices[node].add(offsets[index]);
            self.prices[node].add(step * levels[index]);
        }
        let change = get_range(&offsets) + step * get_range(&levels) + max_magnitude(&changes);
        Ok((change, 2.0 * change <= *slack))
    }

    /// The components of `graph` that may hold an improving cycle, each with its root and violation.
    fn split(
        &self,
        parent: &Component,
        graph: &Digraph<MoveSet>,
        violations: &[f64],
        open_rows: Vec<usize>,
    ) -> Result<Vec<(usize, Component, f64)>> {
        let (mut children, sink) = (Vec::new(), parent.columns.len());
        let mut child_for_root = vec![usize::MAX; violations.len()];
        for nodes in graph.iter_components().filter(|nodes| nodes.len() > 1) {
            let nodes = nodes.iter().map(|&node| node as usize);
            let tails = nodes.clone().filter(|&node| graph.has_negative_move_on_cycle(node));
            let Some(tail) = tails.max_by(|&a, &b| violations[a].total_cmp(&violations[b])) else {
                continue;
            };
            let mut columns: Vec<_> =
                nodes.filter_map(|node| parent.columns.get(node).copied()).collect();
            columns.sort_unstable();
            let root = graph.get_root(tail);
            let (rows, has_sink) = (Some(Vec::new()), graph.get_root(sink) == root);
            child_for_root[root] = children.len();
            let child = Component { rows, columns, has_sink, depth: parent.depth + 1 };
            children.push((root, child, violations[tail]));
        }
        for row in open_rows {
            let row = parent.rows.as_ref().map_or(row, |rows| rows[row]);
            let node = parent.columns.partition_point(|&j| j < self.labels[row] as usize);
            if let Some((_, Component { rows: Some(rows), .. }, _)) =
                children.get_mut(child_for_root[graph.get_root(node)])
            {
                rows.try_reserve(1)?;
                rows.push(row);
            }
        }
        Ok(children)
    }
}

impl Component {
    /// The categories, followed by `sink` if it belongs to the component.
    fn iter_nodes(&self, sink: usize) -> impl Iterator<Item = usize> {
        self.columns.iter().copied().chain(self.has_sink.then_some(sink))
    }
}
