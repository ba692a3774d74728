//! Linear assignment: each row to its own column, or each column to its own row if they are fewer.

use ndarray::ArrayView2;

use crate::certificate::Goal;
use crate::model::bounds::{BoundSide, CountBounds};
use crate::model::context::{Context, Recorder};
use crate::model::cost_matrix::CostMatrix;
use crate::model::problem::{check_category_count, check_length};
use crate::strategy::{get_initial_prices, optimize, retry_on_overflow};
use crate::{
    Axis, Dense, Element, Error, Infeasibility, Pairwise, Result, Runtime, Source, Tuning,
};

/// Writes the best pairs to `rows` and `columns`, in order of row. Each has the length of the
/// matrix's shorter side.
pub fn one_to_one<T: Element>(
    costs: ArrayView2<T>,
    maximize: bool,
    pairs: (&mut [i64], &mut [i64]),
    runtime: Runtime,
) -> Result<()> {
    let tall = costs.nrows() > costs.ncols();
    // A square matrix may be read either way, so follow its memory.
    let transpose = tall
        || (costs.is_square() && !costs.is_standard_layout() && costs.t().is_standard_layout());
    let costs = Dense(if transpose { costs.t() } else { costs.view() });
    find_pairs(&costs, transpose, maximize, pairs, runtime)
}

/// Like [`one_to_one`], for the distances between two sets of points.
pub fn match_points(
    costs: Pairwise,
    maximize: bool,
    pairs: (&mut [i64], &mut [i64]),
    runtime: Runtime,
) -> Result<()> {
    let transpose = costs.shape().0 > costs.shape().1;
    let costs = if transpose { costs.transpose() } else { costs };
    find_pairs(&costs, transpose, maximize, pairs, runtime)
}

/// Matches every row of `costs`. With `transpose`, that is the transpose of the caller's matrix.
fn find_pairs(
    costs: &dyn Source,
    transpose: bool,
    maximize: bool,
    (rows, columns): (&mut [i64], &mut [i64]),
    runtime: Runtime,
) -> Result<()> {
    check_length("rows", rows.len(), columns.len())?;
    match_rows(costs, maximize, columns, runtime).map_err(|error| match error {
        Error::InvalidCost { row, column: Some(column), value } if transpose => {
            Error::InvalidCost { row: column, column: Some(row), value }
        }
        Error::InexactInteger { row, column } if transpose => {
            Error::InexactInteger { row: column, column: row }
        }
        Error::Infeasible(Infeasibility::CapacityExceeded { rows, categories, .. }) => {
            let axis = if transpose { Axis::Column } else { Axis::Row };
            let (indices, neighbors) = (rows, categories);
            Error::Infeasible(Infeasibility::HallViolation { axis, indices, neighbors })
        }
        error => error,
    })?;
    rows.iter_mut().zip(0..).for_each(|(slot, row)| *slot = row);
    if transpose {
        let mut pairs: Vec<_> = columns.iter().copied().zip(0..).collect();
        pairs.sort_unstable();
        for ((row, column), pair) in rows.iter_mut().zip(columns).zip(pairs) {
            (*row, *column) = pair;
        }
    }
    Ok(())
}

fn match_rows(
    costs: &dyn Source,
    maximize: bool,
    labels: &mut [i64],
    runtime: Runtime,
) -> Result<()> {
    let (rows, columns) = costs.shape();
    check_length("columns", labels.len(), rows)?;
    if rows == 0 {
        return Ok(());
    }
    check_category_count(columns)?;
    let (lower, upper) = (vec![i64::from(rows == columns); columns], vec![1; columns]);
    // Only the upper bounds are the caller's.
    let bounds =
        CountBounds { row_count: rows as i64, lower, upper, derived: Some(BoundSide::Lower) };
    // Nothing reads the statistics, and a nested solve takes no timings.
    let (recorder, tuning) = (&Recorder::default(), &Tuning::DEFAULT);
    let context =
        Context { runtime, tuning, seed: None, recorder, is_nested: true, chosen_costs: None };
    let costs = &CostMatrix::new(costs, maximize);
    let result = retry_on_overflow(costs, |costs| {
        optimize(costs, &bounds, get_initial_prices(costs, None)?, labels, Goal::Labels, context)
    });
    match result {
        // As in SciPy, an invalid entry is reported before infeasibility.
        Err(error @ Error::Infeasible(_)) => costs.check(0..rows).and(Err(error)),
        result => result.map(drop),
    }
}
