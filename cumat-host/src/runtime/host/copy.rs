//! Copying a slice to or from a staging buffer.
//!
//! Waking a thread can take as long as the whole copy. So the caller starts at once, helpers take
//! pieces from when they arrive, and nobody waits for a helper that has not taken one.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use super::cache::Bypass;
use super::{TASK_BYTES, threads};
use crate::base::{Result, address_of, pointer};

/// What a thread takes at a time: a few microseconds' work, so that all end together.
const PIECE_BYTES: usize = 32 << 10;

/// A smaller copy is over before a helper arrives.
const MIN_SHARED_BYTES: usize = 512 << 10;

/// Eight threads copy about as fast as PCIe does.
const MAX_HELPERS: usize = 7;

/// How long a helper waits for the source: twice what a staging buffer takes to cross PCIe.
const PATIENCE: Duration = Duration::from_micros(200);

/// If the copy is `for_gpu`, it goes past the caches, from which PCIe would read it more slowly.
pub(crate) fn copy_bytes(src: &[u8], dst: &mut [u8], for_gpu: bool) {
    let job = Job::new(dst.as_mut_ptr(), dst.len(), for_gpu);
    // SAFETY: `dst` is exclusive.
    unsafe {
        match job.helpers() {
            0 => job.lead(src),
            _ => Arc::new(job).with_helpers().lead(src),
        }
    }
}

/// Copies the bytes that `wait` waits for, which are as many as `dst`. Helpers wake meanwhile.
pub(crate) fn copy_when_ready<'a>(
    wait: impl FnOnce() -> Result<&'a [u8]>,
    dst: &mut [MaybeUninit<u8>],
) -> Result<()> {
    let job = Job::new(dst.as_mut_ptr().cast(), dst.len(), false);
    if job.helpers() == 0 {
        // SAFETY: `dst` is exclusive.
        return wait().map(|src| unsafe { job.lead(src) });
    }
    let (start, job) = (Instant::now(), Arc::new(job).with_helpers());
    let src = wait()?;
    let job = if start.elapsed() < PATIENCE { job } else { job.with_helpers() };
    // SAFETY: `dst` is exclusive.
    unsafe { job.lead(src) };
    Ok(())
}

/// One copy. A helper may hold it after the copy has ended or been given up, but then gets no piece.
struct Job {
    /// Zero until the source is ready.
    src: AtomicU64,
    dst: u64,
    bytes: usize,
    bypasses: bool,
    taken: AtomicUsize,
    copied: AtomicUsize,
}

impl Job {
    fn new(dst: *mut u8, bytes: usize, bypasses: bool) -> Self {
        let dst = dst.expose_provenance() as u64;
        Self { src: 0.into(), dst, bytes, bypasses, taken: 0.into(), copied: 0.into() }
    }

    /// One for each task's worth of bytes.
    fn helpers(&self) -> usize {
        if self.bytes < MIN_SHARED_BYTES {
            return 0;
        }
        (self.bytes / TASK_BYTES as usize).min(MAX_HELPERS).min(threads::count() as usize - 1)
    }

    fn with_helpers(self: Arc<Self>) -> Arc<Self> {
        self.call_helpers(self.helpers());
        self
    }

    /// Wakes one helper, which wakes the others, so that the caller pays for only one.
    fn call_helpers(self: &Arc<Self>, count: usize) {
        if count == 0 || self.taken.load(Relaxed) >= self.bytes {
            return;
        }
        let job = self.clone();
        threads::offer(move || {
            job.call_helpers(count / 2);
            job.call_helpers((count - 1) / 2);
            let start = Instant::now();
            while job.src.load(Relaxed) == 0 && start.elapsed() < PATIENCE {
                thread::yield_now();
            }
            job.copy_pieces();
        });
    }

    /// Does the copy, with whoever helps.
    ///
    /// # Safety
    /// The destination is live and exclusive, and this is called once.
    unsafe fn lead(&self, src: &[u8]) {
        assert_eq!(src.len(), self.bytes);
        self.src.store(address_of(src), Release);
        self.copy_pieces();
        while self.copied.load(Acquire) < self.bytes {
            thread::yield_now();
        }
    }

    fn copy_pieces(&self) {
        let src @ 1.. = self.src.load(Acquire) else { return };
        loop {
            let start = self.taken.fetch_add(PIECE_BYTES, Relaxed);
            if start >= self.bytes {
                return;
            }
            let (offset, bytes) = (start as u64, PIECE_BYTES.min(self.bytes - start));
            let (src, dst) = (pointer(src + offset), pointer::<u8>(self.dst + offset));
            // SAFETY: the piece is this thread's alone, and `lead` does not return before it is
            // counted below, which is after the bypass has been dropped.
            unsafe {
                match self.bypasses {
                    true => Bypass.copy(src, dst, bytes),
                    false => dst.copy_from_nonoverlapping(src, bytes),
                }
            }
            self.copied.fetch_add(bytes, Release);
        }
    }
}
