//! From a sample to label plans: screening, with each scan made by the chunks.
//!
//! Chunks cannot be read again one category at a time, so a pruned edge that the flow needs is taken
//! from the sample, with the weight of its stratum. Likewise, if the active rows exceed the memory
//! limit, a weighted subset stands for them. In both cases the flow gives only better prices, for
//! another scan. The counts of the anchors are exact, so each scan cuts the error by a large factor.

use std::ops::ControlFlow::{self, Break, Continue};

use ndarray::ArrayView2;

use super::coordinator::Coordinator;
use super::messages::{ScanResult, Task, TaskResult, UNEXPECTED_RESULT, count_bytes};
use super::{DistributedSolution, MIN_ROWS_PER_CATEGORY, Message, Problem, can_sample, targets};
use crate::certificate::{Duals, Goal, Proposal};
use crate::flow::{FlowStatus, Graph};
use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Recorder, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::network::summary::{SharedLimits, Verification};
use crate::numeric::{hash, tolerance};
use crate::runtime::try_vec;
use crate::screening::{ActiveSet, Filter, Generator, Scan, SolvedSet, Uncertainty, fit_sample};
use crate::simd::PairTable;
use crate::strategy::{self, Optimum, get_initial_prices, retry_on_overflow};
use crate::{Dense, Error, Method, Phase, Result, Settings, Sparse, Strategy, Tuning, Verdict};

const MAX_SAMPLE_ROWS: usize = 1 << 20;
const MIN_SAMPLE_STRIDE: usize = 8;

/// A scan costs far more here than a kept edge, so margins are this much wider than in memory.
const MARGIN_FACTOR: f64 = 1.5;

/// Margins that cover fewer standard deviations would rarely hold.
const MIN_DEVIATIONS: f64 = 4.0;

const MAX_SCANS: usize = 30;

/// Solves a problem for which [`can_sample`] holds. The active rows on the coordinator take at most
/// `memory_limit` bytes, and the sample about half as many.
pub fn solve(
    problem: &Problem,
    settings: &Settings,
    memory_limit: usize,
) -> Result<DistributedSolution> {
    let Problem { row_count, lower, upper, maximize, has_reject, .. } = *problem;
    let mut coordinator = Coordinator::new(problem)?;
    let plain_bounds = match &problem.network {
        Some(network) => SharedLimits::new(network, row_count, 1.0).map(|_| None),
        None => CountBounds::new(row_count, lower, upper, has_reject).map(Some),
    }?;
    let column_count = lower.len() + usize::from(has_reject);
    if settings.method != Method::Auto || !can_sample(row_count, column_count) {
        return Err(Error::Argument("this method or shape cannot be solved in chunks".into()));
    }
    let margin_deviations = MARGIN_FACTOR * settings.tuning.margin_deviations;
    let (tuning, recorder) =
        (&Tuning { margin_deviations, ..*settings.tuning }, &Recorder::default());
    let context = Context { tuning, ..Context::new(settings, recorder) };
    context.record(|stats| stats.strategy = Strategy::Distributed);
    context.enter_phase(Phase::Estimate);

    let sample_rows = (memory_limit / 2 / (column_count * size_of::<f64>())).min(MAX_SAMPLE_ROWS);
    let sample_rows = sample_rows.max(MIN_ROWS_PER_CATEGORY * column_count);
    let stride = row_count.div_ceil(sample_rows).max(MIN_SAMPLE_STRIDE);
    let seed = context.get_seed(Stream::Sample);
    let TaskResult::Sample(entries) = coordinator.run_pass(Task::Sample { stride, seed })? else {
        return Err(UNEXPECTED_RESULT);
    };
    let entries = ArrayView2::from_shape((entries.len() / column_count, column_count), &entries);
    let entries = Dense(entries.map_err(|_| UNEXPECTED_RESULT)?);
    let given = settings.prices.map(|prices| [prices, &[0.0][..usize::from(has_reject)]].concat());
    let (solution, _) = retry_on_overflow(&CostMatrix::new(&entries, maximize), |sample| {
        coordinator.scale = sample.scale;
        let limits = problem
            .network
            .as_ref()
            .map(|network| SharedLimits::new(network, row_count, sample.unit()));
        let mut limits = limits.transpose()?;
        let bounds = match (&plain_bounds, &mut limits) {
            (_, Some(limits)) => {
                CountBounds::exact(limits.estimate_counts(sample, context.nest())?)
            }
            (bounds, None) => bounds.as_ref().ok_or(UNEXPECTED_RESULT)?.tighten().into_owned(),
        };
        let prices = get_initial_prices(sample, given.as_deref())?;
        let filter = fit_sample(sample, &bounds, prices, context.nest())?.filter;
        let coordinator = &mut coordinator;
        let mut solver = Solver {
            coordinator,
            bounds,
            limits,
            is_target_fixed: false,
            sample,
            stride,
            memory_limit,
            context,
        };
        let (optimum, label_plans, prices) = solver.run(filter)?;
        let bounds = plain_bounds.as_ref().unwrap_or(&solver.bounds);
        let mut solution = optimum.into_solution(bounds, lower.len(), sample.scale, recorder);
        solution
            .prices
            .iter_mut()
            .zip(prices)
            .for_each(|(slot, price)| *slot = price / sample.unit());
        Ok(DistributedSolution { solution, label_plans })
    })?;
    Ok(solution)
}

struct Solver<'a, 'p> {
    coordinator: &'a mut Coordinator<'p>,
    /// With `limits`, these are the exact counts that seem best so far.
    bounds: CountBounds,
    limits: Option<SharedLimits>,
    /// Whether noise has misled the choice of those counts, so that only a proof may change them.
    is_target_fixed: bool,
    sample: &'a CostMatrix<'a>,
    stride: usize,
    memory_limit: usize,
    context: Context<'a>,
}

/// The optimal flow on the result of one scan.
struct Round {
    active_set: ActiveSet,
    graph: Graph,
    thresholds: PairTable,
    prices: Vec<f64>,
    /// The largest number of rows that a row of the graph stands for.
    max_supply: i64,
    /// Whether the active rows exceeded the memory limit.
    is_subset: bool,
}

/// An optimum, and the label plan of each chunk.
type Proof = (Optimum, Vec<Message>);

/// Rows, by their index in the whole problem, each with its column.
type Moves = Vec<(usize, usize)>;

impl Solver<'_, '_> {
    /// Returns an optimum, the label plans, and the prices under `limits` if there are those.
    fn run(&mut self, mut filter: Filter) -> Result<(Optimum, Vec<Message>, Vec<f64>)> {
        let mut deviations = self.context.tuning.margin_deviations;
        // Once noise has prevented a proof, the margin within which all edges are needed.
        let mut min_margin = None;
        for scan_index in 0..MAX_SCANS {
            let Round { active_set, graph, thresholds, prices, max_supply, is_subset } =
                self.run_round(&filter, scan_index)?;
            if max_supply > 1 {
                // Unless the memory limit forced a subset, the margins were too narrow for the flow.
                let base = self.context.tuning.margin_deviations;
                deviations = MARGIN_FACTOR * if is_subset { base } else { deviations };
                let refit = |deviations| {
                    let uncertainty =
                        self.estimate_uncertainty(&active_set, &graph, max_supply, deviations);
                    filter.refit(&graph, &thresholds, &prices, &uncertainty, self.context.runtime)
                };
                filter = loop {
                    let next = refit(deviations)?;
                    // The count is an estimate, so it must leave some of the memory unused.
                    if count_bytes(next.count_kept(&graph)) <= self.memory_limit / 8 * 7 {
                        break next;
                    } else if deviations <= MIN_DEVIATIONS {
                        // A subset within wide margins has less error than the sample beyond narrow ones.
                        break refit(base)?;
                    }
                    deviations = (deviations / MARGIN_FACTOR).max(MIN_DEVIATIONS);
                };
                if let Some(margin) = min_margin {
                    filter = filter.widen(|_, _| margin)?;
                }
                continue;
            }
            match self.certify(&active_set, &graph, prices, &filter)? {
                Break((optimum, _)) if !optimum.total.is_finite() => return Err(Error::Overflow),
                Break((mut optimum, plans)) => {
                    let Some(limits) = &mut self.limits else {
                        return Ok((optimum, plans, Vec::new()));
                    };
                    self.context
                        .record_scan(self.bounds.row_count as usize * self.bounds.category_count());
                    let minima = self
                        .coordinator
                        .scan_labels(plans.iter().cloned().map(Task::VerifyPlan))?;
                    let Verification { verdict, counts, prices, penalty } =
                        limits.verify_labels(&minima, self.context.nest())?;
                    if verdict == Verdict::Optimal {
                        optimum.total += penalty;
                        return Ok((optimum, plans, prices));
                    }
                    self.is_target_fixed = matches!(verdict, Verdict::Suboptimal { .. });
                    self.bounds = CountBounds::exact(counts[..optimum.counts.len()].to_vec());
                }
                Continue((prices, radius)) => {
                    let margin = radius.max(4.0 * min_margin.unwrap_or(0.0));
                    filter = Filter::new(&prices, filter.noise, |_, _| margin)?;
                    min_margin = Some(margin);
                }
            }
        }
        Err(Error::MemoryLimitExceeded)
    }

    /// Proves an optimum from a flow that is optimal with noise, or returns the prices without noise
    /// and the margin within which another scan must keep all edges.
    fn certify(
        &mut self,
        active_set: &ActiveSet,
        graph: &Graph,
        prices: Vec<f64>,
        filter: &Filter,
    ) -> Result<ControlFlow<Proof, (Vec<f64>, f64)>> {
        let Self { ref bounds, sample, context, .. } = *self;
        context.enter_phase(Phase::Certify);
        let solved = SolvedSet::new(active_set, graph)?;
        let move_costs = (&solved.bound_direct_moves(context.runtime)?, solved.bound_transits()?);
        let Proposal { counts, total, prices, tight_arcs } =
            solved.build_proposal(move_costs, bounds, &prices, filter.noise.amplitude)?;
        let (mut duals, mut arcs) = (Duals::new(prices), tight_arcs.ok_or(UNEXPECTED_RESULT)?);
        let plans =
            self.coordinator.build_label_plans(filter, &Moves::from_iter(solved.iter_moves()))?;
        if !strategy::accept(
            &mut arcs,
            &mut duals,
            bounds,
            &counts,
            sample.unit(),
            Goal::LabelsAndPrices,
        )? {
            if let Some((optimum, moves)) =
                self.solve_without_noise(active_set, graph, duals.round())?
            {
                return Ok(Break((optimum, self.coordinator.build_label_plans(filter, &moves)?)));
            }
            // The bounds of the moved rows lack allowances, which ties up to rounding need.
            context.record_scan(bounds.row_count as usize * bounds.category_count());
            let tasks = plans.iter().cloned().map(Task::VerifyPlan);
            let [lower, upper] = [&bounds.lower, &bounds.upper]
                .map(|bounds| Vec::from_iter(bounds.iter().map(|&bound| bound as usize)));
            if self.coordinator.scan_labels(tasks)?.check_optimality(
                &lower,
                &upper,
                context.runtime,
            )? != Verdict::Optimal
            {
                return Ok(Continue((duals.round(), arcs.radius)));
            }
        }
        Ok(Break((Optimum { counts, total, duals }, plans)))
    }

    fn run_round(&mut self, filter: &Filter, scan_index: usize) -> Result<Round> {
        let Self { ref mut bounds, sample, stride, memory_limit, context, .. } = *self;
        context.enter_phase(Phase::Scan);
        context.record_scan(bounds.row_count as usize * bounds.category_count());
        let noise = &filter.noise.build_table(sample.width(), 0);
        let anchors = &mut try_vec(0, sample.row_count())?;
        let exact = &Filter { cutoffs: PairTable::new(filter.prices.len())?, ..filter.clone() };
        let sampled = Scan::run(sample, exact, noise, anchors, context.nest().runtime)?.summary;
        // Moves that are too rare for the sample to stand for them are all kept.
        let get_margin = |a: usize, b: usize| match sampled.pruned_costs[a][b] {
            f64::INFINITY => f64::INFINITY,
            _ => filter.get_margin(a, b),
        };
        let filter = Filter::at_prices(filter.prices.clone(), filter.noise, get_margin)?;
        let filter = &Filter { cutoffs: sampled.pruned_costs, ..filter };
        let seed = hash(context.get_seed(Stream::Sample), scan_index);
        let task = Task::Scan { filter: filter.clone(), seed, memory_limit };
        let TaskResult::Scan(ScanResult { summary, active, level, .. }) =
            self.coordinator.run_pass(task)?
        else {
            return Err(UNEXPECTED_RESULT);
        };
        context.enter_phase(Phase::Flow);
        let Scan { summary, parts, thresholds } =
            Scan::new(summary, vec![active], &filter.thresholds, filter.noise.amplitude)?;
        let (mut active_set, mut graph) = ActiveSet::new(summary, parts, 1 << level, sample.scale)?;
        context.record_kept_edges(graph.edges.len());
        let mut generator = Generator::new(
            &mut active_set,
            thresholds,
            (sample, stride as i64),
            noise,
            anchors,
            context,
        );
        let mut prices = filter.prices.clone();
        let status = match &mut self.limits {
            Some(limits) if !self.is_target_fixed => targets::solve_flow(
                limits,
                bounds,
                (&mut generator, &mut graph),
                &mut prices,
                self.coordinator,
                context,
            )?,
            limits => {
                let status = generator.solve(bounds, &mut graph, &mut prices)?;
                if let FlowStatus::Infeasible { cut } = &status {
                    // If all the rows satisfy the cut, the weights of a few are what violates it.
                    if limits.is_none() {
                        self.coordinator.count_cut(cut)?.check(bounds, cut)?;
                    }
                    generator.solve_relaxed(bounds, &mut graph, &mut prices)?;
                }
                status
            }
        };
        let is_exact =
            status == FlowStatus::Optimal && generator.read_counts.iter().all(|&count| count == 0);
        let sample_supply = if is_exact { 1 } else { stride as i64 };
        Ok(Round {
            thresholds: generator.thresholds,
            active_set,
            graph,
            prices,
            max_supply: sample_supply.max(1 << level),
            is_subset: level > 0,
        })
    }

    /// Only the rows that the flow moved contribute sampling error, since the anchors are counted.
    fn estimate_uncertainty(
        &self,
        active_set: &ActiveSet,
        graph: &Graph,
        max_supply: i64,
        deviations: f64,
    ) -> Uncertainty {
        let mut variances = vec![(max_supply as f64).powi(2); self.bounds.category_count()];
        for (supply, anchor, category, amount) in ActiveSet::iter_moves(graph) {
            [anchor, category]
                .into_iter()
                .for_each(|j| variances[j] += supply as f64 * amount as f64);
        }
        // Unlike in a sample, a category that is empty here is known to be so, and needs no margin.
        let counts: Vec<_> =
            active_set.count_rows(graph).iter().map(|&count| count.max(1)).collect();
        let is_unconstrained = self.bounds.find_unconstrained(&counts, &variances, deviations);
        Uncertainty { variances, is_unconstrained, deviations }
    }

    /// Solves the active rows exactly, beside one row for each category that has its cheapest pruned
    /// moves. If none of those rows moves, the result is optimal for the whole problem.
    fn solve_without_noise(
        &self,
        active_set: &ActiveSet,
        graph: &Graph,
        prices: Vec<f64>,
    ) -> Result<Option<(Optimum, Moves)>> {
        let (column_count, scale) = (prices.len(), active_set.scale);
        let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        indices.try_reserve(graph.edges.len() + column_count * column_count)?;
        values.try_reserve(indices.capacity())?;
        let mut push_row = |edges: &mut dyn Iterator<Item = (usize, f64)>| {
            edges.for_each(|(column, entry)| {
                indices.push(column as i32);
                values.push(entry);
            });
            indptr.push(indices.len() as i64);
        };
        // An active row may leave its anchor, and then has no claim to the allowance of that entry.
        let mut max_allowances = vec![0.0; column_count];
        for edge in graph.rows.iter().filter(|row| row.supply > 0).map(|row| row.span().start) {
            let max = &mut max_allowances[graph.edges[edge].head as usize];
            *max = tolerance(active_set.entries[edge] * scale, scale.abs()).max(*max);
        }
        for (j, allowance) in max_allowances.into_iter().enumerate() {
            let entries = active_set.summary.pruned_costs[j][..column_count].iter().enumerate();
            push_row(&mut entries.map(|(column, cost)| {
                (column, if column == j { 0.0 } else { (cost - allowance) / scale })
            }));
        }
        for row in &graph.rows {
            push_row(
                &mut row
                    .span()
                    .map(|edge| (graph.edges[edge].head as usize, active_set.entries[edge])),
            );
        }
        let source = Sparse {
            indptr: &indptr,
            indices: &indices,
            values: &values,
            column_count,
            fill_value: f64::INFINITY * scale,
        };
        let costs = CostMatrix { scale, ..CostMatrix::new(&source, false) };
        let fixed_counts: Vec<_> =
            active_set.count_fixed_rows(graph).iter().map(|count| count - 1).collect();
        let bounds = self.bounds.subtract(&fixed_counts, &Vec::from_iter(0..column_count));
        let mut labels = try_vec(0, costs.row_count())?;
        let mut optimum = strategy::optimize(
            &costs,
            &bounds,
            prices,
            &mut labels,
            Goal::LabelsAndPrices,
            self.context.nest(),
        )?;
        if !labels[..column_count].iter().copied().eq(0..column_count as i64) {
            return Ok(None);
        }
        optimum.counts.iter_mut().zip(fixed_counts).for_each(|(count, fixed)| *count += fixed);
        optimum.total +=
            active_set.summary.fixed_totals.iter().map(|total| total.value()).sum::<f64>();
        let moves = active_set
            .rows
            .iter()
            .zip(&labels[column_count..])
            .map(|(&row, &label)| (row, label as usize));
        Ok(Some((optimum, moves.collect())))
    }
}
