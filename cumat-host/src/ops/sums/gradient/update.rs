//! A gradient together with the way in which its results are rounded.

use std::fmt;

use cumat_device::algorithm::{Host, Ptr};
use cumat_kernels::random::States;
use cumat_kernels::scatter_add::rounding::{Key, KeyParams, Rounding, take_rounding_key};

use super::Gradient;
use crate::base::number::Real;
use crate::base::{Error, Region, Result};
use crate::matrix::{AsViewMut, output};
use crate::ops::copy::plan::thread_for_each;
use crate::ops::sampling::random;
use crate::ops::scan::Summable;
use crate::runtime::{Call, Output, Steps};

/// What [`add_gradient`](crate::MatrixBase::add_gradient) takes: a [`Gradient`], or one that is
/// [rounded stochastically](Gradient::rounded_stochastically).
pub struct Update<'a, T: Summable> {
    pub(super) gradient: Gradient<'a, T>,
    pub(super) state: Option<Output<'a>>,
}

impl<'a, T: Summable> From<Gradient<'a, T>> for Update<'a, T> {
    fn from(gradient: Gradient<'a, T>) -> Self {
        Self { gradient, state: None }
    }
}

impl<T: Summable + fmt::Debug> fmt::Debug for Update<'_, T>
where
    T::Accumulator: fmt::Debug,
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Update");
        fields
            .field("gradient", &self.gradient)
            .field("is_stochastic", &self.state.is_some())
            .finish()
    }
}

impl<'a, T: Summable + Real> Gradient<'a, T> {
    /// Has [`add_gradient`](crate::MatrixBase::add_gradient) round each new element of an `f16` or `bf16` table
    /// up or down at random, so that it is right on average. Rounding to the nearest loses every step that is
    /// under half of the gap to the next value, however often it is taken.
    ///
    /// `state` is one row of `[seed, step]`, as for [`Random::philox`](crate::Random::philox), and a call
    /// advances it unless the table or the list is empty. An element's choice depends only on the state, its place in the table,
    /// and its sum. A sum that the table can hold is stored exactly, and one beyond its largest value is rounded
    /// to the nearest.
    ///
    /// ```
    /// # use cumat::{Device, Gradient, Matrix, bf16};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut table = Matrix::from_slice(&device, (1, 1), &[bf16::from_f32(2.0)])?;
    /// let ones = Matrix::from_slice(&device, (1, 1), &[bf16::ONE])?;
    /// let mut state = Matrix::from_slice(&device, (1, 2), &[7u64, 0])?;
    /// for _ in 0..500 {
    ///     let update = Gradient::of_gather(&ones).rounded_stochastically(&mut state);
    ///     table.add_gradient(&[0], update, -0.002)?;
    /// }
    /// assert!((table.to_vec()?[0].to_f32() - 1.0).abs() < 0.2);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    #[doc(alias = "stochastic_rounding")]
    pub fn rounded_stochastically(self, state: &'a mut impl AsViewMut<u64>) -> Update<'a, T> {
        Update { gradient: self, state: Some(output(state)) }
    }
}

/// Declares the generator of an update of `table`.
pub(super) fn declare<'a>(call: &mut Call<'a>, state: Output<'a>, table: Region) -> Result<States> {
    if table.item_bytes != 2 {
        let reason =
            "only a table of `f16` or `bf16` is rounded stochastically; pass the gradient as it is";
        return Err(Error::InvalidOption { operation: call.operation, reason: reason.into() });
    }
    random::declare(call, state, 1)
}

/// Advances the generator, if there is one.
pub(super) fn rounding(steps: &mut Steps, states: Option<States>) -> Rounding {
    let Some(states) = states else { return Rounding::NEAREST };
    let address = steps.scratch::<Key>(1).address;
    let params = KeyParams { states, key: Ptr::new(address) };
    steps.launch(&take_rounding_key, thread_for_each(steps.card, 1), &params);
    Rounding::by_key(address)
}

/// The same on the CPU. The result refers to `key`.
pub(super) unsafe fn rounding_on_cpu(states: Option<States>, key: &mut u64) -> Rounding {
    let Some(states) = states else { return Rounding::NEAREST };
    let address = std::ptr::from_mut(key).expose_provenance() as u64;
    // SAFETY: the CPU contract, and a word has the size of a key.
    unsafe { KeyParams { states, key: Ptr::new(address) }.take::<Host>() };
    Rounding::by_key(address)
}
