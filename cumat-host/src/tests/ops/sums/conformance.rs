//! Scatter-add and pooled gather.

use std::fmt::Debug;

use crate::{
    Bags, Indices, Lenient, Matrix, Pod, Pool, Result, Shape, Summable, bf16, f16,
};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(
    a_mean_leaves_padding_out,
    offsets_with_no_final_entry_are_explained,
    adds_rows_between_any_layouts,
    pools_rows_between_any_layouts,
    one_row_can_get_most_updates,
    lists_of_any_length_and_skew_are_added,
    narrow_rows_are_added_however_their_keys_gather,
    long_lists_of_narrow_rows_keep_every_kind_of_float,
    integers_wrap,
    tens_of_long_integer_rows_are_added,
    halves_are_pooled_into_f32,
    halves_are_rounded_once,
    sums_repeat_bit_for_bit_and_stay_accurate,
    pooled_bits_do_not_depend_on_address_or_timing,
    bits_do_not_depend_on_the_storage_order,
    long_sums_do_not_drift,
    non_finite_values_stay_in_their_row_and_column,
    empty_shapes_and_bags_give_zeros,
    bad_input_changes_nothing,
);

/// Tests sum small whole numbers, which is exact in any order.
trait Whole: Summable<Accumulator: Debug> + Debug {
    const IS_FLOAT: bool;

    fn of(value: i64) -> Self;
    fn factor(value: i64) -> Self::Accumulator;
    fn mean(sum: i64, count: usize) -> Self;
}

macro_rules! whole {
    ($($element:ty: $sum:ty, $round:expr;)+) => {$(
        impl Whole for $element {
            const IS_FLOAT: bool = 0.5 as $sum != 0 as $sum;

            fn of(value: i64) -> Self {
                $round(value as $sum)
            }

            fn factor(value: i64) -> $sum {
                value as $sum
            }

            fn mean(sum: i64, count: usize) -> Self {
                $round(sum as $sum / count.max(1) as $sum)
            }
        }
    )+};
}

whole! {
    f16: f32, f16::from_f32;
    bf16: f32, bf16::from_f32;
    f32: f32, f32::from;
    f64: f64, f64::from;
    i32: i32, i32::from;
    u32: u32, u32::from;
    i64: i64, i64::from;
    u64: u64, u64::from;
}

macro_rules! for_each_type {
    ($test:ident($($argument:expr),*)) => {{
        $test::<f16>($($argument),*)?;
        $test::<bf16>($($argument),*)?;
        $test::<f32>($($argument),*)?;
        $test::<f64>($($argument),*)?;
        $test::<i32>($($argument),*)?;
        $test::<u32>($($argument),*)?;
        $test::<i64>($($argument),*)?;
        $test::<u64>($($argument),*)
    }};
}

fn place<T: Pod + Debug>(
    device: &Target,
    rng: &mut Rng,
    shape: Shape,
    convert: fn(i64) -> T,
) -> Result<(Placed<T>, Vec<i64>)> {
    let values = Vec::from_iter((0..shape.0 * shape.1).map(|_| rng.i64(-8..9)));
    let (order, items) = (random_order(rng), Vec::from_iter(values.iter().copied().map(convert)));
    Ok((Placed::with_values(device, rng, order, shape, Some(&items))?, values))
}

/// Skewed, so that groups have every length, with some out of range.
fn random_indices(rng: &mut Rng, len: usize, rows: usize) -> Vec<i64> {
    let mut index = || match rng.u8(..20) {
        0 => [-1, rows as i64, i64::MIN][rng.usize(..3)],
        _ => random_len(rng, rows) as i64 - 1,
    };
    (0..len).map(|_| index()).collect()
}

fn adds_rows_between_any_layouts(device: &Target) -> Result<()> {
    fn run<T: Whole>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..20 {
            let (len, cols) = random_shape(rng, 6000);
            let rows = random_len(rng, 6000 / cols);
            let (src, terms) = place(device, rng, (len, cols), T::of)?;
            let (mut dst, mut expected) = place(device, rng, (rows, cols), T::of)?;
            let (indices, scale) = (random_indices(rng, len, rows), rng.i64(1..4));
            let list = Matrix::from_slice(device, (len, 1), &indices)?;
            dst.view_mut().scatter_add_rows(
                &Lenient::new(&list)?,
                &src.view(),
                T::factor(scale),
            )?;
            for (terms, &row) in terms.chunks(cols).zip(&indices) {
                let sums = expected.chunks_mut(cols).nth(row as usize).unwrap_or_default();
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += scale * term);
            }
            dst.assert_holds(&Vec::from_iter(expected.into_iter().map(T::of)), src.layout);
        }
        Ok(())
    }
    for_each_type!(run(device, &mut Rng::with_seed(1)))
}

fn pools_rows_between_any_layouts(device: &Target) -> Result<()> {
    fn run<T: Whole>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..20 {
            let (len, cols) = random_shape(rng, 6000);
            let [rows, count] = [(); 2].map(|()| random_len(rng, 6000 / cols));
            let mut offsets =
                Vec::from_iter((1..count).map(|_| random_len(rng, len)).chain([0, len]));
            offsets.sort_unstable();
            let (table, values) = place(device, rng, (rows, cols), T::of)?;
            let (placed_weights, weights) = place(device, rng, (len, 1), T::factor)?;
            let (is_weighted, is_mean) = (rng.bool(), T::IS_FLOAT && rng.bool());
            let pool = if is_mean { Pool::mean() } else { Pool::sum() };
            let pool = if is_weighted { pool.weighted(placed_weights.view()) } else { pool };
            let indices = random_indices(rng, len, rows);
            let list = Matrix::from_slice(device, (1, len), &indices)?;
            let bags = Bags::from_slice(device, &offsets)?;
            let mut dst = Placed::random(device, rng, (count, cols))?;
            table.view().gather_rows_pooled_into(
                &Lenient::new(&list)?,
                &bags,
                pool,
                &mut dst.view_mut(),
            )?;

            let expected = (0..count * cols).map(|i| {
                let bag = offsets[i / cols]..offsets[i / cols + 1];
                let term = |position: usize| {
                    let row = values.chunks(cols).nth(indices[position] as usize)?;
                    Some(row[i % cols] * if is_weighted { weights[position] } else { 1 })
                };
                let sum = bag.clone().filter_map(term).sum();
                if is_mean { T::mean(sum, bag.filter_map(term).count()) } else { T::of(sum) }
            });
            dst.assert_holds(&Vec::from_iter(expected), (table.layout, is_weighted, is_mean));
        }
        Ok(())
    }
    for_each_type!(run(device, &mut Rng::with_seed(2)))
}

/// Long enough for many spans.
fn one_row_can_get_most_updates(device: &Target) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(3), if device.is_cuda() { 3_000_000 } else { 20_000 });
    let indices =
        Vec::from_iter((0..len).map(|_| if rng.u8(..4) == 0 { rng.usize(..9) } else { 5 }));
    let values = random_values::<u64>(rng, 2 * len);
    let src = Matrix::from_slice(device, (len, 2), &values)?;
    let mut expected = vec![0u64; 18];
    for (i, &value) in values.iter().enumerate() {
        let sum = &mut expected[2 * indices[i / 2] + i % 2];
        *sum = sum.wrapping_add(value);
    }
    let mut table = Matrix::zeros(device, (9, 2))?;
    table.scatter_add_rows(&indices, &src, 1)?;
    assert_eq!(table.to_vec()?, expected);

    let mut order = Vec::from_iter(0..len);
    order.sort_by_key(|&position| indices[position]);
    let offsets = Vec::from_iter((0..=9).map(|row| order.partition_point(|&at| indices[at] < row)));
    let bags = Bags::from_matrix(&Matrix::from_slice(device, (10, 1), &offsets)?)?;
    assert_eq!(src.gather_rows_pooled(&order, &bags, Pool::sum())?.to_vec()?, expected);
    Ok(())
}

/// On both sides of the length at which a list is sorted first. A popular key fills its class, and the
/// tiles of a sorted list.
fn lists_of_any_length_and_skew_are_added(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(6);
    let shapes: &[Shape] = match device.is_cuda() {
        true => &[(300, 9), (8192, 768), (16_384, 1), (16_385, 67), (70_000, 64), (2_000_000, 1)],
        false => &[(300, 9), (1500, 1), (16_385, 1)],
    };
    for &(len, cols) in shapes {
        for popular_tenths in [0, 6, 10] {
            // Single items are sorted only if their table is much longer than the list.
            let step = if cols == 1 { 10 } else { 1 };
            let rows = len / 2 * step;
            let mut key = || if rng.u8(..10) < popular_tenths { 7 } else { rng.i64(-1..=len as i64 / 2) * step as i64 };
            let keys = Vec::from_iter((0..len).map(|_| key()));
            let terms = Vec::from_iter((0..len * cols).map(|_| f32::from(rng.i8(-3..4))));
            let mut expected = vec![0.0; rows * cols];
            for (terms, &row) in terms.chunks(cols).zip(&keys) {
                let sums = expected.chunks_mut(cols).nth(row as usize).unwrap_or_default();
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
            let (list, src) = (Matrix::from_slice(device, (1, len), &keys)?, Matrix::from_slice(device, (len, cols), &terms)?);
            let mut table = Matrix::zeros(device, (rows, cols))?;
            table.scatter_add_rows(&Lenient::new(&list)?, &src, 1.0)?;
            assert!(table.to_vec()? == expected, "{len} x {cols}, {popular_tenths} tenths popular");
        }
    }
    Ok(())
}

/// Such lists go by buckets. Keys that gather split some of those, in a few tiles or in all.
fn narrow_rows_are_added_however_their_keys_gather(device: &Target) -> Result<()> {
    fn run<T: Whole>(device: &Target, rng: &mut Rng) -> Result<()> {
        for kind in (0..4).cycle().take(8) {
            let len = if device.is_cuda() { rng.usize(9000..250_000) } else { rng.usize(300..2500) };
            let (cols, rows) = (random_len(rng, 9), random_len(rng, len));
            let mut keys = random_indices(rng, len, rows);
            match kind {
                0 => keys.fill_with(|| rng.i64(-1..=rows as i64)),
                1 => keys.fill(rows as i64 - 1),
                2 => keys.sort_unstable(),
                _ => {}
            }
            let (src, terms) = place(device, rng, (len, cols), T::of)?;
            let (mut dst, mut expected) = place(device, rng, (rows, cols), T::of)?;
            let list = Matrix::from_slice(device, (len, 1), &keys)?;
            dst.view_mut().scatter_add_rows(&Lenient::new(&list)?, &src.view(), T::factor(3))?;
            for (terms, &row) in terms.chunks(cols).zip(&keys) {
                let sums = expected.chunks_mut(cols).nth(row as usize).unwrap_or_default();
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += 3 * term);
            }
            dst.assert_holds(&Vec::from_iter(expected.into_iter().map(T::of)), (len, cols, rows, kind));
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(10);
    run::<f16>(device, rng)?;
    run::<bf16>(device, rng)?;
    run::<f32>(device, rng)?;
    run::<f64>(device, rng)
}

/// Buckets add floats as integers. Each row has terms of its own size, and the last have none.
fn long_lists_of_narrow_rows_keep_every_kind_of_float(device: &Target) -> Result<()> {
    macro_rules! run {
        ($($float:ident),+) => {$({
            use std::$float::consts::PI;
            let (rng, len) = (&mut Rng::with_seed(11), if device.is_cuda() { 200_000 } else { 2000 });
            let (least, most, infinity) = ($float::from_bits(1), $float::MAX, $float::INFINITY);
            let mut rows = vec![
                vec![-0.0, -0.0], vec![-0.0, 0.0], vec![PI, -PI], vec![least; 3], vec![-$float::MIN_POSITIVE, least],
                vec![most, least], vec![-most, -most], vec![infinity, 1.0], vec![-infinity, -infinity, 1.0],
                vec![infinity, -infinity], vec![$float::NAN, 1.0], vec![1.0, $float::EPSILON], vec![-PI],
            ];
            let exact_rows = rows.len();
            while rows.len() < len / 2 {
                let size = $float::powi(2.0, rng.i32($float::MIN_EXP..$float::MAX_EXP - 3));
                rows.push((0..rng.usize(..5)).map(|_| size * (rng.f64() - 0.5) as $float).collect());
            }
            rows.resize(len, Vec::new());
            let mut entries = Vec::from_iter(rows.iter().enumerate().flat_map(|(row, terms)| terms.iter().map(move |&term| (row, term))));
            rng.shuffle(&mut entries);
            let (keys, terms): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
            let mut table = Matrix::from_slice(device, (len, 1), &vec![-0.0; len])?;
            table.scatter_add_rows(&keys, &Matrix::from_slice(device, (keys.len(), 1), &terms)?, 1.0)?;
            for (row, (found, terms)) in table.to_vec()?.into_iter().zip(&rows).enumerate() {
                let (sum, size) = terms.iter().fold((-0.0, 0.0), |(sum, size): ($float, $float), it| (sum + it, size + it.abs()));
                let is_same = found.to_bits() == sum.to_bits() || found.is_nan() && sum.is_nan();
                let is_near = row >= exact_rows && terms.len() > 1 && (found - sum).abs() <= 3.0 * $float::EPSILON * size;
                assert!(is_same || is_near, "{terms:?} gave {found}");
            }
        })+};
    }
    run!(f32, f64);
    Ok(())
}

fn integers_wrap(device: &Target) -> Result<()> {
    let mut table = Matrix::from_slice(device, (1, 1), &[i32::MAX])?;
    table.scatter_add_rows(&[0, 0], &Matrix::from_slice(device, (2, 1), &[i32::MAX, 3])?, -3)?;
    assert_eq!(table.to_vec()?, [-7]);
    Ok(())
}

/// On both sides of the lengths at which they are not added atomically.
fn tens_of_long_integer_rows_are_added(device: &Target) -> Result<()> {
    let (rng, (rows, cols)) = (&mut Rng::with_seed(9), (7, 515));
    for len in [15, 16, 256, 257] {
        let (keys, terms) = (random_indices(rng, len, rows), random_values::<u64>(rng, len * cols));
        let mut expected = vec![0u64; rows * cols];
        for (terms, &row) in terms.chunks(cols).zip(&keys) {
            let sums = expected.chunks_mut(cols).nth(row as usize).unwrap_or_default();
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum = sum.wrapping_add(term.wrapping_mul(3));
            }
        }
        let list = Matrix::from_slice(device, (1, len), &keys)?;
        let src = Matrix::from_slice(device, (len, cols), &terms)?;
        let mut table = Matrix::zeros(device, (rows, cols))?;
        table.scatter_add_rows(&Lenient::new(&list)?, &src, 3)?;
        assert!(table.to_vec()? == expected, "{len} rows");
    }
    Ok(())
}

/// In `f16`, a running count stops at 2,048, and 1e-4 is nothing beside 1.
fn halves_are_rounded_once(device: &Target) -> Result<()> {
    let ones = Matrix::from_slice(device, (5000, 1), &[f16::ONE; 5000])?;
    let mut table = Matrix::from_slice(device, (1, 1), &[f16::ONE])?;
    table.scatter_add_rows(&[0; 5000], &ones, 1e-4)?;
    assert_eq!(table.to_vec()?, [f16::from_f32(1.5)]);
    let bags = Bags::from_slice(device, &[0, 5000])?;
    let sum = ones.gather_rows_pooled(&[0; 5000], &bags, Pool::sum())?;
    assert_eq!(sum.to_vec()?, [f16::from_f32(5000.0)]);
    Ok(())
}

fn halves_are_pooled_into_f32(device: &Target) -> Result<()> {
    fn run<T: Whole + Summable<f32>>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..10 {
            let (rows, cols) = random_shape(rng, 6000);
            let (table, values) = place(device, rng, (rows, cols), T::of)?;
            let (all, bags) = (Vec::from_iter(0..rows), Bags::from_slice(device, &[0, rows / 3, rows])?);
            let mut dst = Placed::<f32>::random(device, rng, (2, cols))?;
            table.view().gather_rows_pooled_as_into(&all, &bags, Pool::sum(), &mut dst.view_mut())?;
            let mut expected = vec![0.0; 2 * cols];
            for (i, &value) in values.iter().enumerate() {
                expected[usize::from(i / cols >= rows / 3) * cols + i % cols] += value as f32;
            }
            dst.assert_holds(&expected, table.layout);
        }
        Ok(())
    }
    run::<f16>(device, &mut Rng::with_seed(7))?;
    run::<bf16>(device, &mut Rng::with_seed(8))
}

fn sums_repeat_bit_for_bit_and_stay_accurate(device: &Target) -> Result<()> {
    let (len, runs) = if device.is_cuda() { (1_000_000, 100) } else { (5000, 3) };
    let rng = &mut Rng::with_seed(4);
    let values = Vec::from_iter((0..4 * len).map(|_| rng.f32()));
    let indices = Vec::from_iter((0..len).map(|_| random_len(rng, 50) - 1));
    let mut exact = [0.0; 200];
    (0..4 * len).for_each(|i| exact[4 * indices[i / 4] + i % 4] += f64::from(values[i]));

    let (order, busy_stream) = (random_order(rng), device.new_stream()?);
    let mut busy = Matrix::<f32>::zeros(&busy_stream, (len, 4))?;
    let sources = [crate::Order::RowMajor, order, crate::Order::ColMajor]
        .map(|order| Placed::with_values(device, rng, order, (len, 4), Some(&values)).unwrap());
    let mut first = None;
    for src in sources.iter().cycle().take(runs) {
        busy.fill(1.0)?;
        let mut table = Matrix::zeros(device, (50, 4))?;
        table.scatter_add_rows(&indices, &src.view(), 1.0)?;
        let sums = table.to_vec()?;
        assert!(
            sums.iter()
                .zip(exact)
                .all(|(&sum, exact)| (f64::from(sum) - exact).abs() <= 1e-5 * exact)
        );
        assert_same(&sums, first.get_or_insert(sums.clone()), src.layout);
    }
    Ok(())
}

/// A column-major source is summed in narrower stretches.
fn bits_do_not_depend_on_the_storage_order(device: &Target) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(12), if device.is_cuda() { 200_000 } else { 700 });
    for cols in [1, 64, 67] {
        let values = Vec::from_iter((0..len * cols).map(|_| rng.f32() - 0.5));
        let indices = Vec::from_iter((0..len).map(|_| random_len(rng, 50) - 1));
        let mut first = None;
        for order in [crate::Order::RowMajor, crate::Order::ColMajor] {
            let src = Placed::with_values(device, rng, order, (len, cols), Some(&values))?;
            let mut table = Matrix::zeros(device, (50, cols))?;
            table.scatter_add_rows(&indices, &src.view(), 1.0)?;
            let sums = table.to_vec()?;
            assert_same(&sums, first.get_or_insert(sums.clone()), src.layout);
        }
    }
    Ok(())
}

fn pooled_bits_do_not_depend_on_address_or_timing(device: &Target) -> Result<()> {
    let (len, runs) = if device.is_cuda() { (1_000_000, 100) } else { (5000, 3) };
    let rng = &mut Rng::with_seed(5);
    let values = Vec::from_iter((0..4000).map(|_| rng.f32()));
    let indices = Indices::from_slice(device, &Vec::from_iter((0..len).map(|_| rng.u32(..1000))))?;
    let bags = Bags::from_slice(device, &[0, 7, 1000, len])?;
    let mut busy = Matrix::<f32>::zeros(&device.new_stream()?, (len, 16))?;
    let mut first = None;
    for _ in 0..runs {
        let order = random_order(rng);
        let table = Placed::with_values(device, rng, order, (1000, 4), Some(&values))?;
        busy.fill(1.0)?;
        let sums = table.view().gather_rows_pooled(&indices, &bags, Pool::sum())?.to_vec()?;
        assert_same(&sums, first.get_or_insert(sums.clone()), table.layout);
    }
    Ok(())
}

/// A serial sum in `f32` is far outside the bound at either length.
fn long_sums_do_not_drift(device: &Target) -> Result<()> {
    let len = if device.is_cuda() { 1 << 24 } else { 1 << 18 };
    let (mut terms, zeros) =
        (Matrix::zeros(device, (len, 1))?, Matrix::<u32>::zeros(device, (len, 1))?);
    terms.fill(0.7f32)?;
    let (indices, bags) = (Lenient::new(&zeros)?, Bags::from_slice(device, &[0, len])?);
    let mut added = Matrix::zeros(device, (1, 1))?;
    added.scatter_add_rows(&indices, &terms, 1.0)?;
    for sum in [added, terms.gather_rows_pooled(&indices, &bags, Pool::sum())?] {
        let mean = f64::from(sum.to_vec()?[0]) / len as f64;
        assert!((mean / 0.7 - 1.0).abs() < 1e-4, "{mean}");
    }
    Ok(())
}

fn non_finite_values_stay_in_their_row_and_column(device: &Target) -> Result<()> {
    let values = [1.0, f32::NAN, f32::INFINITY, 2.0, 3.0, 4.0, 5.0, 6.0];
    let src = Matrix::from_slice(device, (4, 2), &values)?;
    let mut added = Matrix::zeros(device, (2, 2))?;
    added.scatter_add_rows(&[0, 0, 1, 1], &src, 1.0)?;
    let bags = Bags::from_slice(device, &[0, 2, 5])?;
    let padded = Matrix::from_slice(device, (1, 5), &[0, 1, 2, -1, 3])?;
    for sums in [added, src.gather_rows_pooled(&Lenient::new(&padded)?, &bags, Pool::sum())?] {
        assert_eq!(format!("{:?}", sums.to_vec()?), "[inf, NaN, 8.0, 10.0]");
    }
    Ok(())
}

fn empty_shapes_and_bags_give_zeros(device: &Target) -> Result<()> {
    let none: [u32; 0] = [];
    let (no_bags, empty_bags) =
        (Bags::from_slice(device, &[0])?, Bags::from_slice(device, &[0; 3])?);
    for shape @ (rows, cols) in [(0, 5), (5, 0), (3, 3)] {
        let mut table = Matrix::from_slice(device, shape, &vec![1.0f32; rows * cols])?;
        table.scatter_add_rows(&none, &Matrix::zeros(device, (0, cols))?, 1.0)?;
        assert_eq!(table.gather_rows_pooled(&none, &no_bags, Pool::sum())?.shape(), (0, cols));
        let means = table.gather_rows_pooled(&none, &empty_bags, Pool::mean())?;
        assert_same(&means.to_vec()?, &vec![0.0; 2 * cols], shape);

        let padding = Matrix::from_slice(device, (1, 1), &[-1])?;
        let (padding, bags) = (Lenient::new(&padding)?, Bags::from_slice(device, &[0, 1])?);
        let sums = table.gather_rows_pooled(&padding, &bags, Pool::sum())?;
        assert_same(&sums.to_vec()?, &vec![0.0; cols], shape);
        table.scatter_add_rows(&padding, &sums, f32::NAN)?;
        assert_eq!(table.to_vec()?, vec![1.0; rows * cols]);
    }
    Ok(())
}

fn bad_input_changes_nothing(device: &Target) -> Result<()> {
    for (offsets, words) in [
        (&[][..], "first offset is missing"),
        (&[1, 2], "first offset is 1"),
        (&[0, 3, 2], "offset 2 at position 2 follows 3"),
        (&[0, -1], "offset -1 at position 1"),
    ] {
        assert_error(Bags::from_slice::<i64>(device, offsets), &["Bags::from_slice", words]);
    }
    let src = Matrix::from_slice(device, (2, 1), &[1, 2])?;
    let mut dst = Matrix::from_slice(device, (1, 1), &[9])?;
    let (bags, overrun) = (Bags::from_slice(device, &[0, 2])?, Bags::from_slice(device, &[0, 3])?);
    let other = Target::small_tiles(0);
    let (foreign_bags, foreign) =
        (Bags::from_slice(&other, &[0, 2])?, Matrix::zeros(&other, (2, 1))?);
    for (indices, bags, pool, words) in [
        ([0, 2], &bags, Pool::sum(), "index 2 at position 1"),
        ([0, 1], &overrun, Pool::sum(), "got 2 indices for the bags' last offset, but needs 3"),
        ([0, 1], &bags, Pool::mean(), "needs floats"),
        ([0, 1], &bags, Pool::sum().weighted(src.row(0)?), "got 1 weights"),
        ([0, 1], &bags, Pool::sum().weighted(&foreign), "one device"),
        ([0, 1], &foreign_bags, Pool::sum(), "one device"),
    ] {
        assert_error(src.gather_rows_pooled_into(&indices, bags, pool, &mut dst), &[words]);
    }
    assert_error(
        src.t().gather_rows_pooled_into(&[0, 0], &bags, Pool::sum(), &mut dst),
        &["1 x 2"],
    );
    assert_error(dst.scatter_add_rows(&[0, -1], &src, 1), &["scatter_add_rows", "index -1"]);
    assert_error(dst.scatter_add_rows(&[0], &src, 1), &["source is 2 x 1"]);
    assert_error(dst.scatter_add_rows(&[0, 0], &foreign, 1), &["one device"]);
    assert_eq!(dst.to_vec()?, [9]);
    Ok(())
}

fn a_mean_leaves_padding_out(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(device, (2, 1), &[2.0f32, 4.0])?;
    let entries = [&[0, 1, -1, -1, -1, 9][..], &[1, -1, 7].repeat(700)].concat();
    let list = Matrix::from_slice(device, (1, entries.len()), &entries)?;
    let (list, bags) = (Lenient::new(&list)?, Bags::from_slice(device, &[0, 4, 6, 6, entries.len()])?);
    let means = |pool| table.gather_rows_pooled(&list, &bags, pool)?.to_vec();
    assert_eq!(means(Pool::mean())?, [3.0, 0.0, 0.0, 4.0]);
    assert_eq!(means(Pool::sum())?, [6.0, 0.0, 0.0, 2800.0]);
    Ok(())
}

fn offsets_with_no_final_entry_are_explained(device: &Target) -> Result<()> {
    let (table, bags) = (Matrix::<f32>::zeros(device, (2, 1))?, Bags::from_slice(device, &[0, 2])?);
    assert_error(table.gather_rows_pooled(&[0, 1, 1], &bags, Pool::sum()), &["3 indices", "end the offsets with the number of indices"]);
    Ok(())
}
