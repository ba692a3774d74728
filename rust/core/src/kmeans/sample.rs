//! Prices from a sample of the rows, for centers whose prices cannot be predicted.

use ndarray::Array2;

use super::dataset::Dataset;
use super::distances::read_points;
use crate::numeric::Rng;
use crate::runtime::try_vec;
use crate::{Dense, Result, RowSelection, Runtime};

/// Returns the optimal prices of a sample that has one unit from each of `size` equal strata of the
/// total supply. `size` must lie between the number of clusters and that total.
pub(super) fn estimate_prices(
    dataset: Dataset,
    centers: &Array2<f64>,
    size: usize,
    prices: Option<&[f64]>,
    runtime: Runtime,
) -> Result<Vec<f64>> {
    let total_supply = dataset.bounds.row_count as u128;
    let get_start = |stratum: usize| (stratum as u128 * total_supply / size as u128) as usize;
    let (mut rows, mut rng) = (try_vec(0, size)?, Rng::new(0, 0));
    let (mut row, mut row_end) = (0, dataset.get_supply(0) as usize);
    for (stratum, slot) in rows.iter_mut().enumerate() {
        let unit = get_start(stratum) + rng.next_below(get_start(stratum + 1) - get_start(stratum));
        while row_end <= unit {
            row += 1;
            row_end += dataset.get_supply(row) as usize;
        }
        *slot = row;
    }
    let points = read_points(dataset.points, RowSelection::Indices(&rows))?;
    let bounds = &dataset.bounds.scale_to_sample(size);
    let sample = Dataset { points: &Dense(points.view()), supplies: None, bounds };
    Ok(sample.solve_all_pairs(centers, prices, runtime)?.prices)
}
