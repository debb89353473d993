//! One result for each row, column or bag or for a whole matrix, and the softmax that is built on that.

mod bags;
pub(crate) mod cpu;
pub mod op;
mod own;
pub(crate) mod pass;
pub(crate) mod plan;
pub(crate) mod results;

pub(crate) mod segmented;
pub(crate) mod softmax;

use bags::BagReduction;
use bytemuck::Pod;
use cumat_kernels::reduce::Variant;
pub(crate) use pass::Pass;
use results::sealed::{Method, Results, Subject};
pub use results::{MeanAndVariance, ReduceInto, Reduction};

use crate::base::number::ElementType;
use crate::base::{Axis, Error, Order, Region, Result, Shape, counted};
use crate::indices::{Bags, Over};
use crate::matrix::MatrixBase;
use crate::matrix::storage::Storage;
use crate::ops::copy::fill;
use crate::runtime::{Call, Input, Output};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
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
    /// It also takes `&` an `#[operator]` [of your own](Self::reduce_from), for elements of any type.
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
        let subject @ Subject { operation, over, .. } = self.subject("reduce", over.into());
        op.check(subject)?;
        let order = if over.bags.is_some() { self.order() } else { Order::RowMajor };
        let layout = (order, result_shape(over, self.shape()));
        // SAFETY: a reduction writes every result, and its output has their type.
        unsafe {
            R::Output::build(operation, self.stream(), layout, &mut |dst| op.run(subject, dst))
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
        let subject = self.subject("reduce_into", over.into());
        op.check(subject)?;
        D::check(subject.operation, count(subject.over.lines, subject.src.region))?;
        // SAFETY: the destination has a type that the operator gives.
        unsafe { op.run(subject, dst.outputs()) }
    }

    fn subject<'a>(&'a self, operation: &'static str, over: Over<'a>) -> Subject<'a> {
        Subject { operation, src: self.input(), order: self.order(), over }
    }
}

/// How many items each result is of, but for bags.
fn count(axis: Axis, Region { rows, cols, .. }: Region) -> u64 {
    match axis {
        Axis::Rows => cols,
        Axis::Cols => rows,
        Axis::All => rows * cols,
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
        count(self.axis, self.region)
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

/// One of cumat's own reductions, which lacks only its destinations.
struct Request<'a> {
    operation: &'static str,
    src: Input<'a>,
    source: Source,
    bags: Option<&'a Bags>,
    method: Method,
}

impl<'a> Request<'a> {
    fn new(
        Subject { operation, src, order, over }: Subject<'a>,
        items: ElementType,
        method: Method,
    ) -> Self {
        let source = Source { region: src.region, order, items, axis: over.lines };
        Self { operation, src, source, bags: over.bags, method: method.fitted(items) }
    }

    fn over(&self) -> Over<'a> {
        Over { lines: self.source.axis, bags: self.bags }
    }

    fn count(&self) -> u64 {
        self.source.count()
    }

    fn result_shape(&self) -> Shape {
        result_shape(self.over(), self.src.shape())
    }

    fn check(&self) -> Result<()> {
        let ((rows, cols), results) = (self.src.shape(), self.result_shape());
        if let Some(bags) = self.bags {
            return bags.check_end(self.operation, counted::BAG_ROWS, rows);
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
        Ok(())
    }

    fn run(&self, (first, second): (Output, Option<Output>)) -> Result<()> {
        let (mut call, first) = Call::writing(self.operation, first);
        let second = second.map(|it| call.write(it)).transpose()?;
        call.read(self.src)?;
        let fitted = |what, dst| fitted(&call, what, (self.over(), self.src.shape()), dst);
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

/// That of the results of reducing a matrix of this shape.
pub(crate) fn result_shape(over: Over, (rows, cols): Shape) -> Shape {
    match over.lines {
        Axis::Rows => (rows, 1),
        Axis::Cols => (over.bags.map_or(1, Bags::len), cols),
        Axis::All => (1, 1),
    }
}

/// Checks a destination for those. Unless they are of bags, it may be a row or a column, and becomes a column.
pub(crate) fn fitted(
    call: &Call,
    what: &str,
    (over, src): (Over, Shape),
    dst: Region,
) -> Result<Region> {
    let (shape @ (rows, cols), is_list) = (result_shape(over, src), over.bags.is_none());
    let dst = dst.t_if(is_list && dst.shape() == (cols, rows));
    call.check_shape(what, shape, dst).map(|()| dst.t_if(is_list && cols != 1))
}
