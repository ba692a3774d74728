//! *Heavy* rows, whose supply fills half of a mean cluster or more, as the origin does in
//! zero-inflated data. Such a row is split among tied clusters, so its cheapest cluster says nothing
//! about the sizes. The model of the sizes keeps its flows as variables, and the flow solver gets all
//! of its edges.

use super::centers::Centers;
use super::frame::Frame;
use crate::kmeans::dataset::Dataset;
use crate::kmeans::distances::read_points;
use crate::runtime::try_vec;
use crate::{Result, RowSelection, Runtime};

/// A row may send flow to this many clusters, and to this many more for each that it fills.
const LIST_LEN: (f64, f64) = (8.0, 3.0);

pub(super) struct HeavyRow {
    pub row: usize,
    pub supply: i64,
    /// The exact distance to each center, in the frame.
    pub costs: Vec<f64>,
    /// The estimated flow to each cluster.
    pub flows: Vec<f64>,
}

impl HeavyRow {
    /// A row is heavy if its supply exceeds this.
    pub fn get_threshold(dataset: Dataset) -> i64 {
        (0.5 * dataset.get_mean_size()) as i64
    }

    /// The heavy rows of `dataset`, without costs.
    pub fn list(dataset: Dataset) -> Result<Vec<Self>> {
        let (supplies, threshold) =
            (dataset.supplies.unwrap_or_default(), Self::get_threshold(dataset));
        let rows = (0..supplies.len()).filter(|&row| supplies[row] > threshold);
        let create_row = |row| {
            let flows = try_vec(0.0, dataset.cluster_count())?;
            Ok(Self { row, supply: dataset.get_supply(row), costs: Vec::new(), flows })
        };
        rows.map(create_row).collect()
    }

    pub fn update_costs(
        &mut self,
        dataset: Dataset,
        centers: &Centers,
        frame: &Frame,
        runtime: Runtime,
    ) -> Result<()> {
        let point = read_points(dataset.points, RowSelection::Indices(&[self.row]))?;
        self.costs = frame.tabulate_distances(point.view(), centers.coordinates.view(), runtime)?;
        Ok(())
    }

    /// The clusters that have flow, and those that are cheapest at `prices`.
    pub fn list_clusters(&self, prices: &[f64], mean_size: f64) -> Vec<usize> {
        let get_key =
            |j: usize| if self.flows[j] > 0.0 { f64::MIN } else { self.costs[j] + prices[j] };
        let mut clusters: Vec<_> = (0..prices.len()).collect();
        clusters.sort_by(|&a, &b| get_key(a).total_cmp(&get_key(b)));
        let used_count = self.flows.iter().filter(|&&flow| flow > 0.0).count();
        clusters.truncate(
            used_count + (LIST_LEN.0 + LIST_LEN.1 * self.supply as f64 / mean_size) as usize,
        );
        clusters
    }

    /// Writes the flows to `clusters` that minimize their cost at `prices`, plus the squared distance
    /// from `self.flows` over twice the `stiffness`. This is a projection onto a simplex, by the
    /// algorithm of Michelot (1986).
    pub fn project_flows(
        &self,
        clusters: &[usize],
        prices: &[f64],
        stiffness: f64,
        out: &mut Vec<f64>,
    ) {
        let origin = self.costs[clusters[0]] + prices[clusters[0]];
        out.clear();
        out.extend(
            clusters
                .iter()
                .map(|&j| self.flows[j] - stiffness * (self.costs[j] + prices[j] - origin)),
        );
        let (mut threshold, mut old_count) = (f64::MIN, usize::MAX);
        loop {
            let (mut sum, mut count) = (0.0, 0);
            for &value in out.iter().filter(|&&value| value > threshold) {
                (sum, count) = (sum + value, count + 1);
            }
            if count >= old_count || count == 0 {
                break;
            }
            (threshold, old_count) = ((sum - self.supply as f64) / count as f64, count);
        }
        out.iter_mut().for_each(|value| *value = (*value - threshold).max(0.0));
    }
}
