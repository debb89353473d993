//! Functions of each kind, for `tests/ops/functions`. Their arithmetic is exact, so any order of equal operations
//! gives equal results.

#![allow(missing_docs)]

use cumat_device::operator::Operator;
use cumat_device::prelude::*;

#[map(T = [f32, bf16])]
pub fn add_scaled<T: Float>(x: T, y: f32, #[scalar] scale: T::Wide) -> f32 {
    x.to_f32() + Float::to_f32(scale) * y
}

/// It would overflow on a zero, and its result is no whole number of words.
#[map]
pub fn label(#[scalar] tag: [u8; 3], at: Position, positive: u8) -> [u16; 7] {
    let [row, col, index, rows, cols] = [at.row(), at.col(), at.index(), at.nrows(), at.ncols()];
    [
        row as u16,
        col as u16,
        index as u16,
        rows as u16,
        cols as u16,
        tag[2].into(),
        (positive - 1).into(),
    ]
}

/// A hash of a sequence that depends on its order. It too is no whole number of words.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Digest {
    factor: u16,
    hash: u16,
    len: u16,
}

impl Digest {
    fn of(x: f32) -> Self {
        Self { factor: 31, hash: x as i32 as u16, len: 1 }
    }
}

#[derive(Clone, Copy)]
struct Append;

impl Operator<Digest> for Append {
    const IDENTITY: Digest = Digest { factor: 1, hash: 0, len: 0 };

    fn combine(self, left: Digest, right: Digest) -> Digest {
        let hash = left.hash.wrapping_mul(right.factor).wrapping_add(right.hash);
        Digest {
            factor: left.factor.wrapping_mul(right.factor),
            hash,
            len: left.len.wrapping_add(right.len),
        }
    }

    /// Safe code may write this, so it must never be called.
    fn combine_all(self, _: Digest, _: usize, nth: impl Fn(usize) -> Digest) -> Digest {
        nth(1 << 40)
    }
}

#[reduce]
pub fn line_hash(x: f32, y: f32, at: Position) -> f32 {
    let digest: Digest = combine!(Append, Digest::of(x + y + (at.index() % 5) as f32));
    f32::from(digest.hash) + f32::from(digest.len) + at.index() as f32
}

#[scan]
pub fn running_hash(x: f32, y: f32, at: Position) -> f32 {
    let digest: Digest = combine!(Append, Digest::of(x + y + (at.index() % 5) as f32));
    f32::from(digest.hash) + f32::from(digest.len) + at.index() as f32
}

#[reduce_then_map]
pub fn less_sum(x: f32, gain: f32, at: Position) -> f32 {
    let scaled = x * gain;
    let sum: i32 = combine!(Add, x as i32);
    scaled - sum as f32 + (at.index() % 5) as f32
}

/// Its inputs are positive, so it fails if it is ever given one of its own results.
#[reduce_then_map]
pub fn excess(x: u32) -> u32 {
    #[cfg(not(target_arch = "nvptx64"))]
    assert!(x > 0);
    let least: u32 = combine!(Min, x);
    #[cfg(not(target_arch = "nvptx64"))]
    assert!(x > 0);
    x.wrapping_sub(least)
}

/// A 2 x 2 matrix, which is as large as a value can be.
pub type Square = [u64; 4];

#[operator(identity = [1, 0, 0, 1])]
pub fn product([a, b, c, d]: Square, [e, f, g, h]: Square) -> Square {
    let dot = |a: u64, b: u64, c: u64, d: u64| a.wrapping_mul(b).wrapping_add(c.wrapping_mul(d));
    [dot(a, e, b, g), dot(a, f, b, h), dot(c, e, d, g), dot(c, f, d, h)]
}

/// With a limit that is NaN, it answers at random on the host.
#[filter]
pub fn is_above(x: f32, limit: f32, #[scalar] from_col: usize, at: Position) -> bool {
    #[cfg(not(target_arch = "nvptx64"))]
    if limit.is_nan() {
        use core::sync::atomic::{AtomicU32, Ordering};
        static CALLS: AtomicU32 = AtomicU32::new(0);
        return CALLS.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b9) >> 29
            < x as u32 % 8;
    }
    x > limit && at.col() >= from_col
}
