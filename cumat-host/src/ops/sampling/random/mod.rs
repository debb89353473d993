//! The built-in generator, and the choice between it and the caller's numbers.

pub(crate) mod cpu;
pub(crate) mod plan;

use std::fmt;

use bytemuck::Pod;
use cumat_kernels::random::States;

use crate::base::number::sealed;
use crate::base::{Error, Result};
use crate::matrix::storage::StorageMut;
use crate::matrix::{AsView, AsViewMut, MatrixBase, input, output};
use crate::runtime::{Call, Input, Output};

/// A type of uniform random number: `f32`, which has 24 random bits, or `f64`, which has 53.
pub trait Uniform: Pod + sealed::Element {}

impl Uniform for f32 {}
impl Uniform for f64 {}

/// Where the random numbers of a [`draw`](MatrixBase::draw) come from.
pub struct Random<'a>(pub(super) Source<'a>);

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Philox(Output<'a>),
    Uniforms(Input<'a>),
}

impl<'a> Random<'a> {
    /// The built-in generator, Philox4x32-10. It is not for cryptography.
    ///
    /// Its whole state is a row of `[seed, step]`, and each call with a result that is not empty adds one
    /// to the step. That happens on the device, so each replay of a CUDA graph gets new numbers. The state
    /// is a plain matrix: copy it for a checkpoint, and gather or scatter its rows as sequences come and go.
    ///
    /// | `state` | A row's numbers depend on |
    /// |---|---|
    /// | 1 x 2 | The state, and the number of the row. |
    /// | A row for each row | Only its own state, wherever the row is in whatever batch. |
    ///
    /// A draw takes the numbers that [`fill_uniform`](MatrixBase::fill_uniform) would write to a column of
    /// `f64`s. They are the same on every device, and in every release.
    #[doc(alias("Generator", "seed", "rng"))]
    pub fn philox(state: &'a mut impl AsViewMut<u64>) -> Self {
        Self(Source::Philox(output(state)))
    }

    /// Your own numbers in `[0, 1)`: a column, or a row, with one for each row of logits. An `f32` may
    /// never draw a token whose chance is under 2^-24.
    pub fn uniforms<U: Uniform>(uniforms: &'a impl AsView<U>) -> Self {
        Self(Source::Uniforms(input(uniforms)))
    }
}

impl fmt::Debug for Random<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, (rows, cols)) = match self.0 {
            Source::Philox(state) => ("philox", state.shape()),
            Source::Uniforms(uniforms) => ("uniforms", uniforms.shape()),
        };
        write!(f, "Random::{name}({rows} x {cols})")
    }
}

impl<U: Uniform, S: StorageMut> MatrixBase<U, S> {
    /// Sets every element to a random number in `[0, 1)`, and advances `state`, which is as for
    /// [`Random::philox`].
    ///
    /// A state gives a sequence of numbers, which fills the matrix row after row if there is one state, and
    /// otherwise that state's row. Block `n` of the sequence is Philox4x32-10 of the counter `[n, step]`
    /// under the key `seed`, with low words first. It holds four `f32`s, which are the top 24 bits of each
    /// word, or two `f64`s, which are the top 53 bits of each half.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let mut state = Matrix::from_slice(&device, (1, 2), &[0u64, 0])?;
    /// let mut noise = Matrix::<f32>::zeros(&device, (1, 2))?;
    /// noise.fill_uniform(&mut state)?;
    /// assert_eq!(noise.to_vec()?, [0.39904642, 0.88052016]);
    /// assert_eq!(state.to_vec()?, [0, 1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `state` has the wrong shape, or is on another device.
    #[doc(alias("rand", "random", "uniform_"))]
    pub fn fill_uniform(&mut self, state: &mut impl AsViewMut<u64>) -> Result<()> {
        fill_uniform(output(state), self.output())
    }
}

/// Declares the states of a call on `rows` rows.
pub(crate) fn declare<'a>(call: &mut Call<'a>, state: Output<'a>, rows: usize) -> Result<States> {
    let state = call.write(state)?;
    let (len, cols) = state.shape();
    if cols != 2 || (len != 1 && len != rows) {
        let or_each =
            if rows > 1 { format!(", or one for each of the {rows} rows") } else { "".into() };
        let reason = format_args!(
            "the generator's state is {len} x {cols}; give it one row of [seed, step]{or_each}"
        );
        return Err(Error::layout(call.operation, reason));
    }
    Ok(States { lines: state.as_lines(), len: state.rows })
}

fn fill_uniform(state: Output, dst: Output) -> Result<()> {
    let (mut call, dst) = Call::writing("fill_uniform", dst);
    let states = declare(&mut call, state, dst.shape().0)?;
    if dst.is_empty() {
        return Ok(());
    }
    let dst = if states.len == 1 { dst.as_one_row().unwrap_or(dst) } else { dst };
    // SAFETY: the items of `dst` have 4 or 8 bytes, and each of its rows has a state.
    unsafe { call.run(|steps| plan::uniform(steps, states, dst), || cpu::uniform(states, dst)) }
}
