//! The snapshot of indices on a GPU.

use cumat_kernels::index::{Index, SNAPSHOT_BATCH, SnapshotParams, index_snapshot};

use crate::driver::{Grid, Step};
use crate::runtime::Steps;

/// Copies `len` entries to `dst`, and leaves the largest in the `u64` at `max`.
pub(super) fn snapshot(steps: &mut Steps, src: Index, len: u64, dst: u64, max: u64) {
    let threads = steps.card.tuned(256, 32);
    // Enough to fill the GPU, with few atomics at the end.
    let most_blocks = steps.card.sms * steps.card.tuned(8, 1);
    let blocks = len.div_ceil(u64::from(threads) * SNAPSHOT_BATCH as u64).min(most_blocks);
    steps.push(Step::Zero { dst: max, bytes: size_of::<u64>() as u64 });
    let params = SnapshotParams { src, len, dst, max };
    steps.launch(&index_snapshot, Grid { blocks, threads, shared_bytes: 0 }, &params);
}
