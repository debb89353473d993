//! Many views of another library's memory, for the cost of one.

use bytemuck::Pod;

use super::kinds::{Foreign, ForeignMut};
use super::lease::Lease;
use super::{ForeignView, ForeignViewMut};
use crate::base::{Layout, Result};
use crate::runtime::Stream;
use crate::runtime::gpu::Ticket;

/// A point in another library's stream, from which any number of its buffers can be viewed with no call to the driver.
///
/// [`ForeignView::from_raw_parts`] asks the driver where each buffer is, and records an event for it. That takes about as
/// long as a launch. A bridge that imports all operands of each call should use this instead.
///
/// ```
/// # use cumat::{Device, Imports, Layout, Order};
/// let (terms, mut sums) = ([1, 2, 3], [0; 3]);
/// let (imports, row) = (Imports::new(&Device::cpu())?, Layout::contiguous(Order::RowMajor, (1, 3))?);
/// // SAFETY: each array holds the layout, and is left alone until its view is dropped.
/// unsafe {
///     let (terms, mut sums) = (imports.view(terms.as_ptr(), row)?, imports.view_mut(sums.as_mut_ptr(), row)?);
///     terms.prefix_sum_into(cumat::Scan::along_rows(), &mut sums)?;
/// }
/// assert_eq!(sums, [1, 3, 6]);
/// # Ok::<(), cumat::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Imports {
    pub(super) owner: Stream,
    /// It stands for the owner's work so far. There is none on the CPU, or during a capture.
    pub(super) ready: Option<Ticket>,
}

impl Imports {
    /// Every use of the views will follow the work that is now on `owner`.
    ///
    /// # Errors
    /// If `owner` takes no work from this thread, or the device has failed.
    pub fn new(owner: &impl AsRef<Stream>) -> Result<Self> {
        let owner = owner.as_ref().clone();
        let ready = owner.gpu().map_or(Ok(None), |gpu| gpu.mark_if_running(owner.id()));
        Ok(Self { ready: ready.map_err(|fault| fault.during("Imports::new"))?, owner })
    }

    /// Like [`ForeignView::from_raw_parts`] on the owner's stream.
    ///
    /// # Safety
    /// As for that function, had it been called in place of [`new`](Self::new). If the view is used on the owner's stream alone,
    /// it may count as called now, so one `Imports` can serve all such calls. On a GPU, the elements are in its own memory,
    /// which is not checked.
    ///
    /// # Errors
    /// If the layout overflows the address space. Unless it is empty, also if `pointer` is null or misaligned.
    pub unsafe fn view<T: Pod>(&self, pointer: *const T, layout: Layout) -> Result<ForeignView<T>> {
        // SAFETY: the caller vouches for the memory.
        let lease = unsafe { Lease::among("Imports::view", self, pointer, layout) }?;
        Ok(ForeignView::new(Foreign::new(lease), layout))
    }

    /// Like [`view`](Self::view), for a view that can be written.
    ///
    /// # Safety
    /// As for `view`, and for [`ForeignViewMut::from_raw_parts`].
    ///
    /// # Errors
    /// As for `view`.
    pub unsafe fn view_mut<T: Pod>(
        &self,
        pointer: *mut T,
        layout: Layout,
    ) -> Result<ForeignViewMut<T>> {
        // SAFETY: the caller vouches for the memory.
        let lease = unsafe { Lease::among("Imports::view_mut", self, pointer, layout) }?;
        Ok(ForeignViewMut::new(ForeignMut::new(lease), layout))
    }
}
