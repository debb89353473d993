//! Bag ids, gathers of bags, and padding.

mod conformance;
mod plan;

use std::ops::Range;

use super::bags::{ranges, refilled, set_offsets, sums_of, whole};
use super::*;

const FILL: f32 = -7.0;

/// The rows that a bag is padded to, if it may be cut.
const WIDTH: usize = 2;

/// The rows of a padded matrix, which has room for every bag if that is checked.
fn padded_rows(spec: Spec, Size { rows, len, cols }: Size) -> Spec {
    spec.or_roomy((rows + 1) * longest(rows, len), cols)
}

const PAD: Operation = Operation {
    name: "pad_bags_into",
    is_capturable: true,
    operands: |size @ Size { rows, len, cols }| {
        vec![Spec::input(len, cols), padded_rows(Spec::output((rows + 1) * WIDTH, cols), size)]
    },
    model: |Size { rows, len, .. }, src, dst| {
        let width = dst[0].rows / (rows + 1);
        copy_rows(&src[0], &padded(&ranges(&offsets(rows, len), len), width), &mut dst[0]);
    },
    run: |src, dst| {
        with_bags(src, |bags| src.marked(0).pad_bags_into(bags, FILL, &mut dst[0].view_mut()))
    },
};

pub const SUITE: Suite = Suite {
    operations: &[
        PAD,
        Operation {
            name: "unpad_bags_into",
            is_capturable: true,
            operands: |size @ Size { rows, len, cols }| {
                vec![padded_rows(Spec::input((rows + 1) * WIDTH, cols), size), Spec::output(len, cols)]
            },
            model: |Size { rows, len, .. }, src, dst| {
                let width = src[0].rows / (rows + 1);
                copy_rows(&src[0], &unpadded(&offsets(rows, len), width, len), &mut dst[0]);
            },
            run: |src, dst| {
                with_bags(src, |bags| {
                    src.marked(0).unpad_bags_into(bags, FILL, &mut dst[0].view_mut())
                })
            },
        },
        Operation {
            name: "gather_bags_into",
            is_capturable: true,
            operands: |Size { rows, len, cols }| {
                let (values, picks) = (Spec::input(len, cols), Spec::indices(len, rows + 1));
                let room = Spec::output(len, cols).or_roomy(len * longest(rows, len), cols);
                vec![values, picks, room, Spec::output(1, len + 1).of(I64)]
            },
            model: |Size { rows, len, .. }, src, dst| {
                let (from, offsets) =
                    picked(&ranges(&offsets(rows, len), len), &whole(&src[1]), dst[0].rows);
                copy_rows(&src[0], &from, &mut dst[0]);
                set_offsets(&mut dst[1], &offsets);
            },
            run: |src, dst| {
                refilled(src, src.size.len, dst, |picked, dst| {
                    let (picks, dst) = (src.indices(1)?, &mut src.room(dst[0]));
                    with_bags(src, |bags| {
                        src.floats(0).gather_bags_into(bags, &*picks, FILL, dst, picked)
                    })
                })
            },
        },
        Operation {
            name: "Bags::bag_ids_into",
            is_capturable: true,
            operands: |size| vec![Spec::output(size.len + 1, 1).of(I64).or_roomy(size.len + 1, 1)],
            model: |Size { rows, len, .. }, _, dst| {
                let ids = ids(&offsets(rows, len), len + 1);
                dst[0].set_each(|row, _| ids[row].map_or(-1.0, |id| id as f64));
            },
            run: |src, dst| with_bags(src, |bags| bags.bag_ids_into(&mut dst[0].view_mut::<i64>())),
        },
    ],
    reach_kernels,
};

/// The offsets of `rows + 1` bags over `len` positions, which grow longer.
fn offsets(rows: usize, len: usize) -> Vec<i64> {
    super::sums::bag_offsets(Size { rows, len, cols: 0 }).into_iter().map(|it| it as i64).collect()
}

fn longest(rows: usize, len: usize) -> usize {
    ranges(&offsets(rows, len), len).iter().map(Range::len).max().unwrap_or(0)
}

fn with_bags(src: &Inputs, work: impl FnOnce(&Bags) -> Result<()>) -> Result<()> {
    src.with(super::sums::bags(src)?, |bags| work(bags))
}

/// The source of each row of a result, if it has one.
type Sources = Vec<Option<usize>>;

fn copy_rows(src: &Grid, from: &Sources, dst: &mut Grid) {
    dst.set_each(|row, col| from[row].map_or(FILL.into(), |row| src[(row, col)]));
}

fn ids(offsets: &[i64], len: usize) -> Sources {
    let mut ids = vec![None; len];
    ranges(offsets, len).into_iter().enumerate().for_each(|(id, bag)| ids[bag].fill(Some(id)));
    ids
}

fn padded(bags: &[Range<usize>], width: usize) -> Sources {
    bags.iter().flat_map(|bag| (0..width).map(|place| bag.clone().nth(place))).collect()
}

fn unpadded(offsets: &[i64], width: usize, len: usize) -> Sources {
    let mut from = vec![None; len];
    for (id, bag) in ranges(offsets, len).into_iter().enumerate() {
        bag.zip(0..width).for_each(|(position, place)| from[position] = Some(id * width + place));
    }
    from
}

/// The first `room` rows, and the offsets of all.
fn picked(bags: &[Range<usize>], picks: &[i64], room: usize) -> (Sources, Vec<i64>) {
    let picked = picks.iter().map(|&pick| bags.get(pick as usize).cloned().unwrap_or_default());
    let rows = picked.clone().flatten().map(Some).chain(std::iter::repeat(None));
    (rows.take(room).collect(), sums_of(&Vec::from_iter(picked.map(|bag| bag.len() as i64))))
}

fn reach_kernels(device: &Target) -> Result<()> {
    let (values, bags) =
        (matrix::<u32>(device, (3 * ROWS, 2), &pattern)?, Bags::uniform(device, ROWS, 3)?);
    check(&values.pad_bags(&bags, 4, 9)?.unpad_bags(&bags, 0)?, &pattern)?;
    let (gathered, _) = values.gather_bags(&bags, &reversal(device)?)?;
    check(&gathered, &|row, col| pattern((ROWS - 1 - row / 3) * 3 + row % 3, col))
}
