//! Dijkstra's algorithm from all excess nodes at once, on a dense table of arcs.

use fearless_simd::prelude::*;

use crate::simd::{Aligned, Layout, PairTable, dispatch_any_width, iter_set_bits, pad};

/// The shortest paths to all deficit nodes.
pub(super) struct PathForest {
    /// The nodes whose distance is final, in order of distance.
    pub scanned: Vec<(usize, f64)>,
    /// The prices and the tentative distances. Both are infinite for a scanned node.
    open_prices: Aligned,
    distances: Aligned,
    /// The predecessor of each node, as a float so that it shares the masks of the distances. It is
    /// negative for a root.
    predecessors: Aligned,
}

impl PathForest {
    pub fn new(node_count: usize) -> Self {
        let infinite = Aligned::from(pad(&vec![f64::INFINITY; node_count], f64::INFINITY));
        let (open_prices, distances) = (infinite.clone(), infinite.clone());
        Self { scanned: Vec::new(), open_prices, distances, predecessors: infinite }
    }

    #[inline]
    pub fn get_predecessor(&self, node: usize) -> Option<usize> {
        usize::try_from(self.predecessors[node] as i64).ok()
    }

    /// Scans nodes until it has all deficit nodes, or all that it can reach.
    pub fn grow(&mut self, costs: &PairTable, prices: &[f64], excess: &[i64]) {
        let Self { scanned, open_prices, distances, predecessors } = self;
        let (open_prices, distances) = (&mut open_prices[..], &mut distances[..]);
        open_prices[..prices.len()].copy_from_slice(prices);
        distances.fill(f64::INFINITY);
        predecessors.fill(-1.0);
        scanned.clear();
        scanned.extend((0..prices.len()).filter(|&node| excess[node] > 0).map(|node| (node, 0.0)));
        let mut deficit_count = excess.iter().filter(|&&excess| excess < 0).count();
        let (mut start, mut distance) = (0, 0.0);
        dispatch_any_width!(costs.width(), layout => loop {
            for &(node, _) in &scanned[start..] {
                (open_prices[node], distances[node]) = (f64::INFINITY, f64::INFINITY);
                deficit_count -= usize::from(excess[node] < 0);
            }
            if deficit_count == 0 {
                break;
            }
            let (open_prices, distances) = (layout.as_chunks(open_prices), layout.as_chunks_mut(distances));
            let (predecessors, mut min) = (layout.as_chunks_mut(predecessors), f64::INFINITY);
            for &(node, _) in &scanned[start..] {
                let (arcs, price, tail) = (layout.as_chunks(&costs[node]), prices[node], layout.splat(node as f64));
                min = layout.least(#[inline(always)] |vector| {
                    let reduced_costs = layout.load(&arcs[vector]) + (layout.load(&open_prices[vector]) - price);
                    let (old, new) = (layout.load(&distances[vector]), reduced_costs + distance);
                    let predecessor = new.simd_lt(old).select(tail, layout.load(&predecessors[vector]));
                    (distances[vector], predecessors[vector]) = (new.min(old).to_array(), predecessor.to_array());
                    new.min(old)
                });
            }
            // Rounding can make a reduced cost negative.
            (start, distance) = (scanned.len(), min.max(distance));
            if distance == f64::INFINITY {
                break;
            }
            for word in 0..layout.words() {
                let mask = layout.mask_word(word, #[inline(always)] |vector| {
                    layout.load(&distances[vector]).simd_gt(distance).to_bitmask()
                });
                scanned.extend(iter_set_bits(mask, word).map(|node| (node, distance)));
            }
        });
    }
}
