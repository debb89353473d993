//! Combine on a GPU: one launch.

use cumat_device::algorithm::bags::Uniform;
use cumat_kernels::VECTOR_BYTES;
use cumat_kernels::experts::combine::*;
use cumat_kernels::experts::quantised;

use super::Combine;
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

pub(crate) fn combine(steps: &mut Steps, job: &Combine) {
    let Combine { items, src, positions, dst, .. } = *job;
    if let Some(table) = &job.encoded {
        let (shape, grid) = grid(steps.card, job, table.columns().items(), quantised::RUN_LEN);
        let operands = job.quantised_operands(table, steps.take_screen(positions));
        let params = quantised::QuantisedCombineParams { operands, shape };
        return steps.launch(&quantised::KERNELS[table.format], grid, &params);
    }
    let vector_items = VECTOR_BYTES / dst.item_bytes;
    let (kernels, thread_items) = match [src, dst].iter().all(|it| it.has_vectors_of(vector_items))
    {
        true => {
            ([&combine_vectors, &combine_vectors_alike], vector_items as usize * VECTORS_PER_THREAD)
        }
        false => ([&combine_items, &combine_items_alike], ITEMS_PER_THREAD),
    };
    // A token's choices are added in turn, so with few threads the time is that of waiting for two after two.
    let threads = dst.rows * dst.cols.div_ceil(thread_items as u64);
    let has_many = positions.cols >= MANY_CHOICES as u64 && threads <= steps.card.sms * 128;
    let (kernels, thread_items) =
        if has_many { ([&combine_many, &combine_many_alike], 1) } else { (kernels, thread_items) };
    let (shape, grid) = grid(steps.card, job, dst.cols, thread_items);
    let operands = job.operands(steps.take_screen(positions));
    steps.launch(
        &kernels[usize::from(job.has_half_weights())][items],
        grid,
        &CombineParams { operands, shape },
    );
}

/// For rows of `items`, of which a thread takes `thread_items`.
fn grid(card: &Card, job: &Combine, items: u64, thread_items: usize) -> (Uniform, LaunchShape) {
    let shape = Uniform::new((job.dst.rows, job.positions.cols as u32, items), thread_items);
    // Small blocks, so that the few dozen tokens of a decode step reach every SM.
    let threads = card.tuned(128, 32);
    (
        shape,
        LaunchShape { blocks: shape.threads().div_ceil(threads.into()), threads, shared_bytes: 0 },
    )
}
