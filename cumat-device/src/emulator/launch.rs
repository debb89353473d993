//! Runs a grid: each thread is a coroutine, and a seeded choice picks which one runs next.

use core::any::Any;
use core::ops::Range;
use std::format;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::string::String;
use std::vec::Vec;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use fastrand::Rng;

use super::Grid;
use super::machine::{self, Machine, Pause, Position, Site, WarpStep};
use super::stacks::Stacks;
use crate::{Entry, MAX_WARPS, WARP};

const LANES: usize = WARP as usize;

/// A block's place among the resident ones, and a thread's number in it.
type ThreadId = (u16, u16);

#[derive(Default)]
struct Block {
    number: u32,
    /// `None` for a thread that has not started, or has returned.
    threads: Vec<Option<Coroutine<u32, Pause, (), DefaultStack>>>,
    /// The call in which each thread has paused.
    sites: Vec<Option<Site>>,
    alive: u32,
    at_barrier: u32,
    warps: [Warp; MAX_WARPS as usize],
}

impl Block {
    /// Says who waits where, in a block that cannot go on.
    fn deadlock(&self) -> String {
        let place = |thread: usize| match (&self.threads[thread], self.sites[thread]) {
            (None, _) => "has returned".into(),
            (_, None) => "waits".into(),
            (_, Some(site)) => format!("waits in {site}"),
        };
        let first = self.threads.iter().position(Option::is_some).unwrap_or(0);
        let other = (0..self.threads.len()).find(|&thread| place(thread) != place(first));
        let other = other.map(|thread| format!(", but thread {thread} {}", place(thread)));
        let (block, other) = (self.number, other.unwrap_or_default());
        format!("block {block}, thread {first}: deadlock: it {}{other}", place(first))
    }
}

fn panic_message(payload: &(dyn Any + Send)) -> String {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    format!("panicked: {}", formatted.or(payload.downcast_ref().copied()).unwrap_or("no message"))
}

/// The step at which a warp's lanes are gathering.
#[derive(Default)]
struct Warp {
    step: WarpStep,
    arrived: u32,
    offers: [u32; LANES],
    /// What each lane asks for, and once all are here, what it resumes with.
    answers: [u32; LANES],
}

impl Warp {
    /// Returns whether this was the last lane.
    fn arrive(
        &mut self,
        lane: usize,
        step: WarpStep,
        offer: u32,
        ask: u32,
    ) -> Result<bool, String> {
        if self.arrived > 0 && step != self.step {
            return Err(format!("some lanes are at a {:?} and others at a {step:?}", self.step));
        }
        if step == WarpStep::Shuffle && ask >= WARP {
            return Err("a shuffle reads past the last lane".into());
        }
        (self.step, self.offers[lane], self.answers[lane]) = (step, offer, ask);
        self.arrived = (self.arrived + 1) % WARP;
        if self.arrived != 0 {
            return Ok(false);
        }
        let offers = &self.offers;
        for ask in &mut self.answers {
            *ask = match step {
                WarpStep::Barrier => break,
                WarpStep::Shuffle => offers[*ask as usize],
                WarpStep::Vote => {
                    (0..LANES).fold(0, |mask, lane| mask | u32::from(offers[lane] == *ask) << lane)
                }
            };
        }
        Ok(true)
    }
}

pub(super) struct Launch<'a, 'm> {
    machine: &'a Machine<'m>,
    rng: &'a mut Rng,
    stacks: &'a mut Stacks,
    entry: Entry,
    grid: Grid,
    unstarted: Vec<u32>,
    blocks: Vec<Block>,
    ready: Vec<ThreadId>,
    spinning: Vec<ThreadId>,
    /// Whether an atomic write has happened since the spinning threads were last woken.
    has_signal: bool,
    /// Whether a thread that spins may have missed a signal, as it can if it votes on what it has loaded first.
    may_be_stale: bool,
}

impl<'a, 'm> Launch<'a, 'm> {
    pub fn new(
        machine: &'a Machine<'m>,
        rng: &'a mut Rng,
        stacks: &'a mut Stacks,
        entry: Entry,
        grid: Grid,
    ) -> Self {
        let mut unstarted = Vec::from_iter(0..grid.blocks as u32);
        rng.shuffle(&mut unstarted);
        let (blocks, ready, spinning, has_signal, may_be_stale) = Default::default();
        Self {
            machine,
            rng,
            stacks,
            entry,
            grid,
            unstarted,
            blocks,
            ready,
            spinning,
            has_signal,
            may_be_stale,
        }
    }

    /// Runs the grid, with `resident` blocks alive at once.
    pub fn run(&mut self, resident: usize) -> Result<(), String> {
        self.blocks.resize_with(resident, Block::default);
        (0..resident).for_each(|slot| self.start_block(slot));
        while let Some(id) = self.pick() {
            let stepped = catch_unwind(AssertUnwindSafe(|| self.step(id)));
            if let Err(fault) = stepped.unwrap_or_else(|payload| Err(panic_message(&*payload))) {
                let (block, thread) = (self.blocks[usize::from(id.0)].number, id.1);
                let site = self.machine.site.get().map(|site| format!("{site}: "));
                return Err(format!(
                    "block {block}, thread {thread}: {}{fault}",
                    site.unwrap_or_default()
                ));
            }
        }
        let stuck = self.blocks.iter().find(|block| block.alive > 0);
        stuck.map_or(Ok(()), |block| Err(block.deadlock()))
    }

    /// Any ready thread may be next, but it is mostly one of the last to be woken. That lets one warp
    /// get far ahead of the others, as on a GPU, and its stacks stay in the cache.
    fn pick(&mut self) -> Option<ThreadId> {
        let draw = self.rng.u64(..);
        let is_rare = draw.is_multiple_of(64);
        if self.has_signal && (is_rare || self.ready.is_empty()) {
            (self.has_signal, self.may_be_stale) = (false, true);
            self.ready.append(&mut self.spinning);
        }
        if self.may_be_stale && self.ready.is_empty() {
            self.may_be_stale = false;
            self.ready.append(&mut self.spinning);
        }
        let last = self.ready.len().checked_sub(1)?;
        let choices = if is_rare { self.ready.len() } else { self.ready.len().min(LANES) };
        let back = ((draw >> 32) * choices as u64) >> 32;
        Some(self.ready.swap_remove(last - back as usize))
    }

    fn start_block(&mut self, slot: usize) {
        let Some(number) = self.unstarted.pop() else { return };
        self.machine.shared(slot).start_block(self.grid.shared_bytes as usize);
        let block = &mut self.blocks[slot];
        (block.number, block.alive) = (number, self.grid.threads);
        block.threads.resize_with(self.grid.threads as usize, || None);
        block.sites.resize(self.grid.threads as usize, None);
        self.wake_block(slot);
    }

    /// Wakes the warps in a random rotation, among the other ready threads at random, so that no
    /// warp and no block is always first.
    fn wake_block(&mut self, slot: usize) {
        let (waiting, threads) = (self.ready.len(), self.grid.threads);
        let first = self.rng.u32(..threads.div_ceil(WARP)) * WARP;
        self.wake(slot, first..threads);
        self.wake(slot, 0..first);
        if self.rng.bool() {
            self.ready[waiting..].reverse();
        }
        let place = self.rng.usize(..=waiting);
        self.ready[place..].rotate_right(threads as usize);
    }

    fn wake(&mut self, slot: usize, threads: Range<u32>) {
        self.ready.extend(threads.map(|thread| (slot as u16, thread as u16)));
    }

    /// It goes anywhere in the queue, so that others run between its atomics.
    fn requeue(&mut self, id: ThreadId) {
        self.ready.push(id);
        let (last, place) = (self.ready.len() - 1, self.rng.usize(..self.ready.len()));
        self.ready.swap(place, last);
    }

    /// Runs a thread until it pauses or returns.
    fn step(&mut self, id: ThreadId) -> Result<(), String> {
        let (slot, thread) = (usize::from(id.0), u32::from(id.1));
        let (block, threads) = (&mut self.blocks[slot], self.grid.threads);
        let blocks = self.grid.blocks as u32;
        self.machine.position.set(Position { thread, block: block.number, threads, blocks, slot });

        // Starting threads late lets those that never pause share one stack.
        let (place, kernel) = (&mut block.threads[thread as usize], self.entry.emulate);
        let coroutine = place.get_or_insert_with(|| {
            // SAFETY: only `Scheduler::run` makes a launch, and it has the same conditions.
            let body = move |yielder: &_, _| unsafe { machine::run_thread(yielder, kernel) };
            Coroutine::with_stack(self.stacks.take(), body)
        });
        let (warp, lane) = (thread / WARP, thread as usize % LANES);
        let gathering = &mut block.warps[warp as usize];
        let site = &mut block.sites[thread as usize];
        self.machine.site.set(*site);
        self.machine.polls.borrow_mut().step();
        let resumed = coroutine.resume(gathering.answers[lane]);
        *site = self.machine.site.get();
        let CoroutineResult::Yield(pause) = resumed else {
            self.stacks.give_back(place.take().expect("it has just run").into_stack());
            self.machine.polls.borrow_mut().progress();
            block.alive -= 1;
            if block.alive == 0 {
                self.start_block(slot);
            }
            return Ok(());
        };

        match pause {
            // A thread that has returned never arrives, so that shows as a deadlock.
            Pause::BlockBarrier => {
                block.at_barrier += 1;
                if block.at_barrier == threads {
                    block.at_barrier = 0;
                    self.machine.shared(slot).block_barrier();
                    self.wake_block(slot);
                }
            }
            Pause::Warp { step, offer, ask } => {
                if gathering.arrive(lane, step, offer, ask)? {
                    // Shuffles and votes do not order memory.
                    if step == WarpStep::Barrier {
                        self.machine.shared(slot).warp_barrier(warp);
                    }
                    self.wake(slot, warp * WARP..(warp + 1) * WARP);
                }
            }
            Pause::Spin => self.spinning.push(id),
            Pause::Poll => self.requeue(id),
            Pause::Signal => {
                self.requeue(id);
                self.has_signal = true;
                self.machine.polls.borrow_mut().progress();
            }
            Pause::Fault => return Err(self.machine.fault.take()),
        }
        Ok(())
    }
}

impl Drop for Launch<'_, '_> {
    /// Unwinds the threads that a fault left behind, and keeps their stacks.
    fn drop(&mut self) {
        for mut thread in self.blocks.drain(..).flat_map(|block| block.threads).flatten() {
            thread.force_unwind();
            self.stacks.give_back(thread.into_stack());
        }
    }
}
