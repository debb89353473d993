//! A server's sampler: masks, biases and penalties, log-probabilities, and speculation.
//!
//! A *request* has its own options and generator. It has one *task*, or with drafts one for each position.
//! A task draws from one row of logits, as its request *edits* them. The logits are never rewritten: the few
//! that a bias or a penalty changes are noted aside, as [patches].
//!
//! | Kernel | Takes | Does |
//! |---|---|---|
//! | [`summary::draw_edit`] | a thread for each group | Edits the logits in registers, summarises them, and keeps the patches. |
//! | [`token::draw_edited`] | a block for each task | Filters and draws, as a plain draw does. |
//! | [`score::draw_score`] | a block for each task | A token's log-probability and rank, and the top `n`, from the summaries. |
//! | [`score::draw_score_alone`] | a block for each task | The first two with no other launch, if nothing is edited or filtered. |
//! | [`verify::draw_judge`] | a block for each task | Accepts or refuses its draft. |
//! | [`verify::draw_residual`] | a thread for each group | Weighs what the first refusal of each request is drawn from. |
//! | [`verify::draw_resolve`] | a block for each request | Draws from that, and writes the request's tokens. |
//!
//! What is generic over [`Memory`] here, and [`rules`], serve the CPU device too.

mod distribution;
mod edited;
mod lists;
pub mod patches;
pub mod rules;
pub mod score;
pub mod summary;
mod table;
pub mod token;
pub mod verify;

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{Memory, Ptr};
use cumat_device::raw::divisor::Divisor;

use super::rules::{NO_TOKEN, Setting};
use super::{Batch, GROUP};
use crate::integers::Integers;
use crate::lines::Lines;
use patches::Patches;
use rules::Penalties;

/// The most tokens in a request's list. So 32 bits can number those of its patches.
pub const MAX_LIST_LEN: usize = 1 << 26;

/// Tokens for each request, among which -1 is padding.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Lists {
    /// A line for each request.
    pub tokens: Integers,
    /// The items in a line, which are none if there is no such list.
    pub room: u64,
    /// How many of them count.
    pub lens: Setting,
}

impl Lists {
    /// The length of a request's list, if it is valid.
    ///
    /// # Safety
    /// The lists are in this memory, and the request exists.
    #[inline(always)]
    pub unsafe fn len<M: Memory>(&self, request: u64) -> Option<u32> {
        // SAFETY: each request has a length.
        let len = unsafe { self.lens.bits::<M>(request) };
        (len <= self.room).then_some(len as u32)
    }
}

/// What the requests do to their logits, in this order.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Edits {
    /// A line of words for each mask, with one for each group. The address is zero if there is none.
    pub masks: Lines,
    /// How many there are.
    pub mask_count: u64,
    /// Each task's mask or -1, as a line for each request. Without it, each task has a mask of its own.
    pub mask_of: Integers,
    /// The tokens that are biased.
    pub biased: Lists,
    /// An `f32` for each of them.
    pub biases: Lines,
    /// Tokens that only the repetition penalty sees.
    pub prompt: Lists,
    /// Tokens that all penalties see, as they do a task's earlier drafts.
    pub history: Lists,
    /// The repetition, frequency and presence penalties, which are `f32`s.
    pub penalties: [Setting; 3],
}

/// What the kernels work on.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Requests {
    /// Its rows are the tasks, and so are those of its summaries. Its settings, random numbers and lines of
    /// tokens are the requests'. Its logits are dense.
    pub batch: Batch,
    /// The tasks of a request.
    pub positions: Divisor,
    /// How many rows the logits have, or zero if those are empty.
    pub logit_rows: u64,
    /// The row of each request's first task, or -1 if it is idle. Without it, each task has its own.
    pub rows: Integers,
    /// A line for each request, with one item less than it has tasks.
    pub drafts: Integers,
    /// What is done to the logits.
    pub edits: Edits,
    /// What comes of that.
    pub patches: Patches,
}

/// One position of one request.
#[derive(Clone, Copy)]
pub struct Task {
    /// Among all tasks.
    pub number: u64,
    /// Among all requests.
    pub request: u64,
    /// How many drafts come before it.
    pub position: u64,
}

/// The lengths of a task's lists, or zero for those that would change nothing.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
#[allow(missing_docs)]
pub struct Lengths {
    pub biased: u32,
    pub prompt: u32,
    pub history: u32,
    pub drafts: u32,
}

impl Lengths {
    /// Whether any is not zero.
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.biased | self.prompt | self.history | self.drafts != 0
    }
}

/// A task's mask.
#[derive(Clone, Copy)]
pub struct Mask {
    /// Its first word, or zero if it keeps every token.
    address: u64,
    stride: u64,
    last_group: u32,
}

impl Mask {
    /// A bit for each token of any group that it keeps.
    ///
    /// # Safety
    /// The mask is in this memory.
    #[inline(always)]
    pub unsafe fn kept<M: Memory>(&self, group: u32) -> u32 {
        let offset = u64::from(group.min(self.last_group)).wrapping_mul(self.stride);
        match self.address {
            0 => u32::MAX,
            // SAFETY: the mask has a word for each group that holds a token.
            first => unsafe { M::read(Ptr::new(first).byte_add(offset)) },
        }
    }
}

/// # Safety
/// Each unsafe method needs the requests to be in the memory `M`, and its task to be one of theirs.
#[allow(clippy::missing_safety_doc)]
impl Requests {
    /// The task with this number.
    #[inline(always)]
    pub fn task(&self, number: u64) -> Task {
        let (request, position) = self.positions.div_rem(number);
        Task { number, request, position }
    }

    /// Where a task's logits start, and its mask. There are none if it is idle, if its request's drafts have
    /// ended, or if it names a row or a mask that does not exist.
    #[inline(always)]
    pub unsafe fn source<M: Memory>(&self, task: Task) -> Option<(u64, Mask)> {
        let (Task { number, request, position }, edits) = (task, &self.edits);
        // SAFETY: each list that is there has these items.
        let (row, draft, mask) = unsafe {
            (
                match self.rows.width {
                    0 => number,
                    _ => self.rows.get::<M>(request, 0).saturating_add(position),
                },
                if position == 0 { 0 } else { self.drafts.get::<M>(request, position - 1) },
                match edits.mask_of.width {
                    0 if edits.masks.address == 0 => NO_TOKEN,
                    0 => number,
                    _ => edits.mask_of.get::<M>(request, position),
                },
            )
        };
        let is_valid = (row < self.logit_rows)
            & (draft != NO_TOKEN)
            & ((mask < edits.mask_count) | (mask == NO_TOKEN));
        let mask = self.mask_at(if mask == NO_TOKEN { 0 } else { edits.masks.at(mask, 0) });
        is_valid.then_some((self.batch.logits.at(row, 0), mask))
    }

    #[inline(always)]
    fn mask_at(&self, address: u64) -> Mask {
        let last_group = self.batch.cols.wrapping_sub(1) / GROUP as u32;
        Mask { address, stride: self.edits.masks.item_stride, last_group }
    }

    /// There are none if a length or a penalty is invalid.
    #[inline(always)]
    pub unsafe fn lengths_and_penalties<M: Memory>(
        &self,
        Task { request, position, .. }: Task,
    ) -> Option<(Lengths, Penalties)> {
        let Edits { biased, prompt, history, penalties: [r, f, p], .. } = &self.edits;
        // SAFETY: each request has these.
        let (biased, prompt, history, penalties) = unsafe {
            (
                biased.len::<M>(request),
                prompt.len::<M>(request),
                history.len::<M>(request),
                Penalties::new(r.float::<M>(request), f.float::<M>(request), p.float::<M>(request)),
            )
        };
        let (biased, prompt, history, penalties) = (biased?, prompt?, history?, penalties?);
        let prompt = if penalties.see_prompt() { prompt } else { 0 };
        let [history, drafts] =
            if penalties.are_off() { [0; 2] } else { [history, position as u32] };
        Some((Lengths { biased, prompt, history, drafts }, penalties))
    }

    /// Advances a request's generator, unless it is idle and has one of its own. Nothing else touches that
    /// meanwhile.
    #[inline(always)]
    pub unsafe fn advance<M: Memory>(&self, request: u64) {
        let is_shared = (self.batch.states.len == 1) & (self.batch.rows > self.positions.get());
        // SAFETY: the caller vouches for the request and its state.
        unsafe {
            if is_shared || self.rows.width == 0 || self.rows.get::<M>(request, 0) != NO_TOKEN {
                self.batch.states.advance::<M>(request);
            }
        }
    }

    /// One of a request's random numbers. The first draws a token, and each later one judges a draft.
    #[inline(always)]
    pub unsafe fn random_share<M: Memory>(&self, request: u64, which: u64) -> Option<u64> {
        // SAFETY: a request has a number for each position.
        unsafe { self.batch.random_share::<M>(request, which, self.positions.get()) }
    }

    /// A line for each request.
    #[inline(always)]
    pub fn tokens(&self) -> Integers {
        Integers { lines: self.batch.tokens, width: self.batch.token_bytes }
    }
}
