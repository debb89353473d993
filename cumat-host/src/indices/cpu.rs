//! Reading a list of indices on the CPU.

use cumat_kernels::index::Index;

use crate::base::pointer;

/// The entry at `position`, which is in the list.
#[inline]
pub(crate) unsafe fn entry(index: &Index, position: u64) -> u64 {
    let address = index.address + position * index.stride;
    // SAFETY: the list is live host memory, and has this position.
    unsafe {
        match index.width {
            4 => pointer::<u32>(address).read().into(),
            8 => pointer::<u64>(address).read(),
            _ => position,
        }
    }
}
