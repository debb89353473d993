//! Finds races for the elements of views, whether or not the schedule turns them into wrong results.

use std::collections::HashMap;

use super::machine::Position;
use super::shared::{SharedMemory, Touch};
use crate::WARP;
use crate::view::Access;

/// One thread's use of an element.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub access: Access,
    pub block: u32,
    pub thread: u32,
    touch: Touch,
}

/// For each address, and each kind of [`Access`], its last use and an earlier one that nothing orders before
/// that. Without the second, a thread that loads last could hide the others' loads from its own store.
#[derive(Default)]
pub(super) struct Elements(HashMap<u64, [[Option<Use>; 2]; 3]>);

impl Elements {
    /// Notes a use by the thread at `position`, and fails with an earlier one that it races with. Barriers
    /// order global memory as they do the block's `shared` memory, and nothing orders two blocks.
    pub fn note(
        &mut self,
        address: u64,
        access: Access,
        Position { block, thread, .. }: Position,
        shared: &SharedMemory,
    ) -> Result<(), Use> {
        let is_concurrent =
            |earlier: &Use| earlier.block != block || !shared.orders(earlier.touch, thread);
        let conflicts = |earlier: &Use| earlier.access != access || access == Access::Store;
        let history = self.0.entry(address).or_default();
        let mut uses = history.iter().flatten().flatten();
        if let Some(&earlier) = uses.find(|earlier| conflicts(earlier) && is_concurrent(earlier)) {
            return Err(earlier);
        }
        let [last, other] = &mut history[access as usize];
        // The farther away a use is, the fewer barriers can order it.
        let distance = |it: &Use| (it.block != block, it.thread / WARP != thread / WARP);
        *other = [*other, *last].into_iter().flatten().filter(is_concurrent).max_by_key(distance);
        *last = Some(Use { access, block, thread, touch: shared.touch(thread) });
        Ok(())
    }
}
