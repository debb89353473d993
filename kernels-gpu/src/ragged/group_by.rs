//! The results of a group-by, from its sorted keys.
//!
//! Thread `i` writes place `i` of the order, and searches the keys for offset `i`. So a long run of
//! empty groups is shared among as many threads.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, store};
use cumat_device::raw::warp::lane_id;

use super::NONE;
use super::rank::ranks;
use crate::check::Screen;
use crate::element::kernels;
use crate::index::{Index, store_integer};
use crate::lines::Lines;

/// Parameters of the kernel, which needs whole warps, with a thread for each key and for each offset.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct GroupByParams {
    /// The keys in ascending order. Those out of range come last.
    pub keys: Index,
    /// The position that each had.
    pub positions: Index,
    /// How many there are.
    pub len: u64,
    /// Receives those positions, or -1 for a key out of range. Its limit is ignored.
    pub order: Index,
    /// Receives each key's place in the order, or -1. Its items are as wide as the order's.
    pub inverse: Lines,
    /// Items in a line of the inverse.
    pub line_items: Divisor,
    /// Receives `groups + 1` dense `u64`s.
    pub offsets: u64,
    /// How many groups there are.
    pub groups: u64,
    /// The keys before the sort, which has changed those out of range.
    pub unsorted: Index,
    /// What becomes of a key out of range.
    pub screen: Screen,
}

kernels! { GroupByParams, registers = 32:
    group_by_finish = finish,
}

#[inline(always)]
unsafe fn finish(p: Params<GroupByParams>) {
    let (number, limit) = (index_1d(), p.keys.limit);
    // SAFETY: the launch contract. The sort has listed each position under `len` once. Whole warps
    // search, and stay among the keys.
    unsafe {
        if number < p.len {
            let ([key], [position]) = (p.keys.lookup([number]), p.positions.lookup([number]));
            let (entry, place) = if key < limit { (position, number) } else { (NONE, NONE) };
            let (line, item) = p.line_items.div_rem(position);
            store_integer(p.order.address + number * p.order.stride, p.order.width, entry);
            store_integer(p.inverse.at(line, item), p.order.width, place);
            if (key >= limit) & p.screen.note.is_wanted() {
                p.screen.reject(position, p.unsorted.lookup([position])[0]);
            }
        }
        if number - u64::from(lane_id()) <= p.groups {
            let [offset] = ranks([number.min(limit)], p.len, |at| p.keys.lookup([at])[0]);
            if number <= p.groups {
                store(p.offsets + 8 * number, offset);
            }
        }
    }
}
