//! Copies floats to `f64`s with no gaps, for sums that need the bits. The grid covers the items in
//! order.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load, store, thread_idx_x};

use crate::element::kernel_tables;
use crate::lines::Lines;
use crate::number::Number;

/// Items that a thread takes.
pub const WIDEN_ITEMS: usize = 4;

/// Parameters of the widening kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct WidenParams {
    /// The floats.
    pub src: Lines,
    /// Items in a line.
    pub line_items: Divisor,
    /// Items in all lines, which is not zero.
    pub len: u64,
    /// Receives them, line after line.
    pub dst: u64,
}

kernel_tables! { WidenParams, T in scaled:
    widen = widen_items::<T>, registers = 40;
}

#[inline(always)]
unsafe fn widen_items<T: Number<Sum = f32>>(p: Params<WidenParams>) {
    let threads = u64::from(block_dim_x());
    let first = u64::from(block_idx_x()) * threads * WIDEN_ITEMS as u64 + u64::from(thread_idx_x());
    let position = |i: usize| first + i as u64 * threads;
    // SAFETY: positions are clamped to the items for a load, and checked for a store.
    unsafe {
        let items: [T; WIDEN_ITEMS] = from_fn(|i| {
            let (line, item) = p.line_items.div_rem(position(i).min(p.len - 1));
            load(p.src.at(line, item))
        });
        for i in 0..WIDEN_ITEMS {
            if position(i) < p.len {
                store(p.dst + 8 * position(i), f64::from(items[i].widen()));
            }
        }
    }
}
