//! The positions of the items of a line that are not zero, in one pass.
//!
//! Each block takes one tile, in a few *rounds*. In each, a thread turns 32 consecutive items into a
//! word of bits. The block looks back for the number of bits that are set before its tile. Then,
//! round by round, it lists its own in shared memory and copies the list out.
//!
//! No tile waits for the count to learn which places are unused. The line is taken to go on with
//! zeros as far as the capacity, and the `n`th zero writes -1 to the `n`th place from the end.

mod bits;
pub mod count;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::operator::Add;
use cumat_device::raw::block::{BlockReduce, BlockScan};
use cumat_device::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};
use cumat_device::raw::look_back::{ByWarp, LookBack};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{lane_id, warp_id};

pub use self::bits::Items;
use crate::WARP;
use crate::check::Note;
use crate::element::kernel_tables;
use crate::index::{store_count, store_integer};
use crate::key::Bits;
use crate::lines::Lines;

/// Items that a thread tests in a round.
pub const ITEMS_PER_THREAD: u32 = u32::BITS;

/// The widest look-back.
pub const FAN_LOG2: u32 = ByWarp::MAX_FAN_LOG2;

/// Parameters of every nonzero kernel. Its blocks are whole warps, and their tiles cover both the
/// items and `capacity`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct NonzeroParams {
    /// What is tested.
    pub items: Items,
    /// One line of places.
    pub positions: Lines,
    /// How many it has.
    pub capacity: u64,
    /// The address of the count.
    pub count: u64,
    /// Receives the count, if it is above the capacity.
    pub overflow: Note,
    /// Bytes in a position and in the count: 4 or 8.
    pub width: u64,
    /// A tree over the tiles, of `u64`s.
    pub look_back: LookBack,
    /// Rounds in a tile.
    pub rounds: u64,
}

kernel_tables! { NonzeroParams, W in [1 2 4 8]:
    nonzero = list_tile::<W>, registers = 40;
}

struct Shared {
    reduce: BlockReduce<u32>,
    scan: BlockScan<u32>,
    /// The tile's prefix at each level of the look-back.
    level_prefixes: SharedSlice<u64>,
    tile: SharedSlice<u32>,
    /// A bit for each item of the tile.
    words: SharedSlice<u32>,
    /// Offsets in a round, each at its rank [`with_gaps`].
    list: SharedSlice<u16>,
    list_len: SharedSlice<u32>,
    bytes: u32,
}

impl Shared {
    #[inline(always)]
    const fn new(threads: u32, rounds: u32, levels: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            reduce: BlockReduce::new(&mut layout),
            scan: BlockScan::new(&mut layout),
            tile: layout.slice(1),
            list_len: layout.slice(1),
            level_prefixes: layout.slice(levels),
            words: layout.slice(threads * rounds),
            list: layout.slice(with_gaps(threads * ITEMS_PER_THREAD)),
            bytes: layout.bytes(),
        }
    }
}

/// Shared memory for a block.
pub const fn shared_bytes(threads: u32, rounds: u32, levels: u32) -> u32 {
    Shared::new(threads, rounds, levels).bytes
}

/// Skips a bank after each 32. If every item is set, a warp's stores would otherwise meet in two.
#[inline(always)]
const fn with_gaps(rank: u32) -> u32 {
    rank + rank / 64 * 2
}

#[inline(always)]
unsafe fn list_tile<W: Bits>(p: Params<NonzeroParams>) {
    let (threads, rounds) = (block_dim_x(), p.rounds as u32);
    let shared = Shared::new(threads, rounds, p.look_back.levels());
    let words = threads * rounds;
    let tile_len = u64::from(words * ITEMS_PER_THREAD);

    // SAFETY: there are as many tiles as blocks. The whole block agrees on each loop's condition, and
    // a thread reads only the words that it has written.
    unsafe {
        let tile = u64::from(p.look_back.first_tile(shared.tile));
        let first = tile * tile_len;
        let (mut word, mut found) = (thread_idx_x(), 0);
        while word < words {
            let warp_first = first + u64::from((word - lane_id()) * ITEMS_PER_THREAD);
            let bits = p.items.test::<W, 8>(warp_first);
            shared.words.store(word, bits);
            (word, found) = (opaque(word + threads), found + bits.count_ones());
        }
        let found = shared.reduce.reduce(found, Add).into();
        let before = count_before(&p.look_back, &shared, tile, found);
        let after = before + found;

        let whole = p.items.len.max(p.capacity);
        let end = whole.min(first + tile_len);
        write_places(&p, whole - (end - after), whole - (first - before), |_| u64::MAX);
        if (end == whole) & (thread_idx_x() == 0) {
            store_count(p.count, p.width, after, (p.capacity, p.overflow));
        }

        let (mut word, mut place) = (0, before);
        while place < after.min(p.capacity) {
            let next = place + u64::from(list_bits(&shared, word + thread_idx_x()));
            let origin = first + u64::from(word * ITEMS_PER_THREAD);
            write_places(&p, place, next, |i| origin + u64::from(shared.list.load(with_gaps(i))));
            (word, place) = (word + threads, next);
        }
    }
}

/// Publishes how many items a tile has `found`, and waits for the number in all earlier tiles. The
/// whole block must make this call.
#[inline(always)]
unsafe fn count_before(look_back: &LookBack, shared: &Shared, tile: u64, found: u64) -> u64 {
    let (leaf, warps) = (look_back.leaf::<u64>(0, tile), block_dim_x() / WARP);
    // SAFETY: the tile exists. Whole warps poll, each level is one warp's, and the barrier separates
    // their writes from the reads.
    unsafe {
        if warp_id() == warps - 1 {
            leaf.publish(found, Add, ByWarp);
        }
        let mut level = warp_id();
        while level < look_back.levels() {
            let prefix = leaf.prefix(level, Add, ByWarp);
            if lane_id() == 0 {
                shared.level_prefixes.store(level, prefix);
            }
            level += warps;
        }
        sync_threads();
        shared.level_prefixes.fold(look_back.levels(), Add)
    }
}

/// Lists the bits that are set in a round, of which this thread has `word`, and returns how many
/// there are. The whole block must make this call.
#[inline(always)]
unsafe fn list_bits(shared: &Shared, word: u32) -> u32 {
    // SAFETY: each bit has a rank of its own. The scan's barrier follows the reads of the last
    // round's list, and the one here precedes those of this round's.
    unsafe {
        let mut bits = shared.words.load(word);
        let mut rank = shared.scan.inclusive(bits.count_ones(), Add);
        if thread_idx_x() == block_dim_x() - 1 {
            shared.list_len.store(0, rank);
        }
        while bits != 0 {
            let bit = bits.ilog2();
            (bits, rank) = (bits ^ 1 << bit, rank - 1);
            shared.list.store(with_gaps(rank), (thread_idx_x() * ITEMS_PER_THREAD + bit) as u16);
        }
        sync_threads();
        shared.list_len.load(0)
    }
}

/// With the rest of the block, writes `value(i)` to each place `start + i` that is before both `end`
/// and the capacity. These places are the tile's own, and no more than it has items.
#[inline(always)]
unsafe fn write_places(p: &NonzeroParams, start: u64, end: u64, value: impl Fn(u32) -> u64) {
    let len = end.min(p.capacity).saturating_sub(start) as u32;
    let places = Lines { address: p.positions.at(0, start), ..p.positions };
    // Each warp starts at a multiple of 32 places, so that it writes whole cache lines.
    let lead = start as u32 % WARP;
    let mut i = thread_idx_x() + if thread_idx_x() < lead { block_dim_x() } else { 0 } - lead;
    while i < len {
        // SAFETY: the place is within the capacity, and only this thread gets to it.
        unsafe { store_integer(places.at(0, i.into()), p.width, value(i)) };
        i += block_dim_x();
    }
}
