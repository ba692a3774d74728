use ndarray::Array2;
use proptest::collection::vec;
use proptest::prelude::*;

use super::{QuantizedCosts, SATURATED};
use crate::Dense;
use crate::model::cost_matrix::CostMatrix;
use crate::simd::pad;
use crate::testing::{seeded, with_context};

/// Quantizes one row of `entries` at prices of zero, in multiples of `unit`.
fn quantize(entries: &[f64], unit: f64) -> QuantizedCosts {
    let matrix = Array2::from_shape_vec((1, entries.len()), entries.to_vec()).unwrap();
    let (source, prices) = (Dense(matrix.view()), pad(&vec![0.0; entries.len()], f64::INFINITY));
    let costs = &CostMatrix::new(&source, false);
    with_context(|context| {
        let mut quantized = QuantizedCosts::allocate(costs, context).unwrap();
        quantized.fill(costs, &prices, unit, context).unwrap();
        quantized
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn two_smallest_values_are_exact_below_saturation(columns in vec((0..90_000, 0..90_000), 1..150)) {
        let (entries, prices): (Vec<_>, Vec<_>) =
            columns.iter().map(|&(entry, price)| (0.25 * f64::from(entry), 0.25 * f64::from(price))).unzip();
        let mut quantized = quantize(&entries, 0.25);
        quantized.set_prices(&prices);
        let (min_entry, max_value) = (entries.iter().copied().fold(f64::MAX, f64::min), 0.25 * f64::from(SATURATED));
        let get_value = |column: usize| (entries[column] - min_entry + prices[column]).min(max_value);
        let mut values: Vec<_> = (0..entries.len()).map(get_value).chain([max_value]).collect();
        values.sort_by(f64::total_cmp);
        let found = quantized.find_two_smallest(0, 0).map(|found| [get_value(found.index), found.min, found.second]);
        prop_assert_eq!(found, (values[0] < max_value).then_some([values[0], values[0], values[1]]));
    }
}

#[test]
fn tied_columns_are_chosen_equally_often() {
    let (mut entries, tied_columns) = (vec![f64::INFINITY; 100], [0, 1, 17, 99]);
    tied_columns.into_iter().for_each(|column| entries[column] = 1.0);
    let (mut quantized, mut counts) = (quantize(&entries, 1.0), [0; 100]);
    (0..4000).for_each(|_| counts[quantized.find_two_smallest(0, 0).unwrap().index] += 1);
    assert!(tied_columns.into_iter().all(|column| (900..1100).contains(&counts[column])));
}
