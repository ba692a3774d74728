//! The optional output of each row's entry at its label.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::cost_matrix::CostMatrix;
use crate::runtime::split_range;
use crate::{Result, Runtime};

/// The number of rows in one task, if their entries are read one by one.
const TASK_ROWS: usize = 1 << 14;

/// Each row's unscaled entry at its label. A strategy that scans the matrix stores them on its way.
/// For any other, [`complete`](Self::complete) reads them afterward.
pub(crate) struct ChosenCosts<'a> {
    /// Threads write disjoint rows, and a relaxed store is a plain one.
    bits: &'a [AtomicU64],
    is_valid: AtomicBool,
}

impl<'a> ChosenCosts<'a> {
    pub fn new(values: &'a mut [f64]) -> Self {
        let bits = AtomicU64::from_mut_slice(bytemuck::cast_slice_mut(values));
        Self { bits, is_valid: AtomicBool::new(false) }
    }

    /// Stores the entries of consecutive rows.
    #[inline]
    pub fn store(&self, first_row: usize, entries: impl IntoIterator<Item = f64>) {
        for (slot, entry) in self.bits[first_row..].iter().zip(entries) {
            slot.store(entry.to_bits(), Relaxed);
        }
    }

    /// Records whether the stored entries are those of the current labels.
    pub fn set_valid(&self, is_valid: bool) {
        self.is_valid.store(is_valid, Relaxed);
    }

    /// Reads the entries at `labels` from `costs`, unless the stored ones are valid.
    pub fn complete(&self, costs: &CostMatrix, labels: &[i64], runtime: Runtime) -> Result<()> {
        if self.is_valid.load(Relaxed) || labels.is_empty() {
            return Ok(());
        }
        let get_entry = |row: usize| costs.get_stored_entry(row, costs.get_column(labels[row]));
        if costs.source.get_stored_entry(0, 0).is_some() {
            return split_range(0..labels.len(), TASK_ROWS).try_for_each(|rows| {
                self.store(rows.start, rows.map(|row| get_entry(row).unwrap_or(f64::NAN)));
                runtime.check()
            });
        }
        costs.limit_threads(labels.len(), runtime).parallel_fold(
            split_range(0..labels.len(), costs.block_row_count()),
            || Ok(Vec::new()),
            |scratch, rows| {
                let block = costs.read_block(rows.clone(), scratch)?;
                let entries = labels[rows.clone()].iter().enumerate().map(|(index, &label)| {
                    block.row(index, costs.column_count())[costs.get_column(label)]
                });
                self.store(rows.start, entries);
                Ok(())
            },
        )?;
        Ok(())
    }
}
