use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView2, s};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{Dense, Element, RowSelection, Source};
use crate::Error;
use crate::testing::*;

fn generate_matrix<T: Strategy + Clone>(entry: T) -> impl Strategy<Value = Array2<T::Value>> {
    (1..12usize, prop_oneof![4 => 1..20usize, 1 => 130..150usize]).prop_flat_map(move |shape| {
        vec(entry.clone(), shape.0 * shape.1)
            .prop_map(move |entries| Array2::from_shape_vec(shape, entries).unwrap())
    })
}

/// Returns views in row-major and column-major order, and with gaps, reversed axes and a stride of 0.
fn create_views<T>(matrix: &Array2<T>) -> [ArrayView2<'_, T>; 8] {
    let first_row = matrix.slice(s![..1, ..]).to_slice().unwrap();
    let repeated = ndarray::ShapeBuilder::strides(matrix.dim(), (0, 1));
    [
        matrix.view(),
        matrix.t(),
        matrix.slice(s![..;2, ..]),
        matrix.slice(s![..;2, ..]).reversed_axes(),
        matrix.slice(s![..;2, ..;3]),
        matrix.slice(s![.., ..;2]).reversed_axes(),
        matrix.slice(s![..;-1, ..;-1]),
        ArrayView2::from_shape(repeated, first_row).unwrap(),
    ]
}

/// Reads the matrix in every way, and checks that the gaps between the rows stay untouched.
fn assert_reads<T: Element>(matrix: &Array2<T>, value: impl Fn(T) -> f64) {
    const UNTOUCHED: f64 = 0.123;
    for view in create_views(matrix) {
        let (row_count, column_count) = view.dim();
        let even: Vec<_> = (0..row_count).step_by(2).collect();
        for rows in [
            RowSelection::Range(0..row_count),
            RowSelection::Range(row_count / 2..row_count),
            RowSelection::Indices(&even),
        ] {
            for stride in [column_count, column_count + 1] {
                let slot = |row, j| view.get((row, j)).map_or(UNTOUCHED, |&entry| value(entry));
                let expected: Vec<_> =
                    rows.iter().flat_map(|row| (0..stride).map(move |j| slot(row, j))).collect();
                let (source, mut out) = (Dense(view), vec![UNTOUCHED; expected.len()]);
                source.read_rows(rows.clone(), &mut out, stride).unwrap();
                assert_eq!(out, expected);
                let is_fast = |entry: &T| entry.to_f64_fast().1 == 0;
                let has_fast_path = view.strides().contains(&1) && view.iter().all(is_fast);
                for level in levels().into_iter().filter(|_| has_fast_path) {
                    out.fill(UNTOUCHED);
                    assert!(dispatch!(level, simd => {
                        source.try_read_contiguous(simd, &rows, &mut out, stride)
                    }));
                    assert_eq!(out, expected);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn every_type_is_read_exactly_in_every_layout(
        doubles in generate_matrix(any::<f64>()),
        singles in generate_matrix(any::<f32>()),
        longs in generate_matrix(-(1i64 << 53)..=1 << 53),
        small_longs in generate_matrix(prop_oneof![-(1i64 << 51)..1 << 51, Just(-1 << 51), -2i64..2]),
        integers in generate_matrix(any::<i32>()),
        bytes in generate_matrix(any::<u8>()),
    ) {
        assert_reads(&doubles, |entry| entry);
        assert_reads(&singles, f64::from);
        assert_reads(&longs, |entry| entry as f64);
        assert_reads(&small_longs, |entry| entry as f64);
        assert_reads(&integers, f64::from);
        assert_reads(&bytes, f64::from);
    }

    #[test]
    fn as_slice_returns_only_row_major_f64(doubles in generate_matrix(any::<f64>())) {
        for view in create_views(&doubles) {
            let in_order: Vec<_> = view.iter().copied().collect();
            let source = Dense(view);
            prop_assert_eq!(source.as_slice(), view.is_standard_layout().then_some(&in_order[..]));
        }
    }

    #[test]
    fn inexact_integer_error_has_its_index_in_every_layout(
        mut longs in generate_matrix(-9i64..9),
        index: prop::sample::Index,
        inexact in prop::sample::select(&[(1 << 53) + 1, -(1 << 53) - 1, i64::MIN][..]),
    ) {
        *index.get_mut(longs.as_slice_mut().unwrap()) = inexact;
        for view in create_views(&longs) {
            let expected = view.indexed_iter().find(|(_, entry)| **entry == inexact);
            let mut out = vec![0.0; view.len()];
            let reported = match Dense(view).read_rows(RowSelection::Range(0..view.nrows()), &mut out, view.ncols()) {
                Err(Error::InexactInteger { row, column }) => Some((row, column)),
                result => result.map(|()| None).unwrap(),
            };
            prop_assert_eq!(reported, expected.map(|(index, _)| index));
        }
    }
}
