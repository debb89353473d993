//! Gathers items straight from global memory.
//!
//! The lines are cut into equal *bands*. A thread looks one entry up, and moves that item of one line in
//! each band. The grid covers the first band's items in order.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, load, opaque, store};

use crate::check::Checks;
use crate::element::kernel_tables;
use crate::index::Index;
use crate::lines::Lines;

/// Bands for items of this size. Small items need more loads in flight.
pub const fn bands(item_bytes: usize) -> usize {
    if item_bytes < 4 { 16 } else { 8 }
}

/// Parameters of the kernels. `gather_columns_W` moves items of `W` bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ColumnsParams {
    /// What is read.
    pub src: Lines,
    /// An entry for each item of a line of `dst`.
    pub index: Index,
    /// What is written.
    pub dst: Lines,
    /// Items in one of its lines.
    pub items: Divisor,
    /// Lines in a band.
    pub band_lines: u64,
    /// Bands that have that many.
    pub full_bands: u64,
    /// Lines in the band after those. Later ones are empty.
    pub last_lines: u64,
    /// Lists that are checked first.
    pub checks: Checks,
}

kernel_tables! { ColumnsParams, W in [1 2 4 8]:
    gather_columns = gather::<W, { bands(size_of::<W>()) }>, registers = 48;
}

#[inline(always)]
unsafe fn gather<W: Pod, const BANDS: usize>(p: Params<ColumnsParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let (line, item) = p.items.div_rem(index_1d());
    if line >= p.band_lines {
        return;
    }
    let bands = p.full_bands as u32 + u32::from(line < p.last_lines);
    // SAFETY: the entry and each line are checked, and no other thread has this item of these lines.
    unsafe {
        let [entry] = p.index.lookup([item]);
        let (mut src, mut items) = (p.src.at(line, entry), [W::zeroed(); BANDS]);
        let loads = opaque(if entry < p.index.limit { bands } else { 0 });
        for band in 0..BANDS {
            if (band as u32) < loads {
                items[band] = load(src);
            }
            src = src.wrapping_add(p.band_lines.wrapping_mul(p.src.line_stride));
        }
        let mut dst = p.dst.at(line, item);
        for band in 0..BANDS {
            if (band as u32) < bands {
                store(dst, items[band]);
            }
            dst = dst.wrapping_add(p.band_lines.wrapping_mul(p.dst.line_stride));
        }
    }
}
