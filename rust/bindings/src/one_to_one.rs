//! `linear_sum_assignment` and its batch.

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use quotamatch::{Error, NameFormatter, Runtime};

use crate::arrays::{OutputVector, PyVector};
use crate::batch::{Batch, take_prefix_mut};
use crate::costs::{Array, CostView, Costs, with_view};
use crate::detach::run_without_gil;
use crate::errors::{build_infeasible_error, exception};
use crate::pairwise::PairwiseMatrix;

/// Releasing the GIL takes longer than solving a matrix with fewer entries than this.
const MIN_ENTRIES_TO_RELEASE_GIL: usize = 1024;

/// The row indices and column indices of a matching, as SciPy returns them.
type IndexPairs<'py> = (PyVector<'py, i64>, PyVector<'py, i64>);

struct MatrixNames;

impl NameFormatter for MatrixNames {
    fn format_entry(&self, row: usize, column: usize) -> String {
        format!("cost_matrix[{row}, {column}]")
    }
}

/// Returns the exception that SciPy raises, with the details appended to its message.
fn build_scipy_exception(error: Error) -> PyErr {
    let details = error.describe(&MatrixNames);
    match error {
        Error::InvalidCost { .. } => {
            PyValueError::new_err(format!("matrix contains invalid numeric entries: {details}"))
        }
        Error::Infeasible(infeasibility) => {
            build_infeasible_error(&infeasibility, format!("cost matrix is infeasible: {details}"))
        }
        error => exception(error, &MatrixNames),
    }
}

fn solve_matrix(
    costs: CostView,
    maximize: bool,
    pairs: (&mut [i64], &mut [i64]),
    runtime: Runtime,
) -> quotamatch::Result<()> {
    match costs {
        CostView::Dense(matrix) => {
            with_view!(matrix, view => quotamatch::one_to_one(view, maximize, pairs, runtime))
        }
        CostView::Pairwise(costs) => quotamatch::match_points(costs, maximize, pairs, runtime),
        _ => Err(Error::Argument("costs must be a dense or pairwise matrix".into())),
    }
}

/// Solve as SciPy does. Return None unless `costs` is a `PairwiseMatrix`, or an ndarray that
/// float64 represents exactly.
#[pyfunction]
#[pyo3(signature = (costs, maximize, /))]
pub fn linear_sum_assignment<'py>(
    costs: &Bound<'py, PyAny>,
    maximize: &Bound<PyAny>,
) -> PyResult<Option<IndexPairs<'py>>> {
    let maximize = maximize.is_truthy()?;
    let is_ndarray = costs.is_exact_instance_of::<numpy::PyUntypedArray>();
    let borrowed = match Array::borrow(costs, 2) {
        Some(array) if is_ndarray => Costs::Dense(array),
        _ if costs.is_instance_of::<PairwiseMatrix>() => Costs::borrow(costs)?,
        _ => return Ok(None),
    };
    let (py, matrix) = (costs.py(), borrowed.get_view(0, maximize)?);
    let (row_count, column_count) = matrix.shape();
    let mut rows = OutputVector::allocate(py, row_count.min(column_count))?;
    let mut columns = OutputVector::allocate(py, row_count.min(column_count))?;
    let pairs = (rows.as_mut_slice(), columns.as_mut_slice());
    let solve = |runtime: Runtime| solve_matrix(matrix, maximize, pairs, runtime);
    let result = match row_count * column_count < MIN_ENTRIES_TO_RELEASE_GIL {
        true => solve(Runtime { threads: 1, interrupted: &|| false, progress: None }),
        false => run_without_gil(py, 0, solve)?,
    };
    match result {
        Ok(()) => Ok(Some((rows.into_array(), columns.into_array()))),
        Err(Error::InexactInteger { .. }) => Ok(None),
        Err(error) => Err(build_scipy_exception(error)),
    }
}

/// The concatenated indices of a batch, and the exception of each problem that failed.
#[pyclass(frozen, get_all, module = "quotamatch._core")]
pub struct BatchMatching {
    rows: Py<PyArray1<i64>>,
    columns: Py<PyArray1<i64>>,
    errors: Py<PyDict>,
}

/// Solve each matrix of `costs` as `linear_sum_assignment` does.
#[pyfunction]
#[pyo3(signature = (costs, maximize, threads, progress_callback, /))]
pub fn linear_sum_assignment_batch(
    costs: &Bound<PyAny>,
    maximize: bool,
    threads: usize,
    progress_callback: Option<Py<PyAny>>,
) -> PyResult<BatchMatching> {
    let (py, costs) = (costs.py(), Costs::borrow_batch(costs)?);
    let views = &Costs::collect_views(&costs, maximize)?;
    let driver = Batch { views, threads, progress_callback: progress_callback.as_ref() };
    let mut rows = OutputVector::allocate(py, driver.sum_shapes(usize::min))?;
    let mut columns = OutputVector::allocate(py, driver.sum_shapes(usize::min))?;
    let mut outputs = [rows.as_mut_slice(), columns.as_mut_slice()];
    let errors = driver.run(
        py,
        |row_count, column_count| {
            outputs.each_mut().map(|rest| take_prefix_mut(rest, row_count.min(column_count)))
        },
        |view, pairs, runtime| solve_matrix(*view, maximize, pairs.into(), runtime),
        |_, error| Ok(build_scipy_exception(error)),
    )?;
    Ok(BatchMatching {
        rows: rows.into_array().unbind(),
        columns: columns.into_array().unbind(),
        errors: errors.unbind(),
    })
}
