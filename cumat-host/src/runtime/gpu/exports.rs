//! Freeing memory that was given to another library, after that library's work on it.
//!
//! The consumer may give it back when its stream is out of reach: that is another thread's default
//! stream, or the legacy one beside a capture. The memory then waits here for a call that can reach the
//! stream, or for the end of the stream's thread. It keeps its device open meanwhile.

#![cfg_attr(not(feature = "dlpack"), allow(dead_code, reason = "only DLPack exports memory"))]

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::recorder::Switch;
use super::thread_end::{self, Life};
use super::{Access, Gpu, StreamId};
use crate::base::{Fault, lock};
use crate::driver::RawStream;

/// The stream that memory was exported to.
pub(crate) struct Consumer {
    stream: StreamId,
    /// Whose it is, if it is a per-thread default stream.
    thread: Option<Life>,
}

/// An export that has been given back.
struct Returned {
    consumer: Consumer,
    access: Option<Access>,
    /// Holds the memory, and a handle to the consumer's stream.
    owner: Box<dyn Send>,
}

#[derive(Default)]
pub(super) struct ReturnedExports {
    waiting: Mutex<Vec<Returned>>,
    /// Spares each allocation the lock. It changes only under that.
    any: AtomicBool,
}

impl Consumer {
    fn has_ended(&self) -> bool {
        self.thread.as_ref().is_some_and(Life::has_ended)
    }
}

impl Gpu {
    /// This thread can put work on `stream`.
    pub fn export_to(&self, stream: StreamId) -> Consumer {
        self.free_returned_exports();
        let is_per_thread = self.raw_stream(stream) == RawStream::PER_THREAD;
        Consumer { stream, thread: is_per_thread.then(Life::of_this_thread) }
    }

    /// Drops `owner` once `access` stands for the consumer's work, so that its free follows that work.
    /// A failure of the driver leaks it, because the work might still reach the memory.
    pub fn take_back(&self, consumer: Consumer, access: Option<Access>, owner: Box<dyn Send>) {
        let _now = Switch::off();
        // Any other stream may be destroyed once this call returns.
        let is_default =
            consumer.thread.is_some() || self.raw_stream(consumer.stream).is_legacy_default();
        match self.mark(consumer.stream, access.clone()) {
            Ok(()) => drop(owner),
            Err(Fault::InvalidStream(_)) if is_default => {
                self.keep_returned(Returned { consumer, access, owner });
                self.free_returned_exports();
            }
            Err(_) => std::mem::forget(owner),
        }
    }

    /// Frees those that need wait no longer. The caller has no turn, and keeps the device open.
    pub(super) fn free_returned_exports(&self) {
        let ReturnedExports { waiting, any } = &self.returned_exports;
        if !any.load(Relaxed) {
            return;
        }
        let _now = Switch::off();
        let is_due = |it: &mut Returned| {
            it.consumer.has_ended() || self.check_running(it.consumer.stream).is_ok()
        };
        let mut waiting = lock(waiting);
        let due = Vec::from_iter(waiting.extract_if(.., is_due));
        any.store(!waiting.is_empty(), Relaxed);
        drop(waiting);
        for returned in due {
            match self.follow_consumer(&returned) {
                Ok(()) => drop(returned.owner),
                Err(_) => self.keep_returned(returned),
            }
        }
    }

    fn keep_returned(&self, returned: Returned) {
        let mut waiting = lock(&self.returned_exports.waiting);
        waiting.push(returned);
        self.returned_exports.any.store(true, Relaxed);
    }

    fn follow_consumer(&self, Returned { consumer, access, .. }: &Returned) -> Result<(), Fault> {
        if !consumer.has_ended() {
            return self.mark(consumer.stream, access.clone());
        }
        if thread_end::DRAINS {
            return Ok(());
        }
        // Work on the legacy default stream follows that on every thread's own.
        // SAFETY: that stream is never destroyed.
        let legacy = unsafe { self.adopt_stream(RawStream(0)) }?;
        let marked = self.mark(legacy, access.clone());
        self.close_stream(legacy);
        marked
    }
}
