//! Writing rows by index: scatter, and copies with an index on both sides.

mod within;

use bytemuck::Pod;

use super::hot_rows::TableMut;
use super::row_copy::{self, IndexedRows, RowCopy, copy_engine};
use super::table::table_methods;
use crate::base::{Result, check_len, check_shape};
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::storage::StorageMut;
use crate::matrix::{AsView, MatrixBase, input};
use crate::runtime::{Input, Steps};

table_methods!(
    impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
        /// Overwrites row `indices[i]` with row `i` of `src`. Among duplicates the last wins, for the
        /// whole row. A [`Lenient`](crate::Lenient) index that is out of range is skipped.
        ///
        /// Into a [`HostMatrix`](crate::HostMatrix), the GPU writes the rows over PCIe.
        ///
        /// ```
        /// # use cumat::{Device, HostMatrix, Matrix};
        /// # let device = Device::cuda_or_cpu()?;
        /// let mut table = HostMatrix::zeros(&device, (3, 1))?;
        /// table.scatter_rows(&[2, 0, 2], &Matrix::from_slice(&device, (3, 1), &[7, 8, 9])?)?;
        /// assert_eq!(table.as_slice()?, [8, 0, 9]);
        /// # Ok::<(), cumat::Error>(())
        /// ```
        ///
        /// # Errors
        /// If an index is out of range, `src` has the wrong shape, or devices differ.
        #[doc(alias("index_copy_", "index_put_", "put"))]
        pub fn scatter_rows(
            &mut self,
            indices: &(impl AsIndices + ?Sized),
            src: &impl AsView<T>,
        ) -> Result<()> {
            self.change_table(operation!("scatter_rows"), |operation, table| {
                scatter(operation, IndexSource::of(indices), input(src), table)
            })
        }
    }
);

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Overwrites row `to[i]` with row `from[i]` of `src`: a gather and a scatter in one pass, with
    /// the rules of both.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut pool = Matrix::zeros(&device, (3, 1))?;
    /// pool.copy_rows(&[2, 0], &Matrix::from_slice(&device, (3, 1), &[7, 8, 9])?, &[1, 2])?;
    /// assert_eq!(pool.to_vec()?, [9, 0, 8]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range, or the numbers of indices, the columns or the devices differ.
    pub fn copy_rows(
        &mut self,
        to: &(impl AsIndices + ?Sized),
        src: &impl AsView<T>,
        from: &(impl AsIndices + ?Sized),
    ) -> Result<()> {
        const OPERATION: &str = "copy_rows";
        // With two lists, an error must say which it is about.
        let from = IndexSource::of(from).selecting(SOURCE_ROWS);
        let to = IndexSource::of(to).selecting(DESTINATION_ROWS);
        let (src, dst) = (input(src), self.output());
        check_pools(OPERATION, *dst, src)?;
        check_len(OPERATION, "source indices", to.len(), from.len())?;
        // SAFETY: the columns agree, and so do the numbers of indices.
        unsafe { copy_rows(OPERATION, (src, Some(from)), (TableMut::plain(dst), to)) }
    }
}

pub(crate) fn scatter(
    operation: &'static str,
    to: IndexSource,
    src: Input,
    dst: TableMut,
) -> Result<()> {
    dst.rows.stream.check_same_device(operation, src.stream)?;
    check_shape(operation, "the source", (to.len(), dst.rows.ncols()), src.shape())?;
    // SAFETY: the source has the destination's columns, and a row for each index.
    unsafe { copy_rows(operation, (src, None), (dst, to)) }
}

pub(super) fn check_pools(operation: &'static str, ours: Input, theirs: Input) -> Result<()> {
    ours.stream.check_same_device(operation, theirs.stream)?;
    check_shape(operation, "the other matrix", (theirs.nrows(), ours.ncols()), theirs.shape())
}

pub(super) const SOURCE_ROWS: &str = "rows of the source";
pub(super) const DESTINATION_ROWS: &str = "rows of the destination";

/// # Safety
/// The source has the destination's columns and type, and a row or an index for each index in `to`.
unsafe fn copy_rows(
    operation: &'static str,
    (input, from): (Input, Option<IndexSource>),
    (table, to): (TableMut, IndexSource),
) -> Result<()> {
    let (output, len) = (table.rows, to.len());
    let from_on_host = from.map_or(Some(None), |from| from.on_host().map(Some));
    if let (Some(rows), Some(from), None) = (to.on_host(), from_on_host, table.hot)
        && copy_engine::suits_both(input, output)
    {
        rows.check(operation, output.nrows(), to.what)?;
        from.map_or(Ok(()), |from| from.check(operation, input.nrows(), SOURCE_ROWS))?;
        let pair = |i: usize| (from.map_or(i as u64, |from| from.get(i)), rows.get(i));
        // SAFETY: the rows suit the engine, and each pair names a row of both.
        return unsafe { copy_engine::copy(operation, input, output, len, &pair) };
    }

    let (mut call, dst, cache) = table.call(operation)?;
    let src = call.read(input)?;
    let to = to.check(&call, output.nrows())?;
    let from = from.map(|from| from.check(&call, input.nrows())).transpose()?;
    if len == 0 {
        return Ok(());
    }
    let src = match &from {
        Some(from) => IndexedRows::new(src, from.read_in(&mut call)?),
        None => IndexedRows::all(src),
    };
    let copy = RowCopy::new(src, IndexedRows::new(dst, to.read_in(&mut call)?), len as u64);
    let plan = |steps: &mut Steps| {
        row_copy::plan::copy(steps, &copy);
        cache.inspect(|cache| cache.refresh(steps, copy.src, copy.dst.index, copy.len));
    };
    // SAFETY: both sides have a row or an index for each position, and entries are checked.
    unsafe { call.run(plan, || row_copy::cpu::copy(&copy)) }
}
