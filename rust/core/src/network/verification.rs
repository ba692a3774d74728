//! Verification of labels under the general model, by comparison with an optimum.
//!
//! The optimum is that of costs which are perturbed in favor of the given labels, so it differs from
//! them only by exchanges that tie exactly or gain more than rounding.

use std::borrow::Cow;

use super::rows::Rows;
use super::tree::Tree;
use super::{Problem, Supplies, solve, validate};
use crate::model::cost_matrix::CostMatrix;
use crate::model::problem::check_length;
use crate::numeric::{REPORT_THRESHOLD, perturb_cost};
use crate::runtime::{InterruptPoller, split_range, try_vec};
use crate::verify::{FixedPoint, with_perturbed_costs};
use crate::{Error, Move, Result, Runtime, Settings, Verdict};

/// Checks that `labels` are feasible and optimal. Each row has as many slots as the largest number
/// of labels, in any order. A slot of -1 is rejected, or beyond the row's number of labels.
pub fn verify(problem: &Problem, labels: &[i64], runtime: Runtime) -> Result<Verdict> {
    if let Supplies::Weights(_) = problem.supplies {
        return Err(Error::Argument("labels cannot be verified against weights".into()));
    }
    let (costs, rows) = &validate(problem)?;
    check_length("labels", labels.len(), rows.len.saturating_mul(rows.width))?;
    let tree = &Tree::new(problem, rows.total_supply, 1.0)?;
    let given = match Labeling::read(costs, rows, tree, labels, runtime)? {
        Ok(given) => given,
        Err(violation) => return Ok(violation),
    };
    let optimal_labels = with_perturbed_costs(&problem.base, labels, rows.width, |base| {
        let settings = Settings { runtime, ..Settings::default() };
        Ok(solve(&Problem { base, ..*problem }, &settings)?.flows.labels)
    })?;
    let Ok(optimal) = Labeling::read(costs, rows, tree, &optimal_labels, runtime)? else {
        return Err(Error::Internal("an optimum is infeasible"));
    };
    Ok(given.compare(&optimal, rows, tree))
}

/// Feasible labels. Each row's are sorted, with -1 for the rejected ones.
struct Labeling {
    /// The label and the cost in each slot.
    slots: Vec<(i64, f64)>,
    /// The count of each column.
    counts: Vec<i64>,
}

impl Labeling {
    /// Reads the costs of `labels`, or returns the constraint that they violate.
    fn read(
        costs: &CostMatrix,
        rows: &Rows,
        tree: &Tree,
        labels: &[i64],
        runtime: Runtime,
    ) -> Result<std::result::Result<Self, Verdict>> {
        let (category_count, width) = (costs.source.shape().1, rows.width);
        if let Some(slot) =
            labels.iter().position(|label| !(-1..category_count as i64).contains(label))
        {
            return Err(Error::InvalidLabel {
                row: slot / width,
                label: labels[slot],
                category_count,
            });
        }
        let (mut slots, mut counts) =
            (try_vec((-1, 0.0), labels.len())?, try_vec(0, tree.leaf_count)?);
        let (mut violation, mut poller) = (None, InterruptPoller::new(runtime));
        let (mut scratch, mut edges) = (Vec::new(), Vec::new());
        for block in split_range(0..rows.len, costs.block_row_count()) {
            costs.for_each_row(block, &mut scratch, &mut edges, |row, edges| {
                let slots = &mut slots[row * width..][..width];
                slots
                    .iter_mut()
                    .zip(&labels[row * width..])
                    .for_each(|(slot, &label)| slot.0 = label);
                slots.sort_unstable_by_key(|&(label, _)| std::cmp::Reverse(label));
                let (used, unused) = slots.split_at_mut(rows.get_label_count(row));
                if unused.first().is_some_and(|&(label, _)| label >= 0) {
                    violation
                        .get_or_insert(Verdict::TooManyLabels { row, label_count: used.len() });
                }
                if let Some([(label, _), _]) =
                    used.array_windows().find(|[a, b]| a.0 == b.0 && a.0 >= 0)
                {
                    violation.get_or_insert(Verdict::RepeatedLabel { row, label: *label });
                }
                for (label, cost) in used {
                    let column = costs.get_column(*label);
                    let Some(edge) = edges.iter().find(|edge| edge.0 == column) else {
                        violation.get_or_insert(Verdict::Forbidden { row, label: *label });
                        continue;
                    };
                    *cost = edge.1;
                    counts[rows.get_group(row) * tree.column_count + column] += 1;
                }
                poller.tick(edges.len())
            })?;
        }
        let flows = tree.accumulate_flows(counts);
        let violation = violation.or_else(|| find_limit_violation(tree, &flows));
        Ok(violation
            .map_or_else(|| Ok(Self { slots, counts: flows[tree.columns.clone()].to_vec() }), Err))
    }

    fn compare(&self, optimal: &Self, rows: &Rows, tree: &Tree) -> Verdict {
        let (mut moves, mut terms) = (Vec::new(), Vec::new());
        for row in 0..rows.len {
            let [old, new] = [self, optimal]
                .map(|labeling| &labeling.slots[row * rows.width..][..rows.get_label_count(row)]);
            for (from, to) in subtract(old, new).iter().zip(subtract(new, old).iter()) {
                moves.push(Move { row, from: from.0, to: to.0 });
                terms.extend([from.1, -to.1]);
            }
        }
        evaluate_moves(tree, moves, terms, [&self.counts, &optimal.counts])
    }
}

/// The first limit that `flows` through the nodes violate.
pub(super) fn find_limit_violation(tree: &Tree, flows: &[i64]) -> Option<Verdict> {
    let node = tree.find_violated_node(flows)?;
    let [count, lower, upper] =
        [flows[node], tree.lower[node], tree.upper[node]].map(|x| x as usize);
    Some(Verdict::LimitViolated { limit: tree.get_limit(node), count, lower, upper })
}

/// Whether `moves`, which lead to an optimum, gain anything. `terms` are the costs that they remove
/// and the negatives of those that they add, and `counts` are those before and after them.
pub(super) fn evaluate_moves(
    tree: &Tree,
    moves: Vec<Move>,
    mut terms: Vec<f64>,
    counts: [&[i64]; 2],
) -> Verdict {
    let categories = 0..tree.penalties.category_count();
    for (category, (&old, &new)) in categories.zip(counts[0].iter().zip(counts[1])) {
        let sign = (old - new).signum() as f64;
        let counts = old.min(new) + 1..=old.max(new);
        terms.extend(
            counts.map(|count| sign * tree.penalties.get_marginal_cost(category, count).cost),
        );
    }
    let compute_gain =
        |factor: f64| terms.iter().map(|&term| perturb_cost(term, -factor)).sum::<FixedPoint>();
    let [old, new] = counts.map(|counts| tree.penalties.sum_minimized_violations(counts));
    match (0..old.len()).find(|&index| old[index] != new[index]) {
        Some(priority) => Verdict::NotMinimal { moves, priority, gain: compute_gain(0.0).to_f64() },
        None if compute_gain(REPORT_THRESHOLD) > FixedPoint::default() => {
            Verdict::Suboptimal { moves, gain: compute_gain(0.0).to_f64() }
        }
        None => Verdict::Optimal,
    }
}

/// The difference of two multisets of slots, which are sorted by decreasing label.
fn subtract<'a>(slots: &'a [(i64, f64)], others: &[(i64, f64)]) -> Cow<'a, [(i64, f64)]> {
    if slots == others {
        return Cow::Borrowed(&[]);
    }
    let mut others = others.iter().peekable();
    let is_unmatched = |&(label, _): &(i64, f64)| {
        while others.next_if(|other| other.0 > label).is_some() {}
        others.next_if(|other| other.0 == label).is_none()
    };
    slots.iter().copied().filter(is_unmatched).collect()
}
