//! `solve`, `solve_batch` and `verify`.

use std::iter::repeat_n;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use quotamatch::{Settings, network};

use crate::arrays::{InputVector, OutputVector, copy_vector, try_collect};
use crate::batch::{Batch, take_prefix, take_prefix_mut};
use crate::costs::Costs;
use crate::detach::{run_with_progress, run_without_gil};
use crate::errors::{PyNames, exception};
use crate::model::{Options, Problem, Solution, Verification};
use crate::stats::BatchStats;

/// Return an optimum of `problem`.
#[pyfunction]
#[pyo3(signature = (problem, options, /))]
pub fn solve(py: Python, problem: Problem, options: Options) -> PyResult<Solution> {
    let costs = Costs::borrow(&problem.costs)?;
    let view = costs.get_view(0, problem.maximize)?;
    let (constraints, prices) = (problem.read_constraints()?, problem.copy_prices()?);
    let callback = problem.progress_callback.as_ref();
    if let Some(extension) = &constraints.network {
        let solution = run_with_progress(py, options.threads, callback, |runtime| {
            let settings = options.build_settings(prices.as_deref(), runtime);
            view.with_source(|costs| {
                network::solve(&extension.extend_problem(constraints.bind_costs(costs)), &settings)
            })
        })?
        .map_err(|error| exception(error, &problem.get_names()))?;
        return extension.convert_solution(py, solution);
    }
    let mut labels = OutputVector::allocate(py, view.shape().0)?;
    let mut chosen_costs = OutputVector::allocate(py, view.shape().0)?;
    let cost_output = chosen_costs.as_mut_slice();
    let output = labels.as_mut_slice();
    let solution = run_with_progress(py, options.threads, callback, |runtime| {
        let settings = options.build_settings(prices.as_deref(), runtime);
        view.with_source(|costs| {
            quotamatch::solve_with_costs(
                &constraints.bind_costs(costs),
                &settings,
                output,
                cost_output,
            )
        })
    })?
    .map_err(|error| exception(error, &problem.get_names()))?;
    let mut solution = Solution::from_core(labels.into_array().into_any(), &solution)?;
    solution.costs = Some(chosen_costs.into_array().unbind());
    Ok(solution)
}

/// Check whether `labels` are feasible and optimal for `problem`.
#[pyfunction]
#[pyo3(signature = (problem, labels, threads, /))]
pub fn verify(
    py: Python,
    problem: Problem,
    labels: InputVector<i64>,
    threads: usize,
) -> PyResult<Verification> {
    let (costs, names) = (Costs::borrow(&problem.costs)?, problem.get_names());
    let (view, constraints) = (costs.get_view(0, problem.maximize)?, problem.read_constraints()?);
    // Labels are used as indices, so another thread must not be able to change them.
    let labels = copy_vector(&labels)?;
    let verdict = run_without_gil(py, threads, |runtime| {
        view.with_source(|costs| {
            let problem = constraints.bind_costs(costs);
            match &constraints.network {
                Some(extension) => {
                    network::verify(&extension.extend_problem(problem), &labels, runtime)
                }
                None => quotamatch::verify(&problem, &labels, runtime),
            }
        })
    })?
    .map_err(|error| exception(error, &names))?;
    Verification::from_core(py, &verdict, &names)
}

/// The concatenated solutions of a batch, and the exception of each problem that failed.
///
/// A problem that failed has labels of -1, counts of 0, and NaN as its costs, total and prices.
#[pyclass(frozen, get_all, module = "quotamatch._core")]
pub struct BatchSolution {
    labels: Py<PyArray1<i64>>,
    costs: Py<PyArray1<f64>>,
    counts: Py<PyArray1<i64>>,
    totals: Py<PyArray1<f64>>,
    prices: Py<PyArray1<f64>>,
    stats: Py<BatchStats>,
    errors: Py<PyDict>,
}

/// The inputs of some consecutive problems of a batch.
struct BatchInputs<'a> {
    lower: &'a [usize],
    upper: &'a [usize],
    /// One element for all rows, or one for each row.
    reject: Option<&'a [f64]>,
    prices: Option<&'a [f64]>,
    seeds: &'a [u64],
}

impl BatchInputs<'_> {
    /// Splits off the first problem.
    fn take_problem(&mut self, row_count: usize, column_count: usize) -> Self {
        Self {
            lower: take_prefix(&mut self.lower, column_count),
            upper: take_prefix(&mut self.upper, column_count),
            reject: self.reject.as_mut().map(|reject| match reject.len() {
                1 => *reject,
                _ => take_prefix(reject, row_count),
            }),
            prices: self.prices.as_mut().map(|prices| take_prefix(prices, column_count)),
            seeds: take_prefix(&mut self.seeds, 1),
        }
    }
}

/// The outputs of some consecutive problems of a batch.
struct BatchOutputs<'a> {
    labels: &'a mut [i64],
    costs: &'a mut [f64],
    counts: &'a mut [i64],
    totals: &'a mut [f64],
    prices: &'a mut [f64],
    stats: &'a mut [Option<quotamatch::SolveStats>],
}

impl BatchOutputs<'_> {
    /// Splits off the first problem.
    fn take_problem(&mut self, row_count: usize, column_count: usize) -> Self {
        Self {
            labels: take_prefix_mut(&mut self.labels, row_count),
            costs: take_prefix_mut(&mut self.costs, row_count),
            counts: take_prefix_mut(&mut self.counts, column_count),
            totals: take_prefix_mut(&mut self.totals, 1),
            prices: take_prefix_mut(&mut self.prices, column_count),
            stats: take_prefix_mut(&mut self.stats, 1),
        }
    }

    fn write_solution(&mut self, solution: quotamatch::Solution) {
        self.counts.iter_mut().zip(solution.counts).for_each(|(slot, count)| *slot = count as i64);
        self.totals.fill(solution.total);
        self.prices.copy_from_slice(&solution.prices);
        self.stats.fill(Some(solution.stats));
    }

    fn write_failure(&mut self) {
        self.labels.fill(-1);
        self.costs.fill(f64::NAN);
        self.totals.fill(f64::NAN);
        self.prices.fill(f64::NAN);
    }
}

/// Solve each problem of `batch`, with its element of `seeds` instead of `options.seed`.
#[pyfunction]
#[pyo3(signature = (batch, options, seeds, /))]
pub fn solve_batch(
    py: Python,
    batch: Problem,
    options: Options,
    seeds: InputVector<u64>,
) -> PyResult<BatchSolution> {
    let (costs, maximize) = (Costs::borrow_batch(&batch.costs)?, batch.maximize);
    let views = &Costs::collect_views(&costs, maximize)?;
    let progress_callback = batch.progress_callback.as_ref();
    let driver = Batch { views, threads: options.threads, progress_callback };

    let (constraints, initial_prices) = (batch.read_constraints()?, batch.copy_prices()?);
    let mut inputs = BatchInputs {
        lower: &constraints.lower,
        upper: &constraints.upper,
        reject: constraints.reject.as_deref(),
        prices: initial_prices.as_deref(),
        seeds: seeds.as_slice()?,
    };
    let category_count = driver.sum_shapes(|_, column_count| column_count);
    let row_count = driver.sum_shapes(|row_count, _| row_count);
    let mut labels = OutputVector::allocate(py, row_count)?;
    let mut chosen_costs = OutputVector::allocate(py, row_count)?;
    let mut counts = OutputVector::allocate(py, category_count)?;
    let mut totals = OutputVector::allocate(py, views.len())?;
    let mut prices = OutputVector::allocate(py, category_count)?;
    let mut stats = try_collect(repeat_n(None, views.len()).map(Ok))?;
    let mut outputs = BatchOutputs {
        labels: labels.as_mut_slice(),
        costs: chosen_costs.as_mut_slice(),
        counts: counts.as_mut_slice(),
        totals: totals.as_mut_slice(),
        prices: prices.as_mut_slice(),
        stats: &mut stats,
    };

    let errors = driver.run(
        py,
        |rows, columns| (inputs.take_problem(rows, columns), outputs.take_problem(rows, columns)),
        |view, (BatchInputs { lower, upper, reject, prices, seeds }, mut output), runtime| {
            let &[seed] = seeds else {
                return Err(quotamatch::Error::Argument("each problem needs a seed".into()));
            };
            let settings = Settings { seed, ..options.build_settings(prices, runtime) };
            view.with_source(|costs| {
                let problem = quotamatch::Problem { costs, lower, upper, maximize, reject };
                quotamatch::solve_with_costs(&problem, &settings, output.labels, output.costs)
            })
            .map(|solution| output.write_solution(solution))
            .inspect_err(|_| output.write_failure())
        },
        |index, error| Ok(exception(error, &PyNames::new(&batch.names.call1((index,))?))),
    )?;
    Ok(BatchSolution {
        labels: labels.into_array().unbind(),
        costs: chosen_costs.into_array().unbind(),
        counts: counts.into_array().unbind(),
        totals: totals.into_array().unbind(),
        prices: prices.into_array().unbind(),
        stats: Py::new(py, BatchStats(stats))?,
        errors: errors.unbind(),
    })
}
