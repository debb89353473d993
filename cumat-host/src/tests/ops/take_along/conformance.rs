use std::fmt::Debug;

use fastrand::Rng;

use crate::tests::support::*;
use crate::{Lenient, Matrix, Pod, Result};

conformance!(
    elements_match_a_loop_in_every_layout,
    the_shape_follows_the_indices,
    bad_arguments_leave_the_destination_alone,
);

fn elements_match_a_loop_in_every_layout(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for is_list in [false, false, false, true] {
            let shape @ (rows, taken) = random_shape(rng, 2500);
            let cols = random_len(rng, 5000 / rows);
            let src = Placed::<T>::random(device, rng, (rows, cols))?;
            let picks = Vec::from_iter((0..rows * taken).map(|_| rng.i32(-1..=cols as i32)));
            let (order, listed) = (random_order(rng), if is_list { (picks.len(), 1) } else { shape });
            let indices = Placed::with_values(device, rng, order, listed, Some(&picks))?;
            let mut dst = Placed::random(device, rng, shape)?;
            let lenient = if is_list { Lenient::new(indices.view())? } else { Lenient::flattened(indices.view()) };
            src.view().take_along_rows_into(&lenient, &mut dst.view_mut())?;

            let values = src.initial();
            let expected = Vec::from_iter(picks.iter().enumerate().map(|(i, &pick)| {
                values[i / taken * cols..][..cols].get(pick as usize).map_or(T::zeroed(), |it| *it)
            }));
            dst.assert_holds(&expected, (src.layout, indices.layout));
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    for_each_size!(run(device, rng))
}

fn the_shape_follows_the_indices(device: &Target) -> Result<()> {
    let src = Matrix::from_slice(device, (2, 3), &[1, 2, 3, 4, 5, 6])?;
    let picks = Matrix::from_slice(device, (1, 4), &[2i64, 1 << 32, 1, 0])?;
    let taken = src.take_along_rows(&Lenient::new(&picks)?)?;
    assert_eq!((taken.shape(), taken.to_vec()?), ((2, 2), vec![3, 0, 5, 4]));
    assert_error(src.take_along_rows(&Lenient::flattened(&picks)), &["1 x 4", "2 x 4"]);

    let (no_rows, none) = (src.rows(..0)?, [0i32; 0]);
    assert_eq!(src.take_along_rows(&none)?.shape(), (2, 0));
    assert_eq!(no_rows.take_along_rows(&Lenient::flattened(picks.rows(..0)?))?.shape(), (0, 4));
    no_rows.take_along_rows_into(&none, &mut Matrix::zeros(device, (0, usize::MAX))?)
}

fn bad_arguments_leave_the_destination_alone(device: &Target) -> Result<()> {
    let src = Matrix::<f32>::zeros(device, (2, 3))?;
    let mut dst = Placed::random(device, &mut Rng::with_seed(2), (2, 3))?;
    let three_rows = Matrix::<i32>::zeros(device, (3, 2))?;
    let result = src.take_along_rows_into(&Lenient::flattened(&three_rows), &mut dst.view_mut());
    assert_error(result, &["take_along_rows_into", "indices is 3 x 2", "2 x 2"]);
    for (indices, words) in [
        (&[0; 5][..], ["5 indices", "2 rows"]),
        (&[0; 4], ["the destination", "2 x 2"]),
        (&[0, 0, 0, 0, 3, 0], ["index 3 at position 4", "3 columns"]),
    ] {
        assert_error(src.take_along_rows_into(indices, &mut dst.view_mut()), &words);
    }
    assert_error(src.rows(..0)?.take_along_rows(&[0]), &["1 indices", "0 rows"]);
    dst.assert_untouched();
    Ok(())
}
