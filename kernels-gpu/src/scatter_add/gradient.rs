//! What the gradient of a pooled gather, and a sum by key, need besides a scatter-add.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{index_1d, load, store};
use cumat_device::raw::search::bisect;

use crate::check::{Checks, Note};
use crate::element::{kernel_tables, kernels};
use crate::index::{Index, store_count, store_integer};
use crate::lines::Lines;
use crate::number::{Accumulator, Number};
use crate::ragged::Offsets;

/// Parameters of the kernels that tell each position of a list of bags what it adds. They have a thread
/// for each.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SpreadParams {
    /// The destination line at each position.
    pub keys: Index,
    /// The bags, which are not none. There are at most 2^31 of them, and of the positions.
    pub offsets: Offsets,
    /// A sum for each position, or address zero.
    pub weights: Lines,
    /// For a mean: at each position and at the end, how many earlier positions count.
    pub counted: Index,
    /// Not zero for a mean.
    pub is_mean: u64,
    /// Receives a `u64` for each position: its key, or `u64::MAX` if it is in no bag.
    pub kept_keys: u64,
    /// Receives a `u32` for each: its bag, or any.
    pub sources: u64,
    /// Receives a sum for each, which multiplies its bag's line. Zero if that is always one.
    pub factors: u64,
    /// Lists that are checked first.
    pub checks: Checks,
}

kernel_tables! { SpreadParams, T in words:
    spread_bags = spread::<T>, registers = 40;
}

#[inline(always)]
unsafe fn spread<T: Number>(p: Params<SpreadParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let position = index_1d();
    let Offsets { address, bags, len } = p.offsets;
    if position >= len {
        return;
    }
    // SAFETY: the launch contract. The position exists, and a bag is always under their number.
    unsafe {
        let offset = |bag: u64| load::<u64>(address + 8 * bag).min(len);
        let holds = |bag: u64| (offset(bag)..offset(bag + 1)).contains(&position);
        // Bags of one length need no search.
        let mut bag =
            u64::from(position as u32 / (len as u32 / (bags as u32).max(1)).max(1)).min(bags - 1);
        if !holds(bag) {
            [bag] = bisect(0, bags, |_, bag| offset(bag) <= position);
        }
        let [key] = p.keys.lookup([position]);
        store(p.kept_keys + 8 * position, if holds(bag) { key } else { u64::MAX });
        store(p.sources + 4 * position, bag as u32);
        if p.factors != 0 {
            let mut factor = match p.weights.address {
                0 => T::Sum::ONE,
                _ => load(p.weights.at(0, position)),
            };
            if p.is_mean != 0 {
                let [before, through] = p.counted.lookup([offset(bag), offset(bag + 1)]);
                factor = factor.over(through - before);
            }
            store(p.factors + size_of::<T::Sum>() as u64 * position, factor);
        }
    }
}

/// Parameters of the kernel that lists the distinct keys of a sorted list. It has a thread for each key
/// and for each place of the list, and at least one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ListKeysParams {
    /// The keys in order. Those out of range come last, and are one run.
    pub sorted: Index,
    /// How many there are.
    pub len: u64,
    /// A `u32` for each key, with the number of its run. It becomes `u32::MAX` for one out of range.
    pub runs: u64,
    /// The number of runs, as a `u32`, unless there are no keys.
    pub found: u64,
    /// One line, which receives each key that is in range once, and then -1.
    pub list: Lines,
    /// Its length.
    pub capacity: u64,
    /// Receives the number of such keys.
    pub count: u64,
    /// Receives the count, if it is above the capacity.
    pub overflow: Note,
    /// Bytes in that, and in an item of the list.
    pub width: u64,
    /// Lists that are checked first.
    pub checks: Checks,
}

kernels! { ListKeysParams, registers = 32:
    list_keys = list,
}

#[inline(always)]
unsafe fn list(p: Params<ListKeysParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let (place, mut count) = (index_1d(), 0);
    // SAFETY: the launch contract. Places are checked, and a place of the list is either one run's, or
    // past them all.
    unsafe {
        if p.len > 0 {
            let [last] = p.sorted.lookup([p.len - 1]);
            count = u64::from(load::<u32>(p.found)) - u64::from(last >= p.sorted.limit);
        }
        if place < p.len {
            let [before, key] = p.sorted.lookup([place.saturating_sub(1), place]);
            let run = u64::from(load::<u32>(p.runs + 4 * place));
            if key >= p.sorted.limit {
                store(p.runs + 4 * place, u32::MAX);
            } else if ((place == 0) | (before != key)) & (run < p.capacity) {
                store_integer(p.list.at(0, run), p.width, key);
            }
        }
        if (count..p.capacity).contains(&place) {
            store_integer(p.list.at(0, place), p.width, u64::MAX);
        }
        if place == 0 {
            store_count(p.count, p.width, count, (p.capacity, p.overflow));
        }
    }
}
