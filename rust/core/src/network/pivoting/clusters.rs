//! Groups similar rows, or similar columns, by a few of their costs.
//!
//! For squared distances, differences of a point's costs are linear in its coordinates. So this
//! recovers the geometry of the points from the matrix alone.

use crate::Result;
use crate::runtime::{InterruptPoller, try_vec};

/// The number of costs that describe a row or a column.
pub(super) const FEATURE_COUNT: usize = 8;

/// Squares of features up to this magnitude do not overflow.
const MAX_FEATURE: f64 = 1e140;

type Features = [f64; FEATURE_COUNT];

#[derive(Clone, Copy)]
pub(super) struct Item {
    features: Features,
    index: usize,
}

impl Item {
    /// An infinite cost counts as the largest finite one.
    pub fn new(index: usize, costs: Features) -> Self {
        let max = costs.into_iter().filter(|cost| cost.is_finite()).reduce(f64::max).unwrap_or(0.0);
        let costs = costs.map(|cost| cost.min(max).clamp(-MAX_FEATURE, MAX_FEATURE));
        let mean = costs.iter().sum::<f64>() / FEATURE_COUNT as f64;
        Self { features: costs.map(|cost| cost - mean), index }
    }
}

pub(super) struct Clusters {
    /// The index of the most central item of each cluster, in increasing order.
    pub centers: Vec<usize>,
    /// The cluster of each index. It is 0 for an index that has no item.
    pub labels: Vec<usize>,
}

impl Clusters {
    /// Divides `items`, whose indices are below `index_count`, into clusters of `size` by a k-d tree.
    /// The index `singleton` is a cluster by itself.
    pub fn new(
        mut items: Vec<Item>,
        size: usize,
        index_count: usize,
        singleton: Option<usize>,
        poller: &mut InterruptPoller,
    ) -> Result<Self> {
        let singleton = items.pop_if(|item| Some(item.index) == singleton);
        sort_items(&mut items, size, poller)?;
        let mut clusters = Vec::new();
        clusters.try_reserve_exact(items.len().div_ceil(size) + 1)?;
        clusters.extend(
            items
                .chunks(size)
                .chain(singleton.as_slice().chunks(1))
                .map(|items| (find_center(items), items)),
        );
        clusters.sort_unstable_by_key(|&(center, _)| center);
        let (mut centers, mut labels) = (try_vec(0, clusters.len())?, try_vec(0, index_count)?);
        for (cluster, (center, items)) in clusters.into_iter().enumerate() {
            centers[cluster] = center;
            items.iter().for_each(|item| labels[item.index] = cluster);
        }
        Ok(Self { centers, labels })
    }
}

fn sum_features(items: &[Item], get_term: impl Fn(&Features, usize) -> f64) -> Features {
    let add = |sums: Features, item: &Item| {
        std::array::from_fn(|i| sums[i] + get_term(&item.features, i))
    };
    items.iter().fold([0.0; FEATURE_COUNT], add)
}

fn compute_mean(items: &[Item]) -> Features {
    sum_features(items, |features, i| features[i]).map(|sum| sum / items.len() as f64)
}

/// Splits near the median of the feature of largest variance, until each part has `size` items.
fn sort_items(items: &mut [Item], size: usize, poller: &mut InterruptPoller) -> Result<()> {
    if items.len() <= size || size == 1 {
        return Ok(());
    }
    poller.tick(FEATURE_COUNT * items.len())?;
    let mean = compute_mean(items);
    let variances = sum_features(items, |features, i| (features[i] - mean[i]).powi(2));
    let feature =
        (0..FEATURE_COUNT).max_by(|&a, &b| variances[a].total_cmp(&variances[b])).unwrap_or(0);
    let middle = (items.len() / 2).next_multiple_of(size);
    items
        .select_nth_unstable_by(middle, |a, b| a.features[feature].total_cmp(&b.features[feature]));
    let (left, right) = items.split_at_mut(middle);
    sort_items(left, size, poller)?;
    sort_items(right, size, poller)
}

fn find_center(items: &[Item]) -> usize {
    let mean = compute_mean(items);
    let get_distance = |item: &Item| {
        item.features.iter().zip(mean).map(|(x, mean)| (x - mean).powi(2)).sum::<f64>()
    };
    let distances = items.iter().map(|item| (get_distance(item), item.index));
    distances.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, index)| index)
}
