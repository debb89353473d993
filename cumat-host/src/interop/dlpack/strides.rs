//! From a tensor's shape and strides to a layout.

use crate::base::{Error, Layout, Order, Result};

/// `shape` is not empty, and `strides` has as many entries. Without them it is dense and row-major.
/// All dimensions but the last fold into rows, so a tensor of one dimension is one row.
pub(crate) fn to_layout(
    operation: &'static str,
    shape: &[i64],
    strides: Option<&[i64]>,
) -> Result<Layout> {
    let refuse = |reason| Error::layout(operation, format_args!("the shape {shape:?} is {reason}"));
    if shape.iter().any(|&len| len < 0) {
        return Err(refuse("negative"));
    }
    let (leading, last) = shape.split_at(shape.len() - 1);
    let count = |lens: &[i64]| match lens.contains(&0) {
        true => Some(0),
        false => {
            lens.iter().try_fold(1usize, |count, &len| count.checked_mul(len.try_into().ok()?))
        }
    };
    let (rows, cols) = count(leading).zip(count(last)).ok_or_else(|| refuse("too large"))?;
    let Some(strides) = strides.filter(|_| rows > 0 && cols > 0) else {
        return Layout::dense(operation, Order::RowMajor, (rows, cols));
    };
    let (row_stride, col_stride) = (row_stride(leading, strides), strides[leading.len()]);
    let row_stride = row_stride.ok_or_else(|| {
        let reason = format_args!(
            "the rows of shape {shape:?} with strides {strides:?} are not evenly spaced; \
             make the tensor contiguous"
        );
        Error::layout(operation, reason)
    })?;
    let by_rows = leading_dim((rows, row_stride), (cols, col_stride)).zip(Some(Order::RowMajor));
    let by_cols = leading_dim((cols, col_stride), (rows, row_stride)).zip(Some(Order::ColMajor));
    let layout = by_rows.or(by_cols).map(|(lead, order)| Layout::new(order, 0, (rows, cols), lead));
    layout.and_then(Result::ok).ok_or_else(|| {
        let reason = format_args!(
            "shape {shape:?} with strides {strides:?} is not a matrix: one stride must be 1, and \
             the other must cover a line within the address space; make the tensor contiguous"
        );
        Error::layout(operation, reason)
    })
}

/// The distance between rows, if each leading dimension steps over all of the next.
fn row_stride(leading: &[i64], strides: &[i64]) -> Option<i64> {
    let mut axes = leading.iter().copied().zip(strides.iter().copied()).rev().filter(|it| it.0 > 1);
    let Some(innermost) = axes.next() else { return Some(1) };
    let steps_over = |(len, stride): (i64, i64), outer: (i64, i64)| {
        (len.checked_mul(stride) == Some(outer.1)).then_some(outer)
    };
    axes.try_fold(innermost, steps_over).map(|_| innermost.1)
}

/// Takes the length and stride of each axis. The stride of an axis with one entry means nothing.
fn leading_dim((lines, between): (usize, i64), (line, within): (usize, i64)) -> Option<usize> {
    let lead = if lines == 1 { line } else { usize::try_from(between).ok()? };
    ((line == 1 || within == 1) && lead >= line).then_some(lead)
}
