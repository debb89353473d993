//! Packing into one buffer.

mod conformance;

use super::scaled::SCALED;
use super::concat::{CONCAT, SINGLE_ROWS, SPLIT, parts, parts_mut};
use super::*;

const PACK: Operation = Operation {
    name: "pack_into", is_capturable: true,
    operands: |size| changing(CONCAT, size, 2, flat),
    model: pour,
    run: |src, dst| {
        src.with(plan(src)?, |plan| plan.pack_into(&parts(src)?, &mut dst[0].view_mut()))
    },
};

const PACK_SCALED: Operation = Operation {
    name: "pack_scaled_into", is_capturable: true,
    operands: |size| changing(PACK, size, 2, |packed| packed.of(Bf16)),
    model: SCALED.model,
    run: |src, dst| {
        let dst = &mut dst[0].view_mut::<bf16>();
        src.with(plan(src)?, |plan| plan.pack_scaled_into(&parts(src)?, SCALE, dst))
    },
};

const UNPACK: Operation = Operation {
    name: "unpack_into", is_capturable: true,
    operands: |size| changing(SPLIT, size, 0, flat),
    model: pour,
    run: |src, dst| {
        src.with(plan(src)?, |plan| plan.unpack_into(&src.floats(0), &mut parts_mut(dst)?))
    },
};

const UNPACK_NEW: Operation = Operation {
    name: "unpack", is_capturable: false,
    operands: |Size { rows, len, cols }| {
        vec![flat(Spec::input(rows + len, cols)), Spec::output(rows + len, cols)]
    },
    model: pour,
    run: |src, dst| {
        let parts = src.with(plan(src)?, |plan| plan.unpack(&src.floats(0)))?;
        crate::concat_rows_into(&parts, &mut dst[0].view_mut())
    },
};

pub const SUITE: Suite = Suite {
 operations: &[
    PACK,
    Operation {
        name: "pack", is_capturable: false,
        run: |src, dst| src.with(plan(src)?, |plan| keep(plan.pack(&parts(src)?), dst)),
        ..PACK
    },
    PACK_SCALED,
    Operation {
        name: "pack_scaled", is_capturable: false,
        run: |src, dst| {
            src.with(plan::<bf16>(src)?, |plan| keep(plan.pack_scaled(&parts(src)?, SCALE), dst))
        },
        ..PACK_SCALED
    },
    UNPACK,
    UNPACK_NEW,
    Operation {
        name: "unpack_scaled_into", is_capturable: true,
        operands: |size| changing(UNPACK, size, 0, |packed| packed.of(Bf16)),
        run: |src, dst| {
            let (packed, parts) = (src.view::<bf16>(0), &mut parts_mut(dst)?);
            src.with(plan(src)?, |plan| plan.unpack_scaled_into(&packed, SCALE, parts))
        },
        ..SCALED
    },
    Operation {
        name: "unpack_scaled", is_capturable: false,
        operands: |size| changing(UNPACK_NEW, size, 0, |packed| packed.of(Bf16)),
        run: |src, dst| {
            let packed = src.view::<bf16>(0);
            let parts = src.with(plan(src)?, |plan| plan.unpack_scaled::<f32>(&packed, SCALE))?;
            crate::concat_rows_into(&parts, &mut dst[0].view_mut())
        },
        ..SCALED
    },
],
 reach_kernels: |_| Ok(()),
};

fn flat(spec: Spec) -> Spec {
    Spec { shape: (1, spec.len()), ..spec }
}

/// For [`parts`].
fn plan<T: Pod>(src: &Inputs) -> Result<PackPlan<T>> {
    let Size { rows, len, cols } = src.size;
    let mut shapes: Vec<Shape> = vec![(1, cols); rows.min(SINGLE_ROWS)];
    shapes.extend([(rows - shapes.len(), cols), (len, cols)]);
    src.made(|home| PackPlan::new(home, &shapes, Align::NONE))
}

