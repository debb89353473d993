//! How a filter is cut into tiles.

use bytemuck::{Pod, Zeroable};

use super::tile::Shared;
use crate::raw::look_back::{ByWarp, LookBack};
use crate::{MAX_THREADS, WARP};

/// What the blocks of a [`Schedule`] take. The default suits lines of up to a few million items.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// The most threads in a block: whole warps, up to 512.
    pub threads: u32,
    /// The kernel's `N`: the items that a thread tests in a round.
    pub thread_items: u32,
    /// The rounds of a block, from 1 to 4. Once blocks fill the GPU, more of them mean fewer waits.
    pub rounds: u32,
    /// Blocks pass on their counts through a tree whose nodes have two to this power children: from 1 to 5.
    pub fan_log2: u32,
}

impl Default for Shares {
    fn default() -> Self {
        let fan_log2 = ByWarp::MAX_FAN_LOG2;
        Self { threads: MAX_THREADS, thread_items: u32::BITS, rounds: 1, fan_log2 }
    }
}

/// The size of a filter, and of its launch. Each block takes one *tile* of adjacent items.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Schedule {
    pub(super) len: u64,
    pub(super) capacity: u64,
    /// A tree over the tiles, of `u64`s. Its scratch memory comes with the launch.
    pub(super) look_back: LookBack,
    blocks: u64,
    pub(super) rounds: u32,
    pub(super) threads: u16,
    pub(super) thread_items: u16,
}

impl Schedule {
    /// For a line of `len` items, and a destination with room for `capacity`. Either may be zero.
    ///
    /// # Panics
    /// If one of the shares is out of its range.
    pub fn new(len: u64, capacity: u64, shares: Shares) -> Self {
        let Shares { threads, thread_items, rounds, fan_log2 } = shares;
        assert!(
            (1..=MAX_THREADS).contains(&threads)
                && threads.is_multiple_of(WARP)
                && thread_items.is_power_of_two()
                && thread_items <= u32::BITS
                && (1..=4).contains(&rounds)
                && (1..=ByWarp::MAX_FAN_LOG2).contains(&fan_log2),
            "a filter cannot have {shares:?}"
        );
        // The tiles cover the places too, to pad them. With neither, one block still gives the count.
        let wanted_threads = len.max(capacity).max(1).div_ceil(thread_items.into());
        let threads = (wanted_threads.min(threads.into()) as u32).next_multiple_of(WARP);
        let blocks = wanted_threads.div_ceil((threads * rounds).into());
        // No launch can have more blocks than these bits count.
        let look_back = LookBack::new(blocks.min(u32::MAX.into()) as u32, fan_log2);
        let (threads, thread_items) = (threads as u16, thread_items as u16);
        Self { len, capacity, look_back, blocks, rounds, threads, thread_items }
    }

    /// The room in the destination.
    #[inline(always)]
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The blocks of the launch.
    #[inline(always)]
    pub fn blocks(&self) -> u64 {
        self.blocks
    }

    /// The threads of each.
    pub fn threads(&self) -> u32 {
        self.threads.into()
    }

    /// The shared memory of each.
    pub fn shared_bytes(&self) -> u32 {
        Shared::new(self, self.threads(), self.thread_items.into()).bytes
    }

    /// The global memory in which blocks meet. It is a multiple of 8, and may be zero.
    pub fn scratch_bytes(&self) -> u64 {
        self.look_back.scratch_bytes(1, size_of::<u64>() as u64)
    }
}
