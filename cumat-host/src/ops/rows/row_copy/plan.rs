//! Copies of rows with an index on either side.

use std::ops::Range;

use bytemuck::Zeroable;
use cumat_kernels::copy::fetch::*;
use cumat_kernels::copy::scatter::*;
use cumat_kernels::index::Index;

use super::{IndexedRows, RowCopy, tiles};
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy;
use crate::ops::copy::method::{CopyMethod, Pair};
use crate::ops::copy::plan::threads;
use crate::ops::sort;
use crate::runtime::Steps;

/// The most blocks in a grid.
pub(super) const MAX_BLOCKS: u64 = crate::base::limits::MAX_BLOCKS as u64;

/// How much of a host table counts as one place, when a fetch visits its rows in address order. A
/// finer order is no faster, and takes another pass.
fn fetch_bucket_bytes(card: &Card) -> u64 {
    card.tuned(16 << 20, 64)
}

/// Whether a fetch gains by that order. Each random row of host memory costs an address translation,
/// unless its neighbour paid. With fewer rows the sort's launches cost more than they save, and
/// longer rows fill PCIe in any order.
fn is_worth_sorting(card: &Card, rows: u64, row_bytes: u64) -> bool {
    rows >= card.batched(8192, 100, 32) && row_bytes < card.tuned(1280, 64)
}

/// Whether a fetch of `len` rows should copy the whole table. Each row would take a packet of its own,
/// which costs what 64 bytes of a copy do. The scratch memory is no more than a sort's.
fn is_worth_copying_whole(card: &Card, table: Region, len: u64) -> bool {
    let bytes = table.rows * table.row_bytes();
    let is_small = (1..=16 * len.min(stage_rows(card))).contains(&bytes);
    is_small && table.is_dense() && len >= card.tuned(8192, 2000)
}

/// The most positions that are sorted at once, in 65 MiB of scratch memory.
fn stage_rows(card: &Card) -> u64 {
    card.batched(1 << 22, 6000, 32)
}

/// Blocks of a fetch kernel, each of which has an SM to itself. With fewer than eight, busy device
/// memory slows the fetch, and with more, the fetch slows other kernels. A small card cannot spare
/// that many.
pub(crate) fn fetch_blocks(card: &Card) -> u64 {
    (card.sms / 8).clamp(2, 8)
}

/// Blocks of another kernel that reads or writes host memory. Eight leave a quarter of PCIe idle,
/// and 128 are slower again.
pub(super) fn pcie_blocks(card: &Card) -> u64 {
    card.sms.min(32)
}

/// A long copy goes in stages, which bounds the scratch memory. A later stage overwrites an earlier
/// one, so the last duplicate still wins.
pub(crate) fn copy(steps: &mut Steps, copy: &RowCopy) {
    if copy.suits_inverting(steps.card) {
        return copy.scatter_inverted(steps);
    }
    if copy.is_fetch() && is_worth_copying_whole(steps.card, copy.src.region, copy.len) {
        return steps.scope(|steps| copy.fetch_whole_table(steps));
    }
    let mut most = stage_rows(steps.card);
    if !copy.crosses_pcie() {
        most = most.min(tiles::most_marked(&copy.dst.index));
    }
    for start in (0..copy.len).step_by(most as usize) {
        let stage = copy.slice(start..copy.len.min(start + most));
        steps.scope(|steps| {
            if stage.dst.has_index() && stage.scatter_tiles(steps) {
                return;
            }
            let order = stage.sort(steps);
            match stage.is_fetch() {
                true => stage.fetch(steps, order),
                false => stage.scatter(steps, order),
            }
        });
    }
}

/// Makes two copies at once, which go opposite ways and are not empty. Neither writes a row twice, or
/// one that the other reads.
pub(crate) fn copy_both_ways(steps: &mut Steps, copies: &[RowCopy; 2]) {
    // A copy and its reverse have the same method.
    let method = copies[0].pair().striding_method();
    let mut scatters = copies.map(|copy| copy.operands(method, None, threads(steps.card)));
    // The rows beside one that is read may be written meanwhile.
    scatters.iter_mut().for_each(|scatter| scatter.packets.readable = [0; 2]);
    let blocks = [0, 1].map(|way| scatters[way].tiles.min(copies[way].most_blocks(steps.card)));
    launch_striding(steps, method, scatters, blocks);
}

fn launch_striding(
    steps: &mut Steps,
    method: CopyMethod,
    scatters: [Scatter; 2],
    blocks: [u64; 2],
) {
    let kernel = match method {
        CopyMethod::Packets(width) => &scatter_packets[width],
        CopyMethod::Strided(width) => &scatter_strided[width],
        _ => unreachable!("only these kernels stride over their tiles"),
    };
    let grid = LaunchShape {
        blocks: blocks[0] + blocks[1],
        threads: threads(steps.card),
        shared_bytes: 0,
    };
    let params = TwoScatters { scatters, first_blocks: blocks[0], checks: steps.take_checks() };
    steps.launch(kernel, grid, &params);
}

impl IndexedRows {
    fn skip(mut self, positions: u64) -> Self {
        if self.has_index() {
            self.index.address += positions * self.index.stride;
        } else {
            self.region = self.region.block(positions..self.region.rows, 0..self.region.cols);
        }
        self
    }
}

impl RowCopy {
    fn slice(&self, positions: Range<u64>) -> Self {
        let (src, dst) = (self.src.skip(positions.start), self.dst.skip(positions.start));
        Self { src, dst, len: positions.end - positions.start, ..*self }
    }

    /// The order in which to visit a stage's positions, if it needs one.
    fn sort(&self, steps: &mut Steps) -> Option<Index> {
        let (len, src) = (self.len as u32, self.src.region);
        if self.dst.has_index() {
            // It brings duplicates together, so that only the last is written.
            return Some(sort::positions(steps, self.dst.index, len, u64::BITS).order);
        }
        (src.on_host && is_worth_sorting(steps.card, self.len, src.row_bytes())).then(|| {
            let table_bytes = src.span().end - src.span().start;
            let buckets = table_bytes.div_ceil(fetch_bucket_bytes(steps.card)).max(2);
            let bits = buckets.next_power_of_two().ilog2().next_multiple_of(u8::BITS);
            sort::positions(steps, self.src.index, len, bits).order
        })
    }

    pub(super) fn crosses_pcie(&self) -> bool {
        self.src.region.on_host || self.dst.region.on_host
    }

    fn most_blocks(&self, card: &Card) -> u64 {
        if self.crosses_pcie() && self.cache.is_none() { pcie_blocks(card) } else { MAX_BLOCKS }
    }

    pub(super) fn pair(&self) -> Pair {
        Pair::new(self.src.region, self.dst.region, self.cast.is_some())
            .selecting(self.len, self.cache.map(|cache| cache.copies))
    }

    /// For blocks of `threads`. With no `order`, no row of the destination comes twice.
    fn operands(&self, method: CopyMethod, order: Option<Index>, threads: u32) -> Scatter {
        let (Self { src, dst, len, cache, .. }, pair) = (*self, self.pair());
        let (transfer, _) = pair.transfer(method, threads);
        Scatter {
            transfer,
            tiles: transfer.tiling.tiles(),
            len,
            from: src.index,
            to: dst.index,
            order: order.unwrap_or(Index::IDENTITY),
            last_wins: (order.is_some() && dst.has_index()).into(),
            turned: pair.is_turned.into(),
            item_bytes: dst.region.item_bytes,
            packets: pair.packet_layout(),
            cached: cache.map_or(Index::zeroed(), |cache| cache.places),
            cache: cache.map_or(src.region, |cache| cache.copies).as_lines(),
        }
    }

    fn scatter(&self, steps: &mut Steps, order: Option<Index>) {
        let (method, threads) = (self.pair().striding_method(), threads(steps.card));
        let scatter = self.operands(method, order, threads);
        let blocks = scatter.tiles.min(self.most_blocks(steps.card));
        launch_striding(steps, method, [scatter; 2], [blocks, 0]);
    }

    fn fetch_whole_table(&self, steps: &mut Steps) {
        let Self { src, dst, cast, .. } = *self;
        let table = steps.matrix_like(src.region, src.region.item_bytes);
        copy::plan::copy(steps, src.region, table);
        copy::plan::gather(steps, cast, table, src.index, dst.region);
    }

    fn fetch(&self, steps: &mut Steps, order: Option<Index>) {
        let (method, threads) = (self.pair().striding_method(), steps.card.tuned(512, 64));
        let Scatter { transfer, tiles, from, order, packets, .. } =
            self.operands(method, order, threads);
        let types = self.cast.map(|cast| [cast.types.0, cast.types.1]);
        let kernel = match (types, method) {
            (Some([from, ElementType::F32]), _) => &fetch_as_f32[from.bytes()],
            (Some([from, _]), _) => &fetch_as_half[from.bytes()],
            (None, CopyMethod::Packets(width)) => &fetch[width],
            _ => unreachable!("a fetch has dense rows"),
        };
        let [from_bf16, to_bf16] =
            types.map_or([0; 2], |types| types.map(|it| (it == ElementType::Bf16).into()));
        let scale = self.cast.map_or(1.0, |cast| cast.scale);
        let grid =
            LaunchShape { blocks: tiles.min(fetch_blocks(steps.card)), threads, shared_bytes: 0 };
        let checks = steps.take_checks();
        let params = FetchParams {
            transfer,
            tiles,
            from,
            order,
            packets,
            scale,
            from_bf16,
            to_bf16,
            never: 0,
            checks,
        };
        steps.launch(kernel, grid, &params);
    }
}
