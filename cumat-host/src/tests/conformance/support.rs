use std::fmt::Debug;

use bytemuck::{bytes_of, bytes_of_mut};
use cumat::{Device, Error, HostMatrix, Layout, Matrix, Order, Pod, Result, Shape, View, ViewMut};
use fastrand::Rng;

/// Calls a generic function for elements of every access width, and of sizes that have none.
macro_rules! for_each_size {
    ($test:ident($($argument:expr),*)) => {{
        $test::<u8>($($argument),*)?;
        $test::<u16>($($argument),*)?;
        $test::<[u8; 3]>($($argument),*)?;
        $test::<f32>($($argument),*)?;
        $test::<u64>($($argument),*)?;
        $test::<[u32; 3]>($($argument),*)?;
        $test::<u128>($($argument),*)?;
        $test::<[u64; 4]>($($argument),*)
    }};
}
pub(crate) use for_each_size;

pub fn is_cuda(device: &Device) -> bool {
    device.to_string().starts_with("cuda")
}

/// Any bits at all, NaN payloads included.
pub fn random_values<T: Pod>(rng: &mut Rng, len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    values.iter_mut().for_each(|value| rng.fill(bytes_of_mut(value)));
    values
}

/// Up to `max`, evenly over the orders of magnitude, and often a multiple of a vector.
pub fn random_len(rng: &mut Rng, max: usize) -> usize {
    let len = ((max as f64 + 1.0).powf(rng.f64()) as usize).clamp(1, max.max(1));
    if len > 16 && rng.u8(..3) == 0 { len / 16 * 16 } else { len }
}

/// A tall, wide or square shape of at most `max_len` elements.
pub fn random_shape(rng: &mut Rng, max_len: usize) -> Shape {
    let first = random_len(rng, max_len);
    let most = max_len / first;
    let second = if rng.bool() { rng.usize(1..=most) } else { random_len(rng, most) };
    if rng.bool() { (first, second) } else { (second, first) }
}

pub fn random_order(rng: &mut Rng) -> Order {
    if rng.u8(..3) == 0 { Order::ColMajor } else { Order::RowMajor }
}

/// Compares bits, so that NaNs and signed zeros count.
#[track_caller]
pub fn assert_same<T: Pod + Debug>(found: &[T], expected: &[T], context: impl Debug) {
    assert_eq!(found.len(), expected.len(), "{context:?}");
    if let Some(i) = (0..found.len()).find(|&i| bytes_of(&found[i]) != bytes_of(&expected[i])) {
        panic!("element {i} is {:?}, not {:?}: {context:?}", found[i], expected[i]);
    }
}

/// The result is an error whose message has each of `words`.
#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T>, words: &[&str]) -> Error {
    let error = result.expect_err("the call should fail");
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} not in: {message}");
    error
}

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
    pub fn random(device: &Device, rng: &mut Rng, shape: Shape) -> Result<Self> {
        let order = random_order(rng);
        Self::with_values(device, rng, order, shape, None)
    }

    /// `values` in row-major order, at a random offset and leading dimension.
    pub fn with_values(
        device: &Device,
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

    pub fn over(device: &Device, layout: Layout, initial: Vec<T>, on_host: bool) -> Result<Self> {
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

fn positions(layout: Layout) -> impl Iterator<Item = usize> {
    let (rows, cols) = layout.shape();
    (0..rows * cols).map(move |i| {
        let (line, item) = match layout.order() {
            Order::RowMajor => (i / cols, i % cols),
            Order::ColMajor => (i % cols, i / cols),
        };
        layout.offset() + line * layout.leading_dim() + item
    })
}
