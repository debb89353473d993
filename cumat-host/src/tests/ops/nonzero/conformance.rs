use std::fmt::Debug;

use fastrand::Rng;

use crate::tests::support::*;
use crate::{Layout, MaskElement, Matrix, Order, Result, Shape, bf16, f16};

conformance!(
    positions_match_a_loop_in_every_layout,
    only_zeros_are_zero,
    the_count_goes_past_the_capacity,
    bad_arguments_leave_the_destinations_alone,
);

fn row_or_column(rng: &mut Rng, len: usize) -> Shape {
    if rng.u8(..3) == 0 { (len, 1) } else { (1, len) }
}

/// Lists `len` items, of which `share` are set, into `capacity` places.
fn check<T: MaskElement + Debug>(
    device: &Target,
    rng: &mut Rng,
    (len, capacity): (usize, usize),
    share: f64,
) -> Result<()> {
    let (mut values, mut expected) = (vec![T::zeroed(); len], Vec::new());
    for (at, value) in values.iter_mut().enumerate() {
        if rng.f64() < share {
            // Any one bit but a sign.
            let bit = rng.usize(..(8 * size_of::<T>() - 1).max(8));
            bytemuck::bytes_of_mut(value)[bit / 8] = 1 << (bit % 8);
            expected.push(at as i32);
        }
    }
    let (order, shape) = (random_order(rng), row_or_column(rng, len));
    let mask = Placed::with_values(device, rng, order, shape, Some(&values))?;
    let context = (mask.layout, share);
    assert_same(&mask.view().nonzero::<i32>()?.to_vec()?, &expected, context);

    let shape = row_or_column(rng, capacity);
    let mut positions = Placed::<i64>::random(device, rng, shape)?;
    let mut count = Placed::random(device, rng, (1, 1))?;
    mask.view().nonzero_into(&mut positions.view_mut().lenient(), &mut count.view_mut())?;
    count.assert_holds(&[expected.len() as i64], context);
    expected.resize(capacity, -1);
    positions.assert_holds(&Vec::from_iter(expected.into_iter().map(i64::from)), context);
    Ok(())
}

fn positions_match_a_loop_in_every_layout(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    // Several of the CPU's parts, of a GPU's tiles, and levels of the small tiles' tree.
    let long = if device.emulator.is_some() { 18_000 } else { 300_000 };
    for check in [check::<u8>, check::<bf16>, check::<f32>, check::<i64>] {
        for share in [0.0, 0.02, 0.5, 1.0] {
            let sizes = (random_len(rng, 5000), random_len(rng, 5000));
            check(device, rng, sizes, share)?;
        }
        check(device, rng, (long, long * 2 / 3), 0.5)?;
    }
    for sizes in [(0, 0), (0, 70), (70, 0), (2048, 2048), (4096, 1), (3, long), (long, 100)] {
        check::<u8>(device, rng, sizes, 0.9)?;
    }
    Ok(())
}

gpu_test! {
    /// The second has three levels of look-back.
    fn long_masks() {
        let (device, rng) = (&Target::cuda()?, &mut Rng::with_seed(2));
        check::<f32>(device, rng, (3_000_001, 3_500_000), 1.0)?;
        check::<u8>(device, rng, (20_000_003, 1_500_000), 0.05)
    }
}

fn only_zeros_are_zero(device: &Target) -> Result<()> {
    fn list<T: MaskElement>(device: &Target, values: [T; 4]) -> Result<Vec<i32>> {
        Matrix::from_slice(device, (1, 4), &values)?.nonzero()?.to_vec()
    }
    let floats = [0.0, f32::NAN, -0.0, -f32::NAN];
    assert_eq!(list(device, floats)?, [1, 3]);
    assert_eq!(list(device, floats.map(f64::from))?, [1, 3]);
    assert_eq!(list(device, floats.map(f16::from_f32))?, [1, 3]);
    assert_eq!(list(device, floats.map(bf16::from_f32))?, [1, 3]);
    assert_eq!(list(device, [0, i8::MIN, 0, -1])?, [1, 3]);
    assert_eq!(list(device, [0, i16::MIN, 0, 256])?, [1, 3]);
    assert_eq!(list(device, [0, 1u16 << 15, 0, 1])?, [1, 3]);
    assert_eq!(list(device, [0, i8::MIN, 0, 1])?, [1, 3]);
    assert_eq!(list(device, [0, i32::MIN, 0, -1])?, [1, 3]);
    assert_eq!(list(device, [0, 1u64 << 63, 0, 1 << 32])?, [1, 3]);
    Ok(())
}

fn the_count_goes_past_the_capacity(device: &Target) -> Result<()> {
    let ones = Matrix::from_slice(device, (1, 9), &[1u8; 9])?;
    let layout = Layout::new(Order::RowMajor, 0, (1, 4), 4)?;
    let mut positions = Placed::over(device, layout, vec![77u32; 12], false)?;
    let mut count = Matrix::zeros(device, (1, 1))?;
    ones.nonzero_into(&mut positions.view_mut().lenient(), &mut count)?;
    positions.assert_holds(&[0, 1, 2, 3], "full");
    assert_eq!(count.to_vec()?, [9]);
    ones.cols(..2)?.nonzero_into(&mut positions.view_mut(), &mut count)?;
    positions.assert_holds(&[0, 1, u32::MAX, u32::MAX], "padded");
    Ok(())
}

fn bad_arguments_leave_the_destinations_alone(device: &Target) -> Result<()> {
    let mask = Matrix::from_slice(device, (2, 2), &[1u8; 4])?;
    assert_error(mask.nonzero::<i32>(), &["nonzero", "one row or one column", "2 x 2"]);
    let rng = &mut Rng::with_seed(3);
    for (shapes, words) in [
        ([(2, 3), (1, 1)], ["the positions", "2 x 3"]),
        ([(1, 3), (1, 2)], ["the count", "1 x 1"]),
        ([(1, 3), (0, 1)], ["the count", "0 x 1"]),
    ] {
        let mut positions = Placed::<i64>::random(device, rng, shapes[0])?;
        let mut count = Placed::random(device, rng, shapes[1])?;
        let result = mask.row(0)?.nonzero_into(&mut positions.view_mut(), &mut count.view_mut());
        assert_error(result, &words);
        positions.assert_untouched();
        count.assert_untouched();
    }
    Ok(())
}
