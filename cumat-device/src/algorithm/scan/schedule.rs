//! What a kernel is told of its plan.

use bytemuck::{Pod, Zeroable};

use crate::algorithm::{Load, Place, Ptr};
use crate::raw::look_back::LookBack;
use crate::raw::tiling::Tiling;

/// The ways in which threads share a scan. Each is a function of [`Scan`](super::Scan).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Along lines that fit in a tile.
    Short,
    /// Along longer lines.
    Long,
    /// Across lines.
    Across,
    /// Across lines whose results do not start on memory sectors.
    Overlapping,
    /// Across short lines.
    Narrow,
    /// Across a few long lines.
    Serial,
}

/// The part of a [`Plan`](super::Plan) that is passed to the kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Schedule {
    /// A slot is an item.
    pub(super) tiling: Tiling,
    pub(super) look_back: LookBack,
    pub(super) tiles: u32,
    /// How many tiles ahead a block prefetches, if it looks back.
    pub(super) prefetch_tiles: u32,
    /// Bit `i` is set where `i` is a multiple of a tile's width.
    pub(super) line_starts: u32,
    pub(super) method: u32,
}

impl Schedule {
    /// The method that the plan has chosen.
    #[inline(always)]
    pub fn method(&self) -> Method {
        match self.method {
            0 => Method::Short,
            1 => Method::Long,
            2 => Method::Across,
            3 => Method::Overlapping,
            4 => Method::Narrow,
            _ => Method::Serial,
        }
    }

    /// The same, with the plan's scratch memory. If that has no bytes, any pointer will do.
    #[inline(always)]
    #[must_use]
    pub fn with_scratch(mut self, scratch: Ptr<u64>) -> Self {
        self.look_back.scratch = scratch.address();
        self
    }

    /// Starts one place of a later tile on its way to the L2 cache, so that memory works while blocks wait.
    #[inline(always)]
    pub(super) unsafe fn prefetch_after(
        &self,
        load: &impl Load,
        current: u32,
        place: impl Fn() -> (u32, u32),
    ) {
        let number = current + self.prefetch_tiles;
        if self.prefetch_tiles != 0 && number < self.tiles {
            let (tile, place @ (line, item)) = (self.tiling.tile(number.into()), place());
            if tile.contains(place) {
                let (line, item) = (tile.line + u64::from(line), tile.slot + u64::from(item));
                // SAFETY: the tile and the place exist.
                unsafe { load.prefetch(Place { line, item }) };
            }
        }
    }
}
