//! A matrix without its element type or its owner: what plans and the CPU device work on.

use std::ops::Range;

use cumat_kernels::lines::Lines;

use super::Shape;

/// Rows and columns of equal items, at an address on some device. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub address: u64,
    pub rows: u64,
    pub cols: u64,
    pub row_stride: u64,
    pub col_stride: u64,
    pub item_bytes: u64,
    /// Whether it is in host memory, which a GPU reaches over PCIe.
    pub on_host: bool,
}

impl Region {
    /// Row-major, with no gaps.
    pub fn dense(address: u64, (rows, cols): (u64, u64), item_bytes: u64) -> Self {
        let row_stride = cols * item_bytes;
        Self { address, rows, cols, row_stride, col_stride: item_bytes, item_bytes, on_host: false }
    }

    /// The same shape at another address, row-major and with no gaps.
    pub fn dense_at(&self, address: u64) -> Self {
        Self::dense(address, (self.rows, self.cols), self.item_bytes)
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        (self.rows as usize, self.cols as usize)
    }

    /// Whether it has no bytes. Its address and strides then mean nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rows == 0 || self.cols == 0 || self.item_bytes == 0
    }

    pub fn row_bytes(&self) -> u64 {
        self.cols * self.item_bytes
    }

    /// From its first byte to its last, with any gaps.
    #[inline]
    pub fn span(&self) -> Range<u64> {
        if self.is_empty() {
            return 0..0;
        }
        self.address..self.at(self.rows - 1, self.cols - 1) + self.item_bytes
    }

    #[inline]
    pub fn at(&self, row: u64, col: u64) -> u64 {
        self.as_lines().at(row, col)
    }

    pub fn t(self) -> Self {
        let Self { rows, cols, row_stride, col_stride, .. } = self;
        Self { rows: cols, cols: rows, row_stride: col_stride, col_stride: row_stride, ..self }
    }

    pub fn t_if(self, transpose: bool) -> Self {
        if transpose { self.t() } else { self }
    }

    pub fn block(self, rows: Range<u64>, cols: Range<u64>) -> Self {
        let address = self.at(rows.start, cols.start);
        Self { address, rows: rows.end - rows.start, cols: cols.end - cols.start, ..self }
    }

    /// The same items with the rows in reverse order, by a negative stride.
    pub fn flip_rows(self) -> Self {
        let address = self.at(self.rows - 1, 0);
        Self { address, row_stride: self.row_stride.wrapping_neg(), ..self }
    }

    /// Whether each row is contiguous.
    pub fn has_dense_rows(&self) -> bool {
        self.cols == 1 || self.col_stride == self.item_bytes
    }

    /// Whether the whole is contiguous, row after row.
    pub fn is_dense(&self) -> bool {
        self.has_dense_rows() && (self.rows == 1 || self.row_stride == self.row_bytes())
    }

    /// A dense region as a single row.
    pub fn flatten(self) -> Self {
        let row = Self::dense(self.address, (1, self.rows * self.cols), self.item_bytes);
        Self { on_host: self.on_host, ..row }
    }

    /// The items row after row as a single row, if they are evenly spaced in that order.
    pub fn as_one_row(self) -> Option<Self> {
        match self.shape() {
            (1, _) => Some(self),
            (_, 1) => Some(self.t()),
            _ => (self.is_dense() || self.is_empty()).then(|| self.flatten()),
        }
    }

    /// A number that a power of two divides if it divides the address of every row.
    pub fn row_address_bits(&self) -> u64 {
        self.address | if self.rows > 1 { self.row_stride } else { 0 }
    }

    /// Whether each row is whole runs of `items` items, a power of two, each aligned to its size.
    pub fn has_vectors_of(&self, items: u64) -> bool {
        self.col_stride == self.item_bytes
            && (self.row_address_bits() | self.row_bytes()).is_multiple_of(items * self.item_bytes)
    }

    /// The rows as the lines of a kernel's operand.
    #[inline]
    pub fn as_lines(&self) -> Lines {
        Lines { address: self.address, line_stride: self.row_stride, item_stride: self.col_stride }
    }

    /// The same for an operand that may be missing, which then has the address zero.
    pub fn lines_if_any(region: Option<Self>) -> Lines {
        region.map_or(Lines { address: 0, line_stride: 0, item_stride: 0 }, |it| it.as_lines())
    }

    /// Cuts a region that is not empty into blocks of about `bytes`, and of at least one item.
    /// Blocks are whole rows or part of one, so each is contiguous in row-major order.
    pub fn chunks(&self, bytes: u64) -> Blocks {
        let cols = (bytes / self.item_bytes).clamp(1, self.cols);
        self.blocks(((bytes / self.row_bytes()).max(1), cols))
    }

    /// Cuts the region into blocks of a shape that is not empty.
    pub fn blocks(&self, block: (u64, u64)) -> Blocks {
        Blocks { whole: (self.rows, self.cols), block }
    }
}

/// A grid of blocks over a region, numbered in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    whole: (u64, u64),
    block: (u64, u64),
}

impl Blocks {
    pub fn len(&self) -> u64 {
        self.whole.0.div_ceil(self.block.0) * self.whole.1.div_ceil(self.block.1)
    }

    /// The rows and columns of a block.
    pub fn get(&self, number: u64) -> (Range<u64>, Range<u64>) {
        let across = self.whole.1.div_ceil(self.block.1);
        let (row, col) = (number / across * self.block.0, number % across * self.block.1);
        (row..self.whole.0.min(row + self.block.0), col..self.whole.1.min(col + self.block.1))
    }
}

/// Turns the operands of a plain copy so that their rows are dense and as long as can be.
pub(crate) fn longest_rows(src: Region, dst: Region) -> (Region, Region) {
    let merge = |src: Region, dst: Region| match src.is_dense() && dst.is_dense() {
        true => (src.flatten(), dst.flatten()),
        false => (src, dst),
    };
    let dense_bytes = |(src, dst): (Region, Region)| {
        if src.has_dense_rows() && dst.has_dense_rows() { dst.row_bytes() } else { 0 }
    };
    let (by_rows, by_cols) = (merge(src, dst), merge(src.t(), dst.t()));
    if dense_bytes(by_cols) > dense_bytes(by_rows) { by_cols } else { by_rows }
}
