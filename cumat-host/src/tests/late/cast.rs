//! Values that a cast cannot keep, and narrow keys that are cast before they are checked.

use super::{assert_late, long, row};
use crate::tests::support::*;
use crate::{Matrix, Result, bf16, f16};

late_tests!(
    the_error_names_the_value_and_the_remedy,
    narrow_keys_must_name_a_bin,
    the_first_in_row_order_is_named_in_any_layout
);

fn the_error_names_the_value_and_the_remedy(device: &Target) -> Result<()> {
    let ids = row(device, &[5, 1i64 << 40, -1 << 40])?;
    let message = "cast: i32 cannot hold 1099511627776, at position 1; cast to a type that can, or mark \
                   the matrix `lenient` to saturate";
    assert_late(device, ids.cast::<i32>(), message);
    let mut narrow = row(device, &[0i32; 3])?;
    assert_late(device, ids.cast_into(&mut narrow), "cast_into: i32 cannot hold");
    ids.cast_into(&mut narrow.view_mut().lenient())?;
    assert_eq!(narrow.to_vec()?, [5, i32::MAX, i32::MIN]);

    assert_late(device, row(device, &[-3i8])?.cast::<u64>(), "cast: u64 cannot hold -3,");
    let largest = "cast: i64 cannot hold 18446744073709551615,";
    assert_late(device, row(device, &[u64::MAX])?.cast::<i64>(), largest);
    assert_late(device, row(device, &[f32::NAN])?.cast::<i64>(), "cast: i64 cannot hold NaN,");
    assert_late(device, row(device, &[-1e300])?.cast::<u8>(), "cast: u8 cannot hold -1e300,");
    assert_late(device, row(device, &[f16::MAX])?.cast::<i16>(), "cast: i16 cannot hold 65504.0,");
    assert_late(device, row(device, &[bf16::INFINITY])?.cast::<u8>(), "cast: u8 cannot hold inf,");
    Ok(())
}

fn narrow_keys_must_name_a_bin(device: &Target) -> Result<()> {
    let bytes = row(device, &[1u8, 255, 1])?;
    assert_late(
        device,
        bytes.bincount::<i64>(255),
        "bincount: index 255 at position 1 is out of range",
    );
    assert_late(
        device,
        bytes.bincount::<i64>(0),
        "bincount: index 1 at position 0 is out of range",
    );
    let signed = row(device, &[1i16, -1, -2])?;
    assert_late(
        device,
        signed.bincount::<i64>(2),
        "bincount: index -2 at position 2 is out of range",
    );
    assert_eq!(signed.cols(..2)?.bincount::<i64>(2)?.to_vec()?, [0, 1]);
    Ok(())
}

fn the_first_in_row_order_is_named_in_any_layout(device: &Target) -> Result<()> {
    for (rows, cols) in [(3, 5), (7, long(device) / 7), (long(device) / 5, 5)] {
        // Down the columns, the last row's comes just before the first row's.
        let mut values = vec![0i16; rows * cols];
        (values[2], values[(rows - 1) * cols + 1]) = (-2, -1);
        values[2 * cols + 3..].fill(-3);
        let by_rows = Matrix::from_slice(device, (rows, cols), &values)?;
        let by_cols = by_rows.t().to_matrix()?.into_transposed();
        for src in [&by_rows, &by_cols] {
            let message = "cast_into: u8 cannot hold -2, at position 2;";
            let mut dst = Matrix::<u8>::zeros(device, (rows, cols))?;
            assert_late(device, src.cast_into(&mut dst), message);
            let mut dst = Matrix::<u8>::zeros(device, (cols, rows))?.into_transposed();
            assert_late(device, src.cast_into(&mut dst), message);
            assert_late(
                device,
                src.cols(1..)?.cast::<u32>(),
                "cast: u32 cannot hold -2, at position 1;",
            );
        }
    }
    Ok(())
}
