//! Positions, counts or ids, in an integer type that the caller chooses at run time.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{self, Memory, Ptr, Run, Store};

use crate::lines::Lines;

/// Lines of integers, which take the low bits of each value. So `u64::MAX` becomes -1.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Integers {
    /// Where they are.
    pub lines: Lines,
    /// Bytes in each: 4 or 8.
    pub width: u64,
}

impl Integers {
    /// An item, with its sign. So -1 is `u64::MAX` at either width.
    ///
    /// # Safety
    /// The item exists in this memory, and nothing writes it meanwhile.
    #[inline(always)]
    pub unsafe fn get<M: Memory>(&self, line: u64, item: u64) -> u64 {
        let place = Ptr::<u64>::new(self.lines.at(line, item));
        // SAFETY: the item has this width.
        unsafe {
            if self.width == 4 { M::read::<i32>(place.cast()) as u64 } else { M::read(place) }
        }
    }

    /// Writes an item.
    ///
    /// # Safety
    /// The item exists in this memory, and nothing else touches it meanwhile.
    #[inline(always)]
    pub unsafe fn set<M: Memory>(&self, line: u64, item: u64, value: u64) {
        let place = Ptr::<u64>::new(self.lines.at(line, item));
        // SAFETY: the item has this width.
        unsafe {
            if self.width == 4 {
                M::write(place.cast(), value as u32)
            } else {
                M::write(place, value)
            }
        }
    }
}

impl Store<u64> for Integers {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [u64; N]) {
        let integers = algorithm::Integers { items: self.lines.typed(), width: self.width };
        // SAFETY: the caller vouches for the run.
        unsafe { integers.write::<M, N>(run, values) }
    }
}
