//! A block for each task, which finds the log-probability and the rank of its token, and its top `n`.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{Global, Memory, Ptr};
use cumat_device::raw::block::{BlockReduce, BlockSelect, sort_distinct};
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, index_1d, load, see_earlier_kernels, sync_threads, thread_idx_x,
    wait_for_previous_kernel,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::Team;
use cumat_device::{Params, WARP};

use super::Task;
use super::distribution::{BATCH, BlockSettle, Settled, settle_in_team};
use super::edited::Edited;
use super::rules::Distribution;
use super::token::Draws;
use crate::check::Screen;
use crate::draw::GROUP;
use crate::draw::load::Logit;
use crate::draw::row::{Logits, Row};
use crate::draw::rules::{NO_TOKEN, Scale, logit, ordinal};
use crate::draw::summary::Summary;
use crate::element::kernel_tables;
use crate::integers::Integers;
use crate::lines::Lines;

/// Where the results go. Those that are not wanted have no width.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Scores {
    /// A line for each request, with an `f32` for each of its tasks.
    pub values: Lines,
    /// The same, of integers.
    pub ranks: Integers,
    /// A line of `top` for each task.
    pub top_tokens: Integers,
    /// The same, of `f32`s.
    pub top_values: Lines,
    /// How many that is.
    pub top: u64,
}

/// # Safety
/// Each method needs the results to be in the memory `M`, and is called once for each of them.
#[allow(clippy::missing_safety_doc)]
impl Scores {
    /// Writes the results for a task's token, which is padding unless it is in the row. `found` has the token's logit and the
    /// number of tokens that are kept and at least as large, if the task can be drawn from.
    #[inline(always)]
    pub unsafe fn write<M: Memory>(
        &self,
        task: Task,
        (token, cols): (u64, u32),
        found: Option<(&Distribution, f32, u32)>,
    ) {
        let (value, rank) = match found {
            _ if token >= cols.into() => (0.0, 0),
            Some((distribution, logit, rank)) => (
                distribution.log_probability(token as u32, logit),
                if distribution.keeps(token as u32, logit) { rank } else { cols },
            ),
            None => (f32::NAN, 0),
        };
        // SAFETY: the task has these places.
        unsafe {
            M::write(Ptr::new(self.values.at(task.request, task.position)), value);
            if self.ranks.width != 0 {
                self.ranks.set::<M>(task.request, task.position, rank.into());
            }
        }
    }

    /// Writes one of a task's top `n`: a token with its logit, if there is one.
    #[inline(always)]
    pub unsafe fn write_top<M: Memory>(
        &self,
        task: Task,
        place: u64,
        found: Option<(&Distribution, u32, f32)>,
    ) {
        let (token, value) = match found {
            Some((distribution, token, logit)) if distribution.keeps(token, logit) => {
                (token.into(), distribution.log_probability(token, logit))
            }
            _ => (NO_TOKEN, f32::NEG_INFINITY),
        };
        // SAFETY: the task has these places.
        unsafe {
            self.top_tokens.set::<M>(task.number, place, token);
            M::write(Ptr::new(self.top_values.at(task.number, place)), value);
        }
    }
}

/// Parameters of the kernels, whose grids have a block for each task. Its threads are a power of two, on
/// which the bits of the results depend.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ScoreParams {
    /// The tasks, with their tokens.
    pub draws: Draws,
    /// The results. Only `draw_score` has a top `n`.
    pub scores: Scores,
    /// For tokens that the caller gave.
    pub screen: Screen,
    /// Not zero if the logits are raw, and the launch before is the `draw_edited` that writes the tokens. All but
    /// the token's own results are then found while that runs.
    pub is_early: u32,
    /// For `draw_score_short`, whose grid has a team of this many lanes for each task instead: a power of two, and at
    /// least a row's groups.
    pub lanes: u32,
}

kernel_tables! { ScoreParams, T in scaled as "":
    draw_score = score::<T>, registers = 64;
    draw_score_alone = score_alone::<T>, registers = 64;
    draw_score_short = score_short::<T>, registers = 64;
}

/// The shared memory of a block of this many threads, for the top `n`.
pub const fn shared_bytes(threads: u32, n: u32) -> u32 {
    let mut layout = SharedLayout::new();
    BlockScore::new(&mut layout, threads, n);
    layout.bytes()
}

#[inline(always)]
unsafe fn score<T: Logit>(p: Params<ScoreParams>) {
    let (task, n) = (p.draws.requests.task(block_idx_x().into()), p.scores.top as u32);
    let block = BlockScore::new(&mut SharedLayout::new(), block_dim_x(), n);
    let requests = &p.draws.requests;
    // SAFETY: the whole block has this task, and so takes the same arms. Each result has one thread. Before its
    // wait, an early block reads only what `draw_edited` does not write, and writes nothing.
    unsafe {
        let row = if p.is_early != 0 {
            see_earlier_kernels();
            Row::<Edited<T>>::edited(requests, task)
        } else {
            wait_for_previous_kernel();
            p.token_and_row::<T>(task).1
        };
        let (mut settled, mut top_len) = (None, 0);
        if let Some(row) = &row {
            settled = block.settle.settle(&p.draws, task, row);
            top_len = if settled.is_some() & (n != 0) { block.select_top(row, n) } else { 0 };
        }
        wait_for_previous_kernel();
        let (token, mut found) =
            (requests.tokens().get::<Global>(task.request, task.position), None);
        let row = row.filter(|row| token < row.cols.into());
        if let (Some(row), Some(Settled { distribution, kept })) = (row, settled) {
            let own = row.logits.logit(token as u32);
            let is_ranked = (p.scores.ranks.width != 0) & (own >= f32::MIN);
            let rank = if is_ranked { block.counts.sums(count_from(&row, own)).1 } else { 0 };
            found = Some((distribution, own, rank.min(kept)));
        }
        p.finish(thread_idx_x() == 0, task, token, found);
        let mut place = thread_idx_x();
        while place < n {
            let entry = found.as_ref().filter(|_| place < top_len).map(|(distribution, ..)| {
                let (ordinal, index) = block.select.get(place);
                (distribution, block.token_at(index), logit(ordinal))
            });
            p.scores.write_top::<Global>(task, place.into(), entry);
            place += block_dim_x();
        }
    }
}

/// The temperature is one value above zero, and there is no edit and no filter.
#[inline(always)]
unsafe fn score_alone<T: Logit>(p: Params<ScoreParams>) {
    let task = p.draws.requests.task(block_idx_x().into());
    let block = BlockScore::new(&mut SharedLayout::new(), block_dim_x(), 0);
    let temperature = f32::from_bits(p.draws.requests.batch.settings.temperature.value as u32);
    // SAFETY: the whole block has this task, and so takes the same arms.
    unsafe {
        let (token, row) = p.token_and_row::<T>(task);
        let mut found = None;
        if let Some(Row { logits: Edited { stored, .. }, groups, .. }) = row {
            let (own, scale) = (stored.logit(token as u32), Scale::new(temperature));
            let (mut group, mut summary, mut count) = (thread_idx_x(), Summary::EMPTY, 0);
            while group < groups {
                count += summary.add_group(stored.group(group), own, scale);
                group += block_dim_x();
            }
            let rank = block.counts.sums(count).1;
            found = block.settle.unfiltered(summary, scale).map(|it| (it.distribution, own, rank));
        }
        p.finish(thread_idx_x() == 0, task, token, found);
    }
}

/// Like [`score_alone`], with the same bits, for rows of at most a warp's groups.
#[inline(always)]
unsafe fn score_short<T: Logit>(p: Params<ScoreParams>) {
    let (batch, team) = (&p.draws.requests.batch, Team::new(p.lanes));
    let number = index_1d() >> p.lanes.trailing_zeros();
    let task = p.draws.requests.task(number.min(batch.rows - 1));
    let scale = Scale::new(f32::from_bits(batch.settings.temperature.value as u32));
    // SAFETY: the task exists, and so does each group that is read. All lanes reach the teams' steps.
    unsafe {
        let (token, row) = p.token_and_row::<T>(task);
        let (mut own, mut summary, mut count) = (0.0, Summary::EMPTY, 0);
        if let Some(Row { logits: Edited { stored, .. }, groups, .. }) = row
            && team.member < groups
        {
            own = stored.logit(token as u32);
            count = summary.add_group(stored.group(team.member), own, scale);
        }
        let (rank, distribution) = (team.sums(count).1, settle_in_team(team, summary, scale));
        let found = distribution.map(|it| (it, own, rank));
        p.finish((team.member == 0) & (number < batch.rows), task, token, found);
    }
}

impl Summary {
    /// Joins a group to the summary, and counts its logits that are at least `least`.
    #[inline(always)]
    fn add_group(&mut self, logits: [f32; GROUP], least: f32, scale: Scale) -> u32 {
        let mut count = 0;
        for i in 0..GROUP {
            count += u32::from(logits[i] >= least);
        }
        *self = self.join(Self::of(logits, scale), scale);
        count
    }
}

impl ScoreParams {
    /// A task's token, and its row if it has one and the token is in that.
    #[inline(always)]
    unsafe fn token_and_row<T: Logit>(&self, task: Task) -> (u64, Option<Row<Edited<T>>>) {
        let requests = &self.draws.requests;
        // SAFETY: the caller vouches for the task.
        unsafe {
            let token = requests.tokens().get::<Global>(task.request, task.position);
            (token, Row::edited(requests, task).filter(|row| token < row.cols.into()))
        }
    }

    #[inline(always)]
    unsafe fn finish(
        &self,
        is_writer: bool,
        task: Task,
        token: u64,
        found: Option<(Distribution, f32, u32)>,
    ) {
        let cols = self.draws.requests.batch.cols;
        if is_writer {
            let found = found.as_ref().map(|(distribution, own, rank)| (distribution, *own, *rank));
            // SAFETY: only this thread writes these results.
            unsafe {
                if token >= cols.into() {
                    self.screen.reject(task.number, token & self.screen.padding);
                }
                self.scores.write::<Global>(task, (token, cols), found);
            }
        }
    }
}

/// The leads of every `block_dim_x()`th group from `first`. Past the end, they are negative infinity.
#[inline(always)]
unsafe fn batch_of_leads<L>(row: &Row<L>, first: u32) -> [f32; BATCH] {
    let mut leads = [f32::NEG_INFINITY; BATCH];
    for i in 0..BATCH {
        let group = first + i as u32 * block_dim_x();
        if group < row.groups {
            // SAFETY: the row has the group.
            leads[i] = unsafe { load(row.leads + 4 * u64::from(group)) };
        }
    }
    leads
}

/// This thread's share of the logits that are at least `least`, which is finite.
#[inline(always)]
unsafe fn count_from<T: Logit>(row: &Row<Edited<T>>, least: f32) -> u32 {
    let (threads, mut first, mut count) = (block_dim_x(), thread_idx_x(), 0);
    while first < row.groups {
        // SAFETY: only groups of the row have a finite lead.
        unsafe {
            // Few groups are usually wanted, and a warp reads all that it has found together.
            let (mut wanted, mut done) = (0u32, 0);
            while (done < u32::BITS) & (first + done * threads < row.groups) {
                let leads = batch_of_leads(row, first + done * threads);
                for i in 0..BATCH {
                    wanted |= u32::from(leads[i] >= least) << (done + i as u32);
                }
                done += BATCH as u32;
            }
            while wanted != 0 {
                count += row.logits.count_from(first + wanted.trailing_zeros() * threads, least);
                wanted &= wanted - 1;
            }
        }
        first += u32::BITS * threads;
    }
    count
}

/// The shared memory of a block. The whole block makes each call.
#[derive(Clone, Copy)]
struct BlockScore {
    settle: BlockSettle,
    counts: BlockReduce<u32>,
    bound: BlockReduce<u32>,
    select: BlockSelect<u32>,
    /// Groups that hold the top `n`, in the order of the row.
    groups: SharedSlice<u32>,
}

impl BlockScore {
    #[inline(always)]
    const fn new(layout: &mut SharedLayout, threads: u32, n: u32) -> Self {
        // The first round of a selection then usually has room for all that is within its bound.
        let capacity = if n < 128 { 8 * n } else { 1024 + n };
        Self {
            settle: BlockSettle::new(layout),
            counts: BlockReduce::new(layout),
            bound: BlockReduce::new(layout),
            select: BlockSelect::new(layout, threads, capacity),
            groups: layout.slice(capacity),
        }
    }

    /// Puts the row's largest logits in order, and returns how many there are, up to `n`. They all lie in the
    /// `n` groups with the largest leads.
    #[inline(always)]
    unsafe fn select_top<L: Logits>(self, row: &Row<L>, n: u32) -> u32 {
        // SAFETY: all threads are here. Each bound has as many items within it as are asked for, and barriers
        // separate the two selections and the list between them.
        unsafe {
            let lead = |group: u32| (ordinal(load(row.leads + 4 * u64::from(group))), true);
            let bound = self.bound(row, n);
            let groups = self.select.select::<4>(n.min(row.groups), row.groups, bound, lead);
            let mut number = thread_idx_x();
            while number < groups.len {
                self.groups.store(number, self.select.get(number).1);
                number += block_dim_x();
            }
            sync_threads();
            sort_distinct(self.groups, groups.len);
            let (len, bound) =
                (groups.len * GROUP as u32, if n > row.groups { u32::MAX } else { groups.bound });
            let tokens = self.select.select::<1>(
                n.min(len),
                len,
                bound,
                #[inline(always)]
                |index| (ordinal(row.logits.logit(self.token_at(index))), true),
            );
            self.select.sort(tokens);
            n.min(len)
        }
    }

    /// An ordinal that `n` leads are within, if there are so many: the last of the best of as many teams.
    #[inline(always)]
    unsafe fn bound<L>(self, row: &Row<L>, n: u32) -> u32 {
        if n > block_dim_x() {
            return u32::MAX;
        }
        let (mut first, mut best) = (thread_idx_x(), f32::NEG_INFINITY);
        // SAFETY: all threads reach the reductions.
        unsafe {
            while first < row.groups {
                let leads = batch_of_leads(row, first);
                for i in 0..BATCH {
                    best = best.max(leads[i]);
                }
                first += BATCH as u32 * block_dim_x();
            }
            let team = Team::new((block_dim_x() / n.next_power_of_two()).min(WARP));
            !self.bound.min(!team.min(ordinal(best)))
        }
    }

    /// The token at an index among those of the listed groups.
    #[inline(always)]
    unsafe fn token_at(self, index: u32) -> u32 {
        // SAFETY: the list has the group, and a barrier has followed its sort.
        (unsafe { self.groups.load(index / GROUP as u32) }) * GROUP as u32 + index % GROUP as u32
    }
}
