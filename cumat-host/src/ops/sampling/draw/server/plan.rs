//! On a GPU: one launch edits and summarises the logits, and one draws. Drafts take three more, and
//! log-probabilities one.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::draw::Batch;
use cumat_kernels::draw::server::patches::Patches;
use cumat_kernels::draw::server::rules::Distribution;
use cumat_kernels::draw::server::score::{
    self, ScoreParams, Scores, draw_score, draw_score_alone, draw_score_short,
};
use cumat_kernels::draw::server::summary::{self, EditParams, draw_edit};
use cumat_kernels::draw::server::token::{self, Draws, draw_edited};
use cumat_kernels::draw::server::verify::*;
use cumat_kernels::draw::server::{Edits, Requests};
use cumat_kernels::draw::token::Drawn;
use cumat_kernels::{MAX_THREADS, WARP};

use super::super::job::{Job, raw};
use super::super::plan::{groups_of, row_threads, with_dense_rows};
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

pub(crate) fn serve(steps: &mut Steps, job: &Job) {
    let mut requests = job.requests;
    let (tasks, groups) = (requests.batch.rows, groups_of(requests.batch.cols));
    (requests.batch.logits, requests.batch.groups) =
        (with_dense_rows(steps, job.logits).as_lines(), groups as u32);
    let mut draws = Draws { requests, drawn: 0 };

    // With fewer tasks than SMs, it is quicker to spread long rows over them all.
    let is_spread =
        tasks < steps.card.sms && groups > 4 * u64::from(task_threads(steps.card, groups));
    let is_alone = job.given.is_some() && !job.is_edited && !job.may_filter() && !is_spread;
    if let Some(scores) = job.scores.filter(|scores| is_alone && scores.top == 0) {
        return write_scores(steps, job, draws, scores);
    }
    let raw_requests = summarise(steps, job, &mut draws.requests);
    if job.given.is_none() || job.may_filter() {
        draws.drawn = steps.scratch::<Drawn>(tasks).address;
        draw(steps, job, draws);
    }
    if let Some(scores) = job.scores {
        let requests = raw_requests.unwrap_or(draws.requests);
        write_scores(steps, job, Draws { requests, ..draws }, scores);
    }
}

/// Gives the requests their summaries and patches. Returns them with those of the raw logits, if these are
/// needed too.
fn summarise(steps: &mut Steps, job: &Job, requests: &mut Requests) -> Option<Requests> {
    let (Batch { rows: tasks, groups, .. }, Edits { biased, prompt, history, .. }) =
        (requests.batch, requests.edits);
    let shape @ (_, groups) = (tasks, groups.into());
    let mut summaries = |requests: &mut Requests| {
        [requests.batch.leads, requests.batch.sums] =
            [(); 2].map(|()| steps.matrix(shape, 4).address);
    };
    summaries(requests);
    let mut raw_requests = job.are_scores_raw.then(|| raw(*requests));
    raw_requests.as_mut().map(summaries);

    // Small blocks spread one row over many SMs.
    let most = steps.card.tuned(128, 64);
    let mut threads = groups.next_power_of_two().clamp(WARP.into(), most) as u32;
    if job.is_patched {
        let output = history.room + requests.positions.get() - 1;
        requests.patches =
            Patches::new(groups as u32, prompt.room as u32, output as u32, biased.room as u32);
        requests.patches.address = steps.matrix((tasks, requests.patches.record_bytes), 1).address;
        threads = slice_threads(steps.card, requests, biased.room + prompt.room + output);
    }
    let shared_bytes = summary::shared_bytes(threads, requests);
    let slices = groups.div_ceil(threads.into());
    let Batch { leads: raw_leads, sums: raw_sums, .. } =
        raw_requests.map_or(Batch::zeroed(), |it| it.batch);
    let params =
        EditParams { requests: *requests, slices: Divisor::new(slices), raw_leads, raw_sums };
    steps.launch(
        &draw_edit[job.element],
        LaunchShape { blocks: tasks * slices, threads, shared_bytes },
        &params,
    );
    raw_requests
}

/// Each slice of a row reads all of its lists. So the longer those are, the fewer slices there should be.
fn slice_threads(card: &Card, requests: &Requests, items: u64) -> u32 {
    let groups = u64::from(requests.batch.groups);
    let wanted = (items / 16).max(groups.min(card.tuned(256, 32))).next_power_of_two();
    let mut threads = wanted.clamp(WARP.into(), card.tuned(MAX_THREADS, 64).into()) as u32;
    while summary::shared_bytes(threads, requests) > card.shared_bytes_per_block {
        threads /= 2;
    }
    threads
}

/// Filters each task's logits and, unless the tokens are given, writes them.
fn draw(steps: &mut Steps, job: &Job, draws: Draws) {
    let (Batch { rows: tasks, groups, .. }, has_drafts) = (draws.requests.batch, job.shape().1 > 1);
    let shared_bytes = |threads| token::shared_bytes(threads, job.is_patched);
    // Under 128 threads, its select has so few bins that it takes more rounds.
    let mut threads = row_threads(steps.card, (tasks, groups.into()), (128, token::SM_THREADS));
    while shared_bytes(threads) > steps.card.shared_bytes_per_block {
        threads /= 2;
    }
    let mut params = draws;
    if has_drafts || job.given.is_some() {
        params.requests.batch.token_bytes = 0;
    }
    let grid = LaunchShape { blocks: tasks, threads, shared_bytes: shared_bytes(threads) };
    steps.launch(&draw_edited[job.element], grid, &params);
    if has_drafts && job.given.is_none() {
        verify(steps, job, draws);
    }
}

fn verify(steps: &mut Steps, job: &Job, draws: Draws) {
    let (tasks, groups) = (draws.requests.batch.rows, draws.requests.batch.groups.into());
    let requests = job.shape().0 as u64;
    let params = VerifyParams {
        draws,
        proposals: Proposals(Region::lines_if_any(
            job.proposals.map(|it| with_dense_rows(steps, it)),
        )),
        verdicts: steps.scratch::<Verdict>(tasks).address,
        distributions: steps.scratch::<Distribution>(tasks).address,
        residuals: steps.matrix((requests, groups), 4).address,
        groups: Divisor::new(groups),
    };
    let block = LaunchShape {
        blocks: tasks,
        threads: task_threads(steps.card, groups),
        shared_bytes: SHARED_BYTES,
    };
    steps.launch(&draw_judge[job.element], block, &params);
    let threads = steps.card.tuned(128, 64);
    let grid = LaunchShape {
        blocks: (requests * groups).div_ceil(threads.into()),
        threads,
        shared_bytes: 0,
    };
    steps.launch(&draw_residual[job.element], grid, &params);
    steps.launch(&draw_resolve[job.element], LaunchShape { blocks: requests, ..block }, &params);
}

/// From the summaries, if there are any.
fn write_scores(steps: &mut Steps, job: &Job, draws: Draws, scores: Scores) {
    let Batch { rows: blocks, groups, leads, .. } = draws.requests.batch;
    let threads = task_threads(steps.card, groups.into());
    let grid = LaunchShape {
        blocks,
        threads,
        shared_bytes: score::shared_bytes(threads, scores.top as u32),
    };
    let screen = job.given.map_or(Zeroable::zeroed(), |tokens| steps.take_screen(tokens));
    // A block for each short row would be mostly idle, and a GPU starts only one in a nanosecond.
    let (lanes, packed) = (groups.next_power_of_two(), steps.card.tuned(128, 64));
    let (kernel, grid) = match leads {
        0 if lanes <= WARP => {
            let blocks = (blocks * u64::from(lanes)).div_ceil(packed.into());
            (&draw_score_short, LaunchShape { blocks, threads: packed, shared_bytes: 0 })
        }
        0 => (&draw_score_alone, grid),
        _ => (&draw_score, grid),
    };
    let is_early = (job.are_scores_raw && job.given.is_none() && job.shape().1 == 1).into();
    steps.launch(
        &kernel[job.element],
        grid,
        &ScoreParams { draws, scores, screen, is_early, lanes },
    );
}

/// The block that sums a task's probabilities. Their bits depend on it, so only the length of a row chooses it.
fn task_threads(card: &Card, groups: u64) -> u32 {
    groups.next_power_of_two().clamp(WARP.into(), card.tuned(256, 64)) as u32
}
