//! Independent groups of rows, each with its own counts.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::lattice::Lattice;
use super::{Block, Failure, Problem, Settings};
use crate::runtime::{InterruptPoller, try_vec};
use crate::source::subset::RowSubset;
use crate::{Error, Result, Runtime};

/// A task takes consecutive groups until it has this much work, in units of one stored entry.
const TASK_WORK: usize = 1 << 16;
/// The work of an entry of a group, and the maximum work of the states of a group.
const ENTRY_WORK: usize = 16;
const MAX_STATE_WORK: usize = 1 << 22;
/// With fewer groups than this, each uses all threads in turn.
const MIN_PARALLEL_GROUP_COUNT: usize = 16;

/// Writes the output of a block, and returns its error.
pub(super) trait Solver<T>:
    Fn(&Block, &mut Lattice, &mut [T]) -> Result<f64> + Sync
{
}
impl<T, F: Fn(&Block, &mut Lattice, &mut [T]) -> Result<f64> + Sync> Solver<T> for F {}

/// Solves each group, and returns the largest error. `out` has equally many items for each row.
pub(super) fn solve_groups<T: Copy + Send>(
    problem: &Problem,
    groups: &[i64],
    settings: &Settings,
    out: &mut [T],
    solve: impl Solver<T>,
) -> std::result::Result<f64, Failure> {
    let (row_count, width) = problem.scores.shape();
    let get_counts = |group: usize| &problem.counts[group * width..][..width];
    let group_count = problem.counts.len() / width;
    let (order, starts) = sort_rows(groups, group_count)?;
    let (item_count, failed_group) = (out.len() / row_count, AtomicUsize::new(usize::MAX));

    // The groups are written in sorted order, and the rows are moved afterwards.
    let (mut tasks, mut rest, mut first_group, mut work) = (Vec::new(), &mut *out, 0, 0);
    for group in 0..group_count {
        work += (starts[group + 1] - starts[group]) * (width + item_count) * ENTRY_WORK;
        work += super::lattice::count_states(get_counts(group)).min(MAX_STATE_WORK);
        if work >= TASK_WORK || group + 1 == group_count {
            let len = (starts[group + 1] - starts[first_group]) * item_count;
            tasks.push((
                first_group..group + 1,
                rest.split_off_mut(..len).expect("rows are in range"),
            ));
            (first_group, work) = (group + 1, 0);
        }
    }
    let (runtime, serial) = (settings.runtime, settings.runtime.limit_threads(0));
    let (outer_runtime, inner_runtime) =
        match tasks.len() < MIN_PARALLEL_GROUP_COUNT || problem.scores.requires_calling_thread() {
            true => (serial, runtime),
            false => (runtime, serial),
        };
    let inner_settings =
        Settings { runtime: Runtime { progress: None, ..inner_runtime }, ..*settings };
    let create_state = || Ok((Lattice::default(), 0.0_f64));
    let states =
        outer_runtime.parallel_fold(tasks.into_iter(), create_state, |state, (groups, mut out)| {
            for group in groups {
                let rows = &order[starts[group]..starts[group + 1]];
                let out = out.split_off_mut(..rows.len() * item_count).expect("rows are in range");
                let scores = RowSubset { source: problem.scores, rows };
                let block = Block::new(&scores, get_counts(group), group, &inner_settings);
                let result = block.check_counts().and_then(|()| match rows {
                    [] => Ok(0.0),
                    _ => solve(&block, &mut state.0, out),
                });
                state.1 = state.1.max(result.map_err(|error| {
                    failed_group.fetch_min(group, Ordering::Relaxed);
                    match error {
                        // The subset forwards this from the whole source.
                        Error::InexactInteger { .. } => error,
                        _ => error.map_rows(|row| rows[row]),
                    }
                })?);
                runtime.advance(rows.len());
            }
            Ok(())
        });
    let group = Some(failed_group.into_inner()).filter(|&group| group < group_count);
    let states = states.map_err(|error| Failure { error, group })?;
    restore_order(out, order, runtime)?;
    Ok(states.iter().map(|(_, error)| *error).fold(0.0, f64::max))
}

/// Returns the rows in stable order of their groups, and the start of each group and the end.
fn sort_rows(groups: &[i64], group_count: usize) -> Result<(Vec<usize>, Vec<usize>)> {
    let (mut order, mut starts) = (try_vec(0, groups.len())?, try_vec(0, group_count + 1)?);
    for &group in groups {
        let size =
            usize::try_from(group).ok().and_then(|group| starts[..group_count].get_mut(group));
        *size.ok_or_else(|| {
            Error::Argument(format!("a group must be from 0 to {group_count} - 1, not {group}"))
        })? += 1;
    }
    (1..=group_count).for_each(|group| starts[group] += starts[group - 1]);
    for (row, &group) in groups.iter().enumerate().rev() {
        starts[group as usize] -= 1;
        order[starts[group as usize]] = row;
    }
    Ok((order, starts))
}

/// Moves the row at each index of `out` to `order[index]`, in place.
fn restore_order<T>(out: &mut [T], mut order: Vec<usize>, runtime: Runtime) -> Result<()> {
    let (width, mut poller) = (out.len() / order.len(), InterruptPoller::new(runtime));
    for index in 0..order.len() {
        while order[index] != index {
            poller.tick(width)?;
            let target = order[index];
            let (head, tail) = out.split_at_mut(target * width);
            head[index * width..][..width].swap_with_slice(&mut tail[..width]);
            order.swap(index, target);
        }
    }
    Ok(())
}
