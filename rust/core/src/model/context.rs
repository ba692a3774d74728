//! What every part of one solve shares.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use super::chosen_costs::ChosenCosts;
use crate::numeric::TieBreaker;
use crate::{Phase, Runtime, Settings, SolveStats, Tuning};

/// Accumulates the [`SolveStats`] of one solve, on the calling thread.
#[derive(Default)]
pub(crate) struct Recorder {
    stats: RefCell<SolveStats>,
    /// The running phase and its start.
    clock: Cell<Option<(Phase, Instant)>>,
}

impl Recorder {
    fn switch_phase(&self, next: Option<Phase>) {
        if self.clock.get().map(|(phase, _)| phase) != next {
            let now = Instant::now();
            if let Some((phase, start)) = self.clock.replace(next.map(|phase| (phase, now))) {
                self.stats.borrow_mut().seconds[phase as usize] += (now - start).as_secs_f64();
            }
        }
    }

    pub fn finish(&self) -> SolveStats {
        self.switch_phase(None);
        *self.stats.borrow()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub runtime: Runtime<'a>,
    pub tuning: &'a Tuning,
    /// Without a seed, the dense strategy breaks ties by index.
    pub seed: Option<u64>,
    pub recorder: &'a Recorder,
    /// Whether this is the solve of a sample or of a residual problem. Its time then counts toward
    /// the enclosing phase, and its scans are not passes over the caller's matrix.
    pub is_nested: bool,
    /// The output for the caller's rows, if it was requested. A subproblem has none.
    pub chosen_costs: Option<&'a ChosenCosts<'a>>,
}

impl<'a> Context<'a> {
    pub fn new(settings: &Settings<'a>, recorder: &'a Recorder) -> Self {
        let Settings { runtime, tuning, seed, .. } = *settings;
        Self { runtime, tuning, seed: Some(seed), recorder, is_nested: false, chosen_costs: None }
    }

    /// The context of a subproblem.
    pub fn nest(self) -> Self {
        let runtime = Runtime { progress: None, ..self.runtime };
        Self { is_nested: true, runtime, chosen_costs: None, ..self }
    }

    /// Records that labels have changed since a strategy stored their costs.
    pub fn invalidate_chosen_costs(&self) {
        self.chosen_costs.inspect(|chosen_costs| chosen_costs.set_valid(false));
    }

    pub fn enter_phase(&self, phase: Phase) {
        if !self.is_nested {
            self.recorder.switch_phase(Some(phase));
        }
    }

    pub fn record(&self, update: impl FnOnce(&mut SolveStats)) {
        update(&mut self.recorder.stats.borrow_mut());
    }

    /// Records a pass over a matrix of `entry_count` entries.
    pub fn record_scan(&self, entry_count: usize) {
        self.record(|stats| {
            stats.scan_count += usize::from(!self.is_nested);
            stats.entries_read += entry_count;
        });
    }

    pub fn record_kept_edges(&self, edge_count: usize) {
        if !self.is_nested {
            self.record(|stats| stats.kept_edge_count = edge_count);
        }
    }

    pub fn get_tie_breaker(&self, stream: Stream) -> TieBreaker {
        TieBreaker::new(self.seed, stream as usize)
    }

    /// The seed of the random draws for one purpose.
    pub fn get_seed(&self, stream: Stream) -> u64 {
        crate::numeric::hash(self.seed.unwrap_or(0), stream as usize)
    }
}

/// The purposes of random numbers, each of which has an independent stream.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Dense,
    Flow,
    Lists,
    Auction,
    Sample,
    Noise,
}
