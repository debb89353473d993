//! What the tests share.

#[macro_use]
mod target;

pub mod heap;
mod isolated;
#[macro_use]
pub mod keys;
pub mod launches;
pub mod lengths;
#[macro_use]
pub mod neighbour;
#[macro_use]
mod graph;
mod placed;
pub mod spy;

use std::fmt::Debug;

use bytemuck::cast_slice_mut;
use fastrand::Rng;
pub use graph::OwnersGraph;
pub use isolated::*;
pub use placed::Placed;
pub use target::{Target, Turn, run_on};

use crate::{Error, Order, Pod, Result, Shape};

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

/// Any bits at all, NaN payloads included.
pub fn random_values<T: Pod>(rng: &mut Rng, len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    let bytes = size_of_val(&values[..]);
    if bytes > 0 {
        cast_slice_mut(&mut values).copy_from_slice(
            &bytemuck::cast_slice::<u64, u8>(&random_words(rng, bytes.div_ceil(8)))[..bytes],
        );
    }
    values
}

fn random_words(rng: &mut Rng, len: usize) -> Vec<u64> {
    (0..len).map(|_| rng.u64(..)).collect()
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
    assert_same_in(found, expected, &context);
}

/// It is compiled once for each type of element, whatever the context.
#[track_caller]
fn assert_same_in<T: Pod + Debug>(found: &[T], expected: &[T], context: &dyn Debug) {
    let show = |at: usize| format!("{:?}, not {:?}", found[at], expected[at]);
    assert_eq!(found.len(), expected.len(), "{context:?}");
    if size_of::<T>() > 0 {
        compare([found, expected].map(bytemuck::cast_slice), size_of::<T>(), &show, context);
    }
}

#[track_caller]
fn compare(
    [found, expected]: [&[u8]; 2],
    item_bytes: usize,
    show: &dyn Fn(usize) -> String,
    context: &dyn Debug,
) {
    if found != expected {
        let at = found.iter().zip(expected).take_while(|(a, b)| a == b).count() / item_bytes;
        panic!("element {at} is {}: {context:?}", show(at));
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
