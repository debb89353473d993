//! A whole group-by of a short list, in one launch and with no sort.
//!
//! Each key and each offset has a warp, which reads all the keys and counts those that come first.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Add;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, store};
use cumat_device::raw::warp::{self, lane_id};
use cumat_device::{Params, WARP};

use super::NONE;
use crate::check::Screen;
use crate::element::kernels;
use crate::index::{Index, store_integer};
use crate::lines::Lines;

/// Keys that a lane loads at once.
const BATCH: usize = 8;

/// Keys that a warp loads at once. A shorter list takes it as long.
pub const SHORT_GROUP_BY_BATCH: u32 = BATCH as u32 * WARP;

/// Parameters of the kernel, which needs a warp for each key and for each offset: under 2^31 in all.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ShortGroupByParams {
    /// The keys. Their limit is the number of groups.
    pub keys: Index,
    /// How many there are, which is not zero.
    pub len: u64,
    /// Receives the position at each place, or -1 for a key out of range. Its limit is ignored.
    pub order: Index,
    /// Receives each key's place in the order, or -1. Its items are as wide as the order's.
    pub inverse: Lines,
    /// Items in a line of the inverse.
    pub line_items: Divisor,
    /// Receives a dense `u64` for each group, and one more.
    pub offsets: u64,
    /// What becomes of a key out of range.
    pub screen: Screen,
}

kernels! { ShortGroupByParams, registers = 48:
    group_by_short = count_earlier_keys,
}

#[inline(always)]
unsafe fn count_earlier_keys(p: Params<ShortGroupByParams>) {
    let (number, limit, len) = (index_1d() / u64::from(WARP), p.keys.limit, p.len as u32);
    if number > p.len + limit {
        return;
    }
    let is_key = number < p.len;
    // Keys out of range all count as the limit, so they come last, and still get distinct places.
    let ordinal = |key: u64, position: u32| key.min(limit) << 32 | u64::from(position);
    // SAFETY: whole warps get here, and `entries` stays among the keys. The places of the keys are a
    // permutation, so each result has one writer.
    unsafe {
        let [key] = p.keys.entries(0, len, [number as u32]);
        let own = if is_key { ordinal(key, number as u32) } else { ordinal(number - p.len, 0) };
        let (mut earlier, mut first) = (0u32, 0);
        while first < len {
            let positions: [_; BATCH] = from_fn(|i| first + i as u32 * WARP + lane_id());
            let keys = p.keys.entries(0, len, positions);
            for i in 0..BATCH {
                earlier += u32::from((positions[i] < len) & (ordinal(keys[i], positions[i]) < own));
            }
            first += SHORT_GROUP_BY_BATCH;
        }
        let place = u64::from(warp::reduce(earlier, Add));
        if lane_id() != 0 {
            return;
        }
        if !is_key {
            return store(p.offsets + 8 * (number - p.len), place);
        }
        let (entry, inverse) = if key < limit { (number, place) } else { (NONE, NONE) };
        let (line, item) = p.line_items.div_rem(number);
        store_integer(p.order.address + place * p.order.stride, p.order.width, entry);
        store_integer(p.inverse.at(line, item), p.order.width, inverse);
        if key >= limit {
            p.screen.reject(number, key);
        }
    }
}
