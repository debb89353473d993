//! Indices and ids that are out of range.

use std::fmt::Debug;

use fastrand::Rng;

use super::{assert_late, row};
use crate::tests::model::case::*;
use crate::tests::model::{Call, Content, Form, Size};
use crate::tests::support::*;
use crate::{IntegerIndex, Matrix, Order, Result};

late_tests!(
    every_operation_names_the_first_bad_entry,
    each_type_is_quoted_and_counted_row_after_row_in_any_layout,
    only_minus_one_is_padding_among_ids,
    entries_are_checked_even_if_nothing_is_written,
);

/// Lists that are short, long for their table, and long for a larger one.
pub fn on_each_path(device: &Target) -> impl Iterator<Item = (Call, Memories)> {
    let sizes = match device.is_cuda() {
        true => [(10, 6, 3), (3000, 6001, 8), (2000, 40_000, 1), (200_000, 40_000, 1)],
        false => [(10, 6, 3), (40, 50, 8), (60, 300, 1), (900, 300, 1)],
    };
    let calls =
        sizes.into_iter().flat_map(|(rows, len, cols)| checked_calls(Size { rows, len, cols }));
    calls.flat_map(|call| {
        let crosses_pcie = call.operation.is_capturable && call.size.cols != 8;
        let count = if crosses_pcie { 3 } else { 1 };
        [ON_DEVICE, FROM_HOST, TO_HOST].into_iter().take(count).map(move |it| (call, it))
    })
}

/// The model asserts the error, and then has the same operands give the lenient result.
fn every_operation_names_the_first_bad_entry(device: &Target) -> Result<()> {
    let (home, rng) = (device.stream(), &mut Rng::with_seed(1));
    for (call, memories) in on_each_path(device) {
        let lists = call.specs().into_iter().enumerate().filter_map(|(number, spec)| {
            let (Content::Indices(limit) | Content::Ids(limit)) = spec.content else { return None };
            Some((number, spec.shape, limit as f64))
        });
        for (list, shape, limit) in lists {
            let mut case = Case::new(home, call, memories)?;
            let order = random_order(rng);
            case.operands[list].select(rng, order, shape)?;
            case.upload(list, home)?;
            let mut entries = case.operands[list].expected();
            let last = entries.values.len() - 1;
            let first = if rng.u8(..4) == 0 { last } else { rng.usize(..last) };
            for position in [last, rng.usize(first..=last), (first + 1).min(last), first] {
                entries.values[position] =
                    [-2.0, limit, i64::MIN as f64, 2f64.powi(32)][rng.usize(..4)];
            }
            case.operands[list].upload(home, &entries)?;
            case.run_and_check(home)?;
            case.call.form = Form::Marked;
            case.run_and_check(home)?;
        }
    }
    device.synchronize()
}

fn each_type_is_quoted_and_counted_row_after_row_in_any_layout(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    in_any_layout(device, rng, [0, i32::MIN, 4])?;
    in_any_layout(device, rng, [0, u32::MAX - 1, 4])?;
    in_any_layout(device, rng, [0, i64::MIN + 0x0123_4567_89ab_cdef, 4])?;
    in_any_layout(device, rng, [0, u64::MAX - 1, 4])
}

/// The second bad entry is the earlier one in a column-major matrix.
fn in_any_layout<I: IntegerIndex + Debug>(
    device: &Target,
    rng: &mut Rng,
    [good, first, second]: [I; 3],
) -> Result<()> {
    let table = Matrix::<f32>::zeros(device, (4, 4))?;
    for shape @ (rows, cols) in [(3, 5), (70, 9), (1, 300), (300, 1)] {
        let (mut entries, position) = (vec![good; rows * cols], rows / 2 * cols + cols * 2 / 3);
        let later =
            if cols > 1 && rows > 1 { position.next_multiple_of(cols) } else { position + 1 };
        (entries[position], entries[later]) = (first, second);
        let (tokens, weights) =
            (Matrix::<f32>::zeros(device, (rows, 4))?, Matrix::zeros(device, shape)?);
        for order in [Order::RowMajor, Order::ColMajor] {
            let placed = Placed::with_values(device, rng, order, shape, Some(&entries))?;
            let (ids, dst) = (placed.view(), Matrix::zeros(device, (cols, rows))?);
            let check = |result: Result<()>, name: &str, what: &str| {
                let index = format!("index {first:?} at position {position}");
                assert_late(
                    device,
                    result,
                    &format!("{name}: {index} is out of range for 4 {what};"),
                );
            };
            check(table.gather_rows(&ids).map(drop), "gather_rows", "rows");
            check(table.gather_cols(&ids).map(drop), "gather_cols", "columns");
            check(tokens.take_along_rows(&ids).map(drop), "take_along_rows", "columns");
            let turned = tokens.take_along_rows_into(&ids, &mut dst.into_transposed());
            check(turned, "take_along_rows_into", "columns");
            check(ids.bincount::<i32>(4).map(drop), "bincount", "bins");
            check(ids.group_by::<i32>(4).map(drop), "group_by", "groups");
            check(tokens.dispatch_rows(&ids, 4).map(drop), "dispatch_rows", "experts");
            check(table.combine_rows(&ids, &weights).map(drop), "combine_rows", "rows to combine");
        }
    }
    Ok(())
}

fn only_minus_one_is_padding_among_ids(device: &Target) -> Result<()> {
    let (ids, tokens) =
        (row(device, &[0, -1, 12])?, Matrix::from_slice(device, (3, 1), &[5, 6, 7])?);
    let message = "dispatch_rows: index 12 at position 2 is out of range for 4 experts; indices must be in \
                   0..4, or be -1 for padding. To drop any others, mark them `lenient`";
    assert_late(device, tokens.dispatch_rows(&ids.t(), 4), message);
    assert_eq!(tokens.dispatch_rows(&ids.t().lenient(), 4)?.0.to_vec()?, [5, 0, 0]);
    assert_eq!(row(device, &[u32::MAX, 1])?.bincount::<i32>(2)?.to_vec()?, [0, 1]);
    // An index has no padding.
    assert_late(device, tokens.gather_rows(&ids), "gather_rows: index -1 at position 1");
    // Many bins are counted by another kernel.
    assert_late(
        device,
        row(device, &[3, -1, -2])?.bincount::<i32>(200_000),
        "bincount: index -2 at position 2",
    );
    Ok(())
}

fn entries_are_checked_even_if_nothing_is_written(device: &Target) -> Result<()> {
    let (ids, no_columns) = (row(device, &[-1, 0, 9])?, Matrix::<f32>::zeros(device, (2, 0))?);
    let weights = Matrix::zeros(device, (1, 3))?;
    assert_late(
        device,
        no_columns.gather_rows(&ids.cols(1..)?),
        "gather_rows: index 9 at position 1",
    );
    assert_late(
        device,
        no_columns.combine_rows(&ids, &weights),
        "combine_rows: index 9 at position 2",
    );
    assert_late(device, ids.bincount::<i32>(0), "bincount: index 0 at position 1");
    assert_late(device, ids.group_by::<i32>(0), "group_by: index 0 at position 1");
    Ok(())
}

gpu_test! {
    /// Every thread has something to report, and all race for one note.
    alone fn on_cuda_the_first_of_2_to_the_26_bad_entries_is_named() {
        const LEN: usize = 1 << 26;
        let device = &Target::cuda()?;
        let (ids, mut table) = (Matrix::<i32>::arange(device, 9..9 + LEN as i32)?, Matrix::zeros(device, (4, 1))?);
        let (mut rows, column) = (Matrix::<f32>::zeros(device, (LEN, 1))?, ids.reshape((LEN, 1))?);
        let check = |name: &str, call: &mut dyn FnMut() -> Result<()>| {
            let start = std::time::Instant::now();
            assert_late(device, call(), &format!("{name}: index 9 at position 0 "));
            println!("{name}: {:?}", start.elapsed());
        };
        check("gather_rows_into", &mut || table.gather_rows_into(&ids, &mut rows));
        check("scatter_rows", &mut || table.scatter_rows(&ids, &rows));
        check("take_along_rows", &mut || rows.take_along_rows(&column).map(drop));
        check("bincount", &mut || ids.bincount::<i32>(4).map(drop));
        check("group_by", &mut || ids.group_by::<i32>(4).map(drop));
        check("combine_rows", &mut || table.combine_rows(&column, &rows).map(drop));
        device.release_unused_memory()
    }
}
