//! One category for each row, within all limits, from a plan in which some rows are split.
//!
//! This is the generalized assignment problem, which is NP-hard. Each split row starts in the
//! category of its largest flow, and a local search then repairs the limits.

mod repair;

use super::fixed_point::FixedPoint;
use super::{Plan, Problem};
use crate::model::cost_matrix::find_edge;
use crate::model::problem::check_length;
use crate::network::Tree;
use crate::numeric::{CompensatedSum, MAX_COST_MAGNITUDE};
use crate::runtime::{InterruptPoller, split_range, try_collect, try_vec};
use crate::{Error, Result, Runtime};
use repair::{Candidate, Repair};

/// The least number of candidates for each row, and for all rows: in a first and a second attempt.
const CANDIDATE_COUNTS: [(usize, usize); 2] = [(4, 1 << 17), (16, 1 << 22)];

/// One category for each row.
#[derive(Clone, Debug)]
pub struct Rounding {
    /// The category of each row. It is -1 for a rejected row, and for a row of weight zero that is
    /// forbidden everywhere.
    pub labels: Vec<i64>,
    /// The weight of each category.
    pub counts: Vec<f64>,
    /// The sum of each weight times its cost, made worse by the penalties.
    pub total: f64,
}

/// Returns labels near `plan`, an optimum of `problem`, that meet every hard limit. It returns
/// `None` if it finds none, although they may exist.
pub fn round_to_labels(
    problem: &Problem,
    plan: &Plan,
    runtime: Runtime,
) -> Result<Option<Rounding>> {
    let mut fixed_point = FixedPoint::new(problem)?;
    if !fixed_point.is_exact {
        fixed_point = fixed_point.relax(fixed_point.list_relaxations(problem)[0]);
    }
    let mut tree = Tree::new(&fixed_point.bind(problem), fixed_point.total_supply, 1.0)?;
    check_plan(problem, plan, &tree)?;
    tree.penalties.set_big_m(MAX_COST_MAGNITUDE.sqrt());
    let trees = [harden_minimized_limits(problem, plan, &fixed_point, &tree), Some(tree.clone())];
    let (row_count, mut old_len) = (problem.weights.len(), 0);
    for (min_len, min_total_len) in CANDIDATE_COUNTS {
        let len = (min_total_len / row_count.max(1)).max(min_len).min(tree.column_count);
        if std::mem::replace(&mut old_len, len) == len && len > 0 {
            break;
        }
        let lists = CandidateLists::new(problem, plan, len, runtime)?;
        for tree in trees.iter().flatten() {
            let candidates = try_collect((0..row_count).map(|row| lists.get_row(row)))?;
            let leaves = try_collect(lists.leaves.iter().copied())?;
            let poller = InterruptPoller::new(runtime);
            let mut repair = Repair::new(tree, &fixed_point.supplies, candidates, leaves, poller)?;
            if repair.run()? {
                repair.improve()?;
                return build_rounding(problem, &fixed_point, &repair).map(Some);
            }
        }
    }
    Ok(None)
}

fn check_plan(problem: &Problem, plan: &Plan, tree: &Tree) -> Result<()> {
    let (row_count, category_count) = problem.costs.shape();
    for len in [plan.columns.len(), plan.amounts.len(), plan.costs.len()] {
        check_length("each array of flows", len, plan.rows.len())?;
    }
    check_length("counts", plan.counts.len(), category_count)?;
    check_length("prices", plan.prices.len(), category_count)?;
    let group_price_count =
        tree.columns.start.checked_div(tree.column_count).unwrap_or(0) * category_count;
    check_length("group_prices", plan.group_prices.len(), group_price_count)?;
    let are_rows_valid =
        plan.rows.is_sorted() && plan.rows.iter().all(|&row| (row as usize) < row_count);
    match are_rows_valid
        && plan.columns.iter().all(|column| (-1..category_count as i64).contains(column))
    {
        true => Ok(()),
        false => Err(Error::Argument("the plan does not belong to this problem".into())),
    }
}

/// The tree in which the minimized violations that `plan` avoids are forbidden, if there are any.
fn harden_minimized_limits(
    problem: &Problem,
    plan: &Plan,
    fixed_point: &FixedPoint,
    tree: &Tree,
) -> Option<Tree> {
    let mut hardened = tree.penalties.has_minimized_violation().then(|| tree.clone())?;
    let nodes = tree.columns.clone().zip(&plan.counts);
    let limits = fixed_point.bounds.lower.iter().zip(&fixed_point.bounds.upper);
    for ((node, count), (&lower, &upper)) in nodes.zip(limits) {
        let is_met = |limit: usize, sign: f64| {
            sign * (count - fixed_point.scale.to_weight(limit as f64)) >= 0.0
        };
        if matches!(problem.deficit, crate::network::Penalty::Minimize) && is_met(lower, 1.0) {
            hardened.lower[node] = lower as i64;
        }
        if matches!(problem.excess, crate::network::Penalty::Minimize) && is_met(upper, -1.0) {
            hardened.upper[node] = upper as i64;
        }
    }
    if problem.minimizes_rejected && problem.reject.is_some() && !plan.columns.contains(&-1) {
        hardened.upper[tree.columns.end - 1] = 0;
    }
    Some(hardened)
}

/// The edges of each row that the plan uses, and those of least reduced cost, cheapest first.
struct CandidateLists {
    edges: Vec<Candidate>,
    starts: Vec<usize>,
    /// The leaf of each row's largest flow, or else of its cheapest edge.
    leaves: Vec<usize>,
}

impl CandidateLists {
    fn new(problem: &Problem, plan: &Plan, len: usize, runtime: Runtime) -> Result<Self> {
        let (costs, category_count) = (problem.get_cost_matrix(), problem.lower.len());
        let (row_count, column_count) = (costs.row_count(), costs.column_count());
        let get_price = |row: usize, column: usize| {
            let group_price =
                plan.group_prices.get(problem.get_group(row) * category_count + column);
            plan.prices.get(column).map(|price| price + group_price.unwrap_or(&0.0))
        };
        // A minimized rejection costs at least as much as any flow that was preferred to it.
        let values =
            (0..plan.rows.len()).filter(|_| problem.minimizes_rejected).filter_map(|flow| {
                let price =
                    get_price(plan.rows[flow] as usize, costs.get_column(plan.columns[flow]))?;
                Some(plan.costs[flow] * costs.scale + price)
            });
        let reject_price = values.reduce(f64::max).unwrap_or(0.0);
        let mut lists = Self {
            edges: Vec::new(),
            starts: try_vec(0, row_count + 1)?,
            leaves: try_vec(0, row_count)?,
        };
        let (mut scratch, mut edges, mut candidates, mut flows) =
            (Vec::new(), Vec::new(), Vec::new(), 0..0);
        for rows in split_range(0..row_count, costs.block_row_count()) {
            runtime.check()?;
            costs.for_each_row(rows, &mut scratch, &mut edges, |row, edges| {
                let flow_count = plan.rows[flows.end..]
                    .iter()
                    .take_while(|&&other| other as usize == row)
                    .count();
                flows = flows.end..flows.end + flow_count;
                let first_leaf = problem.get_group(row) * column_count;
                candidates.clear();
                candidates.extend(edges.iter().map(|&(column, cost)| Candidate {
                    leaf: first_leaf + column,
                    cost,
                    reduced_cost: cost + get_price(row, column).unwrap_or(reject_price),
                }));
                let compare =
                    |a: &Candidate, b: &Candidate| a.reduced_cost.total_cmp(&b.reduced_cost);
                if candidates.len() > len {
                    candidates.select_nth_unstable_by(len, compare);
                    candidates.truncate(len);
                }
                candidates.sort_unstable_by(compare);
                let min = candidates.first().map_or(0.0, |edge| edge.reduced_cost);
                candidates
                    .iter_mut()
                    .for_each(|edge| edge.reduced_cost = (edge.reduced_cost - min).max(0.0));
                let (mut leaf, mut max_amount) =
                    (candidates.first().map_or(first_leaf, |edge| edge.leaf), 0.0);
                for flow in flows.clone() {
                    let edge = find_edge(edges, costs.get_column(plan.columns[flow])).ok();
                    let Some((column, cost)) =
                        edge.filter(|edge| edge.1 == plan.costs[flow] * costs.scale)
                    else {
                        return Err(Error::Argument(format!(
                            "the costs of row {row} changed after the solve"
                        )));
                    };
                    if candidates.iter().all(|edge| edge.leaf != first_leaf + column) {
                        candidates.insert(
                            0,
                            Candidate { leaf: first_leaf + column, cost, reduced_cost: 0.0 },
                        );
                    }
                    if plan.amounts[flow] > max_amount {
                        (leaf, max_amount) = (first_leaf + column, plan.amounts[flow]);
                    }
                }
                lists.edges.try_reserve(candidates.len())?;
                lists.edges.extend_from_slice(&candidates);
                (lists.starts[row + 1], lists.leaves[row]) = (lists.edges.len(), leaf);
                Ok(())
            })?;
        }
        Ok(lists)
    }

    fn get_row(&self, row: usize) -> &[Candidate] {
        &self.edges[self.starts[row]..self.starts[row + 1]]
    }
}

fn build_rounding(
    problem: &Problem,
    fixed_point: &FixedPoint,
    repair: &Repair,
) -> Result<Rounding> {
    let (costs, tree) = (problem.get_cost_matrix(), repair.tree);
    let mut labels = try_vec(-1, problem.weights.len())?;
    let mut counts = try_vec(CompensatedSum::default(), tree.column_count)?;
    let mut total = CompensatedSum::default();
    for (row, &weight) in problem.weights.iter().enumerate() {
        if let Some(edge) =
            repair.candidates[row].iter().find(|edge| edge.leaf == repair.leaves[row])
        {
            labels[row] = (edge.leaf % tree.column_count) as i64;
            counts[labels[row] as usize].add(weight);
            total.add(weight * edge.cost);
        }
    }
    costs.mark_rejected(&mut labels);
    total.add(
        fixed_point.sum_penalties(problem, repair.flows[tree.columns.clone()].iter().copied()),
    );
    let counts = try_collect(counts[..problem.lower.len()].iter().map(|count| count.value()))?;
    Ok(Rounding { labels, counts, total: total.value() * costs.scale + 0.0 })
}
