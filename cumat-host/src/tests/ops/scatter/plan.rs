use cumat_kernels::index::Index;

use crate::base::Region;
use crate::ops::rows::row_copy::{IndexedRows, RowCopy, plan};
use crate::tests::support::launches::{CARDS, launches};

fn scatter((len, cols): (u64, u64), rows: u64) -> RowCopy {
    let [src, dst] = [len, rows].map(|rows| Region::dense(256, (rows, cols), 4));
    let to = Index { address: 256, stride: 8, limit: rows, width: 8 };
    RowCopy::new(IndexedRows::all(src), IndexedRows::new(dst, to), len)
}

#[test]
fn a_short_list_takes_one_launch_and_no_scratch() {
    for card in &CARDS {
        for shape in [(1, 1), (64, 429), (1024, 1 << 20), (card.sms * 32, 512), (8192, 1)] {
            let (all, bytes) = launches(card, |steps| plan::copy(steps, &scatter(shape, 1 << 20)));
            assert_eq!((all.len(), bytes), (1, 0), "{shape:?}");
        }
    }
}

#[test]
fn scratch_memory_is_bounded() {
    for len in [20_000, (1 << 19) + 1, 1 << 26] {
        for rows in [1, 1 << 22, 1 << 26, 1 << 40] {
            let (_, bytes) = launches(&CARDS[0], |steps| plan::copy(steps, &scatter((len, 3), rows)));
            assert!(bytes <= (33 * len).min(34 << 20), "{len} into {rows}: {bytes}");
        }
    }
}
