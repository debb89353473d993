//! Draining a thread's default stream before the thread ends.
//!
//! The driver destroys that stream with its thread. If work is still queued there and the process uses
//! a memory pool, Linux's driver 580 then spins for ever, with the lock that every other thread needs.
//! Rust's thread-local values are dropped first, so one of them waits for the work.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::Gpu;
use crate::base::Fault;
use crate::driver::{EventKind, RawStream};
use crate::runtime::Context;

/// Windows drops thread-local values under its loader lock, where any call of the driver may deadlock.
pub(super) const DRAINS: bool = !cfg!(windows);

#[derive(Default)]
struct ThisThread {
    /// The devices on which its default stream has been adopted.
    adopters: Vec<Weak<Context>>,
    life: Arc<()>,
}

thread_local! {
    static THIS_THREAD: RefCell<ThisThread> = RefCell::default();
}

pub(crate) fn drain_when_this_thread_ends(context: &Arc<Context>) {
    let _ = THIS_THREAD.try_with(|thread| {
        let contexts = &mut thread.borrow_mut().adopters;
        contexts.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(context));
        contexts.push(Arc::downgrade(context));
    });
}

/// Whether it is too late to put work on this thread's default stream.
pub(super) fn has_come() -> bool {
    THIS_THREAD.try_with(|_| ()).is_err()
}

/// Tells any thread whether another has ended.
pub(super) struct Life(Weak<()>);

impl Life {
    pub fn of_this_thread() -> Self {
        Self(THIS_THREAD.try_with(|it| Arc::downgrade(&it.borrow().life)).unwrap_or_default())
    }

    /// If so, its default stream is done, on a system that [drains](DRAINS) it.
    pub fn has_ended(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl Drop for ThisThread {
    fn drop(&mut self) {
        if !DRAINS {
            return;
        }
        // A device that has been closed has waited for its work.
        let contexts = Vec::from_iter(self.adopters.iter().filter_map(Weak::upgrade));
        let gpus = || contexts.iter().filter_map(|context| context.gpu());
        // A failure is left for the next call to report.
        gpus().for_each(|gpu| _ = gpu.drain_this_threads_stream());
        drop(std::mem::take(&mut self.life));
        gpus().for_each(Gpu::free_returned_exports);
    }
}

impl Gpu {
    fn drain_this_threads_stream(&self) -> Result<(), Fault> {
        let event = self.take_events(EventKind::Plain, 1)?[0];
        self.driver.record(event, RawStream::PER_THREAD)?;
        self.driver.synchronize(event)?;
        self.return_events(EventKind::Plain, [event]);
        Ok(())
    }
}
