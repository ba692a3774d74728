use ndarray::Array2;
use proptest::collection::vec;
use proptest::prelude::*;

use super::digraph::{Arc, ArcSet, Digraph};
use super::{Duals, TightArcs, TightMoves};
use crate::Dense;
use crate::model::cost_matrix::CostMatrix;
use crate::numeric::ExactSum;
use crate::testing::*;

const NODE_COUNT: usize = 7;

impl ArcSet for (usize, usize, u64) {
    fn tail(&self) -> usize {
        self.0
    }

    fn heads(&self) -> (usize, u64) {
        (self.1, self.2)
    }
}

fn arbitrary_arcs() -> impl Strategy<Value = Vec<Arc>> {
    let arc = (0..NODE_COUNT as u32, 0..NODE_COUNT as u32, -2..6);
    vec(arc.prop_map(|(tail, head, weight)| Arc { tail, head, weight: f64::from(weight) }), 0..14)
}

/// The length of the shortest non-empty path between each pair of nodes, if there is no negative
/// cycle, by the Floyd-Warshall algorithm.
fn compute_distances(arcs: &[Arc]) -> [[f64; NODE_COUNT]; NODE_COUNT] {
    let mut distances = [[f64::INFINITY; NODE_COUNT]; NODE_COUNT];
    for arc in arcs {
        let distance = &mut distances[arc.tail as usize][arc.head as usize];
        *distance = distance.min(arc.weight);
    }
    for via in 0..NODE_COUNT {
        for pair in 0..NODE_COUNT * NODE_COUNT {
            let (a, b) = (pair / NODE_COUNT, pair % NODE_COUNT);
            distances[a][b] = distances[a][b].min(distances[a][via] + distances[via][b]);
        }
    }
    distances
}

fn has_negative_cycle(arcs: &[Arc]) -> bool {
    compute_distances(arcs).iter().enumerate().any(|(node, distances)| distances[node] < 0.0)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn levels_rise_along_exactly_the_arcs_on_no_cycle(mut arcs in arbitrary_arcs()) {
        let (original, distances) = (arcs.clone(), compute_distances(&arcs));
        let graph = Digraph::new(&mut arcs, NODE_COUNT + 1).unwrap();
        let levels = graph.compute_levels();
        for arc in &original {
            let (tail, head) = (arc.tail as usize, arc.head as usize);
            prop_assert_eq!(graph.is_on_cycle(arc), distances[head][tail].is_finite());
            prop_assert!(levels[head] >= levels[tail]);
            prop_assert_eq!(levels[head] == levels[tail], graph.is_on_cycle(arc));
        }
    }

    #[test]
    fn components_of_arc_sets_are_those_of_mutual_reachability(
        words in vec((0..128usize, 0..2usize, any::<[u64; 4]>()), 0..60),
    ) {
        let mut sets: Vec<_> = words.iter().map(|&(tail, word, bits)| (tail, word, bits.into_iter().fold(!0, |a, b| a & b))).collect();
        let mut reachable: Vec<u128> = (0..128).map(|node| 1 << node).collect();
        sets.iter().for_each(|&(tail, word, heads)| reachable[tail] |= u128::from(heads) << (64 * word));
        for (via, tail) in (0..128).flat_map(|via| (0..128).map(move |tail| (via, tail))) {
            reachable[tail] |= if reachable[tail] >> via & 1 == 1 { reachable[via] } else { 0 };
        }
        let graph = Digraph::new(&mut sets, 128).unwrap();
        for (a, b) in (0..128).flat_map(|a| (0..a).map(move |b| (a, b))) {
            prop_assert_eq!(graph.get_root(a) == graph.get_root(b), reachable[a] == reachable[b]);
        }
    }

    #[test]
    fn arcs_are_certified_unless_they_have_a_negative_cycle(arcs in arbitrary_arcs()) {
        let (mut tight_arcs, mut duals) = (TightArcs::new(9.0, 1.0), Duals::new(vec![0.0; NODE_COUNT]));
        for arc in &arcs {
            tight_arcs.add(arc.tail as usize, arc.head as usize, arc.weight).unwrap();
        }
        let is_certified = tight_arcs.certify(&mut duals, 1.0).unwrap();
        prop_assert_eq!(is_certified, !has_negative_cycle(&arcs));
        for arc in arcs.iter().filter(|_| is_certified) {
            let difference = duals.get_difference(arc.tail as usize, arc.head as usize, &mut ExactSum::default());
            prop_assert!(arc.weight + difference >= 0.0);
        }
    }

    #[test]
    fn violations_survive_prices_that_cancel_across_layers(
        (costs, prices, label) in columns().prop_flat_map(|k| (vec(cost(), k), vec(exact(), k), 0..k)),
        huge in vec(prop::sample::select(&[0.0, 1e32, -3e200][..]), 135),
        row_count in prop::sample::select(&[1, 300][..]),
        scale in scale(),
    ) {
        prop_assume!(costs[label].is_finite());
        let matrix = Array2::from_shape_fn((row_count, costs.len()), |(_, j)| costs[j] / scale);
        let source = Dense(matrix.view());
        let view = CostMatrix { scale, ..CostMatrix::new(&source, false) };
        let with_sink = |prices: &[f64], sign: f64| (0..=costs.len()).map(|j| sign * prices.get(j).unwrap_or(&0.0)).collect();
        let duals = Duals { layers: vec![with_sink(&huge, 1.0), with_sink(&prices, 1.0), with_sink(&huge, -1.0)] };
        let labels = vec![label as i64; row_count];
        let moves = with_context(|context| TightMoves::find(&view, &labels, &duals, 0.5, context)).unwrap();

        let mut values = plus(&costs, &prices);
        let own = values.remove(label);
        let min_reduced_cost = least(values) - own;
        prop_assert!((moves.violations[label] - (-min_reduced_cost).max(0.0)).abs() < 1e-11);
        prop_assert_eq!(moves.open_rows.len(), if min_reduced_cost <= 0.5 { row_count } else { 0 });
    }
}

#[test]
fn correction_must_fit_within_the_slack_of_unlisted_moves() {
    let certify = |slack| {
        let (mut arcs, mut duals) = (TightArcs::new(0.0, 1.0), Duals::new(vec![0.0; 3]));
        arcs.add(0, 1, -1.0).unwrap();
        arcs.add(1, 0, slack).unwrap();
        arcs.certify(&mut duals, 1.0).unwrap()
    };
    assert_eq!([certify(0.5), certify(4.0)], [false, true]);
}
