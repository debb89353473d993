//! Creating matrices in page-locked host memory, and reaching their elements.

use bytemuck::Pod;

use super::HostMatrix;
use super::owned::{byte_len, check_values};
use super::storage::PageLocked;
use crate::base::{FromVecError, Layout, Order, Result, Shape, pointer};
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
    /// On WSL2, and on Linux before 5.9, a process must not `fork` while it has such a matrix: the
    /// host's next write moves it to pages that the GPU does not see. Spawning a `Command` can fork.
    /// A matrix from [`zeros`](Self::zeros) is immune, and a forked child cannot reach it.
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
            let buffer = Buffer::from_vec(stream, &mut values);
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
