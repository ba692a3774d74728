//! The algorithms of Chewi, Yang, Ghosh, Parekh and Ramchandran (Allerton 2019).
//!
//! Both copy each category once per row that it must take, and match rows to copies one to one by
//! the Hungarian method. The baseline uses every edge; the sparsified algorithm a random few.

mod copies;
mod sampler;

pub use sampler::{DEFAULT_C, degree, sample_graph};

use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Recorder};
use crate::model::cost_matrix::CostMatrix;
use crate::model::problem::check_available_memory;
use crate::runtime::try_vec;
use crate::strategy::{self, retry_on_overflow};
use crate::{
    Error, Method, Phase, Problem, Result, Runtime, Settings, Solution, Strategy, Verdict, verify,
};
use copies::{BYTES_PER_EDGE, match_copies};

/// The minimum-cost perfect matching of one graph.
#[derive(Clone, Debug)]
pub struct Matching {
    /// The category of each row.
    pub labels: Vec<i64>,
    /// The copy of each row.
    pub copies: Vec<i64>,
    /// The sum of the chosen costs.
    pub total: f64,
    /// Whether no labelling of the full problem is better.
    pub is_optimal: bool,
}

/// Runs the Hungarian method on a graph from [`sample_graph`], and verifies the result against all
/// N x k costs. It returns `None` if the problem is feasible but this graph has no perfect matching.
pub fn solve_graph(problem: &Problem, graph: &[u32], runtime: Runtime) -> Result<Option<Matching>> {
    let (costs, bounds) = validate(problem, problem.costs.shape().0)?;
    let (settings, recorder) = (&Settings { runtime, ..Settings::default() }, &Recorder::default());
    strategy::solve(problem, settings, &mut try_vec(0, costs.row_count())?)?;
    match_and_verify(problem, &costs, &bounds, Some(graph), Context::new(settings, recorder))
}

/// Solves by the method of the paper that `settings` names.
pub(crate) fn solve(
    problem: &Problem,
    settings: &Settings,
    labels: &mut [i64],
) -> Result<Solution> {
    solve_with_constant(DEFAULT_C, problem, settings, labels).map(|(solution, _)| solution)
}

/// Draws graphs, each with twice the constant `c` of the last, until one holds an optimum.
/// It also returns the number of draws.
fn solve_with_constant(
    mut c: f64,
    problem: &Problem,
    settings: &Settings,
    labels: &mut [i64],
) -> Result<(Solution, u64)> {
    let ((costs, bounds), recorder) = (validate(problem, labels.len())?, &Recorder::default());
    let (context, counts, mut draw_count) = (Context::new(settings, recorder), problem.lower, 0);
    let is_dense = settings.method == Method::Dense;
    let get_degrees = |c| {
        counts
            .iter()
            .map(|&count| if is_dense { count } else { degree(count, c) })
            .collect::<Vec<_>>()
    };
    check_memory(labels.len(), get_degrees(c).iter().sum(), BYTES_PER_EDGE)?;
    // An infeasible problem would be drawn again and again, so it is detected on the N x k costs.
    // That also gives prices for the categories, which prove every optimum. Those of the copies
    // would not do: they can violate a missing edge even at an optimum.
    context.enter_phase(Phase::Certify);
    let reference = strategy::solve(problem, settings, labels)?;
    loop {
        let (degrees, seed) = (get_degrees(c), settings.seed.wrapping_add(draw_count));
        let draw_graph = || sample_graph(labels.len(), counts, &degrees, seed, settings.runtime);
        let graph = (degrees != counts).then(draw_graph).transpose()?;
        draw_count += 1;
        match match_and_verify(problem, &costs, &bounds, graph.as_deref(), context)? {
            Some(matching) if matching.is_optimal => {
                labels.copy_from_slice(&matching.labels);
                let strategy =
                    if is_dense { Strategy::PaperDense } else { Strategy::PaperSparsified };
                context.record(|stats| stats.strategy = strategy);
                return Ok((
                    Solution { total: matching.total, stats: recorder.finish(), ..reference },
                    draw_count,
                ));
            }
            _ if graph.is_none() => {
                return Err(Error::Internal("the complete graph gave no optimum"));
            }
            _ => c *= 2.0,
        }
    }
}

fn validate<'a>(
    problem: &Problem<'a>,
    label_count: usize,
) -> Result<(CostMatrix<'a>, CountBounds)> {
    let (costs, bounds) = problem.validate(label_count)?;
    if bounds.has_slack() { Err(Error::ExactCountsRequired) } else { Ok((costs, bounds)) }
}

/// Matches on `graph`, or on the complete graph, and verifies the result over the k categories.
fn match_and_verify(
    problem: &Problem,
    costs: &CostMatrix,
    bounds: &CountBounds,
    graph: Option<&[u32]>,
    context: Context,
) -> Result<Option<Matching>> {
    context.enter_phase(Phase::Flow);
    context.record_scan(costs.entry_count());
    let (matching, scale) =
        retry_on_overflow(costs, |costs| match_copies(costs, bounds, graph, context))?;
    let Some(matching) = matching else { return Ok(None) };
    context.enter_phase(Phase::Certify);
    let is_optimal = verify(problem, &matching.labels, context.runtime)? == Verdict::Optimal;
    Ok(Some(Matching { total: matching.total / scale + 0.0, is_optimal, ..matching }))
}

/// The number of edges of a graph, if there is enough memory for them.
fn check_memory(rows: usize, degree: usize, bytes_per_edge: usize) -> Result<usize> {
    let edges = rows as u128 * degree as u128;
    // One request for the whole, since a system that overcommits grants each part and fails later.
    let fits = edges < u128::from(u32::MAX)
        && check_available_memory((edges as usize).saturating_mul(bytes_per_edge)).is_ok();
    if fits { Ok(edges as usize) } else { Err(build_size_error(edges)) }
}

fn build_size_error(edges: u128) -> Error {
    Error::GraphTooLarge { edge_count: edges }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::Dense;

    #[test]
    fn graph_without_an_optimum_is_redrawn() {
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let matrix =
            Array2::from_shape_simple_fn((400, 4), || f64::from(rng.random_range(0..1_000_000)));
        let (source, counts, mut labels) = (Dense(matrix.view()), [100; 4], [0; 400]);
        let problem = Problem::new(&source, &counts);
        let best = crate::solve(&problem, &Settings::default(), &mut labels).unwrap().total;

        let settings = Settings { method: Method::Sparsified, ..Settings::default() };
        let (optimum, draws) = solve_with_constant(0.2, &problem, &settings, &mut labels).unwrap();
        assert!(draws > 2);
        assert_eq!(optimum.total, best);
        assert_eq!(
            labels.iter().enumerate().map(|(row, &j)| matrix[[row, j as usize]]).sum::<f64>(),
            best
        );
    }
}
