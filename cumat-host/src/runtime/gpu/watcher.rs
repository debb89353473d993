//! Threads that sleep until a stream has reached a ticket, and then wake a task.
//!
//! A callback on the stream itself would hold up its later work, and could not be added while the
//! stream is captured. So a side stream waits for the ticket, and a thread for the side stream.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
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
    /// For each stream that has a thread.
    queues: BTreeMap<StreamId, Queue>,
    /// Side streams that no thread is using.
    spare_streams: Vec<RawStream>,
}

#[derive(Default)]
struct Queue {
    /// The number of the ticket that the thread has taken last.
    taken: u64,
    signals: BTreeMap<u64, Vec<Weak<Signal>>>,
}

impl Signal {
    /// A signal for a ticket of the GPU in `context`, which stays open until the ticket is done.
    pub fn watch(context: &Arc<Context>, ticket: Ticket) -> Result<Arc<Self>, Fault> {
        let spawn = |work: Box<dyn FnOnce(&Gpu) + Send>| {
            let (context, builder) = (context.clone(), thread::Builder::new());
            let thread = builder.name("cumat-watcher".into()).spawn(move || work(gpu_of(&context)));
            thread
                .map(drop)
                .map_err(|_| Fault::OutOfMemory { bytes: 0, memory: "room for a thread" })
        };
        let signal = Arc::<Self>::default();
        let (theirs, mut watchers) = (Arc::downgrade(&signal), lock(&gpu_of(context).watchers));
        let queue = match watchers.queues.entry(ticket.stream) {
            // The stream's thread would sleep on past this ticket.
            Entry::Occupied(entry) if ticket.number < entry.get().taken => {
                return spawn(Box::new(move |gpu| gpu.serve(ticket, &[theirs]))).map(|()| signal);
            }
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                spawn(Box::new(move |gpu| gpu.watch(ticket.stream)))?;
                entry.insert(Queue::default())
            }
        };
        queue.signals.entry(ticket.number).or_default().push(theirs);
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
        // One task's panic must not leave the others unwoken.
        let _ = catch_unwind(AssertUnwindSafe(|| waker.map(Waker::wake)));
    }
}

fn gpu_of(context: &Context) -> &Gpu {
    context.gpu().expect("only a GPU has tickets")
}

impl Gpu {
    /// Serves one stream's signals, earliest first, until there are none.
    fn watch(&self, stream: StreamId) {
        while let Some((number, signals)) = self.next_to_watch(stream) {
            self.serve(Ticket { stream, number }, &signals);
        }
    }

    fn serve(&self, ticket: Ticket, signals: &[Weak<Signal>]) {
        if signals.iter().any(|signal| signal.strong_count() > 0) {
            let outcome = self.sleep_until(ticket);
            signals.iter().filter_map(Weak::upgrade).for_each(|it| it.send(outcome.clone()));
        }
    }

    fn next_to_watch(&self, stream: StreamId) -> Option<(u64, Vec<Weak<Signal>>)> {
        let queues = &mut lock(&self.watchers).queues;
        let queue = queues.get_mut(&stream)?;
        let next = queue.signals.pop_first();
        match next {
            Some((number, _)) => queue.taken = number,
            None => drop(queues.remove(&stream)),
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
                self.driver.synchronize(alarm[0])
            };
            let outcome = self.settle(ticket, sleep);
            self.return_events(EventKind::Sleeping, alarm);
            outcome
        });
        lock(&self.watchers).spare_streams.push(side);
        outcome
    }
}
