//! The sums of the groups among a block's entries.
//!
//! The threads form *teams*, with a thread for each slot of the tile, and each team takes an equal
//! *run* of the entries. It finishes the groups that lie within its run. Its part of a group that began
//! earlier is its *head*, which it leaves in shared memory for the team in whose run that began.

use core::array::from_fn;

use bytemuck::Pod;
use cumat_device::operator::{Addend, Scalar};
use cumat_device::raw::intrinsics::{block_dim_x, sync_threads, thread_idx_x};

use super::slot::Slot;
use super::{AddParams, AddShared, NO_KEY, POSITION_BITS};
use crate::Vector;
use crate::number::{Accumulator, Number};
use crate::tiling::Tile;

/// One thread's work.
struct Run<'a, const V: usize, const VECTORS: bool> {
    p: &'a AddParams,
    shared: &'a AddShared,
    slot: Slot<V>,
    begin: u32,
    end: u32,
    /// The block's entries.
    len: u32,
    /// The entries of a whole run.
    stride: u32,
}

/// Adds the sum of each group among the `len` entries to its line, or leaves it as a partial sum.
///
/// # Safety
/// The whole block must make this call, after a barrier that follows the filling of the entries.
#[inline(always)]
pub(super) unsafe fn add<
    I: Number,
    T: Number<Sum = I::Sum>,
    const V: usize,
    const VECTORS: bool,
>(
    p: &AddParams,
    shared: &AddShared,
    tile: &Tile,
    len: u32,
) {
    let ((team, lane), (teams, _)) =
        (p.tiling.place(0), p.tiling.tile_slots().div_rem(block_dim_x()));
    let stride = len.div_ceil(teams.max(1));
    let begin = if lane < tile.slots { (team * stride).min(len) } else { len };
    let slot = Slot::new(tile.slot + u64::from(lane), p.tiling.slots(), p.items);
    let run =
        Run::<V, VECTORS> { p, shared, slot, begin, end: (begin + stride).min(len), len, stride };
    // SAFETY: keys are in range, and one thread finishes each slot of a group. The barrier separates
    // writing the heads from reading them.
    unsafe {
        let has_head = shared.is_within_a_group(begin);
        let rest = match size_of::<T>() != size_of::<T::Sum>() && p.reads_partials != 0 {
            true => run.sum::<T, T::Sum, 1>(has_head, |sum| sum),
            // Each item takes a register, so a batch of four such slots would not fit.
            false if !VECTORS && V == 8 => run.sum::<T, I, 2>(has_head, I::widen),
            false => run.sum::<T, I, 4>(has_head, I::widen),
        };
        sync_threads();
        if begin == run.end {
            return;
        }
        let goes_on = |key| key == shared.key_before(len + 1);
        let first_key = shared.key_before(begin + 1);
        if has_head & (team == 0) {
            let sums = run.with_heads([T::Sum::IDENTITY; V], first_key, 0);
            slot.store::<_, VECTORS>(&p.partials, 2 * tile.band, sums);
            if goes_on(first_key) {
                // The group fills the tile. A term that adds nothing keeps its partial sums adjacent.
                slot.store::<_, VECTORS>(&p.partials, 2 * tile.band + 1, [T::Sum::IDENTITY; V]);
            }
        }
        let key = shared.key_before(run.end);
        if shared.is_within_a_group(run.end) & !(has_head & (key == first_key)) {
            let sums = run.with_heads(rest, key, 1);
            match goes_on(key) {
                true => slot.store::<_, VECTORS>(&p.partials, 2 * tile.band + 1, sums),
                false => run.finish(key, run.old::<T>(key), sums),
            }
        }
    }
}

impl<const V: usize, const VECTORS: bool> Run<'_, V, VECTORS> {
    /// Goes through the run, whose source has items of type `S`, loading `BATCH` lines at once. Returns
    /// the sum of its last group, if that goes on.
    #[inline(always)]
    unsafe fn sum<T: Number, S: Pod, const BATCH: usize>(
        &self,
        mut is_in_head: bool,
        widen: impl Fn(S) -> T::Sum,
    ) -> [T::Sum; V] {
        let Self { p, shared, slot, end, .. } = *self;
        let (mut sums, mut first) = ([T::Sum::IDENTITY; V], self.begin);
        // SAFETY: entries are clamped to the run, and only those with a key have lines.
        unsafe {
            while first < end {
                let (mut terms, mut old) = ([[S::zeroed(); V]; BATCH], [[T::zeroed(); V]; BATCH]);
                let number = |i: usize| (first + i as u32).min(end - 1);
                let (mut exists, mut is_last) = ([false; BATCH], [false; BATCH]);
                for i in 0..BATCH {
                    let entry = shared.entries.load(number(i) + 1);
                    let key = entry >> POSITION_BITS;
                    let source = match p.short_len {
                        0 => shared.sources.load(number(i)),
                        _ => (entry as u16).into(),
                    };
                    exists[i] = (first + (i as u32) < end) & (key != NO_KEY);
                    is_last[i] = exists[i] & (key != shared.key_before(number(i) + 2));
                    if exists[i] {
                        terms[i] = slot.load::<S, VECTORS>(&p.src, source.into());
                    }
                    if is_last[i] {
                        old[i] = self.old(key);
                    }
                }
                for i in 0..BATCH {
                    if exists[i] {
                        let weight = shared.weights.cast().load(number(i) & p.weight_mask());
                        sums = from_fn(|j| sums[j].plus(widen(terms[i][j]).times(weight)));
                    }
                    if is_last[i] {
                        match is_in_head {
                            true => self.store_head(sums),
                            false => self.finish(shared.key_before(number(i) + 1), old[i], sums),
                        }
                        (sums, is_in_head) = ([T::Sum::IDENTITY; V], false);
                    }
                }
                first += BATCH as u32;
            }
            if is_in_head {
                self.store_head(sums);
            }
        }
        sums
    }

    /// What the sum for a key is added to.
    #[inline(always)]
    unsafe fn old<T: Number>(&self, key: u64) -> [T; V] {
        match self.p.overwrites {
            // SAFETY: the key is in range.
            0 => unsafe { self.slot.load::<T, VECTORS>(&self.p.dst, key) },
            _ => [T::zeroed(); V],
        }
    }

    #[inline(always)]
    unsafe fn finish<T: Number>(&self, key: u64, old: [T; V], sums: [T::Sum; V]) {
        let scale = Scalar::from_words(self.p.scale);
        let new = T::round_all(from_fn(|i| old[i].widen().plus(sums[i].times(scale))));
        // SAFETY: the key is in range, and this slot of its line is nobody else's.
        unsafe { self.slot.store::<T, VECTORS>(&self.p.dst, key, new) }
    }

    /// Adds the heads with this key to `sums`, in order, from `skipped` teams after this one.
    #[inline(always)]
    unsafe fn with_heads<S: Accumulator>(
        &self,
        mut sums: [S; V],
        key: u64,
        skipped: u32,
    ) -> [S; V] {
        // SAFETY: a run that begins within the group has left a head.
        unsafe {
            let is_in_group = |teams_on: u32| {
                let begin = self.begin + teams_on * self.stride;
                begin < self.len && self.shared.key_before(begin + 1) == key
            };
            // Most groups are short, so steps double on the way out, and halve on the way back.
            let (mut last, mut step) = (0, 1);
            while is_in_group(last + step) {
                (last, step) = (last + step, 2 * step);
            }
            while step > 1 {
                step /= 2;
                last += if is_in_group(last + step) { step } else { 0 };
            }
            for teams_on in skipped..last + 1 {
                let head = self
                    .load_head::<S>(thread_idx_x() + teams_on * self.p.tiling.tile_slots().get());
                sums = from_fn(|i| sums[i].plus(head[i]));
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn store_head<S: Pod>(&self, sums: [S; V]) {
        let (heads, thread) = (self.shared.heads, thread_idx_x());
        // SAFETY: each thread has room for one slot of sums, which are one item, one vector or two.
        unsafe {
            if V == 1 {
                return heads.cast().store(thread, sums[0]);
            }
            if size_of::<[S; V]>() == size_of::<Vector>() {
                return heads.store(thread, bytemuck::cast(sums));
            }
            let [low, high]: [Vector; 2] = bytemuck::cast(sums);
            heads.store(2 * thread, low);
            heads.store(2 * thread + 1, high);
        }
    }

    #[inline(always)]
    unsafe fn load_head<S: Pod>(&self, thread: u32) -> [S; V] {
        let heads = self.shared.heads;
        // SAFETY: that thread stored its head before the barrier.
        unsafe {
            if V == 1 {
                return [heads.cast().load(thread); V];
            }
            if size_of::<[S; V]>() == size_of::<Vector>() {
                return bytemuck::cast(heads.load(thread));
            }
            bytemuck::cast([heads.load(2 * thread), heads.load(2 * thread + 1)])
        }
    }
}
