//! The scan: one matrix product in `f32`, and a selection of each row's cheapest centers.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x8, f64x8, prelude::*, u32x8};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use super::centers::Centers;
use super::frame::{Frame, MAX_MAGNITUDE, Offsets};
use crate::runtime::{split_range, try_vec};
use crate::source::prefetch::prefetch_slice;
use crate::{Error, Result, RowSelection, Source};

/// The number of centers that a row lists.
pub(super) const LIST_LEN: usize = 5;

pub(super) const LANES: usize = 8;

/// The number of rows in one matrix product.
const TILE_ROW_COUNT: usize = 256;

/// The distance between the products of two centers. A power of two would cause cache conflicts.
const STRIDE: usize = TILE_ROW_COUNT + 16;

/// The approximate number of coordinates converted at a time, chosen to fit in the L1 cache.
const BLOCK_COORDINATE_COUNT: usize = 1024;

/// How many rows ahead the coordinates are requested from memory.
const PREFETCH_DISTANCE: usize = 4;

/// The cheapest centers of a row. The first, its *anchor*, was the cheapest during the scan.
#[derive(Clone, Copy)]
pub(super) struct Candidates {
    pub clusters: [u16; LIST_LEN],
    /// -2 x.c for each of them, or infinity where there are too few centers.
    pub products: [f32; LIST_LEN],
    pub squared_norm: f32,
    /// A lower bound on the reduced cost, relative to the anchor, of every other center.
    pub unlisted_gap: f32,
}

impl Candidates {
    #[inline(always)]
    pub fn anchor(&self) -> usize {
        self.clusters[0].into()
    }

    /// The value of the center at `index`.
    #[inline(always)]
    pub fn compute_value(&self, index: usize, offsets: &Offsets) -> f32 {
        self.products[index] + offsets.values[usize::from(self.clusters[index])]
    }
}

/// The result of the scan for one row in each lane. Unused lanes hold valid clusters.
pub(super) struct ScannedRows<'a> {
    /// The cheapest clusters, by rank.
    pub clusters: [[u16; LANES]; LIST_LEN + 1],
    /// Their computed reduced costs, rounded down.
    pub gaps: [[f32; LANES]; LIST_LEN + 1],
    pub squared_norms: &'a [f32; LANES],
    products: &'a [[f32; STRIDE]],
    /// The index in the tile of the first lane.
    start: usize,
}

impl ScannedRows<'_> {
    #[inline(always)]
    pub fn get_product(&self, lane: usize, cluster: u16) -> f32 {
        self.products[usize::from(cluster)][(self.start + lane) % TILE_ROW_COUNT]
    }

    #[inline(always)]
    pub fn list_candidates(&self, lane: usize, offsets: &Offsets) -> Candidates {
        let (mut clusters, mut products) = ([0; LIST_LEN], [f32::INFINITY; LIST_LEN]);
        for rank in 0..LIST_LEN {
            clusters[rank] = self.clusters[rank][lane];
            if rank < self.products.len() {
                products[rank] = self.get_product(lane, clusters[rank]);
            }
        }
        let squared_norm = self.squared_norms[lane];
        let unlisted_gap =
            self.gaps[LIST_LEN][lane] - offsets.get_tolerance(squared_norm, clusters[0].into());
        Candidates { clusters, products, squared_norm, unlisted_gap }
    }
}

/// The buffers of one thread.
pub(super) struct Scanner<'a> {
    points: &'a dyn Source,
    origin: Vec<f64>,
    scale: f64,
    /// Points that cannot be read in place.
    block: Vec<f64>,
    /// The points of one product, in the frame.
    tile: Vec<f32>,
    squared_norms: [f32; TILE_ROW_COUNT],
    /// The products by center, so that a vector holds several rows.
    products: Vec<[f32; STRIDE]>,
}

impl<'a> Scanner<'a> {
    pub fn new(points: &'a dyn Source, frame: &Frame, cluster_count: usize) -> Result<Self> {
        let (row_count, dimension) = points.shape();
        Ok(Self {
            points,
            origin: frame.origin.clone(),
            scale: frame.scale,
            block: try_vec(0.0, BLOCK_COORDINATE_COUNT.next_multiple_of(dimension))?,
            tile: try_vec(0.0, TILE_ROW_COUNT.min(row_count) * dimension)?,
            squared_norms: [0.0; _],
            products: try_vec([0.0; STRIDE], cluster_count)?,
        })
    }

    /// Calls `visit` with the indices in `rows` of each [`LANES`] rows, and with their result. It
    /// fails with [`Error::Overflow`] if a point is too far from the origin.
    #[inline(always)]
    pub fn scan_rows<S: Simd>(
        &mut self,
        simd: S,
        rows: &[usize],
        centers: &Centers,
        offsets: &Offsets,
        mut visit: impl FnMut(Range<usize>, &ScannedRows),
    ) -> Result<()> {
        for tile in split_range(0..rows.len(), TILE_ROW_COUNT) {
            self.multiply_tile(&rows[tile.clone()], centers)?;
            for start in (0..tile.len()).step_by(LANES) {
                let scanned = self.select_clusters(simd, start, &offsets.values);
                visit(tile.start + start..tile.end.min(tile.start + start + LANES), &scanned);
            }
        }
        Ok(())
    }

    fn multiply_tile(&mut self, rows: &[usize], centers: &Centers) -> Result<()> {
        let (cluster_count, dimension) = centers.factors.dim();
        // A constant dimension unrolls the loops over short rows.
        dispatch!(Level::new(), simd => match dimension {
            2 => self.load_tile(simd, rows, 2),
            3 => self.load_tile(simd, rows, 3),
            _ => self.load_tile(simd, rows, dimension),
        })?;
        if self.squared_norms.iter().fold(false, |found, &norm| found | (norm >= MAX_MAGNITUDE)) {
            return Err(Error::Overflow);
        }
        let tile = ArrayView2::from_shape((rows.len(), dimension), &self.tile);
        let shape = (cluster_count, rows.len()).strides((STRIDE, 1));
        let products = ArrayViewMut2::from_shape(shape, self.products.as_flattened_mut());
        let (Ok(tile), Ok(mut products)) = (tile, products) else {
            return Err(Error::Internal("a tile has the wrong size"));
        };
        general_mat_mul(1.0, &centers.factors, &tile.t(), 0.0, &mut products);
        Ok(())
    }

    #[inline(always)]
    fn load_tile<S: Simd>(&mut self, simd: S, rows: &[usize], dimension: usize) -> Result<()> {
        let (origin, in_place) = (&self.origin[..dimension], self.points.as_slice());
        let block_len =
            if in_place.is_some() { TILE_ROW_COUNT } else { self.block.len() / dimension };
        for block in split_range(0..rows.len(), block_len) {
            if in_place.is_none() {
                self.points.read_rows(
                    RowSelection::Indices(&rows[block.clone()]),
                    &mut self.block,
                    dimension,
                )?;
            }
            for index in block.clone() {
                let point = match in_place {
                    Some(points) => {
                        if dimension >= LANES
                            && let Some(later) = rows.get(index + PREFETCH_DISTANCE)
                        {
                            prefetch_slice(&points[later * dimension..][..dimension]);
                        }
                        &points[rows[index] * dimension..][..dimension]
                    }
                    None => &self.block[(index - block.start) * dimension..][..dimension],
                };
                let out = &mut self.tile[index * dimension..][..dimension];
                self.squared_norms[index] = convert_point(simd, point, origin, self.scale, out);
            }
        }
        Ok(())
    }

    /// Selects by keys. A key is a reduced cost with the cluster in place of its last bits. It is
    /// not negative, so it sorts as an integer.
    #[inline(always)]
    fn select_clusters<S: Simd>(&self, simd: S, start: usize, offsets: &[f32]) -> ScannedRows<'_> {
        let (products, start) = (&self.products[..], start % TILE_ROW_COUNT);
        let offsets = &offsets[..products.len()];
        let index_mask = products.len().next_power_of_two() as u32 - 1;
        let mut min = f32x8::splat(simd, f32::INFINITY);
        for (index, products) in products.iter().enumerate() {
            min =
                min.min(f32x8::from_slice(simd, &products[start..start + LANES]) + offsets[index]);
        }
        let mut smallest = [u32x8::splat(simd, (16.0 * MAX_MAGNITUDE).to_bits()); LIST_LEN + 1];
        let mut cluster = u32x8::splat(simd, 0);
        for (index, products) in products.iter().enumerate() {
            let gap =
                (f32x8::from_slice(simd, &products[start..start + LANES]) + offsets[index]) - min;
            let mut key = (gap.bitcast::<u32x8<S>>() & !index_mask) | cluster;
            for slot in &mut smallest {
                (*slot, key) = (slot.min(key), slot.max(key));
            }
            cluster += 1;
        }
        let (mut clusters, mut gaps) = ([[0; LANES]; LIST_LEN + 1], [[0.0; LANES]; LIST_LEN + 1]);
        for rank in 0..=LIST_LEN {
            gaps[rank] = (smallest[rank] & !index_mask).bitcast::<f32x8<S>>().to_array();
            let (low, high) = (smallest[rank] & index_mask).split();
            clusters[rank] = low.narrow(high).to_array();
        }
        let squared_norms = &self.squared_norms.as_chunks().0[start / LANES];
        ScannedRows { clusters, gaps, squared_norms, products, start }
    }
}

/// Writes the coordinates of `point` in the frame to `out`, and returns their squared norm.
#[inline(always)]
fn convert_point<S: Simd>(
    simd: S,
    point: &[f64],
    origin: &[f64],
    scale: f64,
    out: &mut [f32],
) -> f32 {
    let (mut sums, vector_end) = (f32x8::splat(simd, 0.0), point.len() / LANES * LANES);
    for index in 0..point.len() / LANES {
        let span = index * LANES..(index + 1) * LANES;
        let offsets = f64x8::from_slice(simd, &point[span.clone()])
            - f64x8::from_slice(simd, &origin[span.clone()]);
        let (low, high) = (offsets * scale).split();
        let coordinates = low.narrow(high);
        coordinates.store_slice(&mut out[span]);
        sums += coordinates * coordinates;
    }
    let mut sum = if vector_end > 0 { sums.reduce_sum() } else { 0.0 };
    for axis in vector_end..point.len() {
        out[axis] = ((point[axis] - origin[axis]) * scale) as f32;
        sum += out[axis] * out[axis];
    }
    sum
}

#[inline(always)]
pub(super) fn gather<S: Simd>(simd: S, table: &[f32], indices: &[u16; LANES]) -> f32x8<S> {
    let mut values = [0.0; LANES];
    for lane in 0..LANES {
        values[lane] = table[usize::from(indices[lane])];
    }
    f32x8::load_array(simd, values)
}
