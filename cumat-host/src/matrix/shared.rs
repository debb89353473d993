//! One page-locked table for several devices.

use std::sync::Arc;

use bytemuck::Pod;

use super::storage::Mapped;
use super::{HostMatrix, SharedHostMatrix};
use crate::base::{Result, address_of};
use crate::runtime::{Buffer, Stream};

impl<T: Pod> HostMatrix<T> {
    /// Lets another device read this table where it is, so that several GPUs need only one copy of
    /// it. `home` is that device or one of its streams. It waits for queued writes to the table.
    ///
    /// The result is an operand like any other, and a [`Loader`](crate::Loader) takes it. Dropping it
    /// waits for its device's reads. The table can be written again once all its shares are gone.
    /// A share that a CUDA graph has used is gone only after that graph, and then a
    /// [`release_unused_memory`](crate::Device::release_unused_memory). Until then, one on the
    /// table's own GPU keeps that device open.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use cumat::{Device, HostMatrix};
    /// let (first, second) = (Device::cuda_or_cpu()?, Device::cpu()); // or `Device::cuda(1)`
    /// let table = Arc::new(HostMatrix::from_vec(&first, (3, 1), vec![7, 8, 9])?);
    /// let share = table.share(&second)?;
    /// assert_eq!(table.gather_rows(&[2])?.to_vec()?, share.gather_rows(&[2])?.to_vec()?);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `home` is on a GPU and the table was not page-locked by one of the same kind, real or
    /// emulated. If queued work failed.
    pub fn share(self: &Arc<Self>, home: &impl AsRef<Stream>) -> Result<SharedHostMatrix<T>> {
        const OPERATION: &str = "HostMatrix::share";
        let (stream, ours) = (home.as_ref(), self.stream().gpu());
        if stream.gpu().is_some_and(|gpu| !ours.is_some_and(|ours| ours.is_peer_of(gpu))) {
            stream.check_same_device(OPERATION, self.stream())?;
        }
        let elements = self.as_slice().map_err(|error| error.within(OPERATION))?;
        let bytes = (address_of(elements), size_of_val(elements));
        // SAFETY: all writes are done, and there can be no more while a clone of the `Arc` lives. A
        // peer has locked the pages, and this kind of matrix cannot be written.
        let buffer = unsafe { Buffer::shared(stream, bytes, self.clone()) };
        let buffer = buffer.map_err(|fault| fault.during(OPERATION))?;
        Ok(SharedHostMatrix::new(Mapped { buffer, stream: stream.clone() }, self.layout()))
    }
}
