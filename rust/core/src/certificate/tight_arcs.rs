//! The moves of small weight, as arcs between categories. They decide optimality.
//!
//! An improving exchange is a cycle of negative weight. Every other move outweighs all violations
//! together, so such a cycle can consist of these arcs only.

use fearless_simd::prelude::*;

use super::Duals;
use super::digraph::{Arc, Digraph};
use crate::Result;
use crate::model::bounds::CountBounds;
use crate::numeric::{
    PRICE_ERROR, bound_rounded_weights, bound_weights, floor_to_power_of_two, max_magnitude,
};
use crate::simd::{Layout, iter_set_bits};

/// The largest change of a price that makes a tight arc strict, relative to the costs and prices.
/// It is far above rounding, and too small to show in printed prices.
const MAX_RELATIVE_STEP: f64 = 1.0 / (1u64 << 32) as f64;

/// A reduced cost above the radius is at least this fraction of its value in plain floats, because
/// the radius is many times the rounding error.
const SLACK_FRACTION: f64 = 0.75;

#[derive(Clone, Debug)]
pub(crate) struct TightArcs {
    arcs: Vec<Arc>,
    /// Moves up to this weight are listed.
    pub radius: f64,
    /// A lower bound on the weight of every other move.
    pub slack: f64,
    /// The magnitude of the most negative weight.
    pub violation: f64,
    /// The largest magnitude among the prices and the assigned costs.
    pub magnitude: f64,
    /// Arcs beyond this number are counted in `violation`, but not listed.
    max_len: usize,
}

impl TightArcs {
    pub fn new(radius: f64, magnitude: f64) -> Self {
        let (arcs, max_len) = (Vec::new(), u32::MAX as usize);
        Self { arcs, radius, slack: f64::INFINITY, violation: 0.0, magnitude, max_len }
    }

    /// An empty list of at most `max_len` arcs, whose radius covers the rounding errors of `prices`.
    pub fn for_prices(prices: &[f64], max_len: usize) -> Self {
        let magnitude = max_magnitude(prices);
        Self { max_len, ..Self::new(PRICE_ERROR * magnitude * prices.len() as f64, magnitude) }
    }

    pub fn is_truncated(&self) -> bool {
        self.arcs.len() >= self.max_len
    }

    /// Adds a move with a lower bound on its `weight`.
    #[inline(always)]
    pub fn add(&mut self, tail: usize, head: usize, weight: f64) -> Result<()> {
        if weight <= self.radius {
            self.push(tail, head, weight)?;
        } else if weight < self.slack {
            self.slack = weight;
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, tail: usize, head: usize, weight: f64) -> Result<()> {
        self.violation = self.violation.max(-weight);
        if !self.is_truncated() {
            self.arcs.try_reserve(if self.arcs.is_empty() { 16 } else { 1 })?;
            self.arcs.push(Arc { tail: tail as u32, head: head as u32, weight });
        }
        Ok(())
    }

    /// Adds a move from the `(category, unscaled entry)` edge `own` to `other`.
    #[inline(always)]
    pub fn add_move<L: Layout>(
        &mut self,
        layout: L,
        (tail, own): (usize, f64),
        (head, other): (usize, f64),
        scale: f64,
        prices: &[f64],
    ) -> Result<()> {
        let reduced_cost = (other - own) * scale + (prices[head] - prices[tail]);
        if reduced_cost > self.radius {
            self.slack = self.slack.min(SLACK_FRACTION * reduced_cost);
            return Ok(());
        }
        let [own, own_price, other, price] =
            [own, prices[tail], other, prices[head]].map(|x| layout.splat(x));
        self.push(tail, head, bound_weights((own, own_price), (other, price), scale)[0])
    }

    /// Adds the moves of a row of unscaled `entries` that is assigned to `tail`. Prices are padded.
    #[inline(always)]
    pub fn add_row<L: Layout>(
        &mut self,
        layout: L,
        tail: usize,
        entries: &[f64],
        scale: f64,
        prices: &[f64],
    ) -> Result<()> {
        let own = (layout.splat(entries[tail]), layout.splat(prices[tail]));
        let moves = (entries, scale, entries[tail] * scale);
        self.add_moves(
            layout,
            tail,
            moves,
            prices,
            #[inline(always)]
            |entries, prices, _| bound_weights(own, (entries, prices), scale),
        )
    }

    /// Adds the moves from `tail` whose rounded `costs` are given. Their entries are not known, so
    /// these weights prove less.
    #[inline(always)]
    pub fn add_rounded_moves<L: Layout>(
        &mut self,
        layout: L,
        tail: usize,
        costs: &[f64],
        prices: &[f64],
    ) -> Result<()> {
        self.add_moves(
            layout,
            tail,
            (costs, 1.0, 0.0),
            prices,
            #[inline(always)]
            |costs, _, reduced_costs| bound_rounded_weights(costs, reduced_costs),
        )
    }

    /// Adds the moves that cost `entries * scale - own`. `get_weights` takes a vector of entries, of
    /// prices and of reduced costs.
    #[inline(always)]
    fn add_moves<L: Layout>(
        &mut self,
        layout: L,
        tail: usize,
        (entries, scale, own): (&[f64], f64, f64),
        prices: &[f64],
        get_weights: impl Fn(L::Vector, L::Vector, L::Vector) -> L::Vector,
    ) -> Result<()> {
        let (infinity, own_price, radius) =
            (layout.splat(f64::INFINITY), prices[tail], self.radius);
        let (mut slack, mut min_weight) = (infinity, layout.splat(0.0));
        let lanes = layout.as_chunks(entries).iter().zip(layout.as_chunks(prices));
        for (vector, (entries, prices)) in lanes.enumerate() {
            let (entries, prices) = (layout.load(entries), layout.load(prices));
            let reduced_costs = entries.mul_sub(scale, own) + (prices - own_price);
            let is_tight = reduced_costs.simd_le(radius);
            slack = is_tight.select(infinity, reduced_costs).min(slack);
            if !is_tight.any_true() {
                continue;
            }
            let others = is_tight.to_bitmask()
                & !(u64::from(tail / L::LANES == vector) << (tail % L::LANES));
            if others == 0 {
                continue;
            }
            let weights = get_weights(entries, prices, reduced_costs);
            min_weight = is_tight.select(weights, infinity).min(min_weight);
            if !self.is_truncated() {
                for lane in iter_set_bits(others, 0) {
                    self.push(tail, vector * L::LANES + lane, weights[lane])?;
                }
            }
        }
        self.violation = self.violation.max(-min_weight.reduce_min());
        self.slack = self.slack.min(SLACK_FRACTION * slack.reduce_min());
        Ok(())
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        self.arcs.try_reserve(other.arcs.len())?;
        self.arcs.extend(other.arcs);
        self.slack = self.slack.min(other.slack);
        self.violation = self.violation.max(other.violation);
        self.magnitude = self.magnitude.max(other.magnitude);
        Ok(())
    }

    /// Adds the moves that change a category's count within its bounds.
    pub fn add_sink_arcs(
        &mut self,
        bounds: &CountBounds,
        counts: &[i64],
        duals: &Duals,
    ) -> Result<()> {
        duals.visit_sink_arcs(bounds, counts, |tail, head, weight| self.add(tail, head, weight))
    }

    /// Proves optimality, by adding layers to `duals` under which no weight is negative. Arcs on no
    /// cycle get a positive reduced cost, so the prices reproduce a unique optimum. If it finds no
    /// proof, it returns false and leaves `duals` unchanged.
    pub fn certify(&mut self, duals: &mut Duals, unit: f64) -> Result<bool> {
        if self.arcs.is_empty() || self.is_truncated() || self.slack <= 0.0 {
            return Ok(self.violation == 0.0 && !self.is_truncated() && self.slack >= 0.0);
        }
        let (sink, max_potential) = (duals.sink(), self.get_max_potential(duals));
        let is_negative_at_sink =
            |arc: &Arc| arc.weight < 0.0 && arc.tail.max(arc.head) as usize == sink;
        let has_negative_sink_arc = self.arcs.iter().any(is_negative_at_sink);
        let graph = Digraph::new(&mut self.arcs, sink + 1)?;
        let mut levels = graph.compute_levels();
        let step = compute_level_step(&levels, 0.5 * self.slack, self.magnitude, unit);
        if step < self.violation || has_negative_sink_arc || graph.has_negative_arc_on_cycle() {
            let Some(potentials) = graph.find_potentials(0.0, max_potential) else {
                return Ok(false);
            };
            duals.layers.push(potentials);
        }
        levels.iter_mut().for_each(|level| *level *= step);
        duals.layers.push(levels);
        Ok(true)
    }

    /// Adds a layer to `duals` that cuts the violation to `target`, if that can be done.
    pub fn reduce_violation(&mut self, duals: &mut Duals, target: f64) -> Result<bool> {
        let max_potential = self.get_max_potential(duals);
        let graph = Digraph::new(&mut self.arcs, duals.sink() + 1)?;
        let potentials = graph.find_potentials(target, max_potential);
        Ok(potentials.map(|potentials| duals.layers.push(potentials)).is_some())
    }

    /// A bound on any useful correction of a price, within the slack of the unlisted moves.
    fn get_max_potential(&self, duals: &Duals) -> f64 {
        (2.0 * self.violation * (duals.sink() + 1) as f64).min(0.5 * self.slack)
    }
}

/// The step between two `levels` that makes tight arcs strict. All of them together stay within
/// `max_change`. `magnitude` is that of the prices and the assigned costs.
pub(crate) fn compute_level_step(
    levels: &[f64],
    max_change: f64,
    magnitude: f64,
    unit: f64,
) -> f64 {
    let max_step = MAX_RELATIVE_STEP * if magnitude > 0.0 { magnitude } else { unit };
    floor_to_power_of_two(max_step.min(max_change / max_magnitude(levels)))
}
