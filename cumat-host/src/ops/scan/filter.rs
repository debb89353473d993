//! The launch of any kernel that is a filter, and its tasks on the CPU.

use cumat_device::algorithm::Ptr;
use cumat_device::algorithm::filter::{Schedule, Shares, compact_shared_bytes};
use cumat_kernels::reduce::Part;

use crate::base::Region;
use crate::driver::LaunchShape;
use crate::indices::cpu::write_integer;
use crate::runtime::Steps;
use crate::runtime::host::{TASK_BYTES, for_each_block, threads};

/// The most threads in a block. From 256 up, speed is the same.
const THREADS: u32 = 512;

/// The most rounds in a tile. With one, waits for the look-back make a long mask take a quarter
/// longer; with more than four, the last tiles leave the GPU idle.
const MAX_ROUNDS: u64 = 4;

/// Blocks that an SM has registers for. Tiles get more rounds only once they fill the GPU.
const SM_BLOCKS: u64 = 3;

/// Enough to keep any number of cores busy, with their counts on the stack.
const MAX_PARTS: usize = 256;

/// A filter's schedule, its scratch memory and its grid.
type Launch = (Schedule, Ptr<u64>, LaunchShape);

/// That for `len` items and `capacity` places.
pub(crate) fn plan(steps: &mut Steps, len: u64, capacity: u64, thread_items: u32) -> Launch {
    let (card, threads) = (steps.card, steps.card.tuned(THREADS, 64));
    let all_rounds = len.max(capacity).div_ceil((threads * thread_items).into());
    let rounds = (all_rounds / (card.sms * card.tuned(SM_BLOCKS, 1))).clamp(1, MAX_ROUNDS) as u32;
    in_tiles(steps, (len, capacity), (threads, thread_items, rounds))
}

/// The same for a kernel that compacts values of this size. Also gives how many tiles ahead it prefetches.
pub(crate) fn plan_to_compact(
    steps: &mut Steps,
    (len, capacity): (u64, u64),
    thread_items: u32,
    value_bytes: u64,
) -> (Launch, u64) {
    let (card, threads) = (steps.card, steps.card.tuned(256, 64));
    let (schedule, scratch, grid) =
        in_tiles(steps, (len, capacity.min(len)), (threads, thread_items, 1));
    // Any that do not fit on the GPU find no tile left.
    let blocks = grid.blocks.min(card.sms * card.tuned(1024 / u64::from(threads), 2));
    let shared_bytes = compact_shared_bytes(&schedule, value_bytes as usize);
    // What is on its way takes about a sixteenth of the cache.
    let prefetch_tiles = card.l2_bytes * 3 / 50 / (u64::from(threads * thread_items) * value_bytes);
    (
        (schedule, scratch, LaunchShape { blocks, shared_bytes, ..grid }),
        card.tuned(prefetch_tiles, 2),
    )
}

fn in_tiles(
    steps: &mut Steps,
    (len, capacity): (u64, u64),
    (threads, thread_items, rounds): (u32, u32, u32),
) -> Launch {
    let fan_log2 = steps.card.tuned(Shares::default().fan_log2, 1);
    let schedule = Schedule::new(len, capacity, Shares { threads, thread_items, rounds, fan_log2 });
    let (blocks, threads) = (schedule.blocks(), schedule.threads());
    let grid = LaunchShape { blocks, threads, shared_bytes: schedule.shared_bytes() };
    (schedule, Ptr::new(steps.zeroed::<u8>(schedule.scratch_bytes()).address), grid)
}

/// Counts the kept items in each part of a row, and then has them listed. Returns how many there are.
///
/// `filter_part` gets some items and their places, and returns its count. The places are within the capacity, and
/// no two calls share any, whatever the counts.
pub(crate) fn on_cpu(
    items: Region,
    capacity: u64,
    filter_part: &(dyn Fn(Part) -> u64 + Sync),
) -> u64 {
    let part_len = items.cols.div_ceil(MAX_PARTS as u64).max(TASK_BYTES / items.item_bytes);
    let part = |number: u64| number * part_len..items.cols.min((number + 1) * part_len);

    let parts = items.cols.div_ceil(part_len) as usize;
    let mut starts = [0; MAX_PARTS + 1];
    threads::for_each_chunk(&mut starts[1..=parts], 1, &|number, found| {
        found[0] = filter_part((part(number as u64), 0..0));
    });
    (0..parts).for_each(|number| starts[number + 1] += starts[number]);

    threads::for_each(parts as u64, &|number| {
        let places = starts[number as usize]..starts[number as usize + 1].min(capacity);
        if !places.is_empty() {
            filter_part((part(number), places));
        }
    });
    starts[parts]
}

/// Writes the `count`, and -1 to the rest of a row of `positions`, if there is one.
pub(crate) unsafe fn end_on_cpu(found: u64, positions: Option<Region>, count: Region) {
    if let Some(positions) = positions.filter(|it| found < it.cols) {
        let unused = positions.block(0..1, found..positions.cols).chunks(TASK_BYTES);
        // SAFETY: the CPU contract; the place is within the capacity, and belongs to one task.
        let pad = |place| unsafe {
            write_integer(positions.at(0, found + place), positions.item_bytes, u64::MAX);
        };
        for_each_block(unused, |_, places| places.for_each(pad));
    }
    // SAFETY: the CPU contract.
    unsafe { write_integer(count.address, count.item_bytes, found) };
}
