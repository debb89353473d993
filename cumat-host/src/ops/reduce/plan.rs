//! Reductions on a GPU. A schedule decides the order of additions, so it may depend on the length of a line, but
//! never on how many there are or where they lie.

use cumat_device::algorithm::reduce::{Schedule, Shares, across_shared_bytes, along_shared_bytes};
use cumat_kernels::reduce::ReduceParams;

use super::Pass;
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

pub(crate) fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

/// The numbers that trade one cost for another, measured on an H100.
pub(super) struct Tuning {
    /// Threads in a block.
    pub threads: u32,
    /// The most batches for which a line stays with one team, and spares a launch.
    lone_batches: u64,
    /// The spans of a long line. A few times the blocks that the GPU holds leave none of it idle at the end.
    along_spans: u64,
    /// The same across lines, where several blocks are usually side by side.
    across_spans: u64,
    /// The most threads in a team across lines. The rest of the block reads adjacent items.
    across_team: u64,
    /// The fewest batches of such a team that is one of several, so that joining its members costs little.
    across_batches: u64,
    /// The most batches of any team. Rounding errors grow with them.
    most_batches: u64,
    /// How many times larger than its total a span is, at least.
    scratch_ratio: u64,
}

impl Tuning {
    pub fn of(card: &Card) -> Self {
        Self {
            threads: card.tuned(knob("K_THREADS", 256) as u32, 64),
            lone_batches: card.tuned(knob("K_LONE", 4), 2),
            along_spans: card.tuned(knob("K_ALONG", 4096), 3),
            across_spans: card.tuned(knob("K_ACROSS", 1024), 3),
            across_team: card.tuned(knob("K_TEAM", 16), 2),
            across_batches: card.tuned(knob("K_BATCHES", 4), 1),
            most_batches: card.tuned(64, 2),
            scratch_ratio: card.tuned(128, 0),
        }
    }
}

pub(crate) fn reduce(steps: &mut Steps, first: Pass) {
    let tuning = Tuning::of(steps.card);
    steps.scope(|steps| {
        let mut next = Some(first);
        while let Some(pass) = next {
            let (schedule, grid) =
                if pass.is_across { across(&tuning, &pass) } else { along(&tuning, &pass) };
            let totals =
                pass.totals_bytes(schedule.spans()).map(|bytes| steps.scratch::<u8>(bytes).address);
            let operands;
            (operands, next) = pass.leaving(schedule.spans(), totals);
            steps.launch(&pass.stage.kernel, grid, &ReduceParams { operands, schedule });
        }
    });
}

/// The shares of a team of at most `threads` that takes a whole line, in as few batches as it can.
pub(super) fn whole_line(len: u64, (run_len, batch_runs): (usize, usize), threads: u32) -> Shares {
    let batches = len.div_ceil((run_len * batch_runs) as u64).max(1);
    let team = batches.min(threads.into()).next_power_of_two();
    Shares {
        team: team as u32,
        batches: batches.div_ceil(team).min(u32::MAX.into()) as u32,
        run_len,
        batch_runs,
    }
}

/// The same team, with batches that cut the line into about so many spans.
fn cut(tuning: &Tuning, pass: &Pass, whole: Shares, (spans, least): (u64, u64)) -> Shares {
    let batch_items = whole.batch_runs * if pass.is_across { 1 } else { whole.run_len };
    let batch_bytes = u64::from(whole.team) * batch_items as u64 * pass.src.item_bytes;
    // The last span may be almost empty.
    let least =
        least.max((2 * tuning.scratch_ratio * pass.stage.total_bytes).div_ceil(batch_bytes));
    let batches = u64::from(whole.batches);
    let most = (batches / spans).min(tuning.most_batches).max(least);
    Shares { batches: batches.div_ceil(batches.div_ceil(most)) as u32, ..whole }
}

fn along(tuning: &Tuning, pass: &Pass) -> (Schedule, LaunchShape) {
    let ((lines, len), threads) = (pass.size(), tuning.threads);
    let mut shares = whole_line(len, pass.stage.batch, threads);
    if u64::from(shares.batches) > tuning.lone_batches {
        shares = cut(tuning, pass, shares, (tuning.along_spans, knob("K_LEAST", 1)));
    }
    let schedule = Schedule::along(lines, len, shares);
    let blocks = schedule.blocks_along(threads);
    (schedule, LaunchShape { blocks, threads, shared_bytes: along_shared_bytes() })
}

fn across(tuning: &Tuning, pass: &Pass) -> (Schedule, LaunchShape) {
    let ((items, len), threads, (run_len, batch_runs)) =
        (pass.size(), tuning.threads, pass.stage.batch);
    let batches = len.div_ceil(batch_runs as u64).max(1);
    let team = batches.div_ceil(tuning.across_batches).min(tuning.across_team).next_power_of_two();
    let batches = batches.div_ceil(team).min(u32::MAX.into()) as u32;
    let whole = Shares { team: team as u32, batches, run_len, batch_runs };
    let shares = cut(tuning, pass, whole, (tuning.across_spans, tuning.across_batches));
    let schedule = Schedule::across(items, len, shares, threads / shares.team);
    let shared_bytes = across_shared_bytes(threads, run_len, pass.stage.total_bytes as usize);
    (schedule, LaunchShape { blocks: schedule.blocks_across(threads), threads, shared_bytes })
}
