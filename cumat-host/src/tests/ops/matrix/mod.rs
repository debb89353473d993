//! Copies and fills.

mod conformance;
mod format;

use super::*;

pub const COPY: Operation = Operation {
    name: "copy_from", is_capturable: true,
    operands: |Size { rows, cols, .. }| vec![Spec::input(rows, cols), Spec::output(rows, cols)],
    model: pour,
    run: |src, dst| dst[0].view_mut().copy_from(&src.floats(0)),
};

pub const UPLOAD: Operation = Operation {
    name: "copy_from_slice", is_capturable: false,
    operands: |size| changing(COPY, size, 0, Spec::in_slice),
    model: pour,
    run: |src, dst| dst[0].view_mut::<f32>().copy_from_slice(&src.slice(0)),
};

pub const SUITE: Suite = Suite {
 operations: &[
    COPY,
    Operation { name: "to_matrix", is_capturable: false, run: |src, dst| keep(src.floats(0).to_matrix(), dst), ..COPY },
    UPLOAD,
    Operation {
        name: "fill", is_capturable: true,
        operands: |Size { rows, cols, .. }| vec![Spec::output(rows, cols)],
        model: fill,
        run: |src, dst| dst[0].view_mut().fill(src.size.len as f32),
    },
Operation { name: "to_device", is_capturable: false, run: |src, dst| {
let on_cpu = src.floats(0).to_device(&Device::cpu())?;
keep(on_cpu.to_device(src.floats(0).stream()), dst) }, ..COPY },
],
 reach_kernels: |_| Ok(()),
};

fn fill(size: Size, _: &[Grid], dst: &mut [Grid]) {
    dst[0].values.fill(size.len as f64);
}

