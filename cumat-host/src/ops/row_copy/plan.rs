//! Copies of rows with an index on either side.

use std::ops::Range;

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::fetch::*;
use cumat_kernels::index::Index;
use cumat_kernels::route::*;
use cumat_kernels::sort::DIGIT_BITS;
use cumat_kernels::transfer::Transfer;
use cumat_kernels::{Kernel, VECTOR_BYTES};

use super::{IndexedRows, RowCopy};
use crate::driver::{Card, Grid};
use crate::ops::copy::plan::{access_width, by_width, threads};
use crate::ops::copy::tiling;
use crate::ops::sort;
use crate::runtime::Steps;

/// The most that the link carries in one packet.
const PACKET_BYTES: u64 = 128;

/// How much of a host table counts as one place, when a fetch visits its rows in address order. A
/// finer order is no faster, and takes another pass.
fn fetch_bucket_bytes(card: &Card) -> u64 {
    card.tuned(16 << 20, 64)
}

/// Whether a fetch gains by that order. Each random row of host memory costs an address translation,
/// unless its neighbour paid. With fewer rows the sort's launches cost more than they save, and
/// longer rows fill the link in any order.
fn is_worth_sorting(card: &Card, rows: u64, row_bytes: u64) -> bool {
    rows >= card.batched(8192, 100, 32) && row_bytes < card.tuned(1280, 64)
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

/// Blocks of another kernel that reads or writes host memory. Eight leave a quarter of the link idle,
/// and 128 are slower again.
fn link_blocks(card: &Card) -> u64 {
    card.sms.min(32)
}

/// A long copy goes in stages, which bounds the scratch memory. A later stage overwrites an earlier
/// one, so the last duplicate still wins.
pub(crate) fn copy(steps: &mut Steps, copy: &RowCopy) {
    let most = stage_rows(steps.card);
    for start in (0..copy.len).step_by(most as usize) {
        let stage = copy.slice(start..copy.len.min(start + most));
        steps.scope(|steps| {
            let order = stage.sort(steps);
            if stage.is_fetch() {
                return stage.fetch(steps, order);
            }
            let (route, blocks) = stage.sized_route(steps.card, order);
            stage.launch(steps, [route; 2], [blocks, 0]);
        });
    }
}

/// Makes two copies at once, which go opposite ways and are not empty. Neither writes a row twice, or
/// one that the other reads.
pub(crate) fn copy_both_ways(steps: &mut Steps, copies: &[RowCopy; 2]) {
    let [there, back] = copies.map(|copy| copy.sized_route(steps.card, None));
    // The rows beside one that is read may be written meanwhile.
    let routes = [there.0, back.0].map(|route| Route { readable: [0; 2], ..route });
    copies[0].launch(steps, routes, [there.1, back.1]);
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
            let bits = buckets.next_power_of_two().ilog2().next_multiple_of(DIGIT_BITS);
            sort::positions(steps, self.src.index, len, bits).order
        })
    }

    fn is_link_bound(&self) -> bool {
        (self.src.region.on_host || self.dst.region.on_host) && self.cache.is_none()
    }

    fn kernel(&self) -> &'static Kernel<RouteParams> {
        let strided = [
            &route_strided_1,
            &route_strided_2,
            &route_strided_4,
            &route_strided_8,
            &route_strided_16,
        ];
        let dense = [&route_1, &route_1, &route_4, &route_4, &route_16];
        by_width(self.width(), if self.has_dense_rows() { dense } else { strided })
    }

    /// The same for a copy and its reverse.
    fn width(&self) -> u64 {
        let (src, dst) = (self.src.region, self.dst.region);
        let cache_bits = self.cache.map_or(0, |(cache, _)| cache.row_address_bits());
        match self.has_dense_rows() {
            true => access_width(
                src.row_address_bits() | dst.row_address_bits() | cache_bits | dst.row_bytes(),
            ),
            false => access_width(src.address | dst.address | dst.item_bytes),
        }
    }

    /// Tiles have at most `capacity` slots.
    fn route(&self, order: Option<Index>, capacity: u32) -> Route {
        let Self { src, dst, len, cache, .. } = *self;
        let (width, line_bytes) = (self.width(), src.region.row_bytes());
        // On the device, the cache merges loads of pieces, but not stores.
        let (anchor, side) = if src.region.on_host && !dst.region.on_host {
            (src.region, 0)
        } else {
            (dst.region, 1)
        };
        let (slot_bytes, granule) = match self.has_dense_rows() {
            true if src.region.on_host || dst.region.on_host => {
                (VECTOR_BYTES, line_bytes.next_power_of_two().clamp(VECTOR_BYTES, PACKET_BYTES))
            }
            true => (VECTOR_BYTES, VECTOR_BYTES),
            false => (width, width),
        };
        let mut granule_masks = [0; 2];
        granule_masks[side] = granule - 1;

        // Room for the row wherever in a granule it starts.
        let bits =
            anchor.row_address_bits() | cache.map_or(0, |(cache, _)| cache.row_address_bits());
        let most_lead = granule - (1 << (bits | granule).trailing_zeros());
        let slots = (line_bytes + most_lead).next_multiple_of(granule) / slot_bytes;
        // Neighbouring threads then write along a column, in the order of the sorted index.
        let turned = !dst.region.has_dense_rows();
        let tiling = tiling::flat(if turned { (slots, len) } else { (len, slots) }, capacity);
        let readable = if src.region.is_dense() { src.region.span() } else { 0..0 };

        Route {
            transfer: Transfer {
                src: src.region.side(),
                dst: dst.region.side(),
                tiling,
                line_bytes,
            },
            tiles: tiling.tiles(),
            from: src.index,
            to: dst.index,
            order: order.unwrap_or(Index::IDENTITY),
            last_wins: (order.is_some() && dst.has_index()).into(),
            turned: turned.into(),
            granule_masks,
            readable: [readable.start, readable.end],
            item_bytes: Divisor::new(dst.region.item_bytes),
            cached: cache.map_or(Index::zeroed(), |(_, cached)| cached),
            cache: cache.map_or(src.region, |(cache, _)| cache).side(),
        }
    }

    /// The route for a route kernel, and the blocks that it should have. With no `order`, no row of
    /// the destination comes twice.
    fn sized_route(&self, card: &Card, order: Option<Index>) -> (Route, u64) {
        let route = self.route(order, threads(card) * ROUTE_SLOTS as u32);
        let most = if self.is_link_bound() { link_blocks(card) } else { i32::MAX as u64 };
        (route, route.tiles.min(most))
    }

    fn launch(&self, steps: &mut Steps, routes: [Route; 2], blocks: [u64; 2]) {
        let grid =
            Grid { blocks: blocks[0] + blocks[1], threads: threads(steps.card), shared_bytes: 0 };
        steps.launch(self.kernel(), grid, &RouteParams { routes, first_blocks: blocks[0] });
    }

    fn fetch(&self, steps: &mut Steps, order: Option<Index>) {
        let threads = steps.card.tuned(512, 64);
        let Route {
            transfer, tiles, from, order, granule_masks: [granule_mask, _], readable, ..
        } = self.route(order, threads * FETCH_SLOTS as u32);
        let (kernel, scale) = match self.cast {
            Some(cast) => (cast.pick(&fetch_cast), cast.scale),
            None => (&fetch[self.width()], 1.0),
        };
        let grid = Grid { blocks: tiles.min(fetch_blocks(steps.card)), threads, shared_bytes: 0 };
        let params =
            FetchParams { transfer, tiles, from, order, granule_mask, readable, scale, never: 0 };
        steps.launch(kernel, grid, &params);
    }
}
