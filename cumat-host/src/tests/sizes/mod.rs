//! Very large, very small and oddly aligned operands.

mod alignment;
mod huge;
mod layout;
mod limits;
mod wide_offsets;
