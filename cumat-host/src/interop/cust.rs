//! Views of the buffers of rust-cuda's `cust`.

use std::ptr::null_mut;

use bytemuck::Pod;
use cust::memory::{DeviceCopy, DeviceSlice};

use super::kinds::{Foreign, ForeignMut};
use super::lease::Lease;
use super::{ForeignView, ForeignViewMut};
use crate::base::{Error, Layout, Result, Shape, pointer};
use crate::matrix::{View, ViewMut, check_values};
use crate::runtime::Stream;

impl<T: Pod + DeviceCopy> View<'_, T> {
    /// Calls `body` with a row-major view of a cust `DeviceBuffer` or `DeviceSlice`, with no copy.
    /// `home` is a GPU or one of its streams, and becomes the view's home.
    ///
    /// cumat's work on the view follows cust's own blocking copies, and is done when this returns,
    /// even if `body` panics. The view is lent to a closure because a view that was returned could
    /// be leaked, and its work would then outlive the borrow. cust's asynchronous copies and launches
    /// are `unsafe`, and whoever makes one must wait for it first.
    ///
    /// ```no_run
    /// # use cumat::{Device, View};
    /// let _context = cust::quick_init()?;
    /// let table = cust::memory::DeviceBuffer::from_slice(&[1, 2, 3, 4])?;
    /// let row = View::with_cust(&Device::cuda(0)?, &table, (2, 2), |it| it.gather_rows(&[1]))??;
    /// assert_eq!(row.to_vec()?, [3, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `buffer` has another length than `shape`, or the device of `home` cannot reach it.
    pub fn with_cust<R>(
        home: &impl AsRef<Stream>,
        buffer: &DeviceSlice<T>,
        shape: Shape,
        body: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        // SAFETY: the buffer is borrowed until the lease is dropped, at the end of this function.
        let (lease, layout) = unsafe { lease("View::with_cust", home.as_ref(), buffer, shape) }?;
        Ok(body(ForeignView::new(Foreign::new(lease), layout).view().on(home)?))
    }
}

impl<T: Pod + DeviceCopy> ViewMut<'_, T> {
    /// Like [`View::with_cust`], for a view that can be written.
    ///
    /// # Errors
    /// As for `View::with_cust`.
    pub fn with_cust<R>(
        home: &impl AsRef<Stream>,
        buffer: &mut DeviceSlice<T>,
        shape: Shape,
        body: impl FnOnce(ViewMut<'_, T>) -> R,
    ) -> Result<R> {
        // SAFETY: the buffer is mutably borrowed until the lease is dropped, at the end of this
        // function.
        let (lease, layout) = unsafe { lease("ViewMut::with_cust", home.as_ref(), buffer, shape) }?;
        Ok(body(ForeignViewMut::new(ForeignMut::new(lease), layout).view_mut().on(home)?))
    }
}

/// A lease whose drop waits for every use.
///
/// # Safety
/// The buffer stays borrowed until then, and mutably if it is written.
unsafe fn lease<T: Pod + DeviceCopy>(
    operation: &'static str,
    home: &Stream,
    buffer: &DeviceSlice<T>,
    shape: Shape,
) -> Result<(Lease, Layout)> {
    let layout = check_values(operation, shape, buffer.len())?;
    if home.gpu().is_none_or(|gpu| gpu.driver.ordinal().is_none()) {
        let reason =
            format_args!("cust's memory is on a GPU, not on {}; use `Device::cuda`", home.device());
        return Err(Error::import(operation, reason));
    }
    let first = pointer::<T>(buffer.as_device_ptr().as_raw());
    // SAFETY: the legacy default stream is never destroyed, and is where cust's blocking copies go.
    // A `DeviceSlice` is one initialised allocation, which the caller has borrowed.
    let lease = unsafe {
        Lease::new(operation, &Stream::adopt(&home.device(), null_mut())?, first, layout)
    }?;
    Ok((lease.with_release(|| ()), layout))
}
