//! On the CPU, by the kernels' rules. Each thread edits one row at a time in scratch memory.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cumat_device::algorithm::Host;
use cumat_kernels::draw::GROUP;
use cumat_kernels::draw::rules::{NO_TOKEN, logit, ordinal};
use cumat_kernels::draw::server::rules::*;
use cumat_kernels::draw::server::score::Scores;
use cumat_kernels::draw::server::verify::{Proposals, Verdict};
use cumat_kernels::draw::server::{Edits, Requests, Task};
use cumat_kernels::integers::Integers;

use super::super::cpu::{Row, pick, stored};
use super::super::job::{Job, raw};
use crate::base::number::{Number, by_element};
use crate::base::{Fault, Region, pointer};
use crate::runtime::host::{HostScratch, TASK_BYTES, threads};

pub(crate) unsafe fn serve(job: &Job) -> Result<(), Fault> {
    let (requests, cols) = (job.shape().0 as u64, job.logits.cols as usize);
    let bytes = job.requests.batch.rows.saturating_mul(job.logits.row_bytes());
    let workers = threads::count().min(requests).min(bytes / TASK_BYTES).max(1) as usize;
    let (room, next) = (2 * cols.max(1), AtomicU64::new(0));
    let mut scratch = HostScratch::new(workers * room * size_of::<u32>())?;
    // SAFETY: the states are only read after this, and each request belongs to one worker.
    unsafe {
        (0..requests).for_each(|request| job.requests.advance::<Host>(request));
        threads::for_each_chunk(&mut scratch.values::<u32>()[..workers * room], room, &|_, own| {
            let (logits, words) = own[..2 * cols].split_at_mut(cols);
            let mut worker = Worker { job, logits: bytemuck::cast_slice_mut(logits), words };
            while let Some(request) = Some(next.fetch_add(1, Relaxed)).filter(|&it| it < requests) {
                worker.serve(request);
            }
        });
    }
    Ok(())
}

/// Each method meets the CPU contract for the job, and takes one of its tasks.
struct Worker<'a> {
    job: &'a Job,
    /// Those of the last task that was settled.
    logits: &'a mut [f32],
    /// One for each, for any use.
    words: &'a mut [u32],
}

impl Worker<'_> {
    unsafe fn serve(&mut self, request: u64) {
        let (job, requests, mut has_ended) = (self.job, &self.job.requests, false);
        for position in 0..requests.positions.get() {
            let task = requests.task(request * requests.positions.get() + position);
            // SAFETY: the task and its token are this worker's.
            unsafe {
                let mut distribution = None;
                if job.given.is_none() {
                    let drawn = if has_ended { None } else { self.draw(task) };
                    (distribution, has_ended) = (drawn.map(|it| it.0), drawn.is_none_or(|it| it.2));
                    requests.tokens().set::<Host>(
                        request,
                        position,
                        drawn.map_or(NO_TOKEN, |it| it.1),
                    );
                }
                let Some(scores) = &job.scores else { continue };
                let token = requests.tokens().get::<Host>(request, position);
                if token >= job.logits.cols {
                    distribution = None;
                } else if job.are_scores_raw || job.given.is_some() {
                    let requests = if job.are_scores_raw { &raw(*requests) } else { requests };
                    distribution = self.settle(requests, task, None).map(|it| it.0);
                }
                self.score(scores, task, token, distribution.as_ref());
            }
        }
    }

    /// The task's distribution, its token, and whether that is its request's last.
    unsafe fn draw(&mut self, task: Task) -> Option<(Distribution, u64, bool)> {
        let (requests, proposals) =
            (&self.job.requests, Proposals(Region::lines_if_any(self.job.proposals)));
        // SAFETY: the caller vouches for the task, and proposals are read only for tokens of the row.
        unsafe {
            let (share, draft) =
                (requests.random_share::<Host>(task.request, 0)?, requests.draft::<Host>(task));
            let (distribution, token) =
                self.settle(requests, task, (draft == NO_TOKEN).then_some(share))?;
            if let Some(token) = token {
                return Some((distribution, token, true));
            }
            let target = distribution.probability(draft as u32, *self.logits.get(draft as usize)?);
            match proposals.judge::<Host>(requests, task, draft, target) {
                Verdict::ACCEPTED => Some((distribution, draft, false)),
                Verdict::REFUSED => {
                    let proposed = |token| proposals.of::<Host>(task, draft, token);
                    (0..self.logits.len() as u32).map(proposed).all(is_probability).then_some(())?;
                    let masses = self.logits.iter().zip(0..).map(|(&logit, token)| {
                        residual_mass(residual(
                            distribution.probability(token, logit),
                            proposed(token),
                        ))
                    });
                    let token =
                        pick(masses, share).or_else(|| self.settle(requests, task, Some(share))?.1);
                    Some((distribution, token?, true))
                }
                _ => None,
            }
        }
    }

    /// Reads a task's logits, and finds their distribution and the token that a `share` picks.
    unsafe fn settle(
        &mut self,
        requests: &Requests,
        task: Task,
        share: Option<u64>,
    ) -> Option<(Distribution, Option<u64>)> {
        // SAFETY: the caller vouches for the task.
        let filters = unsafe {
            self.edit(requests, task)?;
            requests.batch.filters::<Host>(task.request)?
        };
        let row = Row::new(self.logits.iter().copied(), &filters)?;
        let (softmax, last) = (row.softmax, logit(row.cut.ordinal()));
        let ties = self.logits.iter().zip(0..).filter(|(logit, _)| **logit == last);
        let last_tie = ties.take(row.cut.ties() as usize).last().map_or(0, |(_, token)| token);
        let total = row.kept_masses().sum::<u64>() as f32 / softmax.unit;
        let distribution =
            Distribution { scale: softmax.scale, max: softmax.max, total, last, last_tie };
        Some((distribution, share.and_then(|share| row.pick(share))))
    }

    /// There is no row if the task has none, or its request has a value that is out of range.
    unsafe fn edit(&mut self, requests: &Requests, task: Task) -> Option<()> {
        unsafe fn widen<T: Number<Sum = f32>>(logits: Region, address: u64, row: &mut [f32]) {
            // SAFETY: the caller vouches for the row.
            row.iter_mut()
                .zip(unsafe { stored::<T>(logits, address) })
                .for_each(|(to, from)| *to = from);
        }

        let Edits { biased, biases, prompt, history, .. } = &requests.edits;
        let widen =
            by_element!(T in scaled => widen::<T> as unsafe fn(_, _, &mut [f32]))[self.job.element];
        // SAFETY: the task has this row and this mask, and its lists have these lengths.
        unsafe {
            let (address, mask) = requests.source::<Host>(task)?;
            let (lens, penalties) = requests.lengths_and_penalties::<Host>(task)?;
            widen(self.job.logits, address, self.logits);
            if lens.biased != 0 {
                self.words.fill(0);
                self.note(task, (&biased.tokens, lens.biased), |_, place| place + 1)?;
                self.change(|logit, after| {
                    logit + *pointer::<f32>(biases.at(task.request, (after - 1).into()))
                });
            }
            if lens.prompt | lens.history | lens.drafts != 0 {
                self.words.fill(0);
                self.note(task, (&prompt.tokens, lens.prompt), |_, _| IN_PROMPT)?;
                self.note(task, (&history.tokens, lens.history), |tally, _| tally + 1)?;
                self.note(task, (&requests.drafts, lens.drafts), |tally, _| tally + 1)?;
                self.change(|logit, tally| penalties.apply(logit, tally));
            }
            for (logits, group) in self.logits.chunks_mut(GROUP).zip(0..) {
                let kept = mask.kept::<Host>(group);
                for (place, logit) in logits.iter_mut().enumerate() {
                    *logit = if kept >> place & 1 != 0 { *logit } else { f32::NEG_INFINITY };
                }
            }
        }
        Some(())
    }

    /// Updates the word of each token in the request's list, given its place there. It fails at a token that
    /// the row lacks.
    unsafe fn note(
        &mut self,
        task: Task,
        (list, len): (&Integers, u32),
        update: impl Fn(u32, u32) -> u32,
    ) -> Option<()> {
        for place in 0..len {
            // SAFETY: the request's line has this many items.
            let token = unsafe { list.get::<Host>(task.request, place.into()) };
            if token != NO_TOKEN {
                let word = self.words.get_mut(token as usize)?;
                *word = update(*word, place);
            }
        }
        Some(())
    }

    /// Changes each logit whose word is not zero.
    fn change(&mut self, change: impl Fn(f32, u32) -> f32) {
        for (logit, &word) in
            self.logits.iter_mut().zip(&*self.words).filter(|(_, word)| **word != 0)
        {
            *logit = change(*logit, word);
        }
    }

    /// If there is a distribution, it is that of the logits, which have the token.
    unsafe fn score(
        &mut self,
        scores: &Scores,
        task: Task,
        token: u64,
        distribution: Option<&Distribution>,
    ) {
        let (logits, n) = (&*self.logits, scores.top as usize);
        let found = distribution.map(|it| {
            let own = logits[token as usize];
            let ahead = logits
                .iter()
                .zip(0..)
                .filter(|&(&logit, token)| logit >= own && it.keeps(token, logit));
            (it, own, if scores.ranks.width == 0 { 0 } else { ahead.count() as u32 })
        });
        let len = if found.is_some() { n.min(logits.len()) } else { 0 };
        if len > 0 {
            let key = |&token: &u32| (ordinal(logits[token as usize]), token);
            self.words.iter_mut().zip(0..).for_each(|(word, token)| *word = token);
            self.words.select_nth_unstable_by_key(len - 1, key).0.sort_unstable_by_key(key);
        }
        // SAFETY: the task's results are this worker's.
        unsafe {
            scores.write::<Host>(task, (token, logits.len() as u32), found);
            for place in 0..n {
                let entry = distribution.zip(self.words[..len].get(place));
                scores.write_top::<Host>(
                    task,
                    place as u64,
                    entry.map(|(it, &token)| (it, token, logits[token as usize])),
                );
            }
        }
    }
}
