//! Limits of the general model that cannot hold together, and their message.

use super::{NameFormatter, format_list};

/// A limit on a count.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are indices, named as such")]
pub enum Limit {
    /// The limit on one category.
    Category(usize),
    /// The limit on the rows of one group in one category.
    Group { group: usize, category: usize },
    /// The joint limit at `index`.
    Joint { index: usize, categories: Vec<usize> },
}

/// A violated sum of limits. In a shortage, `supply` and `maximums` sum to less than `minimums`.
/// Otherwise `supply` and `minimums` sum to more than `maximums`.
#[derive(Debug, PartialEq)]
pub struct Conflict {
    /// The rows that have the supply. It is empty if the conflict holds whatever the costs allow.
    pub rows: Vec<usize>,
    /// The number of rows of the problem, if all have the supply and `rows` does not list them.
    pub row_count: Option<usize>,
    /// The categories of all the limits, in increasing order.
    pub categories: Vec<usize>,
    /// In a shortage, the most that can reach the minimums, and otherwise the least that must reach
    /// the maximums. It is `None` if the limits contradict each other.
    pub supply: Option<u64>,
    /// Whether the supply is too small.
    pub is_shortage: bool,
    /// The lower bounds.
    pub minimums: Vec<(Limit, u64)>,
    /// The upper bounds.
    pub maximums: Vec<(Limit, u64)>,
    /// Whether the numbers count labels.
    pub has_label_counts: bool,
    /// The weight of one unit, if the numbers are weights.
    pub unit_weight: Option<f64>,
}

impl Limit {
    /// The categories that the limit applies to.
    pub fn get_categories(&self) -> &[usize] {
        match self {
            Self::Category(category) | Self::Group { category, .. } => {
                std::slice::from_ref(category)
            }
            Self::Joint { categories, .. } => categories,
        }
    }

    pub(crate) fn describe(&self, names: &dyn NameFormatter) -> String {
        let categories = self.get_categories();
        let list =
            format_list(categories.iter().map(|&j| names.format_category(j)), categories.len());
        match *self {
            Self::Category(_) => format!("category {list}"),
            Self::Group { group, .. } => {
                format!("category {list} for group {}", names.format_group(group))
            }
            Self::Joint { index, .. } => format!("joint limit {index} (on {list})"),
        }
    }
}

impl Conflict {
    fn format_number(&self, units: u128) -> String {
        match self.unit_weight {
            Some(weight) if weight != 1.0 => {
                let rounded = format!("{:.11e}", units as f64 * weight);
                format!("{:?}", rounded.parse().unwrap_or(f64::NAN))
            }
            _ => units.to_string(),
        }
    }

    /// Returns "category 1 and category 2", and "need at least 5".
    fn describe_limits(
        &self,
        limits: &[(Limit, u64)],
        [verb, bound]: [&str; 2],
        names: &dyn NameFormatter,
    ) -> [String; 2] {
        let list = format_list(limits.iter().map(|(limit, _)| limit.describe(names)), limits.len());
        let sum = self.format_number(limits.iter().map(|&(_, bound)| u128::from(bound)).sum());
        [list, format!("{verb}{} {bound} {sum}", if limits.len() == 1 { "s" } else { "" })]
    }

    pub(super) fn describe(&self, names: &dyn NameFormatter) -> String {
        let [minimums, need] = self.describe_limits(&self.minimums, ["need", "at least"], names);
        let [maximums, hold] = self.describe_limits(&self.maximums, ["hold", "at most"], names);
        let Some(supply) = self.supply else {
            return format!("{minimums} {need}, but {maximums} {hold}");
        };
        let (noun, number) = (names.get_row_noun(), self.format_number(supply.into()));
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        let supply = match (self.unit_weight, self.has_label_counts) {
            (Some(_), _) => format!("a weight of {number}"),
            (None, true) => format!("{number} label{}", plural(supply as usize)),
            (None, false) => format!("{number} {noun}{}", plural(supply as usize)),
        };
        let mut message = match self.is_shortage {
            true => format!("only {supply} can go to {minimums}, which {need}"),
            false => format!("{supply} can only go to {maximums}, which {hold}"),
        };
        match self.is_shortage {
            true if !self.maximums.is_empty() => {
                message += &format!(", apart from {maximums}, which {hold}")
            }
            false if !self.minimums.is_empty() => {
                message += &format!(", of which {minimums} {need}")
            }
            _ => {}
        }
        if !self.rows.is_empty() {
            let rows =
                format_list(self.rows.iter().map(|&row| names.format_row(row)), self.rows.len());
            message += &format!(" ({noun}{} {rows})", plural(self.rows.len()));
        }
        message
    }
}
