//! Making offsets: one pass that finds each one's *term*, and scans the terms.
//!
//! Whatever the terms, the offsets ascend and fit an `i64`, so bags never overlap. A block takes one
//! tile, and each of its warps some rows of 32 consecutive offsets.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Operator;
use cumat_device::raw::block::BlockScan;
use cumat_device::raw::intrinsics::{block_dim_x, index_1d, store, sync_threads, thread_idx_x};
use cumat_device::raw::look_back::{ByWarp, LookBack};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{self, lane_id, warp_id};
use cumat_device::{Params, WARP};

use super::Offsets;
use crate::check::{Checks, Note, for_own};
use crate::element::kernels;
use crate::index::Index;

/// Offsets that a thread makes.
pub const OFFSETS_PER_THREAD: usize = 8;

/// The widest look-back.
pub const OFFSETS_FAN_LOG2: u32 = ByWarp::MAX_FAN_LOG2;

/// Sums of lengths stop here.
pub const MAX_OFFSET: u64 = i64::MAX as u64;

/// What offsets are made from.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Terms {
    /// One of the constants of this type.
    pub method: u64,
    /// An entry that is out of range gives a term of zero, and no other is above [`MAX_OFFSET`].
    pub entries: Index,
    /// The bags that [`Terms::PICKED`] picks from. Their `len` is that of [`Terms::UNIFORM`] too.
    pub source: Offsets,
}

impl Terms {
    /// There is an entry for each offset, which is the largest entry so far.
    pub const OFFSETS: u64 = 0;
    /// There is an entry for each bag, which is its length.
    pub const LENGTHS: u64 = 1;
    /// There is an entry for each bag, which names the source bag whose length it has.
    pub const PICKED: u64 = 2;
    /// The entries are the identity, and all bags have one length.
    pub const UNIFORM: u64 = 3;

    #[inline(always)]
    fn join(&self) -> Join {
        Join { adds: self.method != Self::OFFSETS }
    }

    /// The terms of these offsets, of which `bags + 1` exist. Later ones repeat the last.
    #[inline(always)]
    unsafe fn at<const N: usize>(&self, numbers: [u64; N], bags: u64) -> [u64; N] {
        // A length is the term of the offset after it, so the first offset has none.
        let shift = u64::from(self.join().adds);
        if bags < shift {
            return [0; N];
        }
        // SAFETY: the numbers are clamped to the entries, and `bag` takes any number.
        unsafe {
            let entries = self.entries.lookup(numbers.map(|it| it.min(bags).saturating_sub(shift)));
            let terms = match self.method {
                Self::PICKED => entries.map(|entry| self.source.bag(entry).1),
                Self::UNIFORM => [self.source.len; N],
                _ => entries,
            };
            let counts = |i: usize| (numbers[i] >= shift) & (entries[i] < self.entries.limit);
            from_fn(|i| if counts(i) { terms[i] } else { 0 })
        }
    }
}

/// The maximum, or a sum that stops at [`MAX_OFFSET`].
#[derive(Clone, Copy)]
struct Join {
    adds: bool,
}

impl Operator<u64> for Join {
    const IDENTITY: u64 = 0;

    #[inline(always)]
    fn combine(self, left: u64, right: u64) -> u64 {
        if self.adds { left.wrapping_add(right).min(MAX_OFFSET) } else { left.max(right) }
    }
}

/// Parameters of the kernel. The grid has a block of whole warps for each tile.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct OffsetsParams {
    /// What the offsets are made from.
    pub terms: Terms,
    /// Receives `bags + 1` dense `u64`s.
    pub dst: u64,
    /// How many bags there are.
    pub bags: u64,
    /// A tree over the tiles.
    pub look_back: LookBack,
    /// For [`Terms::OFFSETS`]: receives the first that is out of range, or below the one before it.
    pub descent: Note,
    /// Lists that are checked first.
    pub checks: Checks,
}

struct Shared {
    scan: BlockScan<u64>,
    tile_prefix: SharedSlice<u64>,
    tile: SharedSlice<u32>,
    bytes: u32,
}

const SHARED: Shared = {
    let mut layout = SharedLayout::new();
    Shared {
        scan: BlockScan::new(&mut layout),
        tile_prefix: layout.slice(1),
        tile: layout.slice(1),
        bytes: layout.bytes(),
    }
};

/// Shared memory for a block of any size.
pub const OFFSETS_SHARED_BYTES: u32 = SHARED.bytes;

kernels! { OffsetsParams, registers = 96:
    bag_offsets = scan::<OFFSETS_PER_THREAD>,
}

#[inline(always)]
unsafe fn check_ascent(p: &OffsetsParams) {
    let (entries, len) = (&p.terms.entries, if p.descent.is_wanted() { p.bags + 1 } else { 0 });
    // SAFETY: the launch contract; there is an entry for each offset.
    for_own(
        index_1d(),
        len,
        #[inline(always)]
        |number| unsafe {
            let [before, offset] = entries.lookup([number.saturating_sub(1), number]);
            let is_good = (before <= offset) & (offset < entries.limit);
            if !is_good {
                p.descent.report(number, offset);
            }
            is_good
        },
    );
}

#[inline(always)]
unsafe fn scan<const N: usize>(p: Params<OffsetsParams>) {
    // SAFETY: the launch contract.
    unsafe {
        p.checks.run();
        check_ascent(&p);
    }
    let join = p.terms.join();
    // SAFETY: the launch contract. Every thread gets to the end, barriers follow the writes to shared
    // memory, and only offsets that exist are stored.
    unsafe {
        let tile = u64::from(p.look_back.first_tile(SHARED.tile));
        let first_thread = tile * u64::from(block_dim_x()) + u64::from(warp_id() * WARP);
        let first = first_thread * N as u64 + u64::from(lane_id());
        let numbers: [u64; N] = from_fn(|i| first + u64::from(i as u32 * WARP));

        let (mut offsets, mut warp_total) = (p.terms.at(numbers, p.bags), 0);
        for i in 0..N {
            offsets[i] = join.combine(warp_total, warp::inclusive_scan(offsets[i], join));
            warp_total = warp::shuffle(offsets[i], WARP - 1);
        }
        // Only the last lane adds its warp, so the others get the total of the earlier warps.
        let own = if lane_id() == WARP - 1 { warp_total } else { 0 };
        let earlier_warps = warp::shuffle(SHARED.scan.inclusive(own, join), 0);

        if thread_idx_x() >= block_dim_x() - WARP {
            let total = join.combine(earlier_warps, warp_total);
            let earlier_tiles = p.look_back.leaf(0, tile).exchange(total, join, ByWarp);
            if lane_id() == 0 {
                SHARED.tile_prefix.store(0, earlier_tiles);
            }
        }
        sync_threads();

        let prefix = join.combine(SHARED.tile_prefix.load(0), earlier_warps);
        for i in 0..N {
            if numbers[i] <= p.bags {
                store(p.dst + 8 * numbers[i], join.combine(prefix, offsets[i]));
            }
        }
    }
}
