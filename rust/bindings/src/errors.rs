//! Conversion of the core's errors to Python exceptions, with Python's names and syntax.

use pyo3::call::PyCallArgs;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyRange;
use pyo3::{create_exception, import_exception};
use quotamatch::{Error, IndexSet, Infeasibility, NameFormatter, Parameter, Positions};

use crate::arrays::collect_array;

import_exception!(quotamatch._errors, InfeasibleError);
create_exception!(
    quotamatch._core,
    InexactInteger,
    PyValueError,
    "An int64 cost lies beyond 2**53."
);

/// A Python `Names` object. If one of its methods raises, the index is used as the name.
pub struct PyNames<'a, 'py> {
    pub names: &'a Bound<'py, PyAny>,
    /// A sequence with the name of each group.
    pub group_names: Option<&'a Bound<'py, PyAny>>,
}

impl<'a, 'py> PyNames<'a, 'py> {
    pub fn new(names: &'a Bound<'py, PyAny>) -> Self {
        Self { names, group_names: None }
    }

    fn call_method(&self, method: &str, arguments: impl PyCallArgs<'py>) -> Option<String> {
        self.names.call_method1(method, arguments).ok()?.extract().ok()
    }
}

impl NameFormatter for PyNames<'_, '_> {
    fn format_row(&self, row: usize) -> String {
        self.call_method("row", (row,)).unwrap_or_else(|| Positions.format_row(row))
    }

    fn format_category(&self, column: usize) -> String {
        self.call_method("category", (column,)).unwrap_or_else(|| Positions.format_category(column))
    }

    fn format_group(&self, group: usize) -> String {
        let name = self.group_names.and_then(|names| names.get_item(group).ok()?.repr().ok());
        name.map(|name| name.to_string()).unwrap_or_else(|| Positions.format_group(group))
    }

    fn format_entry(&self, row: usize, column: usize) -> String {
        self.call_method("entry", (row, column))
            .unwrap_or_else(|| Positions.format_entry(row, column))
    }

    fn get_row_noun(&self) -> String {
        self.call_method("row_noun", ()).unwrap_or_else(|| Positions.get_row_noun())
    }
}

/// Adds Python's keyword arguments to the row and category names of another formatter.
struct PythonSyntax<'a>(&'a dyn NameFormatter);

impl NameFormatter for PythonSyntax<'_> {
    fn format_row(&self, row: usize) -> String {
        self.0.format_row(row)
    }

    fn format_category(&self, column: usize) -> String {
        self.0.format_category(column)
    }

    fn format_group(&self, group: usize) -> String {
        self.0.format_group(group)
    }

    fn format_entry(&self, row: usize, column: usize) -> String {
        self.0.format_entry(row, column)
    }

    fn get_row_noun(&self) -> String {
        self.0.get_row_noun()
    }

    fn format_parameter(&self, parameter: Parameter) -> String {
        match parameter {
            Parameter::Lower => "min_counts".into(),
            Parameter::Upper => "max_counts".into(),
            Parameter::RejectCost { row } => format!("reject[{}]", self.format_row(row)),
            Parameter::Label { row } => format!("labels[{}]", self.format_row(row)),
            Parameter::AutoMethod => r#"method="auto""#.into(),
        }
    }
}

/// Converts `error` to the Python exception of its kind.
pub fn exception(error: Error, names: &dyn NameFormatter) -> PyErr {
    let message = error.describe(&PythonSyntax(names));
    match error {
        Error::Infeasible(infeasibility) => build_infeasible_error(&infeasibility, message),
        Error::InexactInteger { .. } => InexactInteger::new_err(message),
        Error::OutOfMemory(_) | Error::GraphTooLarge { .. } | Error::MemoryLimitExceeded => {
            PyMemoryError::new_err(message)
        }
        Error::Internal(_) => PyRuntimeError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        Error::Source(cause) => cause
            .downcast::<PyErr>()
            .map_or_else(|_| PyRuntimeError::new_err(message), |error| *error),
        Error::Argument(_)
        | Error::InvalidCost { .. }
        | Error::InvalidLabel { .. }
        | Error::ExactCountsRequired
        | Error::OverlappingLimits(_)
        | Error::Overflow => PyValueError::new_err(message),
    }
}

/// Returns an `InfeasibleError` with the rows and categories of `infeasibility`.
pub fn build_infeasible_error(infeasibility: &Infeasibility, message: String) -> PyErr {
    let (rows, categories) = infeasibility.get_indices();
    Python::attach(|py| Ok((message, convert_indices(py, rows)?, convert_indices(py, categories)?)))
        .map_or_else(|error| error, InfeasibleError::new_err)
}

fn convert_indices(py: Python<'_>, indices: IndexSet) -> PyResult<Py<PyAny>> {
    let sequence = match indices {
        IndexSet::All(count) => PyRange::new(py, 0, count as isize)?.into_any(),
        IndexSet::Listed(indices) => {
            collect_array(py, indices.iter().map(|&index| index as i64))?.into_any()
        }
    };
    Ok(sequence.unbind())
}

/// Converts a failed allocation to `MemoryError`.
pub fn out_of_memory(error: std::collections::TryReserveError) -> PyErr {
    exception(error.into(), &Positions)
}
