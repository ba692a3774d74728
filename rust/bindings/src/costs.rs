//! Cost matrices, borrowed from Python without a copy.

use std::sync::Arc;

use numpy::ndarray::{ArrayView2, Axis};
use numpy::{
    Element, PyArray2, PyArray3, PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use quotamatch::{Dense, Pairwise, Source, Sparse};

use crate::arrays::try_collect;
use crate::density::{Columns, Densities, Scores};
use crate::errors::out_of_memory;
use crate::pairwise::PairwiseMatrix;

/// Declares what depends on the list of element types that the core reads in place.
macro_rules! element_types {
    ($d:tt $($name:ident($type:ty)),*) => {
        /// A strong reference to a NumPy array of a supported element type.
        pub enum Array<'py> {
            $($name(Bound<'py, PyArrayDyn<$type>>)),*
        }

        /// One matrix of an [`Array`], which any thread may read.
        #[derive(Clone, Copy)]
        pub enum Matrix<'a> {
            $($name(ArrayView2<'a, $type>)),*
        }

        impl<'py> Array<'py> {
            /// Borrows an aligned array of `ndim` dimensions, or returns `None`.
            pub fn borrow(object: &Bound<'py, PyAny>, ndim: usize) -> Option<Self> {
                let array = object.cast::<PyUntypedArray>().ok();
                let array = array.filter(|array| array.ndim() == ndim)?;
                None$(.or_else(|| borrow_as(array).map(Self::$name)))*
            }

            /// The number of matrices: one, or the length of a leading axis.
            pub fn len(&self) -> usize {
                match self {
                    $(Self::$name(array) => if array.ndim() == 2 { 1 } else { array.shape()[0] }),*
                }
            }

            /// The array itself if it is a matrix, or else one matrix along its first axis.
            pub fn get_matrix(&self, index: usize) -> Matrix<'_> {
                match self {
                    $(Self::$name(array) => Matrix::$name(get_typed_view(array, index))),*
                }
            }
        }

        /// Evaluates an expression with the typed view of a [`Matrix`].
        macro_rules! with_view {
            ($d matrix:expr, $d view:ident => $d body:expr) => {
                match $d matrix {
                    $($crate::costs::Matrix::$name($d view) => $d body),*
                }
            };
        }
        pub(crate) use with_view;
    };
}
element_types!($ F64(f64), F32(f32), I64(i64), I32(i32), U8(u8));

fn borrow_as<'py, T: Element>(
    array: &Bound<'py, PyUntypedArray>,
) -> Option<Bound<'py, PyArrayDyn<T>>> {
    let array = array.cast::<PyArrayDyn<T>>().ok()?;
    let mut strides = array.strides().iter().zip(array.shape()).filter(|(_, len)| **len > 1);
    let is_aligned = array.data().is_aligned()
        && strides.all(|(stride, _)| stride % size_of::<T>() as isize == 0);
    is_aligned.then(|| array.clone())
}

fn get_typed_view<'a, T: Element>(
    array: &'a Bound<PyArrayDyn<T>>,
    index: usize,
) -> ArrayView2<'a, T> {
    // SAFETY: `borrow` checked the type and alignment, and that there are two or three dimensions.
    // The view lives no longer than our reference, and nothing here writes to an input. This skips
    // only the registry of borrows, which takes quadratic time on many views of one array.
    unsafe {
        match array.ndim() {
            2 => array.cast_unchecked::<PyArray2<T>>().as_array(),
            _ => array.cast_unchecked::<PyArray3<T>>().as_array().index_axis_move(Axis(0), index),
        }
    }
}

impl<'py> Array<'py> {
    /// Like [`Array::borrow`], but raises a `TypeError` that names `argument`.
    pub fn require(object: &Bound<'py, PyAny>, ndim: usize, argument: &str) -> PyResult<Self> {
        Self::borrow(object, ndim).ok_or_else(|| {
            PyTypeError::new_err(format!(
                "{argument} must be an aligned {ndim}-D array of a supported dtype"
            ))
        })
    }
}

impl Matrix<'_> {
    pub fn shape(&self) -> (usize, usize) {
        with_view!(self, view => view.dim())
    }
}

/// A matrix in compressed sparse row format, with sorted indices and no duplicates.
#[derive(FromPyObject)]
pub struct SparseArrays<'py> {
    indptr: PyReadonlyArray1<'py, i64>,
    indices: PyReadonlyArray1<'py, i32>,
    values: PyReadonlyArray1<'py, f64>,
    column_count: usize,
}

/// Every kind of costs that Python may pass.
pub enum Costs<'py> {
    Dense(Array<'py>),
    Densities(Arc<Columns>, Array<'py>),
    Pairwise(Bound<'py, PairwiseMatrix>),
    Sparse(SparseArrays<'py>),
}

/// The costs of one problem, which any thread may read.
#[derive(Clone, Copy)]
pub enum CostView<'a> {
    Dense(Matrix<'a>),
    Densities(Scores<'a>),
    Pairwise(Pairwise<'a>),
    Sparse(Sparse<'a>),
}

impl<'py> Costs<'py> {
    /// Borrows the costs of one problem.
    pub fn borrow(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Some(array) = Array::borrow(object, 2) {
            return Ok(Self::Dense(array));
        }
        if let Ok(densities) = object.cast::<Densities>() {
            return Densities::borrow(densities, 2);
        }
        if let Ok(matrix) = object.cast::<PairwiseMatrix>() {
            return Ok(Self::Pairwise(matrix.clone()));
        }
        object.extract().map(Self::Sparse).map_err(|_| {
            PyTypeError::new_err("costs must be an aligned matrix of a supported dtype")
        })
    }

    /// Borrows the costs of a batch: one array with a leading axis, or a sequence.
    pub fn borrow_batch(object: &Bound<'py, PyAny>) -> PyResult<Vec<Self>> {
        if let Ok(densities) = object.cast::<Densities>() {
            return Ok(vec![Densities::borrow(densities, 3)?]);
        }
        match Array::borrow(object, 3) {
            Some(array) => Ok(vec![Self::Dense(array)]),
            None => try_collect(object.try_iter()?.map(|item| Self::borrow(&item?))),
        }
    }

    /// The number of problems.
    fn len(&self) -> usize {
        match self {
            Self::Dense(array) | Self::Densities(_, array) => array.len(),
            Self::Pairwise(_) | Self::Sparse(_) => 1,
        }
    }

    /// Returns the costs of the problem at `index`.
    pub fn get_view(&self, index: usize, maximize: bool) -> PyResult<CostView<'_>> {
        Ok(match self {
            Self::Dense(array) => CostView::Dense(array.get_matrix(index)),
            Self::Densities(columns, array) => {
                CostView::Densities(Scores { columns, observations: array.get_matrix(index) })
            }
            Self::Pairwise(matrix) => CostView::Pairwise(matrix.get().get_source()?),
            Self::Sparse(arrays) => CostView::Sparse(Sparse {
                indptr: arrays.indptr.as_slice()?,
                indices: arrays.indices.as_slice()?,
                values: arrays.values.as_slice()?,
                column_count: arrays.column_count,
                fill_value: if maximize { f64::NEG_INFINITY } else { f64::INFINITY },
            }),
        })
    }

    /// Returns the costs of every problem of `batch`.
    pub fn collect_views(batch: &[Self], maximize: bool) -> PyResult<Vec<CostView<'_>>> {
        let problem_count = batch.iter().map(Self::len).fold(0, usize::saturating_add);
        let mut views = Vec::new();
        views.try_reserve_exact(problem_count).map_err(out_of_memory)?;
        for costs in batch {
            for index in 0..costs.len() {
                views.push(costs.get_view(index, maximize)?);
            }
        }
        Ok(views)
    }
}

impl CostView<'_> {
    pub fn with_source<R>(&self, read: impl FnOnce(&dyn Source) -> R) -> R {
        match self {
            Self::Dense(matrix) => with_view!(*matrix, view => read(&Dense(view))),
            Self::Densities(scores) => read(scores),
            Self::Pairwise(pairwise) => read(pairwise),
            Self::Sparse(sparse) => read(sparse),
        }
    }

    pub fn shape(&self) -> (usize, usize) {
        self.with_source(|source| source.shape())
    }
}
