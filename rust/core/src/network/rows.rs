//! The supply and the group of each row, and samples of the rows.

use std::borrow::Cow;

use super::{Flow, Flows, MAX_TOTAL_SUPPLY, Problem, Supplies};
use crate::model::cost_matrix::draw_from_stratum;
use crate::model::problem::check_length;
use crate::numeric::Rng;
use crate::runtime::try_collect;
use crate::{Error, Result};

type Column<'a> = Option<Cow<'a, [i64]>>;

/// Each row has some number of labels, and sends the same *amount* to each. One of the two is 1.
#[derive(Clone)]
pub(super) struct Rows<'a> {
    pub len: usize,
    pub weights: Column<'a>,
    pub label_counts: Column<'a>,
    pub groups: Column<'a>,
    pub group_count: usize,
    /// The largest number of labels of any row.
    pub width: usize,
    pub total_supply: i64,
}

impl<'a> Rows<'a> {
    pub fn new(problem: &Problem<'a>) -> Result<Self> {
        let (len, category_count) = problem.base.costs.shape();
        let (weights, label_counts) = match problem.supplies {
            Supplies::Unit => (None, None),
            Supplies::Labels(counts) => (None, Some(counts)),
            Supplies::Weights(weights) => (Some(weights), None),
        };
        if let Some(supplies) = weights.or(label_counts) {
            check_length("supplies", supplies.len(), len)?;
            let total: i128 = supplies.iter().map(|&supply| i128::from(supply)).sum();
            if supplies.iter().any(|&supply| supply < 0) || total > MAX_TOTAL_SUPPLY.into() {
                let rule = "supplies must not be negative, and must sum to at most 2^60";
                return Err(Error::Argument(rule.into()));
            }
        }
        let groups = problem.groups.filter(|_| category_count > 0);
        let group_count = groups.map_or(1, |groups| groups.lower.len() / category_count);
        if let Some(groups) = groups {
            check_length("groups", groups.indices.len(), len)?;
            check_length("lower", groups.lower.len(), group_count * category_count)?;
            check_length("upper", groups.upper.len(), group_count * category_count)?;
            if let Some(group) = groups.indices.iter().find(|&&group| group as usize >= group_count)
            {
                let rule = format!("a group index is {group}, but there are {group_count} groups");
                return Err(Error::Argument(rule));
            }
        }
        let columns = [weights, label_counts, groups.map(|groups| groups.indices)];
        Ok(Self::from_columns(len, columns.map(|column| column.map(Cow::from)), group_count))
    }

    pub fn with_unit_supplies(len: usize) -> Self {
        Self::from_columns(len, [None, None, None], 1)
    }

    pub fn with_weights(weights: &'a [i64]) -> Self {
        Self::from_columns(weights.len(), [Some(weights.into()), None, None], 1)
    }

    fn from_columns(len: usize, columns: [Column<'a>; 3], group_count: usize) -> Self {
        let [weights, label_counts, groups] = columns;
        let supplies = weights.as_deref().or(label_counts.as_deref());
        let total_supply = supplies.map_or(len as i64, |supplies| supplies.iter().sum());
        let width = label_counts.as_deref().map_or(1, |counts| *counts.iter().max().unwrap_or(&0));
        Self {
            len,
            weights,
            label_counts,
            groups,
            group_count,
            width: width as usize,
            total_supply,
        }
    }

    /// The rows at `indices`.
    pub fn select(&self, indices: &[usize]) -> Result<Rows<'static>> {
        let [weights, label_counts, groups] = [&self.weights, &self.label_counts, &self.groups]
            .map(|column| {
                let select = |column: &[i64]| try_collect(indices.iter().map(|&row| column[row]));
                column.as_deref().map(|column| select(column).map(Cow::from)).transpose()
            });
        Ok(Rows::from_columns(indices.len(), [weights?, label_counts?, groups?], self.group_count))
    }

    #[inline(always)]
    pub fn get_amount(&self, row: usize) -> i64 {
        self.weights.as_deref().map_or(1, |weights| weights[row])
    }

    #[inline(always)]
    pub fn get_label_count(&self, row: usize) -> usize {
        match &self.label_counts {
            Some(counts) => counts[row] as usize,
            None => usize::from(self.get_amount(row) > 0),
        }
    }

    #[inline(always)]
    pub fn get_supply(&self, row: usize) -> i64 {
        self.get_amount(row) * self.get_label_count(row) as i64
    }

    #[inline(always)]
    pub fn get_group(&self, row: usize) -> usize {
        self.groups.as_deref().map_or(0, |groups| groups[row] as usize)
    }

    /// Whether some row has several labels, so that an edge carries at most one unit.
    pub fn has_distinct_labels(&self) -> bool {
        self.width > 1
    }

    /// The number of labels of all rows together.
    pub fn count_labels(&self) -> usize {
        if self.label_counts.is_some() { self.total_supply as usize } else { self.len }
    }

    #[inline(always)]
    pub fn iter_flows(&self, flows: &Flows, row: usize) -> impl Iterator<Item = Flow> + Clone {
        flows.iter_row(row, self.get_label_count(row), self.get_amount(row))
    }

    /// About one row in `stride`, and their indices. Each group is divided into strata of equal
    /// weight, and one unit is drawn from each, so a heavy row may get several.
    pub fn draw_sample(&self, stride: usize, seed: u64) -> Result<(Rows<'static>, Vec<usize>)> {
        if self.weights.is_none() && self.groups.is_none() {
            let strata = 0..self.len / stride;
            let indices = try_collect(strata.map(|index| draw_from_stratum(index, stride, seed)))?;
            return Ok((self.select(&indices)?, indices));
        }
        let total = if self.weights.is_some() { self.total_supply } else { self.len as i64 };
        let stratum_len = (total as usize / (self.len / stride).max(1)).max(1);
        let mut rng = Rng::new(seed, 0);
        let mut draw = || rng.next_below(stratum_len) as i64;
        // For each group, the weight before its next drawn unit, and that unit's offset in its stratum.
        let mut cursors = try_collect((0..self.group_count).map(|_| [draw(); 2]))?;
        let (mut indices, mut weights) = (Vec::new(), Vec::new());
        for row in 0..self.len {
            let [distance, offset] = &mut cursors[self.get_group(row)];
            *distance -= self.get_amount(row);
            let mut weight = 0;
            while *distance < 0 {
                *distance += stratum_len as i64 - *offset;
                *offset = draw();
                (*distance, weight) = (*distance + *offset, weight + 1);
            }
            if weight > 0 {
                indices.try_reserve(1)?;
                weights.try_reserve(1)?;
                indices.push(row);
                weights.push(weight);
            }
        }
        let Rows { label_counts, groups, .. } = self.select(&indices)?;
        let columns = [self.weights.is_some().then_some(weights.into()), label_counts, groups];
        Ok((Rows::from_columns(indices.len(), columns, self.group_count), indices))
    }
}
