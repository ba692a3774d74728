//! The choice between single-source and multi-source searches.
//!
//! A search from one excess node stops at the nearest deficit node, which is cheap while those are
//! near. Once such searches cover much of the graph, one search from all excess nodes serves many
//! deficit nodes for little more. Each mode is judged by its recent work for each unit of flow.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SearchMode {
    SingleSource,
    MultiSource,
}

/// The fraction of the excess that the first multi-source search is expected to augment.
const INITIAL_AUGMENTED_FRACTION: f64 = 0.2;

/// The decay of the exponential moving averages.
const EMA_DECAY: f64 = 0.9;

pub(super) struct SearchModeSelector {
    total_excess: f64,
    /// Moving averages over the single-source searches.
    single_work: f64,
    single_amount: f64,
    /// The work of the last multi-source search, and the fraction of the excess that it augmented.
    multi_work: f64,
    multi_fraction: f64,
}

impl SearchModeSelector {
    pub fn new(excess: &[i64], arc_count: usize) -> Self {
        Self {
            total_excess: excess.iter().map(|&excess| excess.max(0) as f64).sum(),
            single_work: 0.0,
            single_amount: 1.0 / (1.0 - EMA_DECAY),
            multi_work: arc_count as f64,
            multi_fraction: INITIAL_AUGMENTED_FRACTION,
        }
    }

    pub fn select_mode(&self) -> SearchMode {
        let multi_amount = self.multi_fraction * self.total_excess;
        match self.multi_work * self.single_amount < self.single_work * multi_amount {
            true => SearchMode::MultiSource,
            false => SearchMode::SingleSource,
        }
    }

    pub fn record(&mut self, mode: SearchMode, work: usize, amount: i64) {
        match mode {
            SearchMode::SingleSource => {
                self.single_work = EMA_DECAY * self.single_work + work as f64;
                self.single_amount = EMA_DECAY * self.single_amount + amount as f64;
            }
            SearchMode::MultiSource => {
                self.multi_work = work as f64;
                self.multi_fraction = amount as f64 / self.total_excess;
                // Higher prices have made single-source searches cheaper, so they are tried again.
                self.single_work *= EMA_DECAY;
            }
        }
        self.total_excess -= amount as f64;
    }
}
