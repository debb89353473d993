//! Scatters that keep the minimum or the maximum.

mod conformance;

use super::*;

const MAX: Operation = Operation {
    name: "scatter_reduce_rows",
    is_capturable: true,
    operands: |size| operands(size, F32),
    model: |size, src, dst| keep_best(size, src, dst, f64::max),
    run: |src, dst| dst[0].view_mut().scatter_reduce_rows(&*src.indices(1)?, &src.floats(0), op::Max),
};

pub const SUITE: Suite = Suite {
    operations: &[
        MAX,
        // Halves take a sort, where wider items are updated atomically.
        Operation {
            operands: |size| operands(size, Bf16),
            model: |size, src, dst| keep_best(size, src, dst, f64::min),
            run: |src, dst| {
                dst[0].view_mut().scatter_reduce_rows(&*src.indices(1)?, &src.view::<bf16>(0), op::Min)
            },
            ..MAX
        },
    ],
    reach_kernels,
};

fn operands(Size { rows, len, cols }: Size, element: crate::tests::model::Type) -> Vec<Spec> {
    let [src, dst] = [Spec::input(len, cols), Spec::output(rows, cols)].map(|it| it.of(element).holding(Terms));
    vec![src, Spec::indices(len, rows), dst]
}

fn keep_best(size: Size, src: &[Grid], dst: &mut [Grid], best: fn(f64, f64) -> f64) {
    for (position, &index) in src[1].values.iter().enumerate() {
        let Some(row) = dst[0].find_row(index) else { continue };
        for col in 0..size.cols {
            dst[0][(row, col)] = best(dst[0][(row, col)], src[0][(position, col)]);
        }
    }
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): u8, f16, f32, u64);
    Ok(())
}

/// One key is popular, and one row gets none.
fn reach<T: Number + Scatterable<op::Max>>(device: &Target) -> Result<()> {
    let keys = Vec::from_iter((0..204usize).map(|position| position.saturating_sub(201)));
    let largest = |key, col| {
        let rows = (0..keys.len()).filter(|&row| keys[row] == key);
        rows.map(|row| pattern(row, col)).max().unwrap_or(0)
    };
    for cols in [9, 8] {
        let src = matrix::<T>(device, (keys.len(), cols), &pattern)?;
        let mut dst = Matrix::zeros(device, (4, cols))?;
        dst.scatter_reduce_rows(&keys, &src, op::Max)?;
        check(&dst, &largest)?;
        // Nothing on the host is updated atomically.
        let mut host = HostMatrix::zeros(device, (4, cols))?;
        host.scatter_reduce_rows(&keys, &src, op::Max)?;
        check(&host.to_matrix()?, &largest)?;
    }
    Ok(())
}
