//! One pass for each digit: count each tile's digits, scan the counts, and place the positions.

use cumat_kernels::index::Index;
use cumat_kernels::sort::*;

use crate::base::number::ElementType;
use crate::driver::Grid;
use crate::ops::scan::{self, Scan};
use crate::runtime::{Scratch, Steps};

/// A list in ascending order, in scratch memory.
pub(crate) struct Sorted {
    /// The positions, as `u32`s.
    pub order: Index,
    pub keys: Keys,
}

/// Sorts the `len` positions of `entries` by the highest `bits` that an entry can have. Those out of
/// range come last. `len` is not zero.
pub(crate) fn positions(steps: &mut Steps, entries: Index, len: u32, bits: u32) -> Sorted {
    let (tiles, key_bits) = (len.div_ceil(SORT_TILE), (entries.limit | 1).ilog2() + 1);
    // Passes alternate between two of each list.
    let mut two_lists = || [(); 2].map(|()| steps.scratch::<u32>(len.into()));
    let orders = two_lists();
    // Keys of 32 bits travel with their positions. Wider ones are looked up at each pass.
    let carried = (key_bits <= u32::BITS).then(two_lists);
    let counts = steps.scratch::<u32>((DIGITS * tiles).into());
    let list =
        |words: Scratch<u32>, limit| Index { address: words.address, stride: 4, limit, width: 4 };
    let grid = |shared_bytes| Grid { blocks: tiles.into(), threads: DIGITS, shared_bytes };

    let mut sorted =
        Sorted { order: Index::IDENTITY, keys: Keys { entries, order: Index::IDENTITY } };
    let shifts = (key_bits.saturating_sub(bits)..key_bits).step_by(DIGIT_BITS as usize);
    for (pass, shift) in shifts.enumerate() {
        let order = list(orders[pass % 2], u64::MAX);
        let keys = carried.map(|lists| list(lists[pass % 2], entries.limit));
        let params = SortParams {
            order: sorted.order,
            keys: sorted.keys,
            sorted: order.address,
            sorted_keys: keys.map_or(0, |keys| keys.address),
            counts: counts.address,
            len,
            shift,
        };
        steps.launch(&sort_count, grid(COUNT_SHARED_BYTES), &params);
        scan::plan::scan(
            steps,
            ElementType::U32,
            Scan::along_rows().exclusive(),
            counts.row(),
            counts.row(),
        );
        steps.launch(&sort_place, grid(PLACE_SHARED_BYTES), &params);
        let keys = match keys {
            Some(entries) => Keys { entries, order: Index::IDENTITY },
            None => Keys { entries, order },
        };
        sorted = Sorted { order, keys };
    }
    sorted
}
