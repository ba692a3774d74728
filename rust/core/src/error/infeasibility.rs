//! Certificates of infeasibility and their messages.

use std::slice;

use super::{Conflict, NameFormatter, Parameter, format_list};

/// A proof that no feasible labeling exists.
#[derive(Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Infeasibility {
    /// The `lower` bound of a category exceeds its `upper` bound.
    LowerExceedsUpper { category: usize, lower: usize, upper: usize },
    /// The bounds of all categories sum to `lower` and `upper`, and `row_count` is outside that
    /// range.
    SupplyMismatch { row_count: usize, category_count: usize, lower: u128, upper: u128 },
    /// `rows` are allowed only in `categories`, whose total `capacity` is smaller.
    CapacityExceeded { rows: Vec<usize>, categories: Vec<usize>, capacity: usize },
    /// Only `rows` are allowed in `categories`, whose total `demand` is larger.
    DemandUnmet { rows: Vec<usize>, categories: Vec<usize>, demand: usize },
    /// A one-to-one problem violates Hall's condition: `indices` on `axis` can be matched only to
    /// the smaller set `neighbors` on the other axis.
    HallViolation { axis: Axis, indices: Vec<usize>, neighbors: Vec<usize> },
    /// Each of `rows` needs more distinct categories than it is allowed in, and those are among
    /// `categories`. The first needs `label_count`, and is allowed in `allowed_count`.
    TooFewCategories {
        rows: Vec<usize>,
        categories: Vec<usize>,
        label_count: usize,
        allowed_count: usize,
    },
    /// Limits of the general model cannot hold together.
    Conflict(Box<Conflict>),
}

/// The rows or the categories of an [`Infeasibility`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexSet<'a> {
    /// Every index of an axis of this length.
    All(usize),
    /// These indices, in increasing order.
    Listed(&'a [usize]),
}

/// An axis of a cost matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// The first axis.
    Row,
    /// The second axis.
    Column,
}

impl Infeasibility {
    /// The maximum number of rows or categories that a message lists by name.
    pub(crate) const LISTED: usize = 6;

    /// Returns all rows and all categories in the conflict.
    pub fn get_indices(&self) -> (IndexSet<'_>, IndexSet<'_>) {
        use IndexSet::{All, Listed};
        match self {
            Self::LowerExceedsUpper { category, .. } => {
                (Listed(&[]), Listed(slice::from_ref(category)))
            }
            Self::Conflict(conflict) => (
                conflict.row_count.map_or(Listed(&conflict.rows), All),
                Listed(&conflict.categories),
            ),
            Self::SupplyMismatch { row_count, category_count, .. } => {
                (All(*row_count), All(*category_count))
            }
            Self::CapacityExceeded { rows, categories, .. }
            | Self::DemandUnmet { rows, categories, .. }
            | Self::TooFewCategories { rows, categories, .. }
            | Self::HallViolation { axis: Axis::Row, indices: rows, neighbors: categories }
            | Self::HallViolation { axis: Axis::Column, indices: categories, neighbors: rows } => {
                (Listed(rows), Listed(categories))
            }
        }
    }

    pub(super) fn describe(&self, names: &dyn NameFormatter) -> String {
        let noun = &names.get_row_noun();
        let count_rows = |count: usize| format!("{count} {}", pluralize(noun, count));
        let format_row = |row| names.format_row(row);
        let list_rows = |rows: &[usize]| match rows {
            [] => String::new(),
            _ => format!(" ({})", list_indices(noun, rows, format_row)),
        };
        let list_categories = |categories: &[usize], verb: &str| {
            let category_names = categories.iter().map(|&j| names.format_category(j));
            let list = format_list(category_names, categories.len());
            match categories.len() {
                1 => format!("category {list}, which {verb}s"),
                _ => format!("categories {list}, which {verb}"),
            }
        };
        match *self {
            Self::LowerExceedsUpper { category, lower, upper } => format!(
                "category {} has a minimum of {lower} ({}), above its maximum of {upper} ({})",
                names.format_category(category),
                names.format_parameter(Parameter::Lower),
                names.format_parameter(Parameter::Upper),
            ),
            Self::SupplyMismatch { row_count, lower, upper, .. } => {
                // Several parameters can make the bounds equal, so that case names none of them.
                let (bounds, sum) = match (lower == upper, lower > row_count as u128) {
                    (true, _) => ("the required counts".into(), lower),
                    (false, true) => (names.format_parameter(Parameter::Lower), lower),
                    (false, false) => (names.format_parameter(Parameter::Upper), upper),
                };
                let verb = if row_count == 1 { "is" } else { "are" };
                format!("{bounds} sum to {sum}, but there {verb} {}", count_rows(row_count))
            }
            Self::CapacityExceeded { ref rows, ref categories, .. } if categories.is_empty() => {
                describe_forbidden(&list_indices(noun, rows, format_row), rows.len(), "category")
            }
            Self::CapacityExceeded { ref rows, ref categories, capacity } => format!(
                "{} can only go to {} at most {capacity}{}",
                count_rows(rows.len()),
                list_categories(categories, "hold"),
                list_rows(rows)
            ),
            Self::DemandUnmet { ref rows, ref categories, demand } => format!(
                "only {} can go to {} at least {demand}{}",
                count_rows(rows.len()),
                list_categories(categories, "need"),
                list_rows(rows)
            ),
            Self::TooFewCategories { ref rows, ref categories, label_count, allowed_count } => {
                let first = format!(
                    "{noun} {} needs {label_count} distinct categories, but is allowed in only \
                     {allowed_count}",
                    format_row(rows[0]),
                );
                let category_names = categories.iter().map(|&j| names.format_category(j));
                let list = format_list(category_names, categories.len());
                match rows.len() {
                    1 => format!("{first}: {list}"),
                    count => format!(
                        "{first}; {count} {noun}s have too few{}. Categories allowed for them: {list}",
                        list_rows(rows)
                    ),
                }
            }
            Self::Conflict(ref conflict) => conflict.describe(names),
            Self::HallViolation { axis, ref indices, ref neighbors } => {
                describe_hall_violation(axis, indices, neighbors)
            }
        }
    }
}

fn describe_hall_violation(axis: Axis, indices: &[usize], neighbors: &[usize]) -> String {
    let (noun, neighbor_noun) = match axis {
        Axis::Row => ("row", "column"),
        Axis::Column => ("column", "row"),
    };
    let list = list_indices(noun, indices, |index| index.to_string());
    if neighbors.is_empty() {
        return describe_forbidden(&list, indices.len(), neighbor_noun);
    }
    let neighbors = list_indices(neighbor_noun, neighbors, |index| index.to_string());
    format!("{} {noun}s can only go to {neighbors} ({list})", indices.len())
}

fn describe_forbidden(list: &str, count: usize, neighbor_noun: &str) -> String {
    let verb = if count == 1 { "is" } else { "are" };
    format!("{list} {verb} forbidden in every {neighbor_noun}")
}

/// Returns "row 1", or "rows 1, 2 and 3", with only the first few names of a long list.
fn list_indices(noun: &str, indices: &[usize], format_index: impl Fn(usize) -> String) -> String {
    let list = format_list(indices.iter().copied().map(format_index), indices.len());
    format!("{} {list}", pluralize(noun, indices.len()))
}

fn pluralize(noun: &str, count: usize) -> String {
    if count == 1 { noun.into() } else { format!("{noun}s") }
}
