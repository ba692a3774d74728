//! Where each row sends its supply.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Result;
use crate::runtime::try_zeroed_vec;

/// The label of a slot that is not used.
pub(super) const NO_LABEL: i64 = -1;

/// The label of a row whose weight goes to several categories.
pub const SPLIT: i64 = -2;

/// A part of a row's supply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flow {
    /// The column, or -1 for rejected supply.
    pub label: i64,
    /// The number of units.
    pub amount: i64,
    /// The cost of one unit.
    pub cost: f64,
}

/// The flows of all rows. During a solve, costs are scaled and `reject` is the last column.
#[derive(Clone, Debug, Default)]
pub struct Flows {
    /// The number of slots of each row: the largest number of labels.
    pub width: usize,
    /// The column in each slot, cheapest first. It is -1 if the slot is rejected or not used, and
    /// [`SPLIT`] for a row of `splits`.
    pub labels: Vec<i64>,
    /// The cost of one unit in each slot, or NaN if it is beyond the row's number of labels.
    pub costs: Vec<f64>,
    /// The flows of each row whose weight goes to several categories.
    pub splits: BTreeMap<usize, Vec<Flow>>,
}

impl Flows {
    pub(super) fn allocate(row_count: usize, width: usize) -> Result<Self> {
        let len = row_count.saturating_mul(width);
        let (labels, costs) = (try_zeroed_vec(len)?, try_zeroed_vec(len)?);
        Ok(Self { width, labels, costs, splits: BTreeMap::new() })
    }

    /// The indices of the first `label_count` slots of `row`.
    #[inline(always)]
    pub(super) fn get_slots(&self, row: usize, label_count: usize) -> Range<usize> {
        row * self.width..row * self.width + label_count
    }

    /// The labels in all slots of `row`.
    #[inline(always)]
    pub(super) fn get_labels(&self, row: usize) -> &[i64] {
        &self.labels[self.get_slots(row, self.width)]
    }

    /// The flows of a row that has `label_count` labels of `amount` units each.
    #[inline(always)]
    pub fn iter_row(
        &self,
        row: usize,
        label_count: usize,
        amount: i64,
    ) -> impl Iterator<Item = Flow> + Clone {
        let is_split = label_count == 1 && self.labels[row * self.width] == SPLIT;
        let (slots, splits) = match is_split {
            true => (0..0, &self.splits[&row][..]),
            false => (self.get_slots(row, label_count), &[][..]),
        };
        let get_flow =
            move |slot: usize| Flow { label: self.labels[slot], amount, cost: self.costs[slot] };
        slots.map(get_flow).chain(splits.iter().copied())
    }

    /// Replaces the flows of a row that has `label_count` labels.
    pub(super) fn write_row(&mut self, row: usize, label_count: usize, flows: &[Flow]) {
        let slots = self.get_slots(row, label_count);
        if label_count > 0 && self.labels[slots.start] == SPLIT {
            self.splits.remove(&row);
        }
        if label_count < self.width {
            self.labels[slots.end..(row + 1) * self.width].fill(NO_LABEL);
        }
        if flows.len() > label_count {
            (self.labels[slots.start], self.costs[slots.start]) = (SPLIT, 0.0);
            self.splits.insert(row, flows.to_vec());
        } else {
            for (slot, flow) in slots.zip(flows) {
                (self.labels[slot], self.costs[slot]) = (flow.label, flow.cost);
            }
        }
    }
}
