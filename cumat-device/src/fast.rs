//! The hardware's approximate functions of an `f32`. Each takes one or two instructions, where
//! [`GpuFloat`](crate::GpuFloat)'s take tens.
//!
//! Their errors are far below what rounding to a half loses, apart from that of [`tanh`], which is about as large.
//! A subnormal argument or result may count as zero. The emulator and the CPU use `std`'s accurate functions in
//! their place, so their bits differ from a GPU's.
//!
//! | Function | Error |
//! |---|---|
//! | [`recip`], [`div`], [`sqrt`], [`rsqrt`], [`exp2`] | 2^-22 of the result |
//! | [`exp`] | `2^-22 + 2^-23 * abs(x)` of the result |
//! | [`log2`], [`ln`] | 2^-21 of the result, or of one if that is larger |
//! | [`sin`], [`cos`] | `2^-21 + 2^-22 * abs(x)`, whatever the result |
//! | [`tanh`] | 2^-11 of the result |
//!
//! ```
//! use cumat_device::prelude::*;
//!
//! fn silu(x: f32) -> f32 {
//!     fast::div(x, 1.0 + fast::exp(-x))
//! }
//! assert!((silu(1.0) - 0.731_058_6).abs() < 1e-6);
//! ```

use core::f32::consts::{LN_2, LOG2_E};

use crate::raw::intrinsics;

/// `1 / x`.
#[inline(always)]
pub fn recip(x: f32) -> f32 {
    gpu_or_host! { gpu: instruction!("rcp.approx.ftz.f32", reg32, x), host: x.recip() }
}

/// `x` times the [`recip`] of `y`, which may be zero if the size of `y` is above 2^126.
#[doc(alias = "__fdividef")]
#[inline(always)]
pub fn div(x: f32, y: f32) -> f32 {
    x * recip(y)
}

/// The square root.
#[inline(always)]
pub fn sqrt(x: f32) -> f32 {
    gpu_or_host! { gpu: instruction!("sqrt.approx.ftz.f32", reg32, x), host: x.sqrt() }
}

/// One over the square root.
#[inline(always)]
pub fn rsqrt(x: f32) -> f32 {
    gpu_or_host! { gpu: instruction!("rsqrt.approx.ftz.f32", reg32, x), host: x.sqrt().recip() }
}

/// Two to the power of `x`.
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    intrinsics::exp2(x)
}

/// `e` to the power of `x`.
#[doc(alias = "__expf")]
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    exp2(x * LOG2_E)
}

/// The logarithm to base two.
#[inline(always)]
pub fn log2(x: f32) -> f32 {
    gpu_or_host! { gpu: instruction!("lg2.approx.ftz.f32", reg32, x), host: x.log2() }
}

/// The natural logarithm.
#[doc(alias = "__logf")]
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    log2(x) * LN_2
}

/// The sine. It is only for angles of a few turns, which those of a rotary embedding are not.
#[doc(alias = "__sinf")]
#[inline(always)]
pub fn sin(x: f32) -> f32 {
    gpu_or_host! { gpu: instruction!("sin.approx.ftz.f32", reg32, x), host: x.sin() }
}

/// The cosine, likewise.
#[doc(alias = "__cosf")]
#[inline(always)]
pub fn cos(x: f32) -> f32 {
    gpu_or_host! { gpu: instruction!("cos.approx.ftz.f32", reg32, x), host: x.cos() }
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    gpu_or_host! { gpu: instruction!("tanh.approx.f32", reg32, x), host: x.tanh() }
}
