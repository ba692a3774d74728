//! The vector kernel of the scan, which works on one tile of rows at a time.
//!
//! Separate short loops let the processor overlap the work on consecutive rows. Two of them read
//! every entry. A row is *tied* if noise could change its anchor, and *near* if it has a move that is
//! not above its pair's cutoff. Only those rows pay for noise and for exact bounds.

use std::ops::Range;

use fearless_simd::{f64x4, i64x4, prelude::*};

use super::filter::Filter;
use super::noise::{NoiseTable, RowNoise};
use super::scan::{ActiveEdge, ActiveRows};
use crate::Result;
use crate::certificate::infeasibility;
use crate::model::chosen_costs::ChosenCosts;
use crate::model::cost_matrix::{Block, CostMatrix, is_valid};
use crate::numeric::{MoveOrigin, REDUCED_COST_ERROR};
use crate::simd::{
    Aligned, Layout, PairTable, RowMinima, Vectors, WORD, dispatch_width, iter_set_bits, pad,
};
use crate::source::prefetch::RowPrefetcher;

/// Few vectors of a row are near, so short ones waste the least work.
const LANES: usize = 4;

type Quads<S> = Vectors<S, f64x4<S>>;

/// Calls a kernel with the [`Quads`] of a row, whose number is a constant if the row is short.
macro_rules! dispatch_quads {
    ($width:expr, $layout:ident => $kernel:expr) => {
        dispatch_width!($width, layout => {
            let $layout = Quads::new(layout.simd(), layout.width() / LANES);
            $kernel
        })
    };
}

/// What all threads of a scan share.
pub(super) struct Kernel<'a> {
    costs: &'a CostMatrix<'a>,
    noise: &'a NoiseTable,
    prices: Aligned,
    /// Both are minus infinity on the diagonal and in the padding. No cutoff is below its threshold
    /// or is infinite, so a move above it is pruned, and a forbidden move is above it.
    thresholds: PairTable,
    pub cutoffs: PairTable,
    prefetcher: RowPrefetcher<'a>,
}

impl<'a> Kernel<'a> {
    pub fn new(costs: &'a CostMatrix<'a>, filter: &Filter, noise: &'a NoiseTable) -> Result<Self> {
        let build_table = |get_value: &dyn Fn(usize, usize) -> f64| {
            PairTable::from_fn_with_fill(filter.prices.len(), f64::NEG_INFINITY, get_value)
        };
        let Filter { thresholds, cutoffs, .. } = filter;
        Ok(Self {
            costs,
            noise,
            prices: pad(&filter.prices, f64::INFINITY).into(),
            thresholds: build_table(&|a, b| thresholds[a][b])?,
            cutoffs: build_table(&|a, b| {
                cutoffs[a][b].max(thresholds[a][b] + noise.amplitude).min(f64::MAX)
            })?,
            prefetcher: RowPrefetcher::new(costs.source, costs.sample),
        })
    }
}

/// Consecutive rows, and where their results go.
pub(super) struct Tile<'a> {
    pub block: Block<'a>,
    pub rows: Range<usize>,
    pub anchors: &'a mut [i64],
    pub chosen_costs: Option<&'a ChosenCosts<'a>>,
    pub active: &'a mut ActiveRows,
    /// For each anchor, the number of its rows and the total cost of the fixed ones.
    pub sums: &'a mut [[f64; 2]],
}

/// The state of one thread.
pub(super) struct Scanner {
    /// The least bound from [`MoveOrigin`] on a pruned move of a near row.
    pub pruned_costs: PairTable,
    /// Indices of rows within the tile.
    tied: Vec<u32>,
    near: Vec<u32>,
    /// For each row of the tile, the mask of the vectors that make it near.
    masks: Vec<u64>,
    /// The unscaled entry of each row of the tile at its anchor.
    own_entries: Vec<f64>,
    /// The reduced costs of the tied rows, with noise, and prices of zero for them.
    noisy_costs: Aligned,
    zeros: Vec<f64>,
    /// Each vector of one row that has kept moves, with their mask.
    kept: Vec<(u32, u32)>,
}

impl Scanner {
    pub fn new(kernel: &Kernel) -> Result<Self> {
        let (tied, near, masks, own_entries, noisy_costs) = Default::default();
        let pruned_costs = PairTable::new(kernel.costs.column_count())?;
        let (zeros, kept) = (vec![0.0; kernel.prices.len()], vec![(0, 0); kernel.prices.len()]);
        Ok(Self { pruned_costs, tied, near, masks, own_entries, noisy_costs, zeros, kept })
    }

    pub fn scan_tile(&mut self, kernel: &Kernel, mut tile: Tile) -> Result<()> {
        let (width, len) = (kernel.prices.len(), tile.anchors.len());
        self.masks.resize(len * (width / LANES).div_ceil(WORD), 0);
        self.own_entries.resize(len, 0.0);
        dispatch_quads!(width, layout => self.find_anchors(layout.simd(), kernel, &mut tile));
        if !self.tied.is_empty() {
            dispatch_quads!(width, layout => self.break_ties(layout, kernel, &mut tile));
        }
        dispatch_quads!(width, layout => self.find_near_rows(layout, kernel, &tile));
        if let Some(chosen_costs) = tile.chosen_costs {
            chosen_costs.store(tile.rows.start, self.own_entries.iter().copied());
        }
        dispatch_quads!(width, layout => self.filter_near_rows(layout, kernel, &mut tile))?;
        for (&anchor, entry) in tile.anchors.iter().zip(&self.own_entries) {
            let [count, total] = &mut tile.sums[anchor as usize];
            (*count, *total) = (*count + 1.0, *total + entry * tile.block.scale);
        }
        Ok(())
    }

    /// Finds a cheapest category of each row, and lists the tied rows.
    #[inline(always)]
    fn find_anchors<S: Simd>(&mut self, simd: S, kernel: &Kernel, tile: &mut Tile) {
        let Tile { block, rows: Range { end, .. }, ref mut anchors, .. } = *tile;
        let prices = &kernel.prices[..kernel.costs.column_count().next_multiple_of(2)];
        let (last, amplitude, prefetcher) =
            (anchors.len() - 1, kernel.noise.amplitude, kernel.prefetcher);
        self.tied.resize(anchors.len() + LANES, 0);
        let (tied, mut tied_count) = (&mut self.tied[..], 0);
        for (anchors, start) in anchors.chunks_mut(LANES).zip((0..).step_by(LANES)) {
            let get_row = |lane: usize| block.row(last.min(start + lane), prices.len());
            let rows = [get_row(0), get_row(1), get_row(2), get_row(3)];
            let RowMinima { argmins, minima, seconds } = RowMinima::find(
                simd,
                rows,
                block.scale,
                prices,
                prefetcher.plan_requests(end + start),
            );
            match anchors.first_chunk_mut() {
                Some(anchors) => argmins.store_array(anchors),
                None => anchors.iter_mut().zip(argmins.to_array()).for_each(|(slot, j)| *slot = j),
            }
            let is_tied =
                seconds.simd_le(minima + minima.abs().mul_add(REDUCED_COST_ERROR, amplitude));
            let (mask, slots) = (is_tied.to_bitmask(), &mut tied[tied_count..][..LANES]);
            if mask != 0 {
                let mut count = 0;
                for lane in 0..LANES {
                    slots[count % LANES] = last.min(start + lane) as u32;
                    count += (mask >> lane & 1) as usize;
                }
                tied_count += count;
            }
        }
        self.tied.truncate(tied_count);
    }

    /// Chooses the anchors of the tied rows by their noise.
    #[inline(always)]
    fn break_ties<S: Simd>(&mut self, layout: Quads<S>, kernel: &Kernel, tile: &mut Tile) {
        let Tile { block, rows: Range { start, .. }, ref mut anchors, .. } = *tile;
        let (width, costs, noise) =
            (layout.width(), *kernel.costs, kernel.noise.view(layout.width()));
        let len = self.tied.len().next_multiple_of(LANES) * width;
        if self.noisy_costs.len() < len {
            self.noisy_costs.refill(0.0, len);
        }
        let (noisy_costs, prices) = (&mut self.noisy_costs[..], &kernel.prices[..width]);
        for (&index, out) in self.tied.iter().zip(noisy_costs.chunks_exact_mut(width)) {
            let (entries, anchor) =
                (block.row(index as usize, width), anchors[index as usize] as usize);
            let (own, own_price) = (entries[anchor] * block.scale, prices[anchor]);
            let get_noise =
                noise.get_row(costs.get_source_row(start + index as usize)).as_chunks(layout);
            let (entries, prices, out) =
                (layout.as_chunks(entries), layout.as_chunks(prices), layout.as_chunks_mut(out));
            for vector in 0..layout.vectors() {
                let costs = layout.load(&entries[vector]).mul_sub(block.scale, own);
                let reduced_costs = costs + (layout.load(&prices[vector]) - own_price);
                out[vector] = (reduced_costs + get_noise(vector)).to_array();
            }
        }
        let zeros = &self.zeros[..costs.column_count().next_multiple_of(2)];
        for (indices, rows) in self.tied.chunks(LANES).zip(noisy_costs.chunks_exact(LANES * width))
        {
            let rows = [rows, &rows[width..], &rows[2 * width..], &rows[3 * width..]];
            let argmins =
                RowMinima::find(layout.simd(), rows, 1.0, zeros, |_| ()).argmins.to_array();
            for (&index, argmin) in indices.iter().zip(argmins) {
                anchors[index as usize] = argmin;
            }
        }
    }

    /// Lists the near rows with their masks. The others are fixed.
    #[inline(always)]
    fn find_near_rows<S: Simd>(&mut self, layout: Quads<S>, kernel: &Kernel, tile: &Tile) {
        let Tile { block, ref anchors, .. } = *tile;
        let (width, words) = (layout.width(), layout.vectors().div_ceil(WORD));
        let cutoffs = kernel.cutoffs.as_slice();
        let rows =
            anchors.iter().zip(&mut self.own_entries).zip(self.masks.chunks_exact_mut(words));
        for (index, ((&anchor, own_entry), masks)) in rows.enumerate() {
            let (entries, anchor) = (block.row(index, width), anchor as usize);
            *own_entry = entries[anchor];
            let (own, entries) = (*own_entry * block.scale, layout.as_chunks(entries));
            let cutoffs = layout.as_chunks(&cutoffs[anchor * width..]);
            for (word, mask) in masks.iter_mut().enumerate() {
                // Each lane shifts in one bit for each vector, which is set if its move is far.
                let mut is_far = i64x4::splat(layout.simd(), -1);
                let vectors = word * WORD..layout.vectors().min((word + 1) * WORD);
                for (entries, cutoffs) in
                    entries[vectors.clone()].iter().zip(&cutoffs[vectors]).rev()
                {
                    let costs = layout.load(entries).mul_sub(block.scale, own);
                    is_far = is_far + is_far - costs.simd_gt(layout.load(cutoffs)).to_vector();
                }
                let (low, high) = is_far.split();
                let halves = low & high;
                *mask = !(halves[0] & halves[1]) as u64;
            }
        }
        self.near.resize(anchors.len(), 0);
        let (near, mut near_count) = (&mut self.near[..], 0);
        for (index, masks) in self.masks.chunks_exact(words).enumerate() {
            near[near_count] = index as u32;
            near_count += usize::from(masks.iter().fold(0, |any, mask| any | mask) != 0);
        }
        self.near.truncate(near_count);
    }

    /// Keeps or bounds each move in the masks, and appends the rows that keep any to the active rows.
    /// A move with an invalid entry is not above any threshold, so it is found among the kept ones.
    #[inline(always)]
    fn filter_near_rows<S: Simd>(
        &mut self,
        layout: Quads<S>,
        kernel: &Kernel,
        tile: &mut Tile,
    ) -> Result<()> {
        let Tile { block, ref rows, ref anchors, ref mut active, .. } = *tile;
        let (width, words, scale) = (layout.width(), layout.vectors().div_ceil(WORD), block.scale);
        let (costs, noise, infinity) =
            (*kernel.costs, kernel.noise.view(width), layout.splat(f64::INFINITY));
        let thresholds = kernel.thresholds.as_slice();
        let minima = &mut self.pruned_costs.as_mut_slice()[..thresholds.len()];
        let (kept, masks) = (&mut self.kept[..width], &self.masks[..]);
        active.rows.try_reserve(self.near.len())?;
        for index in self.near.iter().map(|&index| index as usize) {
            let (entries, anchor) = (block.row(index, width), anchors[index] as usize);
            let (own, noise) =
                (entries[anchor], noise.get_row(costs.get_source_row(rows.start + index)));
            let (lanes, get_noise) = (layout.as_chunks(entries), noise.as_chunks(layout));
            let (own_noise, origin) =
                (noise.get(anchor), MoveOrigin::new(layout.splat(own), scale));
            let thresholds = layout.as_chunks(&thresholds[anchor * width..]);
            let (minima, mut kept_count) = (layout.as_chunks_mut(&mut minima[anchor * width..]), 0);
            for (word, &mask) in masks[index * words..][..words].iter().enumerate() {
                for vector in iter_set_bits(mask, word) {
                    let entries = layout.load(&lanes[vector]);
                    let noisy_costs =
                        entries.mul_sub(scale, own * scale) + (get_noise(vector) - own_noise);
                    let is_pruned = noisy_costs.simd_ge(layout.load(&thresholds[vector]));
                    let bounds = is_pruned.select(origin.bound_costs(entries), infinity);
                    minima[vector] = bounds.min(layout.load(&minima[vector])).to_array();
                    let mask = (!is_pruned).to_bitmask() as u32;
                    kept[kept_count] = (vector as u32, mask);
                    kept_count += usize::from(mask != 0);
                }
            }
            if kept_count > 0 {
                let row = (rows.start + index, entries, anchor);
                if !push_active_row(active, row, &kept[..kept_count], scale, noise)? {
                    return Err(infeasibility::diagnose_rows(kernel.costs, rows.clone()));
                }
                self.own_entries[index] = 0.0;
            }
        }
        Ok(())
    }
}

/// Appends a row with its anchor and its `kept` edges, and returns whether their costs are valid.
#[inline(always)]
fn push_active_row(
    ActiveRows { rows, edges }: &mut ActiveRows,
    (row, entries, anchor): (usize, &[f64], usize),
    kept: &[(u32, u32)],
    scale: f64,
    noise: RowNoise,
) -> Result<bool> {
    let get_edge = |j: usize| ActiveEdge::new(j, entries[j], entries[anchor], scale, noise);
    let (start, mut are_valid) = (edges.len(), true);
    edges.try_reserve(entries.len() + 1)?;
    edges.push(get_edge(anchor));
    for &(vector, mask) in kept {
        for lane in iter_set_bits(mask.into(), 0) {
            let edge = get_edge(vector as usize * LANES + lane);
            are_valid &= is_valid(edge.noisy_cost);
            edges.push(edge);
        }
    }
    rows.push((row, (edges.len() - start) as u32));
    Ok(are_valid)
}
