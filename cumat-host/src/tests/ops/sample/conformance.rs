use std::fmt::Debug;

use crate::{Lenient, Matrix, Order, Result, Scan, Shape, Summable, Weight, bf16, f16};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(
    wide_draws_reach_the_lightest_columns,
    narrow_draws_refuse_rows_that_they_cannot_cover,
    picks_match_exact_sums_in_every_layout,
    picks_follow_the_devices_own_sums,
    wide_picks_follow_the_devices_own_sums,
    zeros_at_either_end_are_never_picked,
    tiny_and_huge_totals_keep_their_proportions,
    a_negative_weight_spoils_only_its_row,
    impossible_draws_give_the_marker,
    frequencies_follow_the_weights,
    empty_shapes,
    waits_for_other_streams,
    bad_arguments_leave_the_destination_alone,
);

const ALMOST_ONE: f32 = 1.0f32.next_down();

/// Samples in random placements, by either form of the call.
fn placed_sample<T: Weight + Debug>(
    device: &Target,
    rng: &mut Rng,
    rows: usize,
    weights: &[T],
    uniforms: &[f32],
) -> Result<Vec<i64>> {
    let [weight_shape, shape] = [weights.len(), uniforms.len()].map(|len| (rows, len / rows));
    let orders = [random_order(rng), random_order(rng)];
    let weights = Placed::with_values(device, rng, orders[0], weight_shape, Some(weights))?;
    let uniforms = Placed::with_values(device, rng, orders[1], shape, Some(uniforms))?;
    let picks = if rng.u8(..4) == 0 {
        weights.view().sample(&uniforms.view())?.to_vec()?
    } else {
        let mut dst = Placed::random(device, rng, shape)?;
        weights.view().sample_into(&uniforms.view(), &mut dst.view_mut())?;
        dst.read((weights.layout, uniforms.layout))
    };
    weights.assert_untouched();
    uniforms.assert_untouched();
    Ok(picks)
}

/// Checks one row, with few enough draws for a warp each and with too many.
#[track_caller]
fn assert_picks<T: Weight + Debug>(
    device: &Target,
    weights: &[T],
    uniforms: &[f32],
    picks: &[i64],
) {
    let rng = &mut Rng::with_seed(weights.len() as u64);
    for repeats in [1, 2000] {
        let found = placed_sample(device, rng, 1, weights, &uniforms.repeat(repeats)).unwrap();
        assert_same(&found, &picks.repeat(repeats), &weights[..weights.len().min(8)]);
    }
}

fn random_uniforms(rng: &mut Rng, len: usize) -> Vec<f32> {
    Vec::from_iter((0..len).map(|_| [0.0, ALMOST_ONE, 0.5, rng.f32()][rng.usize(..8).min(3)]))
}

/// The first column of each row whose sum exceeds its share. In `f64` the product is exact.
fn first_above(rows: usize, sums: &[f32], uniforms: &[f32]) -> Vec<i64> {
    let pick = |sums: &[f32], uniform: f32| {
        let share = f64::from(uniform) * f64::from(sums[sums.len() - 1]);
        sums.iter().position(|&sum| f64::from(sum) > share).map_or(-1, |col| col as i64)
    };
    let rows = sums.chunks(sums.len() / rows).zip(uniforms.chunks(uniforms.len() / rows));
    rows.flat_map(|(sums, uniforms)| uniforms.iter().map(move |&u| pick(sums, u))).collect()
}

/// Sums of small whole numbers are exact in any order.
fn picks_match_exact_sums_in_every_layout(device: &Target) -> Result<()> {
    fn run<T: Weight + Debug>(device: &Target, rng: &mut Rng, convert: fn(f32) -> T) -> Result<()> {
        for _ in 0..30 {
            let (rows, cols) = random_shape(rng, 30_000);
            let (draws, sparsity) = (random_len(rng, 300 / rows), random_len(rng, 50));
            let mut weight = || if rng.usize(..sparsity) == 0 { rng.u8(..9).into() } else { 0.0 };
            let mut sums = Vec::from_iter((0..rows * cols).map(|_| weight()));
            let weights = Vec::from_iter(sums.iter().copied().map(convert));
            sums.chunks_mut(cols).for_each(|row| (1..cols).for_each(|i| row[i] += row[i - 1]));

            let uniforms = random_uniforms(rng, rows * draws);
            let found = placed_sample(device, rng, rows, &weights, &uniforms)?;
            let context = (std::any::type_name::<T>(), rows, cols, draws);
            assert_same(&found, &first_above(rows, &sums, &uniforms), context);
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    run(device, rng, f16::from_f32)?;
    run(device, rng, bf16::from_f32)?;
    run(device, rng, f32::from)?;
    run(device, rng, f64::from)
}

/// Half of the numbers are at the very edge between two columns, where any change in rounding would show.
fn picks_follow_the_devices_own_sums(device: &Target) -> Result<()> {
    fn run<T: Weight + Debug + Summable<f32>>(
        device: &Target,
        (shape @ (rows, cols), draws): (Shape, usize),
        convert: fn(f32) -> T,
    ) -> Result<()> {
        let rng = &mut Rng::with_seed(2);
        let weights = Vec::from_iter((0..rows * cols).map(|_| convert((-9.0 * rng.f32()).exp())));
        let weights = Placed::with_values(device, rng, Order::RowMajor, shape, Some(&weights))?;
        let mut sums = Matrix::<f32>::zeros(device, shape)?;
        weights.view().prefix_sum_into(Scan::along_rows(), &mut sums)?;
        let (sums, mut uniforms) = (sums.to_vec()?, random_uniforms(rng, rows * draws));
        for (draw, uniform) in uniforms.iter_mut().enumerate().step_by(2) {
            let sums = &sums[draw / draws * cols..][..cols];
            *uniform = (sums[rng.usize(..cols)] / sums[cols - 1]).min(ALMOST_ONE);
        }
        let found = weights.view().sample(&Matrix::from_slice(device, (rows, draws), &uniforms)?)?;
        assert_same(&found.to_vec()?, &first_above(rows, &sums, &uniforms), (weights.layout, draws));
        Ok(())
    }
    for case in [((3, 128_256), 100), ((2, 30_000), 500), ((1, 200_003), 150), ((3, 8193), 8)] {
        run(device, case, f32::from)?;
    }
    run(device, ((2, 40_001), 39), f16::from_f32)?;
    run(device, ((2, 40_001), 39), bf16::from_f32)
}

fn wide_picks_follow_the_devices_own_sums(device: &Target) -> Result<()> {
    let (rng, cols, draws) = (&mut Rng::with_seed(7), 90_001, 150);
    let weights = Vec::from_iter((0..cols).map(|_| (-9.0 * rng.f64()).exp()));
    let weights = Matrix::from_slice(device, (1, cols), &weights)?;
    let sums = weights.prefix_sum(Scan::along_rows())?.to_vec()?;
    let uniforms = Vec::from_iter((0..draws).map(|_| sums[rng.usize(..cols - 1)] / sums[cols - 1]));
    let pick = |uniform: &f64| sums.partition_point(|&sum| sum <= uniform * sums[cols - 1]) as i64;
    let found = weights.sample_f64(&Matrix::from_slice(device, (1, draws), &uniforms)?)?;
    assert_same(&found.to_vec()?, &Vec::from_iter(uniforms.iter().map(pick)), cols);
    Ok(())
}

fn zeros_at_either_end_are_never_picked(device: &Target) -> Result<()> {
    let uniforms = [0.0, -0.0, f32::from_bits(1), ALMOST_ONE];
    for (before, after) in [(0, 0), (1, 1), (33, 0), (0, 33), (9000, 12_000)] {
        let weights = [vec![0.0f32; before], vec![0.1, -0.0, 0.2], vec![0.0; after]].concat();
        assert_picks(device, &weights, &uniforms, &[0, 0, 0, 2].map(|col| col + before as i64));
    }
    Ok(())
}

/// With a subnormal total, the nearest product is often an entry too far, or the total itself.
fn tiny_and_huge_totals_keep_their_proportions(device: &Target) -> Result<()> {
    fn run<T: Weight + Debug>(device: &Target, weight: T) {
        let (zero, uniforms) = (T::zeroed(), [0.0, 0.3, 0.5f32.next_down(), 0.5, 0.8, ALMOST_ONE]);
        assert_picks(device, &[zero, weight, zero, weight, zero], &uniforms, &[1, 1, 1, 3, 3, 3]);
        assert_picks(device, &[zero, weight, zero], &uniforms, &[1; 6]);
    }
    [f16::from_bits(1), f16::MAX].into_iter().for_each(|weight| run(device, weight));
    run(device, bf16::from_bits(1));
    [f32::from_bits(1), f32::MIN_POSITIVE, f32::MAX / 2.0].into_iter().for_each(|w| run(device, w));
    [f64::from_bits(1), f64::MIN_POSITIVE, f64::MAX / 2.0].into_iter().for_each(|w| run(device, w));
    Ok(())
}

/// It is too small to change any sum. The shapes and the orders reach every kind of scan.
fn a_negative_weight_spoils_only_its_row(device: &Target) -> Result<()> {
    fn run<T: Weight + Debug>(device: &Target, [one, negative, negative_zero]: [T; 3]) -> Result<()> {
        let rng = &mut Rng::with_seed(3);
        for (rows, cols) in [(4, 3), (40, 41), (131, 37), (4, 700), (4, 9001)] {
            let (mut weights, mut picks) = (vec![one; rows * cols], vec![-1; rows]);
            for (row, weights) in weights.chunks_mut(cols).enumerate() {
                match row % 4 {
                    0 => weights[0] = negative,
                    1 => (weights[0], picks[row]) = (negative_zero, 1),
                    2 => weights[cols - 1] = negative,
                    _ => weights[rng.usize(..cols)] = negative,
                }
            }
            for order in [Order::RowMajor, Order::ColMajor] {
                let weights = Placed::with_values(device, rng, order, (rows, cols), Some(&weights))?;
                let narrow = weights.view().sample(&Matrix::zeros(device, (rows, 1))?)?;
                assert_same(&narrow.to_vec()?, &picks, (negative, weights.layout));
                let wide = weights.view().sample_f64(&Matrix::zeros(device, (rows, 1))?)?;
                assert_same(&wide.to_vec()?, &picks, (negative, weights.layout));
                weights.assert_untouched();
            }
        }
        Ok(())
    }
    assert_picks(device, &[2.0f32, -1.0, 1.0], &[0.0, 0.5, ALMOST_ONE], &[-1; 3]);
    run(device, [f16::ONE, -f16::from_bits(1), f16::NEG_ZERO])?;
    run(device, [bf16::ONE, -bf16::from_bits(1), bf16::NEG_ZERO])?;
    run(device, [1.0, -f32::from_bits(1), -0.0])?;
    run(device, [1.0, -f64::from_bits(1), -0.0])
}

fn impossible_draws_give_the_marker(device: &Target) -> Result<()> {
    let (infinity, nan) = (f32::INFINITY, f32::NAN);
    let rows =
        [[0.0, -0.0], [1.0, -1.0], [1.0, -2.0], [1.0, infinity], [nan, 1.0], [-infinity, 1.0]];
    for row in rows {
        assert_picks(device, &row, &[0.0, 0.5], &[-1, -1]);
        assert_picks(device, &row.map(f64::from), &[0.0, 0.5], &[-1, -1]);
    }
    assert_picks(device, &[f32::MAX; 2], &[0.5], &[-1]);
    let uniforms = [1.0, -f32::from_bits(1), 0.5, nan, infinity, -infinity];
    assert_picks(device, &[1.0f32; 3], &uniforms, &[-1, -1, 1, -1, -1, -1]);

    let weights = Matrix::from_slice(device, (2, 2), &[0.0, 0.0, 0.0, 1.0])?;
    let picks = weights.sample(&Matrix::zeros(device, (2, 1))?)?;
    let table = Matrix::from_slice(device, (2, 1), &[7, 8])?;
    assert_eq!(table.gather_rows(&Lenient::new(&picks)?)?.to_vec()?, [0, 8]);
    Ok(())
}

fn frequencies_follow_the_weights(device: &Target) -> Result<()> {
    let (rng, draws) = (&mut Rng::with_seed(4), 50_000);
    let weights = [0.0f32, 0.3, 7.0, 0.0, 2.2, 0.5, 10.0, 0.0];
    let uniforms = Vec::from_iter((0..draws).map(|_| rng.f32()));
    let picks = placed_sample(device, rng, 1, &weights, &uniforms)?;
    for (col, weight) in (0..).zip(weights) {
        let count = picks.iter().filter(|&&pick| pick == col).count() as f32;
        let expected = weight / 20.0 * draws as f32;
        assert!((count - expected).abs() <= 4.0 * expected.sqrt(), "{col}: {count} for {expected}");
    }
    Ok(())
}

fn empty_shapes(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    for (rows, cols, draws) in [(3, 0, 2), (3, 4, 0), (0, 4, 2), (0, 0, 0)] {
        let weights = Matrix::<f32>::zeros(device, (rows, cols))?;
        let uniforms = Matrix::zeros(device, (rows, draws))?;
        let mut dst = Placed::random(device, rng, (rows, draws))?;
        weights.sample_into(&uniforms, &mut dst.view_mut())?;
        dst.assert_holds(&vec![-1; rows * draws], &weights);
        assert_eq!(weights.sample(&uniforms)?.shape(), (rows, draws));
    }
    Ok(())
}

fn waits_for_other_streams(device: &Target) -> Result<()> {
    let mut weights = Matrix::from_slice(&device.new_stream()?, (1, 3), &[1.0, 1.0, 2.0])?;
    let mut uniforms = Matrix::from_slice(&device.new_stream()?, (1, 2), &[0.3, 0.6])?;
    let mut dst = Matrix::zeros(&device.new_stream()?, (1, 2))?;
    weights.sample_into(&uniforms, &mut dst)?;
    weights.fill(0.0).and_then(|()| weights.wait())?;
    uniforms.fill(0.0).and_then(|()| uniforms.wait())?;
    assert_eq!(dst.to_vec()?, [1, 2]);
    Ok(())
}

fn bad_arguments_leave_the_destination_alone(device: &Target) -> Result<()> {
    let weights = Matrix::<f32>::zeros(device, (2, 5))?;
    let mut dst = Placed::random(device, &mut Rng::with_seed(6), (2, 3))?;
    let mut sample = |weights: &Matrix<f32>, home: &Target, shape| {
        weights.sample_into(&Matrix::zeros(home, shape)?, &mut dst.view_mut())
    };
    assert_error(sample(&weights, device, (1, 3)), &["sample_into", "uniform", "1 x 3", "2 x 3"]);
    assert_error(sample(&weights, device, (2, 4)), &["destination", "2 x 3", "2 x 4"]);
    let other = &Target::small_tiles(7);
    assert_error(sample(&weights, other, (2, 3)), &["one device"]);
    assert_error(sample(&Matrix::zeros(other, (2, 5))?, device, (2, 3)), &["one device"]);
    dst.assert_untouched();
    assert_error(weights.sample(&Matrix::zeros(device, (3, 3))?), &["sample:", "3 x 3", "2 x 3"]);
    Ok(())
}

/// Each of these columns has less than 2^-24 of the weight, and is drawn at the middle of its share.
fn wide_draws_reach_the_lightest_columns(device: &Target) -> Result<()> {
    let (len, power) = if device.emulator.is_some() { (20_000, -2.0) } else { (10_000_000, -0.75) };
    let weights = Vec::from_iter((1..=len).map(|rank| (rank as f32).powf(power)));
    let total: f64 = weights.iter().copied().map(f64::from).sum();
    let (first, mut left) = (len - 500, total);
    assert!(f64::from(weights[first]) < total / f64::from(1 << 24));
    let uniforms = Vec::from_iter(weights[first..].iter().rev().map(|&weight| {
        left -= f64::from(weight);
        (left + f64::from(weight) / 2.0) / total
    }));
    let uniforms = Matrix::from_slice(device, (1, 500), &uniforms)?;
    let picks = Matrix::from_slice(device, (1, len), &weights)?.sample_f64(&uniforms)?;
    assert_eq!(picks.to_vec()?, Vec::from_iter((first as i64..len as i64).rev()));
    Ok(())
}

fn narrow_draws_refuse_rows_that_they_cannot_cover(device: &Target) -> Result<()> {
    let weights = Matrix::<f16>::zeros(device, (1, (1 << 24) + 1))?;
    let uniforms = Matrix::zeros(device, (1, 1))?;
    assert_error(weights.sample(&uniforms), &["sample", "16777216", "sample_f64"]);
    if device.emulator.is_none() {
        assert_eq!(weights.cols(1..)?.sample(&uniforms)?.to_vec()?, [-1]);
        assert_eq!(weights.sample_f64(&Matrix::zeros(device, (1, 1))?)?.to_vec()?, [-1]);
    }
    Ok(())
}
