//! Very large, very small and oddly aligned operands.

mod alignment;
mod counting;
mod huge;
mod layout;
mod limits;
mod sorting;
mod wide_offsets;
