//! Distinct values.

mod conformance;

use super::*;

const UNIQUE: Operation = Operation {
    name: "unique_into",
    is_capturable: true,
    operands: |Size { rows, len, cols }| {
        // There are four weights.
        let keys = Spec::input(rows, cols).holding(Terms).or_checked((rows, cols), Weights);
        let room = Spec::output(1, len).or_roomy(1, 4);
        [keys, room, Spec::output(1, 1), Spec::output(rows, cols), room].map(|it| it.of(I64)).into()
    },
    model: unique,
    run: |src, dst| {
        let [values, count, inverse, counts] = dst else { unreachable!() };
        let (values, count) = (&mut src.room(values), &mut count.view_mut::<i64>());
        src.view::<i64>(0).unique_into(values, count, Some(inverse.view_mut()), Some(counts.view_mut()))
    },
};

pub const SUITE: Suite = Suite {
    operations: &[
        UNIQUE,
        Operation {
            name: "unique",
            is_capturable: false,
            operands: |Size { rows, cols, .. }| vec![Spec::input(rows, cols), Spec::output(rows, cols).of(I64)],
            model: |_, src, dst| dst[0] = inverse(&src[0]),
            run: |src, dst| keep(src.floats(0).unique::<i64>().map(|it| it.inverse), dst),
        },
    ],
    reach_kernels,
};

fn distinct(keys: &Grid) -> Vec<f64> {
    let mut values = keys.values.clone();
    values.sort_by(f64::total_cmp);
    values.dedup();
    values
}

fn inverse(keys: &Grid) -> Grid {
    let values = distinct(keys);
    let position = |key| values.partition_point(|&value| value < key) as f64;
    Grid { values: keys.values.iter().copied().map(position).collect(), ..*keys }
}

fn unique(_: Size, src: &[Grid], dst: &mut [Grid]) {
    let values = distinct(&src[0]);
    let count = |value: &f64| src[0].values.iter().filter(|&key| key == value).count() as f64;
    dst[0].set_each(|_, col| values.get(col).map_or(-1.0, |&value| value));
    dst[1].set_each(|_, _| values.len() as f64);
    dst[2] = inverse(&src[0]);
    dst[3].set_each(|_, col| values.get(col).map_or(0.0, count));
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): bf16, u32, u64);
    Ok(())
}

fn reach<T: Number + Sortable>(device: &Target) -> Result<()> {
    let found = matrix::<T>(device, (3, 10), &|_, col| 9 - col)?.unique::<u32>()?;
    check(&found.values, &|_, col| col)?;
    check(&found.inverse, &|_, col| 9 - col)?;
    check(&found.counts, &|_, _| 3)
}
