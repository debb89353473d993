//! Grouping positions by their keys.

mod conformance;

use super::bags::{refilled, set_offsets, whole};
use super::*;

pub const SUITE: Suite = Suite {
    operations: &[Operation {
        name: "group_by_into",
        is_capturable: true,
        operands: |Size { rows, len, .. }| {
            let (keys, order) = (Spec::ids(len, 2, rows), Spec::output(1, 2 * len));
            [keys, order, Spec::output(len, 2), Spec::output(1, rows + 1)]
                .map(|it| it.of(I64))
                .into()
        },
        model: |size, src, dst| {
            let [order, inverse, offsets] = grouped(&whole(&src[0]), size.rows);
            dst[0].set_each(|_, col| order[col] as f64);
            dst[1].set_each(|row, col| inverse[2 * row + col] as f64);
            set_offsets(&mut dst[2], &offsets);
        },
        run: |src, dst| {
            refilled(src, src.size.rows, dst, |bags, dst| {
                let [order, inverse] = dst else { unreachable!() };
                let (order, inverse) = (&mut order.view_mut(), &mut inverse.view_mut());
                src.marked::<i64>(0).group_by_into::<i64>(order, inverse, bags)
            })
        },
    }],
    reach_kernels,
};

/// The order, its inverse and the offsets.
pub fn grouped(keys: &[i64], n: usize) -> [Vec<i64>; 3] {
    let mut order = Vec::from_iter((0..keys.len()).filter(|&at| (0..n as i64).contains(&keys[at])));
    order.sort_by_key(|&position| keys[position]);
    let mut inverse = vec![-1; keys.len()];
    order.iter().enumerate().for_each(|(place, &position)| inverse[position] = place as i64);
    let offsets =
        (0..=n as i64).map(|key| order.partition_point(|&at| keys[at] < key) as i64).collect();
    let order = (0..keys.len()).map(|place| order.get(place).map_or(-1, |&it| it as i64));
    [order.collect(), inverse, offsets]
}

/// Keys in host memory are sorted, however few they are.
fn reach_kernels(device: &Target) -> Result<()> {
    let keys = values::<i32>((ROWS, 1), &|row, _| ROWS - 1 - row);
    let on_device = Matrix::from_slice(device, (ROWS, 1), &keys)?;
    let on_host = HostMatrix::from_vec(device, (ROWS, 1), keys)?;
    for keys in [on_device.view(), on_host.view()] {
        check(&keys.group_by::<i64>(ROWS)?.order, &|_, col| ROWS - 1 - col)?;
    }
    Ok(())
}
