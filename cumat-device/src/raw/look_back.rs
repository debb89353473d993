//! The decoupled look-back: how a tile learns the total of the tiles before it, within one launch.
//!
//! The tiles of a scan are the leaves of a fixed tree. Each publishes its total, and the last tile
//! under a node publishes that node's. A tile then needs, at each level, the total of the siblings
//! to its left. No total depends on a running prefix, so no tile waits on a long chain of others,
//! and the order of combining does not depend on which tile finished first.
//!
//! A tile only waits for tiles with lower numbers. Numbers come from a counter that running blocks
//! advance, so those tiles are running or done in whatever order the GPU starts blocks.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::WARP;
use crate::operator::Operator;
use crate::raw::intrinsics::{
    atomic_add, block_idx_x, load_relaxed, spin_loop, store_relaxed, sync_threads, thread_idx_x,
};
use crate::raw::shared::SharedSlice;
use crate::raw::warp::{lane_id, shuffle};
use crate::raw::words::{from_words, to_words, words};

/// The shape of the tree, and its place in scratch memory. The host makes it, and passes it among
/// a kernel's parameters. It serves any number of scans of the same length.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct LookBack {
    /// The address of [`LookBack::scratch_bytes`] bytes that are zero at launch and aligned to 8.
    /// They hold the tile counter, and then a *cell* for each total that is published.
    pub scratch: u64,
    /// Cells in the tree of one scan.
    cells: u64,
    /// The number of a scan's last tile, whose total nobody needs.
    last_tile: u32,
    fan_log2: u16,
    /// Zero if one tile covers a scan.
    levels: u16,
}

/// The tile counter has a cache line to itself, away from the polling.
pub(crate) const COUNTER_BYTES: u64 = 128;

/// Each 32 bits of a total travel in one atomic word with this flag, so no fence is needed.
const READY: u64 = 1 << 32;

/// The size of the cell for a total.
#[inline(always)]
pub(crate) const fn cell_bytes(value_bytes: usize) -> u64 {
    8 * value_bytes.div_ceil(4) as u64
}

impl LookBack {
    /// A tree over `tiles` tiles, whose nodes have `2^fan_log2` children. Neither may be zero, and
    /// [`ByWarp`] takes at most 32 children.
    pub fn new(tiles: u32, fan_log2: u32) -> Self {
        let mut tree = Self { last_tile: tiles - 1, fan_log2: fan_log2 as u16, ..Self::zeroed() };
        let mut nodes = tree.last_tile;
        while nodes > 0 {
            tree.cells += u64::from(nodes);
            tree.levels += 1;
            nodes >>= fan_log2;
        }
        tree
    }

    /// Levels in the tree.
    #[inline(always)]
    pub fn levels(&self) -> u32 {
        self.levels.into()
    }

    /// Scratch memory for `scans` scans whose values are `value_bytes` wide.
    pub fn scratch_bytes(&self, scans: u64, value_bytes: u64) -> u64 {
        if self.levels == 0 {
            0
        } else {
            COUNTER_BYTES + scans * self.cells * cell_bytes(value_bytes as usize)
        }
    }

    /// Takes the lowest tile number that nobody has taken. It may be past the last.
    ///
    /// # Safety
    /// The tree must have levels, and its scratch memory.
    #[inline(always)]
    pub unsafe fn next_tile(&self) -> u32 {
        // SAFETY: a tree with levels has a counter, which is only accessed atomically.
        unsafe { atomic_add(self.scratch, 1) }
    }

    /// Takes this block's first tile number, and tells its threads through the first item of `word`.
    ///
    /// # Safety
    /// The whole block must make this call, and the tree must have its scratch memory.
    #[inline(always)]
    pub unsafe fn first_tile(&self, word: SharedSlice<u32>) -> u32 {
        if self.levels == 0 {
            return block_idx_x();
        }
        // SAFETY: there are levels, and the barrier separates the word's write from its reads.
        unsafe {
            if thread_idx_x() == 0 {
                word.store(0, self.next_tile());
            }
            sync_threads();
            word.load(0)
        }
    }

    /// The leaf for `tile` of `scan`, where the cells of one scan are adjacent, as suits [`ByWarp`].
    #[inline(always)]
    pub fn leaf<T: Pod>(&self, scan: u64, tile: u64) -> Leaf<'_, T> {
        Leaf::new(self, scan * self.cells, 1, tile)
    }

    /// The leaf for `tile` of `scan`, where the cells of all `scans` alternate. That suits
    /// [`ByThread`], when neighbouring threads take neighbouring scans.
    #[inline(always)]
    pub fn interleaved_leaf<T: Pod>(&self, scan: u64, scans: u64, tile: u64) -> Leaf<'_, T> {
        Leaf::new(self, scan, scans, tile)
    }
}

/// One tile's place in the tree of one scan.
pub struct Leaf<'a, T> {
    tree: &'a LookBack,
    cells: Cells<T>,
    tile: u32,
}

impl<'a, T: Pod> Leaf<'a, T> {
    #[inline(always)]
    fn new(tree: &'a LookBack, first_cell: u64, cell_stride: u64, tile: u64) -> Self {
        let bytes = cell_bytes(size_of::<T>());
        let cells =
            Cells::new(tree.scratch + COUNTER_BYTES + first_cell * bytes, cell_stride * bytes, 0);
        Self { tree, cells, tile: tile as u32 }
    }

    /// The cells to the left of this tile's ancestor at `level`, under the same parent.
    #[inline(always)]
    fn siblings(&self, level: u32) -> Cells<T> {
        let fan_log2 = u32::from(self.tree.fan_log2);
        let (mut node, mut nodes, mut below) = (self.tile, self.tree.last_tile, 0);
        for _ in 0..level {
            below += nodes;
            nodes >>= fan_log2;
            node >>= fan_log2;
        }
        let len = node & ((1 << fan_log2) - 1);
        Cells { address: self.cells.at(below + node - len), len, ..self.cells }
    }

    /// Publishes the tile's total, and that of each node which the tile completes. It may wait for
    /// earlier tiles to publish theirs.
    ///
    /// # Safety
    /// The leaf must exist in the scratch memory. One thread or one whole warp, as `poll` says, must
    /// make this call for each leaf, without first waiting for a later tile.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn publish(&self, mut total: T, operator: impl Operator<T>, poll: impl Poll) {
        if self.tile == self.tree.last_tile {
            return;
        }
        let mut level = 0;
        loop {
            let siblings = self.siblings(level);
            if siblings.len + 1 < 1 << self.tree.fan_log2 {
                if poll.is_writer() {
                    // SAFETY: a later tile exists, so the node has a cell.
                    unsafe { siblings.write(siblings.len, total) };
                }
                return;
            }
            // A last child has no reader of its own: it completes its parent.
            // SAFETY: the threads that poll together are all here, and the siblings have cells.
            total = operator.combine(unsafe { poll.fold(siblings, operator) }, total);
            level += 1;
        }
    }

    /// Waits for the part of the tile's prefix that lies at `level`.
    ///
    /// Level 0 is the nearest, so each level's part goes in front of those below it. Applying the
    /// parts to each result in turn keeps a float sum monotone.
    ///
    /// # Safety
    /// The leaf must exist in the scratch memory, and `level` be under [`LookBack::levels`]. For
    /// [`ByWarp`], the whole warp must make this call.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn prefix(&self, level: u32, operator: impl Operator<T>, poll: impl Poll) -> T {
        // SAFETY: the threads that poll together are all here, and the siblings have cells.
        unsafe { poll.fold(self.siblings(level), operator) }
    }

    /// Publishes the tile's total, and waits for that of all earlier tiles. It joins the levels' parts,
    /// which suits an operator that does not round.
    ///
    /// # Safety
    /// As for [`Leaf::publish`].
    #[inline(always)]
    pub unsafe fn exchange<O: Operator<T>>(&self, total: T, operator: O, poll: impl Poll) -> T {
        // SAFETY: the leaf exists, and the threads that poll together are all here.
        unsafe {
            self.publish(total, operator, poll);
            let mut before = O::IDENTITY;
            for level in 0..self.tree.levels() {
                before = operator.combine(self.prefix(level, operator, poll), before);
            }
            before
        }
    }
}

/// Who waits for a tile's siblings: [`ByThread`] or [`ByWarp`].
pub trait Poll: Copy {
    /// Whether this thread writes for those that poll together.
    #[doc(hidden)]
    fn is_writer(self) -> bool;

    /// Waits for `cells`, and combines them left to right.
    ///
    /// # Safety
    /// The cells must exist, and all threads that poll together must make this call.
    #[doc(hidden)]
    unsafe fn fold<T: Pod, O: Operator<T>>(self, cells: Cells<T>, operator: O) -> T;
}

/// One thread polls all siblings itself, a few at a time.
#[derive(Clone, Copy, Debug)]
pub struct ByThread;

impl Poll for ByThread {
    #[inline(always)]
    fn is_writer(self) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn fold<T: Pod, O: Operator<T>>(self, cells: Cells<T>, operator: O) -> T {
        // Loads in flight at once. More would cost registers while the thread's items are live.
        let batch = match words::<T>() {
            1 => 3,
            2 => 2,
            _ => 1,
        };
        let (mut total, mut cell) = (O::IDENTITY, 0);
        while cell < cells.len {
            let (mut extended, mut all_ready) = (total, true);
            for i in 0..batch {
                // SAFETY: the cells exist, and `peek` reads none past them.
                let (value, ready) = unsafe { cells.peek::<O>(cell + i) };
                (extended, all_ready) = (operator.combine(extended, value), all_ready & ready);
            }
            if all_ready {
                (total, cell) = (extended, cell + batch);
            } else {
                spin_loop();
            }
        }
        total
    }
}

/// Each lane of a warp polls one sibling.
#[derive(Clone, Copy, Debug)]
pub struct ByWarp;

impl ByWarp {
    /// The widest tree that a warp can poll.
    pub const MAX_FAN_LOG2: u32 = WARP.ilog2();
}

impl Poll for ByWarp {
    #[inline(always)]
    fn is_writer(self) -> bool {
        lane_id() == 0
    }

    #[inline(always)]
    unsafe fn fold<T: Pod, O: Operator<T>>(self, cells: Cells<T>, operator: O) -> T {
        // SAFETY: the cells exist, `peek` reads none past them, and all lanes agree on `len`.
        unsafe {
            let mine = loop {
                match cells.peek::<O>(lane_id()) {
                    (value, true) => break value,
                    _ => spin_loop(),
                }
            };
            // Cells past the end hold the identity, so whole batches of shuffles can overlap.
            const BATCH: u32 = 8;
            let (mut total, mut cell) = (O::IDENTITY, 0);
            while cell < cells.len {
                for i in 0..BATCH {
                    total = operator.combine(total, shuffle(mine, cell + i));
                }
                cell += BATCH;
            }
            total
        }
    }
}

/// Evenly spaced cells.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Cells<T> {
    address: u64,
    stride: u64,
    len: u32,
    value: PhantomData<T>,
}

impl<T: Pod> Cells<T> {
    #[inline(always)]
    pub(crate) fn new(address: u64, stride: u64, len: u32) -> Self {
        Self { address, stride, len, value: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> u32 {
        self.len
    }

    #[inline(always)]
    fn at(&self, cell: u32) -> u64 {
        self.address + u64::from(cell) * self.stride
    }

    #[inline(always)]
    pub(crate) unsafe fn write(&self, cell: u32, total: T) {
        let all = to_words(total);
        for i in 0..words::<T>() {
            // SAFETY: the cell exists, and is only accessed atomically.
            unsafe { store_relaxed(self.at(cell) + 8 * i as u64, READY | u64::from(all[i])) };
        }
    }

    /// A total, and whether it has been published yet. Past the end it is the identity.
    #[inline(always)]
    unsafe fn peek<O: Operator<T>>(&self, cell: u32) -> (T, bool) {
        let (mut all, mut flags) = (to_words(O::IDENTITY), READY);
        for i in 0..words::<T>() {
            let mut word = READY | u64::from(all[i]);
            if cell < self.len {
                // SAFETY: the cell exists, and is only accessed atomically.
                word = unsafe { load_relaxed(self.at(cell) + 8 * i as u64) };
            }
            (all[i], flags) = (word as u32, flags & word);
        }
        (from_words(all), flags != 0)
    }
}
