//! Tells a poll that never ends from a long loop.
//!
//! No emulator can be sure of that, so it counts. A loop is taken for a poll if it goes on for long with no
//! *news*: an address, a stored value or an atomic's operand that it has not had before.

use std::collections::HashSet;

/// The turns without news after which a poll is taken to be endless.
const MAX_TURNS: u32 = 1 << 23;

/// The polls before news is looked for. Few launches get that far, and the others pay for no hashing.
const UNWATCHED_POLLS: u32 = 1 << 12;

/// Bounds the memory for a loop that has nothing but news.
const MAX_SEEN: usize = 1 << 16;

/// What an access might tell.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fact {
    Address(u64),
    Store(u64, u128),
    Operand(u128),
}

/// A stretch of a launch in which nothing that could end a poll has happened.
#[derive(Default)]
struct Lull {
    polls: u32,
    turns_since_news: u32,
    seen: HashSet<Fact>,
}

impl Lull {
    #[inline]
    fn end(&mut self) {
        if self.polls >= UNWATCHED_POLLS {
            *self = Self::default();
        }
        self.polls = 0;
    }

    #[inline]
    fn note(&mut self, fact: Fact) {
        if self.polls >= UNWATCHED_POLLS {
            self.look_for_news(fact);
        }
    }

    #[cold]
    fn look_for_news(&mut self, fact: Fact) {
        if self.seen.len() == MAX_SEEN {
            self.seen.clear();
        }
        if self.seen.insert(fact) {
            self.turns_since_news = 0;
        }
    }

    #[inline]
    fn count_turn(&mut self) {
        if self.polls >= UNWATCHED_POLLS {
            self.turns_since_news = self.turns_since_news.saturating_add(1);
        }
    }

    /// Counts what may be a poll, and returns whether it is endless.
    #[inline]
    fn count_poll(&mut self) -> bool {
        self.polls = self.polls.saturating_add(1);
        self.turns_since_news > MAX_TURNS
    }
}

/// The two ways to poll.
#[derive(Default)]
pub(super) struct Polls {
    /// By atomics that change nothing, while other threads run. A turn is any thread's step, so that a whole
    /// block which waits for one thread's poll is found as quickly.
    atomics: Lull,
    /// By plain loads, between which no other thread runs. A turn is one of them.
    loads: Lull,
}

impl Polls {
    /// A thread is resumed.
    #[inline]
    pub fn step(&mut self) {
        self.atomics.count_turn();
        self.loads.end();
    }

    /// A thread has returned, or an atomic has changed something.
    #[inline]
    pub fn progress(&mut self) {
        self.atomics.end();
    }

    /// Returns whether the load is part of an endless poll.
    #[inline]
    pub fn load(&mut self, address: u64) -> bool {
        self.atomics.note(Fact::Address(address));
        self.loads.note(Fact::Address(address));
        self.loads.count_turn();
        self.loads.count_poll()
    }

    #[inline]
    pub fn store(&mut self, address: u64, bits: u128) {
        self.atomics.note(Fact::Store(address, bits));
        self.loads.note(Fact::Store(address, bits));
    }

    /// Precedes an atomic that many operands leave without effect, such as a maximum.
    pub fn operand(&mut self, bits: u128) {
        self.atomics.note(Fact::Operand(bits));
    }

    /// Like [`Polls::load`], for an atomic that has changed nothing.
    pub fn idle_atomic(&mut self, address: u64) -> bool {
        self.atomics.note(Fact::Address(address));
        self.atomics.count_poll()
    }
}
