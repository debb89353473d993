//! Drawing tokens from logits.

use std::fmt;

use candle_core::Tensor;
use cumat::{Draw, Matrix, Random};

use crate::bridge::{Element, Output, Queue, for_dtype, lines};
use crate::error::{Result, refuse};

/// The temperature, the filters and the random numbers of a [`draw`](crate::CumatOps::draw).
///
/// They apply in the order temperature, top-k, top-p, min-p. Each is [one value, or a tensor with one
/// for each row](PerRow), and can be set again between draws. The random numbers depend only on the
/// seed, the number of draws so far and the number of the row, whatever the device or the thread.
pub struct Sampler {
    temperature: PerRow<f32>,
    top_k: PerRow<usize>,
    top_p: PerRow<f32>,
    min_p: PerRow<f32>,
    is_lenient: bool,
    seed: u64,
    /// The generator's, on the device of the last draw.
    state: Option<Matrix<u64>>,
}

impl Sampler {
    /// Draws by the plain softmax: a temperature of 1, and no filter.
    pub fn new(seed: u64) -> Self {
        Self {
            temperature: 1.0.into(),
            top_k: 0usize.into(),
            top_p: 1.0.into(),
            min_p: 0.0.into(),
            is_lenient: false,
            seed,
            state: None,
        }
    }

    /// Divides the logits by this, which is finite and not negative. Zero gives the first largest logit.
    #[must_use]
    pub fn temperature(self, temperature: impl Into<PerRow<f32>>) -> Self {
        Self { temperature: temperature.into(), ..self }
    }

    /// Keeps the `k` largest logits. A `k` of 0 keeps them all, as does a negative one in a tensor.
    #[must_use]
    pub fn top_k(self, k: impl Into<PerRow<usize>>) -> Self {
        Self { top_k: k.into(), ..self }
    }

    /// Keeps the fewest of the largest whose share of what top-k left reaches `p`, which is from 0 to 1.
    #[must_use]
    pub fn top_p(self, p: impl Into<PerRow<f32>>) -> Self {
        Self { top_p: p.into(), ..self }
    }

    /// Keeps what has at least this fraction of the largest probability. It is from 0 to 1.
    #[must_use]
    pub fn min_p(self, p: impl Into<PerRow<f32>>) -> Self {
        Self { min_p: p.into(), ..self }
    }

    /// Makes a row that cannot be drawn from give `u32::MAX` rather than an error, so that a draw does
    /// not wait for the GPU. candle's `index_select` takes that as padding, and gives zeros for it.
    #[must_use]
    pub fn lenient(self, is_lenient: bool) -> Self {
        Self { is_lenient, ..self }
    }

    /// Its home is the device's own stream, so that any thread may draw next.
    fn state_on(&mut self, device: &cumat::Device) -> Result<&mut Matrix<u64>> {
        if self.state.as_ref().is_none_or(|state| state.device() != *device) {
            let words = self.state.as_ref().map_or(Ok(vec![self.seed, 0]), Matrix::to_vec)?;
            self.state = Some(Matrix::from_slice(device, (1, 2), &words)?);
        }
        Ok(self.state.as_mut().expect("it has just been made"))
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler")
            .field("temperature", &self.temperature.0)
            .field("top_k", &self.top_k.0)
            .field("top_p", &self.top_p.0)
            .field("min_p", &self.min_p.0)
            .field("is_lenient", &self.is_lenient)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

/// An option of a [`Sampler`]: a number for all rows, or a `&Tensor` with one for each.
///
/// The tensor is on the device of the logits, and has the shape of the tokens. It holds integers for
/// top-k, and floats for the rest.
#[derive(Clone, Debug)]
pub struct PerRow<T>(Value<T, Tensor>);

#[derive(Clone, Debug)]
enum Value<T, Many> {
    One(T),
    Each(Many),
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
    /// The option for tokens of `dims`, with a tensor's values as `E`s.
    fn on<E: Element>(
        &self,
        queue: &Queue,
        name: &str,
        dims: &[usize],
    ) -> Result<Value<T, Matrix<E>>> {
        let values = match &self.0 {
            Value::One(value) => return Ok(Value::One(*value)),
            Value::Each(values) => values,
        };
        if values.dims() != dims || values.dtype().is_int() != E::DTYPE.is_int() {
            let kind = if E::DTYPE.is_int() { "integers" } else { "floats" };
            let found = (values.dims(), values.dtype());
            refuse!("{name} is {found:?}, but must be {kind} of {dims:?}, like the tokens");
        }
        Ok(Value::Each(queue.copy_row(values)?))
    }
}

pub(crate) fn draw(logits: &Tensor, dim: usize, sampler: &mut Sampler) -> Result<Tensor> {
    let others = Vec::from_iter((0..logits.rank()).filter(|&other| other != dim));
    if lines::is_in_the_middle(logits.dims(), dim) {
        return draw(&logits.permute([&others[..], &[dim]].concat())?, others.len(), sampler);
    }
    let dims = Vec::from_iter(others.iter().map(|&other| logits.dims()[other]));
    let queue = Queue::of(logits.device())?;
    let mut options = Draw::new();
    macro_rules! set {
        ($($option:ident: $element:ty),+) => {$(
            let value = sampler.$option.on::<$element>(&queue, stringify!($option), &dims)?;
            options = match &value {
                Value::One(one) => options.$option(*one),
                Value::Each(each) => options.$option(each),
            };
        )+};
    }
    set!(temperature: f32, top_k: i64, top_p: f32, min_p: f32);

    let mut tokens = Output::<u32>::new(&queue, &[lines::product(&dims), 1])?;
    let mut column = tokens.lines(1)?;
    let random = Random::philox(sampler.state_on(&queue.stream.device())?);
    for_dtype!(T = logits.dtype(), [cumat::f16, cumat::bf16, f32], {
        queue.read::<T, _>(logits, dim, |it| Ok(it.draw_into(options, random, &mut *column)?))
    })?;
    if !sampler.is_lenient
        && let Some(row) = column.to_vec()?.iter().position(|&token| token == u32::MAX)
    {
        refuse!(
            "row {row} cannot be drawn from: it has a NaN, a positive infinity or no finite logit, \
             or one of its options is out of range"
        );
    }
    drop(column);
    Ok(tokens.finish().reshape(&dims).constant())
}
