//! A problem whose costs are perturbed in favor of given labels.
//!
//! The solver's result is optimal only up to its tolerance, so it could differ from the labels by
//! cycles that gain no more than rounding, and hide one that gains more. In the perturbed problem,
//! the solver changes a label only on a cycle whose true gain is large enough to report.

use fearless_simd::{Level, dispatch};

use crate::numeric::{VERIFY_TOLERANCE_FACTOR, perturb_cost};
use crate::runtime::{try_collect, try_vec};
use crate::{Problem, Result, RowSelection, Source, Sparse};

/// Calls `solve` with the perturbed problem. Each row has `width` of the `labels`.
pub(crate) fn with_perturbed_costs<T>(
    problem: &Problem,
    labels: &[i64],
    width: usize,
    solve: impl FnOnce(Problem) -> Result<T>,
) -> Result<T> {
    let factor = if problem.maximize { -VERIFY_TOLERANCE_FACTOR } else { VERIFY_TOLERANCE_FACTOR };
    let perturbed = PerturbedCosts { source: problem.costs, labels, width, factor };
    let reject = problem.reject.map(|reject| perturbed.perturb_reject(reject)).transpose()?;
    let solve_with =
        |costs: &dyn Source| solve(Problem { costs, reject: reject.as_deref(), ..*problem });
    match problem.costs.as_sparse() {
        Some(sparse) => {
            solve_with(&Sparse { values: &perturbed.perturb_sparse(sparse)?, ..*sparse })
        }
        None => solve_with(&perturbed),
    }
}

struct PerturbedCosts<'a> {
    source: &'a dyn Source,
    labels: &'a [i64],
    width: usize,
    /// The multiple of its tolerance that is added to an entry, or subtracted at the row's labels.
    factor: f64,
}

impl PerturbedCosts<'_> {
    #[inline(always)]
    fn get_labels(&self, row: usize) -> &[i64] {
        &self.labels[row * self.width..][..self.width]
    }

    fn perturb_entry(&self, row: usize, label: i64, entry: f64) -> f64 {
        perturb_cost(
            entry,
            if self.get_labels(row).contains(&label) { -self.factor } else { self.factor },
        )
    }

    fn perturb_reject(&self, reject: &[f64]) -> Result<Vec<f64>> {
        let entries = (0..self.shape().0).zip(reject.iter().cycle());
        try_collect(entries.map(|(row, &entry)| self.perturb_entry(row, -1, entry)))
    }

    /// Returns the perturbed stored values, so that the solver still sees a sparse matrix.
    fn perturb_sparse(&self, sparse: &Sparse) -> Result<Vec<f64>> {
        let mut values = try_vec(0.0, sparse.values.len())?;
        for row in 0..self.shape().0 {
            let mut slots = values.iter_mut().skip(sparse.indptr[row] as usize);
            sparse.for_each_entry(row, |column, entry| {
                if let Some(slot) = slots.next() {
                    *slot = self.perturb_entry(row, column as i64, entry);
                }
            })?;
        }
        Ok(values)
    }
}

impl Source for PerturbedCosts<'_> {
    fn shape(&self) -> (usize, usize) {
        self.source.shape()
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        self.source.read_rows(rows.clone(), out, stride)?;
        let (column_count, factor, mut assigned) = (self.shape().1, self.factor, Vec::new());
        dispatch!(Level::new(), _simd => for (row, out) in rows.iter().zip(out.chunks_mut(stride)) {
            let (entries, columns) = (&mut out[..column_count], self.get_labels(row).iter().map(|&j| j as usize));
            assigned.extend(columns.filter_map(|column| Some((column, *entries.get(column)?))));
            entries.iter_mut().for_each(|entry| *entry = perturb_cost(*entry, factor));
            assigned.drain(..).for_each(|(column, entry)| entries[column] = perturb_cost(entry, -factor));
        });
        Ok(())
    }

    fn relative_read_cost(&self) -> usize {
        self.source.relative_read_cost()
    }

    fn min_block_row_count(&self) -> usize {
        self.source.min_block_row_count()
    }

    fn requires_calling_thread(&self) -> bool {
        self.source.requires_calling_thread()
    }
}
