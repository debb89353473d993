//! A team of lanes for each row, which takes its first keys one at a time.
//!
//! A group has a key for each lane, and each lane holds the lead of one group. The team finds the first
//! lead, takes that key out of its group, and finds the group's next lead.

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::{Min, Unsigned};
use cumat_device::raw::intrinsics::{block_dim_x, index_1d, opaque, sync_warp};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{Team, lane_id, shuffle, warp_id};
use cumat_device::{Params, WARP};

use super::{Key, Results, Row, Source};
use crate::element::kernel_tables;

/// From one group to the next in shared memory. Being odd, it spreads both a group's keys and a key of
/// each group over the banks.
const PITCH: u32 = WARP + 1;

/// Parameters of `top_k_short`, whose grid covers the rows with teams, in whole warps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ShortParams {
    /// The rows.
    pub src: Source,
    /// Their first keys.
    pub dst: Results,
    /// A team has two to this power lanes, and at most a warp.
    pub team_bits: u32,
    /// Groups in a row: at most one for each lane of a team.
    pub groups: u32,
}

kernel_tables! { ShortParams, K in [2 4 8]:
    top_k_short = top_k::<K>, registers = if size_of::<K>() == 8 { 56 } else { 40 };
}

/// The shared memory of a block, for keys of this many bytes.
pub const fn shared_bytes(key_bytes: u64, threads: u32, groups: u32) -> u32 {
    let mut layout = SharedLayout::new();
    match key_bytes {
        8 => _ = tiles::<u64>(&mut layout, threads, groups),
        _ => _ = tiles::<u32>(&mut layout, threads, groups),
    }
    layout.bytes()
}

/// For each warp, and then for each group, an ordinal for each lane.
#[inline(always)]
const fn tiles<O: Pod>(layout: &mut SharedLayout, threads: u32, groups: u32) -> SharedSlice<O> {
    layout.slice(threads / WARP * groups * PITCH)
}

#[inline(always)]
unsafe fn top_k<K: Key>(p: Params<ShortParams>) {
    let (team, k) = (Team::new(1 << p.team_bits), p.dst.k as u32);
    let number = index_1d() >> p.team_bits;
    // Spare teams repeat the last row, to keep their warp whole.
    let row = p.src.row(number.min(p.src.rows - 1));
    let tile = tiles(&mut SharedLayout::new(), block_dim_x(), p.groups);
    let tile = tile.skip(warp_id() * p.groups * PITCH);
    // SAFETY: the loops are the same throughout the warp. A row has at least `k` keys, and each of its
    // ranks belongs to one lane.
    unsafe {
        let mut queue = Queue::new::<K>(&row, team, tile);
        let mut first_rank = 0;
        while first_rank < k {
            let (ranks, mut position) = ((k - first_rank).min(team.lanes), 0);
            let mut member = 0;
            while member < ranks {
                let next = queue.pop();
                position = if member == team.member { next } else { position };
                member = opaque(member + 1);
            }
            if (team.member < ranks) & (number < p.src.rows) {
                p.dst.write::<K>(&row, number, (first_rank + team.member).into(), position.into());
            }
            first_rank += team.lanes;
        }
    }
}

/// The keys of a row that have not been taken, as one lane sees them. The whole warp makes each call.
struct Queue<O> {
    team: Team,
    tile: SharedSlice<O>,
    /// A bit for each key that is left in this lane's group.
    left: u32,
    /// The least of their ordinals, or all ones.
    lead: O,
}

impl<O: Unsigned> Queue<O> {
    #[inline(always)]
    unsafe fn new<K: Key<Ordinal = O>>(row: &Row, team: Team, tile: SharedSlice<O>) -> Self {
        /// Keys that a lane loads together.
        const BATCH: usize = 8;

        let len = row.len as u32;
        let (mut first, mut slots) = (0, tile.skip(lane_id()));
        while first < len {
            let start = |i: usize| first + i as u32 * team.lanes;
            // SAFETY: the row's keys are `K`s.
            let keys: [K; BATCH] = unsafe { row.keys(first + team.member, team.lanes) };
            for i in 0..BATCH {
                if start(i) < len {
                    // SAFETY: the group exists, and this slot of it is this lane's.
                    unsafe { slots.store(i as u32 * PITCH, keys[i].ordinal(&row.order)) };
                }
            }
            (first, slots) = (start(BATCH), slots.skip(BATCH as u32 * PITCH));
        }
        let keys = len.saturating_sub(team.member * team.lanes).min(team.lanes);
        let group = tile.skip(team.member * PITCH + team.first_lane);
        // SAFETY: all lanes are here, and have written their slots before the barrier.
        let lead = unsafe {
            sync_warp();
            group.fold(keys, Min)
        };
        Self { team, tile, left: !u32::MAX.unbounded_shl(keys), lead }
    }

    /// Takes the first key, of which there must be one, and returns its position.
    #[inline(always)]
    unsafe fn pop(&mut self) -> u32 {
        let team = self.team;
        // SAFETY: all lanes are here. A key is left, so both votes have a winner within the team.
        unsafe {
            let first = team.min(self.lead);
            let group = team.first((self.lead == first) & (self.left != 0));
            let is_left = shuffle(self.left, team.first_lane + group) >> team.member & 1 != 0;
            let ordinal = self.tile.load(group * PITCH + lane_id());
            let key = team.first(is_left & (ordinal == first));
            let next = team.min(if is_left & (team.member != key) { ordinal } else { O::MAX });
            if team.member == group {
                (self.left, self.lead) = (self.left & !(1 << key), next);
            }
            group * team.lanes + key
        }
    }
}
