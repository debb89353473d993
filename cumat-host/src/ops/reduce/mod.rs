//! One result for each row, for each column or for a whole matrix, and the softmax that is built on that.

mod cpu;
pub mod op;
pub(crate) mod plan;
mod results;

pub(crate) mod softmax;

use bytemuck::Pod;
use cumat_kernels::reduce::{Job, Operands, Stage, Stages, Variant};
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
        self.axis == if self.order == Order::RowMajor { Axis::Cols } else { Axis::Rows }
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
        match self.source.axis {
            Axis::Rows => (self.src.nrows(), 1),
            Axis::Cols => (1, self.src.ncols()),
            Axis::All => (1, 1),
        }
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
        let shape @ (rows, cols) = self.result_shape();
        let (mut call, first) = Call::writing(self.operation, first);
        let second = second.map(|it| call.write(it)).transpose()?;
        call.read(self.src)?;
        let as_column = |what: &str, dst: Region| {
            let dst = dst.t_if(dst.shape() == (cols, rows));
            call.check_shape(what, shape, dst).map(|()| dst.t_if(cols != 1))
        };
        let first = as_column("the destination", first)?;
        let second = second.map(|it| as_column("the second destination", it)).transpose()?;
        let Method { stages, variant, .. } = self.method;
        let pass = Pass::first(self.source, (stages, variant), (first, second));
        // SAFETY: the destinations have a result for each line, of a type that the method gives for the items.
        unsafe { call.run(|steps| plan::reduce(steps, pass), || cpu::reduce(pass)) }
    }
}

const SHORT_LINE_ITEMS: u64 = 3;

/// Lines of this length have totals of well under 1% of their size.
const LONG_LINE_BYTES: u64 = 8192;

/// One reading of items, or of the totals that the pass before has left. It cuts each of its reductions into
/// spans, and finishes if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    stage: &'static Stage,
    later: &'static Stage,
    /// Its rows are the lines.
    src: Region,
    is_across: bool,
    reads_totals: bool,
    /// Whether the next pass joins the totals of all its reductions.
    merges: bool,
    job: Job,
}

impl Pass {
    /// The `results` are columns.
    pub fn first(
        source: Source,
        (stages, variant): (&'static Stages, Variant),
        results: (Region, Option<Region>),
    ) -> Self {
        let lines = [results.0.as_lines(), Region::lines_if_any(results.1)];
        let mut job = Job::new(variant, source.items, lines, results.0.item_bytes);
        let (mut src, mut is_across) = (source.lines_of(source.region), source.is_across());
        job.position_steps = if is_across { [1, 0] } else { [0, 1] };
        if source.axis == Axis::All {
            // Several lines are never joined end to end, or the gaps between them would change a sum's bits.
            if src.rows.min(src.cols) <= 1 {
                src = src.as_one_row().expect("it is a row, a column or empty");
            } else {
                job.position_steps =
                    if source.order == Order::RowMajor { [src.cols, 1] } else { [1, src.rows] };
                is_across = src.rows > src.cols && src.row_bytes() < LONG_LINE_BYTES;
            }
        }
        // A thread's runs are then of several lines, rather than mostly empty.
        if !is_across && src.cols <= SHORT_LINE_ITEMS && source.axis != Axis::All {
            (src, is_across) = (src.t(), true);
            job.position_steps.reverse();
        }
        job.count = source.count();
        let merges = source.axis == Axis::All && (is_across || src.rows > 1);
        let (stage, later) = (stages.first(source.items, is_across), stages.later(source.items));
        Self { stage, later, src, is_across, reads_totals: false, merges, job }
    }

    /// How many reductions it has, and how many items each is of.
    fn size(&self) -> (u64, u64) {
        let lines = self.src.t_if(self.is_across);
        (lines.rows, lines.cols)
    }

    /// The size of its totals, unless it finishes.
    fn totals_bytes(&self, spans: u64) -> Option<u64> {
        (spans > 1 || self.merges).then(|| self.size().0 * spans * self.stage.total_bytes)
    }

    /// Its operands, and the pass after it, if it leaves totals at an address.
    fn leaving(&self, spans: u64, totals: Option<u64>) -> (Operands, Option<Self>) {
        let totals = totals
            .map(|address| Region::dense(address, (self.size().0, spans), self.stage.total_bytes));
        let operands = Operands {
            src: self.src.as_lines(),
            totals: Region::lines_if_any(totals),
            job: self.job,
        };
        let next = totals.map(|totals| {
            let src = if self.merges { totals.flatten() } else { totals };
            Self {
                stage: self.later,
                src,
                is_across: false,
                reads_totals: true,
                merges: false,
                ..*self
            }
        });
        (operands, next)
    }
}
