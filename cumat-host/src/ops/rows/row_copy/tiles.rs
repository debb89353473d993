//! Scatters with a block for each tile, which find duplicates by hashing.

use bytemuck::Zeroable;
use cumat_kernels::copy::scatter_tile::*;
use cumat_kernels::duplicates::{MARK_BATCH, MOST_MARKED, SupersededParams, mark_superseded};
use cumat_kernels::index::Index;
use cumat_kernels::tiling::Tiling;
use cumat_kernels::{Kernel, MAX_THREADS};

use super::RowCopy;
use super::plan::{MAX_BLOCKS, pcie_blocks};
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::method::CopyMethod;
use crate::ops::copy::plan::threads;
use crate::runtime::Steps;

/// Slots of a hash table for each key. With fewer, some lane of most warps probes several times.
const SLOTS_PER_KEY: u64 = 4;

/// The most positions whose duplicates are found at once. Their table then fits in the L2 cache.
pub(crate) fn most_marked(keys: &Index) -> u64 {
    if keys.limit <= MOST_MARKED { MOST_MARKED } else { MOST_MARKED / SLOTS_PER_KEY }
}

/// Whether each of `blocks` should read the list for itself, which saves two launches.
fn is_short(card: &Card, len: u64, blocks: u64) -> bool {
    // An SM reads this many entries in the time that those take.
    const ENTRIES: u64 = 32_768;
    // One block alone reads fewer, since it waits for each batch.
    const BLOCK_ENTRIES: u64 = 20_480;
    let is_cheap = len <= BLOCK_ENTRIES && blocks.saturating_mul(len) <= card.sms * ENTRIES;
    card.tuned(len <= 1024 || is_cheap, len <= 300)
}

impl RowCopy {
    /// Queues a copy whose destination has an index, unless a few striding blocks would do better.
    pub(super) fn scatter_tiles(&self, steps: &mut Steps) -> bool {
        let ((kernel, mut params, threads), mut shared_bytes) = (self.tiles(steps.card), 0);
        if let Some(searching) = self.searching_tiles(steps.card) {
            (params, shared_bytes) = (searching, searching.shared().bytes);
        } else if self.crosses_pcie() || params.transfer.tiling.tiles() > MAX_BLOCKS {
            return false;
        } else {
            params.marks = mark(steps, self.dst.index, self.len);
        }
        let grid = LaunchShape { blocks: params.transfer.tiling.tiles(), threads, shared_bytes };
        params.checks = steps.take_checks();
        steps.launch(kernel, grid, &params);
        true
    }

    /// The kernel, its parameters but for those that settle duplicates, and the threads of a block.
    pub(super) fn tiles(
        &self,
        card: &Card,
    ) -> (&'static Kernel<ScatterTileParams>, ScatterTileParams, u32) {
        let pair = self.pair();
        let (method, kernel) = match pair.method(card) {
            method @ CopyMethod::Dense(width) => (method, &scatter_tile_dense[width]),
            method @ CopyMethod::Realign(width) => (method, &scatter_tile_realign[width]),
            _ => (CopyMethod::Strided(pair.item_width()), &scatter_tile_strided[pair.item_width()]),
        };
        // Large blocks read a short list in fewer turns. With a long one, size does not matter.
        let threads = card.tuned(MAX_THREADS, 32);
        let params = ScatterTileParams {
            transfer: pair.transfer(method, threads).0,
            from: self.src.index,
            to: self.dst.index,
            item_bytes: self.dst.region.item_bytes,
            turned: pair.is_turned.into(),
            ..Zeroable::zeroed()
        };
        (kernel, params, threads)
    }

    /// The parameters with which each block finds its own duplicates, if the list is short enough.
    pub(super) fn searching_tiles(&self, card: &Card) -> Option<ScatterTileParams> {
        let (_, mut params, _) = self.tiles(card);
        let share = self.len.div_ceil(card.sms).clamp(64, 256) as u32;
        (params.transfer.tiling, params.tile_len) =
            narrowed(params.transfer.tiling, params.turned != 0, card.tuned(share, 16));
        params.len = self.len as u32;
        // So sparse a table lets most keys pass with one load.
        params.slots_log2 =
            card.tuned((64 * params.tile_len).next_power_of_two().ilog2().clamp(10, 13), 5);
        let blocks = params.transfer.tiling.tiles();
        let most_blocks = if self.crosses_pcie() { pcie_blocks(card) } else { MAX_BLOCKS };
        (is_short(card, self.len, blocks) && blocks <= most_blocks).then_some(params)
    }
}

/// Cuts tiles down to at most `most` positions, and gives the number that they have.
fn narrowed(tiling: Tiling, is_turned: bool, most: u32) -> (Tiling, u32) {
    let (mut lines, mut slots) = (tiling.tile_lines(), tiling.tile_slots().get());
    let positions = if is_turned {
        // The room goes to further columns, which share the search.
        lines = (lines * slots / slots.min(most)).min(tiling.lines().min(u32::MAX.into()) as u32);
        slots = slots.min(most);
        slots
    } else {
        lines = lines.min(most);
        lines
    };
    (Tiling::new((tiling.lines(), tiling.slots()), (lines, slots)), positions)
}

/// Returns the address of a byte for each position, which is not zero if a later one has its key.
pub(crate) fn mark(steps: &mut Steps, keys: Index, len: u64) -> u64 {
    let threads = threads(steps.card);
    let tile_len = u64::from(threads) * MARK_BATCH as u64;
    let hashed = (SLOTS_PER_KEY * len).next_power_of_two().min(MOST_MARKED);
    let (slots, slots_log2) =
        if keys.limit <= hashed { (keys.limit, 0) } else { (hashed, hashed.ilog2()) };
    // One step clears both.
    let table = steps.zeroed::<u8>(4 * slots + len).address;
    let params = SupersededParams {
        keys,
        len,
        marks: table + 4 * slots,
        table,
        slots_log2,
        tile_slots_log2: (SLOTS_PER_KEY * tile_len).ilog2(),
    };
    let grid = LaunchShape {
        blocks: len.div_ceil(tile_len),
        threads,
        shared_bytes: params.shared(threads).1,
    };
    steps.launch(&mark_superseded, grid, &params);
    params.marks
}
