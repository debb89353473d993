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
    block_dim_x, block_idx_x, load, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::{Params, Vector};

use super::edited::{Edited, masked};
use super::rules::IN_PROMPT;
use super::{Editor, Requests, Task};
use crate::draw::GROUP;
use crate::draw::load::Logit;
use crate::draw::row::Row;
use crate::draw::summary::Summary;
use crate::element::kernel_tables;
use crate::integers::Integers;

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

#[inline(always)]
unsafe fn summarise<T: Logit>(p: Params<EditParams>) {
    let (number, slice) = p.slices.div_rem_u32(block_idx_x());
    let (requests, task) = (&p.requests, p.requests.task(number.into()));
    let group = slice * block_dim_x() + thread_idx_x();
    let has_group = group < requests.batch.groups;
    // SAFETY: the whole block has this task, and so takes the same arms. Only this thread has this group, and
    // only a request's first group has its state.
    unsafe {
        if (group == 0) & (task.position == 0) {
            requests.advance::<Global>(task.request);
        }
        let Some(row) = Row::<Edited<T>>::edited(requests, task) else { return };
        let temperature = requests.batch.settings.temperature.float::<Global>(task.request);
        let (editor, kept) =
            (requests.editor::<Global>(task), row.logits.mask.kept::<Global>(group));
        let mut logits = row.logits.stored.group(group);
        if (p.raw_leads != 0) & has_group {
            let offset = row.leads - requests.batch.leads;
            let raw = Row { leads: p.raw_leads + offset, sums: p.raw_sums + offset, ..row };
            raw.store_summary(group, Summary::of(logits, 1.0));
        }
        let mut entry = editor.map(|_| 0);
        if let Some(editor) =
            editor.filter(|it| it.biased | it.prompt | it.history | it.drafts != 0)
        {
            let block = Slice::new(&mut SharedLayout::new(), block_dim_x());
            let mut reader = Reader::new(task, row.cols, slice * block_dim_x() * GROUP as u32);
            let patched = block.edit(requests, &editor, &mut reader, &mut logits) & kept;
            entry = block.keep_patches(&reader, logits, patched, row.logits.patches);
        }
        let summary = Summary::of(masked(logits, kept), temperature);
        if has_group {
            let lead = if entry.is_some() { summary.lead } else { f32::INFINITY };
            row.store_summary(group, Summary { lead, ..summary });
            if row.logits.index != 0 {
                store::<u64>(row.logits.index + 8 * u64::from(group), entry.unwrap_or(0));
            }
        }
    }
}

/// One thread's way through the lists of a request.
struct Reader {
    task: Task,
    cols: u32,
    /// The first token of the slice.
    first: u32,
    /// How many items it has seen that come before that.
    earlier: u32,
    /// One more than the largest item that it has seen, where padding is -1.
    end: u32,
}

impl Reader {
    #[inline(always)]
    fn new(task: Task, cols: u32, first: u32) -> Self {
        Self { task, cols, first, earlier: 0, end: 0 }
    }

    /// Calls `note` with the word in the table, and the place in the list, of each of this thread's items that
    /// is in the slice. The request's line has `len` items.
    #[inline(always)]
    unsafe fn read<const BATCH: usize>(
        &mut self,
        list: Integers,
        len: u32,
        note: impl Fn(u32, u32),
    ) {
        let (threads, mut first) = (block_dim_x(), thread_idx_x());
        let mut address = list.lines.at(self.task.request, first.into());
        let step = list.lines.item_stride.wrapping_mul(threads.into());
        while first < len {
            let place = |i: usize| first + i as u32 * threads;
            let at = |i: usize| address.wrapping_add(step.wrapping_mul(i as u64));
            let mut tokens = [u32::MAX; BATCH];
            // SAFETY: the line has these items, of this width.
            unsafe {
                if list.width == 4 {
                    for i in 0..BATCH {
                        tokens[i] = if place(i) < len { load(at(i)) } else { u32::MAX };
                    }
                } else {
                    for i in 0..BATCH {
                        let token: i64 = if place(i) < len { load(at(i)) } else { -1 };
                        tokens[i] = i32::try_from(token).unwrap_or(i32::MAX) as u32;
                    }
                }
            }
            for i in 0..BATCH {
                self.end = self.end.max(tokens[i].wrapping_add(1));
                self.earlier += u32::from(tokens[i] < self.first);
                let offset = tokens[i].wrapping_sub(self.first);
                if offset < threads * GROUP as u32 {
                    note(offset + offset / GROUP as u32 * (PITCH - GROUP as u32), place(i));
                }
            }
            (first, address) = (place(BATCH), at(BATCH));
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
        Requests { edits, drafts, .. }: &Requests,
        editor: &Editor,
        reader: &mut Reader,
        logits: &mut [f32; GROUP],
    ) -> u32 {
        let (table, mut touched) = (self.table, 0);
        // SAFETY: the editor has the lengths of the lists. Barriers separate each kind of access to the table
        // from the next, and a word that is not zero names one of the request's biases.
        unsafe {
            if editor.biased != 0 {
                self.clear();
                reader.read::<1>(edits.biased.tokens, editor.biased, |word, place| {
                    table.atomic_max(word, place + 1);
                });
                touched = self.apply(logits, |logit, after| {
                    logit + load::<f32>(edits.biases.at(reader.task.request, (after - 1).into()))
                });
            }
            if editor.prompt | editor.history | editor.drafts != 0 {
                self.clear();
                if editor.prompt != 0 {
                    let mark = |word, _| table.store_relaxed(word, IN_PROMPT);
                    reader.read::<8>(edits.prompt.tokens, editor.prompt, mark);
                    sync_threads();
                }
                let count = |word, _| _ = table.atomic_add(word, 1);
                reader.read::<8>(edits.history.tokens, editor.history, count);
                reader.read::<1>(*drafts, editor.drafts, count);
                touched |= self.apply(logits, |logit, tally| editor.penalties.apply(logit, tally));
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
        reader: &Reader,
        logits: [f32; GROUP],
        patched: u32,
        patches: u64,
    ) -> Option<u64> {
        /// The bits that count a block's patches. Those up to 32 count its threads that saw a bad token.
        const BITS: u32 = 16;

        let own = patched.count_ones() | u32::from(reader.end > reader.cols) << BITS;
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
            while number < len {
                store(patches + 4 * u64::from(first + number), self.table.load(number));
                number += block_dim_x();
            }
            Some(u64::from(first + before) << 32 | u64::from(patched))
        }
    }
}
