//! One block's shared memory, with a race detector: a missing barrier fails on every schedule.

use std::format;
use std::string::String;
use std::vec::Vec;

use crate::{MAX_THREADS, MAX_WARPS, WARP};

const WORD: usize = 4;

/// An access: the time, times [`THREADS`], plus the thread. The 55 bits of time never wrap.
pub(super) type Touch = u64;
const THREADS: u64 = MAX_THREADS as u64;

/// The last access of each kind to a byte, or to all bytes of a word.
#[derive(Clone, Copy, Default)]
struct History {
    write: Touch,
    read: Touch,
    atomic: Touch,
}

/// It serves one block after another. Nothing is cleared in between: what is older than the block's
/// start counts as never written.
#[derive(Default)]
pub(super) struct SharedMemory {
    len: usize,
    values: Vec<u8>,
    /// Most accesses are of whole words, so one history serves four bytes until a narrower access
    /// splits it.
    words: Vec<History>,
    is_split: Vec<bool>,
    /// The histories within split words.
    bytes: Vec<History>,
    clock: Clock,
}

/// Ticks at each barrier. Its times are scaled as in a [`Touch`].
#[derive(Default)]
struct Clock {
    now: u64,
    block_start: u64,
    block_barrier: u64,
    warp_barriers: [u64; MAX_WARPS as usize],
}

/// A thread, and the times of the last barriers that it has passed.
#[derive(Clone, Copy)]
pub(super) struct Vantage {
    thread: u32,
    block_barrier: u64,
    warp_barrier: u64,
}

impl Vantage {
    /// Whether a barrier, or program order, puts an `earlier` access of the same block before the thread's.
    #[inline]
    pub fn sees(&self, earlier: Touch) -> bool {
        let other = (earlier % THREADS) as u32;
        (earlier < self.block_barrier)
            | (other == self.thread)
            | (other / WARP == self.thread / WARP) & (earlier < self.warp_barrier)
    }
}

impl Clock {
    fn tick(&mut self) -> u64 {
        self.now += THREADS;
        self.now
    }

    #[inline]
    fn vantage(&self, thread: u32) -> Vantage {
        let warp_barrier = self.warp_barriers[(thread / WARP) as usize];
        Vantage { thread, block_barrier: self.block_barrier, warp_barrier }
    }

    /// Fails unless all `earlier` accesses to `offset` come before what `thread` does now.
    #[inline]
    fn check<const N: usize>(
        &self,
        earlier: [Touch; N],
        thread: u32,
        offset: usize,
    ) -> Result<(), String> {
        let racing = earlier.into_iter().find(|&touch| !self.vantage(thread).sees(touch));
        racing.map_or(Ok(()), |touch| Err(race(offset, touch)))
    }
}

impl SharedMemory {
    /// Gives a new block `len` bytes that nobody has written.
    pub fn start_block(&mut self, len: usize) {
        if len > self.values.len() {
            let words = len.div_ceil(WORD);
            self.values.resize(words * WORD, 0);
            self.words.resize(words, History::default());
            self.is_split.resize(words, false);
        }
        self.len = len;
        self.block_barrier();
        self.clock.block_start = self.clock.now;
    }

    pub fn block_barrier(&mut self) {
        self.clock.block_barrier = self.clock.tick();
    }

    pub fn warp_barrier(&mut self, warp: u32) {
        self.clock.warp_barriers[warp as usize] = self.clock.tick();
    }

    /// An access that `thread` makes now.
    pub fn touch(&self, thread: u32) -> Touch {
        self.clock.now + u64::from(thread)
    }

    /// Where `thread` stands now.
    pub fn vantage(&self, thread: u32) -> Vantage {
        self.clock.vantage(thread)
    }

    /// The bytes of an aligned load by `thread`, if it may make it.
    #[inline]
    pub fn read(&mut self, thread: u32, offset: usize, len: usize) -> Result<&[u8], String> {
        self.visit(offset, len, |clock, history| {
            if history.write < clock.block_start {
                return Err(unwritten(offset));
            }
            clock.check([history.write, history.atomic], thread, offset)?;
            history.read = clock.now + u64::from(thread);
            Ok(())
        })?;
        Ok(&self.values[offset..][..len])
    }

    /// The bytes of an aligned store by `thread`, if it may make it.
    #[inline]
    pub fn write(&mut self, thread: u32, offset: usize, len: usize) -> Result<&mut [u8], String> {
        self.visit(offset, len, |clock, history| {
            clock.check([history.write, history.read, history.atomic], thread, offset)?;
            history.write = clock.now + u64::from(thread);
            Ok(())
        })?;
        // Whoever is ordered after this write is ordered after the earlier accesses too.
        if len >= WORD {
            for word in offset / WORD..(offset + len) / WORD {
                self.is_split[word] = false;
                self.words[word].write = self.clock.now + u64::from(thread);
            }
        }
        Ok(&mut self.values[offset..][..len])
    }

    /// The word of an atomic update by `thread`, if it may make it. Updates do not race each other.
    #[inline]
    pub fn update(&mut self, thread: u32, offset: usize) -> Result<&mut [u8; WORD], String> {
        self.visit(offset, WORD, |clock, history| {
            if history.write < clock.block_start {
                return Err(unwritten(offset));
            }
            clock.check([history.write, history.read], thread, offset)?;
            history.atomic = clock.now + u64::from(thread);
            Ok(())
        })?;
        Ok(&mut self.values.as_chunks_mut().0[offset / WORD])
    }

    /// Passes each history that covers some of an access to `touch`.
    #[inline]
    fn visit(
        &mut self,
        offset: usize,
        len: usize,
        touch: impl Fn(&Clock, &mut History) -> Result<(), String>,
    ) -> Result<(), String> {
        if offset + len > self.len {
            return Err(format!("shared memory at {offset} is out of bounds"));
        }
        if len < WORD && !self.is_split[offset / WORD] {
            self.split(offset / WORD);
        }
        let mut first = offset;
        while first < offset + len {
            if self.is_split[first / WORD] {
                for history in &mut self.bytes[first..][..len.min(WORD)] {
                    touch(&self.clock, history)?;
                }
            } else {
                touch(&self.clock, &mut self.words[first / WORD])?;
            }
            first += WORD;
        }
        Ok(())
    }

    /// Gives each byte of a word a history of its own.
    fn split(&mut self, word: usize) {
        self.bytes.resize(self.values.len(), History::default());
        self.bytes[word * WORD..][..WORD].fill(core::mem::take(&mut self.words[word]));
        self.is_split[word] = true;
    }
}

#[cold]
fn unwritten(offset: usize) -> String {
    format!(
        "shared memory at {offset} was read before any write; write it, and pass a barrier, first"
    )
}

#[cold]
fn race(offset: usize, other: Touch) -> String {
    format!(
        "shared memory at {offset} races with thread {}; put a barrier between them",
        other % THREADS
    )
}
