//! An option that is one number for all requests, or a tensor with one for each.

use candle_core::{DType, Tensor};

use crate::bridge::{Lent, LentIntegers, lines};
use crate::error::{Result, refuse};

/// An option of a [`Sampler`](crate::Sampler): a number for all requests, or a `&Tensor` with one for each.
///
/// The tensor is on the device of the logits, and has the dimensions of the requests. It holds integers for top-k and for
/// lengths, and floats for the rest. Floats other than `f32` are converted for each draw.
#[derive(Clone, Debug)]
pub struct PerRow<T>(Value<T>);

#[derive(Clone, Debug)]
enum Value<T> {
    One(T),
    Each(Tensor),
}

impl From<f32> for PerRow<f32> {
    fn from(value: f32) -> Self {
        Self(Value::One(value))
    }
}

impl From<f64> for PerRow<f32> {
    fn from(value: f64) -> Self {
        Self(Value::One(value as f32))
    }
}

impl From<usize> for PerRow<usize> {
    fn from(value: usize) -> Self {
        Self(Value::One(value))
    }
}

impl<T> From<&Tensor> for PerRow<T> {
    fn from(values: &Tensor) -> Self {
        Self(Value::Each(values.detach()))
    }
}

impl<T: Copy> PerRow<T> {
    pub(super) fn one(&self) -> Option<T> {
        match self.0 {
            Value::One(value) => Some(value),
            Value::Each(_) => None,
        }
    }

    fn each(&self, name: &str, dims: &[usize], is_int: bool) -> Result<Option<&Tensor>> {
        let Value::Each(values) = &self.0 else { return Ok(None) };
        if values.dims() != dims || values.dtype().is_int() != is_int {
            let (kind, found) =
                (if is_int { "integers" } else { "floats" }, (values.dims(), values.dtype()));
            refuse!(
                "{name} is {found:?}, but must be {kind} of {dims:?}, with one for each request"
            );
        }
        Ok(Some(values))
    }
}

impl PerRow<f32> {
    /// Its tensor, if it has one, for requests of `dims`.
    pub(super) fn lent(&self, name: &str, dims: &[usize]) -> Result<Option<Lent<f32>>> {
        let lend = |values| Ok(Lent::column(&lines::converted(values, DType::F32)?));
        self.each(name, dims, false)?.map(lend).transpose()
    }
}

impl PerRow<usize> {
    pub(super) fn lent(&self, name: &str, dims: &[usize]) -> Result<Option<LentIntegers>> {
        self.each(name, dims, true)?.map(LentIntegers::column).transpose()
    }
}
