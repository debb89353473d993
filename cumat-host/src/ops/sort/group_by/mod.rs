//! Grouping positions by their keys.

pub(crate) mod cpu;
pub(crate) mod plan;

use bytemuck::Pod;

use crate::base::limits::MAX_GROUPED_KEYS;
use crate::base::{Order, Region, Result, check_len, check_limit, ids};
use crate::indices::{Bags, Extent, IntegerIndex, check_fits, read_ids};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Input, Output};

/// The results of [`group_by`](MatrixBase::group_by).
#[derive(Debug)]
#[non_exhaustive]
pub struct Grouped<I: Pod> {
    /// One row with a place for each key. It lists the positions of key 0, then those of key 1, and so
    /// on, each in ascending order.
    pub order: Matrix<I>,
    /// With the shape of the keys: the place of each position in the order.
    pub inverse: Matrix<I>,
    /// Bags that cut the order into the groups.
    pub bags: Bags,
}

impl<K: IntegerIndex, S: Storage> MatrixBase<K, S> {
    /// Groups the positions of these keys, counted row after row, into `n` bags: one for each key in
    /// `0..n`. It does not wait.
    ///
    /// A key of -1 is in no group, and its inverse is -1. The places that this leaves unused
    /// at the end of the order are -1 too, which [`Lenient`](crate::Lenient) takes as padding.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// // Two experts for each of three tokens. One choice has been dropped.
    /// let experts = Matrix::from_slice(&Device::cuda_or_cpu()?, (3, 2), &[2, 0, 0, -1, 3, 2])?;
    /// let grouped = experts.group_by::<i32>(4)?;
    /// assert_eq!(grouped.order.to_vec()?, [1, 2, 0, 5, 4, -1]);
    /// assert_eq!(grouped.inverse.to_vec()?, [2, 0, 1, -1, 4, 3]);
    /// assert_eq!(grouped.bags.offsets().to_vec()?, [0, 2, 2, 4, 5]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are more than 2^31 keys, or the results do not fit in memory. Any other key outside
    /// `0..n` is a [late error](crate::Error#late-errors), unless this matrix is [lenient](crate::View::lenient).
    #[doc(alias("counting_sort"))]
    pub fn group_by<I: IntegerIndex>(&self, n: usize) -> Result<Grouped<I>> {
        const OPERATION: &str = "group_by";
        let (keys, home) = (Keys::of::<K, I>(OPERATION, self.input())?, self.stream());
        // SAFETY: the matrices are returned only if the grouping has written all of them, and all the
        // offsets.
        unsafe {
            let mut order = Matrix::unwritten(OPERATION, home, Order::RowMajor, (1, self.len()))?;
            let mut inverse = Matrix::unwritten(OPERATION, home, Order::RowMajor, self.shape())?;
            let write =
                &mut |offsets: Output| keys.group(order.output(), inverse.output(), offsets);
            let bags = Bags::build(OPERATION, home, n, Extent::Unknown, write)?;
            Ok(Grouped { order, inverse, bags })
        }
    }

    /// Like [`group_by`](Self::group_by), into a row or a column `order`, `inverse`, and `bags`, which
    /// are [refilled](Bags#refilling) and whose number is `n`. It runs on the stream of `order`.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let (mut order, mut inverse) = (Matrix::zeros(&device, (1, 3))?, Matrix::zeros(&device, (3, 1))?);
    /// let mut bags = Bags::uniform(&device, 2, 0)?;
    /// let keys = Matrix::from_slice(&device, (3, 1), &[1, 0, 1])?;
    /// keys.group_by_into::<i64>(&mut order, &mut inverse, &mut bags)?;
    /// assert_eq!(bags.offsets().to_vec()?, [0, 1, 3]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `order` or `inverse` has the wrong shape, a clone shares `bags`, devices differ, or as for
    /// `group_by`.
    pub fn group_by_into<I: IntegerIndex>(
        &self,
        order: &mut impl AsViewMut<I>,
        inverse: &mut impl AsViewMut<I>,
        bags: &mut Bags,
    ) -> Result<()> {
        Keys::of::<K, I>("group_by_into", self.input())?.group_into(
            output(order),
            output(inverse),
            bags,
        )
    }
}

/// Keys without their type, which are few enough for the type of the results.
#[derive(Clone, Copy)]
pub(crate) struct Keys<'a> {
    operation: &'static str,
    keys: Input<'a>,
    signed: bool,
}

/// The operands of a group-by.
#[derive(Clone, Copy)]
pub(crate) struct GroupBy {
    pub keys: Region,
    /// Keys from here up, read as unsigned, are in no group.
    pub limit: u64,
    /// A row with a place for each key.
    pub order: Region,
    /// It has the shape of the keys, and the items of the order.
    pub inverse: Region,
    /// A dense row.
    pub offsets: Region,
}

impl<'a> Keys<'a> {
    pub fn of<K: IntegerIndex, I: IntegerIndex>(
        operation: &'static str,
        keys: Input<'a>,
    ) -> Result<Self> {
        let len = keys.nrows() * keys.ncols();
        check_limit(operation, "keys", MAX_GROUPED_KEYS, len)?;
        check_fits::<I>(operation, len.saturating_sub(1))?;
        Ok(Self { operation, keys, signed: K::SIGNED })
    }

    fn group_into(self, order: Output, inverse: Output, bags: &mut Bags) -> Result<()> {
        let write = &mut |offsets: Output| self.group(order, inverse, offsets);
        // SAFETY: the grouping writes every offset.
        unsafe { bags.refill(self.operation, order.stream, bags.len(), Extent::Unknown, write) }
    }

    fn group(self, order: Output, inverse: Output, offsets: Output) -> Result<()> {
        let mut call = Call::on(self.operation, order.stream);
        let job = self.group_in(&mut call, ids::GROUPS, (order, inverse, offsets), None)?;
        // SAFETY: the shapes are as `GroupBy` says, and each key under the limit has a bag.
        unsafe { call.run(|steps| plan::group_by(steps, &job), || cpu::group_by(&job, 1)) }
    }

    /// Makes the keys and the results operands of `call`. The keys name `what`, and `order` and `inverse`
    /// have the same items. The order has so many `places`, or else one for each key.
    pub fn group_in(
        self,
        call: &mut Call<'a>,
        what: &'static str,
        (order, inverse, offsets): (Output<'a>, Output<'a>, Output<'a>),
        places: Option<usize>,
    ) -> Result<GroupBy> {
        let Self { operation, keys, signed } = self;
        let order = call.write(order.into_row(operation, "the order")?)?;
        let (keys, limit) = read_ids(call, (keys, signed), (offsets.ncols() - 1, what))?;
        let (inverse, offsets) = (call.write(inverse)?, call.write(offsets)?);
        let len = places.unwrap_or((keys.rows * keys.cols) as usize);
        check_len(operation, "places in the order", len, order.shape().1)?;
        call.check_shape("the inverse", keys.shape(), inverse)?;
        Ok(GroupBy { keys, limit, order, inverse, offsets })
    }
}
