//! A matrix as kernels see it: lines of items.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{Ptr, Strided};

use crate::tiling::Tile;

/// Where the items of one operand lie. Strides are in bytes, and may be negative by wrapping.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Lines {
    /// The first item of the first line.
    pub address: u64,
    /// From one line to the next.
    pub line_stride: u64,
    /// From one item to the next.
    pub item_stride: u64,
}

impl Lines {
    /// The address of an item.
    #[inline(always)]
    pub fn at(&self, line: u64, item: u64) -> u64 {
        self.address
            .wrapping_add(line.wrapping_mul(self.line_stride))
            .wrapping_add(item.wrapping_mul(self.item_stride))
    }

    /// The same items, with their type.
    #[inline(always)]
    pub fn typed<T>(&self) -> Strided<T> {
        let Self { address, line_stride, item_stride } = *self;
        Strided { origin: Ptr::new(address), line_stride, item_stride }
    }

    /// The same, with a stride that the compiler knows if the items are contiguous `T`s.
    #[inline(always)]
    pub(crate) fn contiguous_if<T>(self, is_contiguous: bool) -> Self {
        if is_contiguous { Self { item_stride: size_of::<T>() as u64, ..self } } else { self }
    }

    /// The same, for lines that are contiguous `T`s in aligned runs of `N`. The compiler then knows that they are.
    #[inline(always)]
    pub(crate) fn in_runs<T, const N: usize>(self) -> Self {
        let mask = !(size_of::<[T; N]>() as u64 - 1);
        let Self { address, line_stride, .. } = self;
        Self { address: address & mask, line_stride: line_stride & mask, ..self }
            .contiguous_if::<T>(N > 1)
    }

    /// The items after the first `lines`, and after the first `bytes` of each line.
    #[inline(always)]
    pub(crate) fn skip(&self, lines: u64, bytes: u64) -> Self {
        Self { address: self.at(lines, 0).wrapping_add(bytes), ..*self }
    }

    /// Swaps the lines and the items, if told to.
    #[inline(always)]
    pub(crate) fn turned_if(self, turn: bool) -> Self {
        let Self { address, line_stride, item_stride } = self;
        match turn {
            true => Self { address, line_stride: item_stride, item_stride: line_stride },
            false => self,
        }
    }

    /// The same items, counted from the first of a tile whose slots are items.
    #[inline(always)]
    pub(crate) fn within(&self, tile: &Tile) -> Self {
        Self { address: self.at(tile.line, tile.slot), ..*self }
    }

    #[inline(always)]
    pub(crate) fn at_place(&self, (line, item): (u32, u32)) -> u64 {
        self.at(line.into(), item.into())
    }
}
