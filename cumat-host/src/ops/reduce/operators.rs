//! Which operators reduce which types, to what, and by which kernels.

#![allow(private_interfaces, reason = "only sealed traits name private types")]

use bytemuck::Pod;
use cumat_kernels::reduce::{self as kernels, Variant};
use half::{bf16, f16};
use sealed::{Fills, Gives, Method, Operator, Results, Widens};

use super::softmax::Real;
use crate::base::number::{ElementType, for_each_element, sealed::Element};
use crate::base::{Result, Shape, op};
use crate::indices::{IntegerIndex, check_fits};
use crate::matrix::{AsViewMut, Matrix, output};
use crate::runtime::{Output, Stream};

/// An integer of 8 to 64 bits, [`f16`], [`bf16`], `f32` or `f64`.
pub trait Reducible: Pod + Element {
    /// The type of its sums: `i64` or `u64` for an integer, and otherwise itself.
    type Sum: Reducible;
    /// The type of its means and variances: `f64` for an integer, and otherwise itself.
    type Mean: Reducible;
}

/// An operator of [`op`] that [reduces](crate::MatrixBase::reduce) elements of type `T`.
pub trait Reduction<T>: Operator {
    /// A [`Matrix`], or a [`MeanAndVariance`].
    type Output: Results;
}

/// Where `R` can [put its results](crate::MatrixBase::reduce_into) for `T` as `U`s: a mutable reference to any
/// kind of matrix, or for [`op::MeanVar`] a pair of them.
pub trait ReduceInto<T, R, U>: Fills<T, R, U> {}

/// The results of [`op::MeanVar`].
#[derive(Debug)]
#[non_exhaustive]
pub struct MeanAndVariance<T: Pod> {
    /// The means.
    pub mean: Matrix<T>,
    /// The mean squared deviations from those: NumPy's `var`, which divides by the count.
    pub variance: Matrix<T>,
}

macro_rules! operators {
    ($($op:ident: $bound:ident => $output:ty, into $into:tt, by $method:expr;)+) => {$(
        impl<T: $bound> Reduction<T> for op::$op {
            type Output = $output;
        }

        impl Operator for op::$op {
            fn method(items: ElementType, count: u64) -> Method {
                Choice::choose($method, items, count)
            }
        }

        operators!(@gives $op $bound $into);
    )+};
    (@gives $op:ident $bound:ident positions) => {
        impl<T: $bound, I: IntegerIndex> Gives<T, I, 1> for op::$op {
            fn check(operation: &'static str, count: u64) -> Result<()> {
                check_fits::<I>(operation, count.saturating_sub(1) as usize)
            }
        }
    };
    (@gives $op:ident $bound:ident [$result:ty; $count:literal]) => {
        impl<T: $bound, U> Gives<T, U, $count> for op::$op where $result: Widens<U> {}
    };
}

operators! {
    Sum: Reducible => Matrix<T::Sum>, into [T::Sum; 1], by Method::of(&kernels::sum);
    Mean: Reducible => Matrix<T::Mean>, into [T::Mean; 1], by mean;
    MeanVar: Reducible => MeanAndVariance<T::Mean>, into [T::Mean; 2], by Method::of(&kernels::mean_var);
    Max: Reducible => Matrix<T>, into [T; 1], by Method::picking(&kernels::max, Variant::Plain);
    Min: Reducible => Matrix<T>, into [T; 1], by Method::picking(&kernels::max, Variant::Smallest);
    ArgMax: Reducible => Matrix<i64>, into positions, by Method::picking(&kernels::argmax, Variant::Plain);
    ArgMin: Reducible => Matrix<i64>, into positions, by Method::picking(&kernels::argmax, Variant::Smallest);
    LogSumExp: Real => Matrix<T>, into [T; 1], by Method::of(&kernels::log_sum_exp);
}

/// Integers are summed exactly, and then divided, wherever their sum is sure to fit.
fn mean(items: ElementType, count: u64) -> Method {
    match items.is_float() || 8 * items.bytes() as u32 + count.max(1).ilog2() < 63 {
        true => Method { variant: Variant::Mean, ..Method::of(&kernels::sum) },
        false => Method::of(&kernels::mean_var),
    }
}

/// A method, or a function that chooses one.
trait Choice {
    fn choose(self, items: ElementType, count: u64) -> Method;
}

impl Choice for Method {
    fn choose(self, _: ElementType, _: u64) -> Method {
        self
    }
}

impl<F: Fn(ElementType, u64) -> Method> Choice for F {
    fn choose(self, items: ElementType, count: u64) -> Method {
        self(items, count)
    }
}

macro_rules! integers {
    ($($($integer:ty),+ => $sum:ty;)+) => {$($(
        impl Reducible for $integer {
            type Sum = $sum;
            type Mean = f64;
        }
    )+)+};
}

integers! {
    i8, i16, i32, i64 => i64;
    u8, u16, u32, u64 => u64;
}

for_each_element!(T in floats {
    impl Reducible for T {
        type Sum = T;
        type Mean = T;
    }
});

impl<T: Reducible> Widens<T> for T {}
impl Widens<f32> for f16 {}
impl Widens<f32> for bf16 {}

impl<T, R, U, D: Fills<T, R, U>> ReduceInto<T, R, U> for D {}

impl<T, R: Gives<T, U, 1>, U: Pod, M: AsViewMut<U>> Fills<T, R, U> for &mut M {
    fn check(operation: &'static str, count: u64) -> Result<()> {
        R::check(operation, count)
    }

    fn outputs(&mut self) -> (Output<'_>, Option<Output<'_>>) {
        (output(self), None)
    }
}

impl<T, R: Gives<T, U, 2>, U: Pod, A: AsViewMut<U>, B: AsViewMut<U>> Fills<T, R, U>
    for (&mut A, &mut B)
{
    fn check(operation: &'static str, count: u64) -> Result<()> {
        R::check(operation, count)
    }

    fn outputs(&mut self) -> (Output<'_>, Option<Output<'_>>) {
        (output(&mut self.0), Some(output(&mut self.1)))
    }
}

impl<T: Pod> Results for Matrix<T> {
    unsafe fn build(
        operation: &'static str,
        home: &Stream,
        shape: Shape,
        write: sealed::Write,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for `write`.
        unsafe { Self::build(operation, home, shape, &mut |dst| write((dst, None))) }
    }
}

impl<T: Pod> Results for MeanAndVariance<T> {
    unsafe fn build(
        operation: &'static str,
        home: &Stream,
        shape: Shape,
        write: sealed::Write,
    ) -> Result<Self> {
        // SAFETY: both are returned only if `write` has succeeded, for which the caller vouches.
        let new =
            || unsafe { Matrix::unwritten(operation, home, crate::base::Order::RowMajor, shape) };
        let (mut mean, mut variance) = (new()?, new()?);
        write((mean.output(), Some(variance.output()))).map(|()| Self { mean, variance })
    }
}

pub(super) mod sealed {
    use cumat_kernels::reduce::Stages;

    use super::{ElementType, Output, Result, Shape, Stream, Variant};

    #[derive(Clone, Copy)]
    pub struct Method {
        pub stages: &'static Stages,
        pub variant: Variant,
        /// An empty line then has no result.
        pub picks_an_item: bool,
    }

    impl Method {
        pub(super) fn of(stages: &'static Stages) -> Self {
            Self { stages, variant: Variant::Plain, picks_an_item: false }
        }

        pub(super) fn picking(stages: &'static Stages, variant: Variant) -> Self {
            Self { stages, variant, picks_an_item: true }
        }
    }

    pub trait Operator {
        /// For results that are each of `count` items.
        fn method(items: ElementType, count: u64) -> Method;
    }

    /// A result of this type can be written as a `U`.
    pub trait Widens<U> {}

    /// An operator that gives `COUNT` results of type `U` for items of type `T`.
    pub trait Gives<T, U, const COUNT: usize> {
        fn check(_operation: &'static str, _count: u64) -> Result<()> {
            Ok(())
        }
    }

    pub trait Fills<T, R, U> {
        /// Fails if a result of `count` items may not fit.
        fn check(operation: &'static str, count: u64) -> Result<()>;
        fn outputs(&mut self) -> (Output<'_>, Option<Output<'_>>);
    }

    pub(super) type Write<'a> = &'a mut dyn FnMut((Output, Option<Output>)) -> Result<()>;

    pub trait Results: Sized {
        /// # Safety
        /// `write` writes every element, or fails.
        unsafe fn build(
            operation: &'static str,
            home: &Stream,
            shape: Shape,
            write: Write,
        ) -> Result<Self>;
    }
}
