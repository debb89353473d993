//! Conversions between floats.

#[cfg(target_arch = "nvptx64")]
use core::arch::asm;

/// Widens the bits of a half-precision float.
#[inline(always)]
pub fn f16_to_f32(bits: u16) -> f32 {
    per_target! {
        // SAFETY: the instruction touches only registers.
        gpu: unsafe {
            let value;
            asm!("cvt.f32.f16 {}, {};",
                out(reg32) value, in(reg16) bits, options(pure, nomem, nostack));
            value
        },
        emulator: machine::f16_to_f32(bits),
    }
}

/// Rounds to the bits of the nearest half-precision float, with ties to even.
#[inline(always)]
pub fn f32_to_f16(value: f32) -> u16 {
    per_target! {
        // SAFETY: the instruction touches only registers.
        gpu: unsafe {
            let bits;
            asm!("cvt.rn.f16.f32 {}, {};",
                out(reg16) bits, in(reg32) value, options(pure, nomem, nostack));
            bits
        },
        emulator: machine::f32_to_f16(value),
    }
}
