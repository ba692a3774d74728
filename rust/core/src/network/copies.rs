//! Several labels a row on points, where each category takes at most one row.
//!
//! A row's labels are then distinct of themselves, so it is as good as that many copies of its point.
//! That is a plain problem, which the spatial strategy solves without reading the whole matrix.

use std::iter::repeat_n;

use super::flows::NO_LABEL;
use super::{Flows, Penalty, Problem, Solution, Supplies};
use crate::runtime::{try_collect, try_vec};
use crate::source::subset::select_reject_costs;
use crate::{Error, Pairwise, Points, Result, Settings, Source, strategy};

/// The copies may take this multiple of the memory of the points.
const MAX_COPIES_PER_POINT: usize = 4;

/// Solves a `problem` whose shapes are valid, if it has this form. An error that would name a copy is
/// left to the general model.
pub(super) fn try_solve_copies(problem: &Problem, settings: &Settings) -> Result<Option<Solution>> {
    let base = problem.base;
    let (Some(costs), Supplies::Labels(label_counts), Penalty::Hard, Penalty::Hard, None, []) = (
        base.costs.as_pairwise(),
        problem.supplies,
        problem.excess,
        problem.deficit,
        problem.groups,
        problem.joint_limits,
    ) else {
        return Ok(None);
    };
    let ((row_count, column_count), dimension) = (costs.shape(), costs.rows.shape().1);
    let copy_count = label_counts.iter().sum::<i64>() as usize;
    if problem.minimizes_rejected
        || !(1..=MAX_COPIES_PER_POINT * (row_count + column_count)).contains(&copy_count)
        || base.upper.iter().any(|&upper| upper > 1)
    {
        return Ok(None);
    }
    let rows =
        try_collect((0..row_count).flat_map(|row| repeat_n(row, label_counts[row] as usize)))?;
    let points = Points::from_fn((copy_count, dimension), |copy, axis| {
        costs.rows.get_coordinate(rows[copy], axis)
    })?;
    let reject = select_reject_costs(base.reject, &rows)?;
    let mut labels = try_vec(0, copy_count)?;
    let copies = crate::Problem {
        costs: &Pairwise { rows: &points, ..costs },
        reject: reject.as_deref(),
        ..base
    };
    let crate::Solution { counts, total, prices, stats } =
        match strategy::solve(&copies, settings, &mut labels) {
            Err(Error::Infeasible(_) | Error::InvalidCost { .. }) => return Ok(None),
            solution => solution?,
        };
    let mut flows = Flows::allocate(
        row_count,
        label_counts.iter().fold(0, |max, &count| max.max(count as usize)),
    )?;
    flows.labels.fill(NO_LABEL);
    flows.costs.fill(f64::NAN);
    let (sign, mut start, mut chosen) = (if base.maximize { -1.0 } else { 1.0 }, 0, Vec::new());
    for (row, &label_count) in label_counts.iter().enumerate() {
        let get_cost = |copy: usize| match &reject {
            Some(reject) if labels[copy] == NO_LABEL => reject[copy],
            _ => costs.compute_entry(row, labels[copy] as usize),
        };
        chosen.extend(
            (start..).take(label_count as usize).map(|copy| (labels[copy], get_cost(copy))),
        );
        chosen.sort_by(|a, b| {
            (a.0 == NO_LABEL).cmp(&(b.0 == NO_LABEL)).then((sign * a.1).total_cmp(&(sign * b.1)))
        });
        start += chosen.len();
        for (slot, choice) in flows.get_slots(row, chosen.len()).zip(chosen.drain(..)) {
            (flows.labels[slot], flows.costs[slot]) = choice;
        }
    }
    Ok(Some(Solution {
        flows,
        counts,
        total,
        penalty: 0.0,
        prices,
        group_prices: Vec::new(),
        joint_prices: Vec::new(),
        violation_big_m: 0.0,
        reject_big_m: 0.0,
        stats,
    }))
}
