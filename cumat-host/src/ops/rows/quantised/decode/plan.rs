//! Decoding on a GPU: one launch, after a fetch if the codes are in host memory.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::index::Index;
use cumat_kernels::quantised::Source;
use cumat_kernels::quantised::decode::*;

use super::Job;
use crate::driver::Card;
use crate::ops::copy;
use crate::ops::rows::gather;
use crate::ops::rows::hot_rows::Cache;
use crate::ops::rows::quantised::encoding::{Encoded, floats, skip};
use crate::ops::rows::row_copy::{IndexedRows, RowCopy};
use crate::runtime::Steps;

/// The most codes that are fetched at once. A fetch visits its rows in address order, which gains by a long list.
fn stage_bytes(card: &Card) -> u64 {
    card.batched(64 << 20, 6000, 32)
}

pub(super) fn decode(
    steps: &mut Steps,
    job @ &Job { table, members, dst, .. }: &Job,
    cache: Option<Cache>,
) {
    if !table.codes.on_host || table.codes.is_empty() {
        return launch(steps, table.source(), job);
    }
    let most = (stage_bytes(steps.card) / table.codes.cols).max(1);
    for first in (0..dst.rows).step_by(most as usize) {
        let rows = first..dst.rows.min(first + most);
        let stage = Job {
            table: if members == Index::IDENTITY { table.rows(rows.clone()) } else { table },
            members: skip(members, first),
            dst: dst.block(rows, 0..dst.cols),
            ..*job
        };
        steps.scope(|steps| fetch_and_decode(steps, &stage, cache));
    }
}

/// The codes stop in scratch memory. That is little beside PCIe's time, and so a fetch keeps its whole packets, its
/// order, its few multiprocessors and its cache.
fn fetch_and_decode(
    steps: &mut Steps,
    job @ &Job { table, members, dst, .. }: &Job,
    cache: Option<Cache>,
) {
    let codes = steps.matrix((dst.rows, table.codes.cols), 1);
    if members == Index::IDENTITY {
        copy::plan::copy(steps, table.codes, codes);
    } else {
        let rows = IndexedRows::new(table.codes, members);
        let fetch = RowCopy { cache, ..RowCopy::new(rows, IndexedRows::all(codes), dst.rows) };
        gather::plan::gather(steps, &fetch, None);
    }
    let source = Source { scale_lines: members, ..Encoded { codes, ..table }.source() };
    launch(steps, source, &Job { members: Index::IDENTITY, ..*job });
}

fn launch(steps: &mut Steps, source: Source, &Job { table, members, dst, result }: &Job) {
    let runs = source.table.columns.items().div_ceil(RUN_LEN as u64);
    let grid = copy::plan::thread_for_each(steps.card, dst.rows.div_ceil(LINES as u64) * runs);
    let job = Decode { source, members, dst: floats(dst, result) };
    let params = DecodeParams {
        job,
        lines: dst.rows,
        runs: Divisor::new(runs),
        checks: steps.take_checks(),
    };
    steps.launch(&KERNELS[table.format], grid, &params);
}
