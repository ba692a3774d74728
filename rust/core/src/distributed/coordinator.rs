//! The coordinator's side of a pass: one request out, one merged response back.

use super::messages::{
    ChunkChecksum, LabelPlan, Request, Response, Task, TaskResult, UNEXPECTED_RESULT, decode,
    encode,
};
use super::{Message, Problem};
use crate::certificate::infeasibility::CutCounts;
use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Recorder};
use crate::model::problem::check_length;
use crate::network::summary::SharedLimits;
use crate::screening::Filter;
use crate::verify::minima::ReassignmentMinima;
use crate::{Error, Result, Runtime, Settings, Verdict};

pub(super) struct Coordinator<'a> {
    problem: &'a Problem<'a>,
    /// The factor by which the chunks turn entries into costs.
    pub scale: f64,
    /// Those of the last pass.
    checksums: Vec<ChunkChecksum>,
}

impl<'a> Coordinator<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Result<Self> {
        check_length("upper", problem.upper.len(), problem.lower.len())?;
        Ok(Self {
            problem,
            scale: if problem.maximize { -1.0 } else { 1.0 },
            checksums: Vec::new(),
        })
    }

    /// Runs the same `task` on every chunk.
    pub fn run_pass(&mut self, task: Task) -> Result<TaskResult> {
        self.run_tasks([task])
    }

    /// Runs one task for each chunk, or one for all, and fails if a chunk has changed since the last pass.
    fn run_tasks(&mut self, tasks: impl IntoIterator<Item = Task>) -> Result<TaskResult> {
        let requests = tasks.into_iter().map(|task| encode(&Request { scale: self.scale, task }));
        let Response { checksums, result } =
            decode(&self.problem.executor.map_reduce(requests.collect::<Result<_>>()?)?)?;
        let row_count = checksums.iter().map(|checksum| checksum.row_count).sum();
        check_length("the chunks", row_count, self.problem.row_count)?;
        checksums
            .iter()
            .zip(&self.checksums)
            .try_for_each(|(now, earlier)| now.check_unchanged(earlier))?;
        self.checksums = checksums;
        match result {
            TaskResult::Overflow => Err(Error::Overflow),
            TaskResult::EmptyRow => {
                let column_count = self.problem.lower.len() + usize::from(self.problem.has_reject);
                Err(self.count_cut(&vec![false; column_count])?.into_empty_rows_error())
            }
            result => Ok(result),
        }
    }

    /// The plan of each chunk, after a scan with `filter`. `moves` must be in order of row.
    pub fn build_label_plans(
        &self,
        filter: &Filter,
        mut moves: &[(usize, usize)],
    ) -> Result<Vec<Message>> {
        let build_plan = |&checksum: &ChunkChecksum| {
            let len =
                moves.partition_point(|&(row, _)| row < checksum.row_offset + checksum.row_count);
            let moves = moves.split_off(..len).unwrap_or_default().to_vec();
            encode(&LabelPlan {
                scale: self.scale,
                prices: filter.prices.clone(),
                noise: filter.noise,
                checksum,
                moves,
            })
        };
        self.checksums.iter().map(build_plan).collect()
    }

    /// The cheapest moves of the labels that `tasks` scan.
    pub fn scan_labels(
        &mut self,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Result<ReassignmentMinima> {
        match self.run_tasks(tasks)? {
            TaskResult::Verify(minima) => Ok(minima),
            _ => Err(UNEXPECTED_RESULT),
        }
    }

    /// Counts the rows that can go only to the columns in `cut`.
    pub fn count_cut(&mut self, cut: &[bool]) -> Result<CutCounts> {
        match self.run_pass(Task::CountCut { cut: cut.to_vec() })? {
            TaskResult::CountCut(counts) => Ok(counts),
            _ => Err(UNEXPECTED_RESULT),
        }
    }
}

/// Verifies the labels that come with the chunks, in one pass.
pub fn verify(problem: &Problem, runtime: Runtime) -> Result<Verdict> {
    let Problem { row_count, lower, upper, has_reject, .. } = *problem;
    let minima = Coordinator::new(problem)?.scan_labels([Task::Verify])?;
    if let Some(network) = &problem.network {
        let (settings, recorder) =
            (&Settings { runtime, ..Settings::default() }, &Recorder::default());
        let mut limits = SharedLimits::new(network, row_count, 1.0)?;
        return Ok(limits.verify_labels(&minima, Context::new(settings, recorder))?.verdict);
    }
    let verdict = minima.check_optimality(lower, upper, runtime)?;
    if verdict.is_feasible() {
        CountBounds::new(row_count, lower, upper, has_reject)?;
    }
    Ok(verdict)
}
