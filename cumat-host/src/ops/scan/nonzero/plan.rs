//! The positions that are not zero, on a GPU.

use cumat_kernels::WARP;
use cumat_kernels::nonzero::count::{self, CountParams, count_nonzero};
use cumat_kernels::nonzero::{self as kernels, FAN_LOG2, ITEMS_PER_THREAD, Items, NonzeroParams};

use super::Nonzero;
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

/// The most threads in a block. From 256 up, speed is the same.
const THREADS: u64 = 512;

/// The most rounds in a tile. With one, waits for the look-back make a long mask take a quarter
/// longer; with more than four, the last tiles leave the GPU idle.
const MAX_ROUNDS: u64 = 4;

/// Blocks that an SM has registers for. Tiles get more rounds only once they fill the GPU.
const SM_BLOCKS: u64 = 3;

pub(crate) fn nonzero(steps: &mut Steps, job: &Nonzero) {
    let Nonzero { items, magnitude, positions, count, room } = *job;
    // Even with no items and no places, one block writes the count.
    let len = items.cols.max(positions.cols).max(1);
    let most_threads = steps.card.tuned(THREADS, 64);
    let threads = len.div_ceil(ITEMS_PER_THREAD.into()).min(most_threads) as u32;
    let threads = threads.next_multiple_of(WARP);
    let all_rounds = len.div_ceil((threads * ITEMS_PER_THREAD).into());
    let rounds =
        (all_rounds / (steps.card.sms * steps.card.tuned(SM_BLOCKS, 1))).clamp(1, MAX_ROUNDS);
    let blocks = all_rounds.div_ceil(rounds);
    steps.scope(|steps| {
        let look_back = steps.look_back(blocks, steps.card.tuned(FAN_LOG2, 1), 8);
        let params = NonzeroParams {
            items: Items { src: items.as_lines(), len: items.cols, magnitude },
            positions: positions.as_lines(),
            capacity: positions.cols,
            count,
            overflow: steps.note(room),
            width: positions.item_bytes,
            look_back,
            rounds,
        };
        let shared_bytes = kernels::shared_bytes(threads, rounds as u32, look_back.levels());
        let kernel = &kernels::nonzero[items.item_bytes];
        steps.launch(kernel, LaunchShape { blocks, threads, shared_bytes }, &params);
    });
}

/// The grid that counts `len` items, which are not none.
pub(super) fn count_grid(card: &Card, len: u64) -> LaunchShape {
    let threads = card.tuned(256, 64);
    // Enough to fill the GPU, with few counts for the host to read.
    let most_blocks = card.sms * card.tuned(5, 1);
    let blocks = len.div_ceil((threads * ITEMS_PER_THREAD).into()).min(most_blocks);
    LaunchShape { blocks, threads, shared_bytes: count::SHARED_BYTES }
}

/// Each block of the [`count_grid`] leaves a `u64` at `counts`.
pub(super) fn count(steps: &mut Steps, items: Region, magnitude: u64, counts: u64) {
    let kernel = &count_nonzero[items.item_bytes];
    let items = Items { src: items.as_lines(), len: items.cols, magnitude };
    steps.launch(kernel, count_grid(steps.card, items.len), &CountParams { items, counts });
}
