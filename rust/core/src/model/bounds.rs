//! The bounds on each category's number of rows.
//!
//! In the flow network, each category sends its rows to a *sink*. The flow above a category's lower
//! bound is its *slack*. At an optimum, a category is priced above the sink only at its upper bound,
//! and below the sink only at its lower bound.

use std::borrow::Cow;

use crate::{Error, Infeasibility, Result};

/// Bounds that `row_count` rows could meet if no pair were forbidden.
#[derive(Clone, Debug)]
pub(crate) struct CountBounds {
    pub row_count: i64,
    pub lower: Vec<i64>,
    pub upper: Vec<i64>,
    /// The side that [`tighten`](Self::tighten) derived. An error must not cite it.
    pub derived: Option<BoundSide>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BoundSide {
    Lower,
    Upper,
}

impl CountBounds {
    /// Validates the caller's bounds. With `reject`, one more category takes any number of rows.
    pub fn new(rows: usize, lower: &[usize], upper: &[usize], reject: bool) -> Result<Self> {
        let pairs = || lower.iter().copied().zip(upper.iter().copied());
        if let Some((category, (lower, upper))) = pairs().enumerate().find(|(_, (l, u))| l > u) {
            return Err(Error::Infeasible(Infeasibility::LowerExceedsUpper {
                category,
                lower,
                upper,
            }));
        }
        let sum = |bounds: &[usize]| bounds.iter().map(|&bound| bound as u128).sum::<u128>();
        let (min_rows, max_rows) = (sum(lower), sum(upper));
        if min_rows > rows as u128 || (max_rows < rows as u128 && !reject) {
            let mismatch = Infeasibility::SupplyMismatch {
                row_count: rows,
                category_count: lower.len(),
                lower: min_rows,
                upper: max_rows,
            };
            return Err(Error::Infeasible(mismatch));
        }
        // An upper bound of `rows + 1` is never reached, so it never has a positive price.
        let (lower, upper) = pairs()
            .chain(reject.then_some((0, usize::MAX)))
            .map(|(lower, upper)| (lower as i64, upper.min(rows + 1) as i64))
            .unzip();
        Ok(Self { row_count: rows as i64, lower, upper, derived: None })
    }

    pub fn exact(counts: Vec<i64>) -> Self {
        Self { row_count: counts.iter().sum(), lower: counts.clone(), upper: counts, derived: None }
    }

    pub fn category_count(&self) -> usize {
        self.lower.len()
    }

    /// The rows that remain once every lower bound is met.
    pub fn get_surplus_supply(&self) -> i64 {
        self.row_count - self.lower.iter().sum::<i64>()
    }

    /// Each category whose count is not fixed, with the capacity above its lower bound.
    pub fn iter_slack_capacities(&self) -> impl Iterator<Item = (usize, i64)> {
        let capacities = self.lower.iter().zip(&self.upper).map(|(lower, upper)| upper - lower);
        capacities.enumerate().filter(|&(_, capacity)| capacity > 0)
    }

    /// Whether any count is not fixed.
    pub fn has_slack(&self) -> bool {
        self.lower != self.upper
    }

    /// Whether each row needs a category to itself, and either all categories or none need a row.
    pub fn is_one_to_one(&self) -> bool {
        self.upper.iter().all(|&upper| upper == 1) && self.lower.iter().all(|&x| x == self.lower[0])
    }

    /// The same bounds, as exact counts if they leave no choice.
    pub fn tighten(&self) -> Cow<'_, Self> {
        let derive = |counts: &[i64], side| {
            Cow::Owned(Self { derived: Some(side), ..Self::exact(counts.to_vec()) })
        };
        match self.has_slack() {
            true if self.get_surplus_supply() == 0 => derive(&self.lower, BoundSide::Upper),
            true if self.upper.iter().sum::<i64>() == self.row_count => {
                derive(&self.upper, BoundSide::Lower)
            }
            _ => Cow::Borrowed(self),
        }
    }

    /// The tightest bounds that include these and `counts`.
    pub fn relax_to(&self, counts: &[i64]) -> Self {
        let relax = |bounds: &[i64], select: fn(i64, i64) -> i64| {
            bounds.iter().zip(counts).map(|(&bound, &count)| select(bound, count)).collect()
        };
        Self {
            lower: relax(&self.lower, i64::min),
            upper: relax(&self.upper, i64::max),
            derived: None,
            ..*self
        }
    }

    /// The bounds of `categories` for the rows that remain beside `fixed_counts`.
    pub fn subtract(&self, fixed_counts: &[i64], categories: &[usize]) -> Self {
        let row_count = self.row_count - fixed_counts.iter().sum::<i64>();
        let subtract = |bounds: &[i64]| {
            categories
                .iter()
                .map(|&j| (bounds[j] - fixed_counts[j]).clamp(0, row_count + 1))
                .collect()
        };
        Self {
            row_count,
            lower: subtract(&self.lower),
            upper: subtract(&self.upper),
            derived: None,
        }
    }

    /// The sink price at which the surplus supply just fills the categories that are priced above
    /// it. It is `None` for exact counts.
    pub fn estimate_sink_price(&self, prices: &[f64]) -> Option<f64> {
        let mut capacities: Vec<_> =
            self.iter_slack_capacities().map(|(j, capacity)| (prices[j], capacity)).collect();
        capacities.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut surplus = self.get_surplus_supply();
        let marginal = capacities.iter().find(|(_, capacity)| {
            surplus -= capacity;
            surplus < 0
        });
        marginal.or(capacities.last()).map(|&(price, _)| price)
    }

    /// Returns the sink price for feasible `counts`, and gives that price to each category that is
    /// on the wrong side of it. At an optimum, this only removes rounding errors.
    pub fn align_prices(&self, prices: &mut [f64], counts: &[i64]) -> f64 {
        let categories = 0..self.category_count();
        let below_upper = categories.clone().filter(|&j| counts[j] < self.upper[j]);
        let above_lower = categories.clone().filter(|&j| counts[j] > self.lower[j]);
        let sink_price = (below_upper.map(|j| prices[j]).reduce(f64::max))
            .or_else(|| above_lower.clone().map(|j| prices[j]).reduce(f64::min))
            .unwrap_or(0.0);
        above_lower.for_each(|j| prices[j] = prices[j].max(sink_price));
        sink_price
    }

    /// The bounds for a sample of `size` rows, which must be at least the number of categories.
    /// A category with a small lower bound keeps one row, so that the sample gives it a price.
    pub fn scale_to_sample(&self, size: usize) -> Self {
        let nonzero_count = self.lower.iter().filter(|&&lower| lower > 0).count() as i64;
        let numerator = (size as i64 - nonzero_count) as u128;
        let denominator = (self.row_count - nonzero_count) as u128;
        // Cumulative sums are rounded, so that the rounding errors do not add up.
        let scale = |sum: &mut u128, count: i64, round_up: u128| {
            let before = (*sum * numerator + round_up) / denominator;
            *sum += count as u128;
            ((*sum * numerator + round_up) / denominator - before) as i64
        };
        let (mut lower_sum, mut slack_sum) = (0, 0);
        let (lower, upper) = (self.lower.iter().zip(&self.upper))
            .map(|(&lower, &upper)| {
                let scaled = lower.min(1) + scale(&mut lower_sum, (lower - 1).max(0), 0);
                (scaled, scaled + scale(&mut slack_sum, upper - lower, denominator - 1))
            })
            .unzip();
        Self { row_count: size as i64, lower, upper, derived: None }.tighten().into_owned()
    }

    /// Whether each count lies more than `deviations` standard deviations within its bounds. A bound
    /// of zero, or of all the rows, is no constraint.
    pub fn find_unconstrained(
        &self,
        counts: &[i64],
        variances: &[f64],
        deviations: f64,
    ) -> Vec<bool> {
        let is_unconstrained = |j: usize| {
            let (count, min_distance) =
                (counts[j], (deviations * variances[j].max(1.0).sqrt()) as i64);
            (count - self.lower[j] > min_distance || (self.lower[j] == 0 && count > 0))
                && (self.upper[j] - count > min_distance || self.upper[j] >= self.row_count)
        };
        (0..self.category_count()).map(is_unconstrained).collect()
    }

    /// How far each count lies above the range that is optimal at `prices`, or below it if negative.
    pub fn iter_excess(&self, counts: &[i64], prices: &[f64]) -> impl Iterator<Item = i64> {
        let sink_price = self.estimate_sink_price(prices).unwrap_or(0.0);
        counts.iter().zip(prices).enumerate().map(move |(j, (&count, &price))| {
            let min = if price > sink_price { self.upper[j] } else { self.lower[j] };
            let max = if price < sink_price { self.lower[j] } else { self.upper[j] };
            count - count.clamp(min, max)
        })
    }

    /// The sum of the distances of `counts` from the counts that are optimal at `prices`.
    pub fn sum_violations(&self, counts: &[i64], prices: &[f64]) -> i64 {
        self.iter_excess(counts, prices).map(i64::abs).sum()
    }

    /// Whether sampling error alone can explain why a sample has these `counts` at `prices`: the
    /// chi-square statistic is within three standard deviations of its mean.
    pub fn passes_chi_square_test(&self, counts: &[i64], prices: &[f64]) -> bool {
        let terms = self.iter_excess(counts, prices).zip(counts).filter(|&(excess, _)| excess != 0);
        let terms =
            terms.map(|(excess, count)| (excess as f64).powi(2) / (count - excess).max(1) as f64);
        let (statistic, degrees) =
            terms.fold((0.0, 0.0), |(sum, len), term| (sum + term, len + 1.0));
        statistic <= degrees + 3.0 * f64::sqrt(2.0 * degrees)
    }
}

#[cfg(test)]
mod tests;
