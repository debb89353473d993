use cumat_kernels::MAX_THREADS;

use crate::base::Region;
use crate::base::number::ElementType;
use crate::ops::scan::plan::{run, scan};
use crate::ops::scan::{Job, Scanned};
use crate::tests::support::launches::*;
use crate::{Scan, bf16, op};

fn sizes() -> impl Iterator<Item = u64> + Clone {
    (0..36).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1, 3 << power]).skip(1)
}

#[test]
fn every_shape_fits_each_card_with_little_scratch() {
    let types = [
        (ElementType::F16, 2, 2),
        (ElementType::F16, 2, 4),
        (ElementType::F32, 4, 4),
        (ElementType::F64, 8, 8),
    ];
    let shapes = sizes().flat_map(|rows| sizes().map(move |cols| (rows, cols)));
    for shape in shapes.filter(|(rows, cols)| rows.saturating_mul(*cols) <= 1 << 36) {
        for (sum, src_bytes, dst_bytes) in types {
            for (card, axis) in
                CARDS.iter().flat_map(|it| [(it, Scan::along_rows()), (it, Scan::down_cols())])
            {
                let [src, dst] = [src_bytes, dst_bytes].map(|item| Region::dense(256, shape, item));
                let (launches, scratch) = launches(card, |steps| scan(steps, sum, axis, src, dst));
                let grid = launches[0].grid;
                let context = format!("{shape:?} {sum:?} {axis:?} {card:?}: {grid:?}, {scratch}");
                assert!(grid.blocks <= i32::MAX as u64, "{context}");
                assert!(grid.threads <= MAX_THREADS && grid.shared_bytes <= 48 << 10, "{context}");
                assert!(scratch <= (shape.0 * shape.1 * src_bytes / 100).max(1 << 20), "{context}");
            }
        }
    }
}

#[test]
fn a_long_scan_follows_the_card() {
    let line = Region::dense(256, (1, 1 << 28), 4);
    for card in &CARDS {
        let grid =
            launches(card, |steps| scan(steps, ElementType::F32, Scan::along_rows(), line, line)).0
                [0]
            .grid;
        let blocks_per_sm = card.shared_bytes_per_sm / u64::from(grid.shared_bytes + 1024);
        assert!(
            blocks_per_sm >= 2 && grid.blocks == blocks_per_sm * card.sms,
            "{card:?}: {grid:?}"
        );
    }
}

#[test]
fn every_shape_fits_each_card_with_every_size_of_value() {
    let variants = [
        (<u8 as Scanned<op::Max, u8>>::variant(), 1, 1),
        (<u8 as Scanned<op::Sum, u64>>::variant(), 1, 8),
        (<bf16 as Scanned<op::Max, bf16>>::variant(), 2, 2),
        (<bf16 as Scanned<op::Product, bf16>>::variant(), 2, 2),
        (<f32 as Scanned<op::Product, f32>>::variant(), 4, 4),
        (<f64 as Scanned<op::Product, f64>>::variant(), 8, 8),
    ];
    let shapes = sizes().flat_map(|rows| sizes().map(move |cols| (rows, cols)));
    for shape in shapes.filter(|(rows, cols)| rows.saturating_mul(*cols) <= 1 << 36) {
        for (variant, src_bytes, dst_bytes) in variants {
            let [src, dst] = [src_bytes, dst_bytes].map(|item| Region::dense(256, shape, item));
            for (card, axis) in
                CARDS[..2].iter().flat_map(|it| [(it, Scan::along_rows()), (it, Scan::down_cols())])
            {
                let (launches, scratch) =
                    launches(card, |steps| run(steps, Job::new(variant, axis, src, dst)));
                let grid = launches[0].grid;
                let fits = grid.blocks <= i32::MAX as u64
                    && grid.threads <= MAX_THREADS
                    && grid.shared_bytes <= 48 << 10;
                let is_small = scratch <= (shape.0 * shape.1 * dst_bytes / 10).max(1 << 20);
                assert!(
                    fits && is_small,
                    "{shape:?} {dst_bytes} {axis:?} {card:?}: {grid:?}, {scratch}"
                );
            }
        }
    }
}
