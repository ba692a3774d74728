//! Scores relative to the most likely labeling. They have the same posterior, whatever the magnitude
//! of the original ones, and the pairs that the counts exclude are forbidden.

use super::Block;
use crate::numeric::{ExactSum, two_sum};
use crate::runtime::{split_range, try_vec};
use crate::simd::WORD;
use crate::{Error, Problem, Result, RowSelection, Settings, Source, strategy};

/// A pair is negligible if every cycle of moves through it loses this many nats, plus the logarithm
/// of the number of cycles.
const NEGLIGIBLE_LOSS: f64 = 60.0;
/// Prices are precise enough if no reduced score is above this.
const MAX_VIOLATION: f64 = 1.0;
/// Each layer of prices resolves about 50 more bits of the 1024 that a score may have.
const MAX_LAYER_COUNT: usize = 32;
/// A score and its prices are divided by this, so that no sum of them overflows.
const RANGE_FACTOR: f64 = 16.0;
const BLOCK_ENTRY_COUNT: usize = 1 << 16;

/// Each score minus its price, minus the same for the row's label. The maximum of a row is 0.
pub(super) struct ReducedScores<'a> {
    scores: &'a dyn Source,
    /// The most likely labeling.
    pub labels: Vec<i64>,
    /// Each price is the sum of these layers, times [`RANGE_FACTOR`]. There is more than one only if
    /// the counts force scores so large that one float cannot hold the price.
    price_layers: Vec<Vec<f64>>,
    /// A move between two categories lies on a cycle if they have the same component.
    components: Vec<usize>,
}

impl<'a> ReducedScores<'a> {
    /// Returns the most likely labeling and its prices. This reports invalid scores and infeasible
    /// counts.
    pub fn find_optimum(block: &Block) -> Result<(Vec<i64>, Vec<f64>)> {
        let problem = Problem { maximize: true, ..Problem::new(block.scores, block.counts) };
        let settings = Settings { seed: block.seed, runtime: block.runtime, ..Settings::default() };
        let mut labels = try_vec(0, block.scores.shape().0)?;
        let prices = strategy::solve(&problem, &settings, &mut labels)?.prices;
        Ok((labels, prices))
    }

    pub fn new(block: &Block<'a>) -> Result<Self> {
        let (mut optimum, components) = (Self::find_optimum(block)?, vec![0; block.counts.len()]);
        let mut reduced =
            Self { scores: block.scores, labels: Vec::new(), price_layers: Vec::new(), components };
        for _ in 0..MAX_LAYER_COUNT {
            let (labels, prices) = optimum;
            reduced.labels = labels;
            reduced
                .price_layers
                .push(prices.iter().map(|&price| clamp(price) / RANGE_FACTOR).collect());
            let (components, violation) = reduced.find_components(block, MAX_VIOLATION)?;
            if violation <= MAX_VIOLATION {
                return Ok(Self { components, ..reduced });
            }
            reduced.components = reduced.find_components(block, violation)?.0;
            optimum = Self::find_optimum(&Block { scores: &reduced, ..*block })?;
        }
        Err(Error::Internal("the prices of the most likely labeling do not converge"))
    }

    /// Returns the strongly connected components of the moves that are not negligible, and the
    /// largest reduced score. The components hold if that is at most `max_violation`.
    fn find_components(&self, block: &Block, max_violation: f64) -> Result<(Vec<usize>, f64)> {
        let (row_count, width) = self.shape();
        let max_loss = NEGLIGIBLE_LOSS + width as f64 * ((row_count as f64).ln() + max_violation);
        let word_count = width.div_ceil(WORD);
        let runtime = block.limit_threads(row_count * width * 4);
        let states = runtime.parallel_fold(
            split_range(0..row_count, BLOCK_ENTRY_COUNT.div_ceil(width)),
            || Ok((try_vec(0_u64, width * word_count)?, 0.0, Vec::new())),
            |(moves, violation, entries), rows| {
                entries.resize(rows.len() * width, 0.0);
                self.read_rows(RowSelection::Range(rows.clone()), entries, width)?;
                for (row, &label) in entries.chunks_exact(width).zip(&self.labels[rows]) {
                    let words = &mut moves[label as usize * word_count..];
                    for (column, &score) in row.iter().enumerate() {
                        words[column / WORD] |= u64::from(score > -max_loss) << (column % WORD);
                        if score > *violation {
                            *violation = score;
                        }
                    }
                }
                Ok(())
            },
        )?;
        let violation = states.iter().map(|state| state.1).fold(0.0, f64::max);
        let merge = |target: &mut [u64], words: &[u64]| {
            target.iter_mut().zip(words).for_each(|(target, word)| *target |= word);
        };
        let mut tables = states.into_iter().map(|(moves, ..)| moves);
        let mut paths = tables.next().expect("a fold returns at least one state");
        tables.for_each(|moves| merge(&mut paths, &moves));

        // Warshall's algorithm for the transitive closure.
        let contains =
            |words: &[u64], column: usize| words[column / WORD] >> (column % WORD) & 1 == 1;
        for middle in 0..width {
            runtime.check()?;
            let onward = paths[middle * word_count..][..word_count].to_vec();
            let rows = paths.chunks_exact_mut(word_count).filter(|words| contains(words, middle));
            rows.for_each(|words| merge(words, &onward));
        }
        let has_path = |a: usize, b: usize| contains(&paths[a * word_count..], b);
        let find_root = |a| (0..a).find(|&b| has_path(a, b) && has_path(b, a)).unwrap_or(a);
        Ok(((0..width).map(find_root).collect(), violation))
    }

    /// The reduced score of `column` in a row whose score for its `label` is `own`, without rounding.
    #[cold]
    fn reduce_exactly(&self, score: f64, column: usize, own: f64, label: usize) -> f64 {
        let prices = self.price_layers.iter().flat_map(|layer| [layer[label], -layer[column]]);
        ExactSum::default().of(prices.chain([score / RANGE_FACTOR, -own / RANGE_FACTOR]))
    }
}

impl Source for ReducedScores<'_> {
    fn shape(&self) -> (usize, usize) {
        self.scores.shape()
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        self.scores.read_rows(rows.clone(), out, stride)?;
        for (row, entries) in rows.iter().zip(out.chunks_mut(stride)) {
            let label = self.labels[row] as usize;
            let (own, prices) = (entries[label], &self.price_layers[0]);
            let (own_sum, own_error) = two_sum(own / RANGE_FACTOR, -prices[label]);
            for (column, (entry, price)) in entries.iter_mut().zip(prices).enumerate() {
                let is_allowed =
                    self.components[column] == self.components[label] && *entry > f64::NEG_INFINITY;
                let (sum, error) = two_sum(*entry / RANGE_FACTOR, -price);
                let reduced = match self.price_layers.len() > 1 && is_allowed {
                    true => self.reduce_exactly(*entry, column, own, label),
                    false => (sum - own_sum) + (error - own_error),
                };
                *entry = if is_allowed { clamp(reduced * RANGE_FACTOR) } else { f64::NEG_INFINITY };
            }
        }
        Ok(())
    }

    fn relative_read_cost(&self) -> usize {
        self.scores.relative_read_cost() + 2
    }

    fn requires_calling_thread(&self) -> bool {
        self.scores.requires_calling_thread()
    }
}

/// Replaces an overflow by the nearest finite number.
#[inline(always)]
fn clamp(value: f64) -> f64 {
    value.clamp(f64::MIN, f64::MAX)
}
