//! Adding rows by index, repeatably.

mod buckets;
pub(crate) mod cpu;
pub(crate) mod job;
pub(crate) mod plan;

use super::gradient::Gradient;
use crate::base::Result;
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::storage::StorageMut;
use crate::matrix::{AsView, MatrixBase};
use crate::ops::rows::table::table_methods;
use crate::ops::scan::Summable;

table_methods!(
    impl<T: Summable, S: StorageMut> MatrixBase<T, S> {
        /// Adds `scale` times row `i` of `src` to row `indices[i]`. With minus the learning rate as the
        /// scale, this is a step of sparse SGD. A [`Lenient`](crate::Lenient) index that is out of range
        /// is skipped. [`add_gradient`](Self::add_gradient) also takes pooled rows, and narrower ones.
        ///
        /// The rows for one destination are summed, and the sum is scaled and added once. The same input
        /// gives the same bits on the same kind of device: terms are added in a fixed order or, if there are
        /// many narrow rows, as fixed-point numbers with more digits than a float has. `f16` and `bf16` are
        /// summed as `f32` is, and rounded once. It stays fast when one row gets many updates.
        ///
        /// Scratch memory is at most 31 bytes for each index, and a sixtieth of `src` (for 2-byte
        /// elements, a thirtieth). The size of this matrix does not count.
        ///
        /// ```
        /// # use cumat::{Device, Matrix};
        /// # let device = Device::cuda_or_cpu()?;
        /// let mut table = Matrix::from_slice(&device, (3, 1), &[10.0f32, 20.0, 30.0])?;
        /// let gradient = Matrix::from_slice(&device, (3, 1), &[2.0, 4.0, 6.0])?;
        /// table.scatter_add_rows(&[2, 0, 2], &gradient, -0.5)?;
        /// assert_eq!(table.to_vec()?, [8.0, 20.0, 26.0]);
        /// # Ok::<(), cumat::Error>(())
        /// ```
        ///
        /// # Errors
        /// If an index is out of range, there are more than 2^31, `src` has the wrong shape, devices
        /// differ, or there is no memory for the scratch.
        #[doc(alias("index_add", "index_add_", "scatter_add"))]
        pub fn scatter_add_rows(
            &mut self,
            indices: &(impl AsIndices + ?Sized),
            src: &impl AsView<T>,
            scale: T::Accumulator,
        ) -> Result<()> {
            let terms = Gradient::of_gather(src.as_view()).terms();
            self.change_table(operation!("scatter_add_rows"), |operation, table| {
                terms.add_to(operation, table, IndexSource::of(indices), scale)
            })
        }
    }
);
