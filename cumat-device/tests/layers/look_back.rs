//! Scans among blocks.

use cumat_device::operator::{Max, Operator};
use cumat_device::raw::intrinsics::thread_idx_x;
use cumat_device::raw::look_back::{ByThread, ByWarp, Leaf, LookBack, Poll};
use cumat_device::raw::shared::SharedLayout;

use crate::support::{Compose, Memory, fold, grid, launch, values};

/// Publishes a tile's total, and returns its prefix.
unsafe fn look_back<O: Operator<u64>>(
    (leaf, levels): (Leaf<u64>, u32),
    total: u64,
    operator: O,
    poll: impl Poll,
) -> u64 {
    // SAFETY: the leaf exists, those who poll together are here, and none has waited before.
    unsafe {
        leaf.publish(total, operator, poll);
        let parts = (0..levels).map(|level| leaf.prefix(level, operator, poll));
        parts.fold(O::IDENTITY, |nearer, part| operator.combine(part, nearer))
    }
}

/// Each block is a warp. It takes one tile of one of two scans, or else one tile of each of 32.
fn check(tiles: u32, fan_log2: u32, by_warp: bool, operator: impl Operator<u64>) {
    let (tree, mut layout) = (LookBack::new(tiles, fan_log2), SharedLayout::new());
    let (scans, blocks) = if by_warp { (2, 2 * tiles) } else { (32, tiles) };
    let (word, totals) = (layout.slice(1), values(scans * tiles));
    let memory = Memory::new(&vec![0; tree.scratch_bytes(scans.into(), 8) as usize]);
    let grid = grid(blocks.into(), 32, layout.bytes());
    // SAFETY: the memory is the tree's zeroed scratch, and each block takes one tile number.
    let results = launch((tiles + fan_log2).into(), &memory, grid, || unsafe {
        let number = tree.first_tile(word);
        let (scan, tile) =
            if by_warp { (number / tiles, number % tiles) } else { (thread_idx_x(), number) };
        let (first, own) = ((scan * tiles) as usize, (scan * tiles + tile) as usize);
        let prefix = if by_warp {
            let leaf = tree.leaf(scan.into(), tile.into());
            look_back((leaf, tree.levels()), totals[own], operator, ByWarp)
        } else {
            let leaf = tree.interleaved_leaf(scan.into(), scans.into(), tile.into());
            look_back((leaf, tree.levels()), totals[own], operator, ByThread)
        };
        (first..own, prefix)
    });

    let mut taken = Vec::from_iter(results.iter().map(|(earlier, _)| earlier.end));
    taken.sort();
    taken.dedup();
    assert_eq!(taken, Vec::from_iter(0..totals.len()));
    for (earlier, prefix) in results {
        assert_eq!(prefix, fold(&totals[earlier], operator), "{tiles} tiles, fan 2^{fan_log2}");
    }
}

#[test]
fn each_tile_gets_the_total_of_those_before_it_in_order() {
    for (tiles, fan_log2) in [(1, 1), (2, 1), (9, 1), (16, 2), (65, 3), (70, ByWarp::MAX_FAN_LOG2)]
    {
        for by_warp in [false, true] {
            check(tiles, fan_log2, by_warp, Max);
            check(tiles, fan_log2, by_warp, Compose);
        }
    }
}
