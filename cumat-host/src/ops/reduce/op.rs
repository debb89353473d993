//! Operators, to pass to [`reduce`](crate::MatrixBase::reduce) and [`scan`](crate::MatrixBase::scan).
//!
//! Results are NumPy's. So a NaN spreads, through [`Min`] and [`Max`] too.

use cumat_kernels::reduce::{self as kernels, Variant};

use super::results::sealed::{Gives, Method, Operator, Reduces, Subject};
use super::{MeanAndVariance, Reduction, Request};
use crate::base::Result;
use crate::base::number::sealed::Widens;
use crate::base::number::{Numeric, Real, bits_of};
use crate::indices::{IntegerIndex, check_fits};
use crate::matrix::Matrix;
use crate::runtime::Output;

/// The product. It is for scans only.
#[derive(Clone, Copy, Debug, Default)]
pub struct Product;

/// A reduction with a value for empty bags and lines, from [`Max::if_empty`] or its like.
#[derive(Clone, Copy, Debug)]
pub struct IfEmpty<R, U>(R, U);

impl<R: Operator, U: Numeric> Operator for IfEmpty<R, U> {
    fn method(&self) -> Method {
        let mut method = self.0.method();
        method.if_empty = Some(bits_of(self.1));
        method
    }
}

impl<T, U, R: Gives<T, U, COUNT>, const COUNT: usize> Gives<T, U, COUNT> for IfEmpty<R, U> {
    fn check(operation: &'static str, count: u64) -> Result<()> {
        R::check(operation, count)
    }
}

macro_rules! reduces {
    ([$($generics:tt)*] $op:ty) => {
        #[allow(private_interfaces, reason = "the trait is sealed")]
        impl<T: Numeric, $($generics)*> Reduces<T> for $op {
            fn check(&self, subject: Subject) -> Result<()> {
                Request::new(subject, T::TYPE, self.method()).check()
            }

            unsafe fn run(&self, subject: Subject, dst: (Output, Option<Output>)) -> Result<()> {
                Request::new(subject, T::TYPE, self.method()).run(dst)
            }
        }
    };
}

reduces!([R: Operator, U: Numeric] IfEmpty<R, U>);

/// A row has the name, the types that it takes, what it gives for a `T`, and its kernels.
macro_rules! reductions {
    ($($(#[$doc:meta])+ $op:ident: $bound:ident => $kind:ident $(<$result:ty>)?, by $method:expr;)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $op;

        impl Operator for $op {
            fn method(&self) -> Method {
                $method
            }
        }

        impl $op {
            /// The same reduction, with `value` as each result of an empty bag or line. Its type is that of the results.
            pub const fn if_empty<U: Numeric>(self, value: U) -> IfEmpty<Self, U> {
                IfEmpty(self, value)
            }
        }

        reduces!([] $op);
        reductions!(@gives $op $bound $kind $($result)?);
    )+};
    (@gives $op:ident $bound:ident Positions) => {
        impl<T: $bound> Reduction<T> for $op {
            type Output = Matrix<i64>;
        }

        impl<T: $bound> Reduction<T> for IfEmpty<$op, i64> {
            type Output = Matrix<i64>;
        }

        impl<T: $bound, I: IntegerIndex> Gives<T, I, 1> for $op {
            fn check(operation: &'static str, count: u64) -> Result<()> {
                check_fits::<I>(operation, count.saturating_sub(1) as usize)
            }
        }
    };
    (@gives $op:ident $bound:ident $kind:ident $result:ty) => {
        impl<T: $bound> Reduction<T> for $op {
            type Output = $kind<$result>;
        }

        impl<T: $bound, U: Numeric> Reduction<T> for IfEmpty<$op, U> where $result: Widens<U> {
            type Output = $kind<U>;
        }

        impl<T: $bound, U> Gives<T, U, { reductions!(@count $kind) }> for $op where $result: Widens<U> {}
    };
    (@count Matrix) => { 1 };
    (@count MeanAndVariance) => { 2 };
}

reductions! {
    /// The sum.
    Sum: Numeric => Matrix<T::Sum>, by Method::of(&kernels::SUM);
    /// The sum, divided by the count.
    Mean: Numeric => Matrix<T::Mean>, by Method::mean(&kernels::SUM, &kernels::LONG_MEAN);
    /// The mean, and the mean squared deviation from it.
    MeanVar: Numeric => MeanAndVariance<T::Mean>, by Method::of(&kernels::MEAN_VAR);
    /// The largest value.
    Max: Numeric => Matrix<T>, by Method::picking(&kernels::MAX, Variant::Plain);
    /// The smallest value.
    Min: Numeric => Matrix<T>, by Method::picking(&kernels::MAX, Variant::Smallest);
    /// The position of the first largest value, or of the first NaN.
    ArgMax: Numeric => Positions, by Method::locating(&kernels::ARGMAX, Variant::Plain);
    /// The position of the first smallest value, or of the first NaN.
    ArgMin: Numeric => Positions, by Method::locating(&kernels::ARGMAX, Variant::Smallest);
    /// The logarithm of the sum of `e` to the power of each value.
    LogSumExp: Real => Matrix<T>, by Method::of(&kernels::LOG_SUM_EXP);
}
