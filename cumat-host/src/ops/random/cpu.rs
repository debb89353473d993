//! The generator on the CPU.

use cumat_kernels::VECTOR_BYTES;
use cumat_kernels::random::{RandomBlock, States};

use super::row_blocks;
use crate::base::{Region, pointer};
use crate::indices::cpu::write_integer;
use crate::runtime::host::{TASK_BYTES, for_each_block};

pub(super) unsafe fn uniform(states: States, dst: Region) {
    let (row_blocks, block_items) = (row_blocks(dst), VECTOR_BYTES / dst.item_bytes);
    // A task is whole rows, or whole blocks of one.
    for_each_block(dst.chunks(TASK_BYTES), |rows, cols| {
        for row in rows {
            for first in cols.clone().step_by(block_items as usize) {
                // SAFETY: the row has a state, which is advanced only after all tasks.
                let block = unsafe { block(states, row, row_blocks, first / block_items) };
                for (item, col) in (first..cols.end.min(first + block_items)).enumerate() {
                    let bits = match dst.item_bytes {
                        4 => block.singles()[item].to_bits().into(),
                        _ => block.doubles()[item].to_bits(),
                    };
                    // SAFETY: `dst` has this element, which belongs to one task.
                    unsafe { write_integer(dst.at(row, col), dst.item_bytes, bits) };
                }
            }
        }
    });
    // SAFETY: the tasks that read the states are done.
    unsafe { advance(states) }
}

/// Block `number` of the `row_blocks` that `row` takes.
pub(crate) unsafe fn block(states: States, row: u64, row_blocks: u64, number: u64) -> RandomBlock {
    let (state, first) = states.source(row, row_blocks);
    // SAFETY: each state has two words, and nothing writes them meanwhile.
    let [seed, step] = [0, 1].map(|word| unsafe { *pointer::<u64>(states.lines.at(state, word)) });
    RandomBlock::new(seed, step, first + number)
}

pub(crate) unsafe fn advance(states: States) {
    for state in 0..states.len {
        let step = pointer::<u64>(states.lines.at(state, 1));
        // SAFETY: the states are this call's alone.
        unsafe { *step = (*step).wrapping_add(1) };
    }
}
