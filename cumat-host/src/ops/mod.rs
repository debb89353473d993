//! The operations, each in a folder: its API and checks in `mod.rs`, its steps on a GPU and their
//! tuning in `plan.rs`, and its code for the CPU device in `cpu.rs`.
//!
//! `hot_rows`, `parts`, `row_copy` and `segment` have no API of their own. Other operations are
//! built on them.

// The reference lists methods in the order of their modules, so the most used come first.
pub(crate) mod gather;
pub(crate) mod pool;
pub(crate) mod scan;
pub(crate) mod scatter;
pub(crate) mod scatter_add;
pub(crate) mod sort;
pub(crate) mod top_k;
pub(crate) mod unique;

pub(crate) mod arange;
pub(crate) mod bags;
pub(crate) mod bincount;
pub(crate) mod cast;
mod columns;
pub(crate) mod combine;
pub(crate) mod concat;
pub(crate) mod copy;
pub(crate) mod dispatch;
pub(crate) mod draw;
mod exchange;
pub(crate) mod fill;
mod flatten;
mod format;
pub(crate) mod gather_or;
pub(crate) mod gradient;
pub(crate) mod group_by;
pub(crate) mod hot_rows;
pub(crate) mod nonzero;
pub(crate) mod pack;
mod pageable;
pub(crate) mod parts;
pub(crate) mod ragged;
pub(crate) mod random;
pub(crate) mod row_copy;
pub(crate) mod sample;
pub(crate) mod search;
pub(crate) mod segment;
mod snapshot;
pub(crate) mod take_along;
mod to_device;
pub(crate) mod transfer;
