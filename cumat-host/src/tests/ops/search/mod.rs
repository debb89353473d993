//! Searching sorted rows.

mod conformance;

use super::*;

const SEARCH: Operation = Operation {
    name: "search_sorted_into", is_capturable: true,
    operands: |Size { rows, len, cols }| {
        let sorted = Spec::input(rows, cols).holding(Sorted);
        vec![sorted, Spec::input(rows, len), Spec::output(rows, len).of(I64)]
    },
    model: search_left,
    run: |src, dst| {
        src.floats(0).search_sorted_into(&src.floats(1), Side::Left, &mut dst[0].view_mut())
    },
};

pub const SUITE: Suite = Suite {
 operations: &[
    SEARCH,
    Operation {
        name: "search_sorted", is_capturable: false,
        run: |src, dst| keep(src.floats(0).search_sorted(&src.floats(1), Side::Left), dst),
        ..SEARCH
    },
],
 reach_kernels,
};

fn search_left(_: Size, src: &[Grid], dst: &mut [Grid]) {
    dst[0].set_each(|row, col| {
        src[0].row(row).iter().filter(|&&key| key < src[1][(row, col)]).count() as f64
    });
}

/// Few queries get a warp each, and many a thread.
pub const QUERIES: [usize; 2] = [5, 1500];

fn reach_kernels(device: &Target) -> Result<()> {
each!(reach(device): i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, f16, bf16);
Ok(())
}

fn reach<T: Number + Searchable>(device: &Target) -> Result<()> {
    let evens = matrix::<T>(device, (2, 60), &|_, col| 2 * col)?;
    for queries in QUERIES {
        let values = matrix::<T>(device, (2, queries), &|row, col| (row + 7 * col) % 120)?;
        let positions = evens.search_sorted(&values, Side::Right)?;
        check(&positions, &|row, col| (row + 7 * col) % 120 / 2 + 1)?;
    }
    Ok(())
}

