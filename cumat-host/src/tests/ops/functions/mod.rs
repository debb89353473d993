//! Users' functions. They are in `launch/functions.rs`, beside their PTX.

mod conformance;

use super::*;
use crate::tests::launch::functions::*;

/// A matrix, a row for it, and a destination.
fn with_a_row(Size { rows, cols, .. }: Size, dst: Shape) -> Vec<Spec> {
    let terms = |rows| Spec::input(rows, cols).holding(Terms);
    vec![terms(rows), terms(1), Spec::output(dst.0, dst.1)]
}

/// What `line_hash` and `running_hash` give for some terms and their numbers, at an element's number.
fn hash_of(terms: impl IntoIterator<Item = (f64, usize)>, index: usize) -> f64 {
    let append = |(hash, len): (u16, u16), (term, index): (f64, usize)| {
        (hash.wrapping_mul(31).wrapping_add((term as i64 + index as i64 % 5) as u16), len.wrapping_add(1))
    };
    let (hash, len) = terms.into_iter().fold((0, 0), append);
    f64::from(hash) + f64::from(len) + index as f64
}

fn hash_of_row(src: &[Grid], row: usize, len: usize, col: usize) -> f64 {
    let first = row * src[0].cols;
    hash_of((0..len).map(|col| (src[0][(row, col)] + src[1][(0, col)], first + col)), first + col)
}

fn places_above(src: &[Grid]) -> impl Iterator<Item = usize> {
    (0..src[0].cols).filter(|&col| src[0][(0, col)] > src[1][(0, col)])
}

const MAP: Operation = Operation {
    name: "map_from",
    is_capturable: true,
    operands: |size| with_a_row(size, (size.rows, size.cols)),
    model: |_, src, dst| dst[0].set_each(|row, col| src[0][(row, col)] + 2.0 * src[1][(0, col)]),
    run: |src, dst| dst[0].view_mut::<f32>().map_from(&add_scaled, (&src.floats(0), &src.floats(1), 2.0f32)),
};

pub const SUITE: Suite = Suite {
    operations: &[
        MAP,
        Operation {
            name: "reduce_from",
            operands: |size| with_a_row(size, (size.rows, 1)),
            model: |size, src, dst| dst[0].set_each(|row, _| hash_of_row(src, row, size.cols, 0)),
            run: |src, dst| dst[0].view_mut().reduce_from(Axis::Rows, &line_hash, (&src.floats(0), &src.floats(1))),
            ..MAP
        },
        Operation {
            name: "scan_from",
            model: |_, src, dst| dst[0].set_each(|row, col| hash_of_row(src, row, col + 1, col)),
            run: |src, dst| dst[0].view_mut().scan_from(Axis::Rows, &running_hash, (&src.floats(0), &src.floats(1))),
            ..MAP
        },
        Operation {
            name: "reduce_then_map_from",
            model: |Size { rows, cols, .. }, src, dst| {
                let sums = Vec::from_iter((0..cols).map(|col| (0..rows).map(|row| src[0][(row, col)]).sum::<f64>()));
                dst[0].set_each(|row, col| {
                    src[0][(row, col)] * src[1][(0, col)] - sums[col] + ((row * cols + col) % 5) as f64
                });
            },
            run: |src, dst| {
                dst[0].view_mut().reduce_then_map_from(Axis::Cols, &less_sum, (&src.floats(0), &src.floats(1)))
            },
            ..MAP
        },
        Operation {
            name: "filter_positions_into",
            operands: |Size { len, .. }| {
                let (terms, integers) = (Spec::input(1, len).holding(Terms), |len| Spec::output(1, len).of(I64));
                vec![terms, terms, integers(len), integers(1)]
            },
            model: |_, src, dst| {
                let mut places = places_above(src);
                dst[0].set_each(|_, _| places.next().map_or(-1.0, |at| at as f64));
                dst[1].set_each(|_, _| places_above(src).count() as f64);
            },
            run: |src, dst| {
                let [positions, count] = dst else { unreachable!() };
                let (positions, count) = (&mut positions.view_mut::<i64>(), &mut count.view_mut());
                src.floats(0).filter_positions_into(&is_above, (&src.floats(1), 0), positions, count)
            },
            ..MAP
        },
    ],
    reach_kernels,
};

fn reach_kernels(device: &Target) -> Result<()> {
    let (x, limit) = (matrix::<f32>(device, (1, 17_000), &|_, col| col % 4)?, matrix(device, (1, 1), &|_, _| 1)?);
    let kept = x.filter(&is_above, (&limit, 0))?;
    assert_eq!(kept.len(), 8_500);
    check(&kept, &|_, col| 2 + col % 2)
}
