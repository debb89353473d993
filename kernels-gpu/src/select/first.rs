//! The first key of each row, which needs no groups: each thread keeps the best that it has read.

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Unsigned;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{index_1d, load, opaque, thread_idx_x};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::Team;
use cumat_device::{Params, VECTOR_BYTES, Vector, WARP};

use super::{Key, Results, Row, Source};
use crate::element::kernel_tables;

/// Keys that a thread loads together.
pub const FIRST_BATCH: usize = 8;

/// Vectors that a thread of `top_k_first_wide` loads together.
pub const VECTOR_BATCH: usize = 4;

/// Parameters of both kernels, whose grids cover the rows with threads, in whole warps.
///
/// `top_k_first_wide` takes dense rows of at least two vectors. Each has at least as many threads as a vector has keys,
/// and no more than it has keys itself.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FirstParams {
    /// The rows, of under 2^31 keys.
    pub src: Source,
    /// One key of each.
    pub dst: Results,
    /// A row has two to this power threads: at most a warp, or else a whole block.
    pub thread_bits: u64,
}

/// The shared memory of a block.
pub const FIRST_SHARED_BYTES: u32 = {
    let mut layout = SharedLayout::new();
    reductions::<u64>(&mut layout);
    layout.bytes()
};

#[inline(always)]
const fn reductions<O: Unsigned>(layout: &mut SharedLayout) -> (BlockReduce<O>, BlockReduce<u32>) {
    (BlockReduce::new(layout), BlockReduce::new(layout))
}

kernel_tables! { FirstParams, K in [2 4 8]:
    top_k_first = first::<K, false>, registers = if size_of::<K>() == 8 { 48 } else { 32 };
    top_k_first_wide = first::<K, true>, registers = 56;
}

#[inline(always)]
unsafe fn first<K: Key, const IS_WIDE: bool>(p: Params<FirstParams>) {
    let (threads, number) = (1 << p.thread_bits, index_1d() >> p.thread_bits);
    // Spare threads repeat the last row, to keep their warp whole.
    let (row, member) = (p.src.row(number.min(p.src.rows - 1)), thread_idx_x() & (threads - 1));
    // SAFETY: the row's keys are `K`s. All threads take the same arm, and each reduction has its own memory. The
    // position is that of a key, and one thread of a row writes it.
    unsafe {
        let Best { ordinal: best, position } = match IS_WIDE {
            true => best_of_vectors::<K>(&row, member, threads),
            false => best_of_keys::<K>(&row, member, threads),
        };
        let own_if = |least| if best == least { position } else { u32::MAX };
        let position = if threads <= WARP {
            let team = Team::new(threads);
            team.min(own_if(team.min(best)))
        } else {
            let (ordinals, positions) = reductions(&mut SharedLayout::new());
            positions.min(own_if(ordinals.min(best)))
        };
        if (member == 0) & (number < p.src.rows) {
            p.dst.write::<K>(&row, number, 0, position.into());
        }
    }
}

/// The first key that a thread has read. Its positions ascend, so a later key loses a tie.
struct Best<O> {
    ordinal: O,
    position: u32,
}

impl<O: Unsigned> Best<O> {
    #[inline(always)]
    fn offer(&mut self, ordinal: O, position: u32) {
        (self.ordinal, self.position) = if ordinal < self.ordinal {
            (ordinal, position)
        } else {
            (self.ordinal, self.position)
        };
    }
}

#[inline(always)]
unsafe fn best_of_keys<K: Key>(row: &Row, member: u32, threads: u32) -> Best<K::Ordinal> {
    let (mut next, mut best) = (member, Best { ordinal: K::Ordinal::MAX, position: member });
    while next < row.len as u32 {
        // SAFETY: the row's keys are `K`s.
        let keys: [K; FIRST_BATCH] = unsafe { row.keys(next, threads) };
        for i in 0..FIRST_BATCH {
            // The last key may come again from past the end, where it loses the tie with itself.
            best.offer(keys[i].ordinal(&row.order), next);
            next += threads;
        }
    }
    best
}

/// Each thread also takes one key from either end of the row, which covers those that are in no whole vector.
#[inline(always)]
unsafe fn best_of_vectors<K: Key>(row: &Row, member: u32, threads: u32) -> Best<K::Ordinal> {
    let (items, len) = ((size_of::<Vector>() / size_of::<K>()) as u32, row.len as u32);
    let head = (row.address as u32).wrapping_neg() / size_of::<K>() as u32 % items;
    let (origin, vectors) = (row.address.next_multiple_of(VECTOR_BYTES), (len - head) / items);
    let tail = len - threads + member;
    // SAFETY: the row has a key for each thread, and vectors are clamped to its whole ones.
    unsafe {
        let ends = [member, tail].map(|position| row.key::<K>(position.into()));
        let (mut next, mut best) = (member, Best { ordinal: K::Ordinal::MAX, position: member });
        while next < vectors {
            let mut batch = [Vector::zeroed(); VECTOR_BATCH];
            for i in 0..VECTOR_BATCH {
                let vector = (next + i as u32 * threads).min(vectors - 1);
                batch[i] = load(origin + u64::from(vector) * VECTOR_BYTES);
            }
            for i in 0..VECTOR_BATCH {
                for key in 0..items {
                    let ordinal = K::unpack(batch[i], key as usize).ordinal(&row.order);
                    best.offer(ordinal, head + next * items + key);
                }
                next = opaque(next + threads);
            }
        }
        // The first end is offered last, so that no other load waits for it. It wins a tie.
        best.offer(ends[1].ordinal(&row.order), tail);
        let first_end = ends[0].ordinal(&row.order);
        if first_end <= best.ordinal { Best { ordinal: first_end, position: member } } else { best }
    }
}
