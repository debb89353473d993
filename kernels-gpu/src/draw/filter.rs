//! Top-k, top-p and min-p, as one cut.
//!
//! The leads alone give a *bound* that the cut cannot pass, since each is a logit too. Only the groups
//! whose leads are within it are *chosen*, and read again. Where that bound would be loose, a likely one is tried
//! first. That changes only the time: if the cut proves to be beyond it, the search goes on to the sure one.

use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{
    block_dim_x, load, log2, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;

use super::PIECE;
use super::histogram::{Goal, Histogram, OrdinalRange};
use super::row::{Cost, Logits, Row};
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

/// The last ordinal that the cut probably needs, and the last that it can.
#[derive(Clone, Copy)]
struct Bounds {
    likely: u32,
    sure: u32,
}

impl Bounds {
    #[inline(always)]
    fn sure(sure: u32) -> Self {
        Self { likely: sure, sure }
    }
}

/// A bit for each filter that is still to be applied.
const TOP_K: u32 = 2;
const TOP_P: u32 = 1;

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
    /// `least_lead` is the least finite one that this thread has seen. Getting the row anew saves registers.
    #[inline(always)]
    pub unsafe fn apply<L: Logits>(
        self,
        row: impl Fn() -> Row<L>,
        softmax: &Softmax,
        filters: &Filters,
        least_lead: f32,
    ) -> (Cut, Chosen) {
        let Filters { top_k, top_p, min_p, .. } = *filters;
        let mut cut = Cut::through(last_from::<L>(softmax, log2(min_p)));
        // Top-p takes its share of all that top-k leaves, whatever min-p then drops.
        let bound = if top_k.is_some() & top_p.is_some() { LAST_ORDINAL } else { cut.ordinal() };
        // SAFETY: every branch turns on values that all threads share, and the select is given the groups
        // that were chosen. A barrier follows every read of their list.
        unsafe {
            let (Bounds { likely, mut sure }, weight) =
                self.bounds::<L>(&row(), softmax, filters, least_lead, bound);
            let (mut window, mut goal) =
                (OrdinalRange::new(softmax, likely), Goal::exactly(weight));
            let mut pending =
                u32::from(top_k.is_some()) * TOP_K + u32::from(top_p.is_some()) * TOP_P;
            let (mut len, share) = (u32::MAX, top_p.unwrap_or(0));
            // One copy of each step serves all filters, which keeps the kernel small.
            loop {
                // If there are many groups, a cut may have left far fewer.
                if opaque(len) > 2 * block_dim_x() {
                    len = self.choose(&row(), logit(window.last));
                }
                let (row, is_top_k) = (row(), opaque(pending) & TOP_K != 0);
                let chosen = Chosen { list: row.sums(), len };
                if opaque(pending) == 0 {
                    return (cut, chosen);
                }
                let (OrdinalRange { first, last }, lacking) = self.histogram.select::<L>(
                    window,
                    (goal, share),
                    len * L::LANES,
                    #[inline(always)]
                    |number, bins| {
                        row.logits.visit_group(
                            chosen.group(number / L::LANES),
                            if is_top_k { Cost::Light } else { Cost::Heavy },
                            |logit| bins.has(logit),
                            #[inline(always)]
                            |_, logit| bins.add(logit, (!is_top_k).then(|| softmax.mass(logit))),
                        );
                    },
                );
                if (first > last) & (last < sure) {
                    // The cut is beyond the likely bound, so more groups must be chosen.
                    window = OrdinalRange { first: last, last: sure };
                    (goal, len) = (Goal::exactly(lacking), u32::MAX);
                    continue;
                }
                let each = if is_top_k { 1 } else { softmax.mass(logit(last)) };
                (cut, sure) = (cut.min(Cut::making_up(last, each, lacking)), 0);
                pending = if is_top_k { pending & TOP_P } else { 0 };
                window = OrdinalRange::new(softmax, cut.ordinal());
                if pending != 0 {
                    // Those are the ties that top-k keeps. The next select's first round weighs all the rest.
                    let weight = part_of(lacking * softmax.mass(logit(last)), share);
                    (window.last, goal) = (last, Goal { weight, has_share: true, slack: 0 });
                }
            }
        }
    }

    /// Tightens a bound by the leads. It also returns the goal of the first of top-k and top-p.
    #[inline(always)]
    unsafe fn bounds<L: Logits>(
        self,
        row: &Row<L>,
        softmax: &Softmax,
        filters: &Filters,
        least_lead: f32,
        mut sure: u32,
    ) -> (Bounds, u64) {
        let step = 1 << L::SPARE_BITS;
        // SAFETY: every branch turns on values that all threads share. Each reduction has its own memory,
        // and the select is given the pieces that the leads have.
        unsafe {
            // A few more groups than are needed, the slack, cost less than another round.
            let (weight, margin, slack, end) = match (filters.top_k, filters.top_p) {
                (None, None) => return (Bounds::sure(sure), 0),
                (Some(1), _) => return (Bounds::sure(ordinal(softmax.max)), 1),
                // In a random row of `n` groups, about `n * ln(n)` logits are within the last lead.
                (Some(k), _) if k > row.groups * (row.groups | 1).ilog2() / 4 * 3 => {
                    return (Bounds::sure(sure), k.into());
                }
                (Some(k), _) => {
                    // Leaving out the ordinals after the last lead's often saves a round.
                    let likely = sure.min(!self.least_lead.min(!ordinal(least_lead)) + step);
                    if k > row.groups {
                        return (Bounds { likely, sure }, k.into());
                    }
                    (k.into(), 0, (k / 4 + 16).into(), likely)
                }
                (None, Some(p)) => {
                    let total = self.total_mass(row, softmax);
                    let dropped = total - part_of(total, p);
                    // Even a whole row of lighter tokens could not hold the mass that is to be dropped.
                    let light = dropped as f32 / (row.cols as f32 * softmax.unit);
                    sure = sure.min(last_from::<L>(softmax, log2(light)));
                    (total - dropped, dropped / 16, dropped / 16, sure)
                }
            };
            let (OrdinalRange { last, .. }, _) = self.histogram.select::<L>(
                OrdinalRange::new(softmax, end),
                (Goal { weight: weight + margin, has_share: false, slack }, 0),
                row.lead_pieces(),
                #[inline(always)]
                |piece, bins| {
                    // In normal rows, about half of the rest of a chosen group's mass is within the bound too.
                    // The margin covers rows in which less is.
                    let weigh = |group, lead| match filters.top_k {
                        Some(_) => None,
                        None => {
                            Some(softmax.group_mass(lead, (1.0 + row.summary(group).sum) * 0.5))
                        }
                    };
                    row.visit_leads(
                        piece,
                        |lead| bins.has(lead),
                        |place, lead| bins.add(lead, weigh(piece * PIECE as u32 + place, lead)),
                    );
                },
            );
            let bounds = match filters.top_k {
                // Leads that fall short of the goal bound nothing.
                _ if last >= end => Bounds::sure(sure),
                Some(_) => Bounds::sure(last),
                None => Bounds { likely: last + step, sure },
            };
            (bounds, weight)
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

    /// Lists the groups with a finite lead of at least `least`, and counts them. It ends with a barrier.
    #[inline(always)]
    unsafe fn choose<L>(self, row: &Row<L>, least: f32) -> u32 {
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
        len
    }
}

/// [`Softmax::last_from`], among the ordinals that such logits can have.
#[inline(always)]
fn last_from<L: Logits>(softmax: &Softmax, exponent: f32) -> u32 {
    softmax.last_from(exponent) >> L::SPARE_BITS << L::SPARE_BITS
}
