//! Top-k on the CPU, by the kernels' method: choose groups by their leads, and then keys from those.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use cumat_kernels::key::{Bits, KeyOrder};

use super::TopK;
use crate::base::{Fault, Region, pointer};
use crate::indices::cpu::write_integer;
use crate::runtime::host::{HostScratch, TASK_BYTES, threads};

/// Keys whose ordinals are taken together, which fill a vector register.
const LANES: usize = 8;

/// Up to this many comparisons, inserting with no branches is faster than a quickselect.
const MOST_INSERTION_STEPS: usize = 512;

/// An ordinal above a position or a group's number, so that ties go to the lower one.
trait Entry: Pod + Ord + Send {
    fn new(ordinal: u64, index: u64) -> Self;
    fn ordinal(self) -> u64;
    fn index(self) -> u64;
}

macro_rules! entries {
    ($($entry:ty: $half:ty),+) => {$(
        impl Entry for $entry {
            fn new(ordinal: u64, index: u64) -> Self {
                Self::from(ordinal) << <$half>::BITS | Self::from(index)
            }

            fn ordinal(self) -> u64 {
                (self >> <$half>::BITS) as u64
            }

            fn index(self) -> u64 {
                self as $half as u64
            }
        }
    )+};
}

entries!(u64: u32, u128: u64);

pub(super) unsafe fn top_k(top_k: &TopK) -> Result<(), Fault> {
    let select = match (top_k.src.item_bytes, top_k.src.cols <= u32::MAX.into()) {
        (1, true) => select_rows::<u8, u64>,
        (2, true) => select_rows::<u16, u64>,
        (4, true) => select_rows::<u32, u64>,
        (1, false) => select_rows::<u8, u128>,
        (2, false) => select_rows::<u16, u128>,
        (4, false) => select_rows::<u32, u128>,
        _ => select_rows::<u64, u128>,
    };
    // SAFETY: the CPU contract; the keys have this width.
    unsafe { select(top_k) }
}

/// Threads take whole rows. If those are too few to go round, the rest help within each.
unsafe fn select_rows<K: Bits, E: Entry>(top_k: &TopK) -> Result<(), Fault> {
    let (src, k) = (top_k.src, top_k.positions.cols);
    // Selecting costs several times as much for a lead as comparing does for a key.
    let size = (2 * src.cols / k).isqrt().next_power_of_two();
    // Choosing most of the groups would save nothing.
    let has_groups = size >= LANES as u64 && src.cols / size >= 2 * k;
    let (size, groups) = if has_groups { (size, src.cols.div_ceil(size)) } else { (src.cols, 0) };

    let tasks = (src.rows * src.row_bytes()).div_ceil(TASK_BYTES);
    let threads = if tasks > 1 { threads::count() } else { 1 };
    let workers = src.rows.min(tasks).min(threads);
    let len = (groups + size.saturating_mul(k).min(src.cols)) as usize;
    let mut scratch = HostScratch::new(workers as usize * len * size_of::<E>())?;
    let entries = &mut scratch.values::<E>()[..workers as usize * len];
    threads::for_each_chunk(entries, len, &|start, entries| {
        let (worker, (leads, found)) =
            ((start / len) as u64, entries.split_at_mut(groups as usize));
        for row in worker * src.rows / workers..(worker + 1) * src.rows / workers {
            let keys = src.block(row..row + 1, 0..src.cols);
            let keys = Row::<K> { keys, order: top_k.order, size, key: PhantomData };
            // SAFETY: the CPU contract; each row has one worker, and `first` has `k` of its positions.
            unsafe {
                let first = keys.first(k as usize, leads, found, workers < threads);
                for (rank, position) in (0..).zip(first.iter().map(|entry| entry.index())) {
                    write_integer(
                        top_k.positions.at(row, rank),
                        top_k.positions.item_bytes,
                        position,
                    );
                    if let Some(values) = top_k.values {
                        pointer::<K>(values.at(row, rank)).write(keys.key(position));
                    }
                }
            }
        }
    });
    Ok(())
}

/// One row of `K`s, in groups of `size`. Its methods have the CPU contract.
struct Row<K> {
    keys: Region,
    order: KeyOrder,
    size: u64,
    key: PhantomData<fn() -> K>,
}

impl<K: Bits> Row<K> {
    /// The first `k` keys, in order. `leads` has an entry for each group, or none if the row is one
    /// group, and `found` has room for the keys of `k` groups.
    unsafe fn first<'a, E: Entry>(
        &self,
        k: usize,
        leads: &mut [E],
        found: &'a mut [E],
        has_help: bool,
    ) -> &'a [E] {
        let (chosen, bound): (&[E], u64) = if leads.is_empty() {
            (&[E::zeroed()], u64::MAX)
        } else {
            let task_groups = match has_help {
                true => TASK_BYTES.div_ceil(self.size * size_of::<K>() as u64) as usize,
                false => leads.len(),
            };
            // SAFETY: the CPU contract; each entry stands for a group of the row.
            let find = |first, leads: &mut [E]| unsafe { self.find_leads(first as u64, leads) };
            threads::for_each_chunk(leads, task_groups, &find);
            let chosen = keep_least(leads, k);
            (chosen, chosen[k - 1].ordinal())
        };
        let mut len = 0;
        for group in chosen {
            for position in self.span(group.index()) {
                // SAFETY: the CPU contract; a group is within the row.
                let ordinal = self.order.ordinal(unsafe { self.key(position) }).into();
                // A branch here would be mispredicted once for each group.
                found[len] = E::new(ordinal, position);
                len += usize::from(ordinal <= bound);
            }
        }
        let first = keep_least(&mut found[..len], k);
        if has_help {
            threads::sort(first)
        } else {
            first.sort_unstable()
        }
        first
    }

    fn span(&self, group: u64) -> Range<u64> {
        group * self.size..self.keys.cols.min((group + 1) * self.size)
    }

    /// Fills `leads` for the groups from `first` on.
    unsafe fn find_leads<E: Entry>(&self, first: u64, leads: &mut [E]) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2, and the groups are in the row.
            return unsafe { self.find_leads_with_avx2(first, leads) };
        }
        // SAFETY: the groups are in the row.
        unsafe { self.find_leads_anywhere(first, leads) }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn find_leads_with_avx2<E: Entry>(&self, first: u64, leads: &mut [E]) {
        // SAFETY: the groups are in the row.
        unsafe { self.find_leads_anywhere(first, leads) }
    }

    #[inline(always)]
    unsafe fn find_leads_anywhere<E: Entry>(&self, first: u64, leads: &mut [E]) {
        let order = self.order;
        for (group, lead) in (first..).zip(leads) {
            let (mut span, mut least) = (self.span(group), [K::truncate(u64::MAX); LANES]);
            while self.keys.has_dense_rows() && span.end - span.start >= LANES as u64 {
                let address = self.keys.address + span.start * size_of::<K>() as u64;
                // SAFETY: the CPU contract; these keys are adjacent, and in the row.
                let keys = unsafe { pointer::<[K; LANES]>(address).read() };
                for (least, key) in least.iter_mut().zip(keys) {
                    *least = order.ordinal(key).min(*least);
                }
                span.start += LANES as u64;
            }
            // SAFETY: the CPU contract; a group is within the row.
            let rest = span.map(|position| order.ordinal(unsafe { self.key(position) }));
            let least = rest.fold(least.into_iter().fold(least[0], K::min), K::min);
            *lead = E::new(least.into(), group);
        }
    }

    #[inline(always)]
    unsafe fn key(&self, position: u64) -> K {
        // SAFETY: the CPU contract; the position is in the row.
        unsafe { pointer::<K>(self.keys.at(0, position)).read() }
    }
}

/// The least `k` entries, with the greatest of them last.
fn keep_least<E: Entry>(entries: &mut [E], k: usize) -> &mut [E] {
    if k > 1 && entries.len().saturating_mul(k) > MOST_INSERTION_STEPS {
        entries.select_nth_unstable(k - 1);
    } else {
        for next in 1..entries.len() {
            let mut entry = entries[next];
            for kept in &mut entries[..next.min(k)] {
                (*kept, entry) = (entry.min(*kept), entry.max(*kept));
            }
            entries[next] = entry;
        }
    }
    &mut entries[..k]
}
