//! Dispatch on a GPU: a group-by, and then the rows.

use cumat_kernels::VECTOR_BYTES;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::experts::Routing;
use cumat_kernels::experts::dispatch::*;

use super::Dispatch;
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::indices::entries_of;
use crate::ops::copy::method::access_width;
use crate::ops::copy::{self, tiling};
use crate::ops::rows::gather;
use crate::ops::rows::row_copy::{IndexedRows, RowCopy};
use crate::ops::sort::group_by;
use crate::runtime::Steps;

/// The most copies of a token that one thread writes in turn. With more, there are few tokens for the
/// size of the result: they would leave SMs idle, and reading them again costs little.
const MOST_CHOICES: u64 = 32;

/// Shares the `pieces` of each token among threads that take `per_thread` each. There is at least one
/// token, and one piece.
fn routing(
    card: &Card,
    (places, limit): (Region, u64),
    (pieces, per_thread): (u64, usize),
) -> (Routing, LaunchShape) {
    // Small blocks, so that the few dozen tokens of a decode step reach every SM.
    let threads = card.tuned(128, 32);
    let tiling = tiling::flat((places.rows, pieces.div_ceil(per_thread as u64)), threads);
    let routing = Routing {
        tiling,
        pieces,
        places: places.as_lines(),
        limit,
        place_width: places.item_bytes as u32,
        choices: places.cols as u32,
    };
    (routing, LaunchShape { blocks: tiling.tiles(), threads, shared_bytes: 0 })
}

pub(crate) fn dispatch(steps: &mut Steps, job @ &Dispatch { group_by, src, dst, .. }: &Dispatch) {
    steps.scope(|steps| group_by::plan::group_by(steps, &group_by));
    job.room.into_iter().for_each(|room| steps.require(room));
    if dst.is_empty() {
        return;
    }
    let bits = src.row_address_bits() | dst.row_address_bits() | dst.row_bytes();
    let has_vectors =
        src.has_dense_rows() && dst.has_dense_rows() && access_width(bits) == VECTOR_BYTES;
    if has_vectors && group_by.keys.cols <= MOST_CHOICES {
        write_copies(steps, job);
    } else {
        gather_copies(steps, job);
    }
}

/// Reads each token once.
fn write_copies(steps: &mut Steps, &Dispatch { group_by, src, dst, .. }: &Dispatch) {
    let vectors = (dst.row_bytes() / VECTOR_BYTES, VECTORS_PER_THREAD);
    let (routing, grid) = routing(steps.card, (group_by.inverse, dst.rows), vectors);
    let end = group_by.offsets.at(0, group_by.offsets.cols - 1);
    let checks = steps.take_checks();
    let params = DispatchParams { routing, src: src.as_lines(), dst: dst.as_lines(), end, checks };
    steps.launch(&dispatch_vectors, grid, &params);
}

/// Reads a token for each copy, with the gather's movers, which suit every layout.
fn gather_copies(steps: &mut Steps, &Dispatch { group_by, src, dst, .. }: &Dispatch) {
    let (sources, threads) = (steps.scratch::<u32>(dst.rows), copy::plan::threads(steps.card));
    let params = SourcesParams {
        order: entries_of(group_by.order, group_by.order.cols),
        len: dst.rows,
        choices: Divisor::new(group_by.keys.cols),
        sources: sources.address,
    };
    let grid = LaunchShape { blocks: dst.rows.div_ceil(threads.into()), threads, shared_bytes: 0 };
    steps.launch(&dispatch_sources, grid, &params);
    let tokens = IndexedRows::new(src, entries_of(sources.row(), src.rows));
    gather::plan::gather(steps, &RowCopy::new(tokens, IndexedRows::all(dst), dst.rows), None);
}
