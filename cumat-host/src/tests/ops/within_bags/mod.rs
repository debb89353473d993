//! Reductions, scans and softmax over bags.

mod conformance;
mod plan;

use fastrand::Rng;

use super::reduce::reference::TYPES;
use super::scan::operators::check_within_bags;
use super::scan::{scan, scan_options};
use super::sums::{bag_offsets, bags};
use super::*;

/// The source has `len` rows, in `rows + 1` bags.
const SUM: Operation = Operation {
    name: "reduce_into",
    is_capturable: true,
    operands: |size| vec![source(size, Terms), Spec::output(size.rows + 1, size.cols)],
    model: |size, src, dst| dst[0].set_each(|bag, col| column(size, &src[0], bag, col).sum::<f64>() + 0.0),
    run: |src, dst| src.with(bags(src)?, |bags| src.floats(0).reduce_into(&*bags, op::Sum, &mut dst[0].view_mut::<f32>())),
};

const SOFTMAX: Operation = Operation {
    name: "softmax_into",
    is_capturable: true,
    operands: |size| vec![source(size, Logits), Spec::output(size.len, size.cols)],
    model: |size, src, dst| {
        let offsets = bag_offsets(size);
        dst[0].set_each(|row, col| {
            let bag = || column(size, &src[0], offsets.partition_point(|&it| it <= row) - 1, col);
            let max = bag().fold(f64::MIN, f64::max);
            (src[0][(row, col)] - max).exp() / bag().filter(|&it| it == max).count() as f64
        });
    },
    run: |src, dst| src.with(bags(src)?, |bags| src.floats(0).softmax_into(&*bags, &mut dst[0].view_mut::<f32>())),
};

pub const SUITE: Suite = Suite {
    operations: &[
        SUM,
        Operation {
            name: "reduce",
            is_capturable: false,
            model: |size, src, dst| {
                dst[0].set_each(|bag, col| column(size, &src[0], bag, col).reduce(f64::max).unwrap_or(-7.0));
            },
            run: |src, dst| src.with(bags(src)?, |bags| keep(src.floats(0).reduce(&*bags, op::Max.if_empty(-7.0)), dst)),
            ..SUM
        },
        SOFTMAX,
        Operation {
            name: "scan_into",
            is_capturable: true,
            operands: |size| vec![source(size, Terms), Spec::output(size.len, size.cols)],
            model: running_sums,
            run: |src, dst| {
                let (scan, dst) = (scan(downwards(src.size)), &mut dst[0].view_mut::<f32>());
                src.with(bags(src)?, |bags| src.floats(0).scan_into(scan.within(bags), op::Sum, dst))
            },
        },
    ],
    reach_kernels,
};

/// The device checks that the bags end within it.
fn source(size: Size, content: crate::tests::model::Content) -> Spec {
    Spec::input(size.len, size.cols).holding(content).or_roomy(size.len, size.cols)
}

fn column(size: Size, src: &Grid, bag: usize, col: usize) -> impl Iterator<Item = f64> {
    let offset = |bag: usize| size.len * bag.pow(2) / (size.rows + 1).pow(2);
    (offset(bag)..offset(bag + 1)).map(move |row| src[(row, col)])
}

fn downwards(size: Size) -> Size {
    Size { len: size.len | 1, ..size }
}

fn running_sums(size: Size, src: &[Grid], dst: &mut [Grid]) {
    let [_, is_exclusive, is_reverse] = scan_options(size);
    for bag in bag_offsets(size).windows(2) {
        for col in 0..size.cols {
            let mut before = 0.0;
            for turn in 0..bag[1] - bag[0] {
                let at = (if is_reverse { bag[1] - 1 - turn } else { bag[0] + turn }, col);
                dst[0][at] = if is_exclusive { before } else { before + src[0][at] };
                before += src[0][at];
            }
        }
    }
}

/// One bag has several spans.
fn reach_kernels(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for element in TYPES {
        element.check_bags(device, rng, (Order::RowMajor, (300, 32)), &[0, 3, 3, 300])?;
    }
    for element in &TYPES[8..] {
        element.check_bags(device, rng, (Order::RowMajor, (300, 1)), &[0, 3, 3, 300])?;
    }
    check_within_bags(device, (&[((300, 32), true)], false, Some(|_, len| vec![0, 3, 3, len])))
}
