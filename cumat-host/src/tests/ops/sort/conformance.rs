use std::fmt::Debug;

use fastrand::Rng;

use crate::Direction::{Ascending, Descending};
use crate::tests::support::keys::*;
use crate::tests::support::*;
use crate::{Direction, Matrix, Result, Shape, Sortable, bf16, f16};

conformance!(
    rows_match_a_stable_sort_in_every_layout,
    lengths_at_the_edges_of_each_kernel,
    rows_that_are_in_order_already,
    long_rows_with_clusters_of_any_size,
    long_rows_of_integers_whose_low_bytes_have_few_values,
    special_keys_come_in_numpys_order_with_their_bits,
    bad_arguments_leave_the_destinations_alone,
);

/// Values as bits, and positions if there are any.
type Sorted = (Vec<u64>, Option<Vec<usize>>);
type Sorter = fn(&Target, &mut Rng, Shape, &[u64], Direction) -> Result<Sorted>;

/// Sorts in random placements, with positions of either width or with none.
fn placed_sort<T: Sortable + Debug>(
    device: &Target,
    rng: &mut Rng,
    shape: Shape,
    keys: &[u64],
    direction: Direction,
) -> Result<Sorted> {
    let (keys, order) = (Vec::from_iter(keys.iter().copied().map(from_bits)), random_order(rng));
    let src = Placed::<T>::with_values(device, rng, order, shape, Some(&keys))?;
    let mut values = Placed::random(device, rng, shape)?;
    let positions = match rng.u8(..3) {
        0 => src.view().sort_into(direction, &mut values.view_mut()).map(|()| None)?,
        1 => {
            let mut positions = Placed::<u32>::random(device, rng, shape)?;
            src.view().argsort_into(direction, &mut values.view_mut(), &mut positions.view_mut())?;
            Some(positions.read(shape).into_iter().map(|it| it as usize).collect())
        }
        _ => {
            let mut positions = Placed::<i64>::random(device, rng, shape)?;
            src.view().argsort_into(direction, &mut values.view_mut(), &mut positions.view_mut())?;
            Some(positions.read(shape).into_iter().map(|it| it as usize).collect())
        }
    };
    src.assert_untouched();
    Ok((values.read(shape).into_iter().map(to_bits).collect(), positions))
}

fn sorters() -> [(KeyKind, Sorter); 12] {
    for_each_key!(placed_sort as Sorter)
}

fn check(
    device: &Target,
    rng: &mut Rng,
    (kind, sort): (KeyKind, Sorter),
    shape: Shape,
    keys: &[u64],
) -> Result<()> {
    let direction = if rng.bool() { Ascending } else { Descending };
    let (values, positions) = sort(device, rng, shape, keys, direction)?;
    let order = Vec::from_iter(keys.chunks(shape.1).flat_map(|row| kind.order(row, direction)));
    let expected = order.iter().enumerate().map(|(i, &col)| keys[i - i % shape.1 + col]);
    let context = (kind.name, shape, direction);
    assert_same(&values, &Vec::from_iter(expected), context);
    positions.inspect(|positions| assert_same(positions, &order, context));
    Ok(())
}

fn rows_match_a_stable_sort_in_every_layout(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let (rounds, most) = match device.emulator {
        Some(_) => (6, 3000),
        None if device.is_cpu() => (8, 30_000),
        None => (20, 300_000),
    };
    for sorter in sorters().repeat(rounds) {
        let cols = if rng.bool() { random_len(rng, most) } else { rng.usize(1..most / 2) };
        let shape = (random_len(rng, (most / cols).min(200)), cols);
        let keys = sorter.0.random(rng, shape.0 * shape.1);
        check(device, rng, sorter, shape, &keys)?;
    }
    Ok(())
}

fn lengths_at_the_edges_of_each_kernel(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    let mut lengths = vec![1, 2, 8, 9, 76, 77, 128, 129, 512, 513, 1025, 8192, 8193];
    // Several threads of the CPU share such a row.
    lengths.extend(device.emulator.is_none().then_some(200_001));
    for (len, sorter) in lengths.into_iter().zip(sorters().into_iter().cycle()) {
        let keys = sorter.0.random(rng, len);
        check(device, rng, sorter, (1, len), &keys)?;
    }
    Ok(())
}

fn rows_that_are_in_order_already(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(6);
    for sorter in sorters() {
        let keys = sorter.0.random(rng, 520);
        let rows = [Ascending, Descending].map(|direction| sorter.0.order(&keys, direction));
        let keys = Vec::from_iter(rows.concat().into_iter().map(|position| keys[position]));
        check(device, rng, sorter, (2, 520), &keys)?;
    }
    Ok(())
}

/// Keys that are spread over their low `bits`, but for some that are equal, and some that differ only in two bytes.
fn clustered(rng: &mut Rng, len: usize, bits: u32, [equal, near]: [usize; 2]) -> Vec<u64> {
    let mut keys = Vec::from_iter((0..len).map(|_| rng.u64(..) >> (64 - bits)));
    let (first, last) = (keys[0], keys[len - 1]);
    keys[..equal].fill(first);
    keys[len - near..].iter_mut().for_each(|key| *key = last ^ *key & 0xffff);
    rng.shuffle(&mut keys);
    keys
}

/// With small tiles, these are sorted by their high bytes first. The clusters overfill a bucket, or outgrow a block.
fn long_rows_with_clusters_of_any_size(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(7);
    let clusters = [[0, 0], [40, 200], [300, 0], [0, 700], [700, 400]];
    for sorter in sorters().into_iter().filter(|it| it.0.bytes >= 4) {
        for clusters in clusters {
            let bits = if sorter.0.bytes == 8 { [64, 40, 30][rng.usize(..3)] } else { [32, 21][rng.usize(..2)] };
            let len = rng.usize(2500..4000);
            let keys = clustered(rng, len, bits, clusters);
            check(device, rng, sorter, (1, len), &keys)?;
        }
    }
    Ok(())
}

/// A warp whose keys agree under the digit counts them in any order. Here each pass has such warps, and others.
fn long_rows_of_integers_whose_low_bytes_have_few_values(device: &Target) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(9), if device.emulator.is_some() { 2001 } else { 300_001 });
    for low_bits in [8, 16, 24] {
        let lows = [(); 3].map(|()| rng.i32(0..1 << low_bits));
        let mut keys = Vec::from_iter((0..len).map(|_| rng.i32(..) << low_bits | lows[rng.usize(..3)]));
        let matrix = Matrix::from_slice(device, (1, len), &keys)?;
        keys.sort();
        assert_same(&matrix.sort(Ascending)?.to_vec()?, &keys, low_bits);
        keys.reverse();
        assert_same(&matrix.sort(Descending)?.to_vec()?, &keys, low_bits);
    }
    Ok(())
}

fn special_keys_come_in_numpys_order_with_their_bits(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(3);
    for sorter in sorters() {
        for copies in [2, 40] {
            let mut keys = sorter.0.special().repeat(copies);
            rng.shuffle(&mut keys);
            check(device, rng, sorter, (1, keys.len()), &keys)?;
        }
    }
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let keys = [-nan, 0.0, infinity, nan, -0.0, -infinity, 0.0];
    let keys = Matrix::from_slice(device, (1, 7), &keys)?;
    assert_eq!(keys.argsort::<i32>(Ascending)?.1.to_vec()?, [5, 1, 4, 6, 2, 0, 3]);
    assert_eq!(keys.argsort::<usize>(Descending)?.1.to_vec()?, [0, 3, 2, 1, 4, 6, 5]);
    Ok(())
}

fn bad_arguments_leave_the_destinations_alone(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(4);
    let keys = Matrix::<f32>::zeros(device, (2, 3))?;
    let (mut values, mut positions) =
        (Placed::random(device, rng, (2, 3))?, Placed::<u32>::random(device, rng, (3, 2))?);
    let result = keys.t().sort_into(Ascending, &mut values.view_mut());
    assert_error(result, &["sort_into", "the destination", "3 x 2", "2 x 3"]);
    let result = keys.argsort_into(Ascending, &mut values.view_mut(), &mut positions.view_mut());
    assert_error(result, &["argsort_into", "positions", "3 x 2", "2 x 3"]);
    values.assert_untouched();
    positions.assert_untouched();
    Ok(())
}

gpu_test! {
    /// Look-backs race only when there are many tiles. Sorted keys and equal ones skew the digits.
    fn rows_of_millions() {
        let (device, rng, len) = (&Target::cuda()?, &mut Rng::with_seed(5), (1 << 24) + 1);
        let [_, _, wide, _, _, narrow, float, ..] = sorters();
        for sorter in [float, narrow, wide] {
            let keys = Vec::from_iter((0..len).map(|_| rng.u64(..) >> (64 - 8 * sorter.0.bytes)));
            check(device, rng, sorter, (1, len), &keys)?;
        }
        for keys in [vec![7; len], (0..len as u64).collect(), (0..len as u64).rev().collect()] {
            check(device, rng, float, (1, len), &keys)?;
        }
        Ok(())
    }
}

gpu_test! {
    /// These clusters are too small for the survey to mind, and too large for a block.
    fn rows_of_millions_with_clusters() {
        let (device, rng) = (&Target::cuda()?, &mut Rng::with_seed(8));
        let [_, narrow, _, wide, ..] = sorters();
        for (sorter, len, bits) in [(narrow, 1 << 25, 32), (wide, 1 << 24, 40), (wide, 1 << 24, 64)] {
            let keys = clustered(rng, len + 1, bits, [1000, 12_000]);
            check(device, rng, sorter, (1, len + 1), &keys)?;
        }
        Ok(())
    }
}
