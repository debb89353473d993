//! The checks that most operations make.

use std::fmt;

use super::{Error, Result, Shape};

#[inline]
pub(crate) fn check_shape(
    operation: &'static str,
    operand: impl fmt::Display,
    expected: Shape,
    found: Shape,
) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(Error::ShapeMismatch { operation, operand: operand.to_string(), expected, found })
}

#[inline]
pub(crate) fn check_len(
    operation: &'static str,
    what: impl fmt::Display,
    expected: usize,
    found: usize,
) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(Error::LengthMismatch { operation, what: what.to_string(), expected, found })
}

pub(crate) fn check_limit(
    operation: &'static str,
    what: &'static str,
    limit: usize,
    found: usize,
) -> Result<()> {
    if found <= limit { Ok(()) } else { Err(Error::TooMany { operation, what, limit, found }) }
}
