//! Reductions on a GPU. A schedule decides the order of additions, so it may depend on the length of a line, but
//! never on how many there are or where they lie.

use cumat_device::algorithm::reduce::{Schedule, Shares, across_shared_bytes, along_shared_bytes};
use cumat_kernels::reduce::ReduceParams;

use super::Pass;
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
    fn of(card: &Card, pass: &Pass) -> Self {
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
            Self { threads, team, batches: card.tuned(8, 1), spans: card.tuned(1024, 3), ..along }
        } else if pass.reads_totals {
            // There are few, so only their latency counts.
            Self { team: (8, card.tuned(512, 64)), batches: 1, ..along }
        } else {
            along
        }
    }

    fn shares(&self, pass: &Pass) -> Shares {
        let (run_len, batch_runs) = pass.stage.batch;
        let batch_items = (batch_runs * if pass.is_across { 1 } else { run_len }) as u64;
        let all = pass.size().1.div_ceil(batch_items).max(1);
        let team =
            all.div_ceil(self.batches).clamp(self.team.0, self.team.1).min(all).next_power_of_two();
        let mut batches = all.div_ceil(team);
        if batches > self.lone_batches {
            let team_bytes = team * batch_items * pass.src.item_bytes;
            let least = self
                .batches
                .max((self.scratch_ratio * pass.stage.total_bytes).div_ceil(team_bytes));
            let most = (batches / self.spans).min(self.most_batches).max(least);
            batches = batches.div_ceil(batches.div_ceil(most));
        }
        Shares { team: team as u32, batches: batches as u32, run_len, batch_runs }
    }
}

pub(crate) fn reduce(steps: &mut Steps, first: Pass) {
    steps.scope(|steps| {
        let mut next = Some(first);
        while let Some(pass) = next {
            let (schedule, grid) = schedule(steps.card, &pass);
            let totals =
                pass.totals_bytes(schedule.spans()).map(|bytes| steps.scratch::<u8>(bytes).address);
            let operands;
            (operands, next) = pass.leaving(schedule.spans(), totals);
            steps.launch(&pass.stage.kernel, grid, &ReduceParams { operands, schedule });
        }
    });
}

fn schedule(card: &Card, pass: &Pass) -> (Schedule, LaunchShape) {
    let tuning = Tuning::of(card, pass);
    let ((results, len), shares) = (pass.size(), tuning.shares(pass));
    let threads = tuning.threads.max(shares.team);
    if pass.is_across {
        let schedule = Schedule::across(results, len, shares, threads / shares.team);
        let shared_bytes =
            across_shared_bytes(threads, shares.run_len, pass.stage.total_bytes as usize);
        return (
            schedule,
            LaunchShape { blocks: schedule.blocks_across(threads), threads, shared_bytes },
        );
    }
    let schedule = Schedule::along(results, len, shares);
    (
        schedule,
        LaunchShape {
            blocks: schedule.blocks_along(threads),
            threads,
            shared_bytes: along_shared_bytes(),
        },
    )
}
