use ndarray::Array2;
use proptest::collection::vec;
use proptest::prelude::*;

use super::Scan;
use crate::model::cost_matrix::CostMatrix;
use crate::screening::{Filter, Noise};
use crate::simd::PairTable;
use crate::testing::*;
use crate::{Dense, Error, Runtime};

/// Rows of costs with a finite entry each, and a price for each column.
fn arbitrary_rows() -> impl Strategy<Value = (Vec<Vec<f64>>, Vec<f64>)> {
    prop_oneof![9 => columns(), 1 => 254..=262usize].prop_flat_map(|k| {
        let row =
            vec(cost(), k).prop_filter("no finite entry", |row| least(row.clone()).is_finite());
        (vec(row, 1..40), vec(exact(), k))
    })
}

fn build_matrix(rows: &[Vec<f64>], scale: f64) -> Array2<f64> {
    Array2::from_shape_fn((rows.len(), rows[0].len()), |(i, j)| rows[i][j] / scale)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_edge_is_kept_or_bounded(
        (rows, prices) in arbitrary_rows(),
        margin in prop::sample::select(&[0.0, 0.6, 30.1, f64::INFINITY][..]),
        cutoff in prop_oneof![exact(), Just(f64::INFINITY)],
        scale in scale(),
        seed: u64,
    ) {
        let (matrix, mut labels) = (build_matrix(&rows, scale), vec![0; rows.len()]);
        let source = Dense(matrix.view());
        let costs = CostMatrix { scale, ..CostMatrix::new(&source, false) };
        let filter = Filter::new(&prices, Noise::new(seed, 1.0, &prices), |_, _| margin).unwrap();
        let filter = Filter { cutoffs: PairTable::from_fn(prices.len(), |_, _| cutoff).unwrap(), ..filter };
        let noise = filter.noise.build_table(costs.width(), 0);
        let Scan { summary, parts, .. } = Scan::run(&costs, &filter, &noise, &mut labels, Runtime::default()).unwrap();

        let (mut counts, mut fixed_totals) = (vec![0; prices.len()], vec![0.0; prices.len()]);
        for (index, (row, &label)) in rows.iter().zip(&labels).enumerate() {
            let (anchor, values) = (label as usize, plus(row, &prices));
            prop_assert_eq!(values[anchor], least(values.clone()));
            let kept = parts.iter().flat_map(|part| part.iter()).find(|&(row, _)| row == index);
            let kept = kept.map_or(&[][..], |(_, edges)| edges);
            prop_assert!(kept.first().is_none_or(|edge| edge.column as usize == anchor));
            for j in (0..row.len()).filter(|&j| j != anchor) {
                let is_kept = kept.iter().any(|edge| (edge.column, edge.entry) == (j as u32, row[j] / scale));
                prop_assert_eq!(is_kept, values[j] - values[anchor] < margin);
                prop_assert!(is_kept || summary.pruned_costs[anchor][j] <= row[j] - row[anchor] + 1e-11);
            }
            counts[anchor] += 1;
            fixed_totals[anchor] += if kept.is_empty() { row[anchor] } else { 0.0 };
        }
        prop_assert_eq!(summary.anchor_counts, counts);
        prop_assert_eq!(Vec::from_iter(summary.fixed_totals.iter().map(|total| total.value())), fixed_totals);
    }

    #[test]
    fn invalid_entry_is_reported_with_its_index(
        (mut rows, prices) in arbitrary_rows(),
        (row, column) in any::<(prop::sample::Index, prop::sample::Index)>(),
        invalid in prop::sample::select(&[f64::NAN, f64::NEG_INFINITY][..]),
    ) {
        let expected = (row.index(rows.len()), column.index(prices.len()));
        rows[expected.0][expected.1] = invalid;
        let matrix = build_matrix(&rows, 1.0);
        let source = Dense(matrix.view());
        let costs = CostMatrix::new(&source, false);
        let filter = Filter::new(&prices, Noise::new(0, 1.0, &prices), |_, _| 0.6).unwrap();
        let noise = filter.noise.build_table(costs.width(), 0);
        let result = Scan::run(&costs, &filter, &noise, &mut vec![0; rows.len()], Runtime::default());
        let Err(Error::InvalidCost { row, column: Some(column), .. }) = result else { panic!("accepted") };
        prop_assert_eq!((row, column), expected);
    }
}
