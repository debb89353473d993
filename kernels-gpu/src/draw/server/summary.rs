//! The one pass over all logits, which edits them in registers and summarises their groups.
//!
//! A block has a *slice* of a row: a group for each thread.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::Global;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::edited::masked;
use super::patches::GroupPatches;
use super::rules::Penalties;
use super::table::{Listed, Table};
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
    /// Room for the leads of the logits as they are stored, or zero.
    pub raw_leads: u64,
    /// For their sums, at a temperature of one.
    pub raw_sums: u64,
}

kernel_tables! { EditParams, T in scaled as "":
    draw_edit = summarise::<T>, registers = 64;
}

/// The shared memory of a block of this many threads.
pub const fn shared_bytes(threads: u32, requests: &Requests) -> u32 {
    let mut layout = SharedLayout::new();
    Brief::new(&mut layout);
    if requests.patches.address != 0 {
        Table::new(&mut layout, threads, requests.edits.biased.room as u32);
    }
    layout.bytes()
}

#[inline(always)]
unsafe fn summarise<T: Logit>(p: Params<EditParams>) {
    let (requests, layout) = (&p.requests, &mut SharedLayout::new());
    let brief = Brief::new(layout);
    let table = Table::new(layout, block_dim_x(), requests.edits.biased.room as u32);
    let has_patches = requests.patches.address != 0;
    // SAFETY: the whole block has its task, and so takes the same arms until the table is filled. Only this thread
    // has this group, and a list has a length only if there can be patches.
    unsafe {
        if has_patches {
            table.clear();
        }
        brief.write(&p);
        let [address, mask] = brief.source.load(0);
        if address == 0 {
            return;
        }
        let Slice { task, first_group, is_valid, .. } = brief.slice.load(0);
        let (stored, group) =
            (Stored::<T>::new(address, requests.batch.cols), first_group + thread_idx_x());
        let kept = requests.mask_at(mask).kept::<Global>(group);
        let mut listed = Some(Listed::NONE).filter(|_| is_valid != 0);
        if brief.lens.load(0).any() {
            stored.prefetch(group);
            listed = table.fill(requests, brief);
        }
        if group >= requests.batch.groups {
            return;
        }
        let logits = stored.group(group);
        if p.raw_leads != 0 {
            let raw = Batch { leads: p.raw_leads, sums: p.raw_sums, ..requests.batch };
            Row::new(&raw, task.into(), ())
                .store_summary(group, Summary::of(logits, Scale::new(1.0)));
        }
        // Registers cannot be indexed, so the logits that are patched are read again, and added one by one.
        let places = listed.map_or(0, |it| it.places & kept);
        let mut summary = Summary::of(masked(logits, kept & !places), brief.scale.load(0));
        let mut patches = GroupPatches::NONE;
        match listed {
            Some(listed) if places != 0 => {
                let logit_at = |place| stored.logit(group * GROUP as u32 + place);
                patches = table.patch((requests, brief), (listed, places), logit_at, &mut summary);
            }
            Some(_) => {}
            None => summary.lead = f32::INFINITY,
        }
        Row::new(&requests.batch, task.into(), ()).store_summary(group, summary);
        if has_patches {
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
                    let (first_group, is_valid) = (slice * block_dim_x(), edits.is_some().into());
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
