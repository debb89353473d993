//! Log-probabilities: with a draw, or of given tokens.

use cumat_kernels::draw::server::score::Scores;

use super::job::{Job, integers, raw, shaped};
use super::per_row::invalid;
use super::{Draw, Logit};
use crate::base::limits::MAX_SMALL_K;
use crate::base::number::ElementType;
use crate::base::{Region, Result, check_limit, ids};
use crate::indices::{IntegerIndex, read_ids};
use crate::matrix::storage::Storage;
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, input, output};
use crate::runtime::{Call, Input, Output};

/// Where log-probabilities are written, by a [draw](Draw::log_probs) or for [given
/// tokens](MatrixBase::log_probs_into).
///
/// | For a token that | Value | Rank | Top `n` |
/// |---|---|---|---|
/// | can be drawn | its natural logarithm | from 1 | |
/// | is masked, or dropped by a filter | negative infinity | the length of the row | |
/// | is -1, or lenient and out of range | 0 | 0 | none |
/// | is in a row that cannot be drawn from | NaN | 0 | none |
///
/// The bits depend only on the token's row and options: not on the rest of the batch, nor on whether the token
/// was drawn or given.
#[derive(Debug)]
pub struct LogProbs<'a>(Results<'a>);

#[derive(Clone, Copy, Debug)]
pub struct Results<'a> {
    values: Output<'a>,
    ranks: Option<Output<'a>>,
    top: Option<[Output<'a>; 2]>,
    are_as_drawn: bool,
}

impl<'a> LogProbs<'a> {
    /// Writes each token's log-probability to `values`, which has the shape of the tokens.
    pub fn new(values: &'a mut impl AsViewMut<f32>) -> Self {
        Self(Results { values: output(values), ranks: None, top: None, are_as_drawn: false })
    }

    /// Also writes each token's rank: the number of logits that are at least as large as its own.
    #[must_use]
    pub fn ranks<I: IntegerIndex>(self, ranks: &'a mut impl AsViewMut<I>) -> Self {
        Self(Results { ranks: Some(output(ranks)), ..self.0 })
    }

    /// Also writes the `n` likeliest tokens and their log-probabilities, the likeliest first. Both have a row
    /// for each token that is scored, and `n` columns, up to 1,024. Places that are left over get -1 and
    /// negative infinity.
    #[must_use]
    pub fn top<I: IntegerIndex>(
        self,
        tokens: &'a mut impl AsViewMut<I>,
        values: &'a mut impl AsViewMut<f32>,
    ) -> Self {
        Self(Results { top: Some([output(tokens), output(values)]), ..self.0 })
    }

    /// Reports on the distribution that a draw uses, after all its options, instead of on the raw logits.
    #[must_use]
    #[doc(alias = "processed_logprobs")]
    pub fn as_drawn(self) -> Self {
        Self(Results { are_as_drawn: true, ..self.0 })
    }
}

/// What a [`Draw`] reports beside its tokens: `()` for nothing, or [`LogProbs`].
pub trait Scoring: sealed::Scoring {}

impl Scoring for () {}
impl Scoring for LogProbs<'_> {}

pub(super) mod sealed {
    use super::{LogProbs, Results};

    pub trait Scoring {
        fn results(&mut self) -> Option<Results<'_>> {
            None
        }
    }

    impl Scoring for () {}

    impl Scoring for LogProbs<'_> {
        fn results(&mut self) -> Option<Results<'_>> {
            Some(self.0)
        }
    }
}

impl<'a> Results<'a> {
    /// Adds them to a job, whose tokens they are of.
    pub(super) fn declare(self, call: &mut Call<'a>, job: &mut Job) -> Result<()> {
        let shape @ (rows, positions) = job.shape();
        let mut each = |name, dst| call.write(dst).and_then(|dst| shaped(call, name, dst, shape));
        let values = each("the log-probabilities", self.values)?.as_lines();
        let ranks = integers(self.ranks.map(|it| each("the ranks", it)).transpose()?);
        let (mut top, mut top_tokens, mut top_values) = (0, None, None);
        if let Some([tokens, values]) = self.top {
            let (tokens, values) = (call.write(tokens)?, call.write(values)?);
            let shape = (rows * positions, tokens.shape().1);
            call.check_shape("the top tokens", shape, tokens)?;
            call.check_shape("the top log-probabilities", shape, values)?;
            check_limit(call.operation, "top log-probabilities", MAX_SMALL_K, shape.1)?;
            (top, top_tokens, top_values) = (tokens.cols, Some(tokens), Some(values));
        }
        let (top_tokens, top_values) = (integers(top_tokens), Region::lines_if_any(top_values));
        job.scores = Some(Scores { values, ranks, top_tokens, top_values, top });
        match job.given {
            _ if self.are_as_drawn => {}
            None => job.are_scores_raw = true,
            Some(_) => {
                (job.requests, job.is_edited, job.is_patched) = (raw(job.requests), false, false)
            }
        }
        Ok(())
    }
}

impl<T: Logit, S: Storage> MatrixBase<T, S> {
    /// The log-probability of one token for each row of logits, as a column. No matrix of probabilities is made.
    ///
    /// A token of -1 is padding, and gives 0. [`LogProbs`] has the other special cases. It reads the logits once,
    /// and takes no scratch memory unless they are column-major or there are few rows.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (2, 2), &[0.0f32, 0.0, 1.0, 7.0])?;
    /// let tokens = Matrix::from_slice(&device, (2, 1), &[1, -1])?;
    /// let values = logits.log_probs(&tokens)?.to_vec()?;
    /// assert!((values[0] - 0.5f32.ln()).abs() < 1e-6 && values[1] == 0.0);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `tokens` is not a row or a column with one for each row; [late](crate::Error#late-errors), if one
    /// is neither -1 nor a column, unless they are [lenient](crate::View::lenient); or as for `draw`.
    #[doc(alias("logprobs", "cross_entropy", "selective_log_softmax"))]
    pub fn log_probs<I: IntegerIndex>(&self, tokens: &impl AsView<I>) -> Result<Matrix<f32>> {
        const OPERATION: &str = "log_probs";
        let (logits, tokens, options) =
            ((T::TYPE, self.input()), (input(tokens), I::SIGNED), Draw::new());
        // Bad input is refused before the result is allocated.
        let shape =
            declare(&mut Call::on(OPERATION, self.stream()), logits, &options, tokens)?.shape();
        let write = &mut |values: Output| {
            let results = Results { values, ranks: None, top: None, are_as_drawn: true };
            score(OPERATION, logits, &options, tokens, results)
        };
        // SAFETY: every token gets a value.
        unsafe { Matrix::build(OPERATION, self.stream(), shape, write) }
    }

    /// Like [`log_probs`](Self::log_probs), into `results`, which can also ask for ranks and the top `n`.
    ///
    /// It gives what a draw with these `options` and `results` would have reported for the tokens. So a temperature,
    /// an edit or a filter counts only if the results are [`as_drawn`](LogProbs::as_drawn). To score several tokens
    /// of one row, name it for each with [`Draw::rows`].
    ///
    /// # Errors
    /// If one of the results has the wrong shape or device, or as for `log_probs`.
    pub fn log_probs_into<I: IntegerIndex>(
        &self,
        options: Draw<'_>,
        tokens: &impl AsView<I>,
        results: LogProbs<'_>,
    ) -> Result<()> {
        score(
            "log_probs_into",
            (T::TYPE, self.input()),
            &options,
            (input(tokens), I::SIGNED),
            results.0,
        )
    }
}

fn score(
    operation: &'static str,
    logits: (ElementType, Input),
    options: &Draw,
    tokens: (Input, bool),
    results: Results,
) -> Result<()> {
    let mut call = Call::on(operation, results.values.stream);
    let mut job = declare(&mut call, logits, options, tokens)?;
    results.declare(&mut call, &mut job)?;
    job.run(call)
}

fn declare<'a>(
    call: &mut Call<'a>,
    logits: (ElementType, Input<'a>),
    options: &Draw<'a>,
    (tokens, is_signed): (Input<'a>, bool),
) -> Result<Job> {
    if options.options.draft_probs.is_some() {
        return Err(invalid(call, "only a draw judges drafts; leave out `draft_probs`"));
    }
    let mut job = Job::new(call, logits, &options.options)?;
    let region = job.set_tokens(call, tokens.region)?;
    job.given = Some(
        read_ids(call, (Input { region, ..tokens }, is_signed), (logits.1.ncols(), ids::LOGITS))?.0,
    );
    Ok(job)
}
