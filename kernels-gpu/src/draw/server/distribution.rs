//! How a block finds the [`Distribution`] of its task.

use cumat_device::algorithm::{Global, Memory};
use cumat_device::operator::Add;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{block_dim_x, exp2, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{Team, lane_id, shuffle};

use super::Task;
use super::rules::Distribution;
use super::token::Draws;
use crate::draw::GROUP;
use crate::draw::filter::Chosen;
use crate::draw::row::{Cost, Logits, Row};
use crate::draw::rules::{Cut, NO_TOKEN, Scale, Softmax, logit, ordinal};
use crate::draw::summary::Summary;

/// Summaries that a thread loads together.
pub(super) const BATCH: usize = 8;

impl Summary {
    /// That of no logits.
    pub(super) const EMPTY: Self = Self { lead: f32::NEG_INFINITY, sum: 0.0 };

    /// The summary with one more logit.
    #[inline(always)]
    pub(super) fn with(self, logit: f32, scale: Scale) -> Self {
        let logit = if logit.is_nan() { f32::INFINITY } else { logit };
        let (lead, other) = (self.lead.max(logit), self.lead.min(logit));
        let share = Self { lead: other, sum: 1.0 }.sum_under(lead, scale);
        Self {
            lead,
            sum: if logit > self.lead { self.sum * share + 1.0 } else { self.sum + share },
        }
    }

    /// The sum as a multiple of the probability of `max`, which is not less than the lead.
    #[inline(always)]
    fn sum_under(self, max: f32, scale: Scale) -> f32 {
        let origin = max.max(f32::MIN);
        self.sum * exp2(scale.below(origin).exponent(self.lead, origin))
    }

    /// The summary of both.
    #[inline(always)]
    pub(super) fn join(self, other: Self, scale: Scale) -> Self {
        let lead = self.lead.max(other.lead);
        Self { lead, sum: self.sum_under(lead, scale) + other.sum_under(lead, scale) }
    }
}

/// What a block knows of its task.
#[derive(Clone, Copy)]
pub(super) struct Settled {
    pub distribution: Distribution,
    /// No more tokens are kept than this.
    pub kept: u32,
}

/// Shared memory for one call, which the whole block makes. Its threads are a power of two.
#[derive(Clone, Copy)]
pub(super) struct BlockSettle {
    max: BlockReduce<u32>,
    sums: BlockReduce<f32>,
    masses: BlockReduce<u64>,
    counts: BlockReduce<u64>,
    last_tie: SharedSlice<u32>,
}

impl BlockSettle {
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout) -> Self {
        Self {
            max: BlockReduce::new(layout),
            sums: BlockReduce::new(layout),
            masses: BlockReduce::new(layout),
            counts: BlockReduce::new(layout),
            last_tie: layout.slice(1),
        }
    }

    /// There is none if the task cannot be drawn from.
    #[inline(always)]
    pub unsafe fn settle(
        self,
        draws: &Draws,
        task: Task,
        row: &Row<impl Logits>,
    ) -> Option<Settled> {
        // SAFETY: all threads take the same arms. Filters that are on have had their launch.
        unsafe {
            let filters = draws.requests.batch.filters::<Global>(task.request)?;
            if filters.keep_all() {
                return self.unfiltered(own_summary(row, filters.scale), filters.scale);
            }
            let drawn =
                Some(Global::read(draws.drawn(task.number))).filter(|it| it.token != NO_TOKEN)?;
            let softmax = Softmax::new(drawn.max, filters.scale, row.cols)?;
            Some(self.filtered(
                &row.logits,
                &softmax,
                drawn.cut,
                Chosen { list: row.sums(), len: drawn.chosen },
            ))
        }
    }

    /// Each thread has joined every `block_dim_x()`th group in turn. So the bits depend on the size of the
    /// block, and not on where the summaries came from.
    #[inline(always)]
    pub unsafe fn unfiltered(self, own: Summary, scale: Scale) -> Option<Settled> {
        // SAFETY: all threads are here.
        let (max, total) = unsafe {
            let max = logit(self.max.min(ordinal(own.lead)));
            (max, self.sums.reduce(own.sum_under(max, scale), Add))
        };
        keeping_all(max, total, scale).map(|distribution| Settled { distribution, kept: u32::MAX })
    }

    #[inline(always)]
    unsafe fn filtered<L: Logits>(
        self,
        logits: &L,
        softmax: &Softmax,
        cut: Cut,
        chosen: Chosen,
    ) -> Settled {
        const { assert!(L::LANES == 1) };
        let (last, mut first, mut mass, mut above, mut ties) = (logit(cut.ordinal()), 0, 0, 0, 0);
        // SAFETY: all threads take each turn. At most one has the last tie that is kept, and barriers
        // separate its write from the first and from the reads.
        unsafe {
            if thread_idx_x() == 0 {
                self.last_tie.store(0, u32::MAX);
            }
            while first < chosen.len {
                let (number, mut group, mut own_above, mut own_ties) =
                    (first + thread_idx_x(), 0, 0u32, 0u32);
                if number < chosen.len {
                    group = chosen.group(number);
                    logits.visit_group(
                        group,
                        Cost::Heavy,
                        |logit| logit >= last,
                        |place, logit| {
                            mass += if logit > last { softmax.mass(logit) } else { 0 };
                            own_above += u32::from(logit > last);
                            own_ties |= u32::from(logit == last) << place;
                        },
                    );
                }
                let own = u64::from(own_above) << 32 | u64::from(own_ties.count_ones());
                let (before, totals) = self.counts.sums(own);
                let left = cut.ties().saturating_sub(ties + before as u32);
                if (1..=own_ties.count_ones()).contains(&left) {
                    for _ in 1..left {
                        own_ties &= own_ties - 1;
                    }
                    self.last_tie.store(0, group * GROUP as u32 + own_ties.trailing_zeros());
                }
                sync_threads();
                (above, ties) = (above + (totals >> 32) as u32, ties + totals as u32);
                first += block_dim_x();
            }
            let ties = ties.min(cut.ties());
            let mass = self.masses.sums(mass).1 + u64::from(ties) * softmax.mass(last);
            let Softmax { max, scale, unit } = *softmax;
            let (total, last_tie) = (mass as f32 / unit, self.last_tie.load(0));
            Settled {
                distribution: Distribution { scale, max, total, last, last_tie },
                kept: above + ties,
            }
        }
    }
}

/// What [`BlockSettle::unfiltered`] gives in one warp whose other lanes have no logits. The whole warp must make this call.
#[inline(always)]
pub(super) unsafe fn settle_in_team(
    team: Team,
    own: Summary,
    scale: Scale,
) -> Option<Distribution> {
    // SAFETY: all lanes are here, and each partner is in the team.
    unsafe {
        let max = logit(team.min(ordinal(own.lead)));
        let (mut total, mut gap) = (own.sum_under(max, scale), 1);
        while gap < team.lanes {
            (total, gap) = (total + shuffle(total, lane_id() ^ gap), 2 * gap);
        }
        keeping_all(max, total, scale)
    }
}

#[inline(always)]
fn keeping_all(max: f32, total: f32, scale: Scale) -> Option<Distribution> {
    let (scale, last) = (scale.below(max), f32::NEG_INFINITY);
    max.is_finite().then_some(Distribution { scale, max, total, last, last_tie: 0 })
}

/// This thread's share of a row's summaries, as one.
#[inline(always)]
unsafe fn own_summary<L>(row: &Row<L>, scale: Scale) -> Summary {
    let (mut first, mut own) = (thread_idx_x(), Summary::EMPTY);
    while first < row.groups {
        let mut summaries = [Summary::EMPTY; BATCH];
        for i in 0..BATCH {
            let group = first + i as u32 * block_dim_x();
            if group < row.groups {
                // SAFETY: the row has the group.
                summaries[i] = unsafe { row.summary(group) };
            }
        }
        for i in 0..BATCH {
            own = own.join(summaries[i], scale);
        }
        first += BATCH as u32 * block_dim_x();
    }
    own
}
