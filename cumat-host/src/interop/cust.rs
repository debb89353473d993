//! Views of the buffers of rust-cuda's `cust`.

use std::ptr::null_mut;

use bytemuck::Pod;
use cust::memory::{DeviceBuffer, DeviceCopy};

use super::kinds::{Foreign, ForeignMut};
use super::lease::Lease;
use super::{ForeignView, ForeignViewMut};
use crate::base::{Error, Layout, Result, Shape, pointer};
use crate::matrix::{View, ViewMut, check_values};
use crate::runtime::Stream;

impl<T: Pod + DeviceCopy> View<'_, T> {
    /// Calls `body` with a row-major view of a cust `DeviceBuffer`, with no copy.
    /// `home` is a GPU or one of its streams, and becomes the view's home.
    ///
    /// cumat's work on the view follows cust's own blocking copies, and is done when this returns,
    /// even if `body` panics. The view is lent to a closure because a view that was returned could
    /// be leaked, and its work would then outlive the borrow. cust's asynchronous copies and launches
    /// are `unsafe`, and whoever makes one must wait for it first. A `DeviceSlice` has no lifetime, so
    /// it is not taken: narrow the view instead.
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
    /// If `buffer` has another length than `shape`, or the device of `home` cannot reach it, or
    /// the work fails.
    pub fn with_cust<R>(
        home: &impl AsRef<Stream>,
        buffer: &DeviceBuffer<T>,
        shape: Shape,
        body: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        // SAFETY: the buffer is borrowed until the lease is dropped, at the end of this function.
        let (lease, layout) = unsafe { lease("View::with_cust", home.as_ref(), buffer, shape) }?;
        let view = ForeignView::new(Foreign::new(lease), layout);
        let result = body(view.view().on(home)?);
        view.input().wait("View::with_cust", true).map(|()| result)
    }
}

impl<T: Pod + DeviceCopy> ViewMut<'_, T> {
    /// Like [`View::with_cust`], for a view that can be written.
    ///
    /// # Errors
    /// As for `View::with_cust`.
    pub fn with_cust<R>(
        home: &impl AsRef<Stream>,
        buffer: &mut DeviceBuffer<T>,
        shape: Shape,
        body: impl FnOnce(ViewMut<'_, T>) -> R,
    ) -> Result<R> {
        // SAFETY: the buffer is mutably borrowed until the lease is dropped, at the end of this
        // function.
        let (lease, layout) = unsafe { lease("ViewMut::with_cust", home.as_ref(), buffer, shape) }?;
        let mut view = ForeignViewMut::new(ForeignMut::new(lease), layout);
        let result = body(view.view_mut().on(home)?);
        view.input().wait("ViewMut::with_cust", true).map(|()| result)
    }
}

/// A lease whose drop waits for every use.
///
/// # Safety
/// The buffer stays borrowed until then, and mutably if it is written.
unsafe fn lease<T: Pod + DeviceCopy>(
    operation: &'static str,
    home: &Stream,
    buffer: &DeviceBuffer<T>,
    shape: Shape,
) -> Result<(Lease, Layout)> {
    let layout = check_values(operation, shape, buffer.len())?;
    if home.gpu().is_none_or(|gpu| gpu.driver.ordinal().is_none()) {
        let reason =
            format_args!("cust's memory is on a GPU, not on {}; use `Device::cuda`", home.device());
        return Err(Error::import(operation, reason));
    }
    // A graph's replays would outlive the borrow.
    home.gpu()
        .map_or(Ok(()), |gpu| gpu.check_running(home.id()))
        .map_err(|it| it.during(operation))?;
    let first = pointer::<T>(buffer.as_device_ptr().as_raw());
    // SAFETY: the legacy default stream is never destroyed, and is where cust's blocking copies go.
    // A `DeviceBuffer` owns one initialised allocation, which the caller has borrowed.
    let lease = unsafe {
        Lease::new(operation, &Stream::adopt(&home.device(), null_mut())?, first, layout)
    }?;
    Ok((lease.with_release(|| ()), layout))
}
