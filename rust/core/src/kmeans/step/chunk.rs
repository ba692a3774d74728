//! What is known about each row. A *closed* row has only a label and a bound that proves it. An
//! *open* row, which may change its label in this step, has a list of candidates.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x8, prelude::*};

use super::centers::Centers;
use super::drift::Drift;
use super::frame::Offsets;
use super::histogram::DepthHistogram;
use super::scan::{Candidates, LANES, LIST_LEN, ScannedRows, Scanner, gather};
use crate::Result;
use crate::kmeans::dataset::Dataset;
use crate::runtime::try_vec;
use crate::simd::iter_set_bits;

/// The number of rows in one task of a thread.
pub(super) const CHUNK_LEN: usize = 2048;

/// The gap of a row that the next update must scan.
const UNKNOWN_GAP: f32 = f32::MIN;

#[derive(Clone, Copy)]
pub(super) struct OpenRow {
    /// The index in the chunk.
    pub index: u16,
    pub candidates: Candidates,
    /// An upper bound on the distance to the anchor.
    radius: f32,
    pub choice: Choice,
    /// The index in the graph of the flow, or [`OpenRow::NOT_IN_GRAPH`].
    pub graph_row: u32,
}

impl OpenRow {
    pub const NOT_IN_GRAPH: u32 = u32::MAX;

    #[inline(always)]
    fn new(
        index: u16,
        scanned: &ScannedRows,
        lane: usize,
        centers: &Centers,
        offsets: &Offsets,
    ) -> Self {
        let candidates = scanned.list_candidates(lane, offsets);
        let Candidates { clusters: [first, second, ..], squared_norm, products, .. } = candidates;
        let gap = scanned.gaps[1][lane];
        let choice = Choice {
            first,
            second,
            depth: gap / centers.get_gradient(first.into(), second.into()),
            gap: gap - offsets.get_tolerance(squared_norm, first.into()),
        };
        let radius = offsets.bound_distance(squared_norm, products[0], first.into());
        Self { index, candidates, radius, choice, graph_row: Self::NOT_IN_GRAPH }
    }
}

/// The two cheapest of a row's candidates.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub first: u16,
    pub second: u16,
    /// The distance from the boundary between the two.
    pub depth: f32,
    /// A lower bound on the reduced cost of every center but the first, beyond
    /// [`Offsets::min_gap`].
    pub gap: f32,
}

impl Choice {
    /// Also returns whether no unlisted center can be cheaper than the first.
    #[inline(always)]
    fn new(candidates: &Candidates, centers: &Centers, offsets: &Offsets) -> (Self, bool) {
        let anchor_value = candidates.compute_value(0, offsets);
        let (mut min, mut second_min) = (anchor_value, f32::INFINITY);
        let (mut first, mut second) = (candidates.clusters[0], candidates.clusters[1]);
        for index in 1..LIST_LEN {
            let (value, cluster) =
                (candidates.compute_value(index, offsets), candidates.clusters[index]);
            let loser = select_unpredictable(value < min, first, cluster);
            first = select_unpredictable(value < min, cluster, first);
            let larger = if min > value { min } else { value };
            second = select_unpredictable(larger < second_min, loser, second);
            second_min = if larger < second_min { larger } else { second_min };
            min = if value < min { value } else { min };
        }
        let tolerance = offsets.get_tolerance(candidates.squared_norm, first.into());
        let (listed_gap, unlisted_gap) =
            (second_min - min, candidates.unlisted_gap + (anchor_value - min));
        let gap = if listed_gap < unlisted_gap { listed_gap } else { unlisted_gap } - tolerance;
        let depth = listed_gap / centers.get_gradient(first.into(), second.into());
        (Self { first, second, depth, gap }, unlisted_gap > tolerance)
    }
}

/// Consecutive rows.
pub(super) struct Chunk {
    pub start: usize,
    /// This and the next two fields are padded to whole vectors.
    pub labels: Vec<u16>,
    /// A lower bound on the reduced cost of every center but the label. It is NaN for an open row
    /// and for padding, so that a pass over the closed rows needs no branch.
    gaps: Vec<f32>,
    /// An upper bound on the distance to the center of the label.
    radii: Vec<f32>,
    pub open_rows: Vec<OpenRow>,
}

/// A summary of all rows, each in its cheapest cluster.
pub(super) struct Summary {
    pub sizes: Vec<i64>,
    pub depths: DepthHistogram,
    /// The largest distance bound among the rows of each anchor.
    pub radii: Vec<f32>,
}

impl Summary {
    pub fn new(cluster_count: usize) -> Self {
        Self {
            sizes: vec![0; cluster_count],
            depths: DepthHistogram::new(cluster_count),
            radii: vec![0.0; cluster_count],
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.sizes.iter_mut().zip(other.sizes).for_each(|(sum, size)| *sum += size);
        self.radii.iter_mut().zip(other.radii).for_each(|(max, radius)| *max = max.max(radius));
        self.depths.merge(&other.depths);
        self
    }

    #[inline(always)]
    fn move_row(&mut self, dataset: Dataset, row: usize, (old, new): (u16, u16)) {
        if old != new {
            self.sizes[usize::from(old)] -= dataset.get_supply(row);
            self.sizes[usize::from(new)] += dataset.get_supply(row);
        }
    }

    #[inline(always)]
    fn add_open_row(&mut self, open: &OpenRow) {
        self.depths.add(open.choice.first.into(), open.choice.depth);
        raise_to(&mut self.radii[open.candidates.anchor()], open.radius);
    }
}

#[inline(always)]
pub(super) fn raise_to(max: &mut f32, value: f32) {
    if value > *max {
        *max = value;
    }
}

/// A change to new centers or prices.
pub(super) struct Update<'a> {
    pub dataset: Dataset<'a>,
    pub centers: &'a Centers,
    pub offsets: &'a Offsets,
    pub drifts: &'a [Drift],
    /// A closed row is scanned if its bound falls below the positive margin of its cluster.
    pub margins: &'a [f32],
    /// It then opens, unless it is beyond both that margin and this depth.
    pub max_depths: &'a [f32],
    /// Whether a flow relies on the labels, so that a row must open to change its own.
    pub has_fixed_labels: bool,
    /// Whether the centers have changed. Then no row is open.
    pub has_moved: bool,
}

impl Chunk {
    /// Rows with the label 0 and no bounds.
    pub fn new(rows: Range<usize>) -> Result<Self> {
        let len = rows.len().next_multiple_of(LANES);
        let (labels, mut gaps, radii) =
            (try_vec(0, len)?, try_vec(f32::NAN, len)?, try_vec(0.0, len)?);
        gaps[..rows.len()].fill(UNKNOWN_GAP);
        Ok(Self { start: rows.start, labels, gaps, radii, open_rows: Vec::new() })
    }

    /// Lowers the bounds, scans each row whose bound fails, and adds all rows to `summary`.
    pub fn update(
        &mut self,
        update: &Update,
        scanner: &mut Scanner,
        summary: &mut Summary,
    ) -> Result<()> {
        let stale_positions = self.update_open_rows(update, summary);
        let failed_rows =
            &dispatch!(Level::new(), simd => self.update_closed_rows(simd, update, summary));
        dispatch!(Level::new(), simd => self.scan_open_rows(simd, stale_positions, update, scanner, summary))?;
        dispatch!(Level::new(), simd => self.scan_closed_rows(simd, failed_rows, update, scanner, summary))
    }

    /// Returns the positions in `open_rows` of those whose lists may lack their cheapest center.
    fn update_open_rows(&mut self, update: &Update, summary: &mut Summary) -> Vec<usize> {
        let Update { dataset, centers, offsets, drifts, .. } = *update;
        let mut stale_positions = Vec::new();
        for (position, open) in self.open_rows.iter_mut().enumerate() {
            let drift = &drifts[open.candidates.anchor()];
            open.candidates.unlisted_gap = drift.lower_gap(open.candidates.unlisted_gap);
            let (choice, is_complete) = Choice::new(&open.candidates, centers, offsets);
            summary.move_row(
                dataset,
                self.start + usize::from(open.index),
                (open.choice.first, choice.first),
            );
            open.choice = choice;
            match is_complete {
                true => summary.add_open_row(open),
                false => stale_positions.push(position),
            }
        }
        stale_positions
    }

    /// Returns the rows whose bounds have fallen below their margins.
    #[inline(always)]
    fn update_closed_rows<S: Simd>(
        &mut self,
        simd: S,
        update: &Update,
        summary: &mut Summary,
    ) -> Vec<usize> {
        let Update { drifts, margins, has_moved, .. } = *update;
        let (labels, mut masks) = (self.labels.as_chunks::<LANES>().0, [0u8; CHUNK_LEN / LANES]);
        let (all_gaps, all_radii) =
            (self.gaps.as_chunks_mut::<LANES>().0, self.radii.as_chunks_mut::<LANES>().0);
        for (index, labels) in labels.iter().enumerate() {
            let mut gaps = f32x8::load_array_ref(simd, &all_gaps[index]);
            let mut radii = f32x8::load_array_ref(simd, &all_radii[index]);
            Drift::update_bounds(drifts, labels, &mut gaps, &mut radii);
            (all_gaps[index], all_radii[index]) = (gaps.to_array(), radii.to_array());
            let margins = gather(simd, margins, labels);
            masks[index] = gaps.simd_lt(margins).to_bitmask() as u8;
            if has_moved {
                let is_farther =
                    gaps.simd_ge(margins) & radii.simd_gt(gather(simd, &summary.radii, labels));
                for lane in iter_set_bits(is_farther.to_bitmask(), 0) {
                    raise_to(&mut summary.radii[usize::from(labels[lane])], all_radii[index][lane]);
                }
            }
        }
        let mut failed_rows = Vec::with_capacity(CHUNK_LEN);
        for (word, &bytes) in masks.as_chunks().0.iter().enumerate() {
            for index in iter_set_bits(u64::from_le_bytes(bytes), word) {
                failed_rows.push(self.start + index);
            }
        }
        failed_rows
    }

    #[inline(always)]
    fn scan_open_rows<S: Simd>(
        &mut self,
        simd: S,
        mut positions: Vec<usize>,
        update: &Update,
        scanner: &mut Scanner,
        summary: &mut Summary,
    ) -> Result<()> {
        let Update { dataset, centers, offsets, .. } = *update;
        let get_row = |&position: &usize| self.start + usize::from(self.open_rows[position].index);
        positions.sort_unstable_by_key(get_row);
        let rows: Vec<_> = positions.iter().map(get_row).collect();
        scanner.scan_rows(
            simd,
            &rows,
            centers,
            offsets,
            #[inline(always)]
            |ranks, scanned| {
                for (lane, rank) in ranks.enumerate() {
                    let open = &mut self.open_rows[positions[rank]];
                    let new = OpenRow::new(open.index, scanned, lane, centers, offsets);
                    summary.move_row(dataset, rows[rank], (open.choice.first, new.choice.first));
                    summary.add_open_row(&new);
                    *open = OpenRow { graph_row: open.graph_row, ..new };
                }
            },
        )
    }

    /// Gives `rows` new bounds, and opens those that are near a boundary.
    #[inline(always)]
    fn scan_closed_rows<S: Simd>(
        &mut self,
        simd: S,
        rows: &[usize],
        update: &Update,
        scanner: &mut Scanner,
        summary: &mut Summary,
    ) -> Result<()> {
        let Update { dataset, centers, offsets, margins, max_depths, has_fixed_labels, .. } =
            *update;
        self.open_rows.try_reserve_exact(rows.len())?;
        scanner.scan_rows(
            simd,
            rows,
            centers,
            offsets,
            #[inline(always)]
            |ranks, scanned| {
                let (rows, labels) = (&rows[ranks], &scanned.clusters[0]);
                let (mut gradients, mut products) = ([0.0; LANES], [0.0; LANES]);
                for lane in 0..LANES {
                    gradients[lane] =
                        centers.get_gradient(labels[lane].into(), scanned.clusters[1][lane].into());
                    products[lane] = scanned.get_product(lane, labels[lane]);
                }
                let norms = f32x8::load_array_ref(simd, scanned.squared_norms);
                let (tolerances, radii) =
                    offsets.bound_errors(norms, f32x8::load_array(simd, products), labels);
                let gaps = f32x8::load_array_ref(simd, &scanned.gaps[1]) - tolerances;
                let depth_margins =
                    gather(simd, max_depths, labels) * f32x8::load_array(simd, gradients);
                let mut open_mask =
                    gaps.simd_le(depth_margins.max(gather(simd, margins, labels))).to_bitmask();
                let mut changed_mask = 0;
                for (lane, row) in rows.iter().enumerate() {
                    let index = row - self.start;
                    changed_mask |= u64::from(self.labels[index] != labels[lane]) << lane;
                    (self.gaps[index], self.radii[index]) = (gaps[lane], radii[lane]);
                }
                let lane_mask = (1 << rows.len()) - 1;
                for lane in iter_set_bits(
                    radii.simd_gt(gather(simd, &summary.radii, labels)).to_bitmask() & lane_mask,
                    0,
                ) {
                    raise_to(&mut summary.radii[usize::from(labels[lane])], radii[lane]);
                }
                for lane in iter_set_bits(changed_mask, 0) {
                    let label = &mut self.labels[rows[lane] - self.start];
                    summary.move_row(dataset, rows[lane], (*label, labels[lane]));
                    match has_fixed_labels {
                        true => open_mask |= 1 << lane,
                        false => *label = labels[lane],
                    }
                }
                for lane in iter_set_bits(open_mask & lane_mask, 0) {
                    let index = rows[lane] - self.start;
                    let open = OpenRow::new(index as u16, scanned, lane, centers, offsets);
                    summary.depths.add(open.choice.first.into(), open.choice.depth);
                    self.open_rows.push(open);
                    self.gaps[index] = f32::NAN;
                }
            },
        )
    }

    /// Closes the open rows under their labels, and copies all labels to `labels`. Rows within
    /// `depths` of a boundary get no bound.
    pub fn close_rows(
        &mut self,
        offsets: &Offsets,
        depths: &[f32],
        labels: &mut [i64],
        radii: &mut [f32],
    ) {
        for &OpenRow { index, ref candidates, choice, radius, .. } in &self.open_rows {
            let (index, first) = (usize::from(index), usize::from(choice.first));
            // The next step needs the rows near a boundary, even if their bounds hold.
            if (self.labels[index] != choice.first) | (choice.depth < depths[first]) {
                self.gaps[index] = UNKNOWN_GAP;
                continue;
            }
            (self.gaps[index], self.radii[index]) = (choice.gap, radius);
            if first != candidates.anchor() {
                let rank = candidates.clusters.iter().position(|&other| other == choice.first);
                let product = candidates.products[rank.unwrap_or(0)];
                self.radii[index] = offsets.bound_distance(candidates.squared_norm, product, first);
                raise_to(&mut radii[first], self.radii[index]);
            }
        }
        self.open_rows.clear();
        labels.iter_mut().zip(&self.labels).for_each(|(out, &label)| *out = label.into());
    }
}
