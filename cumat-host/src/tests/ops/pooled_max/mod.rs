//! Pooled maxima, and their gradient.

mod conformance;

use super::sums::{bag_offsets, bags};
use super::*;

const MAX: Operation = Operation {
    name: "gather_rows_max_into",
    is_capturable: true,
    operands: |Size { rows, len, cols }| {
        let values = Spec::output(rows + 1, cols);
        vec![Spec::input(rows, cols).holding(Terms), Spec::indices(len, rows), values, values.of(I64)]
    },
    model: maxima,
    run: |src, dst| {
        let [values, positions] = dst else { unreachable!() };
        let (values, positions) = (&mut values.view_mut(), &mut positions.view_mut::<i64>());
        src.with(bags(src)?, |bags| src.floats(0).gather_rows_max_into(&*src.indices(1)?, bags, values, positions))
    },
};

pub const SUITE: Suite = Suite {
    operations: &[
        MAX,
        Operation {
            name: "gather_rows_max",
            is_capturable: false,
            operands: |size| (MAX.operands)(size)[..3].to_vec(),
            model: |size, src, dst| {
                let mut both = [dst[0].clone(), dst[0].clone()];
                maxima(size, src, &mut both);
                dst.swap_with_slice(&mut both[..1]);
            },
            run: |src, dst| {
                let max = src.with(bags(src)?, |bags| src.floats(0).gather_rows_max::<i64>(&*src.indices(1)?, bags));
                keep(max.map(|it| it.values), dst)
            },
        },
        // With one bag, any position is in it.
        Operation {
            name: "add_gradient",
            is_capturable: true,
            operands: |Size { rows, len, cols }| {
                let (of_bag, winners) = (Spec::input(1, cols).holding(Terms), Spec::input(1, cols).of(I64).holding(Positions(len)));
                vec![of_bag, Spec::indices(len, rows), winners, Spec::output(rows, cols).holding(Terms)]
            },
            model: |size, src, dst| {
                for col in (0..size.cols).filter(|&col| src[2].values[col] >= 0.0) {
                    let Some(row) = dst[0].find_row(src[1].values[src[2].values[col] as usize]) else { continue };
                    dst[0][(row, col)] += f64::from(SCALE) * src[0].values[col];
                }
            },
            run: |src, dst| {
                src.with(src.bags(&[0, src.size.len])?, |bags| {
                    let gradient = Gradient::of_max(src.floats(0), bags, src.view::<i64>(2));
                    dst[0].view_mut::<f32>().add_gradient(&*src.indices(1)?, gradient, SCALE)
                })
            },
        },
    ],
    reach_kernels,
};

fn maxima(size: Size, src: &[Grid], dst: &mut [Grid]) {
    for (bag, ends) in bag_offsets(size).windows(2).enumerate() {
        for col in 0..size.cols {
            let item = |at: usize| Some((src[0][(src[0].find_row(src[1].values[at])?, col)], at as f64));
            let first_largest = (ends[0]..ends[1]).filter_map(item).reduce(|best, it| if it.0 > best.0 { it } else { best });
            (dst[0][(bag, col)], dst[1][(bag, col)]) = first_largest.unwrap_or((0.0, -1.0));
        }
    }
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): u32, u64);
    each!(reach_gradient(device): f32, f64, f16, bf16);
    Ok(())
}

/// The last bag has several spans.
fn reach<T: Number + Summable>(device: &Target) -> Result<()> {
    let (indices, offsets) = (Vec::from_iter((0..300).map(|at| at % 7)), [0, 3, 300]);
    let (table, bags) = (matrix::<T>(device, (7, 9), &pattern)?, Bags::from_slice(device, &offsets)?);
    let largest = |bag: usize, col| (offsets[bag]..offsets[bag + 1]).map(|at| pattern(at % 7, col)).max().unwrap();
    check(&table.gather_rows_pooled(&indices, &bags, Pool::max())?, &largest)
}

fn reach_gradient<T: Number + Summable + crate::Real>(device: &Target) -> Result<()> {
    reach::<T>(device)?;
    let (indices, bags) = ([vec![0; 150], vec![1; 150]].concat(), Bags::uniform(device, 2, 150)?);
    let rows = matrix::<T>(device, (2, 9), &pattern)?;
    let positions = rows.gather_rows_max::<u32>(&indices, &bags)?.positions;
    check(&Gradient::of_max(&rows, &bags, &positions).sum_by_key::<i32, T>(&indices, 2)?.sums, &pattern)
}
