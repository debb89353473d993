//! Which accesses happen before which, by barriers and by releases that are acquired.
//!
//! A release leaves a *message* at its address, and later atomic updates keep it there. A thread that acquires the
//! message is ordered after all that came before the release. Barriers and further releases pass that on.

use std::collections::{HashMap, HashSet, VecDeque};
use std::vec::Vec;

use super::shared::{Touch, Vantage};
use crate::view::Order;

/// Names one step of one thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Mark {
    pub block: u32,
    pub thread: u32,
    pub touch: Touch,
    /// Counts the steps of the launch.
    pub serial: u64,
}

/// A step, with the barriers that its thread had passed.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub mark: Mark,
    pub vantage: Vantage,
}

impl Moment {
    /// Whether barriers and program order alone put `earlier` before it.
    pub fn follows(&self, earlier: Mark) -> bool {
        earlier.block == self.mark.block
            && earlier.serial <= self.mark.serial
            && self.vantage.sees(earlier.touch)
    }
}

struct Message {
    release: Moment,
    /// The write that left it, which follows the release if that is a fence.
    write: Mark,
    /// The message that was at its address before, if it still counts.
    earlier: Option<usize>,
}

#[derive(Default)]
struct Thread {
    last_fence: Option<Moment>,
    /// The messages that its relaxed updates have met. Its next fence acquires them.
    met: Vec<usize>,
    /// So that a poll acquires each message once.
    last_acquired: Option<usize>,
}

#[derive(Default)]
pub(super) struct Causality {
    messages: Vec<Message>,
    /// The latest message at each address.
    posted: HashMap<u64, usize>,
    /// By block and thread. Only those that have synchronised are here.
    threads: HashMap<(u32, u32), Thread>,
    /// For each block, which messages it has acquired, and when.
    acquired: HashMap<u32, Vec<(Mark, usize)>>,
}

impl Causality {
    /// Notes an atomic access.
    pub fn atomic(&mut self, address: u64, order: Order, now: Moment) {
        let (found, own) = (self.posted.get(&address).copied(), (now.mark.block, now.mark.thread));
        match (order, found) {
            (Order::Acquire, Some(message)) => self.acquire(message, now.mark),
            (Order::Acquire, None) => {}
            (Order::Release, _) => self.post(address, now, now.mark, None),
            (Order::Relaxed, _) => {
                if let Some(message) = found {
                    let met = &mut self.threads.entry(own).or_default().met;
                    met.extend((met.last() != Some(&message)).then_some(message));
                }
                if let Some(fence) = self.threads.get(&own).and_then(|thread| thread.last_fence) {
                    self.post(address, fence, now.mark, found);
                }
            }
        }
    }

    /// Notes a plain store, which carries no message.
    pub fn overwrite(&mut self, address: u64) {
        if !self.posted.is_empty() {
            self.posted.remove(&address);
        }
    }

    pub fn fence(&mut self, now: Moment) {
        let thread = self.threads.entry((now.mark.block, now.mark.thread)).or_default();
        thread.last_fence = Some(now);
        for message in core::mem::take(&mut thread.met) {
            self.acquire(message, now.mark);
        }
    }

    fn post(&mut self, address: u64, release: Moment, write: Mark, earlier: Option<usize>) {
        // A poll by updates would otherwise leave a message at each turn.
        match earlier.map(|index| &mut self.messages[index]) {
            Some(same) if same.release.mark == release.mark => same.write = write,
            _ => {
                self.posted.insert(address, self.messages.len());
                self.messages.push(Message { release, write, earlier });
            }
        }
    }

    fn acquire(&mut self, message: usize, now: Mark) {
        let thread = self.threads.entry((now.block, now.thread)).or_default();
        if thread.last_acquired.replace(message) != Some(message) {
            self.acquired.entry(now.block).or_default().push((now, message));
        }
    }

    /// Whether `earlier` happens before `now`. It searches back through the releases, the nearest first.
    pub fn orders(&self, earlier: Mark, now: Moment) -> bool {
        if now.follows(earlier) {
            return true;
        }
        let (mut moments, mut visited) = (VecDeque::from([now]), HashSet::new());
        while let Some(moment) = moments.pop_front() {
            let acquired = self.acquired.get(&moment.mark.block).into_iter().flatten().rev();
            for &(_, latest) in acquired.filter(|&&(when, _)| moment.follows(when)) {
                let chain = core::iter::successors(Some(latest), |&it| self.messages[it].earlier);
                for index in chain.take_while(|&index| visited.insert(index)) {
                    let Message { release, write, .. } = self.messages[index];
                    if write == earlier || release.follows(earlier) {
                        return true;
                    }
                    moments.push_back(release);
                }
            }
        }
        false
    }
}
