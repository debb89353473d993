//! Counting keys on a GPU.

use cumat_kernels::Vector;
use cumat_kernels::bincount::partition::*;
use cumat_kernels::bincount::*;

use crate::base::{Region, longest_rows};
use crate::driver::{Card, LaunchShape};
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

/// Up to this many windows, looking at the keys for each takes less time than a partition.
const MAX_UNPARTITIONED_WINDOWS: u32 = 3;

/// With fewer keys, a partition's launches cost more than they save.
const FEWEST_PARTITIONED: u64 = 1 << 19;

/// An SM holds the counters of three such windows.
const PARTITION_BINS: u32 = 1 << 14;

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
    let partition =
        partition_bins(card, keys, limit).filter(|_| windows > MAX_UNPARTITIONED_WINDOWS);
    let threads =
        card.tuned(if is_few || partition.is_some() { FEW_THREADS } else { MANY_THREADS }, 64);
    let tile_keys = threads * KEYS_PER_THREAD as u32;
    let tiling = tiling::flat((keys.rows, keys.cols), tile_keys);
    let tiles = tiling.tiles();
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
    if let Some(window_bins) = partition {
        let count = BincountParams { windows: limit.div_ceil(window_bins), window_bins, ..params };
        return steps.scope(|steps| partitioned(steps, count, keys, threads));
    }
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
    steps.launch(&kernels[keys.item_bytes], LaunchShape { blocks, threads, shared_bytes }, &params);
}

/// The bins in a window of a partition, if the keys suit one.
fn partition_bins(card: &Card, keys: Region, limit: u32) -> Option<u32> {
    let fits = PiecesShared::new(PARTITION_BINS).bytes <= card.shared_bytes_per_block;
    let bins = card.tuned(if fits { PARTITION_BINS } else { PARTITION_BINS / 2 }, 16);
    // Each bin is cleared and read in shared memory, and a piece should fill a memory sector.
    let fewest = card.tuned(FEWEST_PARTITIONED, 1000).max(limit.into());
    let suits = limit.div_ceil(bins) <= card.tuned(FEW_THREADS / 2, 32)
        && (fewest..1 << 31).contains(&(keys.rows * keys.cols));
    suits.then_some(bins)
}

fn partitioned(steps: &mut Steps, count: BincountParams, keys: Region, threads: u32) {
    let (len, windows, residents) =
        (keys.rows * keys.cols, u64::from(count.windows), steps.card.sms * SM_BLOCKS);
    // Each window may round its blocks up, and all should still run at once.
    let blocks = residents.saturating_sub(windows).max(residents / 2);
    let block_keys = len.div_ceil(blocks).max(count.window_bins.into());
    let params = PartitionParams {
        count,
        pieces: steps.scratch::<Vector>(count.tiles * u64::from(threads)).address,
        bounds: steps.scratch::<u32>(count.tiles * windows).address,
        totals: steps.zeroed::<u32>(windows).address,
        block_keys,
    };
    let (blocks, shared_bytes) = (count.tiles, PartitionShared::new(threads).bytes);
    steps.launch(
        &bincount_partition[keys.item_bytes],
        LaunchShape { blocks, threads, shared_bytes },
        &params,
    );
    let (blocks, shared_bytes) =
        (len / block_keys + windows, PiecesShared::new(count.window_bins).bytes);
    steps.launch(&bincount_pieces, LaunchShape { blocks, threads, shared_bytes }, &params);
}
