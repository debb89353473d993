//! A matrix of any type, with a model of what it must hold.

use std::any::Any;
use std::fmt::Debug;

use fastrand::Rng;

use super::grid::Grid;
use super::spec::{Spec, Type};
use crate::{HostMatrix, Layout, Matrix, Order, Pod, Result, Shape, Stream, View, ViewMut, bf16};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Device,
    Host,
}

/// A flat buffer, and the view of it that the next operation gets.
pub struct Operand {
    pub element: Type,
    /// The view's stream, if it is not the buffer's home.
    pub on: Option<Stream>,
    layout: Layout,
    buffer: Box<dyn AnyBuffer>,
    model: Vec<f64>,
}

impl Operand {
    /// `len` random elements, all in view.
    pub fn new(
        home: &Stream,
        rng: &mut Rng,
        element: Type,
        memory: Memory,
        len: usize,
    ) -> Result<Self> {
        let model = Spec::input(1, len).generate(rng).values;
        let buffer = match element {
            Type::F32 => Buffer::<f32>::boxed(home, memory, &model),
            Type::F64 => Buffer::<f64>::boxed(home, memory, &model),
            Type::Bf16 => Buffer::<bf16>::boxed(home, memory, &model),
            Type::I8 => Buffer::<i8>::boxed(home, memory, &model),
            Type::I64 => Buffer::<i64>::boxed(home, memory, &model),
            Type::U64 => Buffer::<u64>::boxed(home, memory, &model),
        }?;
        let layout = Layout::new(Order::RowMajor, 0, (1, len), len)?;
        Ok(Self { element, on: None, layout, buffer, model })
    }

    /// Moves the view to a random offset and leading dimension, often those of whole vectors.
    pub fn select(&mut self, rng: &mut Rng, order: Order, shape: Shape) -> Result<()> {
        let (lines, line) = if order == Order::RowMajor { shape } else { (shape.1, shape.0) };
        let room = self.model.len() - lines * line;
        let gap = [0, 0, 8, rng.usize(1..8)][rng.usize(..4)].min(room / lines.max(1));
        let offset = rng.usize(..=room - lines * gap);
        let offset = if rng.bool() { offset / 8 * 8 } else { offset };
        self.layout = Layout::new(order, offset, shape, line + gap)?;
        Ok(())
    }

    pub fn view<T: Element>(&self) -> View<'_, T> {
        let buffer: &dyn Any = &*self.buffer;
        buffer.downcast_ref::<Buffer<T>>().unwrap().view(self.layout, self.on.as_ref())
    }

    pub fn view_mut<T: Element>(&mut self) -> ViewMut<'_, T> {
        let buffer: &mut dyn Any = &mut *self.buffer;
        buffer.downcast_mut::<Buffer<T>>().unwrap().view_mut(self.layout, self.on.as_ref())
    }

    /// What the view holds according to the model.
    pub fn expected(&self) -> Grid {
        Grid::from_fn(self.layout.shape(), |row, col| self.model[self.position(row, col)])
    }

    pub fn to_slice<T: Element>(&self) -> Vec<T> {
        convert(&self.expected().values)
    }

    /// Writes the model only, rounding as the type does.
    pub fn expect(&mut self, grid: &Grid) {
        for (i, &value) in grid.values.iter().enumerate() {
            let position = self.position(i / grid.cols, i % grid.cols);
            self.model[position] = match self.element {
                Type::F32 => f32::of(value).value(),
                Type::Bf16 => bf16::of(value).value(),
                Type::F64 | Type::I8 | Type::I64 | Type::U64 => value,
            };
        }
    }

    /// Writes the view from a slice. In host memory, the host does so itself.
    pub fn upload(&mut self, stream: &Stream, grid: &Grid) -> Result<()> {
        self.expect(grid);
        self.buffer.upload(self.layout, stream, &grid.values)
    }

    /// Writes the view by work that is queued on `stream`, in any memory.
    pub fn queue_write(&mut self, stream: &Stream, grid: &Grid) -> Result<()> {
        self.expect(grid);
        self.buffer.queue_write(self.layout, stream, &grid.values)
    }

    pub fn set_stream(&mut self, stream: &Stream) -> Result<()> {
        self.buffer.set_stream(stream)
    }

    /// Copies the view on `stream`, without a wait.
    pub fn snapshot(&self, stream: &Stream) -> Result<Snapshot> {
        let copy = self.buffer.copy(self.layout, stream)?;
        Ok(Snapshot { copy, layout: self.layout, expected: self.expected().values })
    }

    /// Compares the whole buffer with the model, so all that is out of view is a guard.
    #[track_caller]
    pub fn check(&self, context: &dyn Debug) -> Result<()> {
        assert_equal(&self.buffer.download()?, &self.model, &(self.layout, context));
        Ok(())
    }

    pub fn is_right(&self) -> Result<bool> {
        Ok(self.buffer.download()? == self.model)
    }

    fn position(&self, row: usize, col: usize) -> usize {
        let (line, item) =
            if self.layout.order() == Order::RowMajor { (row, col) } else { (col, row) };
        self.layout.offset() + line * self.layout.leading_dim() + item
    }
}

/// A result to be checked later.
pub struct Snapshot {
    copy: Box<dyn AnyBuffer>,
    layout: Layout,
    expected: Vec<f64>,
}

impl Snapshot {
    pub fn check(&self, context: &dyn Debug) -> Result<()> {
        assert_equal(&self.copy.download()?, &self.expected, &(self.layout, context));
        Ok(())
    }
}

#[track_caller]
fn assert_equal(found: &[f64], expected: &[f64], context: &dyn Debug) {
    assert_eq!(found.len(), expected.len(), "{context:?}");
    if let Some(i) = (0..found.len()).find(|&i| found[i] != expected[i]) {
        panic!("element {i} is {}, not {}: {context:?}", found[i], expected[i]);
    }
}

pub trait Element: Pod + Send + Sync {
    fn of(value: f64) -> Self;
    fn value(self) -> f64;
}

impl Element for f32 {
    fn of(value: f64) -> Self {
        value as f32
    }

    fn value(self) -> f64 {
        self.into()
    }
}

impl Element for f64 {
    fn of(value: f64) -> Self {
        value
    }

    fn value(self) -> f64 {
        self
    }
}

impl Element for bf16 {
    fn of(value: f64) -> Self {
        Self::from_f32(value as f32)
    }

    fn value(self) -> f64 {
        self.into()
    }
}

impl Element for i8 {
    fn of(value: f64) -> Self {
        value as i8
    }

    fn value(self) -> f64 {
        self.into()
    }
}

impl Element for i64 {
    fn of(value: f64) -> Self {
        value as i64
    }

    fn value(self) -> f64 {
        self as f64
    }
}

/// The model has its bits as a signed number, which an `f64` holds.
impl Element for u64 {
    fn of(value: f64) -> Self {
        i64::of(value) as u64
    }

    fn value(self) -> f64 {
        (self as i64).value()
    }
}

fn convert<T: Element>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::of(value)).collect()
}

enum Buffer<T> {
    Device(Matrix<T>),
    Host(HostMatrix<T>),
}

impl<T: Element> Buffer<T> {
    fn boxed(home: &Stream, memory: Memory, values: &[f64]) -> Result<Box<dyn AnyBuffer>> {
        let (shape, values) = ((1, values.len()), convert(values));
        Ok(Box::new(match memory {
            Memory::Device => Self::Device(Matrix::from_slice(home, shape, &values)?),
            Memory::Host => Self::Host(HostMatrix::from_vec(home, shape, values)?),
        }))
    }

    fn whole(&self) -> View<'_, T> {
        match self {
            Self::Device(matrix) => matrix.view(),
            Self::Host(matrix) => matrix.view(),
        }
    }

    fn view<'a>(&'a self, layout: Layout, on: Option<&'a Stream>) -> View<'a, T> {
        let view = self.whole().with_layout(layout).unwrap();
        on.map_or(view, |stream| view.on(stream).unwrap())
    }

    fn view_mut<'a>(&'a mut self, layout: Layout, on: Option<&'a Stream>) -> ViewMut<'a, T> {
        let view = match self {
            Self::Device(matrix) => matrix.with_layout_mut(layout),
            Self::Host(matrix) => matrix.with_layout_mut(layout),
        };
        on.into_iter().fold(view.unwrap(), |view, stream| view.on(stream).unwrap())
    }
}

trait AnyBuffer: Any + Send {
    fn upload(&mut self, layout: Layout, stream: &Stream, values: &[f64]) -> Result<()>;
    fn queue_write(&mut self, layout: Layout, stream: &Stream, values: &[f64]) -> Result<()>;
    fn set_stream(&mut self, stream: &Stream) -> Result<()>;
    fn copy(&self, layout: Layout, stream: &Stream) -> Result<Box<dyn AnyBuffer>>;
    fn download(&self) -> Result<Vec<f64>>;
}

impl<T: Element> AnyBuffer for Buffer<T> {
    fn upload(&mut self, layout: Layout, stream: &Stream, values: &[f64]) -> Result<()> {
        self.view_mut(layout, Some(stream)).copy_from_slice(&convert(values))
    }

    fn queue_write(&mut self, layout: Layout, stream: &Stream, values: &[f64]) -> Result<()> {
        let src = Matrix::from_slice(stream, layout.shape(), &convert::<T>(values))?;
        self.view_mut(layout, Some(stream)).copy_from(&src)
    }

    fn set_stream(&mut self, stream: &Stream) -> Result<()> {
        match self {
            Self::Device(matrix) => matrix.set_stream(stream),
            Self::Host(matrix) => matrix.set_stream(stream),
        }
    }

    fn copy(&self, layout: Layout, stream: &Stream) -> Result<Box<dyn AnyBuffer>> {
        Ok(Box::new(Self::Device(self.view(layout, Some(stream)).to_matrix()?)))
    }

    fn download(&self) -> Result<Vec<f64>> {
        Ok(self.whole().to_vec()?.into_iter().map(T::value).collect())
    }
}
