//! Dijkstra's algorithm on a complete graph of categories, one row of arcs at a time.

use fearless_simd::prelude::*;

use crate::numeric::TieBreaker;
use crate::runtime::work_limit::WorkLimit;
use crate::simd::{Aligned, Layout, MAX_LANES, WORD, get_column_mask};
use crate::{Error, Runtime};

/// The number of entries that are relaxed between two checks of the work limit and of interrupts.
const ENTRIES_PER_CHECK: usize = 1 << 16;

/// A search takes one more tied node at once for each this many nodes that it has scanned.
const SCANS_PER_TIED_NODE: usize = 4;

/// The arcs out of each node.
pub(super) trait DenseArcs {
    /// Returns `(entries, scale, own)`. The arc from `node` to `j` costs `entries[j] * scale - own`.
    fn get_arcs(&self, node: usize) -> (&[f64], f64, f64);
}

/// Why the method stopped early.
#[derive(Debug)]
pub(super) enum Stop {
    /// An entry is invalid or too large, or a row has no finite one.
    InvalidRow,
    /// The last search reached no deficit node.
    NoPath,
    WorkLimitReached,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Adding a window of this to a vector makes one lane infinite.
const INFINITE_LANE: [f64; 2 * MAX_LANES] = {
    let mut window = [0.0; 2 * MAX_LANES];
    window[MAX_LANES] = f64::INFINITY;
    window
};

/// A node whose distance is final.
#[derive(Clone, Copy)]
struct Scanned {
    node: usize,
    distance: f64,
}

#[derive(Default)]
pub(super) struct Search {
    pub tie_breaker: TieBreaker,
    /// The mask of the deficit nodes.
    deficits: Vec<u64>,
    /// The mask of the nodes among which [`choose_node`](Self::choose_node) chooses.
    pub minima: Vec<u64>,
    /// The prices, and the tentative distances. Both are infinite for a scanned node.
    open_prices: Aligned,
    distances: Aligned,
    /// For each node, the stamp of the tail of its last improving arc.
    predecessors: Aligned,
    scanned: Vec<Scanned>,
    /// The stamp of a scanned node is this plus its index. Stamps only rise from search to search.
    first_stamp: f64,
    /// The nodes that were scanned by searches for paths of length zero.
    pub tied_scan_count: usize,
    /// The nodes of the last path, from its end back to its source.
    pub path: Vec<usize>,
    pub path_count: usize,
    /// The entries relaxed, and the value of `path_count`, since the last check of the work limit.
    pending_entries: usize,
    checked_path_count: usize,
}

impl Search {
    pub fn start(&mut self, tie_breaker: TieBreaker) {
        self.tie_breaker = tie_breaker;
        (self.path_count, self.pending_entries, self.checked_path_count) = (0, 0, 0);
    }

    /// Prepares for rows of `width` entries. The first `deficit_count` nodes have a deficit.
    pub fn reset(&mut self, width: usize, deficit_count: usize) {
        self.deficits.clear();
        self.deficits
            .extend((0..width.div_ceil(WORD)).map(|word| get_column_mask(deficit_count, word)));
        self.minima.clear();
        self.minima.resize(self.deficits.len(), 0);
        self.open_prices.refill(0.0, width);
        self.distances.refill(0.0, width);
        self.predecessors.refill(0.0, width);
        (self.first_stamp, self.tied_scan_count) = (0.0, 0);
    }

    #[inline(always)]
    pub fn set_deficit(&mut self, node: usize, has_deficit: bool) {
        let word = &mut self.deficits[node / WORD];
        *word = *word & !(1 << (node % WORD)) | u64::from(has_deficit) << (node % WORD);
    }

    /// Chooses one of the `count` nodes of `minima`, a deficit node if there is one, and returns
    /// whether it is. Preferring those ends a search among ties at once.
    #[inline(always)]
    pub fn choose_node(&mut self, word_count: usize, count: u32) -> (usize, bool) {
        let minima = self.minima[..word_count].iter().copied();
        if count == 1 {
            let node = TieBreaker::default().choose_bit(minima, 1);
            return (node, self.deficits[node / WORD] >> (node % WORD) & 1 == 1);
        }
        match choose_common_bit(&self.minima[..word_count], &self.deficits, &mut self.tie_breaker) {
            Some(node) => (node, true),
            None => (self.tie_breaker.choose_bit(minima, count), false),
        }
    }

    /// Chooses one of the deficit nodes in `mask`, if there is any.
    #[inline(always)]
    pub fn choose_deficit_node(&mut self, mask: &[u64]) -> Option<usize> {
        choose_common_bit(mask, &self.deficits, &mut self.tie_breaker)
    }

    /// Charges the recent searches, and fails if the remaining ones would exceed the work limit.
    /// `predict_work` gives their work, as a multiple of that of a recent search.
    #[inline(always)]
    pub fn check_limit(
        &mut self,
        predict_work: impl FnOnce() -> f64,
        limit: &WorkLimit,
        runtime: Runtime,
    ) -> Result<(), Stop> {
        if self.pending_entries < ENTRIES_PER_CHECK {
            return Ok(());
        }
        runtime.check()?;
        let work = std::mem::take(&mut self.pending_entries) / WorkLimit::ENTRIES_PER_UNIT;
        let paths =
            self.path_count - std::mem::replace(&mut self.checked_path_count, self.path_count);
        limit.charge(work);
        match (((work / paths.max(1)) as f64 * predict_work()) as usize) < limit.get_remaining() {
            true => Ok(()),
            false => Err(Stop::WorkLimitReached),
        }
    }

    /// The categories that the last search reached, after it has failed.
    pub fn get_cut(&self, category_count: usize) -> Vec<bool> {
        let mut cut = vec![false; category_count];
        let nodes = self.scanned.iter().map(|scanned| scanned.node);
        nodes.filter(|&node| node < category_count).for_each(|node| cut[node] = true);
        cut
    }

    /// Finds a shortest path from `source` to a deficit node, and raises prices until it is tight.
    /// A source beyond the width stands for an unassigned row. It returns false if there is no path.
    #[inline(always)]
    pub fn run<L: Layout>(
        &mut self,
        layout: L,
        arcs: &impl DenseArcs,
        prices: &mut [f64],
        source: usize,
    ) -> bool {
        layout.as_chunks_mut(&mut self.open_prices).copy_from_slice(layout.as_chunks(prices));
        layout.as_chunks_mut(&mut self.distances).fill(layout.splat(f64::INFINITY).to_array());
        self.scanned.clear();
        self.scanned.push(Scanned { node: source, distance: 0.0 });
        let mut relaxed_count = 0;
        let target = loop {
            let mut distance = f64::INFINITY;
            for index in relaxed_count..self.scanned.len() {
                self.close(layout, self.scanned[index].node);
            }
            while relaxed_count < self.scanned.len() {
                distance = self.relax(layout, arcs, prices, relaxed_count);
                relaxed_count += 1;
            }
            // Only a NaN that another thread writes meanwhile can make a search scan a node twice.
            if !distance.is_finite() || relaxed_count > layout.width() {
                return false;
            }
            let count = self.find_minima(layout, distance);
            let (node, has_deficit) = self.choose_node(layout.words(), count);
            if has_deficit {
                break Scanned { node, distance };
            }
            self.scanned.push(Scanned { node, distance });
            if count > 1 {
                self.add_tied_nodes(node, distance, count as usize);
            }
        };
        self.path_count += 1;
        if self.scanned.get(1).is_some_and(|first| first.distance >= target.distance) {
            self.tied_scan_count += self.scanned.len();
        }
        self.pending_entries += self.scanned.len() * layout.width();
        self.trace_path(target.node);
        self.first_stamp += self.scanned.len() as f64;
        for scanned in &self.scanned {
            prices[scanned.node] += (target.distance - scanned.distance).max(0.0);
        }
        true
    }

    /// Makes the price and the tentative distance of `node` infinite.
    #[inline(always)]
    fn close<L: Layout>(&mut self, layout: L, node: usize) {
        if node < layout.width() {
            let (vector, window) = (node / L::LANES, MAX_LANES - node % L::LANES);
            let infinite_lane =
                L::Vector::from_slice(layout.simd(), &INFINITE_LANE[window..][..L::LANES]);
            for values in [&mut self.open_prices, &mut self.distances] {
                let lanes = &mut layout.as_chunks_mut(values)[vector];
                *lanes = (layout.load(lanes) + infinite_lane).to_array();
            }
        }
    }

    /// Relaxes the arcs of the scanned node at `index`, and returns the least tentative distance.
    #[inline(always)]
    fn relax<L: Layout>(
        &mut self,
        layout: L,
        arcs: &impl DenseArcs,
        prices: &[f64],
        index: usize,
    ) -> f64 {
        let Scanned { node, distance } = self.scanned[index];
        let open_prices = layout.as_chunks(&self.open_prices);
        let distances = layout.as_chunks_mut(&mut self.distances);
        let predecessors = layout.as_chunks_mut(&mut self.predecessors);
        let (entries, scale, own) = arcs.get_arcs(node);
        let (entries, base) = (layout.as_chunks(entries), distance - (own + prices[node]));
        let tail = layout.splat(self.first_stamp + index as f64);
        let zero = layout.splat(0.0);
        layout.least(
            #[inline(always)]
            |vector| {
                let relaxed = (layout.load(&entries[vector]))
                    .mul_add(scale, layout.load(&open_prices[vector]) + base);
                let (old, old_tail) =
                    (layout.load(&distances[vector]), layout.load(&predecessors[vector]));
                let shortest = relaxed.min(old);
                // A plain selection would compile to a masked store, which is slow on AMD processors.
                predecessors[vector] =
                    relaxed.simd_lt(old).select(tail, zero).max(old_tail).to_array();
                distances[vector] = shortest.to_array();
                shortest
            },
        )
    }

    /// Sets `minima` to the nodes whose tentative distance is at most `threshold`, and counts them.
    #[inline(always)]
    fn find_minima<L: Layout>(&mut self, layout: L, threshold: f64) -> u32 {
        let (distances, mut count) = (layout.as_chunks(&self.distances), 0);
        for (word, minima) in self.minima[..layout.words()].iter_mut().enumerate() {
            *minima = layout.mask_word(
                word,
                #[inline(always)]
                |vector| layout.load(&distances[vector]).simd_gt(threshold).to_bitmask(),
            );
            count += minima.count_ones();
        }
        count
    }

    /// Scans some of the `count` nodes of `minima` along with `first`, which is one of them. A long
    /// search takes more at once, and so looks for a deficit node less often.
    #[inline(always)]
    fn add_tied_nodes(&mut self, first: usize, distance: f64, count: usize) {
        let (mut word, len) =
            (first / WORD, (count - 1).min(self.scanned.len() / SCANS_PER_TIED_NODE));
        self.minima[word] ^= 1 << (first % WORD);
        for _ in 0..len {
            while self.minima[word] == 0 {
                word = if word + 1 < self.minima.len() { word + 1 } else { 0 };
            }
            let node = word * WORD + self.minima[word].trailing_zeros() as usize;
            self.minima[word] &= self.minima[word] - 1;
            self.scanned.push(Scanned { node, distance });
        }
    }

    #[inline(always)]
    fn trace_path(&mut self, mut node: usize) {
        self.path.clear();
        self.path.push(node);
        let mut index = self.scanned.len();
        while index > 0 {
            index = ((self.predecessors[node] - self.first_stamp) as usize).min(index - 1);
            node = self.scanned[index].node;
            self.path.push(node);
        }
    }
}

/// Chooses one of the bits that are set in both masks, if there is any.
#[inline(always)]
fn choose_common_bit(first: &[u64], second: &[u64], tie_breaker: &mut TieBreaker) -> Option<usize> {
    let common = first.iter().zip(second).map(|(first, second)| first & second);
    if common.clone().fold(0, |any, word| any | word) == 0 {
        return None;
    }
    Some(tie_breaker.choose_bit(common.clone(), common.map(u64::count_ones).sum()))
}

#[cfg(test)]
mod tests;
