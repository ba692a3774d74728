//! The names of rows, categories and parameters in messages.

use super::Infeasibility;

/// A part of a call that a message refers to. Each language binding has its own syntax for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are row indices")]
pub enum Parameter {
    /// The minimum counts, as a plural noun.
    Lower,
    /// The maximum counts, as a plural noun.
    Upper,
    /// The reject cost of one row.
    RejectCost { row: usize },
    /// The label of one row.
    Label { row: usize },
    /// The setting that selects the default method.
    AutoMethod,
}

/// Formats the parts of a problem for messages. The default methods use indices.
pub trait NameFormatter {
    /// Returns the name of a row.
    fn format_row(&self, row: usize) -> String {
        row.to_string()
    }

    /// Returns the name of a category.
    fn format_category(&self, column: usize) -> String {
        column.to_string()
    }

    /// Returns the name of a group of rows.
    fn format_group(&self, group: usize) -> String {
        group.to_string()
    }

    /// Returns the name of one cost.
    fn format_entry(&self, row: usize, column: usize) -> String {
        format!("the cost at row {row}, column {column}")
    }

    /// Returns the singular noun for a row. Messages append "s" for the plural.
    fn get_row_noun(&self) -> String {
        "row".into()
    }

    /// Returns the name of a parameter.
    fn format_parameter(&self, parameter: Parameter) -> String {
        let name_row = |row| format!("{} {}", self.get_row_noun(), self.format_row(row));
        match parameter {
            Parameter::Lower => "lower bounds".into(),
            Parameter::Upper => "upper bounds".into(),
            Parameter::RejectCost { row } => format!("the reject cost of {}", name_row(row)),
            Parameter::Label { row } => format!("the label of {}", name_row(row)),
            Parameter::AutoMethod => "the automatic method".into(),
        }
    }
}

/// The [`NameFormatter`] that names every row and category by its index.
pub struct Positions;

impl NameFormatter for Positions {}

/// Returns "a, b and c", or "a, b, c and 11 more" if `total_count` exceeds the number of `names`.
pub(crate) fn format_list(names: impl Iterator<Item = String>, total_count: usize) -> String {
    let mut names: Vec<_> = names.take(Infeasibility::LISTED).collect();
    if total_count > names.len() {
        names.push(format!("{} more", total_count - names.len()));
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
