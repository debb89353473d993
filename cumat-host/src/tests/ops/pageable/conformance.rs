use std::fmt::Debug;

use crate::tests::support::Target;
use crate::{HostMatrix, IntegerIndex, Matrix, Pod, Result, Shape};
use fastrand::Rng;

use crate::tests::support::{
    Placed, assert_error, assert_same, random_len, random_shape, random_values,
};

conformance!(
    runs_under_a_lock_that_rayon_tasks_wait_for,
    any_shape_and_layout,
    more_chunks_than_staging_buffers,
    every_index_type,
    follows_earlier_uses_of_the_destination,
    bad_input_writes_nothing,
    a_long_list_of_single_items,
    empty_shapes,
    a_table_too_large_to_lock_is_pointed_here,
);

fn check<T: Pod + Debug>(device: &Target, rng: &mut Rng, (len, cols): Shape) -> Result<()> {
    let rows = random_len(rng, 50);
    let mut table = random_values::<T>(rng, rows * cols);
    let indices: Vec<_> = (0..len).map(|_| rng.usize(..rows)).collect();
    let expected: Vec<_> =
        indices.iter().flat_map(|row| &table[row * cols..][..cols]).copied().collect();
    let mut dst = Placed::random(device, rng, (len, cols))?;
    dst.view_mut().gather_rows_from_slice(&table, &indices)?;
    // The rows have been read by now.
    table.fill(T::zeroed());
    dst.assert_holds(&expected, (rows, len, cols));
    Ok(())
}

fn any_shape_and_layout(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..8 {
        let shape = random_shape(rng, 10_000);
        for_each_size!(check(device, rng, shape))?;
    }
    Ok(())
}

/// With small tiles, that is. A row of the second shape is longer than a chunk.
fn more_chunks_than_staging_buffers(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for shape in [(700, 429), (5, 40_001)] {
        check::<f32>(device, rng, shape)?;
    }
    // Several chunks of a real GPU's size.
    let (table, cols) = (random_values::<u64>(rng, 7 * 1001), 1001);
    let indices: Vec<_> = (0..1200).map(|_| rng.usize(..7)).collect();
    let mut dst = Matrix::zeros(device, (indices.len(), cols))?;
    dst.gather_rows_from_slice(&table, &indices)?;
    for (found, row) in dst.to_vec()?.chunks(cols).zip(indices) {
        assert_same(found, &table[row * cols..][..cols], row);
    }
    Ok(())
}

fn every_index_type(device: &Target) -> Result<()> {
    fn check(device: &Target, indices: &[impl IntegerIndex]) -> Result<()> {
        let mut dst = Matrix::zeros(device, (3, 1))?;
        dst.gather_rows_from_slice(&[10, 11, 12], indices)?;
        assert_eq!(dst.to_vec()?, [12, 10, 12]);
        Ok(())
    }
    check(device, &[2i32, 0, 2])?;
    check(device, &[2u32, 0, 2])?;
    check(device, &[2i64, 0, 2])?;
    check(device, &[2u64, 0, 2])?;
    check(device, &[2usize, 0, 2])
}

fn follows_earlier_uses_of_the_destination(device: &Target) -> Result<()> {
    let mut on_device = Matrix::from_slice(device, (1, 1), &[1])?;
    let mut on_host = HostMatrix::from_vec(device, (1, 1), vec![1])?;
    for mut dst in [on_device.view_mut(), on_host.view_mut()] {
        let mut before = Matrix::zeros(&device.new_stream()?, (1, 1))?;
        before.copy_from(&dst)?;
        dst.gather_rows_from_slice(&[2], &[0])?;
        assert_eq!((dst.to_vec()?, before.to_vec()?), (vec![2], vec![1]));
    }
    Ok(())
}

fn bad_input_writes_nothing(device: &Target) -> Result<()> {
    let mut dst = Placed::<u32>::random(device, &mut Rng::with_seed(3), (2, 3))?;
    let mut gather =
        |len, indices: &[i64]| dst.view_mut().gather_rows_from_slice(&vec![0; len], indices);
    assert_error(gather(12, &[0, 4]), &["gather_rows_from_slice", "index 4 at position 1", "0..4"]);
    assert_error(gather(12, &[0, -1]), &["index -1 at position 1"]);
    assert_error(gather(12, &[1 << 32, 0]), &["index 4294967296 at position 0"]);
    assert_error(gather(0, &[0, 0]), &["0 rows"]);
    assert_error(gather(13, &[0, 1]), &["13 values", "3 columns"]);
    assert_error(gather(12, &[0]), &["is 2 x 3", "must be 1 x 3"]);
    dst.assert_untouched();
    Ok(())
}

/// Several threads check it, and several gather.
fn a_long_list_of_single_items(device: &Target) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(4), 300_000);
    let (table, mut indices) = (random_values::<u64>(rng, 1000), Vec::from_iter((0..len).map(|_| rng.i32(0..1000))));
    let mut dst = Matrix::zeros(device, (len, 1))?;
    dst.gather_rows_from_slice(&table, &indices)?;
    assert_same(&dst.to_vec()?, &Vec::from_iter(indices.iter().map(|&it| table[it as usize])), len);
    for (position, bad) in [(len - 1, 1000), (len / 2, i32::MIN)] {
        indices[position] = bad;
        assert_error(dst.gather_rows_from_slice(&table, &indices), &[&format!("index {bad} at position {position}")]);
    }
    Ok(())
}

fn empty_shapes(device: &Target) -> Result<()> {
    Matrix::<u8>::zeros(device, (0, 3))?.gather_rows_from_slice::<u32>(&[], &[])?;
    let mut no_columns = Matrix::<u8>::zeros(device, (2, 0))?;
    no_columns.gather_rows_from_slice(&[], &[0, 1000])?;
    assert_error(no_columns.gather_rows_from_slice(&[], &[0, -1]), &["index -1"]);
    assert_error(no_columns.gather_rows_from_slice(&[1], &[0, 0]), &["no columns"]);
    Ok(())
}

fn a_table_too_large_to_lock_is_pointed_here(device: &Target) -> Result<()> {
    let table = HostMatrix::<u8>::zeros(device, (1 << 31, 1 << 31));
    assert_error(table, &["HostMatrix::zeros", "gather_rows_from_slice"]);
    Ok(())
}

fn runs_under_a_lock_that_rayon_tasks_wait_for(device: &Target) -> Result<()> {
    let (table, indices) = (Vec::from_iter(0..1 << 20), Vec::from_iter((0..1024).rev()));
    let batch = std::sync::Mutex::new(Matrix::<i32>::zeros(device, (1024, 1024))?);
    let fetch = |batch: &mut Matrix<i32>| {
        batch.gather_rows_from_slice(&table, &indices).unwrap();
        assert_eq!(batch.to_vec().unwrap()[0], 1023 * 1024);
    };
    rayon::in_place_scope(|scope| {
        let mut held = batch.lock().unwrap();
        for _ in 0..2 * rayon::current_num_threads() {
            scope.spawn(|_| fetch(&mut batch.lock().unwrap()));
        }
        fetch(&mut held);
    });
    Ok(())
}
