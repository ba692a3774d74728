//! Seeded inputs, by the formulas of `families.py`.

use std::f64::consts::TAU;

use ndarray::Array2;
use quotamatch::Sparse;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const WORST_RANK: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Paper,
    Shifted,
    Uniform,
    Plane,
    Line,
    Ranks,
}

/// The arrays behind a sparse matrix.
pub struct Compressed {
    starts: Vec<i64>,
    indices: Vec<i32>,
    values: Vec<f64>,
    columns: usize,
}

impl Compressed {
    pub fn view(&self) -> Sparse<'_> {
        let Self { starts, indices, values, columns } = self;
        Sparse {
            indptr: starts,
            indices,
            values,
            column_count: *columns,
            fill_value: f64::INFINITY,
        }
    }
}

/// Counts that sum to `rows` and differ by at most one.
pub fn equal_counts((rows, columns): (usize, usize)) -> Vec<usize> {
    (0..columns).map(|j| rows / columns + usize::from(j < rows % columns)).collect()
}

impl Family {
    pub const ALL: [Self; 6] =
        [Self::Paper, Self::Shifted, Self::Uniform, Self::Plane, Self::Line, Self::Ranks];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// A matrix meant for [`equal_counts`].
    pub fn dense(self, shape: (usize, usize), seed: u64) -> Array2<f64> {
        let mut maker = Maker::new(self, shape.1, seed);
        let columns: Vec<_> = (0..shape.1).collect();
        let costs = maker.truth(shape.0).into_iter().flat_map(|truth| maker.row(truth, &columns));
        Array2::from_shape_vec(shape, costs.collect()).unwrap()
    }

    /// The family on `per_row` columns a row, the true one among them so that it is feasible.
    /// `Line` keeps the neighbouring columns, and the others keep random ones.
    pub fn sparse(self, (rows, k): (usize, usize), per_row: usize) -> Compressed {
        let mut maker = Maker::new(self, k, 0);
        let (mut indices, mut values) = (Vec::new(), Vec::new());
        for truth in maker.truth(rows) {
            let mut columns: Vec<_> = if self == Self::Line {
                (truth.saturating_sub(per_row / 2).min(k - per_row)..).take(per_row).collect()
            } else {
                let steps = rand::seq::index::sample(&mut maker.rng, k - 1, per_row - 1);
                steps.into_iter().map(|step| (truth + 1 + step) % k).chain([truth]).collect()
            };
            columns.sort_unstable();
            values.extend(maker.row(truth, &columns));
            indices.extend(columns.into_iter().map(|column| column as i32));
        }
        let starts = (0..=rows).map(|row| (row * per_row) as i64).collect();
        Compressed { starts, indices, values, columns: k }
    }

    /// A matrix to match one to one. In `Plane`, both sides are standard normal.
    pub fn one_to_one(self, shape: (usize, usize), seed: u64) -> Array2<f64> {
        if self != Self::Plane {
            return self.dense(shape, seed);
        }
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let points: Vec<_> = (0..shape.0 + shape.1).map(|_| [normal(rng), normal(rng)]).collect();
        Array2::from_shape_fn(shape, |(i, j)| squared_distance(points[i], points[shape.0 + j]))
    }
}

/// Draws rows, from what the columns of one matrix share.
struct Maker {
    family: Family,
    rng: Pcg64Mcg,
    offsets: Vec<f64>,
    centres: Vec<[f64; 2]>,
}

impl Maker {
    fn new(family: Family, columns: usize, seed: u64) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let offsets = (0..columns).map(|_| normal(&mut rng)).collect();
        let centres = (0..columns).map(|_| [(); 2].map(|()| rng.random_range(-2.0..2.0))).collect();
        Self { family, rng, offsets, centres }
    }

    /// The true category of each row.
    fn truth(&mut self, rows: usize) -> Vec<usize> {
        let mut truth: Vec<_> = (0..rows).map(|row| row % self.offsets.len()).collect();
        truth.shuffle(&mut self.rng);
        truth
    }

    fn row(&mut self, truth: usize, columns: &[usize]) -> Vec<f64> {
        let Self { family, rng, offsets, centres } = self;
        let point = [normal(rng), normal(rng)];
        let signal = |j: usize| if j == truth { 4.0 } else { 0.0 };
        let cost = |&j: &usize| match family {
            Family::Paper => 2.0 * normal(rng) - signal(j),
            Family::Shifted => 2.0 * normal(rng) - signal(j) + 3.0 * offsets[j],
            Family::Uniform => rng.random(),
            Family::Plane => squared_distance(point, centres[j]),
            Family::Line => (truth as f64 + point[0] - j as f64).powi(2) / 2.0,
            // Minus the sum of a popularity and Gumbel noise.
            Family::Ranks => exponential(rng).ln() - offsets[j],
        };
        let costs: Vec<_> = columns.iter().map(cost).collect();
        if *family == Family::Ranks { ranks(&costs) } else { costs }
    }
}

fn ranks(costs: &[f64]) -> Vec<f64> {
    let rank = |cost: &f64| costs.iter().filter(|other| *other < cost).take(WORST_RANK).count();
    costs.iter().map(|cost| rank(cost) as f64).collect()
}

fn exponential(rng: &mut Pcg64Mcg) -> f64 {
    -rng.random_range(f64::MIN_POSITIVE..1.0).ln()
}

/// By the method of Box and Muller.
fn normal(rng: &mut Pcg64Mcg) -> f64 {
    (2.0 * exponential(rng)).sqrt() * (TAU * rng.random::<f64>()).cos()
}

fn squared_distance(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)
}
