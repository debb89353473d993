//! Combine on a GPU: one launch.

use cumat_kernels::VECTOR_BYTES;
use cumat_kernels::experts::combine::*;

use super::Combine;
use crate::ops::experts::dispatch::plan::routing;
use crate::runtime::Steps;

pub(crate) fn combine(steps: &mut Steps, job: &Combine) {
    let Combine { items, src, positions, limit, weights, dst } = *job;
    let vector_items = VECTOR_BYTES / dst.item_bytes;
    let (kernels, pieces) = match [src, dst].iter().all(|it| it.has_vectors_of(vector_items)) {
        true => (&combine_vectors, (dst.cols / vector_items, VECTORS_PER_THREAD)),
        false => (&combine_items, (dst.cols, ITEMS_PER_THREAD)),
    };
    let (routing, grid) = routing(steps.card, (positions, limit), pieces);
    let [weights, src, dst] = [weights, src, dst].map(|region| region.as_lines());
    let screen = steps.take_screen(positions);
    steps.launch(&kernels[items], grid, &CombineParams { routing, weights, src, dst, screen });
}
