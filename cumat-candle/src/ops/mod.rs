//! The operations behind [`CumatOps`](crate::CumatOps), each with its options and its gradient.

pub(crate) mod add;
pub(crate) mod bags;
pub(crate) mod draw;
pub(crate) mod embedding;
pub(crate) mod experts;
mod gather;
pub(crate) mod nonzero;
pub(crate) mod order;
pub(crate) mod scan;
pub(crate) mod unique;

use crate::error::{Result, refuse};

/// Positions and counts are `u32`, as candle's own are. The largest is left free, as its padding.
fn check_fits_u32(what: &str, count: usize) -> Result<()> {
    if count >= u32::MAX as usize {
        refuse!("there are {count} {what}, which is too many to number in U32; split the tensor");
    }
    Ok(())
}
