//! A host table with its hot rows on the device.

mod conformance;

use super::gather::GATHER;
use super::sums::{POOL, bags};
use super::*;

pub const SUITE: Suite = Suite {
 operations: &[
    Operation {
        name: "CachedTable::gather_rows_into", is_capturable: true,
        run: |src, dst| {
            let dst = &mut dst[0].view_mut();
            src.with(cache(src)?, |cache| cache.gather_rows_into(&*src.indices(1)?, dst))
        },
        ..GATHER
    },
    Operation {
        name: "CachedTable::gather_rows", is_capturable: false,
        run: |src, dst| src.with(cache(src)?, |it| keep(it.gather_rows(&*src.indices(1)?), dst)),
        ..GATHER
    },
    Operation {
        name: "CachedTable::gather_rows_pooled_into",
        run: |src, dst| {
            let (pool, dst) = (Pool::sum().weighted(src.floats(2)), &mut dst[0].view_mut::<f32>());
            src.with((cache(src)?, bags(src)?), |(cache, bags)| cache.gather_rows_pooled_into(&*src.indices(1)?, bags, pool, dst))
        },
        ..POOL
    },
    Operation {
        name: "CachedTable::scatter_add_rows",
        is_capturable: false,
        operands: |Size { rows, len, cols }| {
            let [table, terms] = [rows, len].map(|rows| Spec::input(rows, cols).holding(Terms));
            vec![table, Spec::indices(len, rows), terms, Spec::output(rows, cols)]
        },
        model: |size, src, dst| {
            dst[0].set_each(|row, col| src[0][(row, col)]);
            super::sums::scatter_add(size, &[src[2].clone(), src[1].clone()], dst);
        },
        run: |src, dst| {
            src.with(cache(src)?, |cache| {
                cache.scatter_add_rows(&*src.indices(1)?, &src.floats(2), SCALE)?;
                keep(cache.gather_rows(&Vec::from_iter(0..src.size.rows)), dst)
            })
        },
    },
],
 reach_kernels: |_| Ok(()),
};

pub fn host_copy(src: &Inputs) -> Result<HostMatrix<f32>> {
    let mut table = HostMatrix::zeros(src.home, src.floats(0).shape())?;
    table.copy_from(&src.floats(0)).map(|()| table)
}

fn cache(src: &Inputs) -> Result<CachedTable<f32>> {
    let mut cache = CachedTable::new(host_copy(src)?);
    cache.set_hot_rows(&Vec::from_iter((0..src.size.rows).step_by(2))).map(|()| cache)
}

