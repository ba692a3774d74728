//! The assignment step, which reuses the prices and the bounds of the previous iteration.
//!
//! 1. A model of the boundaries predicts the prices for the new centers.
//! 2. Bounds prove most labels. A scan in `f32` lists the cheapest centers of the other rows.
//! 3. Newton's method on those lists brings the sizes close to their bounds.
//! 4. The flow solver assigns the rows near a boundary, with exact distances. Edges are added until
//!    the lists and the bounds show that every other edge has a positive reduced cost.
//!
//! The result passes the solver's certificate. A step declines if it does not, if its rounds do not
//! converge, or if `f32` cannot hold the distances. The general solver then gets all pairs.

mod boundaries;
mod centers;
mod chunk;
mod drift;
mod estimation;
mod frame;
mod generation;
mod heavy;
mod histogram;
mod model;
mod prediction;
mod restricted;
mod rows;
mod scan;
#[cfg(test)]
mod tests;

use ndarray::Array2;

use super::dataset::{Assignment, Dataset};
use crate::runtime::try_collect;
use crate::{Error, Result, Runtime, Source};
use boundaries::Boundaries;
use centers::Centers;
use chunk::{Summary, Update};
use drift::{Drift, Motion};
use frame::{Frame, Offsets};
use heavy::HeavyRow;
pub(super) use prediction::scan_labels;
use rows::Rows;

/// With fewer rows for each cluster, the bounds and the model save nothing.
const MIN_ROWS_PER_CLUSTER: usize = 4;

/// The k x k tables may have this many entries for each row, and at least this many in all.
const MAX_TABLE_ENTRIES: (usize, usize) = (64, 1 << 22);

/// With fewer distances than this, the tables take longer to build than the exact matrix.
const MIN_ENTRY_COUNT: usize = 4096;

/// Whether a scan is faster than the exact distances, and its tables are small beside the points.
pub(super) fn is_scan_applicable(points: &dyn Source, cluster_count: usize) -> bool {
    let (row_count, dimension) = points.shape();
    (2..=usize::from(u16::MAX)).contains(&cluster_count)
        && row_count > MIN_ROWS_PER_CLUSTER * cluster_count
        && row_count * cluster_count >= MIN_ENTRY_COUNT
        && cluster_count.pow(2) <= (MAX_TABLE_ENTRIES.0 * row_count).max(MAX_TABLE_ENTRIES.1)
        && dimension <= Frame::MAX_DIMENSION
}

/// Solves the assignment steps of one run of Lloyd's algorithm.
pub(super) struct Assigner<'a> {
    dataset: Dataset<'a>,
    /// The same rows, with a supply of 0 for each [`HeavyRow`].
    light: Dataset<'a>,
    state: Option<State<'a>>,
    runtime: Runtime<'a>,
}

impl<'a> Assigner<'a> {
    /// It keeps its own supplies in `buffer`.
    pub fn new(
        dataset: Dataset<'a>,
        buffer: &'a mut Vec<i64>,
        runtime: Runtime<'a>,
    ) -> Result<Self> {
        let supplies = dataset.supplies.unwrap_or_default().iter();
        let max_supply = HeavyRow::get_threshold(dataset);
        *buffer =
            try_collect(supplies.map(|&supply| if supply > max_supply { 0 } else { supply }))?;
        let light = Dataset { supplies: dataset.supplies.and(Some(buffer)), ..dataset };
        Ok(Self { dataset, light, state: None, runtime })
    }

    /// Replaces `assignment`, which is empty or that of the previous step, by an optimum.
    pub fn assign_rows(
        &mut self,
        centers: &Array2<f64>,
        assignment: &mut Assignment,
    ) -> Result<()> {
        let prices = std::mem::take(&mut assignment.prices);
        let prices = (!prices.is_empty()).then_some(&prices[..]);
        if is_scan_applicable(self.dataset.points, self.dataset.cluster_count()) {
            match self.try_step(centers, prices, assignment) {
                Ok(true) => return Ok(()),
                Ok(false) | Err(Error::Overflow) => self.state = None,
                Err(error) => return Err(error),
            }
        }
        *assignment = self.dataset.solve_all_pairs(centers, prices, self.runtime)?;
        Ok(())
    }

    /// Returns false, or fails with [`Error::Overflow`], to decline.
    fn try_step(
        &mut self,
        centers: &Array2<f64>,
        prices: Option<&[f64]>,
        assignment: &mut Assignment,
    ) -> Result<bool> {
        let state = match &mut self.state {
            Some(state) => state.move_centers(centers, prices).map(|()| state)?,
            None => self.state.insert(State::new(
                self.dataset,
                self.light,
                centers,
                prices,
                self.runtime,
            )?),
        };
        let initial_violation = state.measure_violation();
        state.improve_prices()?;
        let is_solved = state.solve_flow(assignment)?;
        if is_solved {
            state.finish_step(assignment, initial_violation)?;
        }
        Ok(is_solved)
    }
}

/// What a step works on, and leaves to the next. Prices are in the frame.
struct State<'a> {
    dataset: Dataset<'a>,
    light: Dataset<'a>,
    runtime: Runtime<'a>,
    frame: Frame,
    centers: Centers,
    /// The prices at which `rows` and `summary` hold.
    offsets: Offsets,
    rows: Rows<'a>,
    summary: Summary,
    heavy_rows: Vec<HeavyRow>,
    boundaries: Boundaries,
    /// For each cluster, the depth of the rows in `boundaries`. Such rows are always open.
    bandwidths: Vec<f32>,
    /// For each cluster, the depth up to which a scanned row keeps its list.
    max_depths: Vec<f32>,
    /// The violation below which the flow solver is faster than a Newton step.
    max_flow_violation: f64,
}

impl<'a> State<'a> {
    /// Scans every row, at the prices of a sample.
    fn new(
        dataset: Dataset<'a>,
        light: Dataset<'a>,
        coordinates: &Array2<f64>,
        prices: Option<&[f64]>,
        runtime: Runtime<'a>,
    ) -> Result<Self> {
        let frame = Frame::new(dataset.points)?;
        let centers = Centers::new(coordinates, &frame, runtime)?;
        let mut state = Self {
            dataset,
            light,
            runtime,
            offsets: Offsets::new(&centers, vec![0.0; centers.len()], &frame)?,
            rows: Rows::new(light, &frame, runtime)?,
            summary: Summary::new(centers.len()),
            heavy_rows: HeavyRow::list(dataset)?,
            boundaries: Boundaries::default(),
            bandwidths: vec![0.0; centers.len()],
            max_depths: estimation::guess_max_depths(&centers),
            max_flow_violation: estimation::get_max_flow_violation(light),
            centers,
            frame,
        };
        state.summary.sizes[0] = (0..light.row_count()).map(|row| light.get_supply(row)).sum();
        state.update_heavy_costs()?;
        state.apply_sample_prices(prices)?;
        Ok(state)
    }

    fn update_heavy_costs(&mut self) -> Result<()> {
        let Self { dataset, ref centers, ref frame, runtime, .. } = *self;
        self.heavy_rows
            .iter_mut()
            .try_for_each(|heavy| heavy.update_costs(dataset, centers, frame, runtime))
    }

    /// Brings the rows and the summary to new `prices`.
    fn update_rows(&mut self, prices: Vec<f64>, cause: Cause) -> Result<()> {
        let Self { light, ref frame, ref centers, ref max_depths, .. } = *self;
        let offsets = &Offsets::new(centers, prices, frame)?;
        let motion = if let Cause::Motion(motion) = cause { Some(motion) } else { None };
        let compute_drift = |(anchor, &radius)| {
            Drift::new(anchor, radius, centers, motion, (&self.offsets.prices, &offsets.prices))
        };
        let get_margin = |(a, bandwidth): (usize, &f32)| {
            bandwidth * centers.get_gradient(a, centers.neighbors[a]) + 2.0 * offsets.min_gap as f32
        };
        let update = Update {
            dataset: light,
            centers,
            offsets,
            drifts: &Vec::from_iter(self.summary.radii.iter().enumerate().map(compute_drift)),
            margins: &Vec::from_iter(self.bandwidths.iter().enumerate().map(get_margin)),
            max_depths,
            has_fixed_labels: matches!(cause, Cause::Flow),
            has_moved: motion.is_some(),
        };
        self.rows.update(&update, &mut self.summary)?;
        self.offsets = offsets.clone();
        Ok(())
    }

    /// Closes all rows, writes their labels, and keeps what the next prediction needs.
    fn finish_step(&mut self, assignment: &mut Assignment, initial_violation: f64) -> Result<()> {
        self.collect_boundaries(&vec![0.0; self.centers.len()])?;
        self.reset_max_depths(initial_violation);
        let (labels, radii) = (&mut assignment.labels, &mut self.summary.radii);
        self.rows.close_rows(&self.offsets, &self.bandwidths, labels, radii)?;
        // The summary counts a light row entirely under its label, and no heavy row.
        let sizes = &mut self.summary.sizes;
        sizes.clone_from(&assignment.sizes);
        for split in &assignment.splits {
            sizes[split.cluster] -= split.amount;
            sizes[assignment.labels[split.row] as usize] += split.amount;
        }
        for heavy in &mut self.heavy_rows {
            sizes[assignment.labels[heavy.row] as usize] -= heavy.supply;
            heavy.flows.fill(0.0);
            for (cluster, amount) in assignment.iter_flows(heavy.row, heavy.supply) {
                heavy.flows[cluster] = amount as f64;
            }
        }
        Ok(())
    }
}

/// Why the prices change.
#[derive(Clone, Copy)]
enum Cause<'a> {
    /// They were predicted for new centers.
    Motion(&'a Motion),
    Estimate,
    /// The flow solver changed them, and relies on the labels of the rows outside its graph.
    Flow,
}
