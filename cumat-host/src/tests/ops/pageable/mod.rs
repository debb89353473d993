//! Gathers from a plain slice.

mod conformance;

use super::scaled::GATHER_SCALED;
use super::gather::gather;
use super::*;

const GATHER_FROM_SLICE: Operation = Operation {
    name: "gather_rows_from_slice", is_capturable: false,
    operands: |Size { rows, len, cols }| {
        let (table, indices) = (Spec::input(rows, cols), Spec::indices(len, rows));
        vec![table.in_slice(), indices.in_slice(), Spec::output(len, cols)]
    },
    model: gather,
    run: |src, dst| {
        dst[0].view_mut().gather_rows_from_slice(&src.slice::<f32>(0), &src.slice::<i64>(1))
    },
};

pub const SUITE: Suite = Suite {
 operations: &[
    GATHER_FROM_SLICE,
    Operation {
        name: "gather_rows_scaled_from_slice", is_capturable: false,
        operands: |size| changing(GATHER_FROM_SLICE, size, 0, |table| table.of(Bf16)),
        run: |src, dst| {
            let (table, indices) = (src.slice::<bf16>(0), src.slice::<i64>(1));
            dst[0].view_mut::<f32>().gather_rows_scaled_from_slice(&table, &indices, SCALE)
        },
        ..GATHER_SCALED
    },
],
 reach_kernels: |_| Ok(()),
};

