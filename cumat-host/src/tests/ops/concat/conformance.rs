use std::fmt::Debug;

use crate::{Matrix, Order, Pod, Result};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(joins_and_splits_any_layouts, allocates_its_results, mismatched_parts_change_nothing);

fn joins_and_splits_any_layouts(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..40 {
            let (by_rows, count) = (rng.bool(), random_len(rng, 200));
            let (widest, across) = random_shape(rng, 30_000 / count);
            let shape = |along: usize| if by_rows { (along, across) } else { (across, along) };
            let lens: Vec<_> = (0..count).map(|_| rng.usize(..=widest)).collect();
            // Mostly one order throughout, as in real programs.
            let common = Some(random_order(rng)).filter(|_| rng.u8(..4) > 0);
            let mut place = |along: usize| {
                let order = common.unwrap_or_else(|| random_order(rng));
                Placed::<T>::with_values(device, rng, order, shape(along), None)
            };
            let parts = lens.iter().map(|&len| place(len)).collect::<Result<Vec<_>>>()?;
            let mut copies = lens.iter().map(|&len| place(len)).collect::<Result<Vec<_>>>()?;
            let mut whole = place(lens.iter().sum())?;

            let views: Vec<_> = parts.iter().map(Placed::view).collect();
            let mut targets: Vec<_> = copies.iter_mut().map(Placed::view_mut).collect();
            let values: Vec<_> = parts.iter().map(Placed::initial).collect();
            let expected = if by_rows {
                crate::concat_rows_into(&views, &mut whole.view_mut())?;
                whole.view().split_rows_into(&mut targets)?;
                values.concat()
            } else {
                crate::concat_cols_into(&views, &mut whole.view_mut())?;
                whole.view().split_cols_into(&mut targets)?;
                let row = |row: usize| {
                    values.iter().zip(&lens).flat_map(move |(part, &len)| &part[row * len..][..len])
                };
                (0..across).flat_map(row).copied().collect()
            };
            whole.assert_holds(&expected, (by_rows, &lens));
            for (copy, values) in copies.iter().zip(&values) {
                copy.assert_holds(values, (by_rows, whole.layout));
            }
        }
        Ok(())
    }
    for_each_size!(run(device, &mut Rng::with_seed(1)))
}

fn allocates_its_results(device: &Target) -> Result<()> {
    let matrix = Matrix::from_slice(device, (2, 2), &[1, 2, 3, 4])?;
    let rows = crate::concat_rows(&[matrix.t(), matrix.rows(..0)?, matrix.row(0)?])?;
    assert_eq!((rows.shape(), rows.order()), ((3, 2), Order::RowMajor));
    assert_eq!(rows.to_vec()?, [1, 3, 2, 4, 1, 2]);
    let cols = crate::concat_cols(&[matrix.col(1)?, matrix.cols(..0)?, matrix.view()])?;
    assert_eq!(cols.to_vec()?, [2, 1, 2, 4, 3, 4]);

    let contents =
        |parts: Vec<Matrix<i32>>| parts.iter().map(Matrix::to_vec).collect::<Result<Vec<_>>>();
    assert_eq!(contents(rows.split_rows(&[1, 0, 2])?)?, [&[1, 3][..], &[], &[2, 4, 1, 2]]);
    assert_eq!(contents(cols.split_cols(&[2, 1])?)?, [&[2, 1, 4, 3][..], &[2, 4]]);
    Ok(())
}

fn mismatched_parts_change_nothing(device: &Target) -> Result<()> {
    let (a, b) = (Matrix::<i32>::zeros(device, (2, 3))?, Matrix::zeros(device, (2, 4))?);
    let mut dst = Placed::random(device, &mut Rng::with_seed(2), (2, 6))?;
    assert_error(crate::concat_rows(&[&a, &b]), &["concat_rows", "part 1 is 2 x 4", "2 x 3"]);
    assert_error(crate::concat_rows(&[&a; 0]), &["no parts"]);
    assert_error(
        crate::concat_cols_into(&[&a, &b], &mut dst.view_mut()),
        &["7 columns", "needs 6"],
    );
    assert_error(crate::concat_cols_into(&[&a; 0], &mut dst.view_mut()), &["0 columns", "needs 6"]);
    assert_error(a.split_cols_into(&mut [dst.view_mut()]), &["6 columns", "needs 3"]);
    assert_error(a.split_rows(&[1, 2]), &["split_rows", "3 rows", "needs 2"]);
    assert_error(a.split_rows(&[usize::MAX, 3]), &["more than"]);
    dst.assert_untouched();
    Ok(())
}
