//! The distinct values of a matrix.

mod cpu;
pub(crate) mod plan;

use bytemuck::Pod;
use cumat_kernels::key::KeyOrder;

use crate::base::limits::MAX_UNIQUE_LEN;
use crate::base::{Order, Region, Result, Rule, check_len, check_limit};
use crate::indices::{IntegerIndex, check_fits};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, ViewMut, output};
use crate::ops::copy::transfer::to_vec;
use crate::ops::copy::trimmed;
use crate::ops::sort::bytes::with_wide_keys;
use crate::ops::sort::{Direction, Sortable};
use crate::runtime::{Call, Input, Output, Steps};

/// What [`unique`](MatrixBase::unique) finds.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unique<T: Pod, I: Pod> {
    /// One row, with the distinct values in ascending order.
    pub values: Matrix<T>,
    /// For each element, the position of its value in `values`.
    pub inverse: Matrix<I>,
    /// One row, with how often each of `values` occurs.
    pub counts: Matrix<I>,
}

impl<T: Sortable, S: Storage> MatrixBase<T, S> {
    /// The distinct values among all elements. As in NumPy, both zeros are one value, and so are all
    /// NaNs. Each has the bits of its first occurrence, row after row.
    ///
    /// It waits for their number, to size the results. [`unique_into`](Self::unique_into) never
    /// waits, and can leave out the inverse and the counts.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let ids = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 5), &[7, 3, 7, 7, 5])?;
    /// let unique = ids.unique::<i64>()?;
    /// assert_eq!(unique.values.to_vec()?, [3, 5, 7]);
    /// assert_eq!(unique.inverse.to_vec()?, [2, 0, 2, 2, 1]);
    /// assert_eq!(unique.counts.to_vec()?, [1, 1, 3]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are 2^32 elements or more, or more than `I` can count, or memory runs out.
    #[doc(alias("dedup", "distinct"))]
    pub fn unique<I: IntegerIndex>(&self) -> Result<Unique<T, I>> {
        const OPERATION: &str = "unique";
        let (keys, home) = (self.distinct::<I>(OPERATION)?, self.stream());
        let integers = |shape| {
            // SAFETY: each is used only if the call below has written all of it.
            unsafe { Matrix::<I>::unwritten(OPERATION, home, Order::RowMajor, shape) }
        };
        let (mut count, mut inverse) = (integers((1, 1))?, integers(self.shape())?);
        let mut counts = integers((1, self.len()))?;
        let write = &mut |values: Output| {
            keys.find(values, count.output(), Some(inverse.output()), Some(counts.output()))
        };
        // SAFETY: every place gets a value or padding.
        let values = unsafe { Matrix::<T>::build(OPERATION, home, (1, self.len()), write) }?;
        let len = to_vec::<I>(OPERATION, count.input())?[0].index_bits() as usize;
        let (values, counts) =
            (trimmed(OPERATION, &values, (1, len))?, trimmed(OPERATION, &counts, (1, len))?);
        Ok(Unique { values, inverse, counts })
    }

    /// Like [`unique`](Self::unique), with no wait. It runs on the stream of `values`.
    ///
    /// | Destination | Shape | Gets | Places left over get |
    /// |---|---|---|---|
    /// | `values` | A row or a column of any length | The values | All ones: -1, which [`Lenient`](crate::Lenient) takes as padding, or a NaN |
    /// | `count` | 1 x 1 | Their number | |
    /// | `inverse` | This matrix's | Each element's position among all of them | |
    /// | `counts` | A row or a column as long as `values` | How often each occurs | 0 |
    ///
    /// So `values` ascend only up to `count`. Padding among the elements is a value like any other: a
    /// -1 from an earlier operation comes first in a signed type, and last in an unsigned one.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let ids = Matrix::from_slice(&device, (2, 2), &[7, 3, 7, 7])?;
    /// let (mut values, mut inverse) = (Matrix::zeros(&device, (1, 3))?, Matrix::zeros(&device, (2, 2))?);
    /// let mut count = Matrix::<i32>::zeros(&device, (1, 1))?;
    /// ids.unique_into(&mut values, &mut count, Some(inverse.view_mut()), None)?;
    /// assert_eq!((values.to_vec()?, count.to_vec()?), (vec![3, 7, -1], vec![2]));
    /// assert_eq!(inverse.to_vec()?, [1, 0, 1, 1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a destination has the wrong shape or device, or as for `unique`. Too few places are a
    /// [late error](crate::Error#late-errors), unless `values` is [lenient](ViewMut::lenient).
    pub fn unique_into<I: IntegerIndex>(
        &self,
        values: &mut impl AsViewMut<T>,
        count: &mut impl AsViewMut<I>,
        mut inverse: Option<ViewMut<'_, I>>,
        mut counts: Option<ViewMut<'_, I>>,
    ) -> Result<()> {
        let (inverse, counts) = (inverse.as_mut().map(output), counts.as_mut().map(output));
        self.distinct::<I>("unique_into")?.find(output(values), output(count), inverse, counts)
    }

    fn distinct<I: IntegerIndex>(&self, operation: &'static str) -> Result<Keys<'_>> {
        check_limit(operation, "elements", MAX_UNIQUE_LEN, self.len())?;
        check_fits::<I>(operation, self.len())?;
        Ok(Keys { operation, order: Direction::Ascending.of(T::TYPE), keys: self.input() })
    }
}

/// Keys that are few enough to be counted.
#[derive(Clone, Copy)]
struct Keys<'a> {
    operation: &'static str,
    order: KeyOrder,
    keys: Input<'a>,
}

/// The operands of a plan. All but the count may be empty.
#[derive(Clone, Copy)]
pub(crate) struct Distinct {
    pub order: KeyOrder,
    pub keys: Region,
    /// One row.
    pub values: Region,
    /// One integer, of the type that `inverse` and `counts` have too.
    pub count: Region,
    /// It has the shape of `keys`, and is not empty.
    pub inverse: Option<Region>,
    /// It has the shape of `values`, and is not empty.
    pub counts: Option<Region>,
    pub room: Option<Rule>,
}

impl Keys<'_> {
    fn find(
        self,
        values: Output,
        count: Output,
        inverse: Option<Output>,
        counts: Option<Output>,
    ) -> Result<()> {
        let Self { operation, order, keys } = self;
        let values = values.into_row(operation, "the values")?;
        let room = values.room_for("distinct values", values.ncols(), keys.nrows() * keys.ncols());
        let (mut call, values) = Call::writing(operation, values);
        let (keys, count) = (call.read(keys)?, call.write(count)?);
        call.check_shape("the count", (1, 1), count)?;
        let inverse = inverse.map(|it| call.write(it)).transpose()?;
        inverse.map_or(Ok(()), |it| call.check_shape("the inverse", keys.shape(), it))?;
        let counts =
            counts.map(|it| call.write(it.into_row(operation, "the counts")?)).transpose()?;
        counts
            .map_or(Ok(()), |it| check_len(operation, "counts", values.shape().1, it.shape().1))?;
        let [inverse, counts] = [inverse, counts].map(|it| it.filter(|it| !it.is_empty()));
        let job = Distinct { order, keys, values, count, inverse, counts, room };
        let plan = |steps: &mut Steps| {
            with_wide_keys(steps, (order, keys, Some(values)), |steps, order, keys, wide| {
                plan::unique(
                    steps,
                    &Distinct { order, keys, values: wide.unwrap_or(values), ..job },
                );
            });
        };
        // SAFETY: the shapes are as `Distinct` says, and there are fewer than 2^32 keys.
        unsafe { call.run(plan, || cpu::unique(&job)) }
    }
}
