//! Combine on the CPU.

use super::Combine;
use crate::base::number::{Number, by_element};
use crate::base::pointer;
use crate::indices::cpu::read_integer;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// Columns that are summed together.
const LANES: usize = 256;

pub(super) unsafe fn combine(job: &Combine) {
    let typed = by_element!(T in scaled => combine_as::<T> as unsafe fn(&Combine));
    // SAFETY: the CPU contract; `items` names the items.
    unsafe { typed[job.items](job) }
}

unsafe fn combine_as<T: Number<Sum = f32>>(job: &Combine) {
    let dst = job.dst;
    let task_bytes = (TASK_BYTES / job.positions.cols.max(1)).max(LANES as u64 * dst.item_bytes);
    for_each_block(dst.chunks(task_bytes), |tokens, cols| {
        for token in tokens {
            for first in cols.clone().step_by(LANES) {
                let sums = &mut [0.0; LANES][..LANES.min((cols.end - first) as usize)];
                // SAFETY: the CPU contract; blocks are disjoint, and these columns are in this one.
                unsafe {
                    add_terms::<T>(job, token, first, sums);
                    for (col, &sum) in (first..).zip(&*sums) {
                        pointer::<T>(dst.at(token, col)).write(T::round(sum));
                    }
                }
            }
        }
    });
}

/// Adds a token's weighted rows, from column `first`, to `sums`.
unsafe fn add_terms<T: Number<Sum = f32>>(job: &Combine, token: u64, first: u64, sums: &mut [f32]) {
    let Combine { src, positions, limit, weights, .. } = *job;
    for choice in 0..positions.cols {
        // SAFETY: the CPU contract; each choice has a position, which is checked, and a weight.
        unsafe {
            let position = read_integer(positions.at(token, choice), positions.item_bytes);
            if position >= limit {
                continue;
            }
            let weight = pointer::<f32>(weights.at(token, choice)).read();
            let row = pointer::<T>(src.at(position, first));
            let mut add_row = |stride: usize| {
                for (i, sum) in sums.iter_mut().enumerate() {
                    *sum += row.byte_add(i * stride).read().widen() * weight;
                }
            };
            // A constant stride lets the loop use vectors.
            match src.has_dense_rows() {
                true => add_row(size_of::<T>()),
                false => add_row(src.col_stride as usize),
            }
        }
    }
}
