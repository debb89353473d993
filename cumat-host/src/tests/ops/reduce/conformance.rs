use fastrand::Rng;

use super::AXES;
use super::reference::{Found, Number, TYPES, check_values};
use crate::tests::support::*;
use crate::{Axis, Device, Matrix, Order, Real, Result, bf16, op};

conformance!(
    every_type_in_every_layout,
    long_lines,
    short_lines,
    lines_of_doubles,
    moments_of_few_items,
    empty_shapes,
    a_line_has_the_same_bits_in_any_batch,
    destinations_choose_their_type_and_shape,
    bad_arguments_leave_the_destination_alone,
);

/// The emulator is slow, and with small tiles needs few items for several spans.
fn size_for(device: &Target, large: usize, small: usize) -> usize {
    if device.emulator.is_some() { small } else { large }
}

fn every_type_in_every_layout(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for element in TYPES {
        for axis in AXES.repeat(size_for(device, 3, 1)) {
            let (order, shape) = (random_order(rng), random_shape(rng, size_for(device, 20_000, 4000)));
            element.check(device, rng, order, shape, axis)?;
        }
    }
    Ok(())
}

fn long_lines(device: &Target) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(2), size_for(device, 140_001, 7001));
    for element in [TYPES[3], TYPES[9], TYPES[10]] {
        for order in [Order::RowMajor, Order::ColMajor] {
            element.check(device, rng, order, (2, len), Axis::Rows)?;
        }
    }
    TYPES[10].check(device, rng, Order::RowMajor, (3, len / 3), Axis::Rows)?;
    TYPES[11].check(device, rng, Order::ColMajor, (3, len / 3), Axis::All)
}

/// There are enough for several tiles, of which the last is not full.
fn short_lines(device: &Target) -> Result<()> {
    let (rng, items) = (&mut Rng::with_seed(7), size_for(device, 20_001, 601));
    for (len, &element) in [1, 2, 7, 16, 33, 64].into_iter().zip(TYPES[8..].iter().rev().cycle()) {
        for order in [Order::RowMajor, Order::ColMajor] {
            element.check(device, rng, order, (items / len, len), Axis::Rows)?;
        }
    }
    Ok(())
}

/// Their teams are part of a warp, a warp and a block, and the last block has lines to spare.
fn lines_of_doubles(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(8);
    for shape in [(37, 40), (19, 130), (5, 512), (3, 513), (2, 1024)] {
        TYPES[11].check(device, rng, Order::RowMajor, shape, Axis::Rows)?;
    }
    TYPES[11].check(device, rng, Order::ColMajor, (100, 7), Axis::Cols)
}

fn moments_of_few_items(device: &Target) -> Result<()> {
    let (rng, results) = (&mut Rng::with_seed(9), size_for(device, 3001, 150));
    for (len, element) in [1, 2, 3].into_iter().flat_map(|len| [(len, TYPES[7 + len]), (len, TYPES[11])]) {
        let order = random_order(rng);
        element.check(device, rng, order, (results, len), Axis::Rows)?;
    }
    Ok(())
}

fn empty_shapes(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(3);
    for (shape, axis) in [(0, 0), (0, 3), (3, 0), (1, 0)].into_iter().flat_map(|it| AXES.map(|axis| (it, axis))) {
        for (element, order) in [(TYPES[5], Order::RowMajor), (TYPES[10], Order::ColMajor)] {
            element.check(device, rng, order, shape, axis)?;
        }
    }
    let empty = Matrix::<f32>::zeros(device, (3, 0))?;
    assert_eq!(empty.reduce(Axis::Rows, op::Sum)?.to_vec()?[0].to_bits(), 0);
    assert_eq!(empty.reduce(Axis::Cols, op::Max)?.shape(), (1, 0));
    assert_error(empty.reduce(Axis::Rows, op::Min), &["reduce", "3 x 0", "no smallest"]);
    assert_error(empty.reduce(Axis::All, op::ArgMax), &["no largest", "if_empty"]);
    assert_eq!(empty.reduce(Axis::Rows, op::Min.if_empty(7.0))?.to_vec()?, [7.0; 3]);
    assert_eq!(empty.reduce(Axis::All, op::MeanVar.if_empty(-1.0))?.variance.to_vec()?, [-1.0]);
    Ok(())
}

fn a_line_has_the_same_bits_in_any_batch(device: &Target) -> Result<()> {
    fn run<T: Number + Real>(device: &Target, rng: &mut Rng, order: Order, (len, most): (usize, usize)) -> Result<()> {
        let row = Vec::from_iter((0..len).map(|_| T::random(rng)));
        let alone = check_values(device, rng, (order, (1, len), Axis::Rows), (&row, Found::of_floats))?.bits_of(0, 1);
        for rows in [3, 34, 301].into_iter().filter(|rows| rows * len <= most) {
            // Two batches between them have the row at each place.
            for parity in 0..2 {
                let mut values = Vec::from_iter((0..rows * len).map(|_| T::random(rng)));
                values.chunks_mut(len).skip(parity).step_by(2).for_each(|it| it.copy_from_slice(&row));
                let src = Placed::with_values(device, rng, order, (rows, len), Some(&values))?;
                let found = Found::of_floats(&src.view(), Axis::Rows.into())?;
                for place in (parity..rows).step_by(2) {
                    assert!(found.bits_of(place, rows) == alone, "row {place} of {rows} x {len}, {order:?}");
                }
            }
        }
        Ok(())
    }
    let (rng, most) = (&mut Rng::with_seed(4), if device.is_cuda() { 500_000 } else { size_for(device, 50_000, 4000) });
    for len in [13, 100, 1301, 14_500, 140_001].into_iter().filter(|len| 3 * len <= most) {
        for order in [Order::RowMajor, Order::ColMajor] {
            run::<f32>(device, rng, order, (len, most))?;
        }
        run::<bf16>(device, rng, Order::RowMajor, (len, most))?;
        run::<f64>(device, rng, Order::RowMajor, (len, most))?;
    }
    Ok(())
}

fn destinations_choose_their_type_and_shape(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    let src = Matrix::from_slice(device, (2, 3), &[256.0, 1.0, 0.5, -1.0, 7.0, 3.0].map(bf16::from_f32))?;
    for shape in [(2, 1), (1, 2)] {
        let mut sums = Placed::<f32>::random(device, rng, shape)?;
        src.reduce_into(Axis::Rows, op::Sum, &mut sums.view_mut())?;
        sums.assert_holds(&[257.5, 9.0], shape);
        let mut positions = Placed::<u32>::random(device, rng, shape)?;
        src.reduce_into(Axis::Rows, op::ArgMin, &mut positions.view_mut())?;
        positions.assert_holds(&[2, 0], shape);
    }
    let (mut mean, mut variance) = (Placed::<f32>::random(device, rng, (3, 1))?, Placed::random(device, rng, (1, 3))?);
    src.reduce_into(Axis::Cols, op::MeanVar, (&mut mean.view_mut(), &mut variance.view_mut()))?;
    mean.assert_holds(&[127.5, 4.0, 1.75], "mean");
    variance.assert_holds(&[16512.25, 9.0, 1.5625], "variance");

    let bytes = Matrix::from_slice(device, (2, 2), &[200u8, 3, 7, 255])?;
    let mut largest = Placed::random(device, rng, (1, 2))?;
    bytes.reduce_into(Axis::Cols, op::Max, &mut largest.view_mut())?;
    largest.assert_holds(&[200, 255], "bytes");
    Ok(())
}

fn bad_arguments_leave_the_destination_alone(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(6);
    let src = Matrix::<f32>::zeros(device, (2, 3))?;
    let (mut right, mut wrong) = (Placed::<f32>::random(device, rng, (2, 1))?, Placed::<f32>::random(device, rng, (3, 1))?);
    assert_error(src.reduce_into(Axis::Rows, op::Sum, &mut wrong.view_mut()), &["reduce_into", "3 x 1", "2 x 1"]);
    let both = (&mut right.view_mut(), &mut wrong.view_mut());
    assert_error(src.reduce_into(Axis::Rows, op::MeanVar, both), &["second destination"]);
    assert_error(src.cols(..0)?.reduce_into(Axis::Rows, op::Max, &mut right.view_mut()), &["no largest"]);
    assert_error(src.softmax_into(Axis::Rows, &mut right.view_mut()), &["softmax_into", "2 x 3"]);
    if !device.is_cpu() {
        let elsewhere = Matrix::<f32>::zeros(&Device::cpu(), (2, 3))?;
        assert_error(elsewhere.reduce_into(Axis::Rows, op::Sum, &mut right.view_mut()), &["cpu"]);
    }
    right.assert_untouched();
    wrong.assert_untouched();
    Ok(())
}
