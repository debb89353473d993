//! Repeatable sums of groups of rows: pooled gathers, scatter-adds and gradients.
//!
//! `segment` has no API of its own. The others are built on it.

pub(crate) mod pool;
pub(crate) mod scatter_add;
pub(crate) mod scatter_reduce;

pub(crate) mod gradient;
