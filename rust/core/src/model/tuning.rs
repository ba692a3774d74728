//! The constants that select and configure the strategies. They affect speed, never exactness.

use crate::{Source, Strategy};

/// The thresholds and work limits of the strategies. Tests override them to reach every code path
/// on small inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    /// The only strategy to run, if any.
    pub forced_strategy: Option<Strategy>,

    /// Up to this many categories, the dense strategy is faster than the candidates strategy.
    pub max_dense_categories: usize,
    /// Up to this many rows, it is then also faster than screening.
    pub max_small_rows: usize,
    /// The dense strategy copies at most this many entries.
    pub max_copied_entries: usize,
    /// The work of a first attempt by the dense strategy, in reads of the matrix.
    pub dense_work_limit: usize,
    /// The dense strategy starts from the prices of one row in this many.
    pub dense_sample_stride: usize,

    /// Screening needs more than this many rows for each category.
    pub screening_rows_per_category: usize,
    /// The same for costs on many scales, if the dense strategy takes their categories.
    pub multiscale_rows_per_category: usize,
    /// A sparse matrix is read as a dense one if it stores at least one entry in this many.
    pub max_sparsity: usize,
    /// The smallest sample has at most this many rows for each category.
    pub base_rows_per_category: usize,
    /// Each sample takes at most one row in this many from the next larger one.
    pub min_sample_stride: usize,
    /// The kept edges across a cut, in standard deviations of the number of rows on one side.
    pub margin_deviations: f64,
    /// The same for the scan of a sample.
    pub sample_margin_deviations: f64,

    /// The minimum and the maximum length of a new candidate list.
    pub list_length: (usize, usize),
    /// Up to this many categories, augmenting paths are too short for an auction to help.
    pub max_categories_without_auction: usize,
    /// The work of the candidates strategy before the dense one takes over, in reads of the matrix
    /// for every 100 categories.
    pub candidates_work_limit: usize,

    /// Groups are solved in one flow if their number times that of the categories is at most this.
    pub max_coupled_leaves: usize,
}

impl Tuning {
    /// The measured defaults.
    pub const DEFAULT: Self = Self {
        forced_strategy: None,
        max_dense_categories: 256,
        max_small_rows: 4500,
        max_copied_entries: 1 << 26,
        dense_work_limit: 40,
        dense_sample_stride: 3,
        screening_rows_per_category: 128,
        multiscale_rows_per_category: 1024,
        max_sparsity: 16,
        base_rows_per_category: 32,
        min_sample_stride: 4,
        margin_deviations: 6.0,
        sample_margin_deviations: 4.0,
        list_length: (9, 20),
        max_categories_without_auction: 20,
        candidates_work_limit: 10,
        max_coupled_leaves: 256,
    };

    /// The size of the largest copy of `source`, in entries of `f64`. Points stand for a matrix that
    /// must not be stored, so their limit is far smaller.
    pub(crate) fn get_max_copied_entries(&self, source: &dyn Source) -> usize {
        self.max_copied_entries >> source.as_pairwise().map_or(0, |_| 4)
    }

    /// Forces `strategy`, with samples, margins and lists so small that inputs of a dozen rows
    /// reach all of its code.
    pub const fn force(strategy: Strategy) -> Self {
        Self {
            forced_strategy: Some(strategy),
            dense_sample_stride: 2,
            base_rows_per_category: 1,
            min_sample_stride: 2,
            margin_deviations: 0.5,
            sample_margin_deviations: 0.5,
            list_length: (1, 2),
            max_categories_without_auction: 1,
            max_coupled_leaves: 4,
            ..Self::DEFAULT
        }
    }
}
