//! The statistics of one solve, and of a batch.

use std::collections::HashMap;

use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use quotamatch::{Phase, Strategy};

/// The counters and timings of one solve. Immutable and picklable.
///
/// Only `seconds` depends on the number of threads.
///
/// Attributes
/// ----------
/// strategy : str
///     The algorithm that produced the labels: "dense", "screening", "candidates", "spatial",
///     "distributed", "paper_sparsified" or "paper_dense".
/// scan_count : int
///     The number of passes over the whole cost matrix.
/// entries_read : int
///     The number of cost entries read, in samples and repeated reads too.
/// kept_edge_count : int
///     The number of edges in the last graph on which a flow was solved.
/// augmentation_count : int
///     The number of augmenting paths, those on samples included.
/// seconds : dict of str to float
///     The wall-clock time of the phases "estimate", "scan", "flow" and "certify". Each access
///     returns a new dict.
#[pyclass(frozen, eq, from_py_object, immutable_type, module = "quotamatch")]
#[derive(Clone, PartialEq)]
pub struct SolveStats(pub quotamatch::SolveStats);

#[pymethods]
impl SolveStats {
    #[new]
    fn new(
        strategy: &str,
        scan_count: usize,
        entries_read: usize,
        kept_edge_count: usize,
        augmentation_count: usize,
        seconds: HashMap<String, f64>,
    ) -> PyResult<Self> {
        Ok(Self(quotamatch::SolveStats {
            strategy: parse_strategy(strategy)?,
            scan_count,
            entries_read,
            kept_edge_count,
            augmentation_count,
            seconds: Phase::ALL.map(|phase| seconds.get(phase.name()).copied().unwrap_or(0.0)),
        }))
    }

    #[getter]
    fn strategy(&self) -> &'static str {
        self.0.strategy.name()
    }

    #[getter]
    fn scan_count(&self) -> usize {
        self.0.scan_count
    }

    #[getter]
    fn entries_read(&self) -> usize {
        self.0.entries_read
    }

    #[getter]
    fn kept_edge_count(&self) -> usize {
        self.0.kept_edge_count
    }

    #[getter]
    fn augmentation_count(&self) -> usize {
        self.0.augmentation_count
    }

    #[getter]
    fn seconds<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        Phase::ALL.map(Phase::name).into_iter().zip(self.0.seconds).into_py_dict(py)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let arguments = (
            self.strategy(),
            self.0.scan_count,
            self.0.entries_read,
            self.0.kept_edge_count,
            self.0.augmentation_count,
            self.seconds(py)?,
        );
        (py.get_type::<Self>(), arguments).into_pyobject(py)
    }

    fn __repr__(&self) -> String {
        let stats = &self.0;
        let seconds: Vec<_> = (Phase::ALL.iter().zip(stats.seconds))
            .map(|(phase, seconds)| format!("'{}': {seconds:.6}", phase.name()))
            .collect();
        format!(
            "SolveStats(strategy='{}', scan_count={}, entries_read={}, kept_edge_count={}, \
             augmentation_count={}, seconds={{{}}})",
            self.strategy(),
            stats.scan_count,
            stats.entries_read,
            stats.kept_edge_count,
            stats.augmentation_count,
            seconds.join(", "),
        )
    }
}

/// The inverse of [`Strategy::name`].
pub fn parse_strategy(name: &str) -> PyResult<Strategy> {
    use Strategy::*;
    [Dense, Screening, Candidates, Simplex, Distributed, PaperSparsified, PaperDense]
        .into_iter()
        .find(|strategy| strategy.name() == name)
        .ok_or_else(|| PyValueError::new_err(format!("unknown strategy '{name}'")))
}

/// The `SolveStats` of each problem of a batch, or None for a problem that failed.
///
/// It creates a Python object only for an item that is accessed. It is pickled as a tuple.
#[pyclass(frozen, sequence, module = "quotamatch._core")]
pub struct BatchStats(pub Vec<Option<quotamatch::SolveStats>>);

#[pymethods]
impl BatchStats {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__(&self, index: isize) -> PyResult<Option<SolveStats>> {
        let problem_count = self.0.len();
        let offset = if index < 0 { problem_count } else { 0 };
        let stats = self.0.get(offset.wrapping_add_signed(index)).ok_or_else(|| {
            PyIndexError::new_err(format!(
                "problem {index} is out of range for a batch of {problem_count}"
            ))
        })?;
        Ok(stats.map(SolveStats))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let tuple_type = this.py().get_type::<PyTuple>();
        let items = tuple_type.call1((this,))?;
        (tuple_type, (items,)).into_pyobject(this.py())
    }
}
