//! A stable radix sort of a list's positions by their entries, which other plans build on.

mod plan;

pub(crate) use plan::positions;
