//! A limit on the work of one strategy before another takes over. It never limits a solve.

use std::cell::Cell;

/// The remaining work, in relaxations of one arc of a sparse graph.
pub(crate) struct WorkLimit(Cell<Option<usize>>);

impl WorkLimit {
    /// The number of entries that a vector kernel reads in the time of one unit of work.
    pub const ENTRIES_PER_UNIT: usize = 8;

    pub fn new(units: Option<usize>) -> Self {
        Self(Cell::new(units))
    }

    pub fn unlimited() -> Self {
        Self::new(None)
    }

    pub fn charge(&self, units: usize) {
        self.0.update(|remaining| remaining.map(|remaining| remaining.saturating_sub(units)));
    }

    pub fn get_remaining(&self) -> usize {
        self.0.get().unwrap_or(usize::MAX)
    }

    pub fn is_limited(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn is_reached(&self) -> bool {
        self.get_remaining() == 0
    }
}
