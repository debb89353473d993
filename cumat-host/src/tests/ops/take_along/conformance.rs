use std::fmt::Debug;

use fastrand::Rng;

use crate::tests::support::*;
use crate::{Lenient, Matrix, Pod, Result, Shape};

conformance!(
    elements_match_a_loop_in_every_layout,
    the_last_of_a_row_wins_in_every_layout,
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
            let fill = rng.bool().then(|| random_values::<T>(rng, 1)[0]);
            match fill {
                Some(fill) => src.view().take_along_rows_or_into(&lenient, fill, &mut dst.view_mut())?,
                None => src.view().take_along_rows_into(&lenient, &mut dst.view_mut())?,
            }

            let values = src.initial();
            let expected = Vec::from_iter(picks.iter().enumerate().map(|(i, &pick)| {
                values[i / taken * cols..][..cols].get(pick as usize).map_or(fill.unwrap_or(T::zeroed()), |it| *it)
            }));
            dst.assert_holds(&expected, (src.layout, indices.layout));
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    for_each_size!(run(device, rng))
}

/// The later shapes have rows of several tiles, and rows that are scattered one by one.
fn the_last_of_a_row_wins_in_every_layout(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng, shape: Option<Shape>) -> Result<()> {
        let shape @ (rows, len) = shape.unwrap_or_else(|| random_shape(rng, 1500));
        // Duplicates are found in other ways if the rows are much longer than their lists.
        let (places, step) = (random_len(rng, 2 * len + 3), [1, 9][rng.usize(..2)]);
        let cols = places * step;
        let picks = Vec::from_iter((0..rows * len).map(|_| rng.i32(-1..=places as i32) * step as i32));
        let (order, src) = (random_order(rng), Placed::<T>::random(device, rng, shape)?);
        let indices = Placed::with_values(device, rng, order, shape, Some(&picks))?;
        let mut dst = Placed::random(device, rng, (rows, cols))?;
        dst.view_mut().scatter_along_rows(&Lenient::flattened(indices.view()), &src.view())?;

        let mut expected = dst.initial();
        for (at, (pick, item)) in picks.into_iter().zip(src.initial()).enumerate() {
            if (0..cols as i32).contains(&pick) {
                expected[at / len * cols + pick as usize] = item;
            }
        }
        dst.assert_holds(&expected, (src.layout, indices.layout));
        Ok(())
    }
    let (rng, scale) = (&mut Rng::with_seed(3), if device.is_cuda() { 100 } else { 1 });
    (0..3).try_for_each(|_| for_each_size!(run(device, rng, None)))?;
    for len in [2, 3, 24, 25] {
        (0..6).try_for_each(|_| run::<u32>(device, rng, Some((50 * scale, len))))?;
    }
    [(3 * scale, 4500), (1, 11_000 * scale), (2, 3000 * scale)].into_iter().try_for_each(|it| run::<u32>(device, rng, Some(it)))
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
    assert_error(dst.view_mut().scatter_along_rows(&[0, 1], &src), &["scatter_along_rows", "the source", "2 x 1"]);
    assert_error(dst.view_mut().scatter_along_rows(&[0, 0, 0, 0, 3, 0], &src), &["index 3 at position 4"]);
    dst.assert_untouched();
    Ok(())
}
