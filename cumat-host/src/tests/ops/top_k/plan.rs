use cumat_kernels::MAX_THREADS;
use cumat_kernels::select::long::LongParams;

use crate::Direction;
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::Card;
use crate::ops::sort::top_k::{TopK, plan};
use crate::tests::support::launches::*;

fn dense(key: ElementType, shape: (u64, u64), k: u64) -> TopK {
    TopK {
        order: Direction::Descending.of(key),
        src: Region::dense(256, shape, key.bytes()),
        values: Some(Region::dense(256, (shape.0, k), key.bytes())),
        positions: Region::dense(256, (shape.0, k), 8),
    }
}

#[test]
fn any_k_up_to_1024_fits_each_card_with_bounded_scratch() {
    let sizes = || (0..37).flat_map(|power| [1 << power, (3 << power) + 1]);
    for shape in sizes().step_by(5).flat_map(|rows| sizes().map(move |cols| (rows, cols))) {
        for k in [1, 33, 400, 1024] {
            for key in [ElementType::Bf16, ElementType::F32, ElementType::U64] {
                let bytes = u64::saturating_mul(shape.0, shape.1 * key.bytes());
                for card in CARDS.iter().filter(|card| bytes <= card.memory_bytes as u64) {
                    let top_k = dense(key, shape, shape.1.min(k));
                    check(card, &top_k);
                    let src = Region::dense(256, (shape.1, shape.0), key.bytes()).t();
                    check(card, &TopK { src, ..top_k });
                }
            }
        }
    }
}

fn check(card: &Card, top_k: &TopK) {
    let (cols, k) = (top_k.src.cols, top_k.positions.cols);
    let context = (top_k.src, k, card.sms);
    let (launches, scratch) = launches(card, |steps| plan::top_k(steps, top_k));
    assert!(scratch <= card.sms * (256 << 10), "{context:?}: {scratch}");
    for Launch { grid, .. } in &launches {
        let fits = grid.threads <= MAX_THREADS && grid.shared_bytes <= card.shared_bytes_per_block;
        assert!(fits && grid.blocks <= i32::MAX as u64, "{context:?}: {grid:?}");
    }
    if cols <= 1024.max(8192.min(512 + 16 * k)) || k == 1 && cols <= 16_384 {
        return;
    }
    let LongParams { search, .. } = launches.last().unwrap().params();
    if search.groups == 0 {
        assert!(cols < 1 << (search.group_bits - 1), "{context:?}");
    } else {
        // A block reads only a small part of a long row again, by 32-bit indices.
        let keys = u64::from(search.capacity) << search.group_bits;
        assert!(keys <= (cols / 4).clamp(1 << 17, 1 << 31), "{context:?}");
        assert!(cols >> search.group_bits >= k, "{context:?}");
    }
}

#[test]
fn a_large_k_that_is_a_small_part_of_a_row_takes_little_scratch() {
    let top_k = dense(ElementType::F32, (4, 1 << 26), 1 << 16);
    let (_, scratch) = launches(&Card::H100, |steps| plan::top_k(steps, &top_k));
    assert!(scratch < 4 * top_k.src.row_bytes() / 100, "{scratch}");
}
