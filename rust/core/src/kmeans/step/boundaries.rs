//! The rows near the boundaries between clusters. When a price rises or a center moves, supply
//! crosses each boundary at a rate that is set by how many rows lie near it.

use ndarray::Array2;

use super::centers::Centers;
use super::chunk::Choice;
use super::frame::Frame;
use super::model::Link;
use super::rows::Rows;
use crate::kmeans::dataset::Dataset;
use crate::kmeans::distances::read_points;
use crate::runtime::try_vec;
use crate::{Result, RowSelection, Runtime};

/// A spanning tree of the centers keeps the model connected, so that no price moves without bound.
/// On each of its edges, a price difference of the squared length moves this fraction of a cluster.
const MIN_LINK_FRACTION: f64 = 0.4;

/// In that rule, no squared length counts as less than this fraction of the median.
const MIN_RELATIVE_SPACING: f64 = 0.1;

/// The number of points read at a time.
const BLOCK_ROW_COUNT: usize = 32;

/// A row near the boundary between its two cheapest clusters.
#[derive(Clone, Copy)]
struct BoundaryRow {
    row: usize,
    clusters: [u16; 2],
    /// The supply that it stands for, for each unit of price difference.
    conductance: f32,
}

/// The rows near the boundaries, by chunk.
#[derive(Default)]
pub(super) struct Boundaries(Vec<Vec<BoundaryRow>>);

impl Boundaries {
    /// Collects the open rows whose depth is below the bandwidth of their cluster.
    pub fn collect(
        dataset: Dataset,
        rows: &mut Rows,
        centers: &Centers,
        bandwidths: &[f32],
    ) -> Result<Self> {
        let chunks = rows.map_chunks(|chunk| {
            let mut found = Vec::new();
            for open in &chunk.open_rows {
                let Choice { first, second, depth, .. } = open.choice;
                let (a, b) = (usize::from(first), usize::from(second));
                if depth < bandwidths[a] && depth > 0.0 {
                    let row = chunk.start + usize::from(open.index);
                    // Each side of a boundary gives half of its conductance.
                    let price_range = 2.0 * bandwidths[a] * centers.get_gradient(a, b);
                    let conductance = dataset.get_supply(row) as f32 / price_range;
                    found.try_reserve(1)?;
                    found.push(BoundaryRow { row, clusters: [first, second], conductance });
                }
            }
            found.sort_unstable_by_key(|boundary| boundary.row);
            Ok(found)
        });
        chunks.map(Self)
    }

    /// Adds to `sizes` the supply that crosses the boundaries as the centers move from `old` to `new`.
    pub fn predict_sizes(
        &self,
        dataset: Dataset,
        (old, new): (&Array2<f64>, &Array2<f64>),
        frame: &Frame,
        sizes: &mut [f64],
        runtime: Runtime,
    ) -> Result<()> {
        // The distance to a center changes by (new - old).(old + new - 2 x).
        let (shifts, midpoints, dimension) = (new - old, (old + new) * 0.5, old.ncols());
        let (shifts, midpoints) = (shifts.as_standard_layout(), midpoints.as_standard_layout());
        let (shifts, midpoints) =
            (shifts.as_slice().unwrap_or_default(), midpoints.as_slice().unwrap_or_default());
        let compute_change = |point: &[f64], cluster: u16| {
            let span = usize::from(cluster) * dimension..(usize::from(cluster) + 1) * dimension;
            let terms = shifts[span.clone()].iter().zip(&midpoints[span]).zip(point);
            2.0 * frame.unit() * terms.map(|((shift, middle), x)| shift * (middle - x)).sum::<f64>()
        };
        let mut fluxes = vec![Vec::new(); self.0.len()];
        let row_count = self.0.iter().map(Vec::len).sum::<usize>();
        runtime.limit_threads(row_count * (16 + 4 * dimension)).parallel_fold(
            self.0.iter().zip(&mut fluxes),
            || Ok(()),
            |(), (chunk, fluxes)| {
                fluxes.try_reserve_exact(chunk.len())?;
                for block in chunk.chunks(BLOCK_ROW_COUNT) {
                    let rows = Vec::from_iter(block.iter().map(|boundary| boundary.row));
                    let points = read_points(dataset.points, RowSelection::Indices(&rows))?
                        .into_raw_vec_and_offset()
                        .0;
                    for (boundary, point) in block.iter().zip(points.chunks(dimension)) {
                        let [a, b] = boundary.clusters;
                        let change = compute_change(point, a) - compute_change(point, b);
                        fluxes.push(f64::from(boundary.conductance) * change);
                    }
                }
                Ok(())
            },
        )?;
        for (boundary, flux) in self.0.iter().flatten().zip(fluxes.iter().flatten()) {
            sizes[usize::from(boundary.clusters[0])] -= flux;
            sizes[usize::from(boundary.clusters[1])] += flux;
        }
        Ok(())
    }

    /// The links of the model: the conductances of the rows, summed by pair of clusters.
    pub fn build_links(&self, dataset: Dataset, centers: &Centers) -> Result<Vec<Link>> {
        let cluster_count = centers.len();
        let (mut links, mut numbers) = (Vec::new(), try_vec(0u32, cluster_count * cluster_count)?);
        let mut find_link = |links: &mut Vec<Link>, a: u16, b: u16| {
            let number =
                &mut numbers[usize::from(a.min(b)) * cluster_count + usize::from(a.max(b))];
            if *number == 0 {
                links.push(Link { clusters: [a, b], conductance: 0.0 });
                *number = links.len() as u32;
            }
            *number as usize - 1
        };
        links.try_reserve(self.0.iter().map(Vec::len).sum::<usize>() + cluster_count)?;
        for &BoundaryRow { clusters: [a, b], conductance, .. } in self.0.iter().flatten() {
            let index = find_link(&mut links, a, b);
            links[index].conductance += f64::from(conductance);
        }
        let min_squared_separation = MIN_RELATIVE_SPACING * centers.median_squared_spacing;
        for &(a, b) in &centers.spanning_tree {
            let squared_separation = centers.squared_separations[a * cluster_count + b];
            let min = MIN_LINK_FRACTION * dataset.get_mean_size()
                / squared_separation.max(min_squared_separation);
            let index = find_link(&mut links, a as u16, b as u16);
            links[index].conductance = links[index].conductance.max(min);
        }
        Ok(links)
    }
}
