//! Prediction: each point takes the argmin of squared distance plus price, independently.

use ndarray::Array2;

use super::dataset::{Assignment, Dataset};
use super::{SquaredDistances, step};
use crate::model::bounds::CountBounds;
use crate::model::cost_matrix::CostMatrix;
use crate::model::problem::check_length;
use crate::numeric::TieBreaker;
use crate::runtime::{split_range, try_vec};
use crate::simd::{Layout, WORD, dispatch_any_width, pad};
use crate::{Error, Result, Runtime, Source};

/// The number of rows in one task of a thread.
const ROWS_PER_TASK: usize = 2048;

/// Labels each point by its minimum squared distance plus price.
pub fn predict_labels(
    points: &dyn Source,
    centers: &Array2<f64>,
    prices: &[f64],
    runtime: Runtime,
) -> Result<Vec<i64>> {
    let distances = SquaredDistances::new(points, centers.view())?;
    check_length("prices", prices.len(), centers.nrows())?;
    let mut labels = try_vec(-1, points.shape().0)?;
    if step::is_scan_applicable(points, centers.nrows()) {
        match step::scan_labels(points, centers, prices, &mut labels, runtime) {
            Err(Error::Overflow) => {}
            result => result?,
        }
    }
    let (costs, prices) = (CostMatrix::new(&distances, false), &pad(prices, f64::INFINITY));
    let unlabeled_count = labels.iter().filter(|&&label| label < 0).count();
    costs.limit_threads(unlabeled_count, runtime).parallel_fold(
        labels.chunks_mut(ROWS_PER_TASK).zip((0..).step_by(ROWS_PER_TASK)),
        || Ok((Vec::new(), vec![0; prices.len().div_ceil(WORD)])),
        |(scratch, minima), (labels, start)| {
            let rows = Vec::from_iter((start..start + labels.len()).filter(|row| labels[row - start] < 0));
            let unlabeled = CostMatrix { sample: Some(&rows), ..costs };
            for tile in split_range(0..rows.len(), costs.tile_row_count()) {
                let block = unlabeled.read_block(tile.clone(), scratch)?;
                dispatch_any_width!(costs.width(), layout => for (index, row) in rows[tile].iter().enumerate() {
                    let distances = block.row(index, layout.width());
                    let (_, count) = layout.priced(distances, 1.0, prices).find_minima(minima);
                    labels[row - start] = TieBreaker::default().choose_bit(minima.iter().copied(), count) as i64;
                });
            }
            Ok(())
        },
    )?;
    Ok(labels)
}

/// Returns the inertia of the labels of [`predict_labels`], in which each point has its element of
/// `weights`, if there are any.
pub fn predict_inertia(
    points: &dyn Source,
    centers: &Array2<f64>,
    prices: &[f64],
    weights: Option<&[f64]>,
    runtime: Runtime,
) -> Result<f64> {
    let (row_count, cluster_count) = (points.shape().0, centers.nrows());
    check_length("weights", weights.map_or(row_count, <[f64]>::len), row_count)?;
    let labels = match cluster_count {
        1 => try_vec(0, row_count)?,
        _ => predict_labels(points, centers, prices, runtime)?,
    };
    let bounds = &CountBounds::new(
        row_count,
        &vec![0; cluster_count],
        &vec![row_count; cluster_count],
        false,
    )?;
    let assignment = Assignment { labels, ..Assignment::default() };
    Dataset { points, supplies: None, bounds }.compute_inertia(
        centers,
        &assignment,
        weights,
        runtime,
    )
}
