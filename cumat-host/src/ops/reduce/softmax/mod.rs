//! Softmax and its logarithm.

mod bags;
mod cpu;
pub(crate) mod plan;

use bytemuck::Pod;
use cumat_kernels::lines::Lines;
use cumat_kernels::reduce::{LOG_SUM_EXP, Variant};

use super::own::Own;
use super::{Pass, Source};
use crate::base::number::Real;
use crate::base::{Axis, Region, Result, counted};
use crate::indices::{Bags, Over};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Output};

impl<T: Real, S: Storage> MatrixBase<T, S> {
    /// `exp(x)` over its sum in each row, each column, the whole, or each column of each [bag](Over), in a matrix
    /// of the same storage order.
    ///
    /// Nothing overflows on the way, and negative infinity gives 0. As in NumPy, a line is all NaN if it has a NaN
    /// or positive infinity, or only negative infinities. Halves are computed in `f32`, and results are
    /// batch-invariant as those of [`reduce`](Self::reduce) are.
    ///
    /// Over bags, a row that is in none gives 0.
    ///
    /// ```
    /// # use cumat::{Axis, Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (3, 1), &[900.0, f32::NEG_INFINITY, 900.0])?;
    /// assert_eq!(logits.softmax(Axis::Cols)?.to_vec()?, [0.5, 0.0, 0.5]);
    /// assert_eq!(logits.softmax(&Bags::from_slice(&device, &[0, 2, 3])?)?.to_vec()?, [1.0, 0.0, 1.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If bags [do not suit](Bags#checks) the rows, or the result does not fit in memory.
    #[doc(alias("edge_softmax", "segment_softmax"))]
    pub fn softmax<'a>(&self, over: impl Into<Over<'a>>) -> Result<Matrix<T>> {
        self.new_softmax("softmax", over.into(), false)
    }

    /// Like [`softmax`](Self::softmax), into `dst`. It is fastest if both have the same storage order.
    ///
    /// # Errors
    /// If the shapes or the devices differ, bags do not suit the rows, or there is no memory for scratch space: at most
    /// that of a reduction, and two floats for each result that a reduction would have.
    pub fn softmax_into<'a, U: Pod>(
        &self,
        over: impl Into<Over<'a>>,
        dst: &mut impl AsViewMut<U>,
    ) -> Result<()>
    where
        T: Real<U>,
    {
        self.normalise("softmax_into", over.into(), false, output(dst))
    }

    /// The logarithm of the [`softmax`](Self::softmax). It stays accurate where that would round to 0.
    ///
    /// ```
    /// # use cumat::{Axis, Device, Matrix};
    /// let logits = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 2), &[1.0f32, 501.0])?;
    /// assert_eq!(logits.log_softmax(Axis::Rows)?.to_vec()?, [-500.0, 0.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `softmax`.
    pub fn log_softmax<'a>(&self, over: impl Into<Over<'a>>) -> Result<Matrix<T>> {
        self.new_softmax("log_softmax", over.into(), true)
    }

    /// Like [`log_softmax`](Self::log_softmax), into `dst`.
    ///
    /// # Errors
    /// If the shapes or the devices differ, bags do not suit the rows, or there is no memory for scratch space: at most
    /// that of a reduction, and two floats for each result that a reduction would have.
    pub fn log_softmax_into<'a, U: Pod>(
        &self,
        over: impl Into<Over<'a>>,
        dst: &mut impl AsViewMut<U>,
    ) -> Result<()>
    where
        T: Real<U>,
    {
        self.normalise("log_softmax_into", over.into(), true, output(dst))
    }

    fn new_softmax(&self, operation: &'static str, over: Over, is_log: bool) -> Result<Matrix<T>> {
        over.bags.map_or(Ok(()), |it| it.check_end(operation, counted::BAG_ROWS, self.nrows()))?;
        // SAFETY: the matrix is returned only if every element has been written.
        let mut dst =
            unsafe { Matrix::unwritten(operation, self.stream(), self.order(), self.shape()) }?;
        self.normalise(operation, over, is_log, dst.output()).map(|()| dst)
    }

    /// `dst` has `T`s, or `f32`s if its items are wider.
    fn normalise(
        &self,
        operation: &'static str,
        Over { lines: axis, bags }: Over,
        is_log: bool,
        dst: Output,
    ) -> Result<()> {
        let (mut call, dst) = Call::writing(operation, dst);
        let source =
            Source { region: call.read(self.input())?, order: self.order(), items: T::TYPE, axis };
        Softmax { source, dst, is_log }.run(call, bags)
    }
}

pub(crate) struct Softmax {
    pub source: Source,
    pub dst: Region,
    pub is_log: bool,
}

impl Softmax {
    fn run<'a>(&self, mut call: Call<'a>, bags: Option<&'a Bags>) -> Result<()> {
        call.check_shape("the destination", self.source.region.shape(), self.dst)?;
        if let Some(bags) = bags {
            let segments = bags.read_segments(&mut call, counted::BAG_ROWS, self.dst.shape().0)?;
            // SAFETY: as below.
            return unsafe {
                call.run(|steps| bags::plan(steps, self, segments), || bags::on_cpu(self, segments))
            };
        }
        // SAFETY: the regions have one shape, and the source's type and their sizes name their items.
        unsafe { call.run(|steps| plan::softmax(steps, self), || cpu::softmax(self)) }
    }

    fn variant(&self) -> Variant {
        if self.is_log { Variant::LogSoftmax } else { Variant::Softmax }
    }

    fn widens(&self) -> bool {
        self.dst.item_bytes > self.source.region.item_bytes
    }

    /// The source and the destination, with the source's contiguous lines as their rows.
    fn lines(&self) -> [Region; 2] {
        [self.source.region, self.dst].map(|region| self.source.lines_of(region))
    }

    /// A row with the two numbers of each normaliser.
    fn normalisers_at(&self, address: u64) -> Region {
        let count = self.dst.rows * self.dst.cols / self.source.count();
        Region::dense(address, (count, 2), self.source.items.bytes().max(4))
    }

    /// The reduction that makes them.
    fn first_pass(&self, normalisers: Region) -> Pass<Own> {
        let column = |number: u64| normalisers.block(0..normalisers.rows, number..number + 1);
        Pass::first(self.source, (&LOG_SUM_EXP, self.variant()), (column(0), Some(column(1))))
    }

    /// Each item's normaliser, in the arrangement of [`Softmax::lines`].
    fn spread(&self, Region { address, row_stride, .. }: Region) -> Lines {
        let stride = if self.source.axis == Axis::All { 0 } else { row_stride };
        let (line_stride, item_stride) =
            if self.source.is_across() { (0, stride) } else { (stride, 0) };
        Lines { address, line_stride, item_stride }
    }
}
