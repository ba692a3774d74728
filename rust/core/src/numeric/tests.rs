use fearless_simd::{Level, dispatch, f64x2, prelude::*};
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::testing::{scale, seeded};

/// An integer float of up to 113 bits, so that `i128` holds sums of them exactly.
fn arbitrary_integer() -> impl Strategy<Value = f64> {
    (-(1i64 << 53)..1 << 53, 0..60).prop_map(|(digits, shift)| digits as f64 * 2f64.powi(shift))
}

/// An integer or a fraction, of any magnitude.
fn arbitrary_entry() -> impl Strategy<Value = f64> {
    let fraction = (-1.0..1.0, -70..40).prop_map(|(digits, shift)| digits * 2f64.powi(shift));
    prop_oneof![arbitrary_integer(), (-3..=3).prop_map(f64::from), fraction]
}

#[test]
fn integers_are_detected_at_the_edge_of_precision() {
    let edge = 2f64.powi(52);
    for integer in [0.0, -0.0, edge - 1.0, edge, edge + 1.0, f64::MIN] {
        assert!(is_integer(integer), "{integer}");
    }
    for other in [5e-324, 0.5, 1.0 - f64::EPSILON, edge - 0.5, 0.5 - edge, f64::NAN] {
        assert!(!is_integer(other), "{other}");
    }
}

#[test]
fn a_cycle_of_integers_without_gain_has_no_negative_weight() {
    // The difference of these prices is not a float.
    let (first, second) = ((0.0, 1.0), (1.0, 3e-18));
    for ((own, own_price), (other, price), expected) in
        [(first, second, 3e-18), (second, first, -3e-18)]
    {
        let weight = dispatch!(Level::new(), simd => {
            let [own, own_price, other, price] = [own, own_price, other, price].map(|x| f64x2::splat(simd, x));
            bound_weights((own, own_price), (other, price), 1.0)[0]
        });
        assert_eq!(
            (weight, bound_reduced_cost(other - own, own_price, price)),
            (expected, expected)
        );
    }
}

#[test]
fn only_fractions_of_the_unit_have_a_tolerance() {
    assert_eq!(tolerance(1e32, 1.0), 0.0);
    assert_eq!(tolerance(0.75, 0.25), 0.0);
    assert_eq!(tolerance(-0.75, 1.0), 0.75 * TOLERANCE);
}

#[test]
fn tie_breaker_chooses_each_set_bit_equally_often() {
    let (words, mut counts) = ([1 << 63 | 0b110, 0, 1 << 40], std::collections::BTreeMap::new());
    assert_eq!(TieBreaker::default().choose_bit(words.into_iter(), 4), 1);
    let mut tie_breaker = TieBreaker::new(Some(0), 0);
    for _ in 0..4000 {
        *counts.entry(tie_breaker.choose_bit(words.into_iter(), 4)).or_insert(0) += 1;
    }
    assert_eq!(Vec::from_iter(counts.keys().copied()), [1, 2, 63, 168]);
    assert!(counts.values().all(|count| (900..1100).contains(count)), "{counts:?}");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn integer_means_no_fraction(digits in -(1i64 << 53)..1 << 53, zeros in 0..53, shift in 0..60) {
        let x = (digits >> zeros << zeros) as f64 / 2f64.powi(shift);
        prop_assert_eq!(is_integer(x), x.fract() == 0.0);
    }

    #[test]
    fn rounded_sum_is_a_nearby_multiple_of_the_grid(terms in vec(arbitrary_integer(), 0..6), shift in 0..100u32) {
        let (mut sum, grid) = (ExactSum::default(), 1i128 << shift);
        terms.iter().for_each(|&term| sum.add(term));
        sum.round_to_grid(grid as f64);
        let rounded: i128 = std::iter::from_fn(|| sum.pop_leading_term()).map(|term| term as i128).sum();
        prop_assert_eq!(rounded % grid, 0);
        prop_assert!((rounded - terms.iter().map(|&term| term as i128).sum::<i128>()).abs() < 2 * grid);
    }

    #[test]
    fn a_sum_and_its_error_lose_nothing(a in arbitrary_integer(), b in arbitrary_integer()) {
        let (sum, error) = two_sum(a, b);
        prop_assert_eq!((sum, sum as i128 + error as i128), (a + b, a as i128 + b as i128));
    }

    #[test]
    fn move_cost_bound_is_exact_or_one_rounding_lower(own in arbitrary_integer(), other in arbitrary_integer(), price in arbitrary_integer()) {
        let [cost_bound, weight_bound] = dispatch!(Level::new(), simd => {
            let [own, other, price, zero] = [own, other, price, 0.0].map(|x| f64x2::splat(simd, x));
            [finish_move_bound(MoveOrigin::new(own, 1.0).bound_costs(other)[0], 1.0), bound_weights((own, zero), (other, price), 1.0)[0]]
        });
        let cost = other as i128 - own as i128;
        for (bound, expected) in [
            (cost_bound, cost),
            (weight_bound, cost + price as i128),
            (bound_reduced_cost(other, own, price), cost + price as i128),
        ] {
            prop_assert!(bound as i128 <= expected);
            prop_assert!((expected - bound as i128) as f64 <= 4.0 * f64::EPSILON * bound.abs());
        }
    }

    #[test]
    fn move_cost_bound_stays_within_the_tolerances(own in arbitrary_entry(), other in arbitrary_entry(), scale in scale()) {
        let [bound, transit_bound] = dispatch!(Level::new(), simd => {
            let (origin, other) = (MoveOrigin::new(f64x2::splat(simd, own), scale), f64x2::splat(simd, other));
            [origin.bound_costs(other)[0], origin.bound_transit_cost(other)[0]].map(|bound| finish_move_bound(bound, scale))
        });
        let (own, other) = (own * scale, other * scale);
        let [own_tolerance, other_tolerance] = [own, other].map(|cost| tolerance(cost, scale.abs()));
        let sum = &mut ExactSum::default();
        prop_assert!(sum.of([other, -own, own_tolerance, other_tolerance, -bound]) >= 0.0);
        prop_assert!(sum.of([other, -own, own_tolerance, -0.6 * other_tolerance, -transit_bound]) >= 0.0);
        prop_assert!(underestimate_move_bound(other - own) <= bound);
    }

    #[test]
    fn an_exact_sum_is_within_one_rounding(terms in vec(arbitrary_integer(), 0..40)) {
        let expected = terms.iter().map(|&term| term as i128).sum::<i128>() as f64;
        let sum = ExactSum::default().of(terms);
        prop_assert!((sum - expected).abs() <= f64::EPSILON * expected.abs());
    }

    #[test]
    fn an_exact_sum_finds_what_cancelling_leaves(terms in vec(arbitrary_integer(), 0..20), rest in -1e-200..1e-200) {
        let mut sum = ExactSum::default();
        let opposites = terms.iter().map(|term| -term);
        prop_assert_eq!(sum.of(terms.iter().copied().chain([rest]).chain(opposites)), rest);
        prop_assert_eq!(sum.take(), 0.0);
    }

    #[test]
    fn merged_totals_keep_small_terms_beside_large_ones(terms in vec(-1000..1000, 0..50)) {
        let [mut first, mut second] = [CompensatedSum::default(); 2];
        for (total, large) in [(&mut first, 1e30), (&mut second, -1e30)] {
            total.add(large);
            terms.iter().for_each(|&term| total.add(f64::from(term)));
        }
        first.merge(second);
        prop_assert_eq!(first.value(), f64::from(2 * terms.iter().sum::<i32>()));
    }

    #[test]
    fn the_median_is_the_lower_middle(values in vec(arbitrary_integer(), 0..12)) {
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        prop_assert_eq!(median(values), sorted.get(sorted.len().saturating_sub(1) / 2).copied());
    }

    #[test]
    fn normalized_prices_are_close_and_add_exactly(mut prices in vec(-1e3..1e3, 1..9), cost in -99..99) {
        prices.extend([1.0, -1.0]);
        let (mut normalized, largest) = (prices.clone(), max_magnitude(&prices));
        let middle = median(prices.clone()).unwrap();
        normalize_prices(&mut normalized);
        for (&normalized, price) in normalized.iter().zip(prices) {
            prop_assert!((normalized - (price - middle)).abs() <= 1e-9 * largest);
            prop_assert_eq!(two_sum(f64::from(cost), normalized).1, 0.0);
        }
    }
}
