//! Counting keys.

mod conformance;
mod plan;

use super::*;

/// Unless they are checked, about half of the keys are padding.
const BINCOUNT: Operation = Operation {
    name: "bincount_into",
    is_capturable: true,
    operands: |Size { rows, len, cols }| {
        vec![Spec::ids(len, cols, rows), Spec::output(1, rows).of(I64)]
    },
    model: bincount,
    run: |src, dst| src.marked::<i64>(0).bincount_into::<i64>(&mut dst[0].view_mut()),
};

pub const SUITE: Suite = Suite {
    operations: &[
        BINCOUNT,
        Operation {
            name: "bincount",
            is_capturable: false,
            run: |src, dst| keep(src.marked::<i64>(0).bincount::<i64>(src.size.rows), dst),
            ..BINCOUNT
        },
    ],
    reach_kernels,
};

fn bincount(size: Size, src: &[Grid], dst: &mut [Grid]) {
    dst[0].values.fill(0.0);
    for &key in src[0].values.iter().filter(|key| (0.0..size.rows as f64).contains(key)) {
        dst[0][(0, key as usize)] += 1.0;
    }
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): u32, i64);
    // With no bins to count in, the keys are only checked.
    Matrix::from_slice(device, (2, 2), &[-1; 4])?.bincount::<i64>(0)?.stream().synchronize()
}

/// With real sizes, only millions of keys are partitioned.
pub fn reach_with_small_tiles(device: &Target) -> Result<()> {
    each!(reach(device): u32, i64);
    Ok(())
}

/// Few bins are counted in shared memory, in one window or several, and many through a hash table.
fn reach<K: Number + IntegerIndex>(device: &Target) -> Result<()> {
    let keys = matrix::<K>(device, (50, 100), &|_, col| col)?;
    for bins in [70, 13_000, 130_000] {
        check(&keys.view().lenient().bincount::<K>(bins)?, &|_, bin| if bin < 100 { 50 } else { 0 })?;
    }
    Ok(())
}
