//! A weighted radix select: the ordinal at which a running count or mass reaches a goal.
//!
//! The answer lies in a *window* of ordinals. Each round cuts the window into bins, and keeps
//! one. The window's last ordinal is never counted: it is the answer if no bin is. So a row of equal
//! logits takes no round.

use cumat_device::WARP;
use cumat_device::raw::block::{BlockHistogram, pick_bin};
use cumat_device::raw::intrinsics::{block_dim_x, opaque, sync_threads, sync_warp, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::row::Logits;
use super::rules::{Softmax, logit, ordinal, part_of};
use super::sums::BusySums;

/// Each thread sums this many counters. If that gives each ordinal of the window a thread, they are copies of one bin,
/// so at most four lanes of a warp ever queue for one bank. Otherwise each can be a bin, which saves rounds.
const COPIES: u32 = 8;

/// The copies of a bin's ends, which are one vector.
const END_COPIES: u32 = 4;

/// The ordinals from `first` to `last`.
#[derive(Clone, Copy)]
pub(super) struct OrdinalRange {
    pub first: u32,
    pub last: u32,
}

impl OrdinalRange {
    /// From the row's largest logit to `last`.
    #[inline(always)]
    pub fn new(softmax: &Softmax, last: u32) -> Self {
        Self { first: ordinal(softmax.max), last }
    }
}

/// How a round cuts its window.
#[derive(Clone, Copy)]
struct Round {
    window: OrdinalRange,
    /// The bits of an ordinal within a bin.
    shift: u32,
    /// A thread has two to this power bins: one, or [`COPIES`].
    bin_bits: u32,
}

impl Round {
    /// The threads whose bins are within the window.
    #[inline(always)]
    fn busy(self) -> u32 {
        ((self.window.last - self.window.first - 1) >> (self.shift + self.bin_bits)) + 1
    }
}

/// The weight to reach.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub weight: u64,
    /// Whether a select's `share` of all that its first round counts is added to it.
    pub has_share: bool,
    /// A window will do if the weight through it exceeds the goal by less than this.
    pub slack: u64,
}

impl Goal {
    #[inline(always)]
    pub fn exactly(weight: u64) -> Self {
        Self { weight, has_share: false, slack: 0 }
    }
}

/// Shared memory for a select.
#[derive(Clone, Copy)]
pub(super) struct Histogram {
    /// The halves of each bin's weight. Shared memory has no quick atomic sum of 64 bits.
    lows: BlockHistogram,
    highs: BlockHistogram,
    /// For sparse logits: the last ordinal in each bin, and the complement of the first.
    ends: Option<[BlockHistogram; 2]>,
    /// The weight to reach, which would take two registers through a round otherwise.
    goal: SharedSlice<u64>,
    /// The window that a round leaves, and what the logits before it lack of the goal.
    next_window: SharedSlice<[u32; 2]>,
    lacking: SharedSlice<u64>,
    weights: BusySums<u64>,
}

impl Histogram {
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32, is_sparse: bool) -> Self {
        Self {
            next_window: layout.slice(1),
            weights: BusySums::new(layout),
            goal: layout.slice(1),
            lacking: layout.slice(1),
            lows: BlockHistogram::new(layout, threads, COPIES),
            highs: BlockHistogram::new(layout, threads, COPIES),
            ends: match is_sparse {
                true => Some([
                    BlockHistogram::new(layout, threads, END_COPIES),
                    BlockHistogram::new(layout, threads, END_COPIES),
                ]),
                false => None,
            },
        }
    }

    /// Narrows a window of ordinals, over `parts` parts of a row, each of which `add_part` adds to
    /// the bins. Returns what is left of it, and what the logits before that lack of the goal. It is the
    /// answer alone, or is empty and ends there if no bin reached the goal. The whole block makes this call.
    #[inline(always)]
    pub unsafe fn select<L: Logits>(
        self,
        mut window: OrdinalRange,
        (mut goal, share): (Goal, u64),
        parts: u32,
        add_part: impl Fn(u32, Bins),
    ) -> (OrdinalRange, u64) {
        while window.first < window.last {
            let OrdinalRange { first, last } = window;
            let bits = u32::BITS - (last - first - 1).leading_zeros();
            let shift = bits.saturating_sub(block_dim_x().trailing_zeros());
            // The ends of bins are tracked only for one in each thread. Draws from `f32`s took longer with more.
            let bin_bits = if self.ends.is_none() & (1..shift).contains(&L::SPARE_BITS) {
                COPIES.ilog2()
            } else {
                0
            };
            let round = Round {
                window,
                shift: shift.saturating_sub(bin_bits).max(L::SPARE_BITS),
                bin_bits,
            };
            // SAFETY: the window is the same in all threads, so all meet each barrier. The shift keeps it within
            // the bins. At most one bin crosses the goal, and the first thread writes if none does.
            unsafe {
                if opaque(thread_idx_x()) == 0 {
                    self.goal.store(0, goal.weight);
                }
                let own = self.count(round, parts, &add_part);
                let (before, total) = self.weights.sums(own, round.busy());
                let added =
                    if core::mem::take(&mut goal.has_share) { part_of(total, share) } else { 0 };
                let wanted = (self.goal.load(0) + added).max(1);
                pick_bin(
                    before,
                    [own],
                    wanted,
                    #[inline(always)]
                    |_, before| self.keep_own_bin::<L>(round, own, wanted - before, goal.slack),
                );
                if (total < wanted) & (opaque(thread_idx_x()) == 0) {
                    self.next_window.store(0, [last + 1, last]);
                    self.lacking.store(0, wanted - total);
                }
                sync_threads();
                [window.first, window.last] = self.next_window.load(0);
                goal.weight = self.lacking.load(0);
            }
        }
        (window, goal.weight)
    }

    /// Makes the next window of that bin of this thread's in which their `weight` makes up what is `lacking`.
    #[inline(always)]
    unsafe fn keep_own_bin<L: Logits>(
        self,
        round: Round,
        mut weight: u64,
        mut lacking: u64,
        slack: u64,
    ) {
        let Round { window, shift, bin_bits } = round;
        let mut bin = opaque(thread_idx_x()) << bin_bits;
        // SAFETY: a barrier has followed the round's additions. No other thread writes the next window.
        unsafe {
            if bin_bits != 0 {
                loop {
                    let half = |halves: BlockHistogram| {
                        u64::from(halves.vectors_from(0).cast::<u32>().load(bin))
                    };
                    weight = half(self.highs) << 32 | half(self.lows);
                    if weight >= lacking {
                        break;
                    }
                    (bin, lacking) = (bin + 1, lacking - weight);
                }
            }
            let start = window.first + (bin << shift);
            let whole =
                [start, start + (window.last - start).min(1 << shift) - (1 << L::SPARE_BITS)];
            let [first, last] = self.own_ends().unwrap_or(whole);
            self.next_window.store(0, [if weight - lacking < slack { last } else { first }, last]);
            self.lacking.store(0, lacking);
        }
    }

    /// The first and the last ordinal that a round has added to this thread's bin, if they are tracked.
    #[inline(always)]
    unsafe fn own_ends(self) -> Option<[u32; 2]> {
        let [last, first] = self.ends?;
        let most = |end: BlockHistogram| {
            // SAFETY: a barrier has followed the round's additions.
            let [a, b, c, d] = unsafe { end.vectors_from(thread_idx_x()).load(0) };
            a.max(b).max(c.max(d))
        };
        Some([!most(first), most(last)])
    }

    /// The weight in this thread's bins.
    #[inline(always)]
    unsafe fn count(self, round: Round, parts: u32, add_part: &impl Fn(u32, Bins)) -> u64 {
        // Otherwise the addresses of its bins are held in registers through the whole kernel.
        let (thread, Round { window, shift, bin_bits }) = (opaque(thread_idx_x()), round);
        let own = |halves: BlockHistogram| halves.vectors_from(thread);
        let copies = COPIES >> bin_bits;
        let copy = |halves: BlockHistogram| {
            halves.vectors_from(0).cast::<u32>().skip(thread & (copies - 1)).step_by(copies)
        };
        let (lows, highs) = (copy(self.lows), copy(self.highs));
        let (most, below) = (logit(window.first), logit(window.last));
        let ends = self.ends.map(|ends| ends.map(|end| end.counters(thread % END_COPIES)));
        let bins = Bins { lows, highs, ends, first: window.first, shift, most, below };
        // SAFETY: barriers separate the atomic sums from each thread's accesses to its own bins.
        unsafe {
            if thread < round.busy() {
                for i in 0..COPIES / 4 {
                    own(self.lows).store(i, [0; 4]);
                    own(self.highs).store(i, [0; 4]);
                }
                if let Some([last, first]) = self.ends {
                    own(last).store(0, [0; 4]);
                    own(first).store(0, [0; 4]);
                }
            }
            sync_threads();
            let mut number = thread;
            while number & !(WARP - 1) < parts {
                if number < parts {
                    add_part(number, bins);
                }
                // Otherwise a lane goes on alone when it is done, and the warp loads in several turns.
                sync_warp();
                number += block_dim_x();
            }
            sync_threads();
            let mut weight = 0;
            if opaque(thread) < round.busy() {
                for i in 0..COPIES / 4 {
                    let (lows, highs) = (own(self.lows).load(i), own(self.highs).load(i));
                    for copy in 0..4 {
                        weight += u64::from(highs[copy]) << 32 | u64::from(lows[copy]);
                    }
                }
            }
            weight
        }
    }
}

/// One thread's copy of the bins, during a round.
#[derive(Clone, Copy)]
pub(super) struct Bins {
    lows: SharedSlice<u32>,
    highs: SharedSlice<u32>,
    ends: Option<[SharedSlice<u32>; 2]>,
    /// The window's first ordinal, and the bits of an ordinal within a bin.
    first: u32,
    shift: u32,
    /// The logits at the two ends of the window.
    most: f32,
    below: f32,
}

impl Bins {
    #[inline(always)]
    pub fn has(self, logit: f32) -> bool {
        (logit > self.below) & (logit <= self.most)
    }

    /// Adds the mass of a logit that it has, or else counts it, which needs no carry.
    #[inline(always)]
    pub unsafe fn add(self, logit: f32, mass: Option<u64>) {
        let bin = (ordinal(logit) - self.first) >> self.shift;
        // SAFETY: the bin was cleared before a barrier, and is only added to until the next.
        unsafe {
            if let Some(mass) = mass {
                let low = self.lows.atomic_add(bin, mass as u32);
                self.highs.atomic_add(bin, ((mass + u64::from(low)) >> 32) as u32);
            } else {
                self.lows.atomic_add(bin, 1);
            }
            if let Some([last, first]) = self.ends {
                last.atomic_max(bin, ordinal(logit));
                first.atomic_max(bin, !ordinal(logit));
            }
        }
    }
}
