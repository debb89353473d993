//! Where a matrix's elements lie. All checks of strides and of overflow are here.

use std::ops::{Bound, Range, RangeBounds};

use super::{Error, Result, check_len};

/// Rows, then columns.
pub type Shape = (usize, usize);

/// Which lines of a matrix are contiguous in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Rows are, as in C and by default in NumPy.
    RowMajor,
    /// Columns are, as in Fortran and BLAS.
    ColMajor,
}

/// Which elements an operation takes together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    /// Those of each row: NumPy's `axis=1`.
    Rows,
    /// Those of each column: NumPy's `axis=0`.
    Cols,
    /// All of them, row after row: NumPy's `axis=None`.
    All,
}

/// The arrangement of a matrix within a flat buffer, counted in elements.
///
/// A *line* is a row of a row-major matrix, or a column of a column-major one. The *leading
/// dimension* is the distance from one line to the next. Operations never touch the gap between
/// lines. A layout is checked once, and can be [laid over](crate::MatrixBase::with_layout) any
/// number of buffers.
///
/// ```
/// use cumat::{Device, Layout, Matrix, Order};
///
/// let buffer = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 8), &[0, 1, 2, 3, 4, 5, 6, 7])?;
/// let layout = Layout::new(Order::RowMajor, 0, (2, 3), 5)?;
/// assert_eq!(buffer.with_layout(layout)?.to_vec()?, [0, 1, 2, 5, 6, 7]);
/// let by_columns = Layout::contiguous(Order::ColMajor, (2, 2))?;
/// assert_eq!(buffer.with_layout(by_columns)?.to_vec()?, [0, 2, 1, 3]);
/// # Ok::<(), cumat::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    // Invariant: `leading_dim` covers a line, and `end()` does not overflow.
    order: Order,
    offset: usize,
    shape: Shape,
    leading_dim: usize,
}

impl Layout {
    /// A matrix of `shape` that starts at element `offset`.
    ///
    /// # Errors
    /// If `leading_dim` is shorter than a line, or the matrix ends past `usize::MAX`.
    pub fn new(order: Order, offset: usize, shape: Shape, leading_dim: usize) -> Result<Self> {
        Self { order, offset, shape, leading_dim }.checked("Layout::new")
    }

    /// A matrix with no gaps, at offset 0.
    ///
    /// # Errors
    /// If it has more than `usize::MAX` elements.
    pub fn contiguous(order: Order, shape: Shape) -> Result<Self> {
        Self::dense("Layout::contiguous", order, shape)
    }

    pub(crate) fn dense(operation: &'static str, order: Order, shape: Shape) -> Result<Self> {
        let layout = Self { order, offset: 0, shape, leading_dim: 0 };
        Self { leading_dim: layout.lines().1, ..layout }.checked(operation)
    }

    fn checked(self, operation: &'static str) -> Result<Self> {
        let Self { offset, shape: (rows, cols), leading_dim, .. } = self;
        let (lines, line) = self.lines();
        if leading_dim < line {
            let reason = format!(
                "the leading dimension of a {:?} {rows} x {cols} matrix must be at least {line}, \
                 but is {leading_dim}",
                self.order
            );
            return Err(Error::layout(operation, reason));
        }
        let end = || leading_dim.checked_mul(lines - 1)?.checked_add(line)?.checked_add(offset);
        if !self.is_empty() && end().is_none() {
            let reason = format!(
                "a {rows} x {cols} matrix at offset {offset} with leading dimension {leading_dim} \
                 is too large: it must end within {} elements",
                usize::MAX
            );
            return Err(Error::layout(operation, reason));
        }
        Ok(self)
    }

    /// The storage order.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The position of the first element.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Rows and columns.
    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The distance from one line to the next.
    pub fn leading_dim(&self) -> usize {
        self.leading_dim
    }

    /// The position after the last element: the shortest buffer that holds the layout.
    pub fn end(&self) -> usize {
        let (lines, line) = self.lines();
        self.offset + if self.is_empty() { 0 } else { self.leading_dim * (lines - 1) + line }
    }

    /// The number of lines, and their length.
    fn lines(&self) -> (usize, usize) {
        match self.order {
            Order::RowMajor => self.shape,
            Order::ColMajor => (self.shape.1, self.shape.0),
        }
    }

    /// The distance from one row to the next, and from one column to the next.
    #[inline]
    pub(crate) fn strides(&self) -> (usize, usize) {
        match self.order {
            Order::RowMajor => (self.leading_dim, 1),
            Order::ColMajor => (1, self.leading_dim),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.shape.0 * self.shape.1
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shape.0 == 0 || self.shape.1 == 0
    }

    pub(crate) fn t(self) -> Self {
        let order = match self.order {
            Order::RowMajor => Order::ColMajor,
            Order::ColMajor => Order::RowMajor,
        };
        Self { order, shape: (self.shape.1, self.shape.0), ..self }
    }

    pub(crate) fn block(
        self,
        operation: &'static str,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<Self> {
        let rows = check_range(operation, "rows", rows, self.shape.0)?;
        let cols = check_range(operation, "columns", cols, self.shape.1)?;
        let mut block = Self { shape: (rows.len(), cols.len()), ..self };
        // An empty block may start past the last element, where the offset could overflow.
        if !block.is_empty() {
            let (row_stride, col_stride) = self.strides();
            block.offset += rows.start * row_stride + cols.start * col_stride;
        }
        Ok(block)
    }

    pub(crate) fn reshape(self, operation: &'static str, shape: Shape) -> Result<Self> {
        let reshaped = Self::dense(operation, Order::RowMajor, shape)?;
        let what = format_args!("elements for a {} x {} matrix", shape.0, shape.1);
        check_len(operation, what, reshaped.len(), self.len())?;
        self.overlay(operation, reshaped)
    }

    /// Lays `inner` over this layout's elements, taken as a flat buffer.
    pub(crate) fn overlay(self, operation: &'static str, inner: Self) -> Result<Self> {
        let ((rows, cols), (row_stride, col_stride)) = (self.shape, self.strides());
        let is_flat = (cols == 1 || col_stride == 1) && (rows == 1 || row_stride == cols);
        if !is_flat && !self.is_empty() {
            let reason = format!(
                "the rows of a {:?} {rows} x {cols} matrix with leading dimension {} do not \
                 follow each other in memory; copy it with `to_matrix`, or start from its transpose",
                self.order, self.leading_dim
            );
            return Err(Error::layout(operation, reason));
        }
        if inner.end() > self.len() {
            let ((rows, cols), offset, leading_dim) =
                (inner.shape, inner.offset, inner.leading_dim);
            let reason = format!(
                "a {rows} x {cols} matrix at offset {offset} with leading dimension {leading_dim} \
                 needs a buffer of {} elements, but this one has {}",
                inner.end(),
                self.len()
            );
            return Err(Error::layout(operation, reason));
        }
        Ok(Self { offset: self.offset + inner.offset, ..inner })
    }
}

/// Resolves a range of `len` things.
pub(crate) fn check_range(
    operation: &'static str,
    what: &'static str,
    range: impl RangeBounds<usize>,
    len: usize,
) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => Some(start),
        Bound::Excluded(&start) => start.checked_add(1),
        Bound::Unbounded => Some(0),
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.checked_add(1),
        Bound::Excluded(&end) => Some(end),
        Bound::Unbounded => Some(len),
    };
    match (start, end) {
        (Some(start), Some(end)) if start <= end && end <= len => Ok(start..end),
        _ => {
            let [start, end] = [start, end].map(|bound| bound.unwrap_or(usize::MAX));
            Err(Error::OutOfBounds { operation, what, start, end, len })
        }
    }
}
