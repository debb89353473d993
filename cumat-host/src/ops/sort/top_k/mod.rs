//! The first `k` of each row's stable sort, and the position of each row's largest element.

mod blocks;
mod cpu;
pub(crate) mod large_k;
pub(crate) mod plan;

use std::ops::Range;

use cumat_kernels::key::KeyOrder;

use crate::base::limits::{MAX_SELECTED_COLUMNS, MAX_SMALL_K};
use crate::base::{Error, Order, Region, Result, check_limit};
use crate::indices::{IntegerIndex, check_fits};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::ops::sort::bytes::with_wide_keys;
use crate::ops::sort::{Direction, Sortable};
use crate::runtime::{Call, Input, Output, Steps};

/// One selection. Its `k` is the number of columns of `positions`, and no more than a row has.
#[derive(Clone, Copy)]
pub(crate) struct TopK {
    pub order: KeyOrder,
    pub src: Region,
    /// It has the shape of `positions`.
    pub values: Option<Region>,
    /// Integers of 4 or 8 bytes, with a row for each row of `src`.
    pub positions: Region,
}

impl TopK {
    fn rows(&self, rows: Range<u64>) -> Self {
        let part = |whole: Region| whole.block(rows.clone(), 0..whole.cols);
        let (src, positions) = (part(self.src), part(self.positions));
        Self { order: self.order, src, values: self.values.map(part), positions }
    }
}

impl<T: Sortable, S: Storage> MatrixBase<T, S> {
    /// The first `k` elements of each row in the order of `direction`, and their positions in the row.
    /// Both results are row-major.
    ///
    /// [`Direction::Descending`] gives the largest, and [`Direction::Ascending`] the smallest. The
    /// result is exactly the start of a stable sort: it is in order, equal elements come lowest
    /// position first, and values keep their bits. See [`Sortable`] for NaNs and zeros.
    ///
    /// For `k` up to 1,024 a GPU takes a bounded amount of scratch memory, however large the matrix, unless
    /// its keys have 8 bits. A larger `k` may take as much as a sort, and needs rows of under 2^32 columns.
    ///
    /// ```
    /// # use cumat::{Device, Direction, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let scores = Matrix::from_slice(&device, (2, 4), &[5, 7, 9, 7, 4, 3, 2, 1])?;
    /// let (values, positions) = scores.top_k::<i64>(2, Direction::Descending)?;
    /// assert_eq!(values.to_vec()?, [9, 7, 4, 3]);
    /// assert_eq!(positions.to_vec()?, [2, 1, 0, 1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `k` is too large for the rows, `I` cannot hold the last position, or the results do
    /// not fit in memory.
    #[doc(alias = "topk", alias = "argpartition", alias = "partition")]
    pub fn top_k<I: IntegerIndex>(
        &self,
        k: usize,
        direction: Direction,
    ) -> Result<(Matrix<T>, Matrix<I>)> {
        const OPERATION: &str = "top_k";
        check_k(OPERATION, k, self.ncols())?;
        self.check_positions::<I>(OPERATION)?;
        let (home, shape) = (self.stream(), (self.nrows(), k));
        // SAFETY: the matrices are returned only if the selection has written all of both.
        let (mut values, mut positions) = unsafe {
            let values = Matrix::unwritten(OPERATION, home, Order::RowMajor, shape)?;
            (values, Matrix::unwritten(OPERATION, home, Order::RowMajor, shape)?)
        };
        self.select::<I>(OPERATION, direction, Some(values.output()), positions.output())?;
        Ok((values, positions))
    }

    /// Like [`top_k`](Self::top_k), into `values` and `positions`. They have a row for each row of this
    /// matrix, and their number of columns is `k`. It runs on the home stream of `values`.
    ///
    /// ```
    /// # use cumat::{Device, Direction, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let distances = Matrix::from_slice(&device, (1, 4), &[0.5f32, f32::NAN, 0.25, 2.0])?;
    /// let mut nearest = Matrix::zeros(&device, (1, 2))?;
    /// let mut positions = Matrix::<u32>::zeros(&device, (1, 2))?;
    /// distances.top_k_into(Direction::Ascending, &mut nearest, &mut positions)?;
    /// assert_eq!(nearest.to_vec()?, [0.25, 0.5]);
    /// assert_eq!(positions.to_vec()?, [2, 0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `values` or `positions` has the wrong shape, `k` is too large for the rows, `I` cannot hold
    /// the last position, or devices differ.
    pub fn top_k_into<I: IntegerIndex>(
        &self,
        direction: Direction,
        values: &mut impl AsViewMut<T>,
        positions: &mut impl AsViewMut<I>,
    ) -> Result<()> {
        self.select::<I>("top_k_into", direction, Some(output(values)), output(positions))
    }

    /// The position of each row's largest element, as a column.
    ///
    /// As in NumPy, the first of equal elements is taken, and a NaN is larger than any number.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (2, 3), &[0.5f32, 2.0, 2.0, 1.0, -1.0, 0.0])?;
    /// assert_eq!(logits.argmax::<i64>()?.to_vec()?, [1, 0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are rows but no columns, `I` cannot hold the last position, or the result does not fit
    /// in memory.
    #[doc(alias = "greedy")]
    pub fn argmax<I: IntegerIndex>(&self) -> Result<Matrix<I>> {
        const OPERATION: &str = "argmax";
        check_has_largest(OPERATION, self.input())?;
        self.check_positions::<I>(OPERATION)?;
        let write =
            &mut |dst: Output| self.select::<I>(OPERATION, Direction::Descending, None, dst);
        // SAFETY: a selection writes every position.
        unsafe { Matrix::build(OPERATION, self.stream(), (self.nrows(), 1), write) }
    }

    /// Like [`argmax`](Self::argmax), into `positions`, which is a column or a row.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (2, 2), &[0.5f32, 2.0, 1.0, -1.0])?;
    /// let mut tokens = Matrix::<i32>::zeros(&device, (2, 3))?;
    /// logits.argmax_into(&mut tokens.col_mut(2)?)?;
    /// assert_eq!(tokens.to_vec()?, [0, 0, 1, 0, 0, 0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are rows but no columns, `positions` has the wrong shape, `I` cannot hold the last
    /// position, or devices differ.
    pub fn argmax_into<I: IntegerIndex>(&self, positions: &mut impl AsViewMut<I>) -> Result<()> {
        const OPERATION: &str = "argmax_into";
        check_has_largest(OPERATION, self.input())?;
        let positions = output(positions);
        let column = positions.t_if(positions.shape() == (1, self.nrows()));
        self.select::<I>(OPERATION, Direction::Descending, None, column)
    }

    fn select<I: IntegerIndex>(
        &self,
        operation: &'static str,
        direction: Direction,
        values: Option<Output>,
        positions: Output,
    ) -> Result<()> {
        self.check_positions::<I>(operation)?;
        select(operation, direction.of(T::TYPE), self.input(), values, positions)
    }

    fn check_positions<I: IntegerIndex>(&self, operation: &'static str) -> Result<()> {
        check_fits::<I>(operation, self.ncols().saturating_sub(1))
    }
}

fn check_k(operation: &'static str, k: usize, cols: usize) -> Result<()> {
    if k > cols {
        let reason = format!("k is {k}, but a row has {cols} columns; ask for at most {cols}");
        return Err(Error::InvalidOption { operation, reason });
    }
    let limit = if k > MAX_SMALL_K { MAX_SELECTED_COLUMNS } else { usize::MAX };
    check_limit(operation, "columns to select more than 1,024 from", limit, cols)
}

fn check_has_largest(operation: &'static str, src: Input) -> Result<()> {
    let (rows @ 1.., 0) = src.shape() else { return Ok(()) };
    let reason = format_args!(
        "the matrix is {rows} x 0, and an empty row has no largest element; give it a column"
    );
    Err(Error::layout(operation, reason))
}

/// `order` is that of the items of `src` and `values`. Without `values`, `k` is 1, and any rows of
/// `src` are not empty.
fn select(
    operation: &'static str,
    order: KeyOrder,
    src: Input,
    values: Option<Output>,
    positions: Output,
) -> Result<()> {
    let (mut call, first) = Call::writing(operation, values.unwrap_or(positions));
    let src = call.read(src)?;
    let (values, positions) = match values {
        Some(_) => (Some(first), call.write(positions)?),
        None => (None, first),
    };
    let (rows, cols) = src.shape();
    let k = values.map_or(1, |values| values.shape().1);
    if let Some(values) = values {
        call.check_shape("the matrix of values", (rows, k), values)?;
        check_k(operation, k, cols)?;
    }
    call.check_shape("the matrix of positions", (rows, k), positions)?;
    let top_k = TopK { order, src, values, positions };
    let plan = |steps: &mut Steps| {
        with_wide_keys(steps, (order, src, values), |steps, order, src, values| {
            plan::top_k(steps, &TopK { order, src, values, positions });
        });
    };
    // SAFETY: each row has `k` keys, and as many places in each result.
    unsafe { call.run(plan, || cpu::top_k(&top_k)) }
}
