//! Where an element is in its matrix, however an algorithm has turned the lines.

use bytemuck::{Pod, Zeroable};

use crate::algorithm::{Place, Strided};
use crate::raw::divisor::Divisor;

/// Where a function's element is. A function that takes one is told, with nothing more in the call.
///
/// In a reduction, what follows [`combine!`](crate::combine) is told of the first element of its line or bag.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    index: u64,
    rows: u64,
    cols: Divisor,
}

impl Position {
    /// Its number, counted row after row.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.index as usize
    }

    /// Its row.
    #[inline(always)]
    pub fn row(self) -> usize {
        self.cols.div_rem(self.index).0 as usize
    }

    /// Its column.
    #[inline(always)]
    pub fn col(self) -> usize {
        self.cols.div_rem(self.index).1 as usize
    }

    /// The rows of the operands.
    #[inline(always)]
    pub fn nrows(self) -> usize {
        self.rows as usize
    }

    /// Their columns.
    #[inline(always)]
    pub fn ncols(self) -> usize {
        self.col_count() as usize
    }

    #[inline(always)]
    fn col_count(self) -> u64 {
        if self.cols.get() == NO_COLS { 0 } else { self.cols.get() }
    }
}

/// Stands for zero, by which nothing can be divided.
const NO_COLS: u64 = u64::MAX;

/// The shape of a call, as its caller sees it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Frame {
    rows: u64,
    cols: Divisor,
    last: u64,
}

impl Frame {
    /// The product of the two fits in 64 bits.
    pub fn new(rows: u64, cols: u64) -> Self {
        let last = (rows * cols).saturating_sub(1);
        Self { rows, cols: Divisor::new(if cols == 0 { NO_COLS } else { cols }), last }
    }

    /// The "addresses" of `indices` are the elements' numbers. A place past the end is kept within the matrix.
    #[inline(always)]
    pub(super) fn position(&self, indices: &Strided<u8>, place: Place) -> Position {
        let index = indices.at(place).address().min(self.last);
        Position { index, rows: self.rows, cols: self.cols }
    }
}
