//! Scatters that combine lines in a fixed order, as [`runs`](cumat_device::algorithm::runs) of equal keys.
//!
//! A thread takes a *slot* of each line, which is a few of its items. They are adjacent and aligned in the kernels
//! named `vectors`, and a line's worth of slots apart in those named `items`. In `scalars`, a slot is one item.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::runs::block::{Block, Contents};
use cumat_device::algorithm::runs::share::Share;
use cumat_device::algorithm::runs::{Reduction, Schedule};
use cumat_device::algorithm::spacing::{Aligned, Interleaved};
use cumat_device::algorithm::{Load, Ptr, Store};
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::list::Weighted;
use super::recipe::{Finishing, Recipe};
use super::{Operands, Optional, SortedList, class};
use crate::check::Checks;
use crate::lines::Lines;

/// What a launch's list is, and so how a block finds its entries.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Stage(u32);

impl Stage {
    /// A sorted list, of which each block takes a tile.
    pub const SORTED: Self = Self(0);
    /// The same, of the partial results that the launch before has left.
    pub const PARTIALS: Self = Self(1);
    /// Up to 2^16 keys in any order, with no members, sources or weights. Each block collects and sorts those of one
    /// hash class, so no run goes on in another. The schedule has a tile of one line for each class.
    pub const SHORT: Self = Self(2);
}

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct OrderedParams {
    /// The source and the destination.
    pub operands: Operands,
    /// Its lanes are at most a warp.
    pub schedule: Schedule,
    /// How many blocks in a row take the same stretch of the lines: one, or one for each band of tiles.
    pub stretch_blocks: Divisor,
    /// The keys, and what they stand for.
    pub list: SortedList,
    /// How many there are.
    pub len: u32,
    /// What kind of list it is.
    pub stage: Stage,
    /// Receives a line for each of the schedule's partial results, with room for whole slots.
    pub partials: Lines,
    /// Receives the key of each.
    pub partial_keys: Ptr<u64>,
    /// Lists that are checked first.
    pub checks: Checks,
}

/// A block's shared memory.
pub struct OrderedShared {
    pub(super) block: Block,
    pub(super) counts: BlockReduce<u32>,
    pub(super) total: SharedSlice<u32>,
    /// The size of it all.
    pub bytes: u32,
}

impl OrderedParams {
    /// For a block of `threads`, whose totals of one slot take `slot_bytes`.
    #[inline(always)]
    pub fn shared(&self, threads: u32, slot_bytes: usize) -> OrderedShared {
        let tile_len = self.schedule.tiling.tile_lines();
        let entries = match (self.stage, self.list.weights) {
            (Stage::SHORT, _) => (self.len, Contents::ShortLines),
            (_, Optional::NONE) => (tile_len, Contents::Lines),
            _ => (tile_len, Contents::WeightedLines),
        };
        let mut layout = SharedLayout::new();
        OrderedShared {
            block: Block::new(&mut layout, (threads, slot_bytes), entries, size_of::<u64>()),
            counts: BlockReduce::new(&mut layout),
            total: layout.slice(1),
            bytes: layout.bytes(),
        }
    }
}

/// Where the items of a slot lie.
pub(super) trait Slots {
    const ARE_INTERLEAVED: bool;

    /// # Safety
    /// The lines have this many `items`, and suit the kind of slot. They are used only by whole slots.
    unsafe fn of<T: Pod>(lines: Lines, items: u64) -> impl Load<Item = T, Value = T> + Store<T>;
}

pub(super) struct Vectors;

impl Slots for Vectors {
    const ARE_INTERLEAVED: bool = false;

    #[inline(always)]
    unsafe fn of<T: Pod>(lines: Lines, _: u64) -> impl Load<Item = T, Value = T> + Store<T> {
        // SAFETY: the caller vouches for the lines.
        unsafe { Aligned::new(lines.typed()) }
    }
}

pub(super) struct Items;

impl Slots for Items {
    const ARE_INTERLEAVED: bool = true;

    #[inline(always)]
    unsafe fn of<T: Pod>(lines: Lines, items: u64) -> impl Load<Item = T, Value = T> + Store<T> {
        // SAFETY: the caller vouches for the lines.
        unsafe { Interleaved::new(lines.typed(), items) }
    }
}

/// The body of the kernels, for slots of `N` items, of which a thread loads `K` at once.
#[inline(always)]
pub(super) unsafe fn reduce<R: Recipe, S: Slots, const N: usize, const K: usize>(
    p: Params<OrderedParams>,
) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let shared = p.shared(block_dim_x(), size_of::<[R::Value; N]>());
    let (number, band) = p.stretch_blocks.div_rem_u32(block_idx_x());
    let number = number + band * p.schedule.tiling.line_tiles() as u32;
    let (block, tile) = (&shared.block, p.schedule.tiling.tile(number.into()));
    let (Operands { src, dst, old, .. }, items) = (p.operands, p.schedule.items);
    let recipe = R::new(&p.operands);
    // SAFETY: the launch contract. All threads take the same arms, and both ways to fill the entries end with a
    // barrier. Those out of range get no key.
    unsafe {
        block.set_common_weight(R::UNIT);
        let len = if p.stage == Stage::SHORT {
            class::collect(&p, &shared, tile.line as u32)
        } else {
            block.fill(Weighted { list: p.list, default: R::UNIT }, p.len.into(), &tile);
            block.write_partial_keys(p.partial_keys, p.len.into(), &tile);
            tile.lines
        };
        let share = Share::<N>::new(block, &p.schedule, &tile, len);
        let interleaved = S::ARE_INTERLEAVED.then_some(items);
        let update = Finishing { recipe, dst: S::of::<R::Item>(dst, items), old, interleaved };
        let terms = update.of(S::of::<R::Source>(src, items));
        let rest = if size_of::<R::Partial>() != size_of::<R::Item>() && p.stage == Stage::PARTIALS
        {
            let (load, weigh) = (S::of::<R::Partial>(src, items), |it, ()| recipe.resume(it));
            let partials = Reduction { load, weigh, operator: R::OPERATOR, update };
            share.reduce::<1, _, (), _, _, _, _>(&partials)
        } else {
            share.reduce::<K, _, R::Weight, _, _, _, _>(&terms)
        };
        let partials = S::of::<R::Partial>(p.partials, items).converting(|it| recipe.suspend(it));
        share.join(rest, R::OPERATOR, &update, partials);
    }
}
