//! Words of four bytes: rearranging them, and converting them to and from floats.

#[cfg(target_arch = "nvptx64")]
use core::arch::asm;

use super::f16_to_f32;

/// Byte `i` of the result is the byte of `words` that the low three bits of nibble `i` of `selector` name.
#[inline(always)]
pub fn permute_bytes(words: [u32; 2], selector: u32) -> u32 {
    gpu_or_host! {
        // SAFETY: the instruction touches only registers.
        gpu: unsafe {
            let word;
            asm!("prmt.b32 {}, {}, {}, {};", out(reg32) word, in(reg32) words[0], in(reg32) words[1],
                in(reg32) selector & 0x7777, options(pure, nomem, nostack));
            word
        },
        host: {
            let bytes = u64::from(words[1]) << 32 | u64::from(words[0]);
            let byte = inlined!(|i: u32| (bytes >> (8 * (selector >> (4 * i) & 7))) as u8);
            u32::from_le_bytes([byte(0), byte(1), byte(2), byte(3)])
        },
    }
}

/// The low byte of each word.
#[inline(always)]
pub fn low_bytes([a, b, c, d]: [u32; 4]) -> u32 {
    permute_bytes([permute_bytes([a, b], 0x40), permute_bytes([c, d], 0x40)], 0x5410)
}

/// The largest finite E4M3 float. The type has no infinities.
pub const E4M3_MAX: f32 = 448.0;

/// All but the sign of an E4M3 NaN.
const E4M3_NAN: u32 = 0x7f;

/// By how much the bias of an `f32`'s exponent exceeds that of an E4M3's.
const EXTRA_BIAS: u32 = 127 - 7;

/// Rounds each to the nearest finite E4M3 float, with ties to even. Every NaN becomes `0x7f`.
#[inline(always)]
pub fn f32_to_e4m3(values: [f32; 4]) -> u32 {
    match converts_e4m3() {
        true => {
            let pairs = [round_pair(values[0], values[1]), round_pair(values[2], values[3])];
            bytemuck::cast(pairs)
        }
        false => low_bytes(values.map(round_by_adding)),
    }
}

/// Widens the E4M3 float in one byte of a word. Two that share a half of it share an instruction.
#[inline(always)]
pub fn e4m3_to_f32(word: u32, byte: u32) -> f32 {
    match converts_e4m3() {
        true => {
            f16_to_f32((widen_pair((word >> (16 * (byte / 2))) as u16) >> (16 * (byte % 2))) as u16)
        }
        false => widen_by_multiplying(word, byte),
    }
}

/// The code is in the low byte.
#[inline(always)]
fn round_by_adding(value: f32) -> u32 {
    let size = value.abs().min(E4M3_MAX);
    let exponent = (size.to_bits() >> 23).max(EXTRA_BIAS + 1);
    // The last bit of this sum is worth one step of the result, so its low bits count the steps from zero.
    let steps = (size + f32::from_bits((exponent + 20) << 23)).to_bits();
    let code = steps + 8 * (exponent - EXTRA_BIAS - 1);
    if value.is_nan() { E4M3_NAN } else { code | value.to_bits() >> 31 << 7 }
}

#[inline(always)]
fn widen_by_multiplying(word: u32, byte: u32) -> f32 {
    let (sizes, to_top) = (word & 0x7f7f_7f7f, 24 - 8 * byte);
    // Only a NaN carries into the top bit of its byte, which the signed shift spreads over the exponent.
    let marked = sizes | (sizes + 0x0101_0101) & 0x8080_8080;
    let size = ((marked << to_top) as i32 >> 4) as u32 & 0x7ff0_0000;
    f32::from_bits(word << to_top & 1 << 31 | size) * f32::from_bits((127 + EXTRA_BIAS) << 23)
}

/// Whether the two functions below work. It is settled when the PTX is loaded, so the driver drops the other branch.
#[inline(always)]
fn converts_e4m3() -> bool {
    gpu_or_host! {
        // SAFETY: the instruction touches only a register.
        gpu: unsafe {
            let answer: u32;
            asm!("mov.b32 {0},0; // sm_90: mov.b32 {0},1;", out(reg32) answer, options(pure, nomem, nostack));
            answer != 0
        },
        host: false,
    }
}

#[inline(always)]
fn round_pair(low: f32, high: f32) -> u16 {
    gpu_or_host! {
        // SAFETY: the instruction touches only registers.
        gpu: unsafe {
            let pair;
            asm!("mov.b16 {0},0; // sm_90: cvt.rn.satfinite.e4m3x2.f32 {0},{2},{1};",
                out(reg16) pair, in(reg32) low, in(reg32) high, options(pure, nomem, nostack));
            pair
        },
        host: unreachable!("the host rounds {low} and {high} by adding"),
    }
}

/// Gives two `f16`s.
#[inline(always)]
fn widen_pair(pair: u16) -> u32 {
    gpu_or_host! {
        // SAFETY: the instruction touches only registers.
        gpu: unsafe {
            let halves;
            asm!("mov.b32 {0},0; // sm_90: cvt.rn.f16x2.e4m3x2 {0},{1};",
                out(reg32) halves, in(reg16) pair, options(pure, nomem, nostack));
            halves
        },
        host: unreachable!("the host widens {pair} by multiplying"),
    }
}
