//! Sorts and selections within each bag of a list of keys.

pub(crate) mod plan;

use bytemuck::{Pod, bytes_of};
use cumat_kernels::key::KeyOrder;
use cumat_kernels::ragged::Offsets;

use super::{Direction, RowSort, Sortable, cpu};
use crate::base::limits::MAX_ARGSORTED_COLUMNS;
use crate::base::{Order, Region, Result, Shape, check_len, check_limit, counted};
use crate::indices::{Bags, IntegerIndex, check_fits};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Input, Output, Stream};

/// The results of [`argsort_bags`](MatrixBase::argsort_bags), [`top_k_bags`](MatrixBase::top_k_bags) and
/// [`gather_rows_max`](MatrixBase::gather_rows_max).
#[derive(Debug)]
#[non_exhaustive]
pub struct Ranked<T: Pod, I: Pod> {
    /// The values, in order.
    pub values: Matrix<T>,
    /// Where each came from, counted from the start of the list.
    pub positions: Matrix<I>,
}

impl<T: Sortable, S: Storage> MatrixBase<T, S> {
    /// This list of keys, which is one row or one column, with each bag in order. The sort is stable, and values
    /// keep their bits. Keys that are [in no bag](Bags#checks) stay where they are. It does not wait.
    ///
    /// Its time follows the number of keys, whatever the lengths of the bags. A GPU's scratch memory is that of
    /// [`sort`](Self::sort), plus at most two thirds of the keys' size and a copy of any operand that has gaps or is
    /// in host memory. If the host [knows](Bags#checks) that no bag has more than 4,096 keys, it needs almost none.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Direction, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let keys = Matrix::from_slice(&device, (1, 5), &[7, 3, 9, 1, 5])?;
    /// let bags = Bags::from_slice(&device, &[0, 2, 5])?;
    /// assert_eq!(keys.sort_bags(&bags, Direction::Ascending)?.to_vec()?, [3, 7, 1, 5, 9]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this matrix is not a list, the bags [do not suit](Bags#checks) it, devices differ, or the result and the
    /// scratch do not fit in memory.
    #[doc(alias = "segmented_sort")]
    pub fn sort_bags(&self, bags: &Bags, direction: Direction) -> Result<Matrix<T>> {
        let keys = Keys::new("sort_bags", self.input(), bags, direction.of(T::TYPE))?;
        // SAFETY: a sort writes every element.
        unsafe {
            Matrix::build(keys.operation, self.stream(), self.shape(), &mut |dst| {
                keys.sort(dst, None)
            })
        }
    }

    /// Like [`sort_bags`](Self::sort_bags), into `dst`, which is a row or a column.
    ///
    /// # Errors
    /// If `dst` is not a list of the same length, or as for `sort_bags`.
    pub fn sort_bags_into(
        &self,
        bags: &Bags,
        direction: Direction,
        dst: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        Keys::new("sort_bags_into", self.input(), bags, direction.of(T::TYPE))?
            .sort(output(dst), None)
    }

    /// Like [`sort_bags`](Self::sort_bags), and also the position in this list that each key came from. So the
    /// positions can [gather](Self::gather_rows) the rows that belong to the keys.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Direction, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let scores = Matrix::from_slice(&device, (5, 1), &[0.5, 2.0, 1.0, 3.0, 1.0])?;
    /// let bags = Bags::from_slice(&device, &[0, 2, 5])?;
    /// let ranked = scores.argsort_bags::<i64>(&bags, Direction::Descending)?;
    /// assert_eq!(ranked.values.to_vec()?, [2.0, 0.5, 3.0, 1.0, 1.0]);
    /// assert_eq!(ranked.positions.to_vec()?, [1, 0, 3, 2, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are more keys than `I` can number or than 2^32, or as for `sort_bags`.
    #[doc(alias = "segmented_sort_pairs")]
    pub fn argsort_bags<I: IntegerIndex>(
        &self,
        bags: &Bags,
        direction: Direction,
    ) -> Result<Ranked<T, I>> {
        let keys = Keys::numbered::<I>("argsort_bags", self.input(), bags, direction.of(T::TYPE))?;
        // SAFETY: a sort writes every element.
        unsafe {
            Ranked::build(keys.operation, self.stream(), self.shape(), |values, positions| {
                keys.sort(values, Some(positions))
            })
        }
    }

    /// Like [`argsort_bags`](Self::argsort_bags), into `values` and `positions`, each of which is a row or a column.
    /// It runs on the stream of `values`.
    ///
    /// # Errors
    /// If either is not a list of the same length, or as for `argsort_bags`.
    pub fn argsort_bags_into<I: IntegerIndex>(
        &self,
        bags: &Bags,
        direction: Direction,
        values: &mut impl AsViewMut<T>,
        positions: &mut impl AsViewMut<I>,
    ) -> Result<()> {
        Keys::numbered::<I>("argsort_bags_into", self.input(), bags, direction.of(T::TYPE))?
            .sort(output(values), Some(output(positions)))
    }

    /// The first `k` of each bag in [`argsort_bags`](Self::argsort_bags), as row-major matrices with a row for each
    /// bag. A shorter bag's row ends with `fill`, at the position -1, which is all ones in an unsigned type.
    ///
    /// It sorts each bag into scratch memory, so its time does not fall with `k`. If the bags are equally long,
    /// [`top_k`](Self::top_k) of a [reshaped](Self::reshape) list is faster.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Direction, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let scores = Matrix::from_slice(&device, (1, 4), &[6, 2, 9, 4])?;
    /// let bags = Bags::from_slice(&device, &[0, 1, 4])?;
    /// let best = scores.top_k_bags::<i64>(&bags, 2, Direction::Descending, i32::MIN)?;
    /// assert_eq!(best.values.to_vec()?, [6, i32::MIN, 9, 4]);
    /// assert_eq!(best.positions.to_vec()?, [0, -1, 2, 3]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `argsort_bags`.
    #[doc(alias = "segmented_topk")]
    pub fn top_k_bags<I: IntegerIndex>(
        &self,
        bags: &Bags,
        k: usize,
        direction: Direction,
        fill: T,
    ) -> Result<Ranked<T, I>> {
        let keys = Keys::numbered::<I>("top_k_bags", self.input(), bags, direction.of(T::TYPE))?;
        // SAFETY: a selection writes every element.
        unsafe {
            Ranked::build(keys.operation, self.stream(), (bags.len(), k), |values, positions| {
                keys.top_k(bytes_of(&fill), values, positions)
            })
        }
    }

    /// Like [`top_k_bags`](Self::top_k_bags), into `values` and `positions`. They have a row for each bag, and their
    /// number of columns is `k`. It runs on the stream of `values`.
    ///
    /// # Errors
    /// If either has the wrong shape, or as for `top_k_bags`.
    pub fn top_k_bags_into<I: IntegerIndex>(
        &self,
        bags: &Bags,
        direction: Direction,
        fill: T,
        values: &mut impl AsViewMut<T>,
        positions: &mut impl AsViewMut<I>,
    ) -> Result<()> {
        Keys::numbered::<I>("top_k_bags_into", self.input(), bags, direction.of(T::TYPE))?.top_k(
            bytes_of(&fill),
            output(values),
            output(positions),
        )
    }
}

impl<T: Pod, I: Pod> Ranked<T, I> {
    /// # Safety
    /// `write` writes every value and position, or fails.
    unsafe fn build(
        operation: &'static str,
        home: &Stream,
        shape: Shape,
        write: impl FnOnce(Output, Output) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: they are returned only if every element has been written.
        let (mut values, mut positions) = unsafe {
            let values = Matrix::unwritten(operation, home, Order::RowMajor, shape)?;
            (values, Matrix::unwritten(operation, home, Order::RowMajor, shape)?)
        };
        write(values.output(), positions.output())?;
        Ok(Self { values, positions })
    }
}

/// A selection from the bags of one row of at most [`MAX_ARGSORTED_COLUMNS`] keys.
#[derive(Clone, Copy)]
pub(crate) struct BagTopK {
    pub order: KeyOrder,
    pub src: Region,
    pub bags: Offsets,
    /// It begins with the key that pads.
    pub fill: [u8; 8],
    /// A row of `k` for each bag. It is not empty.
    pub values: Region,
    /// Integers of 4 or 8 bytes, in the same shape.
    pub positions: Region,
}

/// A call's inputs, with no type. They have passed the checks that must come before any allocation.
struct Keys<'a> {
    operation: &'static str,
    row: Input<'a>,
    bags: &'a Bags,
    order: KeyOrder,
}

impl<'a> Keys<'a> {
    fn new(
        operation: &'static str,
        list: Input<'a>,
        bags: &'a Bags,
        order: KeyOrder,
    ) -> Result<Self> {
        let row = list.into_row(operation, "the keys")?;
        row.stream.check_same_device(operation, bags.offsets().stream())?;
        bags.check_end(operation, counted::BAG_KEYS, row.ncols())?;
        Ok(Self { operation, row, bags, order })
    }

    /// The same, for a call that gives their positions as `I`s.
    fn numbered<I: IntegerIndex>(
        operation: &'static str,
        list: Input<'a>,
        bags: &'a Bags,
        order: KeyOrder,
    ) -> Result<Self> {
        let keys = Self::new(operation, list, bags, order)?;
        let len = keys.row.ncols();
        check_limit(operation, "keys to sort with their positions", MAX_ARGSORTED_COLUMNS, len)?;
        check_fits::<I>(operation, len.saturating_sub(1)).map(|()| keys)
    }

    /// Gives the keys, the bags, and a length that none of those exceeds.
    fn read_in(&self, call: &mut Call<'a>) -> Result<(Region, Offsets, u64)> {
        let src = call.read(self.row)?;
        let bags = self.bags.read_over(call, counted::BAG_KEYS, self.row.ncols())?;
        Ok((src, bags, self.bags.known_during(call).map_or(src.cols, |known| known.longest)))
    }

    fn sort(&self, values: Output, positions: Option<Output>) -> Result<()> {
        let Self { operation, row, order, .. } = *self;
        let values = values.into_row(operation, "the destination")?;
        let positions = positions.map(|it| it.into_row(operation, "the positions")).transpose()?;
        check_len(operation, "places for the sorted keys", row.ncols(), values.ncols())?;
        if let Some(positions) = positions {
            check_len(operation, "places for the positions", row.ncols(), positions.ncols())?;
        }
        let (mut call, values) = Call::writing(operation, values);
        let (src, bags, longest) = self.read_in(&mut call)?;
        let positions = positions.map(|it| call.write(it)).transpose()?;
        let list = RowSort { order, src, values, positions };
        // SAFETY: the rows have one length, at which the bags are cut, and any positions are within their limit.
        unsafe {
            call.run(
                |steps| plan::sort(steps, &list, bags, longest),
                || cpu::bags::sort(&list, &bags),
            )
        }
    }

    fn top_k(&self, fill_key: &[u8], values: Output, positions: Output) -> Result<()> {
        let (mut call, values) = Call::writing(self.operation, values);
        let (src, bags, longest) = self.read_in(&mut call)?;
        let (positions, shape) = (call.write(positions)?, (self.bags.len(), values.shape().1));
        call.check_shape("the matrix of values", shape, values)?;
        call.check_shape("the matrix of positions", shape, positions)?;
        let mut fill = [0; 8];
        fill[..fill_key.len()].copy_from_slice(fill_key);
        let top_k = BagTopK { order: self.order, src, bags, fill, values, positions };
        // SAFETY: the results have a row for each bag, and the positions are within their limit.
        unsafe {
            call.run(|steps| plan::top_k(steps, &top_k, longest), || cpu::bags::top_k(&top_k))
        }
    }
}
