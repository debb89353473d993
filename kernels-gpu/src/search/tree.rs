//! Many searches of one long line.
//!
//! A search in global memory loads a sector at each step, and that bounds it. So a block first copies evenly spaced
//! items to shared memory, and takes most steps there. They are a binary tree, stored level after level, so that the
//! nodes of a level lie in different banks.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::search::bisect;
use cumat_device::raw::shared::SharedLayout;

use super::{Item, SearchParams, belongs_after};
use crate::element::kernel_tables;

/// Searches that a thread makes at once. With more, the sectors that they share would leave the cache.
const SEARCHES: usize = 2;

/// Nodes that a thread loads at once.
const BATCH: usize = 4;

/// Parameters of `search_tree_T`. A *set* is the queries of one sorted line, or all if they share one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TreeParams {
    /// The sorted lines have under 2^31 items.
    pub search: SearchParams,
    /// The queries in a set.
    pub set_len: u64,
    /// The blocks that take turns at each.
    pub set_blocks: Divisor,
    /// Those of the tree.
    pub levels: u64,
}

kernel_tables! { TreeParams, T in all:
    search_tree = search::<T>, registers = 64;
}

#[inline(always)]
unsafe fn search<T: Item>(p: Params<TreeParams>) {
    let (search, (set, block)) = (&p.search, p.set_blocks.div_rem(block_idx_x().into()));
    let (levels, len, threads) = (p.levels as u32, search.items as u32, block_dim_x());
    let (nodes, step) = (1 << levels, ((len - 1) >> levels) + 1);
    let tree = SharedLayout::new().slice::<T>(nodes);
    let sorted = search.sorted.skip(set, 0);
    // SAFETY: places past the end of the line stand for its last item.
    let item_before = |place: u32| unsafe { load::<T>(sorted.at(0, (place.min(len) - 1).into())) };
    // SAFETY: each node has one thread, and a barrier precedes its reads. Queries are clamped to the set, and each
    // result has one thread.
    unsafe {
        let mut first = thread_idx_x() + 1;
        while first < nodes {
            let mut items = [T::zeroed(); BATCH];
            for i in 0..BATCH {
                let node = (first + i as u32 * threads).min(nodes - 1);
                let below = levels + node.leading_zeros() - u32::BITS;
                items[i] = item_before((((2 * node + 1) << below) - nodes) * step);
            }
            for i in 0..BATCH {
                if first + i as u32 * threads < nodes {
                    tree.store(first + i as u32 * threads, items[i]);
                }
            }
            first += BATCH as u32 * threads;
        }
        sync_threads();

        let last = item_before(len);
        let turn = SEARCHES as u64 * u64::from(threads);
        let mut first = block * turn + u64::from(thread_idx_x());
        while first < p.set_len {
            let number = |i: usize| first + i as u64 * u64::from(threads);
            let place =
                |i| search.line_queries.div_rem(set * p.set_len + number(i).min(p.set_len - 1));
            let (mut values, mut node) = ([T::zeroed(); SEARCHES], [1; SEARCHES]);
            for i in 0..SEARCHES {
                values[i] = load(search.queries.at(place(i).0, place(i).1));
            }
            let is_after = |i: usize, item: T| {
                belongs_after(values[i].key(), item.key(), search.past_equal != 0)
            };
            for _ in 0..opaque(levels) {
                for i in 0..SEARCHES {
                    node[i] = 2 * node[i] + u32::from(is_after(i, tree.load(node[i])));
                }
            }
            let start = |i: usize| (node[i] - nodes) * step;
            let rest = bisect::<u32, SEARCHES>(0, step, |i, place| {
                is_after(i, item_before(start(i) + place))
            });
            for i in 0..SEARCHES {
                if number(i) < p.set_len {
                    let position =
                        if is_after(i, last) { len } else { (start(i) + rest[i]).min(len) };
                    store(search.dst.at(place(i).0, place(i).1), i64::from(position));
                }
            }
            first += p.set_blocks.get() * turn;
        }
    }
}
