//! A draw's temperature and filters.

use std::fmt;

use bytemuck::Pod;
use cumat_kernels::draw::rules::{Setting, Settings, is_share, is_temperature};

use crate::base::{Error, Result};
use crate::indices::IntegerIndex;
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
enum Value<'a, T> {
    One(T),
    Column(Input<'a>),
}

impl<'a, T> Value<'a, T> {
    fn new<P: Pod>(value: impl PerRow<'a, P>, convert: fn(P) -> T) -> Self {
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
            Self::Column(column) => write!(f, "<{} x {}>", column.nrows(), column.ncols()),
        }
    }
}

/// The temperature and the filters of a [`draw`](MatrixBase::draw).
///
/// They apply in the order temperature, top-k, top-p, min-p, however they are written. Each is [one
/// value, or one for each row](PerRow). One value that is out of range is an error. In a column, which only
/// the device sees, it gives that row -1.
///
/// Filters keep the start of the row's stable descending order, so of equal logits the first are kept.
/// The largest is always among them.
#[derive(Clone, Copy, Debug)]
pub struct Draw<'a> {
    temperature: Value<'a, f32>,
    top_k: Value<'a, i128>,
    top_p: Value<'a, f32>,
    min_p: Value<'a, f32>,
}

impl<'a> Draw<'a> {
    /// The plain softmax: a temperature of 1, and no filter.
    pub const fn new() -> Self {
        Self {
            temperature: Value::One(1.0),
            top_k: Value::One(0),
            top_p: Value::One(1.0),
            min_p: Value::One(0.0),
        }
    }

    /// Divides the logits by this, which is finite and not negative. Zero gives the first largest logit.
    #[must_use]
    pub fn temperature(self, temperature: impl PerRow<'a, f32>) -> Self {
        Self { temperature: Value::new(temperature, |it| it), ..self }
    }

    /// Keeps the `k` largest. A `k` of 0 or less keeps them all, as does the row's length or more.
    #[must_use]
    pub fn top_k<I: IntegerIndex>(self, k: impl PerRow<'a, I>) -> Self {
        Self { top_k: Value::new(k, I::index_value), ..self }
    }

    /// Keeps the fewest of the largest whose share of what top-k left reaches `p`, which is from 0 to 1.
    /// So 0 keeps one, and 1 keeps them all.
    #[must_use]
    #[doc(alias = "nucleus")]
    pub fn top_p(self, p: impl PerRow<'a, f32>) -> Self {
        Self { top_p: Value::new(p, |it| it), ..self }
    }

    /// Keeps what has at least this fraction of the largest probability. It is from 0, which keeps them
    /// all, to 1.
    #[must_use]
    pub fn min_p(self, p: impl PerRow<'a, f32>) -> Self {
        Self { min_p: Value::new(p, |it| it), ..self }
    }

    /// Checks the values, and declares the columns, of a call on `rows` rows.
    pub(super) fn declare(&self, call: &mut Call<'a>, rows: usize) -> Result<Settings> {
        let mut float = |name, value, is_valid: fn(f32) -> bool, remedy| match value {
            Value::One(one) if is_valid(one) => Ok(constant(one.to_bits().into())),
            Value::One(one) => Err(invalid(call, name, one, remedy)),
            Value::Column(values) => column(call, name, values, rows),
        };
        let finite = "use a finite one from 0 up, where 0 gives the largest logit";
        let temperature = float("the temperature", self.temperature, is_temperature, finite)?;
        let top_p = float("top-p", self.top_p, is_share, "use 0 to 1, where 1 is no filter")?;
        let min_p = float("min-p", self.min_p, is_share, "use 0 to 1, where 0 is no filter")?;
        let top_k = match self.top_k {
            Value::One(k) => constant(k.max(0) as u64),
            Value::Column(values) => column(call, "top-k", values, rows)?,
        };
        Ok(Settings { temperature, top_k, top_p, min_p })
    }
}

impl Default for Draw<'_> {
    fn default() -> Self {
        Self::new()
    }
}

fn constant(bits: u64) -> Setting {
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

fn invalid(call: &Call, name: &str, value: impl fmt::Display, remedy: &str) -> Error {
    Error::InvalidOption {
        operation: call.operation,
        reason: format!("{name} is {value}; {remedy}"),
    }
}
