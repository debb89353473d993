//! All of the crate's tests.

mod aliasing;
