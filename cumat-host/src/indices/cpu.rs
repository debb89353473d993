//! Reading and writing indices on the CPU.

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

/// Reads an integer of `width` bytes, 4 or 8, as unsigned.
#[inline]
pub(crate) unsafe fn read_integer(address: u64, width: u64) -> u64 {
    // SAFETY: the address is that of an item of this width, which nothing writes meanwhile.
    unsafe {
        match width {
            4 => pointer::<u32>(address).read().into(),
            _ => pointer::<u64>(address).read(),
        }
    }
}

/// Writes a position or a count as an integer of `width` bytes: 4 or 8. `u64::MAX` becomes -1.
#[inline]
pub(crate) unsafe fn write_integer(address: u64, width: u64, value: u64) {
    // SAFETY: the address is that of an item of this width, which only this task touches.
    unsafe {
        match width {
            4 => pointer::<u32>(address).write(value as u32),
            _ => pointer::<u64>(address).write(value),
        }
    }
}
