//! Drawing a token from each row of logits.

mod cpu;
mod options;
pub(crate) mod plan;

use bytemuck::{Pod, Zeroable};
use cumat_kernels::draw::rules::{Setting, Settings};
use cumat_kernels::random::States;
pub use options::{Draw, PerRow};

use super::random::{self, Random, Source};
use crate::base::limits::MAX_DRAWN_COLUMNS;
use crate::base::number::{ElementType, for_each_element, sealed};
use crate::base::{Region, Result, check_limit};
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
    /// Draws a column from each row of logits, by their softmax under the temperature and the filters of
    /// `options`. The result is a column.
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
    /// Two kinds of device may disagree where `u`, top-p or min-p is within rounding of an edge.
    ///
    /// For rows of more than 256 logits, a GPU takes scratch memory of 3 bytes for every 8, in rows of a
    /// multiple of 256. If those logits are column-major, it also copies them there.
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
    /// shape or device; a row has more than 2^30 logits; or there is too little memory.
    #[doc(alias("categorical", "sample_logits", "top_p", "min_p"))]
    pub fn draw<I: IntegerIndex>(
        &self,
        options: Draw<'_>,
        random: Random<'_>,
    ) -> Result<Matrix<I>> {
        const OPERATION: &str = "draw";
        // Bad input is refused before the result is allocated.
        declare(&mut Call::on(OPERATION, self.stream()), self.input(), options, random.0)?;
        let write =
            &mut |dst: Output| draw(OPERATION, T::TYPE, self.input(), options, random.0, dst);
        // SAFETY: every row gets a token, or -1.
        unsafe { Matrix::build(OPERATION, self.stream(), (self.nrows(), 1), write) }
    }

    /// Like [`draw`](Self::draw), into `tokens`, which is a column or a row.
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
        options: Draw<'_>,
        random: Random<'_>,
        tokens: &mut impl AsViewMut<I>,
    ) -> Result<()> {
        let tokens = output(tokens);
        let column = tokens.t_if(tokens.shape() == (1, self.nrows()));
        draw("draw_into", T::TYPE, self.input(), options, random.0, column)
    }
}

/// The operands of a draw. It has rows, but they may be empty.
#[derive(Clone, Copy)]
pub(crate) struct TokenDraw {
    pub element: ElementType,
    pub logits: Region,
    pub settings: Settings,
    /// None, if there are `uniforms`.
    pub states: States,
    pub uniforms: Setting,
    /// A column of integers of 4 or 8 bytes.
    pub tokens: Region,
}

fn draw(
    operation: &'static str,
    element: ElementType,
    logits: Input,
    options: Draw,
    random: Source,
    tokens: Output,
) -> Result<()> {
    let (mut call, tokens) = Call::writing(operation, tokens);
    let rows = logits.nrows();
    call.check_shape("the column of tokens", (rows, 1), tokens)?;
    let (logits, settings, states, uniforms) = declare(&mut call, logits, options, random)?;
    if rows == 0 {
        return Ok(());
    }
    let draw = TokenDraw { element, logits, settings, states, uniforms, tokens };
    // SAFETY: each column has an item for each row, and each caller takes `element` from the logits' type.
    unsafe { call.run(|steps| plan::draw(steps, &draw), || cpu::draw(&draw)) }
}

/// Checks and declares every operand but the tokens.
fn declare<'a>(
    call: &mut Call<'a>,
    logits: Input<'a>,
    options: Draw<'a>,
    random: Source<'a>,
) -> Result<(Region, Settings, States, Setting)> {
    let logits = call.read(logits)?;
    let (rows, cols) = logits.shape();
    check_limit(call.operation, "logits in a row", MAX_DRAWN_COLUMNS, cols)?;
    let settings = options.declare(call, rows)?;
    let (states, uniforms) = match random {
        Source::Philox(state) => (random::declare(call, state, rows)?, Setting::zeroed()),
        Source::Uniforms(uniforms) => {
            let name = "the column of uniform numbers";
            (States::zeroed(), options::column(call, name, uniforms, rows)?)
        }
    };
    Ok((logits, settings, states, uniforms))
}
