//! Price decomposition, for groups that share limits.
//!
//! Each group is solved at the current prices of the categories. Its *gap* is the least reduced cost
//! at which it can pass a unit between categories. The groups of small gap, or a sample of them, are
//! then solved in one flow beside the counts of all others, which gives better prices. This ends when
//! the new prices change no other group.

use super::Partition;
use crate::model::context::{Context, Recorder};
use crate::network::arcs::{Arcs, Coupling};
use crate::network::generation::{Generation, Proposal};
use crate::network::margins::Margins;
use crate::network::{Flow, Flows, Instance, conflict, levels};
use crate::numeric::{PRICE_ERROR, get_range, has_equal_price, max_magnitude, median};
use crate::runtime::{try_collect, try_vec, try_zeroed_vec};
use crate::screening::{Noise, NoiseTable};
use crate::{Error, Infeasibility, Limit, Phase, Result, Runtime, Settings, Strategy, Tuning};

/// Independent groups are solved together in runs of this many rows.
const RUN_ROWS: usize = 256;

/// Solving a run takes about as long as this many reads of its rows.
const SOLVE_COST: usize = 64;

/// After contraction, one flow holds this multiple of the leaves that it holds without.
const BINDING_LEAF_FACTOR: usize = 16;

/// New prices are taken if they differ by at most this multiple of the gaps of the groups left out.
/// Few groups have their cheapest path between the two columns that differ most.
const MAX_DRIFT: f64 = 3.0;

/// The result for some groups, in the order of those.
struct Part {
    rows: Vec<usize>,
    proposal: Proposal,
    gaps: Vec<f64>,
    is_feasible: bool,
}

impl Part {
    /// The prices of the nodes above the leaves.
    fn get_shared_prices(&self) -> &[f64] {
        &self.proposal.prices[self.proposal.counts.len()..]
    }
}

struct Decomposition<'a> {
    instance: &'a Instance<'a>,
    partition: Partition,
    noise: (Noise, &'a NoiseTable),
    flows: Flows,
    slacks: Vec<f64>,
    /// The flow through each leaf, and the price of each node.
    counts: Vec<i64>,
    prices: Vec<f64>,
    /// A lower bound on each group's gap.
    gaps: Vec<f64>,
}

/// Returns flows that are optimal up to rounding and noise.
pub(crate) fn propose(instance: &Instance, prices: Vec<f64>, context: Context) -> Result<Proposal> {
    let (tree, rows) = (instance.arcs.tree, &instance.rows);
    // A group of a few rows moves them only to their next few choices.
    let length = context.tuning.list_length.0.div_ceil(3);
    let context =
        Context { tuning: &Tuning { list_length: (length, length), ..*context.tuning }, ..context };
    context.record(|stats| stats.strategy = Strategy::Screening);
    context.enter_phase(Phase::Estimate);
    let noise = levels::choose_noise(instance, &prices, context)?;
    let mut decomposition = Decomposition {
        instance,
        partition: Partition::new(rows)?,
        noise: (noise, &noise.build_table(instance.costs.width(), 0)),
        flows: Flows::allocate(rows.len, rows.width.max(1))?,
        slacks: try_zeroed_vec(rows.len)?,
        counts: try_zeroed_vec(tree.leaf_count)?,
        prices,
        gaps: try_vec(f64::NEG_INFINITY, rows.group_count)?,
    };
    let (stride, max_len) = decomposition.estimate_prices(context)?;
    context.enter_phase(Phase::Scan);
    context.record_scan(instance.costs.entry_count());
    decomposition.solve_groups(&try_collect(0..rows.group_count)?, context)?;
    context.enter_phase(Phase::Flow);
    decomposition.meet_shared_limits(rows.count_labels() * stride, max_len, context)?;
    let Decomposition { flows, prices, slacks, counts, .. } = decomposition;
    let slack_error = PRICE_ERROR * max_magnitude(&prices);
    Ok(Proposal { flows, prices, slacks, slack_error, counts, noise_amplitude: noise.amplitude })
}

impl Decomposition<'_> {
    /// Solves growing samples of the groups. It returns the stride of the last, and the number of
    /// groups that one flow can hold.
    fn estimate_prices(&mut self, context: Context) -> Result<(usize, usize)> {
        let (tree, group_count, tuning) =
            (self.instance.arcs.tree, self.gaps.len(), context.tuning);
        let mut stride =
            group_count.div_ceil(tuning.max_coupled_leaves.div_ceil(tree.column_count));
        let mut is_warm = false;
        loop {
            let subset = try_collect((0..group_count).step_by(stride))?;
            if is_warm {
                self.solve_groups(&subset, context)?;
            }
            let rows = subset.iter().flat_map(|&group| self.partition.get_rows(group));
            let supply: i64 = rows.map(|&row| self.instance.rows.get_supply(row)).sum();
            let coupling =
                Coupling::Sample((tree.total_supply as f64 / supply.max(1) as f64).max(1.0));
            let part = self.solve_part(&subset, coupling, None, is_warm, context.nest())?;
            let (leaf_prices, column_prices) =
                part.proposal.prices.split_at(subset.len() * tree.column_count);
            let pairs = leaf_prices.iter().zip(column_prices[..tree.column_count].iter().cycle());
            let binding_count =
                pairs.filter(|&(&leaf, &column)| !has_equal_price(leaf, column)).count();
            let max_len = BINDING_LEAF_FACTOR * tuning.max_coupled_leaves * subset.len()
                / binding_count.max(1);
            self.take_shared_prices(&part);
            let next_stride = stride / tuning.min_sample_stride;
            if next_stride < tuning.min_sample_stride || group_count / next_stride > max_len {
                return Ok((stride, max_len.max(1)));
            }
            (stride, is_warm) = (next_stride, true);
        }
    }

    /// Improves the prices until the groups meet the shared limits. The counts of the columns have
    /// about the given `variance`, and one flow holds at most `max_len` groups at first.
    fn meet_shared_limits(
        &mut self,
        mut variance: usize,
        mut max_len: usize,
        context: Context,
    ) -> Result<()> {
        let (tree, mut groups) = (self.instance.arcs.tree, try_collect(0..self.gaps.len())?);
        let mut min_count = context.tuning.max_coupled_leaves.div_ceil(tree.column_count);
        loop {
            let error = f64::sqrt(variance as f64 * tree.column_count as f64);
            let count = ((context.tuning.margin_deviations * error) as usize)
                .max(min_count)
                .min(groups.len());
            groups.sort_unstable_by(|&a, &b| self.gaps[a].total_cmp(&self.gaps[b]).then(a.cmp(&b)));
            let (stride, radius) =
                (count.div_ceil(max_len), groups.get(count).map(|&next| self.gaps[next]));
            let mut subset = try_collect(groups[..count].iter().copied().step_by(stride))?;
            subset.sort_unstable();
            let part = self.solve_subset(&subset, stride, context)?;
            // The prices of too few groups overshoot, and would change most of the others.
            if !part.is_feasible
                || radius.is_some_and(|radius| self.measure_drift(&part) > MAX_DRIFT * radius)
            {
                (min_count, max_len) =
                    (3 * count, if radius.is_some() { max_len } else { 3 * max_len });
                continue;
            }
            let shift = self.take_shared_prices(&part);
            if stride == 1 {
                self.store_part(&subset, part, shift);
            }
            let list_others = |gaps: &[f64], max_gap: f64| {
                let is_solved = |group: &usize| stride == 1 && subset.binary_search(group).is_ok();
                try_collect(
                    (0..gaps.len()).filter(|group| gaps[*group] <= max_gap && !is_solved(group)),
                )
            };
            let mut change_count = self.solve_groups(&list_others(&self.gaps, 0.0)?, context)?;
            if stride == 1 && change_count == 0 {
                // The other groups keep their flows, and need prices that prove it.
                change_count =
                    self.solve_groups(&list_others(&self.gaps, f64::INFINITY)?, context)?;
                let flows = tree.accumulate_flows(self.counts.clone());
                if change_count == 0 && tree.find_violated_node(&flows).is_none() {
                    return Ok(());
                }
            }
            (variance, max_len) = (change_count * stride, max_len.saturating_mul(2));
            min_count = if stride == 1 { 2 * count } else { count / (2 * stride) + 1 };
        }
    }

    /// Solves `groups` in one flow, whose arcs above the leaves are as `coupling` says. If
    /// `is_warm`, the prices are optimal for each group alone.
    fn solve_part(
        &self,
        groups: &[usize],
        coupling: Coupling,
        fixed_flows: Option<&[i64]>,
        is_warm: bool,
        context: Context,
    ) -> Result<Part> {
        let (instance, tree) = (self.instance, self.instance.arcs.tree);
        let members = groups.iter().zip(0..).flat_map(|(&group, index)| {
            self.partition.get_rows(group).iter().map(move |&row| (row, index))
        });
        let mut members = try_collect(members)?;
        members.sort_unstable();
        let (indices, new_groups): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let mut rows = instance.rows.select(&indices)?;
        (rows.groups, rows.group_count) = (Some(new_groups.into()), groups.len());
        let subtree = &tree.select_groups(groups);
        let arcs =
            Arcs { total_supply: rows.total_supply, coupling, fixed_flows, ..Arcs::new(subtree) };
        let part = &instance.select(&indices, rows, arcs);
        let mut prices = tree.select_nodes(&self.prices, groups);
        if let Coupling::Prices(_) = coupling {
            prices[subtree.columns.end..].fill(0.0);
        }
        let (generation, cut) = if is_warm {
            let margins =
                Margins::new(part, Some(context.tuning.min_sample_stride.pow(2)), context.tuning);
            let mut generation = Generation::new(part, prices, self.noise, context)?;
            let cut =
                generation.solve(margins.share_among_groups(tree.column_count), 0, context)?;
            (generation, cut)
        } else {
            levels::solve_with_noise(part, prices, self.noise, context)?
        };
        if let (Some(cut), true) = (&cut, groups.len() == self.gaps.len() && fixed_flows.is_some())
        {
            return Err(conflict::diagnose_cut(part, cut, context.runtime));
        }
        if let (Some(cut), Coupling::Prices(_)) = (&cut, coupling) {
            return Err(match groups {
                &[group] => rename_group(conflict::diagnose_cut(part, cut, context.runtime), group),
                _ => (groups.chunks(1).find_map(|group| {
                    self.solve_part(group, coupling, None, false, context).err()
                }))
                .unwrap_or(Error::Overflow),
            });
        }
        let (gaps, proposal) = (generation.find_group_gaps(), generation.into_proposal());
        Ok(Part { rows: indices, proposal, gaps, is_feasible: cut.is_none() })
    }

    /// Stores the result for `groups`, whose prices are too high by `shift`. It returns the number
    /// of groups whose counts have changed.
    fn store_part(
        &mut self,
        groups: &[usize],
        Part { rows, proposal, gaps, .. }: Part,
        shift: f64,
    ) -> usize {
        let (supplies, column_count) = (&self.instance.rows, self.instance.arcs.tree.column_count);
        let mut flows = Vec::<Flow>::new();
        for (index, &row) in rows.iter().enumerate() {
            let label_count = supplies.get_label_count(row);
            flows.clear();
            flows.extend(proposal.flows.iter_row(index, label_count, supplies.get_amount(row)));
            self.flows.write_row(row, label_count, &flows);
            self.slacks[row] = proposal.slacks[index] - proposal.slack_error;
        }
        let results =
            proposal.counts.chunks(column_count).zip(proposal.prices.chunks(column_count));
        let mut change_count = 0;
        for ((&group, gap), (counts, prices)) in groups.iter().zip(gaps).zip(results) {
            let leaves = group * column_count..(group + 1) * column_count;
            change_count += usize::from(self.counts[leaves.clone()] != *counts);
            self.counts[leaves.clone()].copy_from_slice(counts);
            let (leaf_prices, shared_prices) = self.prices.split_at_mut(self.counts.len());
            // A price that equals that of its column stays equal, whatever the rounding of the shift.
            for (column, slot) in leaf_prices[leaves].iter_mut().enumerate() {
                let is_equal = prices[column] == proposal.prices[proposal.counts.len() + column];
                let price = prices[column] - shift;
                let is_near = (price - shared_prices[column]).abs()
                    <= PRICE_ERROR * shift.abs().max(price.abs());
                *slot = if is_equal && is_near { shared_prices[column] } else { price };
            }
            self.gaps[group] = gap;
        }
        change_count
    }

    /// Solves `subset` under the shared limits, with each group standing for `stride` groups.
    fn solve_subset(&self, subset: &[usize], stride: usize, context: Context) -> Result<Part> {
        let tree = self.instance.arcs.tree;
        let subtree = tree.select_groups(subset);
        let all_flows = tree.accumulate_flows(self.counts.clone());
        let mut fixed_flows = subtree.accumulate_flows(tree.select_nodes(&self.counts, subset));
        fixed_flows[..subtree.leaf_count].fill(0);
        for (fixed, flow) in
            fixed_flows[subtree.leaf_count..].iter_mut().zip(&all_flows[tree.leaf_count..])
        {
            *fixed = flow - fixed.saturating_mul(stride as i64);
        }
        self.solve_part(
            subset,
            Coupling::Sample(stride as f64),
            Some(&fixed_flows),
            true,
            context.nest(),
        )
    }

    /// The range of the differences between the prices of the columns and those of `part`.
    fn measure_drift(&self, part: &Part) -> f64 {
        let columns = self.prices[self.instance.arcs.tree.columns.clone()]
            .iter()
            .zip(part.get_shared_prices());
        get_range(&Vec::from_iter(columns.map(|(old, new)| new - old)))
    }

    /// Takes the prices above the leaves from `part`, and moves those of the leaves with them. It
    /// returns the shift that centers them.
    fn take_shared_prices(&mut self, part: &Part) -> f64 {
        let (tree, drift, new_prices) =
            (self.instance.arcs.tree, self.measure_drift(part), part.get_shared_prices());
        let shift = median(new_prices[..tree.column_count].iter().copied()).unwrap_or(0.0);
        let (leaf_prices, prices) = self.prices.split_at_mut(tree.leaf_count);
        let old_prices = prices[..tree.column_count].to_vec();
        prices.iter_mut().zip(new_prices).for_each(|(price, new)| *price = new - shift);
        let columns = old_prices.iter().zip(&*prices);
        for (price, (old, new)) in leaf_prices.iter_mut().zip(columns.cycle()) {
            *price = if has_equal_price(*price, *old) { *new } else { new + (*price - old) };
        }
        self.gaps.iter_mut().for_each(|gap| *gap -= drift);
        shift
    }

    /// Solves each of `groups` at the prices of the categories, and returns the number of those whose
    /// counts have changed.
    fn solve_groups(&mut self, groups: &[usize], context: Context) -> Result<usize> {
        let runtime = Runtime { threads: 1, progress: None, ..context.runtime };
        let settings = &Settings {
            runtime,
            tuning: context.tuning,
            seed: context.seed.unwrap_or(0),
            ..Settings::default()
        };
        let column_prices = &self.prices[self.instance.arcs.tree.columns.clone()].to_vec();
        let mut change_count = 0;
        // A bounded number of results is held at a time.
        for runs in self.partition.split_runs(groups, RUN_ROWS).chunks(RUN_ROWS) {
            let runtime =
                self.instance.limit_threads(SOLVE_COST * RUN_ROWS * runs.len(), context.runtime);
            let parts = runtime.parallel_map(runs.iter(), |(): &mut (), groups| {
                let (recorder, coupling) = (&Recorder::default(), Coupling::Prices(column_prices));
                self.solve_part(
                    groups,
                    coupling,
                    None,
                    false,
                    Context::new(settings, recorder).nest(),
                )
            })?;
            for (groups, part) in runs.iter().zip(parts) {
                let sink_price = part.proposal.prices.last().copied().unwrap_or(0.0);
                change_count += self.store_part(groups, part, sink_price);
            }
        }
        Ok(change_count)
    }
}

/// Gives the only group of a conflict its index in the whole problem.
fn rename_group(mut error: Error, index: usize) -> Error {
    if let Error::Infeasible(Infeasibility::Conflict(conflict)) = &mut error {
        for (limit, _) in conflict.minimums.iter_mut().chain(&mut conflict.maximums) {
            if let Limit::Group { group, .. } = limit {
                *group = index;
            }
        }
    }
    error
}
