//! Each kernel against a naive version of its formula.

use std::f64::consts::{PI, TAU};

use fearless_simd::{Level, dispatch, prelude::*};
use libm::lgamma;
use ndarray::{Array1, Array2, Axis, ShapeBuilder, aview1};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::panel::Vector;
use super::{Densities, Density, special};
use crate::{Dense, RowSelection, Source};

fn evaluate_naively(density: &Density, x: &[f64]) -> f64 {
    let mask_outside = |inside: bool, value: f64| if inside { value } else { f64::NEG_INFINITY };
    let x_ln_y = |x: f64, y: f64| if x == 0.0 { 0.0 } else { x * y.ln() };
    let normal = |z: f64| -(z * z + TAU.ln()) / 2.0;
    let count =
        |n: f64, rate| mask_outside(n >= 0.0 && n % 1.0 == 0.0, x_ln_y(n, rate) - lgamma(n + 1.0));
    let shift_and_scale = |loc: f64, scale: f64, standard: &dyn Fn(f64) -> f64| {
        standard((x[0] - loc) / scale) - scale.ln()
    };
    match *density {
        _ if x.iter().any(|x| x.is_nan()) => f64::NAN,
        Density::Normal { loc, scale } => shift_and_scale(loc, scale, &normal),
        Density::Laplace { loc, scale } => shift_and_scale(loc, scale, &|z| 0.5f64.ln() - z.abs()),
        Density::Exponential { loc, scale } => {
            shift_and_scale(loc, scale, &|z| mask_outside(z >= 0.0, -z))
        }
        Density::StudentT { degrees_of_freedom, loc, scale } => shift_and_scale(loc, scale, &|z| {
            let power = (degrees_of_freedom + 1.0) / 2.0;
            let log_normalizer = lgamma(power)
                - lgamma(degrees_of_freedom / 2.0)
                - (degrees_of_freedom * PI).ln() / 2.0;
            log_normalizer - power * (z * z / degrees_of_freedom).ln_1p()
        }),
        Density::Gamma { shape, loc, scale } => shift_and_scale(loc, scale, &|z| {
            mask_outside(z >= 0.0, x_ln_y(shape - 1.0, z) - z - lgamma(shape))
        }),
        Density::LogNormal { sigma, loc, scale } => shift_and_scale(loc, scale, &|z| {
            mask_outside(z > 0.0, normal(z.ln() / sigma) - (sigma * z).ln())
        }),
        Density::Poisson { mean, loc } => count(x[0] - loc, mean) - mean,
        Density::Binomial { trials, probability, loc } => {
            let (successes, failures) = (x[0] - loc, trials - (x[0] - loc));
            lgamma(trials + 1.0)
                + count(successes, probability)
                + count(failures, 1.0 - probability)
        }
        Density::Multinomial { trials, ref probabilities } => {
            let terms: f64 = x.iter().zip(probabilities).map(|(&n, &p)| count(n, p)).sum();
            mask_outside(x.iter().sum::<f64>() == trials, lgamma(trials + 1.0) + terms)
        }
        Density::DiagonalNormal { ref mean, ref scales } => {
            (0..x.len()).map(|j| normal((x[j] - mean[j]) / scales[j]) - scales[j].ln()).sum()
        }
        Density::MultivariateNormal { ref mean, ref whitening } => {
            let z = |i| (i..x.len()).map(|j| whitening[[i, j]] * (x[j] - mean[j])).sum();
            (0..x.len()).map(|i| normal(z(i)) + whitening[[i, i]].abs().ln()).sum()
        }
    }
}

fn is_close(actual: f64, expected: f64, tolerance: f64) -> bool {
    match expected.is_finite() {
        true => (actual - expected).abs() <= tolerance,
        false => actual == expected || (actual.is_nan() && expected.is_nan()),
    }
}

/// Reads rows with a padded stride, and checks that the padding is unchanged.
fn read_selection(source: &dyn Source, rows: RowSelection<'_>) -> Array2<f64> {
    let (count, columns) = (rows.len(), source.shape().1);
    let mut out = Array2::from_elem((count, columns + 1), 7.0);
    source.read_rows(rows, out.as_slice_mut().unwrap(), columns + 1).unwrap();
    assert!(out.column(columns).iter().all(|&padding| padding == 7.0));
    Array2::from_shape_fn((count, columns), |index| out[index])
}

/// Reads every row, and checks that other blocks give the same bits.
fn read_all(source: &dyn Source) -> Array2<f64> {
    let count = source.shape().0;
    let all = read_selection(source, RowSelection::Range(0..count));
    let indices: Vec<_> = (0..count).filter(|row| row % 3 != 0).collect();
    for rows in [
        RowSelection::Indices(&indices),
        RowSelection::Range(count / 2..count),
        RowSelection::Range(0..1),
    ] {
        for (row, again) in rows.iter().zip(read_selection(source, rows.clone()).rows()) {
            assert!(again.iter().zip(all.row(row)).all(|(&a, &b)| is_close(a, b, 0.0)));
        }
    }
    all
}

fn assert_matches_formula(columns: &[Density], x: &Array2<f64>) {
    let densities = Densities::new(columns.to_vec()).unwrap();
    let source = densities.bind_observations(Dense(x.view())).unwrap();
    let (scores, rows) = (read_all(&source), Vec::from_iter(0..x.nrows()));
    for (column, expected) in scores.columns().into_iter().enumerate() {
        let mut actual = vec![7.0; rows.len()];
        source.read_column(&rows, column, &mut actual).unwrap();
        assert!(actual.iter().zip(expected).all(|(&a, &b)| is_close(a, b, 0.0)));
    }
    for ((i, j), &actual) in scores.indexed_iter() {
        let (density, x) = (&columns[j], x.row(i).to_vec());
        let expected = evaluate_naively(density, &x);
        let tolerance = 1e-11 + 1e-13 * expected.abs();
        assert!(
            is_close(actual, expected, tolerance),
            "{density:?} at {x:?}: {actual}, {expected}"
        );
    }
}

fn generate_matrix(
    rows: impl Strategy<Value = usize>,
    columns: usize,
    entry: impl Strategy<Value = f64> + Clone,
) -> impl Strategy<Value = Array2<f64>> {
    let entries = rows.prop_flat_map(move |rows| vec(entry.clone(), rows * columns));
    (entries, any::<bool>()).prop_map(move |(entries, by_column)| {
        let shape = (entries.len() / columns, columns).set_f(by_column);
        Array2::from_shape_vec(shape, entries).unwrap()
    })
}

fn generate_probability() -> impl Strategy<Value = f64> + Clone {
    prop_oneof![Just(0.0), Just(1.0), 0.0..1.0, 0.0..1.0]
}

fn generate_univariate() -> impl Strategy<Value = Density> {
    let loc = select(vec![0.0, 0.0, -3.0, 1.5]);
    let scale = (-8.0..8.0).prop_map(f64::exp);
    let shape = prop_oneof![Just(1.0), 0.1..5.0, 5.0..100.0];
    let trials = select(vec![0.0, 1.0, 12.0, 400.0]);
    (0..8, loc, scale, shape, trials, generate_probability()).prop_map(
        |(family, loc, scale, shape, trials, probability)| match family {
            0 => Density::Normal { loc, scale },
            1 => Density::Laplace { loc, scale },
            2 => Density::Exponential { loc, scale },
            3 => Density::StudentT { degrees_of_freedom: shape, loc, scale },
            4 => Density::Gamma { shape, loc, scale },
            5 => Density::LogNormal { sigma: shape, loc, scale },
            6 => Density::Poisson { mean: trials * probability, loc },
            _ => Density::Binomial { trials, probability, loc },
        },
    )
}

fn generate_observation() -> impl Strategy<Value = f64> + Clone {
    prop_oneof![
        -5.0..20.0,
        (-4..14).prop_map(f64::from),
        (0..500).prop_map(f64::from),
        (-200.0..200.0).prop_map(f64::exp),
        select(vec![f64::NAN, f64::NEG_INFINITY, -0.0, 1.5]),
    ]
}

/// Coordinates with a spread near 1, about one of two distant offsets.
fn generate_clustered() -> impl Strategy<Value = f64> + Clone {
    prop_oneof![20 => (-3.0..3.0).prop_map(|x| 1e9 + x), 1 => -3.0..3.0]
}

/// Normal densities whose covariances are diagonal, their own, or shared.
fn generate_gaussians(dimension: usize) -> impl Strategy<Value = Vec<Density>> {
    let whitening = move || generate_matrix(Just(dimension), dimension, 0.2..2.0);
    let column = (0..4, vec(generate_clustered(), dimension), whitening());
    (vec(column, 1..12), whitening()).prop_map(|(columns, shared)| {
        let density = |(kind, mean, own): (_, _, Array2<f64>)| match kind {
            0 => Density::DiagonalNormal { mean, scales: own.diag().to_vec() },
            1 => Density::MultivariateNormal { mean, whitening: -own },
            _ => Density::MultivariateNormal { mean, whitening: shared.clone() },
        };
        columns.into_iter().map(density).collect()
    })
}

/// `ln x`, `ln(1 + x)` and `ln(floor(x)!)`.
#[inline(always)]
fn evaluate_special_functions<S: Simd>(simd: S, x: f64) -> [f64; 3] {
    let x = Vector::splat(simd, x);
    [special::ln(simd, x), special::ln_1p(simd, x), special::ln_factorial(simd, x.floor())]
        .map(|vector| vector[0])
}

proptest! {
    #[test]
    fn special_functions_are_accurate_to_three_ulps(xs in vec(prop_oneof![
        (0..f64::INFINITY.to_bits()).prop_map(f64::from_bits),
        (0..f64::MIN_POSITIVE.to_bits()).prop_map(f64::from_bits),
        0.0..3.0,
        0.0..600.0,
        select(vec![0.0, 1.0, 2f64.sqrt(), 2f64.sqrt() - 1.0, f64::MAX, f64::INFINITY]),
    ], 50)) {
        for (x, level) in xs.into_iter().flat_map(|x| [(x, Level::new()), (x, Level::baseline())]) {
            let actual = dispatch!(level, simd => evaluate_special_functions(simd, x));
            let expected = [x.ln(), x.ln_1p(), lgamma(x.floor() + 1.0)];
            for (actual, expected) in actual.into_iter().zip(expected) {
                let tolerance = 3.0 * f64::EPSILON * expected.abs();
                prop_assert!(is_close(actual, expected, tolerance), "at {x}: {actual}, {expected}");
            }
        }
    }

    #[test]
    fn univariate_densities_match_their_formulas(
        columns in vec(generate_univariate(), 1..24),
        x in generate_matrix(1..40usize, 1, generate_observation()),
    ) {
        assert_matches_formula(&columns, &x);
    }

    #[test]
    fn multinomials_match_their_formula((columns, x) in (1..5usize).prop_flat_map(|dimension| {
        let column = (2..5u8, vec(generate_probability(), dimension)).prop_map(|(trials, probabilities)| {
            Density::Multinomial { trials: trials.into(), probabilities }
        });
        let count = prop_oneof![8 => (0..3).prop_map(f64::from), 1 => generate_observation()];
        (vec(column, 1..7), generate_matrix(1..40usize, dimension, count))
    })) {
        assert_matches_formula(&columns, &x);
    }

    #[test]
    fn gaussians_match_their_formula((columns, x) in (1..14usize).prop_flat_map(|dimension| {
        (generate_gaussians(dimension), generate_matrix(1..30usize, dimension, generate_clustered()))
    })) {
        assert_matches_formula(&columns, &x);
    }
}

#[test]
fn integer_observations_are_converted_before_evaluation() {
    let densities = Densities::new([Density::Poisson { mean: 90.0, loc: 200.0 }]).unwrap();
    let narrow = Array1::from_iter((0..=255u8).cycle().take(1500)).insert_axis(Axis(1));
    let wide = narrow.mapv(f64::from);
    assert_eq!(
        read_all(&densities.bind_observations(Dense(narrow.view())).unwrap()),
        read_all(&densities.bind_observations(Dense(wide.view())).unwrap())
    );
}

#[test]
fn invalid_parameters_and_shapes_return_errors() {
    let line = Density::Normal { loc: 0.0, scale: 1.0 };
    let plane = Density::DiagonalNormal { mean: vec![0.0; 2], scales: vec![1.0; 2] };
    let flat = Density::Laplace { loc: 0.0, scale: 0.0 };
    let message = |columns: [Density; 2]| Densities::new(columns).unwrap_err().to_string();
    assert_eq!(message([line.clone(), flat]), "density 1 has invalid parameters");
    assert!(message([line.clone(), plane]).contains("density 1 has 2 coordinates"));

    let point = aview1(&[0.0, 0.0]).insert_axis(Axis(0));
    assert!(Densities::new([line]).unwrap().bind_observations(Dense(point)).is_err());
}

#[test]
fn relative_read_cost_grows_with_kernel_work() {
    let get_cost = |create_density: &dyn Fn(f64) -> Density| {
        let densities = Densities::new((1..=8).map(|j| create_density(j.into()))).unwrap();
        let x = Array2::<f64>::zeros((1, create_density(1.0).dimension()));
        densities.bind_observations(Dense(x.view())).unwrap().relative_read_cost()
    };
    let create_gaussian = |scale| Density::MultivariateNormal {
        mean: vec![0.0; 32],
        whitening: Array2::eye(32) * scale,
    };
    let costs = [
        get_cost(&|loc| Density::Normal { loc, scale: 1.0 }),
        get_cost(&|loc| Density::StudentT { degrees_of_freedom: 3.0, loc, scale: 1.0 }),
        get_cost(&|_| create_gaussian(1.0)),
        get_cost(&create_gaussian),
    ];
    assert!(costs[0] == 1 && costs.is_sorted_by(|a, b| a < b), "{costs:?}");
}
