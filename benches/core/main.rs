//! Criterion benches of the solver crate.
//!
//! `cargo bench` runs them all, and `cargo bench -- solve/ranks` those whose names match.
//! `cargo test --benches` runs each once, on small inputs.

mod families;

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode};
use families::{Family, equal_counts};
use ndarray::Array2;
use quotamatch::{
    Dense, Method, Problem, Runtime, Settings, Verdict, one_to_one, paper, solve, solve_batch,
    verify,
};

type Shape = (usize, usize);

const ONE_TO_ONE_FAMILIES: [Family; 2] = [Family::Uniform, Family::Plane];

/// A build with debug assertions only tests the benches, so it cuts their sizes.
fn sized(size: usize) -> usize {
    if cfg!(debug_assertions) { size.min(200) } else { size }
}

/// Times `work` on each family and shape. An input is made only if its bench is selected.
fn bench<I, O>(
    criterion: &mut Criterion,
    name: &str,
    (families, shapes): (&[Family], &[Shape]),
    make: impl Fn(Family, Shape) -> I,
    work: impl Fn(&mut I) -> O,
) {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    for &(rows, columns) in shapes {
        for &family in families {
            let id = BenchmarkId::new(family.name(), format!("{rows}x{columns}"));
            let mut input = None;
            group.bench_function(id, |bencher| {
                let input =
                    input.get_or_insert_with(|| make(family, (sized(rows), sized(columns))));
                bencher.iter(|| work(input));
            });
        }
    }
    group.finish();
}

/// Costs, with equal counts and room for the labels.
struct Input<C> {
    costs: C,
    counts: Vec<usize>,
    labels: Vec<i64>,
}

impl<C> Input<C> {
    fn new(costs: C, shape: Shape) -> Self {
        Self { costs, counts: equal_counts(shape), labels: vec![0; shape.0] }
    }
}

fn dense(family: Family, shape: Shape) -> Input<Array2<f64>> {
    Input::new(family.dense(shape, 0), shape)
}

fn solve_dense(input: &mut Input<Array2<f64>>, settings: &Settings) -> f64 {
    let source = Dense(input.costs.view());
    solve(&Problem::new(&source, &input.counts), settings, &mut input.labels).unwrap().total
}

fn solving(criterion: &mut Criterion) {
    let many_rows = [(1000, 10), (10_000, 100), (100_000, 10), (100_000, 100), (1_000_000, 10)];
    let one_thread = Runtime { threads: 1, ..Runtime::default() };
    for (name, shapes, settings) in [
        ("solve", &many_rows[..], Settings::default()),
        ("one_thread", &[(1_000_000, 10)], Settings { runtime: one_thread, ..Settings::default() }),
        ("many_categories", &[(10_000, 1000)], Settings::default()),
        (
            "sparsified",
            &[(2000, 10)],
            Settings { method: Method::Sparsified, ..Settings::default() },
        ),
    ] {
        bench(criterion, name, (&Family::ALL, shapes), dense, |input| {
            solve_dense(input, &settings)
        });
    }
    bench(
        criterion,
        "sparse",
        (&Family::ALL, &[(100_000, 10_000)]),
        |family, shape| Input::new(family.sparse(shape, 20), shape),
        |Input { costs, counts, labels }| {
            solve(&Problem::new(&costs.view(), counts), &Settings::default(), labels).unwrap()
        },
    );
}

fn verifying(criterion: &mut Criterion) {
    let solved = |family, shape| {
        let mut input = dense(family, shape);
        solve_dense(&mut input, &Settings::default());
        input
    };
    bench(criterion, "verify", (&Family::ALL, &[(1000, 10), (100_000, 10)]), solved, |input| {
        let source = Dense(input.costs.view());
        let verdict =
            verify(&Problem::new(&source, &input.counts), &input.labels, Runtime::default());
        assert_eq!(verdict.unwrap(), Verdict::Optimal);
    });
}

/// Matches a matrix that is at least as wide as it is tall.
fn pair_up(costs: &Array2<f64>, runtime: Runtime) -> quotamatch::Result<()> {
    let (mut rows, mut columns) = (vec![0; costs.nrows()], vec![0; costs.nrows()]);
    one_to_one(costs.view(), false, (&mut rows, &mut columns), runtime)
}

fn pairing(criterion: &mut Criterion) {
    bench(
        criterion,
        "one_to_one",
        (&ONE_TO_ONE_FAMILIES, &[(10, 10), (100, 100), (1000, 1000), (4000, 4000), (1000, 9000)]),
        |family, shape| family.one_to_one(shape, 0),
        |costs| pair_up(costs, Runtime::default()).unwrap(),
    );
}

fn run_batch(
    batch: &[Array2<f64>],
    solve: impl Fn(&Array2<f64>, Runtime) -> quotamatch::Result<()> + Sync,
) {
    let entries = batch.iter().map(Array2::len).sum();
    let each = |(): &mut (), costs, runtime: Runtime| solve(costs, runtime);
    assert!(
        solve_batch(batch.iter(), entries, Runtime::default(), || (), each).unwrap().is_empty()
    );
}

fn batches(criterion: &mut Criterion) {
    let seeds = |problems: usize| 0..sized(problems) as u64;
    for (problems, shape) in [(10_000, (64, 4)), (256, (4096, 16))] {
        bench(
            criterion,
            &format!("solve_batch_of_{problems}"),
            (&Family::ALL, &[shape]),
            |family, shape| Vec::from_iter(seeds(problems).map(|seed| family.dense(shape, seed))),
            |batch| {
                let counts = equal_counts(batch[0].dim());
                run_batch(batch, |costs, runtime| {
                    let (source, mut labels) = (Dense(costs.view()), vec![0; costs.nrows()]);
                    let settings = Settings { runtime, ..Settings::default() };
                    solve(&Problem::new(&source, &counts), &settings, &mut labels).map(drop)
                })
            },
        );
    }
    for (problems, shape) in [(10_000, (16, 16)), (1000, (100, 100)), (256, (30, 300))] {
        bench(
            criterion,
            &format!("one_to_one_batch_of_{problems}"),
            (&ONE_TO_ONE_FAMILIES, &[shape]),
            |family, shape| {
                Vec::from_iter(seeds(problems).map(|seed| family.one_to_one(shape, seed)))
            },
            |batch| run_batch(batch, pair_up),
        );
    }
}

fn draw(counts: &[usize]) -> Vec<u32> {
    let degrees: Vec<_> = counts.iter().map(|&n| paper::degree(n, paper::DEFAULT_C)).collect();
    paper::sample_graph(counts.iter().sum(), counts, &degrees, 0, Runtime::default()).unwrap()
}

fn paper_steps(criterion: &mut Criterion) {
    let shapes = [(1000, 10), (10_000, 10)];
    for (rows, columns) in shapes {
        let counts = equal_counts((sized(rows), columns));
        criterion.bench_function(&format!("sampler/{rows}x{columns}"), |bencher| {
            bencher.iter(|| draw(&counts));
        });
    }
    bench(
        criterion,
        "one_draw",
        (&Family::ALL, &shapes),
        |family, shape| (dense(family, shape), draw(&equal_counts(shape))),
        |(input, graph)| {
            let source = Dense(input.costs.view());
            let problem = Problem::new(&source, &input.counts);
            paper::solve_graph(&problem, graph, Runtime::default()).unwrap().unwrap()
        },
    );
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for benches in [solving, verifying, pairing, batches, paper_steps] {
        benches(&mut criterion);
    }
    criterion.final_summary();
}
