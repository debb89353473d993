//! Casts between number types.

mod conformance;
pub mod reference;

use super::matrix::COPY;
use super::*;

const CAST: Operation = Operation {
    name: "cast_into", is_capturable: true,
    operands: |size| {
        let mut specs = changing(COPY, size, 1, |dst| dst.of(I64));
        specs[0] = specs[0].holding(Terms).or_checked(specs[0].shape, Terms);
        specs
    },
    model: pour,
    run: |src, dst| src.marked::<f32>(0).cast_into(&mut dst[0].view_mut::<i64>()),
};

pub const SUITE: Suite = Suite {
 operations: &[
    CAST,
    Operation {
        name: "cast", is_capturable: false,
        run: |src, dst| keep(src.marked::<f32>(0).cast::<i64>(), dst),
        ..CAST
    },
],
 reach_kernels,
};

fn reach_kernels(device: &Target) -> Result<()> {
each!(reach(device): u8 => i8, u8 => f16, u8 => f32, u8 => i64);
each!(reach(device): bf16 => u8, bf16 => f16, bf16 => i32, bf16 => f64);
each!(reach(device): f32 => i8, f32 => bf16, f32 => u32, f32 => i64);
each!(reach(device): i64 => u8, i64 => bf16, i64 => i32, i64 => f64);
Ok(())
}

fn reach<I: Number + Numeric, O: Number + Numeric>(device: &Target) -> Result<()> {
    let src = matrix::<I>(device, (ROWS, 35), &pattern)?;
    check(&src.cast::<O>()?, &pattern)?;
    check(&src.cols(1..)?.cast::<O>()?, &|row, col| pattern(row, col + 1))
}
