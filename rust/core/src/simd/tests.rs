use fearless_simd::Level;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::testing::*;

/// A row's costs, and a price for each.
fn arbitrary_row() -> impl Strategy<Value = (Vec<f64>, Vec<f64>)> {
    columns().prop_flat_map(|columns| (vec(cost(), columns), vec(exact(), columns)))
}

fn find_columns_le(level: Level, row: (&[f64], f64, &[f64]), threshold: f64) -> Vec<usize> {
    let (entries, scale, prices) = row;
    let mask = |word| {
        dispatch_width!(level, prices.len(), layout => {
            layout.priced(entries, scale, prices).mask_le(threshold, word)
        })
    };
    (0..prices.len().div_ceil(WORD)).flat_map(|word| iter_set_bits(mask(word), word)).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn minimum_and_mask_ignore_the_padding(
        (costs, prices) in arbitrary_row(), scale in scale(), threshold in exact(),
    ) {
        let values = plus(&costs, &prices);
        let below: Vec<_> = (0..values.len()).filter(|&j| values[j] <= threshold).collect();
        let entries = unscaled(&padded(&costs, -1e300), scale);
        let prices = padded(&prices, f64::INFINITY);
        for level in levels() {
            let found = dispatch_width!(level, prices.len(), layout => {
                layout.priced(&entries, scale, &prices).least()
            });
            prop_assert_eq!(found, least(values.clone()));
            prop_assert_eq!(&find_columns_le(level, (&entries, scale, &prices), threshold), &below);
        }
    }

    #[test]
    fn a_nan_is_never_above_the_threshold(
        (mut costs, prices) in arbitrary_row(), column: prop::sample::Index,
    ) {
        let column = column.index(costs.len());
        costs[column] = f64::NAN;
        let (entries, prices) = (padded(&costs, 0.0), padded(&prices, f64::INFINITY));
        for level in levels() {
            prop_assert_eq!(find_columns_le(level, (&entries, 1.0, &prices), -1e9), [column]);
        }
    }

    #[test]
    fn row_minima_are_the_two_smallest_of_each_row(
        (rows, prices) in columns().prop_flat_map(|k| (vec(vec(cost(), 2 * k), 4), vec(exact(), 2 * k))),
        scale in scale(),
    ) {
        let entries = [0, 1, 2, 3].map(|row| unscaled(&rows[row], scale));
        for level in levels() {
            let (argmins, minima, seconds) = fearless_simd::dispatch!(level, simd => {
                let found = RowMinima::find(simd, entries.each_ref().map(Vec::as_slice), scale, &prices, |_| ());
                (found.argmins.to_array(), found.minima.to_array(), found.seconds.to_array())
            });
            for (row, costs) in rows.iter().enumerate() {
                let mut values: Vec<_> = plus(costs, &prices).into_iter().zip(0..).collect();
                values.sort_by(|a, b| a.partial_cmp(b).unwrap());
                prop_assert_eq!((minima[row], argmins[row], seconds[row]), (values[0].0, values[0].1, values[1].0));
            }
        }
    }

    #[test]
    fn update_minima_lowers_the_table(
        (costs, before) in arbitrary_row(), scale in scale(), own in exact(),
    ) {
        let expected: Vec<_> = costs.iter().zip(&before).map(|(c, b)| b.min(c - own)).collect();
        let entries = unscaled(&padded(&costs, 0.0), scale);
        for level in levels() {
            let mut table = padded(&before, 0.0);
            dispatch_width!(level, entries.len(), layout => {
                layout.update_minima(&entries, scale, own, &mut table)
            });
            prop_assert_eq!(&table[..costs.len()], &expected);
        }
    }
}
