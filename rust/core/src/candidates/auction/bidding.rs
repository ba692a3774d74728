//! The bids of one phase: on the candidate lists, or on quantized rows where lists expire quickly.

use super::order_book::OrderBook;
use super::quantized::QuantizedCosts;
use super::{EPSILON_SCALING_FACTOR, scales};
use crate::Result;
use crate::candidates::lists::CandidateLists;
use crate::flow::TwoSmallest;
use crate::model::bounds::CountBounds;
use crate::model::context::{Context, Stream};
use crate::model::cost_matrix::CostMatrix;
use crate::runtime::split_range;
use crate::runtime::work_limit::WorkLimit;
use crate::source::prefetch::prefetch_slice;

/// The matrix is quantized once the list of one row in this many has expired in a phase.
const ROWS_PER_EXPIRED_LIST: usize = 8;

/// Prices rise by about this multiple of epsilon in a phase.
const RISE_PER_PHASE: f64 = 4.0;

/// The largest epsilon in units of the quantized costs. Prices then have room for 128 epsilons.
const MAX_UNITS_PER_EPSILON: f64 = 512.0;

/// The number of bids between two checks of the work limit and of interrupts.
const BIDS_PER_CHECK: usize = 1024;

/// Rows bid in random order, so the list of the row this many bids ahead is prefetched.
const PREFETCH_DISTANCE: usize = 3;

pub(super) struct Auction<'a, 'l> {
    pub costs: &'l CostMatrix<'l>,
    pub lists: &'a mut CandidateLists<'l>,
    pub book: OrderBook<'a>,
    pub work_limit: &'a WorkLimit,
    context: Context<'l>,
    quantized: Option<QuantizedCosts>,
    /// Whether rows bid on `quantized`. The lists then fall behind, but their bounds stay valid.
    pub is_quantized: bool,
    /// The number of lists that have expired in this phase, since the last quantization.
    expired_count: usize,
}

impl<'a, 'l> Auction<'a, 'l> {
    pub fn new(
        costs: &'l CostMatrix<'l>,
        bounds: &'a CountBounds,
        lists: &'a mut CandidateLists<'l>,
        prices: &[f64],
        work_limit: &'a WorkLimit,
        context: Context<'l>,
    ) -> Self {
        let book = OrderBook::new(bounds, prices, context.get_tie_breaker(Stream::Auction));
        Self {
            costs,
            lists,
            book,
            work_limit,
            context,
            quantized: None,
            is_quantized: false,
            expired_count: 0,
        }
    }

    /// Brings the lists from which scales are estimated up to date.
    pub fn refresh_sample(&mut self) -> Result<()> {
        if self.is_quantized {
            scales::iter_sample(self.costs.row_count())
                .try_for_each(|row| self.lists.refresh(row, &self.book.prices))?;
        }
        Ok(())
    }

    /// Unassigns all rows, and returns to lists if they would outlast a phase at `epsilon`.
    pub fn start_phase(&mut self, epsilon: f64) -> Result<()> {
        self.book.clear_bids();
        self.expired_count = 0;
        let Some(quantized) = self.quantized.as_ref().filter(|_| self.is_quantized) else {
            return Ok(());
        };
        let headroom =
            scales::estimate_headroom(self.lists, &self.book.prices, 2 * ROWS_PER_EXPIRED_LIST);
        if RISE_PER_PHASE * epsilon < headroom {
            self.is_quantized = false;
            self.lists.rebuild(self.book.get_prices(), 0.0, &[])?;
        } else if epsilon < quantized.unit {
            self.quantize(epsilon / MAX_UNITS_PER_EPSILON)?;
        }
        Ok(())
    }

    /// Takes bids until at most `unassigned_fraction` of the rows are unassigned. It returns false
    /// if `bids_per_row` or the work limit are not enough.
    pub fn take_bids(
        &mut self,
        epsilon: f64,
        bids_per_row: usize,
        unassigned_fraction: f64,
    ) -> Result<bool> {
        let row_count = self.costs.row_count();
        let max_unassigned = (unassigned_fraction * row_count as f64) as usize;
        for bids in split_range(0..bids_per_row * row_count, BIDS_PER_CHECK) {
            self.context.runtime.check()?;
            self.lists.charge_reads(self.work_limit);
            if self.work_limit.is_reached() {
                break;
            }
            for _ in bids {
                let is_done = self.book.unassigned_rows.len() <= max_unassigned;
                let Some(row) = self.book.unassigned_rows.pop_front_if(|_| !is_done) else {
                    return Ok(true);
                };
                if !(self.is_quantized && self.try_bid_on_whole_row(row as usize, epsilon)) {
                    self.bid_on_list(row as usize, epsilon)?;
                }
            }
        }
        Ok(self.book.unassigned_rows.len() <= max_unassigned)
    }

    /// Returns false if the prices of `row` have left the range of the quantized costs.
    #[inline(always)]
    fn try_bid_on_whole_row(&mut self, row: usize, epsilon: f64) -> bool {
        let Self { book, quantized: Some(quantized), .. } = self else { return false };
        if book.propagate_sink_price() {
            quantized.set_prices(&book.prices);
        }
        let next_row = book.unassigned_rows.get(1).map_or(row, |&next_row| next_row as usize);
        let Some(TwoSmallest { index, min, second }) = quantized.find_two_smallest(row, next_row)
        else {
            return false;
        };
        book.place_bid(row, index, book.prices[index] + (second - min) + epsilon, epsilon);
        quantized.set_price(index, book.prices[index]);
        true
    }

    /// Bids for the cheapest category, the price at which another would be cheaper by `epsilon`.
    #[inline(always)]
    fn bid_on_list(&mut self, row: usize, epsilon: f64) -> Result<()> {
        if let Some(&later_row) = self.book.unassigned_rows.get(PREFETCH_DISTANCE) {
            prefetch_slice(self.lists.graph.get_edges(later_row as usize));
        }
        let mut found = TwoSmallest::find(self.lists.graph.get_edges(row), &self.book.prices);
        if found.min > self.lists.get_bound(row) + epsilon {
            self.replace_expired_list(row, epsilon)?;
            found = TwoSmallest::find(self.lists.graph.get_edges(row), &self.book.prices);
        }
        let category = self.lists.graph.get_edges(row)[found.index].head as usize;
        // A row without a real alternative must not raise the price out of scale.
        let gap =
            (found.second.min(self.lists.get_bound(row)) - found.min).clamp(0.0, 1e4 * epsilon);
        self.book.place_bid(row, category, self.book.prices[category] + gap + epsilon, epsilon);
        if let Some(quantized) = self.quantized.as_mut().filter(|_| self.is_quantized) {
            quantized.set_price(category, self.book.prices[category]);
        }
        Ok(())
    }

    #[inline(never)]
    fn replace_expired_list(&mut self, row: usize, epsilon: f64) -> Result<()> {
        // No stale price may enter a new list.
        self.book.propagate_sink_price();
        self.expired_count += 1;
        if self.expired_count > self.costs.row_count() / ROWS_PER_EXPIRED_LIST {
            // Epsilon may grow or fall from here.
            self.quantize(epsilon * EPSILON_SCALING_FACTOR / MAX_UNITS_PER_EPSILON)?;
        }
        self.lists.refresh(row, &self.book.prices)
    }

    /// Changes to bids on whole rows in multiples of `unit`, if there is memory for them.
    fn quantize(&mut self, unit: f64) -> Result<()> {
        self.expired_count = 0;
        if self.quantized.is_none() {
            self.quantized = QuantizedCosts::allocate(self.costs, self.context);
        }
        self.is_quantized = self.quantized.is_some() && unit.is_normal();
        if let Some(quantized) = self.quantized.as_mut().filter(|_| self.is_quantized) {
            quantized.fill(self.costs, &self.book.prices, unit, self.context)?;
            self.lists.record_reads(self.costs.row_count());
        }
        Ok(())
    }
}
