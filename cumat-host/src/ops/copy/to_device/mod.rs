//! Copies from one device to another.

use bytemuck::Pod;

use crate::base::{Region, Result, check_shape, pointer};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::ops::copy::{self, copy};
use crate::runtime::transfer::{copy_from_peer, download_staged, upload_staged};
use crate::runtime::{Buffer, Device, Input, Output, Stream};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// A row-major copy on any device. `home` is that device or one of its streams.
    ///
    /// From one GPU's memory to another's, the copy is queued and ordered on both like any other
    /// operation, and goes directly where the cards allow it. Between other devices, if a matrix is in
    /// host memory, as the CPU's all are, the call returns once that one has been read or written.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let on_cpu = Matrix::from_slice(&Device::cpu(), (2, 2), &[1, 2, 3, 4])?;
    /// let on_gpu = on_cpu.t().to_device(&Device::cuda_or_cpu()?)?;
    /// assert_eq!(on_gpu.to_device(&Device::cpu())?.to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result does not fit in memory, or either device has failed.
    #[doc(alias("to", "cuda", "cpu"))]
    pub fn to_device(&self, home: &impl AsRef<Stream>) -> Result<Matrix<T>> {
        const OPERATION: &str = "to_device";
        let write = &mut |dst: Output| transfer(OPERATION, self.input(), dst);
        // SAFETY: a copy writes every element.
        unsafe { Matrix::build(OPERATION, home.as_ref(), self.shape(), write) }
    }

    /// Like [`to_device`](Self::to_device), into `dst`. An operand in GPU memory that is not
    /// row-major with no gaps may take a temporary copy.
    ///
    /// # Errors
    /// If the shapes differ, or as for `to_device`.
    pub fn to_device_into(&self, dst: &mut impl AsViewMut<T>) -> Result<()> {
        const OPERATION: &str = "to_device_into";
        let dst = output(dst);
        check_shape(OPERATION, "the destination", self.shape(), dst.shape())?;
        transfer(OPERATION, self.input(), dst)
    }
}

/// Both have one shape, and items that are alike.
fn transfer(operation: &'static str, src: Input, dst: Output) -> Result<()> {
    if dst.region.is_empty() {
        return Ok(());
    }
    if src.stream.device() == dst.stream.device() {
        return copy(operation, None, src, dst);
    }
    let are_peers = src.stream.gpu().zip(dst.stream.gpu()).is_some_and(|(a, b)| a.is_peer_of(b));
    match (src.read_on_host(operation)?, dst.write_on_host(operation)?) {
        (Some(src), Some(dst)) => {
            // SAFETY: the regions have one shape, and no work is left on either.
            unsafe { copy::cpu::copy(src, dst) };
            Ok(())
        }
        (Some(src), None) => upload(operation, src, dst),
        (None, Some(to)) if to.is_dense() => {
            let len = (to.rows * to.row_bytes()) as usize;
            // SAFETY: the bytes are an output's, have no gaps, and no work is left on them.
            let bytes = unsafe { std::slice::from_raw_parts_mut(pointer(to.address), len) };
            download_staged(operation, src, copy::plan::copy, bytes)
        }
        (None, None) if are_peers && src.region.is_dense() && dst.region.is_dense() => {
            copy_from_peer(operation, src, dst)
        }
        // Each of these leaves a case from above: the temporary is dense, and on the host if need be.
        (None, None) if are_peers && !src.region.is_dense() => {
            by_way_of(operation, src, src.stream, dst)
        }
        (None, None) if are_peers => by_way_of(operation, src, dst.stream, dst),
        (None, _) => by_way_of(operation, src, Device::cpu().stream(), dst),
    }
}

/// Copies through a dense temporary on `home`.
fn by_way_of(operation: &'static str, src: Input, home: &Stream, dst: Output) -> Result<()> {
    let bytes = (src.region.rows * src.region.row_bytes()) as usize;
    let buffer = Buffer::new(home, bytes, 1).map_err(|fault| fault.during(operation))?;
    let region = Region { on_host: home.gpu().is_none(), ..src.region.dense_at(buffer.address()) };
    // SAFETY: the buffer is new, and holds the region.
    let temporary = unsafe { Output::new(Input { buffer: &buffer, stream: home, region, ..src }) };
    transfer(operation, src, temporary)?;
    transfer(operation, *temporary, dst)
}

/// From host memory of any layout, which no work still writes, to a GPU's.
fn upload(operation: &'static str, src: Region, dst: Output) -> Result<()> {
    upload_staged(operation, dst, copy::plan::copy, &mut |start, chunk| {
        // A chunk is whole rows, or part of one.
        let (first, len) = (start as u64 / src.item_bytes, chunk.len() as u64 / src.item_bytes);
        let (row, col) = (first / src.cols, first % src.cols);
        let part = src.block(row..row + len.div_ceil(src.cols), col..col + len.min(src.cols));
        // SAFETY: the chunk is exclusive, and as large as this part of the source.
        unsafe {
            copy::cpu::copy(part, part.dense_at(chunk.as_mut_ptr().expose_provenance() as u64))
        };
    })
}
