//! Prefix sums under their own names.

use bytemuck::Pod;

use super::job::Variant;
use super::{Scan, run};
use crate::base::Result;
use crate::base::number::for_each_element;
use crate::matrix::storage::{Storage, StorageMut};
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};

/// An element that can be summed: [`f16`](half::f16), [`bf16`](half::bf16), `f32`, `f64`, `i32`,
/// `u32`, `i64` or `u64`. Integers wrap. Prefix sums of the first two can have `f32` as their `Output`.
pub trait Summable<Output = Self>: Pod + sealed::Sealed<Output> {
    /// The type of a running sum, and of scales and weights: `f32` for `f16` and `bf16`, and
    /// otherwise the element itself.
    type Accumulator: Pod;
}

mod sealed {
    pub trait Sealed<Output>: crate::base::number::sealed::Element {}
}

for_each_element!(T in native {
    impl sealed::Sealed<T> for T {}

    impl Summable for T {
        type Accumulator = T;
    }
});

for_each_element!(T in halves {
    impl sealed::Sealed<T> for T {}
    impl sealed::Sealed<f32> for T {}

    impl Summable for T {
        type Accumulator = f32;
    }

    impl Summable<f32> for T {
        type Accumulator = f32;
    }
});

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// The running sums of each row or column, in a matrix of the same storage order. This is
    /// [`scan`](Self::scan) with [`op::Sum`](crate::op::Sum).
    ///
    /// - **Repeatable.** The same values, shape and storage orders give the same bits on the same
    ///   kind of device, wherever they lie and whatever else is running.
    /// - **Monotone.** On non-negative input the sums never decrease, and a zero repeats the
    ///   previous sum exactly, so the result can be searched.
    /// - **Accurate.** For up to 2^24 terms, an `f32` sum is within 1e-4 of the running sum of
    ///   magnitudes, and an `f64` sum within 1e-12. `f16` and `bf16` are summed in `f32` and
    ///   rounded once. Integers wrap.
    /// - Infinities and NaNs in the input spread as in a serial sum. Overflow on the way may not.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, Scan};
    /// let counts = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 3), &[1, 2, 3, 4, 5, 6])?;
    /// let starts = counts.prefix_sum(Scan::along_rows().exclusive())?;
    /// assert_eq!(starts.to_vec()?, [0, 1, 3, 0, 4, 9]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result does not fit in memory.
    #[doc(alias("cumsum", "accumulate"))]
    pub fn prefix_sum(&self, scan: Scan) -> Result<Matrix<T>>
    where
        T: Summable,
    {
        self.new_scan("prefix_sum", sum::<T, T>(), scan.into(), None)
    }

    /// Like [`prefix_sum`](Self::prefix_sum), with another type of result.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, Scan, f16};
    /// let weights = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 2), &[f16::MAX; 2])?;
    /// let sums = weights.prefix_sum_as::<f32>(Scan::along_rows())?;
    /// assert_eq!(sums.to_vec()?, [65504.0, 131008.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn prefix_sum_as<U: Pod>(&self, scan: Scan) -> Result<Matrix<U>>
    where
        T: Summable<U>,
    {
        self.new_scan("prefix_sum_as", sum::<T, U>(), scan.into(), None)
    }

    /// Like [`prefix_sum_as`](Self::prefix_sum_as), into `dst`. It is fastest if both have the same
    /// storage order.
    ///
    /// # Errors
    /// If the shapes or the devices differ.
    pub fn prefix_sum_into<U: Pod>(&self, scan: Scan, dst: &mut impl AsViewMut<U>) -> Result<()>
    where
        T: Summable<U>,
    {
        run("prefix_sum_into", sum::<T, U>(), scan.into(), self.input(), None, output(dst))
    }
}

impl<T: Summable, S: StorageMut> MatrixBase<T, S> {
    /// Like [`prefix_sum`](Self::prefix_sum), over the elements themselves.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, Scan};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut counts = Matrix::from_slice(&device, (3, 1), &[1, 2, 3])?;
    /// counts.prefix_sum_in_place(Scan::down_cols().reverse())?;
    /// assert_eq!(counts.to_vec()?, [6, 5, 3]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no memory for the scratch space, which is under 1% of the matrix or 1 MiB.
    #[doc(alias = "cumsum_")]
    pub fn prefix_sum_in_place(&mut self, scan: Scan) -> Result<()> {
        let both = self.output();
        run("prefix_sum_in_place", sum::<T, T>(), scan.into(), *both, None, both)
    }
}

fn sum<T: Summable<U>, U>() -> Variant {
    Variant::sum(T::TYPE, size_of::<U>() as u64)
}
