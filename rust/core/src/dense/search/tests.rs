use proptest::collection::vec;
use proptest::prelude::*;

use super::{DenseArcs, Search};
use crate::simd::dispatch_width;
use crate::testing::*;

/// One padded row of entries per category, with the scale and the cost of staying.
struct Table(Vec<Vec<f64>>, f64, f64);

impl DenseArcs for Table {
    fn get_arcs(&self, category: usize) -> (&[f64], f64, f64) {
        (&self.0[category], self.1, self.2)
    }
}

/// The reduced cost of each move, the prices, and which categories have a deficit.
fn arbitrary_network() -> impl Strategy<Value = (Vec<Vec<f64>>, Vec<f64>, Vec<bool>)> {
    prop_oneof![8 => 2..=20usize, 1 => 62..=70usize].prop_flat_map(|k| {
        let reduced = prop_oneof![exact().prop_map(f64::abs), Just(f64::INFINITY)];
        let has_deficit = prop::bool::weighted(1.5 / k as f64);
        (vec(vec(reduced, k), k), vec(exact(), k), vec(has_deficit, k))
    })
}

fn run_bellman_ford(lengths: &[Vec<f64>], source: usize) -> Vec<f64> {
    let mut distances = vec![f64::INFINITY; lengths.len()];
    distances[source] = 0.0;
    for (from, lengths) in lengths.iter().enumerate().cycle().take(lengths.len().pow(2)) {
        for (to, length) in lengths.iter().enumerate() {
            distances[to] = distances[to].min(distances[from] + length);
        }
    }
    distances
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn dijkstra_makes_path_to_nearest_deficit_node_tight(
        (reduced, prices, mut has_deficit) in arbitrary_network(),
        source: prop::sample::Index,
        scale in scale(),
        own in exact(),
    ) {
        let (k, source) = (prices.len(), source.index(prices.len()));
        has_deficit[source] = false;
        let distances = run_bellman_ford(&reduced, source);
        let nearest = least((0..k).filter(|&j| has_deficit[j]).map(|j| distances[j]));
        let build_row = |a: usize| {
            let costs: Vec<_> = (0..k).map(|b| reduced[a][b] + prices[a] - prices[b] + own).collect();
            unscaled(&padded(&costs, -1e300), scale)
        };
        let table = Table((0..k).map(build_row).collect(), scale, own);
        for level in levels() {
            let (mut search, mut raised) = (Search::default(), padded(&prices, f64::INFINITY));
            search.reset(raised.len(), k);
            (0..k).filter(|&j| !has_deficit[j]).for_each(|j| search.set_deficit(j, false));
            let found =
                dispatch_width!(level, raised.len(), layout => search.run(layout, &table, &mut raised, source));
            prop_assert_eq!(found, nearest.is_finite());
            if found {
                let length: f64 = search.path.windows(2).map(|step| reduced[step[1]][step[0]]).sum();
                prop_assert!(has_deficit[search.path[0]]);
                prop_assert_eq!((search.path.last(), length), (Some(&source), nearest));
                let rises: Vec<_> = distances.iter().map(|d| (nearest - d).max(0.0)).collect();
                prop_assert_eq!(&raised[..k], plus(&prices, &rises));
            }
        }
    }
}
