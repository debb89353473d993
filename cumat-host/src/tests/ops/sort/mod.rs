//! Sorting rows.

mod conformance;
mod list;
mod plan;

use super::*;

const SORT: Operation = Operation {
    name: "sort_into",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| vec![Spec::input(rows, cols), Spec::output(rows, cols)],
    model: sort_descending,
    run: |src, dst| src.floats(0).sort_into(Direction::Descending, &mut dst[0].view_mut()),
};

const ARGSORT: Operation = Operation {
    name: "argsort_into",
    // Long rows, even where tests ask for a small table.
    operands: |Size { rows, len, cols }| {
        let (rows, cols) = (len.min(3), rows * cols);
        vec![Spec::input(rows, cols), Spec::output(rows, cols), Spec::output(rows, cols).of(I64)]
    },
    run: |src, dst| {
        let [values, positions] = dst else { unreachable!() };
        let (values, positions) = (&mut values.view_mut(), &mut positions.view_mut::<i64>());
        src.floats(0).argsort_into(Direction::Descending, values, positions)
    },
    ..SORT
};

pub const SUITE: Suite = Suite {
    operations: &[
        SORT,
        Operation {
            name: "sort",
            is_capturable: false,
            run: |src, dst| keep(src.floats(0).sort(Direction::Descending), dst),
            ..SORT
        },
        ARGSORT,
        Operation {
            name: "argsort",
            is_capturable: false,
            operands: |size| changing(SORT, size, 1, |spec| spec.of(I64)),
            model: |size, src, dst| {
                let mut both = [dst[0].clone(), dst[0].clone()];
                sort_descending(size, src, &mut both);
                [_, dst[0]] = both;
            },
            run: |src, dst| keep(src.floats(0).argsort::<i64>(Direction::Descending).map(|it| it.1), dst),
        },
    ],
    reach_kernels,
};

fn sort_descending(_: Size, src: &[Grid], dst: &mut [Grid]) {
    for row in 0..if src[0].cols == 0 { 0 } else { src[0].rows } {
        let mut pairs = Vec::from_iter(src[0].row(row).iter().zip(0..));
        pairs.sort_by(|a, b| b.0.partial_cmp(a.0).unwrap());
        for (col, (&value, position)) in pairs.into_iter().enumerate() {
            for (dst, result) in dst.iter_mut().zip([value, position.into()]) {
                dst[(row, col)] = result;
            }
        }
    }
}

/// A length for each kind of sort.
pub const LENGTHS: [usize; 3] = [20, 300, 8300];

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): bf16, u32, u64);
    // A long list of 64-bit indices is narrowed on its way.
    let (len, mut table) = (LENGTHS[2], crate::HostMatrix::zeros(device, (10, 1))?);
    let indices = matrix::<i64>(device, (1, len), &|_, col| col % 10)?;
    table.scatter_rows(&Lenient::new(&indices)?, &matrix::<u32>(device, (len, 1), &|row, _| row)?)?;
    check(&table.to_matrix()?, &|row, _| len - 10 + row)
}

/// With real sizes, a row would need millions of keys to be sorted by its high bytes first.
pub fn reach_with_small_tiles(device: &Target) -> Result<()> {
    each!(reach_runs(device): u32, u64);
    Ok(())
}

/// The zeros overfill a bucket.
fn reach_runs<T: Number + Sortable>(device: &Target) -> Result<()> {
    let key = |rank: usize| rank.saturating_sub(300) * 40_503;
    let keys = matrix::<T>(device, (1, 3001), &|_, col| key(col * 1234 % 3001))?;
    check(&keys.argsort::<i64>(Direction::Ascending)?.0, &|_, col| key(col))
}

fn reach<T: Number + Sortable>(device: &Target) -> Result<()> {
    for len in LENGTHS {
        let keys = matrix::<T>(device, (1, len), &|_, col| col % 10)?;
        let (values, positions) = keys.argsort::<u32>(Direction::Ascending)?;
        check(&positions, &|_, col| col % (len / 10) * 10 + col / (len / 10))?;
        for values in [values, keys.sort(Direction::Ascending)?] {
            check(&values, &|_, col| col / (len / 10))?;
        }
    }
    Ok(())
}
