//! NaNs and infinities that bytes with given scales cannot show.

use super::{assert_late, long, row};
use crate::tests::support::*;
use crate::{Bags, Lenient, Matrix, Per, Quantised, Result, Scales, bf16};

late_tests!(
    the_error_names_the_value_unless_it_is_allowed,
    the_first_of_many_is_named,
    a_dispatch_needs_room
);

fn the_error_names_the_value_unless_it_is_allowed(device: &Target) -> Result<()> {
    let scale = row(device, &[0.5f32])?;
    let mut table =
        Quantised::new(Matrix::<i8>::zeros(device, (1, 4))?, Scales::given(&scale, Per::Matrix))?;
    let values = row(device, &[3e38, f32::NEG_INFINITY, f32::NAN, 1.0].map(bf16::from_f32))?;
    assert_late(
        device,
        values.quantise_into(&mut table),
        "quantise_into: i8 cannot hold -inf, at position 1;",
    );
    assert_late(
        device,
        table.scatter_rows(&[0], &values),
        "Quantised::scatter_rows: i8 cannot hold -inf,",
    );

    values.view().lenient().quantise_into(&mut table)?;
    assert_eq!(table.codes().to_vec()?, [127, -128, 0, 2]);
    // Padding goes nowhere, and may hold anything.
    table.scatter_rows(&Lenient::new(&row(device, &[-1])?)?, &values)?;
    device.synchronize()
}

fn the_first_of_many_is_named(device: &Target) -> Result<()> {
    for cols in [8, 5] {
        let rows = long(device) / 4;
        let first = rows / 2 * cols + 3;
        let values =
            Vec::from_iter((0..rows * cols).map(|at| if at < first { 1.0 } else { f32::NAN }));
        let scales =
            Scales::given(Matrix::from_slice(device, (rows, 1), &vec![1.0; rows])?, Per::Row);
        let mut table = Quantised::new(Matrix::<i8>::zeros(device, (rows, cols))?, scales)?;
        let backwards = Vec::from_iter((0..rows).rev());
        let result =
            table.scatter_rows(&backwards, &Matrix::from_slice(device, (rows, cols), &values)?);
        assert_late(
            device,
            result,
            &format!("Quantised::scatter_rows: i8 cannot hold NaN, at position {first};"),
        );
    }
    Ok(())
}

fn a_dispatch_needs_room(device: &Target) -> Result<()> {
    let (token, experts) = (row(device, &[1.0f32, 2.0])?, row(device, &[0, 1])?);
    let (mut rows, mut bags) = (token.quantise::<i8>(Per::Row)?, Bags::uniform(device, 2, 0)?);
    let (mut order, mut inverse) = (row(device, &[0; 2])?, row(device, &[0; 2])?);
    let result = token.dispatch_rows_into(&experts, &mut rows, &mut order, &mut inverse, &mut bags);
    assert_late(device, result, "dispatch_rows_into: ");
    Ok(())
}
