//! Reading and writing rows by index, on the device or across PCIe.
//!
//! `row_copy`, `hot_rows` and `table` have no API of their own. The others are built on them.

pub(crate) mod cached;
pub(crate) mod gather;
pub(crate) mod quantised;
pub(crate) mod scatter;

mod columns;
mod exchange;
pub(crate) mod gather_or;
mod gather_scaled;
pub(crate) mod hot_rows;
mod pageable;
pub(crate) mod row_copy;
pub(crate) mod table;
pub(crate) mod take_along;
