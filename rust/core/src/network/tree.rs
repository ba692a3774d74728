//! The limits, as a tree through which the supply flows from the categories to the sink.
//!
//! The nodes are, in order: a *leaf* for each group and column; each column, if there are groups;
//! the joint limits, smallest first; and the sink. Every node but the sink has one arc, to a later
//! node, with bounds on its flow. Without groups, the columns are the leaves.

use std::ops::Range;

use super::penalties::{MarginalCost, Penalties};
use super::{JointLimit, Problem};
use crate::error::Limit;
use crate::model::problem::check_category_count;
use crate::numeric::CompensatedSum;
use crate::runtime::try_vec;
use crate::{Error, Infeasibility, Result};

#[derive(Clone)]
pub(crate) struct Tree {
    pub column_count: usize,
    pub leaf_count: usize,
    /// The nodes of the columns.
    pub columns: Range<usize>,
    /// The head of each node's arc, and its hard bounds. A bound above the total supply is never
    /// reached.
    pub parents: Vec<u32>,
    pub lower: Vec<i64>,
    pub upper: Vec<i64>,
    pub penalties: Penalties,
    pub total_supply: i64,
    /// The index among the caller's joint limits of each node after the columns.
    pub joint_indices: Vec<usize>,
}

impl Tree {
    /// `unit` is the scaled value of a cost of 1. The bounds may contradict each other.
    pub fn new(problem: &Problem, total_supply: i64, unit: f64) -> Result<Self> {
        let (base, category_count) = (problem.base, problem.base.lower.len());
        let column_count = category_count + usize::from(base.reject.is_some());
        let groups = problem.groups.filter(|_| category_count > 0);
        let first_column =
            groups.map_or(0, |groups| groups.lower.len() / category_count) * column_count;
        let columns = first_column..first_column + column_count;
        let sink = columns.end + problem.joint_limits.len();
        check_category_count(sink)?;
        let mut tree = Self {
            column_count,
            leaf_count: if groups.is_some() { first_column } else { column_count },
            columns: columns.clone(),
            parents: try_vec(sink as u32, sink)?,
            lower: try_vec(0, sink)?,
            upper: try_vec(i64::MAX, sink)?,
            penalties: Penalties::new(problem, total_supply, unit)?,
            total_supply,
            joint_indices: Vec::new(),
        };
        for (category, (&lower, &upper)) in base.lower.iter().zip(base.upper).enumerate() {
            if lower > upper {
                let infeasibility = Infeasibility::LowerExceedsUpper { category, lower, upper };
                return Err(Error::Infeasible(infeasibility));
            }
            let [is_lower_hard, is_upper_hard] = tree.penalties.get_hard_sides(category);
            let upper = if is_upper_hard { upper } else { usize::MAX };
            tree.set_bounds(first_column + category, if is_lower_hard { lower } else { 0 }, upper);
        }
        if let Some(groups) = groups {
            let bounds =
                groups.lower.chunks(category_count).zip(groups.upper.chunks(category_count));
            for ((lower, upper), first_leaf) in bounds.zip((0..).step_by(column_count)) {
                (0..category_count)
                    .for_each(|j| tree.set_bounds(first_leaf + j, lower[j], upper[j]));
                (0..column_count)
                    .for_each(|j| tree.parents[first_leaf + j] = (first_column + j) as u32);
            }
        }
        tree.add_joint_limits(problem.joint_limits, category_count)?;
        Ok(tree)
    }

    fn set_bounds(&mut self, node: usize, lower: usize, upper: usize) {
        [self.lower[node], self.upper[node]] =
            [lower, upper].map(|bound| i64::try_from(bound).unwrap_or(i64::MAX));
    }

    /// Inserts the limits from the largest to the smallest. Each must lie within one earlier limit,
    /// or within none.
    fn add_joint_limits(&mut self, limits: &[JointLimit], category_count: usize) -> Result<()> {
        self.joint_indices = (0..limits.len()).collect();
        self.joint_indices.sort_by_key(|&index| limits[index].categories.len());
        for node in (self.columns.end..self.sink()).rev() {
            let index = self.joint_indices[node - self.columns.end];
            let JointLimit { ref categories, lower, upper } = limits[index];
            self.set_bounds(node, lower, upper);
            let mut sorted = categories.clone();
            sorted.sort_unstable();
            if sorted.last() >= Some(&category_count) || sorted.array_windows().any(|[a, b]| a == b)
            {
                let rule = format!("joint limit {index} has a repeated or unknown category");
                return Err(Error::Argument(rule));
            }
            let parents = || categories.iter().map(|j| self.parents[self.columns.start + j]);
            if let Some(parent) = parents().min() {
                if parents().any(|other| other != parent) {
                    let other = self.joint_indices[parent as usize - self.columns.end];
                    let indices = [other.min(index), other.max(index)];
                    let limits = indices.map(|index| Limit::Joint {
                        index,
                        categories: limits[index].categories.clone(),
                    });
                    return Err(Error::OverlappingLimits(Box::new(limits)));
                }
                self.parents[node] = parent;
            }
            categories.iter().for_each(|j| self.parents[self.columns.start + j] = node as u32);
        }
        Ok(())
    }

    /// The elements of `values` for the leaves of `groups`, and for all later nodes.
    pub fn select_nodes<T: Copy>(&self, values: &[T], groups: &[usize]) -> Vec<T> {
        let leaves = groups
            .iter()
            .flat_map(|group| &values[group * self.column_count..][..self.column_count]);
        leaves.chain(&values[self.leaf_count..]).copied().collect()
    }

    /// The tree with only the leaves of `groups`.
    pub fn select_groups(&self, groups: &[usize]) -> Self {
        let leaf_count = groups.len() * self.column_count;
        let mut parents = self.select_nodes(&self.parents, groups);
        parents.iter_mut().for_each(|parent| *parent -= (self.leaf_count - leaf_count) as u32);
        Self {
            leaf_count,
            columns: leaf_count..leaf_count + self.column_count,
            parents,
            lower: self.select_nodes(&self.lower, groups),
            upper: self.select_nodes(&self.upper, groups),
            penalties: self.penalties.clone(),
            joint_indices: self.joint_indices.clone(),
            ..*self
        }
    }

    /// The first node whose element of `flows` is outside its bounds.
    pub fn find_violated_node(&self, flows: &[i64]) -> Option<usize> {
        (0..self.sink()).find(|&node| !(self.lower[node]..=self.upper[node]).contains(&flows[node]))
    }

    /// The last node, whose index is also the number of arcs.
    pub fn sink(&self) -> usize {
        self.parents.len()
    }

    #[inline(always)]
    pub fn get_parent(&self, node: usize) -> usize {
        self.parents[node] as usize
    }

    /// The cost of the unit that brings the flow out of `node` to `flow`.
    #[inline(always)]
    pub fn get_marginal_cost(&self, node: usize, flow: i64) -> MarginalCost {
        match self.columns.contains(&node) {
            true => self.penalties.get_marginal_cost(node - self.columns.start, flow),
            false => MarginalCost::default(),
        }
    }

    /// The flow through every node, from that through the leaves.
    pub fn accumulate_flows(&self, mut flows: Vec<i64>) -> Vec<i64> {
        flows.resize(self.sink() + 1, 0);
        for node in 0..self.sink() {
            flows[self.get_parent(node)] += flows[node];
        }
        flows
    }

    /// The sum of the finite penalties, at the `counts` of the columns.
    pub fn sum_penalties(&self, counts: &[i64]) -> Result<f64> {
        let mut total = CompensatedSum::default();
        for (column, &count) in counts.iter().enumerate() {
            self.penalties.check_range(column, count)?;
            total.add(self.penalties.get_penalty(column, count));
        }
        Ok(total.value())
    }

    /// The caller's limit that the arc of `node` stands for.
    pub fn get_limit(&self, node: usize) -> Limit {
        if node < self.columns.start {
            Limit::Group { group: node / self.column_count, category: node % self.column_count }
        } else if node < self.columns.end {
            Limit::Category(node - self.columns.start)
        } else {
            let is_inside = |&j: &usize| {
                let get_parent = |&child: &usize| (child < node).then(|| self.get_parent(child));
                std::iter::successors(Some(self.columns.start + j), get_parent).any(|x| x == node)
            };
            let categories = (0..self.column_count).filter(is_inside).collect();
            Limit::Joint { index: self.joint_indices[node - self.columns.end], categories }
        }
    }
}
