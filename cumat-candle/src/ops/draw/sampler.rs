//! The options of a draw.

use candle_core::Tensor;
use cumat::Matrix;

use super::PerRow;

/// Everything that a server applies to its logits, for [`draw`](crate::CumatOps::draw). The steps and their arithmetic are those
/// of [`cumat::Draw`].
///
/// | Step | Options |
/// |---|---|
/// | Choose each request's row of logits | [`rows`](Self::rows) |
/// | Ban or favour tokens | [`mask`](Self::mask), [`bias`](Self::bias) |
/// | Penalise the [`prompt`](Self::prompt) and the [`history`](Self::history) | [`repetition_penalty`](Self::repetition_penalty), [`frequency_penalty`](Self::frequency_penalty), [`presence_penalty`](Self::presence_penalty) |
/// | Scale and filter | [`temperature`](Self::temperature), [`top_k`](Self::top_k), [`top_p`](Self::top_p), [`min_p`](Self::min_p) |
/// | Draw, or judge drafts | [`states`](Self::states), [`drafts`](Self::drafts) |
/// | Report | [`log_probs`](Self::log_probs), [`ranks`](Self::ranks), [`top_log_probs`](Self::top_log_probs) |
///
/// A *request* is one draw: a row of the logits, unless `rows` or `drafts` says otherwise. Any option can be set again between
/// draws, and `None` turns off one that takes a tensor, along with its length.
///
/// Tensors are used where they lie, at each draw. So a change in place, as by `slice_set`, counts from the next draw or
/// replay. A list of tokens has the dimensions of the requests and one more, or only that one if all share it. In a tensor of
/// integers, -1 or `u32::MAX` is padding.
#[derive(Debug)]
pub struct Sampler {
    pub(super) temperature: PerRow<f32>,
    pub(super) top_k: PerRow<usize>,
    pub(super) top_p: PerRow<f32>,
    pub(super) min_p: PerRow<f32>,
    pub(super) repetition_penalty: PerRow<f32>,
    pub(super) frequency_penalty: PerRow<f32>,
    pub(super) presence_penalty: PerRow<f32>,
    pub(super) prompt_len: Option<PerRow<usize>>,
    pub(super) history_len: Option<PerRow<usize>>,
    pub(super) tensors: Tensors,
    pub(super) is_as_drawn: bool,
    pub(super) is_lenient: bool,
    pub(super) generator: Generator,
}

#[derive(Debug, Default)]
pub(super) struct Tensors {
    pub rows: Option<Tensor>,
    pub mask: Option<Tensor>,
    pub mask_of: Option<Tensor>,
    pub bias: Option<[Tensor; 2]>,
    pub prompt: Option<Tensor>,
    pub history: Option<Tensor>,
    pub drafts: Option<Tensor>,
    pub draft_probs: Option<Tensor>,
    pub states: Option<Tensor>,
    pub log_probs: Option<Tensor>,
    pub ranks: Option<Tensor>,
    pub top_log_probs: Option<[Tensor; 2]>,
}

/// The one that all requests share, unless they have states of their own.
#[derive(Debug)]
pub(super) struct Generator {
    seed: u64,
    /// On the device of the last draw.
    state: Option<Matrix<u64>>,
}

impl Generator {
    /// Its home is the device's own stream, so that any thread may draw next.
    pub fn state_on(&mut self, device: &cumat::Device) -> cumat::Result<&mut Matrix<u64>> {
        if self.state.as_ref().is_none_or(|state| state.device() != *device) {
            let words = self.state.as_ref().map_or(Ok(vec![self.seed, 0]), Matrix::to_vec)?;
            self.state = Some(Matrix::from_slice(device, (1, 2), &words)?);
        }
        Ok(self.state.as_mut().expect("it has just been made"))
    }
}

macro_rules! numbers {
    ($($(#[$doc:meta])+ $option:ident: $number:ty;)+) => {$(
        $(#[$doc])+
        #[must_use]
        pub fn $option(self, value: impl Into<PerRow<$number>>) -> Self {
            Self { $option: value.into().into(), ..self }
        }
    )+};
}

macro_rules! tensors {
    ($($(#[$doc:meta])+ $option:ident;)+) => {$(
        $(#[$doc])+
        #[must_use]
        pub fn $option<'a>(mut self, tensor: impl Into<Option<&'a Tensor>>) -> Self {
            self.tensors.$option = tensor.into().map(Tensor::detach);
            self
        }
    )+};
}

macro_rules! pairs {
    ($($(#[$doc:meta])+ $option:ident;)+) => {$(
        $(#[$doc])+
        #[must_use]
        pub fn $option<'a>(mut self, tokens_and_values: impl Into<Option<(&'a Tensor, &'a Tensor)>>) -> Self {
            self.tensors.$option = tokens_and_values.into().map(|(tokens, values)| [tokens.detach(), values.detach()]);
            self
        }
    )+};
}

impl Sampler {
    /// Draws by the plain softmax: a temperature of 1, and no other option.
    ///
    /// The random numbers depend only on the seed, the number of draws so far and the number of the request, whatever the
    /// device or the thread. For a seed for each request, see [`states`](Self::states).
    pub fn new(seed: u64) -> Self {
        Self {
            temperature: 1.0.into(),
            top_k: 0usize.into(),
            top_p: 1.0.into(),
            min_p: 0.0.into(),
            repetition_penalty: 1.0.into(),
            frequency_penalty: 0.0.into(),
            presence_penalty: 0.0.into(),
            prompt_len: None,
            history_len: None,
            tensors: Tensors::default(),
            is_as_drawn: false,
            is_lenient: false,
            generator: Generator { seed, state: None },
        }
    }

    numbers! {
        /// Divides the logits by this, which is finite and not negative. Zero gives the first largest logit.
        temperature: f32;
        /// Keeps this many of the largest logits. 0 keeps them all, as does a negative number in a tensor.
        top_k: usize;
        /// Keeps the fewest of the largest whose share of what top-k left reaches this, which is from 0 to 1.
        top_p: f32;
        /// Keeps what has at least this fraction of the largest probability. It is from 0 to 1.
        min_p: f32;
        /// Divides the logit of each token of the prompt or the history by this if it is positive, and multiplies it
        /// otherwise. 1 is no penalty.
        repetition_penalty: f32;
        /// Takes this from a token's logit for each time that it is in the history.
        frequency_penalty: f32;
        /// Takes this once from the logit of each token of the history.
        presence_penalty: f32;
        /// Reads only this many tokens of the prompt, so the rest need no padding.
        prompt_len: usize;
        /// Reads only this many tokens of the history, so the rest need no padding.
        history_len: usize;
    }

    tensors! {
        /// Makes a request of each of these integers, which is the row of the logits that it draws from. A request whose row is
        /// -1 is idle: it gives `u32::MAX`, and a state of its own does not advance.
        rows;
        /// Keeps token `v` only if bit `v % 32` of word `v / 32` is set, as grammar engines write their masks. The words are `I32` or
        /// `U32`. There is a row of them for each token that is drawn, or one for all, unless [`mask_of`](Self::mask_of) chooses.
        mask;
        /// The row of the [masks](Self::mask) for each token that is drawn, or -1 for none.
        mask_of;
        /// Speculates, with a list of `K` guesses at each request's next tokens. A request then has `K + 1` adjacent rows of logits,
        /// and as many tokens in the result: the drafts that are accepted, one token more, and then `u32::MAX`. They are
        /// distributed as those of plain draws are, and are the same at temperature 0. A later position that cannot be drawn from
        /// ends the request's tokens, and is an error only once it comes first.
        drafts;
        /// The distribution that each of the [drafts](Self::drafts) was drawn from. Without them each counts as certain, which is
        /// right for drafts that are looked up or picked greedily.
        draft_probs;
        /// Gives each request a generator of its own: an `I64` pair of `[seed, step]`, whose step each draw advances in place. A
        /// request's tokens then do not depend on its place in the batch, or on the other requests.
        states;
        /// Has each draw write its tokens' log-probabilities to this `F32` tensor, which has their shape. They are of the raw
        /// logits, unless they are [`as_drawn`](Self::as_drawn).
        log_probs;
        /// Along with [`log_probs`](Self::log_probs), writes to this `U32` tensor how many logits are at least as large as each
        /// token's.
        ranks;
    }

    pairs! {
        /// Adds each value to the logit of the token at its place in the list. Negative infinity bans the token.
        bias;
        /// Along with [`log_probs`](Self::log_probs), writes the `n` likeliest tokens as `U32` and their log-probabilities as `F32`.
        /// Both have the dimensions of the result, and then `n`.
        top_log_probs;
    }

    /// The list of tokens that each request began with, which only the repetition penalty sees.
    #[must_use]
    pub fn prompt<'a>(mut self, tensor: impl Into<Option<&'a Tensor>>) -> Self {
        self.tensors.prompt = tensor.into().map(Tensor::detach);
        Self { prompt_len: self.prompt_len.filter(|_| self.tensors.prompt.is_some()), ..self }
    }

    /// The list of tokens that each request has put out so far, which all three penalties see.
    #[must_use]
    pub fn history<'a>(mut self, tensor: impl Into<Option<&'a Tensor>>) -> Self {
        self.tensors.history = tensor.into().map(Tensor::detach);
        Self { history_len: self.history_len.filter(|_| self.tensors.history.is_some()), ..self }
    }

    /// Reports log-probabilities under the distribution that is drawn from, after all options.
    #[must_use]
    pub fn as_drawn(self, is_as_drawn: bool) -> Self {
        Self { is_as_drawn, ..self }
    }

    /// Makes a request that cannot be drawn from give `u32::MAX` rather than an error. A draw then does not wait for the GPU,
    /// and can be captured. candle's `index_select` takes that token as padding, and gives zeros for it.
    #[must_use]
    pub fn lenient(self, is_lenient: bool) -> Self {
        Self { is_lenient, ..self }
    }
}
