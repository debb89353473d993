//! Finds races for the elements of views, whether or not the schedule turns them into wrong results.

use std::collections::HashMap;

use super::causality::{Causality, Mark, Moment};
use super::machine::Position;
use super::shared::SharedMemory;
use crate::WARP;
use crate::view::Access;

/// One thread's use of an element.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub access: Access,
    pub mark: Mark,
}

#[derive(Default)]
pub(super) struct Elements {
    /// For each address, and for loads, stores and atomics, the last use and an earlier one that no barrier puts
    /// before that. Without the second, a thread that loads last could hide the others' loads from its own store.
    histories: HashMap<u64, [[Option<Use>; 2]; 3]>,
    causality: Causality,
    steps: u64,
}

impl Elements {
    /// Notes a use by the thread at `position`, and fails with an earlier one that it races with. Barriers
    /// order global memory as they do the block's `shared` memory, and only releases order two blocks.
    pub fn note(
        &mut self,
        address: u64,
        access: Access,
        position: Position,
        shared: &SharedMemory,
    ) -> Result<(), Use> {
        let now = self.step(position, shared);
        let kind = match access {
            Access::Load => 0,
            Access::Store => {
                self.causality.overwrite(address);
                1
            }
            Access::Atomic(order) => {
                self.causality.atomic(address, order, now);
                2
            }
        };
        let history = self.histories.entry(address).or_default();
        let conflicting = (0..3).filter(|&other| other != kind || access == Access::Store);
        let mut uses = conflicting.flat_map(|other| history[other].iter().flatten());
        if let Some(&earlier) = uses.find(|earlier| !self.causality.orders(earlier.mark, now)) {
            return Err(earlier);
        }
        let [last, other] = &mut history[kind];
        // The farther away a use is, the fewer barriers can order it.
        let Position { block, thread, .. } = position;
        let distance = |it: &Use| (it.mark.block != block, it.mark.thread / WARP != thread / WARP);
        let earlier = [*other, *last].into_iter().flatten();
        *other = earlier.filter(|it| !now.follows(it.mark)).max_by_key(distance);
        *last = Some(Use { access, mark: now.mark });
        Ok(())
    }

    /// Notes a fence by the thread at `position`.
    pub fn fence(&mut self, position: Position, shared: &SharedMemory) {
        let now = self.step(position, shared);
        self.causality.fence(now);
    }

    fn step(&mut self, Position { block, thread, .. }: Position, shared: &SharedMemory) -> Moment {
        self.steps += 1;
        let mark = Mark { block, thread, touch: shared.touch(thread), serial: self.steps };
        Moment { mark, vantage: shared.vantage(thread) }
    }
}
