//! The snapshot of indices on the CPU.

use cumat_kernels::index::Index;

use crate::base::pointer;
use crate::indices::cpu::entry;

/// Copies `len` entries densely to `dst`, and returns the largest.
pub(super) unsafe fn snapshot(index: &Index, len: u64, dst: u64) -> u64 {
    // SAFETY: the CPU contract.
    let copy = |position| unsafe {
        let (entry, address) = (entry(index, position), dst + position * index.width);
        match index.width {
            4 => pointer::<u32>(address).write(entry as u32),
            _ => pointer::<u64>(address).write(entry),
        }
        entry
    };
    (0..len).map(copy).max().unwrap_or(0)
}
