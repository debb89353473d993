//! A host table with its hot rows on the device.


use super::gather::GATHER;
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

