//! Scans along lines that are longer than a tile.
//!
//! A tile is a stretch of one line, and each but a line's last fills its block. Blocks are whole
//! warps, and take tiles until none are left, so any grid will do.
//!
//! A block holds two tiles. It loads one and publishes its total, and only then looks back for the
//! one before, whose predecessors have published by now. Looking back at once would make every block
//! wait for the slowest load in flight, and they would all load, add and store in lockstep.

use bytemuck::Zeroable;
use cumat_device::Params;
use cumat_device::operator::{Add, Addend, Scalar};
use cumat_device::raw::block::{BlockPrefix, BlockScan, DoubleBuffer, Run};
use cumat_device::raw::intrinsics::{block_dim_x, prefetch, sync_threads, sync_warp, thread_idx_x};
use cumat_device::raw::look_back::ByWarp;
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{GlobalTile, WarpBuffer, lane_id, warp_id};

use super::weights::Term;
use super::{ScanParams, run_bytes};
use crate::WARP;
use crate::lines::Lines;
use crate::number::Number;

/// The widest look-back.
pub const LONG_FAN_LOG2: u32 = ByWarp::MAX_FAN_LOG2;

struct Shared<S> {
    tiles: DoubleBuffer,
    scan: BlockScan<S>,
    next_tile: SharedSlice<u32>,
    /// The older tile's prefix at each level of the look-back.
    level_prefixes: SharedSlice<S>,
    bytes: u32,
}

impl<S: Scalar> Shared<S> {
    /// The size is the same for every `S`.
    #[inline(always)]
    const fn new(threads: u32, width: usize, levels: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            tiles: DoubleBuffer::new(&mut layout, threads, run_bytes(width)),
            scan: BlockScan::new(&mut layout),
            next_tile: layout.slice(1),
            level_prefixes: layout.slice::<u64>(levels).narrow(),
            bytes: layout.bytes(),
        }
    }
}

/// A tile. It is found once, and in 32 bits: with 2-byte items, instructions bound the speed.
#[derive(Clone, Copy)]
struct Stretch {
    line: u32,
    /// Its number within the line.
    step: u32,
}

impl Stretch {
    const NONE: Self = Self { line: u32::MAX, step: 0 };

    #[inline(always)]
    fn numbered(p: &ScanParams, number: u32) -> Self {
        let (line, step) = p.tiling.band_and_step(number);
        Self { line, step }
    }

    #[inline(always)]
    fn exists(self, p: &ScanParams) -> bool {
        self.line < p.tiling.lines() as u32
    }

    /// Its first item's place in the line, and how many it has.
    #[inline(always)]
    fn extent(self, p: &ScanParams) -> (u64, u32) {
        let most = p.tiling.tile_slots().get();
        let first = u64::from(self.step) * u64::from(most);
        let is_last = self.step + 1 == p.tiling.line_tiles() as u32;
        (first, if is_last { (p.tiling.slots() - first) as u32 } else { most })
    }

    #[inline(always)]
    fn items(self, p: &ScanParams, side: &Lines) -> GlobalTile {
        let (first, len) = self.extent(p);
        GlobalTile::line(side.at(self.line.into(), first), side.item_stride, len)
    }

    /// Starts this thread's run of a later tile on its way to the L2 cache, so that memory works while
    /// blocks wait.
    #[inline(always)]
    unsafe fn prefetch_later<const N: usize>(self, p: &ScanParams) {
        let (lines, step) = p.tiling.band_and_step(self.step + p.prefetch_tiles);
        let later = Self { line: self.line + lines, step };
        let ((first, len), item) = (later.extent(p), thread_idx_x() * N as u32);
        if later.exists(p) & (item < len) & (p.prefetch_tiles != 0) {
            // SAFETY: the tile and the item exist.
            unsafe { prefetch(p.src.at(later.line.into(), first + u64::from(item))) };
        }
    }
}

/// Shared memory for a block whose outputs are `width` bytes.
pub const fn long_shared_bytes(threads: u32, width: usize, levels: u32) -> u32 {
    Shared::<u64>::new(threads, width, levels).bytes
}

#[inline(always)]
pub(super) unsafe fn long<I: Term, O: Number<Sum = I::Sum>, const N: usize>(p: Params<ScanParams>) {
    let Shared { mut tiles, scan, next_tile, level_prefixes, .. } =
        Shared::new(block_dim_x(), size_of::<O>(), p.look_back.levels());
    let (run, warps) = (Run::<N>::unsegmented(), block_dim_x() / WARP);
    let leaf = |it: Stretch| p.look_back.leaf::<I::Sum>(it.line.into(), it.step.into());

    // SAFETY: tile numbers are checked. The whole block has the same tiles, and so takes the same
    // branches. A barrier follows each write to shared memory, and each read.
    unsafe {
        let mut number = p.look_back.first_tile(next_tile);
        let (mut older, mut older_prefix) = (Stretch::NONE, BlockPrefix::none(Add));
        loop {
            let (newer, mut newer_prefix) = (Stretch::numbered(&p, number), BlockPrefix::none(Add));
            if newer.exists(&p) {
                newer.prefetch_later::<N>(&p);
                let buffer = tiles.front().for_this_warp::<N>();
                buffer.load::<I>(&newer.items(&p, &p.src));
                p.make_terms::<I, O, N>(buffer);
                newer_prefix = scan.scan_warps(&run, buffer.read(), I::widen, Add);
            } else if !older.exists(&p) {
                break;
            }
            sync_threads();

            // The last warp publishes, and each of the others polls a level.
            if newer.exists(&p) {
                scan.join_warps(&run, &mut newer_prefix, Add);
                if warp_id() == warps - 1 {
                    let total = scan.total_through(warps - 1, &newer_prefix, Add);
                    leaf(newer).publish(total, Add, ByWarp);
                }
            }
            let mut level = warp_id();
            while older.exists(&p) && level < p.look_back.levels() {
                let prefix = leaf(older).prefix(level, Add, ByWarp);
                if lane_id() == 0 {
                    level_prefixes.store(level, prefix);
                }
                level += warps;
            }
            sync_threads();

            // No wait may come between taking a tile and publishing its total: stalls would pass
            // from block to block.
            let takes_tile = thread_idx_x() == 0 && newer.exists(&p);
            let next = if takes_tile { p.look_back.next_tile() } else { number };
            if older.exists(&p) {
                let buffer = tiles.back().for_this_warp();
                finish::<I, O, N>(&p, older, buffer, &older_prefix, level_prefixes);
            }
            if takes_tile {
                next_tile.store(0, next);
            }
            sync_threads();
            (older, older_prefix) = (newer, newer_prefix);
            number = next_tile.load(0);
            tiles.swap();
        }
    }
}

/// Scans and stores a tile whose prefixes are all known. The whole warp must make this call.
#[inline(always)]
unsafe fn finish<I: Number, O: Number<Sum = I::Sum>, const N: usize>(
    p: &ScanParams,
    tile: Stretch,
    buffer: WarpBuffer<N>,
    prefix: &BlockPrefix<I::Sum>,
    level_prefixes: SharedSlice<I::Sum>,
) {
    let starts_line = tile.step == 0 && thread_idx_x() == 0;
    let first = if starts_line { I::Sum::zeroed() } else { I::Sum::IDENTITY };
    // SAFETY: the tile exists, and barriers have followed the writes of its items and prefixes.
    unsafe {
        let (items, starts) = (buffer.read::<I>(), [first, I::Sum::zeroed()]);
        let mut sums =
            Run::<N>::unsegmented().scan(items, I::widen, prefix, p.exclusive != 0, starts, Add);
        for level in 0..p.look_back.levels() {
            let prefix = level_prefixes.load(level);
            sums = sums.map(|sum| prefix.plus(sum));
        }
        if size_of::<O>() > size_of::<I>() {
            // Wider results overwrite the items of other lanes.
            sync_warp();
        }
        buffer.write(O::round_all(sums));
        buffer.store::<O>(&tile.items(p, &p.dst));
    }
}
