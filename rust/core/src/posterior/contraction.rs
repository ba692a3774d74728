//! The part of a problem that the expansion cannot solve.
//!
//! Categories that exchange many uncertain rows form a *cluster*, within which the counts have little
//! effect on any one row. Each cluster becomes one category, negligible pairs and certain rows are
//! removed, and what remains splits into independent components.

use super::lattice::Lattice;
use super::require_total_weight;
use super::saddlepoint::Expansion;
use super::scaling::Scaling;
use crate::runtime::{InterruptPoller, try_vec};
use crate::{Result, Runtime};

/// An upper bound on the error of a contraction, over the resistance within its clusters times the
/// variance of an edge. It was measured against exact posteriors, with a margin.
const CONTRACTION_ERROR_FACTOR: f64 = 0.4;
/// The removed pairs have at most this total probability.
const MAX_REMOVED_MASS: f64 = 1e-7;
/// An upper bound on the error from removing pairs, over their probability.
const REMOVAL_ERROR_FACTOR: f64 = 8.0;

/// A pair that is kept.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// An index into [`Component::clusters`].
    pub column: usize,
    pub probability: f64,
}

/// A connected problem, in which each row has at least two edges.
#[derive(Default)]
pub(super) struct Component {
    /// The first category of each cluster, which identifies it.
    pub clusters: Vec<usize>,
    pub counts: Vec<usize>,
    /// The index of each row in the whole problem.
    pub rows: Vec<usize>,
    /// The end of each row's edges.
    ends: Vec<usize>,
    pub edges: Vec<Edge>,
    /// A labeling that meets the counts, as the index of an edge for each row.
    pub initial_edges: Vec<usize>,
}

impl Component {
    pub fn get_edge_range(&self, row: usize) -> std::ops::Range<usize> {
        row.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[row]
    }

    /// Runs the forward pass of `lattice` on the probabilities, and returns them as a matrix.
    pub fn run_forward(&self, lattice: &mut Lattice, runtime: Runtime) -> Result<Vec<f64>> {
        let mut matrix = try_vec(0.0, self.rows.len() * self.counts.len())?;
        for (row, entries) in matrix.chunks_exact_mut(self.counts.len()).enumerate() {
            for edge in &self.edges[self.get_edge_range(row)] {
                entries[edge.column] = edge.probability;
            }
        }
        require_total_weight(lattice.run_forward(&matrix, &self.counts, runtime)?)?;
        Ok(matrix)
    }

    fn push_row(
        &mut self,
        row: usize,
        edges: impl Iterator<Item = Edge>,
        label: usize,
    ) -> Result<()> {
        for edge in edges {
            if edge.column == label {
                self.initial_edges.try_reserve(1)?;
                self.initial_edges.push(self.edges.len());
            }
            self.edges.try_reserve(1)?;
            self.edges.push(edge);
        }
        self.rows.try_reserve(1)?;
        self.ends.try_reserve(1)?;
        self.rows.push(row);
        self.ends.push(self.edges.len());
        self.counts[label] += 1;
        Ok(())
    }
}

/// A partition of the categories.
pub(super) struct Clusters {
    /// The first category of the cluster of each category.
    roots: Vec<usize>,
    /// The largest resistance within a cluster.
    max_resistance: f64,
}

impl Clusters {
    pub fn new_singletons(width: usize) -> Self {
        Self { roots: (0..width).collect(), max_resistance: 0.0 }
    }

    /// Adds each category to the first cluster whose members are all within `max_resistance` of it.
    pub fn new(expansion: &Expansion, max_resistance: f64) -> Self {
        let mut clusters = Self::new_singletons(expansion.width);
        for category in 0..expansion.width {
            let mut resistances = vec![0.0_f64; category];
            for (other, &root) in clusters.roots[..category].iter().enumerate() {
                resistances[root] =
                    resistances[root].max(expansion.get_resistance(other, category));
            }
            let mut roots = (0..category).filter(|&root| clusters.roots[root] == root);
            if let Some(root) = roots.find(|&root| resistances[root] <= max_resistance) {
                clusters.roots[category] = root;
                clusters.max_resistance = clusters.max_resistance.max(resistances[root]);
            }
        }
        clusters
    }

    /// A bound on the error of the contraction, if no edge has a variance above `max_variance`.
    pub fn bound_error(&self, max_variance: f64) -> f64 {
        CONTRACTION_ERROR_FACTOR * self.max_resistance * (max_variance + self.max_resistance)
    }

    /// The variance of each cluster's count, at its root. A contraction keeps at least as many rows.
    pub fn compute_variances(&self, conductances: &[f64]) -> Vec<f64> {
        let mut variances = vec![0.0; self.roots.len()];
        for (row, &root) in conductances.chunks(self.roots.len()).zip(&self.roots) {
            let crossing = row.iter().zip(&self.roots).filter(|(_, other)| **other != root);
            variances[root] += crossing.map(|(conductance, _)| conductance).sum::<f64>();
        }
        variances
    }

    /// Writes the sum of a row's weights over each cluster to `masses`, at its root.
    fn sum_row(&self, weights: impl Iterator<Item = f64>, masses: &mut [f64]) {
        masses.fill(0.0);
        weights.zip(&self.roots).for_each(|(weight, &root)| masses[root] += weight);
    }
}

/// The components of a contracted problem.
pub(super) struct Contraction {
    pub clusters: Clusters,
    pub components: Vec<Component>,
    /// A bound on the error from the pairs that were removed.
    pub removal_error: f64,
}

impl Contraction {
    /// Contracts a scaled problem, of which `labels` is a feasible labeling.
    pub fn new(scaling: &mut Scaling, labels: &[i64], clusters: Clusters) -> Result<Self> {
        let (width, scales) = (scaling.weights.width, scaling.get_scales());
        let roots: Vec<_> = (0..width).filter(|&root| clusters.roots[root] == root).collect();
        let min_probability = MAX_REMOVED_MASS / (labels.len() * roots.len()) as f64;
        let mut poller = InterruptPoller::new(scaling.weights.runtime);
        let mut whole = Component { counts: vec![0; width], ..Component::default() };
        let (mut masses, mut edges, mut removed_mass) = (vec![0.0; width], Vec::new(), 0.0);
        let mut parents: Vec<_> = (0..width).collect();
        for (row, &label) in labels.iter().enumerate() {
            poller.tick(width)?;
            let weights = scaling.weights.iter_row(row).zip(&scales);
            clusters.sum_row(weights.map(|(weight, scale)| *weight * scale), &mut masses);
            let inverse_total = roots.iter().map(|&root| masses[root]).sum::<f64>().recip();
            let label = clusters.roots[label as usize];
            edges.clear();
            for &column in &roots {
                let probability = masses[column] * inverse_total;
                if probability >= min_probability || column == label {
                    edges.push(Edge { column, probability: probability.max(min_probability) });
                } else {
                    removed_mass += probability;
                }
            }
            if edges.len() > 1 {
                for edge in &edges {
                    let root = find_root(&mut parents, edge.column);
                    parents[root] = find_root(&mut parents, label);
                }
                whole.push_row(row, edges.iter().copied(), label)?;
            }
        }
        let components = split_components(&whole, &roots, &mut parents)?;
        Ok(Self { clusters, components, removal_error: REMOVAL_ERROR_FACTOR * removed_mass })
    }

    /// Scales the weights of each row so that its clusters have the probabilities of its edges.
    pub fn update_weights(&self, scaling: &mut Scaling, labels: &[i64]) -> Result<()> {
        let (width, roots) = (scaling.weights.width, &self.clusters.roots);
        let mut poller = InterruptPoller::new(scaling.weights.runtime);
        let (mut masses, mut factors) = (vec![0.0; width], vec![0.0; width]);
        let mut is_certain = try_vec(true, labels.len())?;
        for component in &self.components {
            for (index, &row) in component.rows.iter().enumerate() {
                poller.tick(width)?;
                is_certain[row] = false;
                self.clusters
                    .sum_row(scaling.weights.iter_row(row).map(|weight| *weight), &mut masses);
                factors.fill(0.0);
                for edge in &component.edges[component.get_edge_range(index)] {
                    let root = component.clusters[edge.column];
                    factors[root] = edge.probability / masses[root].max(f64::MIN_POSITIVE);
                }
                let weights = scaling.weights.iter_row(row).zip(roots);
                weights.for_each(|(weight, &root)| *weight *= factors[root]);
            }
        }
        for (row, &label) in labels.iter().enumerate().filter(|&(row, _)| is_certain[row]) {
            poller.tick(width)?;
            let weights = scaling.weights.iter_row(row).zip(roots);
            weights
                .filter(|(_, root)| **root != roots[label as usize])
                .for_each(|(weight, _)| *weight = 0.0);
        }
        let sums = scaling.weights.measure(&vec![1.0; width], false)?.sums;
        scaling.accept_new_weights(sums);
        Ok(())
    }
}

/// Finds the root of a disjoint set, with path halving.
fn find_root(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}

/// Splits `whole`, whose columns are the `roots` of clusters, by the disjoint sets of `parents`.
fn split_components(
    whole: &Component,
    roots: &[usize],
    parents: &mut [usize],
) -> Result<Vec<Component>> {
    let mut components: Vec<_> = parents.iter().map(|_| Component::default()).collect();
    let mut columns = vec![0; parents.len()];
    for &root in roots {
        let component = &mut components[find_root(parents, root)];
        columns[root] = component.clusters.len();
        component.clusters.push(root);
        component.counts.push(0);
    }
    for (index, (&row, &initial_edge)) in whole.rows.iter().zip(&whole.initial_edges).enumerate() {
        let label = whole.edges[initial_edge].column;
        let edges = whole.edges[whole.get_edge_range(index)].iter();
        let edges = edges.map(|&edge| Edge { column: columns[edge.column], ..edge });
        components[find_root(parents, label)].push_row(row, edges, columns[label])?;
    }
    components.retain(|component| !component.rows.is_empty());
    Ok(components)
}
