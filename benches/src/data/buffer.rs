//! Matrices with any layout, in several copies that take turns.

use cumat::{Device, Layout, Matrix, Order, Result, Shape, View, ViewMut};
use serde::Serialize;

use super::{Operand, Scalar};

/// Each turn starts at a multiple of this many elements, so all are aligned alike.
const ALIGNMENT: usize = 1024;

/// How a matrix lies in a buffer.
#[derive(Clone, Copy, Serialize)]
pub struct Placement {
    pub is_col_major: bool,
    pub offset: usize,
    /// Elements between lines.
    pub gap: usize,
}

impl Placement {
    pub const DENSE: Self = Self { is_col_major: false, offset: 0, gap: 0 };
    pub const COLUMNS: Self = Self { is_col_major: true, ..Self::DENSE };

    fn layout(self, shape @ (rows, cols): Shape) -> Result<Layout> {
        let (order, line) =
            if self.is_col_major { (Order::ColMajor, rows) } else { (Order::RowMajor, cols) };
        Layout::new(order, self.offset, shape, line + self.gap)
    }
}

impl Operand {
    /// How many of these a [`Buffer`] of this size holds, or one if it is too small.
    pub fn turns_in(self, bytes: usize) -> usize {
        (bytes / self.element.bytes() / self.len().next_multiple_of(ALIGNMENT)).max(1)
    }
}

/// With enough turns, no cache still holds a matrix when its turn comes again.
pub struct Buffer<T> {
    matrix: Matrix<T>,
    layouts: Vec<Layout>,
    turn: usize,
}

impl<T: Scalar> Buffer<T> {
    pub fn random(device: &Device, operand: Operand, turns: usize) -> Result<Self> {
        Self::new(operand, turns, |row| {
            Matrix::from_slice(device, row, &operand.shaped(row).host())
        })
    }

    /// One turn, with the values that the operand [gives](Operand::host).
    pub fn of(device: &Device, operand: Operand) -> Result<Self> {
        let mut buffer = Self::zeros(device, operand, 1)?;
        buffer.next_mut()?.copy_from_slice(&operand.host())?;
        Ok(buffer)
    }

    pub fn zeros(device: &Device, like: Operand, turns: usize) -> Result<Self> {
        Self::new(like, turns, |row| Matrix::zeros(device, row))
    }

    fn new(
        Operand { shape, placement, .. }: Operand,
        turns: usize,
        allocate: impl FnOnce(Shape) -> Result<Matrix<T>>,
    ) -> Result<Self> {
        let step = placement.layout(shape)?.end().next_multiple_of(ALIGNMENT);
        let layout =
            |turn| Placement { offset: placement.offset + turn * step, ..placement }.layout(shape);
        let layouts = (0..turns).map(layout).collect::<Result<_>>()?;
        Ok(Self { matrix: allocate((1, turns * step))?, layouts, turn: 0 })
    }

    pub fn next(&mut self) -> Result<View<'_, T>> {
        let layout = self.take_turn();
        self.matrix.with_layout(layout)
    }

    pub fn next_mut(&mut self) -> Result<ViewMut<'_, T>> {
        let layout = self.take_turn();
        self.matrix.with_layout_mut(layout)
    }

    /// The values of the first turn, row after row.
    pub fn first(&self) -> Result<Vec<T>> {
        self.matrix.with_layout(self.layouts[0])?.to_vec()
    }

    fn take_turn(&mut self) -> Layout {
        self.turn += 1;
        self.layouts[(self.turn - 1) % self.layouts.len()]
    }
}
