//! Listing, for each position of a result, where its value comes from.
//!
//! A warp takes a run of consecutive positions, whatever bags they are in, so no length of bag is slow.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, opaque};
use cumat_device::raw::warp::lane_id;
use cumat_device::{Params, WARP};

use super::rank::{ranks_between, ranks_of_ends};
use super::{NONE, Offsets};
use crate::check::{Checks, Note, for_own};
use crate::element::kernels;
use crate::index::{Index, store_integer};

/// Positions that a thread takes in a turn. Eight do not fit its registers.
pub const POSITIONS_PER_THREAD: usize = 4;

/// Parameters of both kernels, whose blocks are whole warps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PositionsParams {
    /// One of the constants of this type.
    pub method: u32,
    /// The turns of each thread, which is one for [`padded_positions`].
    pub turns: u32,
    /// Receives an entry for each position. One that would be out of range is -1.
    pub dst: Index,
    /// The bags of the result, and its length. For [`PositionsParams::PAD`], only that.
    pub result: Offsets,
    /// The bags of the source, if it is ragged.
    pub source: Offsets,
    /// For [`PositionsParams::PICKED`]: the source bag of each bag of the result.
    pub picks: Index,
    /// The positions that each bag has on the side that is padded.
    pub width: Divisor,
    /// The same, where it may be zero.
    pub longest: u64,
    /// Receives the first bag on the other side that is longer than that, and its length.
    pub too_long: Note,
    /// Lists that are checked first.
    pub checks: Checks,
}

impl PositionsParams {
    /// Each position gets the number of its bag.
    pub const BAG: u32 = 0;
    /// The result is some of the source's bags.
    pub const PICKED: u32 = 1;
    /// The source is padded.
    pub const UNPAD: u32 = 2;
    /// The result is padded. This is for [`padded_positions`], and the rest for [`ragged_positions`].
    pub const PAD: u32 = 3;

    /// The positions of this thread in a turn. Those past the end of the result are not stored.
    #[inline(always)]
    fn own_positions<const N: usize>(&self, turn: u32) -> [u64; N] {
        let lane = u64::from(lane_id());
        let earlier = (index_1d() - lane) * u64::from(self.turns) + u64::from(turn * WARP);
        let first = earlier * N as u64 + lane;
        from_fn(|i| first + u64::from(i as u32 * WARP))
    }

    /// Reports the first of `bags` that does not fit the padded side.
    #[inline(always)]
    unsafe fn check_lengths(&self, bags: &Offsets) {
        let count = if self.too_long.is_wanted() { bags.bags } else { 0 };
        // SAFETY: the launch contract; the bag exists.
        for_own(
            index_1d(),
            count,
            #[inline(always)]
            |bag| unsafe {
                let len = bags.bag(bag).1;
                if len > self.longest {
                    self.too_long.report(bag, len);
                }
                len <= self.longest
            },
        );
    }

    #[inline(always)]
    unsafe fn store<const N: usize>(&self, positions: [u64; N], entries: [u64; N]) {
        let Index { address, stride, limit, width } = self.dst;
        for i in 0..N {
            if positions[i] < self.result.len {
                let entry = if entries[i] < limit { entries[i] } else { NONE };
                // SAFETY: the result has this position, and only this thread takes it.
                unsafe { store_integer(address + positions[i] * stride, width, entry) };
            }
        }
    }
}

kernels! { PositionsParams, registers = 64:
    ragged_positions = ragged::<POSITIONS_PER_THREAD>,
    padded_positions = padded::<POSITIONS_PER_THREAD>,
}

#[inline(always)]
unsafe fn ragged<const N: usize>(p: Params<PositionsParams>) {
    // SAFETY: the launch contract.
    unsafe {
        p.checks.run();
        p.check_lengths(&p.result);
    }
    let (lowest, highest) = (p.own_positions::<N>(0)[0], p.own_positions::<N>(p.turns - 1)[N - 1]);
    // SAFETY: all lanes are here, and the search stays among the offsets.
    unsafe {
        let ends = ranks_of_ends(lowest + 1, highest + 1, p.result.bags + 1, |at| p.result.get(at));
        let mut turn = 0;
        while turn < p.turns {
            list(&p, p.own_positions::<N>(turn), ends);
            turn = opaque(turn + 1);
        }
    }
}

/// `ends` bound how many offsets each of the positions has passed.
#[inline(always)]
unsafe fn list<const N: usize>(p: &PositionsParams, positions: [u64; N], ends: (u64, u64)) {
    let result = p.result;
    // SAFETY: the launch contract. The search stays among the offsets, and there is a pick for each bag.
    unsafe {
        let passed = ranks_between(positions.map(|it| it + 1), ends, |at| result.get(at));
        // Before the first offset and from the last, this is not the number of a bag.
        let bags = passed.map(|passed| passed.wrapping_sub(1));
        let mut entries = bags;
        if (p.method != PositionsParams::BAG) & (result.bags > 0) {
            let clamped = bags.map(|bag| bag.min(result.bags - 1));
            let places: [u64; N] = from_fn(|i| positions[i].wrapping_sub(result.get(clamped[i])));
            let width = p.width.get();
            entries = match p.method {
                PositionsParams::PICKED => {
                    let picks = p.picks.lookup(clamped);
                    from_fn(|i| p.source.get(picks[i].min(p.source.bags)).wrapping_add(places[i]))
                }
                _ => from_fn(
                    |i| if places[i] < width { clamped[i] * width + places[i] } else { NONE },
                ),
            };
        }
        p.store(positions, from_fn(|i| if bags[i] < result.bags { entries[i] } else { NONE }));
    }
}

#[inline(always)]
unsafe fn padded<const N: usize>(p: Params<PositionsParams>) {
    // SAFETY: the launch contract.
    unsafe {
        p.checks.run();
        p.check_lengths(&p.source);
    }
    let positions = p.own_positions::<N>(0);
    let mut entries = [NONE; N];
    // SAFETY: the launch contract; `bag` takes any number.
    unsafe {
        for i in 0..N {
            let (bag, place) = p.width.div_rem(positions[i]);
            let (begin, len) = p.source.bag(bag);
            entries[i] = if place < len { begin + place } else { NONE };
        }
        p.store(positions, entries);
    }
}
