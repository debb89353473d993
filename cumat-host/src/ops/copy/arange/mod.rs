//! Consecutive integers.

mod cpu;
pub(crate) mod plan;

use std::ops::Range;

use crate::base::{Error, Result};
use crate::indices::IntegerIndex;
use crate::matrix::storage::StorageMut;
use crate::matrix::{Matrix, MatrixBase};
use crate::runtime::{Call, Output, Stream};

impl<I: IntegerIndex> Matrix<I> {
    /// One row with the integers of `range`, which may be empty. `home` is a device or one of its
    /// streams.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let numbers = Matrix::<i64>::arange(&Device::cuda_or_cpu()?, -1..3)?;
    /// assert_eq!(numbers.to_vec()?, [-1, 0, 1, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it does not fit in memory.
    #[doc(alias = "iota")]
    pub fn arange(home: &impl AsRef<Stream>, range: Range<I>) -> Result<Self> {
        const OPERATION: &str = "Matrix::arange";
        let start = range.start.index_value();
        let len = (range.end.index_value() - start).max(0) as usize;
        let write = &mut |dst: Output| arange(OPERATION, start, I::SIGNED, dst);
        // SAFETY: every element gets a number.
        unsafe { Self::build(OPERATION, home.as_ref(), (1, len), write) }
    }
}

impl<I: IntegerIndex, S: StorageMut> MatrixBase<I, S> {
    /// Numbers the elements row after row, from `start`.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let mut matrix = Matrix::<i32>::zeros(&Device::cuda_or_cpu()?, (2, 3))?;
    /// matrix.cols_mut(1..)?.fill_arange(5)?;
    /// assert_eq!(matrix.to_vec()?, [0, 5, 6, 0, 7, 8]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the last number is too large for `I`.
    #[doc(alias("arange_into", "iota"))]
    pub fn fill_arange(&mut self, start: I) -> Result<()> {
        arange("fill_arange", start.index_value(), I::SIGNED, self.output())
    }
}

/// The items of `dst` are integers of 4 or 8 bytes.
fn arange(operation: &'static str, start: i128, signed: bool, dst: Output) -> Result<()> {
    let (call, dst) = Call::writing(operation, dst);
    let len = dst.rows * dst.cols;
    let last = start + i128::from(len) - 1;
    let most = (1 << (8 * dst.item_bytes - u64::from(signed))) - 1;
    if last > most {
        let reason = format!(
            "{len} numbers from {start} end at {last}, but the type holds at most {most}; \
             start lower, or use a wider type"
        );
        return Err(Error::InvalidOption { operation, reason });
    }
    let start = start as u64;
    // SAFETY: both write only the items of `dst`.
    unsafe { call.run(|steps| plan::arange(steps, start, dst), || cpu::arange(start, dst)) }
}
