//! Soft and joint limits for a solver that holds only a summary of the rows.
//!
//! That solver finds optimal labels for exact counts. This module chooses those counts, and verifies
//! them in the end.

use super::arcs::Arcs;
use super::refinement::{self, Optimum};
use super::rows::Rows;
use super::tree::Tree;
use super::{
    Instance, Problem, Supplies, conflict, find_max_range, levels, solution, verification,
};
use crate::certificate::infeasibility::CutCounts;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{VERIFY_TOLERANCE_FACTOR, perturb_cost};
use crate::runtime::try_collect;
use crate::verify::minima::ReassignmentMinima;
use crate::{Error, Move, Result, Sparse, Verdict};

/// Sparse rows of scaled costs, each of which stands for some number of equal rows.
pub(crate) struct WeightedRows {
    ends: Vec<i64>,
    columns: Vec<i32>,
    costs: Vec<f64>,
    weights: Vec<i64>,
}

impl WeightedRows {
    pub fn new() -> Self {
        Self { ends: vec![0], columns: Vec::new(), costs: Vec::new(), weights: Vec::new() }
    }

    /// Adds a row with `(column, cost)` edges.
    pub fn push(&mut self, weight: i64, edges: impl Iterator<Item = (usize, f64)>) -> Result<()> {
        let start = self.columns.len();
        for (column, cost) in edges.filter(|edge| edge.1 < f64::INFINITY) {
            self.columns.try_reserve(1)?;
            self.costs.try_reserve(1)?;
            self.columns.push(column as i32);
            self.costs.push(cost);
        }
        self.ends.push(self.columns.len() as i64);
        self.weights.push(if self.columns.len() > start { weight } else { 0 });
        Ok(())
    }
}

/// What the cheapest moves say about some labels.
pub(crate) struct Verification {
    pub verdict: Verdict,
    /// The counts after the moves of the verdict.
    pub counts: Vec<i64>,
    /// The scaled prices of the columns and the scaled penalty, if the labels are optimal.
    pub prices: Vec<f64>,
    pub penalty: f64,
}

pub(crate) struct SharedLimits {
    tree: Tree,
    /// The largest range of a row's costs that has been seen.
    max_range: f64,
}

impl SharedLimits {
    /// Takes the limits of `problem` for `row_count` rows. `unit` is the scaled value of a cost of 1.
    pub fn new(problem: &Problem, row_count: usize, unit: f64) -> Result<Self> {
        if problem.groups.is_some() || !matches!(problem.supplies, Supplies::Unit) {
            return Err(Error::Argument("groups and supplies need all rows in memory".into()));
        }
        let tree = Tree::new(problem, row_count as i64, unit)?;
        conflict::check_bounds(&tree, &Rows::with_unit_supplies(row_count))?;
        Ok(Self { tree, max_range: 0.0 })
    }

    /// Makes the minimized violations outweigh `costs` too.
    fn cover_costs(&mut self, costs: &CostMatrix, context: Context) -> Result<()> {
        if self.tree.penalties.has_minimized_violation() {
            self.max_range = self.max_range.max(find_max_range(costs, context)?);
            self.tree.penalties.set_big_m(self.tree.column_count as f64 * self.max_range);
        }
        Ok(())
    }

    /// The counts of the columns at the optimum of `sample`, scaled to all rows.
    pub fn estimate_counts(&mut self, sample: &CostMatrix, context: Context) -> Result<Vec<i64>> {
        self.cover_costs(sample, context)?;
        let (rows, tree) = (Rows::with_unit_supplies(sample.row_count()), &self.tree);
        let arcs = Arcs::new(tree).scale_to_sample(rows.total_supply);
        let instance = &Instance::new(*sample, None, rows, arcs, context.tuning);
        let prices = vec![0.0; tree.sink() + 1];
        let noise = levels::choose_noise(instance, &prices, context)?;
        let table = &noise.build_table(sample.width(), 0);
        let (generation, _) = levels::solve_with_noise(instance, prices, (noise, table), context)?;
        // Cumulative sums are rounded, so that the rounding errors do not add up.
        let scale = |sum: i64| {
            (i128::from(sum) * i128::from(tree.total_supply) / sample.row_count() as i128) as i64
        };
        let mut sum = 0;
        let scale_count = |count: i64| {
            sum += count;
            scale(sum) - scale(sum - count)
        };
        Ok(generation.into_proposal().counts.into_iter().map(scale_count).collect())
    }

    /// Solves `rows` beside `fixed_counts`, from the `prices` of the columns. Without a feasible flow
    /// it returns the nearest one, and a cut.
    fn solve_rows(
        &mut self,
        rows: &WeightedRows,
        fixed_counts: Vec<i64>,
        prices: &[f64],
        context: Context,
    ) -> Result<(Optimum, Option<Vec<bool>>)> {
        let WeightedRows { ends: indptr, columns: indices, costs: values, weights } = rows;
        let source = Sparse {
            indptr,
            indices,
            values,
            column_count: prices.len(),
            fill_value: f64::INFINITY,
        };
        let costs = CostMatrix::new(&source, false);
        self.cover_costs(&costs, context)?;
        let (rows, tree) = (Rows::with_weights(weights), &self.tree);
        let fixed_flows = &tree.accumulate_flows(fixed_counts);
        let resolution = weights.iter().copied().max().unwrap_or(1).max(1);
        let arcs = Arcs {
            total_supply: rows.total_supply,
            fixed_flows: Some(fixed_flows),
            resolution,
            ..Arcs::new(tree)
        };
        let instance = &Instance::new(costs, None, rows, arcs, context.tuning);
        let prices =
            try_collect((0..=tree.sink()).map(|node| prices.get(node).copied().unwrap_or(0.0)))?;
        let noise = levels::choose_noise(instance, &prices, context)?;
        let table = &noise.build_table(costs.width(), 0);
        let (generation, cut) =
            levels::solve_with_noise(instance, prices, (noise, table), context)?;
        let proposal = generation.into_proposal();
        Ok(match cut.is_none() && resolution == 1 {
            true => (refinement::certify(instance, proposal, context)?, cut),
            false => (Optimum::from_proposal(&instance.arcs, proposal).0, cut),
        })
    }

    /// The counts of the columns at the optimum of `rows`, or the nearest to feasible ones with a cut.
    pub fn choose_counts(
        &mut self,
        rows: &WeightedRows,
        fixed_counts: Vec<i64>,
        prices: &[f64],
        context: Context,
    ) -> Result<(Vec<i64>, Option<Vec<bool>>)> {
        let (mut optimum, cut) = self.solve_rows(rows, fixed_counts, prices, context)?;
        optimum.node_flows.truncate(self.tree.column_count);
        Ok((optimum.node_flows, cut))
    }

    /// Fails if `cut` proves infeasibility, given the `counts` of the rows on its two sides.
    pub fn check_cut(&self, cut: &[bool], counts: CutCounts) -> Result<()> {
        let (is_inside, rows) = (!cut[self.tree.sink()], Rows::with_unit_supplies(0));
        let supply = counts.count_rows(is_inside) as i64;
        conflict::check_cut(&self.tree, &rows, cut, supply, || counts.list_rows(is_inside))
    }

    /// Verifies the labels that `minima` summarize. An improving cycle leaves each category at most
    /// once, so one row with the cheapest moves stands for all rows of a category.
    pub fn verify_labels(
        &mut self,
        minima: &ReassignmentMinima,
        context: Context,
    ) -> Result<Verification> {
        let column_count = self.tree.column_count;
        let counts: Vec<_> = minima.counts.iter().map(|&count| count as i64).collect();
        let forbidden =
            minima.first_forbidden.map(|(row, label)| Verdict::Forbidden { row, label });
        let flows = || self.tree.accumulate_flows(counts[..column_count].to_vec());
        if let Some(verdict) =
            forbidden.or_else(|| verification::find_limit_violation(&self.tree, &flows()))
        {
            return Ok(Verification { verdict, counts, prices: Vec::new(), penalty: 0.0 });
        }
        let (counts, mut rows) = (&counts[..column_count], WeightedRows::new());
        for (from, &count) in counts.iter().enumerate() {
            let get_edge = |to: usize| match minima.get_witness(from, to) {
                _ if to == from => Some((to, 0.0)),
                witness => witness.map(|witness| {
                    let own = perturb_cost(witness.from_cost, -VERIFY_TOLERANCE_FACTOR);
                    (to, perturb_cost(witness.to_cost, VERIFY_TOLERANCE_FACTOR) - own)
                }),
            };
            rows.push(count.min(1), (0..column_count).filter_map(get_edge))?;
        }
        let fixed_counts = counts.iter().map(|count| count - 1.min(*count)).collect();
        let (Optimum { flows, node_flows, duals }, _) =
            self.solve_rows(&rows, fixed_counts, &vec![0.0; column_count], context)?;
        let (mut moves, mut terms) = (Vec::new(), Vec::new());
        let convert_label = |column: usize| {
            if column < self.tree.penalties.category_count() { column as i64 } else { -1 }
        };
        for (from, &to) in
            flows.labels.iter().enumerate().filter(|&(from, &to)| to >= 0 && to != from as i64)
        {
            if let Some(witness) = minima.get_witness(from, to as usize) {
                moves.push(Move {
                    row: witness.row,
                    from: convert_label(from),
                    to: convert_label(to as usize),
                });
                terms.extend([witness.from_cost, -witness.to_cost]);
            }
        }
        let new_counts = &node_flows[..column_count];
        let mut prices = solution::standardize_prices(&self.tree, &duals, &node_flows)?;
        prices.truncate(column_count);
        Ok(Verification {
            verdict: verification::evaluate_moves(&self.tree, moves, terms, [counts, new_counts]),
            counts: new_counts.to_vec(),
            prices,
            penalty: self.tree.sum_penalties(counts)?,
        })
    }
}
