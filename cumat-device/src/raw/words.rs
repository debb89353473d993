//! Plain values as the 32-bit words in which they travel between threads.

use bytemuck::Pod;

/// The most words in a value.
pub const MAX_WORDS: usize = 8;

/// How many words a value takes.
pub const fn words<T>() -> usize {
    const { assert!(size_of::<T>() <= 4 * MAX_WORDS, "a value has at most 32 bytes") };
    size_of::<T>().div_ceil(4)
}

/// The largest power of two, up to 16, that divides a size.
pub const fn piece_bytes(bytes: usize) -> usize {
    1 << (bytes | 16).trailing_zeros()
}

/// Its words, and then zeros.
#[inline(always)]
pub fn to_words<T: Pod>(value: T) -> [u32; MAX_WORDS] {
    let mut all = [0; MAX_WORDS];
    // SAFETY: the words have room for the value, which has no padding.
    unsafe { all[..words::<T>()].as_mut_ptr().cast::<T>().write_unaligned(value) };
    all
}

/// The inverse of [`to_words`].
#[inline(always)]
pub fn from_words<T: Pod>(all: [u32; MAX_WORDS]) -> T {
    // SAFETY: the words are enough for a value, and any bits are one.
    unsafe { all[..words::<T>()].as_ptr().cast::<T>().read_unaligned() }
}
