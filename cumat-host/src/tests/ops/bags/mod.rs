//! Making bags on the device, and pooling with them.

mod conformance;

use fastrand::Rng;

use super::*;
use crate::tests::support::random_len;

pub const SUITE: Suite = Suite {
    operations: &[
        Operation {
            name: "Bags::set_lengths",
            is_capturable: true,
            operands: |Size { len, .. }| {
                vec![Spec::input(1, len).of(I64).or_checked((1, len), Weights), Spec::output(1, len + 1).of(I64)]
            },
            model: |_, src, dst| set_offsets(&mut dst[0], &sums_of(&whole(&src[0]))),
            run: |src, dst| {
                refilled(src, src.size.len, dst, |bags, _| bags.set_lengths(&src.marked::<i64>(0)))
            },
        },
        Operation {
            name: "Bags::set_offsets",
            is_capturable: true,
            operands: |Size { len, .. }| {
                let offsets = Spec::input(len + 1, 1).of(I64).or_checked((len + 1, 1), Offsets);
                vec![offsets, Spec::output(1, len + 1).of(I64)]
            },
            model: |_, src, dst| set_offsets(&mut dst[0], &raised(&whole(&src[0]))),
            run: |src, dst| {
                refilled(src, src.size.len, dst, |bags, _| bags.set_offsets(&src.marked::<i64>(0)))
            },
        },
    ],
    reach_kernels,
};

/// Has `refill` write `count` bags and the outputs but the last, which gets the offsets.
pub fn refilled(
    src: &Inputs,
    count: usize,
    dst: Outputs,
    refill: impl FnOnce(&mut Bags, Outputs) -> Result<()>,
) -> Result<()> {
    let (offsets, others) = dst.split_last_mut().unwrap();
    src.with(src.made(|home| Bags::uniform(home, count, 0))?, |bags| {
        // A copy to another device would fail only after the other outputs have been written.
        offsets.view_mut::<i64>().cols_mut(..0)?.copy_from(&bags.offsets().cols(..0)?)?;
        refill(bags, others)?;
        offsets.view_mut().copy_from(&bags.offsets())
    })
}

pub fn whole(grid: &Grid) -> Vec<i64> {
    grid.values.iter().map(|&value| value as i64).collect()
}

pub fn set_offsets(grid: &mut Grid, offsets: &[i64]) {
    grid.set_each(|_, col| offsets[col] as f64);
}

/// The offsets of lenient bags that were given these offsets.
pub fn raised(offsets: &[i64]) -> Vec<i64> {
    let mut largest = 0;
    offsets
        .iter()
        .map(|&offset| {
            largest = offset.max(largest);
            largest
        })
        .collect()
}

/// The offsets of lenient bags that were given these lengths.
pub fn sums_of(lengths: &[i64]) -> Vec<i64> {
    let mut offsets = vec![0i64];
    for &length in lengths {
        offsets.push(offsets[offsets.len() - 1].saturating_add(length.max(0)));
    }
    offsets
}

/// The positions of each bag in a list of `len`.
pub fn ranges(offsets: &[i64], len: usize) -> Vec<std::ops::Range<usize>> {
    let cut = |offset: i64| len.min(offset as usize);
    offsets.windows(2).map(|pair| cut(pair[0])..cut(pair[1])).collect()
}

/// Offsets into about `len` positions, and the lenient bags that they give: even or skewed, with runs
/// of empty bags, and often with bad entries or a wrong start or end.
pub fn random_bags(device: &Target, rng: &mut Rng, len: usize) -> Result<(Vec<i64>, Bags)> {
    let (count, end) =
        (random_len(rng, len + 50) - 1, [len, len, len / 2, 2 * len][rng.usize(..4)]);
    let cuts = Vec::from_iter((0..random_len(rng, count)).map(|_| rng.i64(0..=end as i64)));
    let mut offsets = Vec::from_iter((0..=count).map(|_| cuts[rng.usize(..cuts.len())]));
    offsets.sort_unstable();
    if rng.bool() {
        (offsets[count], offsets[0]) = (end as i64, 0);
    }
    if rng.u8(..3) == 0 {
        offsets[rng.usize(..=count)] = [-1, 0, i64::MIN, i64::MAX, end as i64 / 2][rng.usize(..5)];
    }
    Ok((raised(&offsets), lenient_bags(device, &offsets)?))
}

pub fn lenient_bags<I: IntegerIndex>(device: &Target, offsets: &[I]) -> Result<Bags> {
    Bags::from_offsets(&Matrix::from_slice(device, (1, offsets.len()), offsets)?.view().lenient())
}

/// The bags are enough for a look-back, and their positions for two levels of windows.
fn reach_kernels(device: &Target) -> Result<()> {
    // More than one block scans.
    check(&Bags::uniform(device, 5000, 3)?.offsets().to_matrix()?, &|_, bag| 3 * bag)?;
    let (count, length) = (2100, |bag: usize| if bag == 5 { 9000 } else { bag % 2 });
    let bags = Bags::from_lengths(&matrix::<i32>(device, (count, 1), &|row, _| length(row))?)?;
    let one = matrix::<u32>(device, (1, 1), &|_, _| 1)?;
    check(&one.gather_rows_pooled(&[0; 11_000], &bags, Pool::sum())?, &|row, _| length(row))
}
