//! Loads and stores of sums.

mod slot;

pub(crate) use slot::{load_sums, store_sums};
