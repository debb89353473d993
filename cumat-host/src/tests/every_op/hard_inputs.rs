//! Kinds of input that break GPU libraries, each given to every operation that can take it.

use crate::tests::model::case::*;
use crate::tests::model::{Call, Form, Role, Size};
use crate::tests::support::*;
use crate::{Bags, CachedTable, Error, HostMatrix, Lenient, Matrix, PackPlan, Pool, Result, f16};

conformance!(
    empty_shapes,
    more_parts_than_a_grid_has_rows,
    bad_indices_are_errors_or_padding,
    duplicate_indices,
    an_operand_on_another_device,
    results_too_large_for_any_memory,
);

late_tests!(empty_shapes_are_checked_too);

fn takes_indices(call: &Call) -> bool {
    call.specs().iter().any(is_indices)
}

/// Any index into no rows is among them.
fn empty_sizes() -> impl Iterator<Item = [usize; 3]> {
    (0..7).map(|bits| [1, 2, 4].map(|bit| if bits & bit == 0 { 0 } else { 5 }))
}

fn empty_shapes_are_checked_too(device: &Target) -> Result<()> {
    for call in empty_sizes().flat_map(|[rows, len, cols]| checked_calls(Size { rows, len, cols }))
    {
        Case::new(device.stream(), call, ON_DEVICE)?.run_and_check(device.stream())?;
    }
    Ok(())
}

fn empty_shapes(device: &Target) -> Result<()> {
    for [rows, len, cols] in empty_sizes() {
        for call in calls(Size { rows, len, cols }, &Form::NEVER_LATE) {
            // A slice with no columns stands for any number of rows.
            if (rows, cols) != (0, 0) || !call.operation.name.ends_with("from_slice") {
                Case::new(device.stream(), call, ON_DEVICE)?.run_and_check(device.stream())?;
            }
        }
        for call in calls(Size { rows, len, cols }, &[Form::Lenient]) {
            if takes_indices(&call) && call.specs()[0].role == Role::Input {
                Case::new(device.stream(), call, FROM_HOST)?.run_and_check(device.stream())?;
            }
        }
    }
    Ok(())
}

/// CUDA allows 65,535 blocks along two axes of a grid.
fn more_rows_or_columns_than_a_grid_has(
    device: &Target,
    memories: Memories,
    filter: fn(&Call) -> bool,
) -> Result<()> {
    for (rows, len, cols) in [(70_000, 1, 1), (1, 70_000, 1), (1, 2, 70_000)] {
        for call in calls(Size { rows, len, cols }, &[Form::Snapshot]).filter(filter) {
            Case::new(device.stream(), call, memories)?.run_and_check(device.stream())?;
        }
    }
    Ok(())
}

mod more_rows_or_columns_than_a_grid_has {
    use super::{more_rows_or_columns_than_a_grid_has as run, *};

    #[test]
    fn cpu() -> Result<()> {
        run(&Target::cpu(), ON_DEVICE, |_| true)
    }

    /// It is slow, so it gets one operation for each plan.
    #[test]
    fn emulated() -> Result<()> {
        run(&Target::emulated(crate::Emulation::new()), ON_DEVICE, |call| {
            let plain = ["fill", "gather_rows_into", "scaled_into", "copy_rows", "pack_into"];
            let sums =
                ["scatter_add_rows", "gather_rows_pooled_into", "prefix_sum_into", "sample_into"];
            plain.iter().chain(&sums).any(|&name| name == call.operation.name)
        })
    }

    gpu_test! {
        fn cuda() {
            let device = &Target::cuda()?;
            run(device, ON_DEVICE, |_| true)?;
            [FROM_HOST, TO_HOST].into_iter().try_for_each(|it| run(device, it, takes_indices))
        }
    }
}

fn more_parts_than_a_grid_has_rows(device: &Target) -> Result<()> {
    // Tall enough for the concat kernels. On the emulator, so many parts take seconds.
    let is_emulated = device.to_string().starts_with("emulated");
    let (rows, cols) = (32, if is_emulated { 700 } else { 70_000 });
    let values = Vec::from_iter((0..rows * cols).map(|i| i as u32));
    let mut matrix = Matrix::from_slice(device, (rows, cols), &values)?;
    let parts = (0..cols).rev().map(|col| matrix.col(col)).collect::<Result<Vec<_>>>()?;
    let mirrored = crate::concat_cols(&parts)?;
    let expected = Vec::from_iter(values.chunks(cols).flat_map(|row| row.iter().rev().copied()));
    assert_same(&mirrored.to_vec()?, &expected, "joined");

    let (mut rest, mut parts) = (matrix.view_mut(), Vec::new());
    while !rest.is_empty() {
        let part;
        (part, rest) = rest.split_at_col_mut(1)?;
        parts.push(part);
    }
    mirrored.split_cols_into(&mut parts)?;
    assert_same(&matrix.to_vec()?, &expected, "split");
    Ok(())
}

/// Lenient indices give zeros or are skipped. Others are errors that change nothing.
fn bad_indices_are_errors_or_padding(device: &Target) -> Result<()> {
    let (home, size) = (device.stream(), Size { rows: 10, len: 2, cols: 3 });
    let on_device = calls(size, &Form::NEVER_LATE).map(|call| (call, ON_DEVICE));
    let by_kernel = calls(size, &[Form::Slice, Form::Lenient]);
    let over_pcie = by_kernel.chain(calls(LONG_ROWS, &[Form::Slice]));
    let over_pcie = over_pcie.flat_map(|call| [(call, FROM_HOST), (call, TO_HOST)]);
    for (call, memories) in on_device.chain(over_pcie).filter(|(call, _)| takes_indices(call)) {
        let mut case = Case::new(home, call, memories)?;
        for (list, _) in call.specs().iter().enumerate().filter(|(_, spec)| is_indices(spec)) {
            let bad = [-1.0, 12.0, i64::MIN as f64, (1i64 << 32) as f64];
            for &bad in &bad[..if memories == ON_DEVICE { 4 } else { 2 }] {
                let mut indices = case.operands[list].expected();
                indices.values[1] = bad;
                case.operands[list].upload(home, &indices)?;
                case.run_and_check(home)?;
            }
            case.upload(list, home)?;
        }
        case.run_and_check(home)?;
    }
    Ok(())
}

/// With one row in the table, every index is the same.
fn duplicate_indices(device: &Target) -> Result<()> {
    let (len, cols) = if device.is_cuda() { (1000, 300) } else { (300, 70) };
    // Room for so many picks of so long a bag would be a gigabyte.
    let fits =
        |call: &Call| (call.form, call.operation.name) != (Form::Checked, "gather_bags_into");
    let calls = calls(Size { rows: 1, len, cols }, &[Form::Slice, Form::Checked]);
    for call in calls.filter(takes_indices).filter(fits) {
        for memories in [ON_DEVICE, FROM_HOST, TO_HOST] {
            Case::new(device.stream(), call, memories)?.run_and_check(device.stream())?;
        }
    }
    Ok(())
}

fn an_operand_on_another_device(device: &Target) -> Result<()> {
    let (home, other) = (device.stream(), Target::small_tiles(0));
    let names = [device.to_string(), other.to_string()];
    let names = names.each_ref().map(String::as_str);
    for call in calls(SMALL, &Form::ALL) {
        let mut case = Case::new(home, call, ON_DEVICE)?;
        let matrices = case.matrices();
        for &number in matrices.iter().filter(|_| matrices.len() > 1) {
            let foreign = case.new_operand(other.stream(), number)?;
            let native = std::mem::replace(&mut case.operands[number], foreign);
            assert_error(case.run(home).map(|_| (call, number)), &names);
            case.check()?;
            case.operands[number] = native;
        }

        // A snapshot of indices is the one leftover that is not made on the stream that is given.
        if !case.run(home)?.is_empty() && call.form != Form::Snapshot {
            assert_error(case.run(other.stream()).map(|_| call), &names);
        }
        case.check()?;
    }
    Ok(())
}

fn results_too_large_for_any_memory(device: &Target) -> Result<()> {
    let padding = Matrix::from_slice(device, (1, 4), &[-1; 4])?;
    let (padding, bags) = (Lenient::new(&padding)?, Bags::from_slice(device, &[0, 1, 2, 3, 4])?);
    // The elements of the second do not fit in a `usize`.
    for cols in [1 << 50, usize::MAX / 2] {
        let table = Matrix::<f32>::zeros(device, (0, cols))?;
        let cache = CachedTable::new(HostMatrix::<f32>::zeros(device, (0, cols))?);
        let only_a_gap = PackPlan::from_ranges(device, &[0..0, cols..cols])?;
        for (name, result) in [
            ("gather_rows", table.gather_rows(&padding).map(drop)),
            ("gather_cols", table.t().gather_cols(&padding).map(drop)),
            ("gather_rows_scaled", table.gather_rows_scaled::<f16>(&padding, 1.0).map(drop)),
            (
                "gather_rows_pooled",
                table.gather_rows_pooled(&padding, &bags, Pool::sum()).map(drop),
            ),
            ("CachedTable::gather_rows", cache.gather_rows(&padding).map(drop)),
            ("pack", only_a_gap.pack(&[&table; 2]).map(drop)),
            ("pack_scaled", only_a_gap.pack_scaled(&[&table; 2], 1.0).map(drop)),
        ] {
            let error = assert_error(result, &[name]);
            assert!(matches!(error, Error::OutOfMemory { .. } | Error::InvalidLayout { .. }));
        }
    }
    assert_eq!(Matrix::from_slice(device, (1, 1), &[7])?.gather_rows(&[0])?.to_vec()?, [7]);
    Ok(())
}
