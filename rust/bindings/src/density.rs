//! Log-densities that are computed as the solver reads them: by the core's kernels where it has
//! them, and by a Python function elsewhere.

use std::sync::Arc;

use numpy::{PyArrayDescr, PyReadonlyArray2};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};
use quotamatch::{Dense, Error, Positions, RowSelection, Source, density};

use crate::arrays::{PyMatrix, build_matrix, collect_array, copy_matrix, copy_slice, try_collect};
use crate::costs::{Array, Costs, Matrix, with_view};
use crate::detach::run_without_gil;
use crate::errors::exception;

/// A distribution that has a kernel. Invalid parameters raise `ValueError`.
#[pyclass(frozen, module = "quotamatch._core")]
pub struct Density(density::Density);

#[pymethods]
impl Density {
    #[new]
    #[pyo3(signature = (family, /, *parameters))]
    fn new(family: &str, parameters: &Bound<PyTuple>) -> PyResult<Self> {
        use density::Density::*;
        let get_number = |index| parameters.get_item(index)?.extract::<f64>();
        let get_vector = |index| {
            try_collect(parameters.get_item(index)?.try_iter()?.map(|item| item?.extract::<f64>()))
        };
        let density = match family {
            "norm" => Normal { loc: get_number(0)?, scale: get_number(1)? },
            "laplace" => Laplace { loc: get_number(0)?, scale: get_number(1)? },
            "expon" => Exponential { loc: get_number(0)?, scale: get_number(1)? },
            "t" => StudentT {
                degrees_of_freedom: get_number(0)?,
                loc: get_number(1)?,
                scale: get_number(2)?,
            },
            "gamma" => Gamma { shape: get_number(0)?, loc: get_number(1)?, scale: get_number(2)? },
            "lognorm" => {
                LogNormal { sigma: get_number(0)?, loc: get_number(1)?, scale: get_number(2)? }
            }
            "poisson" => Poisson { mean: get_number(0)?, loc: get_number(1)? },
            "bernoulli" => {
                Binomial { trials: 1.0, probability: get_number(0)?, loc: get_number(1)? }
            }
            "binom" => Binomial {
                trials: get_number(0)?,
                probability: get_number(1)?,
                loc: get_number(2)?,
            },
            "multinomial" => Multinomial { trials: get_number(0)?, probabilities: get_vector(1)? },
            "diagonal_normal" => DiagonalNormal { mean: get_vector(0)?, scales: get_vector(1)? },
            "multivariate_normal" => {
                let whitening: PyReadonlyArray2<f64> = parameters.get_item(1)?.extract()?;
                MultivariateNormal {
                    mean: get_vector(0)?,
                    whitening: copy_matrix(whitening.as_array())?,
                }
            }
            _ => return Err(PyValueError::new_err(format!("unknown family '{family}'"))),
        };
        match density.is_valid() {
            true => Ok(Self(density)),
            false => Err(PyValueError::new_err(format!("invalid parameters of '{family}'"))),
        }
    }

    /// The number of coordinates of one observation.
    #[getter]
    fn dimension(&self) -> usize {
        self.0.dimension()
    }
}

impl Density {
    /// Like `clone`, but a failed allocation is an error.
    fn try_clone(&self) -> PyResult<density::Density> {
        use density::Density::*;
        Ok(match &self.0 {
            Multinomial { trials, probabilities } => {
                Multinomial { trials: *trials, probabilities: copy_slice(probabilities)? }
            }
            DiagonalNormal { mean, scales } => {
                DiagonalNormal { mean: copy_slice(mean)?, scales: copy_slice(scales)? }
            }
            MultivariateNormal { mean, whitening } => MultivariateNormal {
                mean: copy_slice(mean)?,
                whitening: copy_matrix(whitening.view())?,
            },
            univariate => univariate.clone(),
        })
    }
}

/// A matrix of log-densities that is computed on demand, or a stack of them.
#[pyclass(frozen, module = "quotamatch._core")]
pub struct Densities {
    columns: Arc<Columns>,
    observations: Py<PyAny>,
}

#[pymethods]
impl Densities {
    #[new]
    #[pyo3(signature = (observations, kernels, callback=None, /))]
    fn new(
        observations: Bound<PyAny>,
        kernels: &Bound<PyAny>,
        callback: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let kernels = try_collect(kernels.try_iter()?.map(|kernel| {
            let kernel: Option<Bound<Density>> = kernel?.extract()?;
            kernel.map(|kernel| kernel.get().try_clone()).transpose()
        }))?;
        let column_count = kernels.len();
        let indices = try_collect((0..column_count).filter(|&j| kernels[j].is_none()).map(Ok))?;
        if callback.is_some() == indices.is_empty() {
            return Err(PyTypeError::new_err("callback is required exactly if a kernel is None"));
        }
        let native =
            density::Densities::new(kernels).map_err(|error| exception(error, &Positions))?;
        let callback = callback.map(|function| CallbackColumns { function, indices });
        let columns = Arc::new(Columns { native, callback, column_count });
        Ok(Self { columns, observations: observations.unbind() })
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let mut shape: Vec<usize> = self.observations.bind(py).getattr("shape")?.extract()?;
        shape.pop();
        shape.push(self.columns.column_count);
        PyTuple::new(py, shape)
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        numpy::dtype::<f64>(py)
    }

    fn __len__(&self, py: Python) -> PyResult<usize> {
        self.observations.bind(py).len()
    }

    /// Return one problem of a stack.
    fn __getitem__(&self, py: Python, problem: isize) -> PyResult<Self> {
        let observations = self.observations.bind(py).get_item(problem)?.unbind();
        Ok(Self { columns: Arc::clone(&self.columns), observations })
    }

    /// Compute and return every entry of one problem.
    #[pyo3(signature = (threads, /))]
    fn materialize<'py>(this: &Bound<'py, Self>, threads: usize) -> PyResult<PyMatrix<'py>> {
        let (py, costs) = (this.py(), Self::borrow(this, 2)?);
        let view = costs.get_view(0, true)?;
        build_matrix(py, view.shape(), |entries| {
            run_without_gil(py, threads, |runtime| {
                view.with_source(|scores| density::materialize_matrix(scores, entries, runtime))
            })?
            .map_err(|error| exception(error, &Positions))
        })
    }
}

impl Densities {
    /// Borrows one problem if `ndim` is 2, and a stack if it is 3.
    pub fn borrow<'py>(this: &Bound<'py, Self>, ndim: usize) -> PyResult<Costs<'py>> {
        let Self { columns, observations } = this.get();
        let array = Array::require(observations.bind(this.py()), ndim, "observations")?;
        Ok(Costs::Densities(Arc::clone(columns), array))
    }
}

/// How to compute each column.
pub struct Columns {
    native: density::Densities,
    callback: Option<CallbackColumns>,
    column_count: usize,
}

/// The columns that a Python function computes.
struct CallbackColumns {
    /// Takes a slice or an array of rows, and returns a matrix with these columns alone.
    function: Py<PyAny>,
    indices: Vec<usize>,
}

impl CallbackColumns {
    fn read_rows(
        &self,
        py: Python,
        rows: &RowSelection,
        out: &mut [f64],
        stride: usize,
    ) -> PyResult<()> {
        let index = match rows {
            RowSelection::Range(range) => {
                PySlice::new(py, range.start as isize, range.end as isize, 1).into_any()
            }
            RowSelection::Indices(rows) => collect_array(py, rows.iter().copied())?.into_any(),
        };
        let block: PyReadonlyArray2<f64> = self.function.bind(py).call1((index,))?.extract()?;
        let block = block.as_array();
        if block.dim() != (rows.len(), self.indices.len()) {
            return Err(PyValueError::new_err(format!(
                "a block of log-densities must have shape {:?}, got {:?}",
                (rows.len(), self.indices.len()),
                block.dim()
            )));
        }
        for (scores, out) in block.rows().into_iter().zip(out.chunks_mut(stride)) {
            self.indices.iter().enumerate().for_each(|(n, &column)| out[column] = scores[n]);
        }
        Ok(())
    }
}

/// The log-densities of one problem, which any thread may read.
#[derive(Clone, Copy)]
pub struct Scores<'a> {
    pub columns: &'a Columns,
    pub observations: Matrix<'a>,
}

impl Source for Scores<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.observations.shape().0, self.columns.column_count)
    }

    fn read_rows(
        &self,
        rows: RowSelection,
        out: &mut [f64],
        stride: usize,
    ) -> quotamatch::Result<()> {
        let Columns { native, callback, .. } = self.columns;
        with_view!(self.observations, x => native.bind_observations(Dense(x))?.read_rows(rows.clone(), out, stride))?;
        let Some(callback) = callback else { return Ok(()) };
        Python::attach(|py| callback.read_rows(py, &rows, out, stride))
            .map_err(|error| Error::Source(Box::new(error)))
    }

    fn has_fast_columns(&self) -> bool {
        let Columns { native, callback, .. } = self.columns;
        callback.is_none()
            && with_view!(self.observations, x => native.bind_observations(Dense(x)).is_ok_and(|scores| scores.has_fast_columns()))
    }

    fn read_column(
        &self,
        rows: &[usize],
        column: usize,
        out: &mut [f64],
    ) -> quotamatch::Result<()> {
        with_view!(self.observations, x => self.columns.native.bind_observations(Dense(x))?.read_column(rows, column, out))
    }

    fn relative_read_cost(&self) -> usize {
        /// SciPy's `logpdf` takes about 20 ns per entry, and reading a stored entry 0.5 ns.
        const CALLBACK_COST: usize = 40;
        let Columns { native, callback, column_count } = self.columns;
        let callback_count = callback.as_ref().map_or(0, |callback| callback.indices.len());
        let row_cost = native.estimate_row_cost() + CALLBACK_COST * callback_count;
        row_cost.div_ceil((*column_count).max(1)).max(1)
    }

    fn requires_calling_thread(&self) -> bool {
        self.columns.callback.is_some()
    }
}
