use crate::base::Region;
use crate::ops::scan::nonzero::{Nonzero, plan};
use crate::tests::support::launches::*;

#[test]
fn scratch_memory_is_a_sliver_of_the_mask_and_blocks_fit_any_card() {
    for card in CARDS {
        for len in [1000, 1 << 20, 1 << 36] {
            let [items, positions] = [1, 8].map(|bytes| Region::dense(256, (1, len), bytes));
            let job = Nonzero { items, magnitude: u64::MAX, positions, count: 256, room: None };
            let (launches, scratch) = launches(&card, |steps| plan::nonzero(steps, &job));
            assert!(scratch <= len / 400, "{scratch} bytes for {len}");
            assert!(matches!(&launches[..], [only] if only.grid.shared_bytes <= 48 << 10));
        }
    }
}
