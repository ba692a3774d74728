//! One row for each column: the shortest augmenting path algorithm of Jonker and Volgenant (1987).

use fearless_simd::prelude::*;

use super::Task;
use super::matrix::Matrix;
use super::price_repair::{PriceRepair, is_row_proven};
use super::search::{DenseArcs, Search, Stop};
use super::tight_graph::TightGraph;
use crate::certificate::{Goal, Proposal, TightArcs};
use crate::model::context::Stream;
use crate::numeric::{CompensatedSum, MAX_COST_MAGNITUDE, TieBreaker};
use crate::simd::{Aligned, Layout, WORD, dispatch_width};

/// The number of rows in one task of the parallel search for their cheapest columns.
const TASK_ROWS: usize = 8;

/// Beyond this many tight arcs for each row, they are left to a pass that stores them as masks.
const MAX_ARCS_PER_ROW: usize = 16;

/// The row that is assigned to a column, and its cost there.
#[derive(Clone, Copy)]
struct AssignedRow {
    row: usize,
    cost: f64,
}

const UNASSIGNED: AssignedRow = AssignedRow { row: usize::MAX, cost: 0.0 };

#[derive(Default)]
pub(super) struct Buffers {
    /// One element for each padded column, and one for the row that is being assigned.
    row_for_column: Vec<AssignedRow>,
    free_rows: Vec<usize>,
    column_minima: Aligned,
    tight_graph: TightGraph,
    price_repair: PriceRepair,
}

struct Columns<'a> {
    matrix: Matrix<'a>,
    row_for_column: &'a mut [AssignedRow],
}

impl Columns<'_> {
    /// Moves each row on the last path of `search` one step along it.
    #[inline(always)]
    fn augment(&mut self, search: &mut Search) {
        search.set_deficit(search.path[0], false);
        for &[to, from] in search.path.array_windows() {
            let row = self.row_for_column[from].row;
            self.row_for_column[to] = AssignedRow { row, cost: self.matrix.get_cost(row, to) };
        }
    }

    /// Assigns those `free_rows` that have an augmenting path in `graph`, and keeps the others.
    #[inline(never)]
    fn augment_tight_paths(
        &mut self,
        graph: &mut TightGraph,
        search: &mut Search,
        free_rows: &mut Vec<usize>,
    ) {
        let source = self.row_for_column.len() - 1;
        free_rows.retain(|&row| {
            self.row_for_column[source].row = row;
            let has_path = graph.find_path(search, source, |node| self.row_for_column[node].row);
            if has_path {
                self.augment(search);
            }
            !has_path
        });
    }
}

impl DenseArcs for Columns<'_> {
    #[inline(always)]
    fn get_arcs(&self, column: usize) -> (&[f64], f64, f64) {
        let AssignedRow { row, cost } = self.row_for_column[column];
        (self.matrix.row(row), self.matrix.scale, cost)
    }
}

impl Buffers {
    pub fn solve(
        &mut self,
        task: Task,
        search: &mut Search,
        prices: &mut Vec<f64>,
        labels: &mut [i64],
    ) -> Result<Proposal, Stop> {
        let Task { costs, matrix, context, .. } = task;
        // A column that ends unassigned must have the lowest price, so spare columns need equal ones.
        if labels.len() < prices.len() {
            prices.fill(0.0);
        }
        prices.reserve_exact(costs.width() + 1 - prices.len());
        prices.resize(costs.width(), f64::INFINITY);
        let seed = context.seed.map(|_| context.get_seed(Stream::Dense));
        let find_argmins = |start: usize, labels: &mut [i64]| {
            dispatch_width!(prices.len(), layout => for (row, label) in (start..).zip(labels) {
                *label = find_argmin(layout, matrix, row, prices, seed);
            });
        };
        match costs.limit_threads(labels.len(), context.runtime) {
            runtime if runtime.threads == 1 => find_argmins(0, labels),
            runtime => drop(runtime.parallel_fold(
                labels.chunks_mut(TASK_ROWS).zip((0..).step_by(TASK_ROWS)),
                || Ok(()),
                |(), (labels, start)| {
                    find_argmins(start, labels);
                    Ok(())
                },
            )?),
        }
        dispatch_width!(costs.width(), layout => {
            self.assign_free_rows(layout, task, search, prices, labels)?;
            self.build_proposal(layout, task, prices, labels)
        })
    }

    /// Assigns each row to the column in `argmins` if that is free, and augments from the others.
    #[inline(always)]
    fn assign_free_rows<L: Layout>(
        &mut self,
        layout: L,
        Task { costs, matrix, work_limit, context, .. }: Task,
        search: &mut Search,
        prices: &mut Vec<f64>,
        argmins: &[i64],
    ) -> Result<(), Stop> {
        let Self { row_for_column, free_rows, column_minima, tight_graph, .. } = self;
        let (column_count, source) = (costs.column_count(), layout.width());
        search.reset(layout.width(), column_count);
        prices.push(0.0);
        row_for_column.clear();
        row_for_column.resize(source + 1, UNASSIGNED);
        free_rows.clear();
        free_rows.extend(0..argmins.len());
        if context.seed.is_some() {
            search.tie_breaker.shuffle(free_rows);
        }
        let mut free_count = 0;
        for index in 0..argmins.len() {
            let row = free_rows[index];
            let Some(column) = usize::try_from(argmins[row]).ok().filter(|&j| j < column_count)
            else {
                return Err(Stop::InvalidRow);
            };
            let is_taken = row_for_column[column].row != UNASSIGNED.row;
            row_for_column[std::hint::select_unpredictable(is_taken, source, column)] =
                AssignedRow { row, cost: matrix.get_cost(row, column) };
            search.set_deficit(column, false);
            free_rows[free_count] = row;
            free_count += usize::from(is_taken);
        }
        if argmins.len() == column_count && free_count > 0 {
            reduce_columns(layout, matrix, argmins, prices, column_minima);
        }
        let columns = &mut Columns { matrix, row_for_column };
        free_rows.truncate(free_count);
        while let Some(row) = free_rows.pop() {
            // The length of a search is about inversely proportional to the number of free columns.
            let spare_count = (column_count - argmins.len()) as f64;
            let free_count = spare_count + (free_rows.len() + 1) as f64;
            let predict_work = || free_count * ((free_count + 1.0) / (spare_count + 1.0)).ln();
            search.check_limit(predict_work, work_limit, context.runtime)?;
            // Distances count from the row's first argmin, so they stay as small as the prices.
            let argmin = argmins[row] as usize;
            columns.row_for_column[source] =
                AssignedRow { row, cost: matrix.get_cost(row, argmin) };
            prices[source] = prices[argmin];
            if !search.run(layout, columns, prices, source) {
                return Err(Stop::NoPath);
            }
            columns.augment(search);
            // The graph takes one read of the matrix, which such searches have now spent.
            if search.tied_scan_count > argmins.len() && !free_rows.is_empty() {
                search.tied_scan_count = 0;
                tight_graph.build(layout, matrix, argmins.len(), prices)?;
                columns.augment_tight_paths(tight_graph, search, free_rows);
            }
        }
        Ok(())
    }

    /// Replaces the argmins in `labels` by the assigned columns.
    #[inline(always)]
    fn build_proposal<L: Layout>(
        &mut self,
        layout: L,
        Task { costs, matrix, goal, .. }: Task,
        prices: &mut Vec<f64>,
        labels: &mut [i64],
    ) -> Result<Proposal, Stop> {
        let (column_count, mut total) = (costs.column_count(), CompensatedSum::default());
        let mut arcs =
            TightArcs::for_prices(&prices[..column_count], MAX_ARCS_PER_ROW * labels.len());
        let (assigned_rows, repair) =
            (&self.row_for_column[..column_count], &mut self.price_repair);
        let has_spare_columns = labels.len() < column_count;
        repair.reset(layout.width());
        for (column, &AssignedRow { row, cost }) in assigned_rows.iter().enumerate() {
            let Some(label) = labels.get_mut(row) else { continue };
            let is_at_argmin = std::mem::replace(label, column as i64) == column as i64;
            total.add(cost);
            arcs.magnitude = arcs.magnitude.max(cost.abs());
            // With spare columns, no price is negative, so a row at its argmin with a price of zero
            // has no negative move.
            let is_settled = has_spare_columns && is_at_argmin && prices[column] == 0.0;
            // On a longer row, the repair's branches cost less than the arithmetic that they skip.
            let is_short = layout.words() == 1;
            if goal == Goal::Labels
                && !is_settled
                && !(is_short
                    && is_row_proven(layout, column, (matrix.row(row), matrix.scale), prices))
            {
                repair.enqueue(column);
            }
            if goal == Goal::LabelsAndPrices && !arcs.is_truncated() {
                arcs.add_row(layout, column, matrix.row(row), matrix.scale, prices)?;
            }
        }
        if arcs.magnitude >= MAX_COST_MAGNITUDE {
            return Err(Stop::InvalidRow);
        }
        let is_assigned = |assigned: &AssignedRow| assigned.row != UNASSIGNED.row;
        let get_row = |column| {
            assigned_rows.get(column).filter(|x: &&AssignedRow| is_assigned(x)).map(|x| x.row)
        };
        let is_complete = match goal {
            Goal::Labels => repair.run(layout, matrix, prices, arcs.radius, get_row),
            _ => !arcs.is_truncated(),
        };
        let counts = assigned_rows.iter().map(|assigned| i64::from(is_assigned(assigned)));
        let mut prices = std::mem::take(prices);
        prices.truncate(column_count);
        prices.push(0.0);
        let tight_arcs = is_complete.then_some(arcs);
        Ok(Proposal { counts: counts.collect(), total: total.value(), prices, tight_arcs })
    }
}

/// The cheapest column of `row`, or -1 if it has no finite entry or may have an invalid one.
#[inline(always)]
fn find_argmin<L: Layout>(
    layout: L,
    matrix: Matrix,
    row: usize,
    prices: &[f64],
    seed: Option<u64>,
) -> i64 {
    let (priced, per_word) =
        (layout.priced(matrix.row(row), matrix.scale, prices), WORD / L::LANES);
    // A sum keeps any NaN. Only the words that hold the minimum are read twice.
    let (mut sum, mut min, mut words) = (layout.splat(0.0), f64::INFINITY, 0..1);
    for word in 0..layout.words() {
        let (mut word_sum, mut word_min) = (layout.splat(0.0), layout.splat(f64::INFINITY));
        for vector in word * per_word..layout.vectors().min((word + 1) * per_word) {
            let values = priced.at(vector);
            (word_sum, word_min) = (word_sum + values, word_min.min(values));
        }
        let word_min = word_min.reduce_min();
        sum += word_sum;
        words.start = std::hint::select_unpredictable(word_min < min, word, words.start);
        words.end = std::hint::select_unpredictable(word_min <= min, word + 1, words.end);
        min = if word_min < min { word_min } else { min };
    }
    if !min.is_finite() || sum.is_nan().any_true() {
        return -1;
    }
    let first_minima = priced.mask_le(min, words.start);
    if words.len() == 1 && first_minima.is_power_of_two() {
        return (words.start * WORD) as i64 + i64::from(first_minima.trailing_zeros());
    }
    // Without a seed, a constant matrix gives the diagonal.
    if seed.is_none() && matrix.get_cost(row, row) + prices[row] == min {
        return row as i64;
    }
    // A reservoir sample of one tied column.
    let mut tie_breaker = TieBreaker::new(Some(seed.unwrap_or(0)), row);
    let (mut argmin, mut tie_count) = (0, 0);
    for word in words {
        let minima = priced.mask_le(min, word);
        tie_count += minima.count_ones();
        if tie_breaker.choose_index(tie_count) < minima.count_ones() {
            argmin =
                word * WORD + tie_breaker.choose_bit([minima].into_iter(), minima.count_ones());
        }
    }
    argmin as i64
}

/// Column reduction: every column of a square matrix must be assigned, so each price may fall until
/// some row is tight there.
#[inline(always)]
fn reduce_columns(
    layout: impl Layout,
    matrix: Matrix,
    argmins: &[i64],
    prices: &mut [f64],
    minima: &mut Aligned,
) {
    minima.refill(f64::INFINITY, layout.width());
    for (row, &argmin) in argmins.iter().enumerate() {
        let min = matrix.get_cost(row, argmin as usize) + prices[argmin as usize];
        layout.update_minima(matrix.row(row), matrix.scale, min, minima);
    }
    for (price, &min) in prices[..argmins.len()].iter_mut().zip(minima.iter()) {
        *price = if min.is_finite() { 0.0 - min } else { *price };
    }
}
