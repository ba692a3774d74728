//! Distances between two sets of points, as a cost matrix.

use numpy::{PyArrayDescr, PyReadonlyArray2};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use quotamatch::{Metric, Pairwise, Points, Positions, density};

use crate::arrays::{InputVector, OutputVector, PyMatrix, PyVector, build_matrix, copy_vector};
use crate::detach::run_without_gil;
use crate::errors::exception;

/// A matrix of distances. It owns a copy of the points, and computes entries as they are read.
#[pyclass(frozen, module = "quotamatch._core")]
pub struct PairwiseMatrix {
    rows: Points,
    columns: Points,
    metric: Metric,
    max_distance: f64,
}

impl PairwiseMatrix {
    pub fn get_source(&self) -> PyResult<Pairwise<'_>> {
        Pairwise::new(&self.rows, &self.columns, self.metric, self.max_distance)
            .map_err(|error| exception(error, &Positions))
    }
}

#[pymethods]
impl PairwiseMatrix {
    #[new]
    #[pyo3(signature = (rows, columns, metric, max_distance, /))]
    fn new(
        rows: PyReadonlyArray2<f64>,
        columns: PyReadonlyArray2<f64>,
        metric: &str,
        max_distance: f64,
    ) -> PyResult<Self> {
        let metric = match metric {
            "sqeuclidean" => Metric::SquaredEuclidean,
            "euclidean" => Metric::Euclidean,
            "cityblock" => Metric::Cityblock,
            "inner_product" => Metric::InnerProduct,
            "cosine" => Metric::Cosine,
            "great_circle" => Metric::GreatCircle,
            _ => return Err(PyValueError::new_err(format!("unknown metric {metric:?}"))),
        };
        let [rows, columns] = [rows, columns].map(|matrix| {
            Points::new(matrix.as_array()).map_err(|error| exception(error, &Positions))
        });
        Ok(Self { rows: rows?, columns: columns?, metric, max_distance })
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.rows.shape().0, self.columns.shape().0)
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        numpy::dtype::<f64>(py)
    }

    /// Compute and return every entry.
    #[pyo3(signature = (threads, /))]
    fn materialize<'py>(&self, py: Python<'py>, threads: usize) -> PyResult<PyMatrix<'py>> {
        let source = self.get_source()?;
        build_matrix(py, self.shape(), |entries| {
            run_without_gil(py, threads, |runtime| {
                density::materialize_matrix(&source, entries, runtime)
            })?
            .map_err(|error| exception(error, &Positions))
        })
    }

    /// Return the entry of each pair `(rows[n], columns[n])`.
    #[pyo3(signature = (rows, columns, /))]
    fn compute_entries<'py>(
        &self,
        rows: InputVector<'py, i64>,
        columns: InputVector<'py, i64>,
    ) -> PyResult<PyVector<'py, f64>> {
        let (py, source, shape) = (rows.py(), self.get_source()?, self.shape());
        let pairs = copy_vector(&rows)?.into_iter().zip(copy_vector(&columns)?);
        let mut entries = OutputVector::allocate(py, pairs.len())?;
        for (entry, (row, column)) in entries.as_mut_slice().iter_mut().zip(pairs) {
            if row as usize >= shape.0 || column as usize >= shape.1 {
                return Err(PyIndexError::new_err(format!(
                    "index ({row}, {column}) is out of bounds for shape {shape:?}"
                )));
            }
            *entry = source.compute_entry(row as usize, column as usize);
        }
        Ok(entries.into_array())
    }
}
