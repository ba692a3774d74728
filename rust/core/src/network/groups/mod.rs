//! Problems with many groups.
//!
//! A search that passes through a category visits the leaves of all groups, so one flow on all of them
//! takes quadratic time. At fixed prices of the categories, the groups are independent problems.

mod decomposition;
mod independent;

pub(super) use decomposition::propose;
pub(super) use independent::try_solve;

use super::rows::Rows;
use crate::Result;
use crate::runtime::try_vec;

/// The rows of each group, in increasing order.
struct Partition {
    starts: Vec<usize>,
    rows: Vec<usize>,
}

impl Partition {
    fn new(rows: &Rows) -> Result<Self> {
        let (mut starts, mut sorted) = (try_vec(0, rows.group_count + 1)?, try_vec(0, rows.len)?);
        (0..rows.len).for_each(|row| starts[rows.get_group(row)] += 1);
        (0..rows.group_count).for_each(|group| starts[group + 1] += starts[group]);
        for row in (0..rows.len).rev() {
            let start = &mut starts[rows.get_group(row)];
            *start -= 1;
            sorted[*start] = row;
        }
        Ok(Self { starts, rows: sorted })
    }

    fn get_rows(&self, group: usize) -> &[usize] {
        &self.rows[self.starts[group]..self.starts[group + 1]]
    }

    /// Splits `groups` into runs of at least `min_row_count` rows, apart from the last.
    fn split_runs<'a>(&self, mut groups: &'a [usize], min_row_count: usize) -> Vec<&'a [usize]> {
        let take_run = || {
            let mut row_count = 0;
            let is_complete = |&group: &usize| {
                row_count += self.get_rows(group).len().max(1);
                row_count >= min_row_count
            };
            let len = groups.iter().position(is_complete).map_or(groups.len(), |last| last + 1);
            groups.split_off(..len).filter(|run| !run.is_empty())
        };
        std::iter::from_fn(take_run).collect()
    }
}
