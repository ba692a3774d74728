//! Many problems at once, spread over the threads.

use crate::{Error, Result, Runtime};

/// Calls `solve` on each item, and returns the index and error of each one that failed.
///
/// Each thread has one `workspace`. `entries` is the size of all the problems together. With fewer
/// items than threads, each item instead gets a runtime with all the threads.
pub fn solve_batch<I: Send, W: Send>(
    items: impl ExactSizeIterator<Item = I> + Send,
    entries: usize,
    runtime: Runtime,
    workspace: impl Fn() -> W + Sync,
    solve: impl Fn(&mut W, I, Runtime) -> Result<()> + Sync,
) -> Result<Vec<(usize, Error)>> {
    // A small problem takes many times longer to solve than to read.
    let shared = runtime.limit_threads(entries.saturating_mul(16));
    let (outer, inner) = match items.len() >= shared.threads {
        true => (shared, Runtime { threads: 1, ..runtime }),
        false => (Runtime { threads: 1, ..runtime }, runtime),
    };
    let inner = Runtime { progress: None, ..inner };
    // Each task takes a run of items, which limits contention on the queue.
    let run =
        (items.len() / (16 * outer.threads)).min((1 << 16) * items.len() / entries.max(1)).max(1);
    let mut items = items.enumerate();
    let runs = std::iter::from_fn(|| {
        Some(items.by_ref().take(run).collect::<Vec<_>>()).filter(|run| !run.is_empty())
    });
    let parts = outer.parallel_fold(
        runs,
        || Ok((workspace(), Vec::new())),
        |(workspace, failures), run| {
            for (index, item) in run {
                match solve(workspace, item, inner) {
                    Err(Error::Interrupted) => return Err(Error::Interrupted),
                    result => failures.extend(result.err().map(|error| (index, error))),
                }
                outer.advance(1);
            }
            Ok(())
        },
    )?;
    let mut failures: Vec<_> = parts.into_iter().flat_map(|(_, failures)| failures).collect();
    failures.sort_by_key(|&(index, _)| index);
    Ok(failures)
}
