use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::Runtime;
use super::pool::parse_thread_limit;
use crate::Error;

fn create_runtime(threads: usize) -> Runtime<'static> {
    Runtime { threads, ..Runtime::default() }
}

fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out");
        thread::sleep(Duration::from_millis(1));
    }
}

fn sum_range(runtime: Runtime, end: usize, map: impl Fn(usize) -> usize + Sync) -> usize {
    let add_item = |sum: &mut usize, item| {
        *sum += map(item);
        Ok(())
    };
    runtime.parallel_fold(0..end, || Ok(0), add_item).unwrap().into_iter().sum()
}

#[test]
fn thread_limit_is_first_positive_integer_of_list() {
    let limits = ["3", " 4 ,2", "0", "", "-1", "default"].map(parse_thread_limit);
    assert_eq!(limits, [Some(3), Some(4), None, None, None, None]);
}

#[test]
fn background_items_run_during_the_foreground_task() {
    let item_count = AtomicUsize::new(0);
    let result = create_runtime(2).run_with_background(
        0..5,
        |_| _ = item_count.fetch_add(1, Ordering::Relaxed),
        || {
            wait_until(|| item_count.load(Ordering::Relaxed) == 5);
            Ok(7)
        },
    );
    assert_eq!(result.unwrap(), 7);
}

#[test]
fn empty_input_returns_one_state() {
    let states = create_runtime(4).parallel_fold(0..0, || Ok(7), |_, _| Ok(()));
    assert_eq!(states.unwrap(), [7]);
}

#[test]
fn error_of_first_failed_item_is_returned() {
    let fail_from_100 = |(): &mut (), row| match row {
        ..100 => Ok(()),
        _ => Err(Error::InexactInteger { row, column: 0 }),
    };
    for _ in 0..50 {
        let result = create_runtime(4).parallel_fold(0..1000, || Ok(()), fail_from_100);
        assert!(matches!(result, Err(Error::InexactInteger { row: 100, .. })));
    }
}

#[test]
fn nested_and_concurrent_calls_visit_each_item_once() {
    let runtime = create_runtime(3);
    let sum_nested = || sum_range(runtime, 100, |_| sum_range(runtime, 100, |item| item));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(sum_nested(), 100 * 4950));
        }
    });
}

/// One test, because it occupies every thread of the shared pool.
#[test]
fn explicit_thread_count_is_used_and_busy_pool_blocks_no_other_call() {
    let thread_count = thread::available_parallelism().unwrap().get() + 5;
    let (started_count, is_released) = (AtomicUsize::new(0), AtomicBool::new(false));
    let block_thread = |_| {
        started_count.fetch_add(1, Ordering::Relaxed);
        wait_until(|| is_released.load(Ordering::Relaxed));
        1
    };
    thread::scope(|scope| {
        scope.spawn(|| sum_range(create_runtime(thread_count), thread_count, block_thread));
        wait_until(|| started_count.load(Ordering::Relaxed) == thread_count);
        assert_eq!(sum_range(create_runtime(2), 100, |item| item), 4950);
        is_released.store(true, Ordering::Relaxed);
    });
}

/// Runs two items: the calling thread waits until a worker has started `worker_task`.
fn run_on_worker(runtime: Runtime, worker_task: impl Fn() + Sync) {
    let (caller_id, has_started) = (thread::current().id(), AtomicBool::new(false));
    sum_range(runtime, 2, |_| {
        if thread::current().id() == caller_id {
            wait_until(|| has_started.load(Ordering::Relaxed));
        } else {
            has_started.store(true, Ordering::Relaxed);
            worker_task();
        }
        0
    });
}

#[test]
fn waiting_caller_polls_for_interrupts() {
    let (caller_id, poll_count) = (thread::current().id(), AtomicUsize::new(0));
    let interrupted = || {
        poll_count.fetch_add(usize::from(thread::current().id() == caller_id), Ordering::Relaxed);
        false
    };
    let runtime = Runtime { interrupted: &interrupted, ..create_runtime(2) };
    run_on_worker(runtime, || wait_until(|| poll_count.load(Ordering::Relaxed) > 3));
}

#[test]
fn worker_panic_propagates_to_caller() {
    let run = || run_on_worker(create_runtime(2), || panic!("worker panic"));
    let payload = catch_unwind(AssertUnwindSafe(run)).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"worker panic"));
}
