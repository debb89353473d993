//! Combine on a GPU: one launch.

use cumat_device::algorithm::bags::Uniform;
use cumat_kernels::VECTOR_BYTES;
use cumat_kernels::experts::combine::*;

use super::Combine;
use crate::driver::LaunchShape;
use crate::runtime::Steps;

pub(crate) fn combine(steps: &mut Steps, job: &Combine) {
    let Combine { items, src, positions, dst, .. } = *job;
    let vector_items = VECTOR_BYTES / dst.item_bytes;
    let (kernels, thread_items) = match [src, dst].iter().all(|it| it.has_vectors_of(vector_items))
    {
        true => {
            ([&combine_vectors, &combine_vectors_alike], vector_items as usize * VECTORS_PER_THREAD)
        }
        false => ([&combine_items, &combine_items_alike], ITEMS_PER_THREAD),
    };
    let shape = Uniform::new((dst.rows, positions.cols as u32, dst.cols), thread_items);
    // Small blocks, so that the few dozen tokens of a decode step reach every SM.
    let threads = steps.card.tuned(128, 32);
    let grid =
        LaunchShape { blocks: shape.threads().div_ceil(threads.into()), threads, shared_bytes: 0 };
    let operands = job.operands(steps.take_screen(positions));
    steps.launch(
        &kernels[usize::from(job.has_half_weights())][items],
        grid,
        &CombineParams { operands, shape },
    );
}
