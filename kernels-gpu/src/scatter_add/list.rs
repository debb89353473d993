//! A sorted list of keys, and the line and the weight that each stands for.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::runs::{Entry, List, NO_KEY};
use cumat_device::algorithm::{Memory, Ptr};

use crate::index::Index;

/// The address of values with no gaps, if there are any.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Optional(u64);

impl Optional {
    /// No values.
    pub const NONE: Self = Self(0);

    /// Those at an address. Zero is none.
    pub const fn at(address: u64) -> Self {
        Self(address)
    }

    /// The values with these numbers, or else the `defaults`.
    #[inline(always)]
    unsafe fn read<M: Memory, T: Pod, const K: usize>(
        self,
        numbers: [u32; K],
        defaults: [T; K],
    ) -> [T; K] {
        let place = |number| Ptr::new(self.0).byte_add(u64::from(number) * size_of::<T>() as u64);
        // SAFETY: the caller vouches for the numbers.
        if self == Self::NONE { defaults } else { numbers.map(|it| unsafe { M::read(place(it)) }) }
    }
}

/// At most 2^31 keys, after a sort. A key's *member* is the position that it had before.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SortedList {
    /// The destination line at each position. Equal ones in range are adjacent.
    pub keys: Index,
    /// A `u32` at each position, with its member. By default that is the position.
    pub members: Optional,
    /// A `u32` for each member, with its source line. By default that is the member.
    pub sources: Optional,
    /// An accumulator for each member, which multiplies its line. By default that is one.
    pub weights: Optional,
}

impl SortedList {
    /// Each key goes with the line that has its position.
    pub const fn of(keys: Index) -> Self {
        Self { keys, members: Optional::NONE, sources: Optional::NONE, weights: Optional::NONE }
    }
}

/// A list whose weights are `W`s.
#[derive(Clone, Copy)]
pub(super) struct Weighted<W> {
    pub list: SortedList,
    pub default: W,
}

impl<W: Pod> List for Weighted<W> {
    type Weight = W;

    #[inline(always)]
    unsafe fn entries<M: Memory, const K: usize>(&self, positions: [u64; K]) -> [Entry<W>; K] {
        let SortedList { keys: index, members, sources, weights } = self.list;
        let place = |position: u64| Ptr::<u64>::new(index.address + position * index.stride);
        let numbers = positions.map(|it| it as u32);
        // SAFETY: the caller vouches for the positions, each of which has a member.
        unsafe {
            let keys = match index.width {
                4 => positions.map(|it| M::read::<u32>(place(it).cast()).into()),
                _ => positions.map(|it| M::read(place(it))),
            };
            let members = members.read::<M, u32, K>(numbers, numbers);
            let lines = sources.read::<M, u32, K>(members, members);
            let weights = weights.read::<M, W, K>(members, [self.default; K]);
            from_fn(|k| {
                let key = if keys[k] < index.limit { keys[k] } else { NO_KEY };
                Entry { key, line: lines[k], weight: weights[k] }
            })
        }
    }
}
