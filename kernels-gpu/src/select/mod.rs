//! The first `k` items of each row's stable sort, without sorting the row.
//!
//! A row is cut into *groups* of adjacent items, and a group's *lead* is its least ordinal. The first
//! `k` items all lie in the `k` groups with the first leads. So a row is read once to find the leads,
//! and then only those groups are read again, in whatever order its keys come.
//!
//! | Kernel | For | A row takes |
//! |---|---|---|
//! | [`first::top_k_first`] | a `k` of one, unless rows are long | from a thread to a block |
//! | [`first::top_k_first_wide`] | the same, with whole vectors of a dense row | from part of a warp to a block |
//! | [`tiny::top_k_tiny`] | tiny rows, unless `k` is a small part | a thread for each key |
//! | [`short::top_k_short`] | short rows and a small `k` | a warp, or part of one |
//! | [`long::top_k_long`] | other rows | a block |
//! | [`leads::top_k_leads`] | finding the leads beforehand, if rows are too few to fill the GPU | many blocks |
//! | [`leads::top_k_leads_across`] | the same, if the matrix is column-major | a lane of many warps |
//!
//! A `k` that a block's shared memory cannot hold takes another way: [`threshold`] finds the `k`th
//! ordinal, and [`compact`] copies the keys up to it for a sort.

pub mod compact;
pub mod first;
pub mod leads;
pub mod long;
pub mod short;
pub mod threshold;
pub mod tiny;

use bytemuck::{Pod, Zeroable};
use cumat_device::Vector;
use cumat_device::raw::block::Ordinal;
use cumat_device::raw::intrinsics::{load, store};

use crate::index::store_integer;
use crate::key::{Bits, KeyOrder};
use crate::lines::Lines;

/// The bits of a key, with the type in which they are compared.
pub trait Key: Bits {
    /// At least 32 bits, since a GPU takes extra steps to compute in 16.
    type Ordinal: Ordinal + Bits + From<Self>;

    /// Its ordinal. Zeros in front of a 16-bit key leave its order as it is.
    #[inline(always)]
    fn ordinal(self, order: &KeyOrder) -> Self::Ordinal {
        order.ordinal(Self::Ordinal::from(self))
    }

    /// The key at `index` among those that a vector holds.
    #[inline(always)]
    fn unpack(vector: Vector, index: usize) -> Self {
        let word = index * size_of::<Self>() / 4;
        let words = u64::from(vector[word]) | u64::from(vector[word | 1]) << 32;
        Self::truncate(words >> (index * size_of::<Self>() % 4 * 8))
    }
}

impl Key for u16 {
    type Ordinal = u32;
}

impl Key for u32 {
    type Ordinal = u32;
}

impl Key for u64 {
    type Ordinal = u64;
}

/// The rows to select from.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Source {
    /// A line for each row.
    pub keys: Lines,
    /// Which keys come first.
    pub order: KeyOrder,
    /// How many rows there are.
    pub rows: u64,
    /// Keys in a row, which is not empty.
    pub cols: u64,
}

impl Source {
    #[inline(always)]
    fn row(&self, row: u64) -> Row {
        let Self { keys, order, cols, .. } = *self;
        Row { address: keys.at(row, 0), stride: keys.item_stride, len: cols, order }
    }
}

/// One row of a [`Source`].
#[derive(Clone, Copy)]
struct Row {
    address: u64,
    stride: u64,
    len: u64,
    order: KeyOrder,
}

impl Row {
    /// The key at `position`, which is in the row.
    #[inline(always)]
    unsafe fn key<K: Key>(&self, position: u64) -> K {
        // SAFETY: the row has this position, and its keys are `K`s.
        unsafe { load(self.address.wrapping_add(position.wrapping_mul(self.stride))) }
    }

    /// The keys at `first`, and at each `step` after it. Those past the end of the row are its last.
    #[inline(always)]
    unsafe fn keys<K: Key, const N: usize>(&self, first: u32, step: u32) -> [K; N] {
        let mut keys = [K::zeroed(); N];
        for i in 0..N {
            let position = (first + i as u32 * step).min((self.len - 1) as u32);
            // SAFETY: the position is clamped to the row, which is not empty.
            keys[i] = unsafe { self.key(position.into()) };
        }
        keys
    }

    /// At most `len` keys from `first`, which is in the row.
    #[inline(always)]
    fn part(&self, first: u64, len: u64) -> Self {
        let address = self.address.wrapping_add(first.wrapping_mul(self.stride));
        Self { address, len: len.min(self.len - first), ..*self }
    }
}

/// Where the results go: a line of `k` items for each row.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Results {
    /// The keys, unless the address is zero.
    pub values: Lines,
    /// Their positions in the row.
    pub positions: Lines,
    /// Bytes in a position: 4 or 8.
    pub position_bytes: u64,
    /// From 1 to the length of a row.
    pub k: u64,
}

impl Results {
    /// Writes that the key at `position` of `keys`, which is row `row`, has this `rank`.
    #[inline(always)]
    unsafe fn write<K: Key>(&self, keys: &Row, row: u64, rank: u64, position: u64) {
        // SAFETY: the row has this position, the rank is under `k`, and only this thread writes it.
        unsafe {
            store_integer(self.positions.at(row, rank), self.position_bytes, position);
            if self.values.address != 0 {
                store(self.values.at(row, rank), keys.key::<K>(position));
            }
        }
    }
}
