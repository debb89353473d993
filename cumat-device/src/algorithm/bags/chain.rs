//! How the spans of one long bag pass on their totals, within a launch.
//!
//! It is the [look-back](crate::raw::look_back) with a tree for each such bag, whose leaves are its spans. A span has
//! one cell for each item, which holds the total of the largest node that it completes.

use bytemuck::Pod;

use super::Schedule;
use crate::operator::Operator;
use crate::raw::look_back::{ByThread, COUNTER_BYTES, Cells, Poll, cell_bytes};

pub(super) fn scratch_bytes(spans: u64, items: u64, value_bytes: u32) -> u64 {
    let cells = spans.saturating_mul(items);
    cells.saturating_mul(cell_bytes(value_bytes as usize)).saturating_add(COUNTER_BYTES)
}

/// One item of one span, in the tree of a bag.
pub(super) struct Link<'a> {
    pub schedule: &'a Schedule,
    pub span: u32,
    pub item: u64,
    /// The bag's earlier spans.
    pub earlier: u32,
}

impl Link<'_> {
    /// The cells to the left of this span's ancestor at `level`, under the same parent. Then comes its own.
    #[inline(always)]
    fn siblings<T: Pod>(&self, level: u32) -> Cells<T> {
        let fan_log2 = u32::from(self.schedule.fan_log2);
        let (shift, bytes) = (level * fan_log2, cell_bytes(size_of::<T>()));
        let node = self.earlier >> shift;
        let len = node & ((1 << fan_log2) - 1);
        let first = self.span - self.earlier + ((node - len + 1) << shift) - 1;
        let cell = u64::from(first) * self.schedule.items + self.item;
        let address = self.schedule.scratch + COUNTER_BYTES + cell * bytes;
        Cells::new(address, (self.schedule.items * bytes) << shift, len)
    }

    /// Publishes the total of the span's piece of the bag. It may wait for earlier spans to publish theirs.
    ///
    /// # Safety
    /// The schedule has its scratch memory. One thread must make this call for each item of each span, without first
    /// waiting for a later span.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn publish<T: Pod>(&self, mut total: T, operator: impl Operator<T>) {
        let mut level = 0;
        loop {
            let siblings = self.siblings(level);
            // SAFETY: the siblings are earlier spans, and the cell after them is this one's.
            unsafe {
                if siblings.len() + 1 < 1 << self.schedule.fan_log2 {
                    return siblings.write(siblings.len(), total);
                }
                total = operator.combine(ByThread.fold(siblings, operator), total);
            }
            level += 1;
        }
    }

    /// Waits for the part of the earlier spans' total that lies at `level`. Each level's goes in front of those below.
    ///
    /// # Safety
    /// The schedule has its scratch memory, and this level.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn prefix<T: Pod>(&self, level: u32, operator: impl Operator<T>) -> T {
        // SAFETY: the siblings are earlier spans, which are running or done.
        unsafe { ByThread.fold(self.siblings(level), operator) }
    }
}
