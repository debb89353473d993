//! Stochastic rounding, against the two values of the type around each exact sum.

use std::fmt::Debug;

use fastrand::Rng;

use crate::tests::support::*;
use crate::{Bags, CachedTable, Gradient, HostMatrix, Matrix, Pod, Pool, Real, Result, Summable, bf16, f16};

conformance!(
    small_steps_add_up,
    each_sum_goes_to_a_neighbour_as_often_as_it_is_near,
    the_ends_of_the_range_round_to_the_nearest,
    only_the_state_and_the_place_decide,
    a_cache_holds_what_its_table_does,
    bad_input_changes_nothing,
);

trait Half: Summable<Accumulator = f32> + Real + Pod + Debug + Into<f64> {
    const NEAREST: fn(f32) -> Self;
}

impl Half for f16 {
    const NEAREST: fn(f32) -> Self = f16::from_f32;
}

impl Half for bf16 {
    const NEAREST: fn(f32) -> Self = bf16::from_f32;
}

fn generator(device: &Target, step: u64) -> Result<Matrix<u64>> {
    Matrix::from_slice(device, (1, 2), &[11, step])
}

fn filled<T: Half>(device: &Target, shape: (usize, usize), value: f32) -> Result<Matrix<T>> {
    Matrix::from_slice(device, shape, &vec![T::NEAREST(value); shape.0 * shape.1])
}

fn widened<T: Half>(table: &Matrix<T>) -> Result<Vec<f64>> {
    Ok(table.to_vec()?.into_iter().map(T::into).collect())
}

fn small_steps_add_up(device: &Target) -> Result<()> {
    let (shape, rows, mut state) = ((4, 64), [0, 1, 2, 3], generator(device, 0)?);
    let (mut nearest, mut table, ones) = (filled::<bf16>(device, shape, 1.5)?, filled::<bf16>(device, shape, 1.5)?, filled::<bf16>(device, shape, 1.0)?);
    for _ in 0..400 {
        nearest.add_gradient(&rows, Gradient::of_gather(&ones), -0.001)?;
        table.add_gradient(&rows, Gradient::of_gather(&ones).rounded_stochastically(&mut state), -0.001)?;
    }
    assert_eq!((widened(&nearest)?, state.to_vec()?), (vec![1.5; 256], vec![11, 400]));
    // Independent steps, each of 2^-7 with a chance of 0.128, leave a deviation of 0.052.
    let found = widened(&table)?;
    let mean = found.iter().sum::<f64>() / 256.0;
    let deviation = (found.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / 255.0).sqrt();
    assert!((mean - 1.1).abs() < 0.013 && (deviation - 0.052).abs() < 0.01, "{mean}, {deviation}");
    Ok(())
}

/// What one update makes of `sum`, in each element of a table.
fn rounded<T: Half>(device: &Target, shape: (usize, usize), sum: f32, step: u64) -> Result<Vec<f64>> {
    let (mut table, ones, rows) = (filled::<T>(device, shape, 0.0)?, filled::<T>(device, shape, 1.0)?, Vec::from_iter(0..shape.0));
    table.add_gradient(&rows, Gradient::of_gather(&ones).rounded_stochastically(&mut generator(device, step)?), sum)?;
    widened(&table)
}

fn each_sum_goes_to_a_neighbour_as_often_as_it_is_near(device: &Target) -> Result<()> {
    fn between<T: Half>(device: &Target, rng: &mut Rng, bits: u16) -> Result<()> {
        let [near, far] = [bits, bits + 1].map(|it| bytemuck::cast::<_, T>(it).into());
        let (share, cols) = (f64::from(rng.u8(..16)) / 16.0, [3, 61, 64][rng.usize(..3)]);
        let found = rounded::<T>(device, (4096 / cols, cols), (near + share * (far - near)) as f32, rng.u64(..))?;
        assert!(found.iter().all(|&it| it == near || it == far), "{bits:x}");
        // Neighbours in a row, and in a column, are independent too.
        let is_far = Vec::from_iter(found.iter().map(|&it| it == far));
        for (gap, chance) in [(0, share), (1, share * share), (cols, share * share)] {
            let (both, len) = (is_far.iter().zip(&is_far[gap..]).filter(|(a, b)| **a && **b).count(), (found.len() - gap) as f64);
            assert!((both as f64 - chance * len).abs() <= 6.0 * (chance * (1.0 - chance) * len).sqrt(), "{bits:x}, {share}, {gap}: {both}");
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    // Zero, subnormal numbers, both sides of a power of two, and the largest.
    for sign in [0, 0x8000] {
        [0, 5, 0x3ff, 0x400, 0x3bff, 0x3c00, 0x7bfe].into_iter().try_for_each(|bits| between::<f16>(device, rng, sign | bits))?;
        [0, 5, 0x7f, 0x3f7f, 0x3f80, 0x7f7e].into_iter().try_for_each(|bits| between::<bf16>(device, rng, sign | bits))?;
    }
    Ok(())
}

fn the_ends_of_the_range_round_to_the_nearest(device: &Target) -> Result<()> {
    for (sum, expected) in [(65_519.0, 65_504.0), (-65_520.0, f64::NEG_INFINITY), (f32::INFINITY, f64::INFINITY)] {
        assert_eq!(rounded::<f16>(device, (8, 8), sum, 0)?, [expected; 64]);
    }
    assert_eq!(rounded::<bf16>(device, (8, 8), f32::from_bits(0x7f7f_7fff), 0)?, [bf16::MAX.into(); 64]);
    let nans = [rounded::<f16>(device, (8, 8), f32::NAN, 0)?, rounded::<bf16>(device, (8, 8), f32::from_bits(u32::MAX), 0)?];
    assert!(nans.concat().iter().all(|it| it.is_nan()));
    Ok(())
}

/// Each row gains 1 + 2^-9 in all, by any number of terms, in any layout and from any kind of gradient.
fn only_the_state_and_the_place_decide(device: &Target) -> Result<()> {
    let (rng, sum) = (&mut Rng::with_seed(2), 1.0 + 1.0 / 512.0);
    let widest = rounded::<bf16>(device, (20, 72), sum, 5)?;
    assert!(widest.iter().all(|&it| it == 1.0 || it == 1.0 + 1.0 / 128.0) && widest != rounded::<bf16>(device, (20, 72), sum, 6)?);
    for turn in 0..18 {
        let (rows, cols, repeats) = (rng.usize(1..=20), [1, 7, 8, 37, 72][rng.usize(..5)], 1 << rng.usize(..if device.is_cuda() { 13 } else { 6 }));
        let mut indices = Vec::from_iter((0..rows * repeats).map(|it| it % rows));
        rng.shuffle(&mut indices);
        let (order, zeros) = (random_order(rng), vec![bf16::ZERO; rows * cols]);
        let mut table = Placed::with_values(device, rng, order, (rows, cols), Some(&zeros))?;
        let (ones, bags) = (filled::<bf16>(device, (indices.len(), cols), 1.0)?, Bags::uniform(device, indices.len(), 1)?);
        let positions = Matrix::from_slice(device, ones.shape(), &Vec::from_iter((0..ones.len()).map(|it| (it / cols) as i32)))?;
        let gradient = [Gradient::of_gather(&ones), Gradient::of_pooled(&ones, &bags, Pool::mean()), Gradient::of_max(&ones, &bags, &positions)][turn % 3];
        table.view_mut().add_gradient(&indices, gradient.rounded_stochastically(&mut generator(device, 5)?), sum / repeats as f32)?;
        let expected = widest.chunks(72).take(rows).flat_map(|row| &row[..cols]).map(|&it| bf16::from_f64(it));
        table.assert_holds(&Vec::from_iter(expected), turn);
    }
    Ok(())
}

fn a_cache_holds_what_its_table_does(device: &Target) -> Result<()> {
    let (rows, sum) = ([0, 1, 2, 3], 1.0 + 1.0 / 2048.0);
    let mut table = CachedTable::new(HostMatrix::<f16>::zeros(device, (4, 40))?);
    table.set_hot_rows(&[1, 3])?;
    let (ones, mut state) = (filled::<f16>(device, (4, 40), 1.0)?, generator(device, 9)?);
    table.add_gradient(&rows, Gradient::of_gather(&ones).rounded_stochastically(&mut state), sum)?;
    assert_eq!(widened(&table.gather_rows(&rows)?)?, rounded::<f16>(device, (4, 40), sum, 9)?);
    Ok(())
}

fn bad_input_changes_nothing(device: &Target) -> Result<()> {
    let (ones, mut state, mut two) = (filled::<bf16>(device, (2, 3), 1.0)?, generator(device, 0)?, Matrix::<u64>::zeros(device, (2, 2))?);
    let (gradient, mut table, mut wide) = (Gradient::of_gather(&ones), filled::<bf16>(device, (2, 3), 0.0)?, Matrix::<f32>::zeros(device, (2, 3))?);
    assert_error(wide.add_gradient(&[0, 1], gradient.rounded_stochastically(&mut state), 1.0), &["add_gradient", "`f16` or `bf16`"]);
    assert_error(table.add_gradient(&[0, 1], gradient.rounded_stochastically(&mut two), 1.0), &["add_gradient", "2 x 2", "one row"]);
    assert_error(table.add_gradient(&[0, 2], gradient.rounded_stochastically(&mut state), 1.0), &["add_gradient", "index 2"]);
    assert_eq!((widened(&table)?, wide.to_vec()?, state.to_vec()?), (vec![0.0; 6], vec![0.0; 6], vec![11, 0]));
    Ok(())
}
