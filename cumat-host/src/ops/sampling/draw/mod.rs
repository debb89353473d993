//! Drawing a token from each row of logits.

mod cpu;
pub(crate) mod job;
mod log_probs;
mod options;
mod per_row;
pub(crate) mod plan;
pub(crate) mod server;

use bytemuck::Pod;
use job::Job;
use log_probs::Results;
pub use log_probs::{LogProbs, Scoring};
pub use options::Draw;
use options::Options;
pub use per_row::PerRow;

use super::random::{Random, Source};
use crate::base::Result;
use crate::base::number::{ElementType, for_each_element, sealed};
use crate::indices::IntegerIndex;
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Input, Output};

/// An element that can be drawn by: [`f16`](half::f16), [`bf16`](half::bf16) or `f32`.
pub trait Logit: Pod + sealed::Element {}

for_each_element!(T in scaled {
    impl Logit for T {}
});

impl<T: Logit, S: Storage> MatrixBase<T, S> {
    /// Draws a column from each row of logits, by their softmax under `options`, which can be all of
    /// a language model server's: masks, penalties, filters, log-probabilities and speculation. The result is
    /// a column, unless there are [drafts](Draw::drafts).
    ///
    /// A random number `u` picks the first column that the filters keep and whose running probability
    /// exceeds `u`. So a row's draw depends only on its logits, its options and its number: never on the
    /// other rows, the layout or the addresses.
    ///
    /// - **Negative infinity is never drawn**, so it masks a token.
    /// - **A row that cannot be drawn from gives -1**, which [`Lenient`](crate::Lenient) indices take as
    ///   padding. That is so if it has a NaN or a positive infinity, if it has no finite logit, or if its
    ///   option or its number on the device is out of range.
    ///
    /// Probabilities are computed in `f32`, and are right to about one part in 10^5. They are added as
    /// integers, in which the largest is 2^62 divided by the row's length, rounded up to a power of two.
    /// Two kinds of device may disagree where `u`, top-p or min-p is within rounding of an edge. So may a draw from
    /// rows of up to 512 logits with only a temperature and filters, and one with further options.
    ///
    /// A GPU takes scratch memory of a byte for every 4 logits, in rows of a multiple of 256. With every option on it is
    /// 7 bytes for every 8, plus 4 bytes for each bias, and for a history 1.5 bits for each place and at most a byte for every
    /// 32 logits. Column-major logits
    /// are first copied there. A plain draw from rows of up to 512 takes none.
    ///
    /// ```
    /// # use cumat::{Device, Draw, Matrix, Random};
    /// let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (2, 3), &[0.0f32, 5.0, 5.0, 0.0, f32::NAN, 1.0])?;
    /// let mut state = Matrix::from_slice(&device, (1, 2), &[42u64, 0])?;
    /// let options = Draw::new().temperature(0.8).top_k(50).top_p(0.9);
    /// let tokens = logits.draw::<i64>(options, Random::philox(&mut state))?.to_vec()?;
    /// assert!(matches!(tokens[..], [1 | 2, -1]));
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an option is out of range; a column of options, the uniform numbers or the state has the wrong
    /// shape or device; a row has more than 2^30 logits, or a list more than 2^26 tokens; or there is too little memory.
    #[doc(alias("categorical", "sample_logits", "top_p", "min_p"))]
    pub fn draw<I: IntegerIndex>(
        &self,
        mut options: Draw<'_, impl Scoring>,
        random: Random<'_>,
    ) -> Result<Matrix<I>> {
        const OPERATION: &str = "draw";
        let operands = Operands::new(self, &mut options, random);
        // Bad input is refused before the result is allocated.
        let shape = operands.declare(&mut Call::on(OPERATION, self.stream()))?.shape();
        // SAFETY: every request gets its tokens, or -1.
        unsafe {
            Matrix::build(OPERATION, self.stream(), shape, &mut |dst| operands.draw(OPERATION, dst))
        }
    }

    /// Like [`draw`](Self::draw), into `tokens`. Where those are a column, a row will do too.
    ///
    /// ```
    /// # use cumat::{Device, Draw, Matrix, Random};
    /// let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (2, 2), &[1.0f32, 0.0, 1.0, 0.0])?;
    /// let temperatures = Matrix::from_slice(&device, (2, 1), &[0.0f32, 1.0])?;
    /// let uniforms = Matrix::from_slice(&device, (2, 1), &[0.9f32, 0.9])?;
    /// let mut tokens = Matrix::<i32>::zeros(&device, (2, 1))?;
    /// let options = Draw::new().temperature(&temperatures);
    /// logits.draw_into(options, Random::uniforms(&uniforms), &mut tokens)?;
    /// assert_eq!(tokens.to_vec()?, [0, 1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `tokens` has the wrong shape or device, or as for `draw`.
    pub fn draw_into<I: IntegerIndex>(
        &self,
        mut options: Draw<'_, impl Scoring>,
        random: Random<'_>,
        tokens: &mut impl AsViewMut<I>,
    ) -> Result<()> {
        Operands::new(self, &mut options, random).draw("draw_into", output(tokens))
    }
}

/// Every operand of a draw but its tokens.
struct Operands<'a> {
    logits: (ElementType, Input<'a>),
    options: &'a Options<'a>,
    results: Option<Results<'a>>,
    random: Source<'a>,
}

impl<'a> Operands<'a> {
    fn new<T: Logit>(
        logits: &'a MatrixBase<T, impl Storage>,
        Draw { options, scoring }: &'a mut Draw<'_, impl Scoring>,
        random: Random<'a>,
    ) -> Self {
        Self {
            logits: (T::TYPE, logits.input()),
            options,
            results: scoring.results(),
            random: random.0,
        }
    }

    fn declare(&self, call: &mut Call<'a>) -> Result<Job> {
        let mut job = Job::new(call, self.logits, self.options)?;
        job.draw_by(call, self.random)?;
        self.results.map_or(Ok(()), |results| results.declare(call, &mut job))?;
        Ok(job)
    }

    fn draw(&self, operation: &'static str, tokens: Output) -> Result<()> {
        let (mut call, tokens) = Call::writing(operation, tokens);
        let mut job = self.declare(&mut call)?;
        job.set_tokens(&call, tokens)?;
        job.run(call)
    }
}

impl Job {
    /// `call` has declared all of its operands.
    fn run(&self, call: Call) -> Result<()> {
        // SAFETY: each operand has been checked against the requests, and `element` is the logits' type.
        unsafe {
            match self.is_plain() {
                _ if self.requests.batch.rows == 0 => Ok(()),
                true => call.run(|steps| plan::draw(steps, self), || cpu::draw(self)),
                false => {
                    call.run(|steps| server::plan::serve(steps, self), || server::cpu::serve(self))
                }
            }
        }
    }
}
