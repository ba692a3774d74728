//! The distribution of each cluster's rows by *depth*, their distance from the nearest boundary.

/// One bin for each power of two.
const BIN_COUNT: usize = 32;

/// The lower end of the first bin. A row at a smaller depth counts as tied.
const MIN_DEPTH: f32 = 1.0 / (1 << 22) as f32;

const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

pub(super) struct DepthHistogram {
    counts: Vec<[u32; BIN_COUNT]>,
    pub tie_count: usize,
}

impl DepthHistogram {
    pub fn new(cluster_count: usize) -> Self {
        Self { counts: vec![[0; _]; cluster_count], tie_count: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, cluster: usize, depth: f32) {
        let bin = depth.to_bits().wrapping_sub(MIN_DEPTH.to_bits()) >> MANTISSA_BITS;
        match self.counts[cluster].get_mut(bin as usize) {
            Some(count) => *count += 1,
            None => self.tie_count += usize::from(depth < MIN_DEPTH),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let pairs = self.counts.as_flattened_mut().iter_mut().zip(other.counts.as_flattened());
        pairs.for_each(|(sum, count)| *sum += count);
        self.tie_count += other.tie_count;
    }

    /// Estimates the depth within which `cluster` has `row_count` rows. If it has fewer in all, this
    /// is the end of its last bin, or 0 if it has none.
    pub fn estimate_depth(&self, cluster: usize, mut row_count: f64) -> f32 {
        let (mut bin_start, mut depth) = (MIN_DEPTH, 0.0);
        for &count in &self.counts[cluster] {
            if f64::from(count) > row_count {
                return bin_start * (1.0 + row_count as f32 / count as f32);
            }
            (bin_start, row_count) = (2.0 * bin_start, row_count - f64::from(count));
            depth = if count > 0 { bin_start } else { depth };
        }
        depth
    }
}
