//! Pooled gather: the sum, the mean or the maximum of each bag of rows.

mod cpu;
mod max;
pub(crate) mod plan;
mod quantised;

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::bags::Problem;
use cumat_kernels::index::Index;
use cumat_kernels::integers::Integers;
use cumat_kernels::pool::quantised::{QuantisedOperands, QuantisedPooler};
use cumat_kernels::pool::{self as kernels, Operands, Pooler};
use cumat_kernels::ragged::Offsets;

use crate::base::number::ElementType;
use crate::base::{Error, Region, Result, Shape, check_len, counted};
use crate::indices::{AsIndices, Bags, IndexSource, Segments};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, View, output};
use crate::ops::rows::gather::Table;
use crate::ops::rows::hot_rows::HotRows;
use crate::ops::rows::quantised::encoding::{Encoded, Encoding};
use crate::ops::rows::table::table_methods;
use crate::ops::scan::Summable;
use crate::runtime::{Call, Destination, Input};

/// How the rows of a bag become one. `W` is the [accumulator](Summable::Accumulator) of the table.
#[derive(Clone, Copy, Debug)]
pub struct Pool<'a, W: Pod> {
    kind: Kind,
    weights: Option<View<'a, W>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Sum,
    Mean,
    Max,
}

impl<'a, W: Pod> Pool<'a, W> {
    /// Their sum.
    pub const fn sum() -> Self {
        Self { kind: Kind::Sum, weights: None }
    }

    /// Their sum, divided by their number. It is for floats only. [`Lenient`](crate::Lenient) indices that
    /// are out of range do not count, and a bag of nothing but those gives zeros.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Lenient, Matrix, Pool};
    /// # let device = Device::cuda_or_cpu()?;
    /// let table = Matrix::from_slice(&device, (2, 1), &[2.0f32, 4.0])?;
    /// let tokens = Matrix::from_slice(&device, (1, 4), &[0, 1, -1, -1])?;
    /// let (tokens, bags) = (Lenient::new(&tokens)?, Bags::from_slice(&device, &[0, 4])?);
    /// assert_eq!(table.gather_rows_pooled(&tokens, &bags, Pool::mean())?.to_vec()?, [3.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    pub const fn mean() -> Self {
        Self { kind: Kind::Mean, ..Self::sum() }
    }

    /// Their largest element in each column. A NaN spreads. It takes no weights.
    ///
    /// [`gather_rows_max`](MatrixBase::gather_rows_max) also gives the positions, which its
    /// [gradient](crate::Gradient::of_max) needs.
    pub const fn max() -> Self {
        Self { kind: Kind::Max, ..Self::sum() }
    }

    /// Multiplies each row by a weight first. They are a row or a column, with one for each index.
    #[must_use]
    pub fn weighted(self, weights: impl Into<View<'a, W>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }
}

table_methods!(
    impl<T: Summable, S: Storage> MatrixBase<T, S> {
        /// A row-major matrix whose row `i` pools the rows that the indices in bag `i` name: an
        /// *embedding bag*. An empty bag gives zeros, and a [`Lenient`](crate::Lenient) index that is out
        /// of range is left out. Bags [from the device](Bags#checks) may end before the indices do.
        ///
        /// Rows are summed in a fixed order, so the same input gives the same bits on the same kind of
        /// device. `f16` and `bf16` are summed in `f32` and rounded once.
        ///
        /// ```
        /// # use cumat::{Bags, Device, Matrix, Pool};
        /// # let device = Device::cuda_or_cpu()?;
        /// let table = Matrix::from_slice(&device, (3, 1), &[1.0f32, 2.0, 4.0])?;
        /// let (indices, bags) = ([0, 2, 1], Bags::from_slice(&device, &[0, 2, 2, 3])?);
        /// assert_eq!(table.gather_rows_pooled(&indices, &bags, Pool::mean())?.to_vec()?, [2.5, 0.0, 2.0]);
        ///
        /// let weights = Matrix::from_slice(&device, (1, 3), &[10.0, 1.0, -1.0])?;
        /// let sums = table.gather_rows_pooled(&indices, &bags, Pool::sum().weighted(&weights))?;
        /// assert_eq!(sums.to_vec()?, [14.0, 0.0, -2.0]);
        /// # Ok::<(), cumat::Error>(())
        /// ```
        ///
        /// # Errors
        /// If an index is out of range, the bags [do not suit](Bags#checks) the indices, there is not
        /// a weight for each, devices differ, a mean is of integers, a maximum has weights, or the result does not fit in
        /// memory.
        #[doc(alias("embedding_bag", "EmbeddingBag", "segment_sum", "segment_mean"))]
        pub fn gather_rows_pooled(
            &self,
            indices: &(impl AsIndices + ?Sized),
            bags: &Bags,
            pool: Pool<'_, T::Accumulator>,
        ) -> Result<Matrix<T>> {
            Pooling::new(bags, pool).gather_new(
                operation!("gather_rows_pooled"),
                T::TYPE,
                self.as_table(),
                IndexSource::of(indices),
            )
        }

        /// Like [`gather_rows_pooled`](Self::gather_rows_pooled), into `dst`.
        ///
        /// # Errors
        /// If `dst` has the wrong shape, or as for `gather_rows_pooled`.
        pub fn gather_rows_pooled_into(
            &self,
            indices: &(impl AsIndices + ?Sized),
            bags: &Bags,
            pool: Pool<'_, T::Accumulator>,
            dst: &mut impl AsViewMut<T>,
        ) -> Result<()> {
            let (table, indices) = (self.as_table(), IndexSource::of(indices));
            Pooling::new(bags, pool).gather(
                operation!("gather_rows_pooled_into"),
                T::TYPE,
                table,
                indices,
                output(dst).into(),
            )
        }

        /// Like [`gather_rows_pooled`](Self::gather_rows_pooled), with another type of result: `f32` for a
        /// table of `f16` or `bf16`.
        ///
        /// ```
        /// # use cumat::{Bags, Device, Matrix, Pool, bf16};
        /// # let device = Device::cuda_or_cpu()?;
        /// let table = Matrix::from_slice(&device, (2, 1), &[256.0, 1.0].map(bf16::from_f32))?;
        /// let sums = table.gather_rows_pooled_as::<f32>(&[0, 1], &Bags::uniform(&device, 1, 2)?, Pool::sum())?;
        /// assert_eq!(sums.to_vec()?, [257.0]);
        /// # Ok::<(), cumat::Error>(())
        /// ```
        ///
        /// # Errors
        /// As for `gather_rows_pooled`.
        pub fn gather_rows_pooled_as<U: Pod>(
            &self,
            indices: &(impl AsIndices + ?Sized),
            bags: &Bags,
            pool: Pool<'_, <T as Summable>::Accumulator>,
        ) -> Result<Matrix<U>>
        where
            T: Summable<U>,
        {
            Pooling::new(bags, pool).gather_new(
                operation!("gather_rows_pooled_as"),
                T::TYPE,
                self.as_table(),
                IndexSource::of(indices),
            )
        }

        /// Like [`gather_rows_pooled_as`](Self::gather_rows_pooled_as), into `dst`.
        ///
        /// # Errors
        /// If `dst` has the wrong shape, or as for `gather_rows_pooled`.
        pub fn gather_rows_pooled_as_into<U: Pod>(
            &self,
            indices: &(impl AsIndices + ?Sized),
            bags: &Bags,
            pool: Pool<'_, <T as Summable>::Accumulator>,
            dst: &mut impl AsViewMut<U>,
        ) -> Result<()>
        where
            T: Summable<U>,
        {
            let (table, indices) = (self.as_table(), IndexSource::of(indices));
            Pooling::new(bags, pool).gather(
                operation!("gather_rows_pooled_as_into"),
                T::TYPE,
                table,
                indices,
                output(dst).into(),
            )
        }
    }
);

/// Bags and a [`Pool`], without its type.
#[derive(Clone, Copy)]
pub(crate) struct Pooling<'a> {
    pub bags: &'a Bags,
    kind: Kind,
    weights: Option<Input<'a>>,
    /// That of the table, if it is quantised.
    encoding: Option<Encoding<'a>>,
}

/// What becomes of a bag's rows.
#[derive(Clone, Copy)]
pub(crate) enum Finish {
    Sum,
    /// Their sum is divided by the number of members in range, which only padding makes fewer than the positions.
    Mean {
        has_padding: bool,
    },
    Max,
}

/// A [`Pooling`] as plans see it.
#[derive(Clone, Copy)]
pub(crate) struct Pooled {
    pub offsets: Offsets,
    /// No bag is longer, as far as the host knows.
    pub longest: u64,
    pub finish: Finish,
    /// A row with a sum for each position.
    pub weights: Option<Region>,
}

impl<'a> Pooling<'a> {
    pub fn new<W: Pod>(bags: &'a Bags, Pool { kind, weights }: Pool<'a, W>) -> Self {
        Self { bags, kind, weights: weights.map(View::into_input), encoding: None }
    }

    pub fn is_max(&self) -> bool {
        self.kind == Kind::Max
    }

    /// Checks it against rows of `items` and their indices, and makes it an input of `call`.
    pub fn read_in(
        self,
        call: &mut Call<'a>,
        items: ElementType,
        indices: IndexSource,
    ) -> Result<Pooled> {
        let (operation, len) = (call.operation, indices.len());
        let refusal = match self.kind {
            Kind::Mean if !items.is_float() => {
                Some("a mean needs floats; use `Pool::sum` for integers")
            }
            Kind::Max if self.weights.is_some() => {
                Some("a maximum takes no weights; leave them out")
            }
            _ => None,
        };
        if let Some(reason) = refusal {
            return Err(Error::InvalidOption { operation, reason: reason.into() });
        }
        let Segments { offsets, longest } =
            self.bags.read_segments(call, counted::BAG_INDICES, len)?;
        let weights =
            self.weights.map(|it| call.read(it.into_row(operation, "weights")?)).transpose()?;
        weights
            .map_or(Ok(()), |weights| check_len(operation, "weights", len, weights.shape().1))?;
        let finish = match self.kind {
            Kind::Sum => Finish::Sum,
            Kind::Mean => Finish::Mean { has_padding: indices.is_lenient() },
            Kind::Max => Finish::Max,
        };
        Ok(Pooled { offsets, longest, finish, weights })
    }

    /// That of the result.
    fn shape(&self, table: Table) -> Shape {
        let cols = table.rows.ncols();
        (self.bags.len(), self.encoding.map_or(cols, |it| it.ncols(cols)))
    }

    /// Like [`Pooling::gather`], into a new matrix.
    pub fn gather_new<U: Pod>(
        self,
        operation: &'static str,
        items: ElementType,
        table: Table,
        indices: IndexSource,
    ) -> Result<Matrix<U>> {
        let shape = self.shape(table);
        let write = &mut |dst: Destination| self.gather(operation, items, table, indices, dst);
        // SAFETY: pooling writes every element.
        unsafe { Matrix::build_late(operation, table.rows.stream, shape, write) }
    }

    /// The table has `items`, and `dst` has too, or `f32`s if its items are wider. Of a quantised table, only `dst` has them.
    pub fn gather(
        self,
        operation: &'static str,
        items: ElementType,
        table: Table,
        indices: IndexSource,
        dst: Destination,
    ) -> Result<()> {
        self.gather_with(operation, items, table, indices, (dst, None))
    }

    /// The same, and for a maximum its positions.
    fn gather_with(
        self,
        operation: &'static str,
        items: ElementType,
        table: Table,
        indices: IndexSource,
        (dst, positions): (Destination, Option<Destination>),
    ) -> Result<()> {
        let mut call = Call::on(operation, dst.stream);
        let src = call.read(table.rows)?;
        dst.check_shape(operation, self.shape(table))?;
        let encoded = self.encoding.map(|it| it.read_in(&mut call, src)).transpose()?;
        let pooled = self.read_in(&mut call, items, indices)?;
        let has_padding = indices.is_lenient();
        let indices = indices.check(&call, table.rows.nrows())?;
        let cache = HotRows::read_in(table.hot, &mut call)?;
        let dst = call.write(dst.open()?)?;
        let positions = positions.map(|it| call.write(it.open()?)).transpose()?;
        positions.map_or(Ok(()), |it| call.check_shape("the positions", dst.shape(), it))?;
        let members = indices.read_in(&mut call)?;
        let job = Job { items, src, encoded, members, has_padding, pooled, dst, positions };
        // SAFETY: both cut the bags at the end of the indices, each of which has a weight, and each bag
        // has a row of `dst` and of any positions.
        unsafe { call.run(|steps| plan::pool(steps, &job, cache), || cpu::pool(&job)) }
    }
}

/// The operands of a pooled gather. `dst` is not empty when it runs.
pub(crate) struct Job {
    /// The type of the table. The destination has it too, or `f32`s if its items are wider.
    pub items: ElementType,
    pub src: Region,
    /// The whole table, if `src` has only its codes. `items` is then the type of the destination.
    pub encoded: Option<Encoded>,
    pub members: Index,
    /// Whether some may be out of range.
    pub has_padding: bool,
    pub pooled: Pooled,
    pub dst: Region,
    /// Those of the maxima, if they are wanted.
    pub positions: Option<Region>,
}

impl Job {
    fn widens(&self) -> bool {
        self.src.item_bytes < self.dst.item_bytes
    }

    fn pooler(&self) -> &'static Pooler {
        let poolers = match self.pooled.finish {
            Finish::Max => &kernels::max::MAXIMA,
            _ if self.widens() => &kernels::WIDE_SUMS,
            _ => &kernels::SUMS,
        };
        &poolers[self.items.summed_as()]
    }

    fn quantised_pooler(&self, table: &Encoded) -> &'static QuantisedPooler {
        match self.pooled.finish {
            Finish::Max => &kernels::quantised::MAXIMA[table.format],
            _ => &kernels::quantised::SUMS[table.format],
        }
    }

    /// Whether a result depends on how many of a bag's members are in range, and its length does not tell.
    fn counts_members(&self) -> bool {
        match self.pooled.finish {
            Finish::Sum => false,
            Finish::Mean { has_padding } => has_padding,
            Finish::Max => self.has_padding && self.encoded.is_some(),
        }
    }

    fn quantised_operands(&self, table: &Encoded, pool: Operands) -> QuantisedOperands {
        QuantisedOperands { pool, source: table.source(), result: self.items as u64 }
    }

    fn problem(&self) -> Problem {
        let Pooled { offsets, longest, .. } = self.pooled;
        Problem {
            offsets,
            items: self.encoded.map_or(self.dst.cols, |it| it.columns().items()),
            is_column_major: false,
            longest,
            is_reversed: false,
        }
    }

    /// With every position counted, and nothing to check.
    fn operands(&self) -> Operands {
        let is_signed = self.items != self.items.summed_as();
        Operands {
            src: self.src.as_lines(),
            members: self.members,
            weights: Region::lines_if_any(self.pooled.weights),
            counted: Index::IDENTITY,
            is_mean: matches!(self.pooled.finish, Finish::Mean { .. }).into(),
            dst: self.dst.as_lines(),
            positions: Integers {
                lines: Region::lines_if_any(self.positions),
                width: self.positions.map_or(0, |it| it.item_bytes),
            },
            flip: u64::from(is_signed) << (8 * self.items.bytes() - 1),
            widens: self.widens().into(),
            checks: Zeroable::zeroed(),
        }
    }
}
