//! An option that is one value for all rows of a draw, or one for each.

use std::fmt;

use bytemuck::Pod;
use cumat_kernels::draw::rules::Setting;

use crate::base::{Error, Result};
use crate::matrix::storage::Storage;
use crate::matrix::{MatrixBase, View};
use crate::runtime::{Call, Input};

/// One value for all rows, or one for each: a `T`, or a [`View`] of or a reference to a column of them. A
/// row of them will do too. It cannot be implemented outside cumat.
pub trait PerRow<'a, T: Pod>: sealed::PerRow<'a, T> {}

impl<'a, T: Pod, P: sealed::PerRow<'a, T>> PerRow<'a, T> for P {}

mod sealed {
    use super::{MatrixBase, Pod, Storage, View};

    pub trait PerRow<'a, T: Pod> {
        /// The one value, or else the column.
        fn into_value(self) -> Result<T, View<'a, T>>;
    }

    impl<'a, T: Pod> PerRow<'a, T> for T {
        fn into_value(self) -> Result<T, View<'a, T>> {
            Ok(self)
        }
    }

    impl<'a, T: Pod> PerRow<'a, T> for View<'a, T> {
        fn into_value(self) -> Result<T, View<'a, T>> {
            Err(self)
        }
    }

    impl<'a, T: Pod, S: Storage> PerRow<'a, T> for &'a MatrixBase<T, S> {
        fn into_value(self) -> Result<T, View<'a, T>> {
            Err(self.view())
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a, T> {
    One(T),
    Column(Input<'a>),
}

impl<'a, T> Value<'a, T> {
    pub fn new<P: Pod>(value: impl PerRow<'a, P>, convert: fn(P) -> T) -> Self {
        match value.into_value() {
            Ok(one) => Self::One(convert(one)),
            Err(column) => Self::Column(column.into_input()),
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Value<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(value) => value.fmt(f),
            Self::Column(column) => column.fmt(f),
        }
    }
}

impl<'a> Value<'a, f32> {
    /// Checks the one value, or declares the column, of a call on `rows` rows.
    pub fn declare(
        self,
        call: &mut Call<'a>,
        (name, rows): (&str, usize),
        (is_valid, remedy): (fn(f32) -> bool, &str),
    ) -> Result<Setting> {
        match self {
            Self::One(one) if is_valid(one) => Ok(constant(one.to_bits().into())),
            Self::One(one) => Err(invalid(call, format_args!("{name} is {one}; {remedy}"))),
            Self::Column(values) => column(call, name, values, rows),
        }
    }
}

pub(super) fn constant(bits: u64) -> Setting {
    Setting { value: bits, stride: 0, item_bytes: 0 }
}

/// Declares a column, or a row, with an item for each of `rows`.
pub(super) fn column<'a>(
    call: &mut Call<'a>,
    name: &str,
    values: Input<'a>,
    rows: usize,
) -> Result<Setting> {
    let column = call.read(values.t_if(values.shape() == (1, rows)))?;
    call.check_shape(name, (rows, 1), column)?;
    Ok(Setting { value: column.address, stride: column.row_stride, item_bytes: column.item_bytes })
}

pub(super) fn invalid(call: &Call, reason: impl fmt::Display) -> Error {
    Error::InvalidOption { operation: call.operation, reason: reason.to_string() }
}
