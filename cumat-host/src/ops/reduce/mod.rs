//! One result for each row, for each column or for a whole matrix, and the softmax that is built on that.

pub(crate) mod cpu;
pub mod op;
mod own;
pub(crate) mod pass;
pub(crate) mod plan;
mod results;

pub(crate) mod softmax;

use bytemuck::Pod;
use cumat_kernels::reduce::Variant;
pub(crate) use pass::Pass;
use results::sealed::{Method, Results};
pub use results::{MeanAndVariance, ReduceInto, Reduction};

use crate::base::number::{ElementType, Numeric};
use crate::base::{Axis, Error, Order, Region, Result, Shape};
use crate::matrix::MatrixBase;
use crate::matrix::storage::Storage;
use crate::runtime::{Call, Input, Output};

impl<T: Numeric, S: Storage> MatrixBase<T, S> {
    /// Reduces each row to a column of results, each column to a row of them, or everything to 1 x 1.
    ///
    /// | [`op`](crate::op) | Of integers | Of floats | Of an empty line |
    /// |---|---|---|---|
    /// | `Sum` | `i64` or `u64`, which wraps | `T` | 0 |
    /// | `Mean` | `f64` | `T` | NaN |
    /// | `MeanVar` | A [`MeanAndVariance`] of `f64` | One of `T` | NaN |
    /// | `Min`, `Max` | `T` | `T` | An error |
    /// | `ArgMin`, `ArgMax` | `i64`. Over [`Axis::All`] it counts row after row. | The same | An error |
    /// | `LogSumExp` | | `T` | Negative infinity |
    ///
    /// - **NumPy's results.** A NaN spreads, and the first of equal elements gives the position. A sum of floats
    ///   has another order, so near the end of their range it may overflow where NumPy's does not.
    /// - **Accurate.** `f16` and `bf16` are computed in `f32` and rounded once. A variance is right for data far
    ///   from zero, and a log-sum-exp never overflows on the way.
    /// - **Batch-invariant.** On one kind of device, the bits of a line's result depend only on that line and the
    ///   storage order: not on how many lines there are, or where it lies among them or in memory.
    ///
    /// ```
    /// use cumat::{Axis, Device, Matrix, op};
    ///
    /// let x = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 3), &[1.0f32, 2.0, 6.0, 3.0, 8.0, 0.0])?;
    /// assert_eq!(x.reduce(Axis::Rows, op::Sum)?.to_vec()?, [9.0, 11.0]);
    /// assert_eq!(x.reduce(Axis::All, op::ArgMax)?.to_vec()?, [4]);
    /// let columns = x.reduce(Axis::Cols, op::MeanVar)?;
    /// assert_eq!(columns.mean.to_vec()?, [2.0, 5.0, 3.0]);
    /// assert_eq!(columns.variance.to_vec()?, [1.0, 9.0, 9.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As in the table, or if there is no memory for the results, or for scratch space of under 1% of the matrix
    /// or 1 MiB.
    #[doc(alias(
        "sum",
        "mean",
        "min",
        "max",
        "amax",
        "argmin",
        "var",
        "var_mean",
        "logsumexp",
        "fold"
    ))]
    pub fn reduce<R: Reduction<T>>(&self, axis: Axis, _op: R) -> Result<R::Output> {
        let request = self.request::<R>("reduce", axis)?;
        let shape = request.result_shape();
        // SAFETY: a reduction writes every result.
        unsafe {
            R::Output::build(request.operation, self.stream(), shape, &mut |dst| request.run(dst))
        }
    }

    /// Like [`reduce`](Self::reduce), into a row or a column, or for `MeanVar` into a pair of them.
    ///
    /// The destination's type chooses a conversion: halves can give `f32`s, and positions can be of any
    /// [`IntegerIndex`](crate::IntegerIndex).
    ///
    /// ```
    /// # use cumat::{Axis, Device, Matrix, f16, op};
    /// # let device = Device::cuda_or_cpu()?;
    /// let x = Matrix::from_slice(&device, (1, 2), &[f16::MAX; 2])?;
    /// let (mut sum, mut spread) = (Matrix::<f32>::zeros(&device, (1, 1))?, Matrix::zeros(&device, (1, 1))?);
    /// x.reduce_into(Axis::Rows, op::Sum, &mut sum)?;
    /// assert_eq!(sum.to_vec()?, [131008.0]);
    /// x.reduce_into(Axis::Rows, op::MeanVar, (&mut sum, &mut spread))?;
    /// assert_eq!([sum.to_vec()?, spread.to_vec()?], [[65504.0], [0.0]]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `reduce`, or if a destination has the wrong shape or device, or cannot hold the last position.
    pub fn reduce_into<R: Reduction<T>, U: Pod, D: ReduceInto<T, R, U>>(
        &self,
        axis: Axis,
        _op: R,
        mut dst: D,
    ) -> Result<()> {
        let request = self.request::<R>("reduce_into", axis)?;
        D::check(request.operation, request.count())?;
        request.run(dst.outputs())
    }

    fn request<R: Reduction<T>>(&self, operation: &'static str, axis: Axis) -> Result<Request<'_>> {
        let source =
            Source { region: self.input().region, order: self.order(), items: T::TYPE, axis };
        Request { operation, src: self.input(), source, method: R::METHOD.fitted(T::TYPE) }
            .checked()
    }
}

/// What is reduced.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub region: Region,
    /// Strides do not tell it where there is only one row or column.
    pub order: Order,
    pub items: ElementType,
    pub axis: Axis,
}

impl Source {
    /// How many items each result is of.
    fn count(&self) -> u64 {
        let Region { rows, cols, .. } = self.region;
        match self.axis {
            Axis::Rows => cols,
            Axis::Cols => rows,
            Axis::All => rows * cols,
        }
    }

    /// A region of the same shape, turned so that its rows are the source's contiguous lines.
    fn lines_of(&self, region: Region) -> Region {
        region.t_if(self.order == Order::ColMajor)
    }

    /// Whether each result takes an item of every line.
    fn is_across(&self) -> bool {
        pass::is_across(self.axis, self.order)
    }
}

/// A reduction that lacks only its destinations.
struct Request<'a> {
    operation: &'static str,
    src: Input<'a>,
    source: Source,
    method: Method,
}

impl Request<'_> {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn result_shape(&self) -> Shape {
        result_shape(self.source.axis, self.src.shape())
    }

    fn checked(self) -> Result<Self> {
        let ((rows, cols), results) = (self.src.shape(), self.result_shape());
        if self.method.picks_an_item && self.count() == 0 && results.0 * results.1 > 0 {
            let which =
                if self.method.variant == Variant::Smallest { "smallest" } else { "largest" };
            let reason = format_args!(
                "the matrix is {rows} x {cols}, and an empty line has no {which} element; test for that case first"
            );
            return Err(Error::layout(self.operation, reason));
        }
        Ok(self)
    }

    fn run(&self, (first, second): (Output, Option<Output>)) -> Result<()> {
        let shape = self.result_shape();
        let (mut call, first) = Call::writing(self.operation, first);
        let second = second.map(|it| call.write(it)).transpose()?;
        call.read(self.src)?;
        let as_column = |what, dst| as_column(&call, what, shape, dst);
        let first = as_column("the destination", first)?;
        let second = second.map(|it| as_column("the second destination", it)).transpose()?;
        let Method { stages, variant, .. } = self.method;
        let pass = Pass::first(self.source, (stages, variant), (first, second));
        // SAFETY: the destinations have a result for each line, of a type that the method gives for the items.
        unsafe { call.run(|steps| plan::reduce(steps, pass), || cpu::reduce(pass)) }
    }
}

/// That of the results of reducing a matrix of this shape.
pub(crate) fn result_shape(axis: Axis, (rows, cols): Shape) -> Shape {
    match axis {
        Axis::Rows => (rows, 1),
        Axis::Cols => (1, cols),
        Axis::All => (1, 1),
    }
}

/// A row or a column for results of this shape, as a column.
pub(crate) fn as_column(call: &Call, what: &str, shape @ (rows, cols): Shape, dst: Region) -> Result<Region> {
    let dst = dst.t_if(dst.shape() == (cols, rows));
    call.check_shape(what, shape, dst).map(|()| dst.t_if(cols != 1))
}
