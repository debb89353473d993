//! One result for each line, or for each position across the lines.
//!
//! A long reduction is cut into *spans*, so that it can fill a GPU. The kernel then leaves a result for each
//! span, and reducing [`along`] those finishes the job.
//!
//! The order in which values are combined follows from the [`Schedule`]'s `len`, `spans`, `batches` and
//! `team_log2`, and never from addresses or timing. Choose those by the length alone, and a result has the same
//! bits in any batch.

mod across;
mod along;

pub use across::{across, across_on_host, across_shared_bytes};
pub(crate) use along::along_then_map_items;
#[doc(hidden)]
pub use along::among_lanes;
pub use along::{along, along_on_host, along_shared_bytes, along_then_map, each_along_on_host};
use bytemuck::{Pod, Zeroable};

use super::{Host, Load, Run};
use crate::raw::divisor::Divisor;

/// How the work of a reduction is shared among threads. A *team* of them takes one span of one result.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Schedule {
    results: u64,
    len: u64,
    spans: Divisor,
    /// Across lines: the blocks that are side by side.
    tiles: Divisor,
    batches: u32,
    team_log2: u16,
    /// Across lines: the base-2 logarithm of a block's threads that are side by side.
    width_log2: u16,
}

/// What the threads of a [`Schedule`] take, all of which but `batches` are powers of two.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// Threads in a team: at most a block's.
    pub team: u32,
    /// The most batches that each takes.
    pub batches: u32,
    /// The kernel's `N`: the items in a run.
    pub run_len: usize,
    /// The kernel's `K`: the runs in a batch.
    pub batch_runs: usize,
}

impl Schedule {
    /// For [`along`]: a result for each of `lines` of `len` items.
    pub fn along(lines: u64, len: u64, shares: Shares) -> Self {
        Self::new(lines, len, shares, shares.run_len * shares.batch_runs)
    }

    /// For [`across`]: a result for each of the `items` in a line, of which there are `len`. A block has up to
    /// `width` threads side by side, which is a power of two, and room for a team of each.
    pub fn across(items: u64, len: u64, shares: Shares, width: u32) -> Self {
        let runs = items.div_ceil(shares.run_len as u64).max(1);
        let width = runs.next_power_of_two().min(width.into());
        let (tiles, width_log2) = (Divisor::new(runs.div_ceil(width)), width.ilog2() as u16);
        Self { tiles, width_log2, ..Self::new(items, len, shares, shares.batch_runs) }
    }

    fn new(results: u64, len: u64, Shares { team, batches, .. }: Shares, batch_len: usize) -> Self {
        let spans = len.div_ceil(u64::from(team) * u64::from(batches) * batch_len as u64).max(1);
        let (spans, tiles, team_log2) = (Divisor::new(spans), Divisor::new(1), team.ilog2() as u16);
        Self { results, len, spans, tiles, batches, team_log2, width_log2: 0 }
    }

    /// How many spans each result has. The [`Store`](super::Store) gets a line for each result, with an item
    /// for each span.
    #[inline(always)]
    pub fn spans(&self) -> u64 {
        self.spans.get()
    }

    /// The blocks of a grid for [`along`], if each has this many threads.
    pub fn blocks_along(&self, threads: u32) -> u64 {
        self.results.saturating_mul(self.spans()).div_ceil((threads >> self.team_log2).into())
    }

    /// The same for [`across`].
    pub fn blocks_across(&self, threads: u32) -> u64 {
        let block_spans = threads >> (self.team_log2 + self.width_log2);
        self.spans().div_ceil(block_spans.into()).saturating_mul(self.tiles.get())
    }
}

/// # Safety
/// The item exists in host memory, and nothing writes it meanwhile.
#[inline(always)]
pub(super) unsafe fn value_on_host<L: Load>(load: &L, line: u64, item: u64) -> L::Value {
    let run = Run::single(line, item);
    // SAFETY: the caller vouches for the item.
    load.value(unsafe { load.read::<Host, 1, 1>([run]) }[0][0], run.start)
}
