//! A worker's side: one chunk handles requests, and in the end labels its rows.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use twox_hash::XxHash3_64;

use super::Message;
use super::messages::{
    ChunkChecksum, LabelPlan, Request, Response, ScanResult, Task, TaskResult, decode, encode,
};
use crate::certificate::infeasibility::{CutCounts, check_rows};
use crate::model::cost_matrix::{CostMatrix, draw_from_stratum};
use crate::model::problem::{check_length, check_reject_length};
use crate::numeric::hash;
use crate::runtime::{split_range, try_vec};
use crate::screening::{ActiveRows, Filter, Scan};
use crate::verify::count_labels;
use crate::verify::minima::ReassignmentMinima;
use crate::{Error, Result, RowSelection, Runtime, Source};

/// Consecutive rows of a [`Problem`](super::Problem). Errors name a row by its index in the whole.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    /// The number of rows before these.
    pub row_offset: usize,
    /// Their costs, which must be the same on every read.
    pub costs: &'a dyn Source,
    /// The cost of rejecting a row, if that is allowed: one value, or one for each row.
    pub reject: Option<&'a [f64]>,
}

impl Chunk<'_> {
    /// Executes a request and returns the response. Only [`verify`](super::verify) needs `labels`.
    pub fn handle_request(
        &self,
        request: &[u8],
        labels: &[i64],
        runtime: Runtime,
    ) -> Result<Message> {
        let (Request { scale, task }, reader) = (decode(request)?, ChecksumReader::new(*self)?);
        let reads_all =
            !(matches!(task, Task::Sample { .. }) && self.costs.requires_calling_thread());
        let result = match self.execute_task(task, &reader.get_costs(scale), labels, runtime) {
            Err(Error::Overflow) => TaskResult::Overflow,
            Err(error) if error.is_empty_rows() => TaskResult::EmptyRow,
            result => result.map_err(|error| error.shifted(self.row_offset))?,
        };
        let is_complete =
            reads_all && !matches!(result, TaskResult::Overflow | TaskResult::EmptyRow);
        encode(&Response { checksums: vec![reader.get_checksum(is_complete)], result })
    }

    /// Writes each row's label in the optimum that `plan` belongs to.
    pub fn write_labels(&self, plan: &[u8], labels: &mut [i64], runtime: Runtime) -> Result<()> {
        let (plan, reader): (LabelPlan, _) = (decode(plan)?, ChecksumReader::new(*self)?);
        let costs = &reader.get_costs(plan.scale);
        check_length("labels", labels.len(), costs.row_count())?;
        let filter = Filter::at_prices(plan.prices, plan.noise, |_, _| f64::NEG_INFINITY)?;
        self.scan(costs, &Filter { cutoffs: filter.thresholds.clone(), ..filter }, labels, runtime)
            .map_err(|error| error.shifted(self.row_offset))?;
        reader.get_checksum(true).check_unchanged(&plan.checksum)?;
        plan.moves.iter().for_each(|&(row, column)| labels[row - self.row_offset] = column as i64);
        costs.mark_rejected(labels);
        Ok(())
    }

    fn execute_task(
        &self,
        task: Task,
        costs: &CostMatrix,
        labels: &[i64],
        runtime: Runtime,
    ) -> Result<TaskResult> {
        Ok(match task {
            Task::Sample { stride, seed } => {
                let sample =
                    self.read_sample(&CostMatrix { source: self.costs, ..*costs }, stride, seed)?;
                // The checksum is worth a read of the chunk, but not the calls into an interpreter.
                if !self.costs.requires_calling_thread() {
                    let mut scratch = Vec::new();
                    for rows in split_range(0..costs.row_count(), costs.block_row_count()) {
                        costs.read_block(rows, &mut scratch)?;
                    }
                }
                TaskResult::Sample(sample)
            }
            Task::Scan { filter, seed, memory_limit } => {
                let Scan { summary, parts, .. } =
                    self.scan(costs, &filter, &mut try_vec(0, costs.row_count())?, runtime)?;
                let mut result = ScanResult {
                    summary,
                    active: ActiveRows::default(),
                    level: 0,
                    seed,
                    memory_limit,
                };
                parts.into_iter().try_for_each(|part| result.extend(&part, self.row_offset))?;
                TaskResult::Scan(result)
            }
            Task::CountCut { cut } => TaskResult::CountCut(
                CutCounts::count(costs, &cut, runtime)?.shift_rows(self.row_offset),
            ),
            Task::VerifyPlan(plan) => {
                let labels = &mut try_vec(0, costs.row_count())?;
                self.write_labels(&plan, labels, runtime)?;
                self.execute_task(Task::Verify, costs, labels, runtime)?
            }
            Task::Verify => {
                check_length("labels", labels.len(), costs.row_count())?;
                let counts = count_labels(labels, self.costs.shape().1)?;
                TaskResult::Verify(
                    ReassignmentMinima::scan(costs, labels, counts, runtime)?
                        .shift_rows(self.row_offset),
                )
            }
        })
    }

    fn scan(
        &self,
        costs: &CostMatrix,
        filter: &Filter,
        labels: &mut [i64],
        runtime: Runtime,
    ) -> Result<Scan> {
        Scan::run(
            costs,
            filter,
            &filter.noise.build_table(costs.width(), self.row_offset),
            labels,
            runtime,
        )
    }

    /// This chunk's part of a sample that has one row from each stratum of the whole problem.
    fn read_sample(&self, costs: &CostMatrix, stride: usize, seed: u64) -> Result<Vec<f64>> {
        let chunk_rows = self.row_offset..self.row_offset + costs.row_count();
        let rows: Vec<_> = (chunk_rows.start / stride..chunk_rows.end.div_ceil(stride))
            .map(|stratum| draw_from_stratum(stratum, stride, seed))
            .filter(|row| chunk_rows.contains(row))
            .map(|row| row - chunk_rows.start)
            .collect();
        let costs = CostMatrix { sample: Some(&rows), ..*costs };
        let (mut entries, mut scratch) = (Vec::new(), Vec::new());
        entries.try_reserve_exact(rows.len() * costs.column_count())?;
        check_rows(&costs, 0..rows.len())?;
        for rows in split_range(0..rows.len(), costs.block_row_count()) {
            let len = rows.len() * costs.column_count();
            entries.extend_from_slice(costs.read_block(rows, &mut scratch)?.row(0, len));
        }
        Ok(entries)
    }
}

/// A chunk's costs, hashed as they are read. Every pass reads the same blocks, once each.
struct ChecksumReader<'a> {
    chunk: Chunk<'a>,
    hash_sum: AtomicU64,
}

impl<'a> ChecksumReader<'a> {
    fn new(chunk: Chunk<'a>) -> Result<Self> {
        check_reject_length(chunk.reject, chunk.costs.shape().0)?;
        // One value and an array of copies of it are the same input.
        let runs = chunk.reject.unwrap_or_default().chunk_by(|a, b| a.to_bits() == b.to_bits());
        let (reject_hash, _) = runs
            .fold((0, 0), |(sum, row), run| (hash(sum ^ run[0].to_bits(), row), row + run.len()));
        Ok(Self {
            chunk,
            hash_sum: if chunk.costs.shape().0 == 0 { 0 } else { reject_hash }.into(),
        })
    }

    fn get_costs(&self, scale: f64) -> CostMatrix<'_> {
        CostMatrix { reject: self.chunk.reject, scale, ..CostMatrix::new(self, false) }
    }

    fn get_checksum(&self, is_complete: bool) -> ChunkChecksum {
        let hash = is_complete.then(|| self.hash_sum.load(Ordering::Relaxed));
        ChunkChecksum { row_offset: self.chunk.row_offset, row_count: self.shape().0, hash }
    }
}

impl Source for ChecksumReader<'_> {
    fn shape(&self) -> (usize, usize) {
        self.chunk.costs.shape()
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        self.chunk.costs.read_rows(rows.clone(), out, stride)?;
        if let RowSelection::Range(range) = rows {
            // The gaps between the rows hold values of earlier blocks.
            if stride > self.shape().1 {
                out.chunks_mut(stride).for_each(|row| row[self.shape().1..].fill(0.0));
            }
            let block_hash = hash(XxHash3_64::oneshot(bytemuck::cast_slice(out)), range.start);
            self.hash_sum.fetch_add(block_hash, Ordering::Relaxed);
        }
        Ok(())
    }

    fn get_row_major_addresses(&self) -> Option<Range<usize>> {
        self.chunk.costs.get_row_major_addresses()
    }

    fn min_block_row_count(&self) -> usize {
        self.chunk.costs.min_block_row_count()
    }

    fn requires_calling_thread(&self) -> bool {
        self.chunk.costs.requires_calling_thread()
    }
}
