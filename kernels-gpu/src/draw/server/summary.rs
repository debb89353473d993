//! The one pass over all logits, which edits them in registers and summarises their groups.
//!
//! A block has a *slice* of a row: usually a group for each thread.

use core::iter::successors;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::Global;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, opaque, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::edited::masked;
use super::patches::GroupPatches;
use super::rules::Penalties;
use super::table::Table;
use super::{Lengths, Requests, Task};
use crate::draw::load::Logit;
use crate::draw::row::{Logits, Row, Stored};
use crate::draw::rules::Scale;
use crate::draw::summary::Summary;
use crate::draw::{Batch, GROUP};
use crate::element::kernel_tables;

/// Parameters of `draw_edit`, whose grid has a block for each slice of each task. Its threads are a power
/// of two. It also advances the generators, which no thread of this launch reads.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct EditParams {
    /// The tasks, and room for their summaries and patches.
    pub requests: Requests,
    /// The slices of a row.
    pub slices: Divisor,
    /// The groups of each.
    pub slice_groups: u64,
    /// Room for the leads of the logits as they are stored, or zero.
    pub raw_leads: u64,
    /// For their sums, at a temperature of one.
    pub raw_sums: u64,
}

kernel_tables! { EditParams, T in scaled as "":
    draw_edit = summarise::<T>, registers = 64;
}

/// The shared memory of a block whose slice has this many groups.
pub const fn shared_bytes(groups: u32, requests: &Requests) -> u32 {
    let mut layout = SharedLayout::new();
    Brief::new(&mut layout);
    if requests.patches.address != 0 {
        Table::new(&mut layout, groups, requests.edits.biased.room as u32);
    }
    layout.bytes()
}

#[inline(always)]
unsafe fn summarise<T: Logit>(p: Params<EditParams>) {
    let (requests, groups, layout) = (&p.requests, p.slice_groups as u32, &mut SharedLayout::new());
    let (brief, table) =
        (Brief::new(layout), Table::new(layout, groups, requests.edits.biased.room as u32));
    // SAFETY: the whole block has its task, and so takes the same arms until the table is filled. A list has a
    // length only if there can be patches.
    unsafe {
        if requests.patches.address != 0 {
            table.clear();
        }
        brief.write(&p);
        if brief.source.load(0)[0] == 0 {
            return;
        }
        let Slice { first_group, is_valid, .. } = brief.slice.load(0);
        let mut is_valid = is_valid != 0;
        if brief.lens.load(0).any() {
            for group in own_groups(groups) {
                brief.logits::<T>(requests).prefetch(first_group + group);
            }
            is_valid = table.fill(requests, brief);
        }
        for group in own_groups(groups.min(requests.batch.groups - first_group)) {
            summarise_group::<T>(&p, brief, table, group, is_valid);
        }
    }
}

/// This thread's share of so many groups.
#[inline(always)]
pub(super) fn own_groups(groups: u32) -> impl Iterator<Item = u32> {
    successors(Some(thread_idx_x()), |group| Some(opaque(group + block_dim_x())))
        .take_while(move |&group| group < groups)
}

/// Only this thread has this group of the slice. The table has been filled, if the request has lists.
#[inline(always)]
unsafe fn summarise_group<T: Logit>(
    p: &EditParams,
    brief: Brief,
    table: Table,
    in_slice: u32,
    is_valid: bool,
) {
    let requests = &p.requests;
    // SAFETY: the brief is no longer written, and the task has the group.
    unsafe {
        let Slice { task, first_group, .. } = brief.slice.load(0);
        let (stored, group) = (brief.logits::<T>(requests), first_group + in_slice);
        let kept = requests.mask_at(brief.source.load(0)[1]).kept::<Global>(group);
        let is_listed = is_valid & brief.lens.load(0).any();
        let listed = if is_listed { table.listed(brief, in_slice) } else { 0 };
        let logits = stored.group(group);
        if p.raw_leads != 0 {
            let raw = Batch { leads: p.raw_leads, sums: p.raw_sums, ..requests.batch };
            Row::new(&raw, task.into(), ())
                .store_summary(group, Summary::of(logits, Scale::new(1.0)));
        }
        // Registers cannot be indexed, so the logits that are patched are read again, and added one by one.
        let mut summary = Summary::of(masked(logits, kept & !listed), brief.scale.load(0));
        let mut patches = GroupPatches::NONE;
        if kept & listed != 0 {
            let logit_at = |place| stored.logit(group * GROUP as u32 + place);
            patches =
                table.patch((requests, brief), (in_slice, kept & listed), logit_at, &mut summary);
        }
        summary.lead = if is_valid { summary.lead } else { f32::INFINITY };
        Row::new(&requests.batch, task.into(), ()).store_summary(group, summary);
        if requests.patches.address != 0 {
            let record = requests.patches.of(task.into());
            record.store_group(group, patches);
            if group == 0 {
                record.store_penalties(brief.penalties.load(0));
            }
        }
    }
}

/// Where a block works.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Slice {
    pub task: u32,
    pub request: u32,
    pub first_group: u32,
    /// Zero if a length or a penalty of the request is invalid.
    is_valid: u32,
}

/// What a block needs to know of its task, in shared memory. To work it out takes more instructions than to
/// summarise a group, so it is done once for all. Reading it where it is needed also spares registers.
#[derive(Clone, Copy)]
pub(super) struct Brief {
    /// The addresses of the logits and of the mask. Each is zero if there is none.
    source: SharedSlice<[u64; 2]>,
    pub slice: SharedSlice<Slice>,
    /// All zero if the request is invalid.
    pub lens: SharedSlice<Lengths>,
    pub penalties: SharedSlice<Penalties>,
    pub scale: SharedSlice<Scale>,
}

impl Brief {
    #[inline(always)]
    const fn new(layout: &mut SharedLayout) -> Self {
        Self {
            source: layout.slice(1),
            slice: layout.slice(1),
            lens: layout.slice(1),
            penalties: layout.slice(1),
            scale: layout.slice(1),
        }
    }

    /// The task has logits, and the brief has been written.
    #[inline(always)]
    unsafe fn logits<T: Logit>(self, requests: &Requests) -> Stored<T> {
        // SAFETY: a barrier has followed the write.
        Stored::new(unsafe { self.source.load(0) }[0], requests.batch.cols)
    }

    /// Two threads write a half each, in different warps if the block has several. It ends with a barrier. A
    /// request's first block also advances its generator.
    #[inline(always)]
    unsafe fn write(self, p: &EditParams) {
        let (requests, is_first) = (&p.requests, thread_idx_x() == 0);
        // SAFETY: the requests have this task, and no other thread has that half of the brief, or the state.
        unsafe {
            if is_first | (thread_idx_x() == block_dim_x() - 1) {
                let (number, slice) = p.slices.div_rem_u32(block_idx_x());
                let task @ Task { request, position, .. } = requests.task(number.into());
                if is_first {
                    let source = requests.source::<Global>(task);
                    self.source.store(0, source.map_or([0; 2], |(row, mask)| [row, mask.address]));
                    let temperature = requests.batch.settings.temperature.float::<Global>(request);
                    self.scale.store(0, Scale::new(temperature));
                    if (slice == 0) & (position == 0) {
                        requests.advance::<Global>(request);
                    }
                } else {
                    let edits = requests.lengths_and_penalties::<Global>(task);
                    let (lens, penalties) =
                        edits.unwrap_or((Zeroable::zeroed(), Zeroable::zeroed()));
                    let (first_group, is_valid) =
                        (slice * p.slice_groups as u32, edits.is_some().into());
                    let slice =
                        Slice { task: number, request: request as u32, first_group, is_valid };
                    self.slice.store(0, slice);
                    self.lens.store(0, lens);
                    self.penalties.store(0, penalties);
                }
            }
            sync_threads();
        }
    }
}
