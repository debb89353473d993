//! A weighted radix select: the ordinal at which a running count or mass reaches a goal.
//!
//! The answer lies in a *window* of ordinals. Each round cuts the window into a bin for each thread, and
//! keeps one. The window's last ordinal is never counted: it is the answer if no bin is. So a row of equal
//! logits takes no round.

use cumat_device::WARP;
use cumat_device::raw::block::{BlockHistogram, BlockReduce, pick_bin};
use cumat_device::raw::intrinsics::{block_dim_x, opaque, sync_threads, sync_warp, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::row::Logits;
use super::rules::{Softmax, logit, ordinal, part_of};

/// Lanes are spread over this many copies of each bin, so at most four of a warp ever queue for one bank,
/// whatever the logits.
const COPIES: u32 = 8;

/// The copies of a bin's ends, which are one vector.
const END_COPIES: u32 = 4;

/// The ordinals from `first` to `last`, and the weight of all before them.
#[derive(Clone, Copy)]
pub(super) struct OrdinalRange {
    first: u32,
    last: u32,
    ahead: u64,
}

impl OrdinalRange {
    /// From the row's largest logit to `last`.
    #[inline(always)]
    pub fn new(softmax: &Softmax, last: u32) -> Self {
        Self { first: ordinal(softmax.max), last, ahead: 0 }
    }
}

/// The weight to reach.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub weight: u64,
    /// This fraction of all that the first round counts is added to it.
    pub share: u64,
    /// A window will do if the weight through it exceeds the goal by less than this.
    pub slack: u64,
}

impl Goal {
    #[inline(always)]
    pub fn exactly(weight: u64) -> Self {
        Self { weight, share: 0, slack: 0 }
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
    /// The weight before the bin that reaches the goal, and through it.
    crossing: SharedSlice<[u64; 2]>,
    /// The first and the last ordinal of that bin.
    crossing_bin: SharedSlice<[u32; 2]>,
    weights: BlockReduce<u64>,
}

impl Histogram {
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32, is_sparse: bool) -> Self {
        Self {
            crossing_bin: layout.slice(1),
            weights: BlockReduce::new(layout),
            crossing: layout.slice(1),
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
    /// the bins. Returns its last ordinal, and what the logits before the window lack of the goal. The whole
    /// block makes this call.
    #[inline(always)]
    pub unsafe fn select<L: Logits>(
        self,
        mut window: OrdinalRange,
        mut goal: Goal,
        parts: u32,
        add_part: impl Fn(u32, Bins),
    ) -> (u32, u64) {
        let step = 1 << L::SPARE_BITS;
        while window.first < window.last {
            let OrdinalRange { first, last, ahead } = window;
            let bits = u32::BITS - (last - first - 1).leading_zeros();
            let shift = bits.saturating_sub(block_dim_x().trailing_zeros()).max(L::SPARE_BITS);
            // SAFETY: the window and the goal are the same in all threads, so all meet each barrier. The
            // shift keeps the window within the bins, and at most one bin crosses the goal.
            unsafe {
                let own = self.count(window, shift, parts, &add_part);
                let (before, total) = self.weights.sums(own);
                goal.weight += part_of(total, core::mem::take(&mut goal.share));
                let (before, wanted) = (ahead + before, goal.weight.max(1));
                pick_bin(before, [own], wanted, |_, before| {
                    self.crossing.store(0, [before, before + own]);
                    let start = first + (thread_idx_x() << shift);
                    let whole = [start, start + (last - start).min(1 << shift) - step];
                    self.crossing_bin.store(0, self.own_ends().unwrap_or(whole));
                });
                sync_threads();
                if ahead + total < wanted {
                    window = OrdinalRange { first: last, last, ahead: ahead + total };
                    break;
                }
                let [ahead, through] = self.crossing.load(0);
                let [first, last] = self.crossing_bin.load(0);
                window = OrdinalRange { first, last, ahead };
                if through - wanted < goal.slack {
                    break;
                }
            }
        }
        (window.last, goal.weight - window.ahead)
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

    /// The weight in this thread's bin.
    #[inline(always)]
    unsafe fn count(
        self,
        window: OrdinalRange,
        shift: u32,
        parts: u32,
        add_part: &impl Fn(u32, Bins),
    ) -> u64 {
        // Otherwise the addresses of its bins are held in registers through the whole kernel.
        let thread = opaque(thread_idx_x());
        let own = |halves: BlockHistogram| halves.vectors_from(thread);
        let (lows, highs) =
            (self.lows.counters(thread % COPIES), self.highs.counters(thread % COPIES));
        let (most, below) = (logit(window.first), logit(window.last));
        let ends = self.ends.map(|ends| ends.map(|end| end.counters(thread % END_COPIES)));
        let bins = Bins { lows, highs, ends, first: window.first, shift, most, below };
        // SAFETY: barriers separate the atomic sums from each thread's accesses to its own bin.
        unsafe {
            for i in 0..COPIES / 4 {
                own(self.lows).store(i, [0; 4]);
                own(self.highs).store(i, [0; 4]);
            }
            if let Some([last, first]) = self.ends {
                own(last).store(0, [0; 4]);
                own(first).store(0, [0; 4]);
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
            for i in 0..COPIES / 4 {
                let (lows, highs) = (own(self.lows).load(i), own(self.highs).load(i));
                for copy in 0..4 {
                    weight += u64::from(highs[copy]) << 32 | u64::from(lows[copy]);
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

    /// Adds the weight of a logit that it has.
    #[inline(always)]
    pub unsafe fn add(self, logit: f32, weight: u64) {
        let bin = (ordinal(logit) - self.first) >> self.shift;
        // SAFETY: the bin was cleared before a barrier, and is only added to until the next.
        unsafe {
            let low = self.lows.atomic_add(bin, weight as u32);
            let high = ((weight + u64::from(low)) >> 32) as u32;
            if high != 0 {
                self.highs.atomic_add(bin, high);
            }
            if let Some([last, first]) = self.ends {
                last.atomic_max(bin, ordinal(logit));
                first.atomic_max(bin, !ordinal(logit));
            }
        }
    }
}
