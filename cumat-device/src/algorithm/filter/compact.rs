//! A filter that keeps the very items that it tests, and so reads each only once.
//!
//! Blocks take tiles until none are left. A block loads one into registers and publishes its count, and only then
//! looks back for the one before, whose predecessors have published by now. That one's kept values are waiting in
//! shared memory, with no gaps, so adjacent lanes write adjacent places.

use bytemuck::Pod;

use super::Schedule;
use crate::algorithm::{Global, Load, Place, Ptr, Run, Store};
use crate::operator::Add;
use crate::raw::intrinsics::{block_dim_x, opaque, sync_threads, sync_warp, thread_idx_x};
use crate::raw::look_back::ByWarp;
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::warp::{inclusive_scan, lane_id, shuffle, warp_id};
use crate::{MAX_WARPS, Vector, WARP};

struct Shared<T> {
    /// Each warp has room for all of its items.
    values: SharedSlice<T>,
    /// The older tile's prefix at each level of the look-back.
    level_prefixes: SharedSlice<u64>,
    warp_counts: SharedSlice<u32>,
    next_tile: SharedSlice<u32>,
    bytes: u32,
}

impl<T: Pod> Shared<T> {
    #[inline(always)]
    fn new(schedule: &Schedule, value_bytes: usize) -> Self {
        let mut layout = SharedLayout::new();
        let bytes =
            u32::from(schedule.threads) * u32::from(schedule.thread_items) * value_bytes as u32;
        Self {
            values: layout.slice::<Vector>(bytes / size_of::<Vector>() as u32).cast(),
            level_prefixes: layout.slice(schedule.look_back.levels()),
            warp_counts: layout.slice(MAX_WARPS),
            next_tile: layout.slice(1),
            bytes: layout.bytes(),
        }
    }
}

/// The shared memory that a block of [`compact`] needs, for values of this size.
pub fn compact_shared_bytes(schedule: &Schedule, value_bytes: usize) -> u32 {
    Shared::<u8>::new(schedule, value_bytes).bytes
}

/// A tile's kept items, as one warp sees them.
#[derive(Clone, Copy)]
struct Counts {
    tile: u32,
    /// Those of earlier warps, of this one, and of the whole tile.
    before: u32,
    own: u32,
    all: u32,
}

/// A lane's `K` runs of `N` items. A warp's runs with one number are adjacent.
struct Items<T, const N: usize, const K: usize> {
    values: [[T; N]; K],
    /// Bit `k * N + i` tells whether that value is kept.
    kept: u32,
}

/// Gives `store` the values that `load` says are kept, as far as the schedule's capacity. One thread of the launch
/// gets their number, even beyond that.
///
/// A thread takes `K` runs of `N` items from each tile, where `N <= 4` and `K <= 8`. It starts the tile that is
/// `prefetch_tiles` later on its way to the cache.
///
/// # Safety
/// - The schedule has one round of `N * K` items, and no more capacity than length. The launch has its threads and
///   [`compact_shared_bytes`], and from one to its number of blocks. Every thread makes this call, once.
/// - `scratch` has the schedule's [bytes](Schedule::scratch_bytes), which are zero at launch.
/// - `load` has the schedule's length, and `store` its capacity. They share no item.
#[inline(always)]
pub unsafe fn compact<const N: usize, const K: usize, T: Pod>(
    (schedule, prefetch_tiles): (&Schedule, u32),
    scratch: Ptr<u64>,
    load: impl Load<Value = (bool, T)>,
    store: impl Store<T>,
) -> Option<u64> {
    const { assert!(N <= 4 && K <= 8) };
    let (shared, mut look_back) = (Shared::<T>::new(schedule, size_of::<T>()), schedule.look_back);
    look_back.scratch = scratch.address();
    let (tiles, warps) = (schedule.blocks() as u32, block_dim_x() / WARP);
    let (buffer, leaf) = (shared.values.skip(warp_id() * WARP * (N * K) as u32), |tile: u32| {
        look_back.leaf::<u64>(0, tile.into())
    });
    let first_of = |tile: u32, thread: u32| {
        u64::from(tile) * u64::from(block_dim_x() * (N * K) as u32)
            + u64::from(thread * (N * K) as u32)
    };
    let (mut older, mut count) = (Counts { tile: u32::MAX, before: 0, own: 0, all: 0 }, None);

    // SAFETY: items and places are checked. The whole block has the same tiles, and so takes the same branches. A
    // barrier follows each write to shared memory and each read, and a lane's ranks are its own.
    unsafe {
        let mut tile = look_back.first_tile(shared.next_tile);
        while tile < tiles || older.tile < tiles {
            let later = first_of(tile, thread_idx_x()) + first_of(prefetch_tiles, 0);
            if (prefetch_tiles != 0) & (later < schedule.len) {
                load.prefetch(Place { line: 0, item: later });
            }
            let items =
                Items::<T, N, K>::read(&load, first_of(tile, warp_id() * WARP), schedule.len);
            let (ranks, own) = items.ranks();
            if lane_id() == 0 {
                shared.warp_counts.store(warp_id(), own);
            }
            sync_threads();

            // The last warp publishes, and each of the others polls a level.
            let of_warp = if lane_id() < warps { shared.warp_counts.load(lane_id()) } else { 0 };
            let through = inclusive_scan(of_warp, Add);
            let newer = Counts {
                tile,
                before: shuffle(through, warp_id()) - own,
                own,
                all: shuffle(through, WARP - 1),
            };
            if tile < tiles && warp_id() == warps - 1 {
                leaf(tile).publish(newer.all.into(), Add, ByWarp);
            }
            let mut level = warp_id();
            while older.tile < tiles && level < look_back.levels() {
                let prefix = leaf(older.tile).prefix(level, Add, ByWarp);
                if lane_id() == 0 {
                    shared.level_prefixes.store(level, prefix);
                }
                level += warps;
            }
            sync_threads();

            // No wait may come between taking a tile and publishing its count: stalls would pass from block to block.
            let takes_tile = thread_idx_x() == 0 && tile < tiles - 1;
            let next = if takes_tile { look_back.next_tile() } else { tiles };
            if older.tile < tiles {
                let before = shared.level_prefixes.fold(look_back.levels(), Add);
                write(
                    buffer,
                    (before + u64::from(older.before), older.own),
                    schedule.capacity,
                    &store,
                );
                if (older.tile == tiles - 1) & (thread_idx_x() == 0) {
                    count = Some(before + u64::from(older.all));
                }
                sync_warp();
            }
            items.put(ranks, buffer);
            if thread_idx_x() == 0 {
                shared.next_tile.store(0, next);
            }
            sync_threads();
            (older, tile) = (newer, shared.next_tile.load(0));
        }
    }
    count
}

impl<T: Pod, const N: usize, const K: usize> Items<T, N, K> {
    /// Those of the warp that starts at `first`, in a line of `len`, which may end before that.
    #[inline(always)]
    unsafe fn read(load: &impl Load<Value = (bool, T)>, first: u64, len: u64) -> Self {
        let mut items = Self { values: [[T::zeroed(); N]; K], kept: 0 };
        if first >= len {
            return items;
        }
        let left = (len - first).min(u64::from(WARP) * (N * K) as u64) as u32;
        let (own, mut runs, mut exists) = (opaque(lane_id()) * N as u32, [Run::single(0, 0); K], 0);
        for k in 0..K {
            // A run that does not exist reads the warp's first again, which spares a branch among the loads.
            let start = own + k as u32 * WARP * N as u32;
            let read = if start < left { start } else { 0 };
            runs[k] = Run {
                start: Place { line: 0, item: first + u64::from(read) },
                len: (left - read).min(N as u32),
            };
            exists |= ((1 << left.saturating_sub(start).min(N as u32)) - 1) << (k * N);
        }
        // SAFETY: the runs exist.
        let read = unsafe { load.read::<Global, N, K>(runs) };
        for k in 0..K {
            for i in 0..N {
                let is_kept;
                (is_kept, items.values[k][i]) = load.value(read[k][i], runs[k].place(i));
                items.kept |= u32::from(is_kept) << (k * N + i);
            }
        }
        Self { kept: items.kept & exists, ..items }
    }

    /// How many the warp keeps before each of this lane's runs, and in all. The whole warp must make this call.
    #[inline(always)]
    unsafe fn ranks(&self) -> ([u32; K], u32) {
        // A warp keeps at most 128 in its runs of one number, so four such counts share a scan.
        let mut counts = [0; 2];
        for k in 0..K {
            counts[k / 4] |= (self.kept >> (k * N) & ((1 << N) - 1)).count_ones() << (k % 4 * 8);
        }
        let (mut ranks, mut all) = ([0; K], 0);
        for word in 0..K.div_ceil(4) {
            // SAFETY: the whole warp is here.
            let through = unsafe { inclusive_scan(counts[word], Add) };
            // SAFETY: as above.
            let (before, totals) = (through - counts[word], unsafe { shuffle(through, WARP - 1) });
            for k in 4 * word..K.min(4 * word + 4) {
                ranks[k] = all + (before >> (k % 4 * 8) & 0xff);
                all += totals >> (k % 4 * 8) & 0xff;
            }
        }
        (ranks, all)
    }

    #[inline(always)]
    unsafe fn put(&self, ranks: [u32; K], buffer: SharedSlice<T>) {
        for k in 0..K {
            let mut place = buffer.skip(ranks[k]);
            for i in 0..N {
                if self.kept >> (k * N + i) & 1 != 0 {
                    // SAFETY: each kept value has a rank of its own, within the warp's room.
                    unsafe { place.store_value(0, self.values[k][i]) };
                    place = place.skip(1);
                }
            }
        }
    }
}

/// Writes the `len` values of a warp's buffer from the place `start` on, as far as the capacity.
#[inline(always)]
unsafe fn write<T: Pod>(
    buffer: SharedSlice<T>,
    (start, len): (u64, u32),
    capacity: u64,
    store: &impl Store<T>,
) {
    const TURNS: u32 = 4;
    let len = capacity.saturating_sub(start).min(len.into()) as u32;
    // Each turn starts at a multiple of 32 places, so that it writes whole cache lines.
    let lead = start as u32 % WARP;
    let (first, mut done) = (lane_id().wrapping_sub(lead), 0);
    while done < lead + len {
        for turn in 0..TURNS {
            let i = first.wrapping_add(done + turn * WARP);
            if i < len {
                // SAFETY: the value has been put there, and its place is within the capacity.
                unsafe {
                    store.write::<Global, 1>(
                        Run::single(0, start + u64::from(i)),
                        [buffer.load_value(i)],
                    )
                };
            }
        }
        done = opaque(done + TURNS * WARP);
    }
}
