//! Relocation of the centers of empty clusters.

use ndarray::{Array2, aview1};

use super::add_squared_difference;
use super::dataset::{Assignment, Dataset};
use crate::runtime::InterruptPoller;
use crate::{Result, RowSelection, Runtime};

/// Moves the centers of empty clusters to the points that are farthest from their own centers.
/// No point is assigned to those centers, so the inertia cannot increase.
pub(super) fn relocate_empty_clusters(
    dataset @ Dataset { points, bounds, .. }: Dataset,
    Assignment { labels, sizes, .. }: &Assignment,
    centers: &mut Array2<f64>,
    runtime: Runtime,
) -> Result<()> {
    let (lower, upper) = (&bounds.lower, &bounds.upper);
    let empty: Vec<_> = (0..sizes.len()).filter(|&j| sizes[j] == 0 && upper[j] > 0).collect();
    if empty.is_empty() {
        return Ok(());
    }
    let dimension = centers.ncols();
    let read_point = |row, point: &mut [f64]| {
        points.read_rows(RowSelection::Range(row..row + 1), point, dimension)
    };
    let (mut point, mut poller) = (vec![0.0; dimension], InterruptPoller::new(runtime));
    // Sorted by decreasing distance. A point at distance 0 from its center is never selected.
    let mut farthest = vec![(0.0, None); empty.len()];
    for (row, cluster) in labels.iter().map(|&label| label as usize).enumerate() {
        if sizes[cluster] > lower[cluster] && dataset.get_supply(row) > 0 {
            poller.tick(dimension)?;
            read_point(row, &mut point)?;
            let pairs = point.iter().zip(centers.row(cluster));
            let distance = pairs.fold(0.0, |sum, (a, b)| add_squared_difference(sum, a, b));
            let rank = farthest.partition_point(|&(other, _)| other >= distance);
            farthest.insert(rank, (distance, Some(row)));
            farthest.pop();
        }
    }
    for (cluster, row) in empty.into_iter().zip(farthest.into_iter().filter_map(|(_, row)| row)) {
        read_point(row, &mut point)?;
        centers.row_mut(cluster).assign(&aview1(&point));
    }
    Ok(())
}
