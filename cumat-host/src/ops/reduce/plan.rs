//! Reductions on a GPU. A schedule decides the order of additions, so it may depend on the length of a line, but
//! never on how many there are or where they lie, unless the order makes no difference.

use cumat_device::algorithm::reduce::{Schedule, Shares, across_shared_bytes, along_shared_bytes};

use super::pass::{Pass, Reading, Work, is_across};
use crate::base::{Axis, Order, Region};
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

/// How one kind of pass shares out its work. The numbers were measured on an H100.
struct Tuning {
    /// Threads in a block, unless a team has more.
    threads: u32,
    /// The fewest threads in a team, if there is work for them, and the most.
    team: (u64, u64),
    /// The batches that a thread should have, since joining a team costs about as much as one. Each more adds
    /// to the time of a lone line.
    batches: u64,
    /// The most batches for which a line stays with one team, and spares a launch.
    lone_batches: u64,
    /// The spans of a long line. Many times the blocks that a GPU holds leave little of it idle at the end.
    spans: u64,
    /// The most batches of any thread. Rounding errors grow with them.
    most_batches: u64,
    /// How many times larger than its total a span is, at least. The last of a line may be almost empty.
    scratch_ratio: u64,
}

impl Tuning {
    fn of(card: &Card, pass: &Reading) -> Self {
        let along = Self {
            threads: card.tuned(128, 64),
            // Eight threads' runs fill a line of the cache.
            team: (8, 64),
            batches: card.tuned(4, 2),
            lone_batches: card.tuned(16, 2),
            spans: card.tuned(8192, 3),
            most_batches: card.tuned(64, 2),
            scratch_ratio: card.tuned(256, 0),
        };
        if pass.is_across {
            // The rest of the block reads adjacent items, and further blocks are usually beside it.
            let (threads, team) = (card.tuned(256, 64), (1, card.tuned(8, 2)));
            let (batches, spans) = (card.tuned(8, 1), card.tuned(1024, 3));
            // But if the lines are short, only the spans give a GPU enough threads.
            Self { threads, team, batches, spans, most_batches: card.tuned(16, 2), ..along }
        } else if pass.reads_totals {
            // There are few, so only their latency counts.
            Self { team: (8, card.tuned(512, 64)), batches: 1, ..along }
        } else {
            along
        }
    }

    fn shares(
        &self,
        pass: &Reading,
        (run_len, batch_runs): (usize, usize),
        total_bytes: u64,
    ) -> Shares {
        let batch_items = (batch_runs * if pass.is_across { 1 } else { run_len }) as u64;
        let all = pass.size().1.div_ceil(batch_items).max(1);
        let team =
            all.div_ceil(self.batches).clamp(self.team.0, self.team.1).min(all).next_power_of_two();
        let mut batches = all.div_ceil(team);
        if batches > self.lone_batches {
            let team_bytes = team * batch_items * pass.src.item_bytes;
            let least = self.batches.max((self.scratch_ratio * total_bytes).div_ceil(team_bytes));
            // Where that is very many, spans that are all equal need only half of the ratio.
            let line_bytes = pass.size().1 * pass.src.item_bytes;
            let equal_spans = (2 * line_bytes / (self.scratch_ratio * total_bytes).max(1)).max(1);
            let least = least.min(batches.div_ceil(equal_spans).max(self.most_batches));
            let most = (batches / self.spans).min(self.most_batches).max(least);
            batches = batches.div_ceil(batches.div_ceil(most));
        }
        Shares { team: team as u32, batches: batches as u32, run_len, batch_runs }
    }
}

/// Cuts an exact reduction across lines into more spans, if it would otherwise leave most of a GPU idle.
fn spread(card: &Card, pass: &Reading, shares: Shares, total_bytes: u64) -> Shares {
    /// Half of the scratch memory that any reduction may take.
    const SPARE_BYTES: u64 = 512 << 10;
    // The launch for the totals takes about as long as this many batches.
    if shares.batches <= card.tuned(4, 1) {
        return shares;
    }
    let ((results, len), team) = (pass.size(), u64::from(shares.team));
    let span_threads = results.div_ceil(shares.run_len as u64) * team;
    let spans = (card.sms * 1024 / span_threads).min(SPARE_BYTES / (results * total_bytes)).max(1);
    let batches = len.div_ceil(spans * team * shares.batch_runs as u64).max(card.tuned(2, 1));
    Shares { batches: batches.min(shares.batches.into()) as u32, ..shares }
}

/// Gives each thread across lines one result rather than a run of them, if the runs would be part empty, or too few to
/// keep a warp on each of a GPU's schedulers. A batch then takes a fraction of the instructions.
fn thinned<W: Work>(card: &Card, pass: Pass<W>) -> Pass<W> {
    let Some(thin) = pass.work.thin().filter(|_| pass.reading.is_across) else { return pass };
    let (reading, work) = (&pass.reading, &pass.work);
    let (batch @ (run_len, _), (results, len)) = (work.batch(reading), reading.size());
    let shares = Tuning::of(card, reading).shares(reading, batch, work.total_bytes());
    let thread_lines = u64::from(shares.batches) * shares.batch_runs as u64;
    let threads = results.div_ceil(run_len as u64) * len.div_ceil(thread_lines);
    // A launch takes longer than two batches.
    let is_sparse = shares.batches > 2 && threads <= card.sms * 128;
    let is_thin = results < run_len as u64 || is_sparse;
    if is_thin { Pass { work: thin, ..pass } } else { pass }
}

pub(crate) fn reduce<W: Work>(steps: &mut Steps, first: Pass<W>) {
    steps.scope(|steps| {
        let mut next = Some(thinned(steps.card, first));
        while let Some(pass) = next {
            let (schedule, grid) = schedule(steps.card, &pass);
            let address =
                pass.totals_bytes(schedule.spans()).map(|bytes| steps.scratch::<u8>(bytes).address);
            let totals;
            (totals, next) = pass.leaving(schedule.spans(), address);
            pass.work.launch(steps, &pass.reading, totals, (schedule, grid));
        }
    });
}

fn schedule(
    card: &Card,
    Pass { reading: pass, work }: &Pass<impl Work>,
) -> (Schedule, LaunchShape) {
    let (tuning, total_bytes) = (Tuning::of(card, pass), work.total_bytes());
    let ((results, len), mut shares) =
        (pass.size(), tuning.shares(pass, work.batch(pass), total_bytes));
    if pass.is_across && work.is_exact() && results > 0 {
        shares = spread(card, pass, shares, total_bytes);
    }
    let threads = tuning.threads.max(shares.team);
    if pass.is_across {
        let schedule = Schedule::across(results, len, shares, threads / shares.team);
        let shared_bytes = across_shared_bytes(threads, shares.run_len, total_bytes as usize);
        return (
            schedule,
            LaunchShape { blocks: schedule.blocks_across(threads), threads, shared_bytes },
        );
    }
    along(Schedule::along(results, len, shares), threads)
}

fn along(schedule: Schedule, threads: u32) -> (Schedule, LaunchShape) {
    let blocks = schedule.blocks_along(threads);
    (schedule, LaunchShape { blocks, threads, shared_bytes: along_shared_bytes() })
}

/// The one launch of a reduction and then a map, if they go along the rows of `lines`, which are a matrix's
/// contiguous ones, and a block can keep each near.
pub(crate) fn whole_lines(
    card: &Card,
    lines: Region,
    (axis, order): (Axis, Order),
    (run_len, batch_runs): (usize, usize),
) -> Option<(Schedule, LaunchShape)> {
    // Up to this length, what does not stay in a block's registers is still in the L2 cache when it is read again.
    if axis == Axis::All
        || is_across(axis, order)
        || lines.row_bytes() > card.tuned(256 << 10, 12 << 10)
    {
        return None;
    }
    let all = lines.cols.div_ceil((run_len * batch_runs) as u64) as u32;
    // A multiprocessor holds only one block of 512, which pays only if a line about fills its registers or is very long.
    let most = card.tuned(if matches!(all, 0..=384 | 513..=2048) { 256 } else { 512 }, 64);
    let team = all.next_power_of_two().min(most);
    let shares = Shares { team, batches: all.div_ceil(team), run_len, batch_runs };
    Some(along(Schedule::along(lines.rows, lines.cols, shares), team.max(card.tuned(128, 64))))
}
