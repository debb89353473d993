//! Dispatch of tokens to their experts: a group-by that moves rows too.

mod blocks;
mod cpu;
pub(crate) mod plan;
mod quantised;

use blocks::Rounding;
pub use blocks::{Blocks, Shares};
use bytemuck::Pod;
pub use quantised::Dispatched;
use quantised::sealed::Fill;
use quantised::{Quantising, Target};

use crate::base::{Error, Order, Region, Result, check_len, check_shape, ids};
use crate::indices::{Bags, Extent, IntegerIndex, last_offset_bound};
use crate::matrix::storage::Storage;
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, input, output};
use crate::ops::rows::hot_rows::TableMut;
use crate::ops::rows::quantised::encode;
use crate::ops::sort::group_by::{GroupBy, Grouped, Keys};
use crate::runtime::{Bound, Input, Output};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// Copies each row, a *token*, to each of its experts. It does not wait.
    ///
    /// `experts` has a row for each token, with its choices among `0..n`, as
    /// [`top_k`](Self::top_k) gives them. The results are a row-major matrix with a row for each
    /// choice, and the [`group_by`](Self::group_by) of the choices. Its bags cut those rows into the
    /// experts' shares, each in the order of the tokens. Its inverse has the row of each choice, which
    /// is what [`combine_rows`](Self::combine_rows) takes.
    ///
    /// A choice of -1 is padding: it gets no row, and its inverse is -1. The rows that this
    /// leaves unused at the end are zeros.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let tokens = Matrix::from_slice(&device, (3, 1), &[10, 20, 30])?;
    /// let experts = Matrix::from_slice(&device, (3, 2), &[2, 0, 0, -1, 3, 2])?;
    /// let (rows, grouped) = tokens.dispatch_rows(&experts, 4)?;
    /// assert_eq!(rows.to_vec()?, [10, 20, 10, 30, 30, 0]);
    /// assert_eq!(grouped.bags.offsets().to_vec()?, [0, 2, 2, 4, 5]);
    /// assert_eq!(grouped.inverse.to_vec()?, [2, 0, 1, -1, 4, 3]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `experts` has another number of rows or more than 2^31 elements, devices differ, or the
    /// results do not fit in memory. Any other choice outside `0..n` is a [late error](crate::Error#late-errors),
    /// unless `experts` is [lenient](crate::View::lenient), as it can be for the experts of other GPUs.
    #[doc(alias("moe_permute", "moe_dispatch"))]
    pub fn dispatch_rows<I: IntegerIndex>(
        &self,
        experts: &impl AsView<I>,
        n: usize,
    ) -> Result<(Matrix<T>, Grouped<I>)> {
        const OPERATION: &str = "dispatch_rows";
        let (experts, home) = (input(experts), self.stream());
        let tokens = Tokens::new::<I>(OPERATION, self.input(), experts)?;
        home.check_same_device(OPERATION, experts.stream)?;
        let len = experts.nrows() * experts.ncols();
        // SAFETY: the matrices are returned only if the dispatch has written all of them, and all the
        // offsets.
        unsafe {
            let mut rows =
                Matrix::unwritten(OPERATION, home, Order::RowMajor, (len, self.ncols()))?;
            let mut order = Matrix::unwritten(OPERATION, home, Order::RowMajor, (1, len))?;
            let mut inverse = Matrix::unwritten(OPERATION, home, Order::RowMajor, experts.shape())?;
            let write = &mut |offsets: Output| {
                let dst = Target { table: TableMut::plain(rows.output()), encoding: None };
                tokens.dispatch(dst, (order.output(), inverse.output(), offsets), None)
            };
            let bags = Bags::build(OPERATION, home, n, Extent::Unknown, write)?;
            Ok((rows, Grouped { order, inverse, bags }))
        }
    }

    /// Like [`dispatch_rows`](Self::dispatch_rows), into `dst`, on whose stream it runs. `order`,
    /// `inverse` and the [`Bags`] of `shares` are as in [`group_by_into`](Self::group_by_into). With
    /// [`Blocks`], each expert's rows are rounded up to a multiple.
    ///
    /// `dst` may have fewer rows than there are choices, which saves memory where many are padding.
    /// If it is [lenient](crate::ViewMut::lenient), rows that do not fit are dropped, and `combine_rows` skips
    /// them if its positions are lenient too. The last [offset](Bags::offsets) is the room that was needed.
    ///
    /// Into a [`Quantised`](crate::Quantised) table, each token is read once and is converted on its way. Its unused
    /// rows get zeros as codes, and as any scales that are found for them alone. To drop rows, mark its codes.
    ///
    /// # Errors
    /// If a destination has the wrong shape, a clone shares the bags, or as for `dispatch_rows`. Too few
    /// rows are a [late error](crate::Error#late-errors), unless `dst` is lenient.
    pub fn dispatch_rows_into<I: IntegerIndex>(
        &self,
        experts: &impl AsView<I>,
        dst: &mut impl Dispatched<T>,
        order: &mut impl AsViewMut<I>,
        inverse: &mut impl AsViewMut<I>,
        shares: &mut impl Shares,
    ) -> Result<()> {
        const OPERATION: &str = "dispatch_rows_into";
        let experts = input(experts);
        let tokens = Tokens::new::<I>(OPERATION, self.input(), experts)?;
        dst.fill(
            OPERATION,
            Fill(&mut |dst| {
                let (bags, rounding) = shares.parts();
                let counts = (experts.nrows() * experts.ncols(), bags.len());
                let rounding = rounding
                    .map(|it| it.checked::<I>(OPERATION, counts, dst.table.rows))
                    .transpose()?;
                tokens.dispatch_into(dst, (output(order), output(inverse), bags), rounding)
            }),
        )
    }
}

/// Tokens and their choices, without their types.
#[derive(Clone, Copy)]
struct Tokens<'a> {
    operation: &'static str,
    rows: Input<'a>,
    experts: Keys<'a>,
}

/// The operands of a dispatch.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch {
    /// Its keys have a row for each token.
    pub group_by: GroupBy,
    pub src: Region,
    /// It has the columns of `src`, and at most a row for each place of the order.
    pub dst: Region,
    /// That the groups end within `dst`.
    pub room: Option<Bound>,
    /// The rows in a block, and a row for the blocks' experts. The order then has a place for each row of each.
    pub blocks: Option<(u64, Region)>,
}

impl<'a> Tokens<'a> {
    fn new<I: IntegerIndex>(
        operation: &'static str,
        rows: Input<'a>,
        experts: Input<'a>,
    ) -> Result<Self> {
        check_len(operation, "rows of experts", rows.nrows(), experts.nrows())?;
        Ok(Self { operation, rows, experts: Keys::of::<I, I>(operation, experts)? })
    }

    fn dispatch_into(
        self,
        dst: Target,
        (order, inverse, bags): (Output, Output, &mut Bags),
        rounding: Option<Rounding>,
    ) -> Result<()> {
        let write = &mut |offsets: Output| self.dispatch(dst, (order, inverse, offsets), rounding);
        let rows = dst.table.rows;
        // SAFETY: the grouping writes every offset.
        unsafe { bags.refill(self.operation, rows.stream, bags.len(), Extent::of(&rows), write) }
    }

    fn dispatch(
        self,
        Target { table, encoding }: Target,
        results @ (_, inverse, offsets): (Output, Output, Output),
        rounding: Option<Rounding>,
    ) -> Result<()> {
        let dst = table.rows;
        let choices = inverse.nrows().saturating_mul(inverse.ncols());
        let most = rounding.map_or(choices, |it| {
            Blocks::most(choices, offsets.ncols() - 1, it.rows).saturating_mul(it.rows)
        });
        let (room, places) =
            (dst.room_for("rows to dispatch", dst.nrows(), most), rounding.map(|_| dst.nrows()));
        let (mut call, dst, cache) = table.call(self.operation)?;
        let src = call.read(self.rows)?;
        let group_by = self.experts.group_in(&mut call, ids::EXPERTS, results, places)?;
        let blocks = rounding
            .map(|it| call.write(it.experts).map(|row| (it.rows as u64, row)))
            .transpose()?;
        let tokens = encoding
            .map(|(encoding, element)| {
                // SAFETY: a target's table is mutably borrowed.
                unsafe {
                    encode::Job::declare(&mut call, (self.rows, element), (*table.rows, encoding))
                }
            })
            .transpose()?;
        let found = (dst.shape().0, tokens.map_or(dst.cols, |it| it.table.cols) as usize);
        check_shape(self.operation, "the destination", (found.0, src.shape().1), found)?;
        let (rows, choices) = (dst.rows, group_by.order.cols);
        if rows > choices {
            let reason = format_args!(
                "the destination has {rows} rows, but there are only {choices} choices; \
                 pass its `rows_mut(..{choices})`"
            );
            return Err(Error::layout(self.operation, reason));
        }
        let room = room.map(|rule| last_offset_bound(group_by.offsets, rows, rule));
        let job = Dispatch { group_by, src, dst, room, blocks };
        // SAFETY: the shapes are as `Dispatch` and `GroupBy` say.
        unsafe {
            match tokens.map(|tokens| Quantising::new(job, tokens)) {
                None => call.run(|steps| plan::dispatch(steps, &job), || cpu::dispatch(&job)),
                Some(job) => call.run(|steps| job.plan(steps, cache), || job.on_cpu()),
            }
        }
    }
}
