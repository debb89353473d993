//! Tests items, and gives the results as bits.

use crate::WARP;
use crate::algorithm::{Global, Host, Load, Run};
use crate::raw::intrinsics::opaque;
use crate::raw::warp::{ballot, lane_id};

/// Says which items of a line are kept. Every [`Load`] of `bool`s is one, for its line 0. Implement it yourself
/// only to test several items in one instruction.
pub trait Predicate: Copy {
    /// Tests the `len` items from `first`, which are at most `N` for each lane of a warp. Bit `i` of a lane's
    /// result is set if item `first + lane * N + i` is among them and is kept. `K` loads are in flight at once.
    ///
    /// # Safety
    /// The whole warp makes this call with the same arguments. The items exist in global memory, and nothing
    /// writes them meanwhile.
    unsafe fn test<const N: usize, const K: usize>(&self, first: u64, len: u32) -> u32;

    /// Whether one item is kept.
    ///
    /// # Safety
    /// It exists in host memory, and nothing writes it meanwhile.
    unsafe fn keeps_on_host(&self, position: u64) -> bool;
}

impl<L: Load<Value = bool>> Predicate for L {
    #[inline(always)]
    unsafe fn test<const N: usize, const K: usize>(&self, first: u64, len: u32) -> u32 {
        // In each turn, the warp loads 32 adjacent items and votes on them. A lane keeps the vote that has its own.
        let own_first = lane_id() * N as u32;
        let (mut bits, mut turn) = (0, 0);
        while turn * WARP < len {
            let (item, mut runs) = (opaque(turn * WARP + lane_id()), [Run::single(0, 0); K]);
            for k in 0..K {
                // Past the end it loads the last item again, because loads in branches would wait for one another.
                runs[k] = Run::single(0, first + u64::from((item + k as u32 * WARP).min(len - 1)));
            }
            // SAFETY: the runs are among the items. `len` is the same throughout the warp, so all of it is here.
            unsafe {
                let items = self.read::<Global, 1, K>(runs);
                for k in 0..K {
                    let votes = ballot(self.value(items[k][0], runs[k].start));
                    if (own_first / WARP).wrapping_sub(turn) == k as u32 {
                        bits = votes;
                    }
                }
            }
            turn = opaque(turn + K as u32);
        }
        let own_len = len.saturating_sub(own_first).min(N as u32);
        bits >> (own_first % WARP) & !u32::MAX.unbounded_shl(own_len)
    }

    #[inline(always)]
    unsafe fn keeps_on_host(&self, position: u64) -> bool {
        let run = Run::single(0, position);
        // SAFETY: the caller vouches for the item.
        let [[item]] = unsafe { self.read::<Host, 1, 1>([run]) };
        self.value(item, run.start)
    }
}
