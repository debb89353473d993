//! Scans along lines that fit in a tile.
//!
//! A tile is whole lines, back to back. Threads take equal runs of it wherever its lines begin, so
//! every length keeps all lanes busy. Blocks are whole warps, and each takes one tile.

use bytemuck::Pod;

use super::{Scan, Schedule, Sizes};
use crate::algorithm::staging::{self, Span};
use crate::algorithm::{Load, Place, Store};
use crate::operator::Operator;
use crate::raw::block::{BlockScan, Run, TileBuffer};
use crate::raw::intrinsics::{block_dim_x, block_idx_x, sync_threads, sync_warp};
use crate::raw::shared::SharedLayout;

struct Shared<T> {
    tile: TileBuffer,
    scan: BlockScan<T>,
    bytes: u32,
}

impl<T: Pod> Shared<T> {
    #[inline(always)]
    fn new(sizes: Sizes, threads: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            tile: TileBuffer::new(&mut layout, threads, sizes.run_bytes()),
            scan: BlockScan::with_room(&mut layout, sizes.value_bytes),
            bytes: layout.bytes(),
        }
    }
}

pub(super) fn shared_bytes(sizes: Sizes, threads: u32) -> u32 {
    Shared::<u8>::new(sizes, threads).bytes
}

impl<T: Pod, L: Load<Value = T>, O: Operator<T>, S: Store<T>> Scan<L, O, S> {
    /// The body of a kernel for [`Method::Short`](super::Method::Short).
    ///
    /// # Safety
    /// As for [`Scan::run_along`], with a plan that has chosen this method.
    #[inline(always)]
    pub unsafe fn short<const N: usize>(&self, schedule: &Schedule) {
        let Self { ref load, operator, .. } = *self;
        let shared = Shared::new(self.sizes::<N>(), block_dim_x());
        let (buffer, scan) = (shared.tile.for_this_warp::<N>(), shared.scan);
        let (tile, line_items) =
            (schedule.tiling.tile(block_idx_x().into()), schedule.tiling.tile_slots());
        let (start, count) = (Place { line: tile.line, item: 0 }, tile.lines * tile.slots);
        let span = &Span { start, count, line_items: Some(line_items) };
        let run = Run::<N>::in_segments(line_items, schedule.line_starts);
        // SAFETY: the tile is within both operands, and every thread makes every call.
        unsafe {
            // Items stay in shared memory until their prefixes are known, which saves registers.
            staging::fill(load, buffer, span);
            let mut prefix = scan.scan_warps(&run, staging::values(load, buffer, span), operator);
            sync_threads();
            scan.join_warps(&run, &mut prefix, operator);

            let (values, starts) =
                (staging::values(load, buffer, span), [O::IDENTITY, self.empty()]);
            let results = run.scan(values, &prefix, self.exclusive.is_some(), starts, operator);
            // Results of another size overwrite the items of other lanes.
            sync_warp();
            self.store.write_staged(buffer, span, results);
        }
    }
}
