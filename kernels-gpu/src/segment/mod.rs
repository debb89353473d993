//! Sums of groups of lines, in a fixed order, for a pooled gather.
//!
//! A list of *members* names source lines, and a *group* is a range of positions in that list. A
//! thread sums one slot of one group, so nothing is atomic. If that makes too few threads to fill the
//! GPU, several warps take turns at a group's terms, and the sums of these *parts* meet in shared memory.
//!
//! A long group would keep its threads busy while the rest of the GPU idles. So a tree of *windows*
//! is summed first, a launch for each level. A window of level 1 is `fan` aligned positions, and one
//! of each higher level `fan` windows; only those that lie within a group are summed. A group then
//! takes the largest windows that it holds, and under `2 * fan` terms of each lower level.
//!
//! A slot is 16 bytes of the source's items. In `sum_vectors_T` they are adjacent and aligned. In `sum_items_T`
//! they are a line's worth of slots apart, so that neighbouring threads still read neighbours.

mod mark;
mod parts;
mod reach;
mod slot;

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::operator::Addend;
use cumat_device::raw::intrinsics::{block_idx_x, load, thread_idx_x};
use cumat_device::raw::warp::lane_id;
pub use mark::{MarkParams, mark_members};
pub use parts::parts_shared_bytes;
use parts::{join_parts, own_batches};
pub use reach::window_reach;
use slot::Slot;
pub(crate) use slot::{load_sums, store_sums};

use crate::Vector;
use crate::check::Checks;
use crate::element::kernel_tables;
use crate::index::Index;
use crate::lines::Lines;
use crate::number::{Accumulator, Number};
use crate::tiling::Tiling;

/// Terms that a thread loads at once.
const TERMS: usize = 4;

/// Parameters of the sum kernels. A block has a thread for each slot of its tile, in each part.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SumParams {
    /// The lines that are summed.
    pub src: Lines,
    /// The lines that get the sums.
    pub dst: Lines,
    /// Items in a line.
    pub items: u64,
    /// A line for each group, or for each window of `level`.
    pub tiling: Tiling,
    /// The source line at each position. One out of range is left out.
    pub members: Index,
    /// How many positions there are.
    pub len: u64,
    /// A sum for each position, which multiplies its line, or address zero.
    pub weights: Lines,
    /// The first position of each group.
    pub begins: Index,
    /// The position after its last.
    pub ends: Index,
    /// For [`SumParams::MEAN`]: at each position and at the end, how many earlier positions count.
    pub counted: Index,
    /// How many groups there are.
    pub groups: u64,
    /// The sums of all windows, level after level. Each is a line of slots.
    pub windows: u64,
    /// The results of [`window_reach`], or zero if each window is to search for its group.
    pub reach: u64,
    /// The base-2 logarithm of `fan`.
    pub fan_log2: u32,
    /// That of the parts. If there are several, a tile has at most a warp's worth of slots.
    pub parts_log2: u32,
    /// How many levels of windows there are.
    pub levels: u32,
    /// The level to sum, or zero for the groups.
    pub level: u16,
    /// One of the constants of this type.
    pub method: u16,
    /// Lists that are checked first.
    pub checks: Checks,
}

impl SumParams {
    /// Groups ascend, and are cut at the last position. Each one's sum overwrites its line.
    pub const SUM: u16 = 0;
    /// The same, divided by how many of the group's positions count.
    pub const MEAN: u16 = 1;
}

/// Whether `len` terms are summed by way of the next level's windows. So the order of a group's sum follows
/// from its own range, and not from what the host knows of the longest.
#[inline(always)]
pub fn uses_windows(len: u64, fan_log2: u32) -> bool {
    len >> fan_log2 >= 2
}

/// Items in a slot.
const fn slot_items<T>() -> usize {
    size_of::<Vector>() / size_of::<T>()
}

kernel_tables! { SumParams, T in summed:
    sum_vectors = sum::<T, T, { slot_items::<T>() }, true>,
        registers = match size_of::<T>() { 2 => 88, 4 => 64, _ => 80 };
    sum_items = sum::<T, T, { slot_items::<T>() }, false>,
        registers = if size_of::<T>() == 4 { 96 } else { 128 };
}

/// The kernels whose sums are `f32`s, and wider than their items.
pub mod widening {
    use super::*;

    kernel_tables! { SumParams, T in halves as "_f32":
        sum_vectors = sum::<T, f32, { slot_items::<T>() }, true>, registers = 88;
        sum_items = sum::<T, f32, { slot_items::<T>() }, false>, registers = 128;
    }
}

#[inline(always)]
unsafe fn sum<T: Number, O: Number<Sum = T::Sum>, const V: usize, const VECTORS: bool>(
    p: Params<SumParams>,
) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let thread = if p.parts_log2 == 0 { thread_idx_x() } else { lane_id() };
    let (tile, place) =
        (p.tiling.tile(block_idx_x().into()), p.tiling.tile_slots().div_rem(thread));
    let (line, level) = (tile.line + u64::from(place.0), u32::from(p.level));
    let slot = p.slot::<V, VECTORS>(tile.slot + u64::from(place.1));
    // SAFETY: the launch contract. A thread has terms only if its line and its slot exist. All threads of a
    // block that has parts join them, and then each group has a line of its own.
    unsafe {
        let range = if tile.contains(place) { p.terms_of(line) } else { None };
        let levels = if level == 0 { (0, p.levels) } else { (level - 1, level - 1) };
        let mut sums = p.total::<T, V, VECTORS>(slot, range.unwrap_or((0, 0)), levels);
        if p.parts_log2 != 0 {
            sums = join_parts(sums);
        }
        let Some(range) = range.filter(|_| thread == thread_idx_x()) else { return };

        if level != 0 {
            return store_sums(p.window::<T::Sum, V>(level, line, slot.number), sums);
        }
        let sums = match p.method {
            SumParams::MEAN => {
                let [before, through] = p.counted.lookup([range.0, range.1]);
                sums.map(|sum| sum.over(through - before))
            }
            _ => sums,
        };
        // Adding to zero makes the sum of no terms positive.
        let new = O::round_all(sums.map(|sum| T::zeroed().widen().plus(sum)));
        slot.store(p.dst.at(line, 0), p.dst.item_stride, new);
    }
}

/// Terms `begin..end` of one level, but for `hole` of them from `split`.
#[derive(Clone, Copy)]
struct Terms {
    begin: u64,
    split: u32,
    hole: u64,
    count: u32,
}

impl Terms {
    /// The next few, clamped to the last.
    #[inline(always)]
    fn batch(&self, first: u32) -> [u64; TERMS] {
        from_fn(|i| {
            let term = (first + i as u32).min(self.count - 1);
            self.begin + u64::from(term) + if term < self.split { 0 } else { self.hole }
        })
    }
}

impl SumParams {
    #[inline(always)]
    fn slot<const V: usize, const VECTORS: bool>(&self, slot: u64) -> Slot<V, VECTORS> {
        Slot { number: slot, slots: self.tiling.slots(), items: self.items }
    }

    /// The positions of a group, or the terms of a window if it is to be summed.
    #[inline(always)]
    unsafe fn terms_of(&self, line: u64) -> Option<(u64, u64)> {
        let shift = u32::from(self.level) * self.fan_log2;
        // SAFETY: the level has this line.
        unsafe {
            if self.level == 0 {
                let ([begin], [end]) = (self.begins.lookup([line]), self.ends.lookup([line]));
                return Some((begin.min(self.len), end.min(self.len)));
            }
            self.is_within_a_group(line << shift, (line + 1) << shift)
                .then_some((line << self.fan_log2, (line + 1) << self.fan_log2))
        }
    }

    #[inline(always)]
    unsafe fn is_within_a_group(&self, begin: u64, end: u64) -> bool {
        // SAFETY: the positions exist, and the first begins a window of level 1.
        unsafe {
            match self.reach {
                0 => self.end_of_group_at(begin) >= end,
                reach => load::<u64>(reach + 8 * (begin >> self.fan_log2)) >= end,
            }
        }
    }

    /// The address of a slot of a window.
    #[inline(always)]
    fn window<S, const V: usize>(&self, level: u32, mut number: u64, slot: u64) -> u64 {
        for below in 1..level {
            number += self.len >> (below * self.fan_log2);
        }
        self.windows + (number * self.tiling.slots() + slot) * size_of::<[S; V]>() as u64
    }

    /// Sums terms `begin..end` of `level`, by way of windows up to level `top`.
    #[inline(always)]
    unsafe fn total<T: Number, const V: usize, const VECTORS: bool>(
        &self,
        slot: Slot<V, VECTORS>,
        (mut begin, mut end): (u64, u64),
        (mut level, top): (u32, u32),
    ) -> [T::Sum; V] {
        let mut sums = [T::Sum::IDENTITY; V];
        while begin < end {
            let fan = self.fan_log2;
            let (first, last) = ((begin + (1 << fan) - 1) >> fan, end >> fan);
            let has_windows = (level < top) & uses_windows(end - begin, fan);
            let windows = if has_windows { last - first } else { 0 };
            let (split, hole) = (((first << fan) - begin) as u32, windows << fan);
            let terms = Terms { begin, split, hole, count: (end - begin - hole) as u32 };
            // SAFETY: the terms are in the group, so any that are windows have been summed.
            unsafe {
                match level {
                    0 => self.add_lines::<T, V, VECTORS>(&mut sums, slot, terms),
                    _ => self.add_windows(&mut sums, level, slot.number, terms),
                }
            }
            (begin, end, level) = (first, first + windows, level + 1);
        }
        sums
    }

    #[inline(always)]
    unsafe fn add_lines<T: Number, const V: usize, const VECTORS: bool>(
        &self,
        sums: &mut [T::Sum; V],
        slot: Slot<V, VECTORS>,
        terms: Terms,
    ) {
        let ((mut first, step), mut members) =
            (own_batches(TERMS as u32, self.parts_log2), [0; TERMS]);
        // Members are loaded a turn ahead where there are registers for it, so that a turn waits for
        // memory only once.
        let is_ahead = !VECTORS || size_of::<T>() != 4;
        if is_ahead && terms.count > 0 {
            // SAFETY: the positions exist.
            members = unsafe { self.members.lookup(terms.batch(first)) };
        }
        while first < terms.count {
            let positions = terms.batch(first);
            // SAFETY: the positions exist, and their members are checked.
            unsafe {
                let next = terms.batch(first + if is_ahead { step } else { 0 });
                let before = core::mem::replace(&mut members, self.members.lookup(next));
                let members = if is_ahead { before } else { members };
                let is_term: [_; TERMS] = from_fn(|i| {
                    (first + (i as u32) < terms.count) & (members[i] < self.members.limit)
                });
                let weights = match self.weights.address {
                    0 => [T::Sum::ONE; TERMS],
                    _ => positions.map(|position| load(self.weights.at(0, position))),
                };
                let mut lines = [[T::zeroed(); V]; TERMS];
                for i in 0..TERMS {
                    if is_term[i] {
                        lines[i] = slot.load(self.src.at(members[i], 0), self.src.item_stride);
                    }
                }
                // With a branch here too, the first sum may be made before the other loads are issued.
                for i in 0..TERMS {
                    let weight = if is_term[i] { weights[i] } else { T::Sum::ONE };
                    *sums = from_fn(|j| sums[j].plus(lines[i][j].widen().times(weight)));
                }
            }
            first += step;
        }
    }

    #[inline(always)]
    unsafe fn add_windows<S: Accumulator, const V: usize>(
        &self,
        sums: &mut [S; V],
        level: u32,
        slot: u64,
        terms: Terms,
    ) {
        let origin = self.window::<S, V>(level, 0, slot);
        let stride = self.tiling.slots() * size_of::<[S; V]>() as u64;
        let (mut first, step) = own_batches(TERMS as u32, self.parts_log2);
        while first < terms.count {
            // SAFETY: the caller vouches for the windows.
            let windows: [[S; V]; TERMS] =
                terms.batch(first).map(|window| unsafe { load_sums(origin + window * stride) });
            for i in 0..TERMS {
                if first + (i as u32) < terms.count {
                    *sums = from_fn(|j| sums[j].plus(windows[i][j]));
                }
            }
            first += step;
        }
    }
}
