//! Random data and an output buffer, allocated once and viewed in any shape.

use anyhow::{Result, ensure};
use cumat::{Device, Layout, Matrix, Order, Pod, Shape, bf16, f16};
use fastrand::Rng;

/// Data of less than this is used in turn with other data, so that no cache holds it.
const UNCACHED_BYTES: usize = 256 << 20;

pub trait Element: Pod + PartialEq {
    /// Floats are in `[0, 1)`.
    fn random(rng: &mut Rng) -> Self;
}

impl Element for u8 {
    fn random(rng: &mut Rng) -> Self {
        rng.u8(..)
    }
}

impl Element for f16 {
    fn random(rng: &mut Rng) -> Self {
        Self::from_bits(rng.u16(..Self::ONE.to_bits()))
    }
}

impl Element for bf16 {
    fn random(rng: &mut Rng) -> Self {
        Self::from_f32(rng.f32() * 0.99)
    }
}

impl Element for f32 {
    fn random(rng: &mut Rng) -> Self {
        rng.f32()
    }
}

impl Element for f64 {
    fn random(rng: &mut Rng) -> Self {
        rng.f64()
    }
}

/// How a matrix lies in a buffer.
#[derive(Clone, Copy)]
pub struct Placement {
    pub order: Order,
    pub offset: usize,
    /// Elements between lines.
    pub gap: usize,
}

impl Placement {
    pub const DENSE: Self = Self { order: Order::RowMajor, offset: 0, gap: 0 };

    pub fn layout(self, shape: Shape) -> cumat::Result<Layout> {
        let line = if self.order == Order::RowMajor { shape.1 } else { shape.0 };
        Layout::new(self.order, self.offset, shape, line + self.gap)
    }
}

pub struct Arena<T> {
    pub device: Device,
    /// What `src` holds.
    pub values: Vec<T>,
    pub src: Matrix<T>,
    pub dst: Matrix<T>,
    rng: Rng,
}

impl<T: Element> Arena<T> {
    pub fn new(device: &Device, src_bytes: usize, dst_bytes: usize) -> Result<Self> {
        let mut rng = Rng::with_seed(0);
        let values: Vec<_> = (0..src_bytes / size_of::<T>()).map(|_| T::random(&mut rng)).collect();
        let src = Matrix::from_slice(device, (1, values.len()), &values)?;
        let dst = Matrix::zeros(device, (1, dst_bytes / size_of::<T>()))?;
        Ok(Self { device: device.clone(), values, src, dst, rng })
    }

    /// Room for one matrix of this shape, or for as many as it takes to keep them out of the caches.
    pub fn for_shape(device: &Device, (rows, cols): Shape) -> Result<Self> {
        let bytes = (rows * cols * size_of::<T>()).max(UNCACHED_BYTES);
        Self::new(device, bytes, bytes)
    }

    pub fn random_indices(&mut self, len: usize, rows: usize) -> Vec<i64> {
        (0..len).map(|_| self.rng.i64(0..rows as i64)).collect()
    }

    /// Consecutive stretches of the data, each in an allocation of its own.
    pub fn parts(&self, shapes: &[Shape]) -> cumat::Result<Vec<Matrix<T>>> {
        let mut offset = 0;
        let part = |&shape: &Shape| {
            let layout = Placement { offset, ..Placement::DENSE }.layout(shape)?;
            offset = layout.end();
            self.src.with_layout(layout)?.to_matrix()
        };
        shapes.iter().map(part).collect()
    }

    pub fn turns(&self, from: Layout, to: Layout) -> Turns {
        let step = from.end().max(to.end()).next_multiple_of(1024);
        let room = self.src.len().min(self.dst.len()).min(UNCACHED_BYTES / size_of::<T>());
        Turns { from, to, step, count: (room / step).max(1), turn: 0 }
    }

    /// `found` must be the rows `picks` of the row-major matrix at `table`.
    pub fn check_rows(&self, found: &[T], table: Layout, picks: &[i64]) -> Result<()> {
        for (row, &pick) in found.chunks(table.shape().1).zip(picks) {
            let start = table.offset() + pick as usize * table.leading_dim();
            ensure!(row == &self.values[start..start + row.len()], "row {pick} is wrong");
        }
        Ok(())
    }
}

/// A source and a destination that move through the arena.
pub struct Turns {
    from: Layout,
    to: Layout,
    step: usize,
    count: usize,
    turn: usize,
}

impl Turns {
    pub fn next(&mut self) -> cumat::Result<(Layout, Layout)> {
        let shift = self.turn % self.count * self.step;
        self.turn += 1;
        let shifted =
            |it: Layout| Layout::new(it.order(), it.offset() + shift, it.shape(), it.leading_dim());
        Ok((shifted(self.from)?, shifted(self.to)?))
    }
}
