//! Moving a few bytes of a line as words, in the widest pieces that its layout allows.

use cumat_device::algorithm::{Memory, Ptr};
use cumat_device::raw::intrinsics::opaque;

use crate::key::Bits;

/// How the bytes of lines lie.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    /// If it is 4 or more, bytes are adjacent, and every address and length is a multiple of it.
    pub width: u32,
    /// From one byte to the next.
    pub stride: u64,
}

impl Pieces {
    /// `len` bytes from each address that exists, and then zeros. If any does, that is at least one.
    #[inline(always)]
    pub unsafe fn read<M: Memory, const W: usize, const K: usize>(
        self,
        (addresses, exists): ([u64; K], [bool; K]),
        len: u32,
    ) -> [[u32; W]; K] {
        let mut words = [[0; W]; K];
        // SAFETY: the caller vouches for the spans, and only pieces within them are read.
        unsafe {
            if self.width >= 8 {
                for k in 0..K {
                    for w in 0..W / 2 {
                        if exists[k] & (w == 0 || 8 * (w as u32) < len) {
                            [words[k][2 * w], words[k][2 * w + 1]] =
                                M::read_wide(Ptr::new(addresses[k]).byte_add(8 * w as u64));
                        }
                    }
                }
            } else if self.width == 4 {
                for k in 0..K {
                    for w in 0..W {
                        if exists[k] & (w == 0 || 4 * (w as u32) < len) {
                            words[k][w] = M::read(Ptr::new(addresses[k]).byte_add(4 * w as u64));
                        }
                    }
                }
            } else {
                // From the last byte down, shifting in each. Unrolled, this would need registers for every address.
                let mut byte = opaque(len);
                while byte > 0 {
                    byte = opaque(byte - 1);
                    let mut bytes = [0u8; K];
                    for k in 0..K {
                        if exists[k] {
                            bytes[k] = M::read(self.at(addresses[k], byte));
                        }
                    }
                    for k in 0..K {
                        for w in (1..W).rev() {
                            words[k][w] = words[k][w] << 8 | words[k][w - 1] >> 24;
                        }
                        words[k][0] = words[k][0] << 8 | u32::from(bytes[k]);
                    }
                }
            }
        }
        words
    }

    /// Writes the first `len` bytes of two words.
    #[inline(always)]
    pub unsafe fn write<M: Memory>(self, (address, len): (u64, u32), words: [u32; 2]) {
        // SAFETY: the caller vouches for the span, and only pieces within it are written.
        unsafe {
            if (self.width >= 8) & (len == 8) {
                M::write_wide(Ptr::new(address), words);
            } else if self.width >= 4 {
                for w in 0..2 {
                    if 4 * (w as u32) < len {
                        M::write(Ptr::new(address).byte_add(4 * w as u64), words[w]);
                    }
                }
            } else if self.stride == 1 {
                let mut rest = Unwritten { address, len, bits: bytemuck::cast(words) };
                rest.write_if::<M, u8>(rest.address & 1 != 0);
                rest.write_if::<M, u16>(rest.address & 2 != 0);
                rest.write_if::<M, u32>(true);
                rest.write_if::<M, u32>(true);
                rest.write_if::<M, u16>(true);
                rest.write_if::<M, u8>(true);
            } else {
                let (bits, mut byte) = (bytemuck::cast::<_, u64>(words), 0);
                while byte < len {
                    M::write(self.at(address, byte), (bits >> (8 * byte)) as u8);
                    byte = opaque(byte + 1);
                }
            }
        }
    }

    #[inline(always)]
    fn at(self, address: u64, byte: u32) -> Ptr<u8> {
        Ptr::new(address).byte_add(self.stride.wrapping_mul(byte.into()))
    }
}

/// Adjacent bytes on their way to any address, in pieces that grow with its alignment, and then shrink.
struct Unwritten {
    address: u64,
    len: u32,
    bits: u64,
}

impl Unwritten {
    /// Writes the next bytes as a `T`, if that is wanted and there are enough. The address is then aligned for it.
    #[inline(always)]
    unsafe fn write_if<M: Memory, T: Bits>(&mut self, is_wanted: bool) {
        let bytes = size_of::<T>() as u32;
        if is_wanted & (self.len >= bytes) {
            // SAFETY: the caller vouches for the bytes, and for their alignment.
            unsafe { M::write(Ptr::new(self.address), T::truncate(self.bits)) };
            self.address += u64::from(bytes);
            (self.len, self.bits) = (self.len - bytes, self.bits >> (8 * bytes));
        }
    }
}
