//! The persistent thread pool, and the default thread count.
//!
//! A forked child inherits the parent's memory without its threads, and any lock may have been held
//! at the time of the fork. The state is therefore keyed by process id and found without locking. A
//! child creates its own state and never touches the inherited one.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{env, process, ptr, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::lock;

/// The maximum number of threads of one call, whatever the caller requests.
pub(super) const MAX_THREAD_COUNT: usize = 1024;

/// The environment variables that limit the default thread count.
const THREAD_LIMIT_VARIABLES: [&str; 2] = ["OMP_NUM_THREADS", "PYTHON_CPU_COUNT"];

/// Returns the thread count that [`Runtime::AUTO_THREADS`](super::Runtime) stands for.
pub(super) fn get_default_thread_count() -> usize {
    let values = THREAD_LIMIT_VARIABLES.into_iter().filter_map(|name| env::var(name).ok());
    let core_count = lock_resources().core_count;
    values.filter_map(|value| parse_thread_limit(&value)).fold(core_count, usize::min)
}

/// Parses a positive integer. OpenMP allows a list, whose first item is for the outermost level.
pub(super) fn parse_thread_limit(value: &str) -> Option<usize> {
    value.split(',').next()?.trim().parse().ok().filter(|&limit| limit > 0)
}

/// Returns a pool of at least `worker_count` threads. If the system refuses to create them, it
/// returns the previous, smaller pool, if any.
pub(super) fn get_pool(worker_count: usize) -> Option<Arc<ThreadPool>> {
    let mut resources = lock_resources();
    let Resources { pool, core_count, .. } = &mut *resources;
    // Each concurrent call holds a reference, and gets its own workers while cores remain.
    let call_count = pool.as_ref().map_or(1, Arc::strong_count);
    let size = (worker_count * call_count).min(*core_count - 1).max(worker_count);
    if pool.as_ref().is_none_or(|pool| pool.current_num_threads() < size) {
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("quotamatch-{index}"));
        // The threads of the replaced pool exit when its last call ends.
        if let Ok(larger_pool) = builder.num_threads(size).build() {
            *pool = Some(Arc::new(larger_pool));
        }
    }
    pool.clone()
}

/// The resources that belong to one CPU affinity. Threads keep the affinity that they were created
/// with, so a change of affinity replaces the pool.
struct Resources {
    affinity: Affinity,
    /// Cached, because reading the cgroup quota takes longer than a small parallel pass.
    core_count: usize,
    pool: Option<Arc<ThreadPool>>,
}

impl Resources {
    fn new(affinity: Affinity) -> Self {
        let core_count = thread::available_parallelism().map_or(1, usize::from);
        Self { affinity, core_count, pool: None }
    }
}

struct ProcessState {
    process_id: u32,
    resources: Mutex<Resources>,
}

/// Locks the resources of this process, after updating them to the calling thread's affinity.
fn lock_resources() -> MutexGuard<'static, Resources> {
    let (affinity, mut resources) = (get_affinity(), lock(&get_process_state().resources));
    if resources.affinity != affinity {
        *resources = Resources::new(affinity);
    }
    resources
}

fn get_process_state() -> &'static ProcessState {
    static STATE: AtomicPtr<ProcessState> = AtomicPtr::new(ptr::null_mut());
    let process_id = process::id();
    loop {
        let pointer = STATE.load(Ordering::Acquire);
        // SAFETY: `STATE` is null or points to a leaked box, which is never freed.
        match unsafe { pointer.as_ref() } {
            Some(state) if state.process_id == process_id => return state,
            _ => {
                let resources = Mutex::new(Resources::new(get_affinity()));
                let state = Box::into_raw(Box::new(ProcessState { process_id, resources }));
                // If another thread wins this race, one small allocation is leaked.
                _ = STATE.compare_exchange(pointer, state, Ordering::Release, Ordering::Relaxed);
            }
        }
    }
}

/// The set of cores that a thread may run on, where the platform reports it.
type Affinity = Option<CpuSet>;

#[cfg(target_os = "linux")]
use rustix::thread::CpuSet;

#[cfg(not(target_os = "linux"))]
type CpuSet = ();

fn get_affinity() -> Affinity {
    cfg_select! {
        target_os = "linux" => rustix::thread::sched_getaffinity(None).ok(),
        _ => None,
    }
}
