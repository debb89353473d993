//! Running an algorithm over bags: its launch on a GPU, and its tasks on the CPU. Reductions, scans, softmax and
//! pooling all go through this.

use std::ops::Range;

use bytemuck::Pod;
use cumat_device::algorithm::bags::{Plan, Problem, Schedule, Sizes, Tuning};
use cumat_device::algorithm::{Host, Ptr};
use cumat_device::raw::search::bisect;
use cumat_kernels::Kernel;
use cumat_kernels::bags::BagParams;
use cumat_kernels::check::Note;

use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::indices::Segments;
use crate::runtime::Steps;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// The fewest items of each row that a task takes, so that it reads whole pages.
const TASK_ITEMS: u64 = 1024;

/// Bags over the rows of a region, which has a column.
pub(crate) fn problem(Segments { offsets, longest }: Segments, rows: Region) -> Problem {
    let is_column_major = !rows.has_dense_rows();
    Problem { offsets, items: rows.cols, is_column_major, longest, is_reversed: false }
}

/// Whether its lines suit a kernel whose threads take several items each.
pub(crate) fn has_runs(problem: &Problem, run_len: u32) -> bool {
    !problem.is_column_major && problem.items >= run_len.into()
}

pub(crate) fn tuning(card: &Card) -> Tuning {
    card.tuned(Tuning::new(card.sms), Tuning::small_tiles())
}

/// Launches a reduction or a scan, after clearing its scratch memory if it has any. `operands` is called last.
pub(crate) fn launch<O: Pod>(
    steps: &mut Steps,
    kernel: (&Kernel<BagParams<O>>, Sizes),
    problem: &Problem,
    operands: impl FnOnce(&mut Steps) -> O,
) {
    launch_tuned(steps, kernel, (problem, tuning(steps.card)), operands);
}

pub(crate) fn launch_tuned<O: Pod>(
    steps: &mut Steps,
    (kernel, sizes): (&Kernel<BagParams<O>>, Sizes),
    (problem, tuning): (&Problem, Tuning),
    operands: impl FnOnce(&mut Steps) -> O,
) {
    let ((schedule, grid), past_end) = prepare(steps, Plan::new(problem, sizes, &tuning), problem);
    let params = BagParams { operands: operands(steps), schedule, past_end };
    steps.launch(kernel, grid, &params);
}

/// The schedule and the grid of that launch, and the note for bags that end too late.
pub(crate) fn schedule(
    steps: &mut Steps,
    sizes: Sizes,
    problem: &Problem,
) -> ((Schedule, LaunchShape), Note) {
    prepare(steps, Plan::new(problem, sizes, &tuning(steps.card)), problem)
}

fn prepare(steps: &mut Steps, plan: Plan, problem: &Problem) -> ((Schedule, LaunchShape), Note) {
    let past_end = steps.take_end_note(problem.offsets.address + 8 * problem.offsets.bags);
    let scratch = Ptr::new(steps.zeroed::<u8>(plan.scratch_bytes).address);
    ((plan.schedule.with_scratch(scratch), grid(&plan)), past_end)
}

/// Those of a map, which follows a reduction over the same bags.
pub(crate) fn map_schedule(
    card: &Card,
    sizes: Sizes,
    problem: &Problem,
) -> (Schedule, LaunchShape) {
    let plan = Plan::for_map(problem, sizes, &tuning(card));
    (plan.schedule, grid(&plan))
}

/// Room for something of each column of each bag, in the problem's storage order. A map reads a first bag's even if
/// there is none.
pub(crate) fn results_at(problem: &Problem, address: u64, item_bytes: u64) -> Region {
    let shape = (problem.offsets.bags.max(1), problem.items);
    match problem.is_column_major {
        false => Region::dense(address, shape, item_bytes),
        true => Region::dense(address, (shape.1, shape.0), item_bytes).t(),
    }
}

/// The size of that room.
pub(crate) fn result_bytes(problem: &Problem, item_bytes: u64) -> u64 {
    (problem.items * item_bytes).saturating_mul(problem.offsets.bags.max(1))
}

/// Scratch memory for it, which is never read before it is written.
pub(crate) fn result_scratch(steps: &mut Steps, problem: &Problem, item_bytes: u64) -> u64 {
    let bytes = result_bytes(problem, item_bytes);
    if problem.offsets.bags == 0 { steps.zeroed::<u8>(bytes) } else { steps.scratch(bytes) }.address
}

fn grid(&Plan { blocks, threads, shared_bytes, .. }: &Plan) -> LaunchShape {
    LaunchShape { blocks, threads, shared_bytes }
}

/// Visits some segments and some columns at a time, in parallel. A task has whole segments, and about as many rows
/// as any other.
///
/// # Safety
/// The offsets are live host memory.
pub(crate) unsafe fn for_each_segments(
    problem: &Problem,
    item_bytes: u64,
    visit: &(dyn Fn(Range<u64>, Range<u64>) + Sync),
) {
    let Problem { offsets, items, is_reversed, .. } = *problem;
    let task_items = if problem.is_column_major { 1 } else { items.min(TASK_ITEMS) };
    let steps = Region::dense(0, (offsets.len + offsets.segments(), items), 0);
    // SAFETY: the caller vouches for the offsets.
    let first_step =
        |segment| segment + unsafe { offsets.segment::<Host>(segment, is_reversed).start };
    let first_from = |step| match step {
        0 => 0,
        _ => bisect::<u64, 1>(0, offsets.segments(), |_, it| first_step(it) < step)[0] + 1,
    };
    let task_steps = (TASK_BYTES / (task_items * item_bytes)).max(1);
    for_each_block(steps.blocks((task_steps, task_items)), |steps, items| {
        visit(first_from(steps.start)..first_from(steps.end), items);
    });
}

/// The same, for the bags alone.
///
/// # Safety
/// As for [`for_each_segments`].
pub(crate) unsafe fn for_each_bags(
    problem: &Problem,
    item_bytes: u64,
    visit: &(dyn Fn(Range<u64>, Range<u64>) + Sync),
) {
    let bag = |segment: u64| segment.saturating_sub(1).min(problem.offsets.bags);
    // SAFETY: the caller vouches for the offsets.
    unsafe {
        for_each_segments(problem, item_bytes, &|it, items| {
            visit(bag(it.start)..bag(it.end), items)
        });
    }
}
