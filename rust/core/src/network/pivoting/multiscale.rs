//! Prices from a coarser problem, in which similar rows and similar columns are merged.

use ndarray::ArrayView2;

use super::clusters::{Clusters, FEATURE_COUNT, Item};
use super::{Level, Outcome};
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{MAX_COST_MAGNITUDE, Rng};
use crate::runtime::{InterruptPoller, split_range, try_collect, try_vec};
use crate::simd::{Layout, dispatch_any_width};
use crate::{Dense, Error, Result, RowSelection, Source};

/// The number of rows or columns that are merged into one.
const CLUSTER_SIZE: usize = 4;

/// A side is merged if it is longer than this many times the maximum length of a list.
const MIN_LISTS_PER_SIDE: usize = 2;

/// A coarse matrix of at most this many entries is stored. A larger one is read through the fine one.
const MAX_STORED_ENTRIES: usize = 1 << 21;

/// Replaces `prices`, which are zero, by an estimate, if `level` is large enough to need one.
pub(super) fn estimate_prices(level: &Level, prices: &mut [f64], context: Context) -> Result<()> {
    let (costs, column_count) = (&level.costs, level.costs.column_count());
    let open_columns =
        try_collect((0..column_count).filter(|&column| !level.limits.is_closed[column]))?;
    let min_len = MIN_LISTS_PER_SIDE * context.tuning.list_length.1;
    let get_size = |len: usize| if len > min_len { CLUSTER_SIZE } else { 1 };
    let sizes = [get_size(costs.row_count()), get_size(open_columns.len())];
    if sizes == [1, 1]
        || open_columns.is_empty()
        || level.supplies.is_empty()
        || costs.is_sparse(context.tuning)
    {
        return Ok(());
    }
    let [rows, columns] = cluster_sides(level, &open_columns, sizes, context)?;
    let mut supplies = try_vec(0, rows.centers.len())?;
    rows.labels
        .iter()
        .zip(&level.supplies)
        .for_each(|(&cluster, supply)| supplies[cluster] += supply);
    let source_rows = try_collect(rows.centers.iter().map(|&row| costs.get_source_row(row)))?;
    let center_rows = CostMatrix { sample: Some(&source_rows), ..*costs };
    let submatrix = Submatrix { rows: center_rows, columns: &columns.centers };
    let entries = submatrix.store(context)?;
    let stored = ArrayView2::from_shape(submatrix.shape(), &entries).ok().map(Dense);
    let coarse = Level {
        costs: CostMatrix::new(stored.as_ref().map_or(&submatrix, |stored| stored), false),
        supplies,
        has_distinct_labels: false,
        has_reject_column: level.has_reject_column
            && open_columns.last() == Some(&(column_count - 1)),
        limits: level.limits.merge_columns(&columns.labels, columns.centers.len())?,
    };
    let mut coarse_prices = try_vec(0.0, columns.centers.len() + prices.len() - column_count)?;
    estimate_prices(&coarse, &mut coarse_prices, context)?;
    let row_values = match coarse.solve(&mut coarse_prices, context) {
        Ok(Outcome::Optimal { row_values, .. }) => row_values,
        // The problem itself may be feasible, and reports its own errors with its own indices.
        Ok(_) | Err(Error::InvalidCost { .. } | Error::Overflow) => return Ok(()),
        Err(error) => return Err(error),
    };
    let bids = find_highest_bids(&center_rows, &row_values, context)?;
    for (column, bid) in open_columns.into_iter().map(|column| (column, bids[column])) {
        let is_usable = bid.abs() < MAX_COST_MAGNITUDE;
        prices[column] = if is_usable { bid } else { coarse_prices[columns.labels[column]] };
    }
    prices[column_count..].copy_from_slice(&coarse_prices[columns.centers.len()..]);
    Ok(())
}

/// Clusters the rows by their costs in a few columns, and the open columns by those of a few rows.
fn cluster_sides(
    level: &Level,
    open_columns: &[usize],
    sizes: [usize; 2],
    context: Context,
) -> Result<[Clusters; 2]> {
    let (costs, mut rng) = (&level.costs, Rng::new(context.get_seed(Stream::Sample), 0));
    let (row_count, column_count) = (costs.row_count(), costs.column_count());
    let mut draw_indices = |len: usize| -> [usize; FEATURE_COUNT] {
        std::array::from_fn(|stratum| (stratum * len + rng.next_below(len)) / FEATURE_COUNT)
    };
    let feature_rows = draw_indices(row_count);
    let feature_columns = draw_indices(open_columns.len()).map(|index| open_columns[index]);
    let (mut row_items, mut scratch) = (Vec::new(), Vec::new());
    let mut column_features = try_vec([0.0; FEATURE_COUNT], column_count)?;
    row_items.try_reserve_exact(row_count)?;
    for rows in split_range(0..row_count, costs.block_row_count()) {
        context.runtime.check()?;
        let block = costs.read_block(rows.clone(), &mut scratch)?;
        for (index, row) in rows.enumerate() {
            let entries = block.row(index, column_count);
            row_items
                .push(Item::new(row, feature_columns.map(|column| entries[column] * block.scale)));
            for feature in (0..FEATURE_COUNT).filter(|&feature| feature_rows[feature] == row) {
                let pairs = column_features.iter_mut().zip(entries);
                pairs.for_each(|(features, entry)| features[feature] = entry * block.scale);
            }
        }
    }
    let column_items =
        try_collect(open_columns.iter().map(|&column| Item::new(column, column_features[column])))?;
    let (reject_column, poller) = (
        level.has_reject_column.then(|| column_count - 1),
        &mut InterruptPoller::new(context.runtime),
    );
    Ok([
        Clusters::new(row_items, sizes[0], row_count, None, poller)?,
        Clusters::new(column_items, sizes[1], column_count, reject_column, poller)?,
    ])
}

/// For each column, the price above which no row prefers it to its value: the c-transform.
pub(super) fn find_highest_bids(
    costs: &CostMatrix,
    row_values: &[f64],
    context: Context,
) -> Result<Vec<f64>> {
    context.record(|stats| stats.entries_read += costs.entry_count());
    let parts = costs.limit_threads(row_values.len(), context.runtime).parallel_fold(
        split_range(0..row_values.len(), costs.block_row_count()),
        || Ok((try_vec(f64::INFINITY, costs.width())?, Vec::new(), Vec::new())),
        |(minima, scratch, edges), rows| {
            if costs.is_sparse(context.tuning) {
                return costs.for_each_row(rows, scratch, edges, |row, edges| {
                    edges.iter().for_each(|&(j, cost)| minima[j] = minima[j].min(cost - row_values[row]));
                    Ok(())
                });
            }
            let block = costs.read_block(rows.clone(), scratch)?;
            dispatch_any_width!(costs.width(), layout => for (index, &value) in row_values[rows].iter().enumerate() {
                layout.update_minima(block.row(index, costs.width()), block.scale, value, minima);
            });
            Ok(())
        },
    )?;
    let get_min =
        |column: usize| parts.iter().map(|part| part.0[column]).fold(f64::INFINITY, f64::min);
    try_collect((0..costs.column_count()).map(|column| -get_min(column)))
}

/// Some columns of some rows, with their scale applied.
struct Submatrix<'a> {
    rows: CostMatrix<'a>,
    columns: &'a [usize],
}

impl Submatrix<'_> {
    /// All entries in row-major order, or none if they are too many.
    fn store(&self, context: Context) -> Result<Vec<f64>> {
        let (row_count, column_count) = self.shape();
        let len =
            Some(row_count.saturating_mul(column_count)).filter(|&len| len <= MAX_STORED_ENTRIES);
        let (mut entries, block_row_count) =
            (try_vec(0.0, len.unwrap_or(0))?, self.rows.block_row_count());
        self.rows.limit_threads(row_count, context.runtime).parallel_fold(
            entries
                .chunks_mut(block_row_count * column_count)
                .zip(split_range(0..row_count, block_row_count)),
            || Ok(()),
            |(), (out, rows)| self.read_rows(RowSelection::Range(rows), out, column_count),
        )?;
        Ok(entries)
    }
}

impl Source for Submatrix<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.rows.row_count(), self.columns.len())
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        let source_rows = try_collect(rows.iter().map(|row| self.rows.get_source_row(row)))?;
        let (view, mut scratch) =
            (CostMatrix { sample: Some(&source_rows), ..self.rows }, Vec::new());
        // One row at a time is read in place, if the matrix is stored.
        let step = if view.source.as_slice().is_some() { 1 } else { view.block_row_count() };
        for indices in split_range(0..rows.len(), step) {
            let block = view.read_block(indices.clone(), &mut scratch)?;
            for (offset, index) in indices.enumerate() {
                let (entries, out) =
                    (block.row(offset, view.column_count()), &mut out[index * stride..]);
                out.iter_mut()
                    .zip(self.columns)
                    .for_each(|(out, &j)| *out = entries[j] * block.scale);
            }
        }
        Ok(())
    }

    fn relative_read_cost(&self) -> usize {
        CLUSTER_SIZE * self.rows.source.relative_read_cost()
    }

    fn requires_calling_thread(&self) -> bool {
        self.rows.source.requires_calling_thread()
    }
}
