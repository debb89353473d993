use std::cmp::Ordering;
use std::fmt::Debug;

use fastrand::Rng;
use rayon::prelude::*;

use crate::Direction::{self, Ascending, Descending};
use crate::tests::support::*;
use crate::{Matrix, Order, Result, Shape, Sortable, bf16, f16};

conformance!(
    every_type_and_layout_matches_a_stable_sort,
    each_class_of_shape_in_each_order_of_keys,
    column_major_rows_in_batches,
    the_largest_is_found_at_either_end_of_a_skewed_row,
    ties_go_to_the_lowest_positions,
    special_keys_keep_their_bits,
    the_last_key_of_the_order_is_not_taken_for_padding,
    narrow_integers_take_each_kind_of_selection,
    empty_shapes,
    bad_arguments_leave_the_destinations_alone,
);

trait Key: Sortable + PartialOrd + Debug {}
impl<T: Sortable + PartialOrd + Debug> Key for T {}

fn nan_last<T: Key>(a: &T, b: &T) -> Ordering {
    let is_nan = |key: &T| key.partial_cmp(key).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

/// The first `k` positions of each row's stable sort. `compare` takes two offsets into the matrix.
fn first_positions(
    (rows, cols): Shape,
    k: usize,
    direction: Direction,
    compare: &dyn Fn(usize, usize) -> Ordering,
) -> Vec<u32> {
    Vec::from_iter((0..rows).flat_map(|row| {
        let precedes = |&a: &u32, &b: &u32| {
            let order = compare(row * cols + a as usize, row * cols + b as usize);
            if direction == Ascending { order } else { order.reverse() }.then(a.cmp(&b))
        };
        let mut positions = Vec::from_iter(0..cols as u32);
        positions.select_nth_unstable_by(k - 1, precedes);
        positions.truncate(k);
        positions.sort_by(precedes);
        positions
    }))
}

/// Selects in random placements, and checks the results. `k` is not zero.
fn check<T: Key>(
    device: &Target,
    rng: &mut Rng,
    (shape, keys): (Shape, &[T]),
    k: usize,
    direction: Direction,
) -> Result<()> {
    let order = random_order(rng);
    check_in(order, device, rng, (shape, keys), k, direction)
}

fn check_in<T: Key>(
    order: Order,
    device: &Target,
    rng: &mut Rng,
    (shape @ (rows, cols), keys): (Shape, &[T]),
    k: usize,
    direction: Direction,
) -> Result<()> {
    let src = Placed::with_values(device, rng, order, shape, Some(keys))?;
    let context = (std::any::type_name::<T>(), src.layout, k, direction);
    let expected = first_positions(shape, k, direction, &|a, b| nan_last(&keys[a], &keys[b]));
    let mut values = Placed::random(device, rng, (rows, k))?;
    let mut positions = Placed::<u32>::random(device, rng, (rows, k))?;
    src.view().top_k_into(direction, &mut values.view_mut(), &mut positions.view_mut())?;
    positions.assert_holds(&expected, context);
    let value = |i: usize| keys[i / k * cols + expected[i] as usize];
    values.assert_holds(&Vec::from_iter((0..rows * k).map(value)), context);
    if direction == Descending {
        let largest = Vec::from_iter(expected.iter().step_by(k).map(|&it| i64::from(it)));
        assert_same(&src.view().argmax::<i64>()?.to_vec()?, &largest, context);
    }
    Ok(())
}

fn narrow_integers_take_each_kind_of_selection(device: &Target) -> Result<()> {
    fn run<T: Key>(device: &Target, rng: &mut Rng) -> Result<()> {
        let long = if device.emulator.is_some() { 3000 } else { 200_000 };
        for (cols, k) in [(40, 1), (40, 3), (700, 20), (long, 1), (long, 30), (long, 1100)] {
            let keys = random_values::<T>(rng, cols);
            for direction in [Ascending, Descending] {
                check(device, rng, ((1, cols), &keys), k, direction)?;
            }
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(8);
    [run::<i8>, run::<u8>, run::<i16>, run::<u16>].iter().try_for_each(|run| run(device, rng))
}

fn every_type_and_layout_matches_a_stable_sort(device: &Target) -> Result<()> {
    fn run<T: Key>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..if device.emulator.is_some() { 6 } else { 20 } {
            let cols = random_len(rng, if device.is_cuda() { 100_000 } else { 3000 });
            let rows = random_len(rng, if device.is_cuda() { 100_000 / cols } else { 1 + 300 / cols });
            // A small pool makes ties.
            let pool_len = random_len(rng, 4 * cols);
            let pool = random_values::<T>(rng, pool_len);
            let keys = Vec::from_iter((0..rows * cols).map(|_| pool[rng.usize(..pool_len)]));
            let (k, direction) = (random_len(rng, cols), [Ascending, Descending][rng.usize(..2)]);
            check(device, rng, ((rows, cols), &keys), k, direction)?;
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    [run::<i8>, run::<u8>, run::<i16>, run::<u16>].iter().try_for_each(|run| run(device, rng))?;
    [run::<i32>, run::<u32>, run::<i64>, run::<u64>, run::<f16>, run::<bf16>, run::<f32>, run::<f64>]
        .iter()
        .try_for_each(|run| run(device, rng))
}

/// Keys from their offsets and from random bits: random, equal, ascending and descending ones, and
/// clusters that each take another round to part.
const ORDERS: [fn(u64, u64) -> u64; 5] =
    [|_, bits| bits, |_, _| 7, |i, _| i, |i, _| !i, |_, bits| 1 << (bits % 8 * 9) | bits >> 62];

/// Tries each of [`ORDERS`] on each shape and `k`, in parallel.
fn check_orders(device: &Target, shapes: &[(Shape, usize)]) -> Result<()> {
    (0..shapes.len() * ORDERS.len()).into_par_iter().try_for_each(|case| {
        let ((shape, k), order) = (shapes[case / ORDERS.len()], ORDERS[case % ORDERS.len()]);
        let rng = &mut Rng::with_seed(case as u64);
        let keys = Vec::from_iter((0..shape.0 * shape.1).map(|i| order(i as u64, rng.u64(..))));
        if case % 2 == 0 {
            return check(device, rng, (shape, &keys), k, Descending);
        }
        let keys = Vec::from_iter(keys.iter().map(|&key| key as u32));
        check(device, rng, (shape, &keys), k, Ascending)
    })
}

fn each_class_of_shape_in_each_order_of_keys(device: &Target) -> Result<()> {
    let short = [((70, 1), 1), ((9, 16), 16), ((50, 7), 2), ((3, 150), 140), ((3, 1024), 9)];
    let long = [((2, 300), 70), ((1, 1025), 1), ((5, 1025), 5), ((1, 8193), 300), ((1, 20_000), 40)];
    // With small tiles, these leads take two batches and a ranking, and this `k` a radix select.
    let staged = [((9, 4200), 2), ((2, 1000), 90)];
    [&short[..], &long, &staged].iter().try_for_each(|shapes| check_orders(device, shapes))
}

fn column_major_rows_in_batches(device: &Target) -> Result<()> {
    let (rng, many) = (&mut Rng::with_seed(9), if device.is_cuda() { 40_000 } else { 19 });
    for (shape @ (rows, cols), k) in [((many, 300), 1), ((many, 1101), 3), ((17, 4099), 20), ((16, 40_001), 1)] {
        let keys = Vec::from_iter((0..rows * cols).map(|_| rng.u16(..3000)));
        check_in(Order::ColMajor, device, rng, (shape, &keys), k, Descending)?;
        let keys = Vec::from_iter(keys.iter().map(|&key| f64::from(key)));
        check_in(Order::ColMajor, device, rng, (shape, &keys), k, Ascending)?;
    }
    Ok(())
}

/// Each row has its largest key at the place with its number, and again at the end. Odd lengths give every skew.
fn the_largest_is_found_at_either_end_of_a_skewed_row(device: &Target) -> Result<()> {
    fn run<T: Key + From<bool>>(device: &Target) -> Result<()> {
        let (rng, cols) = (&mut Rng::with_seed(10), 139);
        let keys = Vec::from_iter((0..cols * cols).map(|i| T::from(i % cols == i / cols || i % cols == cols - 1)));
        check_in(Order::RowMajor, device, rng, ((cols, cols), &keys), 1, Descending)
    }
    [run::<u16>, run::<u32>, run::<u64>].iter().try_for_each(|run| run(device))
}

gpu_test! {
    /// Positions pass 2^32, in a row of 8 GiB.
    alone fn a_row_of_more_than_four_billion_keys() {
        let (device, cols) = (Target::cuda()?, (1 << 32) + 1001);
        let mut keys = Matrix::<bf16>::zeros(&device, (1, cols))?;
        let ones = [5, (1 << 32) - 1, (1 << 32) + 7];
        ones.iter().try_for_each(|&col| keys.col_mut(col)?.fill(bf16::ONE))?;
        keys.col_mut(cols - 1)?.fill(bf16::PI)?;
        assert_eq!(keys.argmax::<usize>()?.to_vec()?, [cols - 1]);
        let positions = keys.top_k::<usize>(6, Descending)?.1.to_vec()?;
        assert_eq!(positions, [cols - 1, ones[0], ones[1], ones[2], 0, 1]);
        Ok(())
    }
}

gpu_test! {
    /// One huge row, rows that fill the GPU, rows that do not, and each way to a large `k`.
    fn large_inputs() {
        let shapes = [
            ((1, (1 << 24) + 1), 1024),
            ((300, 20_001), 50),
            ((40, 70_000), 1024),
            ((20_000, 100), 8),
            ((5, 500_001), 5000),
            ((2, 10_000), 6000),
        ];
        check_orders(&Target::cuda()?, &shapes)
    }
}

fn ties_go_to_the_lowest_positions(device: &Target) -> Result<()> {
    let keys = Matrix::from_slice(device, (1, 5), &[5, 7, 7, 7, 7])?;
    assert_eq!(keys.top_k::<i64>(3, Descending)?.1.to_vec()?, [1, 2, 3]);

    let rng = &mut Rng::with_seed(3);
    let keys = Vec::from_iter((0..100_000).map(|_| bf16::from_f32(rng.i8(-25..25).into())));
    check(device, rng, ((1, keys.len()), &keys), 50, Descending)
}

/// Checks every key of a short row, and the ends of a long one.
fn check_both_ends<T: Key>(device: &Target, pool: &[T]) -> Result<()> {
    let rng = &mut Rng::with_seed(4);
    let long = Vec::from_iter((0..1100).map(|_| pool[rng.usize(..pool.len())]));
    [Ascending, Descending].into_iter().try_for_each(|direction| {
        check(device, rng, ((1, pool.len()), pool), pool.len(), direction)?;
        check(device, rng, ((1, long.len()), &long), 12, direction)
    })
}

fn special_keys_keep_their_bits(device: &Target) -> Result<()> {
    let (nan, infinity) = (f32::from_bits(0x7fc5_0000), f32::INFINITY);
    let floats = [0.0, -nan, -0.0, infinity, nan, -infinity, 1.0, f32::NAN, 0.0, -1e-40];
    check_both_ends(device, &floats)?;
    check_both_ends(device, &floats.map(f64::from))?;
    check_both_ends(device, &floats.map(f16::from_f32))?;
    check_both_ends(device, &[0.0f32, -0.0])?;
    check_both_ends(device, &[0, i64::MIN, i64::MAX, -1, i64::MIN])?;
    check_both_ends(device, &[1 << 63, u64::MAX, 0, u64::MAX])
}

fn the_last_key_of_the_order_is_not_taken_for_padding(device: &Target) -> Result<()> {
    check_both_ends(device, &[u32::MAX; 7])?;
    check_both_ends(device, &[i64::MIN; 7])
}

fn empty_shapes(device: &Target) -> Result<()> {
    for (shape, k) in [((0, 0), 0), ((0, 5), 3), ((5, 0), 0), ((5, 5), 0)] {
        let (values, positions) = Matrix::<f32>::zeros(device, shape)?.top_k::<i64>(k, Ascending)?;
        assert_eq!([values.shape(), positions.shape()], [(shape.0, k); 2]);
    }
    assert_eq!(Matrix::<f32>::zeros(device, (0, 0))?.argmax::<i64>()?.shape(), (0, 1));
    let empty_rows = Matrix::<f32>::zeros(device, (3, 0))?;
    assert_error(empty_rows.argmax::<i64>(), &["argmax", "3 x 0", "give it a column"]);
    Ok(())
}

fn bad_arguments_leave_the_destinations_alone(device: &Target) -> Result<()> {
    let (rng, src) = (&mut Rng::with_seed(5), Matrix::<f32>::zeros(device, (2, 3))?);
    for (values, positions, words) in [
        ((2, 4), (2, 4), "k is 4, but a row has 3 columns"),
        ((3, 2), (3, 2), "values is 3 x 2, but must be 2 x 2"),
        ((2, 2), (2, 3), "positions is 2 x 3, but must be 2 x 2"),
    ] {
        let mut values = Placed::random(device, rng, values)?;
        let mut positions = Placed::<u32>::random(device, rng, positions)?;
        let result = src.top_k_into(Ascending, &mut values.view_mut(), &mut positions.view_mut());
        assert_error(result, &["top_k_into", words]);
        assert_error(src.argmax_into(&mut positions.view_mut()), &["argmax_into", "be 2 x 1"]);
        values.assert_untouched();
        positions.assert_untouched();
    }
    assert_error(src.top_k::<i64>(usize::MAX, Ascending), &["top_k", "at most 3"]);
    let wide = Matrix::<f32>::zeros(device, (0, 1 << 32))?;
    assert_error(wide.argmax::<i32>(), &["argmax", "4294967295", "use `i64`"]);
    assert_error(wide.top_k::<i64>(1025, Ascending), &["top_k", "more than 1,024", "at most 4294967295"]);
    wide.top_k::<i64>(1024, Ascending)?;
    Ok(())
}
