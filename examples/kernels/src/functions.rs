//! The four functions of the tutorial, for the benchmarks. Nothing in them is tuned.

use cumat_device::prelude::*;

/// `silu(gate) * up`.
#[map(T = [bf16])]
pub fn swiglu<T: Float>(gate: T, up: T) -> T {
    let (gate, up) = (gate.to_f32(), up.to_f32());
    T::from_f32(gate / (1.0 + (-gate).exp()) * up)
}

/// Scales each row to a mean square of one, and then by a gain for each column.
#[reduce_then_map(T = [bf16])]
pub fn rms_norm<T: Float>(x: T, gain: T, #[scalar] epsilon: f32, at: Position) -> T {
    let x = x.to_f32();
    let squares: f32 = combine!(Add, x * x);
    T::from_f32(x * (squares / at.ncols() as f32 + epsilon).rsqrt() * gain.to_f32())
}

/// The map from `h` to `a * h + b`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Affine {
    /// The factor.
    pub a: f32,
    /// The term.
    pub b: f32,
}

/// One map, and then another.
#[operator(identity = Affine { a: 1.0, b: 0.0 })]
pub fn compose(first: Affine, then: Affine) -> Affine {
    Affine { a: then.a * first.a, b: then.a * first.b + then.b }
}

/// Whether a number is under a limit.
#[filter]
pub fn is_below(x: f32, #[scalar] limit: f32) -> bool {
    x < limit
}
