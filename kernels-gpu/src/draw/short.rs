//! A team of lanes for each short row, which they hold in registers.

use core::ops::Sub;

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::Global;
use cumat_device::operator::{Addend, Unsigned};
use cumat_device::raw::intrinsics::{index_1d, load, log2, opaque};
use cumat_device::raw::warp::{Team, all, any};
use cumat_device::{Params, WARP};

use super::Batch;
use super::load::Logit;
use super::rules::{Filters, LAST_ORDINAL, NO_TOKEN, Softmax, logit, ordinal, part_of};
use crate::element::kernel_tables;

/// The adjacent logits that a lane of `draw_short` holds.
pub const LANE_LOGITS: usize = 8;

/// The most that one of `draw_crowded` or `draw_medium` does. Their lanes take equal parts of the row, of
/// more than [`LANE_LOGITS`].
pub const MOST_LANE_LOGITS: usize = 16;

/// Parameters of the kernels, whose grids cover the rows with teams, in whole warps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ShortParams {
    /// The rows, which need no summaries.
    pub batch: Batch,
    /// A team has two to this power lanes, which hold a row and are at most a warp.
    pub team_bits: u64,
}

kernel_tables! { ShortParams, T in scaled as "":
    draw_short = draw::<T, LANE_LOGITS, false>, registers = 80;
    draw_crowded = draw::<T, MOST_LANE_LOGITS, false>, registers = 128;
    draw_medium = draw::<T, MOST_LANE_LOGITS, true>, registers = 128;
}

/// Knowing that a team `IS_WARP` saves an eighth of the time.
#[inline(always)]
unsafe fn draw<T: Logit, const N: usize, const IS_WARP: bool>(p: Params<ShortParams>) {
    let (batch, team_bits) = (&p.batch, if IS_WARP { WARP.ilog2() } else { p.team_bits as u32 });
    let len =
        if N == LANE_LOGITS { N as u32 } else { (batch.cols + (1 << team_bits) - 1) >> team_bits };
    let team = Team::new(1 << team_bits);
    let (number, first) = (index_1d() >> team_bits, team.member * len);
    // Spare teams repeat the last row, to keep their warp whole.
    let row = number.min(batch.rows - 1);
    // SAFETY: the batch has the row, and the whole warp makes each call. A valid row keeps its largest
    // logit, which has a mass. So exactly one lane of a team has the token.
    unsafe {
        let mut part = Part::<N>::load::<T>(batch, row, team, first, len);
        let (filters, share) =
            (batch.filters::<Global>(row), batch.random_share::<Global>(row, 0, 1));
        let (max, filters) = (part.max(), filters.filter(|_| share.is_some()));
        let softmax = filters.and_then(|filters| Softmax::new(max, filters.scale, batch.cols));
        if let Some(softmax) = softmax {
            part.weigh(&softmax);
        }
        if any(filters.is_some_and(|filters| !filters.keep_all())) {
            part.filter::<T>(filters.zip(softmax));
        }

        let own = part.mass();
        let (before, total) = team.sums(own);
        let rest = part_of(total, share.unwrap_or(0)).wrapping_sub(before);
        if (number < batch.rows) & ((rest < own) | (total == 0) & (team.member == 0)) {
            let token = (first + part.place_of(rest)).into();
            batch.store_token(row, if total == 0 { NO_TOKEN } else { token });
        }
    }
}

/// One lane's logits. The whole warp makes each call that is unsafe.
struct Part<const N: usize> {
    team: Team,
    /// How many it has. The other places count as past the end of the row.
    len: u32,
    ordinals: [u32; N],
    /// Zero for a logit that is dropped, and throughout a row that cannot be drawn from.
    masses: [u64; N],
}

impl<const N: usize> Part<N> {
    /// A NaN counts as infinity, and a place past the end of the row as negative infinity.
    #[inline(always)]
    unsafe fn load<T: Logit>(batch: &Batch, row: u64, team: Team, first: u32, len: u32) -> Self {
        let mut logits = [f32::NEG_INFINITY; N];
        let mut address = batch.logits.at(row, first.into());
        for i in 0..N {
            if (first + (i as u32) < batch.cols) & ((i < LANE_LOGITS) | ((i as u32) < len)) {
                // SAFETY: the row has this position.
                logits[i] = unsafe { load::<T>(address) }.widen();
            }
            address = address.wrapping_add(batch.logits.item_stride);
        }
        let mut ordinals = [LAST_ORDINAL; N];
        for i in 0..N {
            // Of a NaN and a number, `min` gives the number.
            ordinals[i] = ordinal(logits[i].min(f32::INFINITY));
        }
        Self { team, len, ordinals, masses: [0; N] }
    }

    /// The largest logit of the row.
    #[inline(always)]
    unsafe fn max(&self) -> f32 {
        let mut first = LAST_ORDINAL;
        for i in 0..N {
            first = first.min(self.ordinals[i]);
        }
        // SAFETY: all lanes are here.
        logit(unsafe { self.team.min(first) })
    }

    #[inline(always)]
    fn weigh(&mut self, softmax: &Softmax) {
        for i in 0..N {
            self.masses[i] = softmax.mass(logit(self.ordinals[i]));
        }
    }

    #[inline(always)]
    fn mass(&self) -> u64 {
        let mut mass = 0;
        for i in 0..N {
            mass += self.masses[i];
        }
        mass
    }

    /// The place at which the running mass passes `rest`.
    #[inline(always)]
    fn place_of(&self, rest: u64) -> u32 {
        let (mut mass, mut place) = (0, 0);
        for i in 0..N - 1 {
            mass += self.masses[i];
            place += u32::from(mass <= rest);
        }
        place
    }

    /// A team that lacks a filter goes through it with a goal that keeps everything.
    #[inline(always)]
    unsafe fn filter<T: Logit>(&mut self, valid: Option<(Filters, Softmax)>) {
        let (top_k, top_p) = valid.map_or((None, None), |(it, _)| (it.top_k, it.top_p));
        let top_p = top_p.filter(|_| top_k != Some(1));
        let last = valid.map_or(0, |(it, softmax)| softmax.last_from(log2(it.min_p)));
        // SAFETY: all lanes are here, and votes choose the arms.
        unsafe {
            let (first, mut span) = (valid.map_or(0, |it| ordinal(it.1.max)), u32::MAX);
            let is_alone = N == LANE_LOGITS && self.team.lanes == 1;
            if any(top_k.is_some()) {
                let (weights, goal) = ([1; N], top_k.unwrap_or(u32::MAX));
                if is_alone {
                    self.keep_by_pairs(weights, goal);
                } else {
                    let end = match any(top_k > Some(1)) {
                        true => self
                            .end_of_run::<T, u32>(weights, goal, (0, span), |count, _| count == 1),
                        false => (top_k.and(valid).map_or(u32::MAX, |it| ordinal(it.1.max)), 0),
                    };
                    self.keep_run(weights, goal, end);
                    // Every team of the warp takes as many turns as the one that needs most.
                    span = !Team::new(WARP).min(!end.0.saturating_sub(first));
                }
            }
            if any(top_p.is_some()) {
                let total = self.team.total(self.mass());
                let goal = top_p.map_or(u64::MAX, |share| part_of(total, share).max(1));
                // Two logits before `end` weigh more than this, however their masses are rounded.
                let is_one = |mass: u64, end: u32| {
                    let least = valid.map_or(0, |it| it.1.mass(logit(end.min(LAST_ORDINAL))));
                    mass < (least + least / 2).saturating_sub(2)
                };
                if is_alone {
                    self.keep_by_pairs(self.masses, goal);
                } else {
                    let end = self.end_of_run::<T, u64>(self.masses, goal, (first, span), is_one);
                    self.keep_run(self.masses, goal, end);
                }
            }
        }
        for i in 0..N {
            self.masses[i] = if self.ordinals[i] <= last { self.masses[i] } else { 0 };
        }
    }

    /// Keeps the shortest start of the order whose weight reaches `goal`, if this lane has the whole row.
    #[inline(always)]
    fn keep_by_pairs<W: Unsigned + Addend>(&mut self, weights: [W; N], goal: W) {
        let mut ahead = [W::MIN; N];
        for later in 1..N {
            for earlier in 0..later {
                let is_in_order = self.ordinals[earlier] <= self.ordinals[later];
                ahead[later] =
                    ahead[later].plus(if is_in_order { weights[earlier] } else { W::MIN });
                ahead[earlier] =
                    ahead[earlier].plus(if is_in_order { W::MIN } else { weights[later] });
            }
        }
        for i in 0..N {
            self.masses[i] = if ahead[i] < goal { self.masses[i] } else { 0 };
        }
    }

    /// The last ordinal in the shortest start of the row's order whose weight reaches `goal`, which is not
    /// zero, and the weight of all earlier ordinals. It is at most `span` after `first`, and that distance is found a
    /// bit at a time. `is_one` tells whether some logits, which have this weight and are all before this ordinal, can
    /// only be one.
    #[inline(always)]
    unsafe fn end_of_run<T: Logit, W: Unsigned + Addend + Sub<Output = W>>(
        &self,
        weights: [W; N],
        goal: W,
        (first, span): (u32, u32),
        is_one: impl Fn(W, u32) -> bool,
    ) -> (u32, W) {
        let (mut last, mut ahead, mut bit) = (first, W::MIN, 1 << (span | 1).ilog2());
        // The run ends before `end`, and `through` is the weight before that.
        let (mut end, mut through) = (u32::MAX, W::MAX);
        // SAFETY: all lanes are here, and take as many turns.
        unsafe {
            while bit >= 1 << T::SPARE_BITS {
                let next = last.saturating_add(bit);
                let weight = self.team.total(self.weight_of(weights, |ordinal| ordinal < next));
                match weight < goal {
                    true => (last, ahead) = (next, weight),
                    false => (end, through) = (next, weight),
                }
                // An `f32` has twice the bits that it takes to part most logits.
                if T::SPARE_BITS == 0 && all(is_one(through - ahead, end)) {
                    let mut least = u32::MAX;
                    for i in 0..N {
                        least = least.min(self.ordinals[i].wrapping_sub(last));
                    }
                    return (last + self.team.min(least), ahead);
                }
                bit = opaque(bit >> 1);
            }
        }
        (last, ahead)
    }

    /// Drops all that follows such a run.
    #[inline(always)]
    unsafe fn keep_run<W: Unsigned + Addend>(
        &mut self,
        weights: [W; N],
        goal: W,
        (last, mut ahead): (u32, W),
    ) {
        // SAFETY: all lanes are here.
        ahead = ahead.plus(unsafe { self.team.sums(self.weight_of(weights, |it| it == last)) }.0);
        for i in 0..N {
            // Otherwise the weights of all ties are held in registers at once.
            let last = if N > LANE_LOGITS { opaque(last) } else { last };
            let is_tie = self.ordinals[i] == last;
            let is_kept = (self.ordinals[i] < last) | is_tie & (ahead < goal);
            self.masses[i] = if is_kept { self.masses[i] } else { 0 };
            ahead = ahead.plus(if is_tie { weights[i] } else { W::MIN });
        }
    }

    /// The weight of this lane's logits whose ordinals are `wanted`.
    #[inline(always)]
    fn weight_of<W: Unsigned + Addend>(&self, weights: [W; N], wanted: impl Fn(u32) -> bool) -> W {
        /// Beyond those of a short row, logits are weighed or skipped this many at a time.
        const STEP: usize = 2;

        let mut weight = W::MIN;
        for step in 0..N / STEP {
            if STEP * step <= LANE_LOGITS || ((STEP * step) as u32) < opaque(self.len) {
                for i in STEP * step..STEP * (step + 1) {
                    weight =
                        weight.plus(if wanted(self.ordinals[i]) { weights[i] } else { W::MIN });
                }
            }
        }
        weight
    }
}
