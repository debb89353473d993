//! Scatters of narrow rows into most of a table. Each row of the table learns its latest position, and is
//! then gathered. So the writes are in order, and nothing waits for the result of an atomic update.

use std::ops::Range;

use cumat_kernels::copy::scatter_tile::ScatterTileParams;
use cumat_kernels::duplicates::{LATEST_BATCH, LatestParams, latest_positions, latest_shared};
use cumat_kernels::index::Index;

use super::{IndexedRows, RowCopy};
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::plan::threads;
use crate::runtime::Steps;

/// Each range reads the whole list. With more of them, it is quicker to miss the cache.
const MOST_RANGES: u64 = 16;

/// From here up, finding duplicates costs little beside moving the rows.
const WIDE_ROW_BYTES: u64 = 512;

/// The rows whose positions are found at once. Those then take two thirds of the L2 cache.
fn range_rows(card: &Card) -> u64 {
    card.batched(card.l2_bytes / 6, 700, 32)
}

impl RowCopy {
    pub(super) fn suits_inverting(&self, card: &Card) -> bool {
        let is_plain = self.dst.has_index() && !self.src.has_index() && !self.crosses_pcie();
        let most_rows = self.len.saturating_mul(2).min(MOST_RANGES * range_rows(card));
        is_plain
            && self.dst.region.row_bytes() < WIDE_ROW_BYTES
            && self.len < 1 << 31
            && (1..=most_rows).contains(&self.dst.index.limit)
            && self.searching_tiles(card).is_none()
    }

    pub(super) fn scatter_inverted(&self, steps: &mut Steps) {
        let rows = self.dst.index.limit;
        let range = rows.div_ceil(rows.div_ceil(range_rows(steps.card)));
        for first in (0..rows).step_by(range as usize) {
            steps.scope(|steps| self.scatter_into(steps, first..rows.min(first + range)));
        }
    }

    fn scatter_into(&self, steps: &mut Steps, rows: Range<u64>) {
        let (latest, len) = (self.latest_positions(steps, &rows), rows.end - rows.start);
        let dst = self.dst.region.block(rows, 0..self.dst.region.cols);
        let gather = RowCopy::new(self.src, IndexedRows::all(dst), len);
        let (kernel, mut params, threads) = gather.tiles(steps.card);
        // Positions count from one.
        let step = self.src.region.row_stride;
        params.transfer.src.address = params.transfer.src.address.wrapping_sub(step);
        let params = ScatterTileParams { from: latest, inverted: 1, ..params };
        let grid = LaunchShape { blocks: params.transfer.tiling.tiles(), threads, shared_bytes: 0 };
        steps.launch(kernel, grid, &params);
    }

    /// For each of the `rows`, one more than its latest position, or zero.
    fn latest_positions(&self, steps: &mut Steps, rows: &Range<u64>) -> Index {
        let (latest, threads) = (steps.zeroed::<u32>(rows.end - rows.start), threads(steps.card));
        let params = LatestParams {
            keys: self.dst.index,
            first_key: rows.start,
            latest: latest.address,
            range_len: latest.len as u32,
            len: self.len as u32,
        };
        let blocks = self.len.div_ceil(u64::from(threads) * LATEST_BATCH as u64);
        let grid = LaunchShape { blocks, threads, shared_bytes: latest_shared(threads).1 };
        steps.launch(&latest_positions, grid, &params);
        Index { address: latest.address, stride: 4, limit: self.len + 1, width: 4 }
    }
}
