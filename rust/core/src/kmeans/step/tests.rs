use ndarray::Array2;

use super::Assigner;
use crate::kmeans::dataset::{Assignment, Dataset};
use crate::model::bounds::CountBounds;
use crate::numeric::Rng;
use crate::{Dense, Runtime};

/// Moves the centers at random, by amounts at which the bounds of many rows nearly fail.
#[test]
fn incremental_steps_reach_the_total_of_the_general_solver() {
    let (mut rng, runtime) = (Rng::new(0, 0), Runtime::default());
    let mut draw_number = move || rng.next_u64() as f64 / u64::MAX as f64 - 0.5;
    for (dimension, cluster_count, has_supplies) in [(1, 3, false), (2, 12, true), (9, 7, false)] {
        let points = Array2::from_shape_simple_fn((1400, dimension), &mut draw_number);
        let supplies: Vec<_> = (0..1400).map(|row| if row == 0 { 900 } else { row % 4 }).collect();
        let total = if has_supplies { supplies.iter().sum::<i64>() as usize } else { 1400 };
        let [lower, upper] = [0, 3].map(|slack| vec![total / cluster_count + slack; cluster_count]);
        let dataset = Dataset {
            points: &Dense(points.view()),
            supplies: has_supplies.then_some(&supplies),
            bounds: &CountBounds::new(total, &lower, &upper, false).unwrap(),
        };
        let mut centers =
            Array2::from_shape_simple_fn((cluster_count, dimension), &mut draw_number);
        let buffer = &mut Vec::new();
        let mut assigner = Assigner::new(dataset, buffer, runtime).unwrap();
        let mut assignment = Assignment { labels: vec![0; 1400], ..Assignment::default() };
        for step in 0..20 {
            centers.mapv_inplace(|x| x + draw_number() * 0.3f64.powi(1 + step % 5));
            assigner.assign_rows(&centers, &mut assignment).unwrap();
            assert!(assigner.state.is_some(), "step {step} declined in {dimension} dimensions");
            let optimum = dataset.solve_all_pairs(&centers, None, runtime).unwrap();
            let [actual, expected] = [&assignment, &optimum]
                .map(|flow| dataset.compute_inertia(&centers, flow, None, runtime).unwrap());
            assert!((actual - expected).abs() <= 1e-13 * expected, "{actual} is not {expected}");
        }
    }
}
