//! Adding rows by index, in a fixed order.

use super::scan::Summable;
use super::segment::{self, Finish, GroupSum};
use crate::base::limits::MAX_ADDED_ROWS;
use crate::base::number::ElementType;
use crate::base::{Result, check_limit};
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::storage::StorageMut;
use crate::matrix::{AsView, MatrixBase, input};
use crate::runtime::{Call, Input, Output, Steps};

impl<T: Summable, S: StorageMut> MatrixBase<T, S> {
    /// Adds `scale` times row `i` of `src` to row `indices[i]`. With minus the learning rate as the
    /// scale, this is a step of sparse SGD. A [`Lenient`](crate::Lenient) index that is out of range
    /// is skipped.
    ///
    /// The rows for one destination are summed in a fixed order, and the sum is scaled and added
    /// once. So the same input gives the same bits on the same kind of device, and `f16` and `bf16`
    /// are summed in `f32` and rounded once. It stays fast when one row gets many updates.
    ///
    /// Scratch memory is 31 bytes for each index, and a sixtieth of `src` (for 2-byte elements, a
    /// thirtieth). The size of this matrix does not count.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut table = Matrix::from_slice(&device, (3, 1), &[10.0f32, 20.0, 30.0])?;
    /// let gradient = Matrix::from_slice(&device, (3, 1), &[2.0, 4.0, 6.0])?;
    /// table.scatter_add_rows(&[2, 0, 2], &gradient, -0.5)?;
    /// assert_eq!(table.to_vec()?, [8.0, 20.0, 26.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range, there are more than 2^31, `src` has the wrong shape, devices
    /// differ, or there is no memory for the scratch.
    pub fn scatter_add_rows(
        &mut self,
        indices: &(impl AsIndices + ?Sized),
        src: &impl AsView<T>,
        scale: T::Accumulator,
    ) -> Result<()> {
        let mut bits = [0; 8];
        bits[..size_of_val(&scale)].copy_from_slice(bytemuck::bytes_of(&scale));
        let (indices, scale) = (IndexSource::of(indices), u64::from_le_bytes(bits));
        scatter_add(T::TYPE, scale, indices, input(src), self.output())
    }
}

/// `items` names the items of both, and `scale` has the bits of their accumulator.
fn scatter_add(
    items: ElementType,
    scale: u64,
    indices: IndexSource,
    src: Input,
    dst: Output,
) -> Result<()> {
    let ((rows, cols), len) = (dst.shape(), indices.len());
    let (mut call, dst) = Call::writing("scatter_add_rows", dst);
    let src = call.read(src)?;
    call.check_shape("the source", (len, cols), src)?;
    check_limit(call.operation, "indices", MAX_ADDED_ROWS, len)?;
    let indices = indices.check(&call, rows)?;
    if len == 0 {
        return Ok(());
    }
    let (keys, len) = (indices.read_in(&mut call)?, len as u32);
    let sum = GroupSum { items, finish: Finish::Add(scale), src, weights: None, dst };
    let plan = |steps: &mut Steps| {
        let groups = segment::plan::group_by(steps, keys, len);
        segment::plan::sum(steps, &sum, &groups);
    };
    // SAFETY: the source has a row for each key, and grouping leaves out the keys that are no row.
    unsafe {
        call.run(plan, || {
            segment::cpu::with_groups(&keys, len, |groups| segment::cpu::sum(&sum, groups))
        })
    }
}
