//! Threads, interrupts, progress and fallible allocation.

mod fork_join;
mod pool;
pub(crate) mod work_limit;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

/// Below this number of entries, waking a pool thread takes longer than the thread saves.
const MIN_ENTRIES_PER_THREAD: usize = 50_000;

/// The thread limit, interrupt callback and progress counter of a call.
#[derive(Clone, Copy)]
pub struct Runtime<'a> {
    /// The maximum number of threads, including the calling thread, or
    /// [`AUTO_THREADS`](Self::AUTO_THREADS). It may exceed the number of cores.
    pub threads: usize,
    /// Polled often, from any thread. Once it returns true, the call fails with
    /// [`Error::Interrupted`].
    pub interrupted: &'a (dyn Fn() -> bool + Sync),
    /// Counts finished work: the problems of a batch, or the rows of each scan of a large solve.
    pub progress: Option<&'a AtomicUsize>,
}

impl Default for Runtime<'_> {
    fn default() -> Self {
        Self { threads: Self::AUTO_THREADS, interrupted: &|| false, progress: None }
    }
}

impl Runtime<'_> {
    /// The default of [`threads`](Self::threads): one thread for each core that the calling thread
    /// may run on, but at most the value of `OMP_NUM_THREADS` and of `PYTHON_CPU_COUNT`. These are
    /// read whenever work is large enough to run in parallel.
    pub const AUTO_THREADS: usize = usize::MAX;

    /// Returns [`Error::Interrupted`] if an interrupt is pending.
    pub(crate) fn check(&self) -> Result<()> {
        if (self.interrupted)() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Adds `work` to the progress counter.
    pub(crate) fn advance(&self, work: usize) {
        if let Some(progress) = self.progress {
            progress.fetch_add(work, Ordering::Relaxed);
        }
    }

    /// Returns the runtime for a pass over `entry_count` entries. Its `threads` is an actual count,
    /// never [`AUTO_THREADS`](Self::AUTO_THREADS).
    pub(crate) fn limit_threads(self, entry_count: usize) -> Self {
        Self { threads: self.resolve_thread_count(entry_count / MIN_ENTRIES_PER_THREAD), ..self }
    }

    fn resolve_thread_count(&self, max_count: usize) -> usize {
        match self.threads {
            _ if max_count <= 1 => 1,
            Self::AUTO_THREADS => pool::get_default_thread_count().min(max_count),
            thread_count => thread_count.clamp(1, max_count.min(pool::MAX_THREAD_COUNT)),
        }
    }

    /// Folds `items` into one state per participating thread, and returns these states: at least
    /// one, in arbitrary order. Each thread receives its items in their original order.
    ///
    /// If several items fail, the error is that of the first.
    pub(crate) fn parallel_fold<I, S: Send>(
        &self,
        items: impl Iterator<Item = I> + Send,
        create_state: impl Fn() -> Result<S> + Sync,
        task: impl Fn(&mut S, I) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let thread_count = self.resolve_thread_count(items.size_hint().1.unwrap_or(usize::MAX));
        let queue = Mutex::new(Some(items.enumerate()));
        let pop_item = || lock(&queue).as_mut()?.next();
        let fold_items = || {
            // A thread that starts after the last item was taken creates no state.
            let (first_index, first_item) = pop_item()?;
            let outcome =
                create_state().map_err(|error| (first_index, error)).and_then(|mut state| {
                    let mut next = Some((first_index, first_item));
                    while let Some((index, item)) = next {
                        let result = self.check().and_then(|()| task(&mut state, item));
                        result.map_err(|error| (index, error))?;
                        next = pop_item();
                    }
                    Ok(state)
                });
            Some(outcome.inspect_err(|_| *lock(&queue) = None))
        };
        let mut outcomes = match thread_count {
            1 => Vec::from_iter(fold_items()),
            _ => {
                let outcomes = Mutex::new(Vec::new());
                let work = || {
                    let outcome = fold_items();
                    lock(&outcomes).extend(outcome);
                };
                fork_join::run_on_threads(thread_count, &work, work, &|| _ = (self.interrupted)());
                outcomes.into_inner().unwrap_or_else(PoisonError::into_inner)
            }
        };
        if outcomes.is_empty() {
            return Ok(vec![create_state()?]);
        }
        outcomes.sort_by_key(|outcome| outcome.as_ref().err().map(|(index, _)| *index));
        outcomes.into_iter().map(|outcome| outcome.map_err(|(_, error)| error)).collect()
    }

    /// Returns the result of `foreground`. Meanwhile, other threads call `task` on `items`. On one
    /// thread the items are skipped, so no result may depend on them.
    pub(crate) fn run_with_background<I, T>(
        &self,
        items: impl ExactSizeIterator<Item = I> + Send,
        task: impl Fn(I) + Sync,
        foreground: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let thread_count = self.resolve_thread_count(items.len());
        if thread_count == 1 {
            return foreground();
        }
        let (queue, mut result) = (Mutex::new(items), None);
        let work = || std::iter::from_fn(|| lock(&queue).next()).for_each(&task);
        let own_work = || {
            result = Some(foreground());
            work();
        };
        fork_join::run_on_threads(thread_count, &work, own_work, &|| ());
        result.unwrap_or(Err(Error::Internal("the calling thread did not run")))
    }

    /// The result of `task` on each of `items`, in order. Each thread has its own buffers.
    pub(crate) fn parallel_map<I, B: Default + Send, T: Send>(
        &self,
        items: impl Iterator<Item = I> + Send,
        task: impl Fn(&mut B, I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let parts = self.parallel_fold(
            items.enumerate(),
            || Ok((B::default(), Vec::new())),
            |(buffers, results), (index, item)| {
                results.push((index, task(buffers, item)?));
                Ok(())
            },
        )?;
        let mut results: Vec<_> = parts.into_iter().flat_map(|(_, results)| results).collect();
        results.sort_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

/// Locks `mutex` even if it is poisoned. The panic that poisoned it is propagated separately.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Checks for an interrupt once per [`STEPS`](Self::STEPS) small steps of serial work.
pub(crate) struct InterruptPoller<'a> {
    runtime: Runtime<'a>,
    step_count: usize,
}

impl<'a> InterruptPoller<'a> {
    /// The number of steps between two checks.
    pub const STEPS: usize = 1 << 18;

    pub fn new(runtime: Runtime<'a>) -> Self {
        Self { runtime, step_count: 0 }
    }

    #[inline(always)]
    pub fn tick(&mut self, step_count: usize) -> Result<()> {
        self.step_count += step_count;
        if self.step_count < Self::STEPS {
            return Ok(());
        }
        self.step_count = 0;
        self.runtime.check()
    }
}

/// Like `vec![value; len]`, but a failed allocation returns an error instead of aborting.
pub(crate) fn try_vec<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    try_resize(&mut items, len, value)?;
    Ok(items)
}

/// Like [`try_vec`] with zeros. The pages of a large vector are mapped by the threads that write them.
pub(crate) fn try_zeroed_vec<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::out_of_memory())
}

/// Like `collect`, but a failed allocation returns an error instead of aborting.
pub(crate) fn try_collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let (mut items, mut collected) = (items.into_iter(), Vec::new());
    collected.try_reserve_exact(items.size_hint().0)?;
    items.try_for_each(|item| collected.try_reserve(1).map(|()| collected.push(item)))?;
    Ok(collected)
}

/// Like [`Vec::resize`], but a failed allocation returns an error instead of aborting.
pub(crate) fn try_resize<T: Clone>(items: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    items.try_reserve_exact(len.saturating_sub(items.len()))?;
    items.resize(len, value);
    Ok(())
}

/// Splits `range` into consecutive subranges whose length is at most `max_len`.
pub(crate) fn split_range(
    range: Range<usize>,
    max_len: usize,
) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(max_len).map(move |start| start..range.end.min(start + max_len))
}

#[cfg(test)]
mod tests;
