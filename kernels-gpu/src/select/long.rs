//! A block for each row: it selects groups by their leads, and then keys from those groups.

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::block::{BlockSelect, Ordinal, Selected, sort_distinct};
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::warp_id;
use cumat_device::{Params, WARP};

use super::leads::Groups;
use super::{Key, Results, Row, Source};
use crate::element::kernel_tables;

/// Parameters of `top_k_long`, whose grid has a block for each row.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct LongParams {
    /// The rows.
    pub src: Source,
    /// Their first keys.
    pub dst: Results,
    /// How to find them.
    pub search: LeadSearch,
}

/// How a block selects from its row.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct LeadSearch {
    /// What `top_k_leads` has written, row after row, or zero if each block finds its own leads.
    pub leads: u64,
    /// For each row, the `k` groups with the first of those leads, in order and as `u32`s. Or zero, if
    /// each block chooses its own groups.
    pub ranked: u64,
    /// Enough groups for any row, each of which has at least `k`. Or zero, to select straight from a
    /// row that one group holds.
    pub groups: u32,
    /// As for `top_k_leads`.
    pub group_bits: u32,
    /// The groups or keys that can be selected: at least `k`. Chosen groups have at most 2^31 keys.
    pub capacity: u32,
    /// Threads in the block: a power of two.
    pub threads: u32,
}

kernel_tables! { LongParams, K in [2 4 8]:
    top_k_long = top_k::<K>, registers = if size_of::<K>() == 8 { 96 } else { 64 };
}

/// The shared memory of a block, for keys of this many bytes.
pub const fn shared_bytes(key_bytes: u64, search: &LeadSearch) -> u32 {
    let mut layout = SharedLayout::new();
    match key_bytes {
        8 => _ = RowSelect::<u64>::new(&mut layout, search),
        _ => _ = RowSelect::<u32>::new(&mut layout, search),
    }
    layout.bytes()
}

#[inline(always)]
unsafe fn top_k<K: Key>(p: Params<LongParams>) {
    let (number, k) = (u64::from(block_idx_x()), p.dst.k as u32);
    let (row, select) = (p.src.row(number), RowSelect::new(&mut SharedLayout::new(), &p.search));
    // SAFETY: the whole block has this row, and each rank belongs to one thread.
    unsafe {
        let groups = select.rank::<K>(row, number, k);
        let mut rank = thread_idx_x();
        while rank < k {
            let position = select.position(&groups, select.block.get(rank).1);
            p.dst.write::<K>(&row, number, rank.into(), position);
            rank += block_dim_x();
        }
    }
}

/// Shared memory in which a block ranks the first keys of a row.
#[derive(Clone, Copy)]
struct RowSelect<O: Ordinal> {
    search: LeadSearch,
    block: BlockSelect<O>,
    /// Unless they are in global memory.
    leads: SharedSlice<O>,
    /// The groups to look in. They ascend, so that their keys' indices are in the order of the row.
    chosen: SharedSlice<u32>,
}

impl<O: Ordinal> RowSelect<O> {
    #[inline(always)]
    const fn new(layout: &mut SharedLayout, search: &LeadSearch) -> Self {
        Self {
            search: *search,
            block: BlockSelect::new(layout, search.threads, search.capacity),
            leads: layout.slice(if search.leads == 0 { search.groups } else { 0 }),
            chosen: layout.slice(search.capacity),
        }
    }

    /// Leaves the first `k` keys of row `number` in `block`, in order. The whole block makes this call.
    #[inline(always)]
    unsafe fn rank<K: Key<Ordinal = O>>(self, row: Row, number: u64, k: u32) -> Groups {
        /// Keys that a thread loads together, from memory that is seldom cached. More would spill.
        const BATCH: usize = 6;

        let groups = Groups::new::<K>(row, self.search.group_bits);
        // SAFETY: all threads take the same arm. Both write `chosen` before a barrier, and give a list
        // that has `k` keys within the bound. Positions are clamped to the row.
        unsafe {
            let (len, bound) = if self.search.groups == 0 {
                if thread_idx_x() == 0 {
                    self.chosen.store(0, 0);
                }
                sync_threads();
                (row.len as u32 + groups.skew, O::MAX)
            } else {
                let (chosen, bound) = self.choose::<K>(&groups, number, k);
                (chosen << groups.bits, bound)
            };
            let selected = self.block.select::<BATCH>(
                k,
                len,
                bound,
                #[inline(always)]
                |index| {
                    let position = self.position(&groups, index);
                    let key = row.key::<K>(position.min(row.len - 1));
                    (key.ordinal(&row.order), position < row.len)
                },
            );
            self.block.sort(selected);
            groups
        }
    }

    /// Fills `chosen`, and ends with a barrier. Returns its length, and a bound on the leads there.
    #[inline(always)]
    unsafe fn choose<K: Key<Ordinal = O>>(self, groups: &Groups, number: u64, k: u32) -> (u32, O) {
        /// Leads that a thread loads together. It seldom has more.
        const BATCH: usize = 4;

        let LeadSearch { leads, ranked, .. } = self.search;
        let row_leads = leads + number * u64::from(self.search.groups) * size_of::<O>() as u64;
        let row_ranked = ranked + number * u64::from(k) * size_of::<u32>() as u64;
        // SAFETY: all threads take the same arms. Each lead and each chosen group has one writer, and a
        // barrier follows. Ranks are under `k`, and what they give are groups of the row.
        unsafe {
            if leads == 0 {
                self.find_leads::<K>(groups);
            }
            let lead = |group: u32| match leads {
                0 => self.leads.load(group),
                _ => load(row_leads + u64::from(group) * size_of::<O>() as u64),
            };
            let group_of = |rank: u32| load(row_ranked + u64::from(rank) * size_of::<u32>() as u64);
            let Selected { len, bound } = match ranked {
                0 => self.block.select::<BATCH>(k, groups.len(), O::MAX, |it| (lead(it), true)),
                _ => Selected { len: k, bound: lead(group_of(k - 1)) },
            };
            let mut slot = thread_idx_x();
            while slot < len {
                let group = if ranked == 0 { self.block.get(slot).1 } else { group_of(slot) };
                self.chosen.store(slot, group);
                slot += block_dim_x();
            }
            sync_threads();
            sort_distinct(self.chosen, len);
            (len, bound)
        }
    }

    /// Fills `leads`, and ends with a barrier.
    #[inline(always)]
    unsafe fn find_leads<K: Key<Ordinal = O>>(self, groups: &Groups) {
        // SAFETY: each span has a whole warp, and each of its groups a place in `leads`.
        unsafe {
            let mut span = warp_id();
            while span < groups.spans::<K>() {
                if let Some((group, lead)) = groups.lead_in::<K>(span, groups.len()) {
                    self.leads.store(group, lead);
                }
                span += block_dim_x() / WARP;
            }
            sync_threads();
        }
    }

    /// The position of the key at `index` among those of the chosen groups.
    #[inline(always)]
    unsafe fn position(self, groups: &Groups, index: u32) -> u64 {
        // SAFETY: the index is within the chosen groups, which were written before a barrier.
        let group = unsafe { self.chosen.load(index >> groups.bits) };
        groups.position(group, index & ((1 << groups.bits) - 1))
    }
}
