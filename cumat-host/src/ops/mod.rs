//! The operations, in families. Imports among those go one way, in the order that `.ci/layers` lists.
//!
//! An operation is a folder: its API and checks in `mod.rs`, its steps on a GPU and their tuning in
//! `plan.rs`, and its code for the CPU device in `cpu.rs`. One that gives its family its name is the
//! family's own folder.

// The reference lists methods in the order of their modules, so the most used come first.
pub(crate) mod reduce;
pub(crate) mod rows;
pub(crate) mod scan;
pub(crate) mod sort;
pub(crate) mod sums;

pub(crate) mod bags;
pub(crate) mod copy;
pub(crate) mod experts;
pub(crate) mod pack;
pub(crate) mod sampling;
