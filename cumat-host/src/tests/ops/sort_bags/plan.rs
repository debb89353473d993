use cumat_kernels::MAX_THREADS;
use cumat_kernels::ragged::Offsets;

use crate::Direction;
use crate::base::Region;
use crate::base::number::ElementType::{self, Bf16, F32, I64};
use crate::driver::Card;
use crate::ops::sort::{RowSort, bags};
use crate::tests::support::launches::{CARDS, Launch, launches};

fn planned(
    card: &Card,
    key: ElementType,
    has_positions: bool,
    len: u64,
    longest: u64,
) -> (Vec<Launch>, u64) {
    let row = |number: u64, bytes| Region::dense(number << 52, (1, len), bytes);
    let (src, values, positions) =
        (row(1, key.bytes()), row(2, key.bytes()), has_positions.then(|| row(3, 8)));
    let list = RowSort { order: Direction::Ascending.of(key), src, values, positions };
    launches(card, |steps| {
        bags::plan::sort(steps, &list, Offsets { address: 8, bags: len, len }, longest)
    })
}

#[test]
fn launches_fit_each_card_and_scratch_is_bounded() {
    for (card, key) in CARDS.iter().flat_map(|card| [Bf16, F32, I64].map(|key| (card, key))) {
        for len in [1, 8192, 8193, 200_000, 1 << 20, (1 << 24) + 1, 1 << 32] {
            for has_positions in [false, true] {
                let context = format!("{len} of {key:?} and {has_positions} on {card:?}");
                let (launches, scratch) = planned(card, key, has_positions, len, len);
                for grid in launches.iter().map(|launch| launch.grid) {
                    assert!(grid.threads <= MAX_THREADS, "{context}");
                    assert!(grid.shared_bytes <= card.shared_bytes_per_block, "{context}");
                }
                let most =
                    len * key.bytes() * 5 / 3 + 4 * len * u64::from(has_positions) + (1 << 20);
                assert!(scratch <= most, "{scratch} for {context}");

                let (launches, scratch) = planned(card, key, has_positions, len, len.min(4096));
                assert_eq!(launches.len(), 2, "{context}");
                assert!(scratch <= len / 50 + (1 << 15), "{scratch} for {context}");
            }
        }
    }
}
