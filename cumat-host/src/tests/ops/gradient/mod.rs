//! Gradients of lookups: added to a table, and summed by key.

mod conformance;
mod rounding;

use super::random::{states, take_states};
use super::sums::{bag_offsets, bags};
use super::*;

const ADD: Operation = Operation {
    name: "add_gradient",
    is_capturable: true,
    operands: |Size { rows, len, cols }| {
        let (of_bags, weights) = (Spec::input(rows + 1, cols).holding(Terms), Spec::input(1, len).holding(Weights));
        vec![of_bags, Spec::indices(len, rows), weights, Spec::output(rows, cols).holding(Terms)]
    },
    model: |size, src, dst| {
        for (row, terms) in totals(size, src) {
            (0..size.cols).for_each(|col| dst[0][(row, col)] += f64::from(SCALE) * terms[col]);
        }
    },
    run: |src, dst| {
        src.with(bags(src)?, |bags| {
            dst[0].view_mut::<f32>().add_gradient(&*src.indices(1)?, gradient(src, bags), SCALE)
        })
    },
};

pub const SUITE: Suite = Suite {
    operations: &[
        ADD,
        Operation {
            operands: |Size { rows, len, cols }| {
                let (terms, sums) = (Spec::input(len, cols).of(Bf16), Spec::output(rows, cols));
                vec![terms.holding(Terms), Spec::indices(len, rows), sums.holding(Terms)]
            },
            model: super::sums::scatter_add,
            run: |src, dst| {
                let gradient = Gradient::of_gather(src.view::<bf16>(0));
                dst[0].view_mut::<f32>().add_gradient(&*src.indices(1)?, gradient, SCALE)
            },
            ..ADD
        },
        // So few terms have sums that a `bf16` holds exactly.
        Operation {
            operands: |Size { rows, len, cols }| {
                let len = len.min(64);
                let (terms, sums) = (Spec::input(len, cols).of(Bf16), Spec::output(rows, cols).of(Bf16));
                vec![terms.holding(Signs), Spec::indices(len, rows), sums.holding(Terms), states(1)]
            },
            model: |size, src, dst| {
                take_states(&mut dst[1], size.rows * size.len * size.cols);
                super::sums::scatter_add(size, src, dst);
            },
            run: |src, dst| {
                let [table, state] = dst else { unreachable!() };
                let (gradient, state) = (Gradient::of_gather(src.view::<bf16>(0)), &mut state.view_mut());
                table.view_mut::<bf16>().add_gradient(&*src.indices(1)?, gradient.rounded_stochastically(state), SCALE)
            },
            ..ADD
        },
        Operation {
            name: "sum_by_key_into",
            is_capturable: true,
            operands: |size @ Size { rows, len, cols }| {
                let sums = Spec::output(len / 2, cols).or_roomy(len.min(rows), cols);
                let keys = Spec::output(1, len / 2).or_roomy(1, len.min(rows)).of(I64);
                [&(ADD.operands)(size)[..3], &[sums, keys, Spec::output(1, 1).of(I64)]].concat()
            },
            model: |size, src, dst| {
                let totals = Vec::from_iter(totals(size, src));
                for (place, (_, terms)) in totals.iter().enumerate().take(dst[0].rows) {
                    (0..size.cols).for_each(|col| dst[0][(place, col)] = terms[col]);
                }
                dst[1].set_each(|_, place| totals.get(place).map_or(-1.0, |it| it.0 as f64));
                dst[2].set_each(|_, _| totals.len() as f64);
            },
            run: |src, dst| {
                let [sums, keys, count] = dst else { unreachable!() };
                let (keys, sums) = (&mut src.room::<i64>(keys), &mut sums.view_mut::<f32>());
                src.with(bags(src)?, |bags| {
                    gradient(src, bags).sum_by_key_into(&*src.indices(1)?, src.size.rows, keys, sums, &mut count.view_mut())
                })
            },
        },
        Operation {
            name: "sum_by_key",
            is_capturable: false,
            // The totals go back to their rows.
            model: |size, src, dst| {
                for (row, terms) in totals(size, src) {
                    (0..size.cols).for_each(|col| dst[0][(row, col)] = terms[col]);
                }
            },
            run: |src, dst| {
                let found = src.with(bags(src)?, |bags| {
                    gradient(src, bags).sum_by_key::<i64, f32>(&*src.indices(1)?, src.size.rows)
                })?;
                dst[0].view_mut().scatter_rows(&Lenient::new(&found.keys)?, &found.sums)
            },
            ..ADD
        },
    ],
    reach_kernels,
};

fn gradient<'a>(src: &Inputs<'a>, bags: &'a Bags) -> Gradient<'a, f32> {
    Gradient::of_pooled(src.floats(0), bags, Pool::sum().weighted(src.floats(2)))
}

fn totals(size: Size, src: &[Grid]) -> std::collections::BTreeMap<usize, Vec<f64>> {
    let mut totals = std::collections::BTreeMap::new();
    for (bag, ends) in bag_offsets(size).windows(2).enumerate() {
        for position in ends[0]..ends[1] {
            let index = src[1].values[position];
            if (0.0..size.rows as f64).contains(&index) {
                let total = totals.entry(index as usize).or_insert(vec![0.0; size.cols]);
                (0..size.cols).for_each(|col| total[col] += src[2].values[position] * src[0][(bag, col)]);
            }
        }
    }
    totals
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): u32 => u32, u64 => u64, f32 => f32, f64 => f64, f16 => f32, bf16 => f32);
    let (rows, mut table) = (matrix::<bf16>(device, (2, 9), &pattern)?, Matrix::<bf16>::zeros(device, (2, 9))?);
    table.add_gradient(&[0, 1], Gradient::of_gather(&rows).rounded_stochastically(&mut Matrix::zeros(device, (1, 2))?), 1.0)?;
    check(&table, &pattern)
}

/// Two rows are each in one bag 150 times.
fn reach<T: Number + Summable + Summable<U>, U: Number>(device: &Target) -> Result<()> {
    let (indices, bags) = (Vec::from_iter((0..300).map(|at| at / 150)), Bags::uniform(device, 2, 150)?);
    for cols in [9, 8] {
        let rows = matrix::<T>(device, (2, cols), &pattern)?;
        let found = Gradient::of_pooled(&rows, &bags, Pool::sum()).sum_by_key::<i32, U>(&indices, 2)?;
        check(&found.sums, &|row, col| 150 * pattern(row, col))?;
        check(&rows.gather_rows_pooled_as::<U>(&indices, &bags, Pool::sum())?, &|row, col| 150 * pattern(row, col))?;
    }
    Ok(())
}
