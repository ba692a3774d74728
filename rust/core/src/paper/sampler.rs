//! The sparse graph sampler.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{build_size_error, check_memory};
use crate::model::problem::check_length;
use crate::runtime::try_vec;
use crate::{Error, Result, Runtime};

/// The paper's constant, at which one draw is exact with probability 1 - O(1/n).
pub const DEFAULT_C: f64 = 10.0;

/// How many copies of a category of `count` rows each row keeps: `ceil(c ln count)`, at least one
/// and at most all.
pub fn degree(count: usize, c: f64) -> usize {
    ((c * (count as f64).ln()).ceil() as usize).max(1).min(count)
}

/// Draws each row's edges: `degrees[j]` distinct copies of each category `j`, in category order.
///
/// Copies are numbered through the categories, from 0 to the sum of `counts`. The result has one
/// run of edges per row, and depends on the seed but not on the threads.
pub fn sample_graph(
    rows: usize,
    counts: &[usize],
    degrees: &[usize],
    seed: u64,
    runtime: Runtime,
) -> Result<Vec<u32>> {
    check_length("degrees", degrees.len(), counts.len())?;
    if let Some(j) = (0..counts.len()).find(|&j| degrees[j] > counts[j]) {
        return Err(Error::Argument(format!(
            "degree {} exceeds the {} copies of category {j}",
            degrees[j], counts[j]
        )));
    }
    if counts.iter().map(|&count| count as u128).sum::<u128>() > i32::MAX as u128 {
        return Err(build_size_error(u128::from(u32::MAX)));
    }
    let width: usize = degrees.iter().sum();
    let mut copies = try_vec(0, check_memory(rows, width, size_of::<u32>())?)?;
    let chunk_rows = (1 << 14) / width.max(1) + 1;
    runtime.limit_threads(4 * copies.len()).parallel_fold(
        copies.chunks_mut(chunk_rows * width.max(1)).zip(0u64..),
        || try_vec(false, counts.iter().copied().max().unwrap_or(0)),
        |taken, (copies, chunk)| {
            let mut rng =
                Pcg64Mcg::seed_from_u64(Pcg64Mcg::seed_from_u64(seed).random::<u64>() ^ chunk);
            for mut slots in copies.chunks_mut(width) {
                let mut first = 0;
                for (&count, &degree) in counts.iter().zip(degrees) {
                    let group;
                    (group, slots) = slots.split_at_mut(degree);
                    draw_distinct(group, first, count as u32, taken, &mut rng);
                    first += count as u32;
                }
            }
            Ok(())
        },
    )?;
    Ok(copies)
}

/// Floyd's algorithm: a uniform subset of `first..first + count`, in time proportional to its size.
fn draw_distinct(
    group: &mut [u32],
    first: u32,
    count: u32,
    taken: &mut [bool],
    rng: &mut Pcg64Mcg,
) {
    let start = count - group.len() as u32;
    for (slot, last) in group.iter_mut().zip(start..) {
        let drawn = rng.random_range(0..=last);
        let copy = if taken[drawn as usize] { last } else { drawn };
        taken[copy as usize] = true;
        *slot = first + copy;
    }
    group.iter().for_each(|&copy| taken[(copy - first) as usize] = false);
}

#[cfg(test)]
mod tests;
