//! Pooled maxima, with their positions.

use super::{Pool, Pooling};
use crate::base::Result;
use crate::indices::{AsIndices, Bags, IndexSource, IntegerIndex, check_fits};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::ops::rows::gather::Table;
use crate::ops::rows::table::table_methods;
use crate::ops::scan::Summable;
use crate::ops::sort::bags::Ranked;
use crate::runtime::Destination;

table_methods!(
    impl<T: Summable, S: Storage> MatrixBase<T, S> {
        /// Like [`gather_rows_pooled`](Self::gather_rows_pooled) with [`Pool::max`], and also where each maximum came
        /// from: the position in `indices` of the first that has it. A bag with no index in range gives -1, which
        /// is all ones in an unsigned type. [`Gradient::of_max`](crate::Gradient::of_max) takes these positions.
        ///
        /// ```
        /// # use cumat::{Bags, Device, Matrix};
        /// # let device = Device::cuda_or_cpu()?;
        /// let table = Matrix::from_slice(&device, (2, 2), &[1.0f32, -4.0, -2.0, -3.0])?;
        /// let max = table.gather_rows_max::<i32>(&[1, 0, 1], &Bags::from_slice(&device, &[0, 3, 3])?)?;
        /// assert_eq!(max.values.to_vec()?, [1.0, -3.0, 0.0, 0.0]);
        /// assert_eq!(max.positions.to_vec()?, [1, 0, -1, -1]);
        /// # Ok::<(), cumat::Error>(())
        /// ```
        ///
        /// # Errors
        /// If there are more indices than `I` can number, or as for `gather_rows_pooled`.
        #[doc(alias("segment_max", "max_indices"))]
        pub fn gather_rows_max<I: IntegerIndex>(
            &self,
            indices: &(impl AsIndices + ?Sized),
            bags: &Bags,
        ) -> Result<Ranked<T, I>> {
            let (operation, table) = (operation!("gather_rows_max"), self.as_table());
            let (home, shape) = (table.rows.stream, (bags.len(), table.rows.ncols()));
            let mut values = None;
            // SAFETY: pooling writes every element of both.
            let positions = unsafe {
                Matrix::build_late(operation, home, shape, &mut |positions| {
                    let write = &mut |dst: Destination| {
                        maxima::<T, I>(
                            operation,
                            table,
                            (IndexSource::of(indices), bags),
                            [dst, positions],
                        )
                    };
                    Matrix::build_late(operation, home, shape, write).map(|it| values = Some(it))
                })
            }?;
            Ok(Ranked { values: values.expect("they are made with the positions"), positions })
        }

        /// Like [`gather_rows_max`](Self::gather_rows_max), into `values` and `positions`. It runs on the stream of
        /// `values`.
        ///
        /// # Errors
        /// If either has the wrong shape, or as for `gather_rows_max`.
        pub fn gather_rows_max_into<I: IntegerIndex>(
            &self,
            indices: &(impl AsIndices + ?Sized),
            bags: &Bags,
            values: &mut impl AsViewMut<T>,
            positions: &mut impl AsViewMut<I>,
        ) -> Result<()> {
            let (list, results) = (
                (IndexSource::of(indices), bags),
                [output(values).into(), output(positions).into()],
            );
            maxima::<T, I>(operation!("gather_rows_max_into"), self.as_table(), list, results)
        }
    }
);

fn maxima<T: Summable, I: IntegerIndex>(
    operation: &'static str,
    table: Table,
    (indices, bags): (IndexSource, &Bags),
    [values, positions]: [Destination; 2],
) -> Result<()> {
    check_fits::<I>(operation, indices.len().saturating_sub(1))?;
    let pooling = Pooling::new(bags, Pool::<T::Accumulator>::max());
    pooling.gather_with(operation, T::TYPE, table, indices, (values, Some(positions)))
}
