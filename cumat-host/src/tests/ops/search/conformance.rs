use std::cmp::Ordering;
use std::fmt::Debug;

use crate::{Matrix, Result, Searchable, Shape, Side, bf16, f16};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(
    positions_match_a_count_in_every_layout,
    every_position_of_short_rows,
    long_rows_with_few_queries_and_with_many,
    very_many_queries_in_every_layout,
    nan_comes_last_and_zeros_are_equal,
    unsorted_rows_give_a_position,
    empty_shapes,
    waits_for_other_streams,
    bad_arguments_leave_the_destination_alone,
);

trait Key: Searchable + PartialOrd + Debug {}
impl<T: Searchable + PartialOrd + Debug> Key for T {}

fn nan_last<T: Key>(a: &T, b: &T) -> Ordering {
    let is_nan = |key: &T| key.partial_cmp(key).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

fn count_before<T: Key>(row: &[T], value: &T, side: Side) -> i64 {
    let most = if side == Side::Left { Ordering::Less } else { Ordering::Equal };
    row.iter().filter(|item| nan_last(*item, value) <= most).count() as i64
}

/// Searches in random placements, by either form of the call.
fn placed_search<T: Key>(
    device: &Target,
    rng: &mut Rng,
    (sorted_shape, sorted): (Shape, &[T]),
    (shape, values): (Shape, &[T]),
    side: Side,
) -> Result<Vec<i64>> {
    let orders = [random_order(rng), random_order(rng)];
    let sorted = Placed::with_values(device, rng, orders[0], sorted_shape, Some(sorted))?;
    let values = Placed::with_values(device, rng, orders[1], shape, Some(values))?;
    let positions = if rng.u8(..4) == 0 {
        sorted.view().search_sorted(&values.view(), side)?.to_vec()?
    } else {
        let mut dst = Placed::random(device, rng, shape)?;
        sorted.view().search_sorted_into(&values.view(), side, &mut dst.view_mut())?;
        dst.read((sorted.layout, values.layout))
    };
    sorted.assert_untouched();
    values.assert_untouched();
    Ok(positions)
}

fn positions_match_a_count_in_every_layout(device: &Target) -> Result<()> {
    fn run<T: Key>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..25 {
            let (shape, cols) = (random_shape(rng, 300), random_len(rng, 1500));
            let rows = if rng.u8(..3) == 0 { 1 } else { shape.0 };
            // A small pool makes ties, and a large one makes values that are absent.
            let pool_len = random_len(rng, 4 * cols);
            let pool = random_values::<T>(rng, pool_len);
            let mut picks = |len| Vec::from_iter((0..len).map(|_| pool[rng.usize(..pool_len)]));
            let (mut sorted, values) = (picks(rows * cols), picks(shape.0 * shape.1));
            sorted.chunks_mut(cols).for_each(|row| row.sort_by(nan_last));

            let side = if rng.bool() { Side::Left } else { Side::Right };
            let expected = Vec::from_iter(values.iter().enumerate().map(|(i, value)| {
                count_before(&sorted[i / shape.1 % rows * cols..][..cols], value, side)
            }));
            let found =
                placed_search(device, rng, ((rows, cols), &sorted), (shape, &values), side)?;
            assert_same(&found, &expected, (std::any::type_name::<T>(), rows, cols, shape, side));
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    [
        run::<i8>,
        run::<u8>,
        run::<i16>,
        run::<u16>,
        run::<i32>,
        run::<u32>,
        run::<i64>,
        run::<u64>,
        run::<f16>,
        run::<bf16>,
        run::<f32>,
        run::<f64>,
    ]
    .iter()
    .try_for_each(|run| run(device, rng))
}

/// In `1, 3, 5, ...` a value `v` has `v / 2` smaller items.
fn check_odd_numbers(device: &Target, len: u32, values: &[u32]) -> Result<()> {
    let odd = Vec::from_iter((0..len).map(|i| 2 * i + 1));
    let sorted = Matrix::from_slice(device, (1, odd.len()), &odd)?;
    let queries = Matrix::from_slice(device, (1, values.len()), values)?;
    for (side, ties) in [(Side::Left, 0), (Side::Right, 1)] {
        let expected = Vec::from_iter(values.iter().map(|value| i64::from((value + ties) / 2)));
        assert_same(&sorted.search_sorted(&queries, side)?.to_vec()?, &expected, (len, side));
    }
    Ok(())
}

fn every_position_of_short_rows(device: &Target) -> Result<()> {
    (1..=70).try_for_each(|len| check_odd_numbers(device, len, &Vec::from_iter(0..=2 * len)))
}

/// Shared memory has the top of each row. There are ties, NaNs, and values beyond both ends.
fn very_many_queries_in_every_layout(device: &Target) -> Result<()> {
    let (rng, scale) = (&mut Rng::with_seed(9), if device.is_cuda() { 1usize << 13 } else { 1 });
    for (turn, (rows, query_rows)) in [(1, 1), (1, 4099), (2, 2), (1, 3), (2, 2), (1, 1)].into_iter().enumerate() {
        let cols = [16 * scale, 32 * scale - 1, 32 * scale, 17 * scale, 100 * scale + 1, 16 * scale + 1][turn];
        let (shape, span) = ((query_rows, (4100 + 70 * scale).div_ceil(query_rows)), cols as i32);
        let mut numbers = |len: usize, margin: i32| Vec::from_iter((0..len).map(|_| if rng.u8(..40) == 0 && turn > 2 { f32::NAN } else { rng.i32(-margin..span + margin) as f32 }));
        let (mut sorted, values) = (numbers(rows * cols, 0), numbers(shape.0 * shape.1, 3));
        sorted.chunks_mut(cols).for_each(|row| row.sort_by(nan_last));
        for (side, most) in [(Side::Left, Ordering::Less), (Side::Right, Ordering::Equal)] {
            let row = |number: usize| &sorted[number / shape.1 % rows * cols..][..cols];
            let expected = values.iter().enumerate().map(|(number, value)| row(number).partition_point(|it| nan_last(it, value) <= most) as i64);
            let found = placed_search(device, rng, ((rows, cols), &sorted), (shape, &values), side)?;
            assert_same(&found, &Vec::from_iter(expected), (turn, side));
        }
    }
    Ok(())
}

/// A warp takes one more round at each power of 33.
fn long_rows_with_few_queries_and_with_many(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for len in [1088, 1089, 35_936, 35_937, 128_256, 1_185_921] {
        for count in [10, 5000] {
            let mut values = vec![0, 1, 2, 2 * len - 2, 2 * len - 1, 2 * len];
            values.extend((0..count).map(|_| rng.u32(..=2 * len)));
            check_odd_numbers(device, len, &values)?;
        }
    }
    Ok(())
}

fn nan_comes_last_and_zeros_are_equal(device: &Target) -> Result<()> {
    fn run<T: Key>(device: &Target, convert: fn(f32) -> T) -> Result<()> {
        let (infinity, nan) = (f32::INFINITY, f32::NAN);
        let sorted = [-infinity, -1.0, 0.0, -0.0, 0.0, 1.0, infinity, nan, -nan].map(convert);
        let values = [-infinity, -0.0, 0.0, infinity, nan, -nan].map(convert);
        let rng = &mut Rng::with_seed(3);
        for rows in [1, 400] {
            let values = ((rows, 6), &values.repeat(rows)[..]);
            let mut search = |side| placed_search(device, rng, ((1, 9), &sorted), values, side);
            assert_eq!(search(Side::Left)?, [0, 2, 2, 6, 7, 7].repeat(rows));
            assert_eq!(search(Side::Right)?, [1, 5, 5, 7, 9, 9].repeat(rows));
        }
        Ok(())
    }
    run(device, f16::from_f32)?;
    run(device, bf16::from_f32)?;
    run(device, f32::from)?;
    run(device, f64::from)
}

fn unsorted_rows_give_a_position(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..40 {
        let (shape, cols) = (random_shape(rng, 100), random_len(rng, 3000));
        let rows = Placed::<f32>::random(device, rng, (shape.0, cols))?;
        let values = Placed::random(device, rng, shape)?;
        let side = if rng.bool() { Side::Left } else { Side::Right };
        let found = rows.view().search_sorted(&values.view(), side)?.to_vec()?;
        assert!(found.iter().all(|position| (0..=cols as i64).contains(position)), "{found:?}");
    }
    Ok(())
}

fn empty_shapes(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    let cases =
        [((3, 0), (3, 2)), ((1, 0), (3, 2)), ((3, 4), (3, 0)), ((0, 4), (0, 2)), ((1, 4), (0, 2))];
    for (sorted, shape) in cases {
        let (sorted, values) =
            (Matrix::<i32>::zeros(device, sorted)?, Matrix::zeros(device, shape)?);
        let mut dst = Placed::random(device, rng, shape)?;
        sorted.search_sorted_into(&values, Side::Right, &mut dst.view_mut())?;
        dst.assert_holds(&vec![0; shape.0 * shape.1], &sorted);
        assert_eq!(sorted.search_sorted(&values, Side::Left)?.shape(), shape);
    }
    Ok(())
}

fn waits_for_other_streams(device: &Target) -> Result<()> {
    let mut sorted = Matrix::from_slice(&device.new_stream()?, (1, 3), &[1, 2, 3])?;
    let mut values = Matrix::from_slice(&device.new_stream()?, (1, 2), &[2, 9])?;
    let mut dst = Matrix::zeros(&device.new_stream()?, (1, 2))?;
    sorted.search_sorted_into(&values, Side::Left, &mut dst)?;
    sorted.fill(0).and_then(|()| sorted.wait())?;
    values.fill(0).and_then(|()| values.wait())?;
    assert_eq!(dst.to_vec()?, [1, 3]);
    Ok(())
}

fn bad_arguments_leave_the_destination_alone(device: &Target) -> Result<()> {
    let sorted = Matrix::<f32>::zeros(device, (2, 5))?;
    let mut dst = Placed::random(device, &mut Rng::with_seed(6), (2, 3))?;
    let mut search = |sorted: &Matrix<f32>, home: &Target, shape| {
        sorted.search_sorted_into(&Matrix::zeros(home, shape)?, Side::Left, &mut dst.view_mut())
    };
    assert_error(search(&sorted, device, (1, 3)), &["search_sorted_into", "values", "2 x 3"]);
    assert_error(search(&sorted, device, (2, 4)), &["destination", "2 x 3", "2 x 4"]);
    let other = &Target::small_tiles(7);
    assert_error(search(&sorted, other, (2, 3)), &["one device"]);
    assert_error(search(&Matrix::zeros(other, (2, 5))?, device, (2, 3)), &["one device"]);
    dst.assert_untouched();
    let values = Matrix::zeros(device, (3, 3))?;
    assert_error(sorted.search_sorted(&values, Side::Left), &["search_sorted:", "3 x 3", "2 x 3"]);
    Ok(())
}
