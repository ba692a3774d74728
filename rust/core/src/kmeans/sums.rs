//! The sum of each cluster's points, updated incrementally from the points whose label changed.

use fearless_simd::{Level, dispatch};
use ndarray::Array2;

use super::dataset::{Assignment, Dataset, Split};
use crate::numeric::two_sum;
use crate::runtime::{InterruptPoller, try_vec};
use crate::simd::{WORD, iter_set_bits};
use crate::{Result, RowSelection, Runtime};

/// The number of moved rows from which a task selects its own at a time.
const BLOCK_ROWS: usize = 1024;

/// The approximate number of coordinates per read, chosen to fit in the L1 cache.
const TILE_ENTRIES: usize = 2048;

pub(super) struct ClusterSums<'a> {
    dataset: Dataset<'a>,
    /// The cluster whose sum includes each point, or -1.
    labels: Vec<i32>,
    /// For each cluster, d sums and then their d rounding errors. With this compensation,
    /// removing a point cancels its contribution even if its magnitude dominates the sum.
    totals: Vec<f64>,
}

/// The consecutive clusters that one task sums. Points are added in row order, so the sums do not
/// depend on the thread count.
struct Partition<'a> {
    first_cluster: i64,
    clusters: Vec<&'a mut [f64]>,
}

impl<'a> ClusterSums<'a> {
    pub fn new(dataset: Dataset<'a>) -> Result<Self> {
        let (row_count, dimension) = dataset.points.shape();
        let totals = try_vec(0.0, dataset.cluster_count().saturating_mul(2 * dimension))?;
        Ok(Self { dataset, labels: try_vec(-1, row_count)?, totals })
    }

    /// Moves every point whose label changed to the sum of its cluster in `labels`.
    fn update_labels(&mut self, labels: &[i64], runtime: Runtime) -> Result<()> {
        let (dataset, before) = (self.dataset, &self.labels);
        let dimension = dataset.points.shape().1;
        let moved = &dispatch!(Level::new(), _simd => list_changed_rows(before, labels))?;
        let runtime = runtime.limit_threads(moved.len() * dimension);
        let clusters_per_task = dataset.cluster_count().div_ceil(runtime.threads);
        let partitions = self
            .totals
            .chunks_mut(clusters_per_task * 2 * dimension)
            .zip((0..).step_by(clusters_per_task));
        runtime.parallel_fold(
            partitions,
            || Ok(()),
            |(), (totals, first_cluster)| {
                let mut partition = Partition {
                    first_cluster,
                    clusters: totals.chunks_mut(2 * dimension).collect(),
                };
                dispatch!(Level::new(), _simd => partition.update_sums(dataset, moved, before, labels, runtime))
            },
        )?;
        moved.iter().for_each(|&row| self.labels[row] = labels[row] as i32);
        Ok(())
    }

    /// Sets the center of each nonempty cluster to the mean of its points.
    pub fn write_means(
        &mut self,
        Assignment { labels, splits, sizes, .. }: &Assignment,
        centers: &mut Array2<f64>,
        runtime: Runtime,
    ) -> Result<()> {
        self.update_labels(labels, runtime)?;
        let dimension = centers.ncols();
        let (mut totals, mut point) = (self.totals.clone(), try_vec(0.0, dimension)?);
        let mut all =
            Partition { first_cluster: 0, clusters: totals.chunks_mut(2 * dimension).collect() };
        for &Split { row, cluster, amount } in splits {
            self.dataset.points.read_rows(RowSelection::Indices(&[row]), &mut point, dimension)?;
            all.add_point(labels[row], &point, -amount as f64);
            all.add_point(cluster as i64, &point, amount as f64);
        }
        let clusters = centers.rows_mut().into_iter().zip(totals.chunks(2 * dimension));
        for ((mut center, total), &size) in clusters.zip(sizes).filter(|(_, size)| **size > 0) {
            let (sums, errors) = total.split_at(dimension);
            for ((mean, &sum), &error) in center.iter_mut().zip(sums).zip(errors) {
                *mean = divide_compensated(two_sum(sum, error), size as f64);
            }
        }
        Ok(())
    }
}

/// Compares a word of labels at a time, because a branch would be mispredicted at every change.
#[inline(always)]
fn list_changed_rows(before: &[i32], after: &[i64]) -> Result<Vec<usize>> {
    let mut rows = Vec::new();
    for (word, (before, after)) in before.chunks(WORD).zip(after.chunks(WORD)).enumerate() {
        let mut mask = 0;
        for (index, (&old, &new)) in before.iter().zip(after).enumerate() {
            mask |= u64::from(i64::from(old) != new) << index;
        }
        rows.try_reserve(WORD)?;
        iter_set_bits(mask, word).for_each(|row| rows.push(row));
    }
    Ok(rows)
}

impl Partition<'_> {
    #[inline(always)]
    fn update_sums(
        &mut self,
        dataset: Dataset,
        moved: &[usize],
        before: &[i32],
        after: &[i64],
        runtime: Runtime,
    ) -> Result<()> {
        let dimension = dataset.points.shape().1;
        let tile_row_count = TILE_ENTRIES.div_ceil(dimension);
        let (mut own_rows, mut tile) = ([0; BLOCK_ROWS], try_vec(0.0, tile_row_count * dimension)?);
        let mut poller = InterruptPoller::new(runtime);
        for block in moved.chunks(BLOCK_ROWS) {
            let mut count = 0;
            for &row in block {
                own_rows[count] = row;
                count += usize::from(
                    self.contains_label(before[row].into()) | self.contains_label(after[row]),
                );
            }
            for rows in own_rows[..count].chunks(tile_row_count) {
                poller.tick(rows.len() * dimension)?;
                dataset.points.read_rows(RowSelection::Indices(rows), &mut tile, dimension)?;
                for (&row, point) in rows.iter().zip(tile.chunks_exact(dimension)) {
                    let supply = dataset.get_supply(row) as f64;
                    self.add_point(before[row].into(), point, -supply);
                    self.add_point(after[row], point, supply);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn contains_label(&self, label: i64) -> bool {
        ((label - self.first_cluster) as usize) < self.clusters.len()
    }

    #[inline(always)]
    fn add_point(&mut self, label: i64, point: &[f64], amount: f64) {
        let Some(total) = self.clusters.get_mut((label - self.first_cluster) as usize) else {
            return;
        };
        let (sums, errors) = total.split_at_mut(point.len());
        for ((sum, error), coordinate) in sums.iter_mut().zip(errors).zip(point) {
            let term = amount * coordinate;
            let (rounded, rounding_error) = two_sum(*sum, term);
            (*sum, *error) =
                (rounded, *error + (rounding_error + amount.mul_add(*coordinate, -term)));
        }
    }
}

/// Divides with one rounding, so that the mean of equal points equals that point.
fn divide_compensated((sum, error): (f64, f64), count: f64) -> f64 {
    let estimate = sum / count;
    estimate + (estimate.mul_add(-count, sum) + error) / count
}
