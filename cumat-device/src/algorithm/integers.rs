//! A destination for positions or counts, in an integer type that the caller chooses at run time.

use bytemuck::{Pod, Zeroable};

use super::{Memory, Run, Store, Strided};

/// Lines of integers, which take the low bits of each value. So `u64::MAX` becomes -1.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Integers {
    /// Where they are.
    pub items: Strided<u8>,
    /// Bytes in each: 4 or 8.
    pub width: u64,
}

impl Store<u64> for Integers {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [u64; N]) {
        // SAFETY: the caller vouches for the run, whose items have this width.
        unsafe {
            match self.width {
                4 => self.items.cast().write::<M, N>(run, values.map(|value| value as u32)),
                _ => self.items.cast().write::<M, N>(run, values),
            }
        }
    }
}
