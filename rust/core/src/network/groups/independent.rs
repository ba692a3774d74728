//! Groups that share no limit, and whose rows take one label each: a batch of plain problems.

use ndarray::ArrayView2;

use super::Partition;
use crate::certificate::{Duals, Goal};
use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Recorder};
use crate::model::cost_matrix::CostMatrix;
use crate::network::refinement::Optimum;
use crate::network::{Flows, Instance};
use crate::numeric::hash;
use crate::runtime::{split_range, try_collect, try_vec};
use crate::source::subset::get_reject_cost;
use crate::{Dense, Error, Result, RowSelection, Runtime, Settings, SolveStats, Source, strategy};

/// The rows of small groups are copied in runs of this many entries. A larger group is read in place.
const RUN_ENTRIES: usize = 1 << 15;

/// Solving a group takes about as long as this many reads of its rows.
const SOLVE_COST: usize = 16;

/// The rows in view of a matrix, `reject` included, as a matrix of their own.
struct Selection<'a>(CostMatrix<'a>);

impl Source for Selection<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.0.row_count(), self.0.column_count())
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        let indices: Vec<_> = rows.iter().map(|row| self.0.get_source_row(row)).collect();
        self.0.source.read_rows(RowSelection::Indices(&indices), out, stride)?;
        if let Some(reject) = self.0.reject {
            for (out, &row) in out.chunks_mut(stride).zip(&indices) {
                out[self.0.column_count() - 1] = get_reject_cost(reject, row);
            }
        }
        Ok(())
    }

    fn relative_read_cost(&self) -> usize {
        self.0.source.relative_read_cost()
    }

    fn requires_calling_thread(&self) -> bool {
        self.0.source.requires_calling_thread()
    }
}

/// The optima of consecutive groups.
#[derive(Default)]
struct Run {
    labels: Vec<i64>,
    costs: Vec<f64>,
    counts: Vec<i64>,
    prices: Vec<f64>,
    stats: SolveStats,
}

/// Returns the optimum, or `None` if the problem is not of this kind or a group has no solution.
pub(crate) fn try_solve(instance: &Instance, context: Context) -> Result<Option<Optimum>> {
    let (tree, rows) = (instance.arcs.tree, &instance.rows);
    let is_free = |node: usize| {
        let is_constant =
            [1, tree.total_supply].map(|flow| tree.get_marginal_cost(node, flow).cost) == [0.0; 2];
        is_constant && tree.lower[node] == 0 && tree.upper[node] > tree.total_supply
    };
    let is_plain = rows.weights.is_none() && rows.width == 1 && rows.count_labels() == rows.len;
    if rows.groups.is_none()
        || !is_plain
        || instance.is_sparse
        || !(tree.columns.start..tree.sink()).all(is_free)
    {
        return Ok(None);
    }
    let (partition, groups) = (&Partition::new(rows)?, try_collect(0..rows.group_count)?);
    let runs = partition.split_runs(&groups, RUN_ENTRIES.div_ceil(tree.column_count));
    let outer = instance.limit_threads(SOLVE_COST * rows.len, context.runtime);
    let is_parallel = runs.len() >= 4 * outer.threads;
    let inner = Runtime { threads: if is_parallel { 1 } else { outer.threads }, ..context.runtime };
    let settings = Settings {
        runtime: inner,
        tuning: context.tuning,
        seed: context.seed.unwrap_or(0),
        ..Settings::default()
    };
    let outer = Runtime { threads: if is_parallel { outer.threads } else { 1 }, ..outer };
    let solve =
        |buffer: &mut Vec<f64>, groups| solve_run(instance, partition, groups, settings, buffer);
    let results = match outer.parallel_map(runs.into_iter(), solve) {
        // The general solver names the rows and the group.
        Err(Error::Infeasible(_) | Error::InvalidCost { .. }) => return Ok(None),
        results => results?,
    };
    let (mut flows, mut members) = (Flows::allocate(rows.len, 1)?, partition.rows.iter());
    for run in &results {
        for ((&label, &cost), &row) in run.labels.iter().zip(&run.costs).zip(members.by_ref()) {
            (flows.labels[row], flows.costs[row]) = (label, cost);
        }
        context.record(|stats| stats.augmentation_count += run.stats.augmentation_count);
    }
    context.record_scan(instance.costs.entry_count());
    context.record(|stats| {
        stats.strategy = results.first().map_or(stats.strategy, |run| run.stats.strategy)
    });
    let counts = try_collect(results.iter().flat_map(|run| run.counts.iter().copied()))?;
    let leaf_prices = results.iter().flat_map(|run| run.prices.iter().copied());
    let prices = try_collect(
        leaf_prices.chain(std::iter::repeat_n(0.0, tree.sink() + 1 - tree.leaf_count)),
    )?;
    Ok(Some(Optimum {
        flows,
        node_flows: tree.accumulate_flows(counts),
        duals: Duals::new(prices),
    }))
}

fn solve_run(
    instance: &Instance,
    partition: &Partition,
    groups: &[usize],
    settings: Settings,
    buffer: &mut Vec<f64>,
) -> Result<Run> {
    let (tree, scale, recorder) = (instance.arcs.tree, instance.costs.scale, &Recorder::default());
    let (column_count, mut run) = (tree.column_count, Run::default());
    for &group in groups {
        let (rows, leaves) =
            (partition.get_rows(group), group * column_count..(group + 1) * column_count);
        let selection = Selection(CostMatrix { sample: Some(rows), ..instance.costs });
        let is_small = rows.len() * column_count <= RUN_ENTRIES;
        buffer.resize(if is_small { rows.len() * column_count } else { 0 }, 0.0);
        selection.read_rows(
            RowSelection::Range(0..buffer.len() / column_count),
            buffer,
            column_count,
        )?;
        let copy = ArrayView2::from_shape((buffer.len() / column_count, column_count), &buffer[..]);
        let copy = Dense(copy.map_err(|_| Error::Internal("a group has the wrong size"))?);
        let costs = &CostMatrix {
            scale,
            ..CostMatrix::new(if is_small { &copy } else { &selection }, false)
        };
        let [lower, upper] = [&tree.lower, &tree.upper].map(|bounds| {
            bounds[leaves.clone()].iter().map(|&bound| bound.min(rows.len() as i64 + 1)).collect()
        });
        let bounds = &CountBounds { row_count: rows.len() as i64, lower, upper, derived: None };
        let seed = hash(settings.seed, group);
        let context = Context {
            is_nested: !run.counts.is_empty(),
            ..Context::new(&Settings { seed, ..settings }, recorder)
        };
        let (start, mut labels) = (run.labels.len(), try_vec(0, rows.len())?);
        let prices = strategy::get_initial_prices(costs, None)?;
        let optimum =
            strategy::optimize(costs, bounds, prices, &mut labels, Goal::LabelsAndPrices, context)?;
        run.labels.append(&mut labels);
        run.prices.extend(optimum.duals.standardize(bounds, &optimum.counts));
        run.counts.extend(optimum.counts);
        let mut scratch = Vec::new();
        for indices in split_range(0..rows.len(), costs.block_row_count()) {
            let labels = run.labels[start..][indices.clone()].iter().enumerate();
            let entries = if is_small {
                &buffer[indices.start * column_count..]
            } else {
                costs.read_block(indices, &mut scratch)?.entries
            };
            run.costs.extend(
                labels
                    .map(|(index, &label)| entries[index * column_count + label as usize] * scale),
            );
        }
    }
    run.stats = recorder.finish();
    Ok(run)
}
