//! How matrices are passed to operations.

use bytemuck::Pod;

use super::storage::{Shared, Storage, StorageMut};
use super::{MatrixBase, View, ViewMut};
use crate::base::Region;
use crate::runtime::{Input, Output};

/// Any kind of matrix, or a reference to one. It cannot be implemented outside cumat.
pub trait AsView<T: Pod>: sealed::Readable<T> {
    /// A shared view of all of it.
    fn as_view(&self) -> View<'_, T>;
}

/// Any kind of matrix that can be written, or a mutable reference to one. It cannot be implemented
/// outside cumat.
pub trait AsViewMut<T: Pod>: AsView<T> + sealed::Writable<T> {
    /// A mutable view of all of it.
    fn as_view_mut(&mut self) -> ViewMut<'_, T>;
}

// Operations view an operand more than once and rely on getting the same view, and they write
// through `as_view`. These match the impls below exactly, since any slack would admit a foreign one.
mod sealed {
    use super::{MatrixBase, Storage, StorageMut};

    pub trait Readable<T> {}
    pub trait Writable<T> {}

    impl<T, S: Storage> Readable<T> for MatrixBase<T, S> {}
    impl<T, M: Readable<T>> Readable<T> for &M {}
    impl<T, M: Readable<T>> Readable<T> for &mut M {}
    impl<T, S: StorageMut> Writable<T> for MatrixBase<T, S> {}
    impl<T, M: Writable<T>> Writable<T> for &mut M {}
}

impl<T: Pod, S: Storage> AsView<T> for MatrixBase<T, S> {
    fn as_view(&self) -> View<'_, T> {
        self.view()
    }
}

impl<T: Pod, M: AsView<T>> AsView<T> for &M {
    fn as_view(&self) -> View<'_, T> {
        M::as_view(self)
    }
}

impl<T: Pod, M: AsView<T>> AsView<T> for &mut M {
    fn as_view(&self) -> View<'_, T> {
        M::as_view(self)
    }
}

impl<T: Pod, S: StorageMut> AsViewMut<T> for MatrixBase<T, S> {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        self.view_mut()
    }
}

impl<T: Pod, M: AsViewMut<T>> AsViewMut<T> for &mut M {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        M::as_view_mut(self)
    }
}

pub(crate) fn input<T: Pod>(matrix: &impl AsView<T>) -> Input<'_> {
    matrix.as_view().into_input()
}

pub(crate) fn output<T: Pod>(matrix: &mut impl AsViewMut<T>) -> Output<'_> {
    // SAFETY: the matrix is of a kind that can be written, and is mutably borrowed.
    unsafe { Output::new(input(matrix)) }
}

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    pub(crate) fn input(&self) -> Input<'_> {
        input(self)
    }
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    pub(crate) fn output(&mut self) -> Output<'_> {
        output(self)
    }
}

impl<'a, T: Pod> View<'a, T> {
    pub(crate) fn into_input(self) -> Input<'a> {
        let Shared { buffer, stream, is_lenient } = self.storage;
        let (rows, cols) = self.shape();
        let (row_stride, col_stride) = if self.is_empty() { (0, 0) } else { self.layout.strides() };
        // Only the stride of an axis with under two entries can wrap, and that is never used.
        let bytes = |elements: usize| elements.wrapping_mul(size_of::<T>()) as u64;
        let region = Region {
            address: buffer.address() + bytes(self.layout.offset()),
            rows: rows as u64,
            cols: cols as u64,
            row_stride: bytes(row_stride),
            col_stride: bytes(col_stride),
            item_bytes: bytes(1),
            on_host: buffer.host_address().is_some(),
        };
        Input { buffer, stream, region, is_lenient }
    }
}
