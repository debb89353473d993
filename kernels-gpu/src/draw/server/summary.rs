//! The one pass over all logits, which edits them in registers and summarises their groups.
//!
//! A block has a *slice* of a row: a group for each thread. It reads all of its request's lists, and notes
//! the tokens of its slice in a table in shared memory. So nothing is sorted, and nothing is counted in
//! global memory.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::Global;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, opaque, opaque_address, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::{Params, Vector};

use super::edited::{Edited, masked};
use super::rules::IN_PROMPT;
use super::{Lengths, Requests, Task};
use crate::draw::GROUP;
use crate::draw::load::Logit;
use crate::draw::row::Row;
use crate::draw::summary::Summary;
use crate::element::kernel_tables;
use crate::integers::Integers;
use crate::lines::Lines;

/// Words of the table from one group to the next. The spare vector keeps threads out of each other's banks.
const PITCH: u32 = GROUP as u32 + 4;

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

/// The shared memory of a block of this many threads, if there can be patches. Otherwise it needs none.
pub const fn shared_bytes(threads: u32) -> u32 {
    let mut layout = SharedLayout::new();
    Slice::new(&mut layout, threads);
    layout.bytes()
}

impl EditParams {
    /// This block's task, and the first group of its slice. They are found anew at each call, or they would be
    /// held in registers beside the logits.
    #[inline(always)]
    fn place(&self) -> (Task, u32) {
        let (number, slice) = self.slices.div_rem_u32(opaque(block_idx_x()));
        (self.requests.task(number.into()), slice * block_dim_x())
    }
}

#[inline(always)]
unsafe fn summarise<T: Logit>(p: Params<EditParams>) {
    let (requests, (task, first)) = (&p.requests, p.place());
    let (group, groups) = (first + thread_idx_x(), requests.batch.groups);
    // SAFETY: the whole block has this task, and so takes the same arms. Only this thread has this group, and
    // only a request's first group has its state.
    unsafe {
        if (group == 0) & (task.position == 0) {
            requests.advance::<Global>(task.request);
        }
        let Some(row) = Row::<Edited<T>>::edited(requests, task) else { return };
        let (lens, kept) =
            (requests.lengths::<Global>(task), row.logits.mask.kept::<Global>(group));
        let mut logits = row.logits.stored.group(group);
        if (p.raw_leads != 0) & (group < groups) {
            let offset = row.leads - requests.batch.leads;
            let raw = Row { leads: p.raw_leads + offset, sums: p.raw_sums + offset, ..row };
            raw.store_summary(group, Summary::of(logits, 1.0));
        }
        let mut entry = lens.map(|_| 0);
        if let Some(lens) = lens.filter(|it| (it.biased != 0) | it.any_penalised()) {
            let block = Slice::new(&mut SharedLayout::new(), block_dim_x());
            let mut reader = Reader {
                request: task.request as u32,
                first: first * GROUP as u32,
                earlier: 0,
                end: 0,
            };
            let patched = block.edit(requests, lens, &mut reader, &mut logits) & kept;
            entry = block.keep_patches(&p, &reader, logits, patched);
        }

        let (task, first) = p.place();
        let (row, group) = (Row::new(&requests.batch, task.number, ()), first + thread_idx_x());
        let summary = Summary::of(
            masked(logits, kept),
            requests.batch.settings.temperature.float::<Global>(task.request),
        );
        if group < groups {
            let lead = if entry.is_some() { summary.lead } else { f32::INFINITY };
            row.store_summary(group, Summary { lead, ..summary });
            if let (index @ 1.., _) = requests.patches.of(task.number, groups) {
                store::<u64>(index + 8 * u64::from(group), entry.unwrap_or(0));
            }
        }
    }
}

/// One thread's way through the lists of a request.
struct Reader {
    request: u32,
    /// The first token of the slice.
    first: u32,
    /// How many items it has seen that come before that.
    earlier: u32,
    /// One more than the largest item that it has seen, where padding is -1.
    end: u32,
}

impl Reader {
    /// Calls `note` with the word in the table, and the place in the list, of each of this thread's items that
    /// is in the slice. The request's line has `len` items, which are loaded `NARROW` or `WIDE` at a time.
    #[inline(always)]
    unsafe fn read<const NARROW: usize, const WIDE: usize>(
        &mut self,
        list: &Integers,
        len: u32,
        note: impl Fn(u32, u32),
    ) {
        // SAFETY: the items have this width.
        unsafe {
            match list.width {
                4 => self.read_as::<i32, NARROW>(&list.lines, len, note),
                _ => self.read_as::<i64, WIDE>(&list.lines, len, note),
            }
        }
    }

    #[inline(always)]
    unsafe fn read_as<I: Pod + From<i32> + TryInto<i32>, const BATCH: usize>(
        &mut self,
        list: &Lines,
        len: u32,
        note: impl Fn(u32, u32),
    ) {
        let (threads, mut first) = (block_dim_x(), opaque(thread_idx_x()));
        let mut address = list.at(self.request.into(), first.into());
        while first < len {
            let mut items = [I::from(-1); BATCH];
            for i in 0..BATCH {
                if first + i as u32 * threads < len {
                    // SAFETY: the line has this item.
                    items[i] = unsafe { load(address) };
                }
                // Otherwise each item of a batch has an address of its own in registers.
                address = opaque_address(
                    address.wrapping_add(list.item_stride.wrapping_mul(threads.into())),
                );
            }
            for i in 0..BATCH {
                let token = items[i].try_into().unwrap_or(i32::MAX) as u32;
                self.end = self.end.max(token.wrapping_add(1));
                self.earlier += u32::from(token < self.first);
                let offset = token.wrapping_sub(self.first);
                if offset < threads * GROUP as u32 {
                    note(
                        offset + offset / GROUP as u32 * (PITCH - GROUP as u32),
                        first + i as u32 * threads,
                    );
                }
            }
            first += BATCH as u32 * threads;
        }
    }
}

/// The shared memory of a block. The whole block makes each call.
#[derive(Clone, Copy)]
struct Slice {
    /// A word for each token.
    table: SharedSlice<u32>,
    counts: BlockReduce<u64>,
}

impl Slice {
    #[inline(always)]
    const fn new(layout: &mut SharedLayout, threads: u32) -> Self {
        Self {
            table: layout.slice::<Vector>(threads * PITCH / 4).cast(),
            counts: BlockReduce::new(layout),
        }
    }

    /// Applies the biases and the penalties to this thread's logits. Returns a bit for each that they touch.
    #[inline(always)]
    unsafe fn edit(
        self,
        requests: &Requests,
        lens: Lengths,
        reader: &mut Reader,
        logits: &mut [f32; GROUP],
    ) -> u32 {
        let (table, edits, mut touched) = (self.table, &requests.edits, 0);
        // SAFETY: the lists have these lengths. Barriers separate each kind of access to the table from the next,
        // and a word that is not zero names one of the request's biases.
        unsafe {
            if lens.biased != 0 {
                self.clear();
                reader.read::<1, 1>(&edits.biased.tokens, lens.biased, |word, place| {
                    table.atomic_max(word, place + 1);
                });
                let bias = |after: u32| {
                    load::<f32>(edits.biases.at(reader.request.into(), (after - 1).into()))
                };
                touched = self.apply(logits, |logit, after| logit + bias(after));
            }
            if lens.any_penalised() {
                self.clear();
                if lens.prompt != 0 {
                    reader.read::<6, 3>(&edits.prompt.tokens, lens.prompt, |word, _| {
                        table.store_relaxed(word, IN_PROMPT)
                    });
                    sync_threads();
                }
                let count = |word, _| _ = table.atomic_add(word, 1);
                reader.read::<1, 1>(&requests.drafts, lens.drafts, count);
                reader.read::<6, 3>(&edits.history.tokens, lens.history, count);
                // They are valid, and are read again to spare their registers until now.
                if let Some(penalties) = requests.penalties::<Global>(opaque(reader.request).into())
                {
                    touched |= self.apply(logits, |logit, tally| penalties.apply(logit, tally));
                }
            }
        }
        touched
    }

    #[inline(always)]
    fn own_words(self) -> SharedSlice<Vector> {
        self.table.skip(thread_idx_x() * PITCH).cast()
    }

    #[inline(always)]
    unsafe fn clear(self) {
        // SAFETY: only this thread has touched its words since the last barrier.
        unsafe {
            for i in 0..GROUP as u32 / 4 {
                self.own_words().store(i, [0; 4]);
            }
            sync_threads();
        }
    }

    /// Changes each of this thread's logits whose word is not zero, and returns a bit for each.
    #[inline(always)]
    unsafe fn apply(self, logits: &mut [f32; GROUP], change: impl Fn(f32, u32) -> f32) -> u32 {
        let mut touched = 0;
        // SAFETY: the barrier ends all threads' writes to the table.
        unsafe {
            sync_threads();
            for vector in 0..GROUP / 4 {
                let words = self.own_words().load(vector as u32);
                for i in 0..4 {
                    let place = 4 * vector + i;
                    if words[i] != 0 {
                        logits[place] = change(logits[place], words[i]);
                        touched |= 1 << place;
                    }
                }
            }
        }
        touched
    }

    /// Writes the slice's patches among the task's, and returns this thread's entry of their index. There is
    /// none if a list has a token that the row lacks.
    #[inline(always)]
    unsafe fn keep_patches(
        self,
        p: &EditParams,
        reader: &Reader,
        logits: [f32; GROUP],
        patched: u32,
    ) -> Option<u64> {
        /// The bits that count a block's patches. Those up to 32 count its threads that saw a bad token.
        const BITS: u32 = 16;

        let own = patched.count_ones() | u32::from(reader.end > p.requests.batch.cols) << BITS;
        // SAFETY: the sums have a barrier, after which the table is free, and give each patch a place of its
        // own. Earlier slices have no more patches than tokens, nor than items of the lists; and neither has
        // this one, if all tokens are in the row.
        unsafe {
            let (before, totals) =
                self.counts.sums(u64::from(reader.earlier) << 32 | u64::from(own));
            let (before, len) = (before as u32, totals as u32);
            if len >> BITS != 0 {
                return None;
            }
            let mut place = self.table.skip(before);
            for i in 0..GROUP {
                if patched >> i & 1 != 0 {
                    place.store(0, logits[i].to_bits());
                    place = place.skip(1);
                }
            }
            sync_threads();
            let (first, mut number) = (reader.first.min((totals >> 32) as u32), thread_idx_x());
            let (_, patches) = p.requests.patches.of(p.place().0.number, 0);
            while number < len {
                store(patches + 4 * u64::from(first + number), self.table.load(number));
                number += block_dim_x();
            }
            Some(u64::from(first + before) << 32 | u64::from(patched))
        }
    }
}
