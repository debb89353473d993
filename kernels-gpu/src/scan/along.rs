//! Scans along lines that fit in a tile.
//!
//! A tile is whole lines, back to back. Threads take equal runs of it wherever its lines begin, so
//! every length keeps all lanes busy. Blocks are whole warps, and each takes one tile.

use bytemuck::Zeroable;
use cumat_device::Params;
use cumat_device::operator::{Add, Addend, Scalar};
use cumat_device::raw::block::{BlockScan, Run, TileBuffer};
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, sync_threads, sync_warp};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::GlobalTile;

use super::weights::Term;
use super::{ScanParams, run_bytes};
use crate::lines::Lines;
use crate::number::Number;
use crate::tiling::Tile;

struct Shared<S> {
    tile: TileBuffer,
    scan: BlockScan<S>,
    bytes: u32,
}

impl<S: Scalar> Shared<S> {
    #[inline(always)]
    const fn new(threads: u32, width: usize) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            tile: TileBuffer::new(&mut layout, threads, run_bytes(width)),
            scan: BlockScan::new(&mut layout),
            bytes: layout.bytes(),
        }
    }
}

/// Shared memory for a block whose outputs are `width` bytes.
pub const fn along_shared_bytes(threads: u32, width: usize) -> u32 {
    Shared::<u64>::new(threads, width).bytes
}

/// A tile's items in one operand, taken as one line.
#[inline(always)]
fn items_of(side: &Lines, tile: &Tile) -> GlobalTile {
    GlobalTile::line(side.within(tile).address, side.item_stride, tile.lines * tile.slots)
}

/// Items stay in shared memory until their prefixes are known, which saves registers.
#[inline(always)]
pub(super) unsafe fn along<I: Term, O: Number<Sum = I::Sum>, const N: usize>(
    p: Params<ScanParams>,
) {
    let shared = Shared::new(block_dim_x(), size_of::<O>());
    let (buffer, scan) = (shared.tile.for_this_warp::<N>(), shared.scan);
    let (tile, line_items) = (p.tiling.tile(block_idx_x().into()), p.tiling.tile_slots());
    let run = Run::<N>::in_segments(line_items, p.line_starts);
    // SAFETY: the tile is within both operands, and every thread makes every call.
    unsafe {
        buffer.load::<I>(&items_of(&p.src, &tile).in_lines(line_items, p.src.line_stride));
        p.make_terms::<I, O, N>(buffer);
        let mut prefix = scan.scan_warps(&run, buffer.read(), I::widen, Add);
        sync_threads();
        scan.join_warps(&run, &mut prefix, Add);

        let (items, starts) = (buffer.read::<I>(), [I::Sum::IDENTITY, I::Sum::zeroed()]);
        let sums = run.scan(items, I::widen, &prefix, p.exclusive != 0, starts, Add);
        if size_of::<O>() > size_of::<I>() {
            // Wider results overwrite the items of other lanes.
            sync_warp();
        }
        buffer.write(O::round_all(sums));
        buffer.store::<O>(&items_of(&p.dst, &tile).in_lines(line_items, p.dst.line_stride));
    }
}
