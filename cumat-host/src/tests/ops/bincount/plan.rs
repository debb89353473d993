use crate::base::Region;
use crate::ops::sort::bincount::plan::bincount;
use crate::tests::support::launches::*;

#[test]
fn scratch_is_within_its_bound_and_blocks_fit_any_card() {
    for card in CARDS {
        for (len, bins) in [(10, 12 << 10), (1 << 30, 1), (1 << 30, 50_257), (1 << 30, 1 << 22), (1 << 30, 30_000_000)] {
            for on_host in [false, true] {
                let keys = Region::dense(256, (1, len), 8);
                let counts = Region { on_host, ..Region::dense(256, (1, bins), 8) };
                let (launches, scratch) =
                    launches(&card, |steps| bincount(steps, keys, bins as u32, counts));
                let partition = if (50_000..=1 << 22).contains(&bins) { len * 9 / 4 + 4096 } else { 0 };
                let counts = if on_host { 8 * bins } else { 0 };
                assert!((counts..=counts + partition).contains(&scratch), "{scratch} for {bins} bins");
                assert!(launches.iter().all(|it| it.grid.shared_bytes <= card.shared_bytes_per_block));
            }
        }
    }
}

#[test]
fn no_block_has_enough_keys_to_overflow_a_counter() {
    let [keys, counts] = [1 << 44, 1].map(|len| Region::dense(256, (1, len), 8));
    let blocks = last_launch(|steps| bincount(steps, keys, 1, counts)).grid.blocks;
    assert!(keys.cols / blocks < 1 << 32);
}
