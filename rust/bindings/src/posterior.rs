//! The posterior of the labels, and draws from it.

use numpy::{PyArray2, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use quotamatch::posterior::{self, Failure, Method, Settings};

use crate::arrays::{InputVector, OutputVector, copy_counts, copy_vector};
use crate::costs::Costs;
use crate::detach::run_with_progress;
use crate::errors::{PyNames, exception};

/// The attributes of Python's `PosteriorProblem`.
#[derive(FromPyObject)]
pub struct Problem<'py> {
    scores: Bound<'py, PyAny>,
    counts: InputVector<'py, i64>,
    groups: Option<InputVector<'py, i64>>,
    group_names: Bound<'py, PyAny>,
    names: Bound<'py, PyAny>,
    threads: usize,
    method: Option<String>,
}

impl<'py> Problem<'py> {
    /// Runs `task` without the GIL, on a new array of `get_width(category_count)` items for each row.
    fn run<T: numpy::Element + Copy + Send, R: Send>(
        &self,
        seed: u64,
        progress_callback: Option<&Py<PyAny>>,
        get_width: impl FnOnce(usize) -> usize,
        task: impl FnOnce(&posterior::Problem, &Settings, &mut [T]) -> Result<R, Failure> + Send,
    ) -> PyResult<(Bound<'py, PyArray2<T>>, R)> {
        let (py, costs, method) =
            (self.scores.py(), Costs::borrow(&self.scores)?, self.get_method()?);
        let (view, counts) = (costs.get_view(0, true)?, copy_counts(&self.counts)?);
        // Groups are used as indices, so another thread must not be able to change them.
        let groups = self.groups.as_ref().map(copy_vector).transpose()?;
        let shape = [view.shape().0, get_width(view.shape().1)];
        let mut array = OutputVector::allocate(py, shape[0].saturating_mul(shape[1]))?;
        let out = array.as_mut_slice();
        let result = run_with_progress(py, self.threads, progress_callback, |runtime| {
            view.with_source(|scores| {
                let problem =
                    posterior::Problem { scores, counts: &counts, groups: groups.as_deref() };
                task(&problem, &Settings { method, seed, runtime }, out)
            })
        })?;
        match result {
            Ok(result) => Ok((array.into_array().reshape(shape)?, result)),
            Err(failure) => Err(self.convert_failure(failure)?),
        }
    }

    fn get_method(&self) -> PyResult<Method> {
        Ok(match self.method.as_deref() {
            None => Method::Auto,
            Some("coarse") => Method::Coarse,
            Some("exact") => Method::Exact,
            Some("expansion") => Method::Expansion,
            Some("contraction") => Method::Contraction,
            Some("chain") => Method::Chain,
            Some(name) => return Err(PyValueError::new_err(format!("unknown method {name:?}"))),
        })
    }

    /// Converts an error to an exception. That of an infeasible group starts with the group's name.
    fn convert_failure(&self, Failure { error, group }: Failure) -> PyResult<PyErr> {
        let group = group.filter(|_| matches!(error, quotamatch::Error::Infeasible(_)));
        let error = exception(error, &PyNames::new(&self.names));
        if let Some(group) = group {
            let value = error.value(self.scores.py());
            let message =
                format!("in group {}, {value}", self.group_names.get_item(group)?.repr()?);
            value.setattr("args", (message,))?;
        }
        Ok(error)
    }
}

/// The N x k posterior, and an estimate of its largest error.
#[pyclass(frozen, get_all, module = "quotamatch._core")]
pub struct Marginals {
    probabilities: Py<PyArray2<f64>>,
    max_error: f64,
}

/// Return the N x k posterior, and an estimate of its largest error.
#[pyfunction]
#[pyo3(signature = (problem, seed, progress_callback, /))]
pub fn compute_posterior(
    problem: Problem<'_>,
    seed: u64,
    progress_callback: Option<Py<PyAny>>,
) -> PyResult<Marginals> {
    let (probabilities, max_error) = problem.run(
        seed,
        progress_callback.as_ref(),
        |width| width,
        posterior::compute_probabilities,
    )?;
    Ok(Marginals { probabilities: probabilities.unbind(), max_error })
}

/// Return N x `sample_count` labels, of which each column is a draw from the posterior.
#[pyfunction]
#[pyo3(signature = (problem, sample_count, seed, /))]
pub fn sample_posterior(
    problem: Problem<'_>,
    sample_count: usize,
    seed: u64,
) -> PyResult<Bound<'_, PyArray2<i64>>> {
    let sample = |problem: &posterior::Problem, settings: &Settings, out: &mut [i64]| {
        posterior::sample_labels(problem, sample_count, settings, out)
    };
    Ok(problem.run(seed, None, |_| sample_count, sample)?.0)
}
