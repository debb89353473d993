//! Long rows cross PCIe by the GPU's copy engine, if the host knows which they are. It has larger
//! packets than a kernel, and takes no SM.

use std::cmp::Reverse;

use crate::base::{Region, Result, try_vec};
use crate::driver::{Card, Step};
use crate::runtime::{Call, Input, Output, Stream};

/// The driver takes 0.6 us to queue a row, and PCIe must take well over that to carry it.
fn min_row_bytes(card: &Card) -> u64 {
    card.batched(56 << 10, 1000, 128)
}

/// Rows in the first batch, and the most in any. PCIe idles while the first is queued, and
/// between batches, so they start small and grow.
fn batch_rows(card: &Card) -> (usize, usize) {
    card.batched((24, 256), (1, 4), (16, 32))
}

/// Whether the engine is the faster way for these rows to cross PCIe, and `stream` can use it.
pub(crate) fn suits(stream: &Stream, rows: Region) -> bool {
    stream.gpu().is_some_and(|gpu| {
        !rows.is_empty()
            && rows.has_dense_rows()
            && rows.row_bytes() >= min_row_bytes(&gpu.card)
            && gpu.driver.has_batched_copies(gpu.raw_stream(stream.id()))
            // A graph cannot hold a batch.
            && gpu.check_running(stream.id()).is_ok()
    })
}

/// Whether the engine should copy rows between these two.
pub(crate) fn suits_both(src: Input, dst: Output) -> bool {
    src.region.on_host != dst.region.on_host
        && suits(dst.stream, src.region)
        && suits(dst.stream, dst.region)
}

/// For each of `len` positions, copies the first row of its `pair` in `src` to the second in `dst`.
/// Among duplicates the last wins.
///
/// # Safety
/// The operands [suit the engine](suits_both), and have the same columns and these rows.
pub(crate) unsafe fn copy(
    operation: &'static str,
    src: Input,
    dst: Output,
    len: usize,
    pair: &dyn Fn(usize) -> (u64, u64),
) -> Result<()> {
    // A batch has no order, so only the last of each destination may be in it.
    let mut winners = try_vec(operation, len)?;
    winners.extend((0..len).map(|position| (pair(position).1, Reverse(position))));
    winners.sort_unstable();
    winners.dedup_by_key(|&mut (to, _)| to);

    let (mut batch, most) = dst.stream.gpu().map_or((len, len), |gpu| batch_rows(&gpu.card));
    let mut rest = &winners[..];
    // Each batch is a call of its own, which lets other threads have the device meanwhile.
    while let Some(rows) = rest.split_off(..batch.min(rest.len())).filter(|rows| !rows.is_empty()) {
        let (mut call, dst) = Call::writing(operation, dst);
        let src = call.read(src)?;
        let addresses = |&(to, Reverse(position)): &_| (src.at(pair(position).0, 0), dst.at(to, 0));
        let (from, to): (Vec<_>, Vec<_>) = rows.iter().map(addresses).unzip();
        let step = Step::CopyBatch { src: &from, dst: &to, bytes: dst.row_bytes() };
        // SAFETY: each address begins a whole row of its operand, and no destination comes twice.
        unsafe { call.run_on_gpu(|steps| steps.push(step)) }?;
        batch = most.min(2 * batch);
    }
    Ok(())
}
