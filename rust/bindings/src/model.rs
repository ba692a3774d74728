//! The arguments and results of a solve.
//!
//! Arguments are read by attribute from the dataclasses of `quotamatch._backends.native`.

use std::borrow::Cow;

use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use quotamatch::{Method, NameFormatter, Runtime, Settings, Source, Tuning, Verdict};

use crate::arrays::{InputVector, as_compact_slice, collect_array, copy_counts, copy_vector};
use crate::errors::PyNames;
use crate::network::{Network, NetworkConstraints};
use crate::stats::{SolveStats, parse_strategy};

/// One problem, or a batch with the vectors of its problems concatenated.
#[derive(FromPyObject)]
pub struct Problem<'py> {
    pub costs: Bound<'py, PyAny>,
    pub lower: InputVector<'py, i64>,
    pub upper: InputVector<'py, i64>,
    pub maximize: bool,
    pub reject: Option<InputVector<'py, f64>>,
    pub prices: Option<InputVector<'py, f64>>,
    /// The names for error messages. For a batch, a function from a problem's index to its names.
    pub names: Bound<'py, PyAny>,
    /// Called periodically with the amount of work finished since the previous call.
    pub progress_callback: Option<Py<PyAny>>,
    pub network: Option<Network<'py, usize>>,
}

/// A [`Problem`] without its costs, in a form that any thread may read.
pub struct Constraints<'a> {
    pub lower: Vec<usize>,
    pub upper: Vec<usize>,
    pub maximize: bool,
    pub reject: Option<Cow<'a, [f64]>>,
    pub network: Option<NetworkConstraints>,
}

impl<'py> Problem<'py> {
    pub fn get_names(&self) -> PyNames<'_, 'py> {
        PyNames {
            names: &self.names,
            group_names: self.network.as_ref().map(|network| &network.group_names),
        }
    }

    pub fn read_constraints(&self) -> PyResult<Constraints<'_>> {
        Ok(Constraints {
            lower: copy_counts(&self.lower)?,
            upper: copy_counts(&self.upper)?,
            maximize: self.maximize,
            reject: self.reject.as_ref().map(as_compact_slice).transpose()?,
            network: self.network.as_ref().map(Network::read_constraints).transpose()?,
        })
    }

    pub fn copy_prices(&self) -> PyResult<Option<Vec<f64>>> {
        self.prices.as_ref().map(copy_vector).transpose()
    }
}

impl Constraints<'_> {
    pub fn bind_costs<'a>(&'a self, costs: &'a dyn Source) -> quotamatch::Problem<'a> {
        let Self { ref lower, ref upper, maximize, ref reject, .. } = *self;
        quotamatch::Problem { costs, lower, upper, maximize, reject: reject.as_deref() }
    }
}

/// How to solve.
#[derive(Clone, Copy, FromPyObject)]
pub struct Options {
    #[pyo3(from_py_with = parse_method)]
    method: Method,
    seed: u64,
    /// The maximum number of threads, or 0 for the default.
    pub threads: usize,
    #[pyo3(attribute("forced_strategy"), from_py_with = parse_tuning)]
    tuning: Tuning,
}

impl Options {
    pub fn build_settings<'a>(
        &'a self,
        prices: Option<&'a [f64]>,
        runtime: Runtime<'a>,
    ) -> Settings<'a> {
        Settings { method: self.method, prices, seed: self.seed, runtime, tuning: &self.tuning }
    }
}

fn parse_method(name: &Bound<PyAny>) -> PyResult<Method> {
    match name.extract()? {
        "auto" => Ok(Method::Auto),
        "sparsified" => Ok(Method::Sparsified),
        "dense" => Ok(Method::Dense),
        name => Err(PyValueError::new_err(format!("unknown method '{name}'"))),
    }
}

/// Returns the tuning that forces the named strategy, or the default tuning for `None`.
fn parse_tuning(name: &Bound<PyAny>) -> PyResult<Tuning> {
    let strategy = name.extract::<Option<&str>>()?.map(parse_strategy).transpose()?;
    Ok(strategy.map_or(Tuning::DEFAULT, Tuning::force))
}

/// An optimum. `labels` is a NumPy array, or a Dask array for a problem in chunks.
#[pyclass(get_all, set_all, module = "quotamatch._core")]
pub struct Solution {
    labels: Py<PyAny>,
    counts: Py<PyArray1<i64>>,
    total: f64,
    prices: Py<PyArray1<f64>>,
    stats: SolveStats,
    /// Each row's cost at its label, or its reject cost, if the solve recorded them.
    pub costs: Option<Py<PyArray1<f64>>>,
    /// What each group adds to `prices`, in row-major order, if there are groups.
    pub group_prices: Option<Py<PyArray1<f64>>>,
    /// What each joint limit adds to the prices of its categories, if there are any.
    pub joint_prices: Option<Py<PyArray1<f64>>>,
    /// The finite penalty that stands for a minimized deficit or excess.
    pub violation_big_m: f64,
    /// The same for a minimized rejection.
    pub reject_big_m: f64,
}

#[pymethods]
impl Solution {
    #[new]
    #[pyo3(signature = (labels, counts, total, prices, stats, costs=None))]
    fn new(
        labels: Py<PyAny>,
        counts: Py<PyArray1<i64>>,
        total: f64,
        prices: Py<PyArray1<f64>>,
        stats: SolveStats,
        costs: Option<Py<PyArray1<f64>>>,
    ) -> Self {
        Self {
            labels,
            counts,
            total,
            prices,
            stats,
            costs,
            group_prices: None,
            joint_prices: None,
            violation_big_m: 0.0,
            reject_big_m: 0.0,
        }
    }
}

impl Solution {
    pub fn from_core(labels: Bound<PyAny>, solution: &quotamatch::Solution) -> PyResult<Self> {
        let py = labels.py();
        Ok(Self {
            labels: labels.unbind(),
            counts: collect_array(py, solution.counts.iter().map(|&count| count as i64))?.unbind(),
            total: solution.total,
            prices: collect_array(py, solution.prices.iter().copied())?.unbind(),
            stats: SolveStats(solution.stats),
            costs: None,
            group_prices: None,
            joint_prices: None,
            violation_big_m: 0.0,
            reject_big_m: 0.0,
        })
    }
}

/// The result of `verify`. Each row of `moves` is (row, source category, target category).
#[pyclass(frozen, get_all, module = "quotamatch._core")]
pub struct Verification {
    feasible: bool,
    reason: Option<String>,
    moves: Py<PyArray2<i64>>,
    gain: f64,
}

#[pymethods]
impl Verification {
    #[new]
    fn new(feasible: bool, reason: Option<String>, moves: Py<PyArray2<i64>>, gain: f64) -> Self {
        Self { feasible, reason, moves, gain }
    }
}

impl Verification {
    pub fn from_core(py: Python, verdict: &Verdict, names: &dyn NameFormatter) -> PyResult<Self> {
        let (moves, gain) = match verdict {
            Verdict::Suboptimal { moves, gain } | Verdict::NotMinimal { moves, gain, .. } => {
                (&moves[..], *gain)
            }
            _ => (&[][..], 0.0),
        };
        let entries = (0..3 * moves.len()).map(|index| {
            let step = moves[index / 3];
            [step.row as i64, step.from, step.to][index % 3]
        });
        Ok(Self {
            feasible: verdict.is_feasible(),
            reason: verdict.describe(names),
            moves: collect_array(py, entries)?.reshape([moves.len(), 3])?.unbind(),
            gain,
        })
    }
}
