//! Conversions between floats, and the hardware's approximate functions.

#[cfg(target_arch = "nvptx64")]
use core::arch::asm;

/// Widens the bits of a half-precision float.
#[inline(always)]
pub fn f16_to_f32(bits: u16) -> f32 {
    gpu_or_host! {
        // SAFETY: the instruction touches only registers.
        gpu: unsafe {
            let value;
            asm!("cvt.f32.f16 {}, {};",
                out(reg32) value, in(reg16) bits, options(pure, nomem, nostack));
            value
        },
        host: half::f16::from_bits(bits).to_f32(),
    }
}

/// Rounds to the bits of the nearest half-precision float, with ties to even.
#[inline(always)]
pub fn f32_to_f16(value: f32) -> u16 {
    gpu_or_host! {
        // SAFETY: the instruction touches only registers.
        gpu: unsafe {
            let bits;
            asm!("cvt.rn.f16.f32 {}, {};",
                out(reg16) bits, in(reg32) value, options(pure, nomem, nostack));
            bits
        },
        host: half::f16::from_f32(value).to_bits(),
    }
}

/// Rounds the `f32` in an operand to a `bf16` in the high half of a register. sm_75 has no instruction
/// for it.
#[cfg(target_arch = "nvptx64")]
#[rustfmt::skip]
macro_rules! round_into {
    ($register:literal, $operand:literal) => {
        concat!(
            "bfe.u32 ", $register, ",", $operand, ",16,1;",
            "add.u32 ", $register, ",", $register, ",", $operand, ";",
            "add.u32 ", $register, ",", $register, ",32767;",
            "testp.number.f32 p,", $operand, ";",
            "selp.b32 ", $register, ",", $register, ",0x7fff0000,p;",
        )
    };
}

/// Rounds to the bits of the nearest `bf16`, with ties to even. Every NaN becomes `0x7fff`.
#[inline(always)]
pub fn f32_to_bf16(value: f32) -> u16 {
    gpu_or_host! {
        // SAFETY: the instructions touch only registers, and write the result last.
        gpu: unsafe {
            let bits: u32;
            asm!(concat!("{{.reg .b32 a;.reg .pred p;", round_into!("a", "{1}"), "shr.u32 {0},a,16;}}",
                    " // sm_80: cvt.rn.bf16x2.f32 {0},0f00000000,{1};"),
                out(reg32) bits, in(reg32) value, options(pure, nomem, nostack));
            bits as u16
        },
        host: if value.is_nan() { 0x7fff } else { half::bf16::from_f32(value).to_bits() },
    }
}

/// Like [`f32_to_bf16`] for two values, in as many instructions from sm_80 on.
#[inline(always)]
pub fn f32_to_bf16_pair(values: [f32; 2]) -> [u16; 2] {
    gpu_or_host! {
        // SAFETY: the instructions touch only registers, and write the result last.
        gpu: unsafe {
            let bits: u32;
            asm!(concat!("{{.reg .b32 a,b;.reg .pred p;", round_into!("a", "{1}"), round_into!("b", "{2}"),
                    "prmt.b32 {0},a,b,0x7632;}} // sm_80: cvt.rn.bf16x2.f32 {0},{2},{1};"),
                out(reg32) bits, in(reg32) values[0], in(reg32) values[1],
                options(pure, nomem, nostack));
            bytemuck::cast(bits)
        },
        host: values.map(f32_to_bf16),
    }
}

/// `value as u64`, without the comparisons that the compiler adds to an instruction which saturates anyway.
/// `value` is not NaN.
#[inline(always)]
pub fn f32_to_u64(value: f32) -> u64 {
    gpu_or_host! {
        // SAFETY: the instruction touches only registers.
        gpu: unsafe {
            let integer;
            asm!("cvt.rzi.u64.f32 {}, {};",
                out(reg64) integer, in(reg32) value, options(pure, nomem, nostack));
            integer
        },
        host: value as u64,
    }
}

/// `value * power_of_two + addend`, in one instruction on a GPU. Since the product is exact unless it
/// overflows or underflows, the host need not fuse the two, and can run this outside a launch.
#[inline(always)]
pub fn scale_and_add(value: f32, power_of_two: f32, addend: f32) -> f32 {
    cfg_select! {
        target_arch = "nvptx64" => {
            let sum;
            // SAFETY: the instruction touches only registers.
            unsafe {
                asm!("fma.rn.f32 {}, {}, {}, {};", out(reg32) sum, in(reg32) value,
                    in(reg32) power_of_two, in(reg32) addend, options(pure, nomem, nostack));
            }
            sum
        }
        _ => { value * power_of_two + addend }
    }
}

/// `value * factor + addend`, rounded once. It is inlined on the host too, so that a loop can use vector instructions.
#[inline(always)]
pub fn fma(value: f32, factor: f32, addend: f32) -> f32 {
    value.fused(factor, addend)
}

/// Two to the power of `exponent`, to within two units in the last place. It is exact for zero and the
/// infinities, and a subnormal result may be zero.
#[inline(always)]
pub fn exp2(exponent: f32) -> f32 {
    gpu_or_host! {
        gpu: instruction!("ex2.approx.ftz.f32", reg32, exponent),
        host: exponent.exp2(),
    }
}

/// The logarithm to base two, to about 22 bits. That of zero is negative infinity.
#[inline(always)]
pub fn log2(value: f32) -> f32 {
    gpu_or_host! {
        gpu: instruction!("lg2.approx.f32", reg32, value),
        host: value.log2(),
    }
}

/// What the hardware of both a GPU and the host rounds correctly.
pub(crate) trait Exact {
    fn fused(self, factor: Self, addend: Self) -> Self;
    fn root(self) -> Self;
    fn down(self) -> Self;
    fn up(self) -> Self;
    fn toward_zero(self) -> Self;
    fn nearest(self) -> Self;
}

macro_rules! exact {
    ($float:ident, $class:ident) => {
        impl Exact for $float {
            // Unlike inline PTX, this takes constants as operands.
            #[inline(always)]
            fn fused(self, factor: Self, addend: Self) -> Self {
                gpu_or_host! {
                    gpu: core::$float::math::mul_add(self, factor, addend),
                    host: self.mul_add(factor, addend),
                }
            }

            exact!(root: sqrt, $class, "sqrt.rn.", $float);
            exact!(down: floor, $class, "cvt.rmi.", $float.$float);
            exact!(up: ceil, $class, "cvt.rpi.", $float.$float);
            // It must be inline PTX, or the builder would take it for part of a `%`.
            exact!(toward_zero: trunc, $class, "cvt.rzi.", $float.$float);
            exact!(nearest: round_ties_even, $class, "cvt.rni.", $float.$float);
        }
    };
    ($name:ident: $host:ident, $class:ident, $instruction:literal, $float:ident $(.$source:ident)?) => {
        #[inline(always)]
        fn $name(self) -> Self {
            gpu_or_host! {
                gpu: instruction!(
                    concat!($instruction, stringify!($float) $(, ".", stringify!($source))?), $class, self),
                host: self.$host(),
            }
        }
    };
}

exact!(f32, reg32);
exact!(f64, reg64);

/// The larger value, or a NaN if there is one.
#[inline(always)]
pub fn maximum(left: f32, right: f32) -> f32 {
    gpu_or_host! {
        // SAFETY: the instructions touch only registers, and write the result last.
        gpu: unsafe {
            let result;
            asm!(concat!("{{.reg .b32 a;.reg .pred p;max.f32 a,{1},{2};setp.num.f32 p,{1},{2};",
                    "selp.b32 {0},a,0x7fffffff,p;}} // sm_80: max.NaN.f32 {0},{1},{2};"),
                out(reg32) result, in(reg32) left, in(reg32) right, options(pure, nomem, nostack));
            result
        },
        host: if (left > right) | left.is_nan() { left } else { right },
    }
}

/// The smaller value, or a NaN if there is one.
#[inline(always)]
pub fn minimum(left: f32, right: f32) -> f32 {
    gpu_or_host! {
        // SAFETY: the instructions touch only registers, and write the result last.
        gpu: unsafe {
            let result;
            asm!(concat!("{{.reg .b32 a;.reg .pred p;min.f32 a,{1},{2};setp.num.f32 p,{1},{2};",
                    "selp.b32 {0},a,0x7fffffff,p;}} // sm_80: min.NaN.f32 {0},{1},{2};"),
                out(reg32) result, in(reg32) left, in(reg32) right, options(pure, nomem, nostack));
            result
        },
        host: if (left < right) | left.is_nan() { left } else { right },
    }
}
