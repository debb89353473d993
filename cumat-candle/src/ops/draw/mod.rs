//! Drawing tokens from logits.

mod operands;
mod per_row;
mod sampler;

use candle_core::Tensor;
use cumat::{Random, View, ViewMut};
use operands::Dims;
pub use per_row::PerRow;
pub use sampler::Sampler;

use crate::bridge::{Integers, Lendable, Lent, Output, Queue, for_dtype, lines, with_integers};
use crate::error::{Error, Result, refuse};

pub(crate) fn draw(logits: &Tensor, dim: usize, sampler: &mut Sampler) -> Result<Tensor> {
    let job = Job::new(logits, dim, sampler)?;
    let mut tokens = Output::<u32>::new(&job.queue, &job.dims.tokens)?;
    job.run(sampler, tokens.along(job.dims.positions()))?;
    Ok(tokens.finish().constant())
}

pub(crate) fn draw_into(
    logits: &Tensor,
    dim: usize,
    sampler: &mut Sampler,
    tokens: &Tensor,
) -> Result<()> {
    let job = Job::new(logits, dim, sampler)?;
    job.run(sampler, job.dims.of_tokens::<u32>("the tensor of tokens", tokens)?)
}

struct Job {
    queue: Queue,
    logits: Tensor,
    dim: usize,
    dims: Dims,
}

impl Job {
    fn new(logits: &Tensor, dim: usize, sampler: &Sampler) -> Result<Self> {
        let others = Vec::from_iter((0..logits.rank()).filter(|&other| other != dim));
        if lines::is_in_the_middle(logits.dims(), dim) {
            return Self::new(
                &logits.permute([&others[..], &[dim]].concat())?,
                others.len(),
                sampler,
            );
        }
        let dims =
            Dims::new(sampler, &Vec::from_iter(others.iter().map(|&other| logits.dims()[other])))?;
        Ok(Self { queue: Queue::of(logits.device())?, logits: logits.clone(), dim, dims })
    }

    fn run<L>(&self, sampler: &mut Sampler, tokens: L) -> Result<()>
    where
        L: for<'v> Lendable<Views<'v> = ViewMut<'v, u32>>,
    {
        let Self { queue, logits, dim, dims } = self;
        let rest = (
            sampler.lend_options(dims)?,
            sampler.lend_scores(dims)?,
            sampler.lend_states(dims)?,
            tokens,
        );
        let failed = for_dtype!(T = logits.dtype(), [cumat::f16, cumat::bf16, f32], {
            let operands = (Lent::<T>::along(logits, *dim), rest);
            queue.lend(operands, |(logits, (views, mut scores, mut states, mut tokens))| {
                let (options, scores) = (sampler.options(&views), sampler.scores(&mut scores));
                let random = match &mut states {
                    Some(states) => Random::philox(states),
                    None => Random::philox(sampler.generator.state_on(&queue.stream.device())?),
                };
                match scores {
                    Some(scores) => {
                        logits.draw_into(options.log_probs(scores), random, &mut tokens)
                    }
                    None => logits.draw_into(options, random, &mut tokens),
                }?;
                Ok(if sampler.is_lenient {
                    Ok(None)
                } else {
                    first_failed(tokens.view(), operands::rows(&views))
                })
            })
        })?;
        match failed {
            Ok(None) => Ok(()),
            Ok(Some(request)) => refuse!(
                "row {request} cannot be drawn from: it has a NaN, a positive infinity or no finite logit that is not \
                 masked, or one of its options is out of range"
            ),
            Err(cumat::Error::InvalidStream { .. }) => {
                refuse!(
                    "a capture cannot wait for the tokens, to check them; make the sampler `lenient`"
                )
            }
            // It is the late error of another call.
            Err(error) => Err(Error::whole(error)),
        }
    }
}

/// Waits for the first request that has no token, and is not idle.
fn first_failed(tokens: View<u32>, rows: Option<&Integers>) -> cumat::Result<Option<usize>> {
    let firsts = tokens.cols(..1)?.to_vec()?;
    let is_idle = match rows {
        Some(rows) => {
            with_integers!(rows, |rows| Vec::from_iter(rows.to_vec()?.iter().map(|&row| row == !0)))
        }
        None => Vec::new(),
    };
    Ok((0..firsts.len()).find(|&it| firsts[it] == u32::MAX && is_idle.get(it) != Some(&true)))
}
