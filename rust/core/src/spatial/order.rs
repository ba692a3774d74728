//! The order of the leaves of a balanced k-d tree.

use crate::numeric::TieBreaker;
use crate::runtime::try_vec;
use crate::{Points, Result, Runtime};

/// Ranges of at least this many points check for an interrupt.
const MIN_POLLED_LEN: usize = 1 << 12;

/// Returns the indices of `points` in an order in which every aligned range of 2^n indices is a cell
/// of a k-d tree. The tree is therefore implicit. Equal points are ordered by `tie_breaker`.
pub(super) fn sort_spatially(
    points: &Points,
    mut tie_breaker: TieBreaker,
    runtime: Runtime,
) -> Result<Vec<usize>> {
    let mut items = try_vec((0.0, 0), points.shape().0)?;
    items.iter_mut().enumerate().for_each(|(index, item)| item.1 = index);
    tie_breaker.shuffle(&mut items);
    split_cell(points, &mut items, runtime)?;
    Ok(items.into_iter().map(|(_, index)| index).collect())
}

/// Splits the `(key, index)` items along their widest axis, recursively.
fn split_cell(points: &Points, items: &mut [(f64, usize)], runtime: Runtime) -> Result<()> {
    if items.len() <= 2 {
        return Ok(());
    }
    if items.len() >= MIN_POLLED_LEN {
        runtime.check()?;
    }
    let (mut widest_axis, mut max_width) = (0, 0.0);
    for axis in 0..points.shape().1 {
        let values = items.iter().step_by(items.len().div_ceil(64));
        let values = values.map(|&(_, index)| points.get_coordinate(index, axis));
        let (min, max) = values.fold((f64::MAX, f64::MIN), |(l, h), x| (l.min(x), h.max(x)));
        if max - min > max_width {
            (widest_axis, max_width) = (axis, max - min);
        }
    }
    items.iter_mut().for_each(|(key, index)| *key = points.get_coordinate(*index, widest_axis));
    let middle = items.len().next_power_of_two() / 2;
    items.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
    let (left, right) = items.split_at_mut(middle);
    split_cell(points, left, runtime)?;
    split_cell(points, right, runtime)
}
