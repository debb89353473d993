//! Decoding on the CPU.

use cumat_kernels::quantised::decode::{Decode, ON_HOST};

use super::Job;
use crate::ops::rows::quantised::encoding::floats;
use crate::runtime::host::{fastest, for_each_block};

pub(super) unsafe fn decode(&Job { table, members, dst, result }: &Job) {
    let job = &Decode { source: table.source(), members, dst: floats(dst, result) };
    let decode = fastest(&ON_HOST[table.format], true);
    // SAFETY: the CPU contract; `result` names the items, and blocks are disjoint.
    for_each_block(table.tasks(dst.rows, 1), |rows, items| unsafe { decode(job, (rows, items)) });
}
