//! A sampler's tensors, from the checks of their shapes to cumat's options.

use candle_core::{DType, Tensor};
use cumat::{Draw, LogProbs};

use super::{PerRow, Sampler};
use crate::bridge::{Element, Integers, Lent, LentIntegers, LentMut, lines, with_integers};
use crate::error::{Result, refuse};

/// The dimensions of the requests, and those of their tokens.
pub(super) struct Dims {
    pub requests: Vec<usize>,
    pub tokens: Vec<usize>,
}

impl Dims {
    /// `lines` are the dimensions of the logits, but for that of the vocabulary.
    pub fn new(sampler: &Sampler, lines: &[usize]) -> Result<Self> {
        let rows = sampler.tensors.rows.as_ref().map(Tensor::dims);
        let Some(drafts) = &sampler.tensors.drafts else {
            let requests = rows.unwrap_or(lines);
            return Ok(Self { requests: requests.into(), tokens: requests.into() });
        };
        let Some((&most, requests)) = drafts.dims().split_last() else {
            refuse!("the drafts are a scalar; put each request's along their last dimension");
        };
        let tokens = [requests, &[most + 1]].concat();
        if rows.is_none() {
            check_lines("the tensor of logits", lines, &tokens)?;
        }
        Ok(Self { requests: requests.into(), tokens })
    }

    /// The dimension of the tokens along which a request has its own. With one token each, it is past the last.
    pub fn positions(&self) -> usize {
        self.requests.len()
    }

    /// A tensor with an element for each token, to be written.
    pub fn of_tokens<T: Element>(&self, name: &str, tensor: &Tensor) -> Result<LentMut<T>> {
        check_dims(name, tensor.dims(), &self.tokens)?;
        Ok(Lent::along(tensor, self.positions()).written())
    }

    fn list(&self, name: &str, tokens: &Tensor) -> Result<LentIntegers> {
        if tokens.rank() != 1 {
            let len = tokens.dims().last().map_or(1, |&len| len);
            check_dims(name, tokens.dims(), &[&self.requests[..], &[len]].concat())?;
        }
        LentIntegers::rows(tokens)
    }
}

fn check_dims(name: &str, found: &[usize], expected: &[usize]) -> Result<()> {
    if found != expected {
        refuse!("{name} has the dimensions {found:?}, but needs {expected:?}");
    }
    Ok(())
}

/// cumat checks only the number of lines, which a transpose has too.
fn check_lines(name: &str, lines: &[usize], expected: &[usize]) -> Result<()> {
    if lines.len() > 1 && lines != expected {
        refuse!("{name} has rows for {lines:?}, but needs them for {expected:?}");
    }
    Ok(())
}

fn floats(tensor: &Tensor) -> Result<Lent<f32>> {
    Ok(Lent::rows(&lines::converted(tensor, DType::F32)?))
}

/// The options that a draw reads, as tensors of floats `F`, of integers `I` and of masks `M`, or as their views.
type Options<F, I, M> = (
    (Option<F>, Option<F>, Option<F>, Option<F>, Option<F>, Option<F>),
    (Option<I>, Option<I>, Option<I>),
    (Option<I>, Option<I>, Option<I>, Option<I>, Option<I>),
    (Option<(I, F)>, Option<F>, Option<M>),
);

/// Where it writes log-probabilities, likewise with tokens `T`.
type Scores<F, T> = Option<(F, Option<T>, Option<(T, F)>)>;

/// The requests' rows, among the views of the options.
pub(super) fn rows<F, I, M>((_, _, (rows, ..), _): &Options<F, I, M>) -> Option<&I> {
    rows.as_ref()
}

impl Sampler {
    pub(super) fn lend_options(
        &self,
        dims: &Dims,
    ) -> Result<Options<Lent<f32>, LentIntegers, Lent<i32>>> {
        let (tensors, requests) = (&self.tensors, &dims.requests[..]);
        let len = |name, len: &Option<PerRow<usize>>| {
            len.as_ref().map_or(Ok(None), |it| it.lent(name, requests))
        };
        let list = |name, tokens: &Option<Tensor>| {
            tokens.as_ref().map(|it| dims.list(name, it)).transpose()
        };
        let lines = |tensor: &Tensor| tensor.dims()[..tensor.rank().saturating_sub(1)].to_vec();
        if let (Some(mask), None) = (&tensors.mask, &tensors.mask_of) {
            check_lines("mask", &lines(mask), &dims.tokens)?;
        }
        if let Some((probabilities, drafts)) =
            tensors.draft_probs.as_ref().zip(tensors.drafts.as_ref())
        {
            check_lines("draft_probs", &lines(probabilities), drafts.dims())?;
        }
        let mask_of = |numbers: &Tensor| {
            check_dims("mask_of", numbers.dims(), &dims.tokens)?;
            LentIntegers::along(numbers, dims.positions())
        };
        let bias = |[tokens, values]: &[Tensor; 2]| {
            Result::Ok((dims.list("bias", tokens)?, floats(values)?))
        };
        Ok((
            (
                self.temperature.lent("temperature", requests)?,
                self.top_p.lent("top_p", requests)?,
                self.min_p.lent("min_p", requests)?,
                self.repetition_penalty.lent("repetition_penalty", requests)?,
                self.frequency_penalty.lent("frequency_penalty", requests)?,
                self.presence_penalty.lent("presence_penalty", requests)?,
            ),
            (
                self.top_k.lent("top_k", requests)?,
                len("prompt_len", &self.prompt_len)?,
                len("history_len", &self.history_len)?,
            ),
            (
                tensors.rows.as_ref().map(LentIntegers::column).transpose()?,
                tensors.mask_of.as_ref().map(mask_of).transpose()?,
                list("prompt", &tensors.prompt)?,
                list("history", &tensors.history)?,
                list("drafts", &tensors.drafts)?,
            ),
            (
                tensors.bias.as_ref().map(bias).transpose()?,
                tensors.draft_probs.as_ref().map(floats).transpose()?,
                tensors.mask.as_ref().map(|it| Lent::rows(it).or_bits_of(DType::U32)),
            ),
        ))
    }

    /// cumat's options, from the numbers and from the views of [`Sampler::lend_options`].
    pub(super) fn options<'a>(
        &self,
        views: &'a Options<cumat::View<f32>, Integers, cumat::View<i32>>,
    ) -> Draw<'a> {
        let (floats, counts, lists, (bias, draft_probs, mask)) = views;
        let mut draw = Draw::new();
        macro_rules! set {
            (floats $($option:ident),+) => {
                let ($($option),+) = floats;
                $(
                    draw = self.$option.one().map_or(draw, |it| draw.$option(it));
                    draw = $option.as_ref().map_or(draw, |it| draw.$option(it));
                )+
            };
            ($integers:ident $($option:ident),+) => {
                let ($($option),+) = $integers;
                $(draw = $option.as_ref().map_or(draw, |it| with_integers!(it, |it| draw.$option(it)));)+
            };
        }
        set!(floats temperature, top_p, min_p, repetition_penalty, frequency_penalty, presence_penalty);
        set!(counts top_k, prompt_len, history_len);
        set!(lists rows, mask_of, prompt, history, drafts);
        let one = |len: &Option<PerRow<usize>>| len.as_ref().and_then(PerRow::one);
        draw = self.top_k.one().map_or(draw, |it| draw.top_k(it));
        draw = one(&self.prompt_len).map_or(draw, |it| draw.prompt_len(it));
        draw = one(&self.history_len).map_or(draw, |it| draw.history_len(it));
        draw = bias
            .as_ref()
            .map_or(draw, |(tokens, values)| with_integers!(tokens, |it| draw.bias(it, values)));
        draw = draft_probs.as_ref().map_or(draw, |it| draw.draft_probs(it));
        mask.as_ref().map_or(draw, |it| draw.mask(it))
    }

    pub(super) fn lend_scores(&self, dims: &Dims) -> Result<Scores<LentMut<f32>, LentMut<u32>>> {
        let tensors = &self.tensors;
        let Some(values) = &tensors.log_probs else {
            if tensors.ranks.is_some() || tensors.top_log_probs.is_some() || self.is_as_drawn {
                refuse!(
                    "`ranks`, `top_log_probs` and `as_drawn` do nothing alone; set `log_probs` too"
                );
            }
            return Ok(None);
        };
        let top = |[tokens, values]: &[Tensor; 2]| {
            let expected = [&dims.tokens[..], &[tokens.dims().last().map_or(1, |&n| n)]].concat();
            [tokens, values]
                .iter()
                .try_for_each(|it| check_dims("top_log_probs", it.dims(), &expected))?;
            Result::Ok((Lent::rows(tokens).written(), Lent::rows(values).written()))
        };
        Ok(Some((
            dims.of_tokens("log_probs", values)?,
            tensors.ranks.as_ref().map(|it| dims.of_tokens("ranks", it)).transpose()?,
            tensors.top_log_probs.as_ref().map(top).transpose()?,
        )))
    }

    /// cumat's results, from the views of [`Sampler::lend_scores`].
    pub(super) fn scores<'a>(
        &self,
        views: &'a mut Scores<cumat::ViewMut<f32>, cumat::ViewMut<u32>>,
    ) -> Option<LogProbs<'a>> {
        let (values, ranks, top) = views.as_mut()?;
        let mut scores = LogProbs::new(values);
        if let Some(ranks) = ranks {
            scores = scores.ranks(ranks);
        }
        if let Some((tokens, values)) = top {
            scores = scores.top(tokens, values);
        }
        Some(if self.is_as_drawn { scores.as_drawn() } else { scores })
    }

    pub(super) fn lend_states(&self, dims: &Dims) -> Result<Option<LentMut<u64>>> {
        let Some(states) = &self.tensors.states else { return Ok(None) };
        check_dims("states", states.dims(), &[&dims.requests[..], &[2]].concat())?;
        Ok(Some(Lent::rows(states).written()))
    }
}
