//! Gather of rows.

pub(crate) mod plan;

use bytemuck::Pod;

use super::gather_or::{self, filler};
use super::hot_rows::HotRows;
use super::row_copy::{IndexedRows, RowCopy, copy_engine};
use super::table::table_methods;
use crate::base::Result;
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::storage::Storage;
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, input, output};
use crate::ops::copy;
use crate::ops::copy::scaled::Cast;
use crate::runtime::{Call, Destination, Input};

table_methods!(
    impl<T: Pod, S: Storage> MatrixBase<T, S> {
        /// A row-major matrix whose row `i` is row `indices[i]` of this one.
        ///
        /// From a [`HostMatrix`](crate::HostMatrix), the GPU reads the rows over PCIe.
        ///
        /// ```
        /// # use cumat::{Device, Matrix};
        /// let table = Matrix::from_slice(&Device::cuda_or_cpu()?, (3, 2), &[1, 2, 3, 4, 5, 6])?;
        /// assert_eq!(table.gather_rows(&[2, 0, 2])?.to_vec()?, [5, 6, 1, 2, 5, 6]);
        /// # Ok::<(), cumat::Error>(())
        /// ```
        ///
        /// # Errors
        /// If an index is out of range or on another device, or the result does not fit in memory.
        #[doc(alias("index_select", "embedding", "take", "lookup"))]
        pub fn gather_rows(&self, indices: &(impl AsIndices + ?Sized)) -> Result<Matrix<T>> {
            self.as_table().gather_new(operation!("gather_rows"), IndexSource::of(indices))
        }

        /// Like [`gather_rows`](Self::gather_rows), into `dst`, which cannot be the source.
        ///
        /// # Errors
        /// If an index is out of range, `dst` has the wrong shape, or devices differ.
        pub fn gather_rows_into(
            &self,
            indices: &(impl AsIndices + ?Sized),
            dst: &mut impl AsViewMut<T>,
        ) -> Result<()> {
            self.as_table().gather(
                operation!("gather_rows_into"),
                IndexSource::of(indices),
                output(dst).into(),
            )
        }
    }
);

/// What a gather reads.
#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    pub rows: Input<'a>,
    pub cast: Option<Cast>,
    /// Only for a table in host memory, with no cast.
    pub hot: Option<HotRows<'a, Input<'a>>>,
}

impl<'a> Table<'a> {
    pub fn of<T: Pod>(matrix: &'a impl AsView<T>) -> Self {
        Self { rows: input(matrix), cast: None, hot: None }
    }

    /// `U` is the type of the rows, once they have been cast.
    pub fn gather_new<U: Pod>(
        self,
        operation: &'static str,
        indices: IndexSource,
    ) -> Result<Matrix<U>> {
        let shape = (indices.len(), self.rows.ncols());
        // SAFETY: a gather writes every element.
        unsafe {
            Matrix::build_late(operation, self.rows.stream, shape, &mut |dst| {
                self.gather(operation, indices, dst)
            })
        }
    }

    /// `dst` has the type of the rows, once they have been cast.
    pub fn gather(
        self,
        operation: &'static str,
        indices: IndexSource,
        dst: Destination,
    ) -> Result<()> {
        self.gather_or(operation, indices, None, dst)
    }

    /// `fill` is an item of `dst`, for the rows whose index is out of range. The default is zero.
    pub fn gather_or(
        self,
        operation: &'static str,
        indices: IndexSource,
        fill: Option<&[u8]>,
        dst: Destination,
    ) -> Result<()> {
        let Self { rows, cast, hot } = self;
        let mut upload = None;
        let mut call = Call::on(operation, dst.stream);
        let src = call.read(rows)?;
        dst.check_shape(operation, (indices.len(), rows.ncols()))?;
        if let (Some(from), None, None) = (indices.on_host(), cast, hot)
            && src.on_host != dst.is_on_host()
            && copy_engine::suits(dst.stream, src)
        {
            from.check(operation, rows.nrows(), indices.what)?;
            let (dst, pair) = (dst.open()?, |i| (from.get(i), i as u64));
            if copy_engine::suits_both(rows, dst) {
                // SAFETY: the rows suit the engine, and each pair names a row of both.
                return unsafe { copy_engine::copy(operation, rows, dst, from.len(), &pair) };
            }
        }

        let is_lenient = indices.is_lenient();
        let indices = indices.check(&call, rows.nrows())?;
        let dst = call.write(dst.open()?)?;
        // Only lenient indices may be out of range, and the gather itself writes zeros for them.
        let can_miss = is_lenient && !dst.is_empty();
        let fill = fill.filter(|item| can_miss && item.iter().any(|&byte| byte != 0));
        let index = indices.read_in(&mut call)?;
        let fill_value = fill.map(|item| filler(&mut call, item, dst, &mut upload)).transpose()?;
        let fetch = RowCopy {
            cast,
            cache: HotRows::read_in(hot, &mut call)?,
            ..RowCopy::new(IndexedRows::new(src, index), IndexedRows::all(dst), dst.rows)
        };
        // SAFETY: `dst` has a row for each index and the source's columns, and entries are checked.
        unsafe {
            call.run(
                |steps| plan::gather(steps, &fetch, fill_value),
                || {
                    copy::cpu::gather_or_cast(cast, src, &index, dst);
                    if let Some(item) = fill {
                        gather_or::cpu::fill_missing(&index, item, dst);
                    }
                },
            )
        }
    }
}
