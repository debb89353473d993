//! Top-k, top-p and min-p, as one cut.
//!
//! The leads alone give a *bound* that the cut cannot pass, since each is a logit too. Only the groups
//! whose leads are within it are *chosen*, and read again.

use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{
    block_dim_x, load, log2, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;

use super::PIECE;
use super::histogram::{Goal, Histogram, OrdinalRange};
use super::row::{Logits, Row};
use super::rules::{Cut, Filters, LAST_ORDINAL, Softmax, logit, ordinal, part_of};

/// The chosen groups of a row, in its order.
#[derive(Clone, Copy)]
pub(super) struct Chosen {
    /// A `u32` for each.
    pub list: u64,
    pub len: u32,
}

impl Chosen {
    /// The number in the row of one of them.
    #[inline(always)]
    pub unsafe fn group(&self, number: u32) -> u32 {
        // SAFETY: the list has this entry, which was written before a barrier.
        unsafe { load(self.list + 4 * u64::from(number)) }
    }
}

/// Shared memory in which a block filters its row. The whole block makes each call.
#[derive(Clone, Copy)]
pub(super) struct BlockFilter {
    least_lead: BlockReduce<u32>,
    chosen: BlockReduce<u32>,
    total: BlockReduce<u64>,
    histogram: Histogram,
}

impl BlockFilter {
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32, is_sparse: bool) -> Self {
        Self {
            least_lead: BlockReduce::new(layout),
            chosen: BlockReduce::new(layout),
            total: BlockReduce::new(layout),
            histogram: Histogram::new(layout, threads, is_sparse),
        }
    }

    /// The cut, and groups that hold all that it keeps. Their list overwrites the row's sums.
    /// `least_lead` is the least finite one that this thread has seen.
    #[inline(always)]
    pub unsafe fn apply<L: Logits>(
        self,
        row: &Row<L>,
        softmax: &Softmax,
        filters: &Filters,
        least_lead: f32,
    ) -> (Cut, Chosen) {
        let Filters { top_k, top_p, min_p, .. } = *filters;
        let mut cut = Cut::through(last_from::<L>(softmax, log2(min_p)));
        // Top-p takes its share of all that top-k leaves, whatever min-p then drops.
        let bound = if top_k.is_some() & top_p.is_some() { LAST_ORDINAL } else { cut.ordinal() };
        // SAFETY: every branch turns on values that all threads share, and the select is given the groups
        // that were chosen.
        unsafe {
            let (mut bound, mut goal) = self.bound::<L>(row, softmax, filters, least_lead, bound);
            let chosen = self.choose(row, logit(bound));
            // One copy of the select serves top-k and then top-p, which keeps the kernel small.
            let mut is_top_k = top_k.is_some();
            while is_top_k | top_p.is_some() {
                let weigh = |logit: f32| if is_top_k { 1 } else { softmax.mass(logit) };
                let (last, lacking) = self.histogram.select::<L>(
                    OrdinalRange::new(softmax, bound),
                    goal,
                    chosen.len,
                    #[inline(always)]
                    |number, bins| {
                        let add = |_, logit| bins.add(logit, weigh(logit));
                        row.logits.visit_group(chosen.group(number), |logit| bins.has(logit), add);
                    },
                );
                cut = cut.min(Cut::making_up(last, weigh(logit(last)), lacking));
                let (true, Some(share)) = (is_top_k, top_p) else { break };
                // Those are the ties that top-k keeps. The next select's first round weighs all the rest.
                let weight = part_of(lacking * softmax.mass(logit(last)), share);
                (bound, goal) = (last, Goal { weight, share, slack: 0 });
                // If the compiler knew that this is false, it would make two copies after all.
                is_top_k = opaque(0) != 0;
            }
            (cut, chosen)
        }
    }

    /// Chooses anew if there are many groups, since the cut may be far tighter than the bound was.
    #[inline(always)]
    pub unsafe fn narrow<L>(self, row: &Row<L>, cut: Cut, chosen: Chosen) -> Chosen {
        if chosen.len <= 2 * block_dim_x() {
            return chosen;
        }
        // SAFETY: all threads take this arm, and a barrier has followed every read of the list.
        unsafe { self.choose(row, logit(cut.ordinal())) }
    }

    /// Tightens a bound by the leads. It also returns the goal of the first of top-k and top-p.
    #[inline(always)]
    unsafe fn bound<L: Logits>(
        self,
        row: &Row<L>,
        softmax: &Softmax,
        filters: &Filters,
        least_lead: f32,
        mut bound: u32,
    ) -> (u32, Goal) {
        // SAFETY: every branch turns on values that all threads share. Each reduction has its own memory,
        // and the select is given the pieces that the leads have.
        unsafe {
            // A few more groups than are needed, the slack, cost less than another round.
            let (weight, slack, end) = match (filters.top_k, filters.top_p) {
                (None, None) => return (bound, Goal::exactly(0)),
                (Some(1), _) => return (ordinal(softmax.max), Goal::exactly(1)),
                (Some(k), _) if k > row.groups => return (bound, Goal::exactly(k.into())),
                (Some(k), _) => {
                    // Leaving out the ordinals after the last lead's often saves a round.
                    let last_lead = !self.least_lead.min(!ordinal(least_lead));
                    (k.into(), (k / 4 + 16).into(), bound.min(last_lead + (1 << L::SPARE_BITS)))
                }
                (None, Some(p)) => {
                    let total = self.total_mass(row, softmax);
                    let dropped = total - part_of(total, p);
                    // Even a whole row of lighter tokens could not hold the mass that is to be dropped.
                    let light = dropped as f32 / (row.cols as f32 * softmax.unit);
                    bound = bound.min(last_from::<L>(softmax, log2(light)));
                    (total - dropped, dropped / 8, bound)
                }
            };
            let (last, _) = self.histogram.select::<L>(
                OrdinalRange::new(softmax, end),
                Goal { weight, share: 0, slack },
                row.lead_pieces(),
                #[inline(always)]
                |piece, bins| {
                    let weigh = |lead| if filters.top_k.is_some() { 1 } else { softmax.mass(lead) };
                    row.visit_leads(
                        piece,
                        |lead| bins.has(lead),
                        |_, lead| bins.add(lead, weigh(lead)),
                    );
                },
            );
            // Leads that fall short of the goal bound nothing.
            (if last < end { last } else { bound }, Goal::exactly(weight))
        }
    }

    #[inline(always)]
    unsafe fn total_mass<L>(self, row: &Row<L>, softmax: &Softmax) -> u64 {
        let (mut piece, mut mass) = (thread_idx_x(), 0);
        // SAFETY: the row has these pieces, and all threads reach the sum.
        unsafe {
            while piece < row.lead_pieces() {
                mass += row.mass_of_groups(softmax, piece);
                piece += block_dim_x();
            }
            self.total.sums(mass).1
        }
    }

    /// Lists the groups with a finite lead of at least `least`. It ends with a barrier.
    #[inline(always)]
    unsafe fn choose<L>(self, row: &Row<L>, least: f32) -> Chosen {
        let (least, list, mut first, mut len) = (least.max(f32::MIN), row.sums(), 0, 0);
        while first < row.lead_pieces() {
            let (piece, mut wanted) = (first + thread_idx_x(), 0u32);
            // SAFETY: the row has the piece, all threads take each turn, and the sums give each chosen
            // group a place of its own in the list.
            unsafe {
                if piece < row.lead_pieces() {
                    let leads = row.leads(piece);
                    for i in 0..PIECE {
                        wanted |= u32::from(leads[i] >= least) << i;
                    }
                }
                let (before, total) = self.chosen.sums(wanted.count_ones());
                let mut place = list + 4 * u64::from(len + before);
                while wanted != 0 {
                    store(place, piece * PIECE as u32 + wanted.trailing_zeros());
                    (place, wanted) = (place + 4, wanted & (wanted - 1));
                }
                sync_threads();
                (first, len) = (first + block_dim_x(), len + total);
            }
        }
        Chosen { list, len }
    }
}

/// [`Softmax::last_from`], among the ordinals that such logits can have.
#[inline(always)]
fn last_from<L: Logits>(softmax: &Softmax, exponent: f32) -> u32 {
    softmax.last_from(exponent) >> L::SPARE_BITS << L::SPARE_BITS
}
