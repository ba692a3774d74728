//! The exponentiated scores, which are held as panels in the memory of the result.
#![allow(clippy::needless_range_loop)]

use fearless_simd::{Level, dispatch, prelude::*};

use super::kernels::{self, LANES, Lanes, Vector};
use super::products::{add_gram_matrix, narrow};
use crate::runtime::{try_resize, try_vec};
use crate::{Result, RowSelection, Runtime, Source};

/// The number of panels that a kernel receives at once. It amortizes the horizontal sums.
const TILE_PANEL_COUNT: usize = 48;
/// The number of entries in one read of a source that calls into an interpreter.
const INTERPRETED_TILE_ENTRY_COUNT: usize = 1 << 19;
/// A pass has at most this many tasks, whatever the number of threads.
const MAX_TASK_COUNT: usize = 32;
/// Each task sums a k x k matrix, which this minimum keeps small beside its rows.
const MIN_TASK_ROWS_PER_CATEGORY: usize = 16;
/// The time that a pass spends on an entry, in units of reading it.
const ENTRY_COST: usize = 2;

/// An N x k matrix of non-negative weights. Only the ratios within a row matter.
pub(super) struct Weights<'a> {
    /// The whole panels, and then the memory of the remaining rows.
    memory: &'a mut [f64],
    /// The remaining rows, padded with zero rows to one panel. It is empty if there are none.
    last_panel: Vec<Lanes>,
    pub width: usize,
    pub runtime: Runtime<'a>,
}

/// Sums over the rows of their probabilities `p`.
#[derive(Clone, Default)]
pub(super) struct Moments {
    /// The expected count of each category.
    pub sums: Vec<f64>,
    /// The sums of `p[a] * p[b]`, as a symmetric matrix with a zero diagonal, or else empty.
    pub conductances: Vec<f64>,
}

/// The state of one task of a pass.
pub(super) struct Accumulator {
    pub moments: Moments,
    /// Memory for one tile.
    pub scratch: Vec<Lanes>,
    /// The maximum of a quantity that the pass defines.
    pub maximum: f64,
}

/// Adds one vector for each category, times its scale, to `sums`.
#[inline(always)]
pub(super) fn add_sums<S: Simd>(simd: S, terms: &[Lanes], scales: &[f64], sums: &mut [f64]) {
    for column in 0..sums.len() {
        sums[column] += kernels::load(simd, &terms[column]).reduce_sum() * scales[column];
    }
}

impl Accumulator {
    /// Adds the moments of a tile of weights, whose columns are multiplied by `scales`.
    pub fn add_moments(&mut self, tile: &[Lanes], scales: &[f64]) -> Result<()> {
        let (width, Moments { sums, conductances }) = (scales.len(), &mut self.moments);
        let (panel_count, needs_conductances) = (tile.len() / width, !conductances.is_empty());
        let scratch = get_scratch(&mut self.scratch, width + tile.len().div_ceil(2))?;
        let (column_sums, columns) = scratch.split_at_mut(width);
        let columns = &mut bytemuck::cast_slice_mut(columns)[..tile.len()];
        column_sums.fill([0.0; LANES]);
        dispatch!(Level::new(), simd => {
            for index in 0..panel_count {
                let panel = &tile[index * width..][..width];
                let inverse = Vector::splat(simd, 1.0) / kernels::sum_rows(simd, panel, scales);
                kernels::add_products(simd, panel, inverse, column_sums);
                for column in 0..if needs_conductances { width } else { 0 } {
                    let weights = kernels::load(simd, &panel[column]) * scales[column];
                    columns[column * panel_count + index] = narrow(simd, weights * inverse);
                }
            }
            add_sums(simd, column_sums, scales, sums);
            if needs_conductances {
                add_gram_matrix(simd, columns, width, conductances);
            }
        });
        Ok(())
    }
}

/// Returns `len` items of `scratch`, aligned to a cache line.
pub(super) fn get_scratch(scratch: &mut Vec<Lanes>, len: usize) -> Result<&mut [Lanes]> {
    try_resize(scratch, scratch.len().max(len + 1), [0.0; LANES])?;
    let entries = scratch.as_flattened_mut();
    let offset = entries.as_ptr().align_offset(size_of::<Lanes>());
    Ok(&mut entries[offset..].as_chunks_mut().0[..len])
}

impl<'a> Weights<'a> {
    pub fn new(memory: &'a mut [f64], width: usize, runtime: Runtime<'a>) -> Result<Self> {
        let has_last_panel = !memory.len().is_multiple_of(LANES * width);
        let last_panel = try_vec([0.0; LANES], if has_last_panel { width } else { 0 })?;
        Ok(Self { memory, last_panel, width, runtime })
    }

    pub fn row_count(&self) -> usize {
        self.memory.len() / self.width
    }

    /// Sets the weights to `exp(score + offset)`. Returns their moments, which are NaN if a row is
    /// invalid, and whether any pair is forbidden.
    pub fn load(
        &mut self,
        scores: &dyn Source,
        offsets: &[f64],
        needs_conductances: bool,
    ) -> Result<(Moments, bool)> {
        let (width, row_count, scales) = (self.width, self.row_count(), vec![1.0; self.width]);
        let load_tile = |state: &mut Accumulator, start: usize, tile: &mut [Lanes]| {
            let (len, end) =
                (tile.len() * LANES, row_count.min(start + tile.len() / width * LANES));
            let entries = match scores.as_slice().and_then(|all| all[start * width..].get(..len)) {
                Some(entries) => entries,
                None => {
                    let entries = get_scratch(&mut state.scratch, tile.len())?.as_flattened_mut();
                    let (rows, padding) = entries.split_at_mut((end - start) * width);
                    padding.fill(0.0);
                    scores.read_rows(RowSelection::Range(start..end), rows, width)?;
                    entries
                }
            };
            let min_score = dispatch!(Level::new(), simd => {
                let mut min_score = Vector::splat(simd, 0.0);
                for index in 0..tile.len() / width {
                    let block = &entries[index * LANES * width..];
                    let panel = &mut tile[index * width..][..width];
                    let minima = kernels::exponentiate_rows(simd, block, offsets, panel);
                    min_score = min_score.min(minima);
                }
                min_score.reduce_min()
            });
            if end - start < LANES {
                tile.iter_mut().for_each(|lanes| lanes[end - start..].fill(0.0));
            }
            state.maximum = state.maximum.max(-min_score);
            state.add_moments(tile, &scales)
        };
        let (moments, max_cost) = match scores.requires_calling_thread() {
            false => self.run_pass(needs_conductances, load_tile)?,
            true => {
                let panel_count = INTERPRETED_TILE_ENTRY_COUNT.div_ceil(LANES * width);
                let runtime = self.runtime.limit_threads(0);
                self.run_tasks(runtime, panel_count, needs_conductances, load_tile)?
            }
        };
        Ok((moments, max_cost == f64::INFINITY))
    }

    /// Returns the moments of the weights, with their columns multiplied by `scales`.
    pub fn measure(&mut self, scales: &[f64], needs_conductances: bool) -> Result<Moments> {
        Ok(self.run_pass(needs_conductances, |state, _, tile| state.add_moments(tile, scales))?.0)
    }

    /// Leaves the probabilities in the memory, in row-major order.
    pub fn write_probabilities(mut self, scales: &[f64]) -> Result<()> {
        let width = self.width;
        self.run_pass(false, |state, _, tile| {
            let scratch = get_scratch(&mut state.scratch, width)?;
            dispatch!(Level::new(), simd => for panel in tile.chunks_exact_mut(width) {
                kernels::convert_to_rows(simd, panel, scales, scratch);
            });
            Ok(())
        })?;
        let last_rows = self.memory.chunks_exact_mut(LANES * width).into_remainder();
        last_rows.copy_from_slice(&self.last_panel.as_flattened()[..last_rows.len()]);
        Ok(())
    }

    /// Iterates over the weights of one row.
    pub fn iter_row(&mut self, row: usize) -> impl Iterator<Item = &mut f64> {
        let (lanes, _) = self.memory.as_chunks_mut::<LANES>();
        let panel = lanes.chunks_exact_mut(self.width).nth(row / LANES);
        panel.unwrap_or(&mut self.last_panel).iter_mut().map(move |lanes| &mut lanes[row % LANES])
    }

    /// Calls `visit` with each tile and its first row. Returns the moments and the maximum that it
    /// accumulated, which do not depend on the number of threads.
    pub fn run_pass(
        &mut self,
        needs_conductances: bool,
        visit: impl Fn(&mut Accumulator, usize, &mut [Lanes]) -> Result<()> + Sync,
    ) -> Result<(Moments, f64)> {
        let runtime = self.runtime.limit_threads(self.memory.len() * ENTRY_COST);
        self.run_tasks(runtime, TILE_PANEL_COUNT, needs_conductances, visit)
    }

    fn run_tasks(
        &mut self,
        runtime: Runtime,
        tile_panel_count: usize,
        needs_conductances: bool,
        visit: impl Fn(&mut Accumulator, usize, &mut [Lanes]) -> Result<()> + Sync,
    ) -> Result<(Moments, f64)> {
        let (width, panel_count) = (self.width, self.row_count() / LANES);
        let task_panel_count = panel_count
            .div_ceil(MAX_TASK_COUNT)
            .max(MIN_TASK_ROWS_PER_CATEGORY * width / LANES)
            .max(4 * tile_panel_count);
        let create_accumulator = || {
            let conductances = try_vec(0.0, if needs_conductances { width * width } else { 0 })?;
            let moments = Moments { sums: vec![0.0; width], conductances };
            Result::Ok(Accumulator { moments, scratch: Vec::new(), maximum: 0.0 })
        };
        let panels = &mut self.memory.as_chunks_mut::<LANES>().0[..panel_count * width];
        let mut states = Vec::new();
        states.resize_with(panel_count.div_ceil(task_panel_count), || None);
        let tasks = panels.chunks_mut(task_panel_count * width).zip(&mut states).enumerate();
        runtime.parallel_fold(
            tasks,
            || Ok(Vec::new()),
            |scratch, (index, (panels, slot))| {
                let state = slot.insert(create_accumulator()?);
                std::mem::swap(&mut state.scratch, scratch);
                let starts = (index * task_panel_count * LANES..).step_by(tile_panel_count * LANES);
                for (tile, start) in panels.chunks_mut(tile_panel_count * width).zip(starts) {
                    visit(state, start, tile)?;
                    runtime.advance(tile.len() / width * LANES);
                    // The Gram matrix of a wide tile takes long.
                    if width > tile_panel_count {
                        runtime.check()?;
                    }
                }
                std::mem::swap(&mut state.scratch, scratch);
                Ok(())
            },
        )?;

        let mut states = states.into_iter().flatten();
        let mut total = states.next().map_or_else(create_accumulator, Ok)?;
        for Accumulator { moments, maximum, .. } in states {
            let Moments { sums, conductances } = &mut total.moments;
            sums.iter_mut().zip(moments.sums).for_each(|(sum, term)| *sum += term);
            conductances.iter_mut().zip(moments.conductances).for_each(|(sum, term)| *sum += term);
            total.maximum = total.maximum.max(maximum);
        }
        if !self.last_panel.is_empty() {
            visit(&mut total, panel_count * LANES, &mut self.last_panel)?;
        }
        if needs_conductances {
            copy_upper_triangle(&mut total.moments.conductances, width);
        }
        Ok((total.moments, total.maximum))
    }
}

/// Makes a matrix symmetric, with a zero diagonal.
fn copy_upper_triangle(matrix: &mut [f64], width: usize) {
    for a in 0..width {
        matrix[a * width + a] = 0.0;
        (0..a).for_each(|b| matrix[a * width + b] = matrix[b * width + a]);
    }
}
