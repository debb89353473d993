//! The positions that are not zero.

mod conformance;
mod plan;

use super::*;

const NONZERO: Operation = Operation {
    name: "nonzero_into",
    is_capturable: true,
    operands: |Size { rows, len, .. }| {
        let mask = Spec::input(1, len).holding(Weights).or_checked((1, len), Mask);
        let positions = Spec::output(rows, 1).or_roomy(len.saturating_sub(1), 1);
        vec![mask, positions.of(I64), Spec::output(1, 1).of(I64)]
    },
    model: nonzero,
    run: |src, dst| {
        let [positions, count] = dst else { unreachable!() };
        src.floats(0).nonzero_into::<i64>(&mut src.room(positions), &mut count.view_mut())
    },
};

pub const SUITE: Suite = Suite {
    operations: &[
        NONZERO,
        Operation {
            name: "nonzero",
            is_capturable: false,
            operands: |Size { len, .. }| {
                vec![Spec::input(1, len).holding(Weights), Spec::output(1, len).of(I64)]
            },
            model: |_, src, dst| {
                dst[0].values.iter_mut().zip(set_places(&src[0])).for_each(|(to, at)| *to = at);
            },
            run: |src, dst| {
                let positions = src.floats(0).nonzero::<i64>()?;
                dst[0].view_mut().cols_mut(..positions.len())?.copy_from(&positions)
            },
        },
    ],
    reach_kernels,
};

fn set_places(mask: &Grid) -> impl Iterator<Item = f64> {
    (0..mask.cols).filter(|&col| mask[(0, col)] != 0.0).map(|col| col as f64)
}

fn nonzero(_: Size, src: &[Grid], dst: &mut [Grid]) {
    let mut places = set_places(&src[0]);
    dst[0].set_each(|_, _| places.next().unwrap_or(-1.0));
    dst[1].set_each(|_, _| set_places(&src[0]).count() as f64);
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): u8, f16, f32, u64);
    Ok(())
}

/// Two tiles, so that one looks back.
fn reach<T: Number + MaskElement>(device: &Target) -> Result<()> {
    let odd_places = matrix::<T>(device, (1, 17_000), &|_, col| col % 2)?.nonzero::<i32>()?;
    assert_eq!(odd_places.len(), 8_500);
    check(&odd_places, &|_, col| 2 * col + 1)
}
