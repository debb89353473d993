//! The weighted sum that brings the results of experts back to their tokens.

mod cpu;
pub(crate) mod plan;
mod quantised;

use cumat_kernels::check::{CheckParams, Screen};
use cumat_kernels::divisor::Divisor;
use cumat_kernels::experts::combine::Operands;
use cumat_kernels::experts::quantised::QuantisedOperands;
use half::{bf16, f16};

use crate::base::limits::MAX_COMBINED_CHOICES;
use crate::base::number::ElementType;
use crate::base::{Region, Result, Shape, check_limit, counted, ids};
use crate::indices::{IntegerIndex, read_ids};
use crate::matrix::storage::Storage;
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, input, output};
use crate::ops::copy::scaled::Castable;
use crate::ops::rows::quantised::encoding::{Encoded, Encoding};
use crate::runtime::{Call, Destination, Input};

/// The weights that [`combine_rows`](MatrixBase::combine_rows) takes for rows of `T`: a matrix or a view of `f32`,
/// or of `T` itself. It cannot be implemented outside cumat.
pub trait CombineWeights<T>: sealed::Weights<T> {}

impl<T, M: sealed::Weights<T>> CombineWeights<T> for M {}

mod sealed {
    use super::{AsView, MatrixBase, Storage, bf16, f16, input};

    pub struct Elements<'a>(pub(super) super::Input<'a>);

    pub trait Weights<T> {
        fn elements(&self) -> Elements<'_>;
    }

    impl<T, M: AsView<f32>> Weights<T> for M {
        fn elements(&self) -> Elements<'_> {
            Elements(input(self))
        }
    }

    impl<S: Storage> Weights<f16> for MatrixBase<f16, S> {
        fn elements(&self) -> Elements<'_> {
            Elements(self.input())
        }
    }

    impl<S: Storage> Weights<bf16> for MatrixBase<bf16, S> {
        fn elements(&self) -> Elements<'_> {
            Elements(self.input())
        }
    }
}

impl<T: Castable, S: Storage> MatrixBase<T, S> {
    /// A row-major matrix whose row `t` is the sum over `k` of `weights[t][k]` times row
    /// `positions[t][k]` of this one. It does not wait.
    ///
    /// With the inverse from [`dispatch_rows`](Self::dispatch_rows), that brings the results of a
    /// mixture of experts back to their tokens. With weights of 1, it is the dispatch's gradient.
    ///
    /// A position of -1 is padding, and adds nothing, whatever its weight. Weights are `f32`s, or of the rows' type.
    /// The terms are added in `f32` in the order of `k`, and rounded once, so results are repeatable.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let rows = Matrix::from_slice(&device, (3, 1), &[10.0f32, 20.0, 40.0])?;
    /// let positions = Matrix::from_slice(&device, (2, 2), &[2, 0, 1, -1])?;
    /// let weights = Matrix::from_slice(&device, (2, 2), &[0.75, 0.25, 0.5, 0.5])?;
    /// assert_eq!(rows.combine_rows(&positions, &weights)?.to_vec()?, [32.5, 10.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `weights` and `positions` differ in shape or have more than 1,024 columns, devices differ, or
    /// the result does not fit in memory. Any other position that is out of range is a
    /// [late error](crate::Error#late-errors), unless `positions` is [lenient](crate::View::lenient).
    #[doc(alias("moe_unpermute", "moe_combine"))]
    pub fn combine_rows<I: IntegerIndex>(
        &self,
        positions: &impl AsView<I>,
        weights: &impl CombineWeights<T>,
    ) -> Result<Matrix<T>> {
        Terms::new::<T, I>("combine_rows", self.input(), input(positions), weights.elements().0)?
            .combine_new()
    }

    /// Like [`combine_rows`](Self::combine_rows), into `dst`.
    ///
    /// # Errors
    /// If `dst` has the wrong shape, or as for `combine_rows`.
    pub fn combine_rows_into<I: IntegerIndex>(
        &self,
        positions: &impl AsView<I>,
        weights: &impl CombineWeights<T>,
        dst: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        Terms::new::<T, I>(
            "combine_rows_into",
            self.input(),
            input(positions),
            weights.elements().0,
        )?
        .combine(output(dst).into())
    }
}

/// What a combine reads, without its types.
#[derive(Clone, Copy)]
struct Terms<'a> {
    operation: &'static str,
    items: ElementType,
    rows: Input<'a>,
    /// That of the rows, if they are quantised. `items` is then only the result's type.
    encoding: Option<Encoding<'a>>,
    positions: Input<'a>,
    signed: bool,
    weights: Input<'a>,
}

/// The operands of a combine.
#[derive(Clone, Copy)]
pub(crate) struct Combine {
    pub items: ElementType,
    pub src: Region,
    /// The whole table, if `src` has only its codes.
    pub encoded: Option<Encoded>,
    /// A row for each row of `dst`.
    pub positions: Region,
    /// Positions from here up, read as unsigned, are padding.
    pub limit: u64,
    /// It has the shape of the positions. Its items are `f32`s, or else like those of `dst`.
    pub weights: Region,
    /// It has the columns of `src`.
    pub dst: Region,
}

impl Combine {
    fn has_half_weights(&self) -> bool {
        self.weights.item_bytes == 2
    }

    fn operands(&self, screen: Screen) -> Operands {
        let Self { positions, limit, .. } = *self;
        let places = CheckParams {
            entries: positions.as_lines(),
            line_items: Divisor::new(positions.cols.max(1)),
            len: positions.rows * positions.cols,
            width: positions.item_bytes,
            limit,
            screen,
        };
        let [weights, src, dst] = [self.weights, self.src, self.dst].map(|it| it.as_lines());
        Operands { places, weights, src, dst }
    }

    fn quantised_operands(&self, table: &Encoded, screen: Screen) -> QuantisedOperands {
        let weight = if self.has_half_weights() { self.items } else { ElementType::F32 };
        let (combine, source) = (self.operands(screen), table.source());
        QuantisedOperands { combine, source, weight: weight as u64, result: self.items as u64 }
    }
}

impl<'a> Terms<'a> {
    fn new<T: Castable, I: IntegerIndex>(
        operation: &'static str,
        rows: Input<'a>,
        positions: Input<'a>,
        weights: Input<'a>,
    ) -> Result<Self> {
        check_limit(operation, counted::COMBINED_CHOICES, MAX_COMBINED_CHOICES, positions.ncols())?;
        Ok(Self {
            operation,
            items: T::TYPE,
            rows,
            encoding: None,
            positions,
            signed: I::SIGNED,
            weights,
        })
    }

    /// That of the result.
    fn shape(&self) -> Shape {
        let cols = self.rows.ncols();
        (self.positions.nrows(), self.encoding.map_or(cols, |it| it.ncols(cols)))
    }

    fn combine_new<T: Castable>(self) -> Result<Matrix<T>> {
        let write = &mut |dst: Destination| self.combine(dst);
        // SAFETY: a combine writes every element.
        unsafe { Matrix::build_late(self.operation, self.rows.stream, self.shape(), write) }
    }

    fn combine(self, dst: Destination) -> Result<()> {
        let mut call = Call::on(self.operation, dst.stream);
        let (src, weights) = (call.read(self.rows)?, call.read(self.weights)?);
        let rows = (src.shape().0, ids::COMBINED_ROWS);
        let (positions, limit) = read_ids(&mut call, (self.positions, self.signed), rows)?;
        call.check_shape("the matrix of weights", positions.shape(), weights)?;
        dst.check_shape(self.operation, self.shape())?;
        let encoded = self.encoding.map(|it| it.read_in(&mut call, src)).transpose()?;
        let dst = call.write(dst.open()?)?;
        let job = Combine { items: self.items, src, encoded, positions, limit, weights, dst };
        // SAFETY: the shapes are as `Combine` says, and each position under the limit is a row of `src`.
        unsafe { call.run(|steps| plan::combine(steps, &job), || cpu::combine(&job)) }
    }
}
