//! Another library's memory, from the checks on its way in until it is handed back.

use super::Imports;
use crate::base::{Error, Layout, Result};
use crate::driver::Place;
use crate::runtime::{Buffer, Stream};

pub(super) struct Lease {
    buffer: Buffer,
    owner: Stream,
    /// Lets the owner free the memory at once, so it runs only when no work is left on it.
    release: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Lease {
    /// # Safety
    /// As for [`ForeignView::from_raw_parts`](crate::ForeignView::from_raw_parts).
    pub unsafe fn new<T>(
        operation: &'static str,
        owner: &Stream,
        pointer: *const T,
        layout: Layout,
    ) -> Result<Self> {
        let (address, bytes) = extent(operation, pointer, layout)?;
        let mut host = None;
        if bytes > 0 {
            let skipped = layout.offset() * size_of::<T>();
            if let Place::Host(first) = locate(operation, owner, address + skipped)? {
                host = first.checked_sub(skipped as u64);
            }
            locate(operation, owner, address + bytes - 1)?;
        }
        let buffer = Buffer::foreign((owner, None), address as u64, bytes, host);
        let buffer = buffer.map_err(|fault| fault.during(operation))?;
        Ok(Self { buffer, owner: owner.clone(), release: None })
    }

    /// # Safety
    /// As for [`Imports::view`].
    pub unsafe fn among<T>(
        operation: &'static str,
        Imports { owner, ready }: &Imports,
        pointer: *const T,
        layout: Layout,
    ) -> Result<Self> {
        let (address, bytes) = extent(operation, pointer, layout)?;
        let buffer = Buffer::foreign((owner, *ready), address as u64, bytes, None);
        let buffer = buffer.map_err(|fault| fault.during(operation))?;
        Ok(Self { buffer, owner: owner.clone(), release: None })
    }

    /// Makes the drop wait for every use of the memory, and then call `release`.
    #[cfg(any(feature = "cuda", feature = "dlpack"))]
    pub fn with_release(mut self, release: impl FnOnce() + Send + Sync + 'static) -> Self {
        self.release = Some(Box::new(release));
        self
    }

    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    pub fn owner(&self) -> &Stream {
        &self.owner
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let result = match self.owner.gpu().zip(self.buffer.disown()) {
            Some((gpu, lent)) => gpu.give_back(self.owner.id(), lent, self.release.is_some()),
            None => Ok(()),
        };
        // A failure leaks the memory, because the GPU might still reach it.
        if let (Ok(()), Some(release)) = (result, self.release.take()) {
            release();
        }
    }
}

/// The address of the buffer, and the bytes from there that the layout reaches.
fn extent<T>(operation: &'static str, pointer: *const T, layout: Layout) -> Result<(usize, usize)> {
    let address = pointer.expose_provenance();
    let Some(end) = end_address::<T>(address, layout) else {
        let (elements, size) = (layout.end(), size_of::<T>());
        let reason = format_args!(
            "{elements} elements of {size} bytes at {pointer:p} do not fit in the address space"
        );
        return Err(Error::layout(operation, reason));
    };
    let bytes = if layout.is_empty() { 0 } else { end - address };
    if bytes > 0 {
        check_pointer(operation, pointer)?;
    }
    Ok((address, bytes))
}

fn end_address<T>(address: usize, layout: Layout) -> Option<usize> {
    let bytes = isize::try_from(layout.end().checked_mul(size_of::<T>())?).ok()?;
    address.checked_add_signed(bytes)
}

fn check_pointer<T>(operation: &'static str, pointer: *const T) -> Result<()> {
    if pointer.is_null() {
        return Err(Error::import(operation, "the pointer is null, but the matrix is not empty"));
    }
    if !pointer.is_aligned() {
        let (element, align) = (std::any::type_name::<T>(), align_of::<T>());
        let reason = format_args!("{pointer:p} must be aligned to {align} bytes for {element}");
        return Err(Error::import(operation, reason));
    }
    Ok(())
}

/// Where a byte is. It is an error if the device cannot reach it.
fn locate(operation: &'static str, owner: &Stream, address: usize) -> Result<Place> {
    let Some(gpu) = owner.gpu() else { return Ok(Place::Host(address as u64)) };
    let place = gpu.locate(owner.id(), address as u64);
    if let Some(place) = place.map_err(|fault| fault.during(operation))? {
        return Ok(place);
    }
    let reason = format!(
        "{} cannot reach the byte at {address:#x}; check the layout, \
         and copy ordinary host memory with `Matrix::from_slice`",
        owner.device()
    );
    Err(Error::import(operation, reason))
}
