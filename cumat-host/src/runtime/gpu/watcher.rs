//! Threads that sleep until a stream has reached a ticket, and then wake a task.
//!
//! A callback on the stream itself would hold up its later work, and could not be added while the
//! stream is captured. So a side stream waits for the ticket, and a thread for the side stream.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};
use std::thread;

use super::{Gpu, StreamId, Ticket};
use crate::base::{Fault, lock};
use crate::driver::{EventKind, RawEvent, RawStream};
use crate::runtime::Context;

/// Nothing, until the ticket is done or its device has failed.
type Outcome = Option<Result<(), Fault>>;

/// How a watcher tells a future about one ticket.
#[derive(Default)]
pub(crate) struct Signal(Mutex<(Outcome, Option<Waker>)>);

#[derive(Default)]
pub(super) struct Watchers {
    /// For each stream that has a thread, the signals by the number of their ticket.
    waiting: BTreeMap<StreamId, BTreeMap<u64, Vec<Weak<Signal>>>>,
    /// Side streams that no thread is using.
    spare_streams: Vec<RawStream>,
}

impl Signal {
    /// A signal for a ticket of the GPU in `context`, which stays open until the ticket is done.
    pub fn watch(context: &Arc<Context>, ticket: Ticket) -> Result<Arc<Self>, Fault> {
        let (signal, theirs) = (Arc::<Self>::default(), context.clone());
        let mut watchers = lock(&gpu_of(context).watchers);
        let waiting = match watchers.waiting.entry(ticket.stream) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let builder = thread::Builder::new().name("cumat-watcher".into());
                let thread = builder.spawn(move || gpu_of(&theirs).watch(ticket.stream));
                thread.map_err(|_| Fault::OutOfMemory { bytes: 0, memory: "room for a thread" })?;
                entry.insert(BTreeMap::new())
            }
        };
        waiting.entry(ticket.number).or_default().push(Arc::downgrade(&signal));
        Ok(signal)
    }

    pub fn poll(&self, waker: &Waker) -> Poll<Result<(), Fault>> {
        let (outcome, to_wake) = &mut *lock(&self.0);
        *to_wake = Some(waker.clone());
        outcome.clone().map_or(Poll::Pending, Poll::Ready)
    }

    fn send(&self, outcome: Result<(), Fault>) {
        // A waker may poll at once, so the lock is released first.
        let (_, waker) = std::mem::replace(&mut *lock(&self.0), (Some(outcome), None));
        waker.into_iter().for_each(Waker::wake);
    }
}

fn gpu_of(context: &Context) -> &Gpu {
    context.gpu().expect("only a GPU has tickets")
}

impl Gpu {
    /// Serves one stream's signals, earliest first, until there are none.
    fn watch(&self, stream: StreamId) {
        while let Some((number, signals)) = self.next_to_watch(stream) {
            if signals.iter().any(|signal| signal.strong_count() > 0) {
                let outcome = self.sleep_until(Ticket { stream, number });
                signals.iter().filter_map(Weak::upgrade).for_each(|it| it.send(outcome.clone()));
            }
        }
    }

    fn next_to_watch(&self, stream: StreamId) -> Option<(u64, Vec<Weak<Signal>>)> {
        let waiting = &mut lock(&self.watchers).waiting;
        let next = waiting.get_mut(&stream)?.pop_first();
        if next.is_none() {
            waiting.remove(&stream);
        }
        next
    }

    fn sleep_until(&self, ticket: Ticket) -> Result<(), Fault> {
        let spare = lock(&self.watchers).spare_streams.pop();
        let side =
            spare.map_or_else(|| self.with_room_for(0, || self.driver.create_stream(false)), Ok)?;
        let outcome = self.take_events(EventKind::Sleeping, 1).and_then(|alarm| {
            let sleep = |event: RawEvent| {
                self.driver.wait(side, event)?;
                self.driver.record(alarm[0], side)?;
                self.driver.synchronize(alarm[0]).map(|()| true)
            };
            let outcome = self.settle(ticket, sleep).map(drop);
            self.return_events(EventKind::Sleeping, alarm);
            outcome
        });
        lock(&self.watchers).spare_streams.push(side);
        outcome
    }
}
