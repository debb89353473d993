//! Copies of rows within one matrix, by way of scratch memory.

use bytemuck::Pod;
use cumat_kernels::index::Index;

use super::{DESTINATION_ROWS, SOURCE_ROWS};
use crate::base::{Region, Result, address_of, check_len};
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::MatrixBase;
use crate::matrix::storage::StorageMut;
use crate::ops::copy;
use crate::ops::rows::row_copy::{self, IndexedRows, RowCopy};
use crate::runtime::host::HostScratch;
use crate::runtime::{Call, Output, Steps};

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Overwrites row `to[i]` with row `from[i]` of this same matrix, as the copy-on-write of a KV cache
    /// does. All rows are read before any is written, so rows may be swapped or rotated.
    ///
    /// Among duplicates in `to` the last wins. A [`Lenient`](crate::Lenient) index that is out of range
    /// is skipped in `to`, and gives zeros in `from`.
    ///
    /// Scratch memory holds a row for each index.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut pool = Matrix::from_slice(&device, (4, 1), &[10, 11, 12, 13])?;
    /// pool.copy_rows_within(&[0, 1, 3], &[1, 0, 0])?;
    /// assert_eq!(pool.to_vec()?, [11, 10, 12, 10]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range, the numbers of indices or the devices differ, or there is no memory
    /// for the scratch.
    #[doc(alias = "copy_blocks", alias = "index_put_")]
    pub fn copy_rows_within(
        &mut self,
        to: &(impl AsIndices + ?Sized),
        from: &(impl AsIndices + ?Sized),
    ) -> Result<()> {
        copy_rows_within(self.output(), IndexSource::of(to), IndexSource::of(from))
    }
}

fn copy_rows_within(matrix: Output, to: IndexSource, from: IndexSource) -> Result<()> {
    let (len, rows) = (to.len() as u64, matrix.nrows());
    let (mut call, region) = Call::writing("copy_rows_within", matrix);
    check_len(call.operation, "source indices", to.len(), from.len())?;
    let to = to.selecting(DESTINATION_ROWS).check(&call, rows)?;
    let from = from.selecting(SOURCE_ROWS).check(&call, rows)?;
    if len == 0 {
        return Ok(());
    }
    let within = Within { region, to: to.read_in(&mut call)?, from: from.read_in(&mut call)?, len };
    let on_cpu = || {
        let mut scratch =
            HostScratch::new(within.scratch_bytes().try_into().unwrap_or(usize::MAX))?;
        let staged = within.staged(address_of(scratch.values::<u8>()));
        // SAFETY: the scratch has a row for each index, and entries are checked.
        unsafe {
            copy::cpu::gather(region, &within.from, staged);
            row_copy::cpu::copy(&within.back(staged));
        }
        Ok(())
    };
    // SAFETY: both lists have `len` entries, which are checked, and rows go only to the scratch and back.
    unsafe { call.run(|steps| within.plan(steps), on_cpu) }
}

struct Within {
    region: Region,
    to: Index,
    from: Index,
    len: u64,
}

impl Within {
    /// No device has room for a size that saturates.
    fn scratch_bytes(&self) -> u64 {
        self.len.saturating_mul(self.region.row_bytes())
    }

    /// The rows that were read, in the matrix's storage order.
    fn staged(&self, address: u64) -> Region {
        let Region { cols, item_bytes, .. } = self.region;
        match self.region.has_dense_rows() {
            true => Region::dense(address, (self.len, cols), item_bytes),
            false => Region::dense(address, (cols, self.len), item_bytes).t(),
        }
    }

    fn back(&self, staged: Region) -> RowCopy {
        RowCopy::new(IndexedRows::all(staged), IndexedRows::new(self.region, self.to), self.len)
    }

    fn plan(&self, steps: &mut Steps) {
        let staged = self.staged(steps.scratch::<u8>(self.scratch_bytes()).address);
        let src = IndexedRows::new(self.region, self.from);
        let fetch = RowCopy::new(src, IndexedRows::all(staged), self.len);
        match fetch.is_fetch() {
            true => row_copy::plan::copy(steps, &fetch),
            false => copy::plan::gather(steps, None, self.region, self.from, staged),
        }
        row_copy::plan::copy(steps, &self.back(staged));
    }
}
