//! Fork-join on the thread pool, where the calling thread does not depend on the pool for progress.
//!
//! `rayon::scope` waits for every task that it spawned, even one that is still queued behind
//! another caller's work, and cannot poll for interrupts while it waits. Here the calling thread
//! runs the work itself, and then waits only for the workers that have started it too.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::{lock, pool};

/// How long the calling thread spins before it parks. A wakeup takes about this long.
const SPIN_DURATION: Duration = Duration::from_micros(50);

/// The interval at which the parked calling thread polls for interrupts.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The bit of [`Job::state`] that is set once no further worker may start.
const CLOSED: usize = 1 << (usize::BITS - 1);

type Work<'a> = dyn Fn() + Sync + 'a;

/// Calls `own_work` on the calling thread and `work` on up to `thread_count - 1` workers, and returns
/// when all calls that started have ended. While it waits, it calls `poll` periodically, because an
/// interpreter may handle signals only on the thread that called it.
pub(super) fn run_on_threads(
    thread_count: usize,
    work: &Work<'_>,
    own_work: impl FnOnce(),
    poll: &dyn Fn(),
) {
    let Some(pool) = pool::get_pool(thread_count - 1) else { return own_work() };
    let job = Arc::new(Job {
        // SAFETY: Only the lifetime changes. `Job::run_on_worker` explains why the pointer is valid.
        work: unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) },
        state: AtomicUsize::new(0),
        caller: thread::current(),
        panic_payload: Mutex::new(None),
    });
    job.catch_panic(|| {
        for _ in 1..thread_count {
            let job = Arc::clone(&job);
            pool.spawn(move || job.run_on_worker());
        }
        own_work();
    });
    job.join_workers(poll);
    if let Some(payload) = lock(&job.panic_payload).take() {
        panic::resume_unwind(payload);
    }
}

struct Job {
    /// Borrowed from the calling thread, and dangling once `join_workers` has returned.
    work: *const Work<'static>,
    /// The number of running workers, and the [`CLOSED`] bit.
    state: AtomicUsize,
    caller: Thread,
    panic_payload: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `work` acts as a shared reference to a `Sync` closure. The other fields are thread-safe.
unsafe impl Send for Job {}
// SAFETY: As for `Send`.
unsafe impl Sync for Job {}

impl Job {
    fn run_on_worker(&self) {
        let increment_if_open = |state| (state & CLOSED == 0).then_some(state + 1);
        if self.state.try_update(Ordering::Acquire, Ordering::Relaxed, increment_if_open).is_err() {
            return;
        }
        // SAFETY: This worker was counted before the job closed, so `join_workers` cannot return
        // until the decrement below. The calling thread catches every panic until then.
        self.catch_panic(unsafe { &*self.work });
        if self.state.fetch_sub(1, Ordering::Release) == CLOSED + 1 {
            self.caller.unpark();
        }
    }

    /// Closes the job, and waits for its running workers.
    fn join_workers(&self, poll: &dyn Fn()) {
        self.state.fetch_or(CLOSED, Ordering::Relaxed);
        let start_time = Instant::now();
        while self.state.load(Ordering::Acquire) != CLOSED {
            if start_time.elapsed() < SPIN_DURATION {
                std::hint::spin_loop();
            } else {
                thread::park_timeout(POLL_INTERVAL);
                self.catch_panic(poll);
            }
        }
    }

    fn catch_panic(&self, function: impl FnOnce()) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(function)) {
            lock(&self.panic_payload).get_or_insert(payload);
        }
    }
}
