//! Concat and split of thin parts that lie side by side in the lines of a whole.
//!
//! Copying them part by part would write each memory sector of the whole several times, far apart.
//! Here threads are laid over the whole instead. Each keeps one slot, finds its part once, and
//! moves that slot in several lines. `concat_W` needs everything aligned to `W` bytes.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, thread_idx_x};

use super::tile::copy_pieces;
use crate::WARP;
use crate::element::kernel_tables;
use crate::table::{Table, WithTable, table_header};

/// One record of the table.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Band {
    /// Where the part starts in a line of the whole, in bytes.
    pub offset: u64,
    /// The part's first line.
    pub address: u64,
    /// Bytes from one of its lines to the next.
    pub line_stride: u64,
}

const BAND_WORDS: usize = size_of::<Band>() / 8;

/// The whole.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ConcatHeader {
    /// Its first line.
    pub address: u64,
    /// Bytes from one line to the next.
    pub line_stride: u64,
    /// Lines in it, and in every part.
    pub lines: u64,
    /// Slots in a line.
    pub slots: Divisor,
    /// Zero to write the whole, and otherwise the parts.
    pub split: u64,
}

table_header!(ConcatHeader);

/// Parameters of the concat kernels.
pub type ConcatParams = WithTable<ConcatHeader>;

/// How far apart a thread's lines are. A multiple of the warp size keeps every warp's access to a
/// contiguous whole aligned.
pub const LINE_STEP: u64 = WARP as u64;

/// Lines that a thread moves, for slots of `width` bytes.
pub const fn lines_per_thread(width: usize) -> usize {
    if width <= 4 { 16 } else { 64 / width }
}

kernel_tables! { ConcatParams, W in [1 2 4 8 16]:
    concat = copy_slot::<W, { lines_per_thread(size_of::<W>()) }>, registers = 56;
}

#[inline(always)]
unsafe fn copy_slot<W: Pod, const N: usize>(p: Params<ConcatParams>) {
    let whole = &p.header;
    let thread = u64::from(block_idx_x()) * u64::from(block_dim_x()) + u64::from(thread_idx_x());
    let (row, slot) = whole.slots.div_rem(thread);
    let line = row / LINE_STEP * LINE_STEP * N as u64 + row % LINE_STEP;
    if line >= whole.lines {
        return;
    }
    let count = (whole.lines - line).div_ceil(LINE_STEP).min(N as u64) as usize;
    let offset = slot * size_of::<W>() as u64;

    // SAFETY: the bands cover a line of the whole, and `count` stops at the last line.
    unsafe {
        let number = p.search::<BAND_WORDS>(offset);
        let band: Band = bytemuck::cast(p.words::<BAND_WORDS>(number * BAND_WORDS as u64));
        let in_part = (band.address + (offset - band.offset), band.line_stride);
        let in_whole = (whole.address + offset, whole.line_stride);
        let (src, dst) = if whole.split == 0 { (in_part, in_whole) } else { (in_whole, in_part) };
        let walk = |(address, stride): (u64, u64)| {
            let (first, step) = (address + line * stride, LINE_STEP * stride);
            move |i: usize| (i < count).then(|| first + i as u64 * step)
        };
        copy_pieces::<W, N>(walk(src), walk(dst));
    }
}
