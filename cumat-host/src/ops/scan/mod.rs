//! Scans, and the filter that is built like one.

pub(crate) mod bags;
pub(crate) mod cpu;
mod job;
mod operators;
pub(crate) mod plan;
mod prefix_sum;

pub(crate) mod filter;
pub(crate) mod nonzero;

use bytemuck::Pod;
pub(crate) use job::Job;
use job::Variant;
pub use operators::Scannable;
#[cfg(all(test, feature = "emulator"))]
pub(crate) use operators::sealed::Scanned;
pub(crate) use operators::sealed::Scans;
pub use prefix_sum::Summable;

use crate::base::number::Real;
use crate::base::{Axis, Error, Region, Result, Shape, counted};
use crate::indices::{Bags, Over, Segments};
use crate::matrix::storage::{Storage, StorageMut};
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Input, Output};

/// Which way a scan goes. It is inclusive and forward unless told otherwise, and an [`Axis`] converts to one.
///
/// | Sums of `[1, 2, 3]` | forward | [`reverse`](Self::reverse) |
/// |---|---|---|
/// | inclusive | `[1, 3, 6]` | `[6, 5, 3]` |
/// | [`exclusive`](Self::exclusive) | `[0, 1, 3]` | `[5, 3, 0]` |
///
/// [`Axis::All`] goes through the whole matrix row after row, and keeps its shape. Each operand must then be a
/// row, a column, or row-major with no gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    pub(crate) axis: Axis,
    pub(crate) exclusive: bool,
    reverse: bool,
}

impl Scan {
    /// Scans each row from left to right: NumPy's `axis=1`.
    pub const fn along_rows() -> Self {
        Self { axis: Axis::Rows, exclusive: false, reverse: false }
    }

    /// Scans each column from top to bottom: NumPy's `axis=0`.
    pub const fn down_cols() -> Self {
        Self { axis: Axis::Cols, ..Self::along_rows() }
    }

    /// Leaves each element out of its own result. This is the inclusive result, shifted by one; only products and
    /// recurrences of floats may round differently.
    #[must_use]
    pub const fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// Starts from the far end.
    #[must_use]
    pub const fn reverse(self) -> Self {
        Self { reverse: true, ..self }
    }

    /// Starts afresh in each bag. The bags cut each line of the scan, so those of [`down_cols`](Self::down_cols) are
    /// bags of rows. What lies before the first bag, or after the last, is scanned as one more.
    ///
    /// No mix of lengths is slow, and nothing passes from one bag to another. The same values and offsets give the
    /// same bits.
    ///
    /// ```
    /// use cumat::{Bags, Device, Matrix, Scan, op};
    ///
    /// let device = Device::cuda_or_cpu()?;
    /// let x = Matrix::from_slice(&device, (5, 1), &[1, 2, 3, 4, 5])?;
    /// let bags = Bags::from_slice(&device, &[0, 2, 5])?;
    /// assert_eq!(x.scan(&bags, op::Sum)?.to_vec()?, [1, 3, 3, 7, 12]);
    /// let after = Scan::down_cols().reverse().exclusive().within(&bags);
    /// assert_eq!(x.scan(after, op::Sum)?.to_vec()?, [2, 0, 9, 5, 0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    #[doc(alias("segmented_scan", "scan_by_key"))]
    #[must_use]
    pub const fn within(self, bags: &Bags) -> Over<'_, Self> {
        Over { lines: self, bags: Some(bags) }
    }

    /// What turns regions so that the rows of `model` are contiguous, if any of its lines are, and so that the scan
    /// goes forward. Also says whether it then goes along the rows, and not down them.
    pub(crate) fn lines(self, model: Region) -> (impl Fn(Region) -> Region + Copy, bool) {
        let is_down = self.axis == Axis::Cols;
        let scans = model.t_if(is_down);
        let is_along = scans.rows == 1 || scans.has_dense_rows();
        let turn = move |region: Region| match (region.t_if(is_down), is_along, self.reverse) {
            (scans, true, false) => scans,
            // Turning the rows around too keeps a dense matrix evenly spaced.
            (scans, true, true) => scans.flip_rows().t().flip_rows().t(),
            (scans, false, false) => scans.t(),
            (scans, false, true) => scans.t().flip_rows(),
        };
        (turn, is_along)
    }

    /// An operand as the scan takes it: for [`Axis::All`], as one row.
    fn arrange(self, operation: &'static str, operand: &str, region: Region) -> Result<Region> {
        let arranged = if self.axis == Axis::All { region.as_one_row() } else { Some(region) };
        arranged.ok_or_else(|| {
            let reason = format_args!(
                "Axis::All goes row after row, but {operand} is column-major or has gaps; \
                 use a row-major matrix with no gaps"
            );
            Error::layout(operation, reason)
        })
    }
}

impl From<Axis> for Scan {
    fn from(axis: Axis) -> Self {
        Self { axis, ..Self::along_rows() }
    }
}

impl From<Scan> for Over<'_, Scan> {
    fn from(scan: Scan) -> Self {
        Self { lines: scan, bags: None }
    }
}

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// The running sums, products, minima or maxima, in a matrix of the same type and storage order. It goes along an
    /// [`Axis`], as a [`Scan`] says, or [down the rows of each bag](Scan::within).
    ///
    /// | [`op`](crate::op) | NumPy's | An exclusive scan starts with |
    /// |---|---|---|
    /// | `Sum` | `cumsum`, with the guarantees of [`prefix_sum`](Self::prefix_sum) | 0 |
    /// | `Product` | `cumprod` | 1 |
    /// | `Min` | `minimum.accumulate` | Infinity, or the largest integer |
    /// | `Max` | `maximum.accumulate` | Negative infinity, or the smallest integer |
    ///
    /// It also takes `&` an `#[operator]` [of your own](Self::scan_from), for elements of any type.
    ///
    /// - A NaN spreads, through `Min` and `Max` too. For those, -0.0 is less than 0.0.
    /// - Integers wrap. `f16` and `bf16` are computed in `f32` and rounded once. To keep more bits, give
    ///   [`scan_into`](Self::scan_into) a [wider destination](Scannable).
    /// - The same values, shape and storage orders give the same bits on the same kind of device.
    /// - A product of floats never overflows or underflows on the way. So unlike NumPy's, it comes back from an
    ///   infinity or a zero that was only due to the range of its type.
    ///
    /// ```
    /// use cumat::{Axis, Device, Matrix, Scan, op};
    ///
    /// let x = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 3), &[2, 1, 3, 4, 6, 5])?;
    /// assert_eq!(x.scan(Axis::Rows, op::Max)?.to_vec()?, [2, 2, 3, 4, 6, 6]);
    /// assert_eq!(x.scan(Axis::All, op::Sum)?.to_vec()?, [2, 3, 6, 10, 16, 21]);
    /// assert_eq!(x.scan(Scan::down_cols().exclusive(), op::Product)?.to_vec()?, [1, 1, 1, 2, 1, 3]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the layout does not allow [`Axis::All`](Scan), bags [do not suit](Bags#checks) the lines, or the result does
    /// not fit in memory.
    #[doc(alias("cumsum", "cumprod", "cummax", "cummin", "accumulate"))]
    pub fn scan<'a, O>(&self, scan: impl Into<Over<'a, Scan>>, _operator: O) -> Result<Matrix<T>>
    where
        T: Scannable<O>,
    {
        let scan = scan.into();
        // SAFETY: both have `T`s, and a scan writes every element.
        unsafe {
            self.build_scan("scan", scan, None, |dst| {
                <T as Scans<O, T>>::run("scan", scan, self.input(), dst)
            })
        }
    }

    /// Like [`scan`](Self::scan), into `dst`, whose type may be [wider](Scannable). It is fastest if both have the
    /// same storage order.
    ///
    /// ```
    /// use cumat::{Axis, Device, Matrix, op};
    ///
    /// let device = Device::cuda_or_cpu()?;
    /// let bytes = Matrix::from_slice(&device, (1, 3), &[200u8, 200, 200])?;
    /// let mut sums = Matrix::<u64>::zeros(&device, (1, 3))?;
    /// bytes.scan_into(Axis::Rows, op::Sum, &mut sums)?;
    /// assert_eq!(sums.to_vec()?, [200, 400, 600]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes or the devices differ, or a layout does not allow [`Axis::All`](Scan).
    pub fn scan_into<'a, O, U: Pod>(
        &self,
        scan: impl Into<Over<'a, Scan>>,
        _operator: O,
        dst: &mut impl AsViewMut<U>,
    ) -> Result<()>
    where
        T: Scannable<O, U>,
    {
        // SAFETY: the operands have these types.
        unsafe { <T as Scans<O, U>>::run("scan_into", scan.into(), self.input(), output(dst)) }
    }

    /// Each `h` of the recurrence `h = a * h + b`, which starts from zero. This matrix is `b`.
    ///
    /// That gives discounted returns, moving averages and the states of a diagonal state-space model. An exclusive
    /// scan gives the `h` before each step.
    ///
    /// - `f16` and `bf16` are computed in `f32` and rounded once.
    /// - An `a` of zero starts afresh. As in a plain loop, it does not clear a NaN or an infinity.
    /// - An `a` that is not finite makes its `h` and all later ones NaN. An `h` that follows an infinite one may be
    ///   NaN too.
    /// - An `h` of zero stays zero while `b` is, however large the product of the `a`s grows. Otherwise a
    ///   product that grows magnifies rounding errors, and on a GPU may overflow where a plain loop's `h` does not.
    /// - The same values, shape and storage orders give the same bits on the same kind of device.
    ///
    /// ```
    /// use cumat::{Device, Matrix, Scan};
    ///
    /// let device = Device::cuda_or_cpu()?;
    /// let rewards = Matrix::from_slice(&device, (1, 4), &[1.0f32, 2.0, 4.0, 8.0])?;
    /// // An episode ends with the second step.
    /// let discounts = Matrix::from_slice(&device, (1, 4), &[0.5, 0.0, 0.5, 0.5])?;
    /// let returns = rewards.recurrence(Scan::along_rows().reverse(), &discounts)?;
    /// assert_eq!(returns.to_vec()?, [2.0, 2.0, 8.0, 8.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes or the devices differ, a layout does not allow [`Axis::All`](Scan), or the result does not fit
    /// in memory.
    #[doc(alias("discounted_cumsum", "lfilter", "associative_scan", "selective_scan"))]
    pub fn recurrence<'a>(
        &self,
        scan: impl Into<Over<'a, Scan>>,
        a: &impl AsView<T>,
    ) -> Result<Matrix<T>>
    where
        T: Real,
    {
        self.new_scan(
            "recurrence",
            operators::recurrence::<T, T>(),
            scan.into(),
            Some(a.as_view().into_input()),
        )
    }

    /// Like [`recurrence`](Self::recurrence), into `dst`, which may have `f32`s for halves. It is fastest if all
    /// three have the same storage order; otherwise `a` may be copied to scratch memory.
    ///
    /// # Errors
    /// If the shapes or the devices differ, or a layout does not allow [`Axis::All`](Scan).
    pub fn recurrence_into<'a, U: Pod>(
        &self,
        scan: impl Into<Over<'a, Scan>>,
        a: &impl AsView<T>,
        dst: &mut impl AsViewMut<U>,
    ) -> Result<()>
    where
        T: Real<U>,
    {
        let factors = Some(a.as_view().into_input());
        run(
            "recurrence_into",
            operators::recurrence::<T, U>(),
            scan.into(),
            self.input(),
            factors,
            output(dst),
        )
    }

    /// `variant` gives `U`s.
    fn new_scan<U: Pod>(
        &self,
        operation: &'static str,
        variant: Variant,
        scan: Over<Scan>,
        factors: Option<Input>,
    ) -> Result<Matrix<U>> {
        // SAFETY: a scan writes every element.
        unsafe {
            self.build_scan(operation, scan, factors, |dst| {
                run(operation, variant, scan, self.input(), factors, dst)
            })
        }
    }

    /// # Safety
    /// `write` writes every element, or fails.
    unsafe fn build_scan<U: Pod>(
        &self,
        operation: &'static str,
        scan: Over<Scan>,
        factors: Option<Input>,
        write: impl FnOnce(Output) -> Result<()>,
    ) -> Result<Matrix<U>> {
        read(&mut Call::on(operation, self.stream()), scan, self.input(), factors)?;
        // SAFETY: the matrix is returned only if the scan has written every element.
        let mut dst =
            unsafe { Matrix::unwritten(operation, self.stream(), self.order(), self.shape()) }?;
        write(dst.output()).map(|()| dst)
    }
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Like [`scan`](Self::scan), over the elements themselves.
    ///
    /// # Errors
    /// If the layout does not allow [`Axis::All`](Scan), or there is no memory for the scratch space.
    pub fn scan_in_place<'a, O>(
        &mut self,
        scan: impl Into<Over<'a, Scan>>,
        _operator: O,
    ) -> Result<()>
    where
        T: Scannable<O>,
    {
        let both = self.output();
        // SAFETY: it has `T`s.
        unsafe { <T as Scans<O, T>>::run("scan_in_place", scan.into(), *both, both) }
    }
}

/// Declares and checks the inputs.
fn read<'a>(
    call: &mut Call<'a>,
    over @ Over { lines: scan, .. }: Over<'a, Scan>,
    src: Input<'a>,
    factors: Option<Input<'a>>,
) -> Result<(Region, Option<Region>, Option<Segments>)> {
    let src = call.read(src)?;
    let factors = factors.map(|factors| {
        let factors = call.read(factors)?;
        call.check_shape("the factors", src.shape(), factors)?;
        scan.arrange(call.operation, "the matrix of factors", factors)
    });
    let (src, factors) = (scan.arrange(call.operation, "the source", src)?, factors.transpose()?);
    Ok((src, factors, read_bags(call, over, src.shape())?))
}

/// Declares and checks the bags of a scan, if it has any. With `Axis::All`, the shape is one row.
pub(crate) fn read_bags<'a>(
    call: &mut Call<'a>,
    over: Over<'a, Scan>,
    (rows, cols): Shape,
) -> Result<Option<Segments>> {
    let (what, len) = match over.lines.axis {
        Axis::Cols => (counted::BAG_ROWS, rows),
        _ => (counted::BAG_ELEMENTS, cols),
    };
    over.bags.map(|bags| bags.read_segments(call, what, len)).transpose()
}

/// `variant` is for the operands' types, and is a recurrence only if there are `factors`. `dst` may be `src` itself.
fn run(
    operation: &'static str,
    variant: Variant,
    over: Over<Scan>,
    src: Input,
    factors: Option<Input>,
    dst: Output,
) -> Result<()> {
    let ((mut call, dst), shape) = (Call::writing(operation, dst), src.region.shape());
    let (scan, (src, factors, segments)) = (over.lines, read(&mut call, over, src, factors)?);
    call.check_shape("the destination", shape, dst)?;
    let job =
        Job { variant, scan, src, factors, dst: scan.arrange(operation, "the destination", dst)? };
    // SAFETY: the regions have one shape, and each caller takes the variant from their types.
    unsafe {
        match segments {
            None => call.run(|steps| plan::run(steps, job), || cpu::run(job)),
            Some(it) => call.run(|steps| bags::plan(steps, job, it), || bags::on_cpu(job, it)),
        }
    }
}
