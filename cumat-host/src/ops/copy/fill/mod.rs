//! Setting every element to one value.

pub(crate) mod cpu;
pub(crate) mod plan;

use bytemuck::Pod;

use crate::base::{Region, Result, Shape};
use crate::matrix::storage::StorageMut;
use crate::matrix::{Matrix, MatrixBase};
use crate::ops::copy;
use crate::runtime::{Call, Output, Steps, Stream};

impl<T: Pod> Matrix<T> {
    /// A row-major matrix of zeros. `home` is a device or one of its streams.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn zeros(home: &impl AsRef<Stream>, shape: Shape) -> Result<Self> {
        const OPERATION: &str = "Matrix::zeros";
        // As bytes, because one element may be larger than the stack. The CPU's new memory is zero.
        let clear = &mut |dst: Output| {
            dst.stream.gpu().map_or(Ok(()), |_| fill(OPERATION, dst.into_bytes(), &[0]))
        };
        // SAFETY: every byte is zero after that.
        unsafe { Self::build(OPERATION, home.as_ref(), shape, clear) }
    }
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Sets every element to `value`.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let mut matrix = Matrix::zeros(&Device::cuda_or_cpu()?, (2, 3))?;
    /// matrix.col_mut(1)?.fill(7)?;
    /// assert_eq!(matrix.to_vec()?, [0, 7, 0, 0, 7, 0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device has failed.
    #[doc(alias("fill_", "full"))]
    pub fn fill(&mut self, value: T) -> Result<()> {
        fill("fill", self.output(), bytemuck::bytes_of(&value))
    }
}

/// `value` is one item.
pub(crate) fn fill(operation: &'static str, dst: Output, value: &[u8]) -> Result<()> {
    assert_eq!(value.len() as u64, dst.region.item_bytes);
    let (mut call, dst) = Call::writing(operation, dst);
    if dst.is_empty() {
        return Ok(());
    }
    let pattern = plan::pattern(dst, value);
    if pattern.is_some() || call.stream.gpu().is_none() {
        let plan = |steps: &mut Steps| plan::fill(steps, dst, pattern.unwrap_or_default());
        // SAFETY: both write only the items of `dst`.
        return unsafe { call.run(plan, || cpu::fill(dst, value)) };
    }
    // Any other item is uploaded, and copied from there with strides of zero.
    let item = Matrix::constant(operation, call.stream, value)?;
    let address = call.read(item.input())?.address;
    let everywhere = Region { address, row_stride: 0, col_stride: 0, on_host: false, ..dst };
    // SAFETY: the source is that one item.
    unsafe { call.run_on_gpu(|steps| copy::plan::copy(steps, everywhere, dst)) }
}
