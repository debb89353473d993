use std::fmt::Debug;

use crate::{Matrix, Pod, Result};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(gathers_and_scatters_between_any_layouts, errors_speak_of_columns);

fn gathers_and_scatters_between_any_layouts(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..10 {
            let (rows, len) = random_shape(rng, 5000);
            let cols = random_len(rng, 5000 / rows);
            let indices = Vec::from_iter((0..len).map(|_| rng.usize(..cols)));
            let in_table = |i: usize| i / len * cols + indices[i % len];
            let mut table = Placed::<T>::random(device, rng, (rows, cols))?;
            let mut picked = Placed::random(device, rng, (rows, len))?;

            let mut values = table.initial();
            table.view_mut().scatter_cols(&indices, &picked.view())?;
            (0..).zip(picked.initial()).for_each(|(i, value)| values[in_table(i)] = value);
            table.assert_holds(&values, picked.layout);

            let expected = Vec::from_iter((0..rows * len).map(|i| values[in_table(i)]));
            table.view().gather_cols_into(&indices, &mut picked.view_mut())?;
            picked.assert_holds(&expected, table.layout);
            assert_same(&table.view().gather_cols(&indices)?.to_vec()?, &expected, table.layout);
        }
        Ok(())
    }
    for_each_size!(run(device, &mut Rng::with_seed(1)))
}

fn errors_speak_of_columns(device: &Target) -> Result<()> {
    let mut table = Matrix::from_slice(device, (1, 3), &[1, 2, 3])?;
    let mut pair = Matrix::zeros(device, (1, 2))?;
    assert_error(table.gather_cols(&[3]), &["gather_cols:", "for 3 columns"]);
    assert_error(table.gather_cols_into(&[0], &mut pair), &["is 1 x 2, but must be 1 x 1"]);
    assert_error(table.scatter_cols(&[0, -1], &pair), &["scatter_cols", "index -1", "3 columns"]);
    assert_eq!(table.to_vec()?, [1, 2, 3]);
    Ok(())
}
