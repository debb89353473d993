//! A tensor as a matrix of *lines*: one row for each run of elements along a dimension.
//!
//! The rows are in the row-major order of the other dimensions.

use candle_core::{DType, Device, Tensor};
use cumat::{Layout, Order};

use crate::error::{Result, refuse};

/// candle's CUDA kernels count and address elements in 32 bits.
const MAX_FOR_CANDLES_KERNELS: usize = 1 << 31;

/// The lines along `dim` as a matrix, if the strides allow that. One past the last, each element is a line.
pub(super) fn fold(layout: &candle_core::Layout, dim: usize) -> Option<Layout> {
    let (dims, strides) = (layout.dims(), layout.stride());
    let ((outer, inner), len) = (around(dims, dim), dims.get(dim).map_or(1, |&len| len));
    let (shape, offset) = ((outer.saturating_mul(inner), len), layout.start_offset());
    if dims.contains(&0) {
        return Layout::contiguous(Order::RowMajor, shape).ok();
    }
    let (mut rows, mut row_stride) = (1usize, None::<usize>);
    for other in (0..dims.len()).rev().filter(|&other| other != dim && dims[other] > 1) {
        if row_stride.get_or_insert(strides[other]).checked_mul(rows)? != strides[other] {
            return None;
        }
        rows = rows.checked_mul(dims[other])?;
    }
    // `Layout::new` refuses lines that overlap, as those of a broadcast do.
    if len == 1 || strides[dim] == 1 {
        let by_rows = Layout::new(Order::RowMajor, offset, shape, row_stride.unwrap_or(len));
        return by_rows.ok();
    }
    let has_adjacent_rows = row_stride.is_none_or(|stride| stride == 1);
    Layout::new(Order::ColMajor, offset, shape, strides[dim]).ok().filter(|_| has_adjacent_rows)
}

/// The products of the dimensions before and after `dim`.
pub(crate) fn around(dims: &[usize], dim: usize) -> (usize, usize) {
    (product(&dims[..dim]), product(dims.get(dim + 1..).unwrap_or(&[])))
}

/// It saturates, which the other dimensions of an empty tensor can make it do.
pub(crate) fn product(dims: &[usize]) -> usize {
    dims.iter().fold(1, |product, &len| product.saturating_mul(len))
}

/// Whether even a contiguous tensor has no matrix of lines along `dim`. Operations transpose those.
pub(crate) fn is_in_the_middle(dims: &[usize], dim: usize) -> bool {
    let (outer, inner) = around(dims, dim);
    outer > 1 && inner > 1
}

/// candle's `contiguous`, but an error where its kernel is missing or would go wrong.
pub(crate) fn contiguous(tensor: &Tensor) -> Result<Tensor> {
    if !tensor.is_contiguous() {
        check_candle_can_copy(tensor)?;
    }
    Ok(tensor.contiguous()?)
}

/// The same for `to_dtype`.
pub(crate) fn converted(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() != dtype {
        // candle's kernels cannot be launched on nothing.
        if tensor.elem_count() == 0 {
            return Ok(Tensor::zeros(tensor.shape(), dtype, tensor.device())?);
        }
        check_candle_can_copy(tensor)?;
    }
    Ok(tensor.to_dtype(dtype)?)
}

fn check_candle_can_copy(tensor: &Tensor) -> Result<()> {
    let (dims, dtype) = (tensor.dims(), tensor.dtype());
    if !tensor.device().is_cuda() || dims.contains(&0) {
        return Ok(());
    }
    if matches!(dtype, DType::I16 | DType::I32) {
        refuse!("a tensor needs a copy, which candle cannot make of {dtype:?} on a GPU; use I64");
    }
    let reach = |(len, stride): (&usize, &usize)| (len - 1).saturating_mul(*stride);
    let span = dims.iter().zip(tensor.stride()).map(reach).fold(1, usize::saturating_add);
    check_candle_can_count(tensor.device(), span.max(product(dims)))
}

/// All elements in row-major order, in one dimension.
pub(crate) fn flat(tensor: &Tensor) -> Result<Tensor> {
    if tensor.rank() == 1 {
        return Ok(tensor.clone());
    }
    Ok(contiguous(tensor)?.flatten_all()?)
}

/// To be called before one of candle's own kernels gets this many elements.
pub(crate) fn check_candle_can_count(device: &Device, elements: usize) -> Result<()> {
    if device.is_cuda() && elements > MAX_FOR_CANDLES_KERNELS {
        refuse!(
            "one of candle's kernels would have to cover {elements} elements, and is only right for \
             {MAX_FOR_CANDLES_KERNELS}; split the tensor"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(dims: &[usize], strides: &[usize], dim: usize) -> Option<(Order, usize)> {
        let layout = fold(&candle_core::Layout::new(dims.into(), strides.into(), 5), dim)?;
        assert_eq!(layout.offset(), 5);
        Some((layout.order(), layout.leading_dim()))
    }

    #[test]
    fn evenly_spaced_lines_need_no_copy() {
        assert_eq!(folded(&[2, 3, 4], &[12, 4, 1], 2), Some((Order::RowMajor, 4)));
        assert_eq!(folded(&[2, 3, 4], &[12, 4, 1], 0), Some((Order::ColMajor, 12)));
        // The last position of a sequence, a transpose, and one column.
        assert_eq!(folded(&[2, 1, 4], &[28, 4, 1], 2), Some((Order::RowMajor, 28)));
        assert_eq!(folded(&[4, 3], &[1, 4], 1), Some((Order::ColMajor, 4)));
        assert_eq!(folded(&[2, 3], &[12, 4], 2), Some((Order::RowMajor, 4)));
        assert_eq!(folded(&[3], &[7], 0), Some((Order::ColMajor, 7)));
    }

    #[test]
    fn uneven_or_overlapping_lines_do_not_fold() {
        assert_eq!(folded(&[2, 3, 4], &[12, 4, 1], 1), None);
        assert_eq!(folded(&[2, 3, 4], &[20, 4, 1], 2), None);
        assert_eq!(folded(&[3, 4], &[0, 1], 1), None);
        assert_eq!(folded(&[3, 4], &[1, 0], 1), None);
        assert_eq!(folded(&[3, 4], &[2, 1], 1), None);
        assert_eq!(folded(&[3, 4], &[16, 2], 1), None);
    }
}
