//! How a block applies biases and penalties to its slice of a row.
//!
//! It reads all of its request's lists, and notes the tokens of its slice in a table in shared memory. So
//! nothing is sorted, and nothing is counted in global memory.

use cumat_device::raw::intrinsics::{block_dim_x, load, opaque, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::{Vector, WARP};

use super::Requests;
use super::lists::{Reader, SPARE_PLACES};
use super::patches::{Code, GroupPatches, Writer, code_bytes};
use super::rules::IN_PROMPT;
use super::summary::{Brief, Slice};
use crate::draw::GROUP;
use crate::draw::row::Places;
use crate::draw::summary::Summary;

/// Vectors in a group's words.
const VECTORS: u32 = GROUP as u32 / 4;

/// The block's counters.
#[derive(Clone, Copy)]
enum Counter {
    /// Items of the output that come before the slice.
    EarlierOutput,
    /// The same, of the biased tokens.
    EarlierBiased,
    /// Threads that have seen a token which the row lacks.
    Strays,
    /// What threads have taken of [`Table::biases`].
    Biases,
    /// What they have taken of the slice's bytes for codes.
    CodeBytes,
}

/// Shared memory for one slice.
#[derive(Clone, Copy)]
pub(super) struct Table {
    counters: SharedSlice<u32>,
    /// One for each token: at first its last place among the biased ones, plus one, and then its tally.
    words: SharedSlice<u32>,
    /// The biases of each group, in the order of their tokens.
    biases: SharedSlice<f32>,
}

/// The tokens of a thread's group that its request lists.
#[derive(Clone, Copy)]
pub(super) struct Listed {
    /// A bit for each.
    pub places: u32,
    biased: u32,
    /// Where their biases start.
    first_bias: u32,
}

impl Listed {
    pub const NONE: Self = Self { places: 0, biased: 0, first_bias: 0 };
}

impl Table {
    /// For requests with at most so many biases.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32, biases: u32) -> Self {
        let tokens = threads * GROUP as u32;
        Self {
            counters: layout.slice(WARP),
            words: layout.slice::<Vector>((tokens + SPARE_PLACES) / 4).cast(),
            biases: layout.slice(if biases < tokens { biases } else { tokens }),
        }
    }

    /// The whole block makes this call, before any other.
    #[inline(always)]
    pub unsafe fn clear(self) {
        // SAFETY: each word has one thread.
        unsafe {
            for i in 0..VECTORS {
                self.words.cast::<Vector>().store(i * block_dim_x() + thread_idx_x(), [0; 4]);
            }
            if thread_idx_x() < WARP {
                self.words.store(block_dim_x() * GROUP as u32 + thread_idx_x(), 0);
                self.counters.store(thread_idx_x(), 0);
            }
        }
    }

    /// Reads the lists, and gives no result if one has a token that the row lacks. The whole block makes this call, after a
    /// barrier.
    #[inline(always)]
    pub unsafe fn fill(self, requests: &Requests, brief: Brief) -> Option<Listed> {
        let (words, edits) = (self.words, &requests.edits);
        // SAFETY: the brief is no longer written, and the lists have its lengths. Barriers separate each kind of
        // access to the table from the next.
        unsafe {
            let (Slice { request, first_group, .. }, lens) =
                (brief.slice.load(0), brief.lens.load(0));
            let (mut reader, mut listed) = (Reader::new(request, first_group), Listed::NONE);
            if lens.biased != 0 {
                let note = |place, number| _ = words.atomic_max(place, number + 1);
                reader.read_singly(&edits.biased.tokens, lens.biased, |number| number, note);
                self.add(Counter::EarlierBiased, reader.earlier);
                sync_threads();
                listed = self.take_biases(requests, request);
                sync_threads();
            }
            if lens.prompt != 0 {
                let note = |place| words.store_relaxed(place, IN_PROMPT);
                reader.read(&edits.prompt.tokens, lens.prompt, note);
                sync_threads();
            }
            reader.earlier = 0;
            let count = |place| _ = words.atomic_add(place, 1);
            reader.read(&edits.history.tokens, lens.history, count);
            reader.read_singly(&requests.drafts, lens.drafts, |number| number, |it, _| count(it));
            self.add(Counter::EarlierOutput, reader.earlier);
            self.add(Counter::Strays, (reader.end > requests.batch.cols).into());
            sync_threads();
            listed.places |= self.own_places();
            (self.counter(Counter::Strays) == 0).then_some(listed)
        }
    }

    /// Edits this thread's logits at `places`, which are listed, writes their codes, and adds them to a `summary`.
    /// `stored` gives the logit at a place.
    #[inline(always)]
    pub unsafe fn patch(
        self,
        (requests, brief): (&Requests, Brief),
        (Listed { biased, first_bias, .. }, places): (Listed, u32),
        stored: impl Fn(u32) -> f32,
        summary: &mut Summary,
    ) -> GroupPatches {
        // SAFETY: a barrier has ended all writes to the table. The codes of earlier slices end before `start`, and
        // the counter gives this group bytes of its own after that, within the bound for this slice.
        unsafe {
            let tallies = self.own_words();
            let (mut counted, mut bits) = (0, u32::BITS * (places & biased).count_ones());
            for place in Places(places & !biased) {
                let Code { len, .. } = Code::of_count(tallies.load(place) & !IN_PROMPT);
                (counted, bits) = (counted | len.min(1) << place, bits + len);
            }
            let Slice { task, first_group, .. } = brief.slice.load(0);
            let earlier =
                [Counter::EarlierOutput, Counter::EarlierBiased].map(|it| self.counter(it));
            let start = code_bytes(first_group, earlier[0], earlier[1]);
            let first =
                start + self.counters.atomic_add(Counter::CodeBytes as u32, bits.div_ceil(8));
            let mut writer = Writer::new(requests.patches.of(task.into()), first);

            let (penalties, scale) = (brief.penalties.load(0), brief.scale.load(0));
            for place in Places(places) {
                let (mut logit, tally) = (stored(place), tallies.load(place));
                let is_biased = biased >> place & 1 != 0;
                if is_biased {
                    let before = biased & !(u32::MAX << place);
                    logit += self.biases.load(first_bias + before.count_ones());
                }
                logit = if tally == 0 { logit } else { penalties.apply(logit, tally) };
                *summary = summary.with(logit, scale);
                let count = tally & !IN_PROMPT;
                writer.push(if is_biased { Code::of_biased(logit) } else { Code::of_count(count) });
            }
            writer.finish();
            GroupPatches::new(places, counted, places & biased, first)
        }
    }

    /// Moves this thread's biases out of the way of the tallies.
    #[inline(always)]
    unsafe fn take_biases(self, requests: &Requests, request: u32) -> Listed {
        // SAFETY: a barrier has ended other threads' writes to the table. A word that is not zero names one of
        // the request's biases, and no two name the same.
        unsafe {
            let (words, biased) = (self.own_words(), self.own_places());
            let first_bias = self.counters.atomic_add(Counter::Biases as u32, biased.count_ones());
            for (slot, place) in (first_bias..).zip(Places(biased)) {
                let bias = requests.edits.biases.at(request.into(), (words.load(place) - 1).into());
                self.biases.store(slot, load(bias));
                words.store(place, 0);
            }
            Listed { places: biased, biased, first_bias }
        }
    }

    #[inline(always)]
    fn own_words(self) -> SharedSlice<u32> {
        // Otherwise their addresses are held in registers from one use to the next.
        self.words.skip(opaque(thread_idx_x()) * GROUP as u32)
    }

    /// A bit for each of this thread's words that is not zero. A barrier has followed all other threads' writes.
    #[inline(always)]
    unsafe fn own_places(self) -> u32 {
        // Adjacent threads start at different vectors, and so keep out of each other's banks.
        let (own, turn) = (self.own_words().cast::<Vector>(), thread_idx_x() % VECTORS);
        let mut places = 0;
        for vector in 0..VECTORS {
            // SAFETY: the caller vouches for the words.
            let words = unsafe { own.load((vector + turn) % VECTORS) };
            for i in 0..4 {
                places |= u32::from(words[i] != 0) << (4 * vector + i as u32);
            }
        }
        places.rotate_left(4 * turn)
    }

    #[inline(always)]
    unsafe fn add(self, counter: Counter, amount: u32) {
        if amount != 0 {
            // SAFETY: the counter was cleared before a barrier, and is read only after another.
            unsafe { self.counters.atomic_add(counter as u32, amount) };
        }
    }

    #[inline(always)]
    unsafe fn counter(self, counter: Counter) -> u32 {
        // SAFETY: a barrier has followed all additions to it.
        unsafe { self.counters.load(counter as u32) }
    }
}
