use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::{Query, SmallestSelector};
use crate::testing::*;

/// A row's costs and its prices, of which the infinite ones exclude a column.
fn arbitrary_row() -> impl Strategy<Value = (Vec<f64>, Vec<f64>)> {
    let tied = |columns| (vec((0..2).prop_map(f64::from), columns), Just(vec![0.0; columns]));
    prop_oneof![
        3 => columns().prop_flat_map(|columns| (vec(cost(), columns), vec(cost(), columns))),
        1 => columns().prop_flat_map(tied),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_bound_separates_the_selected_columns_from_the_rest(
        (costs, prices) in arbitrary_row(),
        scale in scale(),
        (min_len, extra) in (1..40usize, 0..40usize),
        seed: u64,
    ) {
        let values = plus(&costs, &prices);
        let allowed = values.iter().filter(|value| value.is_finite()).count();
        let entries = unscaled(&padded(&costs, -1e300), scale);
        let (prices, length) = (padded(&prices, f64::INFINITY), (min_len, min_len + extra));
        let mut lists = BTreeSet::new();
        for level in levels() {
            let mut selector = SmallestSelector::default();
            let bound = selector.select(level, Query { scale, prices: &prices, length, seed, tolerance: 0.0 }, 0, &entries).unwrap();
            let selected: BTreeSet<_> = selector.edges.iter().map(|&(j, _)| j).collect();
            prop_assert_eq!(&selector.values[..values.len()], &values);
            prop_assert_eq!(selected.len(), selector.edges.len());
            prop_assert!((min_len.min(allowed)..=length.1).contains(&selected.len()));
            prop_assert!(selected.iter().all(|&j| values[j] <= bound && values[j].is_finite()));
            prop_assert!((0..values.len()).all(|j| selected.contains(&j) || values[j] >= bound));
            lists.insert(Vec::from_iter(selector.edges.iter().map(|&(j, _)| j)));
        }
        prop_assert_eq!(lists.len(), 1, "the list depends on the instruction set");
    }

    #[test]
    fn an_invalid_entry_is_rejected(
        (mut costs, prices) in arbitrary_row(),
        column: prop::sample::Index,
        invalid in prop::sample::select(&[f64::NAN, f64::NEG_INFINITY][..]),
    ) {
        *column.get_mut(&mut costs) = invalid;
        let (entries, prices) = (padded(&costs, 0.0), padded(&prices, f64::INFINITY));
        for level in levels() {
            let bound = SmallestSelector::default().select(level, Query { scale: 1.0, prices: &prices, length: (4, 8), seed: 0, tolerance: 0.0 }, 0, &entries);
            prop_assert_eq!(bound, None);
        }
    }
}

#[test]
fn rows_together_select_every_tied_column() {
    let (mut selector, mut counts) = (SmallestSelector::default(), [0; 72]);
    let query = Query { scale: 1.0, prices: &[0.0; 72], length: (3, 6), seed: 0, tolerance: 0.0 };
    for row in 0..1800 {
        assert_eq!(selector.select(levels()[0], query, row, &[7.0; 72]), Some(7.0));
        selector.edges.iter().for_each(|&(column, _)| counts[column] += 1);
    }
    assert!(counts.iter().all(|count| (60..140).contains(count)), "{counts:?}");
}
