use std::fmt::Debug;

use fastrand::Rng;

use super::grouped;
use crate::tests::model::formula::Number;
use crate::tests::support::*;
use crate::{
    Bags, Castable, Error, Grouped, IntegerIndex, Matrix, Order, Pod, Result, Shape, bf16, f16,
};

conformance!(
    dispatch_in_every_layout,
    dispatch_of_whole_vectors,
    idle_experts_and_padding,
    combine_in_every_layout,
    combine_of_whole_vectors,
    padding_adds_nothing,
    a_lenient_destination_drops_rows_that_do_not_fit,
    empty_shapes,
    bad_arguments_leave_the_destinations_alone,
);

/// Some are outside `0..limit`.
fn random_choices(rng: &mut Rng, len: usize, limit: usize) -> Vec<i64> {
    (0..len).map(|_| rng.i64(-1..=limit as i64)).collect()
}

/// Rows of `cols` values in the order of their experts, and then zeros.
fn dispatched<T: Pod>(tokens: &[T], cols: usize, order: &[i64]) -> Vec<T> {
    let choices = order.len() / (tokens.len() / cols);
    let mut rows = vec![T::zeroed(); order.len() * cols];
    for (row, &choice) in rows.chunks_mut(cols).zip(order).filter(|(_, it)| **it >= 0) {
        row.copy_from_slice(&tokens[choice as usize / choices * cols..][..cols]);
    }
    rows
}

fn dispatch_in_every_layout(device: &Target) -> Result<()> {
    fn check<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        let shape @ (len, cols) = random_shape(rng, if device.is_cuda() { 100_000 } else { 120 });
        let (choices, n) = (rng.usize(1..5), random_len(rng, 300));
        let (ids, room) = (random_choices(rng, len * choices, n), rng.usize(..=2 * len * choices));
        let (room, storage) = (room.min(ids.len()), random_order(rng));
        let experts = Placed::with_values(device, rng, storage, (len, choices), Some(&ids))?;
        let tokens = Placed::<T>::random(device, rng, shape)?;
        let mut rows = Placed::random(device, rng, (room, cols))?;
        let mut order = Placed::random(device, rng, (ids.len(), 1))?;
        let mut inverse = Placed::random(device, rng, (len, choices))?;
        let mut bags = Bags::uniform(device, n, 1)?;
        tokens.view().dispatch_rows_into(
            &experts.view().lenient(),
            &mut rows.view_mut().lenient(),
            &mut order.view_mut(),
            &mut inverse.view_mut(),
            &mut bags,
        )?;
        let (expected, context) = (grouped(&ids, n), (tokens.layout, choices, n));
        let expected_rows = dispatched(&tokens.initial(), cols, &expected[0]);
        rows.assert_holds(&expected_rows[..room * cols], context);
        order.assert_holds(&expected[0], context);
        inverse.assert_holds(&expected[1], context);
        assert_same(&bags.offsets().to_vec()?, &expected[2], context);
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    (0..3).try_for_each(|_| for_each_size!(check(device, rng)))
}

#[track_caller]
fn check_dispatch(device: &Target, shape: Shape, ids: &[i64], n: usize) -> Result<()> {
    let values = random_values::<u16>(&mut Rng::with_seed(2), shape.0 * shape.1);
    let narrow = Vec::from_iter(ids.iter().map(|&id| id as i32));
    let experts = Matrix::from_slice(device, (shape.0, ids.len() / shape.0), &narrow)?;
    let (rows, Grouped { inverse, bags, .. }) =
        Matrix::from_slice(device, shape, &values)?.dispatch_rows(&experts.view().lenient(), n)?;
    let [order, places, offsets] = grouped(ids, n);
    assert_same(&rows.to_vec()?, &dispatched(&values, shape.1, &order), shape);
    assert!(inverse.to_vec()?.into_iter().map(i64::from).eq(places), "{shape:?}");
    assert_same(&bags.offsets().to_vec()?, &offsets, shape);
    Ok(())
}

/// Rows of one vector, of an odd number, and of more than a block takes.
fn dispatch_of_whole_vectors(device: &Target) -> Result<()> {
    let (rng, scale) = (&mut Rng::with_seed(3), if device.is_cuda() { 500 } else { 1 });
    for (len, cols, choices) in [(150, 8, 2), (11, 56, 8), (3, 2408, 3), (5, 16, 1), (2, 16, 40)] {
        let ids = random_choices(rng, len * scale * choices, 7);
        check_dispatch(device, (len * scale, cols), &ids, 7)?;
    }
    Ok(())
}

fn idle_experts_and_padding(device: &Target) -> Result<()> {
    for cols in [3, 8] {
        // The first, a middle and the last expert get no token, and one token picks an expert twice.
        check_dispatch(device, (3, cols), &[3, 1, 1, 1, 3, 1], 5)?;
        check_dispatch(device, (2, cols), &[-1, 5, i32::MIN.into(), i32::MAX.into()], 5)?;
        check_dispatch(device, (50, cols), &[2; 100], 3)?;
        check_dispatch(device, (2, cols), &[0, -1], 0)?;
    }
    Ok(())
}

/// A float that the references widen and round for themselves.
trait Float: Castable + Number + Into<f32> {
    fn nearest(value: f32) -> Self;
}

impl Float for f32 {
    fn nearest(value: f32) -> Self {
        value
    }
}

impl Float for f16 {
    fn nearest(value: f32) -> Self {
        Self::from_f32(value)
    }
}

impl Float for bf16 {
    fn nearest(value: f32) -> Self {
        Self::from_f32(value)
    }
}

/// Sums of these values are inexact, so only the documented order gives the same bits.
fn check_combine<T: Float, I: IntegerIndex + Debug>(
    device: &Target,
    rng: &mut Rng,
    [rows, cols, len, choices]: [usize; 4],
    narrow: fn(i64) -> I,
    is_dense: bool,
) -> Result<()> {
    let values = Vec::from_iter((0..rows * cols).map(|_| T::nearest(rng.f32() * 8.0 - 4.0)));
    let scales = Vec::from_iter((0..len * choices).map(|_| rng.f32() - 0.25));
    let picks = random_choices(rng, len * choices, rows);
    let mut sums = vec![0.0f32; len * cols];
    for (number, (&pick, &scale)) in picks.iter().zip(&scales).enumerate() {
        for col in (0..cols).filter(|_| (0..rows as i64).contains(&pick)) {
            let term: f32 = values[pick as usize * cols + col].into();
            sums[number / choices * cols + col] += scale * term;
        }
    }
    let expected = Vec::from_iter(sums.into_iter().map(T::nearest));

    let (storage, picks) = ([(); 3].map(|()| random_order(rng)), picks.into_iter().map(narrow));
    let picks = Vec::from_iter(picks);
    let positions = Placed::with_values(device, rng, storage[0], (len, choices), Some(&picks))?;
    let weights = Placed::with_values(device, rng, storage[1], (len, choices), Some(&scales))?;
    let (positions, weights, context) = (positions.view().lenient(), weights.view(), (cols, len, choices));
    if is_dense {
        let src = Matrix::from_slice(device, (rows, cols), &values)?;
        assert_same(&src.combine_rows(&positions, &weights)?.to_vec()?, &expected, context);
    } else {
        let src = Placed::with_values(device, rng, storage[2], (rows, cols), Some(&values))?;
        let mut dst = Placed::random(device, rng, (len, cols))?;
        src.view().combine_rows_into(&positions, &weights, &mut dst.view_mut())?;
        dst.assert_holds(&expected, context);
    }
    Ok(())
}

fn combine_each_type(device: &Target, rng: &mut Rng, size: [usize; 4], dense: bool) -> Result<()> {
    check_combine::<f32, _>(device, rng, size, |pick| pick, dense)?;
    check_combine::<f16, _>(device, rng, size, |pick| pick as u32, dense)?;
    check_combine::<bf16, _>(device, rng, size, |pick| pick as i32, dense)
}

fn combine_in_every_layout(device: &Target) -> Result<()> {
    let (rng, most) = (&mut Rng::with_seed(4), if device.is_cuda() { 500_000 } else { 1500 });
    for _ in 0..10 {
        let (len, cols) = random_shape(rng, most);
        let size = [random_len(rng, 2 * len), cols, len, rng.usize(1..10)];
        combine_each_type(device, rng, size, false)?;
    }
    combine_each_type(device, rng, [30, 13, 5, 37], false)
}

fn combine_of_whole_vectors(device: &Target) -> Result<()> {
    let (rng, scale) = (&mut Rng::with_seed(5), if device.is_cuda() { 500 } else { 1 });
    for (len, cols, choices) in [(150, 8, 2), (11, 56, 8), (3, 2408, 3), (5, 16, 1), (1, 8, 1024)] {
        combine_each_type(device, rng, [20 * scale, cols, len * scale, choices], true)?;
    }
    Ok(())
}

fn padding_adds_nothing(device: &Target) -> Result<()> {
    let positions = Matrix::from_slice(device, (2, 3), &[-1, 1, 2, i64::MIN, 1 << 32, i64::MAX])?;
    let weights = [f32::NAN, 2.0, f32::INFINITY, f32::NAN, -1.0, -1.0];
    let weights = Matrix::from_slice(device, (2, 3), &weights)?;
    for cols in [1, 4] {
        let rows = [vec![f32::NAN; cols], vec![3.0; cols]].concat();
        let rows = Matrix::from_slice(device, (2, cols), &rows)?;
        let sums = rows.combine_rows(&positions.view().lenient(), &weights)?;
        assert_same(&sums.to_vec()?, &[vec![6.0; cols], vec![0.0; cols]].concat(), cols);
    }
    Ok(())
}

fn a_lenient_destination_drops_rows_that_do_not_fit(device: &Target) -> Result<()> {
    let experts = Matrix::from_slice(device, (3, 2), &[1, 0, 9, 1, 0, -1])?;
    let weights = Matrix::from_slice(device, (3, 2), &[1.0; 6])?;
    let tokens = Matrix::from_slice(device, (3, 1), &[1.0f32, 2.0, 4.0])?.gather_cols(&[0; 4])?;
    let (mut order, mut inverse) = (Matrix::zeros(device, (1, 6))?, Matrix::zeros(device, (3, 2))?);
    let mut bags = Bags::uniform(device, 2, 0)?;
    for (room, sums) in [(0, [0.0; 3]), (3, [2.0, 0.0, 4.0]), (5, [2.0, 2.0, 4.0])] {
        let mut buffer = Matrix::from_slice(device, (6, 4), &[7.0; 24])?;
        let rows = &mut buffer.rows_mut(..room)?.lenient();
        tokens.dispatch_rows_into(&experts.view().lenient(), rows, &mut order, &mut inverse, &mut bags)?;
        assert_eq!(bags.offsets().to_vec()?, [0, 2, 4]);
        assert_eq!(rows.combine_rows(&inverse.view().lenient(), &weights)?.col(3)?.to_vec()?, sums);
        let expected = [&[1.0, 4.0, 1.0, 2.0, 0.0][..room], &[7.0; 6][room..]].concat();
        assert_eq!(buffer.col(3)?.to_vec()?, expected);
    }
    Ok(())
}

fn empty_shapes(device: &Target) -> Result<()> {
    let tokens = Matrix::from_slice(device, (2, 4), &[1.0f32; 8])?;
    let (rows, Grouped { inverse, bags, .. }) =
        tokens.dispatch_rows(&Matrix::<i32>::zeros(device, (2, 0))?, 2)?;
    assert_eq!((rows.shape(), bags.offsets().to_vec()?), ((0, 4), vec![0; 3]));
    assert_eq!(rows.combine_rows(&inverse, &Matrix::zeros(device, (2, 0))?)?.to_vec()?, [0.0; 8]);

    let nothing = Matrix::<f32>::zeros(device, (1 << 60, 0))?;
    let (rows, Grouped { inverse, .. }) =
        nothing.dispatch_rows(&Matrix::<i64>::zeros(device, (1 << 60, 0))?, 1)?;
    assert_eq!(rows.combine_rows(&inverse, &nothing)?.shape(), (1 << 60, 0));
    Ok(())
}

fn bad_arguments_leave_the_destinations_alone(device: &Target) -> Result<()> {
    let (rng, tokens) = (&mut Rng::with_seed(6), Matrix::<f32>::zeros(device, (2, 4))?);
    let mut bags = Bags::uniform(device, 2, 3)?;
    for (experts, rows, inverse, words) in [
        ((3, 2), (6, 4), (3, 2), "got 3 rows of experts, but needs 2"),
        ((2, 3), (6, 5), (2, 3), "the destination is 6 x 5, but must be 6 x 4"),
        ((2, 3), (7, 4), (2, 3), "has 7 rows, but there are only 6 choices; pass its"),
        ((2, 3), (6, 4), (3, 2), "the inverse is 3 x 2, but must be 2 x 3"),
    ] {
        let mut rows = Placed::random(device, rng, rows)?;
        let mut order = Placed::<i64>::random(device, rng, (1, 6))?;
        let mut inverse = Placed::random(device, rng, inverse)?;
        let result = tokens.dispatch_rows_into(
            &Matrix::zeros(device, experts)?,
            &mut rows.view_mut(),
            &mut order.view_mut(),
            &mut inverse.view_mut(),
            &mut bags,
        );
        assert_error(result, &["dispatch_rows_into", words]);
        rows.assert_untouched();
        [order, inverse].iter().for_each(Placed::assert_untouched);
        assert_eq!(bags.offsets().to_vec()?, [0, 3, 6]);
    }
    let experts = Matrix::<i64>::zeros(device, (2, 1))?;
    let error = assert_error(tokens.dispatch_rows(&experts, usize::MAX), &["dispatch_rows"]);
    assert!(matches!(error, Error::OutOfMemory { .. }));

    for (positions, weights, sums, words) in [
        ((3, 2), (1, 6), (3, 4), "weights is 1 x 6, but must be 3 x 2"),
        ((3, 2), (3, 2), (2, 4), "the destination is 2 x 4, but must be 3 x 4"),
        ((1, 1025), (1, 1025), (1, 4), "1025 choices for a token, but takes at most 1024; use `gather_rows"),
    ] {
        let mut sums = Placed::with_values(device, rng, Order::RowMajor, sums, None)?;
        let (positions, weights) =
            (Matrix::<i32>::zeros(device, positions)?, Matrix::zeros(device, weights)?);
        let result = tokens.combine_rows_into(&positions, &weights, &mut sums.view_mut());
        assert_error(result, &["combine_rows_into", words]);
        sums.assert_untouched();
    }
    Ok(())
}
