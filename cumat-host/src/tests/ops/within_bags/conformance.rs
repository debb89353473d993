use fastrand::Rng;

use crate::tests::ops::reduce::reference::{Found, TYPES, check_cut};
use crate::tests::ops::scan::operators::check_within_bags;
use crate::tests::support::lengths::*;
use crate::tests::support::*;
use crate::{Axis, Bags, Matrix, Order, Pool, Result, Scan, f16, op};

conformance!(
    every_reduction_of_every_type,
    every_scan_of_every_type,
    every_mix_of_lengths,
    a_few_long_rows,
    nothing_passes_from_one_bag_to_the_next,
    long_bags_are_accurate,
    sums_of_weights_never_decrease,
    the_same_offsets_give_the_same_bits,
    empty_shapes_and_bad_arguments,
);

/// The emulator is slow, and with small tiles needs few rows for several spans.
fn size_for(device: &Target, on_cuda: usize, elsewhere: usize) -> usize {
    if device.is_cuda() { on_cuda } else { elsewhere }
}

fn every_reduction_of_every_type(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for element in TYPES.repeat(size_for(device, 3, 1)) {
        let (order, shape) = (random_order(rng), random_shape(rng, size_for(device, 30_000, 1500)));
        let offsets = random_offsets(rng, shape.0);
        element.check_bags(device, rng, (order, shape), &offsets)?;
    }
    Ok(())
}

fn every_scan_of_every_type(device: &Target) -> Result<()> {
    let (rng, most) = (&mut Rng::with_seed(2), size_for(device, 40_000, 1500));
    let mut shapes = Vec::from_iter((0..size_for(device, 6, 1)).map(|_| (random_shape(rng, most), rng.bool())));
    shapes.extend([((1, most), false), ((most / 3, 3), true)]);
    check_within_bags(device, (&shapes, true, Some(random_offsets)))
}

fn every_mix_of_lengths(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(3);
    for (mix, cols) in (0..MIXES).flat_map(|mix| [(mix, 1), (mix, [3, 8, 70][mix % 3])]) {
        let rows = size_for(device, 3_000_000, 5000) / cols;
        let (offsets, values) = (mixed_offsets(rng, mix, rows), random_values::<u32>(rng, rows * cols));
        let (src, bags) = (Matrix::from_slice(device, (rows, cols), &values)?, bags_on_device(device, &offsets)?);

        let (mut running, mut sums) = (values.clone(), vec![0u32; bags.len() * cols]);
        for (bag, ends) in offsets.windows(2).enumerate() {
            for at in ends[0] * cols..ends[1] * cols {
                running[at] = sums[bag * cols + at % cols].wrapping_add(values[at]);
                sums[bag * cols + at % cols] = running[at];
            }
        }
        let wrapped = Vec::from_iter(src.reduce(&bags, op::Sum)?.to_vec()?.into_iter().map(|it| it as u32));
        assert_same(&wrapped, &sums, (mix, cols));
        assert_same(&src.scan(&bags, op::Sum)?.to_vec()?, &running, (mix, cols));
        let pooled = src.gather_rows_pooled(&Vec::from_iter(0..rows), &bags, Pool::sum())?;
        assert_same(&pooled.to_vec()?, &sums, (mix, cols));

        let shares = Matrix::<f32>::zeros(device, (rows, cols))?.softmax(&bags)?.to_vec()?;
        let share = |ends: &[usize]| vec![1.0 / (ends[1] - ends[0]) as f32; (ends[1] - ends[0]) * cols];
        assert_same(&shares, &Vec::from_iter(offsets.windows(2).flat_map(share)), (mix, cols));
    }
    Ok(())
}

/// On a whole GPU, the block of a tile is then one team.
fn a_few_long_rows(device: &Target) -> Result<()> {
    let (rng, offsets) = (&mut Rng::with_seed(9), [0, 2, 2, 5]);
    let cols = size_for(device, 280_001, 70_001);
    let values = random_values::<u64>(rng, 5 * cols);
    let (src, bags) = (Matrix::from_slice(device, (5, cols), &values)?, bags_on_device(device, &offsets)?);
    let sum = |rows: std::ops::Range<usize>, col| rows.fold(0u64, |sum, row| sum.wrapping_add(values[row * cols + col]));
    let sums = Vec::from_iter((0..3 * cols).map(|at| sum(offsets[at / cols]..offsets[at / cols + 1], at % cols)));
    let running = Vec::from_iter((0..5 * cols).map(|at| sum([0, 0, 2, 2, 2][at / cols]..at / cols + 1, at % cols)));
    assert_same(&src.reduce(&bags, op::Sum)?.to_vec()?, &sums, cols);
    assert_same(&src.scan(&bags, op::Sum)?.to_vec()?, &running, cols);
    assert_same(&src.gather_rows_pooled(&[0, 1, 2, 3, 4], &bags, Pool::sum())?.to_vec()?, &sums, cols);
    Ok(())
}

fn nothing_passes_from_one_bag_to_the_next(device: &Target) -> Result<()> {
    let (rng, rows) = (&mut Rng::with_seed(4), size_for(device, 30_000, 1200));
    let offsets = Vec::from_iter((0..=12).map(|bag| 5 + (rows - 9) * bag * bag / 144));
    // The clean bags are negative, so neither a neighbour nor a padding of zero can hide in a maximum.
    let value = |row: usize| match offsets.partition_point(|&it| it <= row) % 6 {
        1 => f32::NAN,
        3 => f32::INFINITY,
        5 => f32::NEG_INFINITY,
        _ => -1.0 - (row % 7) as f32,
    };
    let values = Vec::from_iter((0..rows).map(value));
    let case = ((Order::RowMajor, (rows, 1), Axis::Cols), Some(&offsets[..]));
    check_cut(device, rng, case, (&values, Found::of_floats))?;

    let (src, bags) = (Matrix::from_slice(device, (rows, 1), &values)?, bags_on_device(device, &offsets)?);
    for scan in [Scan::down_cols().within(&bags), Scan::down_cols().reverse().within(&bags)] {
        let ones = Matrix::from_slice(device, (rows, 1), &vec![1.0; rows])?;
        for found in [src.scan(scan, op::Sum)?, src.scan(scan, op::Max)?, src.recurrence(scan, &ones)?] {
            assert!(found.to_vec()?.iter().zip(&values).all(|(a, b)| a.is_finite() == b.is_finite()));
        }
    }
    Ok(())
}

fn long_bags_are_accurate(device: &Target) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(5), if device.emulator.is_some() { 5000 } else { 100_000 });
    let (offsets, shape) = ([0, 3, len], (len, 1));
    let far = Vec::from_iter((0..len).map(|_| 3e5 + 3.5 * (rng.f32() - 0.5)));
    check_cut(device, rng, ((Order::RowMajor, shape, Axis::Cols), Some(&offsets)), (&far, Found::of_any))?;

    let (bags, large) = (Bags::from_slice(device, &offsets)?, f16::from_f32(50_000.0));
    assert_eq!(Matrix::from_slice(device, shape, &vec![large; len])?.reduce(&bags, op::Mean)?.to_vec()?, [large; 2]);
    let sums = Matrix::from_slice(device, shape, &vec![i32::MAX; len])?.reduce(&bags, op::Sum)?;
    assert_eq!(sums.to_vec()?, [3, len as i64 - 3].map(|count| count * i64::from(i32::MAX)));
    Ok(())
}

fn sums_of_weights_never_decrease(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(6);
    for cols in [1, 9] {
        let rows = size_for(device, 2_000_000, 9000) / cols;
        let offsets = [0, 77, rows / 9, rows / 9 + 1, rows - 5, rows];
        let weight = |_| if rng.bool() { 0.0 } else { rng.f32().powi(9) };
        let weights = Vec::from_iter((0..rows * cols).map(weight));
        let (mut sums, bags) = (Matrix::from_slice(device, (rows, cols), &weights)?, Bags::from_slice(device, &offsets)?);
        let before = sums.scan(Scan::down_cols().exclusive().within(&bags), op::Sum)?.to_vec()?;
        sums.scan_in_place(&bags, op::Sum)?;
        let (sums, mut exact) = (sums.to_vec()?, vec![0.0; cols]);
        for at in 0..rows * cols {
            let (is_first, exact) = (offsets.contains(&(at / cols)), &mut exact[at % cols]);
            *exact = f64::from(weights[at]) + if is_first { 0.0 } else { *exact };
            assert_eq!(before[at], if is_first { 0.0 } else { sums[at - cols] }, "{at}");
            assert!(if weights[at] == 0.0 { sums[at] == before[at] } else { sums[at] >= before[at] }, "{at}");
            assert!((f64::from(sums[at]) - *exact).abs() <= 1e-5 * *exact, "{at}");
        }
    }
    Ok(())
}

fn the_same_offsets_give_the_same_bits(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(7);
    for (count, len) in [(60, 37), (3, size_for(device, 9001, 701))] {
        let (shape, uniform) = ((count * len, 3), Bags::uniform(device, count, len)?);
        let values = Vec::from_iter((0..shape.0 * shape.1).map(|at| 1.0 / (at + 1) as f32));
        let unknown = Bags::from_offsets(&uniform.offsets())?;
        let results = [&uniform, &unknown].map(|bags| {
            let placed = Placed::with_values(device, rng, Order::RowMajor, shape, Some(&values))?;
            let src = placed.view();
            let all = [src.reduce(bags, op::Sum)?, src.scan(bags, op::Sum)?, src.softmax(bags)?];
            Ok(all.iter().map(Matrix::to_vec).collect::<Result<Vec<_>>>()?.concat())
        });
        let [known, unknown]: [Result<Vec<f32>>; 2] = results;
        assert_same(&known?, &unknown?, len);
    }
    Ok(())
}

fn empty_shapes_and_bad_arguments(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(8);
    for (shape, offsets) in [((0, 3), &[0, 0, 0][..]), ((0, 2), &[0]), ((4, 2), &[2]), ((4, 0), &[0, 1, 4])] {
        TYPES[10].check_bags(device, rng, (Order::RowMajor, shape), offsets)?;
    }
    let (src, bags) = (Matrix::from_slice(device, (2, 1), &[3u8, 4])?, Bags::from_slice(device, &[0, 0, 2])?);
    let mut positions = Placed::<u32>::random(device, rng, (2, 1))?;
    src.reduce_into(&bags, op::ArgMax, &mut positions.view_mut())?;
    positions.assert_holds(&[u32::MAX, 1], "positions");
    assert_eq!(src.reduce(&bags, op::Mean.if_empty(-0.5))?.to_vec()?, [-0.5, 3.5]);

    let (src, mut dst) = (Matrix::<f32>::zeros(device, (3, 2))?, Placed::<f32>::random(device, rng, (3, 2))?);
    assert_error(src.reduce(&bags, op::Sum), &["reduce", "3 rows", "needs 2"]);
    assert_error(src.softmax_into(&bags, &mut dst.view_mut()), &["softmax_into", "3 rows", "needs 2"]);
    assert_error(src.scan_into(&bags, op::Max, &mut dst.view_mut()), &["scan_into", "3 rows", "needs 2"]);
    assert_error(src.t().scan(Scan::along_rows().within(&bags), op::Max), &["scan", "3 elements", "needs 2"]);
    assert_error(src.t().reduce_into(&bags, op::Sum, &mut dst.view_mut()), &["reduce_into", "2 x 3", "3 x 2"]);
    dst.assert_untouched();
    Ok(())
}
