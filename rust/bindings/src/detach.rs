//! Running the core without the GIL, while polling for signals.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use pyo3::prelude::*;
use quotamatch::Runtime;

/// The minimum time between two polls of Python's signals.
const SIGNAL_INTERVAL_MS: u64 = 50;

/// Runs `task` on at most `threads` threads, or on the default number if that is 0.
/// It fails with the exception of a signal handler, if one raises meanwhile.
pub fn run_without_gil<T: Send>(
    py: Python,
    threads: usize,
    task: impl FnOnce(Runtime) -> T + Send,
) -> PyResult<T> {
    run_with_progress(py, threads, None, task)
}

/// Like [`run_without_gil`], but each poll also calls `callback` with the amount of work
/// finished since the previous poll.
pub fn run_with_progress<T: Send>(
    py: Python,
    threads: usize,
    callback: Option<&Py<PyAny>>,
    task: impl FnOnce(Runtime) -> T + Send,
) -> PyResult<T> {
    let finished = AtomicUsize::new(0);
    let poll_signals = |py: Python| {
        if let Some(callback) = callback {
            callback.call1(py, (finished.swap(0, Ordering::Relaxed),))?;
        }
        py.check_signals()
    };
    let (caller, start_time, exception) =
        (thread::current().id(), OnceLock::new(), OnceLock::new());
    let next_poll = AtomicU64::new(SIGNAL_INTERVAL_MS);
    let interrupted = || {
        // Python runs signal handlers on one thread only.
        if exception.get().is_none() && thread::current().id() == caller {
            let elapsed = start_time.get_or_init(Instant::now).elapsed().as_millis() as u64;
            if elapsed >= next_poll.load(Ordering::Relaxed) {
                next_poll.store(elapsed + SIGNAL_INTERVAL_MS, Ordering::Relaxed);
                if let Some(Err(error)) = Python::try_attach(poll_signals) {
                    let _ = exception.set(error);
                }
            }
        }
        exception.get().is_some()
    };
    let threads = if threads == 0 { Runtime::default().threads } else { threads };
    let progress = callback.map(|_| &finished);
    let result = py.detach(|| task(Runtime { threads, interrupted: &interrupted, progress }));
    exception.into_inner().map_or(Ok(result), Err)
}
