//! Sorts of rows that outgrow 32 bits, and of huge shapes with no elements.

use super::huge::one_at_a_time;
use crate::Direction::Ascending;
use crate::tests::support::*;
use crate::{Bags, Device, Matrix, Result, f16};

conformance!(no_elements_take_no_time);

fn no_elements_take_no_time(device: &Target) -> Result<()> {
    for shape in [(1 << 62, 0), (0, 1 << 62)] {
        let keys = Matrix::<f32>::zeros(device, shape)?;
        assert_eq!(keys.sort(Ascending)?.shape(), shape);
        assert_eq!(keys.argsort::<i32>(Ascending)?.1.shape(), shape);
        let found = keys.unique::<i32>()?;
        assert_eq!((found.values.shape(), found.inverse.shape()), ((1, 0), shape));
    }
    Ok(())
}

const PERIOD: usize = 1021;

fn ascending() -> Vec<f16> {
    (0..PERIOD as u16).map(f16::from_bits).collect()
}

/// Rows that each count down.
fn countdowns(device: &Device, rows: usize) -> Result<Matrix<f16>> {
    let row = Vec::from_iter(ascending().into_iter().rev());
    Matrix::from_slice(device, (1, PERIOD), &row)?.gather_rows(&vec![0; rows])
}

gpu_test! {
    fn more_than_2_to_the_32_keys() {
        let (_turn, device, rows) = (one_at_a_time(), Device::cuda(0)?, (1 << 32) / PERIOD + 9);
        let keys = countdowns(&device, rows)?;
        assert_eq!(keys.sort(Ascending)?.row(rows - 1)?.to_vec()?, ascending());

        let keys = keys.reshape((1, keys.len()))?;
        let sorted = keys.sort(Ascending)?;
        let runs = sorted.reshape((PERIOD, rows))?;
        for col in (0..rows).step_by(100_003).chain([rows - 1]) {
            assert_eq!(runs.col(col)?.to_vec()?, ascending(), "{col}");
        }
        assert_error(keys.argsort::<i64>(Ascending), &["argsort", "at most 4294967296"]);
        assert_error(keys.unique::<i64>(), &["unique", "at most 4294967295"]);
        drop(sorted);

        // The first bag is too long for 32 bits, and the short ones begin past them.
        let offsets = [0, rows - 3, rows - 2, rows - 1, rows].map(|row| row * PERIOD);
        let sorted = keys.sort_bags(&Bags::from_slice(&device, &offsets)?, Ascending)?;
        let runs = sorted.cols(..offsets[1])?;
        for col in [0, rows / 2, rows - 4] {
            assert_eq!(runs.reshape((PERIOD, rows - 3))?.col(col)?.to_vec()?, ascending(), "{col}");
        }
        assert_eq!(sorted.cols(offsets[1]..)?.to_vec()?, ascending().repeat(3));
        drop(sorted);
        device.release_unused_memory()
    }
}

gpu_test! {
    fn positions_past_2_to_the_31() {
        let (_turn, device, rows) = (one_at_a_time(), Device::cuda(0)?, (1 << 31) / PERIOD + 9);
        let keys = countdowns(&device, rows)?;
        let keys = keys.reshape((1, keys.len()))?;
        assert_error(keys.argsort::<i32>(Ascending), &["argsort", "`i32`", "use `i64`"]);
        let (_, positions) = keys.argsort::<u32>(Ascending)?;
        for col in (0..rows).step_by(100_003).chain([rows - 1]) {
            let expected = Vec::from_iter((0..PERIOD).rev().map(|it| (col * PERIOD + it) as u32));
            assert_eq!(positions.reshape((PERIOD, rows))?.col(col)?.to_vec()?, expected, "{col}");
        }
        drop(positions);

        let mut values = Matrix::zeros(&device, (1, PERIOD))?;
        let (mut count, mut counts) =
            (Matrix::<u32>::zeros(&device, (1, 1))?, Matrix::zeros(&device, (1, PERIOD))?);
        keys.unique_into(&mut values, &mut count, None, Some(counts.view_mut()))?;
        assert_eq!((values.to_vec()?, count.to_vec()?), (ascending(), vec![PERIOD as u32]));
        assert_eq!(counts.to_vec()?, [rows as u32; PERIOD]);
        device.release_unused_memory()
    }
}
