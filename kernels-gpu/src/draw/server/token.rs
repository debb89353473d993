//! A block for each task, which draws from its edited logits.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::{Global, Memory, Ptr};
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, let_next_kernel_start, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;

use super::Requests;
use super::edited::{Edited, Remembered, remembered_words};
use crate::draw::load::Logit;
use crate::draw::row::Row;
use crate::draw::token::{BlockDraw, Drawn};
use crate::element::kernel_tables;

/// The threads that the kernel's registers allow an SM, as a power of two.
pub const SM_THREADS: u32 = 512;

/// The tasks after `draw_edit`, and what `draw_edited` finds out about them.
///
/// They are that kernel's parameters. Its grid has a block for each task, whose threads are a power of two.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Draws {
    /// It writes their tokens, unless those have no width.
    pub requests: Requests,
    /// A [`Drawn`] for each task. Later kernels get zero if that launch was left out, as no filter is on.
    pub drawn: u64,
}

impl Draws {
    #[inline(always)]
    pub(super) fn drawn(&self, task: u64) -> Ptr<Drawn> {
        Ptr::new(self.drawn + task * size_of::<Drawn>() as u64)
    }
}

kernel_tables! { Draws, T in scaled as "":
    draw_edited = draw::<T>, registers = 96;
}

/// The shared memory of a block of this many threads.
pub const fn shared_bytes(threads: u32, is_patched: bool) -> u32 {
    let mut layout = SharedLayout::new();
    BlockDraw::new(&mut layout, threads, true);
    if is_patched {
        remembered_words(&mut layout, threads);
    }
    layout.bytes()
}

#[inline(always)]
unsafe fn draw<T: Logit>(p: Params<Draws>) {
    let_next_kernel_start();
    let (requests, task) = (&p.requests, p.requests.task(block_idx_x().into()));
    let layout = &mut SharedLayout::new();
    let (block, words) =
        (BlockDraw::new(layout, block_dim_x(), true), remembered_words(layout, block_dim_x()));
    // SAFETY: the whole block has this task, and one thread writes its results.
    unsafe {
        let finish = |number: u32, drawn: Drawn| {
            Global::write(p.drawn(number.into()), drawn);
            if requests.batch.token_bytes != 0 {
                requests.batch.store_token(number.into(), drawn.token);
            }
        };
        let row = Row::<Edited<T>>::edited(requests, task);
        match row.map(|it| Remembered::new(it.logits, words)) {
            Some(logits) => block.run(
                #[inline(always)]
                |number| Row::new(&requests.batch, number.into(), logits),
                requests.batch.filters::<Global>(task.request),
                #[inline(always)]
                || requests.random_share::<Global>(task.request, 0),
                finish,
            ),
            None if thread_idx_x() == 0 => finish(block_idx_x(), Drawn::NONE),
            None => {}
        }
    }
}
