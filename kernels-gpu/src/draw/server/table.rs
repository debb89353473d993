//! How a block applies biases and penalties to its slice of a row.
//!
//! It reads all of its request's lists, and notes the tokens of its slice in a table in shared memory. So
//! nothing is sorted, and nothing is counted in global memory.

use bytemuck::Pod;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{
    block_dim_x, load, opaque, opaque_address, store, sync_threads, sync_warp, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{lane_id, rank, shuffle};
use cumat_device::{Vector, WARP};

use super::Requests;
use super::rules::IN_PROMPT;
use super::summary::{Brief, Slice};
use crate::draw::GROUP;
use crate::integers::Integers;
use crate::lines::Lines;

/// Words of the table from one group to the next. The spare vector keeps threads out of each other's banks.
const PITCH: u32 = GROUP as u32 + 4;

/// Shared memory for one slice. The whole block makes each call.
#[derive(Clone, Copy)]
pub(super) struct Table {
    /// One for each token.
    words: SharedSlice<u32>,
    counts: BlockReduce<u64>,
}

impl Table {
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32) -> Self {
        Self {
            words: layout.slice::<Vector>(threads * PITCH / 4).cast(),
            counts: BlockReduce::new(layout),
        }
    }

    /// Zeroes this thread's words, which no other has touched since the last barrier.
    #[inline(always)]
    pub unsafe fn clear(self) {
        let own = self.own_words();
        for i in 0..GROUP as u32 / 4 {
            // SAFETY: the caller vouches for the words.
            unsafe { own.store(i, [0; 4]) };
        }
    }

    /// Edits this thread's logits, and writes the patches among those that are `kept`. Returns false if a list
    /// has a token that the row lacks. A barrier has followed [`Table::clear`].
    #[inline(always)]
    pub unsafe fn patch(
        self,
        requests: &Requests,
        brief: Brief,
        logits: &mut [f32; GROUP],
        kept: u32,
    ) -> bool {
        // SAFETY: the brief is that of this block, and is no longer written.
        unsafe {
            let Slice { request, first_group, .. } = brief.slice.load(0);
            let mut reader =
                Reader { request, first: first_group * GROUP as u32, earlier: 0, end: 0 };
            let patched = self.edit(requests, brief, &mut reader, logits) & kept;
            self.keep_patches(requests, brief, &reader, *logits, patched)
        }
    }

    /// Applies the biases and the penalties. Returns a bit for each logit that they touch.
    #[inline(always)]
    unsafe fn edit(
        self,
        requests: &Requests,
        brief: Brief,
        reader: &mut Reader,
        logits: &mut [f32; GROUP],
    ) -> u32 {
        let (words, edits, mut touched) = (self.words, &requests.edits, 0);
        // SAFETY: the lists have these lengths. Barriers separate each kind of access to the table from the next,
        // and a word that is not zero names one of the request's biases.
        unsafe {
            let lens = brief.lens.load(0);
            if lens.biased != 0 {
                reader.read::<1, 1>(&edits.biased.tokens, lens.biased, |word, place| {
                    words.atomic_max(word, place + 1);
                });
                sync_threads();
                self.replace(|after| {
                    load(edits.biases.at(reader.request.into(), (after - 1).into()))
                });
                touched = self.apply(logits, |logit, bias| logit + f32::from_bits(bias));
                self.clear();
                sync_threads();
            }
            let lens = brief.lens.load(0);
            if lens.any_penalised() {
                if lens.prompt != 0 {
                    reader.read::<6, 3>(&edits.prompt.tokens, lens.prompt, |word, _| {
                        words.store_relaxed(word, IN_PROMPT)
                    });
                    sync_threads();
                }
                let count = |word, _| _ = words.atomic_add(word, 1);
                reader.read::<1, 1>(&requests.drafts, lens.drafts, count);
                reader.read::<6, 3>(&edits.history.tokens, lens.history, count);
                sync_threads();
                let penalties = brief.penalties.load(0);
                touched |= self.apply(logits, |logit, tally| penalties.apply(logit, tally));
            }
        }
        touched
    }

    #[inline(always)]
    fn own_words(self) -> SharedSlice<Vector> {
        // Otherwise their addresses are held in registers from one use to the next.
        self.words.skip(opaque(thread_idx_x()) * PITCH).cast()
    }

    /// Replaces each of this thread's words that is not zero.
    #[inline(always)]
    unsafe fn replace(self, new: impl Fn(u32) -> u32) {
        let own = self.own_words();
        // Unrolled, its loads would take the logits' registers.
        for vector in 0..opaque(GROUP as u32 / 4) {
            // SAFETY: a barrier has ended all threads' writes to the table.
            unsafe {
                let mut words = own.load(vector);
                for i in 0..4 {
                    words[i] = if words[i] == 0 { 0 } else { new(words[i]) };
                }
                own.store(vector, words);
            }
        }
    }

    /// Changes each of this thread's logits whose word is not zero, and returns a bit for each.
    #[inline(always)]
    unsafe fn apply(self, logits: &mut [f32; GROUP], change: impl Fn(f32, u32) -> f32) -> u32 {
        let (own, mut touched) = (self.own_words(), 0);
        // SAFETY: a barrier has ended all threads' writes to the table.
        unsafe {
            for vector in 0..GROUP / 4 {
                if vector % 2 == 0 {
                    // Otherwise ptxas loads more words ahead than it has registers for.
                    sync_warp();
                }
                let words = own.load(vector as u32);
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

    /// Writes the slice's patches among the task's, and the entries of their index that are not zero.
    #[inline(always)]
    unsafe fn keep_patches(
        self,
        requests: &Requests,
        brief: Brief,
        reader: &Reader,
        logits: [f32; GROUP],
        patched: u32,
    ) -> bool {
        /// The bits that count a block's patches. Those up to 32 count its threads that saw a bad token.
        const BITS: u32 = 16;

        let own = patched.count_ones() | u32::from(reader.end > requests.batch.cols) << BITS;
        // SAFETY: only this thread has had its words since the last barrier. The sums have another, and give each
        // patch a place of its own. Earlier slices have no more patches than tokens, nor than items of the lists;
        // and neither has this one, if all tokens are in the row.
        unsafe {
            let values = self.own_words().cast();
            for i in 0..GROUP / 4 {
                let vector =
                    [logits[4 * i], logits[4 * i + 1], logits[4 * i + 2], logits[4 * i + 3]];
                values.store(i as u32, vector);
            }
            let (before, totals) =
                self.counts.sums(u64::from(reader.earlier) << 32 | u64::from(own));
            let len = totals as u32;
            if len >> BITS != 0 {
                return false;
            }
            let first = reader.first.min((totals >> 32) as u32) + before as u32;
            let Slice { task, first_group, .. } = brief.slice.load(0);
            let (index, patches) = requests.patches.of(task.into(), requests.batch.groups);
            if patched != 0 {
                let entry = u64::from(first) << 32 | u64::from(patched);
                store(index + 8 * u64::from(first_group + thread_idx_x()), entry);
            }
            let write = |number: u32, thread: u32, place: u32| {
                store(patches + 4 * u64::from(number), self.words.load(thread * PITCH + place));
            };
            if len <= 2 * block_dim_x() {
                let (mut places, mut number) = (patched, first);
                while places != 0 {
                    write(number, thread_idx_x(), places.trailing_zeros());
                    (places, number) = (places & (places - 1), number + 1);
                }
            } else {
                // So many stores must be adjacent, so a warp writes one group's at a time.
                for lane in 0..opaque(WARP) {
                    let [places, first] = shuffle([patched, first], lane);
                    if places >> lane_id() & 1 != 0 {
                        write(first + rank(places), thread_idx_x() - lane_id() + lane, lane_id());
                    }
                }
            }
            true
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
