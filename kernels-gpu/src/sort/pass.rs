//! The passes of a long sort, each of which moves every key to its place by one byte.
//!
//! A block sorts a tile in shared memory, learns by a look-back where each digit's keys go, and writes them in runs.
//! [`Turns`] tell it which tile and which pass.

use core::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::block::{BlockRadixRank, Counted};
use cumat_device::raw::intrinsics::{
    block_dim_x, load, opaque, prefetch, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::{all, any, lane_id, match_byte, shuffle, warp_id};
use cumat_device::{Params, WARP};

use super::sorted_tile::{Destination, SortedTile};
use super::turns::Turn;
use super::{DIGITS, DigitLookBack, Turns, for_each_round};
use crate::element::kernel_tables;
use crate::key::{Bits, KeyOrder};

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PassParams {
    /// How the keys compare.
    pub order: KeyOrder,
    /// What is moved, and where.
    pub turns: Turns,
    /// It has cells for all tiles.
    pub look_back: DigitLookBack,
    /// Keys that a thread takes: a multiple of [`ROUND_BATCH`](super::ROUND_BATCH), up to
    /// [`most_rounds`].
    pub rounds: u32,
    /// For a kernel that makes one pass: its number, which may be more than are needed.
    pub pass: u32,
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

/// The blocks that an SM has registers for.
pub const fn sm_blocks(key_bytes: usize, has_positions: bool) -> u32 {
    if most_rounds(key_bytes, has_positions) > 20 { 1 } else { 2 }
}

const fn registers<K>(has_positions: bool) -> u32 {
    128 / sm_blocks(size_of::<K>(), has_positions)
}

// One pass, with a block for each tile.
kernel_tables! { PassParams, K in [2 4 8]:
    sort_pass = one_pass::<K, false, { most_rounds(size_of::<K>(), false) }>, registers = registers::<K>(false);
}

kernel_tables! { PassParams, K in [2 4]:
    argsort_pass = one_pass::<K, true, { most_rounds(size_of::<K>(), true) }>, registers = registers::<K>(true);
}

// All passes, with no more blocks than the GPU holds.
kernel_tables! { PassParams, K in [2 4 8]:
    sort_passes = all_passes::<K, false, { most_rounds(size_of::<K>(), false) }>,
        registers = registers::<K>(false);
    argsort_passes = all_passes::<K, true, { most_rounds(size_of::<K>(), true) }>,
        registers = registers::<K>(true);
}

/// A block's shared memory.
pub struct PassShared {
    own: Turn,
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
            own: Turn::new(&mut layout),
            rank: BlockRadixRank::new(&mut layout, threads),
            sorted: SortedTile::new(&mut layout, threads * rounds, key_bytes, has_positions),
            bytes: layout.bytes(),
        }
    }
}

/// Runs `visit` for each digit that this thread looks after. The whole warp must make this call, and stays together.
#[inline(always)]
unsafe fn for_own_digits(mut visit: impl FnMut(u32)) {
    let mut digit = opaque(thread_idx_x());
    // SAFETY: all lanes are here.
    while unsafe { any(digit < DIGITS) } {
        visit(digit);
        digit += block_dim_x();
    }
}

#[inline(always)]
unsafe fn one_pass<K: Bits, const POSITIONS: bool, const MOST: usize>(p: Params<PassParams>) {
    let shared = PassShared::new(block_dim_x(), p.rounds, size_of::<K>() as u32, POSITIONS);
    // SAFETY: all threads agree on the turn, which a barrier follows. The vote shows ptxas that no warp splits.
    unsafe {
        if !p.turns.take_in(p.pass, block_dim_x() * p.rounds, size_of::<K>() as u64, shared.own) {
            return;
        }
        shared.rank.clear();
        sync_threads();
        if any(shared.own.len.load(0) != 0) {
            move_tile::<K, POSITIONS, MOST>(&p, (p.rounds, !POSITIONS), shared, || ());
        }
    }
}

#[inline(always)]
unsafe fn all_passes<K: Bits, const POSITIONS: bool, const MOST: usize>(p: Params<PassParams>) {
    let (tile_len, key_bytes) = (|| block_dim_x() * p.rounds, size_of::<K>() as u32);
    let shared = || PassShared::new(opaque(block_dim_x()), p.rounds, key_bytes, POSITIONS);
    // SAFETY: as for one pass, with each turn.
    unsafe {
        if thread_idx_x() == 0 {
            p.turns.take_first(tile_len(), key_bytes.into(), shared().own);
        }
        loop {
            let PassShared { own, rank, .. } = shared();
            rank.clear();
            sync_threads();
            p.turns.wait(own);
            if any(own.len.load(0) == 0) {
                return;
            }
            move_tile::<K, POSITIONS, MOST>(
                &p,
                // A second way to count would not fit in its registers.
                (opaque(p.rounds), false),
                shared(),
                #[inline(always)]
                || {
                    if thread_idx_x() == 0 {
                        p.turns.take_next(tile_len(), key_bytes.into(), own);
                    }
                },
            );
        }
    }
}

/// Whether a warp should count its keys, which have no positions, in any order. It may if they agree in all bits under
/// the digit, since they then differ only in bits that later passes sort by. The whole warp must make this call.
#[inline(always)]
unsafe fn suits_any_order<K: Bits, const MOST: usize>(
    p: &PassParams,
    (keys, rounds): (&[K; MOST], u32),
    first_bit: u32,
) -> bool {
    /// With more lanes for one digit, they wait longer for their turns than a stable count takes.
    const MOST_PEERS: u32 = 6;

    let is_by_all_bits = p.order.is_one_to_one() & (p.turns.bytes == size_of::<K>() as u32);
    // SAFETY: all lanes are here, and votes choose the arms.
    unsafe {
        let (first, mut differences) = (K::truncate(shuffle(keys[0].into(), 0)), K::zeroed());
        let below = K::truncate(!(u64::MAX << first_bit));
        let agree = |differences: K| all(is_by_all_bits & (differences & below == K::zeroed()));
        // Most warps that do not suit find out from one round.
        if !agree(keys[0] ^ first)
            || any(match_byte(p.order.digit(keys[0], first_bit)).count_ones() > MOST_PEERS)
        {
            return false;
        }
        for_each_round!(i in rounds, MOST => differences = differences | keys[i] ^ first);
        agree(differences)
    }
}

/// The whole block must make this call, after a barrier that follows the clearing of its ranks. Once the block has nothing
/// left to wait for, and no more use for its turn, it calls `when_free`.
#[inline(always)]
unsafe fn move_tile<K: Bits, const POSITIONS: bool, const MOST: usize>(
    p: &PassParams,
    (rounds, tries_any_order): (u32, bool),
    shared: PassShared,
    when_free: impl FnOnce(),
) {
    let key_bytes = size_of::<K>() as u64;
    let PassShared { own, rank, sorted, .. } = shared;
    // SAFETY: loads are checked against the tile's length. The histogram counted these same keys, so
    // each gets a place of its own in the line. All threads reach the barriers, which separate each
    // slice's writes from its reads.
    unsafe {
        let digits = || {
            let first_bit = own.first_bit.load(0);
            move |key: K| p.order.digit(key, first_bit)
        };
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
        let (mut counted, exist, digit_of) = ([Counted::default(); MOST], left(), digits());
        if tries_any_order
            && all(step(rounds as usize - 1) < exist)
            && suits_any_order(p, (&keys, rounds), own.first_bit.load(0))
        {
            for_each_round!(i in rounds, MOST => counted[i] = rank.count_in_any_order(digit_of(keys[i])));
        } else {
            for_each_round!(i in rounds, MOST => {
                // Places past the end of the line come last, and no later tile counts them.
                counted[i] = rank.count(select_unpredictable(step(i) < exist, digit_of(keys[i]), DIGITS - 1))
            });
        }
        rank.scan();

        let cell = |digit| {
            p.look_back.cell(own.number.load(0), own.in_line.load(0), digit, own.pass.load(0))
        };
        let end =
            |digit| if digit + 1 < DIGITS { rank.start(digit + 1) } else { block_dim_x() * rounds };
        for_own_digits(|digit| cell(digit).publish(end(digit) - rank.start(digit)));

        let mut places = [0; MOST];
        for_each_round!(i in rounds, MOST => places[i] = rank.place(counted[i]));
        for_each_round!(i in rounds, MOST => sorted.set_key(places[i], keys[i]));
        if POSITIONS {
            let (mut positions, place) = ([0; MOST], first());
            let first = own.start.load(0).wrapping_add(place);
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

        let dst = Destination::<K, POSITIONS>::new(
            own.dst_keys.load(0),
            own.dst_positions.load(0),
            own.is_wide.load(0) != 0,
        );
        let starts = own.starts.load(0);
        for_own_digits(|digit| {
            let (in_line, in_tile) =
                (load::<u64>(starts + 8 * u64::from(digit)), rank.start(digit));
            let place = in_line + cell(digit).total_before(end(digit) - in_tile);
            sorted.aim(&dst, digit, in_tile, place);
        });
        let (len, digit_of) = (len(), digits());
        sync_threads();
        when_free();
        sorted.write(&dst, warp_start(), len.min(warp_start() + WARP * rounds), digit_of);
    }
}
