//! Draining a thread's default stream before the thread ends.
//!
//! The driver destroys that stream with its thread. If work is still queued there and the process uses
//! a memory pool, driver 580 then spins for ever, with the lock that every other thread needs. Rust's
//! thread-local values are dropped first, so one of them waits for the work.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::Gpu;
use crate::base::Fault;
use crate::driver::{EventKind, RawStream};
use crate::runtime::Context;

/// The devices on which this thread's default stream has been adopted.
struct Adopters(Vec<Weak<Context>>);

thread_local! {
    static ADOPTERS: RefCell<Adopters> = const { RefCell::new(Adopters(Vec::new())) };
}

pub(crate) fn drain_when_this_thread_ends(context: &Arc<Context>) {
    let _ = ADOPTERS.try_with(|adopters| {
        let Adopters(contexts) = &mut *adopters.borrow_mut();
        contexts.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(context));
        contexts.push(Arc::downgrade(context));
    });
}

/// Whether it is too late to put work on this thread's default stream.
pub(super) fn has_come() -> bool {
    ADOPTERS.try_with(|_| ()).is_err()
}

impl Drop for Adopters {
    fn drop(&mut self) {
        // A device that has been closed has waited for its work.
        for context in self.0.iter().filter_map(Weak::upgrade) {
            // A failure is left for the next call to report.
            let _ = context.gpu().map(Gpu::drain_this_threads_stream);
        }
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
