//! Gather and copy that scale and round.

use cumat_kernels::cast::{self as kernels, CastParams, slots_per_thread, vector_items};
use cumat_kernels::index::Index;
use cumat_kernels::transfer::{Side, Transfer};

use super::Cast;
use crate::base::Region;
use crate::driver::Grid;
use crate::ops::copy::{self, tiling};
use crate::runtime::Steps;

/// Row `i` of `dst` gets row `index[i]` of `src`, which may be empty.
pub(crate) fn gather(steps: &mut Steps, cast: Cast, src: Region, index: Index, dst: Region) {
    let threads = copy::plan::threads(steps.card);
    let (transfer, has_vectors) = transfer(src, dst, threads);
    let grid = Grid { blocks: transfer.tiling.tiles(), threads, shared_bytes: 0 };
    let params = CastParams { transfer, index, scale: cast.scale, has_vectors: has_vectors.into() };
    steps.launch(cast.pick(&kernels::cast), grid, &params);
}

/// The operands for blocks of `threads`, and whether slots are vectors.
pub(crate) fn transfer(src: Region, dst: Region, threads: u32) -> (Transfer, bool) {
    let vector = vector_items(src.item_bytes as usize, dst.item_bytes as usize) as u64;
    let has_vectors = src.has_vectors_of(vector) && dst.has_vectors_of(vector);
    let items = if has_vectors { vector } else { 1 };
    let side = |region: Region| Side { item_stride: items * region.col_stride, ..region.side() };
    let capacity = threads * slots_per_thread(has_vectors) as u32;
    let tiling = tiling::flat((dst.rows, dst.cols / items), capacity);
    (Transfer { src: side(src), dst: side(dst), tiling, line_bytes: dst.row_bytes() }, has_vectors)
}
