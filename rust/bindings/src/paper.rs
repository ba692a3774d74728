//! The graph sampler of the paper, and its solver for one sampled graph.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use quotamatch::{Positions, Problem, paper};

use crate::arrays::{InputVector, PyVector, collect_array, copy_counts};
use crate::costs::Costs;
use crate::detach::run_without_gil;
use crate::errors::{PyNames, exception};

/// Return ceil(c ln n) for each count n, clamped to the range 1 to n.
#[pyfunction]
#[pyo3(signature = (counts, c, /))]
pub fn compute_degrees<'py>(counts: InputVector<'py, i64>, c: f64) -> PyResult<PyVector<'py, i64>> {
    let degrees = copy_counts(&counts)?.into_iter().map(|count| paper::degree(count, c) as i64);
    collect_array(counts.py(), degrees)
}

/// Sample the paper's graph: for each row, `degrees.sum()` copies, ordered by category.
#[pyfunction]
#[pyo3(signature = (row_count, counts, degrees, seed, threads, /))]
pub fn sample_graph<'py>(
    row_count: usize,
    counts: InputVector<'py, i64>,
    degrees: InputVector<i64>,
    seed: u64,
    threads: usize,
) -> PyResult<Bound<'py, PyArray2<u32>>> {
    let (py, counts, degrees) = (counts.py(), copy_counts(&counts)?, copy_counts(&degrees)?);
    let copies = run_without_gil(py, threads, |runtime| {
        paper::sample_graph(row_count, &counts, &degrees, seed, runtime)
    })?
    .map_err(|error| exception(error, &Positions))?;
    PyArray1::from_vec(py, copies).reshape([row_count, degrees.iter().sum()])
}

/// A minimum-cost perfect matching of a sampled graph.
#[pyclass(frozen, get_all, module = "quotamatch._core")]
pub struct GraphSolution {
    labels: Py<PyArray1<i64>>,
    /// The copy of a category that each row is matched to.
    copies: Py<PyArray1<i64>>,
    total: f64,
    /// Whether the matching is also optimal for the complete graph.
    optimal: bool,
}

/// Solve the graph `copies`, or return None if it has no perfect matching.
#[pyfunction]
#[pyo3(signature = (costs, counts, copies, maximize, threads, names, /))]
pub fn solve_graph(
    costs: &Bound<PyAny>,
    counts: InputVector<i64>,
    copies: PyReadonlyArray2<u32>,
    maximize: bool,
    threads: usize,
    names: &Bound<PyAny>,
) -> PyResult<Option<GraphSolution>> {
    let (py, costs, counts) = (costs.py(), Costs::borrow(costs)?, copy_counts(&counts)?);
    let view = costs.get_view(0, maximize)?;
    let copies = copies.as_array().to_slice();
    let copies = copies.ok_or_else(|| PyValueError::new_err("copies must be row-major"))?;
    let matching = run_without_gil(py, threads, |runtime| {
        view.with_source(|costs| {
            let problem = Problem { maximize, ..Problem::new(costs, &counts) };
            paper::solve_graph(&problem, copies, runtime)
        })
    })?
    .map_err(|error| exception(error, &PyNames::new(names)))?;
    Ok(matching.map(|matching| GraphSolution {
        labels: PyArray1::from_vec(py, matching.labels).unbind(),
        copies: PyArray1::from_vec(py, matching.copies).unbind(),
        total: matching.total,
        optimal: matching.is_optimal,
    }))
}
