//! Search within sorted rows.

pub(crate) mod cpu;
pub(crate) mod plan;

use bytemuck::{Pod, bytes_of};

use crate::base::number::{ElementType, for_each_element, sealed};
use crate::base::{Region, Result};
use crate::matrix::storage::Storage;
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, input, output};
use crate::ops::copy::fill::fill;
use crate::runtime::{Call, Destination, Input};

/// Which end of a run of equal elements a search gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Its start: the number of elements less than the value.
    Left,
    /// Its end: the number of elements less than or equal to the value.
    Right,
}

/// An element whose sorted rows can be searched: an integer of 8, 16, 32 or 64 bits, [`f16`](half::f16),
/// [`bf16`](half::bf16), `f32` or `f64`.
pub trait Searchable: Pod + sealed::Element {}

for_each_element!(T in all {
    impl Searchable for T {}
});

impl<T: Searchable, S: Storage> MatrixBase<T, S> {
    /// For each of `values`, the position at which inserting it keeps its row of this matrix in
    /// ascending order: NumPy's `searchsorted`, row by row. The result is row-major.
    ///
    /// `values` has a row for each row of this matrix, unless this is one row, which then serves
    /// them all. As in NumPy, NaN comes last and `-0.0` equals `0.0`. A row that is not sorted gives
    /// some position in `0..=ncols`.
    ///
    /// <div class="warning">
    ///
    /// A column is many rows of one element, so each of its searches gives 0 or 1. To search a sorted
    /// column, call this on its transpose, [`t`](Self::t).
    ///
    /// </div>
    ///
    /// ```
    /// # use cumat::{Device, Matrix, Side};
    /// let device = Device::cuda_or_cpu()?;
    /// let edges = Matrix::from_slice(&device, (1, 4), &[10, 20, 20, 30])?;
    /// let values = Matrix::from_slice(&device, (2, 2), &[5, 20, 25, 99])?;
    /// assert_eq!(edges.search_sorted(&values, Side::Left)?.to_vec()?, [0, 1, 3, 4]);
    /// assert_eq!(edges.search_sorted(&values, Side::Right)?.to_vec()?, [0, 3, 3, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `values` has the wrong number of rows or is on another device, or the result does not fit
    /// in memory.
    #[doc(alias("searchsorted", "bucketize", "digitize"))]
    pub fn search_sorted(&self, values: &impl AsView<T>, side: Side) -> Result<Matrix<i64>> {
        const OPERATION: &str = "search_sorted";
        let values = input(values);
        let write =
            &mut |dst: Destination| search(OPERATION, T::TYPE, side, self.input(), values, dst);
        // SAFETY: a search writes every element.
        unsafe { Matrix::build_late(OPERATION, self.stream(), values.shape(), write) }
    }

    /// Like [`search_sorted`](Self::search_sorted), into `dst`, which has the shape of `values`.
    ///
    /// # Errors
    /// If `values` or `dst` has the wrong shape, or devices differ.
    pub fn search_sorted_into(
        &self,
        values: &impl AsView<T>,
        side: Side,
        dst: &mut impl AsViewMut<i64>,
    ) -> Result<()> {
        search("search_sorted_into", T::TYPE, side, self.input(), input(values), output(dst).into())
    }
}

/// `key` names the items of `sorted` and `values`, and those of `output` are `i64`s.
fn search(
    operation: &'static str,
    key: ElementType,
    side: Side,
    sorted: Input,
    values: Input,
    dst: Destination,
) -> Result<()> {
    let mut call = Call::on(operation, dst.stream);
    let (sorted, values) = (call.read(sorted)?, call.read(values)?);
    let sorted = if sorted.rows == 1 {
        Region { rows: values.rows, row_stride: 0, ..sorted }
    } else {
        sorted
    };
    let shape = (sorted.shape().0, values.shape().1);
    call.check_shape("the matrix of values", shape, values)?;
    dst.check_shape(operation, shape)?;
    let output = dst.open()?;
    if sorted.is_empty() {
        return fill(operation, output, bytes_of(&0i64));
    }
    let dst = call.write(output)?;
    // SAFETY: each value has a place in `dst` and a row to search, and each caller takes `key` from
    // their type.
    unsafe {
        call.run(
            |steps| plan::search(steps, key, side, sorted, values, dst),
            || cpu::search(key, side, sorted, values, dst),
        )
    }
}
