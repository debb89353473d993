//! Counting keys on a GPU.

use cumat_kernels::bincount::*;

use crate::base::{Region, longest_rows};
use crate::driver::LaunchShape;
use crate::ops::copy::fill;
use crate::ops::copy::{self, tiling};
use crate::runtime::Steps;

/// The most counters that a block's 48 KiB of shared memory hold.
const MAX_WINDOW_BINS: u32 = 12 << 10;

/// Each window is one more look at every key. Eleven take as long as the hash table does.
const MAX_WINDOWS: u32 = 10;

/// Large blocks leave fewer sets of counters to add up.
const FEW_THREADS: u32 = 512;

/// The largest block whose hash table fits its shared memory.
const MANY_THREADS: u32 = 256;

/// Blocks with counters for each SM: enough loads in flight, and all resident at once.
const SM_BLOCKS: u64 = 3;

/// With this many for each block, the counters in shared memory cannot overflow.
const MAX_BLOCK_KEYS: u64 = 1 << 31;

/// Overwrites one row of `counts`, which has at least `limit`. `keys` may be empty.
pub(crate) fn bincount(steps: &mut Steps, keys: Region, limit: u32, counts: Region) {
    if counts.on_host {
        // PCIe may not carry atomic additions.
        return steps.scope(|steps| {
            let on_device = steps.matrix_like(counts, counts.item_bytes);
            bincount(steps, keys, limit, on_device);
            copy::plan::copy(steps, on_device, counts);
        });
    }
    fill::plan::fill(steps, counts, [0; 4]);
    if keys.is_empty() {
        return;
    }

    let (card, screen) = (steps.card, steps.take_screen(keys));
    // The keys may be read in any order, as long as a bad one can be given its position.
    let (keys, position_steps) = match longest_rows(keys, keys).0 {
        _ if screen.note.is_wanted() && !keys.has_dense_rows() => (keys.t(), [1, keys.cols]),
        _ if screen.note.is_wanted() && keys.cols == 1 => (keys.t(), [0, 1]),
        longest => (longest, [longest.cols, 1]),
    };
    let windows = limit.div_ceil(card.tuned(MAX_WINDOW_BINS, 20));
    let window_bins = limit.div_ceil(windows);
    let is_few = windows <= MAX_WINDOWS;
    let threads = card.tuned(if is_few { FEW_THREADS } else { MANY_THREADS }, 64);
    let tile_keys = threads * KEYS_PER_THREAD as u32;
    let tiling = tiling::flat((keys.rows, keys.cols), tile_keys);
    let tiles = tiling.tiles();
    let (kernels, blocks, shared_bytes) = if is_few {
        let residents = card.sms * SM_BLOCKS / u64::from(windows);
        // Each block clears and adds up all its counters, so it should have as many keys.
        let useful = (keys.rows * keys.cols).div_ceil(window_bins.into());
        let fewest = tiles.div_ceil(MAX_BLOCK_KEYS / u64::from(tile_keys));
        let window_blocks = residents.min(useful).clamp(fewest, tiles);
        (&bincount_few, window_blocks * u64::from(windows), few_shared_bytes(window_bins))
    } else {
        (&bincount_many, tiles, many_shared_bytes(threads))
    };
    let params = BincountParams {
        keys: keys.as_lines(),
        tiling,
        tiles,
        counts: counts.as_lines(),
        bins: limit,
        width: counts.item_bytes as u32,
        windows,
        window_bins,
        screen,
        position_steps,
    };
    steps.launch(&kernels[keys.item_bytes], LaunchShape { blocks, threads, shared_bytes }, &params);
}
