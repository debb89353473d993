//! One pass of a long sort, which moves every key to its place by one byte.
//!
//! A block sorts a tile in shared memory, learns by a look-back where each digit's keys go, and writes
//! them in runs. The grid has a block for each tile of each line, or of a [`TileList`].
//!
//! Passes alternate between the destination and a spare copy. Only the device knows which bytes vary,
//! so each pass works out for itself whether it runs, and which way.

use core::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::block::{BlockRadixRank, Counted};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    atomic_add, block_dim_x, block_idx_x, load, opaque, prefetch, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{lane_id, warp_id};
use cumat_device::{Params, WARP};

use super::sorted_tile::{Destination, SortedTile};
use super::{DIGITS, DigitLookBack, ListedTile, TileList, for_each_round};
use crate::element::kernel_tables;
use crate::key::{Bits, KeyOrder};

/// Contiguous lines.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DenseLines {
    /// The first item of the first line.
    pub address: u64,
    /// Bytes from one line to the next.
    pub stride: u64,
}

/// Where keys and their positions lie between passes. Positions are `u32`s until the last.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Pairs {
    /// The keys.
    pub keys: DenseLines,
    /// Their positions, if the kernel has any.
    pub positions: DenseLines,
}

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PassParams {
    /// How the keys compare.
    pub order: KeyOrder,
    /// What the first pass reads. If the positions' address is zero, they count up.
    pub src: Pairs,
    /// What the last pass writes.
    pub dst: Pairs,
    /// What the pass before it writes.
    pub spare: Pairs,
    /// Keys in a line. With positions, there are at most 2^32.
    pub len: u64,
    /// Tiles in a line.
    pub line_tiles: Divisor,
    /// Unless it is [`TileList::NONE`], the tiles to take instead. All strides are then zero.
    pub list: TileList,
    /// What the histogram found.
    pub starts: u64,
    /// The same.
    pub varying: u64,
    /// A `u32`, zero at launch, from which blocks take their tiles' numbers.
    pub counter: u64,
    /// It has cells for all tiles.
    pub look_back: DigitLookBack,
    /// The byte of the ordinals that this pass sorts by, counted from `first_bit`.
    pub byte: u32,
    /// Low bits of the ordinals that are ignored.
    pub first_bit: u32,
    /// Bit `i` is set if the pass for byte `i` runs even if that does not vary.
    pub forced: u32,
    /// Bytes in a position that the last pass writes: 4 or 8.
    pub position_width: u32,
    /// Keys that a thread takes: a multiple of [`ROUND_BATCH`](super::ROUND_BATCH), up to
    /// [`most_rounds`].
    pub rounds: u64,
}

/// The most keys that a thread takes. Larger tiles write longer runs, which decides a pass's speed.
pub const fn most_rounds(key_bytes: usize, has_positions: bool) -> usize {
    match (key_bytes, has_positions) {
        (2, _) => 28,
        (4, _) => 20,
        (_, true) => 24,
        (_, false) => 12,
    }
}

/// An SM holds two blocks of up to 20 rounds, or one of more.
const fn registers<K>(has_positions: bool) -> u32 {
    if most_rounds(size_of::<K>(), has_positions) > 20 { 128 } else { 64 }
}

kernel_tables! { PassParams, K in [2 4 8]:
    sort_pass = pass::<K, false, { most_rounds(size_of::<K>(), false) }>,
        registers = registers::<K>(false);
    argsort_pass = pass::<K, true, { most_rounds(size_of::<K>(), true) }>,
        registers = registers::<K>(true);
}

/// A block's tile. Threads read each part when they need it, as they have no
/// registers to keep it in.
#[derive(Clone, Copy)]
struct OwnTile {
    /// Where its first key and that key's position are read from.
    keys: SharedSlice<u64>,
    positions: SharedSlice<u64>,
    /// What that position is if positions count up, in which case their address is zero.
    first_position: SharedSlice<u32>,
    len: SharedSlice<u32>,
    line: SharedSlice<u32>,
    in_line: SharedSlice<u32>,
    /// Among all tiles.
    number: SharedSlice<u32>,
    /// Those that run.
    passes: SharedSlice<u32>,
}

/// A block's shared memory.
pub struct PassShared {
    own: OwnTile,
    rank: BlockRadixRank,
    sorted: SortedTile,
    /// The size of all of it.
    pub bytes: u32,
}

impl PassShared {
    /// For `threads` that each take `rounds` keys of `key_bytes`.
    #[inline(always)]
    pub const fn new(threads: u32, rounds: u32, key_bytes: u32, has_positions: bool) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            own: OwnTile {
                keys: layout.slice(1),
                positions: layout.slice(1),
                first_position: layout.slice(1),
                len: layout.slice(1),
                line: layout.slice(1),
                in_line: layout.slice(1),
                number: layout.slice(1),
                passes: layout.slice(1),
            },
            rank: BlockRadixRank::new(&mut layout, threads),
            sorted: SortedTile::new(&mut layout, threads * rounds, key_bytes, has_positions),
            bytes: layout.bytes(),
        }
    }
}

impl DenseLines {
    #[inline(always)]
    fn at(&self, line: u64, byte: u64) -> u64 {
        self.address + line * self.stride + byte
    }
}

/// A pass's part among those that run.
struct PassRole {
    src: Pairs,
    dst: Pairs,
    earlier_passes: u32,
    is_last: bool,
}

impl PassParams {
    /// Tells the block which tile it has. One thread makes this call.
    #[inline(always)]
    unsafe fn locate(&self, number: u32, tile_len: u32, passes: u32, key_bytes: u64, own: OwnTile) {
        let src = self.role(passes).src;
        // SAFETY: the list has this tile, and the other threads wait at a barrier.
        unsafe {
            let ListedTile { start, left, line, in_line } = match self.list.exists() {
                true => self.list.get(number),
                false => {
                    let (line, in_line) = self.line_tiles.div_rem(number.into());
                    let start = in_line * u64::from(tile_len);
                    ListedTile {
                        start,
                        left: self.len - start,
                        line: line as u32,
                        in_line: in_line as u32,
                    }
                }
            };
            own.keys.store(0, src.keys.at(line.into(), start * key_bytes));
            let counts_up = src.positions.address == 0;
            own.positions
                .store(0, if counts_up { 0 } else { src.positions.at(line.into(), start * 4) });
            own.first_position.store(0, start as u32);
            own.len.store(0, left.min(tile_len.into()) as u32);
            own.line.store(0, line);
            own.in_line.store(0, in_line);
            own.number.store(0, number);
            own.passes.store(0, passes);
        }
    }

    /// A bit for each pass that runs. If no byte varies, the first runs alone, as a copy.
    #[inline(always)]
    fn passes(&self, varying: u32) -> u32 {
        if self.forced == 0 { varying.max(1) } else { self.forced }
    }

    /// This pass is among the `passes`.
    #[inline(always)]
    fn role(&self, passes: u32) -> PassRole {
        let from_here = (passes >> self.byte).count_ones();
        let earlier_passes = passes.count_ones() - from_here;
        let (src, dst) =
            if from_here % 2 == 1 { (self.spare, self.dst) } else { (self.dst, self.spare) };
        let src = if earlier_passes == 0 { self.src } else { src };
        PassRole { src, dst, earlier_passes, is_last: from_here == 1 }
    }
}

/// Runs `visit` for each digit that this thread looks after.
#[inline(always)]
fn for_own_digits(mut visit: impl FnMut(u32)) {
    let mut digit = thread_idx_x();
    while digit < DIGITS {
        visit(digit);
        digit += block_dim_x();
    }
}

#[inline(always)]
unsafe fn pass<K: Bits, const POSITIONS: bool, const MOST: usize>(p: Params<PassParams>) {
    let (rounds, key_bytes) = (p.rounds as u32, size_of::<K>() as u64);
    let PassShared { own, rank, sorted, .. } =
        PassShared::new(block_dim_x(), rounds, key_bytes as u32, POSITIONS);
    let tile_len = block_dim_x() * rounds;
    let digit_of = |key: K| p.order.digit(key, p.first_bit + 8 * p.byte);
    // SAFETY: loads are checked against the tile's length. The histogram counted these same keys, so
    // each gets a place of its own in the line. All threads reach the barriers, which separate each
    // slice's writes from its reads.
    unsafe {
        if p.list.exists() && block_idx_x() >= p.list.len() {
            return;
        }
        let passes = p.passes(load(p.varying));
        let taken = if thread_idx_x() == 0 { atomic_add(p.counter, 1) } else { 0 };
        if passes >> p.byte & 1 == 0 {
            return;
        }
        if thread_idx_x() == 0 {
            p.locate(taken, tile_len, passes, key_bytes, own);
        }
        rank.clear();
        sync_threads();
        let len = || own.len.load(0);

        // Round `i` is `WARP * i` places on from `first`. Each loop hides the place from the compiler
        // anew, which would otherwise keep all that follows from it in registers.
        let warp_start = || opaque(warp_id()) * WARP * rounds;
        let first = || opaque(warp_start() + lane_id());
        let left = || opaque(len().saturating_sub(warp_start() + lane_id()));
        let step = |i: usize| WARP * i as u32;

        let (mut keys, address, exist) =
            ([K::zeroed(); MOST], own.keys.load(0) + u64::from(first()) * key_bytes, left());
        for_each_round!(i in rounds, MOST => if step(i) < exist {
            keys[i] = load(address + u64::from(step(i)) * key_bytes);
        });
        // The positions have no registers until the keys have left theirs.
        let (has_positions, ahead) =
            (|| POSITIONS && own.positions.load(0) != 0, warp_start() + WARP * lane_id());
        if has_positions() & (lane_id() < rounds) & (ahead < len()) {
            prefetch(own.positions.load(0) + 4 * u64::from(ahead));
        }
        let (mut counted, exist) = ([Counted::default(); MOST], left());
        for_each_round!(i in rounds, MOST => {
            // Places past the end of the line come last, and no later tile counts them.
            counted[i] = rank.count(select_unpredictable(step(i) < exist, digit_of(keys[i]), DIGITS - 1))
        });
        rank.scan();

        let role = || p.role(own.passes.load(0));
        let cell = |digit| {
            p.look_back.cell(own.number.load(0), own.in_line.load(0), digit, role().earlier_passes)
        };
        let end = |digit| if digit + 1 < DIGITS { rank.start(digit + 1) } else { tile_len };
        for_own_digits(|digit| cell(digit).publish(end(digit) - rank.start(digit)));

        let mut places = [0; MOST];
        for_each_round!(i in rounds, MOST => places[i] = rank.place(counted[i]));
        for_each_round!(i in rounds, MOST => sorted.set_key(places[i], keys[i]));
        if POSITIONS {
            let (mut positions, place) = ([0; MOST], first());
            let first = own.first_position.load(0).wrapping_add(place);
            let address = own.positions.load(0) + 4 * u64::from(place);
            let exist = if has_positions() { left() } else { 0 };
            for_each_round!(i in rounds, MOST => {
                positions[i] = match step(i) < exist {
                    true => load(address + 4 * u64::from(step(i))),
                    false => first.wrapping_add(step(i)),
                }
            });
            for_each_round!(i in rounds, MOST => sorted.set_position(places[i], positions[i]));
        }

        let (line, PassRole { dst, is_last, .. }) = (u64::from(own.line.load(0)), role());
        let dst = Destination::<K, POSITIONS>::new(
            dst.keys.at(line, 0),
            dst.positions.at(line, 0),
            is_last & (p.position_width == 8),
        );
        let starts = p.starts + 8 * (line * key_bytes + u64::from(p.byte)) * u64::from(DIGITS);
        for_own_digits(|digit| {
            let (in_line, in_tile) =
                (load::<u64>(starts + 8 * u64::from(digit)), rank.start(digit));
            let place = in_line + cell(digit).total_before(end(digit) - in_tile);
            sorted.aim(&dst, digit, in_tile, place);
        });
        sync_threads();
        sorted.write(&dst, warp_start(), len().min(warp_start() + WARP * rounds), digit_of);
    }
}
