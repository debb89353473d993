//! Dispatch on a GPU: a group-by, and then the rows.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::experts::Routing;
use cumat_kernels::experts::blocks::*;
use cumat_kernels::experts::dispatch::*;
use cumat_kernels::integers::Integers;
use cumat_kernels::{VECTOR_BYTES, WARP};

use super::Dispatch;
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::indices::entries_of;
use crate::ops::copy::method::access_width;
use crate::ops::copy::{self, tiling};
use crate::ops::rows::gather;
use crate::ops::rows::row_copy::{IndexedRows, RowCopy};
use crate::ops::sort::group_by::{self, GroupBy};
use crate::runtime::Steps;

/// The most copies of a token that one thread writes in turn. With more, there are few tokens for the
/// size of the result: they would leave SMs idle, and reading them again costs little.
const MOST_CHOICES: u64 = 32;

/// Small blocks, so that the few dozen tokens of a decode step reach every SM.
fn threads(card: &Card) -> u32 {
    card.tuned(128, 32)
}

/// Shares the vectors of each token among threads, and counts their blocks. There is at least one token, and
/// one vector.
fn routing(card: &Card, (places, limit): (Region, u64), dst: Region) -> (Routing, u64) {
    let pieces = dst.row_bytes() / VECTOR_BYTES;
    let tiling =
        tiling::flat((places.rows, pieces.div_ceil(VECTORS_PER_THREAD as u64)), threads(card));
    let routing = Routing {
        tiling,
        pieces,
        places: places.as_lines(),
        limit,
        place_width: places.item_bytes as u32,
        choices: places.cols as u32,
    };
    (routing, tiling.tiles())
}

pub(crate) fn dispatch(steps: &mut Steps, job @ &Dispatch { group_by, dst, .. }: &Dispatch) {
    if let Some(blocks) = job.blocks {
        return in_blocks(steps, job, blocks);
    }
    steps.scope(|steps| group_by::plan::group_by(steps, &group_by));
    job.room.into_iter().for_each(|room| steps.require(room));
    if suits_vectors(job) {
        write_copies(steps, job);
    } else if !dst.is_empty() {
        gather_copies(steps, job);
    }
}

fn suits_vectors(&Dispatch { group_by, src, dst, .. }: &Dispatch) -> bool {
    let bits = src.row_address_bits() | dst.row_address_bits() | dst.row_bytes();
    let has_vectors =
        src.has_dense_rows() && dst.has_dense_rows() && access_width(bits) == VECTOR_BYTES;
    has_vectors
        && !dst.is_empty()
        && !group_by.keys.is_empty()
        && group_by.keys.cols <= MOST_CHOICES
}

/// The group-by goes to scratch memory, and the launch after it spreads that over the blocks.
fn in_blocks(steps: &mut Steps, job: &Dispatch, (block_rows, block_experts): (u64, Region)) {
    let (Dispatch { src, dst, .. }, GroupBy { keys, order, inverse, offsets, .. }) =
        (*job, job.group_by);
    let (len, experts) = (keys.rows * keys.cols, offsets.cols - 1);
    let packed = GroupBy {
        order: steps.matrix((1, len), 4),
        inverse: steps.matrix_like(keys, 4),
        offsets: steps.matrix_like(offsets, 8),
        ..job.group_by
    };
    steps.scope(|steps| group_by::plan::group_by(steps, &packed));
    let (moves, threads) = (suits_vectors(job), threads(steps.card));
    let gathers = !moves && !dst.is_empty();
    let (routing, movers) = match moves {
        true => routing(steps.card, (packed.inverse, dst.rows), dst),
        false => (
            Routing { places: packed.inverse.as_lines(), limit: dst.rows, ..Zeroable::zeroed() },
            0,
        ),
    };
    let sources = gathers.then(|| steps.scratch::<u32>(dst.rows));
    let line_warps = routing.pieces.div_ceil(CLEARED_VECTORS).max(1);
    let warps = dst.rows.max(len).max(offsets.cols).div_ceil(WARP.into()) * line_warps;
    let integers = |it: Region| Integers { lines: it.as_lines(), width: it.item_bytes };
    let params = BlocksParams {
        routing,
        packed_order: packed.order.address,
        packed_offsets: packed.offsets.address,
        keys: integers(keys),
        choices: Divisor::new(keys.cols.max(1)),
        len,
        experts,
        block_lines: Divisor::new(block_rows),
        movers,
        line_warps: Divisor::new(line_warps),
        src: src.as_lines(),
        dst: dst.as_lines(),
        order: integers(order),
        inverse: integers(inverse),
        block_experts: integers(block_experts),
        offsets: offsets.address,
        sources: sources.map_or(0, |it| it.address),
        room: steps.note(job.room.map(|room| room.rule)),
    };
    let blocks = movers + warps.div_ceil((threads / WARP).into());
    steps.launch(
        &dispatch_blocks,
        LaunchShape { blocks, threads, shared_bytes: shared_bytes(experts as u32) },
        &params,
    );
    sources.into_iter().for_each(|sources| gather_tokens(steps, job, sources.row()));
}

/// Reads each token once.
fn write_copies(steps: &mut Steps, &Dispatch { group_by, src, dst, .. }: &Dispatch) {
    let (routing, blocks) = routing(steps.card, (group_by.inverse, dst.rows), dst);
    let grid = LaunchShape { blocks, threads: threads(steps.card), shared_bytes: 0 };
    let end = group_by.offsets.at(0, group_by.offsets.cols - 1);
    let checks = steps.take_checks();
    let params = DispatchParams { routing, src: src.as_lines(), dst: dst.as_lines(), end, checks };
    steps.launch(&dispatch_vectors, grid, &params);
}

fn gather_copies(steps: &mut Steps, job @ &Dispatch { group_by, dst, .. }: &Dispatch) {
    let (sources, threads) = (steps.scratch::<u32>(dst.rows), copy::plan::threads(steps.card));
    let params = SourcesParams {
        order: entries_of(group_by.order, group_by.order.cols),
        len: dst.rows,
        choices: Divisor::new(group_by.keys.cols),
        sources: sources.address,
    };
    let grid = LaunchShape { blocks: dst.rows.div_ceil(threads.into()), threads, shared_bytes: 0 };
    steps.launch(&dispatch_sources, grid, &params);
    gather_tokens(steps, job, sources.row());
}

/// Reads a token for each copy, with the gather's movers, which suit every layout.
fn gather_tokens(steps: &mut Steps, &Dispatch { src, dst, .. }: &Dispatch, sources: Region) {
    let tokens = IndexedRows::new(src, entries_of(sources, src.rows));
    gather::plan::gather(steps, &RowCopy::new(tokens, IndexedRows::all(dst), dst.rows), None);
}
