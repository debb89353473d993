//! Tiles whose slots are single aligned accesses.

use core::array::from_fn;

use bytemuck::Pod;
use cumat_device::intrinsics::{load, store};

use super::Selection;
use crate::index::Index;
use crate::transfer::{Side, Transfer};

/// Slots that a thread moves at once: enough loads in flight to hide the memory's latency.
pub const fn pieces_per_thread(width: usize) -> usize {
    if width >= 8 { 4 } else { 8 }
}

/// Items that a thread moves at once when they are not contiguous.
pub const STRIDED_ITEMS_PER_THREAD: usize = 4;

/// Copies one tile of contiguous lines.
#[inline(always)]
pub(crate) unsafe fn dense<W: Pod, const N: usize>(t: &Transfer, index: &Index, number: u64) {
    let tile = t.tiling.tile(number);
    let width = size_of::<W>() as u64;
    let src = Side { address: t.src.address + tile.slot * width, item_stride: width, ..t.src };
    let dst = Side { item_stride: width, ..t.dst }.within(&tile);
    let places: [_; N] = from_fn(|i| t.tiling.place(i));
    // SAFETY: places are checked against the tile, and entries against the source.
    unsafe {
        let entries = index.entries(tile.line, tile.lines, places.map(|(line, _)| line));
        copy::<W, N>(
            |i| {
                (tile.contains(places[i]) & (entries[i] < index.limit))
                    .then(|| src.at(entries[i], places[i].1.into()))
            },
            |i| tile.contains(places[i]).then(|| dst.at_place(places[i])),
        );
    }
}

/// Copies one tile of items that lie anywhere, `W` bytes of each at a time.
#[inline(always)]
pub(crate) unsafe fn strided<W: Pod>(
    t: &Transfer,
    selection: &Selection,
    item_bytes: u64,
    number: u64,
) {
    let tile = t.tiling.tile(number);
    let dst = t.dst.within(&tile);
    let places: [_; STRIDED_ITEMS_PER_THREAD] = from_fn(|i| t.tiling.place(i));
    // SAFETY: places are checked against the tile, and entries against the source.
    unsafe {
        let src = selection.source(&t.src, &tile);
        let turned = places.map(|place| selection.selected_first(place));
        let entries = selection.entries(&tile, turned.map(|(selected, _)| selected));
        let mut offset = 0;
        while offset < item_bytes {
            copy::<W, STRIDED_ITEMS_PER_THREAD>(
                |i| {
                    (tile.contains(places[i]) & (entries[i] < selection.index.limit))
                        .then(|| src.at(entries[i], turned[i].1.into()) + offset)
                },
                |i| tile.contains(places[i]).then(|| dst.at_place(places[i]) + offset),
            );
            offset += size_of::<W>() as u64;
        }
    }
}

/// Issues all loads, then all stores. A piece with no source is zero.
#[inline(always)]
pub(crate) unsafe fn copy<W: Pod, const N: usize>(
    src: impl Fn(usize) -> Option<u64>,
    dst: impl Fn(usize) -> Option<u64>,
) {
    let mut pieces = [W::zeroed(); N];
    for i in 0..N {
        if let Some(address) = src(i) {
            // SAFETY: the caller vouches for the addresses that it returns.
            pieces[i] = unsafe { load(address) };
        }
    }
    for i in 0..N {
        if let Some(address) = dst(i) {
            // SAFETY: as above.
            unsafe { store(address, pieces[i]) };
        }
    }
}
