//! Cuts a line into groups of whole bags, each of which one block can sort.
//!
//! The line is cut into equal *windows*, and a warp takes the bags that begin in one. They are at most two groups:
//! all but the last bag, and the last, which joins the others if there is room. If it is too long even alone, it is
//! listed for the passes of a long sort instead.

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::{index_1d, load, store};
use cumat_device::raw::search::{bisect, by_team};
use cumat_device::raw::warp::{any, lane_id, shuffle};
use cumat_device::{Params, WARP};

use crate::check::Checks;
use crate::element::kernels;
use crate::ragged::Offsets;
use crate::sort::LongLines;

/// The most groups that begin in a window.
pub const WINDOW_GROUPS: u64 = 2;

/// Half of a warp searches for each end of its window.
const TEAM: u32 = WARP / 2;

/// Adjacent bags.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Group {
    /// The position of their first key.
    pub first: u64,
    /// How many keys they have, which may be none.
    pub len: u64,
    /// The numbers of the offsets that lie in their window begin here.
    pub first_offset: u64,
    /// How many those are.
    pub offsets: u64,
}

impl Group {
    /// One of those at `groups`, which an earlier launch has written.
    #[inline(always)]
    pub(super) unsafe fn load(groups: u64, number: u64) -> Self {
        let at = groups + number * size_of::<Self>() as u64;
        // SAFETY: the caller vouches for the group.
        unsafe { bytemuck::cast([load::<u64>(at), load(at + 8), load(at + 16), load(at + 24)]) }
    }

    #[inline(always)]
    unsafe fn store(self, groups: u64, number: u64) {
        let (at, words) =
            (groups + number * size_of::<Self>() as u64, bytemuck::cast::<_, [u64; 4]>(self));
        for i in 0..words.len() {
            // SAFETY: there is room for the group, which only this thread writes.
            unsafe { store(at + 8 * i as u64, words[i]) }
        }
    }
}

/// Parameters of the kernel, which has at least a warp for each window.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct GroupBagsParams {
    /// The bags.
    pub bags: Offsets,
    /// How many windows cover the line.
    pub windows: u64,
    /// Keys in each.
    pub window_len: u64,
    /// The most keys in a group: at least as many.
    pub room: u64,
    /// Receives each window's first [`Group`], and then each one's second.
    pub groups: u64,
    /// Receives the bags that are in no group. It has room for as many as fit in the line.
    pub long: LongLines,
    /// Lists that are checked first.
    pub checks: Checks,
}

kernels! { GroupBagsParams, registers = 40:
    group_bags = group,
}

#[inline(always)]
unsafe fn group(p: Params<GroupBagsParams>) {
    let (bags, window) = (&p.bags, index_1d() / u64::from(WARP));
    // SAFETY: the launch contract. The lanes stay together, and no number of an offset is above that of the bags.
    unsafe {
        p.checks.run();
        if any(window >= p.windows) {
            return;
        }
        let start = window * p.window_len;
        let end = bags.len.min(start + p.window_len);
        let goal = if lane_id() < TEAM { start } else { end };
        let before = by_team::<TEAM>(bags.bags + 1, |number| bags.get(number) < goal);
        // Where the bag of the key before `goal` begins and ends. Outside all bags, any place is an edge.
        let around = match (1..=bags.bags).contains(&before) {
            true => [bags.get(before - 1), bags.get(before).min(bags.len).max(goal)],
            false => [goal; 2],
        };
        let (first, [last, last_end]) = (shuffle(around[1], 0), shuffle(around, TEAM));
        let (first_offset, end_offset) = (shuffle(before, 0), shuffle(before, TEAM));
        let last = last.max(first).min(end);

        let (lens, is_long) = match (last_end.wrapping_sub(first), last_end - last) {
            _ if first >= end => ([0, 0], false),
            (all, _) if all <= p.room => ([all, 0], false),
            (_, alone) if alone <= p.room => ([last - first, alone], false),
            _ => ([last - first, 0], true),
        };
        if u64::from(lane_id()) < WINDOW_GROUPS {
            let (first, len) = if lane_id() == 0 { (first, lens[0]) } else { (last, lens[1]) };
            let group = Group {
                first,
                len,
                first_offset,
                offsets: end_offset.saturating_sub(first_offset),
            };
            group.store(p.groups, u64::from(lane_id()) * p.windows + window);
        }
        if any(is_long) {
            list_bag(&p, end_offset - 1);
        }
    }
}

/// One whole warp must make this call.
#[inline(always)]
unsafe fn list_bag(GroupBagsParams { bags, long, .. }: &GroupBagsParams, bag: u64) {
    // SAFETY: all lanes are here. Listed bags do not overlap, so there is room for this one.
    unsafe {
        let (begin, len) = bags.bag(bag);
        // The passes would leave their memory if bags overlapped, as those of offsets that go back can. Even
        // among those, a bisection's result ascends with its goal, so two bags that pass this test are apart.
        let ends = [begin + 1, begin + len];
        let [low, high] = bisect(0, bags.bags + 1, |i, number| bags.get(number) < ends[i]);
        if !any(!long.list.exists() | (low != bag) | (high != bag)) {
            long.add(begin, len);
        }
    }
}
