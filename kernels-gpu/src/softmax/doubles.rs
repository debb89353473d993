//! Lines of `f64`s that fit in the registers of a team of threads.
//!
//! Their time is that of the exponentials. So the team finds the line's maximum first, and each item then takes one
//! exponential, where a running log-sum-exp and a map take almost three. Turns that no thread has an item in take none.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::reduce::among_lanes;
use cumat_device::algorithm::{Global, Memory, Place};
use cumat_device::operator::{Add, ExpSum, Maximum, Operator};
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{index_1d, thread_idx_x};
use cumat_device::raw::real::Real;
use cumat_device::raw::shared::SharedLayout;

use super::Normaliser;
use crate::WARP;
use crate::element::kernels;
use crate::lines::Lines;

/// The most items of a line for each thread of its team. The threads take turns at them.
pub const ITEMS_PER_THREAD: usize = 16;

/// Items whose exponentials overlap.
const BATCH: usize = 2;

/// Parameters of the kernel. The grid has a team for each line.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DoublesParams {
    /// The input.
    pub src: Lines,
    /// The output, which is disjoint from it.
    pub dst: Lines,
    /// How many lines there are.
    pub lines: u64,
    /// The items in each.
    pub len: u32,
    /// The base-2 logarithm of the threads in a team, which is part of a warp or else the whole block.
    pub team_log2: u16,
    /// Not zero for the logarithm.
    pub is_log: u16,
}

/// A block's shared memory, for the maximum and for the sum, and its size.
#[inline(always)]
pub const fn shared() -> ([BlockReduce<f64>; 2], u32) {
    let mut layout = SharedLayout::new();
    ([BlockReduce::new(&mut layout), BlockReduce::new(&mut layout)], layout.bytes())
}

kernels! { DoublesParams, registers = 80:
    softmax_doubles = whole_line,
}

#[inline(always)]
unsafe fn whole_line(p: Params<DoublesParams>) {
    let (team_log2, is_log) = (u32::from(p.team_log2), p.is_log != 0);
    let (line, member) = (index_1d() >> team_log2, thread_idx_x() & ((1 << team_log2) - 1));
    // A team past the last line has no items, but its lanes must reach each shuffle.
    let left = if line < p.lines { p.len.saturating_sub(member) } else { 0 };
    let (first, ([maxima, sums], _)) = (Place { line, item: member.into() }, shared());
    let mut items = [f64::NEG_INFINITY; ITEMS_PER_THREAD];
    // SAFETY: the launch contract. Only places in a line are used, each by one thread. All threads reach both joins.
    unsafe {
        let mut src = p.src.typed::<f64>().at(first);
        for i in 0..ITEMS_PER_THREAD {
            if (i as u32) << team_log2 < left {
                items[i] = Global::read(src);
            }
            src = src.byte_add(p.src.item_stride << team_log2);
        }
        let mut max = items[0];
        for i in 1..ITEMS_PER_THREAD {
            max = max.larger(items[i]);
        }
        let (max, mut sum) = (join(max, team_log2, maxima, Maximum), 0.0);
        for batch in 0..ITEMS_PER_THREAD / BATCH {
            if ((batch * BATCH) as u32) << team_log2 < p.len {
                for i in batch * BATCH..(batch + 1) * BATCH {
                    let exponent = items[i] - max;
                    let power = exponent.quick_exp();
                    (sum, items[i]) = (sum + power, if is_log { exponent } else { power });
                }
            }
        }
        let total = ExpSum { max, sum: join(sum, team_log2, sums, Add) };
        let (normaliser, mut dst) = (Normaliser::new(total, is_log), p.dst.typed().at(first));
        for i in 0..ITEMS_PER_THREAD {
            if (i as u32) << team_log2 < left {
                let scale = normaliser.scale;
                Global::write(dst, if is_log { items[i] - scale } else { items[i] * scale });
            }
            dst = dst.byte_add(p.dst.item_stride << team_log2);
        }
    }
}

/// Combines the values of a team's threads, each of which gets the result.
///
/// # Safety
/// The whole block must make this call, and `shared` has had no other use.
#[inline(always)]
unsafe fn join(
    value: f64,
    team_log2: u32,
    shared: BlockReduce<f64>,
    operator: impl Operator<f64>,
) -> f64 {
    // SAFETY: all threads are here, and a team of more than a warp is the block.
    unsafe {
        match 1 << team_log2 <= WARP {
            true => among_lanes(value, team_log2, operator),
            false => shared.reduce(value, operator),
        }
    }
}
