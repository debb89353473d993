//! Combining rows by index, with an operator. The plan and the CPU's code are those of a scatter-add.

#![allow(private_interfaces, reason = "only a sealed trait names a private type")]

use bytemuck::Pod;

use super::gradient::Terms;
use super::scatter_add::job::Combine;
use crate::base::Result;
use crate::base::number::Numeric;
use crate::base::number::sealed::Element;
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::storage::StorageMut;
use crate::matrix::{AsView, MatrixBase, input};
use crate::ops::reduce::op::{Max, Min, Sum};
use crate::ops::rows::table::table_methods;
use crate::ops::scan::Summable;

/// An element that [`scatter_reduce_rows`](MatrixBase::scatter_reduce_rows) combines with the operator `O`: any
/// [`Numeric`] with [`Min`] or [`Max`], and any [`Summable`] with [`Sum`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be scattered by `{O}`",
    note = "the operators are `op::Min`, `op::Max` and `op::Sum`; to sum 8- or 16-bit integers, `cast` them first"
)]
pub trait Scatterable<O>: Pod + sealed::Combined<O> {}

mod sealed {
    pub trait Combined<O>: super::Element {
        fn combine() -> super::Combine;
    }
}

macro_rules! operators {
    ($($operator:ty: $bound:ident => $combine:expr;)+) => {$(
        impl<T: $bound> Scatterable<$operator> for T {}

        impl<T: $bound> sealed::Combined<$operator> for T {
            fn combine() -> Combine {
                $combine
            }
        }
    )+};
}

operators! {
    Min: Numeric => Combine::Min;
    Max: Numeric => Combine::Max;
    Sum: Summable => Combine::sum(Self::TYPE);
}

table_methods!(
    impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
        /// Combines row `i` of `src` with row `indices[i]`, element by element. With [`Max`], each element becomes
        /// the largest of itself and all that are sent to it, and with [`Min`] the smallest. To leave its own value
        /// out, [`fill`](MatrixBase::fill) the matrix first with one that loses, such as an infinity. A
        /// [`Lenient`](crate::Lenient) index that is out of range is skipped.
        ///
        /// A NaN spreads, and -0.0 counts as less than 0.0. So the bits of a minimum or a maximum do not depend on
        /// the order of the rows, or on the device. It stays fast when one row gets many updates.
        ///
        /// With [`Sum`] this is [`scatter_add_rows`](Self::scatter_add_rows) with a scale of one. No operator takes
        /// more scratch memory than that does.
        ///
        /// ```
        /// # use cumat::{Device, Matrix, op};
        /// # let device = Device::cuda_or_cpu()?;
        /// let mut best = Matrix::from_slice(&device, (3, 1), &[5, 5, 5])?;
        /// let scores = Matrix::from_slice(&device, (3, 1), &[9, 1, 7])?;
        /// best.scatter_reduce_rows(&[2, 0, 2], &scores, op::Max)?;
        /// assert_eq!(best.to_vec()?, [5, 5, 9]);
        /// # Ok::<(), cumat::Error>(())
        /// ```
        ///
        /// # Errors
        /// If an index is out of range, there are more than 2^31, `src` has the wrong shape, devices differ, or
        /// there is no memory for the scratch.
        #[doc(alias(
            "index_reduce_",
            "scatter_reduce",
            "scatter_max",
            "scatter_min",
            "segment_max"
        ))]
        pub fn scatter_reduce_rows<O>(
            &mut self,
            indices: &(impl AsIndices + ?Sized),
            src: &impl AsView<T>,
            _operator: O,
        ) -> Result<()>
        where
            T: Scatterable<O>,
        {
            let terms = Terms::of_rows(T::TYPE, input(src));
            self.change_table(operation!("scatter_reduce_rows"), |operation, table| {
                terms.combine_with(operation, table, IndexSource::of(indices), T::combine())
            })
        }
    }
);
