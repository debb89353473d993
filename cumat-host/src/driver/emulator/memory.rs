//! Global memory: which addresses are live, which the running work may touch, and what fresh ones
//! hold.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::base::{ALLOCATION_ALIGN, Fault, HostMemory, pointer};
use crate::driver::{Declared, Place};

pub(super) const CAPACITY: usize = 8 << 30;

/// As a float of any width it is negative, and as an index out of range.
const POISON: u8 = 0xdb;

/// The bytes that one call may read, and those that it may write: ascending and apart.
#[derive(Default)]
pub(crate) struct Rights([Vec<Range<u64>>; 2]);

impl Rights {
    pub fn new(mut declared: Vec<Declared>) -> Self {
        declared.sort_unstable_by_key(|(bytes, _)| bytes.start);
        let mut rights = Self::default();
        for (bytes, write) in declared {
            for ranges in &mut rights.0[..=usize::from(write)] {
                match ranges.last_mut() {
                    Some(last) if bytes.start <= last.end => last.end = last.end.max(bytes.end),
                    _ => ranges.push(bytes.clone()),
                }
            }
        }
        rights
    }

    fn around(&self, address: u64, write: bool) -> Option<&Range<u64>> {
        let ranges = &self.0[usize::from(write)];
        ranges.get(ranges.partition_point(|range| range.end <= address))
    }
}

#[derive(Default)]
pub(crate) struct Memory {
    /// By its start, the end of each range that may be accessed, and how often it has been mapped.
    live: BTreeMap<u64, (u64, usize)>,
    /// Device memory from its allocation to its free, whether or not it is live yet.
    owned: BTreeMap<u64, (HostMemory, usize)>,
    owned_bytes: usize,
    rights: Arc<Rights>,
    /// Ranges that were read lately, and written lately: a kernel alternates among a few.
    recent: [Cell<[(u64, u64); 4]>; 2],
}

impl Memory {
    /// Poisoned memory that is not live yet.
    pub fn reserve(&mut self, bytes: usize) -> Result<u64, Fault> {
        if bytes > CAPACITY - self.owned_bytes {
            return Err(Fault::OutOfMemory { bytes, memory: "device memory" });
        }
        let memory = HostMemory::zeroed(bytes, ALLOCATION_ALIGN)?;
        let address = memory.address();
        // SAFETY: the memory is this long, and nobody else has it yet.
        unsafe { pointer::<u8>(address).write_bytes(POISON, bytes) };
        self.owned.insert(address, (memory, bytes));
        self.owned_bytes += bytes;
        Ok(address)
    }

    pub fn map(&mut self, address: u64, bytes: usize) {
        self.live.entry(address).or_insert((address + bytes as u64, 0)).1 += 1;
    }

    /// Undoes one mapping of the range at `address`. The last frees it if it is device memory.
    pub fn unmap(&mut self, address: u64) -> Result<(), String> {
        self.recent = Default::default();
        let (_, mappings) =
            self.live.get_mut(&address).ok_or("memory was freed that is not live")?;
        *mappings -= 1;
        if *mappings == 0 {
            self.live.remove(&address);
            self.owned_bytes -= self.owned.remove(&address).map_or(0, |(_, bytes)| bytes);
        }
        Ok(())
    }

    /// Where a byte is, if it is live or will be once a stream gets to its allocation.
    pub fn locate(&self, address: u64) -> Option<Place> {
        let below = self.owned.range(..=address).next_back();
        if below.is_some_and(|(start, (_, bytes))| address - start < *bytes as u64) {
            return Some(Place::Device);
        }
        let (_, &(end, _)) = self.live.range(..=address).next_back()?;
        (address < end).then_some(Place::Host(address))
    }

    /// Sets what the work that runs next may touch.
    pub fn grant(&mut self, rights: Arc<Rights>) {
        (self.rights, self.recent) = (rights, Default::default());
    }

    /// A pointer to `bytes` bytes, if they lie in one live range and may be read.
    #[inline]
    pub fn readable(&self, address: u64, bytes: u64) -> Result<*mut u8, String> {
        self.checked(address, bytes, false)
    }

    /// Like [`Memory::readable`], for a write.
    #[inline]
    pub fn writable(&self, address: u64, bytes: u64) -> Result<*mut u8, String> {
        self.checked(address, bytes, true)
    }

    #[inline(always)]
    pub(super) fn checked(&self, address: u64, bytes: u64, write: bool) -> Result<*mut u8, String> {
        let (last, recent) = (address.saturating_add(bytes), &self.recent[usize::from(write)]);
        let [a, b, c, d] = recent.get();
        let holds = |(start, end): (u64, u64)| start <= address && last <= end;
        if !(holds(a) || holds(b) || holds(c) || holds(d)) {
            recent.set([self.range_around(address..last, write)?, a, b, c]);
        }
        Ok(pointer(address))
    }

    /// The longest range around `bytes` that is both live and granted.
    #[cold]
    fn range_around(&self, bytes: Range<u64>, write: bool) -> Result<(u64, u64), String> {
        let refuse = |why| format!("{} bytes at {:#x} {why}", bytes.end - bytes.start, bytes.start);
        let live = self.live.range(..=bytes.start).next_back();
        let live = live.filter(|(_, (end, _))| bytes.end <= *end);
        let (&start, &(end, _)) = live.ok_or_else(|| refuse("are out of bounds"))?;
        match self.rights.around(bytes.start, write) {
            Some(granted) if granted.start <= bytes.start && bytes.end <= granted.end => {
                Ok((start.max(granted.start), end.min(granted.end)))
            }
            _ if write => Err(refuse("are written, but their call did not declare that")),
            _ => Err(refuse("are read, but their call did not declare them")),
        }
    }
}
