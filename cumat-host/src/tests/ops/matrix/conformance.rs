use std::fmt::Debug;

use crate::{Error, HostMatrix, Layout, Matrix, Order, Pod, Result, Scan, bf16};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(
    copies_between_any_layouts,
    copies_at_every_misalignment,
    uploads_downloads_and_fills_any_layout,
    transfers_span_many_staging_buffers,
    views_select_the_right_elements,
    split_views_are_written_independently,
    new_matrices_are_zero,
    host_matrices_lock_a_vector_in_place,
    bad_layouts_are_errors,
    impossible_sizes_are_errors,
    empty_shapes_work_everywhere,
    operands_must_share_a_device,
);

fn copies_between_any_layouts(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..60 {
            let shape = random_shape(rng, 20_000);
            let src = Placed::<T>::random(device, rng, shape)?;
            let mut dst = Placed::random(device, rng, shape)?;
            dst.view_mut().copy_from(&src.view())?;
            dst.assert_holds(&src.initial(), src.layout);
            assert_same(&src.view().to_matrix()?.to_vec()?, &src.initial(), src.layout);
        }
        Ok(())
    }
    for_each_size!(run(device, &mut Rng::with_seed(1)))
}

fn copies_at_every_misalignment(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for (from, to) in (0..16).flat_map(|from| (0..16).map(move |to| (from, to))) {
        for cols in [rng.usize(1..16), rng.usize(16..64), rng.usize(64..200)] {
            let mut place = |offset| {
                let layout =
                    Layout::new(Order::RowMajor, offset, (3, cols), cols + rng.usize(1..5))?;
                Placed::<u8>::over(device, layout, random_values(rng, layout.end()), false)
            };
            let (src, mut dst) = (place(from)?, place(to)?);
            dst.view_mut().copy_from(&src.view())?;
            dst.assert_holds(&src.initial(), src.layout);
        }
    }
    let values: Vec<_> = (0..1025).map(bf16::from_bits).collect();
    let matrix = Matrix::from_slice(device, (1, 1025), &values)?;
    assert_same(&matrix.cols(1..)?.gather_rows(&[0])?.to_vec()?, &values[1..], "bf16");
    Ok(())
}

fn uploads_downloads_and_fills_any_layout(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..30 {
            let shape = random_shape(rng, 10_000);
            let mut matrix = Placed::<T>::random(device, rng, shape)?;
            assert_same(&matrix.view().to_vec()?, &matrix.initial(), matrix.layout);

            let values = random_values(rng, shape.0 * shape.1);
            matrix.view_mut().copy_from_slice(&values)?;
            matrix.assert_holds(&values, "upload");

            let value = if rng.bool() { values[0] } else { T::zeroed() };
            matrix.view_mut().fill(value)?;
            matrix.assert_holds(&vec![value; values.len()], "fill");
        }
        Ok(())
    }
    for_each_size!(run(device, &mut Rng::with_seed(3)))
}

fn transfers_span_many_staging_buffers(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(4);
    for shape in [(2, 1_200_001), (3001, 801)] {
        let values: Vec<u64> = (0..shape.0 * shape.1).map(|_| rng.u64(..)).collect();
        let matrix = Matrix::from_slice(device, shape, &values)?;
        let mut copy = vec![0; values.len()];
        matrix.copy_to_slice(&mut copy)?;
        assert!(copy == values);
    }
    // An element that is larger than the emulator's small staging buffers.
    let values = random_values::<[u64; 9000]>(rng, 2);
    let mut matrix = Matrix::from_slice(device, (1, 2), &values)?;
    matrix.col_mut(0)?.fill(values[1])?;
    assert!(matrix.to_vec()? == [values[1]; 2]);
    Ok(())
}

fn views_select_the_right_elements(device: &Target) -> Result<()> {
    let matrix = Matrix::from_slice(device, (3, 4), &(0..12).collect::<Vec<i32>>())?;
    assert_eq!(matrix.row(1)?.to_vec()?, [4, 5, 6, 7]);
    assert_eq!(matrix.col(1)?.to_vec()?, [1, 5, 9]);
    assert_eq!(matrix.block(1.., 1..=2)?.to_vec()?, [5, 6, 9, 10]);
    assert_eq!(matrix.rows(1..)?.reshape((4, 2))?.col(1)?.to_vec()?, [5, 7, 9, 11]);
    let chained = matrix.t().rows(2..)?.cols(..2)?;
    assert_eq!((chained.order(), chained.to_vec()?), (Order::ColMajor, vec![2, 6, 3, 7]));
    let layout = Layout::new(Order::ColMajor, 1, (2, 2), 3)?;
    assert_eq!(matrix.rows(1..)?.with_layout(layout)?.to_vec()?, [5, 8, 6, 9]);

    let mut zeros = Matrix::zeros(device, (2, 3))?;
    zeros.col_mut(1)?.copy_from(&Matrix::from_slice(device, (2, 1), &[1, 2])?)?;
    assert_eq!(zeros.to_vec()?, [0, 1, 0, 0, 2, 0]);
    let mut corner = zeros.t_mut().rows_mut(2..)?.cols_mut(1..)?;
    corner.fill(9)?;
    assert_eq!(zeros.into_transposed().to_vec()?, [0, 0, 1, 2, 0, 9]);
    Ok(())
}

fn split_views_are_written_independently(device: &Target) -> Result<()> {
    let mut matrix = Matrix::from_slice(device, (3, 2), &[1, 2, 3, 4, 5, 6])?;
    let (top, rest) = matrix.split_at_row_mut(1)?;
    let (mut left, mut right) = rest.split_at_col_mut(1)?;
    std::thread::scope(|scope| {
        scope.spawn(|| left.copy_from(&top.t()).unwrap());
        scope.spawn(|| right.fill(0).unwrap());
    });
    assert_eq!(matrix.to_vec()?, [1, 2, 1, 0, 2, 0]);
    Ok(())
}

fn new_matrices_are_zero(device: &Target) -> Result<()> {
    drop(Matrix::from_slice(device, (7, 1001), &[[9u8; 3]; 7007])?);
    assert_eq!(Matrix::<[u8; 3]>::zeros(device, (7, 1001))?.to_vec()?, [[0; 3]; 7007]);
    assert_eq!(HostMatrix::<u128>::zeros(device, (7, 3))?.as_slice()?, [0; 21]);
    Ok(())
}

fn host_matrices_lock_a_vector_in_place(device: &Target) -> Result<()> {
    // Small vectors share pages, and each is locked and unlocked on its own.
    let vectors: Vec<_> = (0..20).map(|i| vec![i; 6]).collect();
    let mut matrices = Vec::new();
    for values in vectors {
        let pointer = values.as_ptr();
        let matrix = HostMatrix::from_vec(device, (2, 3), values)?;
        if device.is_cpu() || crate::base::HostMemory::can_lock_in_place() {
            assert_eq!(matrix.as_slice()?.as_ptr(), pointer);
        }
        matrices.push(matrix);
    }
    for (i, matrix) in (0..).zip(matrices) {
        assert_eq!(matrix.gather_rows(&[1])?.to_vec()?, [i; 3]);
        assert_eq!(matrix.to_vec()?, [i; 6]);
    }

    let failure = HostMatrix::from_vec(device, (2, 2), vec![1, 2, 3]).unwrap_err();
    assert_eq!(failure.values, [1, 2, 3]);
    assert_error::<()>(Err(failure.into()), &["from_vec", "3 values", "2 x 2", "needs 4"]);
    Ok(())
}

fn bad_layouts_are_errors(device: &Target) -> Result<()> {
    let layout = |offset, shape, stride| Layout::new(Order::RowMajor, offset, shape, stride);
    assert_error(layout(0, (2, 4), 3), &["2 x 4", "at least 4", "is 3"]);
    assert_error(layout(0, (2, 4), 0), &["at least 4", "is 0"]);
    assert_error(layout(usize::MAX, (2, 4), 4), &[&usize::MAX.to_string()]);

    let mut buffer = Matrix::<i32>::zeros(device, (1, 8))?;
    assert_eq!(buffer.with_layout(layout(0, (2, 3), 5)?)?.shape(), (2, 3));
    assert_error(buffer.with_layout_mut(layout(1, (2, 3), 5)?), &["9 elements", "has 8"]);
    assert_error(buffer.with_layout(layout(usize::MAX, (0, 3), 5)?), &["has 8"]);
    assert_error(buffer.reshape((3, 3)), &["reshape", "8 elements", "3 x 3"]);
    assert_error(buffer.reshape((2, 4))?.cols(1..)?.reshape((1, 6)), &["to_matrix"]);
    assert_error(buffer.reshape((2, 4))?.t().reshape((1, 8)), &["ColMajor"]);
    assert_error(buffer.cols(3..9), &["columns 3..9", "0..8"]);
    assert_error(buffer.row(usize::MAX), &["row"]);
    assert_error(buffer.split_at_row_mut(2), &["rows 0..2", "0..1"]);

    let other = Matrix::from_slice(device, (8, 1), &[1; 8])?;
    assert_error(buffer.copy_from(&other), &["copy_from", "8 x 1", "1 x 8"]);
    assert_error(buffer.copy_from_slice(&[1; 9]), &["9 values", "needs 8"]);
    assert_error(buffer.copy_to_slice(&mut [1; 7]), &["7 values", "needs 8"]);
    assert_eq!(buffer.to_vec()?, [0; 8]);
    Ok(())
}

fn impossible_sizes_are_errors(device: &Target) -> Result<()> {
    assert_error(Matrix::<f32>::zeros(device, (usize::MAX / 2, 4)), &["too large"]);
    assert_error(Matrix::from_slice(device, (2, 3), &[0.0; 5]), &["5 values", "needs 6"]);
    for shape in [(usize::MAX / 2, 1), (1 << 30, 1 << 20)] {
        let errors = [
            assert_error(Matrix::<f32>::zeros(device, shape), &["Matrix::zeros", "bytes"]),
            assert_error(HostMatrix::<f32>::zeros(device, shape), &["HostMatrix::zeros", "bytes"]),
        ];
        assert!(errors.iter().all(|error| matches!(error, Error::OutOfMemory { .. })));
    }
    assert_eq!(Matrix::from_slice(device, (1, 1), &[7])?.to_vec()?, [7]);
    Ok(())
}

fn empty_shapes_work_everywhere(device: &Target) -> Result<()> {
    for shape @ (rows, cols) in [(0, 5), (5, 0), (0, 0), (0, usize::MAX / 2), (usize::MAX / 2, 0)] {
        let host = HostMatrix::<f32>::from_vec(device, shape, Vec::new())?;
        let mut matrix = Matrix::zeros(device, shape)?;
        matrix.fill(1.0)?;
        matrix.copy_from(&host)?;
        matrix.copy_from_slice(host.as_slice()?)?;
        matrix.prefix_sum_in_place(Scan::down_cols().reverse())?;
        assert_eq!(matrix.to_vec()?, []);
        assert_eq!(matrix.t().to_matrix()?.shape(), (cols, rows));
        assert_eq!(matrix.block(rows.., cols..)?.shape(), (0, 0));
        assert_eq!(matrix.prefix_sum(Scan::along_rows())?.shape(), shape);
        assert_eq!(host.gather_rows(&[0u32; 0])?.shape(), (0, cols));
        assert_eq!(crate::concat_rows(&[&matrix, &matrix])?.shape(), (2 * rows, cols));
        assert_eq!(crate::concat_cols(&[&matrix, &matrix])?.shape(), (rows, 2 * cols));
        assert_eq!(matrix.split_cols(&[0, cols])?[1].shape(), shape);
        let plan = crate::PackPlan::new(device, &[shape], crate::Align::bytes(256))?;
        assert_eq!(plan.unpack(&plan.pack(&[&matrix])?)?[0].shape(), shape);
    }
    let nothings = Matrix::from_slice(device, (2, 3), &[(); 6])?;
    assert_eq!(nothings.t().gather_rows(&[2, 2])?.to_vec()?.len(), 4);
    assert_error(nothings.gather_rows(&[2]), &["index 2"]);
    Ok(())
}

fn operands_must_share_a_device(device: &Target) -> Result<()> {
    let other = Target::small_tiles(0);
    let names = [device.to_string(), other.to_string()];
    let names = names.each_ref().map(String::as_str);
    let mut ours = Matrix::from_slice(device, (1, 1), &[7])?;
    let theirs = Matrix::from_slice(&other, (1, 1), &[0])?;
    let plan = crate::PackPlan::new(device, &[(1, 1)], crate::Align::NONE)?;

    assert_error(ours.copy_from(&theirs), &names);
    assert_error(theirs.gather_rows_into(&[0], &mut ours), &names);
    assert_error(ours.gather_rows(&crate::Indices::from_slice(&other, &[0])?), &names);
    assert_error(ours.gather_rows(&crate::Lenient::new(&theirs)?), &names);
    assert_error(theirs.prefix_sum_into(Scan::along_rows(), &mut ours), &names);
    assert_error(crate::concat_rows(&[&ours, &theirs]), &names);
    assert_error(theirs.split_rows_into(&mut [&mut ours]), &names);
    assert_error(plan.pack_into(&[&theirs], &mut ours), &names);
    assert_error(plan.unpack(&theirs), &names);
    assert_error(ours.set_stream(other.stream()), &names);
    assert_error(ours.view().on(other.stream()), &names);
    assert_error(ours.view_mut().on(other.stream()), &names);
    assert_eq!(ours.to_vec()?, [7]);
    assert_eq!(ours.device(), device.device);
    Ok(())
}
