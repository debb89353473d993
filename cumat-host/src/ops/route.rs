//! Running a copy of rows with an index on either side: what fetch, scatter and the cache share.

use cumat_kernels::index::Index;

use crate::error::Fault;
use crate::gpu::{Access, Queue};
use crate::indices::IndexList;
use crate::matrix::Operand;
use crate::plan::Tuning;
use crate::plan::route::{Rows, Trip};
use crate::plan::sort::Sort;
use crate::{Result, Stream, cpu};

/// The rows of `matrix` that `list` names, or all of them.
pub(crate) fn rows(matrix: Operand, list: Option<IndexList>) -> Rows {
    Rows {
        region: matrix.region,
        index: list.map_or(Index::IDENTITY, |list| list.below(matrix.region.rows as usize)),
        on_host: matrix.is_on_host(),
    }
}

/// Makes the trips in turn.
///
/// # Safety
/// `accesses` covers all that they touch, on the device of `stream`. Each destination is exclusive,
/// and a side with no index has a row for each position.
pub(crate) unsafe fn run(
    operation: &'static str,
    stream: &Stream,
    trips: &[Trip],
    accesses: impl IntoIterator<Item = Option<Access>>,
) -> Result<()> {
    let trips = || trips.iter().filter(|trip| trip.len > 0 && !trip.dst.region.is_empty());
    let Some(gpu) = stream.gpu() else {
        // SAFETY: the caller's contract.
        trips().for_each(|trip| unsafe { cpu::route::route(trip) });
        return Ok(());
    };
    let tuning = &gpu.tuning;
    let all_stages = || trips().flat_map(|trip| stages(tuning, trip));
    let needs = all_stages().map(|stage| stage.sort(tuning).map_or(0, |it| it.scratch_bytes()));
    let Some(bytes) = needs.max() else { return Ok(()) };
    let result = gpu.submit_with_scratch(stream.id(), bytes, accesses, |queue, scratch| {
        // SAFETY: the caller's contract; the scratch suffices for each stage.
        all_stages().try_for_each(|stage| unsafe { enqueue(queue, tuning, &stage, scratch) })
    });
    result.map_err(|fault| fault.during(operation))
}

/// Long trips go in stages, which bounds the scratch memory. A later stage overwrites an earlier
/// one, so the last duplicate still wins.
fn stages(tuning: &Tuning, trip: &Trip) -> impl Iterator<Item = Trip> {
    let starts = (0..trip.len).step_by(tuning.sort_rows as usize);
    starts.map(|start| trip.slice(start..trip.len.min(start + tuning.sort_rows)))
}

/// # Safety
/// As for [`run`], and `scratch` has room for the stage's sort.
unsafe fn enqueue(
    queue: &mut Queue,
    tuning: &Tuning,
    stage: &Trip,
    scratch: u64,
) -> Result<(), Fault> {
    // SAFETY: the caller's contract.
    unsafe {
        let order = stage.sort(tuning).map(|plan| sort(queue, &plan, scratch)).transpose()?;
        match stage.fetch(tuning, order) {
            Some(fetch) => queue.launch(&fetch),
            None => queue.launch(&stage.launch(tuning, order)),
        }
    }
}

/// Leaves the sorted positions in `scratch`.
///
/// # Safety
/// The operation has declared that it reads the keys, and has as much scratch as the plan needs.
pub(crate) unsafe fn sort(queue: &mut Queue, plan: &Sort, scratch: u64) -> Result<Index, Fault> {
    for pass in plan.passes(scratch) {
        // SAFETY: the caller's contract; all else is within the scratch.
        unsafe {
            queue.launch(&pass.count)?;
            if pass.scan_scratch_bytes > 0 {
                queue.zero(pass.scan.params.look_back.scratch, pass.scan_scratch_bytes)?;
            }
            queue.launch(&pass.scan)?;
            queue.launch(&pass.place)?;
        }
    }
    Ok(plan.order(scratch))
}
