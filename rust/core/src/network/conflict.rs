//! Proofs of infeasibility: limits that contradict each other, or the rows that can reach them.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Instance;
use super::rows::Rows;
use super::tree::Tree;
use crate::error::{Conflict, Limit};
use crate::runtime::{split_range, try_collect, try_vec};
use crate::{Error, Infeasibility, Result, Runtime};

/// The sides of a limit, as indices.
const LOWER: usize = 0;
const UPPER: usize = 1;

fn get_bound(tree: &Tree, node: usize, side: usize) -> i128 {
    [&tree.lower, &tree.upper][side][node].into()
}

/// The error that `supply` units of `rows` do not fit between the lower bounds of the first of
/// `nodes` and the upper bounds of the second.
fn build_error(
    tree: &Tree,
    supplies: &Rows,
    rows: Vec<usize>,
    supply: Option<(usize, i64)>,
    nodes: [Vec<usize>; 2],
) -> Error {
    let [minimums, maximums]: [Vec<(Limit, u64)>; 2] = [LOWER, UPPER].map(|side| {
        let nodes = nodes[side].iter().filter(|&&node| side == UPPER || tree.lower[node] > 0);
        nodes.map(|&node| (tree.get_limit(node), get_bound(tree, node, side) as u64)).collect()
    });
    let limits = minimums.iter().chain(&maximums).map(|(limit, _)| limit.get_categories());
    let categories = BTreeSet::from_iter(limits.flatten().copied()).into_iter().collect();
    let is_total = rows.is_empty() && supply.is_some_and(|(_, supply)| supply == tree.total_supply);
    Error::Infeasible(Infeasibility::Conflict(Box::new(Conflict {
        rows,
        row_count: is_total.then_some(supplies.len),
        categories,
        supply: supply.map(|(_, supply)| supply as u64),
        is_shortage: supply.is_some_and(|(side, _)| side == LOWER),
        minimums,
        maximums,
        has_label_counts: supplies.label_counts.is_some(),
        unit_weight: supplies.weights.as_ref().map(|_| 1.0),
    })))
}

/// Fails if no flow meets the bounds even when every pair is allowed, as far as sums can show.
pub(super) fn check_bounds(tree: &Tree, rows: &Rows) -> Result<()> {
    // The range of each node's inflow, from the bounds below it.
    let mut inflows = try_vec([0; 2], tree.sink() + 1)?;
    inflows[..tree.leaf_count].fill([0, i128::from(i64::MAX)]);
    for node in 0..=tree.sink() {
        let get_own = |side| match node < tree.sink() {
            true => get_bound(tree, node, side),
            false => tree.total_supply.into(),
        };
        let range =
            [inflows[node][LOWER].max(get_own(LOWER)), inflows[node][UPPER].min(get_own(UPPER))];
        if range[LOWER] <= range[UPPER] {
            if node < tree.sink() {
                let sums = inflows[tree.get_parent(node)].iter_mut().zip(range);
                sums.for_each(|(sum, bound)| *sum += bound);
            }
            continue;
        }
        let nodes = [LOWER, UPPER].map(|side| match range[side] == get_own(side) {
            true => Vec::from_iter((node < tree.sink()).then_some(node)),
            false => find_binding_nodes(tree, &inflows, node, side),
        });
        let side = if range[LOWER] > get_own(LOWER) { LOWER } else { UPPER };
        let supply = (node == tree.sink()).then_some((side, tree.total_supply));
        return Err(build_error(tree, rows, Vec::new(), supply, nodes));
    }
    if rows.groups.is_none() {
        return Ok(());
    }
    let mut supplies = try_vec(0, rows.group_count)?;
    (0..rows.len).for_each(|row| supplies[rows.get_group(row)] += rows.get_supply(row));
    for (group, leaves) in split_range(0..tree.leaf_count, tree.column_count).enumerate() {
        let [min, max] =
            [LOWER, UPPER].map(|side| leaves.clone().map(|leaf| get_bound(tree, leaf, side)).sum());
        if !(min..=max).contains(&i128::from(supplies[group])) {
            let side = if i128::from(supplies[group]) < min { LOWER } else { UPPER };
            let mut nodes = [Vec::new(), Vec::new()];
            nodes[side].extend(leaves);
            let members = try_collect((0..rows.len).filter(|&row| rows.get_group(row) == group))?;
            return Err(build_error(tree, rows, members, Some((side, supplies[group])), nodes));
        }
    }
    Ok(())
}

/// The nodes below `root` whose own bounds on `side` add up to the bound on its inflow.
fn find_binding_nodes(tree: &Tree, inflows: &[[i128; 2]], root: usize, side: usize) -> Vec<usize> {
    let (mut is_expanded, mut nodes) = (vec![false; tree.sink() + 1], Vec::new());
    is_expanded[root] = true;
    for node in (0..root).rev() {
        let ordering = get_bound(tree, node, side).cmp(&inflows[node][side]);
        let is_binding = if side == LOWER { ordering.is_ge() } else { ordering.is_le() };
        match is_expanded[tree.get_parent(node)] {
            true if is_binding => nodes.push(node),
            is_reached => is_expanded[node] = is_reached,
        }
    }
    nodes.reverse();
    nodes
}

/// Finds out why `row` has fewer finite values than labels.
#[cold]
pub(super) fn diagnose_row(instance: &Instance, row: usize) -> Error {
    let serial = Runtime { threads: 1, ..Runtime::default() };
    check_allowed_counts(instance, row..row + 1, serial).err().unwrap_or(Error::Overflow)
}

/// If `error` is about a row with too few allowed categories, extends it to all such rows. A kernel
/// stops at the first that it finds, and which one that is depends on the threads.
#[cold]
pub(super) fn complete_rows(error: Error, instance: &Instance, runtime: Runtime) -> Error {
    let has_too_few = matches!(error, Error::Infeasible(Infeasibility::TooFewCategories { .. }));
    if !has_too_few && !error.is_empty_rows() {
        return error;
    }
    check_allowed_counts(instance, 0..instance.rows.len, runtime).err().unwrap_or(error)
}

/// Fails if one of `range` has an invalid entry, or is allowed in fewer categories than it needs.
fn check_allowed_counts(instance: &Instance, range: Range<usize>, runtime: Runtime) -> Result<()> {
    let Instance { costs, rows, reject_column, .. } = instance;
    let parts = costs.limit_threads(range.len(), runtime).parallel_map(
        split_range(range, costs.block_row_count()),
        |(scratch, edges): &mut (Vec<f64>, Vec<_>), block| {
            let (mut short_rows, mut categories) = (Vec::new(), BTreeSet::new());
            costs.for_each_row(block, scratch, edges, |row, edges| {
                let can_reject = edges.iter().any(|edge| Some(edge.0) == *reject_column);
                if edges.len() < rows.get_label_count(row) && !can_reject {
                    short_rows.push((row, edges.len()));
                    categories.extend(edges.iter().map(|edge| edge.0));
                }
                Ok(())
            })?;
            Ok((short_rows, categories))
        },
    )?;
    let short_rows = || parts.iter().flat_map(|(short_rows, _)| short_rows);
    let Some(&(first_row, allowed_count)) = short_rows().next() else { return Ok(()) };
    let source_rows = try_collect(short_rows().map(|&(row, _)| costs.get_source_row(row)))?;
    let categories = BTreeSet::from_iter(parts.iter().flat_map(|(_, categories)| categories));
    if categories.is_empty() {
        return Err(Error::empty_rows(source_rows));
    }
    Err(Error::Infeasible(Infeasibility::TooFewCategories {
        rows: source_rows,
        categories: categories.into_iter().copied().collect(),
        label_count: rows.get_label_count(first_row),
        allowed_count,
    }))
}

/// Counts what must enter `cut`, from which a search found no way out, against what can leave it.
#[cold]
pub(super) fn diagnose_cut(instance: &Instance, cut: &[bool], runtime: Runtime) -> Error {
    let (tree, Instance { costs, rows, .. }) = (instance.arcs.tree, instance);
    // If the sink is in the cut, it is the other nodes that the rows cannot fill.
    let side = if cut[tree.sink()] { LOWER } else { UPPER };
    let count_supply = |row: usize, edges: &[(usize, f64)]| {
        let exits = edges.iter().filter(|edge| !cut[instance.get_first_leaf(row) + edge.0]);
        let get_capacity = |edge: &(usize, f64)| match Some(edge.0) == instance.reject_column {
            true => rows.get_label_count(row),
            false => 1,
        };
        let exit_count = exits.map(get_capacity).sum::<usize>().min(rows.get_label_count(row));
        let label_count =
            if side == LOWER { exit_count } else { rows.get_label_count(row) - exit_count };
        label_count as i64 * rows.get_amount(row)
    };
    let parts = costs.limit_threads(rows.len, runtime).parallel_map(
        split_range(0..rows.len, costs.block_row_count()),
        |(scratch, edges): &mut (Vec<f64>, Vec<_>), block| {
            let mut supplies = Vec::new();
            costs.for_each_row(block, scratch, edges, |row, edges| {
                supplies.extend(
                    Some((row, count_supply(row, edges))).filter(|&(_, supply)| supply > 0),
                );
                Ok(())
            })?;
            Ok(supplies)
        },
    );
    let result = parts.and_then(|parts| {
        let supplies = || parts.iter().flatten();
        let list_rows = || try_collect(supplies().map(|&(row, _)| costs.get_source_row(row)));
        check_cut(tree, rows, cut, supplies().map(|&(_, supply)| supply).sum(), list_rows)
    });
    result.err().unwrap_or(Error::Overflow)
}

/// Fails if `cut` proves infeasibility. If it includes the sink, `supply` is the most that can reach
/// the other nodes, and otherwise the least that must enter it.
pub(super) fn check_cut(
    tree: &Tree,
    rows: &Rows,
    cut: &[bool],
    supply: i64,
    list_rows: impl FnOnce() -> Result<Vec<usize>>,
) -> Result<()> {
    let side = if cut[tree.sink()] { LOWER } else { UPPER };
    // An arc into the cut has a lower bound that matters, and one out of it an upper bound.
    let nodes = [false, true].map(|is_inside| {
        let is_crossing =
            |&node: &usize| cut[node] == is_inside && cut[tree.get_parent(node)] != is_inside;
        (0..tree.sink()).filter(is_crossing).collect::<Vec<_>>()
    });
    let [min, max]: [i128; 2] = [LOWER, UPPER]
        .map(|side| nodes[side].iter().map(|&node| get_bound(tree, node, side)).sum());
    let is_violated =
        if side == LOWER { max + i128::from(supply) < min } else { min + i128::from(supply) > max };
    match is_violated {
        true => Err(build_error(tree, rows, list_rows()?, Some((side, supply)), nodes)),
        false => Ok(()),
    }
}
