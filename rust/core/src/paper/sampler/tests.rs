use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;

use super::{DEFAULT_C, degree, sample_graph};
use crate::testing::seeded;
use crate::{Error, Runtime};

fn on(threads: usize) -> Runtime<'static> {
    Runtime { threads, ..Runtime::default() }
}

#[test]
fn the_degree_is_logarithmic_between_one_and_all() {
    let degrees = [0, 1, 2, 30, 100, 1000].map(|count| degree(count, DEFAULT_C));
    assert_eq!(degrees, [0, 1, 2, 30, 47, 70]);
    assert_eq!(degree(1000, 1e-9), 1);
}

#[test]
fn all_subsets_are_equally_likely_and_categories_independent() {
    let (outcomes, expected) = (10 * 3, 2000);
    let graph = sample_graph(outcomes * expected, &[5, 3], &[2, 1], 0, on(1)).unwrap();
    let mut seen = BTreeMap::new();
    for row in graph.chunks(3) {
        *seen.entry(BTreeSet::from_iter(row)).or_insert(0.0) += 1.0;
    }
    let miss = |count: &f64| (count - expected as f64).powi(2) / expected as f64;
    assert_eq!(seen.len(), outcomes);
    // The 99.9th percentile of chi-square with 29 degrees of freedom.
    assert!(seen.values().map(miss).sum::<f64>() < 58.3);
}

#[test]
fn the_graph_depends_on_the_seed_alone_and_repeats_no_row() {
    let draw = |seed, threads| sample_graph(5000, &[2500; 2], &[20; 2], seed, on(threads)).unwrap();
    let (first, second) = (draw(0, 1), draw(1, 1));
    assert!(first == draw(0, 3));
    assert_eq!(BTreeSet::from_iter(first.chunks(40).chain(second.chunks(40))).len(), 10_000);
}

#[test]
fn impossible_graphs_are_refused() {
    assert!(matches!(sample_graph(4, &[2, 2], &[1], 0, on(1)), Err(Error::Argument(_))));
    assert!(matches!(sample_graph(4, &[2, 2], &[1, 3], 0, on(1)), Err(Error::Argument(_))));
    let many = 1 << 20;
    assert!(matches!(
        sample_graph(many, &[many], &[many], 0, on(1)),
        Err(Error::GraphTooLarge { .. })
    ));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_row_gets_its_degree_of_distinct_copies_per_category(
        rows in 0..20usize, categories in vec((0..12usize, 0..12usize), 0..5), seed: u64,
    ) {
        let (counts, degrees): (Vec<_>, Vec<_>) =
            categories.iter().map(|&(kept, others)| (kept + others, kept)).unzip();
        let mut copies = sample_graph(rows, &counts, &degrees, seed, on(1)).unwrap().into_iter();
        for _ in 0..rows {
            let mut first = 0;
            for (&count, &degree) in counts.iter().zip(&degrees) {
                let group = BTreeSet::from_iter(copies.by_ref().take(degree));
                prop_assert_eq!(group.range(first..first + count as u32).count(), degree);
                first += count as u32;
            }
        }
        prop_assert_eq!(copies.next(), None);
    }
}
