//! Speculation: judging drafts, and drawing from what is left after the first that is refused.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::{Global, Memory, Ptr};
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, index_1d, load, store, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::{lane_id, warp_id};

use super::distribution::BlockSettle;
use super::edited::Edited;
use super::rules::{Distribution, accepts, is_probability, residual, residual_mass};
use super::token::Draws;
use super::{Requests, Task};
use crate::draw::load::Logit;
use crate::draw::locate::{BlockLocate, pick_lane};
use crate::draw::row::{Logits, Row, Stored, load_piece};
use crate::draw::rules::NO_TOKEN;
use crate::draw::{GROUP, PIECE};
use crate::element::kernel_tables;
use crate::lines::Lines;

/// What becomes of one position of a request, if all earlier drafts are accepted.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Verdict(u32);

impl Verdict {
    /// Its token is its draft.
    pub const ACCEPTED: Self = Self(0);
    /// Its token is drawn from the residuals, or as any other if rounding has left none. It is the last.
    pub const REFUSED: Self = Self(1);
    /// It has no draft. Its token is drawn as any other, and is the last.
    pub const UNDRAFTED: Self = Self(2);
    /// It has no token.
    pub const FAILED: Self = Self(3);
}

/// The distributions that the drafts were drawn from.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Proposals(
    /// A line of `f32`s for each draft. The address is zero if each draft was certain.
    pub Lines,
);

/// # Safety
/// Each method needs the operands to be in the memory `M`, and its task to be one of the requests'.
#[allow(clippy::missing_safety_doc)]
impl Proposals {
    /// The probability of a token of the row, at a task that has this draft.
    #[inline(always)]
    pub unsafe fn of<M: Memory>(&self, task: Task, draft: u64, token: u32) -> f32 {
        match self.0.address {
            0 => f32::from(draft == token.into()),
            // SAFETY: each task but a request's last has a line.
            _ => unsafe { M::read(Ptr::new(self.0.at(task.number - task.request, token.into()))) },
        }
    }

    /// The verdict on a draft in the row, which has this probability in the task's distribution.
    #[inline(always)]
    pub unsafe fn judge<M: Memory>(
        &self,
        requests: &Requests,
        task: Task,
        draft: u64,
        target: f32,
    ) -> Verdict {
        // SAFETY: the caller vouches for the task, and a draft's number comes after the draw's.
        let (proposed, share) = unsafe {
            (
                self.of::<M>(task, draft, draft as u32),
                requests.random_share::<M>(task.request, task.position + 1),
            )
        };
        match share.filter(|_| is_probability(proposed)) {
            Some(share) if accepts(target, proposed, share) => Verdict::ACCEPTED,
            Some(_) => Verdict::REFUSED,
            None => Verdict::FAILED,
        }
    }
}

impl Requests {
    /// A task's draft, or -1.
    ///
    /// # Safety
    /// The requests are in this memory, and have the task.
    #[inline(always)]
    pub unsafe fn draft<M: Memory>(&self, Task { request, position, .. }: Task) -> u64 {
        let is_last = position + 1 == self.positions.get();
        // SAFETY: each other task has a draft.
        if is_last { NO_TOKEN } else { unsafe { self.drafts.get::<M>(request, position) } }
    }
}

/// Parameters of all three kernels, which run in turn after `draw_edited`. Blocks are a power of two.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct VerifyParams {
    /// The tasks. `draw_resolve` writes their tokens.
    pub draws: Draws,
    /// Their lines are dense.
    pub proposals: Proposals,
    /// A [`Verdict`] for each task.
    pub verdicts: u64,
    /// A [`Distribution`] for each task.
    pub distributions: u64,
    /// An `f32` for each group of each request: its residuals, or a NaN if a proposal is invalid.
    pub residuals: u64,
    /// The groups of a row.
    pub groups: Divisor,
}

kernel_tables! { VerifyParams, T in scaled as "":
    draw_judge = judge::<T>, registers = 64;
    draw_residual = weigh_residuals::<T>, registers = 128;
    draw_resolve = resolve::<T>, registers = 64;
}

/// The shared memory of a block of `draw_judge` or `draw_resolve`.
pub const SHARED_BYTES: u32 = {
    let mut layout = SharedLayout::new();
    BlockSettle::new(&mut layout);
    BlockLocate::new(&mut layout);
    layout.bytes()
};

impl VerifyParams {
    #[inline(always)]
    fn distribution(&self, task: Task) -> Ptr<Distribution> {
        Ptr::new(self.distributions + task.number * size_of::<Distribution>() as u64)
    }

    #[inline(always)]
    fn residuals(&self, request: u64) -> u64 {
        self.residuals + request * self.groups.get() * 4
    }

    /// A request's first task whose draft is not accepted. Its last has no draft.
    #[inline(always)]
    unsafe fn end(&self, request: u64) -> (Task, Verdict) {
        let (first, mut position) = (request * self.draws.requests.positions.get(), 0);
        loop {
            // SAFETY: an earlier launch has judged each task.
            let verdict = unsafe { load(self.verdicts + 4 * (first + position)) };
            if verdict != Verdict::ACCEPTED {
                return (Task { number: first + position, request, position }, verdict);
            }
            position += 1;
        }
    }
}

#[inline(always)]
unsafe fn judge<T: Logit>(p: Params<VerifyParams>) {
    let (requests, task) = (&p.draws.requests, p.draws.requests.task(block_idx_x().into()));
    let block = BlockSettle::new(&mut SharedLayout::new());
    // SAFETY: the whole block has this task, and so takes the same arms. One thread writes its results.
    unsafe {
        let (draft, row) =
            (requests.draft::<Global>(task), Row::<Edited<T>>::edited(requests, task));
        let mut verdict = if draft == NO_TOKEN { Verdict::UNDRAFTED } else { Verdict::FAILED };
        if let Some(row) = row.filter(|row| draft < row.cols.into()) {
            let logit = row.logits.logit(draft as u32);
            let settled = block.settle(&p.draws, task, &row);
            let is_valid = Global::read(p.draws.drawn(task.number)).token != NO_TOKEN;
            if let Some(settled) = settled.filter(|_| is_valid & (thread_idx_x() == 0)) {
                let target = settled.distribution.probability(draft as u32, logit);
                verdict = p.proposals.judge::<Global>(requests, task, draft, target);
                Global::write(p.distribution(task), settled.distribution);
            }
        }
        if thread_idx_x() == 0 {
            store(p.verdicts + 4 * task.number, verdict);
        }
    }
}

/// Its grid has a thread for each group of each request.
#[inline(always)]
unsafe fn weigh_residuals<T: Logit>(p: Params<VerifyParams>) {
    let (requests, (request, group)) = (&p.draws.requests, p.groups.div_rem(index_1d()));
    if request * requests.positions.get() >= requests.batch.rows {
        return;
    }
    // SAFETY: a task that is refused has a draft, a row and a distribution. Only this thread has this group.
    unsafe {
        let (task, Verdict::REFUSED) = p.end(request) else { return };
        let Some(row) = Row::<Edited<T>>::edited(requests, task) else { return };
        let (distribution, first) =
            (Global::read(p.distribution(task)), group as u32 * GROUP as u32);
        let (draft, mut proposed) = (requests.draft::<Global>(task), [0.0; GROUP]);
        if p.proposals.0.address == 0 {
            let place = (draft as u32).wrapping_sub(first);
            for i in 0..GROUP {
                proposed[i] = f32::from(place == i as u32);
            }
        } else {
            let line = p.proposals.0.at(task.number - request, 0);
            proposed = Stored::<f32>::new(line, row.cols).group(group as u32);
        }
        let (logits, len) = (row.logits.unpatched(group as u32), row.cols.saturating_sub(first));
        let (mut sum, mut is_valid) = (0.0, true);
        for i in 0..GROUP {
            // Past the end of the row, the proposal is negative infinity.
            let proposed = if (i as u32) < len { proposed[i] } else { 0.0 };
            sum += residual(distribution.probability(first + i as u32, logits[i]), proposed);
            is_valid &= is_probability(proposed);
        }
        row.logits.visit_patched(group as u32, |place, logit| {
            let proposed = p.proposals.of::<Global>(task, draft, first + place);
            sum += residual(distribution.probability(first + place, logit), proposed);
        });
        store(p.residuals(request) + 4 * group, if is_valid { sum } else { f32::NAN });
    }
}

/// Its grid has a block for each request.
#[inline(always)]
unsafe fn resolve<T: Logit>(p: Params<VerifyParams>) {
    let (requests, request) = (&p.draws.requests, u64::from(block_idx_x()));
    // SAFETY: the whole block has this request. Each of its tokens has one thread.
    unsafe {
        let (task, verdict) = p.end(request);
        let last = match (verdict, Row::<Edited<T>>::edited(requests, task)) {
            (Verdict::UNDRAFTED, _) => Global::read(p.draws.drawn(task.number)).token,
            (Verdict::REFUSED, Some(row)) => draw_residual_token(&p, task, &row),
            _ => NO_TOKEN,
        };
        let mut position = u64::from(thread_idx_x());
        while position < requests.positions.get() {
            if position != task.position {
                let is_accepted = position < task.position;
                let token = if is_accepted {
                    requests.drafts.get::<Global>(request, position)
                } else {
                    NO_TOKEN
                };
                requests.tokens().set::<Global>(request, position, token);
            }
            position += u64::from(block_dim_x());
        }
        if thread_idx_x() == 0 {
            requests.tokens().set::<Global>(request, task.position, last);
        }
    }
}

/// The whole block makes this call for a task that is refused, and its first warp gets the token.
#[inline(always)]
unsafe fn draw_residual_token<T: Logit>(p: &VerifyParams, task: Task, row: &Row<Edited<T>>) -> u64 {
    let (requests, residuals, layout) =
        (&p.draws.requests, p.residuals(task.request), &mut SharedLayout::new());
    let (valid, search) = (BlockReduce::<u32>::new(layout), BlockLocate::new(layout));
    // SAFETY: the residuals are whole pieces, and all threads take the same arms. A residual that is not
    // zero has a mass.
    unsafe {
        let (distribution, draft) =
            (Global::read(p.distribution(task)), requests.draft::<Global>(task));
        let share = requests.random_share::<Global>(task.request, 0).unwrap_or(0);
        let (mut piece, mut sum) = (thread_idx_x(), 0.0);
        while piece < row.lead_pieces() {
            sum += load_piece(residuals, piece).iter().sum::<f32>();
            piece += block_dim_x();
        }
        // One NaN decides, and after that one sum that is not zero.
        match valid.min(if sum.is_nan() {
            0
        } else if sum > 0.0 {
            1
        } else {
            2
        }) {
            0 => return NO_TOKEN,
            1 => {}
            _ => return Global::read(p.draws.drawn(task.number)).token,
        }
        let spot = search.descend(
            (row.lead_pieces(), share),
            #[inline(always)]
            |piece| {
                let (sums, mut mass) = (load_piece(residuals, piece), 0);
                for i in 0..PIECE {
                    mass += residual_mass(sums[i]);
                }
                mass
            },
            #[inline(always)]
            |group| residual_mass(load(residuals + 4 * u64::from(group))),
        );
        if warp_id() != 0 {
            return NO_TOKEN;
        }
        let token = spot.part * GROUP as u32 + lane_id();
        let target = distribution.probability(token, row.logits.logit(token));
        let proposed = p.proposals.of::<Global>(task, draft, token.min(row.cols - 1));
        let (lane, _) = pick_lane(residual_mass(residual(target, proposed)), spot.rest);
        (token - lane_id() + lane).into()
    }
}
