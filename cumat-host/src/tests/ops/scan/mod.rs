//! Scans and recurrences.

mod conformance;
pub(super) mod operators;
mod plan;

use super::matrix::COPY;
use super::*;

const SCAN: Operation = Operation {
    name: "prefix_sum_into",
    is_capturable: true,
    operands: |size| changing(COPY, size, 0, |src| src.holding(Terms)),
    model: |size, src, dst| running(size, src, dst, 0.0, |sum, _, term| sum + term),
    run: |src, dst| src.floats(0).prefix_sum_into(scan(src.size), &mut dst[0].view_mut::<f32>()),
};

const MAXIMA: Operation = Operation {
    name: "scan_into",
    // The model's matrices hold no infinity, with which an exclusive scan would start.
    model: |size, src, dst| {
        running(inclusive(size), src, dst, f64::MIN, |most, _, it| most.max(it))
    },
    run: |src, dst| {
        src.floats(0).scan_into(scan(inclusive(src.size)), op::Max, &mut dst[0].view_mut::<f32>())
    },
    ..SCAN
};

const RECURRENCE: Operation = Operation {
    name: "recurrence_into",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| {
        let input = Spec::input(rows, cols);
        vec![input.holding(Terms), input.holding(Signs), Spec::output(rows, cols)]
    },
    model: |size, src, dst| running(size, src, dst, 0.0, |h, a, b| a * h + b),
    run: |src, dst| {
        src.floats(0).recurrence_into(scan(src.size), &src.floats(1), &mut dst[0].view_mut::<f32>())
    },
};

pub const SUITE: Suite = Suite {
    operations: &[
        SCAN,
        Operation {
            name: "prefix_sum",
            is_capturable: false,
            run: |src, dst| keep(src.floats(0).prefix_sum(scan(src.size)), dst),
            ..SCAN
        },
        Operation {
            name: "prefix_sum_as",
            is_capturable: false,
            operands: |size| changing(SCAN, size, 0, |src| src.of(Bf16)),
            run: |src, dst| keep(src.view::<bf16>(0).prefix_sum_as::<f32>(scan(src.size)), dst),
            ..SCAN
        },
        Operation {
            name: "prefix_sum_in_place",
            is_capturable: true,
            operands: |Size { rows, cols, .. }| vec![Spec::output(rows, cols).holding(Terms)],
            run: |src, dst| dst[0].view_mut::<f32>().prefix_sum_in_place(scan(src.size)),
            ..SCAN
        },
        MAXIMA,
        Operation {
            name: "scan",
            is_capturable: false,
            operands: |size| changing(SCAN, size, 0, |src| src.holding(Signs)),
            model: |size, src, dst| running(size, src, dst, 1.0, |product, _, it| product * it),
            run: |src, dst| keep(src.floats(0).scan(scan(src.size), op::Product), dst),
        },
        Operation {
            name: "scan_in_place",
            is_capturable: true,
            operands: |Size { rows, cols, .. }| vec![Spec::output(rows, cols).holding(Terms)],
            model: |size, src, dst| {
                running(inclusive(size), src, dst, f64::MAX, |least, _, it| least.min(it))
            },
            run: |src, dst| {
                dst[0].view_mut::<f32>().scan_in_place(scan(inclusive(src.size)), op::Min)
            },
        },
        RECURRENCE,
        Operation {
            name: "recurrence",
            is_capturable: false,
            run: |src, dst| keep(src.floats(0).recurrence(scan(src.size), &src.floats(1)), dst),
            ..RECURRENCE
        },
    ],
    reach_kernels,
};

pub(super) fn scan(size: Size) -> Scan {
    let [is_down, is_exclusive, is_reverse] = scan_options(size);
    let scan = if is_down { Scan::down_cols() } else { Scan::along_rows() };
    let scan = if is_exclusive { scan.exclusive() } else { scan };
    if is_reverse { scan.reverse() } else { scan }
}

/// Whether a scan goes down columns, is exclusive, and is reversed. It has no other use for `len`.
pub(super) fn scan_options(size: Size) -> [bool; 3] {
    [1, 2, 4].map(|bit| size.len & bit != 0)
}

fn inclusive(size: Size) -> Size {
    Size { len: size.len & !2, ..size }
}

/// In place, if there is no input. A step takes the result so far, a factor if there are any, and a term.
fn running(size: Size, src: &[Grid], dst: &mut [Grid], start: f64, step: fn(f64, f64, f64) -> f64) {
    let [is_down, is_exclusive, is_reverse] = scan_options(size);
    let terms = src.first().unwrap_or(&dst[0]).clone();
    let (lines, len) = if is_down { (size.cols, size.rows) } else { (size.rows, size.cols) };
    for line in 0..lines {
        let mut before = start;
        for turn in 0..len {
            let item = if is_reverse { len - 1 - turn } else { turn };
            let at = if is_down { (item, line) } else { (line, item) };
            let after = step(before, src.get(1).map_or(1.0, |factors| factors[at]), terms[at]);
            dst[0][at] = if is_exclusive { before } else { after };
            before = after;
        }
    }
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): u32 => u32, u64 => u64, f32 => f32, f64 => f64);
    each!(reach(device): f16 => f16, bf16 => bf16, f16 => f32, bf16 => f32);
    operators::reach_kernels(device)
}

/// One shape for each kernel. Those that look back have several tiles.
fn reach<I: Number + Summable<O>, O: Number>(device: &Target) -> Result<()> {
    let along_rows = [(3, 100), (1, 11_000)].map(|shape| (shape, false));
    let down_cols = [(3, 40), (600, 32), (20, 129), (9000, 2)].map(|shape| (shape, true));
    for (shape, is_down) in along_rows.into_iter().chain(down_cols) {
        // Every third element of a line is one.
        let place = |row, col| if is_down { row } else { col };
        let src = matrix::<I>(device, shape, &|row, col| (place(row, col) % 3 == 0).into())?;
        let scan = if is_down { Scan::down_cols() } else { Scan::along_rows() };
        check(&src.prefix_sum_as::<O>(scan)?, &|row, col| place(row, col) / 3 + 1)?;
    }
    Ok(())
}
