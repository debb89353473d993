//! Finds where a running mass passes a random share of its total: a block narrows a list to one part,
//! and a warp picks within that.

use cumat_device::WARP;
use cumat_device::raw::intrinsics::{block_dim_x, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{Team, lane_id, shuffle, warp_id};

use super::PIECE;
use super::rules::part_of;
use super::sums::BusySums;

/// The tokens that equal a cut's last logit, of which only the first are kept.
#[derive(Clone, Copy)]
pub(super) struct Ties {
    pub kept: u32,
    /// The mass of each.
    pub mass: u64,
}

/// The first of a few parts, in one of which the share is passed.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub part: u32,
    /// What the earlier parts have left of the share.
    pub rest: u64,
    /// What they have left of the ties that are kept.
    pub ties: u32,
}

/// Shared memory for one search.
#[derive(Clone, Copy)]
pub(super) struct BlockLocate {
    ties: BusySums<u32>,
    masses: BusySums<u64>,
    rest: SharedSlice<u64>,
    /// The first part of the run that has the spot, its length, and the ties that are left.
    run: SharedSlice<[u32; 4]>,
}

impl BlockLocate {
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout) -> Self {
        Self {
            ties: BusySums::new(layout),
            masses: BusySums::new(layout),
            rest: layout.slice(1),
            run: layout.slice(1),
        }
    }

    /// Narrows the parts to at most `few`. `measure` gives a part's mass without its ties, and their number.
    /// So many adjacent `lanes` each measure a share of the same part. Some part has a mass that is kept, and the
    /// whole block makes this call.
    #[inline(always)]
    pub unsafe fn locate(
        self,
        (mut parts, few): (u32, u32),
        lanes: u32,
        mut share: u64,
        ties: Ties,
        measure: impl Fn(u32) -> (u64, u32),
    ) -> Spot {
        let mut spot = Spot { part: 0, rest: 0, ties: ties.kept };
        loop {
            // Each team sums a run of parts, and the next turn divides one run.
            let teams = block_dim_x() / lanes;
            let run = (parts + teams - 1) >> teams.trailing_zeros();
            // A division would cost more than the warps that this count includes needlessly.
            let busy = (((parts - 1) >> (run | 1).ilog2()) + 1).min(teams) * lanes;
            let skipped = (thread_idx_x() / lanes * run).min(parts);
            let (first, len) = (spot.part + skipped, run.min(parts - skipped));
            let (mut mass, mut own_ties, mut ties_left) = (0, 0, 0);
            for part in first..first + len {
                let (part_mass, part_ties) = measure(part);
                (mass, own_ties) = (mass + part_mass, own_ties + part_ties);
            }
            // SAFETY: all threads take each turn. The rest is under the total, so exactly one thread has it,
            // and barriers separate that thread's writes from the reads on both sides.
            unsafe {
                if ties.mass != 0 {
                    ties_left = spot.ties.saturating_sub(self.ties.sums(own_ties, busy).0);
                    mass += u64::from(own_ties.min(ties_left)) * ties.mass;
                }
                let (before, total) = self.masses.sums(mass, busy);
                let rest = spot.rest + part_of(total, core::mem::take(&mut share));
                let has_spot = (before..before + mass).contains(&rest);
                let (before, ties_left) = match lanes {
                    1 => (before, ties_left),
                    _ => {
                        let first = Team::new(lanes).first_lane;
                        (shuffle(before, first), shuffle(ties_left, first))
                    }
                };
                if has_spot {
                    self.rest.store(0, rest - before);
                    self.run.store(0, [first, len, ties_left, 0]);
                }
                sync_threads();
                [spot.part, parts, spot.ties, _] = self.run.load(0);
                spot.rest = self.rest.load(0);
            }
            if parts <= few {
                return spot;
            }
        }
    }

    /// The group of a row whose pieces and groups have these masses. A piece with a mass holds a group that
    /// has one. The whole block makes this call, and only its first warp gets the group.
    #[inline(always)]
    pub unsafe fn descend(
        self,
        (pieces, share): (u32, u64),
        piece_mass: impl Fn(u32) -> u64,
        group_mass: impl Fn(u32) -> u64,
    ) -> Spot {
        // SAFETY: the whole block searches, and then whole warps go on.
        unsafe {
            let spot = self.locate(
                (pieces, 1),
                1,
                share,
                Ties { kept: 0, mass: 0 },
                #[inline(always)]
                |piece| (piece_mass(piece), 0),
            );
            if warp_id() != 0 {
                return spot;
            }
            let first = spot.part * PIECE as u32;
            let mass = group_mass(first + lane_id() % PIECE as u32);
            let (group, rest) =
                pick_lane(if lane_id() < PIECE as u32 { mass } else { 0 }, spot.rest);
            Spot { part: first + group, rest, ..spot }
        }
    }
}

/// The lane at which the running mass passes `rest`, and what earlier lanes leave of that. If rounding
/// has put it past their total, it is the last lane with a mass. The whole warp makes this call, and some
/// lane has a mass.
#[inline(always)]
pub(super) unsafe fn pick_lane(mass: u64, rest: u64) -> (u32, u64) {
    // SAFETY: all lanes are here.
    unsafe { pick_summed_lane(mass, Team::new(WARP).sums(mass), rest) }
}

/// The same, given the warp's [sums](Team::sums) of the masses.
#[inline(always)]
pub(super) unsafe fn pick_summed_lane(
    mass: u64,
    (before, total): (u64, u64),
    rest: u64,
) -> (u32, u64) {
    let rest = rest.min(total - 1);
    // SAFETY: all lanes are here, and the last one's running mass is the total.
    unsafe {
        let lane = Team::new(WARP).first(rest < before + mass);
        (lane, rest - shuffle(before, lane))
    }
}
