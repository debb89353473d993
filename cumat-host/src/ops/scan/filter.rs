//! The launch of any kernel that is a filter.

use cumat_device::algorithm::Ptr;
use cumat_device::algorithm::filter::{Schedule, Shares};

use crate::driver::LaunchShape;
use crate::runtime::Steps;

/// The most threads in a block. From 256 up, speed is the same.
const THREADS: u32 = 512;

/// The most rounds in a tile. With one, waits for the look-back make a long mask take a quarter
/// longer; with more than four, the last tiles leave the GPU idle.
const MAX_ROUNDS: u64 = 4;

/// Blocks that an SM has registers for. Tiles get more rounds only once they fill the GPU.
const SM_BLOCKS: u64 = 3;

/// The schedule for `len` items and `capacity` places, its scratch memory and its grid.
pub(crate) fn plan(
    steps: &mut Steps,
    len: u64,
    capacity: u64,
    thread_items: u32,
) -> (Schedule, Ptr<u64>, LaunchShape) {
    let (card, threads) = (steps.card, steps.card.tuned(THREADS, 64));
    let all_rounds = len.max(capacity).div_ceil((threads * thread_items).into());
    let rounds = (all_rounds / (card.sms * card.tuned(SM_BLOCKS, 1))).clamp(1, MAX_ROUNDS) as u32;
    let fan_log2 = card.tuned(Shares::default().fan_log2, 1);
    let schedule = Schedule::new(len, capacity, Shares { threads, thread_items, rounds, fan_log2 });
    let (blocks, threads) = (schedule.blocks(), schedule.threads());
    let grid = LaunchShape { blocks, threads, shared_bytes: schedule.shared_bytes() };
    (schedule, Ptr::new(steps.zeroed::<u8>(schedule.scratch_bytes()).address), grid)
}
