//! The snapshot of indices on a GPU.

use cumat_kernels::index::{
    Index, SNAPSHOT_BATCH, SNAPSHOT_SHARED_BYTES, SnapshotParams, index_snapshot,
};

use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

pub(super) fn grid(card: &Card, len: u64) -> LaunchShape {
    let threads = card.tuned(256, 32);
    // Enough to fill the GPU, with few maxima for the host to read.
    let most_blocks = card.sms * card.tuned(8, 1);
    let blocks = len.div_ceil(u64::from(threads) * SNAPSHOT_BATCH as u64).min(most_blocks);
    LaunchShape { blocks, threads, shared_bytes: SNAPSHOT_SHARED_BYTES }
}

/// Copies `len` entries to `dst`. Each block of the [`grid`] leaves its largest in a `u64` at `maxima`.
pub(super) fn snapshot(steps: &mut Steps, src: Index, len: u64, dst: u64, maxima: u64) {
    steps.launch(&index_snapshot, grid(steps.card, len), &SnapshotParams { src, len, dst, maxima });
}
