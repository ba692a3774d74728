//! The public entry points.

pub(crate) mod batch;
pub(crate) mod one_to_one;
pub(crate) mod solve;
