//! Assigns students to workshops of limited size, minimizing the sum of their ranks.
//!
//! Run it with `cargo run --example workshops`.

use ndarray::array;
use quotamatch::{Dense, Problem, Settings, Verdict, solve, verify};

const STUDENTS: [&str; 7] = ["Ada", "Bela", "Chidi", "Dana", "Emil", "Farah", "Goro"];
const WORKSHOPS: [&str; 3] = ["pottery", "robotics", "choir"];

/// Infinity forbids a pair.
const FORBIDDEN: f64 = f64::INFINITY;

fn main() -> quotamatch::Result<()> {
    // Each student's rank of each workshop.
    let ranks = array![
        [1.0, 2.0, 3.0],
        [1.0, 3.0, 2.0],
        [1.0, FORBIDDEN, FORBIDDEN],
        [2.0, 1.0, 3.0],
        [1.0, 2.0, FORBIDDEN],
        [3.0, 1.0, 2.0],
        [1.0, FORBIDDEN, 3.0],
    ];
    let problem = Problem {
        costs: &Dense(ranks.view()),
        lower: &[1, 1, 2],
        upper: &[3, 3, 4],
        maximize: false,
        reject: None,
    };
    let (settings, mut labels) = (Settings::default(), [0; STUDENTS.len()]);
    let solution = solve(&problem, &settings, &mut labels)?;

    for (student, label) in STUDENTS.iter().zip(labels) {
        println!("{student:>8}: {}", WORKSHOPS[label as usize]);
    }
    println!("The ranks add up to {}.", solution.total);

    // A positive price marks a maximum that binds, and a negative one a minimum.
    for (j, workshop) in WORKSHOPS.iter().enumerate() {
        println!("{workshop:>8}: {} students, price {}", solution.counts[j], solution.prices[j]);
    }

    // `verify` accepts labels from any origin.
    assert_eq!(verify(&problem, &labels, settings.runtime)?, Verdict::Optimal);
    let verdict = verify(&problem, &[2, 0, 0, 1, 0, 1, 2], settings.runtime)?;
    if let Some(violation) = verdict.describe(&quotamatch::Positions) {
        println!("In a manual assignment, {violation}.");
    }
    Ok(())
}
