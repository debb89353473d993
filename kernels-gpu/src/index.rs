//! Indices in device memory: looking them up, and taking a snapshot of them.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::{Global, Memory, Ptr, Strided};
use cumat_device::operator::Max;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, grid_dim_x, load, store, thread_idx_x,
};
use cumat_device::raw::note::Note;
use cumat_device::raw::shared::SharedLayout;

use crate::element::kernels;

/// A list of 32-bit or 64-bit indices, read as unsigned.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Index {
    /// The first entry, or zero for the identity.
    pub address: u64,
    /// Bytes from one entry to the next.
    pub stride: u64,
    /// Entries from here up are out of range. At most the first bit pattern of a negative entry.
    pub limit: u64,
    /// Bytes in an entry: 4 or 8.
    pub width: u64,
}

impl Index {
    /// Maps every position to itself.
    pub const IDENTITY: Self = Self { address: 0, stride: 0, limit: u64::MAX, width: 0 };

    /// The entries at `first + offsets[i]`, loaded together in one trip to memory.
    ///
    /// Offsets are clamped to the `len` entries from `first`, which must exist.
    #[inline(always)]
    pub(crate) unsafe fn entries<const N: usize>(
        &self,
        first: u64,
        len: u32,
        offsets: [u32; N],
    ) -> [u64; N] {
        let origin = self.address + first * self.stride;
        let offset = |i: usize| u64::from(offsets[i].min(len - 1));
        // SAFETY: the list has an entry of this width at the position.
        unsafe {
            match self.width {
                4 => from_fn(|i| load::<u32>(origin + offset(i) * self.stride).into()),
                8 => from_fn(|i| load(origin + offset(i) * self.stride)),
                _ => from_fn(|i| first + offset(i)),
            }
        }
    }

    /// The entries at any `positions`, which must exist.
    #[inline(always)]
    pub(crate) unsafe fn lookup<const N: usize>(&self, positions: [u64; N]) -> [u64; N] {
        // SAFETY: the caller vouches for the positions.
        unsafe { self.read::<Global, N>(positions) }
    }

    /// The entries as one line. They are `T`s.
    #[inline(always)]
    pub(crate) fn entries_as<T>(&self) -> Strided<T> {
        Strided { origin: Ptr::new(self.address), line_stride: 0, item_stride: self.stride }
    }

    /// Like [`Index::lookup`], in any memory.
    #[inline(always)]
    pub(crate) unsafe fn read<M: Memory, const N: usize>(&self, positions: [u64; N]) -> [u64; N] {
        let place = |position: u64| Ptr::<u64>::new(self.address + position * self.stride);
        // SAFETY: the list has an entry of this width at the position.
        unsafe {
            match self.width {
                4 => positions.map(|position| M::read::<u32>(place(position).cast()).into()),
                8 => positions.map(|position| M::read(place(position))),
                _ => positions,
            }
        }
    }
}

/// Loads integers of `width` bytes, 4 or 8, together and as unsigned.
#[inline(always)]
pub(crate) unsafe fn load_integers<const N: usize>(addresses: [u64; N], width: u64) -> [u64; N] {
    // SAFETY: each address is that of an item of this width.
    unsafe {
        match width {
            4 => addresses.map(|address| load::<u32>(address).into()),
            _ => addresses.map(|address| load(address)),
        }
    }
}

/// Writes a position or a count in the caller's integer type, which is `width` bytes wide: 4 or 8.
/// `u64::MAX` becomes -1 in either.
#[inline(always)]
pub(crate) unsafe fn store_integer(address: u64, width: u64, value: u64) {
    // SAFETY: the address is that of an item of this width, which only this thread touches.
    unsafe { if width == 4 { store(address, value as u32) } else { store(address, value) } }
}

/// Writes how many results there are, and reports it if that is more than their capacity.
#[inline(always)]
pub(crate) unsafe fn store_count(
    address: u64,
    width: u64,
    count: u64,
    (capacity, overflow): (u64, Note),
) {
    // SAFETY: the launch contract; only this thread writes the count.
    unsafe {
        store_integer(address, width, count);
        if count > capacity {
            overflow.report(0, count);
        }
    }
}

/// Parameters of the snapshot kernel, which runs on any grid of whole warps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SnapshotParams {
    /// The entries to copy. Their limit is ignored.
    pub src: Index,
    /// How many there are.
    pub len: u64,
    /// Receives them, densely and at the same width.
    pub dst: u64,
    /// A `u64` for each block, which receives the largest entry that it has read.
    pub maxima: u64,
}

/// Entries that a thread of the snapshot kernel reads at a time.
pub const SNAPSHOT_BATCH: usize = 4;

/// The shared memory of a block of the snapshot kernel.
pub const SNAPSHOT_SHARED_BYTES: u32 = {
    let mut layout = SharedLayout::new();
    BlockReduce::<u64>::new(&mut layout);
    layout.bytes()
};

kernels! { SnapshotParams, registers = 64:
    index_snapshot = snapshot,
}

#[inline(always)]
unsafe fn snapshot(p: Params<SnapshotParams>) {
    let batch = block_dim_x() * SNAPSHOT_BATCH as u32;
    let offsets: [_; SNAPSHOT_BATCH] = from_fn(|i| thread_idx_x() + i as u32 * block_dim_x());
    let mut first = u64::from(block_idx_x()) * u64::from(batch);
    let mut max = 0;
    while first < p.len {
        let len = (p.len - first).min(batch.into()) as u32;
        // SAFETY: `src` and `dst` both hold `p.len` entries of this width.
        unsafe {
            let entries = p.src.entries(first, len, offsets);
            for i in 0..SNAPSHOT_BATCH {
                max = max.max(entries[i]);
                let address = p.dst + (first + u64::from(offsets[i])) * p.src.width;
                if offsets[i] < len {
                    store_integer(address, p.src.width, entries[i]);
                }
            }
        }
        first += u64::from(grid_dim_x()) * u64::from(batch);
    }
    // SAFETY: every thread gets here, and the block has a maximum of its own.
    unsafe {
        let max = BlockReduce::new(&mut SharedLayout::new()).reduce(max, Max);
        if thread_idx_x() == 0 {
            store(p.maxima + u64::from(block_idx_x()) * 8, max);
        }
    }
}
