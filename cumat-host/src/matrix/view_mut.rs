//! Mutable views.

use std::ops::RangeBounds;

use bytemuck::Pod;

use super::storage::{Exclusive, Owner, Shared, StorageMut};
use super::{MatrixBase, ViewMut};
use crate::base::{Layout, Result, Shape};
use crate::runtime::Stream;

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// A mutable view of the whole matrix.
    #[must_use]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(Exclusive(Shared::of(&self.storage)), self.layout)
    }
}

/// The mutable twins of the shared views. An owner lends itself, and a view gives itself up.
macro_rules! mutable_views {
    ($life:lifetime, $this:ident: $receiver:ty => $whole:expr) => {
        /// Like [`t`](Self::t), but mutable.
        #[must_use]
        pub fn t_mut($this: $receiver) -> ViewMut<$life, T> {
            $whole.into_transposed()
        }

        /// Like [`rows`](Self::rows), but mutable.
        pub fn rows_mut(
            $this: $receiver,
            rows: impl RangeBounds<usize>,
        ) -> Result<ViewMut<$life, T>> {
            $whole.narrow(|whole| whole.block("rows_mut", rows, ..))
        }

        /// Like [`cols`](Self::cols), but mutable.
        pub fn cols_mut(
            $this: $receiver,
            cols: impl RangeBounds<usize>,
        ) -> Result<ViewMut<$life, T>> {
            $whole.narrow(|whole| whole.block("cols_mut", .., cols))
        }

        /// Like [`row`](Self::row), but mutable.
        pub fn row_mut($this: $receiver, row: usize) -> Result<ViewMut<$life, T>> {
            $whole.narrow(|whole| whole.block("row_mut", row..=row, ..))
        }

        /// Like [`col`](Self::col), but mutable.
        pub fn col_mut($this: $receiver, col: usize) -> Result<ViewMut<$life, T>> {
            $whole.narrow(|whole| whole.block("col_mut", .., col..=col))
        }

        /// Like [`block`](Self::block), but mutable.
        pub fn block_mut(
            $this: $receiver,
            rows: impl RangeBounds<usize>,
            cols: impl RangeBounds<usize>,
        ) -> Result<ViewMut<$life, T>> {
            $whole.narrow(|whole| whole.block("block_mut", rows, cols))
        }

        /// Like [`reshape`](Self::reshape), but mutable.
        pub fn reshape_mut($this: $receiver, shape: Shape) -> Result<ViewMut<$life, T>> {
            $whole.narrow(|whole| whole.reshape("reshape_mut", shape))
        }

        /// Like [`with_layout`](Self::with_layout), but mutable.
        pub fn with_layout_mut($this: $receiver, layout: Layout) -> Result<ViewMut<$life, T>> {
            $whole.narrow(|whole| whole.overlay("with_layout_mut", layout))
        }

        /// The rows before `row`, and the rest.
        ///
        /// # Errors
        /// If `row` is more than the number of rows.
        pub fn split_at_row_mut(
            $this: $receiver,
            row: usize,
        ) -> Result<(ViewMut<$life, T>, ViewMut<$life, T>)> {
            const OPERATION: &str = "split_at_row_mut";
            let view = $whole;
            let top = view.layout.block(OPERATION, ..row, ..)?;
            let bottom = view.layout.block(OPERATION, row.., ..)?;
            Ok((view.part(top), view.part(bottom)))
        }

        /// The columns before `col`, and the rest.
        ///
        /// # Errors
        /// If `col` is more than the number of columns.
        pub fn split_at_col_mut(
            $this: $receiver,
            col: usize,
        ) -> Result<(ViewMut<$life, T>, ViewMut<$life, T>)> {
            const OPERATION: &str = "split_at_col_mut";
            let view = $whole;
            let left = view.layout.block(OPERATION, .., ..col)?;
            let right = view.layout.block(OPERATION, .., col..)?;
            Ok((view.part(left), view.part(right)))
        }
    };
}

impl<T: Pod, S: Owner> MatrixBase<T, S> {
    mutable_views!('_, self: &mut Self => self.view_mut());
}

impl<'a, T: Pod> ViewMut<'a, T> {
    mutable_views!('a, self: Self => self);

    /// The same view with another home stream, on which writes to it will run.
    ///
    /// # Errors
    /// If the stream is on another device.
    pub fn on(self, home: &'a impl AsRef<Stream>) -> Result<Self> {
        let stream = home.as_ref();
        self.stream().check_same_device("on", stream)?;
        Ok(Self::new(Exclusive(Shared { stream, ..self.storage.0 }), self.layout))
    }

    /// The same view, marked as a destination that may be too small, and then gets the results that fit.
    /// [`View::lenient`](crate::View::lenient) has the rules.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let (mut first, mut count) = (Matrix::<i64>::zeros(&device, (1, 2))?, Matrix::zeros(&device, (1, 1))?);
    /// let mask = Matrix::from_slice(&device, (1, 4), &[1u8, 0, 1, 1])?;
    /// mask.nonzero_into(&mut first.view_mut().lenient(), &mut count)?;
    /// assert_eq!((first.to_vec()?, count.to_vec()?), (vec![0, 2], vec![3]));
    /// # Ok::<(), cumat::Error>(())
    /// ```
    #[must_use]
    pub fn lenient(self) -> Self {
        Self::new(Exclusive(Shared { is_lenient: true, ..self.storage.0 }), self.layout)
    }

    fn narrow(self, inner: impl FnOnce(Layout) -> Result<Layout>) -> Result<Self> {
        Ok(self.part(inner(self.layout)?))
    }

    /// `layout` holds only elements of `self`. The caller gives `self` up, and keeps parts disjoint.
    fn part(&self, layout: Layout) -> Self {
        Self::new(Exclusive(self.storage.0), layout)
    }
}

impl<'a, T: Pod, S: StorageMut> From<&'a mut MatrixBase<T, S>> for ViewMut<'a, T> {
    fn from(matrix: &'a mut MatrixBase<T, S>) -> Self {
        matrix.view_mut()
    }
}
