//! The standing bids of an auction, and the prices that they set.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::model::bounds::CountBounds;
use crate::numeric::{Ranking, TieBreaker};
use crate::simd::pad;

/// A heap entry: a price as an integer of the same order, a rank among ties, and an index.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    key: i64,
    rank: u32,
    index: u32,
}

impl Entry {
    fn new(price: f64, index: usize, ranking: Ranking) -> Self {
        let rank = ranking.get_rank(index);
        Self { key: flip_negative(price.to_bits() as i64), rank, index: index as u32 }
    }

    fn get_price(self) -> f64 {
        f64::from_bits(flip_negative(self.key) as u64)
    }
}

/// Reverses the order of the bit patterns of negative floats. It is its own inverse.
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// The bids for one category. The lowest is stored inline, so a single bid allocates nothing.
#[derive(Clone, Default)]
struct Bids {
    lowest: Option<Entry>,
    others: BinaryHeap<Reverse<Entry>>,
    /// The category's lower bound, plus the slack that it uses.
    capacity: i64,
}

impl Bids {
    fn len(&self) -> i64 {
        i64::from(self.lowest.is_some()) + self.others.len() as i64
    }

    #[inline(always)]
    fn push(&mut self, bid: Entry) {
        if let Some(lowest) = self.lowest.replace(bid) {
            self.lowest = Some(lowest.min(bid));
            self.others.push(Reverse(lowest.max(bid)));
        }
    }

    fn pop(&mut self) -> Option<Entry> {
        std::mem::replace(&mut self.lowest, self.others.pop().map(|Reverse(bid)| bid))
    }

    /// Replaces the lowest bid by a higher one.
    #[inline(always)]
    fn replace_lowest(&mut self, bid: Entry) {
        self.lowest = Some(match self.others.peek_mut() {
            Some(mut next) if next.0 < bid => std::mem::replace(&mut next.0, bid),
            _ => bid,
        });
    }
}

pub(super) struct OrderBook<'a> {
    bounds: &'a CountBounds,
    tie_breaker: TieBreaker,
    ranking: Ranking,
    /// Padded with infinity. They only rise.
    pub prices: Vec<f64>,
    bids: Vec<Bids>,
    /// The categories that use slack, cheapest first. Their prices may have risen since.
    slack_users: BinaryHeap<Reverse<Entry>>,
    /// The number of rows minus the sum of the capacities.
    surplus_supply: i64,
    /// A bid must exceed this to raise a capacity.
    sink_price: f64,
    has_new_sink_price: bool,
    /// The rows without a bid, in the order in which they bid.
    pub unassigned_rows: VecDeque<u32>,
}

impl<'a> OrderBook<'a> {
    pub fn new(bounds: &'a CountBounds, prices: &[f64], mut tie_breaker: TieBreaker) -> Self {
        let mut book = Self {
            bounds,
            ranking: tie_breaker.draw_ranking(),
            tie_breaker,
            prices: pad(prices, f64::INFINITY),
            bids: vec![Bids::default(); bounds.category_count()],
            slack_users: BinaryHeap::new(),
            surplus_supply: 0,
            sink_price: 0.0,
            has_new_sink_price: false,
            unassigned_rows: VecDeque::new(),
        };
        book.clear_bids();
        book
    }

    /// The prices without their padding.
    pub fn get_prices(&self) -> &[f64] {
        &self.prices[..self.bids.len()]
    }

    /// The row with the lowest bid for `category`, if it has any.
    pub fn get_lowest_bidder(&self, category: usize) -> Option<usize> {
        self.bids[category].lowest.map(|bid| bid.index as usize)
    }

    /// Each assigned row with its category.
    pub fn iter_assigned_rows(&self) -> impl Iterator<Item = (usize, usize)> {
        self.bids.iter().enumerate().flat_map(|(category, bids)| {
            let bids = bids.others.iter().map(|bid| bid.0).chain(bids.lowest);
            bids.map(move |bid| (bid.index as usize, category))
        })
    }

    /// Unassigns all rows, and keeps the prices.
    pub fn clear_bids(&mut self) {
        for (bids, &lower) in self.bids.iter_mut().zip(&self.bounds.lower) {
            (bids.lowest, bids.capacity) = (None, lower);
            bids.others.clear();
        }
        self.unassigned_rows = (0..self.bounds.row_count as u32).collect();
        self.tie_breaker.shuffle(self.unassigned_rows.make_contiguous());
        self.sink_price = self.bounds.estimate_sink_price(&self.prices).unwrap_or(0.0);
        self.has_new_sink_price = true;
        self.slack_users.clear();
        self.surplus_supply = self.bounds.get_surplus_supply();
        for (category, slack) in self.bounds.iter_slack_capacities() {
            if self.prices[category] > self.sink_price {
                self.bids[category].capacity += slack;
                self.surplus_supply -= slack;
                self.push_slack_user(category);
            }
        }
    }

    /// Takes the bid of `row`. If `category` is full, its lowest bidder becomes unassigned.
    #[inline(always)]
    pub fn place_bid(&mut self, row: usize, category: usize, price: f64, epsilon: f64) {
        let (bid, bids) = (Entry::new(price, row, self.ranking), &mut self.bids[category]);
        let lowest = bids.lowest.map_or(bid, |lowest| bid.min(lowest));
        if bids.len() < bids.capacity {
            bids.push(bid);
        } else if bids.capacity < self.bounds.upper[category]
            && lowest.get_price() > self.sink_price
        {
            bids.push(bid);
            self.raise_capacity(category, epsilon);
        } else {
            if lowest != bid {
                bids.replace_lowest(bid);
            }
            self.unassigned_rows.push_back(lowest.index);
            self.raise_price(category, lowest.get_price());
        }
        self.update_price(category);
    }

    /// Applies a new sink price to every category, and returns whether there was one.
    #[inline(always)]
    pub fn propagate_sink_price(&mut self) -> bool {
        let (is_new, bounds) = (std::mem::take(&mut self.has_new_sink_price), self.bounds);
        if is_new {
            bounds.iter_slack_capacities().for_each(|(category, _)| self.update_price(category));
        }
        is_new
    }

    #[inline(always)]
    fn raise_price(&mut self, category: usize, price: f64) {
        self.prices[category] = self.prices[category].max(price);
    }

    fn push_slack_user(&mut self, category: usize) {
        self.slack_users.push(Reverse(Entry::new(self.prices[category], category, self.ranking)));
    }

    /// Raises a capacity by one. If the capacities then exceed the rows, it lowers that of the
    /// cheapest category that uses slack.
    fn raise_capacity(&mut self, category: usize, epsilon: f64) {
        self.raise_price(category, self.sink_price);
        if self.bids[category].capacity == self.bounds.lower[category] {
            self.push_slack_user(category);
        }
        self.bids[category].capacity += 1;
        self.surplus_supply -= 1;
        while self.surplus_supply < 0
            && let Some(Reverse(cheapest)) = self.slack_users.pop()
        {
            let j = cheapest.index as usize;
            if cheapest.get_price() == self.prices[j] {
                self.has_new_sink_price |= self.prices[j] + epsilon > self.sink_price;
                self.sink_price = self.sink_price.max(self.prices[j] + epsilon);
                self.bids[j].capacity -= 1;
                self.surplus_supply += 1;
                if self.bids[j].len() > self.bids[j].capacity {
                    self.unassigned_rows.extend(self.bids[j].pop().map(|bid| bid.index));
                }
                self.update_price(j);
            }
            if self.bids[j].capacity > self.bounds.lower[j] {
                self.push_slack_user(j);
            }
        }
    }

    /// A full category is priced at its lowest bid, or at the sink price if its capacity can rise.
    #[inline(always)]
    fn update_price(&mut self, category: usize) {
        let bids = &self.bids[category];
        if bids.len() >= bids.capacity {
            let sink_price =
                (bids.capacity < self.bounds.upper[category]).then_some(self.sink_price);
            let prices = bids.lowest.map(Entry::get_price).into_iter().chain(sink_price);
            if let Some(price) = prices.reduce(f64::min) {
                self.raise_price(category, price);
            }
        }
    }
}
