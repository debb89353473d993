//! A list of parts, in the kernel's parameters if it is short and in device memory otherwise.

use core::mem::offset_of;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{load, load_param};
use cumat_device::raw::search::bisect;

/// The most 64-bit words of a table that travel in the parameters.
pub const INLINE_WORDS: usize = 384;

/// Parameters that end in a table of records. A record's first word is its search key.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct WithTable<H> {
    /// The kernel's other parameters: a whole number of words.
    pub header: H,
    /// Records in the table.
    pub len: u64,
    /// The table in device memory, or zero if it is inline.
    pub address: u64,
    /// The table, if `address` is zero.
    pub inline: [u64; INLINE_WORDS],
}

// SAFETY: every field is `Zeroable`.
unsafe impl<H: Pod> Zeroable for WithTable<H> {}

/// Lets `WithTable<$header>` be passed to a kernel.
macro_rules! table_header {
    ($header:ty) => {
        const _: () = {
            assert!(size_of::<$header>() % 8 == 0 && align_of::<$header>() <= 8);
            assert!(size_of::<WithTable<$header>>() <= 4096, "the limit for parameters");
        };
        // SAFETY: every field is `Pod`, and the first assertion rules out padding.
        unsafe impl Pod for WithTable<$header> {}
    };
}
pub(crate) use table_header;

/// How a kernel reads the table in its parameters.
pub(crate) trait Table {
    /// Reads `N` words of the table, from word `first`.
    unsafe fn words<const N: usize>(&self, first: u64) -> [u64; N];

    /// The number of the last `N`-word record whose key is at most `key`. Keys ascend from zero.
    unsafe fn search<const N: usize>(&self, key: u64) -> u64;
}

impl<H> Table for Params<'_, WithTable<H>> {
    #[inline(always)]
    unsafe fn words<const N: usize>(&self, first: u64) -> [u64; N] {
        let inline = self.param_address() + offset_of!(WithTable<H>, inline) as u64;
        let mut words = [0; N];
        // SAFETY: the caller passes words within the table.
        unsafe {
            if self.address == 0 {
                for i in 0..N {
                    words[i] = load_param(inline + 8 * (first + i as u64));
                }
            } else {
                for i in 0..N {
                    words[i] = load(self.address + 8 * (first + i as u64));
                }
            }
        }
        words
    }

    #[inline(always)]
    unsafe fn search<const N: usize>(&self, key: u64) -> u64 {
        // SAFETY: the search stays among the records.
        let holds = |_, record: u64| unsafe { self.words::<1>(record * N as u64) }[0] <= key;
        bisect::<_, 1>(0, self.len, holds)[0]
    }
}
