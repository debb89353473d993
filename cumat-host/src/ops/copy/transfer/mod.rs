//! Copies of any view to and from plain slices.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use crate::base::{Result, address_of};
use crate::matrix::storage::{Storage, StorageMut};
use crate::matrix::{MatrixBase, check_values};
use crate::ops::copy;
use crate::runtime::host::copy_bytes;
use crate::runtime::transfer::{download_staged, new_vec, upload_staged};
use crate::runtime::{Input, Output};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// The elements row after row, whatever the storage order. It waits for them.
    ///
    /// # Errors
    /// If they do not fit in host memory, or the work that made them failed.
    #[doc(alias("tolist", "numpy", "download"))]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        to_vec("to_vec", self.input())
    }

    /// Like [`to_vec`](Self::to_vec), into `values`.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut values = [0; 2];
    /// Matrix::from_slice(&device, (2, 2), &[1, 2, 3, 4])?.col(1)?.copy_to_slice(&mut values)?;
    /// assert_eq!(values, [2, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ, or the work that made the elements failed.
    pub fn copy_to_slice(&self, values: &mut [T]) -> Result<()> {
        check_values("copy_to_slice", self.shape(), values.len())?;
        let (start, len) = (values.as_mut_ptr().cast(), size_of_val(values));
        // SAFETY: these are the bytes of `values`, and a download writes only initialised ones.
        download("copy_to_slice", self.input(), unsafe {
            std::slice::from_raw_parts_mut(start, len)
        })
    }
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Overwrites the elements row after row, whatever the storage order. `values` are read before
    /// the call returns.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut matrix = Matrix::zeros(&device, (2, 2))?;
    /// matrix.col_mut(1)?.copy_from_slice(&[1, 2])?;
    /// assert_eq!(matrix.to_vec()?, [0, 1, 0, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ.
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        check_values("copy_from_slice", self.shape(), values.len())?;
        upload("copy_from_slice", bytemuck::must_cast_slice(values), self.output())
    }
}

/// The items of `src`, which are `T`s.
pub(crate) fn to_vec<T: Pod>(operation: &'static str, src: Input) -> Result<Vec<T>> {
    // SAFETY: a download writes every byte.
    unsafe { new_vec(operation, src.region, |bytes| download(operation, src, bytes)) }
}

/// `bytes` are the items of `dst`, row after row.
fn upload(operation: &'static str, bytes: &[u8], dst: Output) -> Result<()> {
    if dst.region.is_empty() {
        return Ok(());
    }
    assert_eq!(bytes.len() as u64, dst.region.rows * dst.region.row_bytes());
    let Some(dst) = dst.write_on_host(operation)? else {
        return upload_staged(operation, dst, copy::plan::copy, &mut |start, chunk| {
            copy_bytes(&bytes[start..][..chunk.len()], chunk, true);
        });
    };
    // SAFETY: the slice has the shape of `dst`, and no work is left on that.
    unsafe { copy::cpu::copy(dst.dense_at(address_of(bytes)), dst) };
    Ok(())
}

/// The inverse of [`upload`].
fn download(operation: &'static str, src: Input, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
    if src.region.is_empty() {
        return Ok(());
    }
    assert_eq!(bytes.len() as u64, src.region.rows * src.region.row_bytes());
    let Some(src) = src.read_on_host(operation)? else {
        return download_staged(operation, src, copy::plan::copy, bytes);
    };
    // SAFETY: the slice is exclusive and has the shape of `src`, which no work still writes.
    unsafe { copy::cpu::copy(src, src.dense_at(bytes.as_mut_ptr().expose_provenance() as u64)) };
    Ok(())
}
