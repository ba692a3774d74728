//! Python bindings: conversion of arrays and errors, and signal handling.
//! The algorithms are in the core crate.

mod arrays;
mod batch;
mod costs;
mod density;
mod detach;
mod distributed;
mod errors;
mod kmeans;
mod model;
mod network;
mod one_to_one;
mod pairwise;
mod paper;
mod posterior;
mod solve;
mod stats;
mod transport;

/// The Rust core. Arguments are positional, already coerced, and borrowed without a copy.
#[pyo3::pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::density::{Densities, Density};
    #[pymodule_export]
    use crate::distributed::{Chunk, ChunkedProblem, merge_responses};
    #[pymodule_export]
    use crate::errors::{InexactInteger, InfeasibleError};
    #[pymodule_export]
    use crate::kmeans::{Distances, LloydResult};
    #[pymodule_export]
    use crate::model::{Solution, Verification};
    #[pymodule_export]
    use crate::network::solve_each;
    #[pymodule_export]
    use crate::one_to_one::{BatchMatching, linear_sum_assignment, linear_sum_assignment_batch};
    #[pymodule_export]
    use crate::pairwise::PairwiseMatrix;
    #[pymodule_export]
    use crate::paper::{GraphSolution, compute_degrees, sample_graph, solve_graph};
    #[pymodule_export]
    use crate::posterior::{compute_posterior, sample_posterior};
    #[pymodule_export]
    use crate::solve::{BatchSolution, solve, solve_batch, verify};
    #[pymodule_export]
    use crate::stats::{BatchStats, SolveStats};
    #[pymodule_export]
    use crate::transport::{
        TransportSolution, find_row_values, round_to_labels, solve_transport, sum_weights,
    };

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
