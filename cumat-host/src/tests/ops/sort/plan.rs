use cumat_kernels::MAX_THREADS;

use crate::Direction;
use crate::base::Region;
use crate::base::number::ElementType;
use crate::ops::sort::{RowSort, plan};
use crate::tests::support::launches::{CARDS, launches};

#[test]
fn launches_fit_each_card_and_scratch_is_one_copy_of_the_results() {
    let lengths = [1, 65, 4097, 8192, 8193, 20_000, 128_256, 1 << 22, 6_000_000, (1 << 24) + 1, 1 << 25, 1 << 32];
    for (card, cols) in CARDS.iter().flat_map(|card| lengths.map(|cols| (card, cols))) {
        for key in [ElementType::Bf16, ElementType::F32, ElementType::I64] {
            for (rows, width, is_turned) in [1, 3, 1000]
                .into_iter()
                .flat_map(|rows| [(rows, 0, false), (rows, 4, false), (rows, 8, rows > 1)])
            {
                let region = |address: u64, bytes| match is_turned {
                    true => Region::dense(address << 52, (cols, rows), bytes).t(),
                    false => Region::dense(address << 52, (rows, cols), bytes),
                };
                let sort = RowSort {
                    order: Direction::Ascending.of(key),
                    src: region(1, key.bytes()),
                    values: region(2, key.bytes()),
                    positions: (width > 0).then(|| region(3, width)),
                };
                let (launches, scratch) = launches(card, |steps| plan::rows(steps, &sort));
                let context = format!("{rows} x {cols} of {key:?} and {width} on {card:?}");
                for grid in launches.iter().map(|launch| launch.grid) {
                    assert!(grid.threads <= MAX_THREADS, "{context}");
                    assert!(grid.shared_bytes <= card.shared_bytes_per_block, "{context}");
                }
                let copy = rows * cols * (key.bytes() + width);
                assert!(scratch <= copy + copy / 20 + (1 << 20), "{scratch} for {context}");
            }
        }
    }
}
