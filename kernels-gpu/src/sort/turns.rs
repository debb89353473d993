//! Which tile of which pass of a long sort a block takes.
//!
//! Blocks take *turns* from a counter, and each turn is one tile of one pass. Either each pass is a launch, with a block
//! for each tile, or one launch makes all passes, with blocks that take turn after turn. A block that moves on to a later
//! pass then reports the tiles that it has finished, and waits until all earlier passes are complete. It waits only for
//! lower turns, whose blocks are running or done.
//!
//! Passes alternate between the destination and a spare copy. Only the device knows which bytes vary, and so how many
//! passes there are, and which way the first must go.

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    atomic_add, load_relaxed_u32, spin_loop, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{any, lane_id, warp_id};
use cumat_device::thread::device_fence;

use super::findings::Findings;
use super::{DIGITS, ListedTile, TileList};

/// Contiguous lines.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DenseLines {
    /// The first item of the first line.
    pub address: u64,
    /// Bytes from one line to the next.
    pub stride: u64,
}

impl DenseLines {
    #[inline(always)]
    fn at(&self, line: u32, byte: u64) -> u64 {
        self.address + u64::from(line) * self.stride + byte
    }
}

/// Where keys and their positions lie between passes. Positions are `u32`s until they are results.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Pairs {
    /// The keys.
    pub keys: DenseLines,
    /// Their positions, if the kernel has any.
    pub positions: DenseLines,
}

/// The passes, and their tiles.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Turns {
    /// What the first pass reads. If the positions' address is zero, they count up. The keys may be those of `dst` or
    /// `spare`.
    pub src: Pairs,
    /// What the last pass writes, unless [runs](super::runs) are still to be sorted.
    pub dst: Pairs,
    /// What it writes then.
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
    pub findings: u64,
    /// A `u32`, zero at launch, that counts the turns that have been taken.
    pub taken: u64,
    /// Another, for those that are finished.
    pub finished: u64,
    /// Tiles in all lines, if they are not listed. There are under 2^28.
    pub tiles: u32,
    /// How many bytes of the ordinals are sorted by, from `first_bit` up.
    pub bytes: u32,
    /// Low bits of the ordinals that are ignored.
    pub first_bit: u32,
    /// Bytes in a position that is a result: 4 or 8.
    pub position_width: u32,
}

/// A block's turn. Threads read each part when they need it, as they have no registers to keep it in.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// Where the tile's first key and that key's position are read from. The second is zero if positions count up.
    pub keys: SharedSlice<u64>,
    pub positions: SharedSlice<u64>,
    /// Where its line's are written.
    pub dst_keys: SharedSlice<u64>,
    pub dst_positions: SharedSlice<u64>,
    /// The start of each digit in that line.
    pub starts: SharedSlice<u64>,
    /// Whether positions are written in 64 bits.
    pub is_wide: SharedSlice<u32>,
    /// The position of the tile's first key.
    pub start: SharedSlice<u32>,
    /// Its keys, which are none after the last turn.
    pub len: SharedSlice<u32>,
    /// Its number in its line, and among all.
    pub in_line: SharedSlice<u32>,
    pub number: SharedSlice<u32>,
    /// The lowest bit of the digit.
    pub first_bit: SharedSlice<u32>,
    /// How many passes come before this one.
    pub pass: SharedSlice<u32>,
    /// If that is a new one, the turns that the block must report, and the number that it must wait for.
    change: SharedSlice<[u32; 2]>,
    /// Its earlier turns in this pass.
    unreported: SharedSlice<u32>,
    /// These hold for all turns.
    tiles: SharedSlice<u32>,
    passes: SharedSlice<Passes>,
}

impl Turn {
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout) -> Self {
        Self {
            keys: layout.slice(1),
            positions: layout.slice(1),
            dst_keys: layout.slice(1),
            dst_positions: layout.slice(1),
            starts: layout.slice(1),
            is_wide: layout.slice(1),
            start: layout.slice(1),
            len: layout.slice(1),
            in_line: layout.slice(1),
            number: layout.slice(1),
            first_bit: layout.slice(1),
            pass: layout.slice(1),
            change: layout.slice(1),
            unreported: layout.slice(1),
            tiles: layout.slice(1),
            passes: layout.slice(1),
        }
    }
}

/// The passes that run.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Passes {
    /// The byte that each sorts by, in three bits, from the lowest up.
    bytes: u32,
    count: u16,
    /// One if the last writes the spare copy.
    ends_in_spare: u16,
}

impl Passes {
    #[inline(always)]
    fn writes_spare(self, pass: u32) -> bool {
        (u32::from(self.count + self.ends_in_spare) - pass).is_multiple_of(2)
    }
}

impl Turns {
    /// Takes a block's only turn, in a launch for one pass of tiles that are not listed. The whole block makes this call.
    /// If that pass is plainly not needed, it gives `false`, and the block can return without a barrier.
    #[inline(always)]
    pub(super) unsafe fn take_in(
        &self,
        pass: u32,
        tile_len: u32,
        key_bytes: u64,
        own: Turn,
    ) -> bool {
        // SAFETY: earlier launches have written the findings, and taken all earlier turns. One thread fills in the turn.
        unsafe {
            let findings = Findings::load(self.findings);
            let turn = if thread_idx_x() == 0 { atomic_add(self.taken, 1) } else { 0 };
            // There is a pass for each byte that varies or else one copy, and at most one is made twice.
            if pass > findings.varying().max(1).count_ones() {
                return false;
            }
            if thread_idx_x() == 0 {
                let (passes, number) = (self.passes(findings), turn - pass * self.tiles);
                if pass < passes.count.into() {
                    own.pass.store(0, pass);
                    own.number.store(0, number);
                    self.locate(
                        self.even_tile(number, tile_len),
                        (passes, pass),
                        (tile_len, key_bytes),
                        own,
                    );
                } else {
                    own.len.store(0, 0);
                }
            }
            true
        }
    }

    /// Takes a block's first turn in a launch for all passes. One thread makes this call.
    #[inline(always)]
    pub(super) unsafe fn take_first(&self, tile_len: u32, key_bytes: u64, own: Turn) {
        // SAFETY: earlier launches have written the findings and the list, and no other thread has the turn yet.
        unsafe {
            let turn = atomic_add(self.taken, 1);
            own.tiles.store(0, if self.list.exists() { self.list.len() } else { self.tiles });
            own.passes.store(0, self.passes(Findings::load(self.findings)));
            own.pass.store(0, 0);
            own.unreported.store(0, 0);
            self.advance(turn, tile_len, key_bytes, own);
        }
    }

    /// Takes its next.
    ///
    /// # Safety
    /// One thread makes this call. Block barriers must separate it from all other uses of the turn.
    #[inline(always)]
    pub(super) unsafe fn take_next(&self, tile_len: u32, key_bytes: u64, own: Turn) {
        // SAFETY: the counter is only accessed atomically, and the caller vouches for the turn.
        unsafe {
            own.unreported.store(0, own.unreported.load(0) + 1);
            self.advance(atomic_add(self.taken, 1), tile_len, key_bytes, own);
        }
    }

    /// If the turn is in a new pass, reports the block's turns in the last, and waits until earlier passes are complete.
    ///
    /// # Safety
    /// The whole block must make this call, after a barrier that follows its earlier turns and the taking of this one.
    #[inline(always)]
    pub(super) unsafe fn wait(&self, own: Turn) {
        // SAFETY: all threads agree on the turn. With the barriers, the fences order all writes of one pass before all
        // accesses of the next. A wait that split a warp would make ptxas guard every later vote.
        unsafe {
            let [finished, awaited] = own.change.load(0);
            if !any(finished | awaited != 0) {
                return;
            }
            if any(warp_id() == 0) {
                if (lane_id() == 0) & (finished > 0) {
                    device_fence();
                    atomic_add(self.finished, finished);
                }
                while any(load_relaxed_u32(self.finished) < awaited) {
                    spin_loop();
                }
                device_fence();
            }
            sync_threads();
        }
    }

    #[inline(always)]
    fn passes(&self, findings: Findings) -> Passes {
        let low = findings.low_bytes();
        // If no byte varies, a pass by the first is a copy.
        let wanted = (findings.varying() & !(u32::MAX << self.bytes) & u32::MAX << low).max(1);
        let (count, ends_in_spare) = (wanted.count_ones() as u16, (low > 0).into());
        let mut passes = Passes { bytes: 0, count, ends_in_spare };
        for byte in (0..8).rev().filter(|byte| wanted >> byte & 1 != 0) {
            passes.bytes = passes.bytes << 3 | byte;
        }
        // The first must not write what it reads. Making it twice turns it around.
        let written = if passes.writes_spare(0) { self.spare } else { self.dst };
        if written.keys.address == self.src.keys.address {
            (passes.bytes, passes.count) = (passes.bytes << 3 | passes.bytes & 7, count + 1);
        }
        passes
    }

    /// Moves on to a turn, which may be past the last.
    #[inline(always)]
    unsafe fn advance(&self, turn: u32, tile_len: u32, key_bytes: u64, own: Turn) {
        // SAFETY: no other thread has the turn now, and any list has its tile.
        unsafe {
            let (tiles, passes) = (own.tiles.load(0), own.passes.load(0));
            let (pass, number) = (turn / tiles.max(1), turn % tiles.max(1));
            let (count, last, mut change) = (u32::from(passes.count), own.pass.load(0), [0; 2]);
            own.pass.store(0, pass);
            own.number.store(0, number);
            // Nobody waits for the last pass.
            if (pass != last) & (last + 1 < count) {
                change = [own.unreported.load(0), if pass < count { pass * tiles } else { 0 }];
                own.unreported.store(0, 0);
            }
            own.change.store(0, change);
            if turn >= count * tiles {
                return own.len.store(0, 0);
            }
            let tile = if self.list.exists() {
                self.list.get(number)
            } else {
                self.even_tile(number, tile_len)
            };
            self.locate(tile, (passes, pass), (tile_len, key_bytes), own);
        }
    }

    /// Fills in the rest of a turn.
    #[inline(always)]
    unsafe fn locate(
        &self,
        ListedTile { start, left, line, in_line }: ListedTile,
        (passes, pass): (Passes, u32),
        (tile_len, key_bytes): (u32, u64),
        own: Turn,
    ) {
        // SAFETY: no other thread has the turn now.
        unsafe {
            own.start.store(0, start as u32);
            own.len.store(0, left.min(tile_len.into()) as u32);
            own.in_line.store(0, in_line);

            let byte = passes.bytes >> (3 * pass) & 7;
            own.first_bit.store(0, self.first_bit + 8 * byte);
            let starts = (u64::from(line) * key_bytes + u64::from(byte)) * u64::from(DIGITS);
            own.starts.store(0, self.starts + 8 * starts);

            // Narrow positions stay within the room of their own line's wide ones, as others may be results.
            let is_result = (pass + 1 == passes.count.into()) & (passes.ends_in_spare == 0);
            let (line_start, mut dst) =
                (start - u64::from(in_line) * u64::from(tile_len), self.dst);
            let between = dst.positions.address + line_start * u64::from(self.position_width - 4);
            dst.positions.address = if is_result { dst.positions.address } else { between };
            let (src, dst) =
                if passes.writes_spare(pass) { (dst, self.spare) } else { (self.spare, dst) };
            let src = if pass == 0 { self.src } else { src };
            own.keys.store(0, src.keys.at(line, start * key_bytes));
            let counts_up = src.positions.address == 0;
            own.positions.store(0, if counts_up { 0 } else { src.positions.at(line, start * 4) });
            own.dst_keys.store(0, dst.keys.at(line, 0));
            own.dst_positions.store(0, dst.positions.at(line, 0));
            own.is_wide.store(0, (is_result & (self.position_width == 8)).into());
        }
    }

    /// A tile that is not listed.
    #[inline(always)]
    fn even_tile(&self, number: u32, tile_len: u32) -> ListedTile {
        let (line, in_line) = self.line_tiles.div_rem_u32(number);
        let start = u64::from(in_line) * u64::from(tile_len);
        ListedTile { start, left: self.len - start, line, in_line }
    }
}
