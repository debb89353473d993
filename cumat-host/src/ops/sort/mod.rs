//! A stable sort of each row, which other plans build on too, and the other operations on keys: selecting,
//! counting, grouping and searching.

mod bytes;
pub(crate) mod cpu;
mod list;
pub(crate) mod listed;
mod long;
pub(crate) mod plan;
mod runs;

pub(crate) mod bags;
pub(crate) mod bincount;
pub(crate) mod group_by;
pub(crate) mod search;
pub(crate) mod top_k;
pub(crate) mod unique;

use bytemuck::Pod;
use cumat_kernels::key::KeyOrder;
pub(crate) use list::{carrying, positions};

use crate::base::limits::MAX_ARGSORTED_COLUMNS;
use crate::base::number::{ElementType, for_each_element, sealed};
use crate::base::{Order, Region, Result, check_limit};
use crate::indices::{IntegerIndex, check_fits};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Input, Output, Steps};

/// Which keys come first. Equal keys keep their order either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// The smallest first, and NaNs last.
    Ascending,
    /// NaNs first, and then the largest.
    Descending,
}

impl Direction {
    pub(crate) fn of(self, key: ElementType) -> KeyOrder {
        KeyOrder::new(key, self == Self::Descending)
    }
}

/// An element that can be put in order: an integer of 8, 16, 32 or 64 bits, [`f16`](half::f16),
/// [`bf16`](half::bf16), `f32` or `f64`. A GPU first widens 8-bit keys to 16 bits, in scratch memory.
///
/// The order is NumPy's: `-0.0` equals `0.0`, and all NaNs are equal, and greater than infinity.
pub trait Sortable: Pod + sealed::Element {}

for_each_element!(T in all {
    impl Sortable for T {}
});

impl<T: Sortable, S: Storage> MatrixBase<T, S> {
    /// A row-major matrix with each row in order. The sort is stable, and values keep their bits. To
    /// sort the columns, sort the [transpose](Self::t).
    ///
    /// ```
    /// # use cumat::{Device, Direction, Matrix};
    /// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 3), &[3, 1, 2, 0, -5, 9])?;
    /// assert_eq!(matrix.sort(Direction::Ascending)?.to_vec()?, [1, 2, 3, -5, 0, 9]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result, with a second copy as scratch, does not fit in memory.
    pub fn sort(&self, direction: Direction) -> Result<Matrix<T>> {
        const OPERATION: &str = "sort";
        let write =
            &mut |dst: Output| sort(OPERATION, direction.of(T::TYPE), self.input(), dst, None);
        // SAFETY: a sort writes every element.
        unsafe { Matrix::build(OPERATION, self.stream(), self.shape(), write) }
    }

    /// Like [`sort`](Self::sort), into `dst`.
    ///
    /// # Errors
    /// If the shapes or the devices differ, or there is no room for the scratch.
    pub fn sort_into(&self, direction: Direction, dst: &mut impl AsViewMut<T>) -> Result<()> {
        sort("sort_into", direction.of(T::TYPE), self.input(), output(dst), None)
    }

    /// Like [`sort`](Self::sort), and also the column that each value came from.
    ///
    /// ```
    /// # use cumat::{Device, Direction, Matrix};
    /// let scores = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 4), &[0.5, 2.0, 0.5, 1.0])?;
    /// let (values, positions) = scores.argsort::<i64>(Direction::Descending)?;
    /// assert_eq!(values.to_vec()?, [2.0, 1.0, 0.5, 0.5]);
    /// assert_eq!(positions.to_vec()?, [1, 3, 0, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a row has more columns than `I` can number or than 2^32, or the results, with a second copy
    /// as scratch, do not fit in memory.
    #[doc(alias = "sort_pairs", alias = "sort_by_key")]
    pub fn argsort<I: IntegerIndex>(&self, direction: Direction) -> Result<(Matrix<T>, Matrix<I>)> {
        const OPERATION: &str = "argsort";
        check_positions::<I>(OPERATION, self.input())?;
        let (home, shape, order) = (self.stream(), self.shape(), direction.of(T::TYPE));
        // SAFETY: they are returned only if the sort has written every element.
        let (mut values, mut positions) = unsafe {
            (
                Matrix::unwritten(OPERATION, home, Order::RowMajor, shape)?,
                Matrix::unwritten(OPERATION, home, Order::RowMajor, shape)?,
            )
        };
        sort(OPERATION, order, self.input(), values.output(), Some(positions.output()))?;
        Ok((values, positions))
    }

    /// Like [`argsort`](Self::argsort), into `values` and `positions`. It runs on the stream of
    /// `values`.
    ///
    /// # Errors
    /// If the shapes or the devices differ, or as for `argsort`.
    pub fn argsort_into<I: IntegerIndex>(
        &self,
        direction: Direction,
        values: &mut impl AsViewMut<T>,
        positions: &mut impl AsViewMut<I>,
    ) -> Result<()> {
        const OPERATION: &str = "argsort_into";
        check_positions::<I>(OPERATION, self.input())?;
        let (order, positions) = (direction.of(T::TYPE), Some(output(positions)));
        sort(OPERATION, order, self.input(), output(values), positions)
    }
}

/// Checks that the columns of `keys` can be sorted with their positions, as `I`s.
fn check_positions<I: IntegerIndex>(operation: &'static str, keys: Input) -> Result<()> {
    let found = if keys.region.is_empty() { 0 } else { keys.ncols() };
    check_limit(operation, "columns to sort with their positions", MAX_ARGSORTED_COLUMNS, found)?;
    check_fits::<I>(operation, found.saturating_sub(1))
}

/// The operands of a sort. They have one shape, which is not empty, and do not overlap.
#[derive(Clone, Copy)]
pub(crate) struct RowSort {
    pub order: KeyOrder,
    pub src: Region,
    pub values: Region,
    /// Of 4 or 8 bytes each. A row then has at most [`MAX_ARGSORTED_COLUMNS`].
    pub positions: Option<Region>,
}

fn sort(
    operation: &'static str,
    order: KeyOrder,
    src: Input,
    values: Output,
    positions: Option<Output>,
) -> Result<()> {
    let (mut call, values) = Call::writing(operation, values);
    let src = call.read(src)?;
    call.check_shape("the destination", src.shape(), values)?;
    let positions = positions.map(|positions| call.write(positions)).transpose()?;
    positions.map_or(Ok(()), |it| call.check_shape("the matrix of positions", src.shape(), it))?;
    let sort = RowSort { order, src, values, positions };
    let plan = |steps: &mut Steps| {
        bytes::with_wide_keys(steps, (order, src, Some(values)), |steps, order, src, wide| {
            plan::rows(steps, &RowSort { order, src, values: wide.unwrap_or(values), positions });
        });
    };
    // SAFETY: the operands have one shape, and each caller has checked the positions' limit.
    unsafe { call.run(plan, || cpu::rows(&sort)) }
}
