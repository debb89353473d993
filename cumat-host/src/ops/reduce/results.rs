//! What the operators of reductions give, and where that can go.

#![allow(private_interfaces, reason = "only sealed traits name private types")]

use bytemuck::Pod;
use sealed::{Fills, Gives, Reduces, Results};

use crate::base::{Order, Result, Shape};
use crate::matrix::{AsViewMut, Matrix, output};
use crate::runtime::{Output, Stream};

/// An operator of [`op`](super::op) that [reduces](crate::MatrixBase::reduce) elements of type `T`, or `&` an
/// `#[operator]` of your own.
pub trait Reduction<T>: Reduces<T> {
    /// A [`Matrix`], or a [`MeanAndVariance`].
    type Output: Results;
}

/// Where `R` can [put its results](crate::MatrixBase::reduce_into) for `T` as `U`s: a mutable reference to any
/// kind of matrix, or for [`MeanVar`](super::op::MeanVar) a pair of them.
pub trait ReduceInto<T, R, U>: Fills<T, R, U> {}

/// The results of [`MeanVar`](super::op::MeanVar).
#[derive(Debug)]
#[non_exhaustive]
pub struct MeanAndVariance<T: Pod> {
    /// The means.
    pub mean: Matrix<T>,
    /// The mean squared deviations from those: NumPy's `var`, which divides by the count.
    pub variance: Matrix<T>,
}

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
        (order, shape): (Order, Shape),
        write: sealed::Write,
    ) -> Result<Self> {
        // SAFETY: it is returned only if `write` has succeeded, for which the caller vouches.
        let mut results = unsafe { Self::unwritten(operation, home, order, shape) }?;
        write((results.output(), None)).map(|()| results)
    }
}

impl<T: Pod> Results for MeanAndVariance<T> {
    unsafe fn build(
        operation: &'static str,
        home: &Stream,
        (order, shape): (Order, Shape),
        write: sealed::Write,
    ) -> Result<Self> {
        // SAFETY: both are returned only if `write` has succeeded, for which the caller vouches.
        let new = || unsafe { Matrix::unwritten(operation, home, order, shape) };
        let (mut mean, mut variance) = (new()?, new()?);
        write((mean.output(), Some(variance.output()))).map(|()| Self { mean, variance })
    }
}

pub(crate) mod sealed {
    use cumat_kernels::reduce::{Stages, Variant};

    use super::{Order, Output, Result, Shape, Stream};
    use crate::base::number::ElementType;
    use crate::indices::Over;
    use crate::runtime::Input;

    /// What a call reduces.
    #[derive(Clone, Copy)]
    pub struct Subject<'a> {
        pub(crate) operation: &'static str,
        pub(crate) src: Input<'a>,
        pub(crate) order: Order,
        pub(crate) over: Over<'a>,
    }

    /// Its subjects have items of type `T`.
    pub trait Reduces<T> {
        /// Finds what it can before the results are allocated.
        fn check(&self, subject: Subject) -> Result<()>;

        /// # Safety
        /// The destinations have a type that this [`Gives`].
        unsafe fn run(&self, subject: Subject, dst: (Output, Option<Output>)) -> Result<()>;
    }

    /// The kernels of an operator.
    #[derive(Clone, Copy)]
    pub struct Method {
        pub(crate) stages: &'static Stages,
        pub(crate) variant: Variant,
        /// An empty line then has no result.
        pub(crate) picks_an_item: bool,
        /// The bits of an empty line's or bag's results, if the caller has chosen them.
        pub(crate) if_empty: Option<u64>,
        /// Those of an empty bag's otherwise.
        pub(crate) of_empty_bag: u64,
        /// Those for integers whose sum may not fit in 64 bits.
        for_wide_sums: Option<&'static Stages>,
    }

    impl Method {
        pub(crate) const fn of(stages: &'static Stages) -> Self {
            Self {
                stages,
                variant: Variant::Plain,
                picks_an_item: false,
                if_empty: None,
                of_empty_bag: 0,
                for_wide_sums: None,
            }
        }

        pub(crate) const fn picking(stages: &'static Stages, variant: Variant) -> Self {
            Self { variant, picks_an_item: true, ..Self::of(stages) }
        }

        pub(crate) const fn locating(stages: &'static Stages, variant: Variant) -> Self {
            Self { of_empty_bag: u64::MAX, ..Self::picking(stages, variant) }
        }

        pub(crate) const fn mean(sum: &'static Stages, for_wide_sums: &'static Stages) -> Self {
            Self { variant: Variant::Mean, for_wide_sums: Some(for_wide_sums), ..Self::of(sum) }
        }

        pub(crate) fn fitted(self, items: ElementType) -> Self {
            let is_wide = !items.is_float() && items.bytes() >= 4;
            let wide = |stages| Self { stages, variant: Variant::Plain, ..self };
            self.for_wide_sums.filter(|_| is_wide).map_or(self, wide)
        }
    }

    pub trait Operator {
        fn method(&self) -> Method;
    }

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
            layout: (Order, Shape),
            write: Write,
        ) -> Result<Self>;
    }
}
