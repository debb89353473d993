//! Scans across a few lines, where the scans side by side are parallel enough by themselves.
//!
//! A thread takes several item positions and goes down the lines. Each block takes one tile, which
//! has all the lines.

use bytemuck::Pod;

use super::{Scan, Schedule};
use crate::algorithm::{Global, Load, Run, Store};
use crate::operator::Operator;
use crate::raw::intrinsics::{block_dim_x, block_idx_x, opaque, thread_idx_x};

/// Positions that a thread takes, in a scan with runs of `run_len`.
pub(super) const fn positions(run_len: usize) -> usize {
    run_len / 4
}

impl<T: Pod, L: Load<Value = T>, O: Operator<T>, S: Store<T>> Scan<L, O, S> {
    /// The body of a kernel for [`Method::Serial`](super::Method::Serial).
    ///
    /// # Safety
    /// As for [`Scan::run_along`], with a plan that has chosen this method.
    #[inline(always)]
    pub unsafe fn serial<const N: usize>(&self, schedule: &Schedule) {
        // SAFETY: the plan has given each thread as many.
        unsafe {
            match const { positions(N) } {
                1 => self.down_positions::<1>(schedule),
                2 => self.down_positions::<2>(schedule),
                4 => self.down_positions::<4>(schedule),
                _ => self.down_positions::<8>(schedule),
            }
        }
    }

    #[inline(always)]
    unsafe fn down_positions<const K: usize>(&self, schedule: &Schedule) {
        let tile = schedule.tiling.tile(block_idx_x().into());
        let position = |first: u32, k: usize| first + k as u32 * block_dim_x();
        let run =
            |line: u32, position: u32| Run::single(line.into(), tile.slot + u64::from(position));
        if thread_idx_x() >= tile.slots {
            return;
        }
        let (mut totals, mut runs) = ([O::IDENTITY; K], [Run::single(0, 0); K]);
        for line in 0..tile.lines {
            // Otherwise every address would be hoisted into registers of its own.
            let first = opaque(thread_idx_x());
            // A position that does not exist reads the thread's first again, which spares a branch.
            for k in 0..K {
                runs[k] = run(
                    line,
                    if position(first, k) < tile.slots { position(first, k) } else { first },
                );
            }
            // SAFETY: the places are in the tile.
            let items = unsafe { self.load.read::<Global, 1, K>(runs) };
            let first = opaque(first);
            for k in 0..K {
                let before = if line == 0 { self.empty() } else { totals[k] };
                totals[k] =
                    self.operator.combine(totals[k], self.load.value(items[k][0], runs[k].start));
                if position(first, k) < tile.slots {
                    let result = if self.exclusive.is_some() { before } else { totals[k] };
                    // SAFETY: the place is in the tile, and only this thread has it.
                    unsafe {
                        self.store.write::<Global, 1>(run(line, position(first, k)), [result])
                    };
                }
            }
        }
    }
}
