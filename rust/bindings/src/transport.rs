//! `solve_transport`, and the calls on its plan.
//!
//! Arguments are read by attribute from the dataclasses of `quotamatch._backends.transport`.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use quotamatch::transport;
use quotamatch::{Positions, Runtime};

use crate::arrays::{InputVector, PyVector, as_compact_slice, copy_counts, copy_vector};
use crate::costs::Costs;
use crate::detach::{run_with_progress, run_without_gil};
use crate::errors::{PyNames, exception};
use crate::model::Options;
use crate::network::Network;
use crate::stats::SolveStats;

type Reals<'py> = InputVector<'py, f64>;

/// Weighted rows, and real limits.
#[derive(FromPyObject)]
pub struct TransportProblem<'py> {
    costs: Bound<'py, PyAny>,
    transposed_costs: Option<Bound<'py, PyAny>>,
    weights: Reals<'py>,
    lower: Reals<'py>,
    upper: Reals<'py>,
    epsilon: f64,
    maximize: bool,
    reject: Option<Reals<'py>>,
    prices: Option<Reals<'py>>,
    names: Bound<'py, PyAny>,
    network: Option<Network<'py, f64>>,
    progress_callback: Option<Py<PyAny>>,
}

impl TransportProblem<'_> {
    /// Runs `task` on the core's form of the problem, without the GIL.
    fn run<T: Send>(
        &self,
        threads: usize,
        task: impl FnOnce(&transport::Problem, Runtime) -> quotamatch::Result<T> + Send,
    ) -> PyResult<T> {
        let Self { epsilon, maximize, ref network, .. } = *self;
        let costs = Costs::borrow(&self.costs)?;
        let transposed = self.transposed_costs.as_ref().map(Costs::borrow).transpose()?;
        let view = costs.get_view(0, maximize)?;
        let transposed_view =
            transposed.as_ref().map(|costs| costs.get_view(0, maximize)).transpose()?;
        let (weights, lower, upper) =
            (self.weights.as_slice()?, self.lower.as_slice()?, self.upper.as_slice()?);
        let reject = self.reject.as_ref().map(as_compact_slice).transpose()?;
        let constraints =
            network.as_ref().map(Network::read_constraints).transpose()?.unwrap_or_default();
        let names = PyNames {
            names: &self.names,
            group_names: network.as_ref().map(|network| &network.group_names),
        };
        run_with_progress(self.costs.py(), threads, self.progress_callback.as_ref(), |runtime| {
            view.with_source(|costs| {
                let problem = transport::Problem {
                    upper,
                    epsilon,
                    maximize,
                    reject: reject.as_deref(),
                    minimizes_rejected: constraints.minimizes_rejected,
                    excess: constraints.excess.as_penalty(),
                    deficit: constraints.deficit.as_penalty(),
                    joint_limits: &constraints.joint_limits,
                    groups: constraints.get_groups(),
                    ..transport::Problem::new(costs, weights, lower)
                };
                match transposed_view {
                    Some(view) => view.with_source(|costs| {
                        task(
                            &transport::Problem { transposed_costs: Some(costs), ..problem },
                            runtime,
                        )
                    }),
                    None => task(&problem, runtime),
                }
            })
        })?
        .map_err(|error| exception(error, &names))
    }
}

/// The flows of an optimum, with its prices.
#[pyclass(frozen, get_all, module = "quotamatch._core")]
pub struct TransportSolution {
    rows: Py<PyArray1<i64>>,
    columns: Py<PyArray1<i64>>,
    amounts: Py<PyArray1<f64>>,
    costs: Py<PyArray1<f64>>,
    counts: Py<PyArray1<f64>>,
    total: f64,
    prices: Py<PyArray1<f64>>,
    group_prices: Py<PyArray1<f64>>,
    stats: SolveStats,
}

/// Return an optimum of `problem`.
#[pyfunction]
#[pyo3(signature = (problem, options, /))]
pub fn solve_transport(
    py: Python,
    problem: TransportProblem,
    options: Options,
) -> PyResult<TransportSolution> {
    let prices = problem.prices.as_ref().map(copy_vector).transpose()?;
    let plan = problem.run(options.threads, |problem, runtime| {
        transport::solve(problem, &options.build_settings(prices.as_deref(), runtime))
    })?;
    Ok(TransportSolution {
        rows: plan.rows.into_pyarray(py).unbind(),
        columns: plan.columns.into_pyarray(py).unbind(),
        amounts: plan.amounts.into_pyarray(py).unbind(),
        costs: plan.costs.into_pyarray(py).unbind(),
        counts: plan.counts.into_pyarray(py).unbind(),
        total: plan.total,
        prices: plan.prices.into_pyarray(py).unbind(),
        group_prices: plan.group_prices.into_pyarray(py).unbind(),
        stats: SolveStats(plan.stats),
    })
}

/// The arrays of a plan.
#[derive(FromPyObject)]
pub struct PlanArrays<'py> {
    rows: InputVector<'py, i64>,
    columns: InputVector<'py, i64>,
    amounts: Reals<'py>,
    costs: Reals<'py>,
    counts: Reals<'py>,
    prices: Reals<'py>,
    group_prices: Reals<'py>,
}

/// One category for each row, with the weight of each category and the total.
#[pyclass(frozen, get_all, module = "quotamatch._core")]
pub struct Rounding {
    labels: Py<PyArray1<i64>>,
    counts: Py<PyArray1<f64>>,
    total: f64,
}

/// Return labels near `plan` that meet the limits of `problem`, or None if the search finds none.
#[pyfunction]
#[pyo3(signature = (problem, plan, /))]
pub fn round_to_labels(
    py: Python,
    problem: TransportProblem,
    plan: PlanArrays,
) -> PyResult<Option<Rounding>> {
    let plan = transport::Plan {
        rows: copy_vector(&plan.rows)?,
        columns: copy_vector(&plan.columns)?,
        amounts: copy_vector(&plan.amounts)?,
        costs: copy_vector(&plan.costs)?,
        counts: copy_vector(&plan.counts)?,
        prices: copy_vector(&plan.prices)?,
        group_prices: copy_vector(&plan.group_prices)?,
        ..Default::default()
    };
    let rounding =
        problem.run(1, |problem, runtime| transport::round_to_labels(problem, &plan, runtime))?;
    Ok(rounding.map(|transport::Rounding { labels, counts, total }| Rounding {
        labels: labels.into_pyarray(py).unbind(),
        counts: counts.into_pyarray(py).unbind(),
        total,
    }))
}

/// Return the least cost plus price of each of `rows`, or 0 for one that is forbidden everywhere.
#[pyfunction]
#[pyo3(signature = (costs, rows, prices, /))]
pub fn find_row_values<'py>(
    costs: Bound<'py, PyAny>,
    rows: InputVector<i64>,
    prices: Reals,
) -> PyResult<PyVector<'py, f64>> {
    let (py, costs) = (costs.py(), Costs::borrow(&costs)?);
    let (view, rows, prices) =
        (costs.get_view(0, false)?, copy_counts(&rows)?, copy_vector(&prices)?);
    let values = run_without_gil(py, 1, |runtime| {
        view.with_source(|costs| transport::find_row_values(costs, false, &rows, &prices, runtime))
    })?;
    Ok(values.map_err(|error| exception(error, &Positions))?.into_pyarray(py))
}

/// Return the total weight, or None if a weight is negative or the total is not finite.
#[pyfunction]
#[pyo3(signature = (weights, /))]
pub fn sum_weights(weights: Reals) -> PyResult<Option<f64>> {
    Ok(transport::sum_weights(weights.as_slice()?))
}
