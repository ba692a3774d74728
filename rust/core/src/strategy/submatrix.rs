//! Some rows and columns of a matrix, as a matrix of their own.

use ndarray::ArrayView2;

use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::runtime::{split_range, try_zeroed_vec};
use crate::{Dense, Error, Result, RowSelection, Source, Sparse};

/// The number of entries in one task of a parallel copy.
const TASK_ENTRIES: usize = 1 << 15;

/// The unscaled entries of the rows in view of `costs`, in `columns`, which are in increasing order.
pub(super) struct Submatrix<'a> {
    pub costs: CostMatrix<'a>,
    pub columns: &'a [usize],
}

impl Submatrix<'_> {
    /// Calls `task` with this matrix, which has the scale of `costs`.
    pub fn with_matrix<T>(
        &self,
        context: Context,
        task: impl FnOnce(&CostMatrix) -> Result<T>,
    ) -> Result<T> {
        let (costs, scale) = (&self.costs, self.costs.scale);
        if !costs.is_sparse(context.tuning) {
            // Screening reads a row about once, and the other strategies many times.
            let max_rows = context.tuning.screening_rows_per_category * self.columns.len();
            return with_dense_matrix(self, scale, max_rows, context, task);
        }
        let map_edges = |_, edges: &[(usize, f64)], out: &mut Vec<_>| {
            out.extend(edges.iter().filter_map(|&(column, cost)| {
                Some((self.columns.binary_search(&column).ok()?, cost / scale))
            }));
            Ok(())
        };
        with_sparse_matrix(costs, self.columns.len(), scale, map_edges, task)
    }
}

impl Source for Submatrix<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.costs.row_count(), self.columns.len())
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        let source_rows: Vec<_> = rows.iter().map(|row| self.costs.get_source_row(row)).collect();
        let costs = CostMatrix { sample: Some(&source_rows), ..self.costs };
        let mut scratch = Vec::new();
        for indices in split_range(0..source_rows.len(), costs.block_row_count()) {
            let block = costs.read_block(indices.clone(), &mut scratch)?;
            for (index, out) in
                out[indices.start * stride..].chunks_mut(stride).enumerate().take(indices.len())
            {
                let entries = block.row(index, costs.column_count());
                out.iter_mut().zip(self.columns).for_each(|(out, &j)| *out = entries[j]);
            }
        }
        Ok(())
    }

    fn relative_read_cost(&self) -> usize {
        self.costs.source.relative_read_cost() + 1
    }

    fn requires_calling_thread(&self) -> bool {
        self.costs.source.requires_calling_thread()
    }
}

/// Calls `task` with the matrix of `source`. That is a copy, if it has at most `max_rows` rows.
pub(super) fn with_dense_matrix<T>(
    source: &dyn Source,
    scale: f64,
    max_rows: usize,
    context: Context,
    task: impl FnOnce(&CostMatrix) -> Result<T>,
) -> Result<T> {
    let ((row_count, column_count), costs) = (source.shape(), CostMatrix::new(source, false));
    if row_count > max_rows {
        return task(&CostMatrix { scale, ..costs });
    }
    let mut entries = try_zeroed_vec(row_count * column_count)?;
    let task_rows = TASK_ENTRIES.div_ceil(column_count).max(costs.block_row_count());
    costs.limit_threads(row_count, context.runtime).parallel_fold(
        entries.chunks_mut(task_rows * column_count).zip(split_range(0..row_count, task_rows)),
        || Ok(()),
        |(), (out, rows)| source.read_rows(RowSelection::Range(rows), out, column_count),
    )?;
    let view = ArrayView2::from_shape(source.shape(), &entries);
    let copy = Dense(view.map_err(|_| Error::Internal("a submatrix has the wrong size"))?);
    task(&CostMatrix { scale, ..CostMatrix::new(&copy, false) })
}

/// Calls `task` with a sparse matrix of `column_count` columns. For each row of `costs` and its
/// edges, `map_edges` appends the `(column, unscaled entry)` pairs of the new row.
pub(super) fn with_sparse_matrix<T>(
    costs: &CostMatrix,
    column_count: usize,
    scale: f64,
    mut map_edges: impl FnMut(usize, &[(usize, f64)], &mut Vec<(usize, f64)>) -> Result<()>,
    task: impl FnOnce(&CostMatrix) -> Result<T>,
) -> Result<T> {
    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    let mut entries = Vec::new();
    indptr.try_reserve(costs.row_count())?;
    costs.for_each_row(0..costs.row_count(), &mut Vec::new(), &mut Vec::new(), |row, edges| {
        map_edges(row, edges, &mut entries)?;
        indices.try_reserve(entries.len())?;
        values.try_reserve(entries.len())?;
        indices.extend(entries.iter().map(|&(column, _)| column as i32));
        values.extend(entries.drain(..).map(|(_, entry)| entry));
        indptr.push(indices.len() as i64);
        Ok(())
    })?;
    let (indptr, indices, values) = (&indptr, &indices, &values);
    let fill_value = f64::INFINITY * scale;
    let source = Sparse { indptr, indices, values, column_count, fill_value };
    task(&CostMatrix { scale, ..CostMatrix::new(&source, false) })
}
