//! The general model: rows with several labels or with weights, soft limits, joint limits and groups.
//!
//! It is one minimum-cost flow, from the rows through a [tree](tree) of limits to a sink. Samples give
//! prices, column generation solves the flow with noise, and iterative refinement proves it without.

mod arcs;
mod conflict;
mod contraction;
mod copies;
mod flows;
mod generation;
mod groups;
mod levels;
mod margins;
mod moves;
mod penalties;
mod pivoting;
mod problem;
mod reader;
mod refinement;
mod resampling;
mod rows;
mod solution;
pub(crate) mod summary;
mod tree;
mod verification;

pub use flows::{Flow, Flows, SPLIT};
pub use problem::{Groups, JointLimit, MAX_TOTAL_SUPPLY, Penalty, Problem, Solution, Supplies};
pub use verification::verify;

use crate::model::context::{Context, Recorder};
use crate::model::cost_matrix::CostMatrix;
use crate::model::problem::{check_length, check_reject_length};
use crate::numeric::MAX_COST_MAGNITUDE;
use crate::runtime::{split_range, try_vec};
use crate::strategy::{get_initial_prices, retry_on_overflow};
use crate::{Error, Method, Result, Runtime, Settings, Tuning};
use arcs::Arcs;
use rows::Rows;
pub(crate) use tree::Tree;

/// The number of entries in one task. Tasks do not depend on the threads, so neither do results.
const TASK_ENTRIES: usize = 1 << 16;

/// Visiting a selected or a sparse row takes about as long as this many reads of its entries.
const ROW_VISIT_COST: usize = 4;

/// Rows and the arcs that they flow through: a whole problem, a sample, or a refinement round.
struct Instance<'a> {
    costs: CostMatrix<'a>,
    /// The column that a row may take more than once.
    reject_column: Option<usize>,
    is_sparse: bool,
    rows: Rows<'a>,
    arcs: Arcs<'a>,
}

impl<'a> Instance<'a> {
    fn new(
        costs: CostMatrix<'a>,
        reject_column: Option<usize>,
        rows: Rows<'a>,
        arcs: Arcs<'a>,
        tuning: &Tuning,
    ) -> Self {
        Self { costs, reject_column, is_sparse: costs.is_sparse(tuning), rows, arcs }
    }

    /// The instance of `rows`, which are at `source_rows` in the source of the costs.
    fn select<'s>(
        &'s self,
        source_rows: &'s [usize],
        rows: Rows<'s>,
        arcs: Arcs<'s>,
    ) -> Instance<'s> {
        Instance {
            costs: CostMatrix { sample: Some(source_rows), ..self.costs },
            rows,
            arcs,
            ..*self
        }
    }

    fn leaf_count(&self) -> usize {
        self.arcs.tree.leaf_count
    }

    /// The leaf of the first column, for the group of `row`.
    #[inline(always)]
    fn get_first_leaf(&self, row: usize) -> usize {
        self.rows.get_group(row) * self.arcs.tree.column_count
    }

    fn get_row_len(&self) -> usize {
        match self.is_sparse {
            true => self.costs.entry_count().div_ceil(self.rows.len.max(1)).max(1),
            false => self.costs.width().max(1),
        }
    }

    fn count_task_rows(&self) -> usize {
        (TASK_ENTRIES / self.get_row_len()).max(self.costs.block_row_count())
    }

    /// Limits `runtime` to the threads that a pass over `row_count` rows can use.
    fn limit_threads<'r>(&self, row_count: usize, runtime: Runtime<'r>) -> Runtime<'r> {
        match self.is_sparse {
            true => runtime.limit_threads(ROW_VISIT_COST * row_count * self.get_row_len()),
            false => self.costs.limit_threads(row_count, runtime),
        }
    }
}

/// Returns an optimum of `problem`.
pub fn solve(problem: &Problem, settings: &Settings) -> Result<Solution> {
    if settings.method != Method::Auto {
        return Err(Error::ExactCountsRequired);
    }
    let (costs, rows) = validate(problem)?;
    if let Some(solution) = copies::try_solve_copies(problem, settings)? {
        return Ok(solution);
    }
    let recorder = &Recorder::default();
    let context = Context::new(settings, recorder);
    let (solution, _) = retry_on_overflow(&costs, |costs| {
        let mut tree = Tree::new(problem, rows.total_supply, costs.unit())?;
        if tree.penalties.has_minimized_violation() {
            let move_count = tree.column_count * tree.column_count.min(rows.group_count);
            tree.penalties.set_big_m(move_count as f64 * find_max_range(costs, context)?);
        }
        let reject_column = costs.reject.map(|_| tree.column_count - 1);
        let instance =
            &Instance::new(*costs, reject_column, rows.clone(), Arcs::new(&tree), context.tuning);
        conflict::check_bounds(&tree, &rows)?;
        let optimum = optimize(instance, settings.prices, context)
            .map_err(|error| conflict::complete_rows(error, instance, context.runtime))?;
        solution::build_solution(instance, optimum, recorder)
    })?;
    Ok(solution)
}

/// Checks the shapes and the indices of `problem`.
pub(crate) fn check_shapes(problem: &Problem) -> Result<()> {
    validate(problem).map(drop)
}

/// Returns a proven optimum, starting from the caller's `prices` of the categories.
fn optimize(
    instance: &Instance,
    prices: Option<&[f64]>,
    context: Context,
) -> Result<refinement::Optimum> {
    let (tree, column_prices) = (instance.arcs.tree, get_initial_prices(&instance.costs, prices)?);
    if let Some(optimum) = groups::try_solve(instance, context)? {
        return Ok(optimum);
    }
    let mut prices = try_vec(0.0, tree.sink() + 1)?;
    let columns = prices[..tree.columns.end].iter_mut().zip(column_prices.iter().cycle());
    columns.for_each(|(price, &column_price)| *price = column_price);
    let proposal = match instance.rows.group_count > 1
        && tree.leaf_count > context.tuning.max_coupled_leaves
    {
        true => groups::propose(instance, prices, context)?,
        false => levels::propose(instance, prices, context)?,
    };
    refinement::certify(instance, proposal, context)
}

/// Checks the shapes, and returns the solver's view of the costs and of the rows.
fn validate<'a>(problem: &Problem<'a>) -> Result<(CostMatrix<'a>, Rows<'a>)> {
    let (base, (row_count, category_count)) = (problem.base, problem.base.costs.shape());
    check_length("lower", base.lower.len(), category_count)?;
    check_length("upper", base.upper.len(), category_count)?;
    check_reject_length(base.reject, row_count)?;
    if matches!(problem.supplies, Supplies::Weights(_)) && problem.penalty_exponent != 1.0 {
        return Err(Error::Argument("weights need a penalty exponent of 1".into()));
    }
    let costs = CostMatrix { reject: base.reject, ..CostMatrix::new(base.costs, base.maximize) };
    Ok((costs, Rows::new(problem)?))
}

/// The largest difference between two finite costs of one row.
fn find_max_range(costs: &CostMatrix, context: Context) -> Result<f64> {
    context.record_scan(costs.entry_count());
    let task_rows = (TASK_ENTRIES / costs.width().max(1)).max(costs.block_row_count());
    let is_sparse = costs.is_sparse(context.tuning);
    let parts = costs.limit_threads(costs.row_count(), context.runtime).parallel_fold(
        split_range(0..costs.row_count(), task_rows),
        || Ok((0.0, Vec::new(), Vec::new())),
        |(max_range, scratch, edges), rows| {
            split_range(rows, costs.block_row_count()).try_for_each(|rows| {
                if is_sparse {
                    return costs.for_each_row(rows, scratch, edges, |_, edges| {
                        *max_range =
                            get_finite_range(edges.iter().map(|edge| edge.1)).max(*max_range);
                        Ok(())
                    });
                }
                let block = costs.read_block(rows.clone(), scratch)?;
                for index in 0..rows.len() {
                    let entries = block.row(index, costs.column_count()).iter();
                    *max_range =
                        get_finite_range(entries.map(|entry| entry * block.scale)).max(*max_range);
                }
                Ok(())
            })
        },
    )?;
    match parts.iter().map(|part| part.0).fold(0.0, f64::max) {
        max_range if max_range > MAX_COST_MAGNITUDE => Err(Error::Overflow),
        max_range => Ok(max_range),
    }
}

#[inline(always)]
fn get_finite_range(costs: impl Iterator<Item = f64>) -> f64 {
    let (min, max) = costs.fold((f64::MAX, f64::MIN), |(min, max), cost| {
        let finite = if cost < f64::INFINITY { cost } else { f64::MIN };
        (if cost < min { cost } else { min }, if finite > max { finite } else { max })
    });
    if min > f64::NEG_INFINITY { max - min } else { 0.0 }
}
