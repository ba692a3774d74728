//! K-means with bounds on the cluster sizes.

use numpy::ndarray::Array2;
use numpy::{PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;
use quotamatch::density::materialize_matrix;
use quotamatch::kmeans::{self, Callback, KMeans, Limits, SquaredDistances, Weights};
use quotamatch::{Dense, Error, Positions, Runtime, Source};

use crate::arrays::{InputVector, PyMatrix, PyVector, build_matrix, copy_matrix, copy_vector};
use crate::costs::{Array, Matrix, with_view};
use crate::detach::run_without_gil;
use crate::errors::exception;

/// Limits on the summed `weights` of each cluster, or else on its number of points.
#[derive(FromPyObject)]
struct SizeLimits<'py> {
    weights: Option<InputVector<'py, f64>>,
    lower: InputVector<'py, f64>,
    upper: InputVector<'py, f64>,
}

/// The result of Lloyd's algorithm from one set of initial centers.
#[pyclass(frozen, get_all, module = "quotamatch._core")]
pub struct LloydResult {
    labels: Option<Py<PyArray1<i64>>>,
    centers: Py<PyArray2<f64>>,
    prices: Py<PyArray1<f64>>,
    inertia: f64,
    iteration_count: usize,
}

/// The squared distances from `points` to `centers`, computed on demand.
#[pyclass(frozen, module = "quotamatch._core")]
pub struct Distances {
    points: Py<PyAny>,
    row_count: usize,
    single_precision: bool,
    centers: Array2<f64>,
    threads: usize,
}

#[pymethods]
impl Distances {
    #[new]
    #[pyo3(signature = (points, centers, threads, /))]
    fn new(points: Bound<PyAny>, centers: PyReadonlyArray2<f64>, threads: usize) -> PyResult<Self> {
        let array = Array::require(&points, 2, "points")?;
        let single_precision = matches!(array.get_matrix(0), Matrix::F32(_));
        let (row_count, centers) = (points.len()?, copy_matrix(centers.as_array())?);
        Ok(Self { points: points.unbind(), row_count, single_precision, centers, threads })
    }

    /// Compute and return every entry.
    fn materialize<'py>(&self, py: Python<'py>) -> PyResult<PyMatrix<'py>> {
        build_matrix(py, (self.row_count, self.centers.nrows()), |entries| {
            self.with_points(py, |points, runtime| {
                materialize_matrix(
                    &SquaredDistances::new(points, self.centers.view())?,
                    entries,
                    runtime,
                )
            })
        })
    }

    /// Return each point's argmin of distance plus price.
    #[pyo3(signature = (prices, /))]
    fn predict_labels<'py>(
        &self,
        py: Python<'py>,
        prices: InputVector<f64>,
    ) -> PyResult<PyVector<'py, i64>> {
        let prices = copy_vector(&prices)?;
        let labels = self.with_points(py, |points, runtime| {
            kmeans::predict_labels(points, &self.centers, &prices, runtime)
        })?;
        Ok(PyArray1::from_vec(py, labels))
    }

    /// Return the weighted inertia of the labels of `predict_labels`.
    #[pyo3(signature = (prices, weights, /))]
    fn predict_inertia(
        &self,
        py: Python,
        prices: InputVector<f64>,
        weights: Option<InputVector<f64>>,
    ) -> PyResult<f64> {
        let (prices, weights) =
            (copy_vector(&prices)?, weights.as_ref().map(copy_vector).transpose()?);
        self.with_points(py, |points, runtime| {
            kmeans::predict_inertia(points, &self.centers, &prices, weights.as_deref(), runtime)
        })
    }

    /// Run Lloyd's algorithm. It calls `callback(iteration_count, inertia)` after each iteration.
    #[pyo3(signature = (limits, /, *, max_iterations, tolerance=0.0, callback=None))]
    fn run_lloyd(
        &self,
        limits: SizeLimits,
        max_iterations: usize,
        tolerance: f64,
        callback: Option<Py<PyAny>>,
    ) -> PyResult<LloydResult> {
        let SizeLimits { weights, lower, upper } = limits;
        let (py, single_precision) = (lower.py(), self.single_precision);
        let weights = weights.as_ref().map(copy_vector).transpose()?;
        let (lower, upper) = (&copy_vector(&lower)?, &copy_vector(&upper)?);
        let convert = |limits: &[f64]| Vec::from_iter(limits.iter().map(|&limit| limit as usize));
        let counts = (convert(lower), convert(upper));
        let limits = match &weights {
            Some(values) => Limits::Weights(Weights { values, lower, upper }),
            None => Limits::Counts { lower: &counts.0, upper: &counts.1 },
        };
        let centers = copy_matrix(self.centers.view())?;
        let report = callback.map(|callback| {
            move |iteration_count, inertia| {
                Python::attach(|py| callback.call1(py, (iteration_count, inertia)).map(drop))
                    .map_err(|error| Error::Source(Box::new(error)))
            }
        });
        let clustering = self.with_points(py, |points, runtime| {
            KMeans { points, limits, max_iterations, tolerance, single_precision, runtime }
                .fit(centers, report.as_ref().map(|report| report as Callback))
        })?;
        Ok(LloydResult {
            labels: clustering.labels.map(|labels| PyArray1::from_vec(py, labels).unbind()),
            centers: PyArray2::from_owned_array(py, clustering.centers).unbind(),
            prices: PyArray1::from_vec(py, clustering.prices).unbind(),
            inertia: clustering.inertia,
            iteration_count: clustering.iterations,
        })
    }
}

impl Distances {
    fn with_points<T: Send>(
        &self,
        py: Python,
        task: impl FnOnce(&dyn Source, Runtime) -> quotamatch::Result<T> + Send,
    ) -> PyResult<T> {
        let array = Array::require(self.points.bind(py), 2, "points")?;
        let points = array.get_matrix(0);
        run_without_gil(
            py,
            self.threads,
            |runtime| with_view!(points, x => task(&Dense(x), runtime)),
        )?
        .map_err(|error| exception(error, &Positions))
    }
}
