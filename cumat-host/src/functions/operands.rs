//! What a call may pass for a function's parameters.

#![allow(private_interfaces, reason = "only sealed traits name private types")]

use bytemuck::{Pod, bytes_of, cast_slice_mut};
use cumat_device::function::Each;
use cumat_device::function::raw::{MAX_PARAMETERS, Slot};

use crate::base::Order;
use crate::matrix::MatrixBase;
use crate::matrix::storage::Storage;
use crate::runtime::Input;

/// As an [`Operand`], the elements of the destination itself.
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

/// What a call passes for one parameter of a function. It cannot be implemented outside cumat.
///
/// | Operand | The function gets |
/// |---|---|
/// | `&` any matrix or view, of the call's shape | Each element |
/// | `&` a row or a column of it, or a 1 x 1 matrix | The same, as if it were repeated to that shape |
/// | [`InPlace`] | Each element of the destination, which has `D`s and the same shape |
/// | A number, or any other [`Pod`] | Its value, for a `#[scalar]` |
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot be passed to this function",
    note = "pass `&matrix`, a scalar, or `InPlace` if the destination has the shape of the operands"
)]
pub trait Operand<D>: sealed::One {
    /// How it appears in a function's signature.
    type Parameter;
}

/// A tuple of up to eight [`Operand`]s, or one matrix alone.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` is not a list of operands",
    note = "pass a tuple of up to eight, such as `(&a, &b, 0.5)`, `(0.5,)` or `()`"
)]
pub trait Operands<D>: sealed::All {
    /// The signature that they fit.
    type Parameters;
    /// The same, after a matrix of `T`.
    type After<T>;
}

/// An operand with no type left.
#[derive(Clone, Copy)]
pub(super) enum Given<'a> {
    Matrix(Input<'a>, Order),
    InPlace,
    Scalar(Slot),
}

/// One for each parameter, and then `None`s.
pub(super) type List<'a> = [Option<Given<'a>>; MAX_PARAMETERS];

pub(super) mod sealed {
    use super::{Given, List};

    /// The `D` of a call that cannot be in place.
    pub enum Apart {}

    pub trait One {
        fn given<'a>(self) -> Given<'a>
        where
            Self: 'a;
    }

    pub trait All {
        fn list<'a>(self) -> List<'a>
        where
            Self: 'a;
    }
}

impl<D, T: Pod, S: Storage> Operand<D> for &MatrixBase<T, S> {
    type Parameter = Each<T>;
}

impl<T: Pod, S: Storage> sealed::One for &MatrixBase<T, S> {
    fn given<'a>(self) -> Given<'a>
    where
        Self: 'a,
    {
        Given::Matrix(self.input(), self.order())
    }
}

impl<D: Pod> Operand<D> for InPlace {
    type Parameter = Each<D>;
}

impl sealed::One for InPlace {
    fn given<'a>(self) -> Given<'a> {
        Given::InPlace
    }
}

#[diagnostic::do_not_recommend]
impl<D, T: Pod> Operand<D> for T {
    type Parameter = T;
}

impl<T: Pod> sealed::One for T {
    fn given<'a>(self) -> Given<'a> {
        // No function takes a larger scalar.
        let mut slot = Slot::default();
        cast_slice_mut(&mut slot)[..size_of::<T>()].copy_from_slice(bytes_of(&self));
        Given::Scalar(slot)
    }
}

/// No function has more parameters than a list has room for.
pub(super) fn list_of<'a>(mut given: impl Iterator<Item = Given<'a>>) -> List<'a> {
    std::array::from_fn(|_| given.next())
}

/// Implements the traits for a tuple, and for each shorter one.
macro_rules! tuples {
    (@one $($A:ident)*) => {
        impl<D, $($A: Operand<D>),*> Operands<D> for ($($A,)*) {
            type Parameters = ($($A::Parameter,)*);
            type After<T> = (Each<T>, $($A::Parameter,)*);
        }

        impl<$($A: sealed::One),*> sealed::All for ($($A,)*) {
            #[allow(non_snake_case)]
            fn list<'a>(self) -> List<'a>
            where
                Self: 'a,
            {
                let ($($A,)*) = self;
                list_of([$($A.given()),*].into_iter())
            }
        }
    };
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
}

tuples!(A1 A2 A3 A4 A5 A6 A7 A8);

/// Lets an operand stand for a tuple of itself.
macro_rules! alone {
    ($([$($generics:tt)*] $operand:ty;)+) => {$(
        impl<D, $($generics)*> Operands<D> for $operand
        where
            Self: Operand<D>,
        {
            type Parameters = (<Self as Operand<D>>::Parameter,);
            type After<U> = (Each<U>, <Self as Operand<D>>::Parameter);
        }

        impl<$($generics)*> sealed::All for $operand {
            fn list<'a>(self) -> List<'a>
            where
                Self: 'a,
            {
                (self,).list()
            }
        }
    )+};
}

alone! {
    [T: Pod, S: Storage] &MatrixBase<T, S>;
    [] InPlace;
}
