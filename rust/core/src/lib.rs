//! Exact assignment of rows to categories under quotas.
//!
//! [`solve()`] labels each of N rows with one of k categories, at the least total cost that keeps
//! every category's count within its limits. It also returns one price per category, which proves
//! the labels optimal. [`verify()`] checks labels from anywhere, and [`one_to_one()`] solves the
//! classic assignment problem. Costs come from a [`Source`], such as a [`Dense`] view of an
//! [`ndarray`] matrix or a [`Sparse`] one.
//!
//! ```
//! use ndarray::array;
//! use quotamatch::{Dense, Problem, Settings, Verdict, solve, verify};
//!
//! // Three rows prefer the first category, which takes two. Infinity forbids a pair.
//! let costs = array![[1.0, 2.0], [1.0, 5.0], [2.0, f64::INFINITY], [4.0, 3.0]];
//! let source = Dense(costs.view());
//! let (problem, settings) = (Problem::new(&source, &[2, 2]), Settings::default());
//!
//! let mut labels = [0; 4];
//! let solution = solve(&problem, &settings, &mut labels)?;
//! assert_eq!((labels, solution.total), ([1, 0, 0, 1], 8.0));
//! assert_eq!(verify(&problem, &labels, settings.runtime)?, Verdict::Optimal);
//! # Ok::<(), quotamatch::Error>(())
//! ```

mod api;
mod candidates;
mod certificate;
mod dense;
pub mod distributed;
mod error;
mod flow;
pub mod kmeans;
mod model;
pub mod network;
mod numeric;
pub mod paper;
pub mod posterior;
mod runtime;
mod screening;
mod simd;
mod source;
mod spatial;
mod strategy;
#[cfg(test)]
mod testing;
pub mod transport;
mod verify;

pub use api::batch::solve_batch;
pub use api::one_to_one::{match_points, one_to_one};
pub use api::solve::{solve, solve_with_costs};
pub use error::{
    Axis, Conflict, Error, IndexSet, Infeasibility, Limit, NameFormatter, Parameter, Positions,
    Result,
};
pub use model::problem::{Method, Problem, Settings, Solution, check_category_count};
pub use model::stats::{Phase, SolveStats, Strategy};
pub use model::tuning::Tuning;
pub use runtime::Runtime;
pub use source::{Dense, Element, Metric, Pairwise, Points, RowSelection, Source, Sparse, density};
pub use verify::{Move, Verdict, verify};
