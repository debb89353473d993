//! The options of a draw.

use std::fmt;

use super::log_probs::LogProbs;
use super::per_row::{PerRow, Value};
use crate::indices::IntegerIndex;
use crate::matrix::{AsView, input};
use crate::runtime::Input;

/// The options of a [`draw`](crate::MatrixBase::draw).
///
/// They apply in this order, however they are written. All arithmetic is in `f32`, as the logits are read.
///
/// | Step | Options |
/// |---|---|
/// | Choose each request's row of logits | [`rows`](Self::rows) |
/// | Ban tokens | [`mask`](Self::mask) |
/// | Add to some logits | [`bias`](Self::bias) |
/// | Penalise the [`prompt`](Self::prompt) and the [`history`](Self::history) | [`repetition_penalty`](Self::repetition_penalty), [`frequency_penalty`](Self::frequency_penalty), [`presence_penalty`](Self::presence_penalty) |
/// | Scale | [`temperature`](Self::temperature) |
/// | Filter | [`top_k`](Self::top_k), [`top_p`](Self::top_p), [`min_p`](Self::min_p) |
/// | Draw, or judge drafts | [`drafts`](Self::drafts) |
/// | Report | [`log_probs`](Self::log_probs) |
///
/// A *request* is one draw: a row of the logits, unless `rows` or `drafts` says otherwise. A number is [one
/// value, or one for each request](PerRow). A list of tokens is a matrix with a row for each request, or one
/// row for all, in which -1 is padding. One value that is out of range is an error. In a matrix, which only
/// the device sees, it gives that request -1.
///
/// Filters keep the start of the row's stable descending order, so of equal logits the first are kept.
/// The largest is always among them.
#[derive(Clone, Copy)]
pub struct Draw<'a, L = ()> {
    pub(super) options: Options<'a>,
    pub(super) scoring: L,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Options<'a> {
    pub temperature: Value<'a, f32>,
    pub top_k: Value<'a, i128>,
    pub top_p: Value<'a, f32>,
    pub min_p: Value<'a, f32>,
    pub rows: Option<Input<'a>>,
    pub masks: Option<Input<'a>>,
    pub mask_of: Option<Input<'a>>,
    pub biased: List<'a>,
    pub biases: Option<Input<'a>>,
    pub prompt: List<'a>,
    pub history: List<'a>,
    /// Repetition, frequency and presence.
    pub penalties: [Option<Value<'a, f32>>; 3],
    pub drafts: Option<Input<'a>>,
    pub draft_probs: Option<Input<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct List<'a> {
    pub tokens: Option<Input<'a>>,
    pub len: Option<Value<'a, i128>>,
}

impl<'a> Draw<'a> {
    /// The plain softmax: a temperature of 1, and no other option.
    pub const fn new() -> Self {
        let none = List { tokens: None, len: None };
        let options = Options {
            temperature: Value::One(1.0),
            top_k: Value::One(0),
            top_p: Value::One(1.0),
            min_p: Value::One(0.0),
            rows: None,
            masks: None,
            mask_of: None,
            biased: none,
            biases: None,
            prompt: none,
            history: none,
            penalties: [None; 3],
            drafts: None,
            draft_probs: None,
        };
        Self { options, scoring: () }
    }

    /// Also writes the log-probability of each token that is drawn, and whatever else `results` asks for.
    ///
    /// They are of the raw logits, as OpenAI's API reports them, unless `results` are
    /// [`as_drawn`](LogProbs::as_drawn).
    ///
    /// ```
    /// # use cumat::{Device, Draw, LogProbs, Matrix, Random};
    /// let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (1, 4), &[1.0f32, 3.0, 3.0, f32::NEG_INFINITY])?;
    /// let mut state = Matrix::from_slice(&device, (1, 2), &[42u64, 0])?;
    /// let mut value = Matrix::zeros(&device, (1, 1))?;
    /// let (mut best, mut best_values) = (Matrix::<i32>::zeros(&device, (1, 2))?, Matrix::zeros(&device, (1, 2))?);
    /// let results = LogProbs::new(&mut value).top(&mut best, &mut best_values);
    /// logits.draw::<i32>(Draw::new().top_k(2).log_probs(results), Random::philox(&mut state))?;
    /// assert!((value.to_vec()?[0] + 0.7586).abs() < 1e-4);
    /// assert_eq!(best.to_vec()?, [1, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    #[must_use]
    #[doc(alias("logprobs", "top_logprobs"))]
    pub fn log_probs<'r>(self, results: LogProbs<'r>) -> Draw<'a, LogProbs<'r>> {
        Draw { options: self.options, scoring: results }
    }
}

impl<'a, L> Draw<'a, L> {
    /// Divides the logits by this, which is finite and not negative. Zero gives the first largest logit.
    #[must_use]
    pub fn temperature(mut self, temperature: impl PerRow<'a, f32>) -> Self {
        self.options.temperature = Value::new(temperature, |it| it);
        self
    }

    /// Keeps the `k` largest. A `k` of 0 or less keeps them all, as does the row's length or more.
    #[must_use]
    pub fn top_k<I: IntegerIndex>(mut self, k: impl PerRow<'a, I>) -> Self {
        self.options.top_k = Value::new(k, I::index_value);
        self
    }

    /// Keeps the fewest of the largest whose share of what top-k left reaches `p`, which is from 0 to 1.
    /// So 0 keeps one, and 1 keeps them all.
    #[must_use]
    #[doc(alias = "nucleus")]
    pub fn top_p(mut self, p: impl PerRow<'a, f32>) -> Self {
        self.options.top_p = Value::new(p, |it| it);
        self
    }

    /// Keeps what has at least this fraction of the largest probability. It is from 0, which keeps them
    /// all, to 1.
    #[must_use]
    pub fn min_p(mut self, p: impl PerRow<'a, f32>) -> Self {
        self.options.min_p = Value::new(p, |it| it);
        self
    }

    /// Makes a request of each item of this row or column, which is the row of the logits that it draws from.
    /// Several may name one row, as for `n` completions of a prompt.
    ///
    /// A request whose item is -1 is *idle*: it gives -1, and a generator of its own does not advance.
    #[must_use]
    pub fn rows<I: IntegerIndex>(mut self, rows: &'a impl AsView<I>) -> Self {
        self.options.rows = Some(input(rows));
        self
    }

    /// Keeps token `v` only if bit `v % 32` of word `v / 32` is set, as grammar engines write their masks.
    ///
    /// `masks` has a row of words for each token that is drawn, or one for all, unless
    /// [`mask_of`](Self::mask_of) chooses among them. A mask that keeps nothing gives -1.
    #[must_use]
    #[doc(alias("bitmask", "grammar", "apply_token_bitmask"))]
    pub fn mask(mut self, masks: &'a impl AsView<i32>) -> Self {
        self.options.masks = Some(input(masks));
        self
    }

    /// The row of the [masks](Self::mask) for each token that is drawn, or -1 for none. It has the shape of
    /// the result.
    #[must_use]
    pub fn mask_of<I: IntegerIndex>(mut self, rows: &'a impl AsView<I>) -> Self {
        self.options.mask_of = Some(input(rows));
        self
    }

    /// Adds each of `values` to the logit of the token at its place in `tokens`. Negative infinity bans the
    /// token. If a request lists one twice, only the later value counts.
    #[must_use]
    #[doc(alias = "logit_bias")]
    pub fn bias<I: IntegerIndex>(
        mut self,
        tokens: &'a impl AsView<I>,
        values: &'a impl AsView<f32>,
    ) -> Self {
        (self.options.biased.tokens, self.options.biases) =
            (Some(input(tokens)), Some(input(values)));
        self
    }

    /// The tokens that each request began with, which only the repetition penalty sees.
    #[must_use]
    pub fn prompt<I: IntegerIndex>(mut self, tokens: &'a impl AsView<I>) -> Self {
        self.options.prompt.tokens = Some(input(tokens));
        self
    }

    /// Like [`history_len`](Self::history_len), for the prompt.
    #[must_use]
    pub fn prompt_len<I: IntegerIndex>(mut self, len: impl PerRow<'a, I>) -> Self {
        self.options.prompt.len = Some(Value::new(len, I::index_value));
        self
    }

    /// The tokens that each request has put out so far, which all three penalties see.
    #[must_use]
    pub fn history<I: IntegerIndex>(mut self, tokens: &'a impl AsView<I>) -> Self {
        self.options.history.tokens = Some(input(tokens));
        self
    }

    /// Reads only this many columns of the history. The rest then need no padding, and take no time.
    #[must_use]
    pub fn history_len<I: IntegerIndex>(mut self, len: impl PerRow<'a, I>) -> Self {
        self.options.history.len = Some(Value::new(len, I::index_value));
        self
    }

    /// Divides the logit of each token of the prompt or the history by this if it is positive, and multiplies
    /// it otherwise: once, however often the token occurs. It is above zero, and 1 is no penalty.
    #[must_use]
    pub fn repetition_penalty(self, penalty: impl PerRow<'a, f32>) -> Self {
        self.penalty(0, penalty)
    }

    /// Takes this from a token's logit for each time that it is in the history. It is finite.
    #[must_use]
    pub fn frequency_penalty(self, penalty: impl PerRow<'a, f32>) -> Self {
        self.penalty(1, penalty)
    }

    /// Takes this once from the logit of each token of the history. It is finite.
    #[must_use]
    pub fn presence_penalty(self, penalty: impl PerRow<'a, f32>) -> Self {
        self.penalty(2, penalty)
    }

    fn penalty(mut self, which: usize, penalty: impl PerRow<'a, f32>) -> Self {
        self.options.penalties[which] = Some(Value::new(penalty, |it| it));
        self
    }

    /// Speculates: `drafts` has a row of `K` guesses at each request's next tokens, which ends early at a -1.
    ///
    /// A request then has `K + 1` adjacent rows of logits, of which [`rows`](Self::rows) names the first, and
    /// as many tokens in the result and random numbers. Let `p` be what a plain draw would use at a position,
    /// with the earlier drafts added to the history, and `q` be [`draft_probs`](Self::draft_probs).
    ///
    /// 1. Each draft in turn is accepted with probability `min(1, p / q)`.
    /// 2. At the first refusal, a token is drawn from `max(p - q, 0)`. If there is none, one is drawn from the
    ///    next row.
    /// 3. The rest of the request's tokens are -1.
    ///
    /// So the tokens are distributed as those of plain draws are, and at temperature 0 they are the same. A
    /// request's first random number draws, and each later one judges a draft. A position that cannot be
    /// drawn from ends the request with -1.
    ///
    /// ```
    /// # use cumat::{Device, Draw, Matrix, Random};
    /// let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (3, 2), &[0.0f32, 9.0, 9.0, 0.0, 0.0, 9.0])?;
    /// let drafts = Matrix::from_slice(&device, (1, 2), &[1, 1])?;
    /// let mut state = Matrix::from_slice(&device, (1, 2), &[42u64, 0])?;
    /// let greedy = Draw::new().temperature(0.0).drafts(&drafts);
    /// assert_eq!(logits.draw::<i32>(greedy, Random::philox(&mut state))?.to_vec()?, [1, 0, -1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    #[must_use]
    #[doc(alias("speculative", "rejection_sampler", "verify"))]
    pub fn drafts<I: IntegerIndex>(mut self, drafts: &'a impl AsView<I>) -> Self {
        self.options.drafts = Some(input(drafts));
        self
    }

    /// The distributions that the [drafts](Self::drafts) were drawn from: a row for each draft, request after
    /// request. Without them each draft counts as certain, which is right for those that are looked up or
    /// picked greedily. A draft whose probability is zero is refused.
    #[must_use]
    pub fn draft_probs(mut self, probabilities: &'a impl AsView<f32>) -> Self {
        self.options.draft_probs = Some(input(probabilities));
        self
    }
}

impl Default for Draw<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<L: fmt::Debug> fmt::Debug for Draw<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Draw").field(&self.options).field(&self.scoring).finish()
    }
}
