//! Keys of any sortable type as plain bits, with NumPy's order stated by the type's own comparison.

use std::cmp::Ordering;

use fastrand::Rng;

use crate::{Direction, Pod};

/// A type of key, so that tests which work on bits are compiled once.
#[derive(Clone, Copy)]
pub struct KeyKind {
    pub name: &'static str,
    pub bytes: usize,
    ascending: fn(u64, u64) -> Ordering,
}

impl KeyKind {
    pub const fn of<T: Pod + PartialOrd>(name: &'static str) -> Self {
        let ascending = |a, b| {
            let [a, b] = [a, b].map(from_bits::<T>);
            let is_nan = |key: T| key.partial_cmp(&key).is_none();
            a.partial_cmp(&b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
        };
        Self { name, bytes: size_of::<T>(), ascending }
    }

    pub fn compare(&self, a: u64, b: u64) -> Ordering {
        (self.ascending)(a, b)
    }

    /// The positions of a stable sort.
    pub fn order(&self, row: &[u64], direction: Direction) -> Vec<usize> {
        let mut order = Vec::from_iter(0..row.len());
        order.sort_by(|&a, &b| match direction {
            Direction::Ascending => self.compare(row[a], row[b]),
            Direction::Descending => self.compare(row[b], row[a]),
        });
        order
    }

    /// The extremes of the integers, and every float's zeros, infinities, and first and last NaNs.
    pub fn special(&self) -> Vec<u64> {
        let sign = 1 << (8 * self.bytes - 1);
        let infinities =
            [0x7c00, 0x7f80, 0x7f80_0000, 0x7ff0 << 48].into_iter().filter(|&it| it < sign);
        let near = infinities.flat_map(|it| [it - 1, it, it + 1]);
        near.chain([0, 1, sign - 1]).flat_map(|it| [it, it | sign]).collect()
    }

    /// Keys of a random kind: with few ties or many, special ones, or ones in which some bytes never vary.
    pub fn random(&self, rng: &mut Rng, len: usize) -> Vec<u64> {
        let all = u64::MAX >> (64 - 8 * self.bytes);
        let varying = match rng.bool() {
            true => all,
            false => all & u64::from_le_bytes([(); 8].map(|()| [0, 0, 1, 0xff][rng.usize(..4)])),
        };
        let base = rng.u64(..) & all;
        let pool_len = super::random_len(rng, 4 * len);
        let mut pool = Vec::from_iter((0..pool_len).map(|_| base ^ rng.u64(..) & varying));
        if rng.u8(..3) == 0 {
            pool.extend(self.special().repeat(1 + pool_len / 50));
        }
        (0..len).map(|_| pool[rng.usize(..pool.len())]).collect()
    }
}

pub fn from_bits<T: Pod>(bits: u64) -> T {
    bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])
}

pub fn to_bits<T: Pod>(value: T) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    u64::from_le_bytes(bytes)
}

/// An array with a [`KeyKind`] and an instance of a generic function, for each sortable type.
macro_rules! for_each_key {
    ($function:ident as $pointer:ty) => {
        for_each_key!($function as $pointer: i32 u32 i64 u64 f16 bf16 f32 f64 i8 u8 i16 u16)
    };
    ($function:ident as $pointer:ty: $($key:ident)+) => {
        [$((KeyKind::of::<$key>(stringify!($key)), $function::<$key> as $pointer)),+]
    };
}
