//! Ragged data on a GPU.

use bytemuck::Zeroable;
use cumat_kernels::copy::missing::Filler;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::index::Index;
use cumat_kernels::ragged::*;

use super::{Mapping, RaggedCopy, Width};
use crate::base::Region;
use crate::driver::LaunchShape;
use crate::indices::entries_of;
use crate::ops::bags;
use crate::ops::rows::gather;
use crate::ops::rows::row_copy::{IndexedRows, RowCopy};
use crate::runtime::Steps;

/// Rows with no source get `fill`, or else zeros.
pub(crate) fn copy(steps: &mut Steps, job: &RaggedCopy, fill: Option<Filler>) {
    let RaggedCopy { mapping, src, dst } = *job;
    if let Some((terms, offsets, room)) = job.new_offsets() {
        bags::plan::offsets(steps, &terms, None, offsets);
        room.into_iter().for_each(|room| steps.require(room));
    }
    if dst.is_empty() {
        if let Some((source, _, len)) = mapping.width_rule() {
            // With no position to list, the kernel that pads only checks the lengths.
            let mapping = Mapping::Pad { source, width: Width { len, is_checked: true } };
            positions(steps, mapping, 0, Region::dense(0, (1, 0), 4));
        }
        return;
    }
    // For column ids, this list is half of the traffic even at 32 bits.
    let list = match u32::try_from(src.rows) {
        Ok(_) => steps.scratch::<u32>(dst.rows).row(),
        Err(_) => steps.scratch::<u64>(dst.rows).row(),
    };
    let index = positions(steps, mapping, src.rows, list);
    let rows = RowCopy::new(IndexedRows::new(src, index), IndexedRows::all(dst), dst.rows);
    gather::plan::gather(steps, &rows, fill);
}

/// Writes the row of integers `dst`, with -1 in place of any from `limit` up.
pub(crate) fn positions(steps: &mut Steps, mapping: Mapping, limit: u64, dst: Region) -> Index {
    let (checks, width_rule) = (steps.take_checks(), mapping.width_rule());
    let base = PositionsParams {
        dst: entries_of(dst, limit),
        longest: width_rule.map_or(0, |(.., width)| width),
        too_long: steps.note(width_rule.map(|(_, rule, _)| rule)),
        checks,
        result: Offsets { len: dst.cols, ..Zeroable::zeroed() },
        ..Zeroable::zeroed()
    };
    // With no width, the source has no rows, and so every entry is out of range.
    let divisor = |width: Width| Divisor::new(width.len.max(1));
    let params = match mapping {
        Mapping::BagIds { result } => {
            PositionsParams { method: PositionsParams::BAG, result, ..base }
        }
        Mapping::Picked { result, source, picks, .. } => {
            PositionsParams { method: PositionsParams::PICKED, result, source, picks, ..base }
        }
        Mapping::Pad { source, width } => {
            PositionsParams { method: PositionsParams::PAD, source, width: divisor(width), ..base }
        }
        Mapping::Unpad { result, width } => PositionsParams {
            method: PositionsParams::UNPAD,
            result,
            width: divisor(width),
            ..base
        },
    };
    // Small blocks spread a short list over many SMs.
    let threads = steps.card.tuned(128, 32);
    let work = dst.cols.max(width_rule.map_or(1, |(bags, ..)| bags.bags.max(1)));
    let blocks = work.div_ceil(u64::from(threads) * POSITIONS_PER_THREAD as u64);
    let (kernel, turns) = match mapping {
        Mapping::Pad { .. } => (&padded_positions, 1),
        // A warp searches all offsets only once, whatever its turns.
        _ => (&ragged_positions, (blocks / (steps.card.sms * steps.card.tuned(16, 1))).clamp(1, 4)),
    };
    let grid = LaunchShape { blocks: blocks.div_ceil(turns), threads, shared_bytes: 0 };
    steps.launch(kernel, grid, &PositionsParams { turns: turns as u32, ..params });
    params.dst
}
