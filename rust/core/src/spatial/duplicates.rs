//! A level in which equal points are one. It has the same optimum as the level of their copies, where
//! all pairs of copies tie and short lists of edges say little.

use std::ops::Range;

use super::generation::Restriction;
use super::graph::{COLUMNS, Edge};
use super::level::Level;
use super::order::sort_spatially;
use super::point_set::PointSet;
use crate::model::context::Context;
use crate::numeric::TieBreaker;
use crate::runtime::{split_range, try_collect, try_vec};
use crate::{Error, Points, Result};

/// Merging pays for its level if more than one point in this many repeats another.
const POINTS_PER_DUPLICATE: usize = 8;

/// A group has edges in proportion to its length, and every path through it relaxes them all.
const MAX_GROUP_LEN: usize = 16;

/// A partition of the points of one side into groups of equal points.
pub(super) struct Groups {
    members: Vec<usize>,
    /// The range of `members` for each group.
    ranges: Vec<Range<usize>>,
}

impl Groups {
    /// Groups the points that have the same coordinates and the same `reject_costs`, if any.
    fn find(points: &Points, reject_costs: &[f64]) -> Result<Self> {
        let (mut set, mut items) = (PointSet::default(), try_vec((0, 0), points.shape().0)?);
        for (index, item) in items.iter_mut().enumerate() {
            let values = points.get(index).iter().chain(reject_costs.get(index).copied());
            *item = (set.insert(values)?, index);
        }
        items.sort_unstable();
        let (mut ranges, mut start) = (Vec::new(), 0);
        ranges.try_reserve_exact(items.len())?;
        for group in items.chunk_by(|a, b| a.0 == b.0) {
            ranges.extend(split_range(start..start + group.len(), MAX_GROUP_LEN));
            start += group.len();
        }
        Ok(Self { members: try_collect(items.iter().map(|item| item.1))?, ranges })
    }

    /// Iterates over the members of each group.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        self.ranges.iter().map(|range| &self.members[range.clone()])
    }

    /// One point for each group.
    pub fn select_points(&self, points: &Points) -> Result<Points> {
        Points::from_fn((self.ranges.len(), points.shape().1), |group, axis| {
            points.get_coordinate(self.members[self.ranges[group].start], axis)
        })
    }

    fn sort_spatially(&mut self, points: &Points, context: Context) -> Result<()> {
        let tie_breaker = TieBreaker::new(None, 0);
        let order = sort_spatially(&self.select_points(points)?, tie_breaker, context.runtime)?;
        self.ranges = try_collect(order.into_iter().map(|group| self.ranges[group].clone()))?;
        Ok(())
    }
}

/// Returns the groups of the rows and of the columns of `level`, unless few points repeat.
pub(super) fn find_duplicates(level: &Level, context: Context) -> Result<Option<[Groups; 2]>> {
    let (costs, (row_count, column_count)) = (level.get_costs(), level.shape());
    let mut rows = Groups::find(costs.rows, &level.reject_costs)?;
    let mut columns = Groups::find(costs.columns, &[])?;
    let duplicate_count = row_count + column_count - rows.ranges.len() - columns.ranges.len();
    if duplicate_count * POINTS_PER_DUPLICATE <= row_count + column_count {
        return Ok(None);
    }
    rows.sort_spatially(costs.rows, context)?;
    columns.sort_spatially(costs.columns, context)?;
    Ok(Some([rows, columns]))
}

/// Returns an optimal edge for each row of `level`, and the column prices, from those of `merged`.
pub(super) fn expand_solution(
    level: &Level,
    merged: &Restriction,
    [rows, columns]: &[Groups; 2],
) -> Result<(Vec<Edge>, Vec<f64>)> {
    let (limits, reject_column) = (&level.limits[COLUMNS], [level.shape().1]);
    let reject_group = (!level.reject_costs.is_empty()).then_some(&reject_column[..]);
    let (mut prices, mut edges) = (try_vec(0.0, limits.len())?, Vec::new());
    edges.try_reserve_exact(level.shape().0)?;
    let mut unassigned_rows = try_collect(rows.iter().map(<[usize]>::iter))?;
    let side = &merged.graph.sides[COLUMNS];
    for (group, members) in columns.iter().chain(reject_group).enumerate() {
        let mut units = side.spans[group]
            .with_flow()
            .flat_map(|index| std::iter::repeat_n(side.arcs[index], side.flows[index] as usize));
        let mut surplus = side.counts[group] - merged.level.limits[COLUMNS][group].lower;
        for &column in members {
            prices[column] = merged.prices[COLUMNS][group];
            let extra_count = surplus.min(limits[column].upper - limits[column].lower);
            surplus -= extra_count;
            for arc in units.by_ref().take((limits[column].lower + extra_count) as usize) {
                let row = unassigned_rows[arc.head as usize].next();
                let row = *row.ok_or(Error::Internal("a merged row has more flow than copies"))?;
                edges.push(Edge { row: row as u32, column: column as u32, cost: arc.cost });
            }
        }
    }
    Ok((edges, prices))
}
