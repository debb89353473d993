//! The gradient of a gather or a pooled gather: adding it to a table, or summing it by row.

mod by_key;
mod cpu;
mod plan;
mod update;
mod winners;

pub use by_key::KeySums;
use bytemuck::Pod;
use cumat_kernels::index::Index;
use cumat_kernels::random::States;
use cumat_kernels::scatter_add::Old;
use cumat_kernels::scatter_add::rounding::Rounding;
pub use update::Update;

use self::winners::Winners;
use super::pool::{Pool, Pooled, Pooling};
use super::scatter_add::job::{Combine, Scatter};
use crate::base::limits::MAX_ADDED_ROWS;
use crate::base::number::{ElementType, Real};
use crate::base::{Error, IntegerKind, Region, Result, check_limit};
use crate::indices::{AsIndices, Bags, IndexSource, IntegerIndex};
use crate::matrix::storage::StorageMut;
use crate::matrix::{MatrixBase, View};
use crate::ops::rows::hot_rows::TableMut;
use crate::ops::rows::row_copy::IndexedRows;
use crate::ops::rows::table::table_methods;
use crate::ops::scan::Summable;
use crate::runtime::{Call, Input, Output, Steps};

/// The gradient of a lookup's result, and so of the table's rows that the lookup read.
///
/// [`add_gradient`](MatrixBase::add_gradient) adds it to the table, which is a step of SGD.
/// [`sum_by_key`](Self::sum_by_key) gives each row's total, for any other optimiser. Both take the
/// indices of the lookup, and neither makes a temporary with a row for each.
#[doc(alias("embedding_bag_backward", "embedding_backward"))]
#[derive(Clone, Copy, Debug)]
pub struct Gradient<'a, T: Summable> {
    rows: View<'a, T>,
    pooling: Option<(&'a Bags, Pool<'a, T::Accumulator>)>,
    winners: Option<Winners<Input<'a>>>,
}

impl<'a, T: Summable> Gradient<'a, T> {
    /// That of [`gather_rows`](MatrixBase::gather_rows), with a row for each index.
    pub fn of_gather(rows: impl Into<View<'a, T>>) -> Self {
        Self { rows: rows.into(), pooling: None, winners: None }
    }

    /// That of [`gather_rows_pooled`](MatrixBase::gather_rows_pooled), with a row for each bag. Each
    /// index gets its bag's row, times its weight, and for a mean divided by its bag's count. An index in
    /// no bag is skipped. For [`Pool::max`], use [`of_max`](Self::of_max).
    pub fn of_pooled(
        rows: impl Into<View<'a, T>>,
        bags: &'a Bags,
        pool: Pool<'a, T::Accumulator>,
    ) -> Self {
        Self { rows: rows.into(), pooling: Some((bags, pool)), winners: None }
    }

    /// That of [`gather_rows_max`](MatrixBase::gather_rows_max), with a row for each bag. Each element goes only to
    /// the index at its place in `positions`, which that call has given. So the first of equal maxima gets it all.
    ///
    /// A position that is neither in its bag nor -1 is a [late error](Error#late-errors). It takes scratch memory
    /// for two [accumulators](Summable::Accumulator) for each element of `rows`.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Gradient, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut table = Matrix::from_slice(&device, (2, 2), &[5.0f32, 1.0, 5.0, 2.0])?;
    /// let (indices, bags) = ([0, 1], Bags::uniform(&device, 1, 2)?);
    /// let max = table.gather_rows_max::<i32>(&indices, &bags)?;
    /// let of_maxima = Matrix::from_slice(&device, (1, 2), &[1.0f32, 1.0])?;
    /// table.add_gradient(&indices, Gradient::of_max(&of_maxima, &bags, &max.positions), -1.0)?;
    /// assert_eq!(table.to_vec()?, [4.0, 1.0, 5.0, 1.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    pub fn of_max<I: IntegerIndex>(
        rows: impl Into<View<'a, T>>,
        bags: &'a Bags,
        positions: impl Into<View<'a, I>>,
    ) -> Self
    where
        T: Real,
    {
        let kind = IntegerKind { bytes: size_of::<I>() as u8, signed: I::SIGNED };
        let winners = Some(Winners { positions: positions.into().into_input(), kind });
        Self { winners, ..Self::of_pooled(rows, bags, Pool::max()) }
    }

    pub(crate) fn terms(self) -> Terms<'a> {
        let pooling = self.pooling.map(|(bags, pool)| Pooling::new(bags, pool));
        Terms {
            items: T::TYPE,
            rows: self.rows.into_input(),
            pooling,
            winners: self.winners,
            state: None,
        }
    }
}

table_methods!(
    impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
        /// Adds `scale` times the gradient of a lookup by `indices` to this table. With minus the learning
        /// rate as the scale, this is a step of sparse SGD. An `f32` table also takes `f16` and `bf16`
        /// gradients.
        ///
        /// Sums are made as in [`scatter_add_rows`](Self::scatter_add_rows). Pooling takes up to 20 more bytes
        /// of scratch memory for each index. A table of `f16` or `bf16` loses small steps, unless the gradient is
        /// [rounded stochastically](Gradient::rounded_stochastically).
        ///
        /// ```
        /// # use cumat::{Bags, Device, Gradient, Matrix, Pool, bf16};
        /// # let device = Device::cuda_or_cpu()?;
        /// let mut table = Matrix::from_slice(&device, (3, 1), &[10.0f32, 20.0, 30.0])?;
        /// let (indices, bags) = ([0, 2, 2], Bags::from_slice(&device, &[0, 2, 3])?);
        /// let of_means = Matrix::from_slice(&device, (2, 1), &[4.0, 1.0].map(bf16::from_f32))?;
        /// table.add_gradient(&indices, Gradient::of_pooled(&of_means, &bags, Pool::mean()), -1.0)?;
        /// assert_eq!(table.to_vec()?, [8.0, 20.0, 27.0]);
        /// # Ok::<(), cumat::Error>(())
        /// ```
        ///
        /// # Errors
        /// If the gradient has the wrong shape, there are more than 2^31 indices or bags, there is no memory
        /// for the scratch, or the lookup would fail. If it is rounded stochastically, also if the table is of
        /// another type, or the state is not 1 x 2.
        #[doc(alias("embedding_backward", "embedding_bag_backward"))]
        pub fn add_gradient<'a, G: Summable + Summable<T>>(
            &mut self,
            indices: &(impl AsIndices + ?Sized),
            gradient: impl Into<Update<'a, G>>,
            scale: <G as Summable>::Accumulator,
        ) -> Result<()> {
            let Update { gradient, state } = gradient.into();
            self.change_table(operation!("add_gradient"), |operation, table| {
                Terms { state, ..gradient.terms() }.add_to(
                    operation,
                    table,
                    IndexSource::of(indices),
                    scale,
                )
            })
        }
    }
);

/// A [`Gradient`] without its type, which `items` names.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    items: ElementType,
    rows: Input<'a>,
    pooling: Option<Pooling<'a>>,
    winners: Option<Winners<Input<'a>>>,
    /// The generator, if the results are rounded stochastically.
    state: Option<Output<'a>>,
}

/// Terms and their keys, as plans see them.
#[derive(Clone, Copy)]
struct Keyed {
    items: ElementType,
    src: Region,
    pooled: Option<Pooled>,
    winners: Option<Winners<Region>>,
    states: Option<States>,
    keys: Index,
    /// The positions that count. It is zero if there are no bags.
    len: u32,
}

impl Keyed {
    /// The type of its sums and weights, in the set `words`.
    fn accumulator(&self) -> ElementType {
        if self.items.bytes() == 2 { ElementType::F32 } else { self.items.summed_as() }
    }

    fn scatter(&self, combine: Combine, dst: Region, old: Old) -> Scatter {
        let (Self { items, src, .. }, rounding) = (*self, Rounding::NEAREST);
        Scatter { items, has_winners: false, combine, src, dst, old, rounding }
    }
}

impl<'a> Terms<'a> {
    /// A row for each index.
    pub fn of_rows(items: ElementType, rows: Input<'a>) -> Self {
        Self { items, rows, pooling: None, winners: None, state: None }
    }

    /// Checks them against their indices and a number of columns, and makes them inputs of `call`. The
    /// keys are left to the caller.
    fn read_in(self, call: &mut Call<'a>, indices: IndexSource, cols: usize) -> Result<Keyed> {
        let (Self { items, rows, pooling, winners, .. }, len) = (self, indices.len());
        let (src, src_rows) = (call.read(rows)?, pooling.map_or(len, |it| it.bags.len()));
        call.check_shape("the source", (src_rows, cols), src)?;
        check_limit(call.operation, "indices", MAX_ADDED_ROWS, len)?;
        check_limit(call.operation, "bags", MAX_ADDED_ROWS, src_rows)?;
        let pooled = pooling.map(|it| it.read_in(call, items, indices)).transpose()?;
        if pooling.is_some_and(|it| it.is_max()) && winners.is_none() {
            let reason = "the gradient of a maximum needs its positions; use `gather_rows_max` and `Gradient::of_max`";
            return Err(Error::InvalidOption { operation: call.operation, reason: reason.into() });
        }
        let winners = winners.map(|it| it.read_in(call, src.shape())).transpose()?;
        let len = if src_rows == 0 { 0 } else { len as u32 };
        Ok(Keyed { items, src, pooled, winners, states: None, keys: Index::IDENTITY, len })
    }

    /// The table has their items, or `f32`s if its own are wider. `scale` is their accumulator.
    pub fn add_to<A: Pod>(
        self,
        operation: &'static str,
        table: TableMut<'a>,
        indices: IndexSource,
        scale: A,
    ) -> Result<()> {
        self.combine_with(operation, table, indices, Combine::add(scale))
    }

    /// The table has their items, or for a sum `f32`s if its own are wider.
    pub fn combine_with(
        self,
        operation: &'static str,
        table: TableMut<'a>,
        indices: IndexSource,
        combine: Combine,
    ) -> Result<()> {
        let (rows, cols) = table.rows.shape();
        let (mut call, dst, cache) = table.call(operation)?;
        let keyed = self.read_in(&mut call, indices, cols)?;
        let states = self.state.map(|it| update::declare(&mut call, it, dst)).transpose()?;
        let indices = indices.check(&call, rows)?;
        if keyed.len == 0 {
            return call.check_bounds();
        }
        let keyed = Keyed { keys: indices.read_in(&mut call)?, states, ..keyed };
        if dst.is_empty() {
            return call.check_bounds();
        }
        let plan = |steps: &mut Steps| {
            steps.scope(|steps| plan::combine(steps, &keyed, combine, dst));
            // Adding to the copies too could round differently.
            let added = IndexedRows::new(dst, keyed.keys);
            cache.inspect(|cache| cache.refresh(steps, added, keyed.keys, keyed.len.into()));
        };
        // SAFETY: the source has a row for each key or bag, and grouping leaves out the keys that are no
        // row.
        unsafe { call.run(plan, || cpu::combine(&keyed, combine, dst)) }
    }
}
