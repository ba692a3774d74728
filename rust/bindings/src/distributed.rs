//! Problems in chunks: the coordinator's handle on the problem, and a worker's on one chunk.

use numpy::ndarray::ArrayView2;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};
use quotamatch::distributed::{self, DistributedSolution, Executor, Message};
use quotamatch::{Dense, Error, Positions, Runtime};

use crate::arrays::{
    InputVector, OutputVector, PyVector, as_compact_slice, copy_bytes, copy_counts, copy_slice,
    copy_vector, try_collect,
};
use crate::costs::Costs;
use crate::detach::run_without_gil;
use crate::errors::{PyNames, exception};
use crate::model::{Options, Problem, Solution, Verification};
use crate::network::{Network, NetworkConstraints};

/// A problem whose rows are read by `map_reduce`, a function from requests to a merged response.
#[pyclass(frozen, module = "quotamatch._core")]
pub struct ChunkedProblem {
    map_reduce: Py<PyAny>,
    row_count: usize,
    lower: Vec<usize>,
    upper: Vec<usize>,
    maximize: bool,
    has_reject: bool,
    prices: Option<Vec<f64>>,
    network: Option<NetworkConstraints>,
    names: Py<PyAny>,
}

#[pymethods]
impl ChunkedProblem {
    #[new]
    #[pyo3(signature = (map_reduce, problem, /))]
    fn new(map_reduce: Py<PyAny>, problem: Problem) -> PyResult<Self> {
        Ok(Self {
            map_reduce,
            row_count: problem.costs.len()?,
            lower: copy_counts(&problem.lower)?,
            upper: copy_counts(&problem.upper)?,
            maximize: problem.maximize,
            has_reject: problem.reject.is_some(),
            prices: problem.copy_prices()?,
            network: problem.network.as_ref().map(Network::read_constraints).transpose()?,
            names: problem.names.unbind(),
        })
    }

    /// Whether the shape allows `solve` to estimate prices from a sample.
    #[getter]
    fn can_sample(&self) -> bool {
        distributed::can_sample(self.row_count, self.lower.len() + usize::from(self.has_reject))
    }

    /// Return an optimum. Its labels are `build_labels` of a list with each chunk's label plan.
    #[pyo3(signature = (options, memory_limit, build_labels, /))]
    fn solve(
        &self,
        options: Options,
        memory_limit: usize,
        build_labels: &Bound<PyAny>,
    ) -> PyResult<Solution> {
        let py = build_labels.py();
        let DistributedSolution { solution, label_plans } =
            self.run(py, options.threads, |problem, runtime| {
                let settings = options.build_settings(self.prices.as_deref(), runtime);
                distributed::solve(problem, &settings, memory_limit)
            })?;
        Solution::from_core(build_labels.call1((copy_messages(py, &label_plans)?,))?, &solution)
    }

    /// Check the labels that come with the chunks, as `verify` does.
    #[pyo3(signature = (threads, /))]
    fn verify(&self, py: Python, threads: usize) -> PyResult<Verification> {
        let verdict = self.run(py, threads, distributed::verify)?;
        Verification::from_core(py, &verdict, &PyNames::new(self.names.bind(py)))
    }
}

impl ChunkedProblem {
    fn run<T: Send>(
        &self,
        py: Python,
        threads: usize,
        task: impl FnOnce(&distributed::Problem, Runtime) -> quotamatch::Result<T> + Send,
    ) -> PyResult<T> {
        let Self { row_count: rows, ref lower, ref upper, maximize, has_reject: reject, .. } =
            *self;
        run_without_gil(py, threads, |runtime| {
            let (costs, reject_costs) =
                (&Dense(ArrayView2::<f64>::from(&[[]; 0])), reject.then_some(&[0.0][..]));
            let base = quotamatch::Problem { costs, lower, upper, maximize, reject: reject_costs };
            let problem = distributed::Problem {
                network: self.network.as_ref().map(|network| network.extend_problem(base)),
                executor: self,
                row_count: rows,
                lower,
                upper,
                maximize,
                has_reject: reject,
            };
            task(&problem, runtime)
        })?
        .map_err(|error| exception(error, &PyNames::new(self.names.bind(py))))
    }
}

impl Executor for ChunkedProblem {
    fn map_reduce(&self, requests: Vec<Message>) -> quotamatch::Result<Message> {
        Python::attach(|py| {
            let response = self.map_reduce.bind(py).call1((copy_messages(py, &requests)?,))?;
            copy_slice(response.cast::<PyBytes>()?.as_bytes())
        })
        .map_err(|error| Error::Source(Box::new(error)))
    }
}

fn copy_messages<'py>(py: Python<'py>, messages: &[Message]) -> PyResult<Bound<'py, PyList>> {
    let list = PyList::empty(py);
    messages.iter().try_for_each(|message| list.append(copy_bytes(py, message)?))?;
    Ok(list)
}

/// The rows of a problem from `start` on. It uses one thread, as the scheduler runs many chunks.
#[pyclass(frozen, module = "quotamatch._core")]
pub struct Chunk {
    start: usize,
    costs: Py<PyAny>,
    reject: Option<Vec<f64>>,
    names: Py<PyAny>,
}

#[pymethods]
impl Chunk {
    #[new]
    #[pyo3(signature = (start, costs, reject, names, /))]
    fn new(
        start: usize,
        costs: Py<PyAny>,
        reject: Option<InputVector<f64>>,
        names: Py<PyAny>,
    ) -> PyResult<Self> {
        let reject = reject.map(|reject| copy_slice(&as_compact_slice(&reject)?)).transpose()?;
        Ok(Self { start, costs, reject, names })
    }

    /// Return the response to `request`. Only `ChunkedProblem.verify` needs `labels`.
    #[pyo3(signature = (request, labels, /))]
    fn handle_request<'py>(
        &self,
        py: Python<'py>,
        request: &[u8],
        labels: Option<InputVector<i64>>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        // Labels are used as indices, so another thread must not be able to change them.
        let labels = labels.as_ref().map(copy_vector).transpose()?.unwrap_or_default();
        copy_bytes(
            py,
            &self.run(py, |chunk, runtime| chunk.handle_request(request, &labels, runtime))?,
        )
    }

    /// Return the labels that `label_plan` encodes.
    #[pyo3(signature = (label_plan, /))]
    fn apply_label_plan<'py>(
        &self,
        py: Python<'py>,
        label_plan: &[u8],
    ) -> PyResult<PyVector<'py, i64>> {
        let mut labels = OutputVector::allocate(py, self.costs.bind(py).len()?)?;
        let output = labels.as_mut_slice();
        self.run(py, |chunk, runtime| chunk.write_labels(label_plan, output, runtime))?;
        Ok(labels.into_array())
    }
}

impl Chunk {
    fn run<T: Send>(
        &self,
        py: Python,
        task: impl FnOnce(distributed::Chunk, Runtime) -> quotamatch::Result<T> + Send,
    ) -> PyResult<T> {
        let costs = Costs::borrow(self.costs.bind(py))?;
        let (view, start, reject) = (costs.get_view(0, false)?, self.start, self.reject.as_deref());
        run_without_gil(py, 1, |runtime| {
            view.with_source(|costs| {
                task(distributed::Chunk { row_offset: start, costs, reject }, runtime)
            })
        })?
        .map_err(|error| exception(error, &PyNames::new(self.names.bind(py))))
    }
}

/// Merge `responses`, which must be in the order of their chunks, into one.
#[pyfunction]
#[pyo3(signature = (responses, /))]
pub fn merge_responses<'py>(responses: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    let py = responses.py();
    let objects = try_collect(responses.try_iter()?.map(|item| Ok(item?.cast_into::<PyBytes>()?)))?;
    let messages = try_collect(objects.iter().map(|object| Ok(object.as_bytes())))?;
    let merged = py.detach(|| distributed::merge_responses(&messages));
    copy_bytes(py, &merged.map_err(|error| exception(error, &Positions))?)
}
