//! How far the prices of a sample may be from those of all the rows, for each pair of categories.

use super::boundaries::Boundaries;
use super::laplacian::Laplacian;
use crate::flow::{Graph, TwoSmallest};
use crate::model::bounds::CountBounds;
use crate::numeric::{Rng, nth_smallest};
use crate::runtime::{try_collect, try_vec};
use crate::simd::PairTable;
use crate::{Result, Runtime, Tuning};

/// The number of simulated sampling errors from which standard errors are estimated.
const DRAW_COUNT: usize = 16;

/// A price error needs this fraction of the standard deviations that a cut needs.
const ERROR_FACTOR: f64 = 0.6;

/// The margins keep at most this multiple of the edges that the cuts need. Beyond that, the
/// first-order estimate of the price errors does not hold.
const MAX_EDGE_GROWTH: f64 = 3.0;

/// A margin stops just short of the reduced cost that sets it, which many tied edges may share.
pub(super) const MARGIN_FRACTION: f64 = 1.0 - 1.0 / 65536.0;

/// How uncertain the prices of a sample are, in units of the supply of its rows.
pub(crate) struct Uncertainty {
    /// The variance of the number of rows in each category.
    pub variances: Vec<f64>,
    /// The categories that are so far within their bounds that their prices will stay equal.
    pub is_unconstrained: Vec<bool>,
    /// How many standard deviations the kept edges must cover.
    pub deviations: f64,
}

impl Uncertainty {
    /// The uncertainty of a uniform sample that has `counts` under `bounds`.
    pub fn from_counts(counts: &[i64], bounds: &CountBounds, tuning: &Tuning) -> Self {
        let (variances, deviations): (Vec<_>, _) =
            (counts.iter().map(|&count| count as f64).collect(), tuning.margin_deviations);
        Self {
            is_unconstrained: bounds.find_unconstrained(counts, &variances, 0.5 * deviations),
            variances,
            deviations,
        }
    }
}

/// A kept edge that its row is not assigned to.
#[derive(Clone, Copy)]
struct Alternative {
    reduced_cost: f64,
    ends: [u32; 2],
    supply: f64,
}

/// The margin of each pair: the larger of what its cuts need and what its price error needs.
pub(super) fn estimate_margins(
    graph: &Graph,
    prices: &[f64],
    uncertainty: &Uncertainty,
    runtime: Runtime,
) -> Result<PairTable> {
    let alternatives = collect_alternatives(graph, prices)?;
    let cut_margins = estimate_cut_margins(&alternatives, uncertainty)?;
    let errors = simulate_price_errors(graph, prices, &cut_margins, uncertainty, runtime)?;
    let error_margins = PairTable::from_fn(prices.len(), |a, b| {
        let squares = errors[a].iter().zip(&errors[b]).map(|(x, y)| (x - y) * (x - y));
        ERROR_FACTOR * uncertainty.deviations * (squares.sum::<f64>() / DRAW_COUNT as f64).sqrt()
    })?;
    let max_ratio = find_max_ratio(&alternatives, &cut_margins, &error_margins)?;
    PairTable::from_fn(prices.len(), |a, b| {
        let cut_margin = cut_margins[a][b];
        MARGIN_FRACTION * error_margins[a][b].min(max_ratio * cut_margin).max(cut_margin)
    })
}

/// The largest ratio of a margin to that of its cut at which the edges stay within their budget.
fn find_max_ratio(
    alternatives: &[Alternative],
    cut_margins: &PairTable,
    error_margins: &PairTable,
) -> Result<f64> {
    let (mut ratios, mut cut_count) = (try_vec(0.0, alternatives.len() + 1)?, 0);
    let mut ratio_count = 0;
    for &Alternative { reduced_cost, ends, .. } in alternatives {
        let [a, b] = ends.map(|j| j as usize);
        let is_in_cut = reduced_cost < MARGIN_FRACTION * cut_margins[a][b];
        ratios[ratio_count] = reduced_cost / cut_margins[a][b];
        ratio_count += usize::from(!is_in_cut & (reduced_cost < error_margins[a][b]));
        cut_count += usize::from(is_in_cut);
    }
    let budget = ((MAX_EDGE_GROWTH - 1.0) * cut_count as f64) as usize;
    Ok(match budget < ratio_count {
        true => nth_smallest(&mut ratios[..ratio_count], budget).min(f64::MAX),
        false => f64::MAX,
    })
}

/// Each category's price errors under random errors of the counts, to first order. Errors add up
/// along chains of categories, which no single cut shows.
fn simulate_price_errors(
    graph: &Graph,
    prices: &[f64],
    bands: &PairTable,
    uncertainty: &Uncertainty,
    runtime: Runtime,
) -> Result<Vec<[f64; DRAW_COUNT]>> {
    let Uncertainty { variances, is_unconstrained, .. } = uncertainty;
    let mut boundaries = Boundaries::new(bands)?;
    for row in graph.rows.iter().filter(|row| row.supply > 0) {
        let values = graph.edges[row.span()]
            .iter()
            .map(|edge| (edge.head as usize, edge.cost + prices[edge.head as usize]));
        boundaries.add_rows(values, row.supply as u64);
    }
    let get_conductance = |a, b| boundaries.get_conductance(a, b);
    let laplacian =
        Laplacian::factor(variances.len(), get_conductance, |j| is_unconstrained[j], runtime)?;
    let (mut errors, total_variance) =
        (vec![[0.0; DRAW_COUNT]; variances.len()], variances.iter().sum::<f64>());
    for draw in 0..DRAW_COUNT {
        let mut rng = Rng::new(0, draw);
        let mut excess: Vec<_> = variances
            .iter()
            .map(|variance| variance.sqrt() * [-1.0, 1.0][rng.next_below(2)])
            .collect();
        // The total number of rows has no error.
        let total = excess.iter().sum::<f64>() / total_variance.max(1.0);
        excess.iter_mut().zip(variances).for_each(|(excess, variance)| *excess -= total * variance);
        errors
            .iter_mut()
            .zip(laplacian.solve(&excess))
            .for_each(|(errors, error)| errors[draw] = error);
    }
    Ok(errors)
}

/// The alternatives of all rows, in order of reduced cost.
fn collect_alternatives(graph: &Graph, prices: &[f64]) -> Result<Vec<Alternative>> {
    let mut alternatives = Vec::new();
    alternatives.try_reserve(graph.edges.len())?;
    for row in graph.rows.iter().filter(|row| row.supply > 0) {
        let edges = &graph.edges[row.span()];
        let TwoSmallest { index, min, .. } = TwoSmallest::find(edges, prices);
        alternatives.extend(edges.iter().filter(|edge| edge.head != edges[index].head).map(
            |edge| Alternative {
                reduced_cost: edge.cost + prices[edge.head as usize] - min,
                ends: [edges[index].head, edge.head],
                supply: row.supply as f64,
            },
        ));
    }
    alternatives.sort_unstable_by_key(|alternative| alternative.reduced_cost.to_bits());
    Ok(alternatives)
}

/// Finds margins under which every cut has enough edges for the rows that may have to cross it.
///
/// Cuts come from Borůvka-style clustering. In each round, every cluster of categories finds the
/// reduced cost below which its boundary has enough edges, and merges with a neighbor. A pair gets
/// the largest such margin of any cluster that separated it. No scale of the costs is assumed, so
/// nearly equal categories get tiny margins among themselves and ordinary ones toward the others.
fn estimate_cut_margins(
    alternatives: &[Alternative],
    uncertainty: &Uncertainty,
) -> Result<PairTable> {
    let Uncertainty { variances, is_unconstrained, deviations } = uncertainty;
    let mut alternatives = try_collect(alternatives.iter().copied())?;
    let (category_count, total_variance) = (variances.len(), variances.iter().sum::<f64>());
    let mut clusters = Clusters {
        roots: (0..category_count).collect(),
        members: (0..category_count).map(|j| vec![j]).collect(),
        category_margins: vec![0.0; category_count],
        pair_margins: PairTable::from_fn(category_count, |_, _| 0.0)?,
    };
    let mut unconstrained = (0..category_count).filter(|&j| is_unconstrained[j]);
    if let Some(first) = unconstrained.next() {
        unconstrained.for_each(|j| _ = clusters.merge(first, j));
    }
    loop {
        let get_required_supply = |members: &Vec<usize>| {
            let variance = members.iter().map(|&j| variances[j]).sum::<f64>();
            let variance = variance * (1.0 - variance / total_variance.max(1.0));
            deviations * variance.max(1.0).sqrt()
        };
        let mut required: Vec<_> = clusters.members.iter().map(get_required_supply).collect();
        // For each cluster, the last edge that it needs, as a reduced cost and a neighbor.
        let mut last_edges = vec![None; category_count];
        alternatives.retain(|&Alternative { reduced_cost, ends, supply }| {
            let [a, b] = ends.map(|j| clusters.roots[j as usize]);
            for (root, neighbor) in [(a, b), (b, a)] {
                if (required[root] > 0.0) & (a != b) {
                    (required[root], last_edges[root]) =
                        (required[root] - supply, Some((reduced_cost, neighbor)));
                }
            }
            a != b
        });
        for (j, margin) in clusters.category_margins.iter_mut().enumerate() {
            // The unconstrained categories have no price to be uncertain about.
            if !is_unconstrained[j] {
                *margin = margin.max(
                    last_edges[clusters.roots[j]].map_or(0.0, |(reduced_cost, _)| reduced_cost),
                );
            }
        }
        let mut has_merged = false;
        for (root, last_edge) in last_edges.into_iter().enumerate() {
            has_merged |= last_edge.is_some_and(|(_, neighbor)| clusters.merge(root, neighbor));
        }
        if !has_merged {
            return Ok(clusters.pair_margins);
        }
    }
}

/// Disjoint sets of categories.
struct Clusters {
    roots: Vec<usize>,
    /// The categories of each root.
    members: Vec<Vec<usize>>,
    /// The largest margin of any cluster that the category has been in.
    category_margins: Vec<f64>,
    /// Zero until the two categories are in one cluster.
    pair_margins: PairTable,
}

impl Clusters {
    /// Merges the clusters of two categories, and returns whether those were different.
    fn merge(&mut self, first: usize, second: usize) -> bool {
        let (root, other) = (self.roots[first], self.roots[second]);
        if root == other {
            return false;
        }
        let moved = std::mem::take(&mut self.members[other]);
        for &b in &moved {
            self.roots[b] = root;
            for &a in &self.members[root] {
                let margin = self.category_margins[a].max(self.category_margins[b]);
                (self.pair_margins[a][b], self.pair_margins[b][a]) = (margin, margin);
            }
        }
        self.members[root].extend(moved);
        true
    }
}
