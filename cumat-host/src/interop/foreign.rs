//! Views of memory that belongs to another library.

use bytemuck::Pod;

use super::kinds::{Foreign, ForeignMut};
use super::lease::Lease;
use crate::base::{Layout, Result};
use crate::matrix::MatrixBase;
use crate::runtime::Stream;

/// A read-only view of another library's memory, and an operand like any other.
///
/// It is made on the *owner's stream*, which is also its home. Every use of it, on any stream,
/// follows the work that was on the owner's stream when it was made. Dropping it makes later work
/// on the owner's stream follow every such use.
pub type ForeignView<T> = MatrixBase<T, Foreign>;

/// Like [`ForeignView`], but it can be written.
pub type ForeignViewMut<T> = MatrixBase<T, ForeignMut>;

impl<T: Pod> ForeignView<T> {
    /// Views the elements that `layout` describes in the flat buffer at `pointer`, with no copy.
    /// `owner` is the stream on which the owner uses them, usually an [adopted](Stream::adopt) one.
    /// Neither this call nor the drop blocks, unless the view is the last thing on its device.
    ///
    /// Page-locked host memory is treated as a [`HostMatrix`](crate::HostMatrix) is. While `owner` is
    /// being captured into a CUDA graph, the memory may be some that the capture has allocated.
    ///
    /// ```
    /// # use cumat::{Device, ForeignView, Layout, Order};
    /// let values = [1, 2, 0, 3, 4];
    /// let layout = Layout::new(Order::RowMajor, 0, (2, 2), 3)?;
    /// // SAFETY: the array holds the layout, outlives the view, and is not written.
    /// let view = unsafe { ForeignView::from_raw_parts(&Device::cpu(), values.as_ptr(), layout) }?;
    /// assert_eq!(view.gather_rows(&[1, 0])?.to_vec()?, [3, 4, 1, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Safety
    /// - The elements lie in one allocation that the device can read, and are initialised once the
    ///   work now on `owner` is done. No other stream has writes to them pending.
    /// - Until the view is dropped, nothing frees or writes them. cumat tracks each import apart,
    ///   so that includes a [`ForeignViewMut`] or a cumat matrix over the same elements.
    /// - After the drop, cumat's work may still be running. A write or a free, or an import that
    ///   writes, must be ordered after `owner`, or follow a
    ///   [`Device::synchronize`](crate::Device::synchronize) that succeeds. Once the device has
    ///   failed, cumat can order nothing, and the caller must wait for the GPU by other means.
    /// - A view that is leaked, as by `mem::forget`, orders nothing. Then only
    ///   `Device::synchronize` ends cumat's use of the elements.
    ///
    /// # Errors
    /// If the layout overflows the address space. Unless it is empty, also if `pointer` is null or
    /// misaligned, or the GPU cannot reach the first or the last element.
    pub unsafe fn from_raw_parts(
        owner: &impl AsRef<Stream>,
        pointer: *const T,
        layout: Layout,
    ) -> Result<Self> {
        const OPERATION: &str = "ForeignView::from_raw_parts";
        // SAFETY: the memory holds the layout and outlives the view, and nothing writes it meanwhile.
        let lease = unsafe { Lease::new(OPERATION, owner.as_ref(), pointer, layout) }?;
        Ok(Self::new(Foreign::new(lease), layout))
    }
}

impl<T: Pod> ForeignViewMut<T> {
    /// Like [`ForeignView::from_raw_parts`], for a view that can be written.
    ///
    /// ```
    /// # use cumat::{Device, ForeignViewMut, Layout, Order};
    /// let (device, mut values) = (Device::cpu(), [0; 5]);
    /// let layout = Layout::new(Order::ColMajor, 0, (2, 2), 3)?;
    /// // SAFETY: the array holds the layout, and is left alone until the view is dropped.
    /// unsafe { ForeignViewMut::from_raw_parts(&device, values.as_mut_ptr(), layout) }?.fill(7)?;
    /// assert_eq!(values, [7, 7, 0, 7, 7]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Safety
    /// As for [`ForeignView::from_raw_parts`], and the device can write the elements. What that
    /// says of others' writes holds for their reads too, so no other live import shares an element.
    ///
    /// # Errors
    /// As for [`ForeignView::from_raw_parts`].
    pub unsafe fn from_raw_parts(
        owner: &impl AsRef<Stream>,
        pointer: *mut T,
        layout: Layout,
    ) -> Result<Self> {
        const OPERATION: &str = "ForeignViewMut::from_raw_parts";
        // SAFETY: the memory holds the layout and outlives the view, and nothing else uses it meanwhile.
        let lease = unsafe { Lease::new(OPERATION, owner.as_ref(), pointer, layout) }?;
        Ok(Self::new(ForeignMut::new(lease), layout))
    }
}
