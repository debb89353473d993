//! Reductions on the CPU. As on a GPU, spans depend only on the length of a line.

use super::pass::{Pass, Work};
use crate::base::{Fault, Region, Result};
use crate::runtime::host::{HostScratch, TASK_BYTES, for_each_block};

/// The lines in a span across them. Rounding errors grow with this, and scratch memory shrinks.
const SPAN_LINES: u64 = 8192;

/// The items of each line that a task takes across lines, if there are that many.
const TASK_ITEMS: u64 = 1024;

pub(crate) unsafe fn reduce<W: Work>(pass: Pass<W>) -> Result<(), Fault> {
    let (reading, (results, len)) = (&pass.reading, pass.reading.size());
    let span_len = if reading.is_across { SPAN_LINES } else { TASK_BYTES / reading.src.item_bytes };
    let spans = len.div_ceil(span_len).max(1);
    let scratch =
        pass.totals_bytes(spans).map(|bytes| HostScratch::new(bytes as usize)).transpose()?;
    let (totals, next) = pass.leaving(spans, scratch.as_ref().map(HostScratch::address));

    // SAFETY: the CPU contract; each span of each result belongs to one task.
    let run = unsafe { pass.work.on_host(reading, totals) };
    let task_results = TASK_BYTES / (len.clamp(1, span_len) * reading.src.item_bytes);
    let task_results = task_results.max(if reading.is_across { TASK_ITEMS } else { 1 });
    for_each_block(
        Region::dense(0, (results, spans), 0).blocks((task_results, 1)),
        |results, span| {
            let items = span.start * span_len..len.min(span.end * span_len);
            let part = if reading.is_across { (items, results) } else { (results, items) };
            run(part, span.start);
        },
    );
    // SAFETY: the totals have been written, and are still held.
    next.map_or(Ok(()), |next| unsafe { reduce(next) })
}
