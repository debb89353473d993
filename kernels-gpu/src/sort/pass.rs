//! One pass of a long sort, which moves every key to its place by one byte.
//!
//! A block sorts a tile in shared memory, learns by a look-back where each digit's keys go, and writes
//! them in runs. The grid has a block for each tile of each line.
//!
//! Passes alternate between the destination and a spare copy. Only the device knows which bytes vary,
//! so each pass works out for itself whether it runs, and which way.

use core::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};
use cumat_device::block::{BlockRadixRank, Counted};
use cumat_device::divisor::Divisor;
use cumat_device::intrinsics::{
    atomic_add, block_dim_x, load, load_once, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::shared::{SharedLayout, SharedSlice};
use cumat_device::warp::{lane_id, warp_id};
use cumat_device::{Params, WARP, kernels};

use super::{DIGITS, DigitLookBack, ROUND_BATCH, for_each_round};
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
    /// Keys that a thread takes: a multiple of [`ROUND_BATCH`].
    pub rounds: u64,
}

kernels! { PassParams, registers = 64:
    pass_2_0_24_4_1_0 = pass::<u16, false, 24, 4, true, false>,
    pass_2_1_20_4_1_0 = pass::<u16, true, 20, 4, true, false>,
    pass_4_0_20_4_1_0 = pass::<u32, false, 20, 4, true, false>,
    pass_4_0_20_4_0_0 = pass::<u32, false, 20, 4, false, false>,
    pass_4_0_20_4_1_1 = pass::<u32, false, 20, 4, true, true>,
    pass_4_0_20_2_1_0 = pass::<u32, false, 20, 2, true, false>,
    pass_4_0_20_6_1_0 = pass::<u32, false, 20, 6, true, false>,
    pass_4_0_24_4_1_0 = pass::<u32, false, 24, 4, true, false>,
    pass_4_1_20_4_1_0 = pass::<u32, true, 20, 4, true, false>,
    pass_4_1_20_4_0_0 = pass::<u32, true, 20, 4, false, false>,
    pass_4_1_20_4_1_1 = pass::<u32, true, 20, 4, true, true>,
    pass_4_1_20_8_1_0 = pass::<u32, true, 20, 8, true, false>,
    pass_4_1_24_4_1_0 = pass::<u32, true, 24, 4, true, false>,
    pass_8_0_12_4_1_0 = pass::<u64, false, 12, 4, true, false>,
    pass_8_1_12_4_1_0 = pass::<u64, true, 12, 4, true, false>,
    pass_8_1_16_4_1_0 = pass::<u64, true, 16, 4, true, false>,
}
kernels! { PassParams, registers = 128:
    pass_4_1_32_4_1_0 = pass::<u32, true, 32, 4, true, false>,
    pass_4_0_32_4_1_0 = pass::<u32, false, 32, 4, true, false>,
    pass_8_1_24_4_1_0 = pass::<u64, true, 24, 4, true, false>,
}

/// A block's shared memory.
pub struct PassShared {
    rank: BlockRadixRank,
    /// For each digit, how far its keys move from the sorted tile to the line.
    moves: SharedSlice<u64>,
    /// The sorted tile.
    keys: SharedSlice<u64>,
    positions: SharedSlice<u32>,
    /// The tile's number.
    number: SharedSlice<u32>,
    /// The size of all of it.
    pub bytes: u32,
}

impl PassShared {
    /// For `threads` that each take `rounds` keys of `key_bytes`.
    #[inline(always)]
    pub const fn new(threads: u32, rounds: u32, key_bytes: u32, has_positions: bool) -> Self {
        let (mut layout, len) = (SharedLayout::new(), threads * rounds);
        Self {
            number: layout.slice(4),
            moves: layout.slice(DIGITS),
            rank: BlockRadixRank::new(&mut layout, threads),
            keys: layout.slice(len / 8 * key_bytes),
            positions: layout.slice(if has_positions { len } else { 0 }),
            bytes: layout.bytes(),
        }
    }
}

impl DenseLines {
    #[inline(always)]
    fn line(&self, line: u64) -> u64 {
        self.address + line * self.stride
    }
}

#[inline(always)]
unsafe fn pass<
    K: Bits,
    const POSITIONS: bool,
    const MOST: usize,
    const WINDOW: usize,
    const CS: bool,
    const CONST: bool,
>(
    p: Params<PassParams>,
) {
    let (threads, key_bytes) = (block_dim_x(), size_of::<K>() as u32);
    let rounds = if CONST { MOST as u32 } else { p.rounds as u32 };
    let PassShared { rank, moves, keys: sorted_keys, positions: sorted_positions, number, .. } =
        PassShared::new(threads, rounds, key_bytes, POSITIONS);
    let (sorted_keys, tile_len) = (sorted_keys.cast::<K>(), threads * rounds);
    let shift = p.first_bit + 8 * p.byte;
    let digit_of = |key: K| p.order.digit(key, shift);
    // SAFETY: loads and stores are checked against the tile's length. The histogram counted these same
    // keys, so each gets a place of its own in the line. All threads reach the barriers, which
    // separate each slice's writes from its reads.
    unsafe {
        let varying = load::<u32>(p.varying);
        let taken = if thread_idx_x() == 0 { atomic_add(p.counter, 1) } else { 0 };
        let passes = if p.forced == 0 { varying.max(1) } else { p.forced };
        if passes >> p.byte & 1 == 0 {
            return;
        }
        let later = (passes >> p.byte).count_ones() - 1;
        let earlier = passes.count_ones() - later - 1;
        let (src, dst) = if later % 2 == 0 { (p.spare, p.dst) } else { (p.dst, p.spare) };
        let src = if earlier == 0 { p.src } else { src };
        if thread_idx_x() == 0 {
            number.store(0, taken);
        }
        rank.clear();
        sync_threads();
        let number = number.load(0);
        let (line, tile) = p.line_tiles.div_rem(number.into());
        let first = tile * u64::from(tile_len);
        let len = (p.len - first).min(tile_len.into()) as u32;

        let own = warp_id() * WARP * rounds + lane_id();
        let left = len as i32 - own as i32;
        let exists = |left: i32, i: usize| ((i as u32 * WARP) as i32) < left;
        let place = first + u64::from(own);
        let mut keys = [K::zeroed(); MOST];
        let address = src.keys.line(line) + place * u64::from(key_bytes);
        for_each_round!(i in rounds, MOST => if exists(left, i) {
            let address = address + u64::from(i as u32 * WARP * key_bytes);
            keys[i] = if CS { load_once(address) } else { load(address) };
        });
        let mut counted = [Counted::default(); MOST];
        // Keys past the end of the line come last, and no later tile counts them.
        let left = opaque(left as u32) as i32;
        for_each_round!(i in rounds, MOST => {
            counted[i] = rank.count(select_unpredictable(exists(left, i), digit_of(keys[i]), DIGITS - 1))
        });
        rank.scan();

        let cell = |digit| p.look_back.cell(number, tile as u32, digit, earlier);
        let count = |digit| {
            (if digit + 1 < DIGITS { rank.start(digit + 1) } else { tile_len }) - rank.start(digit)
        };
        let mut digit = thread_idx_x();
        while digit < DIGITS {
            cell(digit).publish(count(digit));
            digit += threads;
        }

        let mut places = [0; MOST];
        for_each_round!(i in rounds, MOST => places[i] = rank.place(counted[i]));
        for_each_round!(i in rounds, MOST => sorted_keys.store(places[i], keys[i]));
        let mut positions = [0; MOST];
        if POSITIONS {
            let address = src.positions.line(line) + 4 * place;
            let left = if src.positions.address != 0 { opaque(left as u32) as i32 } else { 0 };
            for_each_round!(i in rounds, MOST => {
                positions[i] = (place as u32).wrapping_add(i as u32 * WARP);
                if exists(left, i) {
                    let address = address + u64::from(4 * i as u32 * WARP);
                    positions[i] = if CS { load_once(address) } else { load(address) };
                }
            });
            for_each_round!(i in rounds, MOST => sorted_positions.store(places[i], positions[i]));
        }

        let (dst_keys, dst_positions) = (dst.keys.line(line), dst.positions.line(line));
        let starts =
            p.starts + 8 * (line * u64::from(key_bytes) + u64::from(p.byte)) * u64::from(DIGITS);
        let mut digit = thread_idx_x();
        while digit < DIGITS {
            let start = load::<u64>(starts + 8 * u64::from(digit));
            let before = cell(digit).total_before::<WINDOW>(count(digit));
            let distance = (start + before).wrapping_sub(rank.start(digit).into());
            match POSITIONS {
                true => moves.cast().store(digit, distance as u32),
                false => moves
                    .store(digit, dst_keys.wrapping_add(distance.wrapping_mul(key_bytes.into()))),
            }
            digit += threads;
        }
        sync_threads();

        let is_wide = (later == 0) & (p.position_width == 8);
        let (mut own, end) = (own, own + rounds * WARP);
        while own < end {
            let in_tile = |i: usize| own + i as u32 * WARP;
            let (mut keys, mut positions) = ([K::zeroed(); ROUND_BATCH], [0; ROUND_BATCH]);
            for i in 0..ROUND_BATCH {
                keys[i] = sorted_keys.skip(own).load(i as u32 * WARP);
                positions[i] =
                    if POSITIONS { sorted_positions.skip(own).load(i as u32 * WARP) } else { 0 };
            }
            let digits = keys.map(|key| opaque(digit_of(key)));
            let left = len as i32 - own as i32;
            if POSITIONS {
                let distances = digits.map(|digit| moves.cast::<u32>().load(digit));
                for i in 0..ROUND_BATCH {
                    let place = u64::from(in_tile(i).wrapping_add(distances[i]));
                    if exists(left, i) {
                        store(dst_keys + place * u64::from(key_bytes), keys[i]);
                    }
                    if exists(left, i) & is_wide {
                        store(dst_positions + 8 * place, u64::from(positions[i]));
                    }
                    if exists(left, i) & !is_wide {
                        store(dst_positions + 4 * place, positions[i]);
                    }
                }
            } else {
                let origins = digits.map(|digit| moves.load(digit));
                for i in 0..ROUND_BATCH {
                    if exists(left, i) {
                        let origin = origins[i].wrapping_add(u64::from(own) * u64::from(key_bytes));
                        store(origin.wrapping_add((i as u32 * WARP * key_bytes).into()), keys[i]);
                    }
                }
            }
            own += ROUND_BATCH as u32 * WARP;
        }
    }
}
