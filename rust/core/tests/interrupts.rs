//! Every long call polls for an interrupt as it reads, and stops at the poll that reports one.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{Array2, s};
use quotamatch::kmeans::{KMeans, Limits};
use quotamatch::network::{self, Supplies};
use quotamatch::{
    Dense, Error, Problem, Result, RowSelection, Runtime, Settings, Source, posterior, solve,
    transport, verify,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const ROW_COUNT: usize = 1 << 16;
const COLUMN_COUNT: usize = 16;
const COUNTS: [usize; COLUMN_COUNT] = [ROW_COUNT / COLUMN_COUNT; COLUMN_COUNT];

/// Fewer entries than one pass reads, so a pass that does not poll exceeds it.
const MAX_ENTRIES_PER_POLL: usize = ROW_COUNT * COLUMN_COUNT / 2;

/// A matrix that counts the entries that are read from it.
struct CountingSource<'a> {
    entries: &'a Array2<f64>,
    read_count: AtomicUsize,
}

impl Source for CountingSource<'_> {
    fn shape(&self) -> (usize, usize) {
        self.entries.dim()
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        self.read_count.fetch_add(rows.len() * COLUMN_COUNT, Relaxed);
        Dense(self.entries.view()).read_rows(rows, out, stride)
    }
}

/// What a call did on one thread.
struct Trace {
    result: Result<()>,
    /// The number of entries read so far, at each poll and at the end.
    read_counts: Vec<usize>,
}

fn generate_entries() -> Array2<f64> {
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    Array2::from_shape_simple_fn((ROW_COUNT, COLUMN_COUNT), || rng.random())
}

/// Interrupts `call` at several of its polls.
fn assert_interruptible(call: impl Fn(&dyn Source, Runtime) -> Result<()>) {
    let entries = &generate_entries();
    let trace_call = |interrupt_index: usize| {
        let source = CountingSource { entries, read_count: AtomicUsize::new(0) };
        let read_counts = std::sync::Mutex::new(Vec::new());
        let interrupted = &|| {
            let mut read_counts = read_counts.lock().unwrap();
            read_counts.push(source.read_count.load(Relaxed));
            read_counts.len() > interrupt_index
        };
        let result = call(&source, Runtime { threads: 1, interrupted, progress: None });
        let mut read_counts = read_counts.into_inner().unwrap();
        read_counts.push(source.read_count.into_inner());
        Trace { result, read_counts }
    };
    let Trace { result, read_counts } = trace_call(usize::MAX);
    result.unwrap();
    let poll_count = read_counts.len() - 1;
    assert!(read_counts[poll_count] >= entries.len());
    let gaps = read_counts.array_windows().map(|[previous, next]| next - previous);
    let max_gap = gaps.fold(read_counts[0], usize::max);
    assert!(max_gap <= MAX_ENTRIES_PER_POLL, "read {max_gap} entries without a poll");
    for index in [0, poll_count / 2, poll_count - 1] {
        let Trace { result, read_counts } = trace_call(index);
        assert!(matches!(result, Err(Error::Interrupted)), "poll {index} gave {result:?}");
        assert_eq!(read_counts.last(), read_counts.get(index), "read on after poll {index}");
    }
}

fn create_settings(runtime: Runtime) -> Settings {
    Settings { runtime, ..Settings::default() }
}

#[test]
fn solve_stops_at_an_interrupt() {
    assert_interruptible(|costs, runtime| {
        let labels = &mut vec![0; ROW_COUNT];
        solve(&Problem::new(costs, &COUNTS), &create_settings(runtime), labels).map(drop)
    });
}

#[test]
fn verify_stops_at_an_interrupt() {
    let labels = Vec::from_iter((0..ROW_COUNT).map(|row| (row % COLUMN_COUNT) as i64));
    assert_interruptible(|costs, runtime| {
        verify(&Problem::new(costs, &COUNTS), &labels, runtime).map(drop)
    });
}

#[test]
fn general_model_stops_at_an_interrupt() {
    let (label_counts, counts) = (vec![2; ROW_COUNT], COUNTS.map(|count| 2 * count));
    assert_interruptible(|costs, runtime| {
        let problem = network::Problem {
            supplies: Supplies::Labels(&label_counts),
            ..network::Problem::new(Problem::new(costs, &counts))
        };
        network::solve(&problem, &create_settings(runtime)).map(drop)
    });
}

#[test]
fn transport_stops_at_an_interrupt() {
    let weights = [0.5, 1.5].repeat(ROW_COUNT / 2);
    let counts = COUNTS.map(|count| count as f64);
    assert_interruptible(|costs, runtime| {
        let problem = transport::Problem::new(costs, &weights, &counts);
        transport::solve(&problem, &create_settings(runtime)).map(drop)
    });
}

#[test]
fn k_means_stops_at_an_interrupt() {
    let centers = generate_entries().slice_move(s![..COLUMN_COUNT, ..]);
    assert_interruptible(|points, runtime| {
        let limits = Limits::Counts { lower: &COUNTS, upper: &COUNTS };
        KMeans {
            points,
            limits,
            max_iterations: 2,
            tolerance: 0.0,
            single_precision: false,
            runtime,
        }
        .fit(centers.clone(), None)
        .map(drop)
    });
}

#[test]
fn posterior_stops_at_an_interrupt() {
    assert_interruptible(|scores, runtime| {
        let problem = posterior::Problem { scores, counts: &COUNTS, groups: None };
        let settings = posterior::Settings { runtime, ..Default::default() };
        let out = &mut vec![0.0; ROW_COUNT * COLUMN_COUNT];
        let result = posterior::compute_probabilities(&problem, &settings, out);
        result.map(drop).map_err(|failure| failure.error)
    });
}

#[test]
#[should_panic(expected = "without a poll")]
fn a_pass_without_polls_is_detected() {
    assert_interruptible(|costs, _| {
        let out = &mut vec![0.0; ROW_COUNT * COLUMN_COUNT];
        costs.read_rows(RowSelection::Range(0..ROW_COUNT), out, COLUMN_COUNT)
    });
}
