//! Scatters that combine rows, on the CPU: a sort, and the kernels' own reduction of its runs.

use bytemuck::cast_slice_mut;
use cumat_kernels::index::Index;
use cumat_kernels::scatter_add::{Optional, SortedList, extremes, sums, winners};

use super::job::{Combine, Scatter};
use crate::base::{Fault, Region, address_of};
use crate::indices::cpu::entry;
use crate::runtime::host::{HostScratch, TASK_BYTES, fastest, for_each_block, threads};

/// The fewest columns that a task takes.
const TASK_COLUMNS: u64 = 128;

/// The keys that are in range, in order.
pub(crate) struct SortedKeys {
    /// It refers to `memory`.
    pub list: SortedList,
    /// How many distinct keys there are.
    pub runs: u64,
    len: usize,
    /// Each key with its position, and then those positions alone.
    memory: HostScratch,
}

impl SortedKeys {
    /// There are `len` keys.
    pub unsafe fn new(keys: &Index, len: u32) -> Result<Self, Fault> {
        let most = len as usize;
        let mut memory = HostScratch::new((16 + 4) * most)?;
        let (pairs, members) = memory.values::<u32>().split_at_mut(4 * most);
        let (pairs, mut len): (&mut [[u64; 2]], _) = (cast_slice_mut(pairs), 0);
        for position in 0..most as u64 {
            // SAFETY: the CPU contract; the list has this position.
            pairs[len] = [unsafe { entry(keys, position) }, position];
            len += usize::from(pairs[len][0] < keys.limit);
        }
        let pairs = &mut pairs[..len];
        threads::sort(pairs);
        members.iter_mut().zip(&*pairs).for_each(|(member, pair)| *member = pair[1] as u32);

        let keys = Index { address: address_of(pairs), stride: 16, width: 8, ..*keys };
        let list =
            SortedList { members: Optional::at(address_of(members)), ..SortedList::of(keys) };
        Ok(Self { list, runs: pairs.chunk_by(|a, b| a[0] == b[0]).count() as u64, len, memory })
    }

    /// Shows `visit` the number and the key of each of the first `most` runs, and makes that number its key. The
    /// other runs are dropped.
    pub fn number_runs(&mut self, most: u64, visit: impl Fn(u64, u64)) {
        let pairs = &mut self.memory.values::<[u64; 2]>()[..self.len];
        (self.len, self.list.keys.limit) = (0, most);
        for (number, run) in (0..most).zip(pairs.chunk_by_mut(|a, b| a[0] == b[0])) {
            visit(number, run[0][0]);
            run.iter_mut().for_each(|pair| pair[0] = number);
            self.len += run.len();
        }
    }

    /// Each entry stands for a row of the source, and each key is a row of the destination.
    pub unsafe fn reduce_runs(&self, job: &Scatter) {
        let (Scatter { items, src, dst, .. }, len) = (*job, self.len as u64);
        if len == 0 {
            return;
        }
        let forms = match job.combine {
            _ if job.has_winners => &winners::ON_HOST[items],
            Combine::Add { .. } if job.widens() => &sums::widening::ON_HOST[items],
            Combine::Add { .. } => &sums::ON_HOST[items.summed_as()],
            Combine::Min | Combine::Max => &extremes::ON_HOST[dst.item_bytes],
        };
        let (reduce, operands) =
            (fastest(forms, src.has_dense_rows() && dst.has_dense_rows()), job.operands());
        // One task takes all of a run, so long runs are shared by columns.
        let task_items = TASK_BYTES / dst.item_bytes;
        let cols = (task_items / (len / self.runs).max(1)).max(TASK_COLUMNS).min(dst.cols);
        let tasks = Region { rows: len, ..dst }.blocks(((task_items / cols).max(1), cols));
        let list = &self.list;
        // SAFETY: the CPU contract; each run begins in one task's positions, and has a row of its own.
        for_each_block(tasks, |starts, cols| unsafe {
            reduce(&operands, (list, len), starts, cols)
        });
    }
}
