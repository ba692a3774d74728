//! Conversion of vectors to and from NumPy. Every failed allocation raises `MemoryError`.

use std::alloc::Layout;
use std::borrow::Cow;

use numpy::ndarray::{Array2, ArrayView2};
use numpy::{Element, PY_ARRAY_API, PyArray1, PyArray2, PyArrayDescrMethods, PyArrayMethods};
use numpy::{PyReadonlyArray1, npyffi::npy_intp};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::out_of_memory;

/// A one-dimensional array that is passed to Python.
pub type PyVector<'py, T> = Bound<'py, PyArray1<T>>;
/// A two-dimensional array that is passed to Python.
pub type PyMatrix<'py> = Bound<'py, PyArray2<f64>>;
/// A one-dimensional array that is borrowed from Python.
pub type InputVector<'py, T> = PyReadonlyArray1<'py, T>;

/// A zero-initialized NumPy array that Python cannot access yet.
pub struct OutputVector<'py, T>(PyVector<'py, T>);

impl<'py, T: Element + Copy> OutputVector<'py, T> {
    /// Allocates `len` zeros through NumPy, which maps large arrays lazily, in huge pages.
    pub fn allocate(py: Python<'py>, len: usize) -> PyResult<Self> {
        // NumPy reports a size beyond `isize::MAX` bytes as a `ValueError`.
        if Layout::array::<T>(len).is_err() {
            return Err(PyMemoryError::new_err(format!("cannot allocate {len} array elements")));
        }
        let (mut shape, dtype) = ([len as npy_intp], T::get_dtype(py).into_dtype_ptr());
        // SAFETY: `PyArray_Zeros` steals the reference to `dtype`. It returns a new reference to
        // a vector of that type, or null with an exception set, where `PyArray1::zeros` panics.
        unsafe {
            let array = PY_ARRAY_API.PyArray_Zeros(py, 1, shape.as_mut_ptr(), dtype, 0);
            Ok(Self(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()))
        }
    }

    pub fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: `self` holds the only reference to the array, and is borrowed mutably.
        unsafe { self.0.as_slice_mut() }.expect("a new array is contiguous and aligned")
    }

    pub fn into_array(self) -> PyVector<'py, T> {
        self.0
    }
}

/// Copies `values` to a new NumPy array.
pub fn collect_array<T: Element + Copy>(
    py: Python<'_>,
    values: impl ExactSizeIterator<Item = T>,
) -> PyResult<PyVector<'_, T>> {
    let mut array = OutputVector::allocate(py, values.len())?;
    array.as_mut_slice().iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
    Ok(array.into_array())
}

/// Allocates a row-major NumPy matrix, and initializes it with `write`.
pub fn build_matrix<'py>(
    py: Python<'py>,
    (row_count, column_count): (usize, usize),
    write: impl FnOnce(&mut [f64]) -> PyResult<()>,
) -> PyResult<PyMatrix<'py>> {
    let mut entries = OutputVector::allocate(py, row_count.saturating_mul(column_count))?;
    write(entries.as_mut_slice())?;
    entries.into_array().reshape([row_count, column_count])
}

/// Copies `bytes` to a Python object.
pub fn copy_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, bytes.len(), |buffer| {
        buffer.copy_from_slice(bytes);
        Ok(())
    })
}

/// Like `collect`, but a failed allocation is an error. It stops at the first error in `items`.
pub fn try_collect<T>(items: impl IntoIterator<Item = PyResult<T>>) -> PyResult<Vec<T>> {
    let (items, mut collected) = (items.into_iter(), Vec::new());
    collected.try_reserve_exact(items.size_hint().0).map_err(out_of_memory)?;
    for item in items {
        collected.try_reserve(1).map_err(out_of_memory)?;
        collected.push(item?);
    }
    Ok(collected)
}

/// Like `to_vec`, but a failed allocation is an error.
pub fn copy_slice<T: Copy>(values: &[T]) -> PyResult<Vec<T>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(values.len()).map_err(out_of_memory)?;
    copy.extend_from_slice(values);
    Ok(copy)
}

/// Copies an array with any stride, so that no Python thread can change the values.
pub fn copy_vector<T: Element + Copy>(array: &InputVector<T>) -> PyResult<Vec<T>> {
    match array.as_slice() {
        Ok(values) => copy_slice(values),
        Err(_) => try_collect(array.as_array().iter().copied().map(Ok)),
    }
}

/// Copies a matrix with any strides to row-major order.
pub fn copy_matrix(matrix: ArrayView2<f64>) -> PyResult<Array2<f64>> {
    let entries = try_collect(matrix.iter().copied().map(Ok))?;
    Ok(Array2::from_shape_vec(matrix.dim(), entries).expect("the shape is that of the entries"))
}

/// Copies counts or count bounds, which must not be negative.
pub fn copy_counts(array: &InputVector<i64>) -> PyResult<Vec<usize>> {
    let counts = copy_vector(array)?;
    if let Some(count) = counts.iter().find(|&&count| count < 0) {
        return Err(PyValueError::new_err(format!("a count must be at least 0, got {count}")));
    }
    Ok(counts.into_iter().map(|count| usize::try_from(count).unwrap_or(usize::MAX)).collect())
}

/// Borrows a contiguous array, and copies any other. A broadcast scalar becomes one element.
pub fn as_compact_slice<'a>(array: &'a InputVector<f64>) -> PyResult<Cow<'a, [f64]>> {
    let view = array.as_array();
    Ok(match (view.to_slice(), view.strides()) {
        (Some(slice), _) => Cow::Borrowed(slice),
        (None, [0]) => Cow::Owned(vec![view[0]]),
        (None, _) => Cow::Owned(copy_vector(array)?),
    })
}
