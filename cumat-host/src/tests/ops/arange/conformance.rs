use fastrand::Rng;

use crate::tests::support::*;
use crate::{Matrix, Result};

conformance!(numbers_any_layout_row_after_row, ranges_reach_the_ends_of_their_types);

fn numbers_any_layout_row_after_row(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..20 {
        let shape = random_shape(rng, 6000);
        let (len, start) = (shape.0 * shape.1, rng.i32(-3000..10));
        let mut narrow = Placed::<i32>::random(device, rng, shape)?;
        narrow.view_mut().fill_arange(start)?;
        narrow.assert_holds(&Vec::from_iter((start..).take(len)), start);

        let start = (1 << 32) - rng.u64(..3000);
        let mut wide = Placed::<u64>::random(device, rng, shape)?;
        wide.view_mut().fill_arange(start)?;
        wide.assert_holds(&Vec::from_iter((start..).take(len)), start);
    }
    Ok(())
}

fn ranges_reach_the_ends_of_their_types(device: &Target) -> Result<()> {
    let lowest = Matrix::arange(device, i64::MIN..i64::MIN + 2)?;
    assert_eq!(lowest.to_vec()?, [i64::MIN, i64::MIN + 1]);
    for end in [5, 4, i64::MIN] {
        assert_eq!(Matrix::arange(device, 5..end)?.shape(), (1, 0));
    }
    assert_error(Matrix::arange(device, i64::MIN..i64::MAX), &["Matrix::arange"]);

    let mut signed = Matrix::<i32>::zeros(device, (2, 1))?;
    signed.fill_arange(i32::MAX - 1)?;
    assert_error(signed.fill_arange(i32::MAX), &["fill_arange", "2147483648", "wider type"]);
    assert_eq!(signed.to_vec()?, [i32::MAX - 1, i32::MAX]);

    let mut unsigned = Matrix::<u64>::zeros(device, (2, 1))?;
    unsigned.fill_arange(u64::MAX - 1)?;
    assert_error(unsigned.fill_arange(u64::MAX), &["18446744073709551616"]);
    assert_eq!(unsigned.to_vec()?, [u64::MAX - 1, u64::MAX]);
    Ok(())
}
