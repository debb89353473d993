//! Scaling and casting.

mod conformance;

use super::gather::{GATHER, gather};
use super::matrix::COPY;
use super::*;

pub const SCALED: Operation = Operation {
    name: "scaled_into", is_capturable: true,
    operands: |size| changing(COPY, size, 1, |dst| dst.of(Bf16)),
    model: |size, src, dst| scaled(pour, size, src, dst),
    run: |src, dst| src.floats(0).scaled_into(SCALE, &mut dst[0].view_mut::<bf16>()),
};

pub const GATHER_SCALED: Operation = Operation {
    name: "gather_rows_scaled_into", is_capturable: true,
    operands: |size| changing(GATHER, size, 2, |dst| dst.of(Bf16)),
    model: |size, src, dst| scaled(gather, size, src, dst),
    run: |src, dst| {
        let dst = &mut dst[0].view_mut::<bf16>();
        src.floats(0).gather_rows_scaled_into(&*src.indices(1)?, SCALE, dst)
    },
};

pub const SUITE: Suite = Suite {
 operations: &[
    SCALED,
    Operation {
        name: "scaled", is_capturable: false,
        run: |src, dst| keep(src.floats(0).scaled::<bf16>(SCALE), dst),
        ..SCALED
    },
    GATHER_SCALED,
    Operation {
        name: "gather_rows_scaled", is_capturable: false,
        run: |src, dst| {
            keep(src.floats(0).gather_rows_scaled::<bf16>(&*src.indices(1)?, SCALE), dst)
        },
        ..GATHER_SCALED
    },
],
 reach_kernels,
};

fn reach_kernels(device: &Target) -> Result<()> {
each!(reach(device): f32 => f32, f32 => f16, f32 => bf16, f16 => f32, f16 => f16);
each!(reach(device): f16 => bf16, bf16 => f32, bf16 => f16, bf16 => bf16);
Ok(())
}

fn reach<I: Number + Castable, O: Number + Castable>(device: &Target) -> Result<()> {
    let (indices, doubled) = (reversal(device)?, |row, col| 2 * reversed(row, col));
    for shape in [(ROWS, 5), (ROWS, 16)] {
        let (src, host) =
            (matrix::<I>(device, shape, &pattern)?, host_pattern::<I>(device, shape)?);
        check(&src.gather_rows_scaled::<O>(&indices, 2.0)?, &doubled)?;
        check(&host.gather_rows_scaled::<O>(&indices, 2.0)?, &doubled)?;
        let packed = PackPlan::<O>::new(device, &[shape], Align::NONE)?.pack_scaled(&[src], 2.0)?;
        check(&packed, &|_, i| 2 * pattern(i / shape.1, i % shape.1))?;
    }
    Ok(())
}

