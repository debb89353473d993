//! Creating matrices in page-locked host memory, and reaching their elements.

use bytemuck::Pod;

use super::HostMatrix;
use super::owned::{byte_len, check_values};
use super::storage::PageLocked;
use crate::base::{Fault, FromVecError, HostMemory, Layout, Order, Result, Shape, pointer};
use crate::runtime::{Buffer, Stream};

impl<T: Pod> HostMatrix<T> {
    /// A row-major matrix of zeros. `home` is a device or one of its streams.
    ///
    /// # Errors
    /// If the memory cannot be allocated or page-locked.
    pub fn zeros(home: &impl AsRef<Stream>, shape: Shape) -> Result<Self> {
        const OPERATION: &str = "HostMatrix::zeros";
        let (stream, layout) = (home.as_ref(), Layout::dense(OPERATION, Order::RowMajor, shape)?);
        let bytes = byte_len::<T>(OPERATION, layout, "host memory")?;
        let buffer = Buffer::page_locked(stream, bytes, align_of::<T>());
        let buffer = buffer.map_err(|fault| fault.during(OPERATION))?;
        Ok(Self::new(PageLocked { buffer, stream: stream.clone() }, layout))
    }

    /// A row-major matrix that page-locks `values` where they are, with no copy. `home` is a device
    /// or one of its streams.
    ///
    /// On WSL2, and on Linux before 5.9, a `fork` would part the vector's pages from the GPU's view of
    /// them. There the values are copied to memory like that of [`zeros`](Self::zeros), which a forked
    /// child does not get, so they briefly take twice the room. This is untested on those systems.
    ///
    /// # Errors
    /// If `values` has another length than `shape`, or cannot be page-locked. The error holds the
    /// vector, and `?` converts it to an [`Error`](crate::Error).
    #[doc(alias = "pin_memory")]
    pub fn from_vec(
        home: &impl AsRef<Stream>,
        shape: Shape,
        mut values: Vec<T>,
    ) -> Result<Self, FromVecError<T>> {
        const OPERATION: &str = "HostMatrix::from_vec";
        let stream = home.as_ref();
        let matrix = check_values(OPERATION, shape, values.len()).and_then(|layout| {
            let buffer = match stream.gpu().is_none() || HostMemory::can_lock_in_place() {
                true => Buffer::from_vec(stream, &mut values),
                false => page_locked_copy(stream, &values),
            };
            let buffer = buffer.map_err(|fault| fault.during(OPERATION))?;
            Ok(Self::new(PageLocked { buffer, stream: stream.clone() }, layout))
        });
        matrix.map_err(|error| FromVecError { error, values })
    }

    /// The elements in storage order, once queued work has finished writing them.
    ///
    /// # Errors
    /// If that work failed.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.input().wait("HostMatrix::as_slice", false)?;
        // SAFETY: all writes are done, and another would have to borrow `self` mutably.
        Ok(unsafe { &*self.elements() })
    }

    /// The elements in storage order, once queued work has finished reading and writing them.
    ///
    /// # Errors
    /// If that work failed.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.input().wait("HostMatrix::as_mut_slice", true)?;
        // SAFETY: all uses are done, and another would have to borrow `self`.
        Ok(unsafe { &mut *self.elements() })
    }

    /// Aligned, initialised and without gaps, as both constructors make them.
    fn elements(&self) -> *mut [T] {
        let address =
            self.storage.buffer.host_address().expect("page-locked memory is on the host");
        std::ptr::slice_from_raw_parts_mut(pointer(address), self.len())
    }
}

fn page_locked_copy<T: Pod>(stream: &Stream, values: &[T]) -> Result<Buffer, Fault> {
    let buffer = Buffer::page_locked(stream, size_of_val(values), align_of::<T>())?;
    let address = buffer.host_address().expect("page-locked memory is on the host");
    // SAFETY: the buffer is new, aligned, and as long as the values.
    unsafe { pointer::<T>(address).copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    Ok(buffer)
}
