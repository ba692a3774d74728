//! The detection of costs whose differences span more orders of magnitude than screening resolves,
//! or than an auction passes through quickly.

use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::NOISE_AMPLITUDE;
use crate::{Result, Tuning};

/// The number of rows that are read to classify a matrix.
const PROBED_ROWS: usize = 32;

/// With more categories, searches on the dense table are slower than an auction on any costs.
const MAX_TABLE_CATEGORIES: usize = 768;

/// The tuning for costs on many scales. Screening would then keep most edges, because its
/// noise hides their order, so the dense strategy takes more rows.
pub(super) fn get_multiscale_tuning(column_count: usize, tuning: &Tuning) -> Tuning {
    match column_count <= tuning.max_dense_categories {
        true => {
            Tuning { screening_rows_per_category: tuning.multiscale_rows_per_category, ..*tuning }
        }
        false => *tuning,
    }
}

/// The tuning that suits `costs`. It reads a sample only if that can change the strategy.
pub(super) fn select_tuning(costs: &CostMatrix, context: Context) -> Result<Tuning> {
    let (row_count, column_count) = (costs.row_count(), costs.column_count());
    let (plain, multiscale) =
        (*context.tuning, get_multiscale_tuning(column_count, context.tuning));
    let is_tall = |tuning: Tuning| row_count > tuning.screening_rows_per_category * column_count;
    let is_affected = is_tall(plain) && !is_tall(multiscale) && row_count > plain.max_small_rows;
    Ok(if is_affected && has_many_scales(costs, context)? { multiscale } else { plain })
}

/// Whether the dense strategy should run in place of an auction, which takes a phase for each order
/// of magnitude of the costs.
pub(super) fn is_auction_slower(
    costs: &CostMatrix,
    bounds: &CountBounds,
    context: Context,
) -> Result<bool> {
    let has_fast_searches = bounds.is_one_to_one() || costs.column_count() <= MAX_TABLE_CATEGORIES;
    Ok(has_fast_searches && has_many_scales(costs, context)?)
}

/// Whether most rows of a sample are saturated.
fn has_many_scales(costs: &CostMatrix, context: Context) -> Result<bool> {
    if costs.source.requires_calling_thread() {
        return Ok(false);
    }
    let rows = costs
        .draw_sample(costs.row_count().div_ceil(PROBED_ROWS), context.get_seed(Stream::Sample))?;
    let (sample, mut saturated_count) = (CostMatrix { sample: Some(&rows), ..*costs }, 0);
    sample.for_each_row(0..rows.len(), &mut Vec::new(), &mut Vec::new(), |_, edges| {
        saturated_count += usize::from(is_saturated(edges));
        Ok(())
    })?;
    Ok(2 * saturated_count > rows.len())
}

/// Whether some cost differs from the row's largest by less than the noise, as those of a kernel or
/// of a confident classifier do.
fn is_saturated(edges: &[(usize, f64)]) -> bool {
    let costs = edges.iter().map(|&(_, cost)| cost);
    let (min, max) = costs.clone().fold((f64::MAX, f64::MIN), |(l, h), x| (l.min(x), h.max(x)));
    costs.into_iter().any(|cost| cost < max && max - cost < NOISE_AMPLITUDE * (max - min))
}
