//! A team of lanes for each short row, which they hold in registers.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::Global;
use cumat_device::operator::{Addend, Unsigned};
use cumat_device::raw::intrinsics::{index_1d, load, log2, opaque};
use cumat_device::raw::warp::{Team, any};

use super::Batch;
use super::load::Logit;
use super::rules::{Filters, LAST_ORDINAL, NO_TOKEN, Softmax, logit, ordinal, part_of};
use crate::element::kernel_tables;

/// The adjacent logits that a lane holds.
pub const LANE_LOGITS: usize = 8;

/// Parameters of `draw_short`, whose grid covers the rows with teams, in whole warps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ShortParams {
    /// The rows, which need no summaries.
    pub batch: Batch,
    /// A team has two to this power lanes, which hold a row and are at most a warp.
    pub team_bits: u64,
}

kernel_tables! { ShortParams, T in scaled as "":
    draw_short = draw::<T>, registers = 80;
}

#[inline(always)]
unsafe fn draw<T: Logit>(p: Params<ShortParams>) {
    let (batch, team) = (&p.batch, Team::new(1 << p.team_bits));
    let (number, first) = (index_1d() >> p.team_bits, team.member * LANE_LOGITS as u32);
    // Spare teams repeat the last row, to keep their warp whole.
    let row = number.min(batch.rows - 1);
    // SAFETY: the batch has the row, and the whole warp makes each call. A valid row keeps its largest
    // logit, which has a mass. So exactly one lane of a team has the token.
    unsafe {
        let mut part = Part::load::<T>(batch, row, team, first);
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
struct Part {
    team: Team,
    ordinals: [u32; LANE_LOGITS],
    /// Zero for a logit that is dropped, and throughout a row that cannot be drawn from.
    masses: [u64; LANE_LOGITS],
}

impl Part {
    /// A NaN counts as infinity, and a place past the end of the row as negative infinity.
    #[inline(always)]
    unsafe fn load<T: Logit>(batch: &Batch, row: u64, team: Team, first: u32) -> Self {
        let mut logits = [f32::NEG_INFINITY; LANE_LOGITS];
        let mut address = batch.logits.at(row, first.into());
        for i in 0..LANE_LOGITS {
            if first + (i as u32) < batch.cols {
                // SAFETY: the row has this position.
                logits[i] = unsafe { load::<T>(address) }.widen();
            }
            address = address.wrapping_add(batch.logits.item_stride);
        }
        let mut ordinals = [LAST_ORDINAL; LANE_LOGITS];
        for i in 0..LANE_LOGITS {
            // Of a NaN and a number, `min` gives the number.
            ordinals[i] = ordinal(logits[i].min(f32::INFINITY));
        }
        Self { team, ordinals, masses: [0; LANE_LOGITS] }
    }

    /// The largest logit of the row.
    #[inline(always)]
    unsafe fn max(&self) -> f32 {
        let mut first = LAST_ORDINAL;
        for i in 0..LANE_LOGITS {
            first = first.min(self.ordinals[i]);
        }
        // SAFETY: all lanes are here.
        logit(unsafe { self.team.min(first) })
    }

    #[inline(always)]
    fn weigh(&mut self, softmax: &Softmax) {
        for i in 0..LANE_LOGITS {
            self.masses[i] = softmax.mass(logit(self.ordinals[i]));
        }
    }

    #[inline(always)]
    fn mass(&self) -> u64 {
        let mut mass = 0;
        for i in 0..LANE_LOGITS {
            mass += self.masses[i];
        }
        mass
    }

    /// The place at which the running mass passes `rest`.
    #[inline(always)]
    fn place_of(&self, rest: u64) -> u32 {
        let (mut mass, mut place) = (0, 0);
        for i in 0..LANE_LOGITS - 1 {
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
            if any(top_k.is_some()) {
                let (weights, goal) = ([1; LANE_LOGITS], top_k.unwrap_or(u32::MAX));
                let end = match any(top_k > Some(1)) {
                    true => self.end_of_run::<T, u32>(weights, goal),
                    false => (top_k.and(valid).map_or(u32::MAX, |it| ordinal(it.1.max)), 0),
                };
                self.keep_run(weights, goal, end);
            }
            if any(top_p.is_some()) {
                let total = self.team.sums(self.mass()).1;
                let goal = top_p.map_or(u64::MAX, |share| part_of(total, share).max(1));
                self.keep_run(self.masses, goal, self.end_of_run::<T, u64>(self.masses, goal));
            }
        }
        for i in 0..LANE_LOGITS {
            self.masses[i] = if self.ordinals[i] <= last { self.masses[i] } else { 0 };
        }
    }

    /// The last ordinal in the shortest start of the row's order whose weight reaches `goal`, which is not
    /// zero, and the weight of all earlier ordinals. It is found a bit at a time.
    #[inline(always)]
    unsafe fn end_of_run<T: Logit, W: Unsigned + Addend>(
        &self,
        weights: [W; LANE_LOGITS],
        goal: W,
    ) -> (u32, W) {
        let (mut last, mut ahead, mut bit) = (0, W::MIN, 1 << 31);
        while bit >= 1 << T::SPARE_BITS {
            let own = self.weight_of(weights, |ordinal| ordinal < last | bit);
            // SAFETY: all lanes are here, and take as many turns.
            let weight = unsafe { self.team.sums(own) }.1;
            (last, ahead) = if weight < goal { (last | bit, weight) } else { (last, ahead) };
            bit = opaque(bit >> 1);
        }
        (last, ahead)
    }

    /// Drops all that follows such a run.
    #[inline(always)]
    unsafe fn keep_run<W: Unsigned + Addend>(
        &mut self,
        weights: [W; LANE_LOGITS],
        goal: W,
        (last, mut ahead): (u32, W),
    ) {
        // SAFETY: all lanes are here.
        ahead = ahead.plus(unsafe { self.team.sums(self.weight_of(weights, |it| it == last)) }.0);
        for i in 0..LANE_LOGITS {
            let is_tie = self.ordinals[i] == last;
            let is_kept = (self.ordinals[i] < last) | is_tie & (ahead < goal);
            self.masses[i] = if is_kept { self.masses[i] } else { 0 };
            ahead = ahead.plus(if is_tie { weights[i] } else { W::MIN });
        }
    }

    /// The weight of this lane's logits whose ordinals are `wanted`.
    #[inline(always)]
    fn weight_of<W: Unsigned + Addend>(
        &self,
        weights: [W; LANE_LOGITS],
        wanted: impl Fn(u32) -> bool,
    ) -> W {
        let mut weight = W::MIN;
        for i in 0..LANE_LOGITS {
            weight = weight.plus(if wanted(self.ordinals[i]) { weights[i] } else { W::MIN });
        }
        weight
    }
}
