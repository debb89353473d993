//! Very large, very small and oddly aligned operands.

mod alignment;
mod counting;
#[cfg(target_os = "linux")]
mod early_errors;
mod huge;
mod layout;
mod limits;
mod sorting;
mod wide_offsets;
