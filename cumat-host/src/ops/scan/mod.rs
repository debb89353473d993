//! Prefix sums, and the filter that is built like one.

pub(crate) mod cpu;
pub(crate) mod plan;

pub(crate) mod filter;
pub(crate) mod nonzero;

use bytemuck::Pod;

use crate::base::Result;
use crate::base::number::{ElementType, for_each_element};
use crate::matrix::storage::{Storage, StorageMut};
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Input, Output};

/// Which prefix sum to take. It is inclusive and forward unless told otherwise.
///
/// | `[1, 2, 3]` | forward | [`reverse`](Self::reverse) |
/// |---|---|---|
/// | inclusive | `[1, 3, 6]` | `[6, 5, 3]` |
/// | [`exclusive`](Self::exclusive) | `[0, 1, 3]` | `[5, 3, 0]` |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    down_cols: bool,
    exclusive: bool,
    reverse: bool,
}

impl Scan {
    /// Sums each row from left to right: NumPy's `axis=1`.
    pub const fn along_rows() -> Self {
        Self { down_cols: false, exclusive: false, reverse: false }
    }

    /// Sums each column from top to bottom: NumPy's `axis=0`.
    pub const fn down_cols() -> Self {
        Self { down_cols: true, ..Self::along_rows() }
    }

    /// Leaves each element out of its own sum. This is the inclusive result, shifted by one.
    #[must_use]
    pub const fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// Sums from the far end.
    #[must_use]
    pub const fn reverse(self) -> Self {
        Self { reverse: true, ..self }
    }
}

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
    /// The running sums of each row or column, in a matrix of the same storage order.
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
    #[doc(alias("cumsum", "scan", "accumulate"))]
    pub fn prefix_sum(&self, scan: Scan) -> Result<Matrix<T>>
    where
        T: Summable,
    {
        self.new_prefix_sum("prefix_sum", scan)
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
        self.new_prefix_sum("prefix_sum_as", scan)
    }

    fn new_prefix_sum<U: Pod>(&self, operation: &'static str, scan: Scan) -> Result<Matrix<U>>
    where
        T: Summable<U>,
    {
        // SAFETY: the matrix is returned only if the scan has written every element.
        let mut dst =
            unsafe { Matrix::unwritten(operation, self.stream(), self.order(), self.shape()) }?;
        prefix_sum(operation, T::TYPE, scan, self.input(), dst.output()).map(|()| dst)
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
        prefix_sum("prefix_sum_into", T::TYPE, scan, self.input(), output(dst))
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
        prefix_sum("prefix_sum_in_place", T::TYPE, scan, *both, both)
    }
}

/// `src` has `items`, and `dst` has too, or `f32`s if its items are wider. `dst` may be `src` itself.
fn prefix_sum(
    operation: &'static str,
    items: ElementType,
    scan: Scan,
    src: Input,
    dst: Output,
) -> Result<()> {
    let (mut call, dst) = Call::writing(operation, dst);
    let src = call.read(src)?;
    call.check_shape("the destination", src.shape(), dst)?;
    // SAFETY: the regions have one shape, and each caller takes `items` from their types.
    unsafe {
        call.run(
            |steps| plan::scan(steps, items, scan, src, dst),
            || cpu::scan(items, scan, src, dst),
        )
    }
}
