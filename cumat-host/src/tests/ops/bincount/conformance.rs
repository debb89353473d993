use fastrand::Rng;

use crate::tests::support::*;
use crate::{Countable, Matrix, Result, Shape};

conformance!(
    counts_match_a_loop_in_every_layout,
    narrow_keys_match_a_loop,
    all_keys_in_one_of_many_bins,
    bad_arguments_leave_the_counts_alone,
);

fn narrow_keys_match_a_loop(device: &Target) -> Result<()> {
    fn run<K: Countable + Into<i64> + std::fmt::Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for (shape, bins) in [((0, 3), 2), ((3, 3), 0), ((40, 50), 256), ((1, 3000), 70), ((900, 3), 1 << 16)] {
            let keys = Placed::<K>::random(device, rng, shape)?;
            let mut expected = vec![0i32; bins];
            for key in keys.initial().into_iter().map(K::into).filter(|key| (0..bins as i64).contains(key)) {
                expected[key as usize] += 1;
            }
            assert_same(&keys.view().lenient().bincount(bins)?.to_vec()?, &expected, keys.layout);
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(9);
    [run::<i8>, run::<u8>, run::<i16>, run::<u16>].iter().try_for_each(|run| run(device, rng))
}

/// Counts keys from `draw`, in both widths.
fn check(
    device: &Target,
    rng: &mut Rng,
    (shape, bins): (Shape, usize),
    draw: &dyn Fn(&mut Rng) -> i64,
) -> Result<()> {
    let values = Vec::from_iter((0..shape.0 * shape.1).map(|_| draw(rng)));
    let mut expected = vec![0; bins];
    for &key in values.iter().filter(|&key| (0..bins as i64).contains(key)) {
        expected[key as usize] += 1;
    }
    let order = random_order(rng);
    let keys = Placed::with_values(device, rng, order, shape, Some(&values))?;
    let counts_shape = if rng.bool() { (1, bins) } else { (bins, 1) };
    let mut counts = Placed::<i32>::random(device, rng, counts_shape)?;
    keys.view().lenient().bincount_into(&mut counts.view_mut())?;
    counts.assert_holds(&expected, keys.layout);

    let values = Vec::from_iter(values.into_iter().map(|key| key.try_into().unwrap_or(i32::MIN)));
    let keys = Placed::with_values(device, rng, order, shape, Some(&values))?;
    let expected = Vec::from_iter(expected.into_iter().map(i64::from));
    assert_same(&keys.view().lenient().bincount::<i64>(bins)?.to_vec()?, &expected, keys.layout);
    Ok(())
}

/// Uniform with some padding, skewed, and with high bits that a narrowing would lose.
fn check_each_kind(device: &Target, rng: &mut Rng, size @ (_, bins): (Shape, usize)) -> Result<()> {
    check(device, rng, size, &|rng| rng.i64(-2..bins as i64 + 2))?;
    check(device, rng, size, &|rng| (bins as f64 * rng.f64().powi(20)) as i64)?;
    check(device, rng, size, &|rng| rng.i64(-1..2) << 32 | rng.i64(0..=bins as i64))
}

fn counts_match_a_loop_in_every_layout(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for bins in [0, 1, 33, 300, 12_289] {
        let shape = random_shape(rng, 6000);
        check_each_kind(device, rng, (shape, bins))?;
    }
    // Several of the CPU's tasks, or whole tiles.
    let long = if device.emulator.is_some() { 8200 } else { 100_000 };
    check_each_kind(device, rng, ((1, long), 20))?;
    // With small tiles, these are partitioned.
    check_each_kind(device, rng, ((1, long), 500))?;
    check_each_kind(device, rng, ((70, 41), 65))?;
    check(device, rng, ((long, 1), 130_000), &|rng| (rng.f64().powi(9) * 14e4) as i64 - 1)?;
    check_each_kind(device, rng, ((0, 5), 7))
}

gpu_test! {
    fn many_keys() {
        let (device, rng) = (&Target::cuda()?, &mut Rng::with_seed(2));
        check_each_kind(device, rng, ((1, 1_700_001), 256))?;
        check_each_kind(device, rng, ((700, 501), 50_257))?;
        check_each_kind(device, rng, ((2001, 1501), 3_000_001))?;
        check_each_kind(device, rng, ((1, 5_000_011), 50_257))?;
        check_each_kind(device, rng, ((1, 1_000_003), 1 << 17))
    }
}

fn all_keys_in_one_of_many_bins(device: &Target) -> Result<()> {
    let (len, bins) = if device.is_cuda() { (1 << 24, 30_000_000) } else { (5000, 130_000) };
    let mut keys = Matrix::<u32>::zeros(device, (1, len))?;
    keys.fill(bins - 1)?;
    let counts = keys.bincount::<i64>(bins as usize)?;
    assert_eq!(counts.nonzero::<u32>()?.to_vec()?, [bins - 1]);
    assert_eq!(counts.col(bins as usize - 1)?.to_vec()?, [len as i64]);
    Ok(())
}

fn bad_arguments_leave_the_counts_alone(device: &Target) -> Result<()> {
    let keys = Matrix::from_slice(device, (1, 2), &[0, 1])?;
    let mut counts = Placed::<i32>::random(device, &mut Rng::with_seed(3), (2, 3))?;
    assert_error(keys.bincount_into(&mut counts.view_mut()), &["bincount_into", "counts", "2 x 3"]);
    counts.assert_untouched();
    assert_error(keys.bincount::<i32>(1 << 32), &["bincount", "4294967296 bins", "4294967295"]);
    Ok(())
}
