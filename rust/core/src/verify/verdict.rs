//! The result of a verification, and its message.

use crate::error::format_list;
use crate::{Limit, NameFormatter};

/// Whether labels are optimal, or else the first violation found.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Verdict {
    /// The labels are feasible, and no exchange of rows improves the total.
    Optimal,
    /// `label` is forbidden for `row`.
    Forbidden { row: usize, label: i64 },
    /// `row` has `label` more than once.
    RepeatedLabel { row: usize, label: i64 },
    /// `row` has more than its `label_count` labels.
    TooManyLabels { row: usize, label_count: usize },
    /// A `limit` of the general model has a `count` outside `lower..=upper`.
    LimitViolated { limit: Limit, count: usize, lower: usize, upper: usize },
    /// `category` has `count` rows, which is outside `lower..=upper`.
    BoundViolated { category: usize, count: usize, lower: usize, upper: usize },
    /// Applying all `moves` keeps the labels feasible, and improves the total by `gain`.
    Suboptimal { moves: Vec<Move>, gain: f64 },
    /// Applying all `moves` reduces what is minimized before the cost: the rejected rows, the
    /// deficit or the excess, for a `priority` of 0, 1 or 2. The total improves by `gain`, which
    /// may be negative.
    NotMinimal { moves: Vec<Move>, priority: usize, gain: f64 },
}

/// A change of one row's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// The row.
    pub row: usize,
    /// The given label.
    pub from: i64,
    /// The new label.
    pub to: i64,
}

impl Verdict {
    /// Returns true if the labels satisfy the constraints.
    pub fn is_feasible(&self) -> bool {
        matches!(self, Self::Optimal | Self::Suboptimal { .. } | Self::NotMinimal { .. })
    }

    /// Formats the violation with the given names. Returns `None` for optimal labels.
    pub fn describe(&self, names: &dyn NameFormatter) -> Option<String> {
        let noun = names.get_row_noun();
        let format_row = |row: usize| format!("{noun} {}", names.format_row(row));
        let format_category = |column| format!("category {}", names.format_category(column));
        let format_label =
            |label: i64| usize::try_from(label).map_or("reject".into(), format_category);
        let describe_count = |subject: String, count: usize, lower: usize, upper: usize| {
            let bound = match (lower == upper, count < lower) {
                (true, _) => format!("its count is {lower}"),
                (_, true) => format!("its minimum is {lower}"),
                (_, false) => format!("its maximum is {upper}"),
            };
            format!(
                "{subject} has {count} {noun}{}, but {bound}",
                if count == 1 { "" } else { "s" }
            )
        };
        let format_moves = |moves: &[Move]| {
            let format_move = |&Move { row, from, to }: &Move| {
                format!("{} from {} to {}", format_row(row), format_label(from), format_label(to))
            };
            format_list(moves.iter().map(format_move), moves.len())
        };
        Some(match *self {
            Self::Optimal => return None,
            Self::Forbidden { row, label: -1 } => {
                format!("{} is left out, which reject does not allow", format_row(row))
            }
            Self::Forbidden { row, label } => {
                format!(
                    "{} is in {}, which is forbidden to it",
                    format_row(row),
                    format_label(label)
                )
            }
            Self::RepeatedLabel { row, label } => {
                format!("{} is in {} more than once", format_row(row), format_label(label))
            }
            Self::TooManyLabels { row, label_count } => {
                format!("{} has more labels than the {label_count} that it takes", format_row(row))
            }
            Self::LimitViolated { ref limit, count, lower, upper } => {
                describe_count(limit.describe(names), count, lower, upper)
            }
            Self::BoundViolated { category, count, lower, upper } => {
                describe_count(format_category(category), count, lower, upper)
            }
            Self::Suboptimal { ref moves, gain } => {
                format!("moving {} improves the total by {gain:?}", format_moves(moves))
            }
            Self::NotMinimal { ref moves, priority, .. } => {
                let violation = ["number of rejections", "deficit", "excess"][priority];
                format!("moving {} reduces the {violation}", format_moves(moves))
            }
        })
    }
}
