//! The stacks of emulated threads.

use core::fmt;
use std::vec::Vec;

use corosensei::stack::DefaultStack;

/// Enough for an unoptimised kernel. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 256 << 10;

/// The host has no memory for the stacks of a block's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    /// The size of those stacks.
    pub bytes: usize,
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the host cannot allocate {} bytes for the stacks of threads", self.bytes)
    }
}

impl core::error::Error for OutOfMemory {}

/// Stacks that no thread is using. The last to come back goes out first, while it is in the cache.
#[derive(Default)]
pub(super) struct Stacks(Vec<DefaultStack>);

impl Stacks {
    /// Makes sure of `count` stacks. A failure keeps none of the new ones, which leaves the rest of
    /// the process room to go on.
    pub fn reserve(&mut self, count: usize) -> Result<(), OutOfMemory> {
        let (before, failure) = (self.0.len(), OutOfMemory { bytes: count * STACK_BYTES });
        self.0.try_reserve(count.saturating_sub(before)).map_err(|_| failure)?;
        while self.0.len() < count {
            let Ok(stack) = DefaultStack::new(STACK_BYTES) else {
                self.0.truncate(before);
                return Err(failure);
            };
            self.0.push(stack);
        }
        Ok(())
    }

    pub fn take(&mut self) -> DefaultStack {
        self.0.pop().expect("a launch reserves a stack for each resident thread")
    }

    pub fn give_back(&mut self, stack: DefaultStack) {
        self.0.push(stack);
    }
}
