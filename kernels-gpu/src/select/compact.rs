//! Copies each row's first `k` keys, given its threshold. Equal keys keep their order, so that a stable sort
//! can finish the job.
//!
//! `top_k_tally` counts what each part of a row gives, a scan sums the tallies, and `top_k_place` copies.
//! After the sort, `top_k_positions` puts the keys' positions in the same order. Rows have under 2^32 keys.

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Add;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, load, store};
use cumat_device::raw::warp::{self, lane_id};
use cumat_device::{Params, WARP};

use super::threshold::Threshold;
use super::{Key, Results, Row, Source};
use crate::element::{kernel_tables, kernels};
use crate::index::store_integer;
use crate::lines::Lines;

/// Keys that a lane loads together.
const BATCH: usize = 8;

/// Parameters of `top_k_tally` and `top_k_place`, whose grids have a warp for each part of each row.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CompactParams {
    /// The rows.
    pub src: Source,
    /// Receives the keys, and their positions as `u32`s.
    pub dst: Results,
    /// Parts in a row. None is empty.
    pub row_parts: Divisor,
    /// Keys in a part but the last: at most 2^31.
    pub part_len: u64,
    /// A whole [`Threshold`] for each row.
    pub thresholds: u64,
    /// A `u64` for each part. Its low word counts keys ahead of the threshold, and its high word those
    /// at it: in the part for `top_k_tally`, and in the row's earlier parts for `top_k_place`.
    pub tallies: u64,
}

kernel_tables! { CompactParams, K in [2 4 8]:
    top_k_tally = tally::<K>, registers = 40;
    top_k_place = place::<K>, registers = 56;
}

/// The part that a warp takes.
struct Part {
    keys: Row,
    row: u64,
    /// The position of its first key.
    start: u64,
    threshold: Threshold,
    /// The address of its tally.
    tally: u64,
}

impl Part {
    #[inline(always)]
    unsafe fn own(p: &CompactParams) -> Option<Self> {
        let number = index_1d() / u64::from(WARP);
        let (row, part) = p.row_parts.div_rem(number);
        if row >= p.src.rows {
            return None;
        }
        // SAFETY: the row has a threshold, which nobody writes any more.
        let threshold = unsafe { load(p.thresholds + row * size_of::<Threshold>() as u64) };
        let (start, tally) = (part * p.part_len, p.tallies + number * size_of::<u64>() as u64);
        Some(Self { keys: p.src.row(row).part(start, p.part_len), row, start, threshold, tally })
    }

    /// Whether the key at `index` exists and is ahead of the threshold, and whether it is at it.
    #[inline(always)]
    fn compare<K: Key>(&self, index: u32, key: K) -> (bool, bool) {
        let (ordinal, threshold) =
            (self.keys.order.ordinal(key), K::truncate(self.threshold.ordinal));
        let exists = index < self.keys.len as u32;
        (exists & (ordinal < threshold), exists & (ordinal == threshold))
    }
}

#[inline(always)]
unsafe fn tally<K: Key>(p: Params<CompactParams>) {
    // SAFETY: the whole warp has this part, and one lane writes its tally.
    unsafe {
        let Some(part) = Part::own(&p) else { return };
        let (mut index, mut ahead, mut ties) = (lane_id(), 0, 0);
        while index < part.keys.len as u32 {
            let keys: [K; BATCH] = part.keys.keys(index, WARP);
            for i in 0..BATCH {
                let (is_ahead, is_tie) = part.compare(index, keys[i]);
                (ahead, ties) = (ahead + u32::from(is_ahead), ties + u32::from(is_tie));
                index += WARP;
            }
        }
        let tally = warp::reduce(u64::from(ties) << 32 | u64::from(ahead), Add);
        if lane_id() == 0 {
            store(part.tally, tally);
        }
    }
}

#[inline(always)]
unsafe fn place<K: Key>(p: Params<CompactParams>) {
    // SAFETY: the whole warp has this part, and takes the same branches up to the stores. The keys ahead
    // of the threshold and the first ties make `k`, and each has a slot of its own.
    unsafe {
        let Some(part) = Part::own(&p) else { return };
        let tally = load::<u64>(part.tally);
        // Only equal keys need stay in order, so the ties go after all the others.
        let (mut next_ahead, mut next_tie) =
            (tally as u32, (part.threshold.ahead + (tally >> 32)) as u32);
        let mut first = 0;
        while first < part.keys.len as u32 {
            let keys: [K; BATCH] = part.keys.keys(first + lane_id(), WARP);
            for i in 0..BATCH {
                let index = first + lane_id();
                let (is_ahead, is_tie) = part.compare(index, keys[i]);
                let (ahead, ties) = (warp::ballot(is_ahead), warp::ballot(is_tie));
                if ahead | ties != 0 {
                    let (next, peers) = if is_tie { (next_tie, ties) } else { (next_ahead, ahead) };
                    let slot = u64::from(next + warp::rank(peers));
                    if (is_ahead | is_tie) & (slot < p.dst.k) {
                        store(p.dst.values.at(part.row, slot), keys[i]);
                        store(p.dst.positions.at(part.row, slot), part.start as u32 + index);
                    }
                    next_ahead += ahead.count_ones();
                    next_tie += ties.count_ones();
                }
                first += WARP;
            }
        }
    }
}

/// Parameters of `top_k_positions`, whose grid has a thread for each result.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PositionParams {
    /// What `top_k_place` wrote: `k` `u32`s for each row.
    pub placed: Lines,
    /// The sort's order of each row of those, as `u32`s.
    pub order: Lines,
    /// Receives them in that order.
    pub dst: Lines,
    /// Bytes in each of its items: 4 or 8.
    pub position_bytes: u64,
    /// Results in a row.
    pub k: Divisor,
    /// How many rows there are.
    pub rows: u64,
}

kernels! { PositionParams, registers = 32:
    top_k_positions = positions,
}

#[inline(always)]
unsafe fn positions(p: Params<PositionParams>) {
    let (row, rank) = p.k.div_rem(index_1d());
    if row < p.rows {
        // SAFETY: the order of a row is a permutation of `0..k`, and this result is this thread's.
        unsafe {
            let slot = load::<u32>(p.order.at(row, rank));
            let position = load::<u32>(p.placed.at(row, slot.into()));
            store_integer(p.dst.at(row, rank), p.position_bytes, position.into());
        }
    }
}
