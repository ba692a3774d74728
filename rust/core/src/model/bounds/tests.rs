use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::CountBounds;
use crate::testing::{exact, seeded};
use crate::{Error, Infeasibility};

/// Bounds around some counts, with rare and empty categories, and at least one row for each.
fn arbitrary_bounds() -> impl Strategy<Value = CountBounds> {
    let count = prop_oneof![0..3usize, 0..100usize, 0..1usize << 40];
    let slack = || prop_oneof![Just(0), 0..5usize, Just(usize::MAX)];
    (vec((count, slack(), slack()), 1..8), any::<[bool; 3]>()).prop_map(
        |(mut categories, [below, above, reject])| {
            categories[0].0 += 10;
            let bounds = categories.iter().map(|&(count, less, more)| {
                let (less, more) = (less * usize::from(below), more * usize::from(above));
                (count.saturating_sub(less), count.saturating_add(more))
            });
            let (lower, upper): (Vec<_>, Vec<_>) = bounds.unzip();
            let rows = categories.iter().map(|category| category.0).sum();
            CountBounds::new(rows, &lower, &upper, reject).unwrap()
        },
    )
}

fn find_infeasibility(
    rows: usize,
    lower: &[usize],
    upper: &[usize],
    reject: bool,
) -> Option<Infeasibility> {
    match CountBounds::new(rows, lower, upper, reject) {
        Err(Error::Infeasible(infeasibility)) => Some(infeasibility),
        result => result.map(|_| None).unwrap(),
    }
}

#[test]
fn impossible_bounds_are_rejected_with_their_numbers() {
    let crossed = Infeasibility::LowerExceedsUpper { category: 1, lower: 3, upper: 2 };
    assert_eq!(find_infeasibility(5, &[0, 3], &[9, 2], false), Some(crossed));
    let too_few =
        Infeasibility::SupplyMismatch { row_count: 5, category_count: 2, lower: 1, upper: 4 };
    assert_eq!(find_infeasibility(5, &[0, 1], &[2, 2], false), Some(too_few));
    assert_eq!(find_infeasibility(5, &[0, 1], &[2, 2], true), None);
}

#[test]
fn counts_whose_sum_wraps_around_to_the_rows_are_rejected() {
    let (counts, sum) = ([usize::MAX, 6], usize::MAX as u128 + 6);
    let expected =
        Infeasibility::SupplyMismatch { row_count: 5, category_count: 2, lower: sum, upper: sum };
    assert_eq!(find_infeasibility(5, &counts, &counts, false), Some(expected));
}

#[test]
fn only_bounds_that_leave_no_choice_become_counts() {
    let tighten = |rows| {
        let bounds =
            CountBounds::new(rows, &[1, 2], &[3, 4], false).unwrap().tighten().into_owned();
        [bounds.lower, bounds.upper]
    };
    assert_eq!(tighten(3), [[1, 2], [1, 2]]);
    assert_eq!(tighten(5), [[1, 2], [3, 4]]);
    assert_eq!(tighten(7), [[3, 4], [3, 4]]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_sample_is_feasible_and_keeps_rare_categories(bounds in arbitrary_bounds(), size: Index, few: bool) {
        let sizes = bounds.row_count as usize - bounds.category_count() + 1;
        let size = bounds.category_count() + size.index(if few { sizes.min(4) } else { sizes });
        let CountBounds { row_count: rows, lower, upper, .. } = bounds.scale_to_sample(size);
        prop_assert_eq!(rows, size as i64);
        prop_assert!((lower.iter().sum::<i64>()..=upper.iter().sum()).contains(&rows));
        for j in 0..bounds.category_count() {
            prop_assert!(bounds.lower[j].min(1) <= lower[j] && lower[j] <= upper[j]);
            prop_assert!(bounds.upper[j] > 0 || upper[j] == 0);
        }
    }

    #[test]
    fn sink_price_balances_supply_and_demand(bounds in arbitrary_bounds(), prices in vec(exact(), 8)) {
        let sink_price = bounds.estimate_sink_price(&prices);
        prop_assert_eq!(sink_price.is_some(), bounds.has_slack());
        let sum_demands = |is_open: fn(&f64, &f64) -> bool| -> i64 {
            let count = |j: usize| match is_open(&prices[j], &sink_price.unwrap_or(0.0)) {
                true => bounds.upper[j],
                false => bounds.lower[j],
            };
            (0..bounds.category_count()).map(count).sum()
        };
        prop_assert!((sum_demands(f64::gt)..=sum_demands(f64::ge)).contains(&bounds.row_count));
    }
}
