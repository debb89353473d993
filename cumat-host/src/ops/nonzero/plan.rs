//! The positions that are not zero, on a GPU.

use cumat_kernels::WARP;
use cumat_kernels::nonzero::{self as kernels, FAN_LOG2, ITEMS_PER_THREAD, NonzeroParams};

use super::Nonzero;
use crate::driver::Grid;
use crate::runtime::Steps;

/// The most threads in a block. From 256 up, speed is the same.
const THREADS: u64 = 512;

/// The most rounds in a tile. With one, waits for the look-back make a long mask take a quarter
/// longer; with more than four, the last tiles leave the GPU idle.
const MAX_ROUNDS: u64 = 4;

/// Blocks that an SM has registers for. Tiles get more rounds only once they fill the GPU.
const SM_BLOCKS: u64 = 3;

pub(crate) fn nonzero(steps: &mut Steps, job: &Nonzero) {
    let Nonzero { items, magnitude, positions, count } = *job;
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
            src: items.as_lines(),
            len: items.cols,
            magnitude,
            positions: positions.as_lines(),
            capacity: positions.cols,
            count,
            width: positions.item_bytes,
            look_back,
            rounds,
        };
        let shared_bytes = kernels::shared_bytes(threads, rounds as u32, look_back.levels());
        let kernel = &kernels::nonzero[items.item_bytes];
        steps.launch(kernel, Grid { blocks, threads, shared_bytes }, &params);
    });
}
