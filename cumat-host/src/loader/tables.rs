//! What a loader can read from, and how each kind fills its part of a batch.

use std::sync::Arc;

use bytemuck::Pod;

use super::splice::Splice;
use super::{NEW, NEXT, PageableTable};
use crate::base::{Order, Result, check_len};
use crate::indices::Indices;
use crate::matrix::{Matrix, MatrixBase, ViewMut};
use crate::ops::rows::cached::CachedTable;
use crate::ops::rows::quantised::{Codes, Format, Packed, Quantised, Scales};
use crate::ops::rows::row_copy::copy_engine;
use crate::runtime::Stream;

/// What a [`Loader`](crate::Loader) reads: a [`Matrix`], a [`HostMatrix`](crate::HostMatrix), a
/// [`SharedHostMatrix`](crate::SharedHostMatrix), a [`PageableTable`], a [`CachedTable`], a [`Quantised`] table that
/// owns its codes and scales, an [`Arc`] that shares one, or a tuple of up to four of these with the same number of rows.
/// [`Spliced`](crate::Spliced) adds neighbours to the rows of any of them. It cannot be implemented
/// outside cumat.
///
/// A loader reads ahead, so it never borrows.
pub trait Tables: sealed::Sealed + Send + Sync + 'static {
    /// What a batch holds: a [`Matrix`] in place of each table. That of a quantised one has `f32`s.
    type Matrices: Send + 'static;

    /// The number of rows, if all tables agree on it and the device of `stream` can read them.
    #[doc(hidden)]
    fn checked_rows(&self, stream: &Stream) -> Result<usize>;

    /// Queues the fetch of one batch, into `spare` as far as that fits.
    #[doc(hidden)]
    fn fetch(&self, fetch: &mut Fetch, spare: Option<Self::Matrices>) -> Result<Self::Matrices>;
}

pub(super) mod sealed {
    use crate::matrix::storage::{Mapped, Owned, PageLocked, Storage};

    pub trait Sealed {}

    /// Not foreign memory: a leaked loader would go on reading it after its owner had it back.
    pub trait Own: Storage + Send + Sync + 'static {}

    /// Likewise for the format of a quantised table.
    pub trait OwnFormat: Send + Sync + 'static {}

    impl OwnFormat for super::Packed {}
    impl<S: Own> OwnFormat for super::Scales<super::MatrixBase<f32, S>> {}

    impl Own for Owned {}
    impl Own for PageLocked {}
    impl Own for Mapped {}
}

/// What the tables share while they fill one batch.
pub struct Fetch<'a> {
    pub(super) stream: &'a Stream,
    pub(super) rows: &'a [usize],
    pub(super) table_rows: usize,
    pub(super) splice: Splice,
    /// The rows on the device, once a table has needed them there.
    uploaded: Option<Indices>,
}

impl<'a> Fetch<'a> {
    pub(super) fn new(stream: &'a Stream, rows: &'a [usize], table_rows: usize) -> Self {
        Self { stream, rows, table_rows, splice: Splice::NONE, uploaded: None }
    }

    fn indices(&mut self) -> Result<Indices> {
        let upload = || Indices::from_slice(self.stream, self.rows);
        let indices = self.uploaded.take().map_or_else(upload, Ok)?;
        Ok(self.uploaded.insert(indices).clone())
    }

    /// A matrix that is written on the loader's stream, and then lives on the device's own.
    ///
    /// # Safety
    /// `gather` writes every element, or fails.
    unsafe fn fill<T: Pod>(
        &self,
        cols: usize,
        spare: Option<Matrix<T>>,
        gather: impl FnOnce(&mut ViewMut<T>) -> Result<()>,
    ) -> Result<Matrix<T>> {
        let (device, gathered) = (self.stream.device(), (self.rows.len(), cols));
        let shape = self.splice.shape(gathered);
        // A last batch may be short, and the user may have put any matrix in a spare's place.
        let fits = |spare: &Matrix<T>| {
            let is_alike = spare.shape() == shape && spare.order() == Order::RowMajor;
            is_alike && spare.device() == device && !spare.input().buffer.is_in_a_graph()
        };
        if let Some(unfit) = spare.as_ref().filter(|spare| !fits(spare)) {
            // Its free then goes to this stream, and not to one on which a capture may be beginning.
            let _ = unfit.view().on(self.stream).and_then(|it| it.input().mark_use(NEXT, true));
        }
        let mut matrix = match spare.filter(fits) {
            Some(spare) => spare,
            // SAFETY: the caller's contract; on failure the matrix is dropped.
            None => unsafe { Matrix::unwritten(NEXT, self.stream, Order::RowMajor, shape) }?,
        };
        let dst = &mut matrix.reshape_mut(gathered)?.on(self.stream)?;
        gather(dst).and_then(|()| self.splice.zero_edges(dst))?;
        matrix.set_stream(device.stream())?;
        Ok(matrix)
    }
}

impl<T, S: sealed::Own> sealed::Sealed for MatrixBase<T, S> {}

impl<T: Pod, S: sealed::Own> Tables for MatrixBase<T, S> {
    type Matrices = Matrix<T>;

    fn checked_rows(&self, stream: &Stream) -> Result<usize> {
        stream.check_same_device(NEW, self.stream()).map(|()| self.nrows())
    }

    fn fetch(&self, fetch: &mut Fetch, spare: Option<Matrix<T>>) -> Result<Matrix<T>> {
        let (table, rows) = (self.input(), fetch.rows);
        // The copy engine needs them on the host.
        let by_engine = table.region.on_host && copy_engine::suits(fetch.stream, table.region);
        let uploaded = if by_engine { None } else { Some(fetch.indices()?) };
        let gather = |dst: &mut ViewMut<T>| match uploaded {
            Some(indices) => self.gather_rows_into(&indices, dst),
            None => self.gather_rows_into(rows, dst),
        };
        // SAFETY: a gather writes all of its destination.
        unsafe { fetch.fill(self.ncols(), spare, gather) }
    }
}

impl<T> sealed::Sealed for CachedTable<T> {}

impl<T: Pod> Tables for CachedTable<T> {
    type Matrices = Matrix<T>;

    fn checked_rows(&self, stream: &Stream) -> Result<usize> {
        self.table().checked_rows(stream)
    }

    fn fetch(&self, fetch: &mut Fetch, spare: Option<Matrix<T>>) -> Result<Matrix<T>> {
        let (cols, indices) = (self.table().ncols(), fetch.indices()?);
        // SAFETY: a gather writes all of its destination.
        unsafe { fetch.fill(cols, spare, |dst| self.gather_rows_into(&indices, dst)) }
    }
}

impl<C, F> sealed::Sealed for Quantised<C, F> {}

impl<C: Codes + Tables, F: Format<C::Code> + sealed::OwnFormat> Tables for Quantised<C, F> {
    type Matrices = Matrix<f32>;

    fn checked_rows(&self, stream: &Stream) -> Result<usize> {
        self.codes().checked_rows(stream)
    }

    fn fetch(&self, fetch: &mut Fetch, spare: Option<Matrix<f32>>) -> Result<Matrix<f32>> {
        let (cols, indices) = (self.shape().1, fetch.indices()?);
        // SAFETY: a gather writes all of its destination.
        unsafe { fetch.fill(cols, spare, |dst| self.gather_rows_into(&indices, dst)) }
    }
}

impl<T> sealed::Sealed for PageableTable<T> {}

impl<T: Pod> Tables for PageableTable<T> {
    type Matrices = Matrix<T>;

    fn checked_rows(&self, _: &Stream) -> Result<usize> {
        Ok(self.shape().0)
    }

    fn fetch(&self, fetch: &mut Fetch, spare: Option<Matrix<T>>) -> Result<Matrix<T>> {
        let (values, cols, rows) = (self.as_slice(), self.shape().1, fetch.rows);
        // SAFETY: a gather writes all of its destination.
        unsafe { fetch.fill(cols, spare, |dst| dst.gather_rows_from_slice(values, rows)) }
    }
}

impl<A: Tables> sealed::Sealed for Arc<A> {}

impl<A: Tables> Tables for Arc<A> {
    type Matrices = A::Matrices;

    fn checked_rows(&self, stream: &Stream) -> Result<usize> {
        A::checked_rows(self, stream)
    }

    fn fetch(&self, fetch: &mut Fetch, spare: Option<A::Matrices>) -> Result<A::Matrices> {
        A::fetch(self, fetch, spare)
    }
}

macro_rules! tuple {
    ($($table:ident $field:tt),+) => {
        impl<$($table: Tables),+> sealed::Sealed for ($($table,)+) {}

        impl<$($table: Tables),+> Tables for ($($table,)+) {
            type Matrices = ($($table::Matrices,)+);

            fn checked_rows(&self, stream: &Stream) -> Result<usize> {
                let rows = [$(self.$field.checked_rows(stream)?),+];
                for (number, &found) in rows.iter().enumerate() {
                    check_len(NEW, format_args!("rows in table {number}"), rows[0], found)?;
                }
                Ok(rows[0])
            }

            fn fetch(
                &self,
                fetch: &mut Fetch,
                spare: Option<Self::Matrices>,
            ) -> Result<Self::Matrices> {
                let spares = spare.map(|spare| ($(Some(spare.$field),)+)).unwrap_or_default();
                Ok(($(self.$field.fetch(fetch, spares.$field)?,)+))
            }
        }
    };
}

tuple!(A 0);
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
