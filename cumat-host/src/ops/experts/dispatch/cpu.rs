//! Dispatch on the CPU: a group-by, and a gather of the token at each place.

use cumat_kernels::index::Index;

use super::Dispatch;
use crate::base::{Fault, Result, address_of};
use crate::indices::cpu::{read_integer, write_integer};
use crate::ops::copy;
use crate::ops::sort::group_by;
use crate::runtime::host::HostScratch;

pub(super) unsafe fn dispatch(
    &Dispatch { group_by, src, dst, room, blocks }: &Dispatch,
) -> Result<(), Fault> {
    let (order, len) = (group_by.order, if dst.is_empty() { 0 } else { dst.shape().0 });
    // Taken first, so that nothing has been written if it is lacking.
    let mut scratch = HostScratch::new(size_of::<u32>() * len)?;
    let sources = &mut scratch.values::<u32>()[..len];
    // SAFETY: the CPU contract; the order has a place for each row of `dst`, and the gather checks
    // each source.
    unsafe {
        group_by::cpu::group_by(&group_by, blocks.map_or(1, |(rows, _)| rows));
        if let Some((rows, experts)) = blocks {
            let (ends, mut expert) = (group_by.offsets, 0);
            for block in 0..experts.cols {
                while expert + 1 < ends.cols
                    && read_integer(ends.at(0, expert + 1), 8) <= block * rows
                {
                    expert += 1;
                }
                let expert = if expert + 1 < ends.cols { expert } else { u64::MAX };
                write_integer(experts.at(0, block), experts.item_bytes, expert);
            }
        }
        for (place, source) in (0..).zip(&mut *sources) {
            let choice = read_integer(order.at(0, place), order.item_bytes);
            let is_padding = choice >= group_by.keys.rows * group_by.keys.cols;
            *source = if is_padding { u32::MAX } else { choice as u32 / group_by.keys.cols as u32 };
        }
        if len > 0 {
            let index =
                Index { address: address_of(sources), stride: 4, limit: src.rows, width: 4 };
            copy::cpu::gather(src, &index, dst);
        }
        room.map_or(Ok(()), |room| room.check_on_cpu())
    }
}
