//! Sorts and selections within bags.

mod conformance;
mod plan;

use super::sums::bag_offsets;
use super::*;

const FILL: f32 = -7.0;
const K: usize = 3;

/// Long bags, even where tests ask for a short list.
fn list_size(Size { rows, len, cols }: Size) -> Size {
    Size { rows: rows.min(5), len: len * cols, cols: 1 }
}

fn with_bags(src: &Inputs, work: impl FnOnce(&Bags) -> Result<()>) -> Result<()> {
    src.with(src.bags(&bag_offsets(list_size(src.size)))?, |bags| work(bags))
}

const SORT: Operation = Operation {
    name: "sort_bags_into",
    is_capturable: true,
    operands: |size| {
        vec![Spec::input(list_size(size).len, 1), Spec::output(list_size(size).len, 1)]
    },
    model: |size, src, dst| {
        let order = descending_bags(size, &src[0]).concat();
        set_results(&src[0], dst, |row, _| Some(order[row]));
    },
    run: |src, dst| {
        with_bags(src, |bags| {
            src.floats(0).sort_bags_into(bags, Direction::Descending, &mut dst[0].view_mut())
        })
    },
};

pub const SUITE: Suite = Suite {
    operations: &[
        SORT,
        Operation {
            name: "sort_bags",
            is_capturable: false,
            run: |src, dst| {
                with_bags(src, |bags| {
                    keep(src.floats(0).sort_bags(bags, Direction::Descending), dst)
                })
            },
            ..SORT
        },
        Operation {
            name: "argsort_bags_into",
            operands: |size| with_positions((SORT.operands)(size)),
            run: |src, dst| {
                let [values, positions] = dst else { unreachable!() };
                let (values, positions) =
                    (&mut values.view_mut(), &mut positions.view_mut::<i64>());
                with_bags(src, |bags| {
                    src.floats(0).argsort_bags_into(bags, Direction::Descending, values, positions)
                })
            },
            ..SORT
        },
        Operation {
            name: "top_k_bags_into",
            is_capturable: true,
            operands: |size| {
                let Size { rows, len, .. } = list_size(size);
                with_positions(vec![Spec::input(1, len), Spec::output(rows + 1, K)])
            },
            model: |size, src, dst| {
                let bags = descending_bags(size, &src[0]);
                set_results(&src[0], dst, |row, col| bags[row].get(col).copied());
            },
            run: |src, dst| {
                let [values, positions] = dst else { unreachable!() };
                let (values, positions) =
                    (&mut values.view_mut(), &mut positions.view_mut::<i64>());
                with_bags(src, |bags| {
                    src.floats(0).top_k_bags_into(
                        bags,
                        Direction::Descending,
                        FILL,
                        values,
                        positions,
                    )
                })
            },
        },
    ],
    reach_kernels,
};

fn with_positions(mut specs: Vec<Spec>) -> Vec<Spec> {
    specs.push(specs[1].of(I64));
    specs
}

/// Each bag's positions, in order.
fn descending_bags(size: Size, keys: &Grid) -> Vec<Vec<usize>> {
    let sorted = |bag: &[usize]| {
        let mut order = Vec::from_iter(bag[0]..bag[1]);
        order.sort_by(|&a, &b| keys.values[b].partial_cmp(&keys.values[a]).unwrap());
        order
    };
    bag_offsets(list_size(size)).windows(2).map(sorted).collect()
}

/// Sets the values, and any positions.
fn set_results(keys: &Grid, dst: &mut [Grid], from: impl Fn(usize, usize) -> Option<usize>) {
    dst[0].set_each(|row, col| from(row, col).map_or(FILL.into(), |it| keys.values[it]));
    if let Some(positions) = dst.get_mut(1) {
        positions.set_each(|row, col| from(row, col).map_or(-1.0, |it| it as f64));
    }
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): bf16, u32, u64);
    let (bytes, bags) =
        (Matrix::from_slice(device, (1, 3), &[2u8, 1, 0])?, Bags::uniform(device, 1, 3)?);
    check(&bytes.top_k_bags::<u32>(&bags, 3, Direction::Ascending, 0)?.positions, &|_, col| 2 - col)
}

/// A short bag, a long one, and a tiny one.
fn reach<T: Number + Sortable>(device: &Target) -> Result<()> {
    let offsets = [0, 300, 8500, 8520];
    let keys = matrix::<T>(device, (1, offsets[3]), &|_, col| 9 - col % 10)?;
    let bags = Bags::from_slice(device, &offsets)?;
    let long = keys.sort_bags(&bags, Direction::Ascending)?;
    check(&long.cols(300..8500)?.to_matrix()?, &|_, col| col / 820)?;
    let best = keys.top_k_bags::<u32>(
        &bags,
        2,
        Direction::Ascending,
        T::zeroed(),
    )?;
    check(&best.positions, &|bag, col| offsets[bag] + 9 + 10 * col)
}
