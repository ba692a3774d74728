//! The driver of every batch.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use quotamatch::{Error, Positions, Runtime};

use crate::costs::CostView;
use crate::detach::run_with_progress;
use crate::errors::exception;

/// The costs of many problems, and how to run them.
pub struct Batch<'a> {
    pub views: &'a [CostView<'a>],
    /// The maximum number of threads, or 0 for the default.
    pub threads: usize,
    /// Called periodically with the number of problems finished since the previous call.
    pub progress_callback: Option<&'a Py<PyAny>>,
}

impl Batch<'_> {
    /// Sums `measure(row_count, column_count)` over the problems, saturating on overflow.
    pub fn sum_shapes(&self, measure: impl Fn(usize, usize) -> usize) -> usize {
        let shapes = self.views.iter().map(CostView::shape);
        shapes.fold(0, |sum, (rows, columns)| sum.saturating_add(measure(rows, columns)))
    }

    /// Solves the problems in parallel without the GIL, and returns the exceptions by index.
    ///
    /// `take_item` is called with the shape of each problem in order. It splits that problem's
    /// inputs and outputs off the concatenated arrays, and `solve_item` receives them.
    pub fn run<'py, Item: Send>(
        &self,
        py: Python<'py>,
        mut take_item: impl FnMut(usize, usize) -> Item + Send,
        solve_item: impl Fn(&CostView, Item, Runtime) -> quotamatch::Result<()> + Sync,
        convert_error: impl Fn(usize, Error) -> PyResult<PyErr>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let entry_count = self.sum_shapes(usize::saturating_mul);
        let items = self.views.iter().map(|view| {
            let (row_count, column_count) = view.shape();
            (view, take_item(row_count, column_count))
        });
        let solve = |(): &mut (), (view, item), runtime: Runtime| solve_item(view, item, runtime);
        let failures = run_with_progress(py, self.threads, self.progress_callback, |runtime| {
            quotamatch::solve_batch(items, entry_count, runtime, || (), solve)
        })?
        .map_err(|error| exception(error, &Positions))?;
        let errors = PyDict::new(py);
        for (index, error) in failures {
            errors.set_item(index, convert_error(index, error)?.into_value(py))?;
        }
        Ok(errors)
    }
}

/// Splits off the first `len` elements, or all if there are fewer: the core checks the lengths.
pub fn take_prefix<'a, T>(rest: &mut &'a [T], len: usize) -> &'a [T] {
    rest.split_off(..len.min(rest.len())).unwrap_or_default()
}

/// Like [`take_prefix`], for an output array.
pub fn take_prefix_mut<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    rest.split_off_mut(..len.min(rest.len())).unwrap_or_default()
}
