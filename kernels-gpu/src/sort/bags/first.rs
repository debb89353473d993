//! The start of each sorted bag, as a row of a matrix.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, load, store};

use crate::element::kernel_tables;
use crate::index::store_integer;
use crate::key::Bits;
use crate::lines::Lines;
use crate::ragged::{NONE, Offsets};

/// Parameters of the kernels, which have at least a thread for each place of a result.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FirstOfBagsParams {
    /// The bags.
    pub bags: Offsets,
    /// The address of their sorted keys, which are dense.
    pub sorted: u64,
    /// The same for their positions, as `u32`s.
    pub order: u64,
    /// Receives a line of keys for each bag.
    pub values: Lines,
    /// Receives their positions.
    pub positions: Lines,
    /// Bytes in one of those: 4 or 8.
    pub position_width: u64,
    /// Places in a line.
    pub k: Divisor,
    /// The bits of the key that pads a line, at the position -1.
    pub fill: u64,
}

kernel_tables! { FirstOfBagsParams, K in [1 2 4 8]:
    first_of_bags = first::<K>, registers = 32;
}

#[inline(always)]
unsafe fn first<K: Bits>(p: Params<FirstOfBagsParams>) {
    let (bag, place) = p.k.div_rem(index_1d());
    if bag >= p.bags.bags {
        return;
    }
    // SAFETY: the launch contract. The bag is cut at the end of the keys, and the place is this thread's.
    unsafe {
        let (begin, len) = p.bags.bag(bag);
        let (mut key, mut position) = (K::truncate(p.fill), NONE);
        if place < len {
            key = load(p.sorted + (begin + place) * size_of::<K>() as u64);
            position = load::<u32>(p.order + 4 * (begin + place)).into();
        }
        store(p.values.at(bag, place), key);
        store_integer(p.positions.at(bag, place), p.position_width, position);
    }
}
