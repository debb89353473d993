//! Encoding on a GPU.

use bytemuck::Zeroable;
use cumat_kernels::check::Note;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::lines::Lines;
use cumat_kernels::quantised::Columns;
use cumat_kernels::quantised::encode::*;
use cumat_kernels::{MAX_THREADS, VECTOR_BYTES};

use super::Job;
use crate::driver::{Card, LaunchShape};
use crate::ops::rows::hot_rows::Cache;
use crate::ops::rows::quantised::Per;
use crate::ops::rows::quantised::encoding::skip;
use crate::ops::rows::row_copy::IndexedRows;
use crate::ops::rows::row_copy::tiles::{mark, most_marked};
use crate::runtime::Steps;

/// The values that a thread holds.
const BATCH: u64 = (RUNS * RUN_LEN) as u64;

/// The most entries of a list that a thread reads to find its row's duplicates. That saves two launches.
const MOST_SEARCHED: u64 = 64;

/// The threads of a block, unless a team has more.
fn threads(card: &Card) -> u32 {
    card.tuned(128, 32)
}

fn largest_team(card: &Card) -> u64 {
    card.tuned(MAX_THREADS, 64).into()
}

/// The threads for a group of `len` values. With fewer than four, stores would fill only parts of sectors.
fn team(card: &Card, len: u64) -> u64 {
    let runs = len.div_ceil(RUN_LEN as u64);
    len.div_ceil(BATCH).max(runs.min(4)).min(largest_team(card)).next_power_of_two()
}

/// Whether several teams are to share each scale: that of the whole table, or those of too few long rows to fill a GPU.
fn shares_scales(card: &Card, Job { src, table, .. }: &Job) -> bool {
    let is_long = table.cols > BATCH * largest_team(card) && src.rows < 2 * card.sms;
    table.per == Per::Matrix || table.per == Per::Row && !table.format.is_packed() && is_long
}

/// Whether a team holds its group, in runs that are each one aligned access on both sides.
fn is_whole(Job { src, table, .. }: &Job, operands: &Encode, team: u64) -> bool {
    let (columns, run) = (operands.table.columns, RUN_LEN as u64);
    columns.group_len <= BATCH * team
        && (columns.len | columns.group_len).is_multiple_of(run)
        && src.has_vectors_of(VECTOR_BYTES / src.item_bytes)
        && operands.table.alignment >= table.format.bytes_of(run)
}

pub(crate) fn encode(steps: &mut Steps, job: &Job, cache: Option<Cache>) {
    if !job.has_work() {
        return;
    }
    let (rows, misfit) = (job.src.rows, steps.note(job.rule));
    // A later stage overwrites an earlier one, so the last duplicate still wins.
    let most = if job.may_repeat { most_marked(&job.to) } else { rows };
    for first in (0..rows).step_by(most as usize) {
        let src = job.src.block(first..rows.min(first + most), 0..job.src.cols);
        let stage = Job { src, to: skip(job.to, first), ..*job };
        steps.scope(|steps| encode_stage(steps, &stage, (misfit, first * src.cols)));
    }
    if let Some(cache) = cache {
        cache.refresh(steps, IndexedRows::new(job.table.codes, job.to), job.to, rows);
    }
}

fn encode_stage(steps: &mut Steps, job: &Job, (misfit, first_position): (Note, u64)) {
    let (card, Job { src, table, .. }) = (steps.card, job);
    let is_shared = shares_scales(card, job);
    let columns = match is_shared {
        true => Columns::new(table.cols, BATCH * u64::from(threads(card))),
        false => table.columns(),
    };
    let team = team(card, columns.group_len);
    let repeats = if table.are_found || table.per == Per::Matrix { 1 } else { job.copies.into() };
    let (threads, teams) = (threads(card).max(team as u32), src.rows * repeats * columns.groups());
    let blocks = teams.div_ceil(u64::from(threads) / team);
    let grid = LaunchShape { blocks, threads, shared_bytes: SHARED_BYTES };
    let operands = job.operands(columns);
    let kernel = &if is_whole(job, &operands, team) { &WHOLE } else { &ANY }[table.format];
    let launch = |steps: &mut Steps, params: EncodeParams| {
        let checks = steps.take_checks();
        steps.launch(kernel, grid, &EncodeParams { checks, ..params });
    };
    let mut params = EncodeParams {
        job: operands,
        groups: Divisor::new(columns.groups()),
        repeats: Divisor::new(repeats),
        team_log2: team.ilog2(),
        misfit,
        first_position,
        ..Zeroable::zeroed()
    };
    if is_shared && table.are_found {
        let (len, line_stride) = if job.finds_one_scale() { (1, 0) } else { (src.rows, 4) };
        let address = steps.zeroed::<u32>(len).address;
        params.job.largest = Lines { address, line_stride, item_stride: 0 };
        params.job.scaling = scaling::MEASURE;
        launch(steps, params);
        params.job.scaling = scaling::MEASURED;
    }
    // Beyond what a GPU holds at once, the searches would add up.
    let is_short = src.rows <= MOST_SEARCHED * team && teams * team <= card.sms * 1024;
    match job.may_repeat {
        true if is_short => params.searches = 1,
        true => params.marks = mark(steps, job.to, src.rows),
        false => {}
    }
    launch(steps, params);
}
