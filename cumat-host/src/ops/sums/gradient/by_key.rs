//! The distinct rows that a gradient touches, and its total for each.

use bytemuck::Pod;

use super::{Gradient, Keyed, Terms, cpu, plan};
use crate::base::{Order, Region, Result, Rule};
use crate::indices::{AsIndices, IndexSource, IntegerIndex, check_fits};
use crate::matrix::{AsViewMut, Matrix, output};
use crate::ops::copy::transfer::to_vec;
use crate::ops::copy::trimmed;
use crate::ops::scan::Summable;
use crate::runtime::{Call, Output};

/// Up to this size, to copy the results out of room for all indices takes less time than a second sort.
const MOST_GUESSED_BYTES: usize = 16 << 20;

/// What [`sum_by_key`](Gradient::sum_by_key) finds.
#[derive(Debug)]
#[non_exhaustive]
pub struct KeySums<I: Pod, U: Pod> {
    /// One row, with the distinct indices in ascending order.
    pub keys: Matrix<I>,
    /// A row for each, with its total.
    pub sums: Matrix<U>,
}

impl<T: Summable> Gradient<'_, T> {
    /// The distinct rows that `indices` name in a table of `rows` rows, and the total gradient of each.
    /// Totals have the gradient's type, or are `f32`s for `f16` and `bf16`. They are made as in
    /// [`scatter_add_rows`](crate::MatrixBase::scatter_add_rows).
    ///
    /// It waits for their number. If their totals could take over 16 MiB, it does so first, and sorts the indices twice.
    /// [`sum_by_key_into`](Self::sum_by_key_into) does neither.
    ///
    /// ```
    /// # use cumat::{Device, Gradient, Matrix};
    /// let rows = Matrix::from_slice(&Device::cuda_or_cpu()?, (3, 1), &[1.0f32, 2.0, 4.0])?;
    /// let totals = Gradient::of_gather(&rows).sum_by_key::<i64, f32>(&[7, 3, 7], 10)?;
    /// assert_eq!((totals.keys.to_vec()?, totals.sums.to_vec()?), (vec![3, 7], vec![2.0, 5.0]));
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `I` cannot hold `rows`, or as for [`add_gradient`](crate::MatrixBase::add_gradient).
    #[doc(alias("coalesce", "reduce_by_key", "unsorted_segment_sum"))]
    pub fn sum_by_key<I: IntegerIndex, U: Pod>(
        self,
        indices: &(impl AsIndices + ?Sized),
        rows: usize,
    ) -> Result<KeySums<I, U>>
    where
        T: Summable<U>,
    {
        const OPERATION: &str = "sum_by_key";
        check_fits::<I>(OPERATION, rows)?;
        let (terms, indices) = (self.terms(), IndexSource::of(indices));
        let (home, cols) = (terms.rows.stream, terms.rows.ncols());
        let with_room = |len: usize| -> Result<(KeySums<I, U>, Matrix<I>)> {
            // SAFETY: the call below writes the count, every key, and the sum of each distinct index. Only
            // those sums are read or returned.
            let (mut keys, mut sums, mut count) = unsafe {
                (
                    Matrix::unwritten(OPERATION, home, Order::RowMajor, (1, len))?,
                    Matrix::unwritten(OPERATION, home, Order::RowMajor, (len, cols))?,
                    Matrix::unwritten(OPERATION, home, Order::RowMajor, (1, 1))?,
                )
            };
            terms.sum_by_key(
                OPERATION,
                (indices, rows),
                [keys.output().lenient(), sums.output(), count.output()],
            )?;
            Ok((KeySums { keys, sums }, count))
        };
        let most = rows.min(indices.len());
        let most_bytes =
            most.saturating_mul(cols.saturating_mul(size_of::<U>()).saturating_add(size_of::<I>()));
        let room = if most_bytes <= MOST_GUESSED_BYTES { most } else { 0 };
        let (found, count) = with_room(room)?;
        match to_vec::<I>(OPERATION, count.input())?[0].index_bits() as usize {
            len if len == room => Ok(found),
            len if len > room => Ok(with_room(len)?.0),
            len => Ok(KeySums {
                keys: trimmed(OPERATION, &found.keys, (1, len))?,
                sums: trimmed(OPERATION, &found.sums, (len, cols))?,
            }),
        }
    }

    /// Like [`sum_by_key`](Self::sum_by_key), with no wait. It runs on the stream of `sums`.
    ///
    /// | Destination | Shape | Gets | Places left over |
    /// |---|---|---|---|
    /// | `keys` | A row or a column of any length | The distinct indices | Get -1, which [`Lenient`](crate::Lenient) takes as padding |
    /// | `sums` | A row for each place in `keys` | Their totals | Are not written |
    /// | `count` | 1 x 1 | Their number | |
    ///
    /// ```
    /// # use cumat::{Device, Gradient, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let rows = Matrix::from_slice(&device, (3, 1), &[1.0f32, 2.0, 4.0])?;
    /// let (mut keys, mut count) = (Matrix::<i32>::zeros(&device, (1, 3))?, Matrix::zeros(&device, (1, 1))?);
    /// let mut sums = Matrix::<f32>::zeros(&device, (3, 1))?;
    /// Gradient::of_gather(&rows).sum_by_key_into(&[7, 3, 7], 10, &mut keys, &mut sums, &mut count)?;
    /// assert_eq!((keys.to_vec()?, count.to_vec()?), (vec![3, 7, -1], vec![2]));
    /// assert_eq!(sums.rows(..2)?.to_vec()?, [2.0, 5.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a destination has the wrong shape or device, or as for `sum_by_key`. Too few places are a
    /// [late error](crate::Error#late-errors), unless `keys` or `sums` is [lenient](crate::ViewMut::lenient).
    pub fn sum_by_key_into<I: IntegerIndex, U: Pod>(
        self,
        indices: &(impl AsIndices + ?Sized),
        rows: usize,
        keys: &mut impl AsViewMut<I>,
        sums: &mut impl AsViewMut<U>,
        count: &mut impl AsViewMut<I>,
    ) -> Result<()>
    where
        T: Summable<U>,
    {
        const OPERATION: &str = "sum_by_key_into";
        check_fits::<I>(OPERATION, rows)?;
        let outputs = [output(keys), output(sums), output(count)];
        self.terms().sum_by_key(OPERATION, (IndexSource::of(indices), rows), outputs)
    }
}

/// Where sums by key go. All but the count may be empty.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    /// One row.
    pub keys: Region,
    /// A row for each of its places.
    pub sums: Region,
    /// One integer, of the keys' type.
    pub count: u64,
    pub room: Option<Rule>,
}

impl Terms<'_> {
    fn sum_by_key(
        self,
        operation: &'static str,
        (indices, rows): (IndexSource, usize),
        [keys, sums, count]: [Output; 3],
    ) -> Result<()> {
        let keys =
            if sums.is_lenient { keys.lenient() } else { keys }.into_row(operation, "the keys")?;
        let room = keys.room_for("distinct indices", keys.ncols(), rows.min(indices.len()));
        let (mut call, sums) = Call::writing(operation, sums);
        let (keys, count) = (call.write(keys)?, call.write(count)?);
        call.check_shape("the sums", (keys.shape().1, self.rows.ncols()), sums)?;
        call.check_shape("the count", (1, 1), count)?;
        let keyed = self.read_in(&mut call, indices, self.rows.ncols())?;
        let indices = indices.check(&call, rows)?;
        let keyed = Keyed { keys: indices.read_in(&mut call)?, ..keyed };
        let totals = Totals { keys, sums, count: count.address, room };
        // SAFETY: the source has a row for each key or bag, and the shapes are as `Totals` says.
        unsafe {
            call.run(
                |steps| plan::sum_by_key(steps, &keyed, &totals),
                || cpu::sum_by_key(&keyed, &totals),
            )
        }
    }
}
