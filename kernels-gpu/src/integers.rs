//! A destination for positions or counts, in an integer type that the caller chooses at run time.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{self, Memory, Run, Store};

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

impl Store<u64> for Integers {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [u64; N]) {
        let integers = algorithm::Integers { items: self.lines.typed(), width: self.width };
        // SAFETY: the caller vouches for the run.
        unsafe { integers.write::<M, N>(run, values) }
    }
}
