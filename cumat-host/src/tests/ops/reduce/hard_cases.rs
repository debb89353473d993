//! Inputs that simple reductions get wrong.

use fastrand::Rng;

use super::reference::{Found, Number, check_values};
use crate::tests::support::*;
use crate::{Axis, Matrix, Order, Real, Result, f16, op};

conformance!(
    a_variance_far_from_zero,
    accumulators_are_wide,
    a_whole_mean_of_integers_is_exact,
    padding_is_not_zero,
    infinities_and_nans,
    exponentials_over_their_whole_range,
);

/// Checks one line as a row of either storage order.
fn check_line<T: Number + Real>(device: &Target, line: &[T]) -> Result<()> {
    let rng = &mut Rng::with_seed(line.len() as u64);
    [Order::RowMajor, Order::ColMajor].into_iter().try_for_each(|order| {
        check_values(device, rng, (order, (1, line.len()), Axis::Rows), (line, Found::of_floats)).map(drop)
    })
}

fn a_variance_far_from_zero(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    check_line(device, &Vec::from_iter((0..10_000).map(|_| 3e5 + 12f32.sqrt() * rng.f32())))?;
    check_line(device, &[3e5f32; 77])
}

fn accumulators_are_wide(device: &Target) -> Result<()> {
    let large = f16::from_f32(50_000.0);
    let halves = Matrix::from_slice(device, (1, 100_000), &vec![large; 100_000])?;
    assert_eq!(halves.reduce(Axis::Rows, op::Mean)?.to_vec()?, [large]);
    let words = Matrix::from_slice(device, (2, 2), &[i32::MAX; 4])?;
    assert_eq!(words.reduce(Axis::All, op::Sum)?.to_vec()?, [4 * i64::from(i32::MAX)]);
    let longs = Matrix::from_slice(device, (2, 2), &[u64::MAX, u64::MAX, 1, 2])?;
    assert_eq!(longs.reduce(Axis::Rows, op::Mean)?.to_vec()?, [u64::MAX as f64, 1.5]);
    Ok(())
}

fn a_whole_mean_of_integers_is_exact(device: &Target) -> Result<()> {
    let (rng, rows) = (&mut Rng::with_seed(3), 100);
    let mut values = Vec::new();
    for mean in 0..rows as i64 {
        let row = Vec::from_iter((0..48).map(|_| rng.i64(-1000..1000)));
        values.extend(row.iter().copied().chain([49 * mean - row.iter().sum::<i64>()]));
    }
    let means = Matrix::from_slice(device, (rows, 49), &values)?.reduce(Axis::Rows, op::Mean)?;
    assert_eq!(means.to_vec()?, Vec::from_iter((0..rows).map(|mean| mean as f64)));
    Ok(())
}

fn padding_is_not_zero(device: &Target) -> Result<()> {
    for len in [1, 7, 1001] {
        check_line(device, &Vec::from_iter((0..len).map(|i| -300.0 - (i % 5) as f32)))?;
        let lowest = Matrix::from_slice(device, (1, len), &vec![i8::MIN; len])?;
        assert_eq!(lowest.reduce(Axis::Rows, op::Max)?.to_vec()?, [i8::MIN]);
        assert_eq!(lowest.reduce(Axis::Rows, op::ArgMax)?.to_vec()?, [0]);
    }
    Ok(())
}

fn infinities_and_nans(device: &Target) -> Result<()> {
    const INFINITY: f32 = f32::INFINITY;
    for len in [2, 3, 5, 130, if device.emulator.is_some() { 2300 } else { 70_000 }] {
        // What fills most of the line, and what ends it.
        for (most, end) in [
            (-INFINITY, [1.0, 2.0]),
            (-INFINITY, [-INFINITY; 2]),
            (-INFINITY, [f32::NAN, -INFINITY]),
            (1.0, [INFINITY, 2.0]),
            (1.0, [INFINITY, -INFINITY]),
            (INFINITY, [-f32::NAN, f32::NAN]),
        ] {
            let mut line = [vec![most; len - 2], end.into()].concat();
            check_line(device, &line)?;
            line.reverse();
            check_line(device, &Vec::from_iter(line.into_iter().map(f64::from)))?;
        }
    }
    Ok(())
}

/// Beside a zero, the softmax of a number that is far below it is its exponential.
fn exponentials_over_their_whole_range(device: &Target) -> Result<()> {
    let (rng, rows) = (&mut Rng::with_seed(2), 500);
    let values = Vec::from_iter((0..2 * rows).map(|i| -750.0 * rng.f64().powi(3) * (i % 2) as f64));
    let src = Matrix::from_slice(device, (rows, 2), &values)?;
    let (shares, logs) = (src.softmax(Axis::Rows)?.to_vec()?, src.reduce(Axis::Rows, op::LogSumExp)?.to_vec()?);
    for row in 0..rows {
        let power = values[2 * row + 1].exp();
        let share = power / (1.0 + power);
        assert!((shares[2 * row + 1] - share).abs() <= 4.0 * f64::EPSILON * share + 1e-323, "{power:e}");
        assert!((logs[row] - power.ln_1p()).abs() <= 2.0 * f64::EPSILON, "{power:e}");
    }
    Ok(())
}
