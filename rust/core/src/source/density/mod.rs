//! Scores computed from observations as the solver reads them, so that no N x k matrix exists.
//!
//! Rows are evaluated eight at a time, one per vector lane. No operation combines lanes, so the
//! scores of a row are bit-identical in every block that contains it.
//!
//! ```
//! use ndarray::array;
//! use quotamatch::density::{Densities, Density};
//! use quotamatch::{Dense, RowSelection, Source};
//!
//! let densities = Densities::new([
//!     Density::Laplace { loc: 0.0, scale: 0.5 },
//!     Density::Exponential { loc: 0.0, scale: 1.0 },
//! ])?;
//! let x = array![[3.0], [-1.0]];
//! let scores = densities.bind_observations(Dense(x.view()))?;
//!
//! let mut block = [0.0; 4];
//! scores.read_rows(RowSelection::Range(0..2), &mut block, 2)?;
//! assert_eq!(block, [-6.0, -3.0, -2.0, f64::NEG_INFINITY]);
//! # Ok::<(), quotamatch::Error>(())
//! ```

mod counts;
mod densities;
mod family;
mod gaussian;
mod location_scale;
mod logarithmic;
mod materialize;
mod packed;
mod panel;
mod special;
#[cfg(test)]
mod tests;

pub use densities::{Densities, LogDensities};
pub use family::Density;
pub use materialize::materialize_matrix;
