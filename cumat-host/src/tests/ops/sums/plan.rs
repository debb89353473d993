use cumat_kernels::index::Index;
use cumat_kernels::scatter_add::Old;
use cumat_kernels::scatter_add::rounding::Rounding;

use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::Card;
use crate::ops::sums::scatter_add::job::{Combine, Scatter};
use crate::ops::sums::scatter_add::plan::scatter;
use crate::tests::support::launches::{CARDS, Launch, launches};

fn plan(card: &Card, items: ElementType, (len, cols): (u64, u64), rows: u64) -> (Vec<Launch>, u64) {
    let keys = Index { address: 256, stride: 8, limit: rows, width: 8 };
    let [src, dst] = [len, rows].map(|rows| Region::dense(256, (rows, cols), 4));
    let job = Scatter { items, has_winners: false, combine: Combine::sum(items), src, dst, old: Old::KEPT, rounding: Rounding::NEAREST };
    launches(card, |steps| scatter(steps, &job, keys))
}

#[test]
fn scratch_memory_follows_the_indices_and_not_the_table() {
    for len in [1 << 16, 1 << 20, 1 << 31] {
        for (cols, rows) in [(128, 1), (128, 1 << 40), (1, 1 << 40), (429, 1 << 40)] {
            let (_, bytes) = plan(&Card::H100, ElementType::F32, (len, cols), rows);
            assert!(bytes < (31 + 4 * cols / 60) * len, "{len} x {cols}: {bytes}");
        }
    }
}

#[test]
fn many_narrow_rows_take_up_to_three_launches_and_bounded_scratch() {
    for card in &CARDS {
        for (len, cols) in [(3000, 1), (3000, 4), (8192, 16), (40_000, 5), (1 << 19, 1), (1 << 17, 3)] {
            for rows in [1, 1000, len] {
                let (all, bytes) = plan(card, ElementType::F32, (len, cols), rows);
                let launches = if rows * cols <= 1000 { 2..=2 } else { 2..=3 };
                assert!(launches.contains(&all.len()) && bytes <= 31 * len, "{len} x {cols} into {rows}: {bytes}");
                assert!(all.iter().all(|it| it.grid.shared_bytes <= card.shared_bytes_per_block));
            }
        }
    }
}

#[test]
fn short_lists_and_integers_take_one_launch_and_no_scratch() {
    for card in &CARDS {
        for (items, shape) in [
            (ElementType::F32, (1, 1)),
            (ElementType::F32, (1024, 1 << 20)),
            (ElementType::F32, (4096, 768)),
            (ElementType::I32, (1 << 24, 3)),
        ] {
            let (all, bytes) = plan(card, items, shape, 50_000);
            assert_eq!((all.len(), bytes), (1, 0), "{shape:?}");
        }
    }
}

#[test]
fn maxima_are_sorted_only_if_they_are_many_and_wide_or_have_no_atomics() {
    let keys = Index { address: 256, stride: 8, limit: 1 << 16, width: 8 };
    for (items, shape, is_sorted) in [
        (ElementType::F32, (1 << 16, 64), false),
        (ElementType::F32, (1 << 24, 16), false),
        (ElementType::F64, (1 << 20, 128), false),
        (ElementType::F32, (1 << 20, 128), true),
        (ElementType::U8, (1 << 20, 1), true),
    ] {
        let [src, dst] = [shape.0, keys.limit].map(|rows| Region::dense(256, (rows, shape.1), items.bytes()));
        let job = Scatter { items, has_winners: false, combine: Combine::Max, src, dst, old: Old::KEPT, rounding: Rounding::NEAREST };
        let (all, _) = launches(&Card::H100, |steps| scatter(steps, &job, keys));
        assert_eq!(all.len() > 1, is_sorted, "{items:?}, {shape:?}");
    }
}

#[test]
fn blocks_fit_on_every_card() {
    for card in &CARDS {
        for len in (8..18).map(|log2| 1 << log2) {
            let (all, _) = plan(card, ElementType::F32, (len, 5), 50_000);
            assert!(all.iter().all(|it| it.grid.shared_bytes <= card.shared_bytes_per_block));
        }
    }
}
