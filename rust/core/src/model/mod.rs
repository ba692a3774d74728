//! The problem, the options and the solution, in the caller's form and in the solver's.

pub(crate) mod bounds;
pub(crate) mod chosen_costs;
pub(crate) mod context;
pub(crate) mod cost_matrix;
pub(crate) mod problem;
pub(crate) mod stats;
pub(crate) mod tuning;
