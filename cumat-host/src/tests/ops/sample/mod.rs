//! Drawing by weight.

mod conformance;

use super::search::QUERIES;
use super::*;

const SAMPLE: Operation = Operation {
    name: "sample_into", is_capturable: true,
    operands: |Size { rows, len, cols }| {
        let (weights, uniforms) = (Spec::input(rows, cols), Spec::input(rows, len));
        vec![weights.holding(Weights), uniforms.holding(Uniforms), Spec::output(rows, len).of(I64)]
    },
    model: sample,
    run: |src, dst| src.floats(0).sample_into(&src.floats(1), &mut dst[0].view_mut()),
};

const SAMPLE_F64: Operation = Operation { name: "sample_f64_into", operands: |size| changing(SAMPLE, size, 1, |uniforms| uniforms.of(F64)), run: |src, dst| src.floats(0).sample_f64_into(&src.view::<f64>(1), &mut dst[0].view_mut()), ..SAMPLE };

pub const SUITE: Suite = Suite {
 operations: &[
    SAMPLE,
    Operation {
        name: "sample", is_capturable: false,
        run: |src, dst| keep(src.floats(0).sample(&src.floats(1)), dst),
        ..SAMPLE
    },
SAMPLE_F64,
Operation { name: "sample_f64", is_capturable: false, run: |src, dst| keep(src.floats(0).sample_f64(&src.view::<f64>(1)), dst), ..SAMPLE_F64 },
],
 reach_kernels,
};

fn sample(_: Size, src: &[Grid], dst: &mut [Grid]) {
    dst[0].set_each(|row, col| {
        let weights = src[0].row(row);
        let mut left = src[1][(row, col)] * weights.iter().sum::<f64>();
        let pick = weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        pick.map_or(-1.0, |pick| pick as f64)
    });
}

fn reach_kernels(device: &Target) -> Result<()> {
each!(reach(device): f32, f64, f16, bf16);
Ok(())
}

fn reach<T: Number + Weight>(device: &Target) -> Result<()> {
    let odd_columns = matrix::<T>(device, (2, 128), &|_, col| col % 2)?;
let picks = |row, col| 2 * pattern(row, col) + 1;
    for draws in QUERIES {
        let uniforms = matrix::<f32>(device, (2, draws), &pattern)?.scaled::<f32>(1.0 / 64.0)?;
        check(&odd_columns.sample(&uniforms)?, &picks)?;
let wide = uniforms.to_vec()?.into_iter().map(f64::from).collect::<Vec<_>>();
check(&odd_columns.sample_f64(&Matrix::from_slice(device, (2, draws), &wide)?)?, &picks)?;
    }
    // So long that its tiles have parents.
    let long = matrix::<T>(device, (1, 170_000), &|_, col| usize::from(col == 165_000))?;
    check(&long.sample(&Matrix::zeros(device, (1, 1))?)?, &|_, _| 165_000)?;
    Ok(())
}

