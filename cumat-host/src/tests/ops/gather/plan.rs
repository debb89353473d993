use cumat_kernels::copy::Transfer;
use cumat_kernels::copy::gather::GatherParams;
use cumat_kernels::index::Index;

use crate::base::Region;
use crate::driver::Card;
use crate::ops::copy::method::{CopyMethod as Method, Pair};
use crate::ops::copy::plan::gather;
use crate::tests::support::launches::*;

#[test]
fn the_method_follows_the_real_pointers_and_strides() {
    let method = |src, dst| Pair::new(src, dst, false).method(&Card::H100);
    let rows = |cols| Region::dense(256, (100, cols), 4);
    let cols = Region::dense(256, (128, 100), 4).t();
    assert_eq!(method(rows(128), rows(128)), Method::Dense(16));
    assert_eq!(method(rows(429), rows(429)), Method::Realign(4));
    assert_eq!(method(rows(2), rows(2)), Method::Dense(8));
    assert_eq!(method(rows(132).block(0..100, 1..129), rows(128)), Method::Realign(4));
    assert_eq!(method(rows(130).block(0..100, 0..128), rows(128)), Method::Realign(8));
    assert_eq!(method(cols, rows(128)), Method::Transpose(4));
    assert_eq!(method(rows(128), cols), Method::Transpose(4));
    assert_eq!(method(cols, cols), Method::Strided(4));
}

#[test]
fn a_cast_is_realigned_unless_its_rows_are_short_or_on_the_host() {
    let method = |cols, on_host| {
        let src = Region { on_host, ..Region::dense(256, (100, cols), 4) };
        Pair::new(src, Region::dense(256, (100, cols), 2), true).method(&Card::H100)
    };
    assert_eq!(method(128, false), Method::Dense(8));
    assert_eq!(method(429, false), Method::Realign(2));
    assert_eq!(method(3, false), Method::Strided(2));
    assert_eq!(method(429, true), Method::Strided(2));
}

#[test]
fn offsets_pass_32_bits() {
    let table = Region::dense(256, (262_144, 8_960), 4);
    let launch = last_launch(|steps| {
        gather(
            steps,
            None,
            table,
            Index { address: 256, stride: 8, limit: table.rows, width: 8 },
            table,
        )
    });
    let Transfer { src, tiling, .. } = launch.params::<GatherParams>().transfer;
    assert_eq!(src.at(239_674, 0), 256 + 239_674 * 8_960 * 4);
    let last = tiling.tile(launch.grid.blocks - 1);
    assert_eq!(last.line + u64::from(last.lines), 262_144);
}
