use std::fmt::Debug;

use crate::{
    Error, HostMatrix, Indices, IntegerIndex, Lenient, Matrix, Order, Pod, Result,
};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(
    gathers_between_any_layouts,
    fetches_from_host_memory,
    takes_every_index_type_from_anywhere,
    bad_indices_change_nothing,
    a_slice_is_judged_by_its_own_entries,
    indices_are_a_snapshot,
    floats_convert_only_if_exact,
    many_rows_from_one,
    few_long_rows_that_repeat,
    most_of_a_small_host_table,
);

/// Zeros where an index is out of range.
fn reference<T: Pod>(table: &[T], cols: usize, indices: &[i64]) -> Vec<T> {
    let rows: Vec<_> = table.chunks(cols).collect();
    let row = |&index: &i64| match usize::try_from(index).ok().and_then(|index| rows.get(index)) {
        Some(row) => row.to_vec(),
        None => vec![T::zeroed(); cols],
    };
    indices.iter().flat_map(row).collect()
}

fn gathers_between_any_layouts(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..80 {
            let (picked, cols) = random_shape(rng, 20_000);
            let rows = random_len(rng, 20_000 / cols);
            let table = Placed::<T>::random(device, rng, (rows, cols))?;
            let mut dst = Placed::random(device, rng, (picked, cols))?;

            let mut indices: Vec<_> = (0..picked).map(|_| rng.i64(0..rows as i64)).collect();
            if rng.bool() {
                table.view().gather_rows_into(&indices, &mut dst.view_mut())?;
            } else {
                let bad = [-1, rows as i64, i64::MIN, 1 << 32, i64::MAX];
                for _ in 0..picked.div_ceil(4) {
                    indices[rng.usize(..picked)] = bad[rng.usize(..bad.len())];
                }
                let order = random_order(rng);
                let list = Placed::with_values(device, rng, order, (picked, 1), Some(&indices))?;
                table.view().gather_rows_into(&Lenient::new(list.view())?, &mut dst.view_mut())?;
            }
            dst.assert_holds(&reference(&table.initial(), cols, &indices), table.layout);
        }
        Ok(())
    }
    for_each_size!(run(device, &mut Rng::with_seed(1)))
}

fn fetches_from_host_memory(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for cols in [1, 2, 12, 40, 64, 1716, 4096, 20_001] {
        let values = random_values::<u8>(rng, 50 * cols);
        let indices: Vec<_> = (0..600_000 / (cols + 50)).map(|_| rng.i64(0..50)).collect();
        let table = HostMatrix::from_vec(device, (50, cols), values.clone())?;
        let rows = table.gather_rows(&indices)?;
        assert_same(&rows.to_vec()?, &reference(&values, cols, &indices), cols);
    }
    Ok(())
}

fn takes_every_index_type_from_anywhere(device: &Target) -> Result<()> {
    fn run<I: IntegerIndex + Debug + TryFrom<i64, Error: Debug>>(device: &Target) -> Result<()> {
        let rng = &mut Rng::with_seed(3);
        let values = random_values::<u32>(rng, 200);
        let table = Matrix::from_slice(device, (100, 2), &values)?;
        for len in [0, 1, 33, 3001] {
            let wide: Vec<_> = (0..len).map(|_| rng.i64(0..100)).collect();
            let expected = reference(&values, 2, &wide);
            let indices: Vec<_> = wide.iter().map(|&index| I::try_from(index).unwrap()).collect();
            assert_eq!(table.gather_rows(&indices[..])?.to_vec()?, expected);
            assert_eq!(
                table.gather_rows(&Indices::from_slice(device, &indices)?)?.to_vec()?,
                expected
            );
            for shape in [(1, len), (len, 1)] {
                let list =
                    Placed::with_values(device, rng, Order::RowMajor, shape, Some(&indices))?;
                let snapshot = Indices::from_matrix(&list.view())?;
                assert_eq!(table.gather_rows(&snapshot)?.to_vec()?, expected);
                assert_eq!(table.gather_rows(&Lenient::new(list.view())?)?.to_vec()?, expected);
            }
        }
        Ok(())
    }
    run::<i32>(device)?;
    run::<u32>(device)?;
    run::<i64>(device)?;
    run::<u64>(device)?;
    run::<usize>(device)
}

fn bad_indices_change_nothing(device: &Target) -> Result<()> {
    fn run<I: IntegerIndex + Debug>(device: &Target, rows: usize, bad: I) -> Result<()> {
        let rng = &mut Rng::with_seed(4);
        let table = Matrix::from_slice(device, (rows, 3), &vec![1; rows * 3])?;
        for (len, position) in [(2, 1), (3000, 2777)] {
            let position = if rows == 0 { 0 } else { position };
            let mut indices = vec![I::zeroed(); len];
            indices[position] = bad;
            let list = Matrix::from_slice(device, (1, len), &indices)?;
            let mut dst = Placed::random(device, rng, (len, 3))?;
            let message =
                format!("index {bad:?} at position {position} is out of range for {rows} rows");
            for result in [
                table.gather_rows_into(&indices, &mut dst.view_mut()),
                table
                    .gather_rows_into(&Indices::from_slice(device, &indices)?, &mut dst.view_mut()),
                table.gather_rows_into(&Indices::from_matrix(&list)?, &mut dst.view_mut()),
            ] {
                let error = assert_error(result, &["gather_rows_into", &message]);
                assert!(
                    matches!(error, Error::IndexOutOfRange { position: at, .. } if at == position)
                );
            }
            dst.assert_untouched();

            let lenient = table.gather_rows(&Lenient::new(&list)?)?;
            assert_eq!(lenient.row(position)?.to_vec()?, [0; 3]);
        }
        Ok(())
    }
    run(device, 10, 10)?;
    run(device, 10, 11usize)?;
    run(device, 10, -1)?;
    run(device, 10, -1i64)?;
    run(device, 10, i64::MIN)?;
    run(device, 10, 1i64 << 32)?;
    run(device, 10, u32::MAX)?;
    run(device, 10, u64::MAX)?;
    run(device, 0, 0)?;

    // More rows than an i32 counts: -1 must not become row 2^32 - 1.
    let tall = Matrix::<u8>::zeros(device, (1 << 33, 0))?;
    assert_error(tall.gather_rows(&[-1]), &["index -1"]);
    assert_eq!(tall.gather_rows(&[1u64 << 32])?.shape(), (1, 0));

    let table = Matrix::from_slice(device, (2, 2), &[1, 2, 3, 4])?;
    let mut dst = Matrix::zeros(device, (2, 2))?;
    assert_error(table.gather_rows_into(&[0], &mut dst), &["destination is 2 x 2", "1 x 2"]);
    assert_error(Indices::from_matrix(&table), &["one row or one column", "2 x 2"]);
    assert_error(Lenient::new(&table), &["one row or one column"]);
    assert_eq!(dst.to_vec()?, [0; 4]);
    Ok(())
}

fn a_slice_is_judged_by_its_own_entries(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(device, (3, 1), &[10, 11, 12])?;
    let indices = Indices::from_slice(device, &[-5i64, 2, 0, 1, 9])?;
    assert_eq!(table.gather_rows(&indices.slice(1..4)?)?.to_vec()?, [12, 10, 11]);
    assert_eq!(table.gather_rows(&indices.slice(1..)?.slice(1..=2)?)?.to_vec()?, [10, 11]);
    assert_eq!(table.gather_rows(&indices.slice(5..)?)?.shape(), (0, 1));
    assert_error(table.gather_rows(&indices.slice(2..)?), &["index 9 at position 2"]);
    assert_error(indices.slice(2..6), &["indices 2..6", "0..5"]);
    Ok(())
}

fn indices_are_a_snapshot(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(device, (5, 5), &(0..25).collect::<Vec<i32>>())?;
    let mut list = Matrix::from_slice(device, (1, 2), &[4, 1])?;
    let indices = Indices::from_matrix(&list)?;
    list.fill(1000)?;
    assert_eq!(table.col(0)?.gather_rows(&indices)?.to_vec()?, [20, 5]);
    Ok(())
}

fn floats_convert_only_if_exact(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(device, (3, 1), &[10, 11, 12])?;
    let floats = Matrix::from_slice(device, (3, 1), &[2.0f32, -0.0, 1.0])?;
    assert_eq!(table.gather_rows(&Indices::from_floats(&floats)?)?.to_vec()?, [12, 10, 11]);
    for bad in [0.5, -1.0, 16_777_216.0, f32::NAN, f32::INFINITY] {
        let floats = Matrix::from_slice(device, (1, 2), &[16_777_215.0, bad])?;
        assert_error(Indices::from_floats(&floats), &[&format!("{bad} at position 1"), "16777216"]);
    }
    let doubles = Matrix::from_slice(device, (1, 2), &[2f64.powi(53) - 1.0, 2f64.powi(53)])?;
    assert_error(Indices::from_floats(&doubles), &["position 1"]);
    Ok(())
}

fn many_rows_from_one(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(device, (1, 1), &[7])?;
    assert_eq!(table.gather_rows(&vec![0; 70_000])?.to_vec()?, vec![7; 70_000]);
    Ok(())
}

/// Blocks take a stretch of each row in turn.
fn few_long_rows_that_repeat(device: &Target) -> Result<()> {
    let (rng, rows, cols) = (&mut Rng::with_seed(9), 11, if device.is_cuda() { 1_500_004 } else { 6004 });
    let values = random_values::<u32>(rng, rows * cols);
    let indices = Vec::from_iter((0..rows).map(|_| rng.i64(0..rows as i64)));
    let rows = Matrix::from_slice(device, (rows, cols), &values)?.gather_rows(&indices)?;
    assert_same(&rows.to_vec()?, &reference(&values, cols, &indices), cols);
    Ok(())
}

/// The whole table is copied to the device first.
fn most_of_a_small_host_table(device: &Target) -> Result<()> {
    let (rng, rows, cols, len) = (&mut Rng::with_seed(10), 3001, 3, 9000);
    let values = random_values::<u16>(rng, rows * cols);
    let table = crate::HostMatrix::from_vec(device, (rows, cols), values.clone())?;
    let indices = Vec::from_iter((0..len).map(|_| rng.i64(-1..=rows as i64)));
    let list = Matrix::from_slice(device, (1, len), &indices)?;
    let rows = table.gather_rows(&crate::Lenient::new(&list)?)?;
    assert_same(&rows.to_vec()?, &reference(&values, cols, &indices), len);
    Ok(())
}
