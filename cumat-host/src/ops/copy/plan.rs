//! Gather and copy, with or without a cast.

use cumat_kernels::copy::gather::*;
use cumat_kernels::index::Index;
use cumat_kernels::tiling::Tiling;

use super::method::{CopyMethod, Pair};
use super::transpose;
use crate::base::{Region, longest_rows};
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::scaled::Cast;
use crate::runtime::Steps;
use crate::runtime::transfer::copy_dense;

/// Threads in a block of a kernel that copies. From 128 to 512, speed is the same.
pub(crate) fn threads(card: &Card) -> u32 {
    card.tuned(256, 32)
}

/// The grid of a kernel that has a thread for each of `len` things.
pub(crate) fn thread_for_each(card: &Card, len: u64) -> LaunchShape {
    let threads = threads(card);
    LaunchShape { blocks: len.div_ceil(threads.into()), threads, shared_bytes: 0 }
}

/// Copies between regions of one shape.
pub(crate) fn copy(steps: &mut Steps, src: Region, dst: Region) {
    copy_or_cast(steps, None, src, dst);
}

/// The items row after row, at even steps. They are copied to scratch memory if they do not lie so.
pub(crate) fn as_one_row(steps: &mut Steps, items: Region) -> Region {
    items.as_one_row().unwrap_or_else(|| {
        let dense = steps.matrix_like(items, items.item_bytes);
        copy(steps, items, dense);
        dense.flatten()
    })
}

/// A contiguous copy with no cast is left to the driver, which can use a copy engine.
pub(crate) fn copy_or_cast(steps: &mut Steps, cast: Option<Cast>, src: Region, dst: Region) {
    let (src, dst) = longest_rows(src, dst);
    // The driver would make a copy from host to host before it returns.
    if cast.is_none() && src.is_dense() && dst.is_dense() && !(src.on_host && dst.on_host) {
        return copy_dense(steps, src, dst);
    }
    gather(steps, cast, src, Index::IDENTITY, dst);
}

/// Row `i` of `dst` gets row `index[i]` of `src`, which may be empty.
pub(crate) fn gather(
    steps: &mut Steps,
    cast: Option<Cast>,
    src: Region,
    index: Index,
    dst: Region,
) {
    let pair = Pair::new(src, dst, cast.is_some());
    let (method, threads) = (pair.method(steps.card), threads(steps.card));
    if matches!(method, CopyMethod::Transpose(_))
        && index == Index::IDENTITY
        && transpose::suits(steps.card, pair.src, pair.dst)
    {
        return transpose::copy(steps, pair.src, pair.dst);
    }
    let (transfer, shared_bytes) = pair.transfer(method, threads);
    let kernel = match (cast, method) {
        (Some(cast), _) => cast.pick(&gather_cast),
        (_, CopyMethod::Dense(width)) => &gather_dense[width],
        (_, CopyMethod::Realign(width)) => &gather_realign[width],
        (_, CopyMethod::Transpose(width)) => &gather_transpose[width],
        (_, CopyMethod::Strided(width)) => &gather_strided[width],
        (_, CopyMethod::Packets(_)) => unreachable!("each block takes one tile"),
    };
    let params = GatherParams {
        transfer,
        selection: Selection { index, of_items: pair.is_turned.into() },
        item_bytes: dst.item_bytes,
        method: method.code(),
        scale: cast.map_or(1.0, |cast| cast.scale),
        bands: bands_in_turn(steps.card, (src, dst), &index, &transfer.tiling),
        checks: steps.take_checks(),
    };
    steps.launch(
        kernel,
        LaunchShape { blocks: transfer.tiling.tiles(), threads, shared_bytes },
        &params,
    );
}

/// How many bands of tiles take turns, if any do. When a few long rows are picked from about as many, some
/// are likely to come twice. Moving all rows a stretch at a time lets the L2 cache serve those.
fn bands_in_turn(card: &Card, (src, dst): (Region, Region), index: &Index, tiling: &Tiling) -> u32 {
    let (bytes, cache_bytes) = (dst.rows * dst.row_bytes(), card.tuned(card.l2_bytes, 4 << 10));
    let may_repeat = *index != Index::IDENTITY && 2 * dst.rows > src.rows;
    let gains = may_repeat && bytes > cache_bytes && bytes / tiling.line_tiles() < cache_bytes / 2;
    if gains { tiling.bands() as u32 } else { 0 }
}
