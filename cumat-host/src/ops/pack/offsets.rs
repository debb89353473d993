//! Where parts lie in a packed buffer. Users store such buffers, so this rule never changes.

use std::ops::Range;

use crate::base::limits::MAX_PARTS;
use crate::base::{Error, Layout, Order, Result, Shape, check_limit};

/// Where the parts of a [`PackPlan`](crate::PackPlan) may begin, counted from the buffer's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Align {
    bytes: Option<usize>,
}

impl Align {
    /// At any element, which leaves no gaps.
    pub const NONE: Self = Self { bytes: None };

    /// At an element whose offset is a multiple of `bytes`. A plan accepts only a power of two that
    /// is at least one element.
    pub const fn bytes(bytes: usize) -> Self {
        Self { bytes: Some(bytes) }
    }

    /// The alignment in elements.
    fn elements(self, operation: &'static str, element_bytes: usize) -> Result<usize> {
        match self.bytes {
            None => Ok(1),
            Some(bytes) if bytes.is_power_of_two() && bytes >= element_bytes => {
                Ok(bytes >> element_bytes.trailing_zeros().min(bytes.trailing_zeros()))
            }
            Some(bytes) => Err(Error::layout(
                operation,
                format_args!(
                    "an alignment of {bytes} bytes must be a power of two, \
                     and at least one element ({element_bytes} bytes)"
                ),
            )),
        }
    }
}

/// Each part begins at the previous end, rounded up to the alignment.
pub(super) fn aligned_ranges(
    operation: &'static str,
    shapes: &[Shape],
    align: Align,
    element_bytes: usize,
) -> Result<Vec<Range<usize>>> {
    check_limit(operation, "parts", MAX_PARTS, shapes.len())?;
    let align = align.elements(operation, element_bytes)?;
    let mut end = 0usize;
    let place = |(number, &shape): (usize, &Shape)| {
        let len = Layout::dense(operation, Order::RowMajor, shape)?.len();
        let start = end.checked_next_multiple_of(align);
        let range =
            start.and_then(|start| Some(start..start.checked_add(len)?)).ok_or_else(|| {
                Error::layout(
                    operation,
                    format_args!("part {number} must end within {} elements", usize::MAX),
                )
            })?;
        end = range.end;
        Ok(range)
    };
    shapes.iter().enumerate().map(place).collect()
}

pub(super) fn check_ascending(operation: &'static str, ranges: &[Range<usize>]) -> Result<()> {
    check_limit(operation, "parts", MAX_PARTS, ranges.len())?;
    let mut previous_end = 0;
    for (number, &Range { start, end }) in ranges.iter().enumerate() {
        if start < previous_end || end < start {
            let reason = format!(
                "part {number} is {start}..{end}, but must begin at {previous_end} or later, \
                 and not end before it begins"
            );
            return Err(Error::layout(operation, reason));
        }
        previous_end = end;
    }
    Ok(())
}
