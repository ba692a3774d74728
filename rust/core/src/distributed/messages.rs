//! The messages between the coordinator and the chunks.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Message;
use crate::certificate::infeasibility::CutCounts;
use crate::numeric::hash;
use crate::screening::{ActiveRows, Filter, Noise, Summary};
use crate::verify::minima::ReassignmentMinima;
use crate::{Error, Result};

/// The memory that an active row and an edge take in a response.
const BYTES_PER_ROW: usize = 16;
const BYTES_PER_EDGE: usize = 24;

/// The memory that active rows with their kept edges take.
pub(super) fn count_bytes((row_count, edge_count): (usize, usize)) -> usize {
    row_count * BYTES_PER_ROW + edge_count * BYTES_PER_EDGE
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// The factor that turns entries into costs.
    pub scale: f64,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    /// Returns one row from each stratum of `stride` rows.
    Sample {
        stride: usize,
        seed: u64,
    },
    Scan {
        filter: Filter,
        seed: u64,
        memory_limit: usize,
    },
    CountCut {
        cut: Vec<bool>,
    },
    /// Scans the labels that come with the chunk.
    Verify,
    /// Scans the labels that a [`LabelPlan`] gives.
    VerifyPlan(Message),
}

/// What gives the anchors of the last scan of one chunk, and the rows that leave them.
#[derive(Serialize, Deserialize)]
pub(super) struct LabelPlan {
    pub scale: f64,
    pub prices: Vec<f64>,
    pub noise: Noise,
    pub checksum: ChunkChecksum,
    /// Each row, by its index in the whole problem, with its column.
    pub moves: Vec<(usize, usize)>,
}

/// The rows of a chunk, and a hash of their entries if all of them were read.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ChunkChecksum {
    pub row_offset: usize,
    pub row_count: usize,
    pub hash: Option<u64>,
}

impl ChunkChecksum {
    /// Fails if the chunk has changed since an `earlier` read.
    pub fn check_unchanged(&self, earlier: &Self) -> Result<()> {
        match earlier.hash.zip(self.hash) {
            Some((expected, actual)) if expected != actual => Err(Error::Argument(format!(
                "the chunk of rows {} to {} gave different values on a second read; \
                 make it repeatable, or persist it first",
                self.row_offset,
                self.row_offset + self.row_count.saturating_sub(1)
            ))),
            _ => Ok(()),
        }
    }
}

/// The response of some consecutive chunks.
#[derive(Serialize, Deserialize)]
pub(super) struct Response {
    pub checksums: Vec<ChunkChecksum>,
    pub result: TaskResult,
}

#[derive(Serialize, Deserialize)]
pub(super) enum TaskResult {
    /// Rows of unscaled entries, each with its reject cost last.
    Sample(Vec<f64>),
    Scan(ScanResult),
    CountCut(CutCounts),
    Verify(ReassignmentMinima),
    /// Sums of costs left the range of `f64`.
    Overflow,
    /// Some row is forbidden in every category.
    EmptyRow,
}

/// A scan, with a random subset of its active rows if they do not all fit the memory limit.
#[derive(Serialize, Deserialize)]
pub(super) struct ScanResult {
    pub summary: Summary,
    pub active: ActiveRows,
    /// The subset has the active rows whose hash has at least this many leading zeros.
    pub level: u32,
    pub seed: u64,
    pub memory_limit: usize,
}

impl ScanResult {
    /// Adds the rows of `active` that belong to the subset, and halves that until it fits.
    pub fn extend(&mut self, active: &ActiveRows, row_offset: usize) -> Result<()> {
        self.push_subset(active, row_offset)?;
        while count_bytes((self.active.rows.len(), self.active.edges.len())) > self.memory_limit {
            self.set_level(self.level + 1)?;
        }
        Ok(())
    }

    fn push_subset(&mut self, active: &ActiveRows, row_offset: usize) -> Result<()> {
        let rows = active.iter().map(|(row, edges)| (row_offset + row, edges));
        for (row, edges) in
            rows.filter(|&(row, _)| hash(self.seed, row).leading_zeros() >= self.level)
        {
            self.active.rows.try_reserve(1)?;
            self.active.edges.try_reserve(edges.len())?;
            self.active.rows.push((row, edges.len() as u32));
            self.active.edges.extend_from_slice(edges);
        }
        Ok(())
    }

    fn set_level(&mut self, level: u32) -> Result<()> {
        let active = std::mem::take(&mut self.active);
        self.level = level;
        self.push_subset(&active, 0)
    }
}

impl TaskResult {
    fn merge(self, next: Self) -> Result<Self> {
        Ok(match (self, next) {
            (Self::Overflow, _) | (_, Self::Overflow) => Self::Overflow,
            (Self::EmptyRow, _) | (_, Self::EmptyRow) => Self::EmptyRow,
            (Self::Sample(mut entries), Self::Sample(next)) => {
                entries.try_reserve(next.len())?;
                entries.extend(next);
                Self::Sample(entries)
            }
            (Self::Scan(mut scan), Self::Scan(next)) => {
                scan.summary.merge(&next.summary);
                if next.level > scan.level {
                    scan.set_level(next.level)?;
                }
                scan.extend(&next.active, 0)?;
                Self::Scan(scan)
            }
            (Self::CountCut(counts), Self::CountCut(next)) => Self::CountCut(counts.merge(next)?),
            (Self::Verify(minima), Self::Verify(next)) => Self::Verify(minima.merge(next)),
            _ => return Err(UNEXPECTED_RESULT),
        })
    }
}

pub(super) const UNEXPECTED_RESULT: Error =
    Error::Internal("a response does not match its request");

/// Merges `responses`, which must be in the order of their chunks, into one.
pub fn merge_responses(responses: &[&[u8]]) -> Result<Message> {
    let (first, others) = responses.split_first().ok_or(UNEXPECTED_RESULT)?;
    let merged =
        others.iter().try_fold(decode(first)?, |Response { mut checksums, result }, next| {
            let next: Response = decode(next)?;
            checksums.extend(next.checksums);
            Ok::<_, Error>(Response { checksums, result: result.merge(next.result)? })
        })?;
    encode(&merged)
}

pub(super) fn encode(value: &impl Serialize) -> Result<Message> {
    let (mut message, convert_error) =
        (Vec::new(), |_| Error::Internal("a message cannot be serialized"));
    message.try_reserve_exact(postcard::serialized_size(value).map_err(convert_error)?)?;
    postcard::to_extend(value, &mut message).map_err(convert_error)?;
    Ok(message)
}

pub(super) fn decode<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    postcard::from_bytes(message).map_err(|_| {
        Error::Argument(format!(
            "failed to deserialize a message of {} bytes; all workers must run quotamatch {}",
            message.len(),
            env!("CARGO_PKG_VERSION")
        ))
    })
}
