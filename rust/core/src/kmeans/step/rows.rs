//! All rows, in chunks that do not depend on the number of threads.

use std::sync::Mutex;

use super::chunk::{CHUNK_LEN, Chunk, Summary, Update, raise_to};
use super::frame::{Frame, Offsets};
use super::scan::Scanner;
use crate::kmeans::dataset::Dataset;
use crate::runtime::split_range;
use crate::{Error, Result, Runtime};

/// The work of an update for each row, in units of reading one stored entry, and the number of
/// multiplications that add one unit.
const ROW_COST: (usize, usize) = (8, 64);

pub(super) struct Rows<'a> {
    pub chunks: Vec<Chunk>,
    /// The buffers of the threads, which are kept between updates.
    scanners: Vec<Scanner<'a>>,
    runtime: Runtime<'a>,
}

impl<'a> Rows<'a> {
    /// Rows that are all scanned by the first update.
    pub fn new(dataset: Dataset<'a>, frame: &Frame, runtime: Runtime<'a>) -> Result<Self> {
        let (row_count, dimension) = dataset.points.shape();
        let chunks = split_range(0..row_count, CHUNK_LEN).map(Chunk::new);
        let row_cost = ROW_COST.0 + dimension * dataset.cluster_count() / ROW_COST.1;
        let runtime = runtime.limit_threads(row_count.saturating_mul(row_cost));
        let scanners = (0..runtime.threads)
            .map(|_| Scanner::new(dataset.points, frame, dataset.cluster_count()));
        Ok(Self {
            chunks: chunks.collect::<Result<_>>()?,
            scanners: scanners.collect::<Result<_>>()?,
            runtime,
        })
    }

    /// Applies `update`, and replaces `summary`, which must describe the rows as they are.
    pub fn update(&mut self, update: &Update, summary: &mut Summary) -> Result<()> {
        let (cluster_count, scanners) =
            (update.centers.len(), Mutex::new(self.scanners.iter_mut()));
        let parts = self.runtime.parallel_fold(
            self.chunks.iter_mut(),
            || {
                let scanner = scanners.lock().ok().and_then(|mut scanners| scanners.next());
                Ok((
                    scanner.ok_or(Error::Internal("a thread has no buffers"))?,
                    Summary::new(cluster_count),
                ))
            },
            |(scanner, changes), chunk| chunk.update(update, scanner, changes),
        )?;
        if update.has_moved {
            summary.radii.fill(0.0);
        }
        let (sizes, radii) =
            (std::mem::take(&mut summary.sizes), std::mem::take(&mut summary.radii));
        let unchanged = Summary { sizes, radii, ..Summary::new(cluster_count) };
        *summary = parts.into_iter().map(|(_, changes)| changes).fold(unchanged, Summary::merge);
        Ok(())
    }

    /// Returns the result of `task` for each chunk, in order.
    pub fn map_chunks<T: Default + Send>(
        &mut self,
        task: impl Fn(&mut Chunk) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut results: Vec<_> = self.chunks.iter().map(|_| T::default()).collect();
        self.runtime.parallel_fold(
            self.chunks.iter_mut().zip(&mut results),
            || Ok(()),
            |(), (chunk, result)| task(chunk).map(|value| *result = value),
        )?;
        Ok(results)
    }

    pub fn set_label(&mut self, row: usize, label: usize) {
        self.chunks[row / CHUNK_LEN].labels[row % CHUNK_LEN] = label as u16;
    }

    /// Ends a step. It writes the `labels` of the open rows, and raises `radii` to include them.
    pub fn close_rows(
        &mut self,
        offsets: &Offsets,
        depths: &[f32],
        labels: &mut [i64],
        radii: &mut [f32],
    ) -> Result<()> {
        let parts = self.runtime.parallel_fold(
            self.chunks.iter_mut().zip(labels.chunks_mut(CHUNK_LEN)),
            || Ok(vec![0.0; radii.len()]),
            |radii, (chunk, labels)| {
                chunk.close_rows(offsets, depths, labels, radii);
                Ok(())
            },
        )?;
        for part in parts {
            radii.iter_mut().zip(part).for_each(|(max, radius)| raise_to(max, radius));
        }
        Ok(())
    }
}
