//! The auction algorithm with epsilon-scaling (Bertsekas 1988), to estimate the prices.
//!
//! It is faster than the Hungarian method where prices must change by a lot, as on geometric costs.
//! Its result is only a starting point, so it affects the time of a solve and never its exactness.

mod bidding;
mod order_book;
mod quantized;
mod scales;

use super::lists::CandidateLists;
use crate::Result;
use crate::model::bounds::CountBounds;
use crate::model::context::Context;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::{NOISE_AMPLITUDE, floor_to_power_of_two, get_range, is_integer, median};
use crate::runtime::try_vec;
use crate::runtime::work_limit::WorkLimit;
use bidding::Auction;

/// The ratio between the epsilons of two phases.
const EPSILON_SCALING_FACTOR: f64 = 8.0;

/// While epsilon grows, each value gets this many bids for each row.
const BIDS_PER_ROW_BEFORE_GROWTH: usize = 3;

/// The fraction of the rows that the first phase may leave unassigned.
const INITIAL_UNASSIGNED_FRACTION: f64 = 0.02;

/// Epsilon may grow this many times in the first phase, and in a later one that fails.
const MAX_GROWTH_STEPS: usize = 12;
const MAX_RECOVERY_STEPS: usize = 4;

/// A later phase that needs more bids for each row has too small an epsilon.
const MAX_BIDS_PER_ROW: usize = 30;

/// Integer costs count as a lattice if the spread of a typical list is below this.
const MAX_LATTICE_SPREAD: f64 = 20.0;

/// The epsilon at which prices on a lattice are accurate enough to round.
const LATTICE_EPSILON: f64 = 0.1;

#[derive(Clone, Copy)]
pub(super) struct StoppingCriteria {
    /// The last epsilon, as a fraction of the spread of a typical list.
    precision: f64,
    max_unassigned_fraction: f64,
}

impl StoppingCriteria {
    /// For a sample, whose own error is far larger.
    pub const COARSE: Self = Self { precision: 0.05, max_unassigned_fraction: 0.005 };
    /// For prices from which augmenting paths are short.
    pub const FINE: Self = Self { precision: 0.003, max_unassigned_fraction: 0.001 };
}

/// Prices at which the counts are nearly right.
pub(super) struct Estimate {
    pub prices: Vec<f64>,
    /// The category of each assigned row, which is within `epsilon` of its cheapest.
    pub labels: Vec<Option<u32>>,
    pub epsilon: f64,
    /// Whether epsilon is far below the typical reduced cost, so that few edges are nearly tight.
    pub is_sharp: bool,
    /// Whether the lists were kept up to date until the end.
    pub has_current_lists: bool,
}

/// Runs the auction from `prices`, and returns `None` if it does not converge. The bounds of the
/// lists stay valid for the prices of the result, or else for `prices`.
pub(super) fn run<'a>(
    costs: &'a CostMatrix<'a>,
    bounds: &CountBounds,
    lists: &mut CandidateLists<'a>,
    prices: &[f64],
    criteria: StoppingCriteria,
    work_limit: &WorkLimit,
    context: Context<'a>,
) -> Result<Option<Estimate>> {
    let spread = match scales::estimate_spread(lists, prices) {
        None if !lists.is_complete() => scales::estimate_gap(costs, prices)?,
        spread => spread,
    };
    let Some(spread) = spread else { return Ok(None) };
    // Integer costs have integer optimal prices, which rounding finds long before the bids would.
    let is_lattice = spread < MAX_LATTICE_SPREAD * costs.unit()
        && lists.graph.edges.iter().all(|edge| is_integer(edge.cost / costs.unit()));
    lists.graph.flow.clear();
    let mut auction = Auction::new(costs, bounds, lists, prices, work_limit, context);
    let estimate =
        scale_epsilon(&mut auction, 0.5 * spread, criteria, is_lattice.then_some(costs.unit()))?;
    let new_prices = estimate.as_ref().map_or(prices, |estimate| &estimate.prices);
    auction.lists.update_bounds(auction.book.get_prices(), new_prices);
    Ok(estimate)
}

/// Runs phases at falling values of epsilon. `lattice_unit` divides all costs, if it is given.
fn scale_epsilon(
    auction: &mut Auction,
    mut epsilon: f64,
    StoppingCriteria { precision, max_unassigned_fraction }: StoppingCriteria,
    lattice_unit: Option<f64>,
) -> Result<Option<Estimate>> {
    // One unassigned row can leave a whole group of prices one lattice step too low.
    let (min_epsilon, unassigned_fraction) = match lattice_unit {
        Some(unit) => (LATTICE_EPSILON * unit, 0.1 * max_unassigned_fraction),
        None => (0.0, max_unassigned_fraction),
    };
    if !grow_epsilon(auction, &mut epsilon, INITIAL_UNASSIGNED_FRACTION, MAX_GROWTH_STEPS)? {
        return Ok(None);
    }
    let mut last_failure: Option<Estimate> = None;
    loop {
        auction.refresh_sample()?;
        let Auction { costs, lists, book, .. } = &*auction;
        let spread = scales::estimate_spread(lists, &book.prices).unwrap_or(f64::INFINITY);
        let is_sharp = epsilon <= precision * spread;
        if is_sharp
            || auction.work_limit.is_reached()
            || epsilon <= min_epsilon.max(NOISE_AMPLITUDE * get_range(book.get_prices()))
            || (!lists.is_complete()
                && scales::estimate_step_between_ties(costs, lists, book)?
                    .is_some_and(|step| epsilon <= precision * step))
        {
            return build_estimate(auction, epsilon, lattice_unit, is_sharp).map(Some);
        }
        epsilon /= EPSILON_SCALING_FACTOR;
        auction.start_phase(epsilon)?;
        if !auction.take_bids(epsilon, MAX_BIDS_PER_ROW, unassigned_fraction)? {
            let estimate = build_estimate(auction, epsilon, lattice_unit, false)?;
            match last_failure {
                Some(last) if last.epsilon < epsilon => {
                    return Ok(Some(Estimate { has_current_lists: false, ..last }));
                }
                Some(last) if last.epsilon == epsilon => return Ok(Some(estimate)),
                _ => last_failure = Some(estimate),
            }
            // Rows that an earlier phase left unassigned may need a large change of the prices.
            epsilon *= EPSILON_SCALING_FACTOR;
            grow_epsilon(auction, &mut epsilon, unassigned_fraction, MAX_RECOVERY_STEPS)?;
        }
    }
}

/// Raises `epsilon` until at most `unassigned_fraction` of the rows are unassigned, which finds the
/// scale of the change that the prices need. It returns false if `max_steps` are not enough.
fn grow_epsilon(
    auction: &mut Auction,
    epsilon: &mut f64,
    unassigned_fraction: f64,
    max_steps: usize,
) -> Result<bool> {
    for step in 0..max_steps {
        *epsilon *= if step > 0 { EPSILON_SCALING_FACTOR } else { 1.0 };
        if auction.take_bids(*epsilon, BIDS_PER_ROW_BEFORE_GROWTH, unassigned_fraction)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn build_estimate(
    auction: &Auction,
    epsilon: f64,
    lattice_unit: Option<f64>,
    is_sharp: bool,
) -> Result<Estimate> {
    // Multiples of a power of two have exact sums with integer costs.
    let fine_grid = floor_to_power_of_two(epsilon / 1024.0).max(f64::MIN_POSITIVE);
    let (grid, bid_prices) = (lattice_unit.unwrap_or(fine_grid), auction.book.get_prices());
    let middle = median(bid_prices.iter().copied()).unwrap_or(0.0);
    let round =
        |price: f64| Some((price / grid).round() * grid).filter(|x| x.is_finite()).unwrap_or(price);
    let prices = bid_prices.iter().map(|price| round(price - middle)).collect();
    let mut labels = try_vec(None, auction.costs.row_count())?;
    auction.book.iter_assigned_rows().for_each(|(row, label)| labels[row] = Some(label as u32));
    Ok(Estimate { prices, labels, epsilon, is_sharp, has_current_lists: !auction.is_quantized })
}
