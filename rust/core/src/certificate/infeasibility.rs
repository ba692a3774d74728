//! Proofs of infeasibility, counted on the whole matrix.

use std::ops::Range;
use std::{iter, mem};

use serde::{Deserialize, Serialize};

use crate::model::bounds::{BoundSide, CountBounds};
use crate::model::cost_matrix::CostMatrix;
use crate::runtime::split_range;
use crate::{Error, Infeasibility, Result, Runtime};

/// Finds out why a vector kernel met a value that is not finite in `rows`.
#[cold]
pub(crate) fn diagnose_rows(costs: &CostMatrix, rows: Range<usize>) -> Error {
    // A kernel also reads the first entries of the row that follows in memory.
    let whole = CostMatrix { sample: None, ..*costs };
    let result = check_rows(costs, rows).and_then(|()| whole.check(0..whole.row_count()));
    result.err().unwrap_or(Error::Overflow)
}

/// Fails if one of `rows` has an invalid entry, or no allowed one.
pub(crate) fn check_rows(costs: &CostMatrix, rows: Range<usize>) -> Result<()> {
    costs.check(rows.clone())?;
    let (mut scratch, mut edges) = (Vec::new(), Vec::new());
    split_range(rows, costs.block_row_count()).try_for_each(|rows| {
        costs.for_each_row(rows, &mut scratch, &mut edges, |row, edges| match edges {
            [] => Err(Error::empty_rows(vec![costs.get_source_row(row)])),
            _ => Ok(()),
        })
    })
}

/// Fails if the categories in `cut`, from which a search found no way out, prove infeasibility.
pub(crate) fn check_cut(
    costs: &CostMatrix,
    bounds: &CountBounds,
    cut: &[bool],
    runtime: Runtime,
) -> Result<()> {
    CutCounts::count(costs, cut, runtime)?.check(bounds, cut)
}

/// If `error` is about a row with no allowed entry, extends it to all such rows. A kernel stops at
/// the first that it finds, and which one that is depends on the threads.
#[cold]
pub(crate) fn complete_empty_rows(error: Error, costs: &CostMatrix, runtime: Runtime) -> Error {
    if !error.is_empty_rows() || costs.sample.is_some() {
        return error;
    }
    CutCounts::count(costs, &vec![false; costs.column_count()], runtime)
        .map_or_else(|error| error, CutCounts::into_empty_rows_error)
}

/// The rows that have edges only into a cut.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CutCounts {
    /// Runs of those rows, in any order. They take little memory if either side of the cut is small.
    inside_runs: Vec<Range<usize>>,
    /// The number of rows on both sides.
    row_count: usize,
}

impl CutCounts {
    pub fn count(costs: &CostMatrix, cut: &[bool], runtime: Runtime) -> Result<Self> {
        let parts = costs.limit_threads(costs.row_count(), runtime).parallel_fold(
            split_range(0..costs.row_count(), costs.block_row_count()),
            || Ok((Vec::new(), Self::default())),
            |(scratch, part), rows| {
                costs.for_each_row(rows, scratch, &mut Vec::new(), |row, edges| {
                    part.add_row(row, edges.iter().all(|&(column, _)| cut[column]))
                })
            },
        )?;
        parts.into_iter().map(|(_, part)| part).try_fold(Self::default(), Self::merge)
    }

    fn add_row(&mut self, row: usize, is_inside: bool) -> Result<()> {
        self.row_count += 1;
        match self.inside_runs.last_mut() {
            _ if !is_inside => {}
            Some(run) if run.end == row => run.end += 1,
            _ => {
                self.inside_runs.try_reserve(1)?;
                self.inside_runs.push(row..row + 1);
            }
        }
        Ok(())
    }

    pub fn merge(mut self, other: Self) -> Result<Self> {
        self.inside_runs.try_reserve(other.inside_runs.len())?;
        self.inside_runs.extend(other.inside_runs);
        self.row_count += other.row_count;
        Ok(self)
    }

    /// The same counts, for rows whose indices start at `row_offset`.
    pub fn shift_rows(mut self, row_offset: usize) -> Self {
        for run in &mut self.inside_runs {
            *run = run.start + row_offset..run.end + row_offset;
        }
        self
    }

    /// The error for the rows inside an empty cut.
    pub fn into_empty_rows_error(self) -> Error {
        self.list_rows(true).map_or_else(|error| error, Error::empty_rows)
    }

    pub fn count_rows(&self, is_inside: bool) -> usize {
        let inside_count = self.inside_runs.iter().map(Range::len).sum();
        if is_inside { inside_count } else { self.row_count - inside_count }
    }

    /// The rows on one side of the cut, in increasing order.
    pub fn list_rows(mut self, is_inside: bool) -> Result<Vec<usize>> {
        let (mut rows, mut gap_start) = (Vec::new(), 0);
        rows.try_reserve_exact(self.count_rows(is_inside))?;
        self.inside_runs.sort_unstable_by_key(|run| run.start);
        for run in self.inside_runs.into_iter().chain(iter::once(self.row_count..self.row_count)) {
            let gap = mem::replace(&mut gap_start, run.end)..run.start;
            rows.extend(if is_inside { run } else { gap });
        }
        Ok(rows)
    }

    /// Fails if the cut has less capacity than the rows inside, or the other categories have more
    /// demand than the rows outside.
    pub fn check(self, bounds: &CountBounds, cut: &[bool]) -> Result<()> {
        let (inside, mut outside): (Vec<_>, Vec<_>) =
            (0..bounds.category_count()).partition(|&j| cut[j]);
        outside.retain(|&j| bounds.lower[j] > 0);
        let capacity = inside.iter().map(|&j| bounds.upper[j] as usize).sum();
        let demand = outside.iter().map(|&j| bounds.lower[j] as usize).sum();
        // A derived bound is violated exactly if the given one on the other side of the cut is.
        let is_capacity_exceeded =
            self.count_rows(true) > capacity && bounds.derived != Some(BoundSide::Upper);
        let is_demand_unmet =
            self.count_rows(false) < demand && bounds.derived != Some(BoundSide::Lower);
        // With exact counts both hold, and the one about fewer categories is more informative.
        let infeasibility = if is_capacity_exceeded
            && (!is_demand_unmet || inside.len() <= outside.len())
        {
            Infeasibility::CapacityExceeded {
                rows: self.list_rows(true)?,
                categories: inside,
                capacity,
            }
        } else if is_demand_unmet {
            Infeasibility::DemandUnmet { rows: self.list_rows(false)?, categories: outside, demand }
        } else {
            return Ok(());
        };
        Err(Error::Infeasible(infeasibility))
    }
}
