//! The restricted problem: the rows near a boundary, with exact distances to the clusters beyond it.

use super::centers::Centers;
use super::chunk::{Choice, Chunk, OpenRow};
use super::frame::Offsets;
use super::heavy::HeavyRow;
use super::rows::Rows;
use super::scan::LIST_LEN;
use crate::certificate::{Duals, Goal, TightArcs};
use crate::flow::{Edge, FlowStatus, Graph, RestrictedProblem};
use crate::kmeans::dataset::{Dataset, Split};
use crate::kmeans::distances::SquaredDistances;
use crate::model::context::{Context, Recorder};
use crate::numeric::TOLERANCE;
use crate::runtime::try_vec;
use crate::runtime::work_limit::WorkLimit;
use crate::simd::dispatch_any_width;
use crate::strategy::accept;
use crate::{Result, RowSelection, Runtime, Settings, Source};

/// An open row that lacks edges in the graph.
struct Extension {
    /// The index among the open rows of its chunk.
    position: usize,
    row: usize,
    /// Whether it is not in the graph yet. Then its first edge leads to its label.
    is_new_row: bool,
    /// The index of its edges among those of the chunk.
    edges: std::ops::Range<usize>,
}

/// The edges to add to the graph for one chunk, as `(cluster, cost)`.
#[derive(Default)]
pub(super) struct MissingEdges {
    extensions: Vec<Extension>,
    edges: Vec<(usize, f64)>,
    /// Whether one of them may be as cheap as every edge that its row has.
    pub is_required: bool,
    /// The number of rows whose distances to all centers had to be computed exactly.
    pub unresolved_count: usize,
}

/// The criteria for the edges of the graph.
#[derive(Clone, Copy)]
pub(super) struct Selection<'a> {
    pub centers: &'a Centers,
    pub offsets: &'a Offsets,
    /// A row has an edge across each boundary that is nearer than the width of its cluster.
    pub widths: &'a [f32],
}

pub(super) struct Restricted<'a> {
    /// Its heavy rows have no supply. They are part of the graph from the start, with all their edges.
    dataset: Dataset<'a>,
    distances: SquaredDistances<'a>,
    /// The factor from distances to costs.
    unit: f64,
    graph: Graph,
    /// The row of the dataset for each row of the graph. The solver adds rows without supply.
    rows: Vec<usize>,
    /// The sizes of the clusters without the rows of the graph. It is empty before the first round.
    fixed_sizes: Vec<i64>,
    runtime: Runtime<'a>,
}

impl<'a> Restricted<'a> {
    pub fn new(
        dataset: Dataset<'a>,
        heavy_rows: &[HeavyRow],
        centers: &Centers,
        unit: f64,
        runtime: Runtime<'a>,
    ) -> Result<Self> {
        let distances = SquaredDistances::new(dataset.points, centers.coordinates.view())?;
        let (mut graph, fixed_sizes) = (Graph::default(), Vec::new());
        graph.reserve(heavy_rows.len(), heavy_rows.len() * centers.len())?;
        heavy_rows
            .iter()
            .for_each(|heavy| graph.push(heavy.supply, heavy.costs.iter().copied().enumerate()));
        let rows = heavy_rows.iter().map(|heavy| heavy.row).collect();
        Ok(Self { dataset, distances, unit, graph, rows, fixed_sizes, runtime })
    }

    /// Finds the edges of `selection` that the graph lacks. A row outside the graph counts as having
    /// one edge, to its label. Before the first solve, that label becomes its cheapest cluster.
    pub fn find_missing_edges(
        &self,
        chunk: &mut Chunk,
        selection: Selection,
    ) -> Result<MissingEdges> {
        let Selection { centers, offsets, widths } = selection;
        let (mut missing, mut clusters, mut costs) =
            (MissingEdges::default(), Vec::new(), Vec::new());
        for (position, open) in chunk.open_rows.iter().enumerate() {
            let (row, Choice { first, depth, gap, .. }) =
                (chunk.start + usize::from(open.index), open.choice);
            let label = &mut chunk.labels[usize::from(open.index)];
            if self.fixed_sizes.is_empty() {
                *label = first;
            }
            let (label, first) = (usize::from(*label), usize::from(first));
            let is_in_graph = open.graph_row != OpenRow::NOT_IN_GRAPH;
            if (gap > 0.0) & (depth > widths[first]) & (label == first) & !is_in_graph
                || self.dataset.get_supply(row) == 0
            {
                continue;
            }
            // Each selected cluster, and whether it may be the cheapest.
            clusters.clear();
            let candidates = &open.candidates;
            let mut values = [0.0; LIST_LEN];
            let mut min = f32::INFINITY;
            for (index, value) in values.iter_mut().enumerate() {
                *value = candidates.compute_value(index, offsets);
                min = min.min(*value);
            }
            let tolerance = offsets.get_tolerance(candidates.squared_norm, first);
            if candidates.unlisted_gap + (values[0] - min) > tolerance {
                for (&cluster, value) in candidates.clusters.iter().zip(values) {
                    let (cluster, gap) = (usize::from(cluster), (value - min) - tolerance);
                    if gap <= widths[first] * centers.get_gradient(first, cluster) {
                        clusters.push((cluster, gap <= 0.0));
                    }
                }
            } else {
                missing.unresolved_count += 1;
                self.select_from_exact_row(row, selection, &mut costs, &mut clusters)?;
            }
            if !is_in_graph && matches!(clusters[..], [(only, _)] if only == label) {
                continue;
            }
            let start = missing.edges.len();
            missing.edges.try_reserve(clusters.len() + 1)?;
            let edges = is_in_graph.then(|| self.graph.get_edges(open.graph_row as usize));
            missing.edges.extend(edges.is_none().then_some((label, 0.0)));
            for &(cluster, is_required) in &clusters {
                let is_head = |edge: &Edge| edge.head as usize == cluster;
                if !edges.map_or(cluster == label, |edges| edges.iter().any(is_head)) {
                    missing.edges.push((cluster, 0.0));
                    missing.is_required |= is_required;
                }
            }
            if missing.edges.len() > start {
                missing.extensions.push(Extension {
                    position,
                    row,
                    is_new_row: !is_in_graph,
                    edges: start..missing.edges.len(),
                });
            }
        }
        Ok(missing)
    }

    /// Selects the tied clusters of a row that has more than its list holds, or else its cheapest.
    #[cold]
    fn select_from_exact_row(
        &self,
        row: usize,
        Selection { offsets, .. }: Selection,
        values: &mut Vec<f64>,
        clusters: &mut Vec<(usize, bool)>,
    ) -> Result<()> {
        values.resize(offsets.prices.len(), 0.0);
        self.distances.read_rows(RowSelection::Indices(&[row]), values, offsets.prices.len())?;
        values
            .iter_mut()
            .zip(&offsets.prices)
            .for_each(|(value, price)| *value = *value * self.unit + price);
        let min = values.iter().copied().fold(f64::INFINITY, f64::min);
        let mut threshold = min + 2.0 * offsets.min_gap + TOLERANCE * min.abs();
        let tied = values.iter().enumerate().filter(|&(_, &value)| value <= threshold);
        clusters.extend(tied.map(|(cluster, _)| (cluster, true)));
        while clusters.len() < LIST_LEN.min(values.len()) {
            let others = values.iter().enumerate().filter(|&(_, &value)| value > threshold);
            let Some((cluster, &value)) = others.min_by(|a, b| a.1.total_cmp(b.1)) else { break };
            clusters.push((cluster, false));
            threshold = value;
        }
        Ok(())
    }

    /// Computes the exact costs of the `missing` edges of each chunk.
    pub fn compute_costs(&self, missing: &mut [MissingEdges]) -> Result<()> {
        let (distances, unit) = (&self.distances, self.unit);
        let edge_count = missing.iter().map(|missing| missing.edges.len()).sum::<usize>();
        let runtime = self.runtime.limit_threads(edge_count * 16 * distances.relative_read_cost());
        runtime.parallel_fold(
            missing.iter_mut(),
            || Ok(()),
            |(), MissingEdges { extensions, edges, .. }| {
                extensions.sort_unstable_by_key(|extension| extension.row);
                let rows: Vec<_> = extensions.iter().map(|extension| extension.row).collect();
                distances.for_each_block(RowSelection::Indices(&rows), |start, block| {
                    for (index, extension) in
                        extensions[start..][..block.shape().0].iter().enumerate()
                    {
                        for (cluster, cost) in &mut edges[extension.edges.clone()] {
                            *cost = block.compute_entry(index, *cluster) * unit;
                        }
                    }
                    Ok(())
                })
            },
        )?;
        Ok(())
    }

    /// Of the rows that `missing` adds to the graph, keeps those among the `max_count` cheapest to
    /// move between some pair of clusters at `prices`.
    pub fn keep_cheapest_moves(
        &self,
        missing: &mut [MissingEdges],
        prices: &[f64],
        max_count: usize,
    ) -> Result<()> {
        let mut moves = Vec::new();
        for MissingEdges { extensions, edges, .. } in &*missing {
            moves.try_reserve(edges.len())?;
            for extension in extensions.iter().filter(|extension| extension.is_new_row) {
                let (tail, own_cost) = edges[extension.edges.start];
                for &(head, cost) in &edges[extension.edges.clone()][1..] {
                    let reduced_cost = (cost + prices[head]) - (own_cost + prices[tail]);
                    moves.push(((tail * prices.len() + head) as u32, reduced_cost, extension.row));
                }
            }
        }
        moves.sort_unstable_by_key(|&(pair, ..)| pair);
        let mut is_kept = try_vec(false, self.dataset.row_count())?;
        for moves in moves.chunk_by_mut(|a, b| a.0 == b.0) {
            if moves.len() > max_count {
                moves.select_nth_unstable_by(max_count, |a, b| a.1.total_cmp(&b.1));
            }
            moves.iter().take(max_count).for_each(|&(.., row)| is_kept[row] = true);
        }
        for MissingEdges { extensions, .. } in missing {
            extensions.retain(|extension| !extension.is_new_row || is_kept[extension.row]);
        }
        Ok(())
    }

    /// Adds the `missing` edges of each chunk. The first call needs the `sizes` of the labels.
    pub fn add_edges(
        &mut self,
        rows: &mut Rows,
        missing: Vec<MissingEdges>,
        sizes: &[i64],
    ) -> Result<()> {
        if self.fixed_sizes.is_empty() {
            self.fixed_sizes = sizes.to_vec();
        }
        self.rows.resize(self.graph.rows.len(), 0);
        for (chunk, MissingEdges { extensions, edges, .. }) in rows.chunks.iter_mut().zip(missing) {
            self.rows.try_reserve(extensions.len())?;
            for Extension { position, row, is_new_row, edges: span } in extensions {
                let (graph_row, edges) = (&mut chunk.open_rows[position].graph_row, &edges[span]);
                if !is_new_row {
                    self.graph.extend_row(*graph_row as usize, edges)?;
                    continue;
                }
                *graph_row = self.rows.len() as u32;
                self.graph.reserve(1, edges.len())?;
                self.graph.push(self.dataset.get_supply(row), edges.iter().copied());
                self.fixed_sizes[edges[0].0] -= self.dataset.get_supply(row);
                self.rows.push(row);
            }
        }
        Ok(())
    }

    /// Finds the optimal flow on the graph, from the previous one and from `prices`.
    pub fn solve(&mut self, prices: &mut Vec<f64>) -> Result<FlowStatus> {
        let (recorder, settings) =
            (&Recorder::default(), Settings { runtime: self.runtime, ..Settings::default() });
        let problem = RestrictedProblem {
            bounds: self.dataset.bounds,
            fixed_counts: &self.fixed_sizes,
            work_limit: &WorkLimit::unlimited(),
            context: Context::new(&settings, recorder),
        };
        problem.solve(&mut self.graph, prices)
    }

    /// Proves the flow optimal, given that every missing edge has a reduced cost above `min_gap`.
    /// It returns the sizes and the corrected prices, or `None` if rounding prevents the proof.
    pub fn certify(&self, offsets: &Offsets) -> Result<Option<(Vec<i64>, Vec<f64>)>> {
        let (graph, bounds, unit) = (&self.graph, self.dataset.bounds, self.unit);
        let (mut sizes, mut prices) = (self.fixed_sizes.clone(), offsets.prices.clone());
        for (edge, flow) in graph.edges.iter().zip(&graph.flow) {
            sizes[edge.head as usize] += flow;
        }
        let sink_price = bounds.align_prices(&mut prices, &sizes);
        let increases = prices.iter().zip(&offsets.prices).map(|(new, old)| new - old);
        let mut arcs = TightArcs::for_prices(&prices, usize::MAX);
        arcs.slack = 0.5 * offsets.min_gap - increases.fold(0.0, f64::max);
        dispatch_any_width!(4, layout => { for row in 0..graph.rows.len() {
            for own in graph.iter_assigned(row).map(|edge| graph.edges[edge]) {
                arcs.magnitude = arcs.magnitude.max(own.cost);
                for other in graph.get_edges(row).iter().filter(|edge| edge.head != own.head) {
                    let [own, other] = [own, *other].map(|edge| (edge.head as usize, edge.cost / unit));
                    arcs.add_move(layout, own, other, unit, &prices)?;
                }
            }
        }
        Ok::<_, crate::Error>(())})?;
        prices.push(sink_price);
        let mut duals = Duals::new(prices);
        let is_proven = accept(&mut arcs, &mut duals, bounds, &sizes, unit, Goal::LabelsAndPrices)?;
        let prices = duals.standardize(bounds, &sizes);
        Ok(is_proven.then_some((sizes, prices)))
    }

    /// Labels each row of the graph by its largest amount, and returns the other amounts.
    pub fn write_labels(&self, rows: &mut Rows) -> Result<Vec<Split>> {
        let (graph, mut splits) = (&self.graph, Vec::new());
        for (graph_row, &row) in self.rows.iter().enumerate() {
            let get_cluster = |edge: usize| graph.edges[edge].head as usize;
            let Some(largest) = graph.iter_assigned(graph_row).max_by_key(|&edge| graph.flow[edge])
            else {
                continue;
            };
            rows.set_label(row, get_cluster(largest));
            for edge in graph.iter_assigned(graph_row).filter(|&edge| edge != largest) {
                splits.try_reserve(1)?;
                splits.push(Split { row, cluster: get_cluster(edge), amount: graph.flow[edge] });
            }
        }
        splits.sort_by_key(|split| split.row);
        Ok(splits)
    }
}
