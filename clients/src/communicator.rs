//! NCCL's collectives on cumat's matrices.

use std::ffi::c_void;
use std::ptr::null_mut;

use anyhow::{Result, anyhow, ensure};
use cudarc::nccl::result::{self as nccl, NcclError};
use cudarc::nccl::sys::ncclDataType_t::{ncclFloat32, ncclUint8};
use cudarc::nccl::sys::{ncclComm_t, ncclRedOp_t::ncclSum, ncclUniqueId};
use cumat::{Matrix, Pod, View, ViewMut};

use crate::sharded::{AllToAll, Shares};

/// What the processes of one communicator find each other by.
pub type Rendezvous = [u8; 128];

/// One rank of a NCCL communicator, on GPU 0.
pub struct Communicator {
    handle: ncclComm_t,
    rank: usize,
    world_size: usize,
}

impl Communicator {
    /// NCCL's version.
    ///
    /// # Errors
    /// Here and below, if NCCL fails.
    pub fn version() -> Result<i32> {
        nccl::get_nccl_version().map_err(failed)
    }

    /// Starts to listen for ranks. This process must live until all have joined.
    pub fn rendezvous() -> Result<Rendezvous> {
        Ok(nccl::get_uniqueid().map_err(failed)?.internal.map(|byte| byte as u8))
    }

    /// Returns once all ranks have joined.
    pub fn join(rendezvous: Rendezvous, rank: usize, world_size: usize) -> Result<Self> {
        let (mut handle, id) =
            (null_mut(), ncclUniqueId { internal: rendezvous.map(|it| it as _) });
        // SAFETY: the pointer is to one live handle.
        unsafe {
            nccl::comm_init_rank(&raw mut handle, world_size.try_into()?, id, rank.try_into()?)
        }
        .map_err(failed)?;
        Ok(Self { handle, rank, world_size })
    }

    /// The only rank.
    pub fn alone() -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: both pointers are to one live value.
        unsafe { nccl::comm_init_all(&raw mut handle, 1, &0) }.map_err(failed)?;
        Ok(Self { handle, rank: 0, world_size: 1 })
    }

    /// Sums over the ranks. Both are one row, with one home stream.
    pub fn all_reduce(&self, src: View<f32>, dst: ViewMut<f32>) -> Result<()> {
        ensure!(src.stream() == dst.stream(), "the streams differ");
        let len = dst.len();
        let (src, mut dst) = (src.reshape((1, len))?, dst.reshape_mut((1, len))?);
        let status = src.lend(|src| {
            // SAFETY: each loan is `len` contiguous elements, and the work goes on their stream.
            dst.lend_mut(|dst| unsafe {
                let (from, to, stream) =
                    (src.pointer.cast(), dst.pointer.cast(), dst.stream.cast());
                nccl::all_reduce(from, to, len, ncclFloat32, ncclSum, self.handle, stream)
            })
        })??;
        status.map(drop).map_err(failed)
    }

    /// Queues a send to each rank and a receive from it, as one group, so that none blocks another.
    ///
    /// # Safety
    /// Each pointer has the rows of all its shares, with no gaps, for work on `stream`.
    unsafe fn send_and_receive(
        &self,
        (src, sent): (*const u8, &Shares),
        (dst, received): (*mut u8, &Shares),
        row_bytes: usize,
        stream: *mut c_void,
    ) -> Result<(), NcclError> {
        let (handle, stream) = (self.handle, stream.cast());
        nccl::group_start()?;
        let queued = (0..self.world_size).try_for_each(|rank| {
            let [from, to] = [sent.of(rank), received.of(rank)]
                .map(|rows| rows.start * row_bytes..rows.end * row_bytes);
            let peer = rank as i32;
            // SAFETY: each share lies within its pointer's rows.
            unsafe {
                if !from.is_empty() {
                    nccl::send(
                        src.add(from.start).cast(),
                        from.len(),
                        ncclUint8,
                        peer,
                        handle,
                        stream,
                    )?;
                }
                if !to.is_empty() {
                    nccl::recv(
                        dst.add(to.start).cast(),
                        to.len(),
                        ncclUint8,
                        peer,
                        handle,
                        stream,
                    )?;
                }
            }
            Ok(())
        });
        // The group must be closed even after a failure.
        queued.and(nccl::group_end().map(drop))
    }
}

impl AllToAll for Communicator {
    fn rank(&self) -> usize {
        self.rank
    }

    fn world_size(&self) -> usize {
        self.world_size
    }

    fn all_to_all<T: Pod>(
        &self,
        src: View<T>,
        sent: &Shares,
        received: &Shares,
    ) -> Result<Matrix<T>> {
        let cols = src.ncols();
        let mut dst = Matrix::<T>::zeros(src.stream(), (received.total(), cols))?;
        // Only rows with no gaps can be reshaped.
        let src = src.reshape((1, sent.total() * cols))?;
        // NCCL launches at the end of a group, so the whole group is within the loans.
        let status = src.lend(|from| {
            // SAFETY: both loans are contiguous, have the rows of their shares, and share the stream.
            dst.lend_mut(|to| unsafe {
                let (outgoing, incoming) =
                    ((from.pointer.cast(), sent), (to.pointer.cast(), received));
                self.send_and_receive(outgoing, incoming, cols * size_of::<T>(), to.stream)
            })
        })??;
        status.map(|()| dst).map_err(failed)
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and never used again.
        let _ = unsafe { nccl::comm_destroy(self.handle) };
    }
}

fn failed(NcclError(status): NcclError) -> anyhow::Error {
    anyhow!("NCCL failed with {status:?}")
}
