//! Scans on a GPU. Tiles decide the order of additions, so they may depend on the shape and the storage
//! order, but never on an address or a leading dimension.

use cumat_kernels::WARP;
use cumat_kernels::scan::{Method, Plan, Ptr, ScanParams, Schedule, Sizes, Tuning};

use super::Scan;
use super::job::{Job, Variant};
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy;
use crate::ops::copy::method::sector_lead;
use crate::runtime::Steps;

/// A prefix sum. The regions have one shape, and may be the same. `src` has `items`, and `dst` has too, or
/// `f32`s if its items are wider.
pub(crate) fn scan(steps: &mut Steps, items: ElementType, scan: Scan, src: Region, dst: Region) {
    run(steps, Job::new(Variant::sum(items, dst.item_bytes), scan, src, dst));
}

/// Like [`scan`] along rows, into `f32`s or `f64`s. A negative weight counts as NaN.
pub(crate) fn sum_weights(steps: &mut Steps, items: ElementType, src: Region, dst: Region) {
    run(steps, Job::of_weights(items, src, dst));
}

/// The warps in a tile of [`sum_weights`] and the base-2 logarithm of its look-back's fan-out, if these dense rows are
/// longer than a tile.
pub(crate) fn long_tree(
    card: &Card,
    items: ElementType,
    src: Region,
    sum_bytes: u64,
) -> Option<(u32, u32)> {
    let sizes = (Variant::sum(items, sum_bytes).kernels.sizes)();
    let plan = Plan::along((src.rows, src.cols), sizes, &tuning(card));
    (plan.schedule.method() == Method::Long)
        .then(|| (plan.threads / WARP, card.tuned(WARP.ilog2(), 1)))
}

fn tuning(card: &Card) -> Tuning {
    card.tuned(
        Tuning::new(card.sms, card.shared_bytes_per_sm, card.l2_bytes),
        Tuning::small_tiles(card.sms),
    )
}

pub(crate) fn run(steps: &mut Steps, job: Job) {
    steps.scope(|steps| {
        let job = in_one_order(steps, job);
        launch(steps, job);
    });
}

/// A scan that changes the storage order moves one item for each memory sector. A transposing copy
/// first is faster, where the types allow it.
pub(super) fn in_one_order(steps: &mut Steps, mut job: Job) -> Job {
    let differ =
        |a: Region, b: Region| a.rows.min(a.cols) > 1 && a.has_dense_rows() != b.has_dense_rows();
    if differ(job.src, job.dst) && job.src.item_bytes == job.dst.item_bytes {
        copy::plan::copy(steps, job.src, job.dst);
        job.src = job.dst;
    }
    if let Some(factors) = job.factors.filter(|&factors| differ(factors, job.src)) {
        let by_cols = !job.src.has_dense_rows();
        let turned = steps.matrix_like(factors.t_if(by_cols), factors.item_bytes).t_if(by_cols);
        copy::plan::copy(steps, factors, turned);
        job.factors = Some(turned);
    }
    job
}

fn launch(steps: &mut Steps, job: Job) {
    let (job @ Job { variant: Variant { kernels, .. }, src, dst, .. }, is_along) = job.in_lines();
    // Overlapping warps leave the order of additions as it is, so that choice may depend on addresses. In
    // place, a warp would read what the next has written.
    let should_overlap = kernels.get(Method::Overlapping).is_some()
        && dst.has_dense_rows()
        && sector_lead(dst) > 0
        && src.address != dst.address;
    let (schedule, grid) = schedule(steps, src, (is_along, should_overlap), (kernels.sizes)());
    let kernel = kernels.get(schedule.method()).expect("warps overlap only if they can");
    steps.launch(kernel, grid, &ScanParams { operands: job.operands(), schedule });
}

/// The launch of any scan along the rows of `lines`, or down them, with its scratch memory.
pub(crate) fn schedule(
    steps: &mut Steps,
    lines: Region,
    (is_along, overlaps): (bool, bool),
    sizes: Sizes,
) -> (Schedule, LaunchShape) {
    let plan = match (is_along, overlaps) {
        (true, _) => Plan::along,
        (false, false) => Plan::across,
        (false, true) => Plan::across_unaligned,
    };
    let Plan { schedule, blocks, threads, shared_bytes, scratch_bytes } =
        plan((lines.rows, lines.cols), sizes, &tuning(steps.card));
    let scratch = Ptr::new(steps.zeroed::<u8>(scratch_bytes).address);
    (schedule.with_scratch(scratch), LaunchShape { blocks, threads, shared_bytes })
}
