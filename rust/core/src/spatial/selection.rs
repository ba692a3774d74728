//! The cheapest few columns of every row, from parallel searches of a tree.

use fearless_simd::{Level, dispatch};

use super::tree::{PricedTree, Stack, Visitor};
use crate::Result;
use crate::model::context::Context;
use crate::numeric::hash;
use crate::runtime::try_vec;

/// The number of rows in one parallel task.
pub(super) const TASK_ROW_COUNT: usize = 128;

/// A search takes about as long as reading this many stored entries.
pub(super) const SEARCH_COST: usize = 500;

/// A column that a search has found.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    /// The cost plus price. For an empty slot, this is the threshold of the search.
    pub value: f64,
    pub cost: f64,
    /// The column, unless the slot is empty.
    pub index: Option<u32>,
}

/// What to select for each row.
#[derive(Clone, Copy)]
pub(super) struct Query {
    /// The number of slots.
    pub len: usize,
    /// Values that differ by less than this are tied, and the choice among them is random.
    pub tolerance: f64,
    pub seed: u64,
}

/// The slots of one row, in increasing order of value.
pub(super) struct Slots<'a> {
    pub candidates: &'a mut [Candidate],
    pub tolerance: f64,
}

impl Slots<'_> {
    /// Empties the slots, which then accept only values below `threshold`.
    pub fn clear(&mut self, threshold: f64) {
        self.candidates.fill(Candidate { value: threshold, cost: 0.0, index: None });
    }
}

impl Visitor for Slots<'_> {
    #[inline(always)]
    fn get_threshold(&self) -> f64 {
        self.candidates[self.candidates.len() - 1].value - self.tolerance
    }

    #[inline(always)]
    fn visit(&mut self, column: usize, cost: f64, value: f64) {
        let mut slot = self.candidates.len() - 1;
        while slot > 0 && self.candidates[slot - 1].value > value {
            self.candidates[slot] = self.candidates[slot - 1];
            slot -= 1;
        }
        self.candidates[slot] = Candidate { value, cost, index: Some(column as u32) };
    }
}

/// Returns `query.len` slots for each row of `tree`, with its cheapest columns among those whose
/// value is below `get_threshold(row)`.
pub(super) fn select_cheapest(
    tree: &PricedTree,
    Query { len, tolerance, seed }: Query,
    get_threshold: &(dyn Fn(usize) -> f64 + Sync),
    context: Context,
) -> Result<Vec<Candidate>> {
    let row_count = tree.costs.rows.shape().0;
    let empty = Candidate { value: 0.0, cost: 0.0, index: None };
    let mut candidates = try_vec(empty, row_count.saturating_mul(len))?;
    let states = context.runtime.limit_threads(row_count * SEARCH_COST).parallel_fold(
        candidates.chunks_mut(TASK_ROW_COUNT * len).enumerate(),
        || Ok((Stack::new(), 0)),
        |(stack, entry_count), (task, candidates)| {
            let rows = (task * TASK_ROW_COUNT..).zip(candidates.chunks_mut(len));
            dispatch!(Level::new(), simd => for (row, candidates) in rows {
                let slots = &mut Slots { candidates, tolerance };
                slots.clear(get_threshold(row));
                *entry_count += tree.search(simd, row, hash(seed, row), stack, slots);
            });
            Ok(())
        },
    )?;
    context.record(|stats| stats.entries_read += states.iter().map(|state| state.1).sum::<usize>());
    Ok(candidates)
}
