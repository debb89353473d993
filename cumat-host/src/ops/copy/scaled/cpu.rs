//! Gather and copy that scale and round.

use cumat_kernels::index::Index;
use cumat_kernels::number::Number;

use super::Cast;
use crate::base::number::by_element;
use crate::base::{Region, pointer};
use crate::indices::cpu::entry;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// Row `i` of `dst` gets row `index[i]` of `src`, or zeros if there is none. `src` may be empty.
pub(crate) unsafe fn gather(cast: Cast, src: Region, index: &Index, dst: Region) {
    type Convert = unsafe fn(f32, Region, &Index, Region);
    let converts = const {
        &by_element!(I in scaled => by_element!(O in scaled => convert::<I, O> as Convert))
    };
    // SAFETY: the CPU contract; the cast names the items.
    unsafe { cast.pick(converts)(cast.scale, src, index, dst) }
}

unsafe fn convert<I: Number<Sum = f32>, O: Number<Sum = f32>>(
    scale: f32,
    src: Region,
    index: &Index,
    dst: Region,
) {
    let is_dense = src.has_dense_rows() && dst.has_dense_rows();
    // SAFETY: the CPU contract; blocks are disjoint, and each entry is checked.
    for_each_block(dst.chunks(TASK_BYTES), |rows, cols| unsafe {
        for row in rows {
            let source = entry(index, row);
            let (from, to) = (src.at(source, cols.start), dst.at(row, cols.start));
            let convert = |from_stride: u64, to_stride: u64| {
                for i in 0..cols.end - cols.start {
                    let item = pointer::<I>(from + i * from_stride).read();
                    pointer::<O>(to + i * to_stride).write(O::round(item.widen() * scale));
                }
            };
            if source >= index.limit {
                cols.clone().for_each(|col| pointer::<O>(dst.at(row, col)).write(O::zeroed()));
            } else if is_dense {
                // Constant strides let the loop use vectors.
                convert(size_of::<I>() as u64, size_of::<O>() as u64);
            } else {
                convert(src.col_stride, dst.col_stride);
            }
        }
    });
}
