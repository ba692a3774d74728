use fearless_simd::Level;
use ndarray::ArrayView2;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::{Matrix, ReassignmentTable};
use crate::Dense;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::TieBreaker;
use crate::simd::{dispatch_width, get_padded_width};
use crate::testing::*;

/// Rows that each have an allowed edge, and prices that attract them to the first category.
fn arbitrary_problem() -> impl Strategy<Value = (Vec<Vec<f64>>, Vec<f64>)> {
    (columns(), 0..200).prop_flat_map(|(columns, discount)| {
        let row = vec(cost(), columns).prop_filter("no edge", |row| least(row.clone()).is_finite());
        let prices = vec(exact(), columns).prop_map(move |mut prices| {
            prices[0] -= f64::from(discount);
            prices
        });
        (vec(row, 1..40), prices)
    })
}

fn with_matrix(rows: &[Vec<f64>], scale: f64, task: impl FnOnce(Matrix)) {
    let entries = unscaled(&rows.concat(), scale);
    let source = Dense(ArrayView2::from_shape((rows.len(), rows[0].len()), &entries).unwrap());
    let costs = CostMatrix { scale, ..CostMatrix::new(&source, false) };
    task(Matrix::new(&costs, &mut Vec::new()).unwrap());
}

/// A table with each row in its cheapest category at `prices`.
fn build_table(
    level: Level,
    matrix: Matrix,
    rows: &[Vec<f64>],
    prices: &[f64],
) -> ReassignmentTable {
    let (mut table, width) = (ReassignmentTable::default(), get_padded_width(prices.len()));
    let find_argmin = |row: &Vec<f64>| {
        let values = plus(row, prices);
        values.iter().position(|&value| value == least(values.clone())).unwrap() as u32
    };
    let pairs: Vec<_> = (0..).zip(rows.iter().map(find_argmin)).collect();
    let counts = (0..prices.len() as u32).map(|j| pairs.iter().filter(|pair| pair.1 == j).count());
    dispatch_width!(level, width, layout => table.fill(layout, matrix, &pairs, counts, width))
        .unwrap();
    table
}

/// Checks the members and the table of moves against the rows, and returns each row's category.
fn check_table(table: &ReassignmentTable, rows: &[Vec<f64>]) -> Vec<usize> {
    let (categories, mut labels) = (rows[0].len(), vec![None; rows.len()]);
    for (a, members) in table.members.iter().enumerate() {
        for member in members.iter() {
            assert_eq!(labels[member.row].replace(a), None);
            assert_eq!(member.cost, rows[member.row][a]);
        }
        for b in (0..categories).filter(|&b| b != a) {
            let moves = members.iter().map(|member| rows[member.row][b] - member.cost);
            assert_eq!(table.costs[a * table.width + b], least(moves), "from {a} to {b}");
        }
    }
    labels.into_iter().map(Option::unwrap).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn table_holds_the_cheapest_moves_after_any_moves(
        (rows, prices) in arbitrary_problem(), scale in scale(), moves in vec(any::<(Index, Index)>(), 0..10),
    ) {
        let (k, width) = (prices.len(), get_padded_width(prices.len()));
        let total = |labels: &[usize]| rows.iter().zip(labels).map(|(row, &j)| row[j]).sum::<f64>();
        with_matrix(&rows, scale, |matrix| for level in levels() {
            let mut table = build_table(level, matrix, &rows, &prices);
            let mut labels = check_table(&table, &rows);
            for (row, to) in &moves {
                let (from, to) = (*row.get(&labels), to.index(k));
                if from == to {
                    continue;
                }
                let (before, cheapest) = (total(&labels), table.costs[from * table.width + to]);
                let moved =
                    dispatch_width!(level, width, layout => table.move_cheapest(layout, matrix, k, (from, to), &mut TieBreaker::new(Some(0), 0)));
                let earlier = std::mem::replace(&mut labels, check_table(&table, &rows));
                let changes: Vec<_> =
                    earlier.into_iter().zip(labels.clone()).filter(|(a, b)| a != b).collect();
                assert_eq!(moved, cheapest.is_finite());
                assert_eq!(changes, vec![(from, to); usize::from(moved)]);
                assert_eq!(total(&labels) - before, if moved { cheapest } else { 0.0 });
            }
        });
    }
}
