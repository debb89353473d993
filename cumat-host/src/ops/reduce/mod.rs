//! One result for each row, column or bag or for a whole matrix, and the softmax that is built on that.

mod bags;
mod cpu;
pub mod op;
pub(crate) mod plan;
mod results;

pub(crate) mod segmented;
pub(crate) mod softmax;

use bags::BagReduction;
use bytemuck::Pod;
use cumat_kernels::reduce::{Job, Operands, Stage, Stages, Variant};
use results::sealed::{Method, Results};
pub use results::{MeanAndVariance, ReduceInto, Reduction};

use crate::base::number::{ElementType, Numeric};
use crate::base::{Axis, Error, Order, Region, Result, Shape, counted};
use crate::indices::{Bags, Over};
use crate::matrix::MatrixBase;
use crate::matrix::storage::Storage;
use crate::ops::copy::fill;
use crate::runtime::{Call, Input, Output};

impl<T: Numeric, S: Storage> MatrixBase<T, S> {
    /// Reduces each row to a column of results, each column to a row of them, everything to 1 x 1, or the rows of
    /// each [bag](#bags) to one row.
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
    /// # Bags
    ///
    /// Given [`Bags`], it makes a row for each, in the same storage order. No mix of lengths is slow.
    ///
    /// - An empty bag gives zeros, or positions of -1. [`if_empty`](op::Max::if_empty) chooses another value.
    /// - A position is the number of a row in the whole matrix.
    /// - Nothing passes from one bag to another, and rows in no bag are ignored.
    /// - The same values and offsets give the same bits. A bag's bits may depend on the bags before it.
    ///
    /// ```
    /// use cumat::{Bags, Device, Matrix, op};
    ///
    /// let device = Device::cuda_or_cpu()?;
    /// let x = Matrix::from_slice(&device, (3, 2), &[1, -8, 5, -9, -3, -4])?;
    /// let bags = Bags::from_slice(&device, &[0, 2, 2, 3])?;
    /// assert_eq!(x.reduce(&bags, op::Max)?.to_vec()?, [5, -8, 0, 0, -3, -4]);
    /// assert_eq!(x.reduce(&bags, op::Min.if_empty(99))?.to_vec()?, [1, -9, 99, 99, -3, -4]);
    /// assert_eq!(x.reduce(&bags, op::ArgMax)?.to_vec()?, [1, 0, -1, -1, 2, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As in the table, if bags [do not suit](Bags#checks) the rows, or if there is no memory for the results or
    /// for scratch space. That is under 1% of the matrix or 1 MiB, and for bags a few totals for every 32 rows or more.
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
        "fold",
        "reduceat",
        "segment_reduce"
    ))]
    pub fn reduce<'a, R: Reduction<T>>(
        &self,
        over: impl Into<Over<'a>>,
        op: R,
    ) -> Result<R::Output> {
        let request = self.request("reduce", over.into(), op)?;
        let order = if request.bags.is_some() { self.order() } else { Order::RowMajor };
        let layout = (order, request.result_shape());
        // SAFETY: a reduction writes every result.
        unsafe {
            R::Output::build(request.operation, self.stream(), layout, &mut |dst| request.run(dst))
        }
    }

    /// Like [`reduce`](Self::reduce), into a row or a column, or for bags a matrix. `MeanVar` takes a pair of them.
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
    pub fn reduce_into<'a, R: Reduction<T>, U: Pod, D: ReduceInto<T, R, U>>(
        &self,
        over: impl Into<Over<'a>>,
        op: R,
        mut dst: D,
    ) -> Result<()> {
        let request = self.request("reduce_into", over.into(), op)?;
        D::check(request.operation, request.count())?;
        request.run(dst.outputs())
    }

    fn request<'a, R: Reduction<T>>(
        &'a self,
        operation: &'static str,
        Over { lines: axis, bags }: Over<'a>,
        op: R,
    ) -> Result<Request<'a>> {
        let source =
            Source { region: self.input().region, order: self.order(), items: T::TYPE, axis };
        Request { operation, src: self.input(), source, bags, method: op.method().fitted(T::TYPE) }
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
    bags: Option<&'a Bags>,
    method: Method,
}

impl Request<'_> {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn result_shape(&self) -> Shape {
        match self.source.axis {
            Axis::Rows => (self.src.nrows(), 1),
            Axis::Cols => (self.bags.map_or(1, Bags::len), self.src.ncols()),
            Axis::All => (1, 1),
        }
    }

    fn checked(self) -> Result<Self> {
        let ((rows, cols), results) = (self.src.shape(), self.result_shape());
        if let Some(bags) = self.bags {
            return bags.check_end(self.operation, counted::BAG_ROWS, rows).map(|()| self);
        }
        let has_no_result = self.method.picks_an_item && self.method.if_empty.is_none();
        if has_no_result && self.count() == 0 && results.0 * results.1 > 0 {
            let which =
                if self.method.variant == Variant::Smallest { "smallest" } else { "largest" };
            let reason = format_args!(
                "the matrix is {rows} x {cols}, and an empty line has no {which} element; give a value for it with `if_empty`"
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
        let fitted = |what: &str, dst: Region| match self.bags {
            Some(_) => call.check_shape(what, shape, dst).map(|()| dst),
            None => {
                let dst = dst.t_if(dst.shape() == (cols, rows));
                call.check_shape(what, shape, dst).map(|()| dst.t_if(cols != 1))
            }
        };
        let first = fitted("the destination", first)?;
        let results = (first, second.map(|it| fitted("the second destination", it)).transpose()?);
        let Method { stages, variant, if_empty, of_empty_bag, .. } = self.method;
        // SAFETY: the destinations have a result for each line or bag, of a type that the method gives for the items.
        unsafe {
            if let Some(bags) = self.bags {
                let segments =
                    bags.read_segments(&mut call, counted::BAG_ROWS, self.src.nrows())?;
                let empty = if_empty.unwrap_or(of_empty_bag);
                let job =
                    BagReduction::new((self.source, segments), (stages, variant), results, empty);
                return call.run(|steps| job.plan(steps), || job.on_cpu());
            }
            if let Some(bits) = if_empty.filter(|_| self.count() == 0) {
                return fill_all(call, results, &bits.to_le_bytes()[..first.item_bytes as usize]);
            }
            let pass = Pass::first(self.source, (stages, variant), results);
            call.run(|steps| plan::reduce(steps, pass), || cpu::reduce(pass))
        }
    }
}

/// The results are outputs of the call, and the value is one of their items, which is a number.
unsafe fn fill_all(
    call: Call,
    (first, second): (Region, Option<Region>),
    value: &[u8],
) -> Result<()> {
    let all = || second.into_iter().chain([first]);
    let pattern = |dst| fill::plan::pattern(dst, value).expect("a number is aligned to its size");
    // SAFETY: both write only the results.
    unsafe {
        call.run(
            |steps| all().for_each(|dst| fill::plan::fill(steps, dst, pattern(dst))),
            || all().for_each(|dst| fill::cpu::fill(dst, value)),
        )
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
