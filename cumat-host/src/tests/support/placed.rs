//! Matrices between guards.

use std::fmt::Debug;

use fastrand::Rng;

use super::{Target, assert_same, random_order, random_values};
use crate::{HostMatrix, Layout, Matrix, Order, Pod, Result, Shape, View, ViewMut};

/// A matrix somewhere inside a larger buffer, whose other elements must never change.
pub struct Placed<T> {
    buffer: Buffer<T>,
    initial: Vec<T>,
    pub layout: Layout,
}

enum Buffer<T> {
    Device(Matrix<T>),
    Host(HostMatrix<T>),
}

impl<T: Pod + Debug> Placed<T> {
    /// Random bits, with a random layout.
    pub fn random(device: &Target, rng: &mut Rng, shape: Shape) -> Result<Self> {
        let order = random_order(rng);
        Self::with_values(device, rng, order, shape, None)
    }

    /// `values` in row-major order, at a random offset and leading dimension.
    pub fn with_values(
        device: &Target,
        rng: &mut Rng,
        order: Order,
        shape: Shape,
        values: Option<&[T]>,
    ) -> Result<Self> {
        let mut slack = || [0, 0, 16, rng.usize(1..20)][rng.usize(..4)];
        let line = if order == Order::RowMajor { shape.1 } else { shape.0 };
        let layout = Layout::new(order, slack(), shape, line + slack())?;
        // Often no guard at the end, so that the emulator sees a read past it.
        let len = layout.end() + slack();
        let mut initial = random_values(rng, len);
        if let Some(values) = values {
            positions(layout).zip(values).for_each(|(at, &value)| initial[at] = value);
        }
        Self::over(device, layout, initial, rng.u8(..8) == 0)
    }

    pub fn over(device: &Target, layout: Layout, initial: Vec<T>, on_host: bool) -> Result<Self> {
        let shape = (1, initial.len());
        let buffer = match on_host {
            true => Buffer::Host(HostMatrix::from_vec(device, shape, initial.clone())?),
            false => Buffer::Device(Matrix::from_slice(device, shape, &initial)?),
        };
        Ok(Self { buffer, initial, layout })
    }

    pub fn view(&self) -> View<'_, T> {
        match &self.buffer {
            Buffer::Device(buffer) => buffer.with_layout(self.layout).unwrap(),
            Buffer::Host(buffer) => buffer.with_layout(self.layout).unwrap(),
        }
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        match &mut self.buffer {
            Buffer::Device(buffer) => buffer.with_layout_mut(self.layout).unwrap(),
            Buffer::Host(buffer) => buffer.with_layout_mut(self.layout).unwrap(),
        }
    }

    /// The elements that it was made with, row after row.
    pub fn initial(&self) -> Vec<T> {
        positions(self.layout).map(|at| self.initial[at]).collect()
    }

    /// The elements now, row after row. Panics if anything around them has changed.
    #[track_caller]
    pub fn read(&self, context: impl Debug) -> Vec<T> {
        self.read_in(&context)
    }

    #[track_caller]
    fn read_in(&self, context: &dyn Debug) -> Vec<T> {
        let mut now = match &self.buffer {
            Buffer::Device(buffer) => buffer.to_vec().unwrap(),
            Buffer::Host(buffer) => buffer.as_slice().unwrap().to_vec(),
        };
        let restore = |at: usize| std::mem::replace(&mut now[at], self.initial[at]);
        let values = positions(self.layout).map(restore).collect();
        assert_same(&now, &self.initial, ("guard", self.layout, context));
        values
    }

    #[track_caller]
    pub fn assert_holds(&self, expected: &[T], context: impl Debug) {
        assert_same(&self.read(&context), expected, (size_of::<T>(), self.layout, &context));
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        self.assert_holds(&self.initial(), "untouched");
    }
}

fn positions(layout: Layout) -> std::vec::IntoIter<usize> {
    let (rows, cols) = layout.shape();
    let (row_stride, col_stride) = match layout.order() {
        Order::RowMajor => (layout.leading_dim(), 1),
        Order::ColMajor => (1, layout.leading_dim()),
    };
    let mut positions = Vec::with_capacity(rows * cols);
    for row in 0..if cols == 0 { 0 } else { rows } {
        positions
            .extend((0..cols).map(|col| layout.offset() + row * row_stride + col * col_stride));
    }
    positions.into_iter()
}
