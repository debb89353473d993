//! The generator on the CPU.

use bytemuck::Pod;
use cumat_device::Philox;
use cumat_device::algorithm::Host;
use cumat_kernels::random::{States, uniforms};

use crate::base::{Region, pointer};
use crate::runtime::host::{TASK_BYTES, for_each_block};

pub(super) unsafe fn uniform(states: States, dst: Region) {
    // SAFETY: the items have the size that is chosen, and the states are advanced once all are read.
    unsafe {
        if dst.item_bytes == 4 {
            fill::<u32, 4>(states, dst)
        } else {
            fill::<u64, 2>(states, dst)
        }
        advance(states);
    }
}

/// The items of `dst` are `W`s, and `N` make a block.
unsafe fn fill<W: Pod, const N: usize>(states: States, dst: Region) {
    for_each_block(dst.chunks(TASK_BYTES), |rows, cols| {
        for row in rows {
            let (state, earlier) = states.source(row, dst.cols);
            // SAFETY: the row has this state.
            let (seed, step) = unsafe { states.read::<Host>(state) };
            let first = earlier + cols.start;
            let numbers = (first / N as u64..)
                .flat_map(|block| uniforms::<W, N>(Philox::new(seed, step), block));
            for (col, bits) in cols.clone().zip(numbers.skip(first as usize % N)) {
                // SAFETY: `dst` has this element, which belongs to one task.
                unsafe { pointer::<W>(dst.at(row, col)).write(bits) };
            }
        }
    });
}

pub(crate) unsafe fn advance(states: States) {
    // SAFETY: the states are this call's alone.
    (0..states.len).for_each(|state| unsafe { states.advance::<Host>(state) });
}
